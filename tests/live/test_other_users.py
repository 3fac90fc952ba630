"""Only the user who started a run can read its frames, feed it or change it, unless they allow
more."""

import contextlib
import fcntl
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
import zmq
from numpy.testing import assert_array_equal

from tests.live.lab import (
    PATIENCE_S,
    acquire,
    acquisition,
    noise,
    receive,
    ring_file,
    save,
    send,
    tallies,
)
from tests.live.stranger import NAME, Stranger
from tests.support import ROOT, SONOPIPE, stage

END = b'{"end": true}'
SWITCH_OFF = json.dumps({"set": {"out.enabled": False}}).encode().hex()
KINDS = ["tcp", "tcp6", "ipc"]


@pytest.fixture(scope="module")
def stranger():
    with Stranger() as made:
        yield made


def open_endpoint(lab, kind):
    """One that the file system would let any user reach."""
    if kind == "ipc":
        folder = Path(lab.cleanup.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        return f"ipc://{folder}/socket"
    if kind == "tcp":
        return lab.endpoint("tcp")
    try:
        holder = lab.cleanup.enter_context(socket.socket(socket.AF_INET6))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("::1", 0))
    except OSError:
        pytest.skip("no IPv6")
    return f"tcp://[::1]:{holder.getsockname()[1]}"


def open_socket_file(run, endpoint):
    """So that it is the run which refuses a peer, and not the file's mode."""
    if endpoint.startswith("ipc://"):
        path = Path(endpoint.removeprefix("ipc://"))
        run.wait_until(lambda: path.exists() and path.stat().st_mode & 0o777 == 0o600)
        path.chmod(0o666)


def endless():
    scan = {"acquisition": acquisition(), "n_samples": 64, "n_frames": 1e9, "rate_hz": 50}
    return stage("rf", "simulate", scatterers=[{"position_m": [0, 0, 0.001]}], **scan)


def message(frame, sequence):
    return [json.dumps({"sequence": sequence}).encode().hex(), frame.tobytes().hex()]


def stop(run):
    run.process.send_signal(signal.SIGINT)
    return run.finish()


def assert_warned_once(run, key):
    (warning,) = [line for line in run.stderr.splitlines() if "refused" in line]
    assert f"the user {NAME}" in warning and key in warning


@pytest.mark.parametrize("kind", KINDS)
def test_another_user_cannot_feed_or_end_a_run(lab, stranger, kind):
    frames, endpoint = noise(3), open_endpoint(lab, kind)
    run = lab.run([acquire(endpoint, frames), save()])
    open_socket_file(run, endpoint)
    assert stranger.call("connect", "PUSH", endpoint, message(frames[2], 0)) == "refused"
    pusher = lab.pusher(endpoint, ipv6=kind == "tcp6")
    send(pusher, frames[0], sequence=0)
    assert stranger.call("connect", "PUSH", endpoint, [END.hex()]) == "refused"
    send(pusher, frames[1], sequence=1)
    pusher.send(END)
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["data"], frames[:2])
    assert_warned_once(run, "allow_users")


def test_another_user_who_does_not_wait_for_the_handshake_is_not_heard(lab, stranger):
    frames, endpoint = noise(1), lab.endpoint("tcp")
    run = lab.run([acquire(endpoint, frames), save()])
    assert stranger.call("connect", "PUSH", endpoint) == "refused"
    # The end of a stream in each version of ZMTP. The older two have no handshake to wait for.
    signature, end = b"\xff" + bytes(7) + b"\x01\x7f", bytes([0, len(END)]) + END
    ready = b"\x05READY\x0bSocket-Type\x00\x00\x00\x04PUSH"
    for data in (
        b"\x01\x00" + bytes([len(END) + 1, 0]) + END,
        signature + b"\x01\x08\x00\x00" + end,
        signature + b"\x03\x00" + b"NULL".ljust(52, b"\0") + bytes([4, len(ready)]) + ready + end,
    ):
        stranger.call("blurt", endpoint, data.hex(), 20)
    pusher = lab.pusher(endpoint)
    send(pusher, frames[0], sequence=0)
    pusher.send(END)
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["data"], frames)


@pytest.mark.parametrize("ipv6", [False, True])
def test_ones_own_script_may_send_and_close_at_once(lab, ipv6):
    frames, endpoint = noise(10), lab.endpoint("tcp")
    run = lab.run([acquire(endpoint, frames), save()], "--frames", len(frames))
    for sequence, frame in enumerate(frames):
        with zmq.Context() as context, context.socket(zmq.PUSH) as pusher:
            pusher.ipv6 = ipv6
            pusher.connect(endpoint)
            send(pusher, frame, sequence=sequence)
    run.finish()
    assert_array_equal(lab.saved("out.h5")["data"], frames)
    assert "refused" not in run.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_another_user_can_neither_watch_nor_change_a_run(lab, stranger, kind):
    tap, control = open_endpoint(lab, kind), open_endpoint(lab, kind)
    stages = [endless(), stage("view", "tap", endpoint=tap), save(input="rf")]
    run = lab.run(stages, "--control", control)
    subscriber = lab.subscriber(tap, ipv6=kind == "tcp6")
    receive(subscriber)
    for endpoint in (tap, control):
        open_socket_file(run, endpoint)
    assert stranger.call("connect", "SUB", tap) == "refused"
    run.wait_for_text("allow_users")
    assert stranger.call("connect", "REQ", control, [SWITCH_OFF]) == "refused"
    run.wait_for_text("--allow-users")
    own = lab.socket(zmq.REQ, ipv6=kind == "tcp6")
    own.connect(control)
    own.send_json({"get": "out.enabled"})
    assert own.recv_json() == {"ok": True, "value": True}
    stop(run)


@pytest.mark.parametrize(
    ("kind", "users"), [("tcp", f"root, {NAME}"), ("tcp6", "*"), ("ipc", "its number")]
)
def test_a_user_who_is_named_is_let_in(lab, stranger, kind, users):
    users = users.replace("its number", str(pwd.getpwnam(NAME).pw_uid))
    source, tap, control = (open_endpoint(lab, kind) for _ in range(3))
    frames = noise(1)
    run = lab.run([acquire(source, frames, allow_users=users), save()], "--frames", 1)
    assert stranger.call("connect", "PUSH", source, message(frames[0], 0)) == "admitted"
    run.finish()
    assert_array_equal(lab.saved("out.h5")["data"], frames)

    stages = [endless(), stage("view", "tap", endpoint=tap, allow_users=users)]
    run = lab.run(stages, "--control", control, "--allow-users", users)
    assert stranger.call("connect", "SUB", tap) == "rf"
    reply = stranger.call("connect", "REQ", control, [b'{"get": "rf.paused"}'.hex()])
    assert json.loads(reply) == {"ok": True, "value": False}
    stop(run)


def test_naming_one_user_lets_in_no_other(lab, stranger):
    tap = lab.endpoint("tcp")
    run = lab.run([endless(), stage("view", "tap", endpoint=tap, allow_users="4242")])
    assert stranger.call("connect", "SUB", tap) == "refused"
    assert stranger.call("connect", "SUB", tap, [], True) == "refused"
    stop(run)
    assert_warned_once(run, "allow_users")


def own_outer_address():
    """An IPv4 address of this machine that is not on loopback."""
    get_address = 0x8915  # SIOCGIFADDR
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                reply = fcntl.ioctl(probe, get_address, name.encode().ljust(40, b"\0"))
                if reply[20] != 127:
                    return socket.inet_ntoa(reply[20:24])
    return pytest.skip("this machine has only loopback")


def test_an_address_beyond_loopback_is_open_as_its_user_chose(lab, stranger):
    address, on_loopback = own_outer_address(), lab.endpoint("tcp")
    view = stage("view", "tap", endpoint=on_loopback.replace("127.0.0.1", "*"))
    run = lab.run([endless(), view])
    assert stranger.call("connect", "SUB", on_loopback.replace("127.0.0.1", address)) == "rf"
    assert stranger.call("connect", "SUB", on_loopback) == "refused"
    stop(run)


def test_another_user_cannot_open_a_ring_whatever_the_umask(lab, stranger):
    endpoint = lab.endpoint("shm")
    lab.cleanup.callback(os.umask, os.umask(0))
    run = lab.run([acquire(endpoint, noise(1))])
    run.wait_until(ring_file(endpoint).exists)
    assert not stranger.call("can_open", str(ring_file(endpoint)))


@pytest.mark.parametrize(("kind", "mode"), [("ipc", 0o600), ("ipc", 0o666), ("shm", 0o600)])
def test_the_file_that_another_users_killed_run_left_is_named(lab, stranger, kind, mode):
    folder = Path(lab.cleanup.enter_context(tempfile.TemporaryDirectory()))
    folder.chmod(0o1777)
    endpoint = lab.endpoint("shm") if kind == "shm" else f"ipc://{folder}/socket"
    left = ring_file(endpoint) if kind == "shm" else folder / "socket"
    stages = [acquire(endpoint, noise(1))]
    run = lab.run(stages)
    run.wait_until(left.exists)
    run.process.kill()
    run.process.wait()
    left.chmod(mode)
    (folder / "graph.json").write_text(json.dumps({"stages": stages}))
    line = [shutil.copy(SONOPIPE, folder), "run", "graph.json", "--device", "cpu"]
    # The other user may be unable to read the checkout.
    suppressions = shutil.copy(ROOT / "tests/tsan.supp", folder)
    environment = os.environ | {"TSAN_OPTIONS": f"suppressions={suppressions}"}
    second = lab.spawn(*line, cwd=folder, user=NAME, env=environment, stderr=subprocess.PIPE)
    assert second.wait(PATIENCE_S) == 2
    assert f'"{left}" belongs to another user, root' in second.stderr.read()


@pytest.mark.parametrize(
    ("kind", "users", "complaint"),
    [
        ("tcp", "root,no such user", 'allow_users: there is no user "no such user"'),
        ("tcp", "root,", 'there is no user ""'),
        ("ipc", ",".join(["0"] * 33), "at most 32"),
        ("shm", "*", "allow_users: a shm:// ring is for its owner alone"),
    ],
)
def test_bad_lists_of_users_are_refused(lab, kind, users, complaint):
    source = acquire(lab.endpoint(kind), noise(1), allow_users=users)
    assert complaint in lab.runner.run([source], status=2).stderr


def test_the_flag_needs_a_control_socket(cpu):
    assert "needs --control" in cpu.run([endless()], "--allow-users", "*", status=2).stderr
