"""Frames that the graph's own source makes: iteration, peek beside it, read and subscribe."""

import contextlib
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import zmq
from pytest import approx

import sonopipe
from tests.bindings import python_support as support
from tests.bindings.python_support import (
    GRID,
    PATIENCE_S,
    SCAN,
    graph,
    iq_frames,
    reference,
    replay,
)
from tests.live.lab import send, wait_until
from tests.physics import Scan, error_db
from tests.support import recording, stage

pytestmark = pytest.mark.unsanitized


def acquire(endpoint, **keys):
    described = {"dtype": "complex64", "shape": (3, 16, 256), "backlog_bytes": 4e6}
    described["acquisition"] = support.IQ_ACQUISITION
    return stage("rf", "acquire", endpoint=endpoint, **described | keys)


def bound(pipeline):
    """The first pull binds the endpoint."""
    with pytest.raises(TimeoutError, match="no frame came in 0 s"):
        pipeline.pull(0)
    return pipeline


@pytest.mark.parametrize("batch", [{}, {"batch_frames": 1}, {"batch_frames": 4}], ids=str)
@pytest.mark.parametrize("n_frames", [1, 11])
def test_peek_shows_the_frame_that_the_loop_is_on(tmp_path, device, batch, n_frames):
    iq, seen = iq_frames(n_frames), []
    with sonopipe.Pipeline(graph(replay(tmp_path, iq, **batch)), device=device) as pipeline:
        for frame in pipeline:
            want = iq[frame.sequence]
            assert np.array_equal(pipeline.peek("rf", PATIENCE_S), want)
            assert error_db(pipeline.peek("das", PATIENCE_S), SCAN.beamform(want, GRID)) < -60
            assert np.array_equal(pipeline.peek("sum", PATIENCE_S), frame.data)
            seen.append(frame)
        assert list(pipeline) == []
        with pytest.raises(sonopipe.InputError, match="ended|not running"):
            pipeline.peek("rf", PATIENCE_S)
    assert [(frame.sequence, frame.level) for frame in seen] == [(n, None) for n in range(n_frames)]
    assert error_db(seen, reference(iq)) < -60


def test_peek_at_a_branch_and_at_frames_that_travel_in_groups(tmp_path, device):
    iq = iq_frames(6)
    config = graph(replay(tmp_path, iq), stage("size", "envelope", input="iq"))
    config["stages"].insert(1, stage("up", "upload", transmits_per_stream=1))
    with sonopipe.Pipeline(config, device=device, output="sum") as pipeline:
        for frame, want in zip(pipeline, iq, strict=True):
            assert error_db(frame, reference(want)) < -60
            if frame.sequence % 2:
                assert error_db(pipeline.peek("size", PATIENCE_S), abs(want)) < -100
                assert error_db(pipeline.peek("das", PATIENCE_S), SCAN.beamform(want, GRID)) < -60


@pytest.mark.parametrize("max_frames", [1, 7])
def test_max_frames_ends_a_looping_file_and_closes_the_sinks(tmp_path, device, max_frames):
    iq, sink = iq_frames(3), stage("file", "save", path=tmp_path / "out.h5")
    config = graph(replay(tmp_path, iq, loop=True), sink)
    with sonopipe.Pipeline(config, device=device, max_frames=max_frames) as pipeline:
        peeked = [pipeline.peek("rf", PATIENCE_S) for _ in pipeline]
        want = iq[np.arange(max_frames) % 3]
        assert np.array_equal(peeked, want)
        with h5py.File(tmp_path / "out.h5") as file:
            assert error_db(file["data"], reference(want)) < -60
        with pytest.raises(EOFError):
            pipeline.pull()


def test_a_loop_that_was_left_goes_on_where_it_was(tmp_path):
    with sonopipe.Pipeline(graph(replay(tmp_path, iq_frames(2), loop=True))) as pipeline:
        assert [next(iter(pipeline)).sequence for _ in range(5)] == [0, 1, 2, 3, 4]
        with pytest.raises(sonopipe.InputError, match="the source for that is push"):
            pipeline.process(iq_frames())
        assert pipeline.pull().sequence == 5


def test_a_change_in_the_loop_reaches_later_frames_whole(tmp_path, device):
    iq, deeper = iq_frames(6), GRID | {"z_m": [0.005, 0.008, 31]}
    with sonopipe.Pipeline(graph(replay(tmp_path, iq, batch_frames=1)), device=device) as pipeline:
        before = [pipeline.pull(), pipeline.pull()]
        pipeline.set("das.grid", deeper)
        begun, *after = pipeline
    assert error_db(before, reference(iq[:2])) < -60
    assert min(error_db(begun, reference(iq[2], grid)) for grid in (GRID, deeper)) < -60
    assert error_db(after, reference(iq[3:], deeper)) < -60


def test_a_simulation_in_decibels(device):
    acquisition = SCAN.acquisition(frame_rate_hz=100)
    point = {"position_m": [0.001, 0, 0.005], "velocity_m_per_s": [-0.1, 0, 0]}
    keys = {"acquisition": acquisition, "n_samples": 256, "n_frames": 3, "scatterers": [point]}
    config = graph(stage("rf", "simulate", **keys), stage("db", "log_compress"))
    with sonopipe.Pipeline(config, device=device) as pipeline:
        for frame, x_mm in zip(pipeline, [1, 0, -1], strict=True):
            assert support.peak_mm(10 ** (frame.data / 20)) == (x_mm, 5)
            assert frame.timestamp_s == approx(frame.sequence / 100)
            assert frame.level == approx(abs(pipeline.peek("sum", PATIENCE_S)).max(), rel=1e-4)


def test_a_bad_frame_ends_the_loop_after_the_good_ones(tmp_path):
    iq, seen = iq_frames(5), []
    iq[3, 0, 0, 0] = np.inf
    with (
        pytest.raises(sonopipe.InputError, match="iq.npy.*frame 3.*not finite"),
        sonopipe.Pipeline(graph(replay(tmp_path, iq))) as pipeline,
    ):
        seen.extend(pipeline)
    assert error_db(seen, reference(iq[:3])) < -60


def test_live_frames_keep_their_numbers_and_times(lab, device):
    iq, endpoint = iq_frames(3), lab.endpoint("ipc")
    with sonopipe.Pipeline(graph(acquire(endpoint)), device=device) as pipeline:
        bound(pipeline)
        pusher = lab.pusher(endpoint)
        with pytest.raises(TimeoutError):
            pipeline.peek("rf", 0.01)
        for sequence, sent in zip([5, 6, 9], iq, strict=True):
            send(pusher, sent, sequence=sequence, timestamp_s=sequence / 8)
            frame = pipeline.pull(PATIENCE_S)
            assert (frame.sequence, frame.timestamp_s) == (sequence, sequence / 8)
            assert error_db(frame, reference(sent)) < -60
            assert np.array_equal(pipeline.peek("rf", PATIENCE_S), sent)
        send(pusher, iq[0, 0, 0], sequence=10)
        pusher.send_json({"end": True})
        with pytest.warns(sonopipe.PipelineWarning, match="bytes"):
            assert list(pipeline) == []
        assert pipeline.report()["stages"][0]["bad_messages"] == 1


def test_a_silent_scanner_fails_the_loop(lab):
    config = graph(acquire(lab.endpoint("ipc"), timeout_s=0.01))
    with pytest.raises(sonopipe.TimedOutError, match='"rf"'), sonopipe.Pipeline(config) as pipeline:
        list(pipeline)


def test_ctrl_c_ends_each_wait_and_leaves_it_usable(lab):
    endpoint, tap = lab.endpoint("ipc"), lab.endpoint("ipc")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    lab.cleanup.callback(signal.signal, signal.SIGINT, before)
    with sonopipe.Pipeline(graph(acquire(endpoint))) as pipeline, sonopipe.subscribe(tap) as view:
        for wait in lambda: list(pipeline), lambda: pipeline.peek("rf"), lambda: next(view):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
                wait()
            bound(pipeline)
        send(lab.pusher(endpoint), iq_frames(), sequence=0)
        assert error_db(pipeline.pull(PATIENCE_S), reference(iq_frames())) < -60


@pytest.mark.parametrize("ending", ["finish", "close"])
def test_another_thread_can_steer_and_end_a_waiting_loop(lab, ending):
    endpoint, has_one = lab.endpoint("ipc"), threading.Event()
    with ThreadPoolExecutor() as pool, sonopipe.Pipeline(graph(acquire(endpoint))) as pipeline:
        loop = pool.submit(lambda: [has_one.set() for _ in pipeline])
        send(lab.pusher(endpoint), iq_frames(), sequence=0)
        assert has_one.wait(PATIENCE_S)
        pipeline.set("das.f_number", 2)
        assert pipeline.get("das.f_number") == 2
        getattr(pipeline, ending)()
        if ending == "finish":
            assert len(loop.result(PATIENCE_S)) == 1
        else:
            assert "is closed" in str(loop.exception(PATIENCE_S))


def test_read_gives_what_was_saved_with_its_gaps(lab):
    iq, endpoint = iq_frames(3), lab.endpoint("ipc")
    sinks = [
        stage("images", "save", path="sum.h5"),
        stage("db", "log_compress"),
        stage("pictures", "save", path="db.h5"),
        stage("raw", "record", input="rf", path="rf.uff"),
    ]
    with sonopipe.Pipeline(graph(acquire(endpoint), *sinks), folder=lab.folder) as pipeline:
        bound(pipeline)
        pusher = lab.pusher(endpoint)
        for sequence, frame in zip([2, 3, 7], iq, strict=True):
            send(pusher, frame, sequence=sequence, timestamp_s=sequence / 4)
        pusher.send_json({"end": True})
        assert len(list(pipeline)) == 3
    raw, images, db = (sonopipe.read(lab.folder / name) for name in ("rf.uff", "sum.h5", "db.h5"))
    for file in raw, images, db:
        assert (list(file.sequence), list(file.timestamp_s)) == ([2, 3, 7], [0.5, 0.75, 1.75])
    assert (raw.grid, raw.level, images.acquisition) == (None, None, None)
    assert (images.grid, images.axes) == (GRID, ["z", "x"])
    again = sonopipe.beamform(raw.data, raw.acquisition, GRID, axes=raw.axes, **support.EXACT)
    assert error_db(again, reference(iq)) < -60 and error_db(images.data, reference(iq)) < -60
    assert db.level == approx(abs(reference(iq)).max(axis=(1, 2)), rel=1e-3)


def test_read_takes_replays_keys(tmp_path):
    pairs = np.arange(4 * 3 * 16 * 8 * 2, dtype=np.int16).reshape(4, 3, 16, 8, 2)
    pairs.astype(">i2").tofile(path := tmp_path / "iq.bin")
    keys = {"dtype": pairs.dtype, "shape": pairs.shape[1:], "byte_order": "big"}
    keys |= {"axes": ["transmit", "channel", "sample", "iq"], "acquisition": support.IQ_ACQUISITION}
    file = sonopipe.read(path, max_frames=3, **keys)
    assert np.array_equal(file.data, pairs[:3]) and file.data.flags.writeable
    assert file.axes == keys["axes"]
    with pytest.raises(sonopipe.InputError, match="never end"):
        sonopipe.read(path, loop=True, **keys)
    with pytest.raises(sonopipe.InputError, match="iq.bin.*dtype"):
        sonopipe.read(path)
    with pytest.raises(sonopipe.Error, match="absent.mat"):
        sonopipe.read(tmp_path / "absent.mat")


def test_read_then_beamform_finds_the_notch():
    block = sonopipe.read(recording("exp_data.mat73.mat"))
    grid = {"x_m": [-0.005, 0.005, 101], "z_m": [0.015, 0.025, 101]}
    x, z = support.peak_mm(sonopipe.beamform(block.data[0], block.acquisition, grid), grid).expected
    assert (x, z) == approx((-2.1, 20.0), abs=0.101)


@pytest.mark.parametrize("kind", ["tcp", "ipc"])
def test_subscribe_gives_a_taps_75264_bytes(lab, kind):
    rf = np.random.default_rng(1).integers(-(2**15), 2**15, (3, 1, 48, 784), np.int16)
    source = Scan(n_elements=48).source(lab.folder, rf) | {"loop": True, "rate_hz": 100}
    endpoint = lab.endpoint(kind)
    with sonopipe.subscribe(endpoint, timeout_s=PATIENCE_S) as view:
        lab.run([source, stage("view", "tap", endpoint=endpoint)])
        messages = [next(view) for _ in range(5)]
    for message in messages:
        assert message.data.nbytes == 75264 and message.data.flags.writeable
        assert np.array_equal(message, rf[message.sequence % 3])
        assert (message.stage, message.header["axes"]) == ("rf", ["transmit", "channel", "sample"])
    with pytest.raises(sonopipe.InputError, match="is closed"):
        next(view)


def test_subscribe_refuses_what_is_no_tap_and_goes_on(lab):
    with pytest.raises(sonopipe.InputError, match='need tcp://HOST:PORT or ipc://PATH, got "shm'):
        sonopipe.subscribe("shm://scanner")
    endpoint, publisher = lab.endpoint("ipc"), lab.socket(zmq.XPUB)
    with sonopipe.subscribe(endpoint, timeout_s=0.01) as view, pytest.raises(TimeoutError):
        next(view)
    publisher.bind(endpoint)
    good = {"version": 1, "dtype": "int16", "shape": [2], "sequence": 4, "timestamp_s": 0}
    good["level"] = 3

    def answer(header, *parts):
        publisher.send_multipart([b"db", json.dumps(header).encode(), *parts])
        return next(view)

    with sonopipe.subscribe(endpoint, timeout_s=PATIENCE_S) as view:
        publisher.recv()
        for header, parts, text in [
            (good, [], "need 3 parts, got 2"),
            ({}, [b"abcd"], "lacks 'version'"),
            (good | {"version": 2}, [b"abcd"], "need version 1, got 2"),
            (good | {"dtype": "O"}, [b"abcd"], "got O"),
            (good, [b"ab"], "size 1"),
        ]:
            with pytest.raises(sonopipe.InputError, match=f"not a message of a tap: .*{text}"):
                answer(header, *parts)
        message = answer(good, b"\1\0\2\0")
        assert (list(message.data), message.sequence, message.level) == ([1, 2], 4, 3)


def test_a_seek_from_the_last_frame_is_followed_and_one_after_the_end_refused(tmp_path, device):
    iq = iq_frames(3)
    config = graph(replay(tmp_path, iq, batch_frames=1))
    with sonopipe.Pipeline(config, device=device, output="rf") as pipeline:
        seen = [pipeline.pull() for _ in iq]
        # This gives the source time to find the file's end.
        pipeline.peek("das", PATIENCE_S)
        pipeline.set("rf.position", 1)
        seen.extend(pipeline)
        with pytest.raises(sonopipe.InputError, match="ending"):
            pipeline.set("rf.position", 0)
    assert [frame.sequence for frame in seen] == list(range(5))
    assert np.array_equal(seen, iq[[0, 1, 2, 1, 2]])


SLOW_GRID = {key: [*axis[:2], 400] for key, axis in GRID.items()}


def test_peek_after_a_pull_that_timed_out(tmp_path, device):
    iq = iq_frames(2)
    with sonopipe.Pipeline(graph(replay(tmp_path, iq, batch_frames=1)), device=device) as pipeline:
        pipeline.set("das.grid", SLOW_GRID)
        pipeline.pull()
        with contextlib.suppress(TimeoutError):
            pipeline.pull(0)
        wait_until(lambda: np.array_equal(pipeline.peek("rf", PATIENCE_S), iq[1]))


def test_peek_stays_on_the_held_frame_of_a_paused_file(tmp_path, device):
    iq = iq_frames(4)
    config = graph(replay(tmp_path, iq, batch_frames=4, loop=True))
    with sonopipe.Pipeline(config, device=device) as pipeline:
        pipeline.pull()
        pipeline.set("rf.paused", True)
        # The batch that it may have read ahead still comes.
        held = [pipeline.pull() for _ in range(3)][-1]
        with contextlib.suppress(TimeoutError):
            held = pipeline.pull(1)
        for f_number in (1, 2, 3):
            pipeline.set("das.f_number", f_number)
            assert np.array_equal(pipeline.peek("rf", PATIENCE_S), iq[held.sequence % 4])
            assert np.array_equal(pipeline.peek("sum", PATIENCE_S), held.data)


def test_a_peek_that_never_waits_gets_its_frame_in_the_end(tmp_path, device):
    iq, got = iq_frames(1), []

    def has_come():
        with contextlib.suppress(TimeoutError):
            got.append(pipeline.peek("das", 0))
        return got

    with sonopipe.Pipeline(graph(replay(tmp_path, iq)), device=device) as pipeline:
        pipeline.set("das.grid", SLOW_GRID)
        frame = pipeline.pull()
        wait_until(has_come)
    assert error_db(got[0].sum(0), frame) < -60


def test_peek_at_a_ring_needs_no_further_frame(lab, device):
    iq, endpoint = iq_frames(3), lab.endpoint("shm")
    with sonopipe.Pipeline(graph(acquire(endpoint)), device=device) as pipeline:
        bound(pipeline)
        producer = lab.producer(endpoint, iq)
        for sequence, sent in enumerate(iq):
            producer.send(sequence)
            pipeline.pull(PATIENCE_S)
            assert np.array_equal(pipeline.peek("rf", PATIENCE_S), sent)
        producer.end()
        assert list(pipeline) == []


def test_a_pull_times_out_on_half_a_frame(lab, device):
    iq, endpoint = iq_frames(1), lab.endpoint("shm")
    config = {"stages": [acquire(endpoint), stage("up", "upload", transmits_per_stream=1)]}
    with sonopipe.Pipeline(config, device=device) as pipeline:
        bound(pipeline)
        producer = lab.producer(endpoint, iq)
        assert producer.begin(0) == producer.publish(1) == "ok"
        with pytest.raises(TimeoutError):
            pipeline.pull(0.3)
        assert producer.publish(3) == "ok"
        assert np.array_equal(pipeline.pull(PATIENCE_S), iq[0])


def test_verify_beside_a_file_that_is_being_written(tmp_path, device):
    iq, sink = iq_frames(2), stage("file", "save", path=tmp_path / "out.h5")
    with sonopipe.Pipeline(graph(replay(tmp_path, iq), sink), device=device) as pipeline:
        pipeline.pull()
        assert pipeline.verify()["ok"]
    with h5py.File(tmp_path / "out.h5") as file:
        assert error_db(file["data"], reference(iq)) < -60


@pytest.mark.parametrize("kind", ["ipc", "shm"])
def test_closing_stores_the_backlog_that_the_caller_never_pulled(lab, kind):
    frames, endpoint = iq_frames(80).astype(np.complex64), lab.endpoint(kind)
    save = stage("raw", "save", input="rf", path=str(lab.folder / "raw.h5"))
    config = graph(acquire(endpoint, batch_frames=1, backlog_bytes=10e6), save)
    with sonopipe.Pipeline(config, device="cpu") as pipeline:
        bound(pipeline)
        lab.producer(endpoint, frames).send(*range(80))
        assert pipeline.pull(PATIENCE_S).sequence == 0
        wait_until(lambda: pipeline.report()["stages"][0]["backlog"] > 50)
    np.testing.assert_array_equal(lab.saved("raw.h5")["data"], frames)
