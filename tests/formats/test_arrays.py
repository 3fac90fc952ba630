"""Named arrays in MAT and HDF5 files, sound and damaged."""

import os
import re
import struct
import subprocess
import sys

import h5py
import numpy as np
import pytest
import scipy.io

from tests.formats.support import FRAME, assert_same, read, refusal, replay, samples, write_arrays
from tests.support import recording, stage

MAT = ["mat5", "mat5z", "mat73"]
KINDS = [*MAT, "hdf5"]


def source_of(runner, kind, value, **keys):
    write_arrays(runner.folder / "in.dat", kind, {"first": 1.0, "scan": {"rf": value}, "z": 2.0})
    return replay("in.dat", **{"variable": "scan.rf"} | keys)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_samples", [10, 30000])
@pytest.mark.parametrize(
    ("dtype", "read_as"), [("uint8", "int16"), ("float64", "float64"), ("complex64", "complex64")]
)
def test_a_field_is_read(cpu, kind, n_samples, dtype, read_as):
    frames = samples((3, 3, 4, n_samples), dtype)
    source = source_of(cpu, kind, frames, iq=dtype == "complex64")
    assert_same(read(cpu, source), frames.astype(read_as))


@pytest.mark.parametrize("kind", KINDS)
def test_axes_name_another_order(cpu, kind):
    frames = samples((5, *FRAME, 2), "float32")
    axes = ["iq", "sample", "transmit", "frame", "channel"]
    source = source_of(cpu, kind, frames.transpose(4, 3, 1, 0, 2), iq=True, axes=axes)
    assert_same(read(cpu, source), frames.view("complex64")[..., 0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(4, 10), (1, 1, 1, 4, 10)])
@pytest.mark.parametrize("keys", [{}, {"axes": ["frame", "transmit", "channel", "sample"]}])
def test_leading_axes_of_one_make_no_difference(cpu, kind, shape, keys):
    frame = samples(shape)
    assert_same(read(cpu, source_of(cpu, kind, frame, **keys)), frame.reshape(1, 1, 4, 10))


@pytest.mark.parametrize("kind", MAT)
@pytest.mark.parametrize("n_frames", [1, 5])
def test_a_cell_holds_a_transmit_in_each_entry(cpu, kind, n_frames):
    frames = samples((n_frames, *FRAME))
    cell = [frames[:, t].squeeze() for t in range(FRAME[0])]
    assert_same(read(cpu, source_of(cpu, kind, cell)), frames)


@pytest.mark.parametrize("kind", MAT)
def test_a_cell_may_hold_frames_but_not_unlike_entries(cpu, kind):
    frames = samples((5, 4, 10))
    source = source_of(cpu, kind, list(frames), axes=["frame", "channel", "sample"])
    assert_same(read(cpu, source), frames[:, None])
    message = refusal(cpu, source_of(cpu, kind, [frames[0], frames[1, :3]]))
    assert "entry 1 is int16 [3, 10], but entry 0 is int16 [4, 10]" in message


def test_the_other_ways_that_hdf5_stores_numbers(cpu):
    pairs = samples((5, *FRAME, 2))
    halves = samples((5, *FRAME), "float16")
    with h5py.File(cpu.folder / "in.h5", "w") as file:
        file["split/real"], file["split/imag"] = pairs[..., 0], pairs[..., 1]
        file["q first"] = pairs[..., ::-1].copy().view([("Q", "i2"), ("I", "i2")])[..., 0]
        file["v1.0/big"] = pairs[..., 0].astype(">i2")
        file["half"] = halves
        file["soft"] = h5py.SoftLink("/half")
    assert_same(read(cpu, replay("in.h5", iq=True, variable="split")), pairs)
    assert_same(read(cpu, replay("in.h5", iq=True, variable="q first")), pairs)
    assert_same(read(cpu, replay("in.h5", variable="/v1.0/big")), pairs[..., 0])
    assert_same(read(cpu, replay("in.h5", variable="soft")), halves.astype("float32"))


def test_chunks_may_span_frames(cpu):
    frames = samples((50, 2, 16, 2000))
    with h5py.File(cpu.folder / "in.h5", "w") as file:
        file.create_dataset("rf", data=frames, chunks=(7, 1, 5, 300), compression=1)
    assert_same(read(cpu, replay("in.h5", variable="rf")), frames)


def test_a_big_endian_mat_file_with_doubles_stored_as_bytes(cpu):
    values = samples((4, 10), "uint8")
    body = (
        struct.pack(">4I4I2H4s2I", 6, 8, 6, 0, 5, 8, 10, 4, 2, 1, b"rf", 2, 40) + values.tobytes()
    )
    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\1\0MI"
    (cpu.folder / "in.mat").write_bytes(header + struct.pack(">2I", 14, len(body)) + body)
    assert_same(scipy.io.loadmat(cpu.folder / "in.mat")["rf"].T.astype("uint8"), values)
    assert_same(read(cpu, replay("in.mat", variable="rf"))[0, 0], values.astype("float64"))


def test_a_real_cell_is_read_past_a_class_object(cpu):
    path = recording("ArraySteelPins.mat")
    cell = scipy.io.loadmat(path, variable_names=["data"])["data"]
    want = np.stack([entry.T for entry in cell.ravel()])
    np.testing.assert_array_equal(read(cpu, replay(path, variable="data"))[0], want)


@pytest.mark.parametrize("kind", KINDS)
def test_the_arrays_are_listed_when_none_or_a_wrong_one_is_named(cpu, kind):
    source = source_of(cpu, kind, samples(FRAME), variable="scan.RF")
    write_arrays(cpu.folder / "two.dat", kind, {"scan": {"rf": samples(FRAME), "x": np.eye(2)}})
    for message in refusal(cpu, source), refusal(cpu, replay("two.dat")):
        assert "variable:" in message
        assert 'are "scan.rf" int16 [3, 4, 10]' in message.replace("/", ".")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"dtype": "float32"}, "dtype: .* holds int16, not float32"),
        ({"shape": [4, 3, 10]}, "shape: .* transmit 3, channel 4, sample 10"),
        ({"header_bytes": 128}, "header_bytes: .* for raw files"),
        ({"byte_order": "big"}, "byte_order: .* for raw files"),
        ({"axes": ["channel", "sample"]}, "axes: .* axes with no name"),
        ({"variable": "scan"}, "variable: .* not an array of numbers"),
    ],
)
def test_keys_that_do_not_fit_the_file_are_refused(cpu, keys, words):
    frames = samples((5, *FRAME))
    message = refusal(cpu, source_of(cpu, "mat5", frames, **keys))
    assert re.search(words, message.replace("[", "")), message


def test_keys_that_agree_with_the_file_are_taken(cpu):
    frames = samples((5, *FRAME))
    assert_same(read(cpu, source_of(cpu, "hdf5", frames, dtype="int16", shape=FRAME)), frames)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share_kept", [0.3, 0.6, 0.999])
def test_a_truncated_file_is_refused(cpu, kind, share_kept):
    source = source_of(cpu, kind, samples((20, *FRAME), "float64"))
    path = cpu.folder / "in.dat"
    os.truncate(path, int(path.stat().st_size * share_kept))
    assert "truncated" in refusal(cpu, source)


def replace_once(path, old, new):
    contents = path.read_bytes()
    assert contents.count(old) == 1
    path.write_bytes(contents.replace(old, new))


def test_a_mat_array_with_fewer_values_than_its_shape_is_refused(cpu):
    source = source_of(cpu, "mat5", samples((5, *FRAME)))
    shape = struct.Struct("<4I")
    replace_once(cpu.folder / "in.dat", shape.pack(10, 4, 3, 5), shape.pack(10, 4, 3, 6))
    assert "damaged" in refusal(cpu, source)


def test_a_changed_value_in_a_compressed_mat_array_is_noticed(cpu):
    # Values that do not compress are stored as they are, so only the checksum can tell.
    frames = samples((400, *FRAME))
    source = source_of(cpu, "mat5z", frames)
    replace_once(cpu.folder / "in.dat", frames[200, 0, 0].tobytes(), bytes(20))
    assert "damaged" in refusal(cpu, source)


def test_a_damaged_hdf5_chunk_stops_the_run(cpu):
    with h5py.File(cpu.folder / "in.h5", "w") as file:
        rf = file.create_dataset("rf", data=samples((5, *FRAME)), chunks=(1, *FRAME), compression=1)
        chunk = rf.id.read_direct_chunk((3, 0, 0, 0))[1]
    replace_once(cpu.folder / "in.h5", chunk, chunk[:-4] + bytes(4))
    stages = [replay("in.h5", variable="rf"), stage("out", "save", path="out.h5")]
    _, message = (process := cpu.spawn("run", cpu.config(stages))).communicate()
    assert process.returncode in (1, 2)
    assert "damaged" in message
    assert "HDF5-DIAG" not in message


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("link", "external link"),
        ("folder/rf", "external link"),
        ("soft", "external link"),
        ("stored", "external storage"),
        ("virtual", "virtual dataset"),
        ("unwritten", "never written"),
        ("begun", "only 1 of its 3 chunks"),
        ("lzf", "filter 32000"),
    ],
)
def test_values_that_are_not_in_the_file_are_refused(cpu, name, cause):
    frame = samples(FRAME)
    write_arrays(cpu.folder / "other.h5", "hdf5", {"rf": frame})
    frame.tofile(cpu.folder / "other.bin")
    with h5py.File(cpu.folder / "in.h5", "w") as file:
        file["link"] = h5py.ExternalLink("other.h5", "rf")
        file["folder"] = h5py.ExternalLink("other.h5", "/")
        file["soft"] = h5py.SoftLink("/link")
        file.create_dataset("stored", FRAME, "i2", external=[("other.bin", 0, frame.nbytes)])
        layout = h5py.VirtualLayout(FRAME, "i2")
        layout[:] = h5py.VirtualSource("other.h5", "rf", FRAME)
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("unwritten", FRAME, "i2")
        file.create_dataset("begun", FRAME, "i2", chunks=(1, 4, 10))[0] = 1
        file.create_dataset("lzf", data=frame, compression="lzf")
    assert cause in refusal(cpu, replay("in.h5", variable=name))


@pytest.mark.unsanitized
@pytest.mark.parametrize("kind", ["mat5", "mat73", "hdf5"])
def test_memory_does_not_grow_with_the_file(cpu, kind):
    def peak_bytes(n_frames):
        # With the default batch, the shorter run may or may not touch all of a 50 MB pool.
        source = source_of(cpu, kind, np.ones((n_frames, 4, 16, 1024), "int16"), batch_frames=16)
        sink = stage("out", "save", path="out.h5", overwrite=True)
        line = cpu.line("run", cpu.config([source, sink]))
        # A child's peak starts at its parent's size, so a small process stands between.
        script = "import os, sys; print(os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2][2])"
        kib = subprocess.check_output([sys.executable, "-c", script, *line], cwd=cpu.folder)
        with h5py.File(cpu.folder / "out.h5") as file:
            assert len(file["data"]) == n_frames
        return 1024 * int(kib)

    assert peak_bytes(1200) - peak_bytes(300) < 0.3 * 900 * 2**17
