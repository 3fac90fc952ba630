"""Sources that outrun the graph, slow disks, and runs that stop under load."""

import itertools
import signal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.live.lab import GRID, PATIENCE_S, acquire, error_db, noise, save
from tests.live.remote import Remote
from tests.support import imaging, stage


def stalled(lab, kind, frames, stages, env, **keys):
    """A run whose disk stalls after frame 0, and its producer."""
    endpoint = lab.endpoint(kind)
    run = lab.run([acquire(endpoint, frames, batch_frames=1, **keys), *stages], env=env)
    producer = lab.producer(endpoint, frames)
    producer.send(0)
    run.wait_for_frames(1)
    (lab.folder / "stall").touch()
    return run, producer


def offer_until_closed(producer, n_frames):
    for sequence in itertools.count(1):
        if (status := producer.offer(sequence, index=sequence % n_frames)) != "ok":
            assert status == "closed", producer.error
            return


def assert_whole(out, frames):
    assert_array_equal(out["data"], frames[out["sequence"] % len(frames)])


def test_a_short_stall_is_absorbed(lab, kind, slow_disk):
    frames = noise(200)
    run, producer = stalled(lab, kind, frames, [save()], slow_disk)
    producer.send(*range(1, 200))
    (lab.folder / "stall").unlink()
    producer.end()
    run.finish()
    assert_array_equal(lab.saved("out.h5")["data"], frames)
    assert "lost" not in run.stderr


@pytest.mark.parametrize(
    ("queue", "cause"),
    [({"max_wait_s": 0.5}, "queue.max_wait_s"), ({"overflow": "fail"}, "queue: full")],
)
def test_a_long_stall_stops_the_run_loudly(lab, kind, slow_disk, queue, cause):
    frames = noise(50)
    run, producer = stalled(lab, kind, frames, [save(queue=queue)], slow_disk)
    offer_until_closed(producer, 50)
    (lab.folder / "stall").unlink()
    rows, out = run.finish(status=1), lab.saved("out.h5")
    assert f'stage "out": {cause}' in run.stderr and "frames lost" not in run.stderr
    assert_array_equal(out["sequence"], range(rows["rf"]["frames_in"]))
    assert len(out["sequence"]) >= 3
    assert_whole(out, frames)


def test_a_stalled_receiver_that_drops_holds_up_nobody(lab, kind, slow_disk):
    """Many more frames pass than the ring has slots, while some of those stay held."""
    frames, dropper = noise(300), save(queue={"overflow": "drop_oldest"})
    stages = [dropper, stage("iq", "demodulate", input="rf")]
    run, producer = stalled(lab, kind, frames, stages, slow_disk, backlog_bytes=1)
    producer.send(*range(1, 300))
    producer.end()
    (lab.folder / "stall").unlink()
    rows, out = run.finish(), lab.saved("out.h5")
    assert rows["iq"]["frames_out"] == rows["out"]["frames_in"] == 300
    assert rows["out"]["frames_out"] == len(out["sequence"]) < 20
    assert f'stage "out" dropped {rows["out"]["dropped"]} of 300' in run.stderr
    assert out["sequence"][-1] == 299
    assert_whole(out, frames)


@pytest.mark.parametrize("overflow", ["block", "drop_oldest"])
def test_a_source_faster_than_the_graph(device_lab, kind, slow_disk, overflow):
    lab = device_lab
    frames, endpoint = noise(60), lab.endpoint(kind)
    grid = GRID | {"x_m": [-0.001, 0.001, 32]}
    groups = stage("up", "upload", transmits_per_stream=1)
    stages = [acquire(endpoint, frames, backlog_bytes=1), groups, *imaging(grid), save()]
    stages[2]["queue"] = {"overflow": overflow}
    (lab.folder / "slow").touch()
    run = lab.run(stages, env=slow_disk)
    path, words = lab.raw(frames)
    lab.runner("send", path, endpoint, *words, "--transmits", 1)
    rows, out = run.finish(), lab.saved("out.h5")
    assert rows["rf"]["frames_out"] == 60
    assert len(out["sequence"]) + sum(row["dropped"] for row in rows.values()) == 60
    assert overflow == "drop_oldest" or len(out["sequence"]) == 60
    assert np.all(np.diff(out["sequence"].astype(int)) > 0) and out["sequence"][-1] == 59
    wanted = lab.replayed(frames, imaging(grid))[out["sequence"]]
    for got, want in zip(out["data"], wanted, strict=True):
        assert error_db(got, want) < -50


def test_no_buffer_is_reused_under_a_slow_writer(lab, kind, slow_disk):
    frames, endpoint = noise(30), lab.endpoint(kind)
    (lab.folder / "slow").touch()
    source = acquire(endpoint, frames, batch_frames=1, backlog_bytes=1)
    run = lab.run([source, save()], env=slow_disk)
    path, words = lab.raw(frames)
    lab.runner("send", path, endpoint, *words)
    assert run.finish()["out"]["busy_s"] >= 30 * 0.05
    assert_array_equal(lab.saved("out.h5")["data"], frames)


@pytest.mark.parametrize("cause", ["ctrl-c", "failure"])
def test_stopping_under_load(device_lab, kind, cause):
    lab = device_lab
    frames, endpoint, view = noise(50), lab.endpoint(kind), lab.endpoint("tcp")
    stages = [
        acquire(endpoint, frames, batch_frames=2),
        save(),
        stage("view", "tap", endpoint=view),
    ]
    stages += [*imaging(GRID), stage("db", "log_compress")]
    if cause == "failure":
        stages.append(
            stage("png", "image", path="{sequence}.png", queue={"max_wait_s": PATIENCE_S})
        )
    lab.subscriber(view, rcvhwm=1)
    remote = Remote(lab, stages)
    run = remote.run
    remote.row("rf")  # It has started, so the picture's name is only found taken at its frame.
    (lab.folder / "20.png").write_text("in the way")
    path, words = lab.raw(frames)
    sender = lab.runner.spawn("send", path, endpoint, *words, "--loop", "--transmits", 1)
    if cause == "ctrl-c":
        run.wait_for_frames(21)
        run.process.send_signal(signal.SIGINT)
    rows, out = run.finish(status=int(cause == "failure")), lab.saved("out.h5")
    assert cause == "ctrl-c" or 'stage "png"' in run.stderr
    assert_array_equal(out["sequence"], range(rows["rf"]["frames_out"]))
    assert_whole(out, frames)
    assert sender.wait(PATIENCE_S) == 1
    assert "the pipeline has ended" in sender.stderr.read()
