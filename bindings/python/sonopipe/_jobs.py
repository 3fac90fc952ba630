"""Whole jobs in one call, each a short-lived pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import converted, view_of
from ._config import given
from ._errors import InputError
from ._fields import dtype_of
from ._library import PathLike
from ._pipeline import Pipeline

NO_DATA = np.empty(0)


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
    rf = converted(rf)
    device = device or device_of(rf)
    source = stage("rf", "push", {"acquisition": acquisition, "axes": axes})
    with Pipeline({"stages": [source]}, device=device, n_threads=n_threads) as pipeline:
        pipeline.add_imaging(rf, grid=grid, **keys)
        return pipeline.process(rf)


@dataclass(frozen=True, eq=False)
class Recording:
    """A file's frames. Channel data has an `acquisition`, and images have a `grid`."""

    data: NDArray[Any] = field(repr=False)
    """[frame, *axes]; for tables, the rows of every frame in one structured array."""
    axes: list[str]
    sequence: NDArray[np.uint64]
    timestamp_s: NDArray[np.float64]
    level: NDArray[np.float64] | None
    """What each frame's 0 dB stands for, if they are in decibels."""
    acquisition: dict[str, Any] | None
    grid: dict[str, Any] | None
    description: dict[str, Any] = field(default_factory=dict, repr=False)
    """All that `Pipeline.describe` says of the frames, such as their `quantity`."""
    fields: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    """Each declared field, such as "pose", as [frame, ...]."""
    n_rows: NDArray[np.uint64] | None = None
    """Of each frame, if they are tables."""
    n_overflowed: NDArray[np.uint64] | None = None
    """Each table's further rows, which did not fit."""


def read(path: PathLike, *, max_frames: int | None = None, **keys: Any) -> Recording:
    """Any file that replay opens, in memory. Other keys are replay's, such as `variable`.

    A `Recording` has one acquisition or grid, so a file in which that changes raises InputError.
    """
    if keys.get("loop") and max_frames is None:
        raise InputError("loop: would never end without max_frames")
    config = {"stages": [stage("rf", "replay", {"path": path, "allow_changes": False, **keys})]}
    # This grows in place, where stacking a list would hold every frame twice.
    data, stamps, n_rows = bytearray(), [], []
    with Pipeline(config, device="cpu", max_frames=max_frames) as pipeline:
        about = pipeline.describe()
        is_table = "columns" in about
        for frame in pipeline:
            data += frame.data.reshape(-1).view(np.uint8).data
            n_rows.append(frame.data.size)
            stamps.append(replace(frame, data=NO_DATA))
    shape = (-1,) if is_table else (len(stamps), *about["shape"])
    levels = [stamp.level or 0 for stamp in stamps]
    return Recording(
        np.frombuffer(data, dtype_of(about)).reshape(shape),
        about["axes"],
        np.array([stamp.sequence for stamp in stamps], np.uint64),
        np.array([stamp.timestamp_s for stamp in stamps], np.float64),
        np.array(levels, np.float64) if about["quantity"] == "decibels" else None,
        about.get("acquisition"),
        about.get("grid"),
        about,
        {
            spec["name"]: np.array([stamp.fields[spec["name"]] for stamp in stamps], spec["dtype"])
            for spec in about.get("fields", [])
        },
        np.array(n_rows, np.uint64) if is_table else None,
        np.array([stamp.n_overflowed for stamp in stamps], np.uint64) if is_table else None,
    )
