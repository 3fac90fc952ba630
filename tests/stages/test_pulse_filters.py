"""matched_filter, deconvolve and hilbert, against NumPy, SciPy and the physics of an echo."""

import numpy as np
import pytest
import scipy.signal
from pytest import approx

from tests.formats.support import write_arrays
from tests.physics import Scan, around, error_db, noise, peak, width
from tests.support import imaging, stage

FS, FC = 40e6, 5e6


def filtered(runner, traces, *stages, **acquisition):
    """The last stage's one frame, from [transmit][channel][sample] or less."""
    np.save(runner.folder / "in.npy", traces)
    acquisition = {"sample_rate_hz": FS, "t0_s": 0} | acquisition
    source = stage("rf", "replay", path="in.npy", acquisition=acquisition)
    return runner.output([source, *stages])["data"][0].reshape(traces.shape)


def refusal(runner, *stages, iq=False):
    source = Scan(n_elements=2, n_samples=64).source(runner.folder, np.ones((1, 2, 64), "float32"))
    stages = [source, *[stage("iq", "demodulate")] * iq, *stages]
    return runner("check", runner.config(stages), status=2).stderr


def chirp(t, length=10e-6, band=4e6):
    """Analytic, and centred on time 0."""
    taper = np.where(abs(t) < length / 2, np.cos(np.pi * t / length) ** 2, 0)
    return taper * np.exp(2j * np.pi * (FC * t + band / length * t**2 / 2))


def burst(t, phase=0.0):
    return np.exp(-0.5 * (t / 0.15e-6) ** 2 + 2j * np.pi * FC * t + 1j * phase)


def times(n, rate=FS):
    return (np.arange(n) - n // 2) / rate


@pytest.mark.parametrize(
    ("n_pulse", "n_samples", "dtype"),
    [(1, 50, "int16"), (13, 700, "float32"), (64, 40, "float64"), (701, 1500, "uint16")],
)
def test_the_matched_filter_is_a_correlation(sono, n_pulse, n_samples, dtype):
    pulse = noise(n_pulse, seed=2).real.astype(float)
    traces = (1000 * noise(3, 3, n_samples).real + 9000 * (dtype == "uint16")).astype(dtype)
    up = stage("up", "upload", transmits_per_stream=2)
    got = filtered(sono, traces, up, stage("mf", "matched_filter", pulse=pulse.tolist()))
    offset = traces.mean(axis=-1, keepdims=True, dtype=float)
    whole = scipy.signal.correlate(traces - offset, pulse[None, None])
    first = n_pulse - 1 - n_pulse // 2
    want = (whole[..., first : first + n_samples] + offset * pulse.sum()) / (pulse @ pulse)
    assert error_db(got, want) < -95


@pytest.mark.parametrize("where", ["rf", "iq", "decimated", "complex pulse", "band-pass sampled"])
def test_a_chirp_is_compressed_where_its_point_lies(sono, where):
    scan = Scan(n_elements=48, n_samples=1400, t0=1.3e-6)
    band = 4e6
    if where == "band-pass sampled":
        scan, band = Scan(n_elements=48, n_samples=400, fs=4 * FC / 3), 1.5e6
    echoes = chirp(scan.time - scan.flight(0.002, 0.03)[..., None], band=band)
    keys = {"pulse": chirp(times(1001, 100e6), band=band).real.tolist(), "sample_rate_hz": 100e6}
    if where == "complex pulse":
        t = times(201, scan.fs)
        iq = chirp(t) * np.exp(-2j * np.pi * FC * t)
        keys = {"pulse": np.stack([iq.real, iq.imag], 1).tolist()}
    stages = imaging(around(0.002), f_number=0, interpolation="cubic")
    if where == "decimated":
        stages[0]["decimation"] = 2
    stages.insert(where not in ("rf", "band-pass sampled"), stage("mf", "matched_filter", **keys))
    saved = sono.output([scan.source(sono.folder, (3 * echoes.real).astype("float32")), *stages])
    x, z, value = peak(saved)
    assert (x, z) == approx((2, 30), abs=0.03)
    assert value == approx(3 * 48, rel=0.03)
    profile = abs(saved["data"][0][:, 40])
    pulse = chirp(times(1001, 100e6), band=band)
    compressed = abs(np.correlate(pulse, pulse, "same"))
    want_m = width(compressed, times(1001, 100e6) * 1540 / 2, 500)
    assert width(profile, saved["z_m"], 40) == approx(want_m, rel=0.05)


@pytest.mark.parametrize("zero", [0, 30.5, 400])
def test_time_zero_may_be_any_sample_of_the_pulse(cpu, zero):
    pulse = chirp(times(401)).real
    trace = chirp((np.arange(2000) - 900 + zero - 200) / FS).real
    keys = {"pulse": pulse.tolist(), "time_zero_sample": zero}
    got = filtered(cpu, trace, stage("mf", "matched_filter", **keys))
    assert (got.argmax(), got.max()) == (900, approx(1, abs=1e-4))


@pytest.mark.parametrize("iq", [False, True])
@pytest.mark.parametrize("n_response", [61, 2030])
def test_deconvolution_gives_back_what_the_detector_met(sono, n_response, iq):
    t = times(n_response)
    response = 0.3 * np.exp(-0.5 * (t / 4e-8) ** 2) * np.cos(2 * np.pi * 4e6 * t + 0.8)
    response[n_response // 2 + 9] += 0.02
    time = np.arange(1500) / FS
    met = np.stack([burst(time - 9e-6), 1e-3 * burst(time - 21e-6, 1), burst(time - 36e-6)])
    heard = scipy.signal.fftconvolve(met, response[None])[:, n_response // 2 :][:, :1500]
    keys = {"impulse_response": response.tolist(), "range_db": 60, "sample_rate_hz": FS}
    mixer = np.exp(-2j * np.pi * FC * time)
    acquisition = {"demodulation_frequency_hz": FC} if iq else {}
    traces, want = (heard * mixer, met * mixer) if iq else (heard.real, met.real)
    got = filtered(sono, traces, stage("flat", "deconvolve", **keys), **acquisition)
    assert max(map(error_db, got, want)) < -50


def test_deconvolution_is_wieners_filter(cpu):
    response, trace = burst(times(64)).real, noise(900).real.astype(float)
    trace -= trace.mean()
    keys = {"impulse_response": response.tolist(), "range_db": 20}
    spectrum = np.fft.rfft(np.roll(np.pad(response, (0, 8192 - 64)), -32))
    gain = spectrum.conj() / (abs(spectrum) ** 2 + 0.01 * abs(spectrum).max() ** 2)
    want = np.fft.irfft(np.fft.rfft(trace, 8192) * gain)[:900]
    assert error_db(filtered(cpu, trace, stage("flat", "deconvolve", **keys)), want) < -70


@pytest.mark.parametrize("n_samples", [1, 2, 200, 2030])
def test_the_hilbert_transform_neither_wraps_nor_keeps_an_offset(sono, n_samples):
    traces = (40000 + 1000 * noise(5, n_samples).real).astype("uint16")
    signal = traces - traces.mean(axis=-1, keepdims=True)
    want = scipy.signal.hilbert(signal, 1 << 18).imag[:, :n_samples]
    assert filtered(sono, traces, stage("turn", "hilbert")) == approx(want, abs=0.3)


@pytest.mark.parametrize(
    ("rate", "iq"), [(FS, False), (4 * FC / 3, False), (0.8 * FC, False), (FC, True)]
)
def test_the_hilbert_transform_turns_the_echo_however_it_was_sampled(cpu, rate, iq):
    t = times(800, rate)
    echo = np.exp(-0.5 * (t / 2e-6) ** 2 + 2j * np.pi * FC * t)
    keys = {"sample_rate_hz": rate, "center_frequency_hz": FC}
    if iq:
        keys["demodulation_frequency_hz"] = FC
    got = filtered(cpu, echo if iq else echo.real, stage("turn", "hilbert"), **keys)
    assert error_db(got, -1j * echo if iq else echo.imag) < -80


def test_a_band_may_begin_at_a_few_kilohertz(sono):
    t = times(4000)
    low, high = np.exp(-0.5 * (t / 1e-6) ** 2) * np.cos(2 * np.pi * np.array([[1e6], [9e6]]) * t)
    band = stage("band", "bandpass", low_hz=5e3, high_hz=7e6)
    assert error_db(filtered(sono, 30000 + 1e4 * (low + high), band), 1e4 * low) < -60


@pytest.mark.parametrize("kind", ["npy", "hdf5", "mat5", "mat73"])
@pytest.mark.parametrize("is_complex", [False, True])
def test_a_pulse_may_lie_in_a_file(cpu, kind, is_complex):
    pulse = noise(9, seed=3) if is_complex else noise(9, seed=3).real
    traces, named = noise(2, 100), {"path": "pulse.npy"}
    np.save(cpu.folder / "pulse.npy", pulse)
    if kind != "npy":
        write_arrays(cpu.folder / "pulse.dat", kind, {"probe": {"pulse": pulse[:, None]}})
        named = {"path": "pulse.dat", "variable": "probe.pulse"}
    listed = np.stack([pulse.real, pulse.imag], 1) if is_complex else pulse

    def run(value):
        mf = stage("mf", "matched_filter", pulse=value, sample_rate_hz=FS)
        return filtered(cpu, traces, mf, demodulation_frequency_hz=FC)

    assert error_db(run(named), run(listed.tolist())) < -120


def test_no_output_replaces_the_pulses_file(cpu):
    write_arrays(cpu.folder / "pulse.h5", "hdf5", {"pulse": np.ones(3)})
    mf = stage("mf", "matched_filter", pulse={"path": "pulse.h5", "variable": "pulse"})
    assert "pulse.h5" in refusal(cpu, mf, stage("out", "save", path="pulse.h5", overwrite=True))


@pytest.mark.parametrize(
    ("keys", "iq", "message"),
    [
        ({"pulse": []}, False, "pulse: need a list of samples"),
        ({"pulse": [0, 0]}, False, "pulse: every sample is 0"),
        ({"pulse": [1, "a"]}, False, "pulse: need a number"),
        ({"pulse": [[1, 0]]}, False, "pulse: is complex, and the input is real RF"),
        ({"pulse": [1, -1]}, True, "sample_rate_hz: missing"),
        ({"pulse": [1, -1, 0, 0, 0, 0]}, False, "time_zero_sample: missing, and pulse lies before"),
        ({"pulse": [1, -1], "time_zero_sample": 2}, False, "time_zero_sample: need 0 to 1"),
        ({"pulse": [1] * 9000, "sample_rate_hz": 1e3}, False, "pulse: 9000 samples at 1000 Hz"),
        ({"pulse": {"variable": "p"}}, False, "pulse: path: missing"),
        ({"pulse": {"path": "absent.npy"}}, False, "absent.npy"),
    ],
)
def test_refusals_name_the_key(cpu, keys, iq, message):
    assert message in refusal(cpu, stage("mf", "matched_filter", **keys), iq=iq)


def test_verify_checks_each_of_them(sono):
    scan = Scan(n_elements=5, n_samples=900)
    stages = [
        scan.source(sono.folder, (500 * noise(1, 5, 900).real).astype("int16")),
        stage("mf", "matched_filter", pulse=chirp(times(201, scan.fs)).real.tolist()),
        stage("flat", "deconvolve", impulse_response=burst(times(31, scan.fs)).real.tolist()),
        stage("turn", "hilbert"),
        stage("out", "save", path="out.h5"),
    ]
    rows = sono("verify", sono.config(stages)).stdout
    assert all(name in rows for name in ("mf", "flat", "turn"))
