"""Files that describe their own acquisition: BRAIN and MUST."""

import numpy as np
import pytest
import scipy.io

from tests.formats.support import assert_same, info, read, refusal, samples, write_arrays
from tests.support import recording, stage

X_M = np.array([-1e-3, 0, 1e-3])


def write_brain(runner, pairs, kind="mat5", **changes):
    tx, rx = np.array(pairs, float).T + 1
    exp_data = {
        "time_data": samples((len(pairs), 10), "float64"),
        "time": 2e-6 + np.arange(10) / 25e6,
        "tx": tx,
        "rx": rx,
        "array": {"el_xc": X_M, "el_yc": 0 * X_M, "el_zc": 0 * X_M, "centre_freq": 5e6},
        "ph_velocity": 6300.0,
    } | changes
    present = {name: value for name, value in exp_data.items() if value is not None}
    write_arrays(runner.folder / "in.mat", kind, {"exp_data": present})
    return exp_data["time_data"]


SOURCE = stage("rf", "replay", path="in.mat")
FULL = [(tx, rx) for tx in range(3) for rx in range(3)]


@pytest.mark.parametrize("kind", ["mat5", "mat5z", "mat73"])
def test_brain_full_matrix_in_order_is_dense(cpu, kind):
    traces = write_brain(cpu, FULL, kind)
    assert info(cpu, "in.mat")["acquisition"] == {
        "sample_rate_hz": 25e6,
        "t0_s": 2e-6,
        "center_frequency_hz": 5e6,
        "sound_speed_m_per_s": 6300,
        "probe": {"positions_m": [[x, 0, 0] for x in X_M]},
        "transmits": {"type": "single_element"},
    }
    assert_same(read(cpu, SOURCE), traces.reshape(1, 3, 3, 10))


@pytest.mark.parametrize("pairs", [FULL[::-1], [(2, 1), (0, 0), (2, 2), (0, 1)]])
def test_brain_traces_in_any_other_order_are_pairs(cpu, pairs):
    traces = write_brain(cpu, pairs)
    acquisition = info(cpu, "in.mat")["acquisition"]
    senders = acquisition["transmits"].get("elements", range(3))
    assert [(senders[t], e) for t, e in acquisition["pairs"]] == pairs
    assert_same(read(cpu, SOURCE), traces[None, None])


def test_brain_without_a_speed_leaves_it_to_the_user(cpu):
    write_brain(cpu, FULL, ph_velocity=None)
    assert "sound_speed_m_per_s" not in info(cpu, "in.mat")["acquisition"]


POLYNOMIAL = {"p": np.array([100.0, 0, 3000]), "mu": np.array([np.pi / 4, np.pi / 8])}


@pytest.mark.parametrize("kind", ["mat5", "mat73"])
@pytest.mark.parametrize(
    ("changes", "speeds"),
    [
        ({"vel_poly": POLYNOMIAL}, "3000 to 3400"),
        ({"vel_elipse": np.array([3100.0, 2900])}, "2900 to 3100"),
        ({"material": {"vel_spherical_harmonic_coeffs": np.array([6e3, 9])}}, "5991 to 6009"),
    ],
)
def test_brain_with_a_speed_that_varies_with_direction_needs_one_given(cpu, changes, speeds, kind):
    traces = write_brain(cpu, FULL, kind, **changes)
    message = refusal(cpu, SOURCE)
    assert f"exp_data.{next(iter(changes))}" in message and speeds in message
    assert "acquisition.sound_speed_m_per_s" in message and "tables" in message
    assert "sound_speed_m_per_s" not in info(cpu, "in.mat")["acquisition"]
    given = SOURCE | {"acquisition": {"sound_speed_m_per_s": 3000}}
    assert_same(read(cpu, given), traces.reshape(1, 3, 3, 10))


def test_brain_with_a_constant_polynomial_and_an_instrument_delay(cpu):
    constant = POLYNOMIAL | {"p": np.array([0, 0, 5900.0])}
    write_brain(cpu, FULL, vel_poly=constant, instrument_delay=0.5e-6)
    acquisition = info(cpu, "in.mat")["acquisition"]
    assert acquisition["sound_speed_m_per_s"] == 5900
    assert acquisition["t0_s"] == pytest.approx(1.5e-6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"tx": np.zeros(9)}, "exp_data.tx: need elements from 1 to 3, got 0"),
        ({"rx": np.full(9, 4.0)}, "exp_data.rx: need elements from 1 to 3, got 4"),
        ({"rx": np.ones(8)}, "exp_data.rx: has 8 entries, but there are 9 traces"),
        ({"time": np.arange(9.0)}, "exp_data.time: has 9 times"),
        ({"time": np.arange(10.0) ** 2}, "exp_data.time: does not rise in even steps"),
        ({"ph_velocity": "fast"}, "exp_data.ph_velocity: is not an array of numbers"),
        ({"location": {"standoff": -0.02}}, "exp_data.location.standoff: tells of a wedge"),
        ({"location": {"standoff": 0.0, "angle1": 12.0}}, "exp_data.location.angle1: tells of"),
    ],
)
def test_brain_that_contradicts_itself_is_refused(cpu, changes, cause):
    write_brain(cpu, FULL, **changes)
    assert cause in refusal(cpu, SOURCE)


def test_axes_are_refused_for_a_known_layout(cpu):
    write_brain(cpu, FULL)
    assert "axes:" in refusal(cpu, SOURCE | {"axes": ["sample", "channel"]})


@pytest.mark.parametrize("name", ["exp_data.mat7.mat", "exp_data.mat73.mat"])
def test_a_real_brain_file(cpu, name):
    want = scipy.io.loadmat(recording("exp_data.mat7.mat"), simplify_cells=True)["exp_data"]
    acquisition = info(cpu, recording(name))["acquisition"]
    assert (acquisition["sample_rate_hz"], acquisition["sound_speed_m_per_s"]) == (25e6, 6300)
    np.testing.assert_array_equal(np.array(acquisition["pairs"]).T + 1, [want["tx"], want["rx"]])
    traces = read(cpu, stage("rf", "replay", path=str(recording(name))))
    assert_same(traces[0, 0], want["time_data"].T)


ELEMENTS_M = (np.arange(128) - 63.5) * 0.3e-3


def plane_delays_s(steer_rad):
    delays_s = ELEMENTS_M * np.sin(steer_rad) / 1540
    return delays_s - delays_s.min()


def write_must(runner, name="RF", **changes):
    param = {"fs": 20e6, "fc": 5e6, "pitch": 0.3e-3, "TXdelay": plane_delays_s(0)} | changes
    present = {name: value for name, value in param.items() if value is not None}
    pulses = samples((2, 128, 10), "float32" if name == "RF" else "complex64")
    write_arrays(runner.folder / "in.mat", "mat5", {name: pulses, "param": present})
    return pulses


@pytest.mark.parametrize("degrees", [10, -10])
def test_must_time_zero_moves_from_the_first_firing_to_the_origin(cpu, degrees):
    steer_rad = np.radians(degrees)
    pulses = write_must(cpu, TXdelay=plane_delays_s(steer_rad), t0=10e-6, PRF=np.uint16(5000))
    described = info(cpu, "in.mat")
    acquisition = described["acquisition"]
    assert acquisition["transmits"] == {"type": "plane", "steer_rad": [pytest.approx(steer_rad)]}
    assert acquisition["t0_s"] == pytest.approx(10e-6 - 2.148e-6, abs=1e-9)
    assert (acquisition["frame_rate_hz"], acquisition["sound_speed_m_per_s"]) == (5000, 1540)
    assert any("param.c is absent" in note for note in described["notes"])
    assert_same(read(cpu, SOURCE), pulses[:, None])


def test_must_delays_may_be_rounded_to_a_clock(cpu):
    write_must(cpu, TXdelay=np.round(plane_delays_s(0.2) * 100e6) / 100e6)
    steer_rad = info(cpu, "in.mat")["acquisition"]["transmits"]["steer_rad"]
    assert steer_rad == [pytest.approx(0.2, abs=1e-4)]


def test_must_iq_has_its_phase_from_the_flight_time(cpu):
    write_must(cpu, "IQ")
    acquisition = info(cpu, "in.mat")["acquisition"]
    assert acquisition["demodulation_frequency_hz"] == 5e6
    assert acquisition["iq_phase_zero"] == "flight_time"


def test_must_without_delays_has_no_time_zero(cpu):
    write_must(cpu, TXdelay=None, t0=10e-6)
    assert not {"transmits", "t0_s"} & set(info(cpu, "in.mat")["acquisition"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"TXapodization": np.ones(64)}, "has 64 weights"),
        ({"elements": np.c_[ELEMENTS_M, ELEMENTS_M**2]}, "may be y or z"),
        ({"TXdelay": np.zeros(64)}, "has 64 delays"),
        ({"TXdelay": np.zeros((2, 128))}, "param.TXdelay: need a row or column"),
        ({"TXdelay": plane_delays_s(0.1) * 1e6}, "is it in seconds?"),
        ({"RXdelay": plane_delays_s(0.1)}, "param.RXdelay: the channels were delayed"),
        ({"radius": 50}, "no convex array"),
        ({"Nelements": 64}, "param.Nelements: is 64"),
    ],
)
def test_must_that_makes_no_sense_is_refused(cpu, changes, cause):
    write_must(cpu, **changes)
    assert cause in refusal(cpu, SOURCE)


def test_a_real_must_file(cpu):
    path = recording("PWI_disk.mat")
    acquisition = info(cpu, path)["acquisition"]
    assert (acquisition["frame_rate_hz"], acquisition["t0_s"]) == (10000, 9.95e-6)
    pulses = read(cpu, stage("rf", "replay", path=str(path)))
    np.testing.assert_array_equal(pulses[:, 0], scipy.io.loadmat(path)["RF"].T)
