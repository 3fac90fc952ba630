"""Host arrays go to a GPU in pieces, whose ends fall anywhere among the frames and traces."""

import numpy as np
import pytest

import sonopipe
from tests.physics import Scan
from tests.support import stage

pytestmark = pytest.mark.unsanitized

# Of [frame, transmit, channel, sample]. The last takes every slot of the ring.
SHAPES = [(1, 1, 2, 9), (70, 3, 5, 101), (5, 7, 33, 1003), (1, 9, 97, 10007)]
LAYOUTS = {
    "packed": lambda a: a,
    "cut": lambda a: np.concatenate([a, a[..., :3]], -1)[..., :-3],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "channels side by side": lambda a: a.swapaxes(2, 3).copy().swapaxes(2, 3),
    "fortran": np.asfortranarray,
}


def tenfold(shape, device, **keys):
    scan = Scan(n_elements=shape[2], n_samples=shape[3], angles=np.linspace(0, 0.1, shape[1]))
    source = stage("rf", "push", acquisition=scan.acquisition())
    return sonopipe.Pipeline(
        {"stages": [source, stage("gain", "tgc", gain_db=20)]}, device=device, **keys
    )


def random_rf(shape, dtype):
    return np.random.default_rng(1).integers(1, 3000, shape, np.int16).astype(dtype)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "n_threads"), [("int16", 1), ("float32", 5)])
def test_every_sample_arrives(device, shape, dtype, n_threads):
    if device == "cpu" and shape == SHAPES[-1]:
        pytest.skip("only a GPU has a ring to fill")
    rf = random_rf(shape, dtype)
    with tenfold(shape, device, n_threads=n_threads) as pipeline:
        for name, arrange in LAYOUTS.items():
            rf += 1
            assert np.abs(pipeline.process(arrange(rf)) - 10 * rf).max() < 0.1, name
            assert np.array_equal(pipeline.peek("rf"), rf[-1]), name


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bad_sample_is_named_and_the_frames_before_it_go_on(device, layout):
    rf = random_rf((6, 7, 33, 1003), "float32")
    bad = rf.copy()
    bad[2, 6, 31, 1002], bad[3, 0, 0, 0] = np.inf, np.nan
    with tenfold(rf.shape, device) as pipeline:
        with pytest.raises(sonopipe.InputError, match="2: transmit 6, channel 31, sample 1002 is"):
            pipeline.process(LAYOUTS[layout](bad))
        assert pipeline.report()["stages"][0]["frames_out"] == 2
        assert np.abs(pipeline.process(rf) - 10 * rf).max() < 0.1


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_only_a_frame_that_is_all_zero_is_warned_of(device, dtype):
    rf = random_rf((6, 7, 33, 1003), dtype)
    rf[1] = rf[3] = 0
    rf[1, -1, -1, -1] = 1
    with (
        tenfold(rf.shape, device) as pipeline,
        pytest.warns(sonopipe.PipelineWarning, match="frame 3 is all zero"),
    ):
        pipeline.process(rf)


@pytest.mark.parametrize("layout", ["packed", "channels side by side"])
def test_a_large_frame_is_silent_only_if_all_of_it_is(gpu, layout):
    rf = random_rf((2, 37, 64, 2003), "int16")
    rf[1, :-1] = 0
    with tenfold(rf.shape, "cuda") as pipeline:
        pipeline.process(rf[0])
        assert np.abs(pipeline.process(LAYOUTS[layout](rf)) - 10 * rf).max() < 0.1
        with pytest.warns(sonopipe.PipelineWarning, match="frame 3 is all zero"):
            pipeline.process(0 * rf[0])


def test_an_array_on_the_gpu_may_follow_one_on_the_host(gpu):
    cupy, rf = pytest.importorskip("cupy"), random_rf((5, 7, 33, 1003), "float32")
    with tenfold(rf.shape, "cuda") as pipeline:
        with pytest.raises(sonopipe.InputError, match="not finite"):
            pipeline.process(np.nan * rf)
        out = np.empty_like(rf)
        assert np.abs(pipeline.process(cupy.array(rf), out=out) - 10 * rf).max() < 0.1
        assert np.abs(pipeline.process(cupy.array(rf)).get() - 10 * rf).max() < 0.1
