"""Raw files."""

import itertools
import os

import numpy as np
import pytest

from tests.formats.support import FRAME, assert_same, raw_source, read, refusal, replay, samples

READ_AS = {
    "int8": "int16",
    "uint8": "int16",
    "int16": "int16",
    "uint16": "int32",
    "int32": "int32",
    "uint32": "float64",
    "int64": "float64",
    "float32": "float32",
    "float64": "float64",
    "complex64": "complex64",
    "complex128": "complex128",
}


@pytest.mark.parametrize("byte_order", ["little", "big"])
@pytest.mark.parametrize("dtype", READ_AS)
def test_each_type_is_read_after_an_odd_header(cpu, dtype, byte_order):
    frames = samples((5, *FRAME), dtype)
    source = raw_source(cpu, frames, header_bytes=7, byte_order=byte_order)
    stored = frames.astype(frames.dtype.newbyteorder(byte_order))
    (cpu.folder / "in.bin").write_bytes(b"header!" + stored.tobytes())
    assert_same(read(cpu, source), frames.astype(READ_AS[dtype]))


@pytest.mark.parametrize("order", list(itertools.permutations(range(5)))[::7])
def test_axes_may_come_in_any_order(cpu, order):
    names = ["frame", "transmit", "channel", "sample", "iq"]
    frames = samples((5, *FRAME, 2))
    frames.transpose(order).tofile(cpu.folder / "in.bin")
    shape = [frames.shape[axis] for axis in order if axis]
    source = replay("in.bin", iq=True, dtype="int16", shape=shape, axes=[names[i] for i in order])
    assert_same(read(cpu, source), frames)


def test_a_shape_may_leave_out_its_leading_axes(cpu):
    frames = samples((5, 4, 10))
    assert_same(read(cpu, raw_source(cpu, frames)), frames[:, None])


def test_reordered_frames_span_several_blocks_and_threads(cpu):
    frames = samples((9, 700, 3, 300))
    source = raw_source(cpu, frames, axes=["sample", "transmit", "channel"])
    assert_same(read(cpu, source), frames.transpose(0, 2, 3, 1))


def test_interleaved_frames_span_several_blocks(cpu):
    stored = samples((4, 2100, 4100))
    stored.tofile(cpu.folder / "in.bin")
    source = replay("in.bin", dtype="int16", shape=[4, 2100], axes=["channel", "sample", "frame"])
    assert_same(read(cpu, source)[:, 0], stored.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"shape": [3, 4, 9]}, ["shape:", "1200 bytes", "216 bytes", "120 bytes left"]),
        ({"shape": [2**31 - 1] * 3}, ["shape:", "no whole number"]),
        ({"shape": [3, 0, 10]}, ["shape:", "got 0"]),
        ({"shape": [5, 3, 4, 10]}, ["shape:", "for one frame"]),
        ({"header_bytes": 1200}, ["header_bytes:", "1200 bytes"]),
        ({"dtype": "short"}, ["dtype:", "short"]),
        ({"variable": "RF"}, ["variable:", "raw"]),
        ({"axes": ["channel", "sample"]}, ["axes:", "shape has 3"]),
        ({"axes": ["channel", "channel", "sample"]}, ["axes:", "twice"]),
        ({"axes": ["transmit", "channel", "time"]}, ["axes:", "time"]),
        ({"axes": ["transmit", "iq", "sample"]}, ["axes:", "length 2"]),
    ],
)
def test_a_wrong_description_is_refused(cpu, keys, words):
    message = refusal(cpu, raw_source(cpu, samples((5, *FRAME)), **keys))
    assert all(word in message for word in ["in.bin", *words]), message


def test_what_is_no_data_is_refused(cpu):
    (cpu.folder / "empty").touch()
    os.mkfifo(cpu.folder / "pipe")
    np.ones(4).tofile(cpu.folder / "unknown")
    layout = {"dtype": "int16", "shape": list(FRAME)}
    assert "is empty" in refusal(cpu, replay("empty", **layout))
    assert "regular file" in refusal(cpu, replay("pipe", **layout))
    assert "No such file" in refusal(cpu, replay("absent", **layout))
    assert "is in no format" in refusal(cpu, replay("unknown"))
    assert "dtype:" in refusal(cpu, replay("unknown", shape=list(FRAME)))
