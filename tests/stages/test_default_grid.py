"""The grid that beamform chooses, whole or in part."""

import numpy as np
import pytest
from pytest import approx

import sonopipe
from tests import snell
from tests.bindings import python_support  # noqa: F401 (it finds the library)
from tests.physics import Scan, peak
from tests.stages.test_geometry import (
    MATRIX,
    default_image,
    delays,
    distance,
    in_plane,
    point,
    pulse,
)
from tests.support import stage

pytestmark = pytest.mark.unsanitized
C = 1540.0
SCAN = Scan(64, n_samples=1300)
DEPTH = 1299 / 20e6 * C / 2


def chosen(scan=SCAN, beamform=None, **acquisition):
    """The grid in force, without imaging it."""
    source = stage("rf", "simulate", acquisition=scan.acquisition(**acquisition))
    source |= {"n_samples": scan.n_samples, "scatterers": []}
    config = {"stages": [source, stage("das", "beamform", **beamform or {})]}
    with sonopipe.Pipeline(config, device="cpu") as pipeline:
        grid = pipeline.describe()["grid"]
        assert pipeline.get("das.grid") == grid
    return grid


def test_a_diverging_wave_shows_a_point_beside_the_probe(sono):
    target, source = np.array([0.016, 0, 0.040]), [0, 0, -0.010]
    flight = distance(target, source) - 0.010 + distance(in_plane(SCAN.x, 0), target)
    rf = pulse(SCAN.time - flight[:, None] / C)
    saved = default_image(sono, SCAN.source(sono.folder, rf, transmits=point(*source)))
    assert peak(saved)[:2] == approx((16, 40), abs=0.15)


@pytest.mark.parametrize("origin_m", [0, 0.03])
def test_a_convex_probe_given_by_its_positions_is_covered_to_its_sides(origin_m):
    radius, angles = 0.03, np.linspace(-0.5, 0.5, 64)
    positions = in_plane(radius * np.sin(angles), radius * (np.cos(angles) - 1) + origin_m)
    probe = {"positions_m": positions.tolist()}
    grid = chosen(probe=probe, transmits={"type": "single_element"})
    side = (radius + DEPTH) * np.sin(0.5)
    assert grid["x_m"][:2] == approx([-side, side], abs=1e-4)


@pytest.mark.parametrize("tilt", [0.3, -0.7, 1.2])
@pytest.mark.parametrize("n_rows", [1, 8])
def test_a_tilted_probe_given_by_its_positions_is_covered_in_front(tilt, n_rows):
    along, normal = np.array([[np.cos(tilt), 0, -np.sin(tilt)], [np.sin(tilt), 0, np.cos(tilt)]])
    row = np.arange(64 // n_rows)[:, None] * 3e-4 * along
    positions = np.concatenate([row + np.array([0, 3e-4 * y, 0]) for y in range(n_rows)])
    grid = chosen(probe={"positions_m": positions.tolist()}, transmits={"type": "single_element"})
    seen = np.concatenate([positions, positions + DEPTH * normal])
    for axis, key in [(0, "x_m"), (2, "z_m")]:
        assert grid[key][:2] == approx([seen[:, axis].min(), seen[:, axis].max()], abs=1e-3)


def test_a_tilted_probes_delays_steer_from_its_own_normal():
    tilt, steer, along = 0.4, 0.3, np.arange(64) * 3e-4
    probe = {"positions_m": in_plane(along * np.cos(tilt), -along * np.sin(tilt)).tolist()}
    transmits = {"type": "delays", "delays_s": [(along * np.sin(steer) / C).tolist()]}
    side = along[-1] * np.cos(tilt) + DEPTH * np.sin(tilt + steer)
    assert chosen(probe=probe, transmits=transmits)["x_m"][1] == approx(side, abs=2e-3)


def test_a_probe_along_y_gets_a_plane():
    probe = {"positions_m": [[0, y, 0] for y in np.linspace(-0.005, 0.005, 64)]}
    grid = chosen(probe=probe, transmits={"type": "single_element"})
    assert grid["x_m"] == [0, 0, 1] and grid["y_m"][1] > 0.005


@pytest.mark.parametrize("seed", range(12))
def test_it_ends_where_the_outermost_rays_do(seed):
    rng = np.random.default_rng(seed)
    radius = [np.inf, rng.uniform(0.03, 0.06)][seed % 2]
    facing = SCAN.x / radius
    elements = in_plane(SCAN.x, 0)
    probe = {"n_elements": 64, "pitch_m": SCAN.pitch}
    if seed % 2:
        elements = radius * in_plane(np.sin(facing), np.cos(facing) - 1)
        probe["radius_m"] = radius
    steer, source = rng.uniform(-0.4, 0.4), in_plane(rng.uniform(-4e-3, 4e-3), 0.025)[0]
    ways = elements - source * [1, 1, -1]
    transmits, angles = [
        ({"type": "plane", "steer_rad": steer}, steer + 0 * facing),
        (point(*source * [1, 1, -1]), np.arctan2(ways[:, 0], ways[:, 2])),
        (point(*source), np.arctan2(*(source - elements)[:, ::2].T)),
        (delays(SCAN.x * np.sin(steer) / C), steer + facing),
    ][seed // 2 % 4]
    ends = elements[:, 0] + DEPTH * np.sin([angles, facing])
    grid = chosen(probe=probe, transmits=transmits)
    assert grid["x_m"][:2] == approx([ends.min(), ends.max()], abs=1e-3)
    assert np.ptp(grid["x_m"][:2]) / (grid["x_m"][2] - 1) <= 0.154e-3


def test_a_source_on_the_probe_is_followed_to_60_degrees():
    grid = chosen(transmits=point(0, 0, 0))
    assert grid["x_m"][1] == approx(SCAN.x[-1] + DEPTH * np.sin(np.pi / 3), abs=1e-4)
    assert "y_m" not in grid


def test_it_follows_a_beam_that_layers_turn_aside():
    steer, media = 0.2, snell.layers([1540, 5900], 0.030)
    grid = chosen(beamform={"layers": media}, transmits={"type": "plane", "steer_rad": steer})
    left_s = DEPTH / C - 0.030 / np.cos(steer) / C
    end = SCAN.x[-1] + 0.030 * np.tan(steer) + left_s * 5900 * np.sin(steer) * 5900 / C
    assert grid["x_m"][:2] == approx([SCAN.x[0], end], abs=1e-4)


def test_it_follows_the_elements_through_a_wedge():
    tilt = np.radians(20)
    probe = {
        "positions_m": in_plane(SCAN.x * np.cos(tilt), -SCAN.x * np.sin(tilt)).tolist(),
        "normals": [[np.sin(tilt), 0, np.cos(tilt)]] * 64,
    }
    media = snell.layers([2330, 5900], 0.010)
    grid = chosen(beamform={"layers": media}, probe=probe, transmits={"type": "single_element"})
    path = (0.010 - SCAN.x[-1] * np.sin(tilt)) / np.cos(tilt)
    beyond = (DEPTH / C - path / 2330) * 5900 * np.sin(tilt) * 5900 / 2330
    assert grid["x_m"][1] >= SCAN.x[0] * np.cos(tilt) + path * np.sin(tilt) + beyond


def test_a_volume_of_diverging_waves_has_coarser_columns():
    probe = {"positions_m": MATRIX.tolist()}
    grid = chosen(Scan(n_samples=1100), probe=probe, transmits=point(0, 0, -0.003))
    x_m, y_m, z_m = (np.linspace(*grid[key][:2], grid[key][2]) for key in ("x_m", "y_m", "z_m"))
    assert x_m[-1] == approx(y_m[-1]) and x_m[-1] > 0.7 * z_m[-1] * 0.7
    assert z_m[1] - z_m[0] <= 0.154e-3 < x_m[1] - x_m[0] <= 0.308e-3


@pytest.mark.parametrize(
    "probe", [{"n_elements": 64, "pitch_m": 3e-4}, {"positions_m": MATRIX.tolist()}]
)
@pytest.mark.parametrize("keys", [[], ["x_m"], ["y_m"], ["z_m"], ["x_m", "y_m"], ["y_m", "z_m"]])
def test_the_axes_that_are_left_out_are_the_default_s(probe, keys):
    given = {key: [0.002, 0.012, 41] for key in keys}
    assert chosen(beamform={"grid": given}, probe=probe) == chosen(probe=probe) | given


def test_x_and_z_alone_are_a_plane():
    given = {"x_m": [0, 0.001, 3], "z_m": [0.002, 0.003, 7]}
    assert chosen(beamform={"grid": given}, probe={"positions_m": MATRIX.tolist()}) == given


def test_a_live_change_keeps_the_axes_that_were_chosen():
    rf = SCAN.rf(0.002, 0.020)
    with sonopipe.Pipeline({"stages": [stage("rf", "push", acquisition=SCAN.acquisition())]}) as p:
        p.add_imaging(rf, grid={"x_m": [0, 0.004, 5]})
        before = abs(p.process(rf))
        p.set("rf.acquisition.sound_speed_m_per_s", 1400)
        after = abs(p.process(rf))
    assert after.shape == before.shape and before.shape[1] == 5
    assert after[:, 2].argmax() == approx(before[:, 2].argmax() * 1400 / C, rel=0.02)
