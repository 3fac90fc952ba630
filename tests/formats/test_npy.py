"""NumPy's .npy, as NumPy writes it."""

import numpy as np
import pytest

from tests.formats.echoes import truncate
from tests.formats.support import FRAME, assert_same, read, refusal, replay, samples


def write(runner, array, version=None):
    with open(runner.folder / "in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("dtype", "version"),
    [("<i2", 1), (">i2", 2), (">i4", 3), ("<f4", 2), (">f8", 1), ("<c8", 3), (">c16", 1)],
)
def test_every_version_byte_order_and_memory_order(cpu, dtype, version, order):
    frames = samples((2, *FRAME), np.dtype(dtype).name)
    write(cpu, frames.astype(dtype, order), (version, 0))
    assert_same(read(cpu, replay("in.npy", iq="c" in dtype)), frames)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [FRAME, FRAME[1:], (1, 1, *FRAME)])
def test_leading_axes_may_be_absent(cpu, shape, order):
    frame = samples(shape, "uint8")
    write(cpu, frame.copy(order))
    assert_same(read(cpu, replay("in.npy")), frame.astype("int16").reshape(1, -1, *FRAME[1:]))


@pytest.mark.parametrize("order", "CF")
def test_axes_and_shape_are_numpys_in_either_order(cpu, order):
    frames = samples((5, *FRAME), "complex64")
    write(cpu, np.stack([frames.real, frames.imag], -1).swapaxes(2, 3).copy(order))
    keys = {"axes": ["transmit", "sample", "channel", "iq"], "shape": [3, 10, 4, 2]}
    assert_same(read(cpu, replay("in.npy", iq=True, **keys)), frames)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}], object), "descr: the file holds pickled"),
        (np.zeros(4, bool), "descr: need integers"),
        (np.zeros(4, "longdouble"), "descr: need integers"),
        (np.zeros(4, [("shape", "f4")]), "descr: need integers"),
        (np.zeros((0, 4)), "shape: need up to 8 lengths"),
        (np.zeros([1] * 9), "shape: need up to 8 lengths"),
        (np.array(1.0), "shape: the file holds a single number"),
        (np.zeros((2, 2, *FRAME)), "axes with no name"),
    ],
)
def test_an_array_that_is_no_channel_data_is_refused(cpu, array, cause):
    write(cpu, array)
    assert cause in refusal(cpu, replay("in.npy"))


def test_a_file_cut_short_anywhere_is_refused(cpu):
    write(cpu, samples(FRAME))
    while (cpu.folder / "in.npy").stat().st_size > 9:
        truncate(cpu.folder / "in.npy")
        assert "truncated" in refusal(cpu, replay("in.npy"))
