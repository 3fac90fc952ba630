"""Images, in place of channel data, from a calling program."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sonopipe
from tests.bindings import python_support  # noqa: F401 (it names the library)
from tests.formats.test_image_arrays import GRIDS
from tests.random_frames import GRID, values
from tests.support import stage

pytestmark = pytest.mark.unsanitized


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("name", GRIDS)
def test_images_come_in_any_dtype_and_order(device, name, dtype):
    rng = np.random.default_rng(list(f"{name}{dtype}".encode()))
    grid, lengths = GRIDS[name]
    images = values(rng, dtype, (40, *lengths.values()))
    images = images if "complex" in dtype else np.abs(images)
    order = rng.permutation(len(lengths))
    source = stage("in", "push", grid=grid, axes=np.array(list(lengths))[order].tolist())
    theirs = np.ascontiguousarray(images.transpose(0, *order + 1))
    size = np.abs(images).reshape(40, -1).astype(float)
    want = np.maximum(20 * np.log10(size / size.max(axis=1, keepdims=True)), -60)
    stages = [source, stage("db", "log_compress", range_db=60)]
    with sonopipe.Pipeline({"stages": stages}, device=device) as pipeline:
        assert_allclose(pipeline.process(theirs), want.reshape(images.shape), atol=1e-3)
        assert_allclose(pipeline.process(theirs[3]), want[3].reshape(images.shape[1:]), atol=1e-3)


def test_pushed_iq_images_give_their_power(device):
    images = values(np.random.default_rng(0), "complex128", (12, 5, 3))
    stages = [stage("in", "push", grid=GRID), stage("e", "ensemble", n_frames=4)]
    with sonopipe.Pipeline({"stages": [*stages, stage("p", "power_doppler")]}, device=device) as p:
        want = np.mean(np.abs(images.reshape(3, 4, 5, 3)) ** 2, axis=1)
        assert_allclose(p.process(images), want, rtol=1e-5)
        with pytest.raises(sonopipe.InputError, match="need frames of"):
            p.process(images[:, :4])
