"""Random histories of a lab's day, each held against a model of what its files must hold.

A history is a few runs into the same files. Within a run the disk stalls, the producer restarts, a
second one butts in and the geometry changes, until a signal or the producer's end stops it. The
model is only a list of the frames that were received, with the geometry that each was given. The
rules are the first five of docs/reference/recordings.md.

SONOPIPE_HISTORIES=N draws N histories in place of a few, and FIRST:END draws those seeds.
"""

import dataclasses
import os
import random
import signal

import h5py
import numpy as np
import pytest
import pyuff_ustb
from numpy.testing import assert_allclose, assert_array_equal

import sonopipe
from tests.bindings import python_support
from tests.live.lab import GRID, SHAPE, acquire, acquisition, noise, wait_until
from tests.live.remote import Remote
from tests.support import imaging, stage

pytestmark = pytest.mark.unsanitized

SEEDS = range(*map(int, os.environ.get("SONOPIPE_HISTORIES", "6").split(":")))
FRAMES = noise(400)
OUTPUTS = ("rf.*", "images.*", "p_*")


@dataclasses.dataclass(frozen=True)
class Received:
    index: int  # into FRAMES, and never the same twice in a history
    sequence: int
    t0_s: float
    z_m: tuple


def contents(folder, *patterns):
    return {path.name: path.read_bytes() for p in patterns for path in folder.glob(p)}


class Day:
    """What lasts from run to run: the config, and the model of the files."""

    def __init__(self, lab, seed):
        self.lab, self.folder, self.random = lab, lab.folder, random.Random(seed)
        draw = self.random.choice
        self.endpoint = lab.endpoint(["tcp", "ipc", "shm"][seed % 3])
        self.has_pictures = self.random.random() < 0.3
        parts = draw([{}, {"max_file_bytes": 300e3}])
        self.stages = [
            acquire(self.endpoint, FRAMES, batch_frames=draw([1, 3, 32]), backlog_bytes=20e6),
            stage("file", "record", path="rf.uff", **parts),
            *imaging(GRID),
            stage("images", "save", path="images.h5"),
        ]
        if self.has_pictures:
            self.stages += [
                stage("db", "log_compress"),
                stage("p", "image", path="p_{sequence}.png"),
            ]
        self.stored, self.n_used = [], 0

        # Files with names like ours, which no run means.
        for name in ("rf.uff.txt", "rf_old.part0001.uff", "p_notes.png"):
            (self.folder / name).write_text(name)
        self.bystanders = contents(self.folder, *OUTPUTS, "rf_*")

    def outputs(self):
        found = contents(self.folder, *OUTPUTS, "rf_*")
        assert {name: found.pop(name, None) for name in self.bystanders} == self.bystanders
        return found

    def note(self, *words):
        """pytest shows the history of a test that fails."""
        print(*words)

    def rerun(self, env):
        overwrite, before = self.random.random() < 0.75, self.outputs()
        self.note("run", "--overwrite" * overwrite)
        if before and not overwrite:
            assert "exists" in self.lab.runner.run(self.stages, status=2, timeout=60).stderr
            assert self.outputs() == before
            return
        run = Run(self, ["--overwrite"] * overwrite, env)
        steps = [run.send] * 3 + [run.stall, run.restart, run.butt_in, run.change]
        for _ in range(self.random.choice([0, 1, 4, 6, 8])):
            step = self.random.choice(steps)
            self.note(" ", step.__name__)
            step()
            if not run.received:
                assert self.outputs() == before
        status, rows = run.stop()
        if not run.received and self.stored:
            assert self.outputs() == before
        elif run.received:
            assert status == 0, run.run.stderr
            self.stored = run.received
            self.check_files(before)
        if status == 0:
            assert (self.folder / "rf.uff").exists() and (self.folder / "images.h5").exists()
            assert rows["rf"]["frames_out"] == len(run.received)
            assert rows["rf"]["dropped"] <= run.n_torn
            for name in ("file", "images"):
                assert (rows[name]["frames_out"], rows[name]["dropped"]) == (len(run.received), 0)

    def check_files(self, before):
        self.outputs()
        self.check_replay()
        self.check_uff()
        self.check_images()
        self.check_read("rf.uff", lambda got: got.acquisition["t0_s"], lambda frame: frame.t0_s)
        self.check_read("images.h5", lambda got: got.grid["z_m"], lambda frame: frame.z_m)
        if self.has_pictures:
            self.check_pictures(before)

    def check_replay(self):
        """Every frame that was received is there, in order, and no other."""
        stages = [stage("rf", "replay", path="rf.uff")]
        assert_array_equal(self.lab.runner.output(stages)["data"], self.samples())

    def samples(self):
        return FRAMES[[frame.index for frame in self.stored]]

    def check_uff(self):
        """Read part by part, as a program that knows UFF and nothing of ours would."""
        frames = iter(self.stored)
        for path in [self.folder / "rf.uff", *sorted(self.folder.glob("rf.part*.uff"))]:
            uff = pyuff_ustb.Uff(str(path)).read("channel_data")
            data = np.reshape(np.transpose(uff.data), (-1, *SHAPE))
            with h5py.File(path) as file:
                sequences = file["sequence"][:]
            for samples, sequence in zip(data, sequences, strict=True):
                frame = next(frames)
                assert_array_equal(samples, FRAMES[frame.index])
                assert sequence == frame.sequence
                assert_allclose(uff.initial_time, frame.t0_s, atol=1e-12)
        assert next(frames, None) is None

    def check_images(self):
        with h5py.File(self.folder / "images.h5") as file:
            assert_array_equal(file["sequence"], [frame.sequence for frame in self.stored])
            images = file["data"][:]
            for frame in self.stored if "z_m" in file else []:
                assert_allclose(file["z_m"], np.linspace(*frame.z_m))
        frame = self.random.choice(self.stored)
        path = str(self.lab.raw(FRAMES[frame.index][None])[0])
        keys = {
            "dtype": "int16",
            "shape": SHAPE,
            "acquisition": acquisition() | {"t0_s": frame.t0_s},
        }
        alone = [stage("rf", "replay", path=path, **keys), *imaging(GRID | {"z_m": frame.z_m})]
        want = self.lab.runner.output(alone)["data"][0]
        assert_allclose(images[self.stored.index(frame)], want, atol=3e-3 * np.abs(want).max())

    def check_read(self, name, geometry_read, geometry_of):
        """sonopipe.read gives one geometry, so it may refuse a file that has several."""
        try:
            got = sonopipe.read(self.folder / name)
        except sonopipe.InputError:
            assert len({(frame.t0_s, frame.z_m) for frame in self.stored}) > 1
            return
        assert len(got.data) == len(self.stored)
        for frame in self.stored:
            assert_allclose(geometry_read(got), geometry_of(frame), atol=1e-12)

    def check_pictures(self, before):
        """Each frame has a picture of its own. No two frames of a history look the same."""
        new = [n for n, data in self.outputs().items() if n[0] == "p" and data != before.get(n)]
        numbers = sorted(int(name[2:].split(".")[0]) for name in new)
        assert numbers == sorted(frame.sequence for frame in self.stored)


class Run(Remote):
    def __init__(self, day, words, env):
        super().__init__(day.lab, day.stages, *words, env=env)
        self.day, self.lab, self.random = day, day.lab, day.random
        self.received, self.sequence, self.n_torn = [], 0, 0
        self.t0_s, self.z_m = 0.0, tuple(GRID["z_m"])
        self.is_feeding = False
        self.producer = self.lab.producer(day.endpoint, FRAMES)
        self.row("rf")

    def send(self):
        for _ in range(self.random.randint(1, 3 if self.day.has_pictures else 15)):
            self.producer.send(self.sequence, index=self.day.n_used)
            self.received.append(Received(self.day.n_used, self.sequence, self.t0_s, self.z_m))
            self.day.n_used += 1
            self.sequence += self.random.choice([1, 1, 1, 2])
        self.is_feeding = True
        self.wait_until_received()

    def wait_until_received(self):
        def has_them():
            row = self.row("rf")
            return row["frames_out"] + row["backlog"] >= len(self.received)

        self.run.wait_until(has_them)

    def stall(self):
        """Begins a stall or ends one."""
        stall = self.day.folder / "stall"
        stall.unlink() if stall.exists() else stall.touch()

    def catch_up(self):
        (self.day.folder / "stall").unlink(missing_ok=True)
        self.run.wait_until(lambda: self.row("rf")["frames_out"] == len(self.received))

    def restart(self):
        """The producer dies, perhaps within a frame, and its successor counts from 0."""
        if self.random.random() < 0.5:
            assert self.producer.begin(self.sequence, index=len(FRAMES) - 1) == "ok"
            assert self.producer.publish(2) == "ok"
            self.n_torn += 1
        self.producer.kill()
        self.producer = self.lab.producer(self.day.endpoint, FRAMES)
        self.sequence, self.is_feeding = 0, False

    def butt_in(self):
        if not self.is_feeding:
            self.send()
        n_before = self.row("rf")["refused_producers"]
        second = self.lab.producer(self.day.endpoint, -FRAMES[:1])
        wait_until(
            lambda: second.offer(self.sequence, index=0) != "ok" or self.is_refused(n_before)
        )
        second.kill()
        if not self.day.endpoint.startswith("shm"):
            self.run.wait_until(lambda: self.is_refused(n_before))
            assert "a second producer" in self.run.stderr

    def is_refused(self, n_before):
        return self.row("rf")["refused_producers"] > n_before

    def change(self):
        """A change holds from the next frame that leaves the backlog, so that is emptied first."""
        self.catch_up()
        if self.random.random() < 0.5:
            self.t0_s += 0.25e-6
            self.set({"rf.acquisition.t0_s": self.t0_s})
        else:
            self.z_m = (self.z_m[0] + 0.0002, self.z_m[1] + 0.0002, self.z_m[2])
            self.set({"das.grid.z_m": self.z_m})

    def stop(self):
        how = self.random.choice([signal.SIGINT, signal.SIGTERM, "end"])
        self.day.note(" ", how)
        if how == "end":
            self.producer.end()
        else:
            self.run.process.send_signal(how)
            wait_until(lambda: self.producer.begin(self.sequence, index=0) == "closed")
        (self.day.folder / "stall").unlink(missing_ok=True)
        status = self.run.process.wait(python_support.PATIENCE_S)
        assert status in (0, 1), self.run.stderr
        return status, self.run.finish(status)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_recording_survives_its_history(lab, slow_disk, seed):
    day = Day(lab, seed)
    for _ in range(3):
        day.rerun(slow_disk)
