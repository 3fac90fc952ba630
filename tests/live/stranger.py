"""A child process of another user, which connects to the servers that a test has started."""

import contextlib
import encodings.idna  # noqa: F401 (the other user may be unable to read Python's own files)
import http.client
import json
import os
import pwd
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import zmq
import zmq.utils.monitor

NAME = "nobody"
PATIENCE_MS = 60_000


class Stranger:
    """`call` runs one of CALLS as that user. The test is skipped unless it runs as root."""

    def __enter__(self):
        if os.geteuid() != 0:
            pytest.skip("only root can start a process of another user")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        line = [sys.executable, "-m", __name__]
        self.process = subprocess.Popen(line, cwd=Path(__file__).parents[2], **pipes)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def call(self, *words):
        print(json.dumps(words), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def get(listen, path, cookie):
    connection = http.client.HTTPConnection(listen)
    connection.request("GET", path, headers={"Cookie": cookie})
    return connection.getresponse().status


def connect(type, endpoint, parts=(), ipv6=False):
    """Sends the parts, given in hex. Gives "refused" if the connection is lost before anything
    comes back, and otherwise the first part that does, or "admitted" for a PUSH socket."""
    with zmq.Context() as context, context.socket(getattr(zmq, type)) as peer:
        peer.ipv6, peer.linger = ipv6 or "[" in endpoint, 0
        awaited = zmq.EVENT_DISCONNECTED | (zmq.EVENT_HANDSHAKE_SUCCEEDED * (type == "PUSH"))
        with peer.get_monitor_socket(awaited) as monitor:
            if type == "SUB":
                peer.subscribe(b"")
            peer.connect(endpoint)
            if parts:
                peer.send_multipart([bytes.fromhex(part) for part in parts])
            ready, _, _ = zmq.select([peer, monitor], [], [], PATIENCE_MS / 1000)
            if peer in ready:
                result = peer.recv_multipart()[0].decode()
            elif zmq.utils.monitor.recv_monitor_message(monitor)["event"] == zmq.EVENT_DISCONNECTED:
                result = "refused"
            else:
                result, peer.linger = "admitted", PATIENCE_MS
            peer.disable_monitor()
    return result


def blurt(endpoint, data, n_times):
    """Writes the bytes, given in hex, and closes without waiting for a handshake."""
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    for _ in range(n_times):
        with socket.create_connection((host, port)) as raw, contextlib.suppress(ConnectionError):
            raw.sendall(bytes.fromhex(data))


def can_open(path):
    return os.access(path, os.R_OK) or os.access(path, os.W_OK)


CALLS = {call.__name__: call for call in (get, connect, blurt, can_open)}

if __name__ == "__main__":
    entry = pwd.getpwnam(NAME)
    os.setgroups([])
    os.setgid(entry.pw_gid)
    os.setuid(entry.pw_uid)
    for request in sys.stdin:
        name, *arguments = json.loads(request)
        print(json.dumps(CALLS[name](*arguments)), flush=True)
