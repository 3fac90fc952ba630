"""Python's and NumPy's values as the JSON of a config."""

import base64
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import to_numpy
from ._errors import InputError

# The keys that need brackets even round one item, or for which a row differs from a list.
LISTS = {
    *("positions_m", "normals", "points_m", "pairs", "shape", "axes", "elements", "dead_elements"),
    *("channel_elements", "along", "delays_s", "apodization", "field_of_view_m", "depth_m"),
    *("time_s", "values", "views", "optical_wavelengths_m", "outline_m", "poses", "expected_poses"),
}
MOST_SPEEDS = 12_000_000
GRID_AXES = {"x_m", "y_m", "z_m", "r_m", "angle_rad"}


def as_axis(coordinates: NDArray[Any], key: str) -> NDArray[Any]:
    """[first, last, count] of evenly spaced coordinates, such as a Recording's `x_m`."""
    first, last, count = float(coordinates[0]), float(coordinates[-1]), len(coordinates)
    step = (last - first) / (count - 1)
    if not np.allclose(coordinates, np.linspace(first, last, count), 0, 1e-3 * abs(step)):
        raise InputError(f"{key}: need [first, last, count], or evenly spaced coordinates")
    return np.array([first, last, count])


def plain_array(array: NDArray[Any], key: str) -> NDArray[Any]:
    """h5py and loadmat give a number as an array of one, and a list as a row or a column.

    A mask is an apodization, and a pulse may be complex.
    """
    name = key.rpartition(".")[2]
    if name == "apodization" and array.dtype == bool:
        return array.astype(np.int8)
    if name in LISTS:
        return array
    if name not in ("pulse", "impulse_response"):
        array = array.squeeze() if array.size in (1, *array.shape) else array
        is_axis = name in GRID_AXES and array.ndim == 1 and array.size > 3
        return as_axis(array, key) if is_axis and array.dtype.kind == "f" else array
    if array.ndim == 2 and 1 in array.shape and (array.shape != (1, 2) or array.dtype.kind == "c"):
        array = array.ravel()
    return np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array


def packed_speeds(speeds: NDArray[Any], key: str) -> dict[str, Any]:
    """A map as its bytes. As a list of numbers, a volume would not fit in a config."""
    if speeds.size > MOST_SPEEDS:
        raise InputError(
            f"{key}: need at most {MOST_SPEEDS} speeds, got {speeds.size}; crop the map, or save "
            "it with numpy.save and give its path"
        )
    with np.errstate(over="ignore"):
        text = base64.b64encode(speeds.astype("<f4").tobytes()).decode()
    return {"shape": list(speeds.shape), "float32_base64": text}


def plain(value: Any, key: str, is_item: bool = False) -> Any:
    """In a list, NaN stands for null, as for a silent element."""
    if isinstance(value, float) and not math.isfinite(value):
        if is_item and math.isnan(value):
            return None
        raise InputError(f"{key}: need a finite number, got {value}")
    if value is None or isinstance(value, float | int | str):
        return value
    if isinstance(value, list | tuple | range):
        return [plain(item, key, is_item=True) for item in value]
    if isinstance(value, Mapping):
        return {str(name): plain(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        dtype = np.dtype(value)
        if not dtype.isnative:
            raise InputError(
                f'{key}: "{dtype.str}" is byte-swapped; give "{dtype.name}", and for a file its '
                "byte_order"
            )
        return dtype.name
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        value = plain_array(to_numpy(value), key)
        if key.endswith("sound_speed_map.values") and value.dtype.kind in "iuf":
            return packed_speeds(value, key)
        if value.dtype.kind in "iuf" and value.itemsize <= 8 and np.isfinite(value).all():
            return value.tolist()
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return plain(listed, key, is_item)
    raise TypeError(
        f"{key}: need a real number, text, path, list, array or dict, got {type(value).__name__}"
    )


def is_json(config: str) -> bool:
    """Rather than a file's name. A Windows editor may have put a byte-order mark first."""
    return "\n" in config or config.lstrip("\ufeff \t\r").startswith("{")


def given(**keys: Any) -> dict[str, Any]:
    return {name: value for name, value in keys.items() if value is not None}


def encode(keys: Mapping[str, Any]) -> bytes:
    plain_keys = {str(name): plain(value, name) for name, value in keys.items()}
    return json.dumps(plain_keys, ensure_ascii=False).encode(errors="surrogateescape")
