"""tap, with pyzmq subscribers."""

import itertools
import json
import signal
import socket
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.live.lab import GRID, acquire, acquisition, error_db, noise, receive, save
from tests.support import imaging, stage

LARGE = (4, 64, 1024)  # a few frames fill a socket's buffers


class Watched:
    """A run with a tap named view, and a producer that goes round its frames."""

    def __init__(self, lab, frames, stages, kind="tcp", **tap):
        self.frames, self.endpoint, source = frames, lab.endpoint(kind), lab.endpoint("shm")
        view = stage("view", "tap", endpoint=self.endpoint, **tap)
        self.run = lab.run([acquire(source, frames, batch_frames=1), *stages, view])
        self.producer = lab.producer(source, frames)
        self.sequences = itertools.count()

    def send(self, **keys):
        sequence = next(self.sequences)
        self.producer.send(sequence, index=sequence % len(self.frames), **keys)
        return sequence

    def greet(self, subscriber):
        """Sends frames until the subscriber has had the latest one."""
        waits_ms = (50 << doublings for doublings in itertools.count())

        def has_latest():
            sequence, wait_ms = self.send(), next(waits_ms)
            while subscriber.poll(wait_ms):
                if receive(subscriber)[1]["sequence"] == sequence:
                    return True
            return False

        self.run.wait_until(has_latest)
        return subscriber

    def keep_up(self, subscriber, n_frames):
        for _ in range(n_frames):
            sequence = self.send()
            _, header, data = receive(subscriber)
            assert header["sequence"] == sequence
            assert_array_equal(data, self.frames[sequence % len(self.frames)])

    def finish(self):
        self.producer.end()
        rows = self.run.finish()
        assert rows["view"]["frames_in"] == rows["rf"]["frames_out"] == next(self.sequences)
        return rows


@pytest.mark.parametrize("kind", ["tcp", "ipc"])
def test_channel_data_on_the_wire(lab, kind):
    frames = noise(1, (1, 48, 784))
    watched = Watched(lab, frames, [], kind)
    subscriber = watched.greet(lab.subscriber(watched.endpoint, topic="rf"))
    sequence = watched.send(timestamp_s=0.1 + 0.2)
    topic, header, data = subscriber.recv_multipart()
    assert topic == b"rf" and len(data) == 75_264 and data == frames.astype("<i2").tobytes()
    assert json.loads(header) == {
        "version": 1,
        "sequence": sequence,
        "timestamp_s": 0.1 + 0.2,
        "clock": "scanner",
        "dtype": "int16",
        "shape": [1, 48, 784],
        "axes": ["transmit", "channel", "sample"],
        "quantity": "signal",
        "acquisition": acquisition(frames.shape[1:]),
    }
    watched.send()
    assert receive(subscriber)[1]["clock"] == "arrival"
    watched.finish()


@pytest.mark.parametrize("edge", ["iq", "das", "sum", "db"])
def test_any_edge_fused_or_not(device_lab, edge):
    lab = device_lab
    frames, chain = noise(3), [*imaging(GRID), stage("db", "log_compress", range_db=40)]
    watched = Watched(lab, frames, [*chain, save()], input=edge)
    subscriber = watched.greet(lab.subscriber(watched.endpoint))
    sequence = watched.send()
    topic, header, data = receive(subscriber)
    assert watched.finish()["sum"]["fused_into"] == "das"
    assert (topic, header["sequence"]) == (edge, sequence)
    upto = chain[: 1 + [s["name"] for s in chain].index(edge)]
    want = lab.replayed(frames, upto)[sequence % 3]
    assert data.shape == want.shape and data.dtype == want.dtype
    assert error_db(data, want) < -40
    assert edge == "iq" or header["grid"] == GRID
    if edge == "db":
        (lab.folder / "replayed.h5").unlink()
        peak = np.abs(lab.replayed(frames, imaging(GRID))[sequence % 3]).max()
        assert_allclose(header["level"], peak, rtol=0.01)
        assert header["range_db"] == 40


def test_a_subscriber_that_keeps_up_gets_every_frame_to_the_last(lab):
    frames = noise(20, LARGE)
    watched = Watched(lab, frames, [], queue={"depth": 32})
    subscriber = watched.greet(lab.subscriber(watched.endpoint))
    sequences = [watched.send() for _ in range(30)]
    watched.finish()
    for sequence in sequences:
        _, header, data = receive(subscriber)
        assert header["sequence"] == sequence
        assert_array_equal(data, frames[sequence % 20])


@pytest.mark.parametrize("kind", ["shm", "tcp"])
def test_a_burst_that_outruns_the_taps_thread_is_not_lost(lab, kind):
    frames, source, endpoint = noise(200), lab.endpoint(kind), lab.endpoint("tcp")
    view = stage("view", "tap", endpoint=endpoint)
    run = lab.run([acquire(source, frames, batch_frames=1), view])
    producer, subscriber = lab.producer(source, frames), lab.subscriber(endpoint)
    first = 0
    while not subscriber.poll(100):
        producer.send(first, index=0)
        first += 1
    # To the run it is as if all of them had come while the machine was busy with other work.
    run.process.send_signal(signal.SIGSTOP)
    producer.send(*range(first, first + 150), index=0)
    run.process.send_signal(signal.SIGCONT)
    producer.end()
    assert run.finish()["view"]["dropped"] < first
    sequences = [receive(subscriber)[1]["sequence"]]
    while sequences[-1] < first + 149:
        sequences.append(receive(subscriber)[1]["sequence"])
    assert sequences[-150:] == list(range(first, first + 150))


def test_nothing_is_computed_or_sent_for_nobody(device_lab):
    lab = device_lab
    watched = Watched(lab, noise(5), imaging(GRID), input="das")
    lab.subscriber(watched.endpoint, topic="another stage")
    for _ in range(30):
        watched.send()
        time.sleep(0.01)
    row = watched.finish()["view"]
    assert (row["frames_out"], row["dropped"], row["busy_s"]) == (0, 30, 0)
    added = json.loads((lab.folder / f"{watched.run.name}.report").read_text())["added_stages"]
    assert {row["frames_out"] for row in added if "side" in row["name"]} == {0}


def test_subscribers_come_and_go(lab):
    watched = Watched(lab, noise(5), [])
    for _ in range(3):
        subscriber = watched.greet(lab.subscriber(watched.endpoint))
        watched.keep_up(subscriber, 5)
        subscriber.close()
    watched.finish()


def frozen_subscriber(lab, watched):
    return watched.greet(lab.subscriber(watched.endpoint, rcvhwm=1, rcvbuf=1 << 16))


def test_nothing_is_computed_for_a_frozen_subscriber_until_it_thaws(lab):
    grid = {"x_m": [-0.001, 0.001, 128], "z_m": [0.001, 0.004, 128]}
    watched = Watched(lab, noise(5), [*imaging(grid), save()], input="das", max_bytes=1)
    subscriber, start_s = frozen_subscriber(lab, watched), time.monotonic()
    for _ in range(80):
        watched.run.wait_for_frames(watched.send() + 1)
    n_retries = time.monotonic() - start_s
    watched.greet(subscriber)
    n_other = watched.finish()["rf"]["frames_out"] - 80
    added = json.loads((lab.folder / f"{watched.run.name}.report").read_text())["added_stages"]
    n_computed = max(row["frames_out"] for row in added if "side" in row["name"])
    assert n_computed - n_other < 30 + n_retries


@pytest.mark.parametrize("max_bytes", [1, 16e6])
def test_a_frozen_subscriber_harms_neither_another_nor_the_recording(lab, max_bytes):
    frames = noise(10, LARGE)
    watched = Watched(lab, frames, [save()], input="rf", max_bytes=max_bytes)
    frozen_subscriber(lab, watched)
    watched.keep_up(watched.greet(lab.subscriber(watched.endpoint)), 100)
    rows, out = watched.finish(), lab.saved("out.h5")
    assert_array_equal(out["sequence"], range(rows["rf"]["frames_out"]))
    assert_array_equal(out["data"], frames[out["sequence"] % 10])


@pytest.mark.unsanitized
def test_a_frozen_subscriber_does_not_grow_memory(lab):
    watched = Watched(lab, noise(10, LARGE), [], max_bytes=16e6)
    frozen_subscriber(lab, watched)
    subscriber = watched.greet(lab.subscriber(watched.endpoint))
    before = watched.run.peak_bytes()
    watched.keep_up(subscriber, 500)
    assert watched.run.peak_bytes() - before < 16e6


def test_a_port_in_use_is_refused(lab):
    with socket.create_server(("127.0.0.1", 0)) as server:
        view = stage("view", "tap", endpoint=f"tcp://127.0.0.1:{server.getsockname()[1]}")
        result = lab.runner.run([acquire(lab.endpoint("ipc"), noise(1)), save(), view], status=2)
    assert 'stage "view": endpoint' in result.stderr and "already in use" in result.stderr
    assert not (lab.folder / "out.h5").exists()
