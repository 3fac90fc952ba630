"""Delayed channels, poses and stitching from Python and MATLAB."""

import numpy as np
import pytest
from pytest import approx

import sonopipe
from tests.bindings import python_support  # noqa: F401 (it names the library)
from tests.bindings.octave import Octave, needs_octave
from tests.physics import Scan, error_db, noise
from tests.stages.test_poses import GRID as FIXED
from tests.stages.test_poses import OWN, SLIDING, TARGET, seen_from
from tests.stages.test_poses import SCAN as MOVING
from tests.support import imaging, stage

pytestmark = pytest.mark.unsanitized

SCAN = Scan(11, n_samples=200, angles=[-0.1, 0.0, 0.1])
GRID = {"x_m": [-0.001, 0.001, 5], "z_m": [0.003, 0.005, 8]}
IQ = noise(3, 11, 200)
ACQUISITION = SCAN.acquisition(demodulation_frequency_hz=SCAN.fc)
FRAMES = np.array([MOVING.rf(*seen_from(pose, TARGET)[::2]) for pose in SLIDING])


@pytest.mark.parametrize(("keep", "summed"), [("channel", 0), ("transmit", 1)])
def test_python_keeps_an_axis(device, keep, summed):
    keys = {"f_number": 0, "transmit_weights": "none", "device": device}
    got = sonopipe.beamform(IQ, ACQUISITION, GRID, keep=keep, **keys)
    assert error_db(got, SCAN.delayed(IQ, GRID).sum(axis=summed)) < -55


@needs_octave
def test_matlab_keeps_an_axis(tmp_path):
    script = """
        keys = {'f_number', 0, 'transmit_weights', 'none', 'device', 'cpu'};
        out.channel = sonopipe.beamform(iq, acquisition, grid, 'keep', 'channel', keys{:});
        out.transmit = sonopipe.beamform(iq, acquisition, grid, 'keep', 'transmit', keys{:});
    """
    out = Octave(tmp_path)(script, iq=IQ.T, acquisition=ACQUISITION, grid=GRID)
    want = SCAN.delayed(IQ, GRID).transpose(2, 3, 1, 0)
    assert error_db(out["channel"], want.sum(axis=3)) < -55
    assert error_db(out["transmit"], want.sum(axis=2)) < -55


def test_a_callers_poses_are_applied(device):
    stages = [stage("rf", "push", acquisition=MOVING.acquisition())]
    with sonopipe.Pipeline({"stages": stages}, device=device) as pipeline:
        pipeline.add_imaging(FRAMES, grid=FIXED)
        images = pipeline.process(FRAMES, pose=np.array(SLIDING))
        unfused = pipeline.peek("das")
    assert [abs(image).argmax() for image in images] == [25 * 25 // 2] * 4
    assert error_db(unfused.sum(axis=0), images[-1]) < -50


@needs_octave
def test_matlabs_poses_are_applied(tmp_path):
    script = """
        source = struct('name', 'rf', 'type', 'push', 'acquisition', acquisition);
        p = sonopipe.Pipeline({source}, 'device', 'cpu');
        p.add_imaging(rf, struct('grid', grid));
        out.images = p.process(rf, 'pose', poses);
    """
    arrays = {"rf": FRAMES.T, "poses": np.transpose(SLIDING, (1, 2, 0))}
    images = Octave(tmp_path)(script, acquisition=MOVING.acquisition(), grid=FIXED, **arrays)[
        "images"
    ]
    assert [abs(image).argmax() for image in images.T] == [25 * 25 // 2] * 4


def test_a_recordings_default_grid_covers_its_poses(device, tmp_path):
    np.save(tmp_path / "rf.npy", FRAMES)
    scan = sonopipe.read(tmp_path / "rf.npy", acquisition=MOVING.acquisition(), poses=SLIDING)
    images = sonopipe.beamform(scan, device=device, f_number=0)
    for image in images.data:
        z, x = np.unravel_index(abs(image).argmax(), image.shape)
        assert (images.x_m[x], images.z_m[z]) == approx(TARGET[::2], abs=8e-5)


def test_stitch_gives_a_caller_the_result_so_far(device):
    fixed = OWN | {"x_m": [-0.004, 0.012, 33]}
    stages = [stage("in", "push", grid=OWN), stage("all", "stitch", grid=fixed)]
    poses = np.array([np.eye(4)] * 2)
    poses[1, 0, 3] = 0.008
    images = np.float32([1, 2])[:, None, None] * np.ones((11, 17), np.float32)
    with sonopipe.Pipeline({"stages": stages}, device=device) as pipeline:
        first, both = pipeline.process(images, pose=poses)
    assert first[5].tolist() == [1] * 17 + [0] * 16
    assert both[5].tolist() == [1] * 16 + [2] * 17


def placing(kind):
    """A graph that applies poses, and four frames for it."""
    if kind == "stitch":
        stages = [stage("in", "push", grid=OWN), stage("all", "stitch", grid=OWN)]
        return {"stages": stages}, np.ones((4, 11, 17), np.float32)
    source = stage("rf", "push", acquisition=MOVING.acquisition())
    return {"stages": [source, *imaging(FIXED)]}, FRAMES


@pytest.mark.parametrize("kind", ["beamform", "stitch"])
def test_a_callers_transposed_pose_is_refused(device, kind):
    config, frames = placing(kind)
    poses = np.array([*SLIDING[:2], SLIDING[2].T, SLIDING[3]])
    with (
        pytest.raises(sonopipe.Error, match=r"frame 2 .* the translation is its last column"),
        sonopipe.Pipeline(config, device=device) as pipeline,
    ):
        pipeline.process(frames, pose=poses)


def test_a_frame_whose_pose_is_missing_is_blank(device):
    config, frames = placing("beamform")
    poses = np.array(SLIDING)
    poses[1] = np.nan
    with (
        pytest.warns(sonopipe.PipelineWarning, match="frame 1 gives a blank image"),
        sonopipe.Pipeline(config, device=device) as pipeline,
    ):
        images = pipeline.process(frames, pose=poses)
    assert [image.any() for image in images] == [True, False, True, True]
