"""Arrays as people have them: .npz, MAT v4, float16, one dataset for each shot, and no name."""

import struct
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io

from tests.formats.support import (
    FRAME,
    assert_same,
    info,
    raw_source,
    read,
    refusal,
    replay,
    samples,
    write_arrays,
)
from tests.support import recording

SAVES = [np.savez, np.savez_compressed]


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("dtype, order", [("<i2", "C"), (">f8", "C"), ("<c8", "F"), (">i4", "F")])
def test_npz_in_any_order(cpu, save, dtype, order):
    frames = samples((40, *FRAME), np.dtype(dtype).name)
    save(cpu.folder / "in.npz", other=frames[:2], rf=frames.astype(dtype, order), name="scan")
    assert_same(read(cpu, replay("in.npz", iq="c" in dtype, variable="rf")), frames)


@pytest.mark.parametrize("save", SAVES)
def test_numbers_of_the_acquisition_come_from_the_same_npz(cpu, save):
    frames = samples((2, *FRAME))
    save(cpu.folder / "in.npz", frames, fs=31.25e6, angles=[-0.1, 0, 0.1], notes={"a": 1})
    source = replay("in.npz", acquisition={"sample_rate_hz": {"variable": "fs"}})
    assert_same(read(cpu, source), frames)
    text = cpu("info", "in.npz", "--set", 'rf.acquisition.sample_rate_hz={"variable": "fs"}').stdout
    assert "31250000" in text and '"angles" float64 [3]' in text


def test_a_damaged_or_foreign_archive_is_refused(cpu):
    path = cpu.folder / "in.npz"
    np.savez_compressed(path, rf=samples((40, *FRAME)))
    whole = path.read_bytes()
    path.write_bytes(whole[:-40])
    assert "truncated or damaged" in refusal(cpu, replay("in.npz"))
    path.write_bytes(whole[:8000] + bytes([whole[8000] ^ 1]) + whole[8001:])
    assert "truncated or damaged" in cpu.run([replay("in.npz")], status=2).stderr
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/workbook.xml", "<a/>")
    assert "save it as CSV" in refusal(cpu, replay("in.npz"))


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16", "uint8", "complex128"])
def test_mat_v4(cpu, dtype):
    traces = samples((4, 10), dtype)
    scipy.io.savemat(cpu.folder / "in.mat", {"s": "text", "RF": traces.T, "fs": 2e7}, format="4")
    got = read(cpu, replay("in.mat", iq=dtype == "complex128"))
    np.testing.assert_array_equal(got, traces[None, None])


def test_mat_v4_from_a_big_endian_machine_whole_and_truncated(cpu):
    traces = samples((4, 10))
    whole = struct.pack(">5i", 1030, 10, 4, 0, 3) + b"RF\0" + traces.astype(">i2").tobytes()
    (cpu.folder / "in.mat").write_bytes(whole)
    np.testing.assert_array_equal(read(cpu, replay("in.mat")), traces[None, None])
    (cpu.folder / "in.mat").write_bytes(whole[:-1])
    assert "MAT v4 file is truncated" in refusal(cpu, replay("in.mat"))


def test_every_finite_float16(cpu):
    halves = np.arange(1 << 16, dtype="uint16").view("float16")
    frames = halves[np.isfinite(halves)].reshape(2, 1, 4, -1)
    np.save(cpu.folder / "in.npy", frames.astype(">f2"))
    assert_same(read(cpu, replay("in.npy")), frames.astype("float32"))
    (cpu.folder / "out.h5").unlink(missing_ok=True)
    assert_same(read(cpu, raw_source(cpu, frames)), frames.astype("float32"))


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_float16_that_is_not_finite_stays_so(cpu, value):
    np.save(cpu.folder / "in.npy", np.full(FRAME, value, "float16"))
    assert "skip_non_finite" in cpu.run([replay("in.npy")], status=2).stderr


@pytest.mark.parametrize("kind", ["mat5", "mat73", "hdf5"])
def test_the_only_array_needs_no_name_but_one_of_two_does(cpu, kind):
    frames = samples((2, *FRAME))
    write_arrays(cpu.folder / "in", kind, {"scan": {"x": frames, "fs": 2e7}, "a": np.ones(3)})
    assert_same(read(cpu, replay("in")), frames)
    write_arrays(cpu.folder / "in", kind, {"rf1": frames, "rf2": frames[:1]})
    assert "variable: " in refusal(cpu, replay("in"))


def write_shots(path, frames, without=None):
    with h5py.File(path, "w") as file:
        file["geometry"] = np.ones((3, 4))
        for f, t in np.ndindex(frames.shape[:2]):
            if (f, t) != without:
                file[f"data/v2/frame_{f + 1}/shot_{t}"] = frames[f, t]


@pytest.mark.parametrize(
    "keys", [{}, {"variable": "/data/v2"}, {"variable": "data.v2.frame_*.shot_*"}]
)
def test_a_dataset_for_each_shot_in_numeric_order(cpu, keys):
    frames = samples((11, 12, 4, 10))
    write_shots(cpu.folder / "in.h5", frames)
    assert_same(read(cpu, replay("in.h5", **keys)), frames)


def test_one_frame_of_many_is_chosen_by_its_group(cpu):
    frames = samples((11, *FRAME))
    write_shots(cpu.folder / "in.h5", frames)
    assert_same(read(cpu, replay("in.h5", variable="data/v2/frame_1")), frames[:1])


@pytest.mark.parametrize("without", [(0, 0), (1, 1), (1, 2), (2, 2)])
def test_a_missing_shot_is_refused(cpu, without):
    write_shots(cpu.folder / "in.h5", samples((3, *FRAME)), without)
    assert "with none missing" in refusal(cpu, replay("in.h5"))


@pytest.mark.parametrize("kind", ["mat5", "hdf5", "npz"])
@pytest.mark.parametrize("shape", [FRAME, FRAME[1:]])
def test_a_dataset_for_each_frame(cpu, kind, shape):
    frames = samples((12, *shape))
    arrays = {f"Frame{i:02d}": frame for i, frame in enumerate(frames)}
    if kind == "npz":
        np.savez_compressed(cpu.folder / "in.npz", **arrays)
    else:
        write_arrays(cpu.folder / f"in.{kind}", kind, arrays)
    assert_same(read(cpu, replay(f"in.{kind}")), frames.reshape(12, -1, *FRAME[1:]))


def test_the_shots_that_pybf_stores(cpu):
    path = recording("pybf_points.hdf5")
    with h5py.File(path) as file:
        shots = [file[f"data/rf_data/frame_1/shot_{i}"][()] for i in (1, 2, 3)]
    assert info(cpu, path)["n_frames"] == 1
    assert_same(read(cpu, replay(path)), np.array([shots]))
