"""The indications that sonopipe measure lists, against closed forms."""

import numpy as np
import pytest
from pytest import approx

from tests.physics import noise
from tests.support import stage
from tests.tools.test_measure import axes, gaussian, measure

PLANE = {"x_m": [-0.01, 0.01, 161], "z_m": [0.01, 0.03, 201]}
Z, X = axes(PLANE)


def saved(cpu, image, grid=PLANE, then=(), **keys):
    np.save(cpu.folder / "image.npy", image.astype("c8" if np.iscomplexobj(image) else "f4"))
    cpu.output([stage("image", "replay", path="image.npy", grid=grid, **keys), *then])
    return "out.h5"


def ellipse(x, z, length, width, angle=0.0):
    along = (X - x) * np.sin(angle) + (Z - z) * np.cos(angle)
    return gaussian((along, length), ((X - x) * np.cos(angle) - (Z - z) * np.sin(angle), width))


@pytest.mark.parametrize("drop", [3, 6, 12, 20])
def test_the_size_is_that_of_the_contour_at_the_chosen_drop(cpu, drop):
    name = saved(cpu, 50 * ellipse(1.03e-3, 0.02004, 4e-3, 1e-3, 0.5) + 0j)
    (found,) = measure(cpu, name, f"--drop={drop}")["indications"]
    scale = np.sqrt(drop / (20 * np.log10(2)))
    assert (found["x_m"], found["z_m"], found["envelope"]) == approx((1.03e-3, 0.02004, 50), 1e-3)
    assert (found["size_m"], found["angle_rad"]) == approx((4e-3 * scale, 0.5), rel=0.02)
    height = np.hypot(4e-3 * np.cos(0.5), 1e-3 * np.sin(0.5)) * scale
    assert found["z_range_m"] == approx([0.02004 - height / 2, 0.02004 + height / 2], abs=2e-5)
    assert (found["drop_db"], found["level_db"], found["is_cut"]) == (drop, 0, False)


def test_peaks_are_listed_by_strength_down_to_the_threshold_with_their_signal_to_noise(cpu):
    spots = [(5e-3, 0.015, 1000), (-4e-3, 0.025, 316.2), (0, 0.02, 50.12)]
    image = sum(a * ellipse(x, z, 1e-3, 1e-3) for x, z, a in spots) + noise(*X.shape) / np.sqrt(2)
    name = saved(cpu, image)
    assert len(measure(cpu, name)["indications"]) == 2
    rows = measure(cpu, name, "--threshold=80")["indications"]
    assert [row["level_db"] for row in rows] == approx([0, -10, -26], abs=0.5)
    assert [row["snr_db"] for row in rows] == approx([60, 50, 34], abs=0.7)
    (inside,) = measure(cpu, name, "--within=-0.002,0.002,0.018,0.022")["indications"]
    assert (inside["z_m"], inside["level_db"]) == approx((0.02, 0), abs=1e-4)
    stated = measure(cpu, name, "--point=0,0.02", "--region=noise=box:-0.01,0,0.01,0.015")
    assert [row["snr_db"] for row in stated["indications"]] == approx([34], abs=0.5)
    assert "sized at -6 dB" in cpu("measure", name).stdout


def test_noise_alone_has_none(cpu):
    name = saved(cpu, noise(*X.shape))
    assert measure(cpu, name)["indications"] == []
    assert "no indication" in cpu("measure", name, "--indications").stdout


def test_peaks_that_one_contour_holds_are_one_indication(cpu):
    name = saved(cpu, ellipse(0, 0.02, 1e-3, 1e-3) + 0.9 * ellipse(1.2e-3, 0.02, 1e-3, 1e-3))
    assert [row["x_size_m"] > 2e-3 for row in measure(cpu, name)["indications"]] == [True]
    assert len(measure(cpu, name, "--drop=0.5")["indications"]) == 2


def test_one_that_runs_off_the_grid_or_under_the_floor_says_so(cpu):
    name = saved(cpu, ellipse(0, 0.0297, 2e-3, 1e-3))
    assert measure(cpu, name)["indications"][0]["is_cut"]
    assert "cut off" in cpu("measure", name).stdout
    name = saved(cpu, ellipse(0, 0.02, 2e-3, 1e-3), then=[stage("db", "log_compress", range_db=10)])
    whole, cut = (measure(cpu, name, f"--drop={drop}")["indications"][0] for drop in (6, 12))
    assert (whole["size_m"], whole["is_cut"], whole["snr_db"]) == (approx(2e-3, 0.02), False, None)
    assert cut["is_cut"]


def test_a_signed_image_is_sized_lobe_by_lobe(cpu):
    lobes = [(0, 3e-3, 8), (-6e-3, 2e-3, -5)]
    image = sum(a * ellipse(x, 0.02, length, 1e-3) for x, length, a in lobes)
    image = np.where((X > 0.6e-3) & (X < 2e-3), -6 * ellipse(0.9e-3, 0.02, 1e-3, 1e-3), image)
    rows = measure(cpu, saved(cpu, image, quantity="signal"))["indications"]
    assert [row["sign"] for row in rows] == [1, -1, -1]
    assert [row["z_size_m"] for row in rows] == approx([3e-3, 1e-3, 2e-3], rel=0.02)
    assert rows[0]["x_size_m"] == approx(1e-3, rel=0.02)


def test_a_real_image_with_a_carrier_is_refused(cpu):
    name = saved(cpu, ellipse(0, 0.02, 1e-3, 1e-3) * np.cos(1e4 * Z), quantity="signal")
    assert "add demodulate" in cpu("measure", name, status=2).stderr


def test_a_volume_has_three_sizes(cpu):
    grid = {"x_m": [-2e-3, 2e-3, 41], "y_m": [-3e-3, 3e-3, 41], "z_m": [0.019, 0.021, 31]}
    z, y, x = axes(grid)
    name = saved(cpu, gaussian((x, 1e-3), (y, 2.5e-3), (z - 0.02, 6e-4)), grid)
    (found,) = measure(cpu, name)["indications"]
    sizes = [found[f"{axis}size_m"] for axis in ("", "x_", "y_", "z_")]
    assert sizes == approx([2.5e-3, 1e-3, 2.5e-3, 6e-4], rel=0.02)


def test_views_are_measured_together_or_alone(cpu):
    views = np.stack([0 * X, ellipse(0, 0.02, 2e-3, 1e-3), 0.5 * ellipse(0, 0.015, 3e-3, 1e-3)])
    name = saved(cpu, views, axes=["view", "z", "x"])
    rows = measure(cpu, name)["indications"]
    assert [(row["view"], round(row["level_db"])) for row in rows] == [("1", 0), ("2", -6)]
    (alone,) = measure(cpu, name, "--view=2")["indications"]
    assert (alone["size_m"], alone["level_db"]) == approx((3e-3, 0), abs=5e-5)
    for flag, words in [
        ("--view=T-T", 'no view "T-T"; the image has 0 1 2'),
        ("--view=0", "blank"),
        ("--drop=-6", "need a number above 0"),
        ("--within=0,1", "need X1,X2,Z1,Z2"),
        ("--within=1,2,1,2", "holds no pixel"),
    ]:
        assert words in cpu("measure", name, flag, status=2).stderr
