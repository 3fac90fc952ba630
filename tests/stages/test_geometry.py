"""Waves, probes and grids. Times and weights are read back from made-up traces."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.physics import Scan, around, error_db, noise, peak
from tests.support import imaging, stage

C, FS = 1540.0, 20e6
LINEAR = {"n_elements": 128, "pitch_m": 0.3e-3}
X = Scan().x
SIDE = (np.arange(12) - 5.5) * 0.6e-3
MATRIX = np.array([[x, y, 0] for y in SIDE for x in SIDE])


def in_plane(x, z):
    return np.stack(np.broadcast_arrays(x, 0.0, z), axis=-1).reshape(-1, 3)


def distance(a, b):
    return np.linalg.norm(np.subtract(a, b), axis=-1)


def terms(sono, transmits, points, probe=LINEAR, element=0, at=(X[0], 0, 0), **beamform):
    """Each point's arrival time and weight, for one transmit heard by one element, which is `at`.

    The trace's real part is 1 and its imaginary part its own time, so with no carrier a pixel is
    weight * (1 + j flight time).
    """
    scan = Scan(t0=-20e-6, n_samples=4000)
    trace = (1 + 1e4j * scan.time).astype(np.complex64)
    keys = {"probe": probe, "transmits": transmits, "channel_elements": [element]}
    source = scan.source(sono.folder, trace, demodulation_frequency_hz=0, **keys)
    grid = {"points_m": np.reshape(points, (-1, 3)).tolist()}
    pixels = sono.output([source, *imaging(grid, precision="float32", **beamform)[1:]])["data"][0]
    flight = 1e-4 * pixels.imag / np.where(pixels.real, pixels.real, np.nan)
    return flight - distance(grid["points_m"], at) / C, pixels.real


def arrivals(sono, transmits, points, **keys):
    return terms(sono, transmits, points, transmit_weights="none", **keys)[0]


def point(*source, **keys):
    return {"type": "point", "source_m": [source], **keys}


def delays(values):
    return {"type": "delays", "delays_s": [[None if np.isnan(v) else v for v in values]]}


FIELD = in_plane(*np.meshgrid(np.linspace(-0.015, 0.015, 7), np.linspace(0.004, 0.046, 9)))
NS = 1e-9


def test_a_source_behind_the_probe(sono):
    s = np.array([0.003, 0, -0.008])
    want = (distance(FIELD, s) - distance(s, 0)) / C
    assert arrivals(sono, point(*s), FIELD) == approx(want, abs=NS)
    first = (distance(in_plane(X, 0), s).min() - distance(s, 0)) / C
    assert arrivals(sono, point(*s, time_zero="first_firing"), FIELD) == approx(
        want - first, abs=NS
    )


def test_a_focus_is_spherical_inside_its_beam_and_has_no_jump_beside_it(sono):
    s = np.array([0, 0, 0.020])
    along, cos_half = FIELD[:, 2] - s[2], np.cos(np.arctan(X[-1] / s[2]))
    want = (s[2] + np.sign(along) * np.minimum(distance(FIELD, s), abs(along) / cos_half)) / C
    assert arrivals(sono, point(*s), FIELD) == approx(want, abs=NS)
    before, after = arrivals(sono, point(*s), in_plane(0.003, np.array([0.0199, 0.0201])))
    assert 0 < after - before < 0.2e-6


def test_swapping_x_and_y_transposes_a_matrix_probe_s_volume(sono):
    scan, axis = Scan(n_samples=300), [-0.003, 0.003, 9]
    grid = {"x_m": axis, "y_m": axis, "z_m": [0.004, 0.008, 21]}
    iq = noise(1, 12, 12, 300)

    def volume(traces, x, y):
        keys = {"probe": {"positions_m": MATRIX.tolist()}, "transmits": point(x, y, 0.006)}
        source = scan.source(
            sono.folder, traces.reshape(1, 144, 300), demodulation_frequency_hz=5e6, **keys
        )
        return sono.output([source, *imaging(grid, f_number=1.1, window="hann")])["data"][0]

    assert (
        error_db(volume(iq.swapaxes(1, 2), -4e-4, 1e-3).swapaxes(1, 2), volume(iq, 1e-3, -4e-4))
        < -52
    )


@pytest.mark.parametrize("jitter_s", [0, 4e-9], ids=["exact", "rounded"])
@pytest.mark.parametrize("kind", ["plane", "diverging", "focused"])
def test_delays_are_taken_for_the_wave_that_they_make(sono, kind, jitter_s):
    active = np.where((X > -0.012) & (X < 0.016), 0, np.nan)
    s = np.array([0.004, 0, 0.025 if kind == "focused" else -0.012])
    inside = in_plane(0.003, np.array([0.005, 0.015, 0.034, 0.045]))

    def travel(p):
        if kind == "plane":
            return p @ [np.sin(0.2), 0, np.cos(0.2)]
        return np.sign(p[:, 2] - s[2]) * distance(p, s)

    fired = travel(in_plane(X, 0)) / C + active
    lead = 1e-6 - np.nanmin(fired)
    fired += lead + jitter_s * np.random.default_rng(3).uniform(-1, 1, 128)
    assert arrivals(sono, delays(fired), inside) == approx(
        travel(inside) / C + lead, abs=NS + jitter_s
    )
    assert f"1 {kind}" in sono("check", "graph.json").stdout


@pytest.mark.parametrize("s", [(0.001, -0.002, 0.012), (-0.002, 0.001, -0.005)])
def test_delays_of_a_matrix_probe(sono, s):
    sign = -np.sign(s[2])
    fired = 20e-6 + sign * distance(MATRIX, s) / C
    p = np.array([[0.0005, -0.001, 0.004]])
    got = arrivals(sono, delays(fired), p, probe={"positions_m": MATRIX.tolist()}, at=MATRIX[0])
    assert got == approx(20e-6 + sign * distance(p, s) / C, abs=NS)


@pytest.mark.parametrize("n_active", [1, 128])
def test_delays_that_make_no_simple_wave_give_the_first_arrival(sono, n_active):
    fired = np.where(np.arange(128) < n_active, 1e-6 + 3e-4 * abs(X), np.nan)
    want = np.nanmin(fired + distance(FIELD[:, None], in_plane(X, 0)) / C, axis=1)
    assert terms(sono, delays(fired), FIELD)[0] == approx(want, abs=NS)


def test_a_walking_focus_weighs_its_own_beam_alone(sono):
    apodization = [(abs(X - 0.006) < 0.005).astype(int).tolist()]
    lit = in_plane(np.array([0.009, 0.006, 0.0063, 0.003]), np.array([0.003, 0.020, 0.020, 0.040]))
    dark = in_plane(np.array([-0.004, 0.009, 0.003, 0.018]), np.array([0.003, 0.020, 0.020, 0.040]))
    edge = in_plane(np.linspace(0.006, 0.009, 61), 0.020)
    weights = terms(sono, point(0.006, 0, 0.020, apodization=apodization), [*lit, *dark, *edge])[1]
    assert weights[:8] == approx([1] * 4 + [0] * 4, abs=1e-4)
    assert abs(np.diff(weights[8:])).max() < 0.1


def test_a_diverging_wave_and_half_a_plane_wave_weigh_what_they_reach(sono):
    across = in_plane(np.array([-0.032, -0.025, -0.005, 0.025, 0.032]), 0.020)
    assert terms(sono, point(0, 0, -0.050), across)[1] == approx([0, 1, 1, 1, 0], abs=1e-4)
    half = {"type": "plane", "steer_rad": [0], "apodization": [[1] * 64 + [0] * 64]}
    assert terms(sono, half, in_plane(np.array([-0.01, 0.01]), 0.020))[1] == approx(
        [1, 0], abs=1e-4
    )


def test_the_cone_lies_about_the_element_s_own_normal(sono):
    normal = np.array([0.5, 0, np.sqrt(0.75)])
    probe = {"positions_m": [[0, 0, 0]], "normals": [normal.tolist()]}
    weights = terms(sono, {"type": "none"}, [0.03 * normal, [0, 0, 0.03]], probe, f_number=1.5)[1]
    assert weights == approx([1, 0], abs=1e-4)


def test_a_curved_probe_s_elements_lie_on_its_arc(sono):
    angle = -63.5 * 0.3e-3 / 0.040
    normal = np.array([np.sin(angle), 0, np.cos(angle)])
    at = 0.040 * normal - [0, 0, 0.040]
    points = [at + 0.02 * normal, at + [0, 0, 0.02]]
    probe = LINEAR | {"radius_m": 0.040}
    times, weights = terms(sono, {"type": "none"}, points, probe, at=at, f_number=1.5)
    assert times[0] == approx(0, abs=NS) and weights == approx([1, 0], abs=1e-4)


def pulse(t, fc=5e6):
    return (np.exp(-0.5 * (t * fc / 0.625) ** 2) * np.cos(2 * np.pi * fc * t)).astype(np.float32)


def test_photoacoustic_data_travels_one_way(sono):
    scan = Scan(c=1470, n_samples=600)
    flight = np.hypot(X, 0.030) / 1470
    assert flight.min() == approx(20.41e-6, abs=0.005e-6)
    source = scan.source(
        sono.folder, pulse(scan.time - flight[:, None]), transmits={"type": "none"}
    )
    assert peak(sono.output([source, *imaging(around())]))[:2] == approx((0, 30), abs=0.05)
    by_default = [
        source,
        stage("iq", "demodulate"),
        stage("das", "beamform"),
        stage("sum", "accumulate"),
    ]
    assert peak(sono.output(by_default))[:2] == approx((0, 30), abs=0.06)


def default_image(sono, source):
    """What `sonopipe replay` makes of a raw file."""
    keys = ("dtype", "shape", "acquisition")
    sets = [word for key in keys for word in ("--set", f"rf.{key}={json.dumps(source[key])}")]
    sono("replay", "rf.bin", "-o", "sum.h5", *sets)
    return sono.saved("sum.h5")


@pytest.mark.parametrize("kind", ["elements", "diverging", "focused"])
def test_a_phased_array_sees_a_point_at_40_degrees_by_default(sono, kind):
    scan = Scan(64, pitch=0.15e-3, n_samples=1800, angles=None)
    way = np.array([np.sin(np.radians(40)), 0, np.cos(np.radians(40))])
    target, elements = 0.060 * way, in_plane(scan.x, 0)
    transmits, there = {
        "elements": (
            {"type": "single_element", "elements": [0, 63]},
            distance(elements[[0, 63]], target),
        ),
        "diverging": (point(0, 0, -0.004), distance([target], [0, 0, -0.004]) - 0.004),
        "focused": (point(*0.045 * way), np.array([0.060])),
    }[kind]
    rf = pulse(scan.time - (there[:, None, None] + distance(elements, target)[:, None]) / C)
    x, z, value = peak(default_image(sono, scan.source(sono.folder, rf, transmits=transmits)))
    assert np.hypot(x, z) == approx(60, abs=0.1) and np.degrees(np.arctan2(x, z)) == approx(
        40, abs=0.5
    )
    assert abs(value) > 0.8 * len(there) * 64


def test_a_ring_images_its_inside_by_default(sono):
    angle = np.arange(48) * 2 * np.pi / 48
    elements, target = 0.010 * in_plane(np.sin(angle), np.cos(angle)), [0.003, 0, -0.002]
    scan, leg = Scan(48, angles=None, n_samples=600), distance(elements, target) / C
    rf = pulse(scan.time - np.add.outer(leg, leg)[..., None])
    source = scan.source(sono.folder, rf, probe={"positions_m": elements.tolist()})
    saved = default_image(sono, source)
    assert peak(saved)[:2] == approx((3, -2), abs=0.04) and saved["z_m"][0] == approx(-0.010)
    stages = [source, *imaging(around(z=0), f_number=1)]
    assert "probe.normals: missing" in sono.run(stages, status=2).stderr


def test_a_walking_aperture_scan_shows_every_point_at_a_like_level(sono):
    """Each line's echoes are summed over its sending elements, so the beam is a real one."""
    scan = Scan(64, n_samples=900)
    lines = np.arange(8, 56)
    targets = in_plane(
        np.array([-0.002, 0.00015, 0.0, 0.003]), np.array([0.008, 0.015, 0.022, 0.028])
    )
    back = distance(targets[:, None], in_plane(scan.x, 0)) / C
    fired = np.full((len(lines), 64), np.nan)
    rf = np.zeros((len(lines), 64, 900), np.float32)
    for t, line in enumerate(lines):
        sending = np.flatnonzero(abs(np.arange(64) - line) <= 8)
        path = np.hypot(scan.x[sending] - scan.x[line], 0.015)
        fired[t, sending] = (path.max() - path) / C
        for leg in back:
            flight = np.add.outer(fired[t, sending] + leg[sending], leg)
            rf[t] += pulse(scan.time - flight[..., None]).sum(axis=0)
    transmits = {"type": "delays", "delays_s": np.where(np.isnan(fired), None, fired).tolist()}
    source = scan.source(sono.folder, rf, transmits=transmits)
    saved = sono.output(
        [source, *imaging({"x_m": [-0.005, 0.005, 201], "z_m": [0.005, 0.030, 501]})]
    )
    levels = []
    for x, _, z in targets:
        found = peak(saved, abs(saved["z_m"][:, None] - z) < 0.003)
        assert found[:2] == approx((1e3 * x, 1e3 * z), abs=0.308 / 4)
        levels.append(abs(found[2]))
    assert 20 * np.log10(max(levels) / min(levels)) < 8


SMALL = Scan(13, fs=7e6, t0=2.03e-6, n_samples=150, angles=None)
GRID = {"x_m": [-0.004, 0.004, 37], "z_m": [0.006, 0.012, 29]}


@pytest.mark.parametrize("group", [4, 13])
def test_a_receive_aperture_that_moves(sono, group):
    full = noise(13, 13, 150)
    channels = [[(t + k) % 13 for k in (3, 0, 1, 7)] + [None] for t in range(13)]
    heard = np.zeros((13, 13, 1, 1))
    iq = 1e3 * noise(13, 5, 150, seed=2)
    for t, row in enumerate(channels):
        iq[t, :4], heard[t, row[:4]] = full[t, row[:4]], 1
    source = SMALL.source(sono.folder, iq, demodulation_frequency_hz=5e6, channel_elements=channels)
    got = sono.output([source, stage("up", "upload", transmits_per_stream=group), *imaging(GRID)])
    assert error_db(got["data"][0], SMALL.beamform(full, GRID, weights=heard).sum(axis=0)) < -55


def test_dead_elements_are_left_out(sono):
    iq, alive = noise(13, 13, 150), np.isin(np.arange(13), [2, 9], invert=True)
    want = SMALL.beamform(iq * np.outer(alive, alive)[..., None], GRID).sum(axis=0)
    iq[:, ~alive] *= 1e6
    source = SMALL.source(sono.folder, iq, demodulation_frequency_hz=5e6)
    source["acquisition"]["probe"]["dead_elements"] = [2, 9]
    assert error_db(sono.output([source, *imaging(GRID)])["data"][0], want) < -55


def test_any_list_of_pairs(sono):
    iq = noise(13, 13, 150)
    heard = np.random.default_rng(4).random((13, 13)) < 0.3
    pairs = np.argwhere(heard)[::-1]
    traces = iq[None, pairs[:, 0], pairs[:, 1]]
    source = SMALL.source(sono.folder, traces, demodulation_frequency_hz=5e6, pairs=pairs.tolist())
    want = SMALL.beamform(iq * heard[..., None], GRID).sum(axis=0)
    assert error_db(sono.output([source, *imaging(GRID)])["data"][0], want) < -55


def test_a_sector_grid(sono):
    scan = Scan(32, angles=None)
    source = scan.source(sono.folder, scan.rf(0.032 * np.sin(0.3), 0.032 * np.cos(0.3) - 0.002))
    grid = {"r_m": [0.030, 0.034, 81], "angle_rad": [0.1, 0.4, 61], "apex_m": [0, 0, -0.002]}
    image = abs(sono.output([source, *imaging(grid)])["data"][0])
    assert image.shape == (81, 61) and np.unravel_index(image.argmax(), image.shape) == (40, 40)


@pytest.mark.parametrize("n_points", [1, 3, 700])
@pytest.mark.parametrize(
    ("summed", "real", "group"), [(1, 0, 13), (1, 1, 4), (0, 0, 4), (0, 1, 13)]
)
def test_a_list_of_points_keeps_its_order(sono, n_points, summed, real, group):
    iq = noise(3, 13, 13, 150)
    data = iq.real.copy() if real else iq
    keys = {"center_frequency_hz": 2e6} if real else {"demodulation_frequency_hz": 5e6}
    picked = np.random.default_rng(5).choice(37 * 29, n_points)
    points = in_plane(*np.meshgrid(np.linspace(*GRID["x_m"]), np.linspace(*GRID["z_m"])))[picked]
    stages = [
        SMALL.source(sono.folder, data, **keys),
        stage("up", "upload", transmits_per_stream=group),
    ]
    got = sono.output(stages + imaging({"points_m": points.tolist()})[1 : 2 + summed])["data"]
    want = SMALL.beamform(data, GRID, mixer=0 if real else None).reshape(3, 13, -1)[..., picked]
    assert error_db(got, want.sum(axis=1) if summed else want) < (-55 if n_points > 3 else -48)


@pytest.mark.parametrize(
    ("keys", "part"),
    [
        ({"transmits": {"type": "point"}}, "source_m: missing"),
        ({"transmits": point(0, 0, 30)}, "source_m: need a number from -5 to 5, got 30"),
        ({"transmits": point(0, 0, 0.03, steer_rad=[0])}, 'steer_rad: is not for type "point"'),
        ({"transmits": delays([0.0] * 7)}, "delays_s: a row has 7 values"),
        ({"transmits": delays([0.5] * 8)}, "delays_s: need a number"),
        ({"transmits": delays([np.nan] * 8)}, "transmit 0 is silent"),
        ({"channel_elements": [0, 1, 2]}, "lists 3 channels, but a frame has 8"),
        ({"channel_elements": [8] * 8}, "channel_elements: need a whole number from 0 to 7"),
        ({"channel_elements": [1] * 8}, "element 1 is listed twice"),
        ({"channel_elements": [None] * 8}, "no trace is left"),
        ({"probe": {"positions_m": in_plane(0.3 * np.arange(8), 0).tolist()}}, "not in metres"),
        ({"probe": {"n_elements": 8, "pitch_m": 3e-4, "radius_m": 0}}, "radius_m: is too small"),
        ({"probe": {"n_elements": 8, "pitch_m": 3e-4, "radius_m": 50}}, "radius_m: need a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_geometry(cpu, keys, part):
    scan = Scan(8)
    assert (
        part
        in cpu.run(
            [scan.source(cpu.folder, scan.rf(), **keys), *imaging(around())], status=2
        ).stderr
    )


@pytest.mark.parametrize(
    ("grid", "part"),
    [
        ({"r_m": [0.01, 0.03, 9], "angle_rad": [-45, 45, 9]}, "grid.angle_rad: need a number"),
        ({"r_m": [0.01, 0.03, 9]}, "grid.angle_rad: missing"),
        ({"r_m": [0.01, 0.03, 9], "x_m": [0, 0, 1]}, "two kinds"),
        ({"points_m": []}, "lists no point"),
        ({"points_m": [[0, 0.03]]}, "a list of 3 numbers"),
    ],
)
def test_bad_grids(cpu, grid, part):
    scan = Scan(8)
    assert part in cpu.run([scan.source(cpu.folder, scan.rf()), *imaging(grid)], status=2).stderr
