"""Compressed HDF5 datasets, whose chunks sonopipe decodes itself. h5py writes them."""

import struct
import zlib

import h5py
import hdf5plugin
import numpy as np
import pytest

from tests.formats.support import assert_same, replay, samples
from tests.support import stage

BLOSC = hdf5plugin.Blosc
CODECS = {
    "Blosc, zstd": BLOSC(cname="zstd", clevel=1, shuffle=BLOSC.BITSHUFFLE),
    "Blosc, lz4": BLOSC(cname="lz4", shuffle=BLOSC.SHUFFLE),
    "gzip": {"compression": "gzip", "compression_opts": 1},
    "shuffled gzip": {"compression": "gzip", "compression_opts": 1, "shuffle": True},
    "gzip with a checksum": {"compression": "gzip", "fletcher32": True},
}
AXES = ["frame", "transmit", "channel", "sample"]


def write(runner, values, **storage):
    with h5py.File(runner.folder / "in.h5", "w") as file:
        file.create_dataset("rf", data=values, **storage)


def read_on(runner, n_threads, axes=AXES, iq=False):
    source = replay("in.h5", iq, variable="rf", axes=axes)
    return runner.output([source], "--threads", n_threads)["data"]


@pytest.mark.parametrize("seed", range(20))
def test_any_chunks_in_any_order_of_axes(cpu, seed):
    random = np.random.default_rng(seed)
    dtype = random.choice(["int16", "float32", "complex64", "complex128"])
    frames = samples(random.integers([2, 1, 2, 9], [6, 4, 20, 150]), dtype)
    # Blosc leaves a chunk of noise as it is, so some chunks are compressed and some are not.
    frames[::2] = frames[::2].real // 4096
    order = [0, 1, 3, 2] if seed % 2 else random.permutation(4)
    stored = frames.transpose(order)
    chunks = [random.choice([1, n, n, random.integers(1, n + 1)]) for n in stored.shape]
    write(cpu, stored, chunks=tuple(chunks), **list(CODECS.values())[seed % len(CODECS)])
    got = read_on(cpu, 1 + seed % 3, [AXES[i] for i in order], frames.dtype.kind == "c")
    assert_same(got, frames)


@pytest.mark.parametrize("codec", ["Blosc, zstd", "Blosc, lz4"])
def test_threads_share_the_blocks_of_one_chunk(cpu, codec):
    frames = samples((1, 3, 127, 2001)) // 64
    write(cpu, frames, chunks=frames.shape, **CODECS[codec])
    with h5py.File(cpu.folder / "in.h5") as file:
        total, block = struct.unpack_from("<II", file["rf"].id.read_direct_chunk((0,) * 4)[1], 4)
    assert total > block and total % block
    assert_same(read_on(cpu, 3), frames)


@pytest.mark.parametrize("n_samples", [136, 1001, 2048, 70_008, 70_001])
@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "float64"])
def test_shuffled_bits_in_blocks_of_any_length(cpu, dtype, n_samples):
    frames = samples((2, 1, 3, n_samples), dtype)
    frames[..., : n_samples * 2 // 3] = 1
    write(cpu, frames, chunks=(1, *frames.shape[1:]), **CODECS["Blosc, zstd"])
    with h5py.File(cpu.folder / "in.h5") as file:
        assert file["rf"].id.get_storage_size() < frames.nbytes
    np.testing.assert_array_equal(read_on(cpu, 1 + n_samples % 3), frames)


def with_word(chunk, at, value):
    return chunk[:at] + struct.pack("<I", value) + chunk[at + 4 :]


DAMAGE = {
    "cut short": ("Blosc, zstd", lambda chunk: chunk[:-9], 0),
    "shorter than a header": ("Blosc, zstd", lambda chunk: chunk[:5], 0),
    "claims more values": ("Blosc, zstd", lambda chunk: with_word(chunk, 4, 1 << 24), 0),
    "claims fewer values": ("Blosc, zstd", lambda chunk: with_word(chunk, 4, 64), 0),
    "blocks of no size": ("Blosc, zstd", lambda chunk: with_word(chunk, 8, 0), 0),
    "a block beyond the end": ("Blosc, zstd", lambda chunk: with_word(chunk, 16, 1 << 30), 0),
    "marked as not compressed": ("Blosc, zstd", lambda chunk: chunk, 1),
    "gzip, cut short": ("gzip", lambda chunk: chunk[:-9], 0),
    "gzip, of too many values": ("gzip", lambda _: zlib.compress(bytes(1 << 20)), 0),
    "gzip, of too few values": ("shuffled gzip", lambda _: zlib.compress(bytes(64)), 0),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_damaged_chunk_is_an_error_and_never_samples(cpu, case):
    codec, damage, filter_mask = DAMAGE[case]
    frames = samples((3, 1, 8, 256)) // 4096
    write(cpu, frames, chunks=(1, 1, 8, 256), **CODECS[codec])
    with h5py.File(cpu.folder / "in.h5", "r+") as file:
        chunk = file["rf"].id.read_direct_chunk((1, 0, 0, 0))[1]
        file["rf"].id.write_direct_chunk((1, 0, 0, 0), b"\0" * (len(chunk) + 1))
        file["rf"].id.write_direct_chunk((1, 0, 0, 0), damage(chunk), filter_mask)
    stages = [replay("in.h5", variable="rf"), stage("out", "save", path="out.h5")]
    message = cpu.run(stages, "--threads", 2, status=2).stderr
    assert '"in.h5"' in message and "a chunk does not decode" in message
