"""UFF channel data as pyuff_ustb writes it, with echoes timed by USTB's rules."""

import h5py
import numpy as np
import pytest
import pyuff_ustb as uff

from tests.formats.echoes import (
    CARRIER_HZ,
    N_ELEMENTS,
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
    truncate,
)
from tests.formats.support import assert_same, info, read, refusal

FLAT = np.c_[line(), np.zeros((N_ELEMENTS, 2))]
ARC_RAD = np.linspace(-0.45, 0.45, N_ELEMENTS)
CURVED = np.c_[0.02 * (direction(ARC_RAD, 0 * ARC_RAD).T - [0, 0, 1]), ARC_RAD, 0 * ARC_RAD]
MATRIX = np.array([[x, y, 0, 0, 0] for x in line(8)[:, 0] * 3 for y in line(4)[:, 0] * 3])
INITIAL_S = 2.03e-6


def point(length, azimuth=0.0, elevation=0.0):
    return uff.Point(distance=float(length), azimuth=float(azimuth), elevation=float(elevation))


def plane(azimuth, elevation=0.0, wavefront=uff.Wavefront.plane):
    """Like the others below: a wave's keys, and its path to the target."""
    keys = {"wavefront": wavefront, "source": point(np.inf, azimuth, elevation)}
    return keys, direction(azimuth, elevation) @ TARGET_M


def spherical(x, y, z, weights=None):
    length = distance([x, y, z])
    keys = {"source": point(length, np.arctan2(x, z), np.arcsin(y / length))}
    if weights is not None:
        keys["apodization"] = uff.Apodization(apodization_vector=weights)
    onward = distance(TARGET_M, [x, y, z]) * np.sign(TARGET_M[2] - z)
    return keys, onward + (-length if z < 0 else length)


def flash():
    return {"wavefront": uff.Wavefront.photoacoustic, "source": point(0)}, 0.0


def write(runner, waves, probe=FLAT, iq=False, delays_s=None, name="scan", frames=(1,)):
    if delays_s is None:
        delays_s = 0.37e-6 * np.arange(1, len(waves) + 1)
    arrivals_s = (
        np.array([path / keys.get("sound_speed", SPEED) for keys, path in waves]) - delays_s
    )
    analytic, time_s = echoes(arrivals_s, probe[:, :3], INITIAL_S)
    frame = mixed_down(analytic, time_s) if iq else analytic.real
    data = np.multiply.outer(frames, frame).astype("complex64" if iq else "float32")
    sequence = [
        uff.Wave(delay=float(delay), **{"sound_speed": SPEED} | keys)
        for (keys, _), delay in zip(waves, delays_s, strict=True)
    ]
    uff.ChannelData(
        data=data.T,
        sampling_frequency=RATE_HZ,
        initial_time=INITIAL_S,
        sound_speed=SPEED,
        modulation_frequency=CARRIER_HZ * iq,
        pulse=uff.Pulse(center_frequency=CARRIER_HZ),
        probe=uff.Probe(geometry=np.c_[probe, np.full((len(probe), 2), 0.25e-3)].T),
        sequence=sequence if len(sequence) > 1 else sequence[0],
    ).write(str(runner.folder / "in.uff"), name, ignore_missing_compulsory_fields=True)
    return data


def rewrite(path, convert, **options):
    """Stores every array of floats anew."""
    with h5py.File(path, "r+") as file:
        names = []
        file.visit(names.append)
        for name in names:
            if isinstance(file[name], h5py.Dataset) and file[name].dtype.kind == "f":
                values = convert(file[name][()])
                del file[name]
                file.create_dataset(name, data=values, **options)


def as_ustb_does(values):
    """Single precision, and leading axes of length 1 dropped down to two."""
    values = np.atleast_2d(values).astype("float32")
    while values.ndim > 2 and len(values) == 1:
        values = values[0]
    return values


HALF = (np.arange(N_ELEMENTS) >= 16) * 1.0
CASES = {
    "plane": (FLAT, [plane(-0.2), plane(0), plane(0.15)]),
    "plane, as a source at infinity": (FLAT, [plane(0.1, wavefront=uff.Wavefront.spherical)]),
    "plane, on a matrix": (MATRIX, [plane(0.1, 0.2), plane(0, -0.1)]),
    "point, behind": (FLAT, [spherical(-0.003, 0, -0.008), spherical(0.002, 0, -0.005)]),
    "point, just behind": (FLAT, [spherical(0.002, 0, -0.0005)]),
    "point, on both sides": (FLAT, [spherical(0.002, 0, 0.025), spherical(0.001, 0, 0.008)]),
    "point, with an aperture": (FLAT, [spherical(0.0024, 0, 0.009, HALF)]),
    "point, on a curve": (CURVED, [spherical(0, 0, -0.02), spherical(0.003, 0, 0.03)]),
    "single_element": (FLAT, [spherical(*FLAT[e, :3]) for e in (31, 0, 16, 9)]),
    "single_element, on a curve": (CURVED, [spherical(*CURVED[e, :3]) for e in (0, 12, 31)]),
    "none": (FLAT, [flash()]),
    "delays": (
        FLAT,
        [plane(0.1), spherical(0, 0, -0.01), spherical(0.001, 0, 0.008), spherical(*FLAT[3, :3])],
    ),
}


@pytest.mark.parametrize("iq", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_target_is_in_place_and_in_phase(cpu, case, iq):
    probe, waves = CASES[case]
    write(cpu, waves, probe, iq)
    assert_focused(image(cpu, "in.uff"), len(waves) * N_ELEMENTS)
    rewrite(cpu.folder / "in.uff", as_ustb_does, compression="gzip")
    assert_focused(image(cpu, "in.uff"), len(waves) * N_ELEMENTS)
    assert info(cpu, "in.uff")["acquisition"]["transmits"]["type"] == case.split(",")[0]


@pytest.mark.parametrize("behind_m", [1e-3, 0], ids=["as USTB did", "by the sign of z"])
def test_a_curved_probe_s_middle_elements_under_either_convention(cpu, behind_m):
    elements = CURVED[[0, 10, 12, 31], :3]
    passages_m = np.where(elements[:, 2] < -behind_m, -1, 1) * np.linalg.norm(elements, axis=1)
    waves = [
        (spherical(*element)[0], distance(TARGET_M, element) + passage_m)
        for element, passage_m in zip(elements, passages_m, strict=True)
    ]
    write(cpu, waves, CURVED, delays_s=passages_m / SPEED)
    assert_focused(image(cpu, "in.uff"), len(waves) * N_ELEMENTS)
    assert "1 mm" not in cpu("info", "in.uff").stdout


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("delay_s", [0, 1.03e-6])
def test_iq_in_either_precision_with_and_without_a_delay(cpu, dtype, delay_s):
    write(cpu, [plane(0.1)], iq=True, delays_s=[delay_s], frames=[1, -1, 2])
    rewrite(cpu.folder / "in.uff", lambda values: values.astype(dtype))
    saved = image(cpu, "in.uff")
    assert_focused(saved, N_ELEMENTS)
    np.testing.assert_allclose(saved["data"][2], -2 * saved["data"][1], atol=1e-3)


@pytest.mark.parametrize("case", ["plane", "point, on a curve", "single_element", "delays"])
def test_no_config_is_needed(cpu, case):
    probe, waves = CASES[case]
    write(cpu, waves, probe)
    assert_found_with_no_config(cpu, "in.uff")


@pytest.mark.parametrize("case", ["plane", "point, on both sides", "single_element", "delays"])
def test_a_wave_goes_out_at_its_own_sound_speed(cpu, case):
    probe, waves = CASES[case]
    speeds = [1480.0, 1600.0, SPEED, 1500.0]
    waves = [
        (keys | {"sound_speed": c}, path) for (keys, path), c in zip(waves, speeds, strict=False)
    ]
    write(cpu, waves, probe, iq=True)
    assert_focused(image(cpu, "in.uff"), len(waves) * N_ELEMENTS)
    assert not cpu("check", cpu.config([source("in.uff")])).stderr


@pytest.mark.parametrize("dtype", ["int16", "int32"])
def test_integer_iq_has_the_phase_of_the_scatterer(cpu, dtype):
    data = write(cpu, [plane(0.1), plane(-0.1)], iq=True, frames=[1000, -2000, 3000])
    for name, part in ("real", data.real), ("imag", data.imag):
        change(cpu.folder / "in.uff", f"scan/data/{name}", np.round(part).astype(dtype))
    saved = image(cpu, "in.uff")
    assert_focused(saved, 2000 * N_ELEMENTS)
    np.testing.assert_allclose(
        saved["data"][:, 30, 30] / saved["data"][0, 30, 30], [1, -2, 3], 1e-3
    )


@pytest.mark.parametrize("case", ["plane", "point, behind", "single_element", "delays"])
def test_the_sign_of_an_apodization_vector_counts(cpu, case):
    probe, waves = CASES[case]
    data = write(cpu, waves, probe)
    data[:, -1] *= -1
    is_lone = case in ("single_element", "delays")
    vector = np.eye(N_ELEMENTS)[9 if case == "single_element" else 3] if is_lone else 1 + 0 * HALF
    change(cpu.folder / "in.uff", "scan/data", data)
    name = f"scan/sequence/sequence_{len(waves):04}/apodization/apodization_vector"
    change(cpu.folder / "in.uff", name, -vector)
    assert_focused(image(cpu, "in.uff"), len(waves) * N_ELEMENTS)


def tukey(at, share):
    return np.where(at < 1 - share, 1, np.cos(np.pi / 2 * (at - 1 + share) / share) ** 2)


FOCUS_M = (0.002, 0, 0.009)
FOCUS = {name: np.array([value], float) for name, value in zip("xyz", FOCUS_M, strict=True)}
# USTB's keys, the window from its middle (0) to its edge (1), and the aperture's middle and width.
WINDOWS = {
    "boxcar": ({"window": 1}, np.ones_like, 0.002, 0.0045),
    "hanning": ({"window": 2}, lambda at: tukey(at, 1), 0.002, 0.0045),
    "hamming": ({"window": 3}, lambda at: 0.53836 + 0.46164 * np.cos(np.pi * at), 0.002, 0.0045),
    "tukey50": ({"window": 5}, lambda at: tukey(at, 0.5), 0.002, 0.0045),
    "tukey80": ({"window": 7}, lambda at: tukey(at, 0.8), 0.002, 0.0045),
    "no focus": ({"window": 1, "focus": None}, np.ones_like, 0.002, 0.0045),
    "limited": ({"window": 1, "maximum_aperture": np.array([3e-3, 1])}, np.ones_like, 0.002, 0.003),
    "about an origin": ({"window": 1, "origin": point(0)}, np.ones_like, 0, distance(FOCUS_M) / 2),
    "none": ({"window": 0}, np.ones_like, 0, 1),
}


@pytest.mark.parametrize("case", WINDOWS)
def test_an_apodization_window_says_which_elements_send(cpu, case):
    given, shape, middle_m, width_m = WINDOWS[case]
    given = {"f_number": np.array([2.0, 2]), "focus": uff.Scan(**FOCUS)} | given
    given["window"] = uff.Window(given["window"])
    keys, path_m = spherical(*FOCUS_M)
    write(cpu, [(keys | {"apodization": uff.Apodization(**given)}, path_m)])
    at = abs(FLAT[:, 0] - middle_m) / (width_m / 2)
    got = info(cpu, "in.uff")["acquisition"]["transmits"].get("apodization", [np.ones(N_ELEMENTS)])
    np.testing.assert_allclose(got[0], shape(at) * (at <= 1), atol=1e-9)
    assert_focused(image(cpu, "in.uff"), N_ELEMENTS)


def test_the_window_sta_is_the_element_at_the_source(cpu):
    waves = [spherical(*FLAT[e, :3]) for e in (3, 20)]
    for keys, _ in waves:
        keys["apodization"] = uff.Apodization(window=uff.Window.sta, origin=keys["source"])
    write(cpu, waves)
    transmits = info(cpu, "in.uff")["acquisition"]["transmits"]
    assert transmits == {"type": "single_element", "elements": [3, 20]}


def test_normals_aperture_and_notes(cpu):
    write(cpu, [spherical(0, 0, -0.02, HALF)], CURVED, delays_s=[1e-6])
    change(cpu.folder / "in.uff", "scan/PRF", 4000.0)
    described = info(cpu, "in.uff")
    acquisition = described["acquisition"]
    np.testing.assert_allclose(acquisition["probe"]["normals"], direction(ARC_RAD, 0 * ARC_RAD).T)
    assert acquisition["transmits"]["apodization"] == [list(HALF)]
    assert acquisition["frame_rate_hz"] == 4000
    assert "2.03e-06 s (initial_time) + 1e-06 s (each wave's delay)" in str(described["notes"])


def test_single_elements_share_one_t0_despite_rounding(cpu):
    waves = [spherical(*e) for e in FLAT[:, :3]]
    write(cpu, waves, delays_s=distance(FLAT[:, :3]) / SPEED)
    rewrite(cpu.folder / "in.uff", as_ustb_does)
    acquisition = info(cpu, "in.uff")["acquisition"]
    assert acquisition["transmits"] == {"type": "single_element"}
    assert acquisition["t0_s"] == pytest.approx(INITIAL_S, abs=1e-11)


def test_variable_chooses_among_several_sets_or_names_an_array(cpu):
    first, second = write(cpu, [plane(0)], name="a"), write(cpu, [plane(0.2)], name="b")
    assert '"a" is read' in cpu("check", cpu.config([source("in.uff")])).stderr
    assert_same(read(cpu, source("in.uff")), first)
    assert_same(read(cpu, source("in.uff", variable="b")), second)
    bare = source("in.uff", variable="b/data", acquisition={"sample_rate_hz": RATE_HZ})
    assert_same(read(cpu, bare), second)


WAVE = "scan/sequence/sequence_0002"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("scan/data", None, "missing"),
        ("scan/sampling_frequency", None, "missing"),
        ("scan/sampling_frequency", 25.0, "makes sample_rate_hz 25"),
        ("scan/sound_speed", 1.54, "makes sound_speed_m_per_s 1.54"),
        ("scan/pulse/center_frequency", 5.0, "makes center_frequency_hz 5"),
        ("scan/modulation_frequency", 5e6, "is 5e+06 Hz, which means IQ"),
        ("scan/initial_time", None, "missing"),
        ("scan/initial_time", 2.03, "need seconds"),
        ("scan/probe/geometry", None, "missing"),
        ("scan/probe/geometry", np.zeros((7, 31)), "need 7 x 32 values"),
        ("scan/probe/geometry", np.c_[1e3 * FLAT, FLAT[:, 3:]].T, "acquisition.probe.positions_m"),
        ("scan/sequence", None, "missing"),
        (f"{WAVE}/wavefront", 3, "need 0 (plane)"),
        (f"{WAVE}/sound_speed", 1.54, "need metres a second"),
        (f"{WAVE}/apodization/window", 12, "need one of USTB's windows"),
        (f"{WAVE}/delay", 0.74, "need seconds"),
        (f"{WAVE}/source", None, "missing"),
        (f"{WAVE}/source/distance", 20.0, "need metres"),
        (f"{WAVE}/source/azimuth", 10.0, "need radians"),
        (f"{WAVE}/apodization/apodization_vector", np.ones(5), "has 5 values"),
    ],
)
def test_a_faulty_field_is_named(cpu, name, value, cause):
    write(cpu, [plane(0), spherical(0, 0, 0.02)])
    change(cpu.folder / "in.uff", name, value)
    assert f"{name}: {cause}" in refusal(cpu, source("in.uff"))


def test_the_user_can_stand_in_for_a_faulty_number(cpu):
    write(cpu, [spherical(*FLAT[0, :3])])
    change(cpu.folder / "in.uff", "scan/sound_speed", None)
    change(cpu.folder / "in.uff", "scan/sampling_frequency", 25.0)
    given = {"sound_speed_m_per_s": SPEED, "sample_rate_hz": RATE_HZ}
    assert_focused(image(cpu, "in.uff", acquisition=given), N_ELEMENTS)


def test_a_sequence_that_is_too_short_and_a_truncated_file(cpu):
    write(cpu, [plane(0), plane(0.1)])
    change(cpu.folder / "in.uff", WAVE, None)
    assert "scan/sequence: has 1 waves, but the data has 2" in refusal(cpu, source("in.uff"))
    truncate(cpu.folder / "in.uff")
    assert "truncated" in refusal(cpu, source("in.uff"))


def test_version_0_3_is_refused_by_name(cpu):
    with h5py.File(cpu.folder / "in.uff", "w") as file:
        file.create_group("uff.channel_data/unique_waves/00000001")
    assert "UFF v0.3" in refusal(cpu, source("in.uff"))


def test_an_external_link_is_not_taken_for_channel_data(cpu):
    data = write(cpu, [plane(0)])
    change(cpu.folder / "in.uff", "elsewhere", h5py.ExternalLink("other.h5", "/"))
    assert_same(read(cpu, source("in.uff")), data)
