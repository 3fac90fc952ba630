"""decode, against the full matrix that each element would give alone."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import hadamard

from tests.live.lab import receive
from tests.live.remote import Remote
from tests.physics import Scan, around, error_db, peak
from tests.support import imaging, stage

N = 16
FULL = Scan(n_elements=N, n_samples=320, t0=6e-6, angles=None)
POINT = {"x": 0.001, "z": 0.010}
GRID = around(**POINT, count=21)
DECODE = stage("elements", "decode")
RNG = np.random.default_rng(7)
HADAMARD = hadamard(N).astype(float)


@pytest.fixture(autouse=True)
def same_draws_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(7).bit_generator.state


def fire(code, delays_s=0.0, t0_s=FULL.t0, scan=FULL):
    """The analytic echoes of the point, where element e fires code[t][e] at delays_s[t][e]."""
    delays_s = np.broadcast_to(delays_s, code.shape) - np.reshape(t0_s, (-1, 1)) + scan.t0
    return np.array(
        [
            np.einsum("e,ecn->cn", row, scan.analytic(**POINT, late=late[:, None, None]))
            for row, late in zip(code, delays_s, strict=True)
        ]
    )


def delays(code, delays_s=0.0):
    delays_s = np.broadcast_to(delays_s, code.shape)
    return {"type": "delays", "delays_s": delays_s.tolist(), "apodization": code.tolist()}


def decoded(sono, source, **keys):
    """The first frame, and its acquisition."""
    data = sono.output([source, DECODE | keys])["data"][0]
    return data, json.loads(sono("info", "out.h5", "--json").stdout)["acquisition"]


def in_form(form, analytic, t0_s, scan=FULL):
    """Samples as a scanner would store them, and the keys that say how."""
    if form == "rf":
        return analytic.real, {}
    time = np.arange(scan.n_samples) / scan.fs
    if form == "flight_time":
        time = time + np.reshape(t0_s, (-1, 1, 1))
    mixer = 0 if form == "analytic" else 4.7e6
    keys = {"demodulation_frequency_hz": mixer}
    if mixer:
        keys["iq_phase_zero"] = form
    return analytic * np.exp(-2j * np.pi * mixer * time), keys


CODES = {
    "hadamard": HADAMARD,
    "s_matrix": np.c_[(1 - HADAMARD[1:, 1:]) / 2, np.zeros(N - 1)],
    "tapered": HADAMARD * np.hanning(N + 2)[1:-1],
    "twice_as_many": RNG.normal(size=(2 * N + 1, N)),
    "every_other_element": np.kron(hadamard(N // 2), [[0.0, 1.0]]),
}


@pytest.mark.parametrize("form", ["rf", "flight_time"])
@pytest.mark.parametrize("name", CODES)
def test_a_real_code_gives_the_full_matrix(sono, name, form):
    code = CODES[name]
    samples, keys = in_form(form, fire(code), FULL.t0)
    transmits = {"type": "plane", "steer_rad": 0, "apodization": code.tolist()}
    got, acquisition = decoded(sono, FULL.source(sono.folder, samples, transmits=transmits, **keys))
    senders = np.flatnonzero(code.any(axis=0))
    assert error_db(got, in_form(form, FULL.analytic(**POINT), FULL.t0)[0][senders]) < -110
    assert acquisition["t0_s"] == FULL.t0
    assert acquisition["transmits"]["type"] == "single_element"
    assert acquisition["transmits"].get("elements", list(range(N))) == senders.tolist()


def test_more_transmits_than_elements_are_a_least_squares_fit(sono):
    code, rf = CODES["twice_as_many"], RNG.integers(-9999, 9999, (3, 2 * N + 1, N, 50), np.int16)
    source = FULL.source(sono.folder, rf, transmits=delays(code))
    want = np.einsum("et,ftcn->fecn", np.linalg.pinv(code), rf)
    assert error_db(sono.output([source, DECODE])["data"], want) < -110


@pytest.mark.parametrize(
    ("form", "fs"),
    [
        ("rf", 20e6),
        ("rf", 6.667e6),  # the second Nyquist zone
        ("rf", 4e6),  # and the third
        ("analytic", 20e6),
        ("analytic", 5e6),
        ("first_sample", 5e6),
        ("flight_time", 5e6),
    ],
)
def test_any_delays_and_starts_give_the_full_matrix(sono, form, fs):
    scan = replace(FULL, fs=fs, sigma=0.8e-6, t0=4.03e-6, n_samples=int(20e-6 * fs))
    rng = np.random.default_rng(3)
    code = rng.choice([-1, -0.5, 0.5, 1], (3 * N, N))
    delays_s, t0_s = rng.uniform(0, 5e-6, code.shape), scan.t0 + rng.uniform(0, 1e-6, 3 * N)
    samples, keys = in_form(form, fire(code, delays_s, t0_s, scan), t0_s, scan)
    keys |= {"transmits": delays(code, delays_s), "t0_s": t0_s.tolist()}
    source = scan.source(sono.folder, samples, **keys)
    got, acquisition = decoded(sono, source)
    scan = replace(scan, t0=acquisition["t0_s"])
    assert error_db(got, in_form(form, scan.analytic(**POINT), scan.t0, scan)[0]) < -45
    assert json.loads(sono("verify", sono.config([source, DECODE]), "--json").stdout)["ok"]


def test_an_offset_leaves_no_step_at_the_ends_of_a_delayed_trace(sono):
    rng = np.random.default_rng(5)
    delays_s = rng.uniform(0, 1e-6, (2 * N, N))
    code = np.r_[HADAMARD, HADAMARD]
    rf = 1000 * fire(code, delays_s).real + rng.uniform(30000, 34000, (N, 1))
    source = FULL.source(sono.folder, rf.round().astype("uint16"), transmits=delays(code, delays_s))
    got, acquisition = decoded(sono, source)
    assert error_db(got, 1000 * replace(FULL, t0=acquisition["t0_s"]).analytic(**POINT).real) < -30
    assert json.loads(sono("verify", sono.config([source, DECODE]), "--json").stdout)["ok"]


def test_regularization_is_tikhonovs_at_each_frequency(cpu):
    code, delays_s = RNG.normal(size=(5, N)), RNG.uniform(0, 0.2e-6, (5, N))
    rf = fire(code, delays_s).real
    source = FULL.source(cpu.folder, rf, transmits=delays(code, delays_s))
    got, acquisition = decoded(cpu, source, regularization=0.3)
    f = np.fft.rfftfreq(2048, 1 / FULL.fs)[:, None, None]
    h = code * np.exp(-2j * np.pi * f * (delays_s + acquisition["t0_s"] - FULL.t0))
    u, s, vh = np.linalg.svd(h, full_matrices=False)
    gains = s / (s**2 + 0.3**2 * np.mean(s**2, axis=1, keepdims=True))
    rf -= rf.mean(axis=-1, keepdims=True)  # as decode does, for an ADC's offset
    spectra = np.einsum("fke,fk,ftk,tcf->ecf", vh.conj(), gains, u.conj(), np.fft.rfft(rf, 2048))
    assert error_db(got, np.fft.irfft(spectra)[..., : FULL.n_samples]) < -80


def waves(kind):
    """The transmits of a kind of wave, and when their elements fire."""
    if kind == "plane":
        angles = np.arcsin(np.linspace(-0.6, 0.6, 25))
        return {"steer_rad": angles.tolist()}, np.outer(np.sin(angles), FULL.x) / FULL.c
    x, z = np.linspace(-6e-3, 6e-3, 25), 0.008 if kind == "focused" else -0.008
    paths = np.hypot(x, z)[:, None] - np.hypot(np.subtract.outer(x, FULL.x), z)
    return {"source_m": [[at, 0, z] for at in x]}, np.sign(z) * paths / FULL.c


@pytest.mark.parametrize("time_zero", ["origin", "first_firing"])
@pytest.mark.parametrize("kind", ["plane", "focused", "diverging"])
def test_refocused_waves_give_the_image_of_the_full_matrix(sono, kind, time_zero):
    keys, delays_s = waves(kind)
    if time_zero == "first_firing":
        delays_s = delays_s - delays_s.min(axis=1, keepdims=True)
    keys |= {"type": "plane" if kind == "plane" else "point", "time_zero": time_zero}
    want = sono.output([FULL.source(sono.folder, FULL.rf(**POINT)), *imaging(GRID)])["data"]
    rf = fire(np.ones(delays_s.shape), delays_s).real
    got = sono.output([FULL.source(sono.folder, rf, transmits=keys), DECODE, *imaging(GRID)])
    assert error_db(got["data"], want) < -35


@pytest.mark.parametrize("after_demodulate", [False, True])
def test_a_steered_code_gives_the_image_of_the_full_matrix(sono, after_demodulate):
    want = sono.output([FULL.source(sono.folder, FULL.rf(**POINT)), *imaging(GRID)])["data"]
    transmits = {"type": "plane", "steer_rad": 0.3, "apodization": HADAMARD.tolist()}
    rf = fire(HADAMARD, FULL.x * np.sin(0.3) / FULL.c).real
    stages = imaging(GRID)
    stages.insert(after_demodulate, DECODE)
    got = sono.output([FULL.source(sono.folder, rf, transmits=transmits), *stages])["data"]
    assert error_db(got, want) < -35


@pytest.mark.parametrize("as_pairs", [False, True])
@pytest.mark.parametrize("late_s", [0, 1e-6])
def test_a_code_that_is_sent_once_for_each_receive_aperture(sono, as_pairs, late_s):
    code = np.repeat(HADAMARD, 2, axis=0)
    delays_s = np.outer(RNG.uniform(0, late_s, 2 * N), np.ones(N))
    heard = np.array([RNG.permutation(np.arange(t % 2, N, 2)) for t in range(2 * N)])
    rf = np.take_along_axis(fire(code, delays_s).real, heard[..., None], axis=1)
    keys = {"channel_elements": heard.tolist()}
    if as_pairs:
        keys = {"pairs": [[t, int(e)] for t, row in enumerate(heard) for e in row]}
    source = FULL.source(sono.folder, rf, transmits=delays(code, delays_s), **keys)
    got, acquisition = decoded(sono, source)
    want = replace(FULL, t0=acquisition["t0_s"]).rf(**POINT)
    assert sorted(acquisition["channel_elements"]) == list(range(N))
    assert error_db(got, want[:, acquisition["channel_elements"]]) < -45


def test_replay_decodes_a_code_with_no_key(sono):
    rf = fire(HADAMARD).real
    for name, frame, keys in [
        ("coded", rf, {"transmits": delays(HADAMARD)}),
        ("full", FULL.rf(**POINT), {}),
    ]:
        source = FULL.source(sono.folder, frame, **keys)
        sono.run([source, stage("kept", "record", path=f"{name}.h5")])
        sono("replay", f"{name}.h5", "-o", f"{name}_image.h5")
    got, want = sono.saved("coded_image.h5"), sono.saved("full_image.h5")
    assert peak(got)[:2] == pytest.approx((1, 10), abs=0.15)
    assert error_db(got["data"], want["data"]) < -50


def test_the_simulator_sends_a_code_element_by_element(cpu):
    delays_s = RNG.uniform(0, 1e-6, (N, N))
    source = stage(
        "rf",
        "simulate",
        acquisition=FULL.acquisition(transmits=delays(HADAMARD, delays_s)),
        n_samples=FULL.n_samples,
        fractional_bandwidth=np.sqrt(2 * np.log(2)) / (np.pi * FULL.fc * FULL.sigma),
        scatterers=[{"position_m": [POINT["x"], 0, POINT["z"]]}],
    )
    assert error_db(cpu.output([source])["data"][0], fire(HADAMARD, delays_s).real) < -100


def test_a_code_of_too_low_a_rank_is_refused_until_it_is_regularized(cpu):
    code = np.r_[HADAMARD[:9], HADAMARD[:7] + HADAMARD[1:8]]
    rf = fire(code).real
    source = FULL.source(cpu.folder, rf, transmits=delays(code))
    cpu.run([source, stage("kept", "record", path="scan.h5")])
    for result in cpu.run([source, DECODE], status=2), cpu("replay", "scan.h5", status=2):
        assert "transmits.apodization: the code has rank 9 and 16 elements send" in result.stderr
        assert "regularization" in result.stderr
    got, _ = decoded(cpu, source, regularization=1e-3)
    assert error_db(got, np.einsum("et,tcn->ecn", np.linalg.pinv(code), rf)) < -80


WALKING = [[(t + c) % 32 for c in range(N)] for t in range(32)]


@pytest.mark.parametrize(
    ("n_transmits", "keys", "words"),
    [
        (1, {"transmits": {"type": "none"}}, "nothing to decode"),
        (1, {"transmits": {"type": "plane", "steer_rad": 0}}, "rank 1 and 16 elements send"),
        (4097, {"transmits": {"type": "plane", "steer_rad": [0] * 4097}}, "at most 4096"),
        (2, {"transmits": delays(np.ones((2, N)), [[0], [1e-3]])}, "check their units"),
        (
            32,
            {"probe": {"n_elements": 32, "pitch_m": 3e-4}, "channel_elements": WALKING},
            "more than 16 different sets of transmits",
        ),
    ],
)
def test_what_cannot_be_decoded_is_refused(cpu, n_transmits, keys, words):
    source = FULL.source(cpu.folder, np.ones((n_transmits, N, 64), np.float32), **keys)
    assert words in cpu.run([source, DECODE], status=2).stderr


def test_a_code_reaches_taps_and_outlasts_live_changes(device_lab):
    lab = device_lab
    source = FULL.source(lab.folder, fire(HADAMARD).real, transmits=delays(HADAMARD))
    taps = [
        stage(f"{name}_tap", "tap", input=name, endpoint=lab.endpoint("ipc"))
        for name in ("rf", "elements")
    ]
    remote = Remote(lab, [source | {"loop": True, "rate_hz": 20}, DECODE, *taps])
    remote.set({"rf.acquisition.t0_s": 7e-6, "elements.regularization": 1})
    for tap in taps:
        subscriber = lab.subscriber(tap["endpoint"])
        while (message := receive(subscriber))[1]["acquisition"]["t0_s"] != 7e-6:
            pass
        if tap["input"] == "rf":
            assert message[1]["acquisition"]["transmits"]["apodization"] == HADAMARD.tolist()
    remote.stop()
    assert error_db(message[2], FULL.rf(**POINT) / 2) < -100
