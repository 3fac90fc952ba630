"""tgc, bandpass and pulse_inversion, and the second harmonic from end to end."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.live.remote import GRID, Scanner
from tests.physics import Scan, around, error_db, noise, peak
from tests.support import imaging, stage

SMALL = Scan(n_elements=3, n_samples=601, angles=[-0.1, 0.0, 0.1], t0=[-2e-6, 5e-6, 11.3e-6])
GROUPS = stage("up", "upload", transmits_per_stream=2)


def samples(*shape):
    return (1000 * noise(*shape).real).astype(np.int16)


def acquisition_of(runner):
    """That of the channel data in out.h5."""
    return json.loads(runner("info", "out.h5", "--json").stdout)["acquisition"]


def refusal(runner, source, *stages):
    return runner("check", runner.config([source, *stages]), status=2).stderr


T = SMALL.time


@pytest.mark.parametrize(
    ("keys", "gain_db"),
    [
        ({"slope_db_per_s": 1e6, "max_gain_db": 25}, np.clip(1e6 * T, 0, 25)),
        ({"attenuation_db_per_cm_per_mhz": 0.5}, 0.5 * 5 * np.maximum(1540 * T, 0) * 100),
        (
            {"gain_db": [-3, 20, 10], "depth_m": [0.004, 0.01, 0.02]},
            np.interp(1540 * T / 2, [0.004, 0.01, 0.02], [-3, 20, 10]),
        ),
        (
            {"gain_db": [0, 70], "time_s": [1e-6, 30e-6], "slope_db_per_s": 1e5},
            np.interp(T, [1e-6, 30e-6], [0, 70]) + np.maximum(1e5 * T, 0),
        ),
        ({"gain_db": [0, 9, 3]}, np.interp(T, np.linspace(T.min(), T.max(), 3), [0, 9, 3])),
        ({"gain_db": 6}, 6),
    ],
)
def test_gain_follows_each_transmits_flight_time(cpu, keys, gain_db):
    rf = samples(2, 3, 3, 601)
    got = cpu.output([SMALL.source(cpu.folder, rf), stage("tgc", "tgc", **keys)])["data"]
    np.testing.assert_allclose(got, rf * 10 ** (gain_db / 20), rtol=1e-6)


def test_photoacoustic_depth_is_one_way(cpu):
    scan, rf = replace(SMALL, t0=0.0), np.zeros((1, 3, 601), "f4")
    rf[..., 200], rf[..., 201] = 1, -1  # with no offset for tgc to take off
    source = scan.source(cpu.folder, rf, transmits={"type": "none"})
    got = cpu.output([source, stage("tgc", "tgc", gain_db=[0, 40], depth_m=[0, 0.04])])["data"]
    assert got[0, 0, 0, 200] == pytest.approx(10 ** (15.4 / 20))


def test_gain_follows_a_list_of_pairs(cpu):
    pairs = [[2, 0], [0, 1], [1, 1], [0, 2]]
    source = SMALL.source(cpu.folder, np.ones((1, 4, 601), "f4"), pairs=pairs)
    got = cpu.output([source, stage("tgc", "tgc", slope_db_per_s=1e6)])["data"][0, 0]
    np.testing.assert_allclose(got, 10 ** (np.maximum(1e6 * T[[2, 0, 1, 0], 0], 0) / 20), 1e-6)


@pytest.mark.parametrize("is_iq", [False, True])
@pytest.mark.parametrize("order", ["adjacent", "halves"])
def test_groups_and_batches_give_the_same_frames(sono, order, is_iq):
    twice = (lambda a: np.repeat(a, 2)) if order == "adjacent" else (lambda a: np.tile(a, 2))
    scan = replace(SMALL, angles=twice(SMALL.angles).tolist(), t0=twice(SMALL.t0).tolist())
    frames = noise(5, 6, 3, 601) if is_iq else samples(5, 6, 3, 601)
    source = scan.source(sono.folder, frames, **{"demodulation_frequency_hz": 5e6} if is_iq else {})
    chain = [
        stage("tgc", "tgc", slope_db_per_s=1e6),
        stage("band", "bandpass", low_hz=3e6, high_hz=8e6),
        stage("pi", "pulse_inversion", order=order),
    ]
    batched = sono.output([source | {"batch_frames": 3}, *chain])["data"]
    assert np.array_equal(sono.output([source, GROUPS, *chain])["data"], batched)
    twins = (
        frames.reshape(5, 3, 2, 3, -1) if order == "adjacent" else frames.reshape(5, 2, 3, 3, -1)
    )
    summed = twins.sum(2 if order == "adjacent" else 1, dtype=frames.dtype)
    want = sono.output(
        [
            SMALL.source(sono.folder, summed)
            | {"acquisition": source["acquisition"] | SMALL.acquisition()},
            *chain[:2],
        ]
    )
    assert error_db(batched, want["data"]) < -110


def tones(runner, frequencies_hz, fs, mixer_hz, **band):
    """The complex gain that bandpass gives each frequency, away from the record's ends."""
    scan = Scan(n_elements=len(frequencies_hz), fs=fs, n_samples=1500, t0=3.3e-6)
    turns = np.exp(2j * np.pi * (frequencies_hz[:, None] - (mixer_hz or 0)) * scan.time[0])
    if mixer_hz is None:
        scan = replace(scan, angles=[0.0, 0.0])
        source = scan.source(runner.folder, np.array([turns.real, turns.imag]))
    else:
        source = scan.source(runner.folder, turns[None], demodulation_frequency_hz=mixer_hz)
    got = runner.output([source, stage("band", "bandpass", **band)])["data"][0]
    got = got[0] + 1j * got[1] if mixer_hz is None else got[0]
    return (got / turns)[:, 750]


@pytest.mark.parametrize(
    ("fs", "mixer_hz", "zone", "low", "high", "slope"),
    [
        (20e6, None, (0, 10e6), 3e6, 7e6, 2e6),
        (20e6, None, (0, 10e6), 1e6, None, 1e6),
        (20e6, None, (0, 10e6), None, 8e6, 2e6),
        (20e6 / 3, None, (10e6 / 3, 20e6 / 3), 4.2e6, 5.4e6, 0.6e6),
        (4e6, None, (4e6, 6e6), 4.6e6, 5.6e6, 0.4e6),
        (6e6, 5e6, (2e6, 8e6), 5.5e6, 7e6, 0.75e6),
        (12e6, 0.0, (0, 12e6), 3e6, 9e6, 3e6),
    ],
    ids=["rf", "high-pass", "low-pass", "mirrored", "third zone", "iq", "analytic"],
)
def test_the_band_is_flat_with_no_lag_and_the_rest_is_gone(
    cpu, fs, mixer_hz, zone, low, high, slope
):
    edges = {key: edge for key, edge in (("low_hz", low), ("high_hz", high)) if edge}
    f = np.append(np.linspace(*zone, 201), list(edges.values()))
    gain = tones(cpu, f, fs, mixer_hz, **edges)
    inside = np.minimum(f - (low or -np.inf), (high or np.inf) - f)
    assert abs(gain[inside >= slope / 2] - 1).max() < 1e-3
    assert abs(gain[inside <= -slope / 2]).max() < 1e-3
    np.testing.assert_allclose(gain[201:], 0.5, atol=1e-3)


def test_transition_hz_sets_the_slope(cpu):
    gain = tones(cpu, np.array([2.9e6, 3.1e6]), 20e6, None, low_hz=3e6, transition_hz=0.2e6)
    np.testing.assert_allclose(gain, [0, 1], atol=1e-3)


def test_a_band_given_as_its_alias_gets_a_warning(cpu):
    source = replace(SMALL, fs=20e6 / 3).source(cpu.folder, samples(3, 3, 601))
    config = cpu.config([source, stage("band", "bandpass", low_hz=1e6, high_hz=2e6)])
    assert "sampled between 3.333 and 6.667 MHz" in cpu("check", config).stderr


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_twins_neither_overflow_nor_lose_their_difference(sono, dtype):
    most, least = np.iinfo(dtype).max, np.iinfo(dtype).min
    rf = np.array([[[most, least, most]], [[most, least, 3 - most]]], dtype)
    source = Scan(n_elements=1, angles=[0.0, 0.0]).source(sono.folder, rf)
    got = sono.output([source, stage("pi", "pulse_inversion")])["data"]
    assert got.tolist() == [[[np.float32([2 * most, 2 * least, 3]).tolist()]]]


HALF = [(t, e) for t in range(3) for e in range(t, 3)]


@pytest.mark.parametrize(("order", "n_rows"), [("adjacent", 1), ("halves", 1), ("halves", 2)])
def test_twins_of_a_half_matrix(sono, order, n_rows):
    if order == "adjacent":
        elements, twin_axis = [0, 0, 1, 1, 2, 2], 2
        pairs = [[2 * t + k, e] for t, e in HALF for k in (0, 1)]
    else:
        elements, twin_axis = [0, 1, 2] * 2, 1
        pairs = [[t + k, e] for k in (0, 3) for t, e in HALF]
    rf = samples(3, n_rows, 12 // n_rows, 37)
    transmits = {"type": "single_element", "elements": elements}
    source = Scan(n_elements=3).source(sono.folder, rf, pairs=pairs, transmits=transmits)
    twins = stage("pi", "pulse_inversion", order=order)
    got = sono.output([source, twins])["data"]
    want = rf.reshape((3, 6, 2, 37) if order == "adjacent" else (3, 2, 6, 37)).sum(twin_axis)
    assert np.array_equal(got, want[:, None])
    after = acquisition_of(sono)
    assert after["pairs"] == [list(pair) for pair in HALF]
    assert after["transmits"]["elements"] == [0, 1, 2]
    pairs[-2:] = pairs[:-3:-1]
    assert "acquisition.pairs: trace" in refusal(sono, source, twins)


A, B = [0, 0, 0.02], [0.001, 0, 0.02]


@pytest.mark.parametrize(
    ("key", "first", "second", "others"),
    [
        ("transmits.steer_rad", 0.0, 0.1, {"type": "plane"}),
        ("transmits.elevation_rad", 0.0, 0.1, {"type": "plane", "steer_rad": 0}),
        ("transmits.elements", 2, 0, {"type": "single_element"}),
        ("transmits.source_m", A, B, {"type": "point", "apodization": [1, 1, 0]}),
        ("transmits.delays_s", [0, 0, None], [0, 1e-7, 2e-7], {"type": "delays"}),
        ("transmits.apodization", [1, 1, 0], [1, 1, 1], {"type": "plane", "steer_rad": [0] * 4}),
        ("channel_elements", [0, 1, 2], [2, None, 0], {"type": "none"}),
        ("t0_s", 0, 1e-7, {"type": "none"}),
    ],
)
def test_twins_must_match_and_become_one_transmit(cpu, key, first, second, others):
    source = Scan(n_elements=3).source(cpu.folder, samples(4, 3, 8), transmits=others)
    setting = f"--set=rf.acquisition.{key}={json.dumps([first, second, first, second])}"
    config = cpu.config([source, stage("pi", "pulse_inversion")])
    message = cpu("check", config, setting, status=2).stderr
    assert f'transmits 0 and 1, which differ in acquisition.{key}; "halves" would fit' in message
    cpu.output([source, stage("pi", "pulse_inversion", order="halves")], setting)
    listed = acquisition_of(cpu)
    for word in key.split("."):
        listed = listed[word]
    assert listed == [first, second]


@pytest.mark.parametrize(
    ("type", "keys", "words"),
    [
        ("tgc", {}, "slope_db_per_s: missing"),
        ("tgc", {"gain_db": []}, "gain_db: is empty"),
        ("tgc", {"depth_m": [0.01]}, "gain_db: missing"),
        ("tgc", {"gain_db": [1, 2], "depth_m": [0.01]}, "depth_m: lists 1 values"),
        ("tgc", {"gain_db": [1, 2], "time_s": [2e-6, 1e-6]}, "time_s: must rise"),
        ("tgc", {"gain_db": [1, 2], "depth_m": [0, 30]}, "check its unit"),
        ("tgc", {"gain_db": [1], "depth_m": [0], "time_s": [0]}, "not both"),
        ("bandpass", {}, "low_hz: missing"),
        ("bandpass", {"low_hz": 7e6, "high_hz": 3e6}, "high_hz: 3e+06 Hz is not above"),
        ("bandpass", {"low_hz": 8e6, "high_hz": 12e6}, "high_hz: the band crosses 1e+07 Hz"),
        ("bandpass", {"low_hz": 3, "high_hz": 7}, "are they all in Hz?"),
        ("bandpass", {"low_hz": 3e6, "high_hz": 4e6, "transition_hz": 2e6}, "wider than the band"),
        ("pulse_inversion", {}, "3 transmits, so not each has a twin"),
        ("demodulate", {"center_frequency_hz": 10e6}, '"it": center_frequency_hz: 1e+07 Hz is on'),
    ],
)
def test_bad_keys_are_refused(cpu, type, keys, words):
    source = SMALL.source(cpu.folder, samples(3, 3, 601))
    assert words in refusal(cpu, source, stage("it", type, **keys))


def test_what_the_input_cannot_give_is_refused(cpu):
    iq = SMALL.source(cpu.folder, noise(3, 3, 601), demodulation_frequency_hz=15e6)
    band, gain = stage("band", "bandpass", high_hz=2e6), stage("tgc", "tgc", slope_db_per_s=1)
    assert "outside the 5e+06 to 2.5e+07 Hz" in refusal(cpu, iq, band)
    assert "outside the 5e+06" in refusal(
        cpu, iq, stage("iq", "demodulate", center_frequency_hz=3e7)
    )
    assert "needs RF or IQ" in refusal(cpu, iq, stage("env", "envelope"), band)
    assert "before beamform" in refusal(cpu, iq, *imaging(around(z=0.01)), gain)
    del iq["acquisition"]["t0_s"]
    assert "acquisition.t0_s: missing" in refusal(cpu, iq, gain)


HARMONIC = Scan(
    n_elements=48,
    pitch=0.2e-3,
    fs=40e6,
    fc=3e6,
    sigma=0.35e-6,
    n_samples=700,
    angles=[-0.08, -0.08, 0.0, 0.0, 0.08, 0.08],
    t0=[12.03e-6, 12.03e-6, 12.5e-6, 12.5e-6, 11.71e-6, 11.71e-6],
)
SPOT = around(0.001, 0.015, half=1.2e-3, count=49)


def harmonic_echoes():
    """A scatterer that answers p + p^2 / 50, beside one 20 times as strong that answers p. With
    p = Re a, the positive frequencies of p^2 are a^2 / 2. The analytic signal and the real one."""
    sign = np.reshape([1, -1] * 3, (-1, 1, 1))
    pulse, linear = sign * HARMONIC.analytic(0.001, 0.015), sign * HARMONIC.analytic(0.0003, 0.0155)
    return pulse + pulse**2 / 100 + 20 * linear, (pulse + 20 * linear).real + pulse.real**2 / 50


@pytest.mark.parametrize("form", ["rf", "first_sample", "flight_time"])
def test_the_second_harmonic_is_imaged_from_a_config(sono, form):
    analytic, rf = harmonic_echoes()
    if form == "rf":
        source = HARMONIC.source(sono.folder, np.round(1e7 * rf).astype(np.int32))
    else:
        t = HARMONIC.time - (HARMONIC.time[..., :1] if form == "first_sample" else 0)
        iq = 1e7 * analytic * np.exp(-2j * np.pi * 3e6 * t)
        source = HARMONIC.source(sono.folder, iq, demodulation_frequency_hz=3e6, iq_phase_zero=form)
    stages = [
        source,
        stage("pi", "pulse_inversion"),
        stage("band", "bandpass", low_hz=3e6, high_hz=9e6, transition_hz=1e6),
        stage("iq", "demodulate", center_frequency_hz=6e6),
        *imaging(SPOT, interpolation="cubic", transmit_weights="none")[1:],
    ]
    saved = sono.output(stages)
    x, z, value = peak(saved)
    assert (x, z) == pytest.approx((1, 15))
    assert value == pytest.approx(1e7 * 2 / 100 * 3 * 48, rel=0.01)

    # Every pixel is the sum of the squared pulse over the flights to it.
    half = replace(HARMONIC, angles=HARMONIC.angles[::2])
    late = half.flight(*np.meshgrid(saved["x_m"], saved["z_m"]))
    late -= half.flight(0.001, 0.015)[..., None, None]
    want = 2e5 * np.exp(-((late / half.sigma) ** 2) + 2j * np.pi * 6e6 * late).sum((0, 1))
    assert error_db(saved["data"][0], want) < -40
    assert json.loads(sono("verify", sono.config(stages), "--json").stdout)["ok"]


def test_gain_and_band_change_during_a_run(device_lab):
    stages = [stage("tgc", "tgc", gain_db=0), stage("band", "bandpass", low_hz=1e6), *imaging(GRID)]
    scanner = Scanner(device_lab, stages)
    scanner.send()
    for changes in [{"tgc.gain_db": [20, 20]}, {"band.low_hz": 5e6}]:
        scanner.set(changes)
        scanner.send()
    plain, louder, halved = scanner.frames()
    assert error_db(louder, 10 * plain) < -50
    assert abs(halved).max() / abs(louder).max() == pytest.approx(0.5, abs=0.07)


def test_bench_checks_and_times_a_stage(sono):
    (row,) = json.loads(sono("bench", "pulse-inversion-iq", "--json").stdout)
    assert row["error_db"] < -120
    assert 1e-3 * row["kernel_ms"] * row["moved_bytes_per_s"] == pytest.approx(96 * 96 * 1024 * 12)
