"""What acquire does on every kind of endpoint, fed by the producer's library."""

import contextlib
import fcntl
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.live.lab import GRID, PATIENCE_S, acquire, error_db, noise, ring_file, save, tallies
from tests.support import imaging, stage


@pytest.mark.parametrize("steps", [[4], [1, 2, 3, 4], [3, 4]])
def test_frames_arrive_exactly(lab, kind, steps):
    frames, endpoint, before_s = noise(20), lab.endpoint(kind), time.time()
    run = lab.run([acquire(endpoint, frames), save()])
    producer = lab.producer(endpoint, frames)
    for sequence in range(20):
        assert producer.begin(sequence) == "ok"
        assert [producer.publish(n) for n in steps] == ["ok"] * len(steps)
    producer.end()
    assert tallies(run.finish()["rf"]) == {}
    out = lab.saved("out.h5")
    assert_array_equal(out["data"], frames)
    assert_array_equal(out["sequence"], range(20))
    assert before_s < out["timestamp_s"].min() <= out["timestamp_s"].max() < time.time()
    assert "warning" not in run.stderr
    assert not list(lab.folder.glob("*.sock")) and not ring_file(endpoint).exists()


def test_timestamps_neither_reorder_nor_drop(lab, kind):
    frames, endpoint, times_s = noise(5), lab.endpoint(kind), [1, 2, 9999, 3, 0.1 + 0.2]
    run = lab.run([acquire(endpoint, frames), save()])
    producer = lab.producer(endpoint, frames)
    for sequence, timestamp_s in enumerate(times_s):
        producer.send(sequence, timestamp_s=timestamp_s)
    producer.end()
    run.finish()
    assert_array_equal(lab.saved("out.h5")["timestamp_s"], times_s)
    assert_array_equal(lab.saved("out.h5")["data"], frames)


def test_a_frame_does_not_wait_for_its_batch(device_lab, kind):
    lab = device_lab
    frames, endpoint = noise(3), lab.endpoint(kind)
    run = lab.run([acquire(endpoint, frames, batch_frames=32), *imaging(GRID), save()])
    producer = lab.producer(endpoint, frames)
    producer.send(0)
    run.wait_for_frames(1)
    producer.send(1)
    assert producer.begin(2) == producer.publish(1) == "ok"
    run.wait_for_frames(2)
    assert producer.publish(4) == "ok"
    producer.end()
    run.finish()
    assert error_db(lab.saved("out.h5")["data"], lab.replayed(frames, imaging(GRID))) < -50


def test_work_starts_with_the_first_transmits(lab, kind):
    frames, endpoint = noise(1), lab.endpoint(kind)
    groups = stage("up", "upload", transmits_per_stream=1)
    run = lab.run([acquire(endpoint, frames), groups, stage("iq", "demodulate"), save()])
    producer = lab.producer(endpoint, frames)
    assert producer.begin(0) == producer.publish(3) == "ok"
    time.sleep(1)
    producer.end()
    rows = run.finish()
    assert rows["iq"]["busy_s"] > 0
    assert (rows["rf"]["dropped"], rows["iq"]["frames_out"], rows["out"]["frames_in"]) == (1, 0, 0)


@pytest.mark.parametrize("group", [1, 4])
def test_a_partial_frame_leaves_no_trace_in_the_others(device_lab, kind, group):
    lab = device_lab
    frames, endpoint = noise(12), lab.endpoint(kind)
    groups = stage("up", "upload", transmits_per_stream=group)
    run = lab.run([acquire(endpoint, frames), groups, *imaging(GRID), save()])
    producer = lab.producer(endpoint, frames)
    whole = [0, 2, 3, 6, 7, 8, 10]
    for sequence in range(12):
        assert producer.begin(sequence) == producer.publish(1) == "ok"
        assert producer.publish(4 if sequence in whole else 3) == "ok"
    producer.end()
    assert tallies(run.finish()["rf"]) == {"dropped": 5}
    assert "dropped 5 of 12" in run.stderr
    out = lab.saved("out.h5")
    assert_array_equal(out["sequence"], whole)
    for got, want in zip(out["data"], lab.replayed(frames[whole], imaging(GRID)), strict=True):
        assert error_db(got, want) < -50


def test_skipped_sequence_numbers_are_tallied(lab, kind):
    frames, endpoint = noise(1), lab.endpoint(kind)
    run = lab.run([acquire(endpoint, frames), save()])
    producer = lab.producer(endpoint, frames)
    sequences = [2**53 - n for n in (20, 19, 15, 14, 10)]
    producer.send(*sequences, index=0)
    assert producer.begin(2**53 - 8, index=0) == "ok"
    producer.end()
    assert tallies(run.finish()["rf"]) == {"skipped": 3 + 3 + 2}
    assert "skipped 8 sequence numbers" in run.stderr
    assert lab.saved("out.h5")["sequence"].tolist() == sequences


@pytest.mark.parametrize("n_whole", [0, 3])
def test_a_restarted_producer_is_taken_up(lab, kind, n_whole):
    frames, endpoint = noise(8), lab.endpoint(kind)
    run = lab.run([acquire(endpoint, frames), save()])
    first = lab.producer(endpoint, frames)
    first.send(*range(n_whole))
    assert first.begin(n_whole) == first.publish(2) == "ok"
    time.sleep(1)  # for its messages to leave
    first.kill()
    run.wait_for_text("left without ending the stream")
    second = lab.producer(endpoint, frames[4:])
    second.send(0, 1)
    second.end()
    assert tallies(run.finish()["rf"]) == {"dropped": 1, "restarts": 1, "disconnects": 1}
    out = lab.saved("out.h5")
    assert_array_equal(out["sequence"], [*range(n_whole), 0, 1])
    assert_array_equal(out["data"], frames[[*range(n_whole), 4, 5]])


def test_a_timeout_is_not_an_end(lab, kind):
    frames, endpoint = noise(3), lab.endpoint(kind)
    producer = lab.producer(endpoint, frames, timeout_s=0.01)
    run = lab.run([acquire(endpoint, frames, timeout_s=3), save()])
    run.wait_until(lambda: producer.offer(0) == "ok")
    producer.send(1)
    assert producer.begin(2) == producer.publish(1) == "ok"
    assert tallies(run.finish(status=1)["rf"]) == {"dropped": 1}
    assert 'stage "rf": timeout_s: timed out' in run.stderr
    assert_array_equal(lab.saved("out.h5")["data"], frames[:2])


def test_a_timeout_before_the_first_frame(lab, kind):
    run = lab.run([acquire(lab.endpoint(kind), noise(1), timeout_s=0.2)])
    run.finish(status=1)
    assert "no frame has come" in run.stderr


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_frames_that_are_not_finite_are_skipped(lab, kind, dtype):
    frames, endpoint = noise(40, dtype=dtype), lab.endpoint(kind)
    frames[[0, 7, 8, 39], 2, 5, 9] = [np.nan, np.inf, -np.inf, np.nan]
    source = acquire(endpoint, frames)
    if dtype == "complex64":
        source["acquisition"]["demodulation_frequency_hz"] = 5e6
    run = lab.run([source, save()])
    producer = lab.producer(endpoint, frames)
    # They pile up, so that bad frames fall within batches.
    run.process.send_signal(signal.SIGSTOP)
    producer.send(*range(40))
    run.process.send_signal(signal.SIGCONT)
    producer.end()
    assert tallies(run.finish()["rf"]) == {"dropped": 4, "bad_messages": 4}
    assert "frame 7: transmit 2, channel 5, sample 9 is not finite" in run.stderr
    assert_array_equal(lab.saved("out.h5")["data"], np.delete(frames, [0, 7, 8, 39], axis=0))


@pytest.mark.parametrize("order", [(0, 2, 1), (2, 1, 0)])
def test_axes_in_another_order(lab, kind, order):
    frames, endpoint = noise(10), lab.endpoint(kind)
    theirs = frames.transpose(0, *(1 + axis for axis in order))
    axes = [("transmit", "channel", "sample")[axis] for axis in order]
    run = lab.run([acquire(endpoint, frames, shape=theirs.shape[1:], axes=axes), save()])
    producer = lab.producer(endpoint, theirs.reshape(10, 4, -1))
    for sequence in range(10):
        assert producer.begin(sequence) == "ok"
        if axes[0] == "transmit" or kind == "shm":
            assert producer.publish(1) == "ok"
        assert producer.publish(4) == "ok"
    producer.end()
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["data"], frames)


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("name", ["repeat", "wavelength"])
def test_a_message_may_hold_further_frames(lab, kind, name, place):
    frames, endpoint = noise(12), lab.endpoint(kind)
    theirs = np.moveaxis(frames.reshape(4, 3, *frames.shape[1:]), 1, 1 + place)
    axes = ["transmit", "channel", "sample"]
    axes.insert(place, name)
    run = lab.run([acquire(endpoint, frames, shape=theirs.shape[1:], axes=axes), save()])
    producer = lab.producer(endpoint, theirs.reshape(4, 4, -1))
    producer.send(0, 1, 3)
    producer.end()
    run.finish()
    saved, sent = lab.saved("out.h5"), [0, 1, 2, 3, 4, 5, 9, 10, 11]
    assert_array_equal(saved["sequence"], sent)
    assert_array_equal(saved["data"], frames[sent])


def test_a_producer_may_start_first(lab, kind):
    frames, endpoint = noise(2), lab.endpoint(kind)
    producer = lab.producer(endpoint, frames, skip=True, timeout_s=0.05)
    assert producer.opened == "timeout"
    assert producer.begin(0) == "skipped"
    run = lab.run([acquire(endpoint, frames), save()], "--frames", 1)
    run.wait_until(lambda: producer.offer(1) in ("ok", "closed"))
    run.finish()
    assert_array_equal(lab.saved("out.h5")["data"], frames[1:])


@pytest.mark.parametrize("how", ["frames", "kill"])
def test_a_producer_notices_the_end_of_the_run(lab, kind, how):
    frames, endpoint = noise(1), lab.endpoint(kind)
    run = lab.run([acquire(endpoint, frames), save()], "--frames", 2 if how == "frames" else 1e9)
    producer = lab.producer(endpoint, frames)
    producer.send(0, 1, index=0)
    if how == "kill":
        run.process.kill()
    run.process.wait(PATIENCE_S)
    sequence = 2
    while (status := producer.offer(sequence, index=0)) == "ok":
        sequence += 1
    assert status == "closed"
    assert "the pipeline has ended" in producer.error


def test_an_endpoint_in_use_is_refused_and_unharmed(lab, kind):
    frames, endpoint = noise(1), lab.endpoint(kind)
    run = lab.run([acquire(endpoint, frames), save()])
    producer = lab.producer(endpoint, frames)
    assert producer.begin(0) == producer.publish(2) == "ok"
    second = lab.runner.run([acquire(endpoint, frames), save("second")], status=2)
    assert endpoint in second.stderr and "in use" in second.stderr
    assert not (lab.folder / "second.h5").exists()
    assert producer.publish(4) == "ok"
    producer.end()
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["data"], frames)


def test_a_killed_run_does_not_block_the_next(lab, kind):
    frames, endpoint = noise(2), lab.endpoint(kind)
    dead = lab.run([acquire(endpoint, frames)])
    old_producer = lab.producer(endpoint, frames)
    old_producer.send(0)
    if kind == "shm":
        old_ring = os.open(ring_file(endpoint), os.O_RDONLY)
        lab.cleanup.callback(os.close, old_ring)
    dead.process.kill()
    dead.process.wait()
    run = lab.run([acquire(endpoint, frames), save()])
    if kind == "shm":
        # Until the system frees the dead run's lock, its ring looks alive to a producer.
        run.wait_until(lambda: os.fstat(old_ring).st_nlink == 0)
    producer = lab.producer(endpoint, frames)
    producer.send(1)
    producer.end()
    run.finish()
    assert_array_equal(lab.saved("out.h5")["data"], frames[1:])


def test_a_run_waits_for_a_lock_that_outlasts_a_killed_run(lab):
    frames, endpoint = noise(1), lab.endpoint("shm")
    with ring_file(endpoint).open("wb") as old_ring:
        old_ring.write(b"left by a killed run")
        old_ring.flush()
        fcntl.lockf(old_ring, fcntl.LOCK_EX, 1)
        run = lab.run([acquire(endpoint, frames), save()])
        descriptors = Path(f"/proc/{run.process.pid}/fd")

        def has_opened_it():
            with contextlib.suppress(OSError):
                return any(fd.samefile(old_ring.name) for fd in descriptors.iterdir())

        run.wait_until(has_opened_it)
    producer = lab.producer(endpoint, frames)
    producer.send(0)
    producer.end()
    run.finish()
    assert_array_equal(lab.saved("out.h5")["data"], frames)


def test_calls_out_of_order_are_errors(lab, kind):
    frames, endpoint = noise(1), lab.endpoint(kind)
    run = lab.run([acquire(endpoint, frames), save()])
    producer = lab.producer(endpoint, frames)
    assert producer.publish(1) == "error"
    assert producer.begin(2**53 + 1, index=0) == producer.begin(0, timestamp_s="inf") == "error"
    assert producer.begin(0) == producer.publish(2) == "ok"
    assert [producer.publish(n) for n in (0, 2, 5, 4, 4)] == ["error"] * 3 + ["ok", "error"]
    assert producer.call("end") == "ok"
    assert producer.begin(1, index=0) == "error"
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["data"], frames)


@pytest.mark.parametrize("endpoint", ["", "udp://127.0.0.1:1", "shm://", "shm://a/b", "tcp://"])
def test_a_bad_endpoint_is_refused_at_both_ends(lab, endpoint):
    config = lab.runner.config([acquire(endpoint, noise(1))])
    assert 'stage "rf": endpoint: need' in lab.runner("check", config, status=2).stderr
    producer = lab.producer(endpoint, noise(1))
    assert producer.opened == producer.begin(0) == "error"


@pytest.mark.parametrize("endpoint", ["tcp://127.0.0.1", "tcp://127.0.0.1:70000", "ipc://*"])
def test_an_endpoint_that_zeromq_would_misread_is_refused(lab, endpoint):
    config = lab.runner.config([acquire(endpoint, noise(1))])
    assert "endpoint: need" in lab.runner("check", config, status=2).stderr


def test_the_plan_shows_loopback_defaults_and_the_queues(lab):
    source = acquire(None, noise(1), backlog_bytes=100e6, batch_frames=1)
    del source["endpoint"]
    plan = lab.runner(
        "check", lab.runner.config([source, stage("t", "tap", max_bytes=50e6)])
    ).stdout
    assert "tcp://127.0.0.1:5556" in plan and "tcp://127.0.0.1:5555" in plan
    assert 150 < float(plan.split("memory: ")[1].split()[0]) < 200


def test_a_replayed_recording_gives_the_live_images(device_lab, kind):
    lab = device_lab
    frames, endpoint = noise(12), lab.endpoint(kind)
    record = stage("file", "record", input="rf", path="rf.uff", queue={"max_wait_s": PATIENCE_S})
    run = lab.run([acquire(endpoint, frames), *imaging(GRID), save("live"), record])
    producer = lab.producer(endpoint, frames)
    sequences = [0, 1, 2, 5, 6, 11]
    for sequence in sequences:
        producer.send(sequence, timestamp_s=100 + sequence / 7)
    producer.end()
    run.finish()
    live = lab.saved("live.h5")
    again = lab.runner.output([stage("rf", "replay", path="rf.uff"), *imaging(GRID)])
    for out in (live, again):
        assert_array_equal(out["sequence"], sequences)
        assert_array_equal(out["timestamp_s"], [100 + sequence / 7 for sequence in sequences])
    assert error_db(again["data"], live["data"]) < -50
    assert error_db(live["data"], lab.replayed(frames[sequences], imaging(GRID))) < -50
