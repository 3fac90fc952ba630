"""Bubbles from a live ring, through a lost frame, a live change and a producer's restart."""

import numpy as np

from tests.live.lab import acquire, save
from tests.live.remote import Remote
from tests.physics import Scan
from tests.support import imaging, stage

SCAN = Scan(n_elements=32, n_samples=400, angles=[0.0])
Z_M = 0.010


def test_the_map_grows_and_no_track_spans_a_break(device_lab):
    lab, endpoint = device_lab, device_lab.endpoint("shm")
    frames = np.stack([SCAN.rf(z=Z_M + 5e-6 * k) for k in range(64)]).astype(np.float32)
    frames += (
        np.random.default_rng(0).normal(0, 0.03 * frames.max(), frames.shape).astype(np.float32)
    )
    stages = [
        acquire(endpoint, frames, acquisition=SCAN.acquisition(frame_rate_hz=1000)),
        *imaging({"x_m": [-0.004, 0.004, 53], "z_m": [Z_M - 0.003, Z_M + 0.003, 41]}),
        stage("ensemble", "ensemble", n_frames=8),
        stage("bubbles", "localize"),
        stage("tracks", "track"),
        stage("map", "density"),
        stage("png", "image", path="map.png"),
        save("maps", input="map"),
        save("rows", input="tracks"),
    ]
    remote = Remote(lab, stages)
    producer = lab.producer(endpoint, frames)
    producer.send(*range(16))
    remote.run.wait_for_frames(2, "maps.h5")
    remote.set({"bubbles.threshold_db": 15})
    producer.send(*range(16, 26), *range(27, 48))
    remote.run.wait_for_frames(5, "maps.h5")
    producer.kill()
    again = lab.producer(endpoint, frames)
    again.send(*range(16))
    again.end()
    report = remote.run.finish()

    rows = lab.saved("rows.h5")["data"]
    numbers = list(dict.fromkeys(rows["track"]))
    sequences = [rows["sequence"][rows["track"] == number].tolist() for number in numbers]
    assert sequences == [list(range(24)), list(range(32, 48)), list(range(16))]
    assert report["tracks"]["breaks"] == 2
    assert lab.saved("maps.h5")["data"].sum(axis=(1, 2)).tolist() == list(range(8, 57, 8))
    assert (lab.folder / "map.png").exists()
