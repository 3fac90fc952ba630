"""acquire.like: frames as a Verasonics scanner holds them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.formats import verasonics
from tests.formats.support import refusal
from tests.formats.verasonics import Scanner, Shot, linear, plane
from tests.live.lab import acquire, noise, save, send, tallies
from tests.physics import around, peak
from tests.support import imaging, stage

SHOTS = [Shot(plane(linear(), steer)) for steer in (-0.1, 0.1)]


def two_buffers(lab, mode):
    scanner = Scanner(connector=np.arange(48, 0, -1) + 8, sigma=0.5e-6)
    scanner.record(SHOTS[:1], n_columns=56, n_samples=64)
    workspace = scanner.record(SHOTS, n_frames=5, mode=mode, n_columns=64)
    verasonics.save(lab.folder / "scan.mat", workspace)
    return workspace


def like(endpoint, path="scan.mat", **keys):
    return stage("rf", "acquire", endpoint=endpoint, like=path, backlog_bytes=4e6, **keys)


def replayed(lab):
    return lab.runner.output([stage("rf", "replay", path="scan.mat", buffer=1)])["data"]


@pytest.mark.parametrize("mode", ["NS200BW", "BS50BW"])
def test_live_frames_equal_a_replay(lab, kind, mode):
    workspace, endpoint = two_buffers(lab, mode), lab.endpoint(kind)
    frames = np.ascontiguousarray(workspace.pop("RcvData")[1].T)
    verasonics.save(lab.folder / "setup.mat", workspace, "mat73")
    images = [*imaging(around()), save("images")]
    run = lab.run([like(endpoint, "setup.mat", buffer=1), *images, save(input="rf")])
    producer = lab.producer(endpoint, frames[:, None])
    producer.send(*range(5))
    producer.end()
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["data"], replayed(lab), strict=True)
    assert_allclose(peak(lab.saved("images.h5"))[:2], [0, 30], atol=0.05)


def test_send_plays_a_workspace_as_the_scanner_would(lab, kind):
    two_buffers(lab, "BS100BW")
    endpoint = lab.endpoint(kind)
    run = lab.run([like(endpoint, buffer=1), save()])
    lab.runner("send", "scan.mat", endpoint, "--set", "rf.buffer=1", "--loop", "--frames", 20)
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["data"], replayed(lab)[np.arange(20) % 5])


def test_only_whole_frames_with_their_padding_are_taken(lab):
    frame, endpoint = two_buffers(lab, "NS200BW")["RcvData"][1].T[0], lab.endpoint("ipc")
    run = lab.run([like(endpoint, buffer=1), save()])
    pusher = lab.pusher(endpoint)
    send(pusher, frame[:, :-128], sequence=0)
    send(pusher, frame[:, :896], sequence=0, transmit=0)
    send(pusher, frame[:, :896], sequence=0, transmit=1)
    send(pusher, frame, sequence=0)
    pusher.send_json({"end": True})
    assert tallies(run.finish()["rf"]) == {"bad_messages": 3}
    assert_array_equal(lab.saved("out.h5")["data"], replayed(lab)[:1])


def test_keys_that_do_not_fit_are_refused(lab):
    two_buffers(lab, "NS200BW")
    endpoint, raw = lab.endpoint("ipc"), lab.raw(noise(1))[0]
    for source, words in [
        (like(endpoint), "buffer: "),
        (like(endpoint, buffer=1, shape=[2, 64, 896]), "leave those out"),
        (like(endpoint, buffer=1, acquisition={"t0_s": [0, 0, 0]}), "a frame has 2 transmits"),
        (like(endpoint, str(raw)), "is not a Verasonics workspace"),
        (like(endpoint, "absent.mat"), "like: "),
        (acquire(endpoint, noise(1), buffer=0), "buffer: "),
        (stage("rf", "acquire", endpoint=endpoint), "acquisition: missing"),
    ]:
        assert words in refusal(lab.runner, source)
