"""acquire.like: frames as a Verasonics scanner holds them."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.formats import verasonics
from tests.formats.support import refusal
from tests.formats.test_subsequences import numbered, spell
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
        (acquire(endpoint, noise(1), subsequence=1), "subsequence: "),
        (like(endpoint, buffer=1, subsequence=1), "subsequence: "),
        (stage("rf", "acquire", endpoint=endpoint), "acquisition: missing"),
    ]:
        assert words in refusal(lab.runner, source)


def duplex(lab, n_blocks=3, text="AB* CD CD C D!"):
    """Blocks 2.1 ms apart, as they are sent. Subsequence 1 has frames at 0.4, 0.8 and 1.2 ms."""
    workspace = numbered(spell(text), n_blocks)
    verasonics.save(lab.folder / "scan.mat", workspace)
    return np.ascontiguousarray(workspace["RcvData"][0].T)


@pytest.mark.parametrize("subsequence", [0, 1])
def test_send_gives_the_frames_and_times_of_a_replay(lab, kind, subsequence):
    duplex(lab)
    endpoint = lab.endpoint(kind)
    run = lab.run([like(endpoint, subsequence=subsequence), save("live")])
    lab.runner("send", "scan.mat", endpoint)
    assert tallies(run.finish()["rf"]) == {}
    want = lab.runner.output([stage("rf", "replay", path="scan.mat", subsequence=subsequence)])
    got = lab.saved("live.h5")
    assert_array_equal(got["data"], want["data"], strict=True)
    assert_array_equal(got["sequence"], want["sequence"])
    assert_allclose(got["timestamp_s"], want["timestamp_s"], atol=1e-12)


@pytest.mark.parametrize("stamped", [True, False])
def test_a_lost_buffer_leaves_a_gap_of_all_its_frames(lab, kind, stamped):
    blocks, endpoint = duplex(lab), lab.endpoint(kind)
    run = lab.run([like(endpoint, subsequence=1), save()])
    producer = lab.producer(endpoint, blocks[:, None])
    starts_s = [10, 25] if stamped else [0, 2 * 2.1e-3]
    for block, start_s in zip((0, 2), starts_s, strict=True):
        producer.send(block, timestamp_s=start_s if stamped else "nan")
    producer.end()
    assert tallies(run.finish()["rf"]) == {"skipped": 3}
    saved = lab.saved("out.h5")
    assert_array_equal(saved["sequence"], [0, 1, 2, 6, 7, 8])
    assert_array_equal(saved["data"][:, 1, 0, 0], [3, 5, 7, 203, 205, 207])
    assert_allclose(saved["timestamp_s"], np.add.outer(starts_s, [4e-4, 8e-4, 12e-4]).ravel())


def test_a_stop_loses_no_frame_of_the_buffers_that_have_come(lab):
    blocks, endpoint = duplex(lab, 4, "AB" * 150), lab.endpoint("shm")
    run = lab.run([like(endpoint), save()])
    producer = lab.producer(endpoint, blocks[:, None])
    producer.send(0)
    run.wait_for_frames(1)
    run.process.send_signal(signal.SIGSTOP)
    producer.send(1, 2, 3)
    run.process.send_signal(signal.SIGINT)
    run.process.send_signal(signal.SIGCONT)
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["sequence"], range(600))


def test_a_run_may_end_within_a_buffer(lab, kind):
    blocks, endpoint = duplex(lab), lab.endpoint(kind)
    run = lab.run([like(endpoint, subsequence=1), save()], "--frames", 2)
    lab.producer(endpoint, blocks[:, None]).send(0)
    run.finish()
    assert_array_equal(lab.saved("out.h5")["data"][:, 0, 0, 0], [2, 4])
