"""sonopipe send."""

import json
import signal

import numpy as np
import pytest
import zmq
from numpy.testing import assert_array_equal
from scipy.io import savemat

from tests.live.lab import GRID, PATIENCE_S, acquire, noise, save, send, tallies
from tests.support import imaging, stage


@pytest.mark.parametrize("words", [[], ["--transmits", 3]])
def test_a_raw_file_loops(lab, kind, words):
    frames, endpoint = noise(7), lab.endpoint(kind)
    run = lab.run([acquire(endpoint, frames), save()])
    path, keys = lab.raw(frames)
    lab.runner("send", path, endpoint, *keys, *words, "--loop", "--frames", 300)
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["sequence"], range(300))
    assert_array_equal(lab.saved("out.h5")["data"], frames[np.arange(300) % 7])


def test_its_messages_are_those_of_the_wire_format(lab):
    frames, endpoint, puller = noise(1), lab.endpoint("ipc"), lab.socket(zmq.PULL)
    puller.bind(endpoint)
    path, keys = lab.raw(frames)
    sender = lab.runner.spawn("send", path, endpoint, *keys, "--transmits", 3)
    stated = {"sequence": 0, "dtype": "int16", "shape": [4, 8, 128]}
    messages = [puller.recv_multipart() for _ in range(3)]
    assert [[json.loads(header), *samples] for header, *samples in messages] == [
        [stated | {"transmit": 0, "hang_up_if_refused": True}, frames[0, :3].tobytes()],
        [stated | {"transmit": 3}, frames[0, 3:].tobytes()],
        [{"end": True}],
    ]
    puller.close()
    assert sender.wait(PATIENCE_S) == 0


def test_a_variable_needs_no_acquisition(lab):
    frames, endpoint = noise(3), lab.endpoint("tcp")
    savemat(lab.folder / "scan.mat", {"RF": frames.T, "other": np.ones((4, 4))})
    run = lab.run([acquire(endpoint, frames), save()])
    lab.runner("send", "scan.mat", endpoint, "--set", "rf.variable=RF")
    run.finish()
    assert_array_equal(lab.saved("out.h5")["data"], frames)


def test_a_recording_keeps_its_sequence_numbers_and_timestamps(lab, kind):
    frames, first, second = noise(3), lab.endpoint("ipc"), lab.endpoint(kind)
    run = lab.run([acquire(first, frames), stage("file", "record", path="rf.uff")])
    pusher = lab.pusher(first)
    for frame, sequence in zip(frames, [0, 1, 5], strict=True):
        send(pusher, frame, sequence=sequence, timestamp_s=sequence / 3)
    pusher.send_json({"end": True})
    run.finish()
    run = lab.run([acquire(second, frames), save()])
    lab.runner("send", "rf.uff", second)
    assert tallies(run.finish()["rf"]) == {"skipped": 3}
    assert_array_equal(lab.saved("out.h5")["timestamp_s"], [0, 1 / 3, 5 / 3])
    assert_array_equal(lab.saved("out.h5")["data"], frames)


def test_no_frame_is_sent_before_its_time(lab):
    frames, endpoint = noise(11), lab.endpoint("shm")
    run = lab.run([acquire(endpoint, frames), save()])
    path, keys = lab.raw(frames)
    lab.runner("send", path, endpoint, *keys, "--rate", 20, "--transmits", 1, "--report", "sent")
    run.finish()
    assert lab.runner.report("sent")["send"]["busy_s"] > 0.45
    assert_array_equal(lab.saved("out.h5")["data"], frames)


def test_ctrl_c_ends_the_stream(lab, kind):
    frames, endpoint = noise(5), lab.endpoint(kind)
    path, keys = lab.raw(frames)
    sender = lab.runner.spawn("send", path, endpoint, *keys, "--loop", "--rate", 100)
    assert "waiting for a pipeline" in sender.stderr.readline()
    run = lab.run([acquire(endpoint, frames), save()])
    run.wait_for_frames(10)
    sender.send_signal(signal.SIGINT)
    assert sender.wait(PATIENCE_S) == 0
    assert tallies(run.finish()["rf"]) == {}


def test_without_a_pipeline_it_times_out_or_is_interrupted(lab, kind):
    path, keys = lab.raw(noise(5))
    words = [path, lab.endpoint(kind), *keys]
    assert "timed out" in lab.runner("send", *words, "--set", "send.timeout_s=0.1", status=1).stderr
    sender = lab.runner.spawn("send", *words)
    assert "waiting for a pipeline" in sender.stderr.readline()
    sender.send_signal(signal.SIGINT)
    assert sender.wait(PATIENCE_S) == 0


def test_images_are_refused(lab):
    lab.replayed(noise(1), imaging(GRID))
    result = lab.runner("send", "replayed.h5", lab.endpoint("ipc"), status=2)
    assert "only RF or IQ channel data" in result.stderr
