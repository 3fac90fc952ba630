"""Running the command on stand_in.c, which stands in for NVIDIA's driver."""

import functools
import os
import runpy
import subprocess
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

from tests.faults import jobs
from tests.live.lab import noise
from tests.support import ROOT, SONOPIPE, stage

LIBRARY = SONOPIPE.parent / "stand-in/libcuda.so.1"
READER = runpy.run_path(ROOT / "cmake/windows/fatbin.py")


# Between them they launch most of the kernels that need no other library of NVIDIA's.
JOBS = ["channels", "harmonics", "scans", "saft", "flow", "bubbles", "batches", "refraction"]
JOBS += ["views", "tables", "speed_map"]


def job_words(lab, name):
    """Writes the inputs of one of those, and gives its command line."""
    (lab.folder / "out").mkdir(exist_ok=True)
    return [*getattr(jobs, name)(lab).words, "--overwrite"]


@functools.cache
def fatbins():
    """The device code of each .cu file in the Linux build."""
    if not LIBRARY.exists():
        pytest.skip("the build has no CUDA, or its tests are not built")
    objects = SONOPIPE.parent / "CMakeFiles/sono_core.dir"
    sources = (ROOT / "kernels").rglob("*.cu")
    return [READER["read_fatbin"](objects / f"{p.relative_to(ROOT)}.o") for p in sources]


@functools.cache
def list_kernels():
    """A line for each kernel: its fatbin's hash, its name and its parameters' sizes."""
    lines = []
    for fatbin in fatbins():
        words = np.frombuffer(fatbin, np.uint64)
        digest = np.sum(words * np.arange(1, len(words) + 1, dtype=np.uint64))
        for name, sizes in READER["kernels"](fatbin).items():
            lines.append(f"{digest} {name} {' '.join(map(str, sizes))}\n")
    return "".join(lines)


@dataclass
class Launch:
    kernel: str
    blocks: tuple
    shape: tuple  # the threads, the shared memory, and the number of attributes
    parameters: list


@dataclass
class Calls:
    result: subprocess.CompletedProcess
    rows: list  # each of a thread, a verb and its words

    def count(self, verb):
        return Counter(tuple(row[2:]) for row in self.rows if row[1] == verb)

    def launches(self):
        return [
            Launch(row[2], tuple(map(int, row[3].split(","))), tuple(row[4:7]), row[7:])
            for row in self.rows
            if row[1] == "launch"
        ]


def install(folder, **card):
    """Gives the variables with which a program that runs in the folder finds such a card."""
    (folder / "kernels.txt").write_text(list_kernels())
    card = {"capability": 86} | card
    path = ":".join(filter(None, [str(LIBRARY.parent), os.environ.get("LD_LIBRARY_PATH")]))
    return {f"STAND_IN_{k.upper()}": str(int(v)) for k, v in card.items()} | {
        "LD_LIBRARY_PATH": path
    }


def watch(runner, command, *words, status=0, env=None, **card):
    """Runs the command on a card with these settings, and checks that it used the driver rightly.
    The runner's system must find the stand-in."""
    env = os.environ | install(runner.folder, **card) | (env or {})
    result = runner(command, *words, "--device", "auto", status=status, env=env)
    lines = (runner.folder / "calls.txt").read_text().splitlines()
    calls = Calls(result, [line.split() for line in lines])
    assert not calls.count("WRONG")
    assert calls.count("allocate") == calls.count("free")
    return calls


def check_refused_locks(runner, env=None):
    stages = [jobs.replay(runner.folder), stage("up", "upload"), stage("down", "download")]
    config = runner.config([*stages, stage("out", "save", path="out.h5")])
    calls = watch(runner, "run", config, refuses_to_lock=True, env=env)
    assert calls.count("refuse") and calls.count("copy")
    assert "would not page-lock" in calls.result.stderr
    assert np.array_equal(runner.saved("out.h5")["data"], noise(5, jobs.SHAPE))
