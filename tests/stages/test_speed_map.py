"""Flight times through a sound-speed map, against Snell's law and other exact solutions."""

import numpy as np
import pytest

from tests import snell
from tests.physics import Scan, around, error_db, peak
from tests.support import imaging, stage

PERIOD_S = 1 / Scan.fc


def axis(values):
    return [float(values[0]), float(values[-1]), len(values)]


def saved_map(sono, speeds, **axes):
    np.save(sono.folder / "map.npy", speeds)
    return {"path": "map.npy"} | {f"{name}_m": axis(values) for name, values in axes.items()}


def layered_map(sono, speeds, bottoms, step, half=0.012, depth=0.024):
    """Each interface lies half way between two rows."""
    x, z = np.arange(-half, half + step / 2, step), np.arange(step / 2, depth, step)
    column = np.array(speeds, float)[np.searchsorted(bottoms, z)]
    return saved_map(sono, np.tile(column[:, None], len(x)), x=x, z=z)


def scattered(n, low, high, seed=1):
    return np.random.default_rng(seed).uniform(low, high, (n, 3))


@pytest.mark.parametrize(
    ("speeds", "bottoms", "step"),
    [
        ([1480, 1540], [0.01], 2e-4),
        ([1450, 1600, 1540], [0.005, 0.012], 1e-3),
        ([1480, 5900], [0.01], 2.5e-4),
        ([2330, 5900], [0.006], 5e-4),
        ([5900, 1480], [0.008], 1e-4),
        ([1540, 3000, 1540], [0.003, 0.008], 5e-4),
        ([1540, 3000, 1540], [0.003, 0.008], 1e-5),
    ],
)
def test_legs_follow_snells_law(sono, speeds, bottoms, step):
    points = scattered(400, [-0.011, 0, bottoms[-1]], [0.011, 0, 0.023])
    medium = layered_map(sono, speeds, bottoms, step)
    times, weights = snell.terms(sono, points, (-0.00437, 0, 0), sound_speed_map=medium)
    want, _ = snell.level(snell.layers(speeds, *bottoms), points[:, 0] + 0.00437, points[:, 2])
    assert abs(times - want).max() < PERIOD_S / 16
    assert np.allclose(weights, 1, atol=1e-3)


def test_a_plane_map_is_the_same_at_every_y(sono):
    speeds, bottoms = [1540, 2800, 1540], [0.002, 0.005]
    points = scattered(400, [-0.005, -0.003, 0.005], [0.005, 0.004, 0.011])
    medium = layered_map(sono, speeds, bottoms, 2.5e-4, 0.006, 0.012)
    times, _ = snell.terms(sono, points, (0.001, 0.0007, 0), sound_speed_map=medium)
    offset = np.hypot(points[:, 0] - 0.001, points[:, 1] - 0.0007)
    want, _ = snell.level(snell.layers(speeds, *bottoms), offset, points[:, 2])
    assert abs(times - want).max() < PERIOD_S / 16


@pytest.mark.heavy
@pytest.mark.parametrize("gradient", [(0, 0, 2e4), (6e3, -4e3, 8e3)])
def test_rays_in_a_linear_gradient_are_arcs(sono, gradient):
    x, y, z = (np.arange(-n, n + 1) * 1e-3 + at for n, at in [(9, 0), (5, 0), (9, 0.007)])
    speeds = 1500 + gradient[0] * x + gradient[1] * y[:, None] + gradient[2] * z[:, None, None]
    points = scattered(300, [-0.007, -0.003, 0.001], [0.007, 0.003, 0.014])
    times, _ = snell.terms(sono, points, sound_speed_map=saved_map(sono, speeds, x=x, y=y, z=z))
    size, squared = np.linalg.norm(gradient), (points**2).sum(1)
    want = np.arccosh(1 + size**2 * squared / (2 * 1500 * (1500 + points @ gradient))) / size
    assert abs(times - want).max() < PERIOD_S / 16


def test_the_first_arrival_may_be_a_head_wave(sono):
    medium = layered_map(sono, [1500, 6000], [0.002], 1e-4)
    points = scattered(100, [0.004, 0, 0], [0.011, 0, 0.0019])
    times, _ = snell.terms(sono, points, (-0.005, 0, 0), sound_speed_map=medium)
    climb = (0.004 - points[:, 2]) * np.sqrt(1500.0**-2 - 6000.0**-2)
    assert abs(times - (points[:, 0] + 0.005) / 6000 - climb).max() < PERIOD_S / 16


PROBE = {"n_elements": 32, "pitch_m": 0.3e-3}
FOCAL_LAW = -snell.level(snell.layers([1540, 2400, 1600], 0.002, 0.005), Scan(32).x - 0.001, 0.012)[
    0
]
WAVES = {
    "single": {"type": "single_element", "elements": [5]},
    "plane": {"type": "plane", "steer_rad": [0.1]},
    "diverging": {"type": "point", "source_m": [[0.001, 0, -0.008]]},
    "focused": {"type": "point", "source_m": [[0, 0, 0.012]]},
    "focal law": {"type": "delays", "delays_s": [list(FOCAL_LAW - FOCAL_LAW.min())]},
    "irregular": {"type": "delays", "delays_s": [list(1e-7 * (np.arange(32) % 3))]},
}


@pytest.mark.parametrize("wave", WAVES)
def test_every_wave_arrives_as_it_does_through_layers(sono, wave):
    """The rays through layers are held to Snell's law by their own tests."""
    speeds, bottoms = [1540, 2400, 1600], [0.002, 0.005]
    points = scattered(600, [-0.008, 0, 0.006], [0.008, 0, 0.022])
    keys = {"transmits": WAVES[wave], "probe": PROBE, "element": 20}
    medium = layered_map(sono, speeds, bottoms, 2e-4)
    times, weights = snell.terms(sono, points, sound_speed_map=medium, **keys)
    want, lit = snell.terms(sono, points, layers=snell.layers(speeds, *bottoms), **keys)
    inside = lit > 0.99
    assert inside.sum() > 60
    assert np.quantile(abs(times - want)[inside], 0.97) < PERIOD_S / 16
    assert np.mean(abs(weights - lit)) < 0.05


@pytest.mark.parametrize("angles", [None, [-0.1, 0, 0.2]])
def test_a_uniform_map_gives_the_plain_image(sono, angles):
    scan = Scan(n_elements=24, angles=angles, n_samples=500)
    source, grid = scan.source(sono.folder, scan.rf(0, 0.012)), around(0, 0.012, count=21)
    medium = {"values": [[1540] * 3] * 2, "x_m": [-0.01, 0.01, 3], "z_m": [0, 0.02, 2]}
    keys = {"f_number": 2, "window": "hann", "precision": "float32"}
    want = sono.output([source, *imaging(grid, **keys)])["data"]
    got = sono.output([source, *imaging(grid, sound_speed_map=medium, **keys)])["data"]
    assert error_db(got, want) < -50


def test_pulse_echo_goes_there_and_back(sono):
    speeds, bottoms = [1480, 2700], [0.004]
    points = scattered(100, [-0.002, 0, 0.005], [0.002, 0, 0.02])
    keys = {"transmits": {"type": "pulse_echo"}, "f_number": 0}
    medium = layered_map(sono, speeds, bottoms, 2e-4)
    times, _ = snell.terms(sono, points, sound_speed_map=medium, **keys)
    want, _ = snell.level(snell.layers(speeds, *bottoms), points[:, 0], points[:, 2])
    assert abs(times - 2 * want).max() < PERIOD_S / 16


def test_a_strip_sends_from_its_nearest_point(sono):
    speeds, bottoms = [1540, 2600], [0.003]
    probe = {"positions_m": [[0.001, 0, 0]], "length_m": 0.004, "along": [[0, 1, 0]]}
    points = scattered(200, [-0.004, -0.004, 0.004], [0.004, 0.004, 0.011])
    medium = layered_map(sono, speeds, bottoms, 2.5e-4, 0.005, 0.012)
    times, _ = snell.terms(sono, points, probe=probe, sound_speed_map=medium)
    offset = np.hypot(points[:, 0] - 0.001, np.maximum(abs(points[:, 1]) - 0.002, 0))
    want, _ = snell.level(snell.layers(speeds, *bottoms), offset, points[:, 2])
    assert abs(times - want).max() < PERIOD_S / 16


@pytest.mark.parametrize("plane", ["z", "y"])
def test_a_body_inside_a_photoacoustic_ring(sono, plane):
    """A disk of tissue in water. Each true time is the least over the points of its rim."""
    ring, rim = (np.exp(2j * np.pi * np.arange(n) / n) for n in (96, 4000))
    ring, rim, source = 0.012 * ring, 0.008 * rim + 0.001, 0.004 - 0.002j
    flight = (abs(rim - source) / 1620 + abs(ring[:, None] - rim) / 1480).min(1)
    t = np.arange(640) / 40e6 - flight[:, None]
    rf = (-t * np.exp(-0.5 * (t / 6e-8) ** 2) * 1e7).astype(np.float32)
    positions = np.zeros((96, 3))
    positions[:, 0], positions[:, "xyz".index(plane)] = ring.real, ring.imag
    keys = {"probe": {"positions_m": positions.tolist()}, "transmits": {"type": "none"}}
    scan = Scan(fs=40e6, c=1480).source(sono.folder, rf[None], **keys)
    del scan["acquisition"]["center_frequency_hz"]
    x = np.linspace(-0.0125, 0.0125, 251)
    speeds = np.where(abs(x + 1j * x[:, None] - 0.001) < 0.008, 1620.0, 1480.0)
    grid = {"x_m": [0.003, 0.005, 81], "z_m": [0, 0, 1], f"{plane}_m": [-0.003, -0.001, 81]}

    def image(**medium):
        das = stage("das", "beamform", grid=grid, **medium)
        return sono.output([scan, das, stage("sum", "accumulate")])["data"].reshape(81, 81)

    mapped = image(sound_speed_map=saved_map(sono, speeds, x=x, **{plane: x}))
    assert np.hypot(*np.subtract(np.unravel_index(mapped.argmax(), mapped.shape), 40)) <= 1
    assert mapped.max() > 3 * image().max()


def test_the_default_grid_stays_inside_the_map_and_reaches_the_last_echo(sono):
    media = snell.layers([1480, 5900], 0.004)
    scan = snell.Layered(n_elements=16, angles=None, c=1480, n_samples=260, media=media)
    source = scan.source(sono.folder, scan.rf(0.001, 0.02))
    medium = layered_map(sono, [1480, 5900], [0.004], 5e-4, 0.002, 0.04)
    graph = [source, stage("iq", "demodulate"), stage("das", "beamform", sound_speed_map=medium)]
    saved = sono.output([*graph, stage("sum", "accumulate")])
    assert -0.002 <= saved["x_m"][0] < saved["x_m"][-1] <= 0.002
    assert np.allclose(peak(saved)[:2], [1, 20], atol=0.15)


@pytest.mark.parametrize("method", ["das", "coherence_factor"])
def test_verify_agrees(sono, method):
    scan = Scan(n_elements=16, angles=[0, 0.1], n_samples=400)
    medium = layered_map(sono, [1540, 2000], [0.004], 5e-4)
    stages = imaging(around(0, 0.012, count=15), sound_speed_map=medium, method=method)
    source = scan.source(sono.folder, scan.rf(0, 0.010))
    sono("verify", sono.config([source, *stages, stage("out", "save", path="out.h5")]))
