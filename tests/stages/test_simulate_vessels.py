"""simulate's noise, motion and vessels."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.support import stage

WAVELENGTH_M = 1e-4
ACQUISITION = {
    "sample_rate_hz": 30.8e6,
    "center_frequency_hz": 15.4e6,
    "demodulation_frequency_hz": 15.4e6,
    "sound_speed_m_per_s": 1540,
    "t0_s": 0,
    "frame_rate_hz": 500,
    "probe": {"n_elements": 32, "pitch_m": 1e-4},
    "transmits": {"type": "plane", "steer_rad": [0]},
}


def simulate(n_frames, acquisition=ACQUISITION, **keys):
    return stage(
        "rf", "simulate", acquisition=acquisition, n_samples=161, n_frames=n_frames, **keys
    )


def tracks(runner, source):
    grid = {"x_m": [-1.2e-3, 1.2e-3, 49], "z_m": [0.8e-3, 3.6e-3, 57]}
    stages = [stage("das", "beamform", grid=grid, f_number=1), stage("sum", "accumulate")]
    stages += [stage("ensemble", "ensemble", n_frames=100), stage("bubbles", "localize")]
    return runner.output([source, *stages, stage("tracks", "track")])["data"]


@pytest.mark.parametrize("is_iq", [True, False])
def test_noise_is_white_gaussian_and_the_same_in_any_batches(cpu, is_iq):
    real = {k: v for k, v in ACQUISITION.items() if k != "demodulation_frequency_hz"}
    source = simulate(8, ACQUISITION if is_iq else real, scatterers=[], noise_rms=3)
    noise = cpu.output([source])["data"]
    assert np.sqrt(np.mean(abs(noise) ** 2)) == approx(3, rel=0.02)
    assert stats.normaltest(noise.real.ravel()).pvalue > 1e-3
    for axis in (0, 2, 3):
        assert abs(np.mean(noise * np.roll(noise, 1, axis).conj())) < 0.03 * 9
    assert np.array_equal(cpu.output([source | {"batch_frames": 3}])["data"], noise)
    assert not np.array_equal(cpu.output([source | {"seed": 1}])["data"], noise)


def test_motion_moves_the_scatterers(cpu):
    motion = {"amplitude_m": [1e-4, 0, -2e-4], "frequency_hz": 5}
    rows = tracks(cpu, simulate(100, scatterers=[{"position_m": [0, 0, 2e-3]}], motion=motion))
    sway = np.sin(2 * np.pi * 5 * np.arange(100) / 500)
    assert rows["x_m"] == approx(1e-4 * sway, abs=WAVELENGTH_M / 20)
    assert rows["z_m"] == approx(2e-3 - 2e-4 * sway, abs=WAVELENGTH_M / 20)


@pytest.mark.parametrize("sign", [1, -1])
def test_bubbles_pass_through_the_trunk_and_its_branches(cpu, sign):
    vessel = {"from_m": [0, 0, 1e-3], "to_m": [0, 0, 2e-3], "flow_m_per_s": sign * 0.02}
    vessel |= {"bubbles_per_s": 10, "n_branchings": 1, "spread_rad": 0.7}
    rows = tracks(cpu, simulate(1000, vessels=[vessel], noise_rms=0.05))
    trunk, branches = rows[rows["z_m"] < 1.8e-3], rows[rows["z_m"] > 2.45e-3]
    assert np.percentile(abs(trunk["x_m"]), 95) < WAVELENGTH_M / 10
    assert np.median(trunk["vz_m_per_s"]) == approx(sign * 0.02, rel=0.02)
    assert len(set(trunk["track"])) == approx(20, abs=3)
    assert 0.2 < np.mean(branches["x_m"] > 0) < 0.8
    speeds = np.hypot(branches["vx_m_per_s"], branches["vz_m_per_s"])
    assert np.median(speeds) == approx(0.02 * 2 ** (-1 / 3), rel=0.15)


def test_bad_vessels_and_motion_are_refused(cpu):
    vessel = {
        "from_m": [0, 0, 1e-3],
        "to_m": [0, 0, 2e-3],
        "flow_m_per_s": 0.02,
        "bubbles_per_s": 9,
    }
    timeless = {k: v for k, v in ACQUISITION.items() if k != "frame_rate_hz"}
    motion = {"amplitude_m": [0, 0, 1e-5], "frequency_hz": 1}
    for source, words in [
        (simulate(1, vessels=[vessel | {"flow_m_per_s": 0}]), "vessels[0]: flow_m_per_s"),
        (simulate(1, vessels=[vessel | {"to_m": [0, 0, 1e-3]}]), "vessels[0]: to_m"),
        (simulate(1, timeless, vessels=[vessel]), "frame_rate_hz"),
        (simulate(1, timeless, scatterers=[], motion=motion), "frame_rate_hz"),
    ]:
        assert words in cpu.run([source], status=2).stderr
