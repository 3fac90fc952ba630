"""A power cut at any moment leaves valid files, which lack only the last frames."""

import itertools
import os
import random
import shutil

import h5py
import numpy as np
import pytest

from tests.formats.support import info
from tests.live.lab import GRID, acquire, acquisition, noise, send
from tests.live.remote import Remote
from tests.power.disk import RENAME, RESIZE, SYNC_ENDS, UNLINK, WRITE, Disk, build_shim
from tests.support import imaging, stage

DATA = {"save": "data", "record": "channel_data/data"}
SPEED = "rf.acquisition.sound_speed_m_per_s"
N_CUTS = int(os.environ.get("SONOPIPE_POWER_CUTS", 40))
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    return build_shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def out(cpu):
    (cpu.folder / "out").mkdir()
    return cpu.folder / "out"


def watch(out):
    return Disk(out, out.parent / "disk.log")


def raw(runner, frames, **keys):
    frames.tofile(runner.folder / "in.bin")
    layout = {"dtype": "int16", "shape": frames.shape[1:], "batch_frames": 1}
    return stage(
        "rf", "replay", path="in.bin", acquisition=acquisition(frames.shape[1:]), **layout | keys
    )


def cut(disk, events, choose=None):
    return disk.after_cut(events, disk.log.with_name(f"cut{next(NUMBERS)}"), choose)


def cuts(disk, seed):
    """Folders as they may be after cuts at random moments, and after each kind of rare call."""
    choose, events = random.Random(seed), disk.events()
    rare = [i + 1 for i, event in enumerate(events) if event[0] in (RESIZE, RENAME, UNLINK)]
    for _ in range(N_CUTS):
        end = choose.choice([choose.choice(rare), choose.randint(0, len(events))])
        folder = cut(disk, events[:end], choose)
        yield folder
        shutil.rmtree(folder)


def held(folder, sink, frames):
    """The sequence numbers in each file, all of whose frames and tables must be right."""
    found = {}
    for path in sorted(folder.glob("run*")):
        with h5py.File(path) as file:
            sequence = file["sequence"][()]
            assert np.array_equal(file[DATA[sink]][()], frames[sequence]), path
            assert all(key == SPEED.encode() for _, key, _ in file["changes"][()])
            assert all(b"sound_speed" in text for _, text in file["formats"][()])
        found[path.name] = sequence.tolist()
    return found


@pytest.mark.parametrize(
    ("sink", "shape", "n_frames", "keys"),
    [
        ("save", (1, 4, 16), 2500, {}),
        ("save", (1, 4, 16500), 70, {}),
        ("record", (2, 4, 3000), 60, {"max_file_bytes": 700_000}),
    ],
    ids=["small", "two levels of index", "parts"],
)
def test_every_file_is_valid_and_the_old_one_stays_until_the_new_has_a_frame(
    cpu, out, shim, sink, shape, n_frames, keys
):
    frames = noise(n_frames + 25, shape)
    stages = [raw(cpu, frames), stage("file", sink, path="out/run.h5", **keys)]
    cpu.run(stages, "--frames", 25)
    old, disk = held(out, sink, frames), watch(out)
    with h5py.File(out / "run.h5") as file:
        old_run = file.attrs["run_id"]
    words = ["--overwrite", "--frames", n_frames, "--set", f"rf.rate_hz={3 * n_frames}"]
    cpu.run(stages, *words, env=os.environ | shim)

    counts = set()
    for i, folder in enumerate(cuts(disk, n_frames)):
        found = held(folder, sink, frames)
        with h5py.File(folder / "run.h5") as file:
            assert found == old if file.attrs["run_id"] == old_run else found["run.h5"]
        assert found["run.h5"] == list(range(len(found["run.h5"])))
        counts.add(sum(map(len, found.values())))
        if i % 8 == 0:
            assert info(cpu, folder / "run.h5")["n_frames"] >= len(found["run.h5"])
    assert len(counts) > 2
    at_the_end = cut(disk, disk.events())
    assert sum(held(at_the_end, sink, frames).values(), []) == list(range(n_frames))
    assert info(cpu, at_the_end / "run.h5")["n_frames"] == n_frames


def scan(lab, out, shim, frames, monkeypatch):
    endpoint, disk = lab.endpoint("ipc"), watch(out)
    with monkeypatch.context() as patch:
        for key, value in shim.items():
            patch.setenv(key, value)
        run = Remote(lab, [acquire(endpoint, frames), stage("file", "save", path="out/run.h5")])
    return run, lab.pusher(endpoint), disk


def n_safe(disk, frames):
    return len(held(cut(disk, disk.events()), "save", frames).get("run.h5", []))


def test_frames_and_changes_become_safe_while_the_run_goes_on(lab, out, shim, monkeypatch):
    frames = noise(30)
    run, pusher, disk = scan(lab, out, shim, frames, monkeypatch)
    for i, frame in enumerate(frames):
        for k in range(5):
            run.set({SPEED: 1400 + i + k / 8})
        send(pusher, frame, sequence=i)
        if i in (0, 14, 29):
            run.run.wait_until(lambda n=i + 1: n_safe(disk, frames) == n)
    run.stop()
    assert len({len(held(f, "save", frames).get("run.h5", [])) for f in cuts(disk, 1)}) > 2


def test_a_sync_that_stalls_holds_up_no_frame_and_the_report_counts_what_is_committed(
    lab, out, shim, monkeypatch
):
    frames = noise(50)
    run, pusher, disk = scan(lab, out, shim, frames, monkeypatch)
    send(pusher, frames[0], sequence=0)
    run.run.wait_until(lambda: disk.events() and run.row("file")["frames_out"] == 1)
    (lab.folder / "stall").touch()
    for i in range(1, 50):
        send(pusher, frames[i], sequence=i)
    last = frames[49].tobytes()
    run.run.wait_until(lambda: any(e[0] == WRITE and last in e[3] for e in disk.events()))
    assert run.row("file")["frames_out"] == len(held(out, "save", frames)["run.h5"]) == 1
    (lab.folder / "stall").unlink()
    run.run.wait_until(lambda: run.row("file")["frames_out"] == 50)
    run.run.process.kill()
    assert len(held(out, "save", frames)["run.h5"]) == 50


def test_no_frame_is_lost_while_a_resumed_run_is_merged(cpu, out, shim):
    frames = noise(30)
    stages = [raw(cpu, frames), stage("file", "save", path="out/run.h5", max_file_bytes=100_000)]
    cpu.run(stages, "--frames", 20)
    disk = watch(out)
    cpu.run(stages, "--resume", env=os.environ | shim)
    for i, folder in enumerate(cuts(disk, 2)):
        assert set(sum(held(folder, "save", frames).values(), [])) >= set(range(20))
        if i % 4 == 0:
            cpu.run(stages, "--resume", "--set", f"file.path={folder / 'run.h5'}")
            assert held(folder, "save", frames) == held(out, "save", frames)
    assert held(cut(disk, disk.events()), "save", frames) == held(out, "save", frames)


def test_a_picture_and_a_report_are_synced_before_they_get_their_names(cpu, out, shim):
    picture = stage("png", "image", path="out/p_{sequence}.png")
    stages = [raw(cpu, noise(2)), *imaging(GRID), stage("db", "log_compress"), picture]
    cpu.run(stages, "--report", "out/report.json", env=os.environ | shim)
    events = [(kind, inode) for kind, inode, _, _ in watch(out).events()]
    for name in "p_0.png", "p_1.png", "report.json":
        inode = (out / name).stat().st_ino
        at = events.index((RENAME, inode))
        assert events[at - 1] == (SYNC_ENDS, inode)
        assert events[at + 2] == (SYNC_ENDS, out.stat().st_ino)
