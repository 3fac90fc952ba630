"""A call of `beamform` that repeats an earlier one goes straight to that one's plan.

On a GPU a frame takes about 100 us, so this avoids all work on the arguments but one comparison.
"""

import marshal
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import _cache, _packed
from ._errors import Error

MOST_ARRAYS = 16
EXACT_TYPES = type(None), bool, int, float, str

Place = tuple[Any, ...]


def as_bytes(arguments: Any) -> bytes | None:
    """It takes only built-in types, and of an array only the memory. Version 2 shares nothing."""
    try:
        return marshal.dumps(arguments, 2)
    except ValueError:
        return None


def find_arrays(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    """And anything else that is not a plain number or text, with the indices that lead to it."""
    if type(value) not in (dict, list, tuple):
        yield place, value
        return
    for index, item in value.items() if type(value) is dict else enumerate(value):
        if type(item) not in EXACT_TYPES:
            yield from find_arrays(item, (*place, index))


class Call:
    def __init__(self, plan: _cache.Plan, signature: Any, text: bytes, arrays: list[Any]) -> None:
        self.plan, self.signature, self.text = weakref.ref(plan), signature, text
        self.arrays = [(place, type(a), a.dtype, a.shape) for place, a in arrays]

    def has_arrays_of(self, arguments: Any) -> bool:
        """Their bytes are equal already."""
        for place, kind, dtype, shape in self.arrays:
            value = arguments
            for index in place:
                value = value[index]
            if type(value) is not kind or value.dtype != dtype or value.shape != shape:
                return False
        return True


calls = deque[Call](maxlen=2 * _cache.MOST_PLANS)
noted = weakref.WeakSet[_cache.Plan]()


def note(plan: _cache.Plan, frames: Any, arguments: Any) -> None:
    """A plan that has files to watch, or warnings to repeat, takes the long way."""
    if plan in noted or plan.files or plan.warnings:
        return
    noted.add(plan)
    signature, text = _packed.signature_of(frames), as_bytes(arguments)
    arrays = list(find_arrays(arguments, ())) if signature and text else []
    are_plain = all(
        isinstance(a, np.ndarray | np.generic) and not a.dtype.hasobject for _, a in arrays
    )
    if signature and text and are_plain and len(arrays) <= MOST_ARRAYS:
        calls.appendleft(Call(plan, signature, text, arrays))


def repeat(frames: Any, arguments: Any) -> Any:
    """The image, or None if the call is new or anything is out of the ordinary."""
    signature, text = _packed.signature_of(frames), as_bytes(arguments)
    for call in tuple(calls):
        if call.signature != signature or call.text != text or not call.has_arrays_of(arguments):
            continue
        if (plan := call.plan()) is None or not _cache.take_out(plan):
            continue
        try:
            image = plan.process_alike(frames, signature)
        except Error:
            image = None
        if image is None or plan.warnings:
            plan.discard()
            return None
        _cache.keep(plan)
        return image
    return None
