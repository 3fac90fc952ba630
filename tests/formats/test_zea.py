"""zea's files, whose time zero is the first element's firing."""

import h5py
import hdf5plugin
import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.transform import Rotation, Slerp

from tests.formats.echoes import (
    CARRIER_HZ,
    N_ELEMENTS,
    N_SAMPLES,
    RATE_HZ,
    SPEED,
    TARGET_M,
    assert_focused,
    assert_found_with_no_config,
    change,
    direction,
    distance,
    echoes,
    image,
    line,
    mixed_down,
    source,
)
from tests.formats.support import assert_same, info, read, refusal
from tests.physics import around
from tests.support import imaging

ALL = np.ones(N_ELEMENTS)
TRACK = "tracks/track_0"


def plane(steer_rad):
    """Like the others below: how far the wave has gone at each element and at the target, and the
    elements' weights."""
    return line() @ direction(steer_rad), TARGET_M @ direction(steer_rad), ALL


def diverging(source_m, weights=ALL):
    return distance(line(), source_m), distance(TARGET_M, source_m), weights


def focused(focus_m, weights=ALL):
    side = np.sign(TARGET_M[2] - focus_m[2])
    return -distance(line(), focus_m), side * distance(TARGET_M, focus_m), weights


CASES = {
    "plane": [plane(-0.2), plane(0.1)],
    "diverging": [diverging([0.002, 0, -0.006])],
    "focused": [
        focused([0.002, 0, 0.025]),
        focused([0.0024, 0, 0.008], np.arange(N_ELEMENTS) >= 16),
    ],
    "elements": [diverging(line()[e], np.arange(N_ELEMENTS) == e) for e in (4, 30, 17)],
}


def describe(waves, iq=False, late_s=0.0):
    """raw_data, and the fields of the scan."""
    paths_m, target_m, weights = (np.array(column, float) for column in zip(*waves, strict=True))
    first_m = np.where(weights, paths_m, np.inf).min(axis=1)
    initial_s = 1.03e-6 * np.arange(1, len(waves) + 1)
    analytic, _ = echoes((target_m - first_m) / SPEED + late_s, line(), initial_s)
    baseband = mixed_down(analytic, np.arange(N_SAMPLES) / RATE_HZ)
    parts = [baseband.real, baseband.imag] if iq else [analytic.real]
    scan = {
        "sampling_frequency": RATE_HZ,
        "center_frequency": CARRIER_HZ,
        "demodulation_frequency": CARRIER_HZ,
        "sound_speed": SPEED,
        "initial_times": initial_s,
        "t0_delays": weights * (paths_m - first_m[:, None]) / SPEED,
        "tx_apodizations": weights,
    }
    raw_data = np.stack(parts, axis=-1).swapaxes(1, 2)[None].astype("float32")
    return raw_data, {name: np.float32(value) for name, value in scan.items()}


def write(runner, raw_data, scan, probe=(), track=TRACK, **storage):
    """With no track, the older layout."""
    with h5py.File(runner.folder / "in.hdf5", "a") as file:
        file.create_dataset(f"{track}/data/raw_data", data=raw_data, **storage)
        for name, value in scan.items():
            file[f"{track}/scan/{name}"] = value
        if "probe" not in file:
            for name, value in ({"probe_geometry": line()} | dict(probe)).items():
                file[f"{'probe' if track else 'scan'}/{name}"] = value


@pytest.mark.parametrize("track", [TRACK, ""])
@pytest.mark.parametrize("iq", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_target_is_in_place_and_in_phase(cpu, case, iq, track):
    write(cpu, *describe(CASES[case], iq), track=track)
    assert_focused(image(cpu, "in.hdf5"), len(CASES[case]) * N_ELEMENTS)


@pytest.mark.parametrize("iq", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_file_from_zeas_own_writer(cpu, case, iq):
    zea = pytest.importorskip("zea", reason="zea, with its 1 GB of packages, is not installed")
    n = len(CASES[case])
    raw_data, scan = describe(CASES[case], iq)
    unread = {"focus_distances": n, "polar_angles": n, "transmit_origins": (n, 3)}
    zea.File.create(
        cpu.folder / "in.hdf5",
        data={"raw_data": raw_data},
        scan=scan | {name: np.zeros(shape, "float32") for name, shape in unread.items()},
        probe={"probe_geometry": line().astype("float32")},
    )
    assert_focused(image(cpu, "in.hdf5"), n * N_ELEMENTS)


@pytest.mark.parametrize("case", CASES)
def test_no_config_is_needed(cpu, case):
    write(cpu, *describe(CASES[case], iq=True))
    assert_found_with_no_config(cpu, "in.hdf5")


BLOSC = hdf5plugin.Blosc(cname="zstd", shuffle=hdf5plugin.Blosc.BITSHUFFLE)


@pytest.mark.parametrize("storage", [BLOSC, {"compression": "gzip"}])
@pytest.mark.parametrize("iq", [False, True])
def test_compressed_integers_with_the_frame_axis_dropped(cpu, storage, iq):
    raw_data, scan = describe(CASES["plane"], iq)
    write(cpu, np.round(1000 * raw_data[0]).astype("int16"), scan, **storage)
    assert_focused(image(cpu, "in.hdf5"), 2000 * N_ELEMENTS)


def waveform(peak_s):
    time_s = np.arange(500) / 250e6 - peak_s
    return np.exp(-((time_s / 0.2e-6) ** 2)) * np.sin(2 * np.pi * CARRIER_HZ * time_s)


def test_the_pulse_and_the_lens_are_allowed_for(cpu):
    peaks_s, lens_s = np.array([0.6e-6, 0.8e-6]), 2e-3 / 1000 - 2e-3 / SPEED
    raw_data, scan = describe(CASES["plane"], late_s=peaks_s + lens_s)
    scan["waveforms_two_way"] = [waveform(peak_s) for peak_s in peaks_s]
    write(cpu, raw_data, scan, {"lens_thickness": 1e-3, "lens_sound_speed": 1000.0})
    assert_focused(image(cpu, "in.hdf5"), 2 * N_ELEMENTS)
    assert "6e-07 to 8e-07 s (the peak" in str(info(cpu, "in.hdf5")["notes"])
    assert info(cpu, "in.hdf5")["acquisition"]["lens_delay_s"] == pytest.approx(lens_s)


def test_the_pulse_and_the_lens_of_an_older_file(cpu):
    raw_data, scan = describe(CASES["plane"], late_s=np.array([0.8e-6, 0.6e-6]) + 3 / CARRIER_HZ)
    scan |= {
        "waveforms_two_way/waveform_000": waveform(0.6e-6),
        "waveforms_two_way/waveform_001": waveform(0.8e-6),
        "tx_waveform_indices": [1, 0],
        "lens_correction": 1.5,
    }
    write(cpu, raw_data, scan, track="")
    assert_focused(image(cpu, "in.hdf5"), 2 * N_ELEMENTS)


def test_a_receive_aperture_that_moves_and_the_frame_rate(cpu):
    raw_data, scan = describe(CASES["plane"])
    indices = np.array([np.arange(20), np.arange(31, 11, -1)])
    scan |= {"rx_aperture_indices": indices, "time_to_next_transmit": [[1e-4, 9e-4]]}
    write(cpu, np.take_along_axis(raw_data, indices[None, :, None, :, None], axis=3), scan)
    assert_focused(image(cpu, "in.hdf5"), 40)
    assert info(cpu, "in.hdf5")["acquisition"]["frame_rate_hz"] == pytest.approx(1000)


def test_a_lens_of_unknown_speed_needs_its_delay(cpu):
    write(cpu, *describe(CASES["plane"], late_s=0.7e-6), {"lens_thickness": 1e-3})
    message = refusal(cpu, source("in.hdf5"))
    assert "acquisition.lens_delay_s" in message and "probe/lens_sound_speed" in message
    assert_focused(image(cpu, "in.hdf5", acquisition={"lens_delay_s": 0.7e-6}), 2 * N_ELEMENTS)


@pytest.mark.parametrize("by", ["tx_apodizations", "waveforms_two_way"])
@pytest.mark.parametrize("case", ["plane", "elements"])
def test_the_sign_of_an_inverted_pulse_counts(cpu, case, by):
    raw_data, scan = describe(CASES[case], late_s=0.6e-6)
    scan["waveforms_two_way"] = np.array([waveform(0.6e-6)] * len(CASES[case]))
    raw_data[:, 1] *= -1
    scan[by][1] *= -1
    write(cpu, raw_data, scan)
    assert_focused(image(cpu, "in.hdf5"), len(CASES[case]) * N_ELEMENTS)
    assert not cpu("check", cpu.config([source("in.hdf5")])).stderr


def test_a_hadamard_code_is_decoded_with_no_key(cpu):
    raw_data, scan = describe([diverging(e, distance(line(), e) == 0) for e in line()])
    code = scipy.linalg.hadamard(N_ELEMENTS).astype("float32")
    first_s = np.full(N_ELEMENTS, 1.03e-6)
    matrix = echoes(distance(TARGET_M, line()) / SPEED, line(), first_s)[0].real
    raw_data[0, ..., 0] = np.einsum("te,ers->tsr", code, matrix)
    write(cpu, raw_data, scan | {"tx_apodizations": code, "initial_times": first_s})
    assert_found_with_no_config(cpu, "in.hdf5")


def passive(iq=False, late_s=0.0):
    """The target itself sends at time 0, and no element does."""
    raw_data, scan = describe([(0 * ALL, 0, ALL)], iq, late_s)
    return raw_data, scan | {"tx_apodizations": 0 * scan["tx_apodizations"]}


@pytest.mark.parametrize("iq", [False, True])
def test_a_passive_transmit_has_no_pulse_and_crosses_the_lens_once(cpu, iq):
    raw_data, scan = passive(iq, late_s=1e-3 / 1000 - 1e-3 / SPEED)
    scan |= {"center_frequency": 0.0, "waveforms_two_way": [waveform(0.6e-6)]}
    write(cpu, raw_data, scan, {"lens_thickness": 1e-3, "lens_sound_speed": 1000.0})
    assert info(cpu, "in.hdf5")["acquisition"]["transmits"] == {"type": "none"}
    assert_focused(image(cpu, "in.hdf5"), N_ELEMENTS)
    assert_found_with_no_config(cpu, "in.hdf5")


@pytest.mark.parametrize("dtype", ["int16", "float32"])
@pytest.mark.parametrize("iq", [False, True])
def test_a_gain_curve_stays_in_the_samples_unless_it_is_undone(cpu, iq, dtype):
    raw_data, scan = describe(CASES["plane"], iq)
    gains = np.geomspace(1, 100, N_SAMPLES, dtype="float32")
    stored = np.round(300 * raw_data * gains[:, None, None]).astype(dtype)
    write(cpu, stored, scan | {"tgc_gain_curve": gains}, **BLOSC)
    got = read(cpu, source("in.hdf5"))
    assert_same(got.view(dtype).ravel(), stored.swapaxes(2, 3).ravel())
    assert "undo_gain" in str(info(cpu, "in.hdf5")["notes"])
    assert_focused(image(cpu, "in.hdf5", undo_gain=True), 600 * N_ELEMENTS)
    change(cpu.folder / "in.hdf5", f"{TRACK}/scan/tgc_gain_curve", None)
    assert "tgc_gain_curve: missing" in refusal(cpu, source("in.hdf5", undo_gain=True))


@pytest.mark.parametrize("radius_m", [0.012, -0.03])
def test_a_curved_probes_elements_face_away_from_its_curve(cpu, radius_m):
    angles_rad = np.random.default_rng(0).permutation(line()[:, 0]) / radius_m
    normals = direction(angles_rad, 0 * angles_rad).T
    positions_m = radius_m * (normals - [0, 0, 1])
    raw_data, scan = describe([plane(0)])
    first_m = positions_m[:, 2].min()
    analytic, _ = echoes((TARGET_M[2] - first_m) / SPEED, positions_m, scan["initial_times"])
    raw_data[0, 0, :, :, 0] = analytic[0].real.T
    scan["t0_delays"] = (positions_m[None, :, 2] - first_m) / SPEED
    write(cpu, raw_data, scan, {"probe_geometry": positions_m.astype("float32")})
    np.testing.assert_allclose(
        info(cpu, "in.hdf5")["acquisition"]["probe"]["normals"], normals, atol=1e-4
    )

    ways = (TARGET_M - positions_m) / distance(TARGET_M, positions_m)[:, None]
    n_seeing = np.sum(np.arccos(np.sum(ways * normals, axis=1)) <= np.arctan(1 / 6))
    assert 0 < n_seeing < N_ELEMENTS
    stages = imaging(
        around(0.002, 0.015, 0.6e-3, 61), f_number=3, window="rect", interpolation="cubic"
    )
    assert cpu.output([source("in.hdf5"), *stages])["data"][0, 30, 30] == pytest.approx(
        n_seeing, rel=0.05
    )


def test_variable_chooses_a_track(cpu):
    write(cpu, *describe(CASES["plane"]))
    write(cpu, *describe(CASES["elements"]), track="tracks/track_1")
    assert "2 tracks" in cpu("check", cpu.config([source("in.hdf5")])).stderr
    assert_focused(image(cpu, "in.hdf5", subsequence=1), 3 * N_ELEMENTS)
    assert_focused(image(cpu, "in.hdf5", variable="tracks/track_1"), 3 * N_ELEMENTS)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        (f"{TRACK}/data/raw_data", np.zeros((1, 2, 9, 32, 3)), '"iq" must be an axis of length 2'),
        (f"{TRACK}/scan/t0_delays", None, "missing"),
        (f"{TRACK}/scan/t0_delays", np.zeros((3, 32)), "need 2 x 32 values"),
        (f"{TRACK}/scan/t0_delays", np.ones((2, 32)), "need seconds"),
        (f"{TRACK}/scan/initial_times", [1.0, 2.0], "need seconds"),
        (f"{TRACK}/scan/sound_speed", None, "missing; give acquisition.sound_speed_m_per_s"),
        (f"{TRACK}/scan/center_frequency", [5e6, 6e6, 7e6], "need one value"),
        (f"{TRACK}/scan/sampling_frequency", 25.0, "makes sample_rate_hz 25"),
        ("probe/probe_geometry", None, "missing"),
        ("probe/probe_geometry", line(30), "need 32 x 3 values"),
        ("probe/lens_thickness", 1.0, "need metres"),
    ],
)
def test_a_faulty_field_is_named(cpu, name, value, cause):
    write(cpu, *describe(CASES["plane"]))
    change(cpu.folder / "in.hdf5", name, value)
    assert f"{name}: {cause}" in refusal(cpu, source("in.hdf5"))


def write_tracked(runner, n_frames, **tracker):
    """Frames 0.1 s apart."""
    raw_data, scan = describe([plane(0.0)])
    scan["time_to_next_transmit"] = np.full((n_frames, 1), 0.1)
    write(runner, np.repeat(raw_data, n_frames, axis=0), scan)
    with h5py.File(runner.folder / "in.hdf5", "a") as file:
        for name, value in tracker.items():
            file[f"metadata/probe_pose/{name}"] = value


@pytest.mark.parametrize("kind", ["euler_xyz", "quaternion_wxyz", "quaternion_xyzw"])
@pytest.mark.parametrize("is_even", [True, False])
def test_a_trackers_samples_give_each_frame_its_pose(cpu, kind, is_even):
    rng = np.random.default_rng(0)
    times_s = np.arange(6) / 14 if is_even else np.array([0, 0.04, 0.17, 0.2, 0.31, 0.37])
    turns, positions = Rotation.from_rotvec(rng.normal(size=(6, 3))), rng.normal(size=(6, 3)) / 50
    rotation = {
        "euler_xyz": turns.as_euler("xyz"),
        "quaternion_wxyz": np.roll(turns.as_quat(), 1, axis=1),
        "quaternion_xyzw": turns.as_quat(),
    }[kind]
    clock = {"sampling_frequency": 14.0} if is_even else {"timestamps": times_s}
    name = kind if is_even else np.bytes_(kind)
    keys = {"rotation": rotation, "rotation_representation": name, "start_time_offset": -0.02}
    write_tracked(cpu, 5, translation=positions, **keys, **clock)
    poses = cpu.output([source("in.hdf5")])["pose"]
    at_s = 0.1 * np.arange(4) + 0.02
    np.testing.assert_allclose(
        poses[:4, :3, :3], Slerp(times_s, turns)(at_s).as_matrix(), atol=1e-9
    )
    np.testing.assert_allclose(
        poses[:4, :3, 3].T, [np.interp(at_s, times_s, p) for p in positions.T]
    )
    assert np.isnan(poses[4]).all()


def test_a_frame_beyond_the_trackers_record_is_blank_and_told_of(cpu):
    keys = {"rotation_representation": "euler_xyz", "sampling_frequency": 10.0}
    write_tracked(
        cpu, 4, translation=[[0, 0, 0], [0.0004, 0, 0]], rotation=np.zeros((2, 3)), **keys
    )
    save = {"name": "out", "type": "save", "path": "out.h5"}
    result = cpu.run([source("in.hdf5"), *imaging(around(0.002, 0.015, count=21)), save])
    assert "frame 2 gives a blank image, since its pose is not known" in result.stderr
    assert "2 frames had no pose" in result.stderr
    data = abs(cpu.saved("out.h5")["data"])
    assert [frame.argmax() % 21 for frame in data[:2]] == [10, 14] and not data[2:].any()
