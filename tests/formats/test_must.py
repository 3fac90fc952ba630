"""MUST files beyond plane waves: each target lands where MUST's coordinates have it."""

import numpy as np
import pytest
from pytest import approx

from tests.formats import echoes
from tests.formats.support import info, write_arrays
from tests.physics import around, peak
from tests.stages.test_against_pymust import SCANS, simulate
from tests.support import imaging, stage

SOURCE = stage("rf", "replay", path="in.mat")


@pytest.mark.parametrize("name", ["diverging", "focused", "curved", "curved, plane"])
def test_what_pymust_simulates(cpu, name):
    param, delays, rf = simulate(name)
    fields = {key: param[key] for key in ("fs", "fc", "c", "pitch", "radius")}
    write_arrays(cpu.folder / "in.mat", "mat5", {"RF": rf.T, "param": fields | {"TXdelay": delays}})
    wavelength_m = param.c / param.fc
    for x_mm, z_mm in SCANS[name][2]:
        grid = around(x_mm / 1e3, z_mm / 1e3, 4 * wavelength_m, 65)
        saved = cpu.output([SOURCE, *imaging(grid, f_number=1.2)])
        assert peak(saved)[:2] == approx((x_mm, z_mm), abs=250 * wavelength_m)


@pytest.mark.parametrize("kind", ["mat5", "mat73"])
@pytest.mark.parametrize("wave", ["diverging", "first_arrival", "flash"])
def test_a_matrix_with_silent_elements(cpu, kind, wave):
    elements_m = (np.indices((8, 8)).reshape(2, -1).T - 3.5) * 0.6e-3
    places_m, target_m = np.c_[elements_m, np.zeros(64)], np.array([0.001, -0.0015, 0.01])
    back_m, source_m = np.linalg.norm(places_m - target_m, axis=1), [0, 0.001, -0.005]
    fired_m = np.linalg.norm(places_m - source_m, axis=1)
    there_m = np.linalg.norm(target_m - source_m)
    if wave == "first_arrival":
        fired_m = np.random.default_rng(0).random(64) * 0.002
        there_m = (fired_m + back_m)[2:].min()
    fired_m[:2] = np.nan, 0
    param = {"fs": 20e6, "fc": 5e6, "t0": 2e-6, "elements": elements_m, "TXdelay": fired_m / 1540}
    param["TXapodization"] = (np.arange(64) != 1) * 1.0
    if wave == "flash":
        param["passive"], there_m = 1, 0
    late_s = 2e-6 + np.arange(500) / 20e6 - (there_m + back_m[:, None]) / 1540
    rf = np.exp(-((late_s / 0.2e-6) ** 2)) * np.cos(2 * np.pi * 5e6 * late_s)
    write_arrays(cpu.folder / "in.mat", kind, {"RF": rf, "param": param})
    assert list(info(cpu, "in.mat")["derived"]["waves"]) == [wave]
    grid = around(0.001, 0.01, count=21) | {"y_m": [-0.002, 0.002, 9]}
    image = abs(cpu.output([SOURCE, *imaging(grid, transmit_weights="none")])["data"][0])
    assert np.unravel_index(image.argmax(), image.shape) == (10, 1, 10)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", ["RF", "IQ"])
def test_a_steered_wave_of_either_sign_leaves_the_target_in_phase(cpu, name, sign):
    way = echoes.direction(0.2) / echoes.SPEED
    fired_s = echoes.line() @ way
    analytic, time_s = echoes.echoes(echoes.TARGET_M @ way - fired_s.min(), echoes.line(), 2.03e-6)
    pulses = sign * (echoes.mixed_down(analytic, time_s) if name == "IQ" else analytic.real)
    param = {"fs": echoes.RATE_HZ, "fc": echoes.CARRIER_HZ, "pitch": 0.3e-3, "t0": 2.03e-6}
    param |= {
        "TXdelay": fired_s - fired_s.min(),
        "TXapodization": np.full(len(fired_s), sign * 1.0),
    }
    write_arrays(cpu.folder / "in.mat", "mat5", {name: pulses, "param": param})
    echoes.assert_focused(echoes.image(cpu, "in.mat"), echoes.N_ELEMENTS)
