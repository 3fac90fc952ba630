"""Our own CUDA runtime has all that the compiler's code calls."""

import re
import subprocess

import pytest

from tests.driver.stand_in import fatbins
from tests.support import SONOPIPE

pytestmark = pytest.mark.unsanitized


def list_symbols(path, which):
    listing = subprocess.run(["nm", which, path], check=True, capture_output=True, text=True)
    return set(re.findall(r" (_*cuda\w+)$", listing.stdout, re.M))


def test_a_debug_build_needs_nothing_more(tmp_path):
    fatbins()  # It skips a build without CUDA.
    nvcc = re.search(r"^SONO_NVCC:\w+=(.*)", (SONOPIPE.parent / "CMakeCache.txt").read_text(), re.M)
    (tmp_path / "k.cu").write_text("__global__ void k() {}\nvoid launch() { k<<<1, 1>>>(); }\n")
    subprocess.run([nvcc[1], "-g", "-c", "k.cu"], cwd=tmp_path, check=True)
    needed = list_symbols(tmp_path / "k.o", "--undefined-only")
    assert needed and needed <= list_symbols(SONOPIPE.parent / "libsono_core.a", "--defined-only")
