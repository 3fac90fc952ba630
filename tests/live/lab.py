"""Pipelines, producers and subscribers as separate processes, on endpoints of the test's own."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import time
import uuid
from pathlib import Path

import h5py
import numpy as np
import zmq

from tests.support import SONOPIPE, stage

PATIENCE_S = 60  # for what takes a moment on an idle machine
SHAPE = (4, 8, 128)
GRID = {"x_m": [-0.001, 0.001, 12], "z_m": [0.001, 0.004, 20]}


def noise(n_frames, shape=SHAPE, dtype="int16"):
    return np.random.default_rng(1).integers(-2000, 2000, (n_frames, *shape)).astype(dtype)


def acquisition(shape=SHAPE):
    return {
        "sample_rate_hz": 20e6,
        "center_frequency_hz": 5e6,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"n_elements": shape[1], "pitch_m": 0.3e-3},
        "transmits": {"type": "plane", "steer_rad": np.linspace(-0.1, 0.1, shape[0]).tolist()},
    }


def acquire(endpoint, frames, **keys):
    shape = frames.shape[1:]
    described = {"dtype": frames.dtype.name, "shape": shape, "acquisition": acquisition(shape)}
    return stage("rf", "acquire", endpoint=endpoint, **{"backlog_bytes": 4e6} | described | keys)


def save(name="out", **keys):
    """Patient with a loaded machine, unless the test says otherwise."""
    queue = {"max_wait_s": PATIENCE_S} | keys.pop("queue", {})
    return stage(name, "save", path=f"{name}.h5", queue=queue, **keys)


def error_db(got, want):
    ratio = np.sum(np.abs(got - want) ** 2) / np.sum(np.abs(want) ** 2)
    return 10 * np.log10(max(ratio, 1e-30))


def tallies(row):
    """What went wrong at a source."""
    keys = ("dropped", "skipped", "bad_messages", "restarts", "disconnects", "refused_producers")
    return {key: row[key] for key in keys if row[key]}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def ring_file(endpoint):
    return Path("/dev/shm") / f"sonopipe.{endpoint.removeprefix('shm://')}"


class Run:
    """`sonopipe run` in the background."""

    def __init__(self, runner, name, stages, words, env):
        self.runner = runner
        self.name = name
        self.log = runner.folder / f"{name}.log"
        words = [runner.config(stages, f"{name}.json"), "--report", f"{name}.report", *words]
        with self.log.open("w") as log:
            self.process = runner.spawn("run", *words, stderr=log, env=os.environ | env)

    @property
    def stderr(self):
        return self.log.read_text()

    def wait_until(self, condition):
        def holds():
            has_ended = self.process.poll() is not None
            is_met = condition()
            assert is_met or not has_ended, self.stderr
            return is_met

        wait_until(holds)

    def wait_for_text(self, text):
        self.wait_until(lambda: text in self.stderr)

    def wait_for_frames(self, n_frames, name="out.h5"):
        def has_them():
            with contextlib.suppress(OSError), h5py.File(self.runner.folder / name) as file:
                return len(file["sequence"]) >= n_frames

        self.wait_until(has_them)

    def peak_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])

    def finish(self, status=0):
        """The report's rows, whose counts add up."""
        assert self.process.wait(PATIENCE_S) == status, self.stderr
        assert "Sanitizer" not in self.stderr, self.stderr
        rows = self.runner.report(f"{self.name}.report")
        for row in rows.values():
            passed = row["used"] + row["unused"] if "used" in row else row["frames_out"]
            assert row["frames_in"] == passed + row["dropped"], row
        return rows


class Producer:
    """The C library, driven call by call. Each call gives the name of its status."""

    def __init__(self, process, n_transmits):
        self.process = process
        self.n_transmits = n_transmits
        self.opened = self.reply()

    def reply(self):
        status, self.error = self.process.stdout.readline().split(" ", 1)
        return status

    def call(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return self.reply()

    def begin(self, sequence, index=None, timestamp_s="nan"):
        return self.call("begin", sequence, timestamp_s, sequence if index is None else index)

    def publish(self, n_transmits):
        return self.call("publish", n_transmits)

    def offer(self, sequence, **keys):
        status = self.begin(sequence, **keys)
        return self.publish(self.n_transmits) if status == "ok" else status

    def send(self, *sequences, **keys):
        for sequence in sequences:
            assert self.offer(sequence, **keys) == "ok", self.error

    def end(self):
        assert self.call("end") == "ok", self.error
        self.process.stdin.close()
        assert self.process.wait(PATIENCE_S) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()


def send(pusher, samples, **header):
    pusher.send_multipart([json.dumps(header).encode(), np.ascontiguousarray(samples).tobytes()])


def receive(subscriber):
    """The topic, header and array of a tap's message."""
    topic, text, data = subscriber.recv_multipart()
    header = json.loads(text)
    return topic.decode(), header, np.frombuffer(data, header["dtype"]).reshape(header["shape"])


class Lab:
    def __init__(self, runner):
        self.runner = runner
        self.folder = runner.folder
        self.saved = runner.saved
        self.context = zmq.Context()
        self.numbers = itertools.count()
        self.cleanup = contextlib.ExitStack()

    def __enter__(self):
        self.cleanup.callback(self.context.destroy, linger=0)
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def endpoint(self, kind):
        if kind == "ipc":
            return f"ipc://{self.folder}/{next(self.numbers)}.sock"
        if kind == "shm":
            endpoint = f"shm://test-{uuid.uuid4().hex}"
            self.cleanup.callback(ring_file(endpoint).unlink, missing_ok=True)
            return endpoint
        # Bound but not listening: the system gives the port to nobody else, yet ZeroMQ can bind it.
        holder = self.cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{holder.getsockname()[1]}"

    def run(self, stages, *words, env=None):
        return Run(self.runner, f"run{next(self.numbers)}", stages, words, env or {})

    def spawn(self, *words, **options):
        process = subprocess.Popen([str(word) for word in words], text=True, **options)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def raw(self, frames):
        """A file of the frames, and the words with which send opens it."""
        path = self.folder / f"{next(self.numbers)}.bin"
        frames.tofile(path)
        shape = list(frames.shape[1:])
        return path, ["--set", f"rf.dtype={frames.dtype.name}", "--set", f"rf.shape={shape}"]

    def producer(self, endpoint, frames, skip=False, timeout_s=PATIENCE_S):
        words = [endpoint, self.raw(frames)[0], frames.shape[1], frames[0, 0].nbytes, int(skip)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.spawn(SONOPIPE.parent / "scripted_producer", *words, timeout_s, **pipes)
        return Producer(process, frames.shape[1])

    def socket(self, type, **options):
        made = self.context.socket(type)
        self.cleanup.callback(made.close, linger=0)
        made.sndtimeo = made.rcvtimeo = 1000 * PATIENCE_S
        for key, value in options.items():
            setattr(made, key, value)
        return made

    def pusher(self, endpoint, **options):
        made = self.socket(zmq.PUSH, immediate=1, **options)
        made.connect(endpoint)
        return made

    def subscriber(self, endpoint, topic="", **options):
        made = self.socket(zmq.SUB, **options)
        made.subscribe(topic)
        made.connect(endpoint)
        return made

    def replayed(self, frames, stages):
        """What the stages make of the frames when they come from a file."""
        path, shape = str(self.raw(frames)[0]), frames.shape[1:]
        keys = {"dtype": frames.dtype.name, "shape": shape, "acquisition": acquisition(shape)}
        self.runner.run([stage("rf", "replay", path=path, **keys), *stages, save("replayed")])
        return self.saved("replayed.h5")["data"]
