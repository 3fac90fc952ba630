"""One element that sends and hears at many positions, as in SAFT."""

import json

import numpy as np
import pytest
from pytest import approx

from tests import snell
from tests.physics import Scan, around, error_db, noise, peak
from tests.stages.test_geometry import default_image, distance, in_plane, pulse
from tests.support import imaging, stage

ALONE = {"transmits": {"type": "pulse_echo"}}


def scanned(sono, scan, positions, data, **keys):
    probe = {"positions_m": positions.tolist()} | keys.pop("probe", {})
    return scan.source(sono.folder, data, probe=probe, **ALONE, **keys)


@pytest.mark.parametrize("seed", range(3))
def test_a_point_is_found_by_default(sono, seed):
    rng = np.random.default_rng(seed)
    scan = Scan(t0=rng.uniform(0, 5e-6), n_samples=400)
    positions = in_plane(np.sort(rng.uniform(-0.008, 0.008, 90)), 0)
    target = [rng.uniform(-0.004, 0.004), 0, rng.uniform(0.007, 0.012)]
    rf = pulse(scan.time[0] - 2 * distance(positions, target)[:, None] / scan.c)
    x, z, value = peak(default_image(sono, scanned(sono, scan, positions, rf)))
    assert (x, z) == approx(1e3 * np.array(target)[::2], abs=0.05)
    assert abs(value) == approx(90, rel=0.15)


@pytest.mark.parametrize("axis", ["position", "channel", "transmit"])
def test_it_is_the_diagonal_of_a_full_matrix(sono, axis):
    scan, grid = Scan(13, angles=None, t0=2e-6, n_samples=300), around(0.001, 0.008, count=21)
    iq, gain = noise(13, 300), np.linspace(-1, 2, 13)
    keys = {"probe": {"gain": gain.tolist()}, "demodulation_frequency_hz": 5e6}
    source = scanned(sono, scan, in_plane(scan.x, 0), iq, **keys) | {"axes": [axis, "sample"]}
    want = scan.beamform(np.diag(gain**2)[..., None] * iq, grid).sum(axis=0)
    assert error_db(sono.output([source, *imaging(grid)])["data"][0], want) < -55


def test_a_scan_through_water_into_steel(sono):
    scan, media = Scan(64, n_samples=600), snell.layers([1480, 5900], 0.010)
    late = np.random.default_rng(1).uniform(0, 1e-7, 64)
    flight = 2 * (snell.level(media, scan.x - 0.002, 0.025)[0] + late)
    rf = pulse(scan.time[0] - flight[:, None])
    source = scanned(sono, scan, in_plane(scan.x, 0), rf, probe={"delay_s": late.tolist()})
    x, z, value = peak(
        sono.output([source, *imaging(around(0.002, 0.025, count=41), layers=media)])
    )
    assert (x, z) == approx((2, 25), abs=0.051) and abs(value) == approx(64, rel=0.05)
    sono("verify", "graph.json")


def test_a_raster_of_many_positions_is_simulated_and_imaged(sono):
    side, target = np.linspace(-0.01, 0.01, 110), [0.001, -0.002, 0.008]
    probe = {"positions_m": [[x, y, 0] for y in side for x in side]}
    source = stage("rf", "simulate", acquisition=Scan().acquisition(probe=probe, **ALONE))
    source |= {"n_samples": 512, "scatterers": [{"position_m": target}]}
    points = [target, [0.0013, -0.002, 0.008], [0.001, -0.0023, 0.008]]
    image = abs(sono.output([source, *imaging({"points_m": points})])["data"][0])
    assert image[0] == approx(110**2, rel=0.05) and max(image[1:]) < 0.1 * image[0]


def test_what_cannot_be_pulse_echo_is_refused(cpu):
    scan = Scan(8, n_samples=100)
    source = scanned(cpu, scan, in_plane(scan.x, 0), np.ones((2, 8, 100), np.float32))
    assert json.dumps(["position", "sample"]) in cpu.run([source], status=2).stderr
    stages = [source | {"shape": [8, 100]}, stage("file", "record", path="a.uff")]
    assert "cannot describe pulse_echo" in cpu.run(stages, status=2).stderr
