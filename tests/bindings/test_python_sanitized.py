"""A sanitized library loads only behind its runtime, so the package's tests run in a Python that
starts with that."""

import os
import re
import subprocess
import sys
import tempfile

import pytest

from tests.bindings.python_support import LIBRARY
from tests.support import ROOT


@pytest.mark.timeout(900)
def test_the_package_under_the_builds_sanitizer(pytestconfig):
    loaded = subprocess.check_output(["ldd", LIBRARY], text=True)
    runtime = re.search(r"lib[at]san\S+ => (\S+)", loaded)
    if not runtime:
        pytest.skip("the library has no sanitizer")
    env = os.environ | {
        "LD_PRELOAD": runtime[1],
        # The interpreter leaves its own memory to the system.
        "ASAN_OPTIONS": "detect_leaks=0",
        # NumPy and ZeroMQ order their threads in ways that are hidden from it.
        "TSAN_OPTIONS": "ignore_noninstrumented_modules=1 halt_on_error=1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    names = ["", "_streams", "_process", "_dlpack", "_stage", "_cache"]
    files = [f"tests/bindings/test_python{name}.py" for name in names]
    files += ["tests/bindings/test_operator.py"]
    files += ["tests/bindings/test_gathering.py", "-k", "not (octave or torch or jax or tensor)"]
    files += [f"--one-in={pytestconfig.getoption('--one-in')}"]
    # Below tmp_path, the inner tests' sockets would have paths that are too long to bind.
    with tempfile.TemporaryDirectory() as folder:
        words = ["-m", "pytest", "-q", "--capture=sys", "--basetemp", folder, *files]
        result = subprocess.run(
            [sys.executable, *words], cwd=ROOT, env=env, capture_output=True, text=True
        )
    assert result.returncode == 0, result.stdout + result.stderr
