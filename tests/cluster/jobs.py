"""What the tests of jobs share. The expected frames are always those of one ordinary run."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.live.lab import acquisition, noise, wait_until
from tests.support import SONOPIPE, imaging, stage

SHAPE = (2, 8, 64)
GRID = {"x_m": [-0.001, 0.001, 6], "z_m": [0.001, 0.002, 9]}

# Ranks talk through shared memory, and to mpirun on this machine alone.
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"),
    *("--mca", "odls_base_sigkill_timeout", "0"),
]


def has_mpi():
    return b"with MPI" in subprocess.check_output([SONOPIPE, "--version"])


def mpi_environment():
    """Open MPI is not instrumented, and keeps memory to the end."""
    environment = dict(os.environ)
    environment["ASAN_OPTIONS"] = environment.get("ASAN_OPTIONS", "") + " detect_leaks=0"
    environment["TSAN_OPTIONS"] = (
        environment.get("TSAN_OPTIONS", "") + " ignore_noninstrumented_modules=1 atexit_sleep_ms=0"
    )
    return environment


def start(runner, n_ranks, stages, *words):
    """With no ranks, there is no launcher."""
    line = runner.line("run", runner.config(stages), *words)
    if n_ranks and not (shutil.which("mpirun") and has_mpi()):
        pytest.skip("no MPI")
    process = subprocess.Popen(
        [*MPIRUN, "-n", str(n_ranks), *line] if n_ranks else line,
        cwd=runner.folder,
        env=mpi_environment() if n_ranks else None,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    runner.processes.append(process)
    return process


def run(runner, n_ranks, stages, *words, status=0):
    """Gives what the job printed."""
    process = start(runner, n_ranks, stages, *words)
    text = process.communicate()[1]
    assert process.returncode == status, text
    assert "Sanitizer" not in text, text
    return text


def ranks_of(launcher):
    """Their process ids, in order."""
    found = {}
    for child in Path(f"/proc/{launcher.pid}/task").glob("*/children"):
        for pid in child.read_text().split():
            words = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
            rank = next(word for word in words if word.startswith(b"OMPI_COMM_WORLD_RANK="))
            found[int(rank.split(b"=")[1])] = int(pid)
    return [found[rank] for rank in sorted(found)]


def raw(runner, frames, **keys):
    if isinstance(frames, int):
        frames = noise(frames, SHAPE)
    frames.tofile(runner.folder / "in.bin")
    layout = {"dtype": frames.dtype.name, "shape": SHAPE}
    described = acquisition(SHAPE) | {"frame_rate_hz": 1000}
    return stage("rf", "replay", path="in.bin", **{"acquisition": described} | layout | keys)


def images(source, **keys):
    return [source, *imaging(GRID), stage("sum_file", "save", path="sum.h5", **keys)]


def flow(source, n_frames=4, stride=3):
    """B-mode, overlapping ensembles and their join, each with a file."""
    return [
        *images(source),
        stage("db", "log_compress"),
        stage("ens", "ensemble", input="sum", n_frames=n_frames, stride=stride),
        stage("ens_file", "save", path="ens.h5"),
        stage("power", "power_doppler"),
        stage("both", "overlay", input=["db", "power"], threshold_db=100),
        stage("both_file", "save", path="both.h5"),
    ]


def contents(path):
    """Every dataset but the checksums of the input, and the description."""
    found = {}

    def keep(name, item):
        if isinstance(item, h5py.Dataset) and name != "input/checksum":
            assert not item.is_virtual
            found[name] = item[()]

    with h5py.File(path) as file:
        file.visititems(keep)
        return found | {"description": np.array(file.attrs["description"])}


def alone(runner, stages, *words):
    """Runs it in one process, and gives a folder of what that wrote."""
    folder = runner.folder / "alone"
    folder.mkdir()
    moved = [
        each | {"path": f"alone/{each['path']}"}
        if each["type"] in ("save", "record", "image")
        else each
        for each in stages
    ]
    runner.run(moved, "--report", "alone/report.json", *words)
    return folder


def assert_same_file(got_path, want_path):
    got, want = contents(got_path), contents(want_path)
    assert got.keys() == want.keys()
    for name, values in want.items():
        assert (got[name].shape, got[name].dtype) == (values.shape, values.dtype), name
        is_computed = name == "level" or "data" in name.split("/")
        if values.dtype.kind not in "fc" or not is_computed or not values.size:
            assert got[name].tolist() == values.tolist(), name
            continue
        # A GPU rounds samples to half precision in some batches and not in others.
        scale = np.sqrt(np.nanmean(np.abs(values) ** 2))
        assert np.array_equal(np.isnan(got[name]), np.isnan(values)), name
        error = np.sqrt(np.nanmean(np.abs(got[name] - values) ** 2))
        assert error <= 3e-3 * scale, name


def assert_same_outputs(runner, folder):
    outputs = [path for path in folder.iterdir() if path.suffix in (".h5", ".uff")]
    assert outputs
    for path in outputs:
        assert_same_file(runner.folder / path.name, path)
    stems = {path.name.split(".")[0] for path in outputs}
    ours = [path for path in runner.folder.iterdir() if path.suffix in (".h5", ".uff")]
    assert {p.name for p in ours if p.name.split(".")[0] in stems} == {p.name for p in outputs}
    assert not list(runner.folder.glob(".*.draft"))


def stored(folder, pattern):
    """The sequence numbers in each file that matches."""
    found = {}
    for path in sorted(folder.glob(pattern)):
        with h5py.File(path) as file:
            found[path.name] = file["sequence"][:].tolist()
    return found


def wait_for_files(process, folder, pattern, count):
    def has_them():
        assert process.poll() is None, process.communicate()[1]
        with contextlib.suppress(OSError):
            return len(stored(folder, pattern)) >= count

    wait_until(has_them)


def snapshot(folder):
    """Changes if any output is touched."""
    files = [path for path in folder.iterdir() if path.suffix in (".h5", ".png", ".draft")]
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}
