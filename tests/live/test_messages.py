"""acquire's wire format, spoken with pyzmq."""

import json
import signal
import socket

import pytest
import zmq
from numpy.testing import assert_array_equal

from tests.live.lab import GRID, acquire, error_db, noise, save, send, tallies
from tests.support import imaging, stage

FRAMES = noise(4)
FRAME, TRANSMIT = FRAMES[3].tobytes(), FRAMES[3, 0].tobytes()


@pytest.mark.parametrize("group", [1, 3, 4])
def test_transmits_in_any_order(device_lab, group):
    lab = device_lab
    endpoint, groups = lab.endpoint("tcp"), stage("up", "upload", transmits_per_stream=group)
    stages = [acquire(endpoint, FRAMES), groups, *imaging(GRID), save(), save("raw", input="rf")]
    run, pusher = lab.run(stages), lab.pusher(endpoint)
    runs = [[(3, 4), (2, 3), (1, 2), (0, 1)], [(2, 4), (0, 2)], [(0, 1), (3, 4), (1, 3)], [(0, 4)]]
    for sequence, frame in enumerate(FRAMES):
        for first, end in runs[sequence]:
            stamp = {} if first else {"timestamp_s": sequence + 0.5}
            send(pusher, frame[first:end], sequence=sequence, transmit=first, **stamp)
    pusher.send_json({"end": True})
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("raw.h5")["data"], FRAMES)
    assert_array_equal(lab.saved("out.h5")["timestamp_s"], [0.5, 1.5, 2.5, 3.5])
    assert error_db(lab.saved("out.h5")["data"], lab.replayed(FRAMES, imaging(GRID))) < -50


def message(*parts, **header):
    return [json.dumps(header).encode(), *parts]


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (message(FRAME[:-2], sequence=2), "8190 bytes, but a frame has 8192"),
        (message(FRAME * 2, sequence=2), "16384 bytes, but a frame has 8192"),
        (message(TRANSMIT, sequence=1), "2048 bytes, but a frame has 8192"),
        (message(b"", sequence=1, transmit=2), "0 bytes, but a transmit has 2048"),
        (message(TRANSMIT + b"..", sequence=1, transmit=2), "2050 bytes"),
        (message(TRANSMIT, sequence=1, transmit=1), "transmit 1 is repeated"),
        (message(TRANSMIT * 2, sequence=1, transmit=1), "transmit 1 is repeated"),
        (message(FRAME, sequence=1), "transmit 0 is repeated"),
        (message(TRANSMIT, sequence=0, transmit=3), "transmit 3 came after frame 1 began"),
        (message(TRANSMIT, sequence=1, transmit=4), "transmit 4 is out of range"),
        (message(TRANSMIT * 2, sequence=1, transmit=3), "transmit 4 is out of range"),
        (message(TRANSMIT, sequence=1, transmit=-1), "transmit: need"),
        (message(TRANSMIT, sequence=1, transmit=1e30), "transmit: need"),
        (message(FRAME, sequence=2.5), "sequence: need"),
        (message(FRAME, sequence="2"), "sequence: need"),
        (message(FRAME, sequence=2**64), "sequence: need"),
        (message(FRAME, sequence=2, timestamp_s="now"), "timestamp_s: need"),
        ([b'{"sequence": 2, "timestamp_s": 1e999}', FRAME], "timestamp_s: need"),
        (message(FRAME), 'no "sequence"'),
        (message(end=False), 'no "sequence"'),
        (message(FRAME, end=True), "need an end alone"),
        (message(sequence=2), "got 1 part"),
        (message(FRAME, FRAME, sequence=2), "got 3 parts"),
        ([b'{"sequence": 2', FRAME], "header"),
        ([b"", FRAME], "header"),
        ([b"\x1b[2J\xff\0", FRAME], "header"),
        ([b"[" * 4000, FRAME], "header"),
        ([b"[2]", FRAME], "header: need an object"),
        ([FRAME, b'{"sequence": 2}'], "header: 8192 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_skipped_in_the_middle_of_a_frame(lab, parts, cause):
    endpoint = lab.endpoint("tcp")
    run, pusher = lab.run([acquire(endpoint, FRAMES), save()]), lab.pusher(endpoint)
    send(pusher, FRAMES[0], sequence=0)
    send(pusher, FRAMES[1, :2], sequence=1, transmit=0)
    pusher.send_multipart(parts)
    send(pusher, FRAMES[1, 2:], sequence=1, transmit=2)
    send(pusher, FRAMES[2], sequence=2, gain="other keys are ignored")
    pusher.send_json({"end": True})
    assert tallies(run.finish()["rf"]) == {"bad_messages": 1}
    assert cause in run.stderr and "\x1b" not in run.stderr
    assert_array_equal(lab.saved("out.h5")["data"], FRAMES[:3])


def test_a_repeated_frame_is_not_a_restart(lab):
    endpoint = lab.endpoint("ipc")
    run, pusher = lab.run([acquire(endpoint, FRAMES), save()]), lab.pusher(endpoint)
    for index, sequence in enumerate([5, 5, 6, 0]):
        send(pusher, FRAMES[index], sequence=sequence)
    pusher.send_json({"end": True})
    assert tallies(run.finish()["rf"]) == {"bad_messages": 1, "restarts": 1}
    assert_array_equal(lab.saved("out.h5")["data"], FRAMES[[0, 2, 3]])


def test_refused_samples_may_be_sent_again(lab):
    frames, endpoint = noise(30, dtype="float32"), lab.endpoint("ipc")
    run, pusher = lab.run([acquire(endpoint, frames), save()]), lab.pusher(endpoint)
    for sequence, frame in enumerate(frames):
        if sequence % 3 == 2:
            send(pusher, frame * float("nan"), sequence=sequence)
        send(pusher, frame, sequence=sequence)
    pusher.send_json({"end": True})
    assert tallies(run.finish()["rf"]) == {"bad_messages": 10}
    assert_array_equal(lab.saved("out.h5")["data"], frames)
    assert_array_equal(lab.saved("out.h5")["sequence"], range(30))


def test_bad_messages_do_not_flood_the_terminal(lab):
    endpoint = lab.endpoint("ipc")
    run, pusher = lab.run([acquire(endpoint, FRAMES)]), lab.pusher(endpoint)
    for _ in range(3000):
        pusher.send(b"?")
    pusher.send_json({"end": True})
    assert tallies(run.finish(status=1)["rf"]) == {"bad_messages": 3000}
    assert "refused 3000 bad messages" in run.stderr
    assert len(run.stderr.splitlines()) < 25


def send_oversize(lab, run, endpoint, n_bytes):
    lab.pusher(endpoint).send_multipart(message(bytes(n_bytes), sequence=0), copy=False)
    run.wait_for_text("oversize message")


@pytest.mark.parametrize("kind", ["tcp", "ipc"])
def test_an_oversize_message_is_counted_and_the_stream_goes_on(lab, kind):
    endpoint = lab.endpoint(kind)
    run = lab.run([acquire(endpoint, FRAMES), save()])
    send_oversize(lab, run, endpoint, 2_000_000)
    pusher = lab.pusher(endpoint)
    send(pusher, FRAMES[1], sequence=1)
    pusher.send_json({"end": True})
    assert tallies(run.finish()["rf"]) == {"disconnects": 1}
    assert_array_equal(lab.saved("out.h5")["data"], FRAMES[1:2])


@pytest.mark.unsanitized
def test_an_oversize_message_is_never_held(lab):
    endpoint = lab.endpoint("tcp")
    run = lab.run([acquire(endpoint, FRAMES)])
    send_oversize(lab, run, endpoint, 400_000_000)
    assert run.peak_bytes() < 100e6


@pytest.mark.unsanitized
@pytest.mark.parametrize("n_transmits", [1, 16])
def test_the_backlog_is_bounded_in_bytes(lab, slow_disk, n_transmits):
    frames, endpoint = noise(1, (16, 32, 1024)), lab.endpoint("tcp")
    stages = [acquire(endpoint, frames, backlog_bytes=80e6, batch_frames=1), save()]
    run, pusher = lab.run(stages, env=slow_disk), lab.pusher(endpoint, sndhwm=2)
    send(pusher, frames[0], sequence=0)
    run.wait_for_frames(1)
    (lab.folder / "stall").touch()
    n_taken = 0
    for sequence in range(1, 400):
        for first in range(0, 16, n_transmits):
            if not pusher.poll(2000, zmq.POLLOUT):
                break
            send(pusher, frames[0, first : first + n_transmits], sequence=sequence, transmit=first)
        else:
            n_taken += 1
            continue
        break
    assert 65 < n_taken < 130
    assert run.peak_bytes() < 160e6


def test_a_port_held_by_another_program_is_refused(lab):
    with socket.create_server(("127.0.0.1", 0)) as server:
        endpoint = f"tcp://localhost:{server.getsockname()[1]}"
        result = lab.runner.run([acquire(endpoint, FRAMES), save()], status=2)
    assert "already in use" in result.stderr
    assert not (lab.folder / "out.h5").exists()


def test_an_ipc_path_that_is_another_file_is_left_alone(lab):
    (lab.folder / "notes").write_text("keep")
    result = lab.runner.run([acquire("ipc://notes", FRAMES), save()], status=2)
    assert "exists and is not a socket" in result.stderr
    assert (lab.folder / "notes").read_text() == "keep"


def test_ctrl_c_ends_a_run_that_waits(lab, kind):
    endpoint = lab.endpoint(kind)
    run = lab.run([acquire(endpoint, FRAMES), save()])
    assert lab.producer(endpoint, FRAMES).opened == "ok"
    run.process.send_signal(signal.SIGINT)
    assert run.finish()["out"]["frames_in"] == 0
