"""Images through layers. Echoes are timed by tests/snell.py."""

import json
from dataclasses import dataclass, field

import numpy as np
import pytest
from pytest import approx

from tests.live.remote import SCAN, Scanner
from tests.physics import Scan, around, error_db, noise, peak
from tests.snell import Layered, fermat, layers, level, wavy
from tests.support import ROOT, imaging, stage

STEEL = layers([1480, 5900], 0.02)
BONE = layers([1540, 3000, 1540], 2e-3, 6e-3)
SKULL = layers([1540, 3000, 1540], wavy(2e-3, 0.3e-3, 9e-3), wavy(7e-3, 0.8e-3, 8e-3))
SUMS = ("sum", "straight_sum")


def image_of(sono, scan, frames, grid, acquisition=None, **beamform):
    source = scan.source(sono.folder, frames, **acquisition or {})
    return sono.output([source, *imaging(grid, **beamform)])


@pytest.mark.parametrize(
    ("media", "echo_s", "z_mm"),
    [(STEEL, 30.42e-6, 30), (BONE, 36.43e-6, 30), ([], 36.43e-6, 28.05)],
)
def test_an_echo_straight_down_lies_at_its_depth(sono, media, echo_s, z_mm):
    scan = Scan(n_elements=1, angles=None)
    rf = scan.rf(z=echo_s * scan.c / 2)
    grid = {"x_m": [0, 0, 1], "z_m": [0.025, 0.035, 1001]}
    saved = image_of(sono, scan, rf, grid, layers=media, interpolation="cubic")
    assert peak(saved)[1] == approx(z_mm, abs=0.05)


@pytest.mark.parametrize("media", [STEEL, BONE], ids=["steel", "bone"])
def test_the_image_is_the_sum_along_snell_s_rays(sono, media):
    scan, grid = Layered(n_elements=19, angles=None, media=media), around(0.004, 0.021, 4e-3, 23)
    iq = noise(19, 19, scan.n_samples)
    saved = image_of(sono, scan, iq, grid, {"demodulation_frequency_hz": scan.fc}, layers=media)
    assert error_db(saved["data"][0], scan.beamform(iq, grid).sum(0)) < -55


def test_pairs_are_still_folded(cpu):
    source = (scan := Scan(n_elements=4, angles=None)).source(cpu.folder, scan.rf())
    plan = cpu("check", cpu.config([source, *imaging(around(), layers=SKULL, f_number=1)])).stdout
    assert "may be folded" in plan


@dataclass
class Point(Scan):
    times: np.ndarray = field(default_factory=list)

    def flight(self, x, z):
        return np.add.outer(self.times, self.times)


def test_a_point_under_a_wavy_skull_comes_into_focus(sono):
    scan, x, z = Point(n_elements=48, angles=None), 0.002, 0.025
    scan.times = [fermat(SKULL, (e, 0, 0), (x, 0, z), n_tried=200)[0] for e in scan.x]
    found = peak(image_of(sono, scan, scan.rf(), around(x, z, count=41), layers=SKULL))
    assert found[:2] == approx((2, 25), abs=0.01)
    assert abs(found[2]) > 0.93 * 48**2
    assert abs(peak(image_of(sono, scan, scan.rf(), around(x, z, 3e-3)))[2]) < 0.5 * 48**2


@pytest.mark.parametrize(
    "transmits",
    [
        {"type": "plane", "steer_rad": [0.1]},
        {"type": "point", "source_m": [[0.001, 0, -0.01]]},
        {"type": "point", "source_m": [[0, 0, 0.02]]},
    ],
    ids=["plane", "diverging", "focused"],
)
@pytest.mark.parametrize(("spread", "bar_db"), [(0.0, -55), (1e-4, -40)])
def test_layers_of_one_speed_give_the_image_of_that_speed(sono, transmits, spread, bar_db):
    scan, grid = Scan(n_elements=64), around(half=1.5e-3, count=21)
    keys = {"demodulation_frequency_hz": scan.fc, "transmits": transmits}
    iq = noise(1, 64, scan.n_samples)
    media = layers(1540 + spread * np.arange(4), 1e-3, *(m["bottom_m"] for m in SKULL[:2]))
    want = image_of(sono, scan, iq, grid, keys, f_number=1, window="hann")["data"]
    got = image_of(sono, scan, iq, grid, keys, f_number=1, window="hann", layers=media)["data"]
    assert error_db(got, want) < bar_db


def test_the_acquisition_s_speed_is_not_used_for_single_elements(sono):
    scan, grid = Scan(n_elements=8, angles=None, c=1480), around(count=21)
    media = layers([1480] * 3, 0.01, 0.02)
    got = image_of(sono, scan, scan.rf(), grid, {"sound_speed_m_per_s": 3000}, layers=media)
    assert error_db(got["data"], image_of(sono, scan, scan.rf(), grid)["data"]) < -55


@pytest.mark.parametrize("n_points", [2, 3, 11])
def test_a_slope_that_ends_under_the_probe_is_refused(cpu, n_points):
    slope = np.linspace([-0.005, 0.01], [0.005, 0.012], n_points).tolist()
    scan, media = Scan(), layers([1480, 5900], slope)
    stages = [scan.source(cpu.folder, scan.rf()), *imaging(around(), layers=media)]
    assert "whether it goes on or levels off" in cpu.run(stages, status=2).stderr


def test_a_step_that_levels_off_under_the_probe_needs_no_warning(cpu):
    step = [[-0.006, 0.01], [-0.005, 0.01], [0.005, 0.012], [0.006, 0.012]]
    scan, media = Scan(), layers([1480, 5900], step)
    stages = [scan.source(cpu.folder, scan.rf()), *imaging(around(), layers=media)]
    assert "warning" not in cpu("check", cpu.config(stages)).stderr


def test_a_lens_goes_back_into_time_zero(sono):
    media = layers([1000, 1540], 0.6e-3)
    scan = Layered(n_elements=16, angles=None, media=media)
    lens_s = 2 * 0.6e-3 / 1000
    imported = {"t0_s": -lens_s, "lens_delay_s": lens_s}
    as_lens = [media[0] | {"lens": True}, media[1]]
    got = image_of(sono, scan, scan.rf(), around(), imported, layers=as_lens)
    assert peak(got)[:2] == approx((0, 30), abs=0.02)
    assert abs(np.angle(peak(got)[2])) < 0.05
    source = scan.source(sono.folder, scan.rf())
    stages = [source, *imaging(around(), layers=as_lens)]
    assert "acquisition.lens_delay_s: missing" in sono.run(stages, status=2).stderr


def simulation(scatterers, media, scan, **keys):
    acquisition = scan.acquisition(frame_rate_hz=100, demodulation_frequency_hz=scan.fc)
    keys |= {"n_samples": scan.n_samples, "scatterers": scatterers, "layers": media}
    return stage("rf", "simulate", acquisition=acquisition, **keys)


def test_the_simulator_refracts_the_echo_of_a_moving_point(cpu):
    scan = Scan(n_elements=8, pitch=2e-3, angles=None)
    start, velocity = np.array([0.002, 0, 0.019]), np.array([0.3, 0.2, 0.25])
    point = {"position_m": start.tolist(), "velocity_m_per_s": velocity.tolist()}
    frames = cpu.output([simulation([point], STEEL, scan, n_frames=3)])["data"]
    for n, frame in enumerate(frames):
        x, y, z = start + velocity * n / 100
        one_way = level(STEEL, np.hypot(x - scan.x, y), z)[0]
        power = abs(frame.astype(complex)) ** 2
        middle = (power * scan.time).sum(-1) / power.sum(-1)
        assert middle == approx(np.add.outer(one_way, one_way), abs=1e-10)


def test_a_volume_is_right_and_verify_says_so(sono):
    side = (np.arange(6) - 2.5) * 1e-3
    scan = Scan(n_samples=700)
    source = simulation([{"position_m": [0.001, -0.001, 0.02]}], SKULL, scan)
    source["acquisition"]["probe"] = {"positions_m": [[x, y, 0] for y in side for x in side]}
    grid = around(0.001, 0.02, 0.6e-3, 7) | {"y_m": [-0.0022, 0.0002, 5]}
    stages = [source, *imaging(grid, layers=SKULL)]
    volume = abs(sono.output(stages)["data"][0])
    assert np.unravel_index(volume.argmax(), volume.shape) == (3, 2, 3)
    sono("verify", sono.config(stages))


@pytest.mark.parametrize("name", ["transcranial", "immersion"])
def test_an_example_finds_its_points_only_with_its_layers(sono, name):
    stages = json.loads((ROOT / f"configs/{name}.json").read_text())["stages"]
    points = np.array([point["position_m"] for point in stages[0]["scatterers"]])
    stages += [stage(f"{n}_file", "save", input=n, path=f"{n}.h5") for n in SUMS]
    sono.run(stages)
    shares = []
    for saved in (sono.saved(f"{n}.h5") for n in SUMS):
        image, x, z = abs(saved["data"][0]), saved["x_m"], saved["z_m"][:, None]
        away = [np.hypot(x - point[0], z - point[2]) for point in points]
        shares.append([image[d < 1e-4].max() / image[d < 1.4e-3].max(initial=1e-9) for d in away])
    assert min(shares[0]) > 0.97
    assert np.median(shares[1]) < 0.7


def test_the_default_grid_reaches_as_deep_as_the_record_does(cpu):
    scan = Layered(n_elements=4, angles=None, media=STEEL, n_samples=700)
    stages = [scan.source(cpu.folder, scan.rf()), *imaging(None, layers=STEEL)]
    del stages[2]["grid"]
    z_m = cpu.output(stages)["z_m"]
    assert z_m[-1] == approx(0.02 + 5900 * (699 / scan.fs / 2 - 0.02 / 1480), abs=1e-3)
    assert z_m[1] - z_m[0] <= 1480 / scan.fc / 2


def test_a_coarse_grid_is_judged_by_the_wavelength_where_it_lies(cpu):
    source = (scan := Scan(n_elements=4)).source(cpu.folder, scan.rf())
    for first_m, warns in (0.021, False), (0.015, True):
        grid = {"x_m": [0, 0, 1], "z_m": [first_m, first_m + 0.01, 15]}
        text = cpu.run([source, *imaging(grid, layers=STEEL)]).stderr
        assert ("exceeds the wavelength" in text) == warns


def test_a_grid_whose_image_fits_nowhere_is_refused_at_the_start(sono):
    """Rays that are too many are solved in parts, but this image takes 720 GB."""
    source = (scan := Scan(n_elements=4096, n_samples=64, t0=38e-6)).source(sono.folder, scan.rf())
    result = sono.run([source, *imaging(around(count=300001), layers=BONE)], status=2)
    assert "memory" in result.stderr


@pytest.mark.parametrize(
    ("media", "cause"),
    [
        (layers([1540, 3000, 1540], 5e-3, 3e-3), "layers[1]: bottom_m: crosses"),
        (layers([1540, 3000, 1540], 5e-3, 5e-3), "crosses or touches"),
        (layers([1540] * 3, wavy(3e-3, 1e-3, 0.01), 3.9e-3), "at x = -38 mm it is 3.9 mm deep"),
        (layers([1540, 3000], [[-0.01, -0.01], [0.01, 0.01]]), "crosses the probe"),
        (layers([1540, 3000], [[0, 0.01], [0.01, 0.01], [0.01, 0.02]]), "point 2 has 0.01"),
        (layers([1540, 3000], [[0, 0.01]]), "2 to 16384 points"),
        (layers([1540, 3000], [[0, 0, 0.01], [1, 0, 0.01]]), "bottom_m: need"),
        (layers([1540, 3000], 20), "bottom_m: need"),
        (layers([1540, 3000]), "layers[0]: bottom_m: missing"),
        (layers([1540], 0.01), "the last layer has none"),
        (layers([1.54, 3], 0.01), "sound_speed_m_per_s: need"),
        (layers([1540] * 17, *np.arange(1, 17) * 1e-3), "at most 16"),
        ([*BONE[:2], BONE[2] | {"lens": True}], "only the first layer"),
        (layers([1480, 25000], 0.01), "no refracted ray reaches"),
    ],
)
def test_bad_layers_are_refused(cpu, media, cause):
    source = (scan := Scan(n_elements=8, angles=[0.2])).source(cpu.folder, scan.rf())
    assert cause in cpu.run([source, *imaging(around(), layers=media)], status=2).stderr


def test_layers_change_between_frames(device_lab):
    lab, steps = device_lab, [SKULL, layers([1540, 1600], 4e-3), []]
    scanner = Scanner(lab, imaging(around(z=0.011, half=3e-3, count=41)))
    for media in steps:
        scanner.set({"das.layers": media})
        assert "crosses" in scanner.refusal(set={"das.layers": layers([1540] * 3, 2e-3, 1e-3)})
        scanner.send()
    frames, source = scanner.frames(), SCAN.source(lab.folder, SCAN.rf(z=0.010))
    logged = [json.loads(row["value"]) for row in lab.saved("out.h5")["changes"]]
    assert logged[1:] == steps[1:]
    assert np.array(logged[0][1]["bottom_m"]) == approx(np.array(SKULL[1]["bottom_m"]))
    for frame, media in zip(frames, steps, strict=True):
        stages = [source, *imaging(around(z=0.011, half=3e-3, count=41), layers=media)]
        assert error_db(frame, lab.runner.output(stages)["data"][0]) < -55
