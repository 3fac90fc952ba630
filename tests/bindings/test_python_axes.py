"""Arrays whose axes frame, repeat and wavelength count frames."""

import numpy as np
import pytest
import xarray

import sonopipe
from tests.bindings.python_support import GRID, IQ_ACQUISITION, iq_frames, reference
from tests.formats.support import assert_same
from tests.formats.test_further_frames import draw
from tests.physics import error_db
from tests.support import stage

pytestmark = pytest.mark.unsanitized


def passing(axes):
    source = stage("rf", "push", axes=axes, acquisition={"sample_rate_hz": 20e6, "t0_s": 0})
    return sonopipe.Pipeline({"stages": [source, stage("same", "tgc", gain_db=0)]}, device="cpu")


@pytest.mark.parametrize("seed", range(24))
def test_any_order_is_pushed_and_read_alike(tmp_path, seed):
    array, axes, frames = draw(seed, most_axes=5)
    np.save(tmp_path / "in.npy", array)
    keys = {"axes": axes, "acquisition": {"sample_rate_hz": 20e6}}
    assert_same(sonopipe.read(tmp_path / "in.npy", **keys).data, frames)
    counters = [name for name in axes if name not in ("transmit", "channel", "sample")]
    counters.sort(key=lambda name: name != "frame")
    places = [axes.index(name) for name in counters]
    with passing(axes) as pipeline:
        if len(places) == 3 and 1 not in np.diff(places):
            with pytest.raises(sonopipe.InputError, match="side by side"):
                pipeline.process(array)
        else:
            assert_same(pipeline.process(array), frames.astype("float32"))


def test_each_repeat_gets_its_own_image(device):
    iq = iq_frames(2, 3)
    axes = ["repeat", "transmit", "channel", "sample"]
    keys = {"f_number": 0, "transmit_weights": "none"}
    images = sonopipe.beamform(iq, IQ_ACQUISITION, GRID, axes=axes, device=device, **keys)
    assert error_db(images, reference(iq.reshape(6, *iq.shape[2:]))) < -50


def test_the_number_of_wavelengths_may_not_change():
    with passing(["frame", "wavelength", "channel", "sample"]) as pipeline:
        assert len(pipeline.process(np.ones((2, 3, 4, 8), "int16"))) == 6
        assert len(pipeline.process(np.ones((1, 3, 4, 8), "int16"))) == 3
        with pytest.raises(sonopipe.InputError, match="shape"):
            pipeline.process(np.ones((3, 2, 4, 8), "int16"))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint16"])
def test_an_adcs_own_integers_give_the_image_of_their_values(dtype):
    limits, grid = np.iinfo(dtype), {"x_m": [-1e-3, 1e-3, 5], "z_m": [2e-3, 4e-3, 5]}
    rf = np.random.default_rng(0).integers(limits.min, limits.max, (8, 100), dtype)
    acquisition = {
        "sample_rate_hz": 20e6,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"n_elements": 8, "pitch_m": 3e-4},
        "transmits": {"type": "none"},
    }
    want = sonopipe.beamform(rf.astype("float32"), acquisition, grid)
    assert want.any() and np.allclose(sonopipe.beamform(rf, acquisition, grid), want, rtol=1e-4)


def test_a_transposed_array_is_told_its_axes():
    acquisition = {"sample_rate_hz": 20e6, "center_frequency_hz": 5e6, "sound_speed_m_per_s": 1540}
    acquisition |= {"t0_s": 0, "probe": {"n_elements": 8, "pitch_m": 3e-4}}
    acquisition |= {"transmits": {"type": "plane", "steer_rad": [-0.1, 0, 0.1]}}
    with pytest.raises(sonopipe.InputError, match='"sample", "channel", "transmit", "frame"'):
        sonopipe.beamform(np.ones((5, 3, 8, 64)).T, acquisition, device="cpu")


def test_an_xarray_names_its_own_axes():
    frames = iq_frames(2)
    labelled = xarray.DataArray(frames, dims=["frame", "transmit", "channel", "sample"])
    labelled = labelled.transpose("channel", "frame", "sample", "transmit")
    got = sonopipe.beamform(labelled, IQ_ACQUISITION, GRID, device="cpu")
    assert np.array_equal(got, sonopipe.beamform(frames, IQ_ACQUISITION, GRID, device="cpu"))
