"""On a GPU, `process` reads the caller's array and writes the result where they lie."""

import contextlib

import numpy as np
import pytest

import sonopipe
from tests.bindings.python_support import (
    GRID,
    IQ_ACQUISITION,
    SCAN,
    graph,
    iq_frames,
    reference,
)
from tests.physics import error_db
from tests.support import stage

pytestmark = pytest.mark.unsanitized
IMAGE = 31, 21


@pytest.fixture
def xp(device):
    return pytest.importorskip("cupy") if device == "cuda" else np


def to_host(array):
    return array if isinstance(array, np.ndarray) else array.get()


def push(**keys):
    return stage("rf", "push", acquisition=IQ_ACQUISITION, **keys)


def guarded(xp, shape, dtype, n_before):
    """An array between two runs of sevens, and a check that those are still there."""
    n = int(np.prod(shape))
    memory = xp.full(n_before + n + 4096, 7, dtype)
    return (
        memory[n_before : n_before + n].reshape(shape),
        lambda: bool((memory[:n_before] == 7).all() and (memory[n_before + n :] == 7).all()),
    )


@pytest.mark.parametrize("keys", [{}, {"batch_frames": 2}, {"batch_frames": 3}])
def test_peek_outlives_the_callers_arrays(xp, device, keys):
    iq = iq_frames(5)
    with sonopipe.Pipeline(graph(push(**keys)), device=device) as pipeline:
        for n in (5, 1, 4):
            frames = xp.array(iq[:n])
            images = pipeline.process(frames)
            assert error_db(to_host(images), reference(iq[:n])) < -60
            frames[...] = images[...] = 0
            assert np.array_equal(pipeline.peek("rf"), iq[n - 1])
            assert error_db(pipeline.peek("das"), SCAN.beamform(iq[n - 1], GRID)) < -60
            assert error_db(pipeline.peek("sum"), reference(iq[n - 1])) < -60
        pipeline.finish()
        assert {row["frames_out"] for row in pipeline.report()["stages"]} == {10}


def test_peek_gives_the_level_of_the_last_frame(xp, device):
    iq = iq_frames(3) * np.float32([1, 10, 100])[:, None, None, None]
    config = graph(None, stage("size", "envelope"), stage("db", "log_compress"))
    with sonopipe.Pipeline(config, device=device) as pipeline:
        images = to_host(pipeline.process(xp.array(iq)))
        last = pipeline.peek_frame("db")
    assert np.array_equal(last.data, images[-1])
    assert last.level == pytest.approx(np.abs(reference(iq[-1])).max(), rel=1e-3)


@pytest.mark.parametrize("n_frames", [1, 3, 37, 70])
@pytest.mark.parametrize("n_before", [(0, 0), (8, 2), (1, 2), (8, 1)])
def test_arrays_may_start_anywhere_and_their_neighbours_are_kept(xp, device, n_frames, n_before):
    rf = (1000 * iq_frames(n_frames).real[..., :251]).astype(np.int16)
    config = {"stages": [stage("rf", "push", acquisition=SCAN.acquisition())]}
    frames, frames_are_alone = guarded(xp, rf.shape, rf.dtype, n_before[0])
    out, out_is_alone = guarded(xp, (n_frames, *IMAGE), np.complex64, n_before[1])
    frames[...] = xp.asarray(rf)
    with sonopipe.Pipeline(config, device=device) as pipeline:
        pipeline.add_imaging(frames, grid=GRID)
        pipeline.process(frames, out=out)
    want = sonopipe.beamform(rf, SCAN.acquisition(), GRID, device="cpu", precision="float32")
    assert error_db(to_host(out), want) < -50
    assert np.array_equal(to_host(frames), rf)
    assert frames_are_alone() and out_is_alone()


def test_the_output_may_be_the_input(xp, device):
    iq = iq_frames(5)
    config = {"stages": [push(batch_frames=2), stage("gain", "tgc", gain_db=20)]}
    frames = xp.array(iq)
    with sonopipe.Pipeline(config, device=device) as pipeline:
        pipeline.process(frames, out=frames)
        assert np.array_equal(pipeline.peek("rf"), iq[-1])
    assert error_db(to_host(frames), 10 * iq) < -100


def test_calls_of_every_kind_follow_each_other(xp, device):
    iq = iq_frames(40)
    frames, want = xp.array(iq), reference(iq)
    with sonopipe.Pipeline(graph(), device=device) as pipeline:
        assert error_db(to_host(pipeline.process(frames[:9])), want[:9]) < -60
        assert error_db([frame.data for frame in pipeline.push(frames)], want) < -60
        assert error_db(pipeline.process(iq), want) < -60
        on_host = np.empty((40, *IMAGE), np.complex64)
        assert error_db(pipeline.process(frames, out=on_host), want) < -60
        pipeline.set("das.f_number", 1)
        narrow = to_host(pipeline.process(frames))
        pipeline.set("das.f_number", 0)
        assert error_db(to_host(pipeline.process(frames)), want) < -60
    assert error_db(narrow, want) > -20


def test_an_ensemble_and_a_file_keep_nothing_of_the_callers_array(xp, device, tmp_path):
    iq = iq_frames(12)
    more = stage("file", "save", path=tmp_path / "images.h5"), stage("all", "ensemble", n_frames=8)
    config = graph(None, more[0], more[1] | {"input": "sum"})
    with sonopipe.Pipeline(config, device=device) as pipeline:
        found = []
        for part in (iq[:10], iq[10:], iq[:4]):
            frames = xp.array(part)
            found += list(to_host(pipeline.process(frames)))
            frames[...] = 0
    want = reference(np.concatenate([iq, iq[:4]]))
    assert error_db(found, want.reshape(2, 8, *IMAGE)) < -60
    assert error_db(sonopipe.read(tmp_path / "images.h5").data, want) < -60


def test_the_callers_earlier_work_on_the_output_comes_first(gpu):
    cupy, iq = pytest.importorskip("cupy"), iq_frames()
    frame, out, ballast = cupy.array(iq), cupy.zeros(IMAGE, np.complex64), cupy.ones(2**27)
    with sonopipe.Pipeline(graph(), device="cuda") as pipeline:
        pipeline.process(frame)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            for _ in range(50):
                ballast += 1
            before = out.copy()
            out.fill(5)
            pipeline.process(frame, out=out)
            assert stream.done
    assert not before.any()
    assert error_db(out.get(), reference(iq)) < -60


def test_a_stream_that_is_being_captured_is_refused(gpu):
    cupy, iq = pytest.importorskip("cupy"), iq_frames()
    frame, stream = cupy.array(iq), cupy.cuda.Stream(non_blocking=True)
    with sonopipe.Pipeline(graph(), device="cuda") as pipeline:
        out = pipeline.process(frame)
        with stream, contextlib.ExitStack() as stack:
            stream.begin_capture()
            stack.callback(stream.end_capture)
            with pytest.raises(sonopipe.InputError, match="is being captured"):
                pipeline.process(frame, out=out)
        assert error_db(pipeline.process(frame).get(), reference(iq)) < -60
