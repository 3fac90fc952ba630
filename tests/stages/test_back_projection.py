"""Photoacoustic back-projection, against the pressure of a ball and the formula in NumPy."""

import json

import h5py
import numpy as np
import pytest
from pytest import approx

from tests.photoacoustics import (
    RATE_HZ,
    SPEED,
    acquisition,
    back_project,
    ball,
    line,
    pixels,
    ring,
    source,
    sphere,
)
from tests.physics import error_db, noise
from tests.support import DATA, ROOT, imaging, recording, stage

PLANE = {"x_m": [-0.006, 0.006, 25], "y_m": [-0.005, 0.005, 21], "z_m": [0, 0, 1]}
SLICE = {"x_m": [-0.006, 0.006, 25], "z_m": [0.004, 0.012, 17]}


def project(grid, **keys):
    return [stage("das", "beamform", grid=grid, **keys), stage("sum", "accumulate")]


def inward(positions, to=(0, 0, 0)):
    return (to - positions) / np.linalg.norm(to - positions, axis=1, keepdims=True)


def traces(*shape):
    return (1000 * noise(*shape).real).astype("int16")


def replayed(runner, rf, *words):
    """What `replay` makes with no key but the source's."""
    keys = f"rf.acquisition={json.dumps(rf['acquisition'])}"
    runner("replay", rf["path"], "--set", keys, "-o", "out.h5", "--overwrite", *words)
    return runner.saved("out.h5")


@pytest.mark.parametrize("seed", range(8))
def test_a_ball_has_its_own_pressure_with_no_keys(sono, seed):
    """Rings and arcs in each plane, whose normals are absent, right or backwards."""
    rng = np.random.default_rng(seed)
    plane, radius = ["xy", "xz", "yz"][seed % 3], rng.uniform(0.007, 0.009)
    span = [2 * np.pi, 1.5 * np.pi][seed // 4]
    positions = ring(int(rng.integers(100, 200)), radius, span, plane, rng.uniform(0, 6))
    centre = ring(1, 0.002, plane=plane, middle=rng.uniform(0, 6))[0]
    shift = rng.uniform(-0.01, 0.01, 3)
    normals = [None, inward(positions), -inward(positions), None][seed % 4]
    pressure = 4e4 * ball(positions, centre, 0.0015, 450, edge=1.5e-4)
    rf = source(sono, (pressure + 32768).round().astype("uint16"), positions + shift, normals)
    if seed:
        rf["acquisition"]["center_frequency_hz"] = 1.5e6  # for a coarser grid
    saved = replayed(sono, rf)
    image, at = saved["data"][0], pixels(saved) - shift
    distance = np.linalg.norm(at - centre, axis=-1)
    assert image.dtype == "float32" and image.squeeze().ndim == 2
    assert np.ptp(at.reshape(-1, 3), axis=0).max() == approx(2 * radius, rel=0.01)
    assert image[distance < 0.001] == approx(4e4, rel=0.01)
    assert np.sqrt(np.mean(image[distance > 0.0035] ** 2)) < 0.05 * 4e4
    if seed < 4:
        assert not image[np.linalg.norm(at, axis=-1) > 1.02 * radius].any()


def test_a_closed_surface_gives_the_ball_and_nothing_else(sono):
    positions, centre = sphere(1500, 0.01), (0.002, -0.001, 0.001)
    rf = source(sono, ball(positions, centre, 0.002, 500, edge=6e-4), positions)
    saved = sono.output(
        [rf, *project({axis: [-0.004, 0.004, 9] for axis in ("x_m", "y_m", "z_m")})]
    )
    distance = np.linalg.norm(pixels(saved) - centre, axis=-1)
    assert saved["data"][0][distance < 0.0005] == approx(1, abs=0.01)
    assert saved["data"][0][distance > 0.0037] == approx(0, abs=0.01)


RING, LINE = ring(37), line(33)
DOWN = np.tile([0.0, 0, 1], (33, 1))
TILTED = inward(RING, (0.004, 0.001, 0.003))
SCENES = {
    "a ring with no normals": (RING, None, inward(RING), PLANE),
    "a ring with its own": (RING, 3 * TILTED, TILTED, PLANE),
    "a ring that faces outward": (RING, -TILTED, TILTED, PLANE),
    "a ring that faces along its axis": (RING, np.tile([0, 0, 1], (37, 1)), inward(RING), PLANE),
    "a line with no normals": (LINE, None, DOWN, SLICE | {"x_m": [0, 0.009, 20]}),
    "a line that faces away": (LINE, -DOWN, DOWN, SLICE),
    "a line under its grid": (LINE, None, -DOWN, SLICE | {"z_m": [-0.012, -0.004, 17]}),
    "a line along z": (LINE[:, ::-1], None, DOWN[:, ::-1], SLICE | {"x_m": [0.003, 0.009, 9]}),
    "a list of points": (LINE, None, DOWN, {"points_m": [[1e-3, 0, 5e-3], [0, 2e-3, 9e-3]]}),
}


@pytest.mark.parametrize("scene", SCENES)
def test_it_is_the_formula(sono, scene):
    positions, stated, normals, grid = SCENES[scene]
    data = traces(len(positions), 700)
    rf = source(sono, data, positions, stated, t0_s=1.7e-6)
    saved = sono.output([rf, *project(grid, precision="float32")])
    points = np.array(grid["points_m"]) if "points_m" in grid else pixels(saved)
    assert error_db(saved["data"][0], back_project(data, positions, normals, points, 1.7e-6)) < -70


@pytest.mark.parametrize("n_frames", [1, 40])
def test_small_weights_keep_their_precision(sono, n_frames):
    """Solid angles span five decades between these depths."""
    grid = {"x_m": [-0.002, 0.002, 48], "z_m": [0.0002, 0.06, 1200]}
    data = traces(n_frames, 1, 33, 1700)
    saved = sono.output([source(sono, data, LINE), *project(grid)])
    want = back_project(data[-1, 0], LINE, DOWN, pixels(saved))
    assert error_db(saved["data"][-1, :50], want[:50]) < -55
    assert error_db(saved["data"][-1, -50:], want[-50:]) < -55


def test_weights_add_to_one_over_what_was_recorded(sono):
    """Four flashes, each heard by half of a ring that has dead, late and miswired detectors."""
    positions, rng = ring(64, 0.01), np.random.default_rng(0)
    late, gain, t0 = rng.uniform(0, 3e-7, 64), rng.choice([-1, 0.5, 2], 64), [0, 1e-6, 2e-6, 0]
    heard = np.array([rng.permutation(64)[:32] for _ in t0])
    data = [
        ball(positions[row], (0, 0.001, 0), 0.002, 600, start - late[row, None], edge=1.5e-4)
        / gain[row, None]
        for row, start in zip(heard, t0, strict=True)
    ]
    data = np.where((heard == 5)[..., None], noise(4, 32, 600).real, data)
    probe = {"delay_s": late.tolist(), "gain": gain.tolist(), "dead_elements": [5]}
    rf = source(sono, data, positions, probe=probe, t0_s=t0, channel_elements=heard.tolist())
    up = stage("up", "upload", transmits_per_stream=2)
    inner = {"x_m": [-0.001, 0.001, 5], "y_m": [0, 0.002, 5], "z_m": [0, 0, 1]}
    for keys in ({}, {"f_number": 1, "window": "hann"}):
        assert sono.output([rf, up, *project(inner, **keys)])["data"] == approx(1, abs=0.005)
    assert sono.output([rf, up, project(inner)[0]])["data"].sum(axis=1) == approx(1, abs=0.005)


@pytest.mark.parametrize("method", ["back_projection", "das", "coherence_factor", "dmas"])
def test_an_offset_never_reaches_the_image(sono, method):
    data, offsets = traces(37, 700), 30000 + 100 * np.arange(37)[:, None]
    images = [
        sono.output([source(sono, frame, RING), *project(PLANE, method=method)])["data"]
        for frame in (data, (data + offsets).astype("uint16"))
    ]
    assert error_db(*images) < -50


def test_a_gain_does_not_bend_an_offset_into_the_image(sono):
    data, offsets = traces(37, 1100), 30000 + 100 * np.arange(37)[:, None]
    stages = [stage("gain", "tgc", slope_db_per_s=1e6), *project(PLANE)]
    images = [
        sono.output([source(sono, frame, RING), *stages])["data"]
        for frame in (data, (data + offsets).astype("uint16"))
    ]
    assert error_db(*images) < -50


def test_hilbert_transforms_are_summed_and_not_taken_for_pressures(cpu):
    rf, turn = source(cpu, traces(37, 700), RING), stage("turn", "hilbert")
    before = [rf, turn, stage("band", "bandpass", high_hz=7e6)]
    auto, summed, projected = (
        cpu.output([*before, *project(PLANE, method=method)])["data"]
        for method in ("auto", "das", "back_projection")
    )
    assert abs(auto - summed).max() < 1e-5 * abs(summed).max()
    assert error_db(auto, projected) > -3


def test_envelope_and_log_compress_take_the_signed_image(sono):
    stages = [source(sono, traces(37, 700), RING), *project(PLANE)]
    size = abs(sono.output(stages)["data"])
    (sono.folder / "out.h5").rename(sono.folder / "signed.h5")
    for before in (stages, [stage("in", "replay", path="signed.h5")]):
        assert sono.output([*before, stage("size", "envelope")])["data"] == approx(
            size, abs=1e-5 * float(size.max())
        )
        decibels = sono.output([*before, stage("db", "log_compress")])["data"]
        assert decibels == approx(np.maximum(20 * np.log10(size / size.max()), -60), abs=0.01)


def test_which_graph_replay_makes(cpu):
    def types(*words, **keys):
        rf = source(cpu, traces(37, 700), RING, **keys)
        sets = [f"rf.acquisition={json.dumps(rf['acquisition'])}", *words]
        text = cpu("replay", "pa.npy", "--print-config", *(f"--set={word}" for word in sets)).stdout
        return [item["type"] for item in json.loads(text)["stages"]]

    assert "demodulate" not in types() + types(center_frequency_hz=5e6) + types("das.method=das")
    assert "demodulate" in types("das.method=das", center_frequency_hz=5e6)
    assert "demodulate" in types(center_frequency_hz=0.75 * RATE_HZ)


def test_iq_keeps_delay_and_sum(cpu):
    rf = source(cpu, traces(33, 700), LINE, center_frequency_hz=5e6)
    by_default = cpu.output([rf, *imaging(SLICE)])["data"]
    assert error_db(by_default, cpu.output([rf, *imaging(SLICE, method="das")])["data"]) < -200
    asked = cpu.run([rf, *imaging(SLICE, method="back_projection")], status=2)
    assert "method: back_projection needs real RF" in asked.stderr
    rf["acquisition"]["transmits"] = {"type": "plane", "steer_rad": [0]}
    asked = cpu.run([rf, *project(SLICE, method="back_projection")], status=2)
    assert "method: back_projection needs photoacoustic data" in asked.stderr


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"method": "das"},
        {"method": "dmas"},
        {
            "layers": [
                {"sound_speed_m_per_s": 1480, "bottom_m": 0.002},
                {"sound_speed_m_per_s": 1600},
            ]
        },
    ],
)
def test_verify_checks_it(sono, keys):
    data = ball(LINE, (0.001, 0, 0.008), 0.001, 500) + 1e-3 * noise(33, 500).real
    rf = source(sono, (1e4 * data + 2048).astype("int16"), LINE)
    stages = [
        rf,
        *project(SLICE, **keys),
        stage("db", "log_compress"),
        stage("out", "save", path="out.h5"),
    ]
    assert json.loads(sono("verify", sono.config(stages), "--json").stdout)["ok"]


def test_the_default_grid_is_the_field_of_view(cpu):
    view = [-0.002, 0.003, 0, 0, 0.009, 0.004]
    saved = replayed(cpu, source(cpu, traces(33, 700), LINE, field_of_view_m=view))
    assert [*saved["x_m"][[0, -1]], *saved["z_m"][[0, -1]]] == approx([-0.002, 0.003, 0.004, 0.009])
    assert np.diff(saved["z_m"]).max() <= 2 * SPEED / RATE_HZ


def test_the_default_grid_of_a_shallow_arc_goes_past_its_centre(cpu):
    positions = ring(32, 0.01, 2.0, middle=1.0)
    saved = replayed(cpu, source(cpu, ball(positions, (-0.001, -0.003, 0), 0.001, 500), positions))
    distance = np.linalg.norm(pixels(saved) - (-0.001, -0.003, 0), axis=-1)
    assert saved["data"].shape[1] == 1
    assert saved["data"][0][distance < 5e-4].mean() == approx(1, rel=0.02)


@pytest.mark.unsanitized
def test_one_call_in_python(device):
    import sonopipe
    from tests.bindings import python_support  # noqa: F401

    data = traces(2, 37, 700)
    axes = ["wavelength", "channel", "sample"]
    images = sonopipe.beamform(data, acquisition(RING), PLANE, axes=axes, device=device)
    x, y = np.meshgrid(np.linspace(*PLANE["x_m"]), np.linspace(*PLANE["y_m"]))
    points = np.stack([x, y, 0 * x], -1)
    assert error_db(images[:, 0], [back_project(d, RING, inward(RING), points) for d in data]) < -55


def test_the_rods_of_an_ipasc_file(sono):
    path = recording("ipasc_rods.hdf5")
    assert "sound_speed_m_per_s: missing" in sono("replay", path, "-o", "out.h5", status=2).stderr
    sono("replay", path, "-o", "out.h5", "--set", "rf.acquisition.sound_speed_m_per_s=1540")
    saved = sono.saved("out.h5")
    at = 1e3 * pixels(saved)
    for rod in ([x, 0, z] for x in (-7.5, -2.5, 2.5, 7.5) for z in (5, 10, 15, 20)):
        near = np.linalg.norm(at - rod, axis=-1) < 2
        assert at[near][saved["data"][0][near].argmax()] == approx(rod, abs=0.1)


@pytest.mark.parametrize("words", [[], ["--set", "bandpass.low_hz=50e3"]])
def test_the_example_config_gives_a_scanners_own_image(sono, words):
    (sono.folder / "msot_scan.hdf5").symlink_to(recording("msot_scan.hdf5"))
    config = (ROOT / "configs/recordings/msot.json").read_text()
    sono.run(json.loads(config)["stages"], *words)
    with h5py.File(DATA / "msot_scan.hdf5") as file:
        theirs = file["recons/Reference Backprojection/1"][0]
    for ours, want in zip(sono.saved("msot.h5")["data"], theirs, strict=True):
        assert np.corrcoef(ours.ravel(), want.ravel())[0, 1] > 0.98


@pytest.mark.parametrize("rows", [False, True])
def test_an_acquisitions_values_may_lie_in_the_file(cpu, rows):
    data = traces(37, 700)
    with h5py.File(cpu.folder / "scan.h5", "w") as file:
        file["rf"], file["fs"], file["probe/places"] = data, RATE_HZ, RING.T if rows else RING
    np.save(cpu.folder / "gains.npy", np.full(37, 2.0))
    probe = {"positions_m": {"variable": "probe/places"}, "gain": {"path": "gains.npy"}}
    named = acquisition(RING, probe=probe, sample_rate_hz={"variable": "fs"})
    rf = stage("rf", "replay", path="scan.h5", variable="rf", acquisition=named)
    saved = cpu.output([rf, *project(PLANE)])
    assert (
        error_db(saved["data"][0], 2 * back_project(data, RING, inward(RING), pixels(saved))) < -55
    )
    words = ["--variable", "rf", "--json", "--set", f"rf.acquisition={json.dumps(named)}"]
    assert json.loads(cpu("info", "scan.h5", *words).stdout)["derived"]["n_elements"] == 37
    named["probe"]["gain"] = {"variable": "absent"}
    message = cpu.run([rf, *project(PLANE)], status=2).stderr
    assert "acquisition.probe.gain: variable: " in message and 'has no "absent"' in message
