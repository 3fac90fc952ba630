"""A job under mpirun gives what one process gives, or says why it cannot."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.cluster import jobs
from tests.cluster.jobs import SHAPE, alone, assert_same_outputs, flow, images, raw, run, stored
from tests.live.lab import acquire, noise, wait_until
from tests.support import SONOPIPE, stage


def report(folder):
    return json.loads((folder / "report.json").read_text())


def recording_with_gaps(runner):
    """Its first frame is 5, three are lost, and its sound speed changes at its frame 31."""
    runner.run([raw(runner, 50), stage("file", "save", path="scan.h5")])
    with h5py.File(runner.folder / "scan.h5", "r+") as file:
        file["sequence"][:] = np.delete(np.arange(5, 58), [16, 17, 39])
        file["formats"].resize((1,))
        file["formats"][0] = (31, json.dumps({"acquisition.sound_speed_m_per_s": 1400}))
    return stage("rf", "replay", path="scan.h5")


@pytest.mark.parametrize("n_ranks", [2, 5])
def test_ensembles_joins_gaps_and_changes_are_those_of_one_process(sono, n_ranks):
    stages = [
        *flow(recording_with_gaps(sono)),
        stage("long", "ensemble", input="sum", n_frames=7, stride=2),
        stage("long_file", "save", path="long.h5"),
        stage("apart", "ensemble", input="sum", n_frames=2, stride=11),
        stage("apart_file", "save", path="apart.h5"),
        stage("db_file", "save", input="db", path="db.h5", max_file_bytes=40_000),
        stage("rf_uff", "record", input="rf", path="rf.uff"),
        stage("sum_uff", "record", input="sum", path="sum.uff"),
    ]
    folder = alone(sono, stages)
    text = run(sono, n_ranks, stages, "--report", "report.json")
    assert_same_outputs(sono, folder)
    assert "no frame is missing" in sono.run(stages, "--resume").stderr
    assert len(re.findall(rf"50 frames in .* on {n_ranks} ranks", text)) == 1

    got, want = sono.report(), sono.report("alone/report.json")
    for name, row in want.items():
        for key in ("frames_out", "gaps", "ensembles_dropped"):
            assert got[name].get(key) == row.get(key), (name, key)
    assert want["ens"]["ensembles_dropped"] > 0
    ranks = report(sono.folder)["ranks"]
    assert sum(rank["frames"] for rank in ranks) == 50
    assert max(rank["frames"] for rank in ranks) <= 50 / n_ranks + 4
    assert all(rank["lead_in"] <= 6 for rank in ranks)

    for name in ("sum.h5", "rf.uff", "sum.uff"):
        for path in (name, f"alone/{name}"):
            copy = stage("out", "save", path=f"{path}.again")
            sono.run([stage("in", "replay", path=path), copy], "--device", "cpu")
        jobs.assert_same_file(sono.folder / f"{name}.again", folder / f"{name}.again")


def test_a_series_a_limit_and_pictures(cpu):
    source = raw(cpu, 1) | {"path": "in_{sequence}.bin"}
    for number, frames in zip([1, 2, 4, 5], noise(8, SHAPE).reshape(4, 2, *SHAPE), strict=True):
        frames.tofile(cpu.folder / f"in_{number}.bin")
    stages = [
        *images(source),
        stage("db", "log_compress", reference=1e4),
        stage("each", "image", path="frame_{sequence}.png"),
        stage("last", "image", path="last.png"),
    ]
    folder = alone(cpu, stages, "--frames", "7")
    text = run(cpu, 3, stages, "--frames", "7")
    assert_same_outputs(cpu, folder)
    assert text.count("the series lacks 1") == 1
    pictures = {path.name: path.read_bytes() for path in cpu.folder.glob("*.png")}
    assert set(pictures) == {"last.png", *(f"frame_{n}.png" for n in (2, 3, 4, 5, 8, 9, 10))}
    assert pictures == {path.name: path.read_bytes() for path in folder.glob("*.png")}


def test_more_ranks_than_frames_and_a_simulated_source(cpu):
    source = stage(
        "rf", "simulate", n_samples=64, n_frames=3, acquisition=raw(cpu, 1)["acquisition"]
    )
    source["scatterers"] = [{"position_m": [0, 0, 0.0015], "velocity_m_per_s": [0, 0, 0.1]}]
    stages = flow(source, n_frames=2)
    folder = alone(cpu, stages)
    assert "warning" not in run(cpu, 4, stages)
    assert_same_outputs(cpu, folder)


def test_ranks_share_the_cores_and_replace_an_output_only_when_told(cpu):
    stages = images(raw(cpu, 6))
    run(cpu, 3, stages)
    before = jobs.snapshot(cpu.folder)
    assert run(cpu, 2, stages, status=2).count("exists; to replace it") == 1
    assert jobs.snapshot(cpu.folder) == before
    run(cpu, 2, stages, "--overwrite", "--report", "report.json")
    assert stored(cpu.folder, "sum*") == {"sum.h5": list(range(6))}
    assert jobs.snapshot(cpu.folder) != before
    n_cores = len(os.sched_getaffinity(0))
    assert [rank["threads"] for rank in report(cpu.folder)["ranks"]] == [max(n_cores // 2, 1)] * 2


@pytest.mark.parametrize("bad_frames", [slice(None), slice(25, 26)], ids=["all", "one"])
def test_a_job_that_fails_replaces_nothing_until_it_is_resumed(cpu, bad_frames):
    frames, keys = noise(30, SHAPE, "float32"), {"max_file_bytes": 36_000}
    folder = alone(cpu, images(raw(cpu, frames), **keys))
    cpu.run(images(raw(cpu, noise(90, SHAPE)), **keys))
    before, spoilt = jobs.snapshot(cpu.folder), frames.copy()
    spoilt[bad_frames] = np.nan
    run(cpu, 2, images(raw(cpu, spoilt), **keys), "--overwrite", status=1)
    assert len(before) > 2 and before.items() <= jobs.snapshot(cpu.folder).items()
    if bad_frames.start:
        cpu.run(images(raw(cpu, frames), **keys), "--resume")
        assert_same_outputs(cpu, folder)


@pytest.mark.parametrize("case", ["live", "tap", "--view"])
def test_what_cannot_be_divided_is_refused_once(lab, case):
    cpu, endpoint = lab.runner, lab.endpoint("ipc")
    stages, words, reason = {
        "live": (images(acquire(endpoint, noise(1))), [], "acquire is a live source"),
        "tap": ([*images(raw(cpu, 4)), stage("t", "tap", endpoint=endpoint)], [], "one endpoint"),
        "--view": (images(raw(cpu, 4)), ["--view"], "--view: cannot be used under MPI"),
    }[case]
    text = run(cpu, 2, stages, *words, status=2)
    assert text.count(reason) == text.count("sonopipe: ") == 1
    assert not jobs.snapshot(cpu.folder)


def test_copies_that_mpi_does_not_connect_are_refused(cpu):
    alone_in_mpi = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_btl": "self"}
    environment = jobs.mpi_environment() | alone_in_mpi | {"SLURM_STEP_NUM_TASKS": "4"}
    stages = images(raw(cpu, 2))
    text = cpu.run(stages, env=environment | {"OMPI_MCA_pml": "ob1"}, status=2).stderr
    assert "4 copies were started" in text
    assert ("srun --mpi=pmix" if jobs.has_mpi() else "built without MPI") in text
    assert not jobs.snapshot(cpu.folder)
    cpu.run(stages, env=environment | {"SONOPIPE_MPI": "0"})
    assert stored(cpu.folder, "sum*") == {"sum.h5": [0, 1]}


@pytest.mark.parametrize(
    "module, words",
    [
        (None, "built without MPI; install libopenmpi-dev or libmpich-dev"),
        (b"no library", "its MPI module does not load"),
    ],
)
def test_a_launcher_without_a_working_module_is_told_what_to_do(
    cpu, tmp_path_factory, module, words
):
    folder = tmp_path_factory.mktemp("program")
    program = shutil.copy(SONOPIPE, folder)
    if module:
        (folder / "sonopipe_mpi.so").write_bytes(module)
    else:
        assert b"without MPI" in subprocess.check_output([program, "--version"])
    line = [program, *cpu.line("run", cpu.config(images(raw(cpu, 2))))[1:]]
    result = subprocess.run(
        line, cwd=cpu.folder, env=os.environ | {"PMI_SIZE": "2"}, capture_output=True, text=True
    )
    assert result.returncode == 2 and words in result.stderr and "tools/mpi" in result.stderr
    assert not jobs.snapshot(cpu.folder)
    subprocess.run(line, cwd=cpu.folder, check=True)


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", ["sonopipe", "libsonopipe.so", "libsonopipe_core.so"])
def test_nothing_needs_mpi_to_start(name):
    libraries = subprocess.check_output(["ldd", SONOPIPE.parent / name], text=True)
    assert "libcjson" in libraries
    assert "libmpi" not in libraries


def test_a_failed_rank_stops_the_rest_and_a_mended_input_is_resumed(cpu):
    frames = noise(600, SHAPE, "float32")
    folder = alone(cpu, flow(raw(cpu, frames)))
    spoilt = frames.copy()
    spoilt[305, 1, 2, 3] = np.nan
    text = run(cpu, 2, flow(raw(cpu, spoilt, rate_hz=5)), "--report", "report.json", status=1)
    assert len(re.findall(r"rank 1 on .*frame 305: transmit 1, channel 2, sample 3", text)) == 1
    assert "frame 305" in report(cpu.folder)["error"]
    assert not (cpu.folder / "sum.h5").exists()
    parts = list(stored(cpu.folder, "sum.from*").values())
    assert parts[-1][-1] == 304
    assert sum(map(len, parts)) < 300
    run(cpu, 3, flow(raw(cpu, frames)), "--resume")
    assert_same_outputs(cpu, folder)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize(
    ("victim", "number", "n_ranks_after"),
    [
        (1, signal.SIGKILL, 3),
        (0, signal.SIGKILL, 0),
        (1, signal.SIGTERM, 0),
        (None, signal.SIGKILL, 2),
    ],
)
def test_a_killed_job_is_resumed(cpu, victim, number, n_ranks_after):
    folder = alone(cpu, flow(raw(cpu, 600)))
    launcher = jobs.start(cpu, 2, flow(raw(cpu, 600, rate_hz=10)))
    jobs.wait_for_files(launcher, cpu.folder, "both.from*", 2)
    ranks = jobs.ranks_of(launcher)
    os.kill(launcher.pid if victim is None else ranks[victim], number)
    text = launcher.communicate()[1]
    wait_until(lambda: all(map(has_ended, ranks)))
    assert launcher.returncode != 0
    if number == signal.SIGTERM:
        assert (launcher.returncode, text.count("stopped before the last frame")) == (1, 1)
    assert not (cpu.folder / "sum.h5").exists()

    n_kept = sum(map(len, stored(cpu.folder, "sum.from*").values()))
    run(cpu, n_ranks_after, flow(raw(cpu, 600)), "--resume", "--report", "report.json")
    assert_same_outputs(cpu, folder)
    # One file may be a few frames ahead of another.
    assert 0 <= cpu.report()["rf"]["frames_out"] - (600 - n_kept) < n_kept
