"""--resume with no MPI."""

import os
import random
import signal
import struct
import zlib

import h5py
import numpy as np
import pytest
from PIL import Image

from tests.cluster import jobs
from tests.cluster.jobs import SHAPE, alone, assert_same_outputs, flow, images, raw, run, stored
from tests.live.lab import noise
from tests.support import stage


def in_two_parts(runner, stages):
    runner.run(stages, "--frames", "4")
    runner.run(stages, "--resume")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_one_process_is_stopped_twice_and_resumed(sono, number):
    folder = alone(sono, flow(raw(sono, 400)))
    slow = flow(raw(sono, 400, rate_hz=10))
    for words, pattern in [([], "both.h5"), (["--resume"], "both.from*")]:
        process = jobs.start(sono, 0, slow, *words)
        jobs.wait_for_files(process, sono.folder, pattern, 1)
        assert "is being written" in run(sono, 0, slow, "--resume", status=2)
        process.send_signal(number)
        process.communicate()
        assert process.returncode == (-9 if number == signal.SIGKILL else len(words))
    run(sono, 0, flow(raw(sono, 400)), "--resume")
    assert_same_outputs(sono, folder)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SONOPIPE_RESUME_SEEDS", 2))))
def test_any_parts_may_be_lost(cpu, seed):
    """Each file is left with holes of its own, among ensembles of a random shape."""
    choose = random.Random(seed)
    stages = flow(raw(cpu, 60), choose.randint(2, 9), choose.randint(1, 12))
    stages = [s | {"max_file_bytes": 45_000} if s["type"] == "save" else s for s in stages]
    folder = alone(cpu, stages)
    for limit in [*sorted(choose.sample(range(10, 60), 3)), 60]:
        cpu.run(stages, "--resume", "--frames", limit)
    assert_same_outputs(cpu, folder)
    for _ in range(3):
        parts = sorted(cpu.folder.glob("*.h5"))
        for path in choose.sample(parts, len(parts) // 2):
            path.unlink()
        cpu.run(stages, "--resume")
        assert_same_outputs(cpu, folder)


def test_only_missing_frames_are_made_and_then_nothing(cpu):
    stages = [
        *images(raw(cpu, 6)),
        stage("db", "log_compress"),
        stage("each", "image", path="frame_{sequence}.png"),
        stage("last", "image", path="last.png"),
    ]
    folder = alone(cpu, stages)
    in_two_parts(cpu, stages)
    (cpu.folder / "frame_1.png").unlink()
    cpu.run(stages, "--resume", "--report", "report.json")
    assert cpu.report()["das"]["frames_out"] == 1
    for path in folder.glob("*.png"):
        assert (cpu.folder / path.name).read_bytes() == path.read_bytes()
    before = jobs.snapshot(cpu.folder)
    assert cpu.run(stages, "--resume").stderr == "no frame is missing\n"
    assert jobs.snapshot(cpu.folder) == before
    text = cpu.run(stages[:4] + stages[5:], "--resume", "--set", "db.range_db=30", status=2).stderr
    assert 'frame_0.png": was made with another config' in text


def test_a_picture_counts_if_it_is_whole_and_has_its_note_before_the_end(cpu):
    stages = [*images(raw(cpu, 2)), stage("db", "log_compress")]
    stages.append(stage("each", "image", path="frame_{sequence}.png"))
    cpu.run(stages)
    path = cpu.folder / "frame_1.png"
    written = path.read_bytes()
    with Image.open(path) as picture:
        picture.load()
        chunk = b"tEXtsonopipe\0" + picture.text["sonopipe"].encode()
        picture.save(path)
    plain = path.read_bytes()
    # Earlier versions spliced the chunk in before IEND, like this, and look for it only there.
    tail = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    tail += plain[-12:]
    assert written.endswith(tail)
    path.write_bytes(plain[:-12] + tail)
    assert cpu.run(stages, "--resume").stderr == "no frame is missing\n"
    for damaged in plain, written[:-12], written[:100], b"":
        path.write_bytes(damaged)
        assert "frame_1.png" in cpu.run(stages, "--resume", status=2).stderr


def test_an_edge_that_gets_no_frame_has_an_empty_file(cpu):
    cpu.run([raw(cpu, 10), stage("file", "save", path="scan.h5")])
    with h5py.File(cpu.folder / "scan.h5", "r+") as file:
        file["sequence"][:] = 2 * np.arange(10)
    stages = flow(stage("rf", "replay", path="scan.h5"))
    folder = alone(cpu, stages)
    assert "ensembles lost" in cpu.run(stages, "--resume").stderr
    assert_same_outputs(cpu, folder)
    assert stored(cpu.folder, "ens*") == {"ens.h5": []}


def test_a_file_that_rolls_over(cpu):
    stages = [raw(cpu, 60), stage("file", "save", path="rf.h5", max_file_bytes=60_000)]
    folder = alone(cpu, stages)
    cpu.run(stages, "--frames", "30")
    before = jobs.snapshot(cpu.folder)
    assert len(before) > 1
    assert "no frame is missing" in cpu.run(stages, "--frames", "30", "--resume").stderr
    assert jobs.snapshot(cpu.folder) == before
    cpu.run(stages, "--resume")
    assert_same_outputs(cpu, folder)
    assert np.array_equal(
        cpu.output([stage("in", "replay", path="rf.h5")])["data"], noise(60, SHAPE)
    )


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["--set", "das.f_number=2"], "was made with another config"),
        (["--set", "rf.acquisition.t0_s=1e-7"], "was made with another config"),
        (["--set", "rf.path=short.bin"], "another input, whose length"),
        (["--set", "rf.path=other.bin"], "another input, whose frame 2 differs"),
        (["--set", "sum_file.path=other.bin"], "is not a file of save or record"),
        (["--frames", "3"], "holds frame 3, and this run ends at 2"),
        (["--overwrite"], "give one of them"),
        (["--trace", "trace.json"], "--trace: cannot be used with --resume"),
        (["--set", "rf.loop=true"], "a file that loops has no end"),
        (["--set", "db.reference=first_frame"], "give the level itself"),
        (["--set", "sum_file.queue.overflow=drop_oldest"], "use block"),
    ],
)
def test_refusals_change_nothing(cpu, words, reason):
    stages = [*images(raw(cpu, 8), overwrite=True), stage("db", "log_compress")]
    frames = noise(8, SHAPE)
    frames[:7].tofile(cpu.folder / "short.bin")
    frames[2, 0, 0, 0] += 1
    frames.tofile(cpu.folder / "other.bin")
    cpu.run(stages, "--frames", "4")
    before = jobs.snapshot(cpu.folder)
    assert reason in cpu.run(stages, "--resume", *words, status=2).stderr
    assert jobs.snapshot(cpu.folder) == before


def test_a_run_that_may_have_dropped_frames_is_not_resumed(cpu):
    cpu.run(images(raw(cpu, 8), queue={"overflow": "drop_oldest"}), "--frames", "4")
    text = cpu.run(images(raw(cpu, 8)), "--resume", status=2).stderr
    assert "does not say what it was made from" in text


def unfinished(runner, stages, *words):
    """Leaves a job that stopped at a NaN in frame 5, and then mends its input."""
    frames = noise(8, SHAPE, "float32")
    frames[5, 0, 0, 0] = np.nan
    runner.run([raw(runner, frames), *stages[1:]], "--resume", *words, status=1)
    return [raw(runner, noise(8, SHAPE, "float32")), *stages[1:]]


def test_the_shares_of_an_unfinished_job_are_replaced_only_on_request(cpu):
    stages = unfinished(cpu, images(raw(cpu, 8)))
    assert "sum.from00000000" in cpu.run(stages, status=2).stderr
    cpu.run(stages, "--overwrite")
    assert stored(cpu.folder, "sum*") == {"sum.h5": list(range(8))}


def test_a_job_of_one_share_is_not_copied(cpu):
    stages = images(raw(cpu, 8))
    cpu.run(stages, "--resume", "--frames", 4)
    (cpu.folder / "sum.h5").rename(cpu.folder / "sum.from000000000.h5")
    before = jobs.snapshot(cpu.folder)
    cpu.run(stages, "--resume", "--frames", 4)
    assert jobs.snapshot(cpu.folder) == {"sum.h5": before["sum.from000000000.h5"]}


def test_the_output_is_one_file_that_may_be_moved_alone(cpu):
    (cpu.folder / "a").mkdir()
    stages = [raw(cpu, 8), stage("file", "save", path="a/100% é")]
    in_two_parts(cpu, stages)
    (cpu.folder / "a/100% é").rename(cpu.folder / "moved.h5")
    assert not list((cpu.folder / "a").iterdir())
    assert np.array_equal(cpu.saved("moved.h5")["data"], noise(8, SHAPE))


@pytest.mark.parametrize("sink", ["sum_file", "ens_file", "both_file", "png"])
def test_a_change_to_any_frame_that_was_used_is_refused(cpu, sink):
    """There are too many frames for all to be among the samples that the origin has."""
    frames, choose = noise(700, SHAPE), random.Random(sink)
    stages = [s for s in flow(raw(cpu, frames), 5, 3) if s["type"] != "save" or s["name"] == sink]
    if sink == "png":
        stages.append(stage("png", "image", input="both", path="p_{sequence}.png"))
    cpu.run(stages, "--frames", 6)
    cpu.run(stages, "--resume", "--frames", 11)
    before = jobs.snapshot(cpu.folder)
    for frame in choose.sample(range(1, 11), 3):
        changed = frames.copy()
        changed[frame].flat[choose.randrange(frames[0].size)] += 1
        times = (cpu.folder / "in.bin").stat()
        raw(cpu, changed)
        os.utime(cpu.folder / "in.bin", ns=(times.st_atime_ns, times.st_mtime_ns))
        assert "was made from another input" in cpu.run(stages, "--resume", status=2).stderr
    assert jobs.snapshot(cpu.folder) == before
    raw(cpu, frames)
    assert "no frame is missing" in cpu.run(stages, "--resume", "--frames", 11).stderr


def test_a_change_to_a_file_of_tables_is_refused(cpu):
    def write_tables(last_s):
        with h5py.File(cpu.folder / "tables.h5", "w") as file:
            file["transmit_s"] = np.full((2, 9, 6), 1e-6)
            file["receive_s"] = np.linspace(1e-6, last_s, 8 * 9 * 6).reshape(8, 9, 6)

    stages = images(raw(cpu, 8))
    stages[2]["tables"] = ["tables.h5"]
    write_tables(2e-6)
    cpu.run(stages, "--frames", 4)
    write_tables(1.9e-6)
    assert "such as one of tables, has changed" in cpu.run(stages, "--resume", status=2).stderr
    write_tables(2e-6)
    cpu.run(stages, "--resume")
    assert stored(cpu.folder, "sum*") == {"sum.h5": list(range(8))}
