"""sonopipe focus finds the speed at which echoes were made."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from tests.physics import Scan, peak
from tests.support import imaging, stage, steel_pins

STATED = 1540.0
STEER = [-0.24, -0.12, 0.0, 0.12, 0.24]
SCAN = Scan(n_elements=48, n_samples=560, t0=8e-6)
GRID = {"x_m": [-0.004, 0.004, 41], "z_m": [0.011, 0.019, 41]}
POINTS = [(-0.0021, 0.0127), (0.00133, 0.0152), (0.0029, 0.0177)]


def steered(c, steer=STEER):
    """A scanner works out its delays for the stated speed, so by Snell's law the waves leave at
    other angles than it says."""
    return replace(SCAN, c=c, angles=np.arcsin(np.sin(steer) * c / STATED).tolist())


def points(scan, places=POINTS):
    return sum(scan.rf(x, z) for x, z in places)


def speckle(scan, seed=2):
    """Thousands of scatterers: each is a spike on a finer clock, and the pulse is a filter."""
    rng, finer = np.random.default_rng(seed), 16
    x, z = rng.uniform(-0.008, 0.008, 20000), rng.uniform(0.007, 0.023, 20000)
    strengths, n = rng.normal(size=20000), 1024 * finer
    ticks = np.rint((scan.flight(x, z) - scan.t0) * scan.fs * finer).astype(int) % n
    spikes = np.array([[np.bincount(row, strengths, n) for row in rows] for rows in ticks])
    f = np.fft.rfftfreq(n, 1 / (scan.fs * finer))[:513]
    pulse = np.exp(-0.5 * (2 * np.pi * scan.sigma * (f - scan.fc)) ** 2)
    return np.fft.irfft(np.fft.rfft(spikes)[..., :513] * pulse)[..., : scan.n_samples].astype("f4")


def graph(runner, scan, rf, grid=GRID, steer=STEER, **beamform):
    stated = replace(scan, c=STATED, angles=scan.angles and steer)
    return runner.config([stated.source(runner.folder, rf), *imaging(grid, **beamform)])


def focus(runner, *words, status=0):
    return json.loads(runner("focus", *words, "--json", status=status).stdout)


@pytest.mark.parametrize("c", [1432.0, 1507.0, 1621.0])
@pytest.mark.parametrize("wave", ["one plane", "planes", "elements"])
def test_points(cpu, wave, c):
    steer = [0.0] if wave == "one plane" else STEER
    scan = (
        replace(SCAN, c=c, angles=None, n_elements=32) if wave == "elements" else steered(c, steer)
    )
    config = graph(cpu, scan, points(scan), steer=steer)
    assert focus(cpu, config)["best"] == approx(c, abs=2)


@pytest.mark.parametrize(
    ("wave", "c"), [("planes", 1463.0), ("planes", 1588.0), ("elements", 1494.0)]
)
def test_speckle(cpu, wave, c):
    scan = steered(c) if wave == "planes" else replace(SCAN, c=c, angles=None, n_elements=32)
    assert focus(cpu, graph(cpu, scan, speckle(scan)))["best"] == approx(c, abs=5)


@pytest.mark.parametrize(("wave", "c"), [("planes", 1576.0), ("elements", 1452.0)])
def test_points_in_speckle(cpu, wave, c):
    scan = steered(c) if wave == "planes" else replace(SCAN, c=c, angles=None, n_elements=32)
    rf = speckle(scan, seed=5)
    rf += 2 * rf[..., 150:350].std() * points(scan)
    assert focus(cpu, graph(cpu, scan, rf))["best"] == approx(c, abs=3)


@pytest.mark.parametrize(
    ("depth", "c", "within"), [(-0.012, 1452.0, 5), (0.02, 1603.0, 5), (0.01, 1478.0, 7)]
)
def test_diverging_and_focused_waves_are_the_sum_of_their_elements(cpu, depth, c, within):
    """Beyond a focus, the virtual source is only an approximation of that sum."""
    scan = replace(SCAN, c=c, angles=None, n_elements=64, pitch=0.15e-3)
    sources = np.array([[x, 0, depth] for x in (-0.001, 0, 0.001)])
    far = np.hypot(sources[:, :1] - scan.x, depth) - np.linalg.norm(sources, axis=1)[:, None]
    delays = -np.sign(depth) * far / STATED
    rf = np.array([scan.rf(0.0003, 0.015, row[:, None, None]).sum(0) for row in delays])
    transmits = {"type": "point", "source_m": sources.tolist()}
    source = replace(scan, c=STATED).source(cpu.folder, rf, transmits=transmits)
    assert focus(cpu, cpu.config([source, *imaging(GRID)]))["best"] == approx(c, abs=within)


def refracted(speeds, bottom, places):
    """A full matrix through one flat interface, along the paths of least time."""
    scan = replace(SCAN, angles=None, n_elements=32, pitch=0.5e-3, t0=0.0, n_samples=500)
    crossings = np.linspace(-0.01, 0.01, 20001)
    above = np.hypot(scan.x[:, None] - crossings, bottom) / speeds[0]
    rf = 0
    for x, z in places:
        leg = (above + np.hypot(x - crossings, z - bottom) / speeds[1]).min(axis=1)
        t = scan.time - np.add.outer(leg, leg)[..., None]
        rf += np.exp(-0.5 * (t / scan.sigma) ** 2) * np.cos(2 * np.pi * scan.fc * t)
    return scan, rf.astype("f4")


@pytest.mark.parametrize(
    ("true", "stated", "swept"),
    [
        ([1480, 5710], [1480, 5900], 1),
        ([1540, 1462], [1540, 1540], 1),
        ([1391, 1540], [1450, 1540], 0),
    ],
)
def test_one_layer_is_swept(cpu, true, stated, swept):
    scan, rf = refracted(true, 0.006, POINTS)
    layers = [{"sound_speed_m_per_s": speed} for speed in stated]
    layers[0]["bottom_m"] = 0.006
    config = graph(cpu, scan, rf, layers=layers)
    assert "--key: missing" in cpu("focus", config, status=2).stderr
    key = f"--key=das.layers.{swept}.sound_speed_m_per_s"
    printed = json.loads(cpu("focus", config, key, "--print-config").stdout)["stages"][2]["layers"]
    assert [layer["sound_speed_m_per_s"] for layer in printed] == approx(true, rel=5 / 1540)


def test_either_device_finds_it_through_an_f_number_and_a_gain(sono):
    scan = steered(1470.0)
    source = replace(scan, c=STATED, angles=STEER).source(sono.folder, points(scan))
    gain = stage("tgc", "tgc", attenuation_db_per_cm_per_mhz=2)
    stages = [source, stage("raw", "save", path="raw.h5"), gain, *imaging(GRID, f_number=1.2)]
    result = focus(sono, sono.config(stages), "--range=1400,1600,9")
    assert (result["verdict"], result["best"]) == ("peak", approx(1470, abs=3))
    assert not (sono.folder / "raw.h5").exists()


def test_a_coarse_grid_with_the_target_on_its_last_rows_changes_nothing(cpu):
    scan = steered(1450.0)
    grid = {"x_m": [-0.004, 0.004, 5], "z_m": [0.012, 0.0164, 4]}
    config = graph(cpu, scan, scan.rf(0.001, 0.015), grid)
    assert focus(cpu, config)["best"] == approx(1450, abs=2)


def test_a_sector_follows_a_target_at_its_side(cpu):
    scan = replace(SCAN, c=1610.0, angles=None, n_elements=40, pitch=0.15e-3)
    grid = {"r_m": [0.008, 0.012, 30], "angle_rad": [0.3, 0.6, 20]}
    config = graph(cpu, scan, scan.rf(0.0054, 0.009), grid)
    assert focus(cpu, config)["best"] == approx(1610, abs=5)


def test_angles_that_are_known_to_be_true_can_be_held(cpu):
    scan = replace(SCAN, c=1430.0, angles=STEER)
    result = focus(cpu, graph(cpu, scan, points(scan)), "--fixed-waves")
    assert (result["best"], result["holds_firings"]) == (approx(1430, abs=2), False)


def test_the_printed_config_images_the_point_in_focus(cpu):
    scan = replace(steered(1440.0), t0=[8e-6, 8.1e-6, 8.2e-6, 8.3e-6, 8.4e-6])
    grid = {"x_m": [0.002, 0.004, 41], "z_m": [0.0145, 0.0165, 81]}
    config = graph(cpu, scan, scan.rf(0.003, 0.015), grid, transmit_weights="none")
    stages = json.loads(cpu("focus", config, "--print-config").stdout)["stages"]
    x, z, value = peak(cpu.output(stages))
    assert (x, z) == approx((3, 15), abs=0.03)
    assert abs(value) == approx(5 * 48, rel=0.04)


def test_a_file_needs_no_config(cpu):
    scan = replace(SCAN, c=1590.0, n_elements=32, n_samples=360)
    frames = np.array([0 * scan.rf(), scan.rf(0, 0.01)])
    cpu.output([replace(scan, c=STATED).source(cpu.folder, frames)])
    text = cpu("focus", "out.h5", "--frame=1", "--set=das.f_number=0").stdout
    assert float(text.split("sharpest at ")[1].split()[0]) == approx(1590, abs=3)
    assert "blank" in cpu("focus", "out.h5", status=2).stderr
    assert not list(cpu.folder.glob("*.png"))


def test_a_curve_with_no_one_peak_is_said_so(cpu):
    scan = replace(SCAN, c=1350.0)
    result = focus(cpu, graph(cpu, scan, points(scan), steer=[0.0]), status=1)
    assert (result["verdict"], result["best"]) == ("at_end", None)

    # One unfocused wave leaves speckle the same at any speed.
    result = cpu("focus", graph(cpu, SCAN, speckle(SCAN), steer=[0.0]), status=1)
    assert "the curve is flat" in result.stderr
    assert "sharpest at" not in result.stdout

    rf = replace(SCAN, c=1420.0).rf(0, 0.011) + replace(SCAN, c=1660.0).rf(0, 0.014)
    assert focus(cpu, graph(cpu, SCAN, rf, steer=[0.0]), status=1)["verdict"] == "several_peaks"


def test_bad_input_is_refused(cpu):
    config = graph(cpu, SCAN, points(SCAN), steer=[0.0])
    for flags, words in [
        (["--range=1600,1500"], "--range: need LOW,HIGH"),
        (["--range=1500,1600,2"], "--range: need LOW,HIGH"),
        (["--range=1.4,1.6"], "with rf.acquisition.sound_speed_m_per_s at 1.4"),
        (["--key=das.layers.0.sound_speed_m_per_s"], "is not one number"),
        (["--key=rf.acquisition.t0_s"], "--range: missing"),
        (["--frame=1"], "no frame 1"),
        (['--set=das.grid={"points_m": [[0, 0, 0.015]]}'], "list of points"),
    ]:
        assert words in cpu("focus", config, *flags, status=2).stderr
    config = cpu.config([SCAN.source(cpu.folder, SCAN.rf())])
    assert "nothing is beamformed" in cpu("focus", config, status=2).stderr


def test_steel_pins_lie_in_water(cpu):
    grid = {"x_m": [-0.012, -0.007, 51], "z_m": [0.041, 0.044, 61]}
    assert focus(cpu, cpu.config([steel_pins(), *imaging(grid)]))["best"] == approx(1480, abs=15)
