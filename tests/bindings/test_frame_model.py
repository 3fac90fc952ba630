"""Fields, tables and any axes, into and out of Python and Octave."""

import subprocess

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pytest import approx

import sonopipe
from tests import random_frames
from tests.bindings.octave import Octave, needs_octave
from tests.bindings.python_support import PATIENCE_S, graph, iq_frames
from tests.library.test_stage_contract import SOURCES
from tests.support import ROOT, stage

pytestmark = pytest.mark.unsanitized

GRID = {"x_m": [0, 0.029, 30], "z_m": [0.01, 0.029, 20]}
POSES = np.tile(np.eye(4), (5, 1, 1))
POSES[:, :3, 3] = 1e-5 * np.arange(15).reshape(5, 3)
TICKS = 2**62 + np.arange(5)

# Frame 0 has two peaks, frame 1 none, and frame 2 has 9 x 14, of which a table holds 64.
SPOTS = np.zeros((3, 20, 30), "float32")
SPOTS[0, 3, 7], SPOTS[0, 12, 2], SPOTS[2, 1:-1:2, 1:-1:2] = 5, 8, 1
PEAKS = {"x_m": [0.007, 0.002], "z_m": [0.013, 0.022], "amplitude": [5, 8]}

# Each frame's value number 97, as a frame with no axes.
PIXEL = """
#include <sonopipe_plugin.h>
static const char *configure(void *state, const sono_input *input, const char **json)
{
    *json = "{\\"grid\\": null, \\"shape\\": [], \\"axes\\": []}";
    return NULL;
}
static const char *process(void *state, const sono_batch *b)
{
    for (size_t f = 0; f < b->n_frames; f++)
        ((float *)b->out)[f] = ((const float *)b->in)[f * b->in_size + 97];
    return NULL;
}
SONO_PLUGIN = {SONO_PLUGIN_ABI, "pixel", "One pixel", .configure = configure, .process = process};
"""


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    for name, source in {
        "mean": SOURCES["mean"],
        "peaks": SOURCES["peaks"],
        "pixel": PIXEL,
    }.items():
        words = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", "-xc", "-", "-o", f"{name}.so"]
        subprocess.run(words, input=source, text=True, cwd=folder, check=True)
        sonopipe.load_plugin(folder / f"{name}.so")
    return folder


def on_images(type, **options):
    return sonopipe.Pipeline(
        {"stages": [stage("in", "push", grid=GRID), {"type": type}]}, **options
    )


def check_fields(frame, stream, index):
    assert list(frame.fields) == [spec["name"] for spec in stream.description.get("fields", [])]
    for name, value in frame.fields.items():
        assert_array_equal(value, stream.datasets[name][index], strict=True)


def check_frame(frame, stream, index):
    assert_array_equal(frame.data, stream.frame(index), strict=True)
    assert frame.n_overflowed == stream.datasets.get("n_overflowed", [0] * 9)[index]
    check_fields(frame, stream, index)


@pytest.mark.filterwarnings("ignore::sonopipe.PipelineWarning")
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("frame_kind", random_frames.KINDS)
def test_iteration_peek_and_read_give_any_frame(tmp_path, frame_kind, seed):
    stream, path = random_frames.draw(frame_kind, seed, 4), tmp_path / "in.h5"
    stream.write(path)
    with sonopipe.Pipeline({"stages": [stage("in", "replay", path=path)]}) as pipeline:
        for index in range(4):
            check_frame(pipeline.pull(), stream, index)
            check_frame(pipeline.peek_frame("in", PATIENCE_S), stream, index)
    saved = sonopipe.read(path)
    got = saved.fields | vars(saved)
    for name in stream.datasets.keys() - {"clock"}:
        assert_array_equal(got[name], stream.datasets[name], name, strict=True)


@pytest.mark.parametrize("frame_kind", random_frames.KINDS)
def test_a_subscriber_gets_any_frame(lab, frame_kind):
    stream, endpoint = random_frames.draw(frame_kind, 1, 4), lab.endpoint("ipc")
    stream.write(lab.folder / "in.h5")
    source = stage("in", "replay", path="in.h5", loop=True, rate_hz=100)
    lab.run([source, stage("view", "tap", endpoint=endpoint)])
    with sonopipe.subscribe(endpoint, timeout_s=PATIENCE_S) as tap:
        for _, message in zip(range(5), tap, strict=False):
            check_frame(message, stream, message.sequence % 4)


def test_timestamps_and_fields_go_with_their_frames_to_a_file(tmp_path, device):
    config = graph(None, stage("out", "save", path=tmp_path / "out.h5"))
    config["stages"][0]["batch_frames"] = 2
    with sonopipe.Pipeline(config, device=device) as pipeline:
        times_s = 100 + np.arange(5) ** 2
        pipeline.process(iq_frames(5), timestamp_s=times_s, pose=POSES, ticks=TICKS, gain=2.5)
        (frame,) = pipeline.push(iq_frames(), timestamp_s=200, pose=np.eye(4), ticks=7, gain=3)
        assert (frame.sequence, frame.timestamp_s, frame.fields["ticks"]) == (5, 200, 7)
        assert_array_equal(pipeline.peek_frame("das").fields["pose"], np.eye(4))
    with h5py.File(tmp_path / "out.h5") as file:
        assert_array_equal(file["timestamp_s"], [*times_s, 200])
        assert_array_equal(file["pose"], [*POSES, np.eye(4)])
        assert_array_equal(file["ticks"], [*TICKS, 7])
        assert_array_equal(file["gain"], [2.5] * 5 + [3])


def test_wrong_fields_are_refused_and_take_no_frame():
    good, frames = {"pose": POSES[:2], "index": np.uint8(1)}, iq_frames(2)
    with sonopipe.Pipeline(graph()) as pipeline:
        with pytest.raises(sonopipe.InputError, match="fields"):
            pipeline.process(frames, huge=np.zeros((20, 20)))
        pipeline.process(frames, **good)
        for fields, words in [
            ({}, "pose: missing"),
            ({"pose": POSES[:2]}, "index: missing"),
            (good | {"pose": POSES[:3]}, "pose: need 4 x 4 numbers, or that for each of 2"),
            (good | {"index": 256}, "index: it holds uint8, which 256 is not"),
            (good | {"index": 0.5}, "index: it holds uint8"),
            (good | {"timestamp_s": [1, np.nan]}, "timestamp_s: need a finite"),
            (good | {"late": 1}, "late: the source has no such field"),
        ]:
            for call in (pipeline.process, pipeline.push):
                with pytest.raises(sonopipe.InputError, match=words):
                    call(frames, **fields)
        with pytest.raises(TypeError, match="index: a field needs real numbers"):
            pipeline.process(frames, **good | {"index": "one"})
        assert [frame.sequence for frame in pipeline.push(frames, **good)] == [2, 3]


def test_pushed_images_give_tables_of_their_counted_rows(plugins, device):
    with on_images("peaks", device=device) as pipeline:
        table = pipeline.process(SPOTS[0])
        assert {name: list(table[name]) for name in table.dtype.names} == {
            name: approx(values) for name, values in PEAKS.items()
        }
        with pytest.warns(sonopipe.PipelineWarning) as caught:
            assert [len(rows) for rows in pipeline.process(SPOTS)] == [2, 0, 64]
        assert any("62 rows did not fit" in str(warning.message) for warning in caught)
        assert pipeline.peek_frame("peaks").n_overflowed == 62
        with pytest.raises(sonopipe.InputError, match="out: "):
            pipeline.process(SPOTS, out=np.empty(9))


@pytest.mark.filterwarnings("ignore:.*is all zero")
def test_flush_gives_what_a_stage_has_held_back(plugins, device):
    with on_images("mean", device=device) as pipeline:
        assert pipeline.process(SPOTS).shape == (0, 20, 30)
        assert pipeline.flush() == approx(SPOTS.mean(axis=0, keepdims=True))


def test_a_frame_may_be_one_number(plugins, device):
    with on_images("pixel", device=device) as pipeline:
        assert_array_equal(pipeline.process(SPOTS[0]), np.float32(5), strict=True)
        assert pipeline.process(SPOTS[::2]).tolist() == [5, 1]


@needs_octave
def test_octave_pushes_images_with_fields_and_takes_tables(plugins, tmp_path):
    script = f"""
        sonopipe.load_plugin('{plugins}/peaks.so');
        sonopipe.load_plugin('{plugins}/mean.so');
        source = struct('name', 'in', 'type', 'push', 'grid', grid);
        warning('off', 'sonopipe:warning');
        p = sonopipe.Pipeline({{source, struct('type', 'peaks')}});
        [tables, stamps] = p.push(spots, 'timestamp_s', [5, 6, 8], 'pose', poses, 'ticks', ticks);
        out.first = [tables(1).x_m, tables(1).z_m, tables(1).amplitude];
        out.counts = [arrayfun(@(t) numel(t.x_m), tables(:)'); stamps.n_overflowed];
        out.times = [stamps.timestamp_s];
        out.pose = stamps(2).fields.pose;
        out.ticks = stamps(3).fields.ticks;
        one = p.process(spots(:, :, 1), 'pose', eye(4), 'ticks', 1);
        out.amplitude = one.amplitude;
        refused(@() p.process(spots), 'pose: missing');

        p = sonopipe.Pipeline({{source, struct('type', 'mean')}});
        out.size = size(p.process(spots));
        out.mean = p.flush();

        sonopipe.load_plugin('{plugins}/pixel.so');
        p = sonopipe.Pipeline({{source, struct('type', 'pixel')}});
        out.numbers = p.process(spots);

        p = sonopipe.Pipeline({{source, struct('type', 'log_compress')}});
        out.db = p.process(spots(:, :, 1), 'pose', poses(:, :, 2));
        [~, frame] = p.peek('in');
        out.peeked = frame.fields.pose;
    """
    out = Octave(tmp_path)(
        script,
        grid=GRID,
        spots=SPOTS.transpose(1, 2, 0),
        poses=POSES[:3].transpose(1, 2, 0),
        ticks=TICKS[:3],
    )
    assert approx(np.array(list(PEAKS.values()))) == out["first"].T
    assert out["counts"].tolist() == [[2, 0, 64], [0, 0, 62]]
    assert (out["times"].tolist(), out["ticks"].item()) == ([[5, 6, 8]], TICKS[2])
    assert_array_equal([out["pose"], out["peeked"]], POSES[[1, 1]])
    assert (out["amplitude"].tolist(), out["size"].tolist()) == ([[5], [8]], [[20, 30, 0]])
    assert out["numbers"].ravel().tolist() == [5, 0, 1]
    assert out["mean"] == approx(SPOTS.mean(axis=0))
    assert (out["db"][12, 2], out["db"][3, 7]) == approx((0, 20 * np.log10(5 / 8)), abs=1e-3)
