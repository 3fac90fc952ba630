"""Live changes through the control socket."""

import itertools
import json
import threading

import numpy as np
import pytest
import zmq

from tests.live.lab import receive, save
from tests.live.remote import GRID, SCAN, Z_M, Remote, Scanner
from tests.physics import around, error_db
from tests.support import imaging, stage


def brightest(image):
    return np.unravel_index(abs(image).argmax(), image.shape)


def test_the_point_moves_as_physics_says(device_lab):
    scanner = Scanner(device_lab, imaging(GRID))
    scanner.send()
    for changes in [
        {"rf.acquisition.sound_speed_m_per_s": 1540 * 1.03},
        {"rf.acquisition": {"sound_speed_m_per_s": 1540, "t0_s": -2 * 0.5e-3 / 1540}},
        {"rf.acquisition.t0_s": 0, "das.grid.x_m": [-0.5e-3, 1.5e-3, 41]},
    ]:
        scanner.set(changes)
        scanner.send()
    places = np.array([brightest(image) for image in scanner.frames()])
    # Pixels are 0.05 mm, and the point is at (20, 20).
    assert abs(places - [(20, 20), (26, 20), (10, 20), (20, 10)]).max() <= 1


@pytest.mark.parametrize(
    "changes",
    [
        {"das.f_number": 1.5},
        {"das.f_number": "auto", "das.window": "auto"},
        {"das.f_number": 2, "das.window": "hann"},
        {"rf.acquisition.t0_s": 1e-7, "das.grid.z_m": [0.009, 0.012, 41]},
        {"db.range_db": 20},
    ],
)
def test_a_change_gives_what_a_new_run_would(device_lab, changes):
    lab, stages = device_lab, [*imaging(GRID), stage("db", "log_compress")]
    scanner = Scanner(lab, stages)
    scanner.send()
    scanner.set(changes)
    assert {key: scanner.value(get=key) for key in changes} == changes
    scanner.send()
    before, after = scanner.frames()
    sets = [word for k, v in changes.items() for word in ("--set", f"{k}={json.dumps(v)}")]
    fresh = lab.runner.output([SCAN.source(lab.folder, SCAN.rf(z=Z_M)), *stages], *sets)["data"][0]
    assert error_db(10 ** (after / 20), 10 ** (fresh / 20)) < -55
    assert error_db(10 ** (before / 20), 10 ** (fresh / 20)) > -30


def test_a_change_keeps_a_fusion_across_a_stage_with_nothing_to_do(device_lab):
    demodulate, *rest = imaging(GRID)
    scanner = Scanner(device_lab, [demodulate, stage("up", "upload"), *rest])
    scanner.send()
    scanner.set({"das.grid.x_m": [-0.5e-3, 1.5e-3, 41]})
    scanner.send()
    before, after = scanner.frames()
    assert error_db(after[:, :31], before[:, 10:]) < -50


def test_a_change_never_falls_within_a_frame(device_lab):
    groups = stage("up", "upload", transmits_per_stream=1)
    scanner = Scanner(device_lab, [groups, *imaging(GRID)])
    scanner.send()
    assert scanner.producer.begin(1, index=0) == scanner.producer.publish(1) == "ok"
    scanner.set({"rf.acquisition.t0_s": 4e-7})
    assert scanner.producer.publish(3) == "ok"
    scanner.n_sent += 1
    scanner.send()
    old, split, new = scanner.frames()
    assert error_db(old, new) > -3
    assert min(error_db(split, old), error_db(split, new)) < -55


def test_a_storm_of_changes_leaves_every_frame_whole(device_lab):
    lab = device_lab
    source = SCAN.source(lab.folder, SCAN.rf(z=Z_M)) | {"loop": True, "rate_hz": 500}
    groups = stage("up", "upload", transmits_per_stream=1)
    view = stage("view", "tap", input="das", endpoint=lab.endpoint("ipc"))
    subscriber = lab.subscriber(view["endpoint"])
    remote = Remote(lab, [source, groups, *imaging(GRID), save(), view])
    depths = [0, 0.3e-3, 0.6e-3]
    for depth in itertools.islice(itertools.cycle(depths), 90):
        n_before = remote.row("out")["frames_out"]
        remote.set({"rf.acquisition.t0_s": 2 * depth / SCAN.c})
        remote.run.wait_until(lambda n=n_before: remote.row("out")["frames_out"] > n)
    _, header, each = receive(subscriber)
    remote.stop()
    saved = lab.saved("out.h5")
    images = saved["data"]
    kinds = {}
    for image in images:
        assert error_db(image, kinds.setdefault(brightest(image), image)) < -55
    assert sorted(kinds) == [(20, 20), (26, 20), (32, 20)]
    assert error_db(each.sum(0), images[header["sequence"]]) < -50


BAD = [
    ({"das.f_number": -1}, "f_number"),
    ({"das.f_number": "wide"}, "f_number"),
    ({"das.f_numbr": 1}, '"f_number"'),
    ({"dsa.f_number": 1}, '"das"'),
    ({"das.window": "kaiser"}, "hann"),
    ({"das.grid.x_m": [-1e-3, 1e-3, 42]}, "counts cannot change"),
    ({"das.grid.x_m": [0, 1]}, "x_m"),
    ({"das.f_number": 3, "rf.acquisition.sound_speed_m_per_s": 1.54}, "sound_speed_m_per_s"),
    ({"rf.acquisition.t0_s": 1e-3}, "no echo reaches"),
    ({"rf.dtype": "int16"}, "cannot change"),
    ({"rf.endpoint": "tcp://127.0.0.1:1"}, "cannot change"),
    ({"out.path": "other.h5"}, "cannot change"),
    ({"das.queue.depth": 9}, "cannot change"),
    ({"rf.paused": True}, "cannot pause"),
    ({"x" * 5000: 1}, "at most"),
    ([1], "an object"),
]


def test_a_bad_request_is_refused_and_the_run_goes_on(device_lab):
    scanner = Scanner(device_lab, imaging(GRID))
    scanner.send()
    for changes, part in BAD:
        assert part in scanner.refusal(set=changes)
    assert '"report"' in scanner.refusal(reprot=True)
    assert "one of" in scanner.refusal(get="das.f_number", report=True)
    assert "a key" in scanner.refusal(get=3)
    for parts in ([b"{"], [b""], [b"\xff\x00"], [b"{}", b"{}"], [b'{"get": "\xff"}']):
        scanner.socket.send_multipart(parts)
        assert json.loads(scanner.socket.recv().decode(errors="replace"))["ok"] is False
    assert scanner.value(get="das.f_number") == 0
    scanner.send()
    before, after = scanner.frames()
    assert error_db(after, before) < -55


def numbered(lab, n_frames=6, **keys):
    """A looping file whose frame n has its point in row 14 + 2 n."""
    frames = np.stack([SCAN.rf(z=Z_M + 1e-4 * (n - 3)) for n in range(n_frames)])
    return SCAN.source(lab.folder, frames) | {"loop": True, "rate_hz": 200} | keys


def test_pause_and_seek(device_lab):
    lab = device_lab
    view = stage("view", "tap", endpoint=lab.endpoint("ipc"))
    subscriber = lab.subscriber(view["endpoint"])
    remote = Remote(lab, [numbered(lab, rate_hz=1e-3), *imaging(GRID), save(), view])
    remote.run.wait_until(lambda: remote.row("rf")["frames_out"] == 1)
    remote.set({"rf.paused": True})
    f_numbers = itertools.count(1e-3, 1e-4)
    while not subscriber.poll(100):
        remote.set({"das.f_number": next(f_numbers)})

    n_sent = 1
    for position in (4, 1, 1, 5):
        remote.set({"rf.position": position})
        _, header, image = receive(subscriber)
        while header["sequence"] < n_sent:
            _, header, image = receive(subscriber)
        assert (header["sequence"], brightest(image)) == (n_sent, (14 + 2 * position, 20))
        assert remote.value(get="rf.position") == position
        n_sent += 1
    assert "0 to 5" in remote.refusal(set={"rf.position": 6})

    # The held frame is imaged again, for those who watch and for no file.
    remote.set({"das.grid.z_m": [Z_M - 0.5e-3, Z_M + 1.5e-3, 41]})
    _, header, image = receive(subscriber)
    assert (header["sequence"], brightest(image)) == (n_sent - 1, (14, 20))
    assert header["grid"]["z_m"][0] == pytest.approx(Z_M - 0.5e-3)
    assert remote.row("rf")["frames_out"] == n_sent

    remote.set({"rf.paused": False})
    _, header, image = receive(subscriber)
    assert (header["sequence"], brightest(image)) == (n_sent, (4, 20))
    rows = remote.stop()
    assert lab.saved("out.h5")["sequence"].tolist() == list(range(rows["rf"]["frames_out"]))


def test_a_paused_run_stops_when_told(lab):
    remote = Remote(lab, [numbered(lab), *imaging(GRID)])
    remote.set({"rf.paused": True})
    assert remote.value(get="rf.paused") is True
    remote.stop()


def test_the_list_of_controls(lab):
    stages = [numbered(lab), *imaging(GRID), stage("db", "log_compress"), save(enabled=False)]
    remote = Remote(lab, stages)
    controls = {row["key"]: row for row in remote.value(controls=True)}
    assert controls.keys() >= {
        *("rf.paused", "rf.position", "rf.acquisition.t0_s", "rf.acquisition.sound_speed_m_per_s"),
        *("das.f_number", "das.window", "das.grid.x_m", "db.range_db", "out.enabled"),
    }
    assert controls["rf.position"]["max"] == 5
    assert controls["das.grid.z_m"]["value"] == pytest.approx(GRID["z_m"])
    for key, row in controls.items():
        remote.set({key: row["value"]})
    remote.stop()
    assert not (lab.folder / "out.h5").exists()


@pytest.mark.unsanitized
def test_a_thousand_changes_take_no_more_memory_than_a_few(lab):
    remote = Remote(lab, [numbered(lab), *imaging(around(z=Z_M, count=64))])

    def change(n):
        for i in range(n):
            remote.set({"rf.acquisition.sound_speed_m_per_s": 1500 + i % 50})
        return remote.run.peak_bytes()

    # One set of tables is 35 legs x 4,096 pixels x 4 bytes or more.
    few = change(100)
    assert change(1000) - few < 100 * 35 * 4096 * 4
    remote.stop()


def test_clients_at_once_and_one_that_leaves_without_its_reply(lab):
    remote = Remote(lab, [numbered(lab), *imaging(GRID)])
    endpoint = remote.socket.last_endpoint.decode()
    remote.value(report=True)
    rude = lab.socket(zmq.REQ)
    rude.connect(endpoint)
    rude.send_json({"report": True})
    rude.close(linger=1000)
    replies = []

    def client(socket, f_number):
        socket.connect(endpoint)
        for _ in range(10):
            socket.send_json({"set": {"das.f_number": f_number}})
            replies.append(socket.recv_json()["ok"])

    threads = [threading.Thread(target=client, args=(lab.socket(zmq.REQ), n)) for n in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert replies == [True] * 30
    assert remote.value(get="das.f_number") in (1, 2, 3)
    remote.stop()


def test_a_simulation_seeks_too(lab):
    point = {"position_m": [0, 0, Z_M], "velocity_m_per_s": [0, 0, 1e-3]}
    keys = {"n_samples": SCAN.n_samples, "n_frames": 8, "rate_hz": 1e-3, "scatterers": [point]}
    source = stage("rf", "simulate", acquisition=SCAN.acquisition(frame_rate_hz=10), **keys)
    remote = Remote(lab, [source, *imaging(GRID), save()])
    for n_sent, position in enumerate([5, 2, None], 1):
        remote.run.wait_until(lambda n=n_sent: remote.row("rf")["frames_out"] == n)
        remote.set({"rf.paused": True} | ({"rf.position": position} if position else {}))
    remote.stop()
    saved = lab.saved("out.h5")
    assert saved["sequence"].tolist() == [0, 1, 2]
    assert [brightest(image)[0] for image in saved["data"]] == [20, 30, 24]
