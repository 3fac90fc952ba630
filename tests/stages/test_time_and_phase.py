"""A point at x = 0, z = 30 mm lands there, with its level and phase, however it was recorded."""

import json

import h5py
import numpy as np
import pytest
from pytest import approx

from tests.physics import Scan, around, error_db, peak
from tests.support import imaging, stage

TEN_DEGREES = np.radians(10)


def assert_at_the_point(saved):
    assert peak(saved)[:2] == approx((0, 30), abs=0.05)


def test_recording_that_starts_late(sono):
    scan = Scan(t0=10e-6)
    grid = {"x_m": [-1e-3, 1e-3, 41], "z_m": [0.020, 0.032, 481]}
    assert_at_the_point(sono.output([scan.source(sono.folder, scan.rf()), *imaging(grid)]))


def test_pulse_that_peaks_after_the_firing(sono):
    scan = Scan()
    source = scan.source(sono.folder, scan.rf(late=0.4e-6), t0_s=-0.4e-6)
    assert_at_the_point(sono.output([source, *imaging(around())]))


@pytest.mark.parametrize("decimation", [1, 2, 4])
def test_the_filter_has_no_lag(sono, decimation):
    scan = Scan()
    stages = [scan.source(sono.folder, scan.rf()), *imaging(around())]
    saved = sono.output(stages, "--set", f"iq.decimation={decimation}")
    assert peak(saved)[:2] == approx((0, 30), abs=0.01)
    assert np.angle(peak(saved)[2]) == approx(0, abs=0.02)


def test_steered_wave_timed_from_the_centre_or_from_its_first_element(sono):
    scan = Scan(angles=[TEN_DEGREES])
    centred = sono.output([scan.source(sono.folder, scan.rf()), *imaging(around())])
    source = scan.source(sono.folder, scan.rf(late=2.148e-6))
    source["acquisition"]["transmits"]["time_zero"] = "first_firing"
    from_first = sono.output([source, *imaging(around())])
    assert_at_the_point(centred)
    assert_at_the_point(from_first)
    # What is left is interpolation between samples that fall elsewhere on the pulse.
    assert error_db(from_first["data"], centred["data"]) < -35


@pytest.mark.parametrize("mixer", [5e6, 4.5e6])
@pytest.mark.parametrize("phase_zero", ["first_sample", "flight_time"])
def test_iq_has_phase_zero_at_the_point(sono, mixer, phase_zero):
    scan = Scan(t0=10.05e-6)
    clock = scan.time - (scan.t0 if phase_zero == "first_sample" else 0)
    iq = (scan.analytic() * np.exp(-2j * np.pi * mixer * clock)).astype(np.complex64)
    source = scan.source(sono.folder, iq, demodulation_frequency_hz=mixer, iq_phase_zero=phase_zero)
    saved = sono.output([source, *imaging(around())])
    assert_at_the_point(saved)
    assert np.angle(saved["data"][0, 40, 40]) == approx(0, abs=0.01)


@pytest.mark.parametrize("group", [1, 2])
def test_analytic_rf_keeps_its_level_and_phase(sono, group):
    scan = Scan(t0=10.05e-6, angles=[0.0, 0.05])
    source = scan.source(sono.folder, scan.analytic(), demodulation_frequency_hz=0)
    up = stage("up", "upload", transmits_per_stream=group)
    saved = sono.output([source, up, *imaging(around())])
    assert peak(saved)[:2] == approx((0, 30), abs=0.01)
    assert saved["data"][0, 40, 40] == approx(2 * 128, rel=0.02)


def test_each_transmit_with_its_own_start(sono):
    scan = Scan(angles=[-0.1, 0.0, 0.1], t0=[10.05e-6, 11.02e-6, 9.33e-6])
    saved = sono.output([scan.source(sono.folder, scan.rf()), *imaging(around())])
    assert saved["data"][0, 40, 40] == approx(3 * 128, rel=0.05)


def test_decimation_changes_the_stream_s_sample_rate(sono):
    scan = Scan(t0=10.05e-6, n_elements=4)
    source = scan.source(sono.folder, scan.rf())
    iq = sono.output([source, stage("iq", "demodulate", decimation=2)])["data"][0]
    info = json.loads(sono("info", "out.h5", "--json").stdout)
    assert info["acquisition"]["sample_rate_hz"] == 10e6
    want = scan.analytic() * np.exp(-2j * np.pi * scan.fc * scan.time)
    assert error_db(iq, want[..., ::2]) < -35


@pytest.mark.parametrize("samples_a_period", [4, 4 / 3, 5.3, 14.3])
def test_default_settings_keep_level_and_place(sono, samples_a_period):
    """Exactly band-limited, 32 unit echoes add up to 32 at the point."""
    narrow = samples_a_period < 2
    fs = 5e6 * samples_a_period
    scan = Scan(32, fs=fs, n_samples=int(45e-6 * fs), sigma=0.5e-6 if narrow else 0.125e-6)
    saved = sono.output([scan.source(sono.folder, scan.rf()), *imaging(around(half=0.4e-3))])
    x, z, value = peak(saved)
    assert (x, z) == approx((0, 30), abs=0.0308)
    assert 20 * np.log10(abs(value) / 32) == approx(0, abs=0.5)


def test_the_simulator_follows_the_same_physics(cpu):
    scan = Scan(9, angles=[-0.2, 0.1], t0=3e-6, sigma=np.sqrt(2 * np.log(2)) / (np.pi * 0.6 * 5e6))
    point = {"position_m": [0.002, 0, 0.02], "amplitude": 3, "velocity_m_per_s": [0, 0, -1]}
    acquisition = scan.acquisition(frame_rate_hz=1000)
    source = stage(
        "rf", "simulate", acquisition=acquisition, n_samples=1100, n_frames=2, scatterers=[point]
    )
    want = [3 * scan.rf(0.002, 0.020), 3 * scan.rf(0.002, 0.019)]
    assert error_db(cpu.output([source])["data"], want) < -100
    with h5py.File(cpu.folder / "out.h5") as file:
        assert json.loads(file.attrs["config"])["stages"][0] == source
