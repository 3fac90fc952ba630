"""A probe that moves: each frame is imaged where it stood, and stitch joins the frames."""

import json

import numpy as np
import pytest
from pytest import approx
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial.transform import Rotation

from tests import snell
from tests.physics import Scan, around, error_db, noise, peak
from tests.stages.test_geometry import pulse
from tests.support import imaging, stage

SCAN = Scan(24, n_samples=620, angles=[-0.1, 0.1])
TARGET = np.array([0.104, 0.02, 0.012])
GRID = around(0.104, 0.012, 0.6e-3, 25) | {"y_m": [0.02, 0.02, 1]}


def pose(position, turn=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), position
    return matrix


def seen_from(matrix, points):
    return (points - matrix[:3, 3]) @ matrix[:3, :3]


SLIDING = [pose([x, 0.02, 0]) for x in (0.102, 0.102, 0.1035, 0.106)]
TURNING = [
    pose([0.102, 0.02, 0.001], [0, 0.2, 0]),
    pose([0.105, 0.02, 0.024], [np.pi, 0, 0]),
    pose([0.092, 0.02, 0.012], [0, np.pi / 2, 0]),
]


def moving(sono, poses, scan=SCAN):
    frames = np.array([scan.rf(*seen_from(matrix, TARGET)[::2]) for matrix in poses])
    return scan.source(sono.folder, frames) | {"poses": np.array(poses).tolist()}


def assert_in_place(saved, level, slack_mm=0.051):
    for image in saved["data"]:
        x, z, value = peak(saved | {"data": image.reshape(1, len(saved["z_m"]), -1)})
        assert (x, z) == approx(1e3 * TARGET[::2], abs=slack_mm)
        assert abs(value) == approx(level, rel=0.12)


@pytest.mark.parametrize("poses", [SLIDING, TURNING], ids=["sliding", "turning"])
@pytest.mark.parametrize("group", [1, 2])
def test_a_point_stays_in_place(sono, poses, group):
    groups = stage("up", "upload", transmits_per_stream=group)
    saved = sono.output([moving(sono, poses), groups, *imaging(GRID, transmit_weights="none")])
    assert_in_place(saved, 48)
    np.testing.assert_allclose(saved["pose"], poses, atol=1e-15)


@pytest.mark.parametrize("method", ["das", "coherence_factor", "minimum_variance"])
def test_it_is_the_image_of_the_same_points_in_the_probes_coordinates(sono, method):
    matrix = TURNING[0]
    source = SCAN.source(sono.folder, noise(2, 24, 620).real.copy())
    keys = {"method": method, "axial_averaging": 0, "f_number": 1.3, "precision": "float32"}
    got = sono.output([source | {"poses": [matrix.tolist()]}, *imaging(GRID, **keys)])
    x, z = np.meshgrid(got["x_m"], got["z_m"])
    points = seen_from(matrix, np.stack([x, 0.02 + 0 * x, z], axis=-1).reshape(-1, 3))
    want = sono.output([source, *imaging({"points_m": points.tolist()}, **keys)])
    assert error_db(got["data"].ravel(), want["data"].ravel()) < -60


def default_imaging(**keys):
    return [stage("iq", "demodulate"), stage("das", "beamform", **keys), stage("sum", "accumulate")]


def test_the_default_grid_covers_a_scan_that_keeps_to_a_plane(sono):
    saved = sono.output([moving(sono, SLIDING), *default_imaging(f_number=0, window="rect")])
    assert saved["x_m"][0] < 0.102 - 0.003 and saved["x_m"][-1] > 0.106 + 0.003
    assert_in_place(saved, 48, slack_mm=0.08)


def test_a_grid_in_the_probes_coordinates_moves_with_it(sono):
    keys = imaging(around(0, 0.012, 0.003, 121), coordinates="probe")
    saved = sono.output([moving(sono, SLIDING), *keys])
    found = [peak(saved | {"data": image[None]})[0] for image in saved["data"]]
    assert found == approx([2, 2, 0.5, -2], abs=0.051)


@pytest.mark.parametrize("views", [{}, {"views": ["L-L"]}], ids=["plain", "views"])
def test_layers_stay_where_they_are(sono, views):
    """The probe rises and tilts over steel."""
    scan, media = Scan(16, n_samples=500, angles=None), snell.layers([1480, 5900], 0.006)
    poses = [pose([0.101, 0.02, 0]), pose([0.106, 0.02, -0.003], [0, -0.1, 0])]
    frames = []
    for matrix in poses:
        x, _, z = (np.outer(scan.x, matrix[:3, 0]) + matrix[:3, 3]).T
        leg = np.array(
            [
                snell.level(snell.layers([1480, 5900], 0.006 - ez), TARGET[0] - ex, 0.012 - ez)[0]
                for ex, ez in zip(x, z, strict=True)
            ]
        ).ravel()
        frames.append(pulse(scan.time - (leg[:, None] + leg)[..., None]))
    source = scan.source(sono.folder, np.float32(frames)) | {"poses": np.array(poses).tolist()}
    assert_in_place(sono.output([source, *imaging(GRID, layers=media, **views)]), 256)


def test_plane_waves_keep_their_timing_in_a_fixed_medium(sono):
    medium = [{"sound_speed_m_per_s": 1540, "bottom_m": 0.03}, {"sound_speed_m_per_s": 3000}]
    keys = imaging(GRID, layers=medium, transmit_weights="none")
    assert_in_place(sono.output([moving(sono, [TURNING[0], SLIDING[2]]), *keys]), 48)


def test_a_sound_speed_map_stays_where_it_is(sono):
    speeds = {"x_m": [0.09, 0.12, 31], "z_m": [-0.003, 0.02, 24], "values": [[1540] * 31] * 24}
    source = moving(sono, [TURNING[0], SLIDING[3]])
    keys = imaging(GRID, sound_speed_map=speeds, transmit_weights="none")
    assert_in_place(sono.output([source, *keys]), 48)


def test_a_wedge_goes_with_the_probe(sono):
    scan = Scan(16, n_samples=500, angles=None, c=5900)
    poses, frames = [SLIDING[0], pose([0.107, 0.02, 0.001], [0, -0.3, 0])], []
    for matrix in poses:
        x, _, z = seen_from(matrix, TARGET)
        leg = snell.level(snell.layers([2330, 5900], 0.005), x - scan.x, z)[0]
        frames.append(pulse(scan.time - (leg[:, None] + leg)[..., None]))
    wedge = {"sound_speed_m_per_s": 2330, "bottom_m": 0.005}
    source = scan.source(sono.folder, np.float32(frames), wedge=wedge)
    assert_in_place(
        sono.output([source | {"poses": np.array(poses).tolist()}, *imaging(GRID)]), 256
    )


def test_a_recording_keeps_the_poses(sono):
    sono.run([moving(sono, SLIDING), stage("file", "save", path="rf.h5")])
    keys = imaging(GRID, transmit_weights="none")
    assert_in_place(sono.output([stage("rf", "replay", path="rf.h5"), *keys]), 48)
    keys = default_imaging(f_number=0, window="rect")
    assert_in_place(sono.output([stage("rf", "replay", path="rf.h5"), *keys]), 48, slack_mm=0.08)


@pytest.mark.parametrize("mode", ["max", "mean", "sum"])
@pytest.mark.parametrize(
    "keys",
    [{}, {"coordinates": "probe", "grid": around(0, 0.012, 0.003, 31)}],
    ids=["fixed", "probe"],
)
def test_verify_follows_the_poses(sono, mode, keys):
    source = moving(sono, TURNING) | {"batch_frames": 3}
    stages = [source, *imaging(**{"grid": GRID} | keys), stage("all", "stitch", mode=mode)]
    result = json.loads(sono("verify", sono.config(stages), "--json").stdout)
    assert result["ok"] and "4 of 4" in result["message"]


def test_focus_does_not_take_a_fixed_grid_for_the_probes(cpu):
    result = cpu("focus", cpu.config([moving(cpu, SLIDING), *imaging(GRID)]), status=2)
    assert "focus works in the probe's coordinates" in result.stderr


def test_a_grid_that_the_probe_does_not_see_is_told_of(cpu):
    result = cpu.run([moving(cpu, SLIDING), *imaging(around(0, 0.012, count=5))])
    assert "the grid is in fixed coordinates" in result.stderr


@pytest.mark.parametrize(
    ("poses", "words"),
    [
        ([[0, 0, 0]], "need one for each of the 4 frames, got 1"),
        ([matrix.T.tolist() for matrix in SLIDING], "the translation is its last column"),
        ([np.diag([1, -1, 1, 1]).tolist()] * 4, "stretches or mirrors"),
        ([[0, 0]] * 4, "frame 0 needs a 4 x 4 matrix"),
    ],
)
def test_poses_that_are_no_rigid_motions_are_refused(cpu, poses, words):
    assert words in cpu.run([moving(cpu, SLIDING) | {"poses": poses}], status=2).stderr


@pytest.mark.parametrize("grid", [None, GRID], ids=["default", "fixed"])
def test_stitch_joins_what_beamform_gives(sono, grid):
    keys = {"f_number": 0, "window": "rect"} | ({"grid": grid} if grid else {})
    stages = [moving(sono, SLIDING), *default_imaging(**keys), stage("all", "stitch", grid=GRID)]
    saved = sono.output(stages)
    assert len(saved["data"]) == 1
    assert_in_place(saved, 48)


OWN = {"x_m": [-0.004, 0.004, 17], "z_m": [0.001, 0.006, 11]}


def images(sono, values, poses, grid=OWN):
    np.save(sono.folder / "images.npy", values)
    np.save(sono.folder / "poses.npy", poses)
    return stage("in", "replay", path="images.npy", grid=grid, poses={"path": "poses.npy"})


@pytest.mark.parametrize("mode", ["max", "mean", "sum"])
@pytest.mark.parametrize("is_complex", [False, True])
def test_stitch_resamples_volumes_by_their_poses(sono, mode, is_complex):
    rng = np.random.default_rng(2)
    own = OWN | {"y_m": [-0.002, 0.003, 7]}
    values = noise(5, 11, 7, 17) if is_complex else abs(noise(5, 11, 7, 17))
    poses = [pose(rng.uniform(-0.003, 0.003, 3), rng.normal(size=3)) for _ in values]
    fixed = {axis: [-0.008, 0.009, n] for axis, n in [("x_m", 23), ("y_m", 19), ("z_m", 21)]}
    stages = [images(sono, values, poses, own), stage("all", "stitch", grid=fixed, mode=mode)]
    got = sono.output(stages)["data"][0]
    axes = [[np.linspace(*grid[a]) for a in ("z_m", "y_m", "x_m")] for grid in (own, fixed)]
    points = np.stack(np.meshgrid(*axes[1], indexing="ij")[::-1], axis=-1)
    seen = np.array(
        [
            RegularGridInterpolator(axes[0], v, bounds_error=False, fill_value=0)(
                seen_from(matrix, points)[..., ::-1]
            )
            for v, matrix in zip(values if mode == "sum" else abs(values), poses, strict=True)
        ]
    )
    total, counts = seen.sum(axis=0), np.maximum((seen != 0).sum(axis=0), 1)
    assert (
        error_db(got, {"max": abs(seen).max(0), "mean": total / counts, "sum": total}[mode]) < -100
    )


def test_slices_are_stacked_into_a_volume_with_no_keys(sono):
    values = abs(noise(6, 11, 17))
    positions = [[0, 0.01 + 0.002 * i, 0] for i in range(6)]
    saved = sono.output([images(sono, values, positions), stage("all", "stitch")])
    assert saved["y_m"] == approx([0.01 + 0.002 * i for i in range(6)])
    np.testing.assert_allclose(saved["data"][0], values.transpose(1, 0, 2), rtol=1e-6)


def test_a_raster_of_passes_becomes_one_c_scan(sono):
    """Each pass runs along y, and the probe goes back to the start for the next."""
    values = abs(noise(2, 5, 11, 17))
    positions = [[0.0085 * i, 0.001 * k, 0] for i in range(2) for k in range(5)]
    source, gate = (
        images(sono, values.reshape(10, 11, 17), positions),
        stage("c", "gate", z_m=[0, 1]),
    )
    want = np.concatenate(values.max(axis=2), axis=1)
    for stages in [stage("all", "stitch"), gate], [gate, stage("all", "stitch")]:
        np.testing.assert_allclose(sono.output([source, *stages])["data"][0, 0], want, rtol=1e-6)


def test_a_sector_is_resampled(sono):
    sector = {"r_m": [0.002, 0.01, 33], "angle_rad": [-0.6, 0.6, 41]}
    r, angle = np.meshgrid(*(np.linspace(*sector[a]) for a in sector), indexing="ij")
    values = np.float32([1 + 100 * r * np.sin(angle)])
    fixed = {"x_m": [0.019, 0.021, 9], "z_m": [0.005, 0.009, 5]}
    stages = [images(sono, values, [[0.02, 0, 0]], sector), stage("all", "stitch", grid=fixed)]
    saved = sono.output(stages)
    assert saved["data"][0] == approx(np.tile(1 + 100 * (saved["x_m"] - 0.02), (5, 1)), abs=1e-3)


@pytest.mark.parametrize(("every", "sequences"), [(1, [0, 1, 2, 3, 4]), (2, [1, 3, 4])])
def test_the_result_so_far(sono, every, sequences):
    source = images(sono, np.ones((5, 11, 17), np.float32), np.zeros((5, 3)))
    saved = sono.output([source, stage("all", "stitch", mode="sum", every=every)])
    assert list(saved["sequence"]) == sequences
    assert list(saved["data"][:, 5, 8]) == [n + 1 for n in sequences]


def test_stitch_needs_poses(cpu):
    source = images(cpu, np.ones((2, 11, 17), np.float32), np.zeros((2, 3)))
    del source["poses"]
    assert "its frames have no pose" in cpu.run([source, stage("all", "stitch")], status=2).stderr
