"""Recordings as another program sees them: read by pyuff_ustb, and focused by UFF's own rules."""

import copy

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
    samples,
)
from tests.support import stage

SPEED, CARRIER_HZ, RATE_HZ, N_SAMPLES = 1540, 5e6, 40e6, 1200
TARGET_M = np.array([0.002, 0.001, 0.015])
ANGLES = np.linspace(-0.3, 0.3, 6)
FLAT_M = np.stack([np.linspace(-0.005, 0.005, 6), np.zeros(6), np.zeros(6)], axis=1)
CURVED_M = np.stack([0.02 * np.sin(ANGLES), ANGLES / 500, 0.02 * np.cos(ANGLES) - 0.0195], axis=1)
# Its elements lie from 5.5 mm to a rounding error behind z = 0.
ARC_RAD = np.array([-0.75, -0.3, -0.05, -1e-9, 0.003, 0.2])
ARC_M = 0.02 * np.stack([np.sin(ARC_RAD), 0 * ARC_RAD, np.cos(ARC_RAD) - 1], axis=1)

PLANES = {"type": "plane", "steer_rad": [-0.2, 0, 0.3], "elevation_rad": [0, 0.1, 0]}
SINGLES = {"type": "single_element"}
HALF = [[tx, rx] for tx in range(6) for rx in range(tx, 6)]
POINTS = {"type": "point", "source_m": [[0.001, 0, -0.01], [0.002, 0, 0.006], [0.003, 0, 0.04]]}
WALKING = [[1, 1, 1, 1, 0, 0], [0, 1, 1, 1, 1, 0], [0, 0, 1, 1, 1, 1]]
CASES = {
    "one plane wave": (FLAT_M, {"transmits": {"type": "plane", "steer_rad": [0.1]}}),
    "plane waves": (FLAT_M, {"transmits": PLANES}),
    "from the first firing": (FLAT_M, {"transmits": PLANES | {"time_zero": "first_firing"}}),
    "a t0 each": (FLAT_M, {"transmits": PLANES, "t0_s": [5.03e-6, 6.17e-6, 7.31e-6]}),
    "some elements": (FLAT_M, {"transmits": SINGLES | {"elements": [5, 0, 2]}}),
    "on both sides of z = 0": (CURVED_M, {"transmits": SINGLES}),
    "a curve that touches z = 0": (ARC_M, {"transmits": SINGLES}),
    "half matrix": (FLAT_M, {"transmits": SINGLES, "pairs": HALF[::-1]}),
    "points": (FLAT_M, {"transmits": POINTS}),
    "points on a curve": (CURVED_M, {"transmits": POINTS | {"time_zero": "first_firing"}}),
    "walking": (
        FLAT_M,
        {"transmits": POINTS | {"apodization": WALKING, "time_zero": "first_firing"}},
    ),
    "a flash": (FLAT_M, {"transmits": {"type": "none"}}),
}


def direction(steer_rad, elevation_rad):
    level = np.cos(elevation_rad)
    return np.array([np.sin(steer_rad) * level, np.sin(elevation_rad), np.cos(steer_rad) * level])


def arrivals_m(transmits, positions_m):
    if transmits["type"] == "single_element":
        return np.linalg.norm(TARGET_M - positions_m[transmits.get("elements", range(6))], axis=1)
    if transmits["type"] == "none":
        return np.zeros(1)
    if transmits["type"] == "point":
        sources_m = np.array(transmits["source_m"])
        there_m = np.linalg.norm(TARGET_M - sources_m, axis=1)
        there_m *= np.sign(TARGET_M[2] - sources_m[:, 2])
        fired_m = np.linalg.norm(positions_m - sources_m[:, None], axis=2)
        fired_m = np.where(transmits.get("apodization", 1), -np.sign(sources_m[:, 2:]) * fired_m, 9)
        origin_m = -np.sign(sources_m[:, 2]) * np.linalg.norm(sources_m, axis=1)
        return there_m - (fired_m.min(axis=1) if "time_zero" in transmits else origin_m)
    elevations = transmits.get("elevation_rad", [0])
    ways = np.array([direction(*a) for a in zip(transmits["steer_rad"], elevations, strict=True)])
    lead_m = -(ways @ positions_m.T).min(axis=1) if "time_zero" in transmits else 0
    return ways @ TARGET_M + lead_m


def echoes(acquisition, positions_m, signal, there_m=None):
    """A frame with a pulse of height 1 and phase 0 from the target in each trace."""
    if there_m is None:
        there_m = arrivals_m(acquisition["transmits"], positions_m)
    paths_m = there_m[:, None, None] + np.linalg.norm(TARGET_M - positions_m, axis=1)[:, None]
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
    if wave.wavefront == pyuff_ustb.Wavefront.photoacoustic:
        return 0
    onward_m = np.linalg.norm(TARGET_M - source.xyz) * np.sign(TARGET_M[2] - source.z)
    return onward_m - source.distance if source.z < 0 else onward_m + source.distance


def uff_values_at_target(channel_data):
    """What each trace adds to the target's pixel."""
    c = channel_data
    waves = c.sequence if isinstance(c.sequence, list) else [c.sequence]
    sample_s = c.initial_time + np.arange(c.N_samples) / c.sampling_frequency
    for w, wave in enumerate(waves):
        for e, element_m in enumerate(c.probe.xyz):
            back_s = np.linalg.norm(TARGET_M - element_m) / c.sound_speed
            t_s = uff_arrival_m(wave) / wave.sound_speed + back_s - wave.delay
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


def read_uff(runner):
    return pyuff_ustb.Uff(str(runner.folder / "scan.uff")).read("channel_data")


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

    channel_data = read_uff(cpu)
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


def test_delays_are_recorded_as_the_waves_that_they_make(cpu):
    acquisition, positions_m = describe("points", "first_sample")
    way, behind_m, focus_m = direction(0.2, 0), [0.001, 0, -0.01], [0.003, 0, 0.04]
    places_m = np.vstack([positions_m, TARGET_M])
    paths_m = np.array(
        [
            0.002 + places_m @ way,
            np.linalg.norm(places_m - behind_m, axis=1) - 0.008,
            0.042 - np.linalg.norm(places_m - focus_m, axis=1),
            0.003 + np.linalg.norm(places_m - positions_m[2], axis=1),
        ]
    )
    sends = np.array([[1] * 6, [1] * 6, [0] + [1] * 5, [0, 0, 1, 0, 0, 0]])
    delays_s = np.where(sends, paths_m[:, :6] / SPEED, None).tolist()
    acquisition["transmits"] = {"type": "delays", "delays_s": delays_s}
    frame = echoes(acquisition, positions_m, "first_sample", paths_m[:, 6])
    record(cpu, raw_source(cpu, frame[None], acquisition=acquisition))
    channel_data = read_uff(cpu)
    np.testing.assert_allclose(list(uff_values_at_target(channel_data)), np.ones(24), atol=0.003)
    for wave, want in zip(channel_data.sequence[2:], sends[2:], strict=True):
        np.testing.assert_array_equal(wave.apodization.apodization_vector.ravel(), want)


@pytest.mark.parametrize("signal", ["rf", "first_sample"])
def test_unused_and_dead_traces_are_zeros_in_uff_and_still_replay(cpu, signal):
    acquisition, positions_m = describe("some elements", signal)
    elements = [[3, None, 1, 0], [None, 5, 4, 3], [2, 1, None, 4]]
    acquisition["channel_elements"] = elements
    acquisition["probe"]["dead_elements"] = [1, 0]
    whole = echoes(acquisition, positions_m, signal)
    frames = samples((70, 3, 4, N_SAMPLES), whole.dtype)
    want = np.zeros((3, 6))
    for t, channel in (0, 0), (2, 0), (2, 3):
        frames[:, t, channel], want[t, elements[t][channel]] = whole[t, elements[t][channel]], 1
    record(cpu, raw_source(cpu, frames, acquisition=acquisition))
    channel_data = read_uff(cpu)
    np.testing.assert_allclose(list(uff_values_at_target(channel_data)), want.ravel(), atol=0.08)
    assert not channel_data.data.T[:, want == 0].any()
    assert_same(read(cpu, stage("rf", "replay", path="scan.uff")), frames)


def test_a_curved_probe_keeps_the_way_that_its_elements_face(cpu):
    acquisition, _ = describe("plane waves", "rf")
    acquisition["probe"] = {"n_elements": 6, "pitch_m": 0.0024, "radius_m": 0.02}
    record(cpu, raw_source(cpu, samples((1, 3, 6, 10)), acquisition=acquisition))
    probe = read_uff(cpu).probe
    np.testing.assert_allclose(probe.theta, ANGLES)
    np.testing.assert_allclose(probe.z, 0.02 * np.cos(ANGLES) - 0.02)


@pytest.mark.parametrize(
    ("transmits", "cause"),
    [
        ({"type": "delays", "delays_s": [0, 1e-6, 0, 1e-6, 0, 0]}, "fit neither"),
        ({"type": "point", "source_m": [0, 0, -0.02]}, "its focus lies at z < 0"),
        ({"type": "point", "source_m": [0, 0, 0.02]}, "spreads towards lesser z"),
        ({"type": "single_element", "elements": [1]}, "spreads towards lesser z"),
    ],
)
def test_a_wave_that_uff_would_misplace_is_refused(cpu, transmits, cause):
    acquisition, _ = describe("points", "rf")
    acquisition["probe"]["normals"] = [[0, 0, -1]] * 6
    source = raw_source(
        cpu, samples((1, 1, 6, 10)), acquisition=acquisition | {"transmits": transmits}
    )
    message = record(cpu, source, status=2).stderr
    assert "UFF cannot describe transmit 0" in message and cause in message


def test_a_ring_is_refused_even_with_no_normals(cpu):
    acquisition, _ = describe("on both sides of z = 0", "rf")
    acquisition["probe"]["positions_m"] = [list(0.01 * direction(a, 0)) for a in range(6)]
    source = raw_source(cpu, samples((1, 6, 6, 10)), acquisition=acquisition)
    assert "spreads towards lesser z" in record(cpu, source, status=2).stderr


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


@pytest.mark.parametrize("images", [False, True])
def test_matlab_reads_the_version_as_a_cell_and_the_labels_as_chars(cpu, images):
    """MATLAB gives a char for scalar text of a fixed length, and a cell for a list of texts."""
    acquisition, positions_m = describe("walking", "first_sample")
    frames = echoes(acquisition, positions_m, "first_sample")[None]
    grid = {"x_m": [0, 0.002, 2], "z_m": [0.014, 0.015, 2]}
    between = [stage("das", "beamform", grid=grid, f_number=0)] * images
    source = raw_source(cpu, frames, acquisition=acquisition)
    cpu.run([source, *between, stage("file", "record", path="scan.uff")])
    with h5py.File(cpu.folder / "scan.uff") as file:
        assert_same(file.attrs["version"], np.array([b"v1.2.0"]))
        nodes = [file["beamformed_data" if images else "channel_data"]]
        nodes[0].visititems(lambda _, node: nodes.append(node))
        assert len(nodes) > 8
        for node in nodes:
            for name in "class", "name":
                label = node.attrs.get_id(name)
                assert (label.shape, label.dtype) == ((), f"S{len(node.attrs[name])}")


@pytest.mark.parametrize("case", ["plane waves", "points", "some elements"])
def test_signs_tapers_speeds_and_a_late_probe_reach_ustbs_beamformer(cpu, case):
    acquisition, positions_m = describe(case, "first_sample")
    speeds, late_s = np.array([1480, SPEED, 1600]), 0.13e-6
    there_m = arrivals_m(acquisition["transmits"], positions_m) * SPEED / speeds
    shapes = np.eye(6)[[5, 0, 2]] if case == "some elements" else np.hanning(8)[1:-1]
    amplitudes = np.array([[1], [-1], [0.5]]) * shapes
    acquisition["probe"]["delay_s"] = late_s
    acquisition["transmits"] = acquisition["transmits"] | {
        "apodization": amplitudes.tolist(),
        "sound_speed_m_per_s": speeds.tolist(),
    }
    frame = echoes(acquisition, positions_m, "first_sample", there_m + 2 * late_s * SPEED)
    record(cpu, raw_source(cpu, frame[None], acquisition=acquisition))
    channel_data = read_uff(cpu)
    np.testing.assert_allclose(list(uff_values_at_target(channel_data)), np.ones(18), atol=0.003)
    for wave, want in zip(channel_data.sequence, amplitudes, strict=True):
        if case != "some elements" or want.sum() != 1:
            np.testing.assert_allclose(wave.apodization.apodization_vector.ravel(), want)


@pytest.mark.parametrize(
    ("owner", "key", "value"),
    [
        ("", "wedge", {"sound_speed_m_per_s": 2330, "bottom_m": 0.01}),
        ("probe", "delay_s", [0, 0, 0, 1e-7, 0, 0]),
        ("probe", "gain", [1, 1, -1, 1, 1, 1]),
    ],
)
def test_what_uffs_readers_could_not_know_of_is_refused(cpu, owner, key, value):
    acquisition = copy.deepcopy(describe("one plane wave", "rf")[0])
    acquisition.get(owner, acquisition)[key] = value
    source = raw_source(cpu, samples((1, 1, 6, 10)), acquisition=acquisition)
    message = record(cpu, source, status=2).stderr
    assert f"{key}: UFF cannot describe" in message and "use save" in message
