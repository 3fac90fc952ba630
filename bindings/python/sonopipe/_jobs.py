"""Whole jobs in one call, each a short-lived pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import view_of, widened
from ._config import given
from ._errors import InputError
from ._library import PathLike
from ._pipeline import Pipeline


def stage(name: str, type: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    return given(**keys) | {"name": name, "type": type}


def device_of(rf: Any) -> str | None:
    """The GPU that an array is on, if it is on one."""
    is_on_gpu = hasattr(rf, "__dlpack__") and (view := view_of(rf, "rf")).on_device
    return f"cuda:{view.card}" if is_on_gpu else None


def beamform(
    rf: Any,
    acquisition: Mapping[str, Any],
    grid: Mapping[str, Any] | None = None,
    *,
    axes: Sequence[str] | None = None,
    device: str | None = None,
    n_threads: int | None = None,
    **keys: Any,
) -> Any:
    """The complex image [z, x] of RF or IQ [transmit, channel, sample], summed over transmits.

    One more axis in front counts frames, and `axes` names any other order. The image is an array
    of the input's kind, on its device. Other keys are the beamform stage's, such as `f_number`.
    """
    rf = widened(rf)
    device = device or device_of(rf)
    source = stage("rf", "push", {"acquisition": acquisition, "axes": axes})
    with Pipeline({"stages": [source]}, device=device, n_threads=n_threads) as pipeline:
        pipeline.add_imaging(rf, grid=grid, **keys)
        return pipeline.process(rf)


@dataclass(frozen=True, eq=False)
class Recording:
    """A file's frames. Channel data has an `acquisition`, and images have a `grid`."""

    data: NDArray[Any] = field(repr=False)
    """[frame, *axes]"""
    axes: list[str]
    sequence: NDArray[np.uint64]
    timestamp_s: NDArray[np.float64]
    level: NDArray[np.float64] | None
    """What each frame's 0 dB stands for, if they are in decibels."""
    acquisition: dict[str, Any] | None
    grid: dict[str, Any] | None
    description: dict[str, Any] = field(default_factory=dict, repr=False)
    """All that `Pipeline.describe` says of the frames, such as their `quantity`."""


def read(path: PathLike, *, max_frames: int | None = None, **keys: Any) -> Recording:
    """Any file that replay opens, in memory. Other keys are replay's, such as `variable`.

    A `Recording` has one acquisition or grid, so a file in which that changes raises InputError.
    """
    if keys.get("loop") and max_frames is None:
        raise InputError("loop: would never end without max_frames")
    config = {"stages": [stage("rf", "replay", {"path": path, "allow_changes": False, **keys})]}
    # This grows in place, where stacking a list would hold every frame twice.
    data, sequence, timestamp_s, level = bytearray(), [], [], []
    with Pipeline(config, device="cpu", max_frames=max_frames) as pipeline:
        about = pipeline.describe()
        for frame in pipeline:
            data += frame.data.data
            sequence.append(frame.sequence)
            timestamp_s.append(frame.timestamp_s)
            level.append(frame.level or 0)
    return Recording(
        np.frombuffer(data, about["dtype"]).reshape(len(sequence), *about["shape"]),
        about["axes"],
        np.array(sequence, np.uint64),
        np.array(timestamp_s, np.float64),
        np.array(level, np.float64) if about["quantity"] == "decibels" else None,
        about.get("acquisition"),
        about.get("grid"),
        about,
    )
