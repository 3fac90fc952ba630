"""Viewers as processes, and a small scan for them to show."""

import contextlib
import json
import os
import re

import numpy as np
import zmq

from tests.live.lab import PATIENCE_S, wait_until
from tests.physics import Scan
from tests.support import imaging, stage
from tools.viewer.clients import Socket

SCAN = Scan(n_elements=48, n_samples=800, angles=[-0.1, 0, 0.1])
GRID = {"x_m": [-0.006, 0.006, 121], "z_m": [0.010, 0.026, 321]}
TARGET_MM = (2, 20)


def simulated(x_mm=TARGET_MM[0], z_mm=TARGET_MM[1], **keys):
    point = {"position_m": [x_mm / 1e3, 0, z_mm / 1e3]}
    scan = {"acquisition": SCAN.acquisition(), "n_samples": SCAN.n_samples, "scatterers": [point]}
    return stage("rf", "simulate", **scan | keys)


def endless(*place_mm, rate_hz=8):
    return simulated(*place_mm, n_frames=1e9, rate_hz=rate_hz)


def to_decibels(source, grid=GRID):
    return [source, *imaging(grid), stage("db", "log_compress", range_db=40)]


class Viewer:
    """A command that serves the page, on a port of the test's own."""

    def __init__(self, lab, *words, listen=None, env=None):
        self.lab = lab
        self.listen = listen or lab.endpoint("tcp").removeprefix("tcp://")
        self.root = f"http://{self.listen}/"
        self.log = lab.folder / f"viewer{next(lab.numbers)}.log"
        with self.log.open("w") as log:
            self.process = lab.runner.spawn(
                *words, "--listen", self.listen, stderr=log, env=os.environ | (env or {})
            )
        told = re.compile(rf"{self.root}(\?token=\w+)\n")
        wait_until(lambda: told.search(self.stderr) or self.process.poll() is not None)
        assert self.root in self.stderr
        self.query = told.search(self.stderr)[1]
        lab.cleanup.callback(self.stop)

    @classmethod
    def of(cls, lab, stages, *words, **options):
        config = lab.runner.config(stages, f"viewed{next(lab.numbers)}.json")
        return cls(lab, "run", config, "--view", *words, **options)

    @property
    def stderr(self):
        return self.log.read_text()

    def socket(self, query=None, **options):
        address = self.root + (self.query if query is None else query)
        return self.lab.cleanup.enter_context(contextlib.closing(Socket(address, **options)))

    def peak_bytes(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0, self.stderr
        assert "Sanitizer" not in self.stderr, self.stderr


class Tap:
    """Stands where a pipeline would, and sends what it is told to."""

    def __init__(self, lab, page):
        endpoint = lab.endpoint("ipc")
        self.socket = lab.socket(zmq.XPUB)
        self.socket.bind(endpoint)
        self.viewer = Viewer(lab, "view", endpoint)
        page.open(self.viewer, "Waiting")
        assert self.socket.recv() == b"\x01"

    @staticmethod
    def message(name="db", image=None, **changes):
        if image is None:
            image = np.full((321, 121), -40, "float32")
            image[199:202, 79:82] = 0
        header = {"version": 1, "sequence": 7, "dtype": "float32", "shape": image.shape}
        header |= {"axes": ["z", "x"], "grid": GRID, "quantity": "decibels", "range_db": 40}
        return [name.encode(), json.dumps(header | changes).encode(), image.tobytes()]
