"""Python's and NumPy's values as the JSON of a config."""

import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError


def plain_array(array: NDArray[Any], key: str) -> NDArray[Any]:
    """A mask is an apodization. A pulse may be complex, or a row or column as loadmat gives it."""
    name = key.rpartition(".")[2]
    if name == "apodization" and array.dtype == bool:
        return array.astype(np.int8)
    if name not in ("pulse", "impulse_response"):
        return array
    if array.ndim == 2 and 1 in array.shape and (array.shape != (1, 2) or array.dtype.kind == "c"):
        array = array.ravel()
    return np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array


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
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        dtype = np.dtype(value)
        if not dtype.isnative:
            raise InputError(
                f'{key}: "{dtype.str}" is byte-swapped; give "{dtype.name}", and for a file its '
                "byte_order"
            )
        return dtype.name
    if isinstance(value, np.ndarray):
        value = plain_array(value, key)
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
