"""One frame of a stream."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame, whose `data` is yours to keep. NumPy's functions take it in place of that."""

    data: NDArray[Any]
    """The values. A table is a structured array of its counted rows."""
    sequence: int
    """The frame's number."""
    timestamp_s: float
    """The frame's time."""
    level: float | None
    """What 0 dB stands for, if the frame is in decibels."""
    fields: dict[str, Any] = field(default_factory=dict, kw_only=True)
    """The declared fields, such as "pose": each a NumPy scalar or array."""
    n_overflowed: int = field(default=0, kw_only=True)
    """Further rows of a table, which did not fit."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.data, dtype) if copy else np.asarray(self.data, dtype)
