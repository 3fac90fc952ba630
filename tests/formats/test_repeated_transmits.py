"""zea and UFF files whose frames hold repeats of a transmit, or several subsequences."""

import re

import h5py
import numpy as np
import pytest

from tests.formats import test_read_uff, test_zea
from tests.formats.echoes import (
    CARRIER_HZ,
    N_ELEMENTS,
    SPEED,
    assert_focused,
    change,
    image,
    source,
)
from tests.formats.support import assert_same, info, refusal, samples
from tests.formats.test_zea import BLOSC, TRACK
from tests.support import imaging, stage

PASSIVE = None


def draw(random):
    """Each firing's steering angle, and each subsequence's firings as [repeat][transmit].
    A B-mode comes first, then repeats of other waves, in turn or in packets, then a flash."""
    n_once, n_waves, n_repeats = random.integers([2, 1, 3], [5, 4, 7])
    repeats = n_once + np.arange(n_repeats * n_waves)
    in_packets = random.random() < 0.5
    repeats = repeats.reshape(n_waves, -1).T if in_packets else repeats.reshape(-1, n_waves)
    angles = [-0.1 - 0.02 * i for i in range(n_once)] + [0.0] * repeats.size + [PASSIVE]
    for (_, wave), firing in np.ndenumerate(repeats):
        angles[firing] = 0.05 * wave
    return angles, [np.arange(n_once)[None], repeats, np.array([[len(angles) - 1]])]


def describe_zea(angles, iq=False):
    waves = [test_zea.plane(angle or 0) for angle in angles]
    tracks = [
        test_zea.passive(iq) if angle is PASSIVE else test_zea.describe([wave], iq)
        for angle, wave in zip(angles, waves, strict=True)
    ]
    scan = {
        name: np.concatenate([one[name] for _, one in tracks]) if value.ndim else value
        for name, value in tracks[0][1].items()
    }
    return np.concatenate([raw_data for raw_data, _ in tracks], axis=1), scan


def write_uff(runner, angles, iq=False, **keys):
    waves = [test_read_uff.flash() if a is PASSIVE else test_read_uff.plane(a) for a in angles]
    return test_read_uff.write(runner, waves, iq=iq, delays_s=np.zeros(len(waves)), **keys)


def check_subsequences(runner, path, stored, times_s, subsequences):
    """`stored` is [frame][firing][channel][sample], and times_s is [frame][firing]."""
    assert info(runner, path)["subsequences"] == [
        {"first": firings[0, 0], "n_transmits": firings.shape[1], "n_repeats": len(firings)}
        for firings in subsequences
    ]
    for i, firings in enumerate(subsequences):
        got = runner.output([source(path, subsequence=i)])
        assert_same(
            got["data"], stored[:, firings].reshape(-1, firings.shape[1], *stored.shape[2:])
        )
        np.testing.assert_allclose(got["timestamp_s"], times_s[:, firings[:, 0]].ravel(), rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_each_subsequence_of_a_zea_file_has_its_own_frames_and_times(cpu, seed):
    random = np.random.default_rng(seed)
    angles, subsequences = draw(random)
    raw_data = samples((3, len(angles), 21, N_ELEMENTS, 1 + seed % 2)) // 256
    gaps_s = np.full((3, len(angles)), 2e-4)
    gaps_s[:, -1] = [0.05, 0.5, 0.05]
    scan = describe_zea(angles)[1] | {
        "time_to_next_transmit": gaps_s.ravel()[:-1] if seed % 2 else gaps_s
    }
    chunks = (1, random.integers(1, len(angles) + 1), *raw_data.shape[2:])
    test_zea.write(cpu, raw_data, scan, **({**BLOSC, "chunks": chunks} if seed % 3 else {}))
    stored = raw_data.swapaxes(2, 3) if seed % 2 else raw_data.swapaxes(2, 3)[..., 0]
    times_s = np.cumsum(gaps_s).reshape(3, -1) - gaps_s
    check_subsequences(cpu, "in.hdf5", stored, times_s, subsequences)


@pytest.mark.parametrize("seed", range(4))
def test_each_subsequence_of_a_uff_file_has_its_own_frames_and_times(cpu, seed):
    angles, subsequences = draw(np.random.default_rng(seed))
    write_uff(cpu, angles, iq=seed % 2)
    stored = samples(
        (1 + seed // 2, len(angles), N_ELEMENTS, 9), "complex64" if seed % 2 else "float32"
    )
    parts = {"data/real": stored.real, "data/imag": stored.imag} if seed % 2 else {"data": stored}
    for name, values in parts.items():
        change(cpu.folder / "in.uff", f"scan/{name}", test_read_uff.as_ustb_does(values))
    change(cpu.folder / "in.uff", "scan/PRF", 5000.0)
    times_s = np.arange(stored[..., 0, 0].size).reshape(len(stored), -1) / 5000
    check_subsequences(cpu, "in.uff", stored, times_s, subsequences)


@pytest.mark.parametrize("path", ["in.hdf5", "in.uff"])
def test_each_subsequence_is_imaged_with_its_own_waves(cpu, path):
    angles = [-0.2, -0.1, 0.15, PASSIVE, 0.1, 0, 0.1, 0, 0.1, 0]
    if path == "in.uff":
        write_uff(cpu, angles, iq=True)
    else:
        test_zea.write(cpu, *describe_zea(angles, iq=True))
    assert "3 subsequences" in cpu("check", cpu.config([source(path)])).stderr
    for i, (n_frames, n_transmits) in enumerate([(1, 3), (1, 1), (3, 2)]):
        saved = image(cpu, path, subsequence=i)
        assert len(saved["data"]) == n_frames
        assert_focused(saved, n_transmits * N_ELEMENTS)


def test_repeats_give_a_velocity_from_their_own_spacing_and_frequency(cpu):
    n_repeats, spacing_s, velocity = 8, 4e-4, 0.05
    raw_data, scan = describe_zea([-0.1, 0.1] + [0.0] * n_repeats, iq=True)
    turns = np.exp(4j * np.pi * CARRIER_HZ * velocity / SPEED * spacing_s * np.arange(n_repeats))
    raw_data.view("complex64")[0, 2:] *= turns[:, None, None, None]
    frequencies_hz = [7e6, 7e6] + [CARRIER_HZ] * n_repeats
    scan |= {"center_frequency": frequencies_hz, "demodulation_frequency": frequencies_hz}
    scan["time_to_next_transmit"] = [[1e-4, 1e-4] + [spacing_s] * n_repeats]
    test_zea.write(cpu, raw_data, scan)
    stages = [
        source("in.hdf5", subsequence=1),
        *imaging({"x_m": [0.002, 0.002, 1], "z_m": [0.015, 0.015, 1]}),
        stage("group", "ensemble", n_frames=n_repeats),
        stage("velocity", "color_doppler"),
    ]
    assert cpu.output(stages)["data"].item() == pytest.approx(velocity, rel=0.01)


def test_a_frame_rate_that_contradicts_a_zea_files_times_gives_no_velocity(cpu):
    raw_data, scan = describe_zea([0.0] * 8, iq=True)
    test_zea.write(cpu, raw_data, scan | {"time_to_next_transmit": np.full((1, 8), 2e-3)})
    stages = [
        source("in.hdf5", acquisition={"frame_rate_hz": 1000}),
        *imaging({"x_m": [0.002, 0.002, 1], "z_m": [0.015, 0.015, 1]}),
        stage("group", "ensemble", n_frames=8),
        stage("velocity", "color_doppler"),
        stage("out", "save", path="out.h5"),
    ]
    assert "timestamps show 500 frames" in cpu("run", cpu.config(stages), status=2).stderr


def test_the_tracks_of_a_zea_file_are_timed_by_its_schedule(cpu):
    for name, angles, n_frames in (TRACK, [-0.1, 0.1], 2), ("tracks/track_2", [0.0], 4):
        raw_data, scan = describe_zea(angles)
        scan["time_to_next_transmit"] = np.full((n_frames, len(angles)), 1e-3)
        test_zea.write(cpu, raw_data.repeat(n_frames, axis=0), scan, track=name)
    with h5py.File(cpu.folder / "in.hdf5", "r+") as file:
        file["tracks/track_1/scan/time_to_next_transmit"] = [[0.02]]  # a push, with no data
        file["track_schedule"] = [0, 0, 1, 2, 2, 2, 0, 0, 2]
    for keys, want_ms in [
        ({}, [0, 25]),
        ({"subsequence": 1}, [22, 23, 24, 27]),
        ({"variable": "tracks/track_2"}, [22, 23, 24, 27]),
    ]:
        got_s = cpu.output([source("in.hdf5", **keys)])["timestamp_s"]
        np.testing.assert_allclose(1e3 * got_s, want_ms, atol=1e-9)


def test_transmits_that_can_be_read_in_two_ways_need_subsequences(cpu):
    test_zea.write(cpu, *describe_zea([-0.1, 0.0, 0.0, 0.1]))
    assert "subsequences" in refusal(cpu, source("in.hdf5"))
    assert_focused(image(cpu, "in.hdf5", subsequences=[{"n_transmits": 4}]), 4 * N_ELEMENTS)


def test_planned_memory_follows_one_frame_and_not_the_stored_one(cpu):
    scan = describe_zea([-0.1, 0.1])[1]
    scan = {name: np.concatenate([v] * 400) if v.ndim else v for name, v in scan.items()}
    block = np.zeros((1, 800, 2048, N_ELEMENTS, 1), "int16")
    test_zea.write(cpu, block, scan, **BLOSC, chunks=(1, 8, *block.shape[2:]))
    assert info(cpu, "in.hdf5")["n_frames"] == 400
    plan = cpu("check", cpu.config([source("in.hdf5")])).stdout
    assert float(re.search(r"keeps (\S+) MB", plan)[1]) < block.nbytes / 10e6
