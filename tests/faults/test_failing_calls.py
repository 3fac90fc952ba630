"""Each allocation, write, read and CUDA call fails in turn, once and for good. Every run must end
with the cause in its message, right files and nothing leaked, or else with the right result.

A first run lists each call and its stack, and each further run fails one call. A read or write may
also be short or interrupted, and must then be continued. Allocations and reads inside HDF5, matio,
ZeroMQ, libpng and FreeType are not failed. Neither are the calls of the viewer, `bench`, `send`,
MPI, or the readers of formats other than our own, raw, NumPy and MUST.

SONOPIPE_FAULTS is how many faults to draw for each job, `stacks` for the first and last call from
every stack, or `calls` for every call. SONOPIPE_SEED draws others.
"""

import re
import subprocess

import pytest

from tests.faults import jobs
from tests.faults.faulty import Faulty
from tests.faults.sweep import Sweep
from tests.live.lab import Lab
from tests.support import ROOT, SONOPIPE

GRAPHS = [
    "channels",
    "harmonics",
    "codes",
    "flow",
    "svd",
    "bubbles",
    "refraction",
    "views",
    "tables",
    "speed_map",
    "change",
]
GRAPHS += ["motion", "photoacoustics", "scans", "saft"]
LIVE = ["tap", "socket", "ring"]
READERS = ["saved_parts", "series", "default_graph", "resume"]
COMMANDS = ["info", "verify", "focus", "focus_map", "measure", "schema"]


def sweep(runner, name, kinds):
    with Lab(runner) as lab, Faulty(runner.folder) as faulty:
        Sweep(faulty, getattr(jobs, name)(lab), runner.device).run(kinds)


@pytest.mark.parametrize("name", [*GRAPHS, *READERS, *COMMANDS, *LIVE, "pictures", "other_formats"])
def test_allocations(cpu, name):
    sweep(cpu, name, ["memory"])


@pytest.mark.parametrize(
    "name", ["channels", "change", "pictures", "other_formats", *READERS, "tables", "ring"]
)
def test_writes_and_reads(cpu, name):
    sweep(cpu, name, ["write", "read"])


@pytest.mark.parametrize("name", [*GRAPHS, *LIVE, "batches"])
def test_cuda_calls(gpu, name):
    sweep(gpu, name, ["cuda"])


@pytest.mark.parametrize("name", ["channels", "svd", "refraction", "change", "batches", "bubbles"])
def test_allocations_beside_cuda(gpu, name):
    sweep(gpu, name, ["memory"])


def test_the_seam_has_every_call_and_the_product_none_of_the_seam():
    def symbols(*words):
        return set(subprocess.check_output(["nm", "--just-symbols", *words], text=True).split())

    ours = symbols("-u", *(SONOPIPE.parent / f"libsono_{name}.a" for name in ("core", "io")))
    can_fail = r"cuda(?!GetErrorString).*|.*alloc|posix_memalign|strn?dup|v?asprintf|p?write.*"
    seam = "".join(path.read_text() for path in (ROOT / "tests/faults").glob("*.c"))
    diverted = set(re.findall(r"^WRAP(?:_CUDA\(|\([^,]+, )(\w+)", seam, re.M))
    needed = {name for name in ours if re.fullmatch(can_fail, name) and name[0] != "_"}
    assert "calloc" in needed and needed <= diverted
    assert not [name for name in symbols(SONOPIPE) if name.startswith(("seam_", "__wrap_"))]
