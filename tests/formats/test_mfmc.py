"""MFMC 2.0 files, whose time zero is the firing."""

import h5py
import numpy as np
import pytest
import scipy.linalg

from tests.formats.echoes import (
    CARRIER_HZ,
    N_SAMPLES,
    RATE_HZ,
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
from tests.physics import peak

N, STEEL, START_S = 16, 5900.0, 1.03e-6
CENTRES_M = line(N, 0.6e-3)
FULL = [(tx, rx) for tx in range(N) for rx in range(N)]
LEVEL = ([0, 0, 0], [1, 0, 0], [0, 1, 0])


def placed(placement):
    origin_m, x, y = np.array(placement, float)
    return origin_m + CENTRES_M @ [x, y, np.cross(x, y)]


def group(file, name, kind):
    made = file.create_group(name)
    made.attrs["TYPE"] = np.bytes_(kind)
    return made


def write_probe(file, name):
    probe = group(file, name, "PROBE")
    probe.attrs["CENTRE_FREQUENCY"] = CARRIER_HZ
    probe["ELEMENT_POSITION"] = CENTRES_M
    probe["ELEMENT_MAJOR"] = np.tile([0, 5e-3, 0], (N, 1))
    probe["ELEMENT_MINOR"] = np.tile([0.25e-3, 0, 0], (N, 1))
    return probe


def write_law(sequence, name, probes, elements, delays_s=None, weights=None):
    law = group(sequence, name, "LAW")
    law["ELEMENT"] = np.int32(elements) % N + 1
    law["PROBE"] = np.array([probes[e // N].ref for e in elements], h5py.ref_dtype)
    if delays_s is not None:
        law["DELAY"] = delays_s
    if weights is not None:
        law["WEIGHTING"] = weights
    return law.ref


def write(runner, pairs=FULL, placements=(LEVEL,), steer_rad=None, stored=np.real):
    """A probe for each placement, with their elements counted on. A pair's transmit is an element,
    or with steer_rad one of those plane waves."""
    positions_m = np.concatenate([placed(placement) for placement in placements])
    with h5py.File(runner.folder / "in.mfmc", "w") as file:
        file.attrs.update({"TYPE": "MFMC", "VERSION": "2.0.0"})
        probes = [write_probe(file, f"array {i}") for i in range(len(placements))]
        sequence = group(file, "scan", "SEQUENCE")
        singles = [write_law(sequence, f"law{e}", probes, [e]) for e in range(len(positions_m))]
        senders, arrivals_s = singles, distance(TARGET_M, positions_m) / STEEL
        if steer_rad:
            ways = np.array([direction(angle) for angle in steer_rad]) / STEEL
            first_s = (ways @ positions_m.T).min(axis=1)
            arrivals_s = ways @ TARGET_M - first_s
            senders = [
                write_law(sequence, f"plane{t}", probes, range(N), positions_m @ way - first_s[t])
                for t, way in enumerate(ways)
            ]
        tx, rx = np.transpose(pairs)
        data = stored(echoes(arrivals_s, positions_m, START_S, speed=STEEL)[0][None, tx, rx])
        sequence.create_dataset("MFMC_DATA", data=data.real, compression="gzip")
        if np.iscomplexobj(data):
            sequence["MFMC_DATA_IM"] = data.imag
        sequence["TRANSMIT_LAW"] = np.array([senders[t] for t in tx], h5py.ref_dtype)
        sequence["RECEIVE_LAW"] = np.array([singles[e] for e in rx], h5py.ref_dtype)
        sequence["PROBE_LIST"] = np.array([probe.ref for probe in probes], h5py.ref_dtype)
        # The first placement is never used.
        sequence["PROBE_PLACEMENT_INDEX"] = np.full((1, len(pairs)), 2, "int32")
        both = np.array([[([0.1, 0, 0], *LEVEL[1:])] * len(probes), placements], float)
        for k, name in enumerate(["PROBE_POSITION", "PROBE_X_DIRECTION", "PROBE_Y_DIRECTION"]):
            sequence[name] = both[:, :, k]
        sequence.attrs.update(
            {"TIME_STEP": 1 / RATE_HZ, "START_TIME": START_S, "SPECIMEN_VELOCITY": [3200, STEEL]}
        )


def shuffled(pairs):
    return np.random.default_rng(0).permutation(pairs)


HALF = [(tx, rx) for tx, rx in FULL if tx <= rx]
TILTED = ([0.004, 0, 0.001], direction(np.pi / 2 - 0.2), [0, 1, 0])
TURNED = ([-0.008, 0, 0], [-1, 0, 0], [0, -1, 0])
CASES = {
    "full matrix": ({}, N * N),
    "in any order": ({"pairs": shuffled(FULL)}, N * N),
    "half matrix": ({"pairs": shuffled(HALF)}, N * N),
    "moved and tilted": ({"placements": [TILTED]}, N * N),
    "two probes": (
        {"placements": [TURNED, TILTED], "pairs": [(tx, N + rx) for tx, rx in FULL]},
        N * N,
    ),
    "delay laws": ({"steer_rad": [-0.2, 0.3], "pairs": shuffled(FULL[: 2 * N])}, 2 * N),
    "complex": ({"stored": np.complex64}, N * N),
    "complex, with no frame axis": ({"stored": np.squeeze}, N * N),
    "integers": ({"stored": lambda data: np.round(100 * data.real).astype("int8")}, 100 * N * N),
}


@pytest.mark.parametrize("case", CASES)
def test_the_target_is_in_place_and_in_phase(cpu, case):
    keys, n_traces = CASES[case]
    write(cpu, **keys)
    assert_focused(image(cpu, "in.mfmc"), n_traces)


@pytest.mark.parametrize("case", ["half matrix", "moved and tilted", "delay laws"])
def test_no_config_is_needed(cpu, case):
    write(cpu, **CASES[case][0])
    assert_found_with_no_config(cpu, "in.mfmc", STEEL)


def test_a_full_matrix_is_dense_and_its_elements_face_the_way_of_the_probe(cpu):
    write(cpu, placements=[TILTED])
    change(cpu.folder / "in.mfmc", "array 0/DEAD_ELEMENT", np.int8(np.arange(N) == 3))
    acquisition = info(cpu, "in.mfmc")["acquisition"]
    assert acquisition["transmits"] == {"type": "single_element"}
    assert "pairs" not in acquisition
    assert acquisition["probe"]["dead_elements"] == [3]
    np.testing.assert_allclose(acquisition["probe"]["normals"], [direction(-0.2)] * N, atol=1e-12)


def test_complex_samples_at_baseband_need_their_mixer(cpu):
    write(cpu, FULL[:N], stored=lambda data: mixed_down(data, np.arange(N_SAMPLES) / RATE_HZ))
    assert "demodulation_frequency_hz: missing" in refusal(cpu, source("in.mfmc"))
    saved = image(cpu, "in.mfmc", acquisition={"demodulation_frequency_hz": CARRIER_HZ})
    assert_focused(saved, N)


def write_frames(runner, indices, **keys):
    """Frames of one echo, each with the placement that its index names."""
    write(runner, stored=lambda data: np.concatenate([data.real] * len(indices)), **keys)
    table = np.outer(indices, np.ones(N * N, "int32"))
    change(runner.folder / "in.mfmc", "scan/PROBE_PLACEMENT_INDEX", table)


def write_scan(runner, scan):
    """A frame for each list of the probes' placements."""
    n = N * len(scan[0])
    pairs, frames = [(tx, rx) for tx in range(n) for rx in range(n)], []
    for placements in scan:
        write(runner, pairs, placements)
        with h5py.File(runner.folder / "in.mfmc") as file:
            frames.append(file["scan/MFMC_DATA"][0])
    indices = np.outer(np.arange(len(scan)) + 1, np.ones(n * n, "int32"))
    change(runner.folder / "in.mfmc", "scan/MFMC_DATA", frames)
    change(runner.folder / "in.mfmc", "scan/PROBE_PLACEMENT_INDEX", indices)
    for k, name in enumerate(["PROBE_POSITION", "PROBE_X_DIRECTION", "PROBE_Y_DIRECTION"]):
        change(runner.folder / "in.mfmc", f"scan/{name}", np.array(scan, float)[:, :, k])


def shifted(placement, x_m):
    return (np.add(placement[0], [x_m, 0, 0]), *placement[1:])


@pytest.mark.parametrize(
    "scan",
    [
        [[shifted(LEVEL, -0.004)], [shifted(LEVEL, 0.006)]],
        [[TILTED], [LEVEL], [LEVEL]],
        [[shifted(TILTED, x_m), shifted(LEVEL, x_m + 0.012)] for x_m in (-0.008, 0)],
    ],
    ids=["shift", "turn", "two probes"],
)
def test_each_frame_is_imaged_where_the_probe_stood(cpu, scan):
    write_scan(cpu, scan)
    saved = image(cpu, "in.mfmc")
    np.testing.assert_allclose(saved["pose"][:, :3, 3], [frame[0][0] for frame in scan])
    for frame in saved["data"]:
        assert_focused(saved | {"data": frame}, (N * len(scan[0])) ** 2)
    cpu("replay", "in.mfmc", "-o", "default.h5")
    saved = cpu.saved("default.h5")
    for frame in saved["data"]:
        x_mm, z_mm, _ = peak(saved | {"data": frame[None]})
        assert distance([x_mm, 0, z_mm], 1e3 * TARGET_M) < 1e3 * STEEL / CARRIER_HZ / 4


def test_probes_that_move_apart_are_refused(cpu):
    write_scan(cpu, [[LEVEL, shifted(LEVEL, x_m)] for x_m in (0.012, 0.013)])
    assert "the probes move apart" in refusal(cpu, source("in.mfmc"))


def test_a_placement_that_no_frame_uses_is_not_a_movement(cpu):
    write_frames(cpu, [2, 2, 2])
    assert_focused(image(cpu, "in.mfmc"), N * N)


def test_a_probe_that_moves_within_a_later_frame_is_refused(cpu):
    write_frames(cpu, [2, 2])
    with h5py.File(cpu.folder / "in.mfmc", "r+") as file:
        file["scan/PROBE_PLACEMENT_INDEX"][1, 7] = 1
    assert "a probe moves within a frame" in refusal(cpu, source("in.mfmc"))


def weigh(runner, field, weights, mix):
    """Gives a full matrix new laws, one for each row of weights, and the traces that they make."""
    with h5py.File(runner.folder / "in.mfmc", "r+") as file:
        sequence, probes = file["scan"], [file["array 0"]]
        laws = [
            write_law(sequence, f"{field}{i}", probes, np.flatnonzero(row), weights=row[row != 0])
            for i, row in enumerate(weights)
        ]
        rows = np.transpose(FULL)[int(field == "RECEIVE_LAW")]
        sequence[field][:] = np.array([laws[i] for i in rows], h5py.ref_dtype)
        matrix = sequence["MFMC_DATA"][0].reshape(N, N, -1)
        sequence["MFMC_DATA"][0] = np.einsum(mix, weights, matrix).reshape(N * N, -1)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("inverted", ["senders", "receivers", "both"])
def test_the_sign_of_a_weighting_counts(cpu, inverted, dtype):
    write(cpu, stored=lambda data: np.round(1000 * data.real).astype(dtype))
    signs = np.diag(np.random.default_rng(0).choice([-1.0, 1.0], N))
    if inverted != "receivers":
        weigh(cpu, "TRANSMIT_LAW", signs, "te,ers->trs")
    if inverted != "senders":
        weigh(cpu, "RECEIVE_LAW", signs, "re,tes->trs")
    assert_focused(image(cpu, "in.mfmc"), 1000 * N * N)


def test_laws_that_differ_only_in_their_weightings_are_a_code(cpu):
    write(cpu)
    code = scipy.linalg.hadamard(N).astype(float)
    weigh(cpu, "TRANSMIT_LAW", code, "te,ers->trs")
    assert info(cpu, "in.mfmc")["acquisition"]["transmits"]["apodization"] == code.tolist()
    assert_found_with_no_config(cpu, "in.mfmc", STEEL)


def test_delays_that_do_not_start_at_zero_leave_time_zero_to_the_user(cpu):
    write(cpu, FULL[:N], steer_rad=[0.3])
    assert not cpu("check", cpu.config([source("in.mfmc")])).stderr
    with h5py.File(cpu.folder / "in.mfmc", "r+") as file:
        file["scan/plane0/DELAY"][:] -= 0.25e-6
    assert "acquisition.t0_s" in refusal(cpu, source("in.mfmc"))
    from_zero = {"t0_s": START_S - 0.25e-6}
    from_firing = {"t0_s": START_S, "transmits": {"time_zero": "first_firing"}}
    for given in from_zero, from_firing:
        assert_focused(image(cpu, "in.mfmc", acquisition=given), N)


def test_a_gain_curve_stays_in_the_samples_unless_it_is_undone(cpu):
    gains = np.linspace(1, 40, N_SAMPLES)
    write(cpu, FULL[:N], stored=lambda data: data.real * gains)
    change(cpu.folder / "in.mfmc", "scan/DAC_CURVE", gains)
    with h5py.File(cpu.folder / "in.mfmc") as file:
        assert_same(read(cpu, source("in.mfmc"))[0], file["scan/MFMC_DATA"][()])
    assert_focused(image(cpu, "in.mfmc", undo_gain=True), N)


def test_a_receive_law_that_sums_elements_is_refused(cpu):
    write(cpu, FULL[:N], steer_rad=[0.1])
    with h5py.File(cpu.folder / "in.mfmc", "r+") as file:
        file["scan/RECEIVE_LAW"][3] = file["scan/plane0"].ref
    assert "scan/plane0: as a RECEIVE_LAW it sums 16" in refusal(cpu, source("in.mfmc"))
    with h5py.File(cpu.folder / "in.mfmc", "r+") as file:
        file["scan/RECEIVE_LAW"][3] = file["scan"].ref
    assert "scan/RECEIVE_LAW: refers to neither" in refusal(cpu, source("in.mfmc"))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("scan/MFMC_DATA", None, "missing"),
        ("scan/MFMC_DATA_IM", np.zeros((1, N, 9)), "entry 1 is float64 [1, 16, 9]"),
        ("scan/TIME_STEP", None, "missing"),
        ("scan/TIME_STEP", 0.04, "makes sample_rate_hz 25"),
        ("scan/START_TIME", 1.03, "need seconds"),
        ("scan/SPECIMEN_VELOCITY", [STEEL, 3200], "need [shear, longitudinal]"),
        ("scan/SPECIMEN_VELOCITY", [3.2, 5.9], "makes sound_speed_m_per_s 5.9"),
        ("scan/TRANSMIT_LAW", None, "missing"),
        ("scan/TRANSMIT_LAW", np.ones(N), "need object references"),
        ("scan/PROBE_PLACEMENT_INDEX", np.full((1, N), 3), "need 1 to 2, got 3"),
        ("scan/PROBE_PLACEMENT_INDEX", np.ones((1, 5)), "has 5 entries a frame"),
        ("scan/PROBE_PLACEMENT_INDEX", [np.arange(N) % 2 + 1], "a probe moves within a frame"),
        ("scan/PROBE_Y_DIRECTION", np.ones((2, 1, 3)), "is not at right angles"),
        ("scan/USER_PROBE_STANDOFF", 20.0, "tells of a wedge or a water path"),
        ("scan/law2/ELEMENT", [0], "need 1 to 16, got 0"),
        ("scan/law2/DELAY", [1e-6], "a delay in a RECEIVE_LAW"),
        ("array 0/ELEMENT_POSITION", None, "missing"),
        ("array 0/ELEMENT_POSITION", 1e3 * CENTRES_M, "acquisition.probe.positions_m"),
        ("array 0/CENTRE_FREQUENCY", 5.0, "makes center_frequency_hz 5"),
    ],
)
def test_a_faulty_field_is_named(cpu, name, value, cause):
    write(cpu, FULL[:N])
    change(cpu.folder / "in.mfmc", name, value)
    assert f"{name}: {cause}" in refusal(cpu, source("in.mfmc"))
