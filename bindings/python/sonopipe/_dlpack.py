"""Where another library's array lies, read from its DLPack capsule."""

import ctypes as c
from typing import Any, NamedTuple

from ._errors import InputError

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
ON_DEVICE = {CPU: False, CUDA_HOST: False, CUDA: True, CUDA_MANAGED: True}
KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
READ_ONLY, IS_COPIED = 1, 2

# DLPack's number for the stream that a sono_array calls NULL.
LEGACY_DEFAULT_STREAM = 1


class Tensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    ]


class Versioned(c.Structure):
    _fields_ = [
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("manager_ctx", c.c_void_p),
        ("deleter", c.c_void_p),
        ("flags", c.c_uint64),
        ("tensor", Tensor),
    ]


is_named = c.PYFUNCTYPE(c.c_int, c.py_object, c.c_char_p)(("PyCapsule_IsValid", c.pythonapi))
address = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))


class Loan(NamedTuple):
    """The capsule is never marked as used: the memory stays while it lives, and goes with it."""

    capsule: object
    data: int
    dtype: str
    shape: list[int]
    strides: list[int] | None  # in bytes
    card: int | None
    is_writable: bool


def export(array: Any, on_device: bool) -> object:
    """The array's library makes our stream wait for the work that it has queued."""
    stream = LEGACY_DEFAULT_STREAM if on_device else None
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # it is older than DLPack 1.0
        return array.__dlpack__(stream=stream)


def unwrap(capsule: object, key: str) -> tuple[Tensor, int]:
    if is_named(capsule, b"dltensor"):
        return Tensor.from_address(address(capsule, b"dltensor")), 0
    if not is_named(capsule, b"dltensor_versioned"):
        raise TypeError(f"{key}: need an unused DLPack capsule from __dlpack__, got {capsule!r}")
    managed = Versioned.from_address(address(capsule, b"dltensor_versioned"))
    if managed.major != 1:
        raise InputError(f"{key}: need DLPack 1, got {managed.major}.{managed.minor}")
    return managed.tensor, managed.flags


def borrow(array: Any, key: str) -> Loan:
    device_type, card = array.__dlpack_device__()
    if device_type not in ON_DEVICE:
        raise InputError(
            f"{key}: need an array in host or CUDA memory, got DLPack device type {device_type}"
        )
    # PyTorch keeps a minus sign beside the memory, and exports without it. Inputs come resolved.
    if hasattr(array, "is_neg") and array.is_neg():
        raise InputError(f"{key}: its negation is still to be done; call resolve_neg() first")
    capsule = export(array, ON_DEVICE[device_type])
    tensor, flags = unwrap(capsule, key)
    rank, bits = tensor.ndim, tensor.bits
    kind = KINDS.get(tensor.code) or f"DLPack type {tensor.code}, bits "
    return Loan(
        capsule,
        (tensor.data or 0) + tensor.byte_offset,
        f"{kind}{bits}" if tensor.lanes == 1 else f"{kind}{bits} x {tensor.lanes}",
        tensor.shape[:rank],
        [step * bits // 8 for step in tensor.strides[:rank]] if tensor.strides else None,
        card if ON_DEVICE[device_type] else None,
        not flags & (READ_ONLY | IS_COPIED),
    )
