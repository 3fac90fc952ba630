"""Reads the device code that nvcc has put in a Linux object file."""

import ctypes
import struct
from collections.abc import Iterator
from pathlib import Path

FATBIN_MAGIC = 0xBA55ED50
MACHINE_CODE = 2  # the kind of a fatbin's entry that is not PTX
LZ4, ZSTD = 0x2000, 0x8000  # an entry's flags
SIZED_VALUE = 4  # the format of a kernel's attribute that is longer than four bytes
PARAMETER = 0x17  # the attribute EIATTR_KPARAM_INFO


def sections(elf: bytes) -> dict[str, bytes]:
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    row_bytes, n_rows, row_of_names = struct.unpack_from("<HHH", elf, 0x3A)
    rows = [struct.unpack_from("<I20xQQ", elf, table + i * row_bytes) for i in range(n_rows)]
    names = rows[row_of_names][1]
    return {
        elf[names + name : elf.index(0, names + name)].decode(): elf[start : start + size]
        for name, start, size in rows
    }


def decompress(packed: bytes, flags: int, size: int) -> bytes:
    out = ctypes.create_string_buffer(size)
    if flags & ZSTD:
        sizes = ctypes.c_size_t(size), ctypes.c_size_t(len(packed))
        got = ctypes.CDLL("libzstd.so.1").ZSTD_decompress(out, sizes[0], packed, sizes[1])
    else:
        got = ctypes.CDLL("liblz4.so.1").LZ4_decompress_safe(packed, out, len(packed), size)
    if got != size:
        raise ValueError("an entry of the fatbin cannot be decompressed")
    return out.raw


def cubins(fatbin: bytes) -> Iterator[bytes]:
    """The machine code for each architecture, as an ELF file."""
    magic, at, size = struct.unpack_from("<I2xHQ", fatbin)
    if magic != FATBIN_MAGIC:
        raise ValueError("this is not a fatbin")
    end = at + size
    while at < end:
        kind, head, size, packed, flags, whole = struct.unpack_from("<H2xIQI20xQ8xQ", fatbin, at)
        data = fatbin[at + head : at + head + size]
        if kind == MACHINE_CODE:
            yield decompress(data[:packed], flags, whole) if flags & (LZ4 | ZSTD) else data
        at += head + size


def parameter_sizes(attributes: bytes) -> list[int]:
    sizes, at = {}, 0
    while at < len(attributes):
        form, attribute, size = struct.unpack_from("<BBH", attributes, at)
        if form == SIZED_VALUE and attribute == PARAMETER:
            ordinal, word = struct.unpack_from("<4xH2xI", attributes, at + 4)
            sizes[ordinal] = word >> 18
        at += 4 + (size if form == SIZED_VALUE else 0)
    return [sizes[ordinal] for ordinal in range(len(sizes))]


def read_fatbin(linux_object: Path) -> bytes:
    return sections(linux_object.read_bytes())[".nv_fatbin"]


def kernels(fatbin: bytes) -> dict[str, list[int]]:
    """Each kernel's mangled name, and the bytes of each of its parameters."""
    prefix = ".nv.info."
    each = [
        {
            name.removeprefix(prefix): parameter_sizes(data)
            for name, data in sections(cubin).items()
            if name.startswith(prefix)
        }
        for cubin in cubins(fatbin)
    ]
    if not each:
        raise ValueError("the fatbin has no machine code; set SONO_GPU_CODE")
    if any(other != each[0] for other in each):
        raise ValueError("the architectures differ in their kernels or in those' parameters")
    return each[0]
