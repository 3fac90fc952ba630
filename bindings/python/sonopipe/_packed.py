"""Ordinary packed arrays of NumPy, PyTorch and CuPy, reached without DLPack's slow export."""

import ctypes as c
import functools
import sys
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._library import Array

# NumPy gets a result of this size straight from the system, which takes longer to supply the pages
# than a GPU takes to fill them. So the memory of one that has been let go is used again.
RECYCLED_BYTES = range(1 << 24, 1 << 30)


class Library(NamedTuple):
    """What a call needs of one library's arrays."""

    signature: Callable[[Any], Hashable]
    """Dtype, shape and device; or None for an array that is not packed and ready to be read."""
    card: Callable[[Any], int]
    """-1 on the host."""
    address: Callable[[Any], int]
    stream: Callable[[int], int]
    """The current one of a card."""
    maker: Callable[[Any], Callable[[], Any]]
    """Makes new arrays like a model, and does not keep that one alive."""


def for_numpy() -> Library:
    return Library(
        lambda a: (a.dtype, a.shape) if a.flags.c_contiguous else None,
        lambda a: -1,
        lambda a: a.ctypes.data,
        lambda card: 0,
        lambda model: functools.partial(np.empty, model.shape, model.dtype),
    )


def for_torch(torch: Any) -> Library:
    def signature(a: Any) -> Hashable:
        is_dense = a.layout is torch.strided and not a.is_nested and (a.is_cuda or a.is_cpu)
        if not is_dense or not a.is_contiguous() or a.requires_grad or a.is_conj() or a.is_neg():
            return None
        return a.dtype, a.shape, a.get_device()

    def maker(model: Any) -> Callable[[], Any]:
        # It takes a third less time than new_empty.
        layout = tuple(model.shape), model.stride()
        return functools.partial(
            torch.empty_strided, *layout, dtype=model.dtype, device=model.device
        )

    return Library(
        signature,
        torch.Tensor.get_device,
        torch.Tensor.data_ptr,
        # As Triton does it. torch.cuda.current_stream takes several microseconds.
        lambda card: torch._C._cuda_getCurrentRawStream(card),
        maker,
    )


def for_cupy(cupy: Any) -> Library:
    def empty(card: int, shape: tuple[int, ...], dtype: Any) -> Any:
        if card == cupy.cuda.runtime.getDevice():
            return cupy.empty(shape, dtype)
        with cupy.cuda.Device(card):
            return cupy.empty(shape, dtype)

    return Library(
        lambda a: (a.dtype, a.shape, a.data.device_id) if a.flags.c_contiguous else None,
        lambda a: a.data.device_id,
        lambda a: a.data.ptr,
        lambda card: cupy.cuda.get_current_stream(card).ptr,
        lambda model: functools.partial(empty, model.device.id, model.shape, model.dtype),
    )


@functools.lru_cache(maxsize=64)
def library_for(kind: Any) -> Library | None:
    """Subclasses may mean anything, so they take the long way."""
    if kind is getattr(sys.modules.get("torch"), "Tensor", None):
        return for_torch(sys.modules["torch"])
    if kind is getattr(sys.modules.get("cupy"), "ndarray", None):
        return for_cupy(sys.modules["cupy"])
    return for_numpy() if kind is np.ndarray else None


def library_of(array: Any) -> Library | None:
    return library_for(array.__class__)


def signature_of(array: Any) -> Hashable:
    """Equal for packed arrays of one library, dtype, shape and device; None for any other."""
    library = library_of(array)
    signature = library and library.signature(array)
    return signature and (array.__class__, signature)


class Lease:
    """The base of an array, and of all its views. When they have gone, the memory is spare."""

    def __init__(self, memory: NDArray[Any], spare: deque[NDArray[Any]]) -> None:
        self.memory, self.__array_interface__ = memory, memory.__array_interface__
        weakref.finalize(self, Lease.give_back, memory, weakref.ref(spare)).atexit = False

    @staticmethod
    def give_back(memory: NDArray[Any], spare: "weakref.ref[deque[NDArray[Any]]]") -> None:
        if (still_wanted := spare()) is not None:
            still_wanted.append(memory)


class Repeat:
    """What a call of `process` has worked out, for the next call with an array like its own."""

    def __init__(self, frames: Any, source: Array, result: Any, target: Array) -> None:
        library = library_of(frames)
        assert library
        self.library, self.kind = library, type(frames)
        self.signatures = library.signature(frames), library.signature(result)
        # Plain copies, which keep no array alive.
        self.source, self.target = Array.from_buffer_copy(source), Array.from_buffer_copy(target)
        self.references = c.byref(self.target), c.byref(self.source)
        self.card, self.make = library.card(frames), library.maker(result)
        self.recycles = isinstance(result, np.ndarray) and result.nbytes in RECYCLED_BYTES
        self.spare = deque[NDArray[Any]](maxlen=1)

    def takes(self, frames: Any, out: Any) -> bool:
        kind, signature = self.kind, self.library.signature
        if type(frames) is not kind or signature(frames) != self.signatures[0]:
            return False
        if out is None:
            return True
        is_like = type(out) is kind and signature(out) == self.signatures[1]
        return is_like and (kind is not np.ndarray or bool(out.flags.writeable))

    def aim(self, frames: Any, result: Any) -> Any:
        """Points `source` at the frames and `target` at the result, which by default is new."""
        library = self.library
        if result is None:
            result = self.spare.pop() if self.spare else self.make()
            result = np.asarray(Lease(result, self.spare)) if self.recycles else result
        self.source.data, self.target.data = library.address(frames), library.address(result)
        if self.card >= 0:
            self.source.stream = self.target.stream = library.stream(self.card)
        return result
