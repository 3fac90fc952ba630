"""Runs with a control socket."""

import signal

import zmq

from tests.live.lab import acquire, save
from tests.physics import Scan, around

SCAN = Scan(n_elements=32, n_samples=400, angles=[-0.1, 0.0, 0.1])
Z_M = 0.010
GRID = around(z=Z_M, count=41)


class Remote:
    def __init__(self, lab, stages, *words, env=None):
        endpoint = lab.endpoint("ipc")
        self.run = lab.run(stages, "--control", endpoint, *words, env=env)
        self.socket = lab.socket(zmq.REQ)
        self.socket.connect(endpoint)

    def ask(self, **request):
        self.socket.send_json(request)
        self.run.wait_until(lambda: self.socket.poll(50))
        return self.socket.recv_json()

    def value(self, **request):
        reply = self.ask(**request)
        assert reply["ok"], reply
        return reply["value"]

    def set(self, changes):
        self.value(set=changes)

    def refusal(self, **request):
        reply = self.ask(**request)
        assert not reply["ok"], request
        return reply["error"]

    def row(self, name):
        return next(row for row in self.value(report=True)["stages"] if row["name"] == name)

    def stop(self):
        self.run.process.send_signal(signal.SIGINT)
        return self.run.finish()


class Scanner(Remote):
    """A live graph that is sent one frame at a time, and saves its last stage."""

    def __init__(self, lab, stages, *words):
        frame = SCAN.rf(z=Z_M)
        source = lab.endpoint("shm")
        rf = acquire(source, frame[None], acquisition=SCAN.acquisition())
        super().__init__(lab, [rf, *stages, save()], *words)
        self.lab, self.producer, self.n_sent = lab, lab.producer(source, frame[None]), 0

    def send(self):
        self.producer.send(self.n_sent, index=0)
        self.n_sent += 1
        self.run.wait_until(lambda: self.row("rf")["frames_out"] == self.n_sent)

    def frames(self):
        self.producer.end()
        self.run.finish()
        return self.lab.saved("out.h5")["data"]
