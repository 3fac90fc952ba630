"""The package loses no recording, and gives no frame another's geometry."""

import json

import h5py
import numpy as np
import pytest

import sonopipe
from tests.bindings import python_support as support
from tests.support import stage

pytestmark = pytest.mark.unsanitized

FRAMES = support.iq_frames(4)


def record(path, changes, sink="save", edge="rf"):
    """The changes come before frames 2 and 3."""
    config = support.graph(None, stage("file", sink, input=edge, path=path))
    with sonopipe.Pipeline(config, device="cpu", overwrite=True) as pipeline:
        for frame, change in zip(FRAMES, [{}, {}, *changes], strict=True):
            if change:
                pipeline.set(change)
            pipeline.process(frame)


@pytest.mark.filterwarnings("ignore:.*a UFF file has one geometry")
@pytest.mark.parametrize("sink", ["save", "record"])
@pytest.mark.parametrize(
    ("edge", "key", "values"),
    [
        ("rf", "rf.acquisition.t0_s", [4e-6, 0]),
        ("sum", "das.grid.z_m", [[0.001, 0.004, 31], support.GRID["z_m"]]),
    ],
)
def test_read_refuses_frames_of_two_geometries(tmp_path, sink, edge, key, values):
    path = tmp_path / "scan.h5"
    record(path, [{key: value} for value in values], sink, edge)
    with pytest.raises(sonopipe.InputError, match=r"changes its .* at frame 2"):
        sonopipe.read(path)
    assert len(sonopipe.read(path, max_frames=2).data) == 2
    if edge == "rf":
        scan = sonopipe.read(path, acquisition={"t0_s": 1e-6})
        assert scan.acquisition["t0_s"] == 1e-6 and np.array_equal(scan.data, FRAMES)


def test_a_refused_first_frame_replaces_nothing(tmp_path):
    path = tmp_path / "scan.h5"
    record(path, [{}, {}])
    before, config = path.read_bytes(), support.graph(None, stage("file", "save", path=path))
    pipeline = sonopipe.Pipeline(config, device="cpu", overwrite=True)
    with pytest.warns(match="no frame came"), pipeline, pytest.raises(sonopipe.InputError):
        pipeline.process(FRAMES[0] * np.nan)
    assert path.read_bytes() == before


def test_closing_says_that_the_file_was_removed(tmp_path):
    path = tmp_path / "scan.h5"
    config = support.graph(None, stage("file", "save", path=path))
    pipeline = sonopipe.Pipeline(config, device="cpu")
    while not (path.exists() and h5py.is_hdf5(path)):
        pipeline.process(FRAMES[0])
    path.unlink()
    with pytest.raises(sonopipe.Error, match="was removed"):
        pipeline.close()


def test_no_output_replaces_the_config(tmp_path):
    path = tmp_path / "graph.json"
    text = json.dumps(support.graph(None, stage("file", "save", path="graph.json")))
    path.write_text(text)
    refused = pytest.raises(sonopipe.InputError, match="is the config")
    with refused, sonopipe.Pipeline(path, device="cpu", overwrite=True) as pipeline:
        pipeline.process(FRAMES[0])
    assert path.read_text() == text
