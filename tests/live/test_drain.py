"""A frame that has been received whole reaches the recorder, whatever stops the run."""

import os
import re
import signal

import pytest
from numpy.testing import assert_array_equal

from tests.live.lab import GRID, PATIENCE_S, acquire, error_db, noise, tallies, wait_until
from tests.live.remote import Remote
from tests.support import imaging, stage

FRAMES = noise(120)
RECORD = stage("file", "record", input="rf", path="rf.uff")


class Recording(Remote):
    """A live run that stores frame 0, after which its disk stalls."""

    def __init__(self, lab, kind, env, stages=(RECORD,), *words, **keys):
        endpoint = lab.endpoint(kind)
        source = acquire(endpoint, FRAMES, **{"batch_frames": 4} | keys)
        super().__init__(lab, [source, *stages], *words, env=env)
        self.lab, self.producer, self.n_sent = lab, lab.producer(endpoint, FRAMES), 1
        self.producer.send(0)
        self.run.wait_until(lambda: self.row("file")["frames_out"] == 1)
        (lab.folder / "stall").touch()

    def send(self, n_frames):
        """Returns once the run holds all but the last, which may be between backlog and graph."""
        self.producer.send(*range(self.n_sent, self.n_sent + n_frames))
        self.n_sent += n_frames

        def has_them():
            row = self.row("rf")
            return row["frames_out"] + row["backlog"] >= self.n_sent - 1

        self.run.wait_until(has_them)

    def assert_all_stored(self, status=0):
        (self.lab.folder / "stall").unlink(missing_ok=True)
        rows = self.run.finish(status)
        assert_recorded(self.lab, self.n_sent)
        assert rows["file"]["frames_out"] == self.n_sent
        return rows


def assert_recorded(lab, n_frames):
    out = lab.runner.output([stage("rf", "replay", path="rf.uff")])
    assert_array_equal(out["sequence"], range(n_frames))
    assert_array_equal(out["data"], FRAMES[:n_frames])


@pytest.mark.parametrize(
    ("kind", "number"),
    [
        ("tcp", signal.SIGINT),
        ("ipc", signal.SIGTERM),
        ("shm", signal.SIGINT),
        ("shm", signal.SIGHUP),
    ],
)
def test_a_signal_during_a_stall_loses_nothing(lab, kind, slow_disk, number):
    recording = Recording(lab, kind, slow_disk)
    recording.send(99)
    recording.run.process.send_signal(number)
    recording.run.wait_for_text("frames left to store")
    assert 95 <= int(re.search(r"(\d+) frames left", recording.run.stderr)[1]) <= 99
    assert tallies(recording.assert_all_stored()["rf"]) == {}
    assert "lost" not in recording.run.stderr


def test_a_terminal_shows_how_much_is_left(lab, slow_disk):
    endpoint, (screen, terminal) = lab.endpoint("shm"), os.openpty()
    lab.cleanup.callback(os.close, screen)
    config = lab.runner.config([acquire(endpoint, FRAMES), RECORD])
    process = lab.runner.spawn("run", config, stderr=terminal, env=os.environ | slow_disk)
    os.close(terminal)
    shown = bytearray()

    def wait_for(text):
        while text not in shown:
            shown.extend(os.read(screen, 4096))

    wait_for(b"0 frames")
    (lab.folder / "stall").touch()
    lab.producer(endpoint, FRAMES).send(*range(40))
    process.send_signal(signal.SIGINT)
    wait_for(b"stopping: 40 frames left to store (Ctrl-C again quits and loses them)")
    (lab.folder / "stall").unlink()
    wait_for(b"40 frames in ")
    assert process.wait(PATIENCE_S) == 0
    assert_recorded(lab, 40)


def test_frames_in_the_sockets_own_buffers_are_stored_too(lab, slow_disk):
    recording = Recording(lab, "tcp", slow_disk, backlog_bytes=1, batch_frames=1)
    recording.producer.send(*range(1, 30))
    recording.n_sent = 30
    recording.run.wait_until(lambda: recording.row("rf")["backlog"])
    recording.run.process.send_signal(signal.SIGINT)
    recording.run.wait_for_text("29 frames left to store")
    recording.assert_all_stored()


def test_the_producer_is_told_of_the_stop_while_the_disk_still_stalls(lab, kind, slow_disk):
    recording = Recording(lab, kind, slow_disk)
    recording.send(30)
    recording.run.process.send_signal(signal.SIGINT)
    wait_until(lambda: recording.producer.begin(31) == "closed")
    recording.assert_all_stored()


def test_a_second_signal_does_not_wait_for_the_disk(lab, slow_disk):
    recording = Recording(lab, "shm", slow_disk)
    recording.send(30)

    def has_quit():
        recording.run.process.send_signal(signal.SIGINT)
        return recording.run.process.poll() is not None

    wait_until(has_quit)
    assert recording.run.process.returncode == 1
    (lab.folder / "stall").unlink()
    assert_recorded(lab, 1)


@pytest.mark.parametrize("kind", ["tcp", "shm"])
def test_a_stall_is_absorbed_while_the_backlog_has_room(lab, kind, slow_disk):
    recording = Recording(lab, kind, slow_disk)
    recording.send(60)
    since_s = recording.value(report=True)["wall_s"]
    recording.run.wait_until(lambda: recording.value(report=True)["wall_s"] > since_s + 3.5)
    (lab.folder / "stall").unlink()
    recording.send(59)
    recording.producer.end()
    recording.assert_all_stored()
    assert "stopping" not in recording.run.stderr


@pytest.mark.parametrize("kind", ["ipc", "shm"])
def test_a_stall_that_fills_the_backlog_stops_the_run_loudly(lab, kind, slow_disk):
    recording = Recording(lab, kind, slow_disk, backlog_bytes=80e3, batch_frames=1)
    while recording.n_sent < 30 and recording.producer.offer(recording.n_sent) == "ok":
        recording.n_sent += 1
    recording.run.wait_for_text('stopping: stage "file": its disk has stalled')
    assert recording.n_sent > 10
    recording.assert_all_stored(status=1)
    assert "backlog_bytes" in recording.run.stderr.splitlines()[-1]


def test_a_failure_in_another_branch_loses_nothing(lab, kind, slow_disk, gate):
    (lab.folder / "closed").touch()
    stages = [RECORD, stage("gate", "gate", input="rf")]
    recording = Recording(lab, kind, slow_disk, stages, "--plugin", gate)
    recording.send(99)
    (lab.folder / "closed").rename(lab.folder / "broken")
    recording.run.wait_for_text('stopping: stage "gate": it broke')
    recording.assert_all_stored(status=1)


def test_a_timeout_loses_nothing(lab, slow_disk):
    endpoint = lab.endpoint("shm")
    producer = lab.producer(endpoint, FRAMES, timeout_s=0.01)
    (lab.folder / "slow").touch()
    run = lab.run([acquire(endpoint, FRAMES, timeout_s=2, batch_frames=1), RECORD], env=slow_disk)
    run.wait_until(lambda: producer.offer(0) == "ok")
    producer.send(*range(1, 20))
    run.finish(status=1)
    assert "timed out" in run.stderr
    assert_recorded(lab, 20)


def test_a_limit_on_frames_is_reached_in_the_backlog_after_ctrl_c(lab, kind, slow_disk):
    recording = Recording(lab, kind, slow_disk, [RECORD], "--frames", 70)
    recording.send(99)
    recording.run.process.send_signal(signal.SIGINT)
    recording.n_sent = 70
    assert tallies(recording.assert_all_stored()["rf"]) == {}


def held_up(lab, kind, gate, *sinks):
    """A run with 60 frames to record, whose imaging branch stands still at its first."""
    endpoint = lab.endpoint(kind)
    branch = [stage("gate", "gate", input="rf"), *imaging(GRID), *sinks]
    source = acquire(endpoint, FRAMES, batch_frames=2)
    remote = Remote(lab, [source, RECORD, *branch], "--plugin", gate)
    (lab.folder / "closed").touch()
    lab.producer(endpoint, FRAMES).send(*range(60))
    remote.run.wait_until(lambda: remote.row("rf")["backlog"] > 40)
    remote.run.process.send_signal(signal.SIGINT)
    remote.run.wait_until(lambda: remote.row("file")["frames_out"] == 60)
    return remote.run


def test_slow_imaging_is_stored_too_but_after_the_recording(device_lab, kind, gate):
    lab = device_lab
    run = held_up(lab, kind, gate, stage("images", "save", path="images.h5"))
    (lab.folder / "closed").unlink()
    run.finish()
    assert_recorded(lab, 60)
    images = lab.saved("images.h5")
    assert_array_equal(images["sequence"], range(60))
    assert error_db(images["data"], lab.replayed(FRAMES[:60], imaging(GRID))) < -50


def test_slow_imaging_that_only_shows_frames_skips_to_the_last(lab, kind, gate):
    shown = [stage("db", "log_compress"), stage("png", "image", path="latest.png")]
    run = held_up(lab, kind, gate, *shown)
    (lab.folder / "closed").unlink()
    rows = run.finish()
    assert rows["gate"]["dropped"] > 40 and rows["gate"]["gaps"][-1][1] < 59
    assert_recorded(lab, 60)
