"""The caller's arrays as sono_array, and new ones of the same kind."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dlpack, _packed
from ._errors import InputError
from ._library import MAX_AXES, Array, Failure, library

# By sono_dtype. NumPy has no complex integers, so those get a last axis of I and Q.
NAMES = ["int16", "int32", "float32", "float64", "int16", "int32", "complex64", "complex128"]
PAIRS = (4, 5)
CODES = {name: code for code, name in enumerate(NAMES) if code not in PAIRS}
NUMPY_NAMES = {np.dtype(name): name for name in CODES}

# The types that the library lacks, and those that stand in for them.
WIDER = {
    **dict.fromkeys(["int8", "uint8"], "int16"),
    "uint16": "int32",
    **dict.fromkeys(["float16", "bfloat16"], "float32"),
    **dict.fromkeys(["uint32", "int64", "uint64", "float128"], "float64"),
    "complex32": "complex64",
    "complex256": "complex128",
}

HOST = np.empty(0)

# One thread converts values at a twentieth of the rate at which a GPU takes them.
BYTES_PER_THREAD = 1 << 23


class View(Array):
    """Keeps alive the memory that it describes."""

    owner: object
    is_writable: bool


def make_view(
    key: str, data: int, dtype: str, shape: Sequence[int], strides: Sequence[int] | None
) -> View:
    if dtype not in CODES:
        raise TypeError(f"{key}: need one of {', '.join(CODES)}, got {dtype}")
    rank = len(shape)
    if not 1 <= rank <= MAX_AXES:
        raise InputError(f"{key}: need 1 to {MAX_AXES} axes, got {rank}: {list(shape)}")
    view = View(data, CODES[dtype], rank, tuple(shape))
    if strides:
        view.has_strides, view.strides = True, tuple(strides)
    return view


def view_of(array: Any, key: str) -> View:
    """Copies nothing, unless the array is one that has to be read, as h5py's are."""
    if not isinstance(array, np.ndarray):
        known = _packed.library_of(array)
        if known and known.signature(array):
            view = make_view(key, known.address(array), dtype_name(array), array.shape, None)
            if (card := known.card(array)) >= 0:
                view.on_device, view.card, view.stream = True, card, known.stream(card)
            view.owner, view.is_writable = array, True
            return view
        if hasattr(array, "__dlpack__"):
            loan = _dlpack.borrow(array, key)
            view = make_view(key, loan.data, loan.dtype, loan.shape, loan.strides)
            view.on_device, view.card = loan.card is not None, loan.card or 0
            view.owner, view.is_writable = loan.capsule, loan.is_writable
            return view
        if not hasattr(array, "__array__"):
            raise TypeError(f"{key}: need a NumPy or DLPack array, got {type(array).__name__}")
        array = np.asarray(array).view()
        array.flags.writeable = False
    dtype = NUMPY_NAMES.get(array.dtype) or name_of(array.dtype)
    view = make_view(key, array.ctypes.data, dtype, array.shape, array.strides)
    view.owner, view.is_writable = array, array.flags.writeable
    return view


def name_of(dtype: np.dtype[Any]) -> str:
    return str(dtype) if dtype.isnative else f"byte-swapped {dtype.name}"


def dtype_name(array: Any) -> str:
    """NumPy's name for the dtype of any library's array."""
    return str(getattr(array.dtype, "name", array.dtype)).removeprefix("torch.")


def is_packed(view: Array) -> bool:
    step = np.dtype(NAMES[view.dtype]).itemsize
    for axis in reversed(range(view.rank if view.has_strides else 0)):
        if view.shape[axis] > 1 and view.strides[axis] != step:
            return False
        step *= view.shape[axis]
    return True


def namespace_of(array: Any) -> Any:
    """The module that makes arrays of this kind; None for NumPy's, or if it is not known."""
    if isinstance(array, np.ndarray):
        return None
    for name, kind in (("torch", "Tensor"), ("cupy", "ndarray")):
        if isinstance(array, getattr(sys.modules.get(name), kind, ())):
            return sys.modules[name]
    return array.__array_namespace__() if hasattr(array, "__array_namespace__") else None


def layout_of(want: Array) -> tuple[tuple[int, ...], str]:
    shape = tuple(want.shape[: want.rank])
    return (*shape, 2) if want.dtype in PAIRS else shape, NAMES[want.dtype]


def empty_like(model: Any, want: Array) -> Any:
    """From the model's own library, whose pool of GPU memory is far quicker than cudaMalloc."""
    shape, dtype = layout_of(want)
    module = namespace_of(model)
    if module is None and want.on_device and not isinstance(model, np.ndarray):
        raise TypeError(f"out: is needed, as no new {type(model).__name__} can be made on a GPU")
    if module is None:
        return np.empty(shape, dtype)
    if module.__name__ == "cupy":
        with model.device:
            return module.empty(shape, dtype)
    return module.empty(shape, dtype=getattr(module, dtype), device=model.device)


def cast(array: Any, dtype: str) -> Any:
    """On the array's own device, and with no copy if it has that dtype."""
    if isinstance(array, np.ndarray):
        return array.astype(dtype, copy=False)
    if dtype_name(array) == dtype:
        return array
    module = namespace_of(array)
    if module.__name__ == "torch":
        return array.to(getattr(module, dtype))
    # JAX has 64 bits only if it is told to.
    lacks_it = module.__name__ == "jax.numpy" and module.result_type(dtype) != dtype
    return np.asarray(array, dtype) if lacks_it else array.astype(dtype)


def to_numpy(array: Any) -> NDArray[Any]:
    """From any device."""
    name = getattr(namespace_of(array), "__name__", "")
    if name == "torch":
        return np.asarray(converted(array.detach()).cpu().numpy())
    return np.asarray(array.get() if name == "cupy" else array)


def cast_in_threads(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    n_threads = min(array.nbytes // BYTES_PER_THREAD, os.cpu_count() or 1, 16)
    if n_threads < 2:
        return array.astype(dtype)
    result = np.empty_like(array, dtype)
    # The slowest axis that has a part for each thread, or else the longest.
    axis = max(
        range(array.ndim), key=lambda i: (min(array.shape[i], n_threads), abs(array.strides[i]))
    )
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(np.copyto, *(np.array_split(a, n_threads, axis) for a in (result, array))))
    return result


def converted_numpy(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype in NUMPY_NAMES:
        return array
    if array.dtype.names == ("real", "imag"):  # as h5py reads a MAT file's complex numbers
        return np.asarray(array["real"] + np.complex64(1j) * array["imag"])
    name = WIDER.get(array.dtype.name, array.dtype.name)
    return cast_in_threads(array, name) if name in CODES else array


def converted(array: Any) -> Any:
    """The same values in a form that the library reads; most arrays have one already."""
    if not hasattr(array, "__dlpack__") and hasattr(array, "__array__"):
        array = np.asarray(array)
    if isinstance(array, np.ndarray):
        return converted_numpy(array)
    module = namespace_of(array)
    if module is None:
        return array
    # PyTorch keeps a conjugation or a minus sign beside the memory.
    if module.__name__ == "torch":
        array = array.resolve_conj().resolve_neg()
    name = dtype_name(array)
    if name not in WIDER:
        return array
    is_narrow = module.__name__ == "jax.numpy" and WIDER[name] == "float64"
    return cast(array, "float32" if is_narrow else WIDER[name])


def packed_view(array: Any, key: str) -> View:
    """The array's own library packs it, if need be."""
    view = view_of(array, key)
    if is_packed(view):
        return view
    packed = empty_like(array, view)
    packed[...] = array
    return view_of(packed, key)


def input_view(array: Any, key: str) -> View:
    """The library takes any strides on the host, but on a GPU only packed arrays."""
    array = converted(array)
    if getattr(array, "requires_grad", False):
        raise InputError(
            f"{key}: no gradient passes through this call; detach() the tensor, or use "
            "sonopipe.beamform or sonopipe.Operator"
        )
    view = view_of(array, key)
    can_stay = not view.on_device or is_packed(view) or namespace_of(array) is None
    return view if can_stay else packed_view(array, key)


def device_of(array: Any) -> str | None:
    """The GPU that an array is on, if it is on one."""
    is_on_gpu = hasattr(array, "__dlpack__") and (view := input_view(array, "rf")).on_device
    return f"cuda:{view.card}" if is_on_gpu else None


def output_view(array: Any, want: Array) -> View:
    view = view_of(array, "out")
    if want.dtype in PAIRS and NAMES[view.dtype] == NAMES[want.dtype]:
        if view.shape[view.rank - 1] != 2 or not is_packed(view):
            raise InputError("out: complex integers need a packed array whose last axis is I, Q")
        view.dtype, view.rank = want.dtype, view.rank - 1
    return view


def new_output(model: Any, want: Array) -> tuple[Any, Array]:
    """An array like the model, and `want` pointed at it. The model's stream is in order already."""
    result = empty_like(model, want)
    if known := _packed.library_of(result):
        want.data = known.address(result)
        return result, want
    return result, output_view(result, want)


def given_output_view(array: Any, want: Array) -> View:
    view = output_view(array, want)
    # JAX's capsules do not say that its arrays are immutable.
    if not view.is_writable or getattr(namespace_of(array), "__name__", "") == "jax.numpy":
        raise InputError(f"out: need an array that can be written, got a read-only {type(array)}")
    return view


def copy_like(model: Any, source: Array) -> Any:
    """A new array of the model's kind and on its device, with the values of `source`."""
    if not source.rank:
        source.rank, source.shape[0] = 1, 1
        return copy_like(model, source)[0, ...]
    array, failure = empty_like(model, source), Failure()
    failure.check(library().sono_array_copy(output_view(array, source), source, failure))
    return array


def copy_to_numpy(source: Array) -> NDArray[Any]:
    return np.asarray(copy_like(HOST, source))
