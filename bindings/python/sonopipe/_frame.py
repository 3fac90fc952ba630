"""One frame of a stream."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True, eq=False)
class Frame:
    """NumPy's functions take it in place of its `data`, which is the caller's to keep."""

    data: NDArray[Any]
    sequence: int
    timestamp_s: float
    level: float | None
    """What 0 dB stands for, if the frame is in decibels."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.data, dtype) if copy else np.asarray(self.data, dtype)
