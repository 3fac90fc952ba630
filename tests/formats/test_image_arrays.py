"""Plain arrays of images through replay, and the light of each frame of channel data."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.live.lab import acquisition, noise
from tests.random_frames import DTYPES, GRID, values
from tests.support import stage

GRIDS = {
    "plane": (GRID, {"z": 5, "x": 3}),
    "views": (GRID, {"view": 2, "z": 5, "x": 3}),
    "volume": (GRID | {"y_m": [0, 0.001, 4]}, {"z": 5, "y": 4, "x": 3}),
    "points": ({"points_m": [[0, 0, 0.001], [0, 0, 0.002]]}, {"point": 2}),
}


@pytest.mark.parametrize("dtype", [*DTYPES, "uint8"])
@pytest.mark.parametrize("name", GRIDS)
def test_images_come_in_any_dtype_and_order(cpu, name, dtype):
    rng = np.random.default_rng(list(f"{name}{dtype}".encode()))
    grid, lengths = GRIDS[name]
    images = values(rng, dtype, (6, *lengths.values()))
    order = rng.permutation(images.ndim)
    np.save(cpu.folder / "in.npy", images.transpose(order))
    axes = np.array(["frame", *lengths])[order].tolist()
    out = cpu.output([stage("in", "replay", path="in.npy", grid=grid, axes=axes)])
    assert out["data"].dtype == ("complex64" if "complex" in dtype else "float32")
    assert_array_equal(out["data"], images.astype(out["data"].dtype))


def test_a_stack_of_iq_images_gives_its_velocity(sono):
    speed_m_per_s, rate_hz, frequency_hz = 0.02, 1000, 5e6
    turn_rad = 4 * np.pi * frequency_hz * speed_m_per_s / 1540 / rate_hz
    with h5py.File(sono.folder / "in.h5", "w") as file:
        file["iq"] = np.exp(1j * turn_rad * np.arange(16))[:, None, None] * np.ones((5, 3))
    rates = acquisition() | {"frame_rate_hz": rate_hz, "center_frequency_hz": frequency_hz}
    source = stage("in", "replay", path="in.h5", variable="iq", grid=GRID, acquisition=rates)
    out = sono.output([source, stage("e", "ensemble", n_frames=8), stage("v", "color_doppler")])
    assert_allclose(out["data"], np.full((2, 5, 3), speed_m_per_s), rtol=1e-4)
    assert_allclose(out["timestamp_s"], [7 / rate_hz, 15 / rate_hz])
    assert_allclose(out["z_m"], np.linspace(0.001, 0.004, 5))


def test_real_images_are_magnitudes_and_a_series_is_one_stream(sono):
    images = np.random.default_rng(0).uniform(0.1, 1, (3, 5, 3))
    for number, image in enumerate(images):
        np.save(sono.folder / f"in{number}.npy", image)
    source = stage("in", "replay", path="in{sequence}.npy", grid=GRID)
    want = 20 * np.log10(images / images.max(axis=(1, 2), keepdims=True))
    assert_allclose(sono.output([source, stage("db", "log_compress")])["data"], want, atol=1e-3)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"axes": ["x", "z"]}, "has 5 pixels along z, but the array has 3"),
        ({"axes": ["frame", "z", "y"]}, 'none is named "x"'),
        ({"axes": ["z", "z", "x"]}, '"z" is named twice'),
        ({"axes": ["a", "b", "z", "x"]}, "at most three"),
        ({"quantity": "decibels"}, "comes with a scale"),
        ({"grid": None, "quantity": "power"}, "needs a grid"),
    ],
)
def test_images_that_do_not_fit_their_keys_are_refused(cpu, keys, words):
    np.save(cpu.folder / "in.npy", np.ones((2, 5, 3)))
    keys = {key: value for key, value in ({"grid": GRID} | keys).items() if value}
    config = cpu.config([stage("in", "replay", path="in.npy", **keys)])
    assert words in cpu("check", config, status=2).stderr


@pytest.mark.parametrize("chosen", [{}, {"wavelength": 1}])
@pytest.mark.parametrize("axes", [["repeat", "wavelength"], ["wavelength", "repeat"]])
def test_each_frame_has_the_wavelength_of_its_place_in_the_array(cpu, axes, chosen):
    shape = (2, 2, 3)
    index = np.indices(shape)[1 + axes.index("wavelength")]
    light_m = [700e-9, 800e-9, 900e-9][: index.max() + 1]
    samples = noise(12).reshape(*shape, 4, 8, 128)
    samples[..., 0, 0, 0] = index
    np.save(cpu.folder / "in.npy", samples)
    keys = {"axes": ["frame", *axes, "transmit", "channel", "sample"], **chosen}
    lit = acquisition() | {"optical_wavelengths_m": light_m}
    cpu.output([stage("in", "replay", path="in.npy", acquisition=lit, **keys)])
    (cpu.folder / "out.h5").rename(cpu.folder / "saved.h5")
    out = cpu.output([stage("in", "replay", path="saved.h5")])
    assert_array_equal(out["optical_wavelength_m"], np.array(light_m)[out["data"][:, 0, 0, 0]])
