"""One producer feeds a stream at a time, and only with the frames that the stream is of."""

import os
import signal

import numpy as np
import pytest
import zmq
from numpy.testing import assert_array_equal

from tests.live.lab import PATIENCE_S, acquire, noise, save, send, tallies
from tests.live.remote import Remote

FRAMES = noise(200)
OTHERS = -FRAMES
SOCKETS = ["tcp", "ipc"]


@pytest.mark.parametrize("kind", SOCKETS)
def test_a_second_producer_is_refused_named_and_never_merged(lab, kind):
    endpoint = lab.endpoint(kind)
    run = lab.run([acquire(endpoint, FRAMES), save()])
    first, second = lab.pusher(endpoint), lab.pusher(endpoint)
    send(first, FRAMES[0], sequence=0)
    run.wait_for_frames(1)
    send(first, FRAMES[1, :2], sequence=1, transmit=0)
    send(second, OTHERS[1, 2:], sequence=1, transmit=2)
    run.wait_for_text("a second producer")
    assert (f"process {os.getpid()}" if kind == "ipc" else "(127.0.0.1:") in run.stderr
    send(first, FRAMES[1, 2:], sequence=1, transmit=2)
    send(second, OTHERS[2], sequence=2)
    send(first, FRAMES[2], sequence=2)

    # It stays refused when the first has gone, and cannot end the stream of the next.
    run.wait_for_frames(3)
    first.close()
    run.wait_for_text("left without ending")
    with second.get_monitor_socket(zmq.EVENT_DISCONNECTED) as hang_ups:
        send(second, OTHERS[3], sequence=3)
        second.send_json({"end": True})
        assert hang_ups.poll(1000 * PATIENCE_S)
        second.disable_monitor()
    third = lab.pusher(endpoint)
    send(third, FRAMES[3], sequence=3)
    third.send_json({"end": True})
    assert tallies(run.finish()["rf"]) == {"refused_producers": 1, "disconnects": 1}
    assert "refused 1 producer" in run.stderr
    assert_array_equal(lab.saved("out.h5")["data"], FRAMES[:4])


@pytest.mark.parametrize("words", [[], ["--loop", "--rate", 200]])
def test_send_fails_if_it_is_the_second(lab, kind, words):
    endpoint = lab.endpoint(kind)
    run = lab.run([acquire(endpoint, FRAMES), save()])
    first = lab.producer(endpoint, FRAMES)
    first.send(0)
    run.wait_for_frames(1)
    path, keys = lab.raw(OTHERS[:3])
    second = lab.runner.spawn("send", path, endpoint, *keys, *words)
    assert second.wait(PATIENCE_S) != 0
    assert "another producer" in second.stderr.read()
    run.wait_for_text("a second producer")
    if kind != "tcp":
        assert f"(process {second.pid}) is refused" in run.stderr
        assert f"(process {first.process.pid}) is feeding" in run.stderr
    first.send(1)
    first.end()
    assert tallies(run.finish()["rf"]) == {"refused_producers": 1}
    assert_array_equal(lab.saved("out.h5")["data"], FRAMES[:2])


@pytest.mark.parametrize("kind", SOCKETS)
def test_a_connection_that_sends_nothing_holds_nobody_up(lab, kind):
    endpoint = lab.endpoint(kind)
    run = lab.run([acquire(endpoint, FRAMES), save()])
    assert lab.pusher(endpoint).poll(1000 * PATIENCE_S, zmq.POLLOUT)
    pusher = lab.pusher(endpoint)
    send(pusher, FRAMES[0], sequence=0)
    pusher.send_json({"end": True})
    assert tallies(run.finish()["rf"]) == {}


def test_a_restart_waits_behind_the_last_frames_of_the_old_producer(lab, slow_disk):
    """The backlog is full, so ZeroMQ holds frames of both, and hands them out in turn."""
    endpoint = lab.endpoint("tcp")
    source = acquire(endpoint, FRAMES, backlog_bytes=1, batch_frames=1)
    remote = Remote(lab, [source, save()], env=slow_disk)
    first = lab.pusher(endpoint)
    send(first, FRAMES[0], sequence=0)
    remote.run.wait_for_frames(1)
    (lab.folder / "stall").touch()
    for sequence in range(1, 25):
        send(first, FRAMES[sequence], sequence=sequence)
    first.close(linger=1000 * PATIENCE_S)
    remote.run.wait_until(lambda: remote.row("rf")["backlog"])
    second = lab.pusher(endpoint)
    for sequence in range(25):
        send(second, FRAMES[25 + sequence], sequence=sequence)
    second.send_json({"end": True})
    (lab.folder / "stall").unlink()
    assert tallies(remote.run.finish()["rf"]) == {"restarts": 1, "disconnects": 1}
    assert_array_equal(lab.saved("out.h5")["data"], FRAMES[:50])


@pytest.mark.parametrize("kind", SOCKETS)
def test_a_successor_does_not_complete_the_frame_of_the_one_before(lab, kind):
    endpoint = lab.endpoint(kind)
    run, first = lab.run([acquire(endpoint, FRAMES), save()]), lab.pusher(endpoint)
    send(first, OTHERS[0, :2], sequence=0, transmit=0)
    first.close(linger=1000 * PATIENCE_S)
    run.wait_for_text("left without ending")
    second = lab.pusher(endpoint)
    send(second, FRAMES[0, 2:], sequence=0, transmit=2)
    send(second, FRAMES[0, :2], sequence=0, transmit=0)
    second.send_json({"end": True})
    assert tallies(run.finish()["rf"]) == {"dropped": 1, "restarts": 1, "disconnects": 1}
    assert_array_equal(lab.saved("out.h5")["data"], FRAMES[:1])


def test_what_a_header_states_must_be_so(lab):
    frames, endpoint = noise(8, dtype="float32"), lab.endpoint("ipc")
    run, pusher = lab.run([acquire(endpoint, frames), save()]), lab.pusher(endpoint)
    wrong = [
        {"dtype": "int32"},
        {"dtype": ">f4"},
        {"dtype": "complex64"},
        {"dtype": 4},
        {"shape": [8, 4, 128]},
        {"shape": [4, 128, 8], "dtype": "float32"},
        {"shape": [4, 8, 64, 2]},
        {"shape": "4x8x128"},
    ]
    right = [
        {"dtype": "float32"},
        {"dtype": "<f4", "shape": [4, 8, 128]},
        {"dtype": "single", "shape": [1, 4, 8, 128]},
    ]
    for stated in wrong:
        send(pusher, -frames[0], sequence=0, **stated)
    for sequence, stated in enumerate(right):
        send(pusher, frames[sequence], sequence=sequence, **stated)
    send(pusher, frames[3, 0], sequence=3, transmit=0, shape=[8, 128])
    send(pusher, frames[3, 1:3], sequence=3, transmit=1, shape=[2, 8, 128])
    send(pusher, frames[3, 3], sequence=3, transmit=3, shape=[4, 8, 128])
    pusher.send_json({"end": True})
    assert tallies(run.finish()["rf"]) == {"bad_messages": len(wrong)}
    assert "states int32, but a frame's dtype and shape are float32 [4, 8, 128]" in run.stderr
    assert_array_equal(lab.saved("out.h5")["data"], frames[:4])


@pytest.mark.parametrize("sent", [noise(2, dtype="int32"), noise(2, (4, 128, 8), "float32")])
def test_a_file_of_other_frames_of_the_same_size_fails_the_run(lab, kind, sent):
    endpoint = lab.endpoint(kind)
    run = lab.run([acquire(endpoint, noise(1, dtype="float32")), save()])
    if kind == "shm":
        assert lab.producer(endpoint, noise(1, dtype="float32")).call("publish", 1) == "error"
    path, keys = lab.raw(sent)
    sender = lab.runner.spawn("send", path, endpoint, *keys)
    assert sender.wait(PATIENCE_S) != 0
    if kind == "shm":
        assert "takes frames of float32 [4, 8, 128], not" in sender.stderr.read()
        run.process.send_signal(signal.SIGINT)
    else:
        assert "refused the frames' dtype, shape or size" in sender.stderr.read()
    assert run.finish(status=1)["rf"]["frames_out"] == 0
    assert "all that came was refused" in run.stderr and "float32 [4, 8, 128]" in run.stderr


def test_complex_samples_may_be_sent_as_pairs(lab, kind):
    pairs, endpoint = noise(2, (4, 8, 128, 2), "float32"), lab.endpoint(kind)
    frames = pairs.view(np.complex64)[..., 0]
    source = acquire(endpoint, frames, dtype="float32", shape=pairs.shape[1:])
    source["axes"] = ["transmit", "channel", "sample", "iq"]
    source["acquisition"]["demodulation_frequency_hz"] = 5e6
    run = lab.run([source, save()])
    path, keys = lab.raw(frames)
    lab.runner("send", path, endpoint, *keys)
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["data"], frames)


@pytest.mark.parametrize("ending", ["end", "ctrl-c"])
def test_a_run_that_refused_all_its_input_fails(lab, ending):
    endpoint = lab.endpoint("tcp")
    run, pusher = lab.run([acquire(endpoint, FRAMES), save()]), lab.pusher(endpoint)
    send(pusher, FRAMES[0, :3], sequence=0)
    run.wait_for_text("bad message 1")
    if ending == "end":
        pusher.send_json({"end": True})
    else:
        run.process.send_signal(signal.SIGINT)
    run.finish(status=1)
    assert "refused, and first: frame 0: 6144 bytes, but a frame has 8192" in run.stderr
    assert not (lab.folder / "out.h5").exists()
