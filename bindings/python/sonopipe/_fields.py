"""Fields and tables, between the library's structs and NumPy."""

import ctypes as c
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import copy_like, copy_to_numpy, to_numpy
from ._errors import InputError
from ._frame import Frame
from ._library import Array, Info, Lent, NamedArray, c_text


def pack(fields: Mapping[str, Any]) -> Any:
    """An array of sono_named_array, which keeps their memory alive."""
    packed: Any = (NamedArray * len(fields))()
    packed.owners = []
    for index, (name, value) in enumerate(fields.items()):
        array = to_numpy(value)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{name}: a field needs real numbers, got {array.dtype}")
        if array.ndim > 3:
            raise InputError(f"{name}: a field has at most 2 axes, and one that counts frames")
        dtype = {"bool": "uint8", "float16": "float32"}.get(array.dtype.name, array.dtype.name)
        array = np.array(array, dtype, order="C")
        packed.owners.append(array)
        packed[index] = NamedArray(
            c_text(name, "a field's name"),
            dtype.encode(),
            None,
            array.ndim,
            array.shape,
            array.ctypes.data,
        )
    return packed


def row_dtype(columns: Sequence[tuple[str, str]]) -> np.dtype[Any]:
    """A row is a C struct of its columns."""
    return np.dtype(list(columns), align=True)


def read_field(field: NamedArray) -> Any:
    array = np.empty(field.shape[: field.rank], field.dtype.decode())
    c.memmove(array.ctypes.data, field.data, array.nbytes)
    return array if field.rank else array[()]


def read_rows(array: Array, info: Info) -> NDArray[Any]:
    """The library gives a table's memory as words of 8 bytes."""
    columns = info.columns[: info.n_columns]
    dtype = row_dtype([(column.name.decode(), column.dtype.decode()) for column in columns])
    array.shape[0] = info.n_rows * info.row_bytes // 8 + 1
    return np.frombuffer(copy_to_numpy(array).data, dtype, info.n_rows)


def copy_frame(lent: Lent, info: Info, like: Any) -> Frame:
    """An array gets the kind and device of `like`."""
    return Frame(
        read_rows(lent.array, info) if info.n_columns else copy_like(like, lent.array),
        lent.sequence,
        lent.timestamp_s,
        lent.level or None,
        fields={field.name.decode(): read_field(field) for field in info.fields[: info.n_fields]},
        n_overflowed=info.n_overflowed,
    )


def dtype_of(description: Mapping[str, Any]) -> np.dtype[Any]:
    """Of a frame's values, or of a table's rows."""
    if "columns" not in description:
        return np.dtype(str(description["dtype"]))
    return row_dtype([(column["name"], column["dtype"]) for column in description["columns"]])
