"""Recordings as another program sees them: read by pyuff_ustb, and focused by UFF's own rules."""

import h5py
import numpy as np
import pytest
import pyuff_ustb

from tests.formats.support import (
    FRAME,
    assert_same,
    info,
    raw_source,
    read,
    refusal,
    replay,
    samples,
)
from tests.support import stage

SPEED, CARRIER_HZ, RATE_HZ, N_SAMPLES = 1540, 5e6, 40e6, 1200
TARGET_M = np.array([0.002, 0.001, 0.015])
ANGLES = np.linspace(-0.3, 0.3, 6)
FLAT_M = np.stack([np.linspace(-0.005, 0.005, 6), np.zeros(6), np.zeros(6)], axis=1)
CURVED_M = np.stack([0.02 * np.sin(ANGLES), ANGLES / 500, 0.02 * np.cos(ANGLES) - 0.0195], axis=1)

PLANES = {"type": "plane", "steer_rad": [-0.2, 0, 0.3], "elevation_rad": [0, 0.1, 0]}
SINGLES = {"type": "single_element"}
HALF = [[tx, rx] for tx in range(6) for rx in range(tx, 6)]
CASES = {
    "one plane wave": (FLAT_M, {"transmits": {"type": "plane", "steer_rad": [0.1]}}),
    "plane waves": (FLAT_M, {"transmits": PLANES}),
    "from the first firing": (FLAT_M, {"transmits": PLANES | {"time_zero": "first_firing"}}),
    "a t0 each": (FLAT_M, {"transmits": PLANES, "t0_s": [5.03e-6, 6.17e-6, 7.31e-6]}),
    "some elements": (FLAT_M, {"transmits": SINGLES | {"elements": [5, 0, 2]}}),
    "on both sides of z = 0": (CURVED_M, {"transmits": SINGLES}),
    "half matrix": (FLAT_M, {"transmits": SINGLES, "pairs": HALF[::-1]}),
}


def direction(steer_rad, elevation_rad):
    level = np.cos(elevation_rad)
    return np.array([np.sin(steer_rad) * level, np.sin(elevation_rad), np.cos(steer_rad) * level])


def arrivals_m(transmits, positions_m):
    if transmits["type"] == "single_element":
        return np.linalg.norm(TARGET_M - positions_m[transmits.get("elements", range(6))], axis=1)
    elevations = transmits.get("elevation_rad", [0])
    ways = np.array([direction(*a) for a in zip(transmits["steer_rad"], elevations, strict=True)])
    lead_m = -(ways @ positions_m.T).min(axis=1) if "time_zero" in transmits else 0
    return ways @ TARGET_M + lead_m


def echoes(acquisition, positions_m, signal):
    """A frame with a pulse of height 1 and phase 0 from the target in each trace."""
    paths_m = arrivals_m(acquisition["transmits"], positions_m)[:, None, None]
    paths_m = paths_m + np.linalg.norm(TARGET_M - positions_m, axis=1)[:, None]
    since_first_s = np.arange(N_SAMPLES) / RATE_HZ
    flight_s = np.reshape(acquisition["t0_s"], (-1, 1, 1)) + since_first_s
    late_s = flight_s - paths_m / SPEED
    frame = np.exp(-((late_s / 0.3e-6) ** 2) + 2j * np.pi * CARRIER_HZ * late_s)
    if signal == "rf":
        frame = frame.real.astype("float32")
    else:
        mixer_s = flight_s if signal == "flight_time" else since_first_s
        frame = (frame * np.exp(-2j * np.pi * CARRIER_HZ * mixer_s)).astype("complex64")
    if "pairs" in acquisition:
        frame = frame[tuple(np.transpose(acquisition["pairs"]))][None]
    return frame


def uff_arrival_m(wave):
    source = wave.source
    if wave.wavefront == pyuff_ustb.Wavefront.plane:
        assert np.isinf(source.distance)
        return direction(source.azimuth, source.elevation) @ TARGET_M
    onward_m = np.linalg.norm(TARGET_M - source.xyz)
    return onward_m - source.distance if source.z < 0 else onward_m + source.distance


def uff_values_at_target(channel_data):
    """What each trace adds to the target's pixel."""
    c = channel_data
    waves = c.sequence if isinstance(c.sequence, list) else [c.sequence]
    sample_s = c.initial_time + np.arange(c.N_samples) / c.sampling_frequency
    for w, wave in enumerate(waves):
        for e, element_m in enumerate(c.probe.xyz):
            path_m = uff_arrival_m(wave) + np.linalg.norm(TARGET_M - element_m)
            t_s = path_m / c.sound_speed - wave.delay
            value = np.interp(t_s, sample_s, c.data[:, e, w, 0])
            yield value * np.exp(2j * np.pi * c.modulation_frequency * t_s)


def describe(case, signal):
    positions_m, keys = CASES[case]
    acquisition = {
        "sample_rate_hz": RATE_HZ,
        "center_frequency_hz": CARRIER_HZ,
        "sound_speed_m_per_s": SPEED,
        "t0_s": 5.03e-6,
        "probe": {"positions_m": positions_m.tolist()},
    } | keys
    if signal != "rf":
        acquisition |= {"demodulation_frequency_hz": CARRIER_HZ, "iq_phase_zero": signal}
    return acquisition, positions_m


def record(runner, source, status=0):
    stages = [source, stage("file", "record", path="scan.uff")]
    return runner.run([*stages, stage("live", "save", input="rf", path="live.h5")], status=status)


@pytest.mark.parametrize("signal", ["rf", "first_sample", "flight_time"])
@pytest.mark.parametrize("case", CASES)
def test_every_trace_is_in_place_and_in_phase_and_replays(cpu, case, signal):
    acquisition, positions_m = describe(case, signal)
    frame = echoes(acquisition, positions_m, signal)
    frames = np.stack([frame, -frame])
    source = raw_source(cpu, frames, acquisition=acquisition)
    if (case, signal) == ("a t0 each", "flight_time"):
        assert "UFF cannot describe" in record(cpu, source, status=2).stderr
        return
    record(cpu, source)

    channel_data = pyuff_ustb.Uff(str(cpu.folder / "scan.uff")).read("channel_data")
    np.testing.assert_allclose(channel_data.probe.xyz, positions_m, atol=1e-15)
    assert channel_data.pulse.center_frequency == CARRIER_HZ
    values = list(uff_values_at_target(channel_data))
    assert len(values) == 6 * len(arrivals_m(acquisition["transmits"], positions_m))
    # Linear interpolation at eight samples a period loses up to 8% of RF.
    np.testing.assert_allclose(values, 1, atol=0.08 if signal == "rf" else 0.003)

    again, live = cpu.output([stage("rf", "replay", path="scan.uff")]), cpu.saved("live.h5")
    assert_same(again["data"], frames)
    for name in "sequence", "timestamp_s", "clock":
        assert_same(again[name], live[name])
    assert info(cpu, "scan.uff")["acquisition"] == info(cpu, "live.h5")["acquisition"]


def test_integer_iq_keeps_its_type_and_absent_pairs_are_zeros(cpu):
    acquisition, _ = describe("some elements", "first_sample")
    acquisition["pairs"] = [[2, 1], [0, 4], [1, 1]]
    frames = samples((300, 1, 3, 10, 2))
    axes = ["transmit", "channel", "sample", "iq"]
    record(cpu, raw_source(cpu, frames, acquisition=acquisition, axes=axes))
    want = np.zeros((300, 3, 6, 10), "int16")
    with h5py.File(cpu.folder / "scan.uff") as file:
        for part, name in enumerate(["real", "imag"]):
            want[:, [2, 0, 1], [1, 4, 1]] = frames[:, 0, ..., part]
            assert_same(file["channel_data/data"][name][()], want)
    assert_same(read(cpu, stage("rf", "replay", path="scan.uff")), frames)


def test_a_recording_needs_its_geometry(cpu):
    result = record(cpu, raw_source(cpu, samples((1, *FRAME))), status=2)
    assert "acquisition.sound_speed_m_per_s: missing" in result.stderr


def test_the_uff_of_another_writer_is_read_only_as_an_array(cpu):
    frames = samples((2, *FRAME), "complex64")
    foreign = pyuff_ustb.ChannelData(data=frames.T, sampling_frequency=20e6)
    foreign.write(str(cpu.folder / "in.uff"), "scan", ignore_missing_compulsory_fields=True)
    assert 'give variable "scan/data" and an acquisition' in refusal(cpu, replay("in.uff"))
    assert_same(read(cpu, replay("in.uff", iq=True, variable="scan/data")), frames)
