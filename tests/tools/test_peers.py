"""The comparison's own logic, with stand-ins for the peers, which are not installed for tests."""

import dataclasses
import json
import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "tools" / "peers"))

import report
from search import PeerError, Row, Setting, best_of, reference_error_db
from workload import Workload

CARRIER_HZ, RATE_HZ, TONE_HZ, SPEED_M_PER_S, T0_S = 5e6, 20e6, 1e4, 1500.0, -1e-6


@pytest.fixture
def workload() -> Workload:
    """A slow tone under one plane wave. A sum is then the tone and carrier at the echo's time."""
    x_m, z_m = np.linspace(-2e-3, 2e-3, 10), np.linspace(5e-3, 9e-3, 7)
    element_x_m, steer_rad, gains = np.array([-1e-3, 0, 1e-3]), 0.2, np.array([1, 2, 3])
    x, z = (plane.reshape(-1, 1) for plane in np.meshgrid(x_m, z_m))
    way_m = x * np.sin(steer_rad) + z * np.cos(steer_rad) + np.hypot(x - element_x_m, z)
    image = np.exp(2j * np.pi * (CARRIER_HZ + TONE_HZ) * (way_m / SPEED_M_PER_S - T0_S)).sum(1)
    trace = np.exp(2j * np.pi * TONE_HZ * np.arange(400) / RATE_HZ)
    return Workload(
        iq=np.multiply.outer(gains, np.tile(trace, (1, 3, 1))).astype(np.complex64),
        images=np.outer(gains, image).astype(np.complex64),
        axes_m=(x_m, np.zeros(1), z_m),
        elements_m=np.outer(element_x_m, [1, 0, 0]),
        steer_rad=np.array([steer_rad]),
        sample_rate_hz=RATE_HZ,
        carrier_hz=CARRIER_HZ,
        sound_speed_m_per_s=SPEED_M_PER_S,
        t0_s=T0_S,
    )


def stand_in(
    w: Workload, name: str, seconds: float, error: float, most_pixels: int = 70
) -> Setting:
    pixels = w.middle_columns(most_pixels)
    images = w.images[w.checked_frames][:, pixels] * np.float32(1 + error)
    return Setting(name, pixels, lambda: seconds, lambda: images)


def test_the_fastest_setting_that_is_accurate_wins(workload: Workload) -> None:
    def refuse() -> float:
        raise RuntimeError("unsupported")

    slow = stand_in(workload, "slow", 3e-3, 0)
    row = best_of(
        workload,
        [
            slow,
            dataclasses.replace(slow, name="refuses", run=refuse),
            stand_in(workload, "coarse", 1e-3, 2e-3),
            stand_in(workload, "not a number", 1e-3, np.nan),
            stand_in(workload, "good", 2e-3, 1e-3),
        ],
    )
    assert row["setting"] == "good"
    assert row["kernel_ms"] == pytest.approx(2)
    assert row["error_db"] == pytest.approx(-60, abs=0.1)
    assert row["tried"]["refuses"] == {"refused": "unsupported"}


def test_a_part_of_the_image_is_scaled_to_the_whole(workload: Workload) -> None:
    row = best_of(workload, [stand_in(workload, "two columns", 1e-3, 0, most_pixels=20)])
    assert row["timed_share"] == pytest.approx(0.2)
    assert row["kernel_ms"] == pytest.approx(5)


def test_a_peer_that_is_never_accurate_fails(workload: Workload) -> None:
    with pytest.raises(PeerError, match="no setting meets"):
        best_of(workload, [stand_in(workload, "coarse", 1e-3, 1e-2)])


def test_images_that_disagree_fail(workload: Workload) -> None:
    right = stand_in(workload, "right", 1e-3, 0)
    workload.images[-1, 33] = 0
    with pytest.raises(PeerError, match="differs from sonopipe"):
        best_of(workload, [right])


def test_every_order_lists_each_pixel_once(workload: Workload) -> None:
    orders = [tuple(order) for order in workload.pixel_orders().values()]
    assert len(set(orders)) == 4
    assert all(sorted(order) == list(range(70)) for order in orders)


def test_the_table_compares_with_the_faster_peer() -> None:
    shared = {"hardware": "card", "workload": "disk", "setting": "plain", "error_db": -60}
    rows: list[Row] = [
        {**shared, "program": "sonopipe", "kernel_ms": 0.5},
        {**shared, "program": "one", "kernel_ms": 400},
        {**shared, "program": "two", "kernel_ms": 4},
        {"hardware": "card", "workload": "disk", "program": "three", "failed": "a fault"},
    ]
    ours, one, _, three = report.table(rows).splitlines()[2:]
    assert "| 0.500 | 8.00x |" in ours
    assert "| 400 | 0.0100x |" in one
    assert "failed" in three


def test_the_summary_has_the_mean_and_the_worst_job_first() -> None:
    rows: list[Row] = []
    for name, peer_ms in (("easy", 8), ("hard", 2)):
        shared = {"hardware": "card", "workload": name, "limit": "L2"}
        rows.append({**shared, "program": "sonopipe", "kernel_ms": 1, "job": f"a {name} job"})
        rows.append({**shared, "program": "peer", "kernel_ms": peer_ms})
    _, head, _, worst, _ = report.summary(rows).splitlines()
    assert "2 jobs is 4.00x" in head
    assert worst == "- 2.00x, `hard`: a hard job; limited by L2"


@pytest.mark.unsanitized
def test_a_job_of_the_sweep_reaches_the_peers_whole(cpu) -> None:
    """This one starts from RF on a curved probe. NumPy's sum of what is dumped gives its image."""
    words = ["--sweep", 1, "--seed", 1, "--json", "--dump", cpu.folder]
    (row,) = json.loads(cpu("bench", *words).stdout)
    assert "curved" in row["job"] and "RF" in row["job"] and row["error_db"] < -70
    job = Workload.load(cpu.folder, row["workload"])
    pixels = np.arange(job.images.shape[1])
    assert reference_error_db(job, pixels, job.images[job.checked_frames]) < -70
