"""Whole jobs in one call."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from . import _autograd, _cache, _recall
from ._arrays import converted, device_of, namespace_of
from ._config import given
from ._errors import InputError
from ._keys import BeamformKeys, lists_beamform_keys
from ._library import PathLike
from ._pipeline import Pipeline
from ._recording import Recording, collect

if TYPE_CHECKING:
    from typing_extensions import Unpack


# Where each axis stands in a packed frame. Those that count frames keep their order.
AXIS_PLACES = {"frame": 0, "repeat": 1, "wavelength": 1, "transmit": 2, "position": 3, "channel": 3}
AXIS_PLACES |= {"sample": 4, "iq": 5}


def stage(name: str, type: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    return given(**keys) | {"name": name, "type": type}


def acquisition_of(scan: Recording, changes: Mapping[str, Any] | None) -> dict[str, Any]:
    """A `probe` with no geometry, or `transmits` with no type, adds to the Recording's."""
    if scan.acquisition is None:
        raise InputError(f"rf: need channel data, got {scan}")
    merged = scan.acquisition | dict(changes or {})
    for key, whole in (
        ("probe", {"name", "n_elements", "positions_m", "raster"}),
        ("transmits", {"type"}),
    ):
        if isinstance(part := merged.get(key), Mapping) and not whole & set(part):
            merged[key] = scan.acquisition.get(key, {}) | dict(part)
    return given(**merged)


def poses_to_cover(scan: Recording, grid: Mapping[str, Any] | None) -> NDArray[Any] | None:
    """Only a grid that leaves an axis to its default needs them."""
    poses = scan.fields.get("pose")
    if poses is None or (
        grid and (len({"x_m", "z_m"} & set(grid)) == 2 or set(grid) - {"x_m", "y_m", "z_m"})
    ):
        return None
    poses = poses[np.isfinite(poses).all(axis=(1, 2))]
    return np.unique(poses, axis=0) if len(poses) else None


def in_usual_order(rf: Any, axes: Sequence[str] | None) -> tuple[Any, Sequence[str] | None]:
    """The library transposes only on the host, so on a GPU the array's own library does."""
    if not axes or not all(name in AXIS_PLACES for name in axes) or not namespace_of(rf):
        return rf, axes
    if rf.ndim - len(axes) not in (0, 1) or not device_of(rf):
        return rf, axes
    order = sorted(range(len(axes)), key=lambda i: AXIS_PLACES[axes[i]])
    n_before = rf.ndim - len(axes)
    permute = rf.permute if hasattr(rf, "permute") else rf.transpose
    return permute(*range(n_before), *(n_before + i for i in order)), [axes[i] for i in order]


def image_recording(plan: Pipeline, scan: Recording) -> Recording:
    if plan.describe().get("fields", []) == scan.description.get("fields", []):
        data, about = plan.process(scan.data, **scan.fields), plan.describe()
        images = Recording(data, about["axes"], scan.sequence, scan.timestamp_s, None, None, None)
        return replace(images, grid=about["grid"], description=about, fields=dict(scan.fields))
    # The graph has added a field, such as the surface that it found.
    images = collect(plan.push(scan.data, **scan.fields), plan.describe())
    return replace(images, sequence=scan.sequence, timestamp_s=scan.timestamp_s)


@overload
def beamform(
    rf: Recording | PathLike,
    acquisition: Mapping[str, Any] | None = None,
    grid: Mapping[str, Any] | None = None,
    *,
    device: str | None = None,
    n_threads: int | None = None,
    **keys: "Unpack[BeamformKeys]",
) -> Recording: ...
@overload
def beamform(
    rf: NDArray[Any],
    acquisition: Mapping[str, Any],
    grid: Mapping[str, Any] | None = None,
    *,
    axes: Sequence[str] | None = None,
    device: str | None = None,
    n_threads: int | None = None,
    **keys: "Unpack[BeamformKeys]",
) -> NDArray[Any]: ...
@overload
def beamform(
    rf: object,
    acquisition: Mapping[str, Any],
    grid: Mapping[str, Any] | None = None,
    *,
    axes: Sequence[str] | None = None,
    device: str | None = None,
    n_threads: int | None = None,
    **keys: "Unpack[BeamformKeys]",
) -> Any: ...
@lists_beamform_keys
def beamform(
    rf: Any,
    acquisition: Mapping[str, Any] | None = None,
    grid: Mapping[str, Any] | None = None,
    *,
    axes: Sequence[str] | None = None,
    device: str | None = None,
    n_threads: int | None = None,
    **keys: Any,
) -> Any:
    """The complex image [z, x] of RF or IQ [transmit, channel, sample], summed over transmits.

    An array gives an array of its own kind, on its device. A `Recording`, or a file's path, gives a
    `Recording`, which knows its coordinates and keeps the timestamps and fields. A later call with
    the same settings, dtype and shape reuses the plan of the first, unless a file that the settings
    name has changed.

    Args:
        rf: The channel data, of any numeric type, byte order and strides. Leading axes of length 1
            may be left out, and one more axis in front counts frames. int16, int32, and single or
            double precision are copied just once, and other types are converted first.
        acquisition: `sample_rate_hz`, `center_frequency_hz`, `sound_speed_m_per_s`, `t0_s`, `probe`
            and `transmits`. For a `Recording` or a file, only the keys that are to change.
        grid: `x_m`, `z_m` and for a volume `y_m`, each as [first, last, count]; or `r_m` and
            `angle_rad`; or `points_m`. The default covers the record.
        axes: The names of the array's axes if they are in another order, as in
            ["sample", "channel"]. Integer IQ needs an axis named `iq`. An `xarray.DataArray` whose
            `dims` are such names needs none.
        device: "cpu", "cuda" or "cuda:N". The default is the array's GPU, or else any there is.
        n_threads: The default is one for each core.
        f_number: Depth over the width of a pixel's aperture; 0 is the whole aperture.
        window: The apodization across that aperture.
        method: How a pixel's delayed echoes are combined.
        keep: An axis that is not summed, and comes in front of the image's.

    The other keys are those of the beamform stage: see `sonopipe stages beamform`, or
    docs/reference/stages.md#beamform.
    """
    keys["grid"] = grid
    dims = getattr(rf, "dims", ("",))  # PyTorch 2.11 cannot trace a comparison of sets.
    if axes is None and all(name in AXIS_PLACES for name in dims):
        axes = list(dims)  # An xarray.DataArray names its own.
    arguments = acquisition, axes, device, n_threads, keys
    is_plain = not isinstance(rf, Recording) and not _autograd.is_traced(rf)
    if is_plain and (image := _recall.repeat(rf, arguments)) is not None:
        return image
    if isinstance(rf, str | os.PathLike):
        rf, acquisition, axes = read(rf, acquisition=acquisition, axes=axes), None, None
    if isinstance(rf, Recording):
        if axes is not None:
            raise InputError("axes: a Recording has its own")
        if _autograd.takes(None, acquisition, keys):
            raise InputError(
                "rf: for gradients or tables as arrays, give a Recording's data and acquisition"
            )
        scan = replace(rf, data=converted(rf.data))
        source: dict[str, Any] = {
            "acquisition": acquisition_of(scan, acquisition),
            "axes": scan.axes,
        }
        source["expected_poses"] = poses_to_cover(scan, grid)
        source = stage("rf", "push", source | {"fields": scan.description.get("fields")})
        return _cache.run(
            lambda plan: image_recording(plan, scan), scan.data, source, keys, device, n_threads
        )
    if _autograd.takes(rf, acquisition, keys):
        return _autograd.beamform(rf, acquisition, keys, axes, device, n_threads)
    frames, axes = in_usual_order(converted(rf), axes)

    def work(plan: _cache.Plan) -> Any:
        image = plan.process(frames)
        if frames is rf:
            _recall.note(plan, rf, arguments)
        return image

    source = stage("rf", "push", {"acquisition": acquisition, "axes": axes})
    return _cache.run(work, frames, source, keys, device, n_threads)


def read(
    path: PathLike,
    *,
    max_frames: int | None = None,
    variable: str | None = None,
    acquisition: Mapping[str, Any] | None = None,
    axes: Sequence[str] | None = None,
    grid: Mapping[str, Any] | None = None,
    subsequence: int | None = None,
    **keys: Any,
) -> Recording:
    """Loads any file that `sonopipe replay` opens, as a `Recording`.

    The keys are those of the replay stage: see docs/reference/stages.md#replay. A `Recording` has
    one acquisition or grid, so a file in which that changes raises `InputError`.
    """
    if keys.get("loop") and max_frames is None:
        raise InputError("loop: would never end without max_frames")
    keys |= {"variable": variable, "acquisition": acquisition, "axes": axes, "grid": grid}
    keys = {"path": path, "allow_changes": False, "subsequence": subsequence} | keys
    config = {"stages": [stage("rf", "replay", keys)]}
    with Pipeline(config, device="cpu", max_frames=max_frames) as pipeline:
        return collect(pipeline, pipeline.describe())
