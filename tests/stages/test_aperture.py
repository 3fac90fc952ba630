"""The default aperture, and windows at the ends of a probe."""

import json

import numpy as np
import pytest
from pytest import approx

from tests import snell
from tests.physics import Scan, error_db, noise
from tests.stages.test_geometry import MATRIX, default_image, delays, in_plane, point
from tests.support import imaging, stage

SCAN = Scan(24, n_samples=300)
GRID = {"x_m": [-0.004, 0.004, 17], "z_m": [0.002, 0.009, 15]}
PHASED = {"n_elements": 24, "pitch_m": 0.19e-3}
WITHOUT_NORMALS = {"positions_m": in_plane(SCAN.x, 30 * SCAN.x**2).tolist()}


@pytest.mark.parametrize(
    ("acquisition", "given", "meant"),
    [
        ({}, {}, (1.5, "tukey")),
        ({}, {"f_number": "auto", "window": "auto"}, (1.5, "tukey")),
        ({}, {"f_number": 0}, (0, "rect")),
        ({}, {"f_number": 1}, (1, "tukey")),
        ({}, {"window": "hann"}, (1.5, "hann")),
        ({"transmits": point(0, 0, 0.006)}, {}, (1.5, "tukey")),
        ({"transmits": point(0, 0, -0.006)}, {}, (0, "rect")),
        ({"transmits": delays(np.hypot(SCAN.x, 0.006) / 1540 - 3.9e-6)}, {}, (0, "rect")),
        ({"transmits": {"type": "single_element", "elements": [3]}}, {}, (0, "rect")),
        ({"transmits": {"type": "single_element", "elements": [3]}}, {"f_number": 1}, (1, "rect")),
        ({"transmits": {"type": "none"}}, {}, (0, "rect")),
        ({"probe": PHASED}, {}, (0, "rect")),
        ({"probe": PHASED}, {"window": "hann"}, (0, "hann")),
        ({"probe": WITHOUT_NORMALS}, {}, (0, "rect")),
    ],
)
def test_what_auto_means(cpu, acquisition, given, meant):
    source = SCAN.source(
        cpu.folder, noise(1, 24, 300), demodulation_frequency_hz=5e6, **acquisition
    )
    want = cpu.output([source, *imaging(GRID, f_number=meant[0], window=meant[1])])["data"]
    stages = [source, stage("das", "beamform", grid=GRID, **given), stage("sum", "accumulate")]
    assert error_db(cpu.output(stages)["data"], want) < -100
    plan = cpu("check", "graph.json").stdout
    assert f"f_number {meant[0]}" in plan and f"window {meant[1]}" in plan


def test_the_command_and_a_config_have_the_same_defaults(sono):
    source = SCAN.source(sono.folder, SCAN.rf(0.001, 0.005))
    got = default_image(sono, source)
    stages = [stage("iq", "demodulate"), stage("das", "beamform"), stage("sum", "accumulate")]
    assert error_db(sono.output([source, *stages])["data"], got["data"]) < -50
    column, row = np.argmin(abs(got["x_m"] - 0.001)), np.argmin(abs(got["z_m"] - 0.005))
    heard = SCAN.window(0.001, 0.005, 1.5, "tukey").sum()
    assert abs(got["data"][0, row, column]) == approx(heard, rel=0.05)


def test_the_schema_allows_auto(cpu):
    keys = json.loads(cpu("stages", "beamform", "--schema").stdout)["properties"]
    assert keys["f_number"]["default"] == keys["window"]["default"] == "auto"
    assert keys["f_number"]["type"] == ["number", "string"]


@pytest.mark.parametrize("x", [-0.018, 0.018])
def test_side_lobes_stay_low_under_the_probe_s_end(sono, x):
    scan = Scan()
    source = scan.source(sono.folder, scan.rf(x))
    points = in_plane(x + np.r_[0, np.linspace(3e-3, 6e-3, 31), -np.linspace(3e-3, 6e-3, 31)], 0.03)
    stages = imaging({"points_m": points.tolist()}, f_number=1.5, window="hann")
    image = abs(sono.output([source, *stages])["data"][0])
    assert 20 * np.log10(image[1:].max() / image[0]) < -40


def element_weights(sono, n, pixel, acquisition, **keys):
    """In each transmit one channel hears ones, so its image is that channel's weight."""
    traces = np.repeat(np.eye(n, dtype=np.complex64)[..., None], 500, axis=-1)
    acquisition = acquisition | {"transmits": {"type": "none"}, "demodulation_frequency_hz": 0}
    source = Scan(n).source(sono.folder, traces, **acquisition)
    stages = imaging({"points_m": [list(pixel)]}, window="hann", precision="float32", **keys)
    return sono.output([source, stages[1]])["data"].real.ravel()


def hann(u):
    return np.cos(np.pi / 2 * np.clip(u, -1, 1)) ** 2


@pytest.mark.parametrize("f_number", [0, 0.5])
def test_a_window_spans_the_elements_that_are_connected(sono, f_number):
    keys = {"probe": Scan(64).acquisition()["probe"], "channel_elements": list(range(20, 39))}
    got = element_weights(sono, 19, [0, 0, 0.020], keys, f_number=f_number)
    assert got == approx(np.hanning(21)[1:-1], abs=1e-4)


@pytest.mark.parametrize("radius", [0.040, -0.100])
def test_a_window_spans_a_curved_probe(sono, radius):
    """The tangent of the angle at which an element sees the pixel gives its place in the window."""
    angles = np.append(Scan(64).x, 32.5 * 0.3e-3) / radius
    normals = in_plane(np.sin(angles), np.cos(angles))
    elements = radius * (normals - [0, 0, 1])
    pixel = elements[-6] + 0.030 * normals[-6]
    ways = pixel - elements
    u = np.cross(ways, normals)[:, 1] / np.sum(ways * normals, axis=1) * 2 * 3
    probe = {"n_elements": 64, "pitch_m": 0.3e-3, "radius_m": radius}
    got = element_weights(sono, 64, pixel, {"probe": probe}, f_number=3)
    assert got == approx(hann((2 * u[:-1] + 1 - u[-1]) / (u[-1] + 1)), abs=0.02)


def test_a_window_spans_a_matrix_both_ways(sono):
    side, pixel = np.unique(MATRIX[:, 0]), [0.003, -0.002, 0.006]
    got = element_weights(sono, 144, pixel, {"probe": {"positions_m": MATRIX.tolist()}}, f_number=1)
    low = np.maximum(np.subtract(pixel[:2], 0.003), side[0] - 0.6e-3)
    high = np.minimum(np.add(pixel[:2], 0.003), side[-1] + 0.6e-3)
    u = np.linalg.norm((2 * MATRIX[:, :2] - low - high) / (high - low), axis=1)
    assert got == approx(hann(u), abs=1e-4)


def test_a_window_through_layers_spans_the_rays_that_exist(sono):
    scan, media = Scan(48), snell.layers([1480, 5900], 0.005)
    got = element_weights(sono, 48, [0.006, 0, 0.010], {}, f_number=4, layers=media)
    x = np.append(scan.x, scan.x[-1] + scan.pitch)
    u = np.sign(x - 0.006) * 8 * np.tan(snell.level(media, x - 0.006, 0.010)[1])
    assert got == approx(hann((2 * u[:-1] + 1 - u[-1]) / (u[-1] + 1)), abs=0.05)
