"""What a `python` stage's results are: their description, and the arrays that fit it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _arrays
from ._errors import InputError
from ._fields import dtype_of

# The members of a description that say what the values mean.
MEANING = ["unit", "range_db", "of_power", "flow_range_db", "nyquist_m_per_s"]


def as_table(columns: Mapping[str, Any]) -> NDArray[Any]:
    arrays = {name: _arrays.to_numpy(column) for name, column in columns.items()}
    if len({array.shape for array in arrays.values()}) != 1:
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
        raise InputError(f"function: a table needs columns of one length, got {shapes or 'none'}")
    table = np.empty(next(iter(arrays.values())).size, [(n, a.dtype) for n, a in arrays.items()])
    for name, array in arrays.items():
        table[name] = array.reshape(-1)
    return table


def normalised(result: Any) -> Any:
    """An array of some library; a table is a structured array of NumPy."""
    if hasattr(result, "to_records"):  # a DataFrame
        return np.asarray(result.to_records(index=False))
    if isinstance(result, Mapping):
        return as_table(result)
    if hasattr(result, "detach"):
        return _arrays.converted(result.detach())
    if _arrays.namespace_of(result) in (None, np):
        array = np.asarray(result)
        if not array.dtype.names and array.dtype.kind not in "biufc":
            raise InputError(
                f"function: it must return an array, a table or None, not {type(result).__name__}"
            )
        return array.reshape(-1) if array.dtype.names else array
    return result


def column_dtype(dtype: np.dtype[Any]) -> str:
    return {"bool": "uint8", "float16": "float32"}.get(dtype.name, dtype.name)


class Summary(NamedTuple):
    """Of a function's first result."""

    dtype: str
    shape: list[int]
    columns: list[dict[str, str]]
    has_negative: bool = False
    has_positive: bool = False

    @classmethod
    def of(cls, result: Any) -> "Summary":
        if isinstance(result, np.ndarray) and result.dtype.names:
            names = result.dtype.names
            columns = [{"name": name, "dtype": column_dtype(result.dtype[name])} for name in names]
            return cls("table", [], columns)
        dtype, shape = _arrays.dtype_name(result), list(result.shape)
        if 0 in shape:
            raise InputError(
                f"function: it returned an empty array {shape}; return None for no frame, or a "
                "table for rows whose number varies"
            )
        dtype = "int16" if dtype == "bool" else _arrays.WIDER.get(dtype, dtype)
        if dtype.startswith("complex"):
            return cls(dtype, shape, [])
        return cls(dtype, shape, [], bool((result < 0).any()), bool((result > 0).any()))


def is_complete(stated: Mapping[str, Any]) -> bool:
    """Whether the stage's `output` leaves nothing for a result to show."""
    return "columns" in stated or {"dtype", "shape"} <= set(stated)


def grid_axes(grid: Mapping[str, Any]) -> dict[str, int]:
    if "points_m" in grid:
        return {"point": len(grid["points_m"])}
    keys = ["r_m", "angle_rad"] if "r_m" in grid else ["z_m", "y_m", "x_m"]
    lengths = {key.partition("_")[0]: round(grid[key][2]) for key in keys if key in grid}
    return {name: n for name, n in lengths.items() if name != "y" or n > 1}


def choose_quantity(first: Summary, about: Mapping[str, Any]) -> str:
    """The input's, unless the values show that they are something else."""
    quantity = str(about["quantity"])
    if first.dtype.startswith("complex"):
        return "signal"
    if about["dtype"].startswith("complex"):
        return ("signal" if first.has_positive else "value") if first.has_negative else "magnitude"
    if quantity == "decibels":
        return "value" if first.has_positive else quantity
    if quantity in ("magnitude", "power"):
        return "value" if first.has_negative else quantity
    return quantity


def describe_array(
    first: Summary, about: Mapping[str, Any], stated: Mapping[str, Any]
) -> dict[str, Any]:
    """The input's grid or acquisition is kept only if the shape shows that it still holds."""
    shape, is_alike = first.shape, first.shape == about["shape"] and "columns" not in about
    grid = stated.get("grid", about.get("grid"))
    pixels = grid_axes(grid) if grid else {}
    is_image = bool(pixels) and shape[-len(pixels) :] == list(pixels.values())
    if stated.get("grid") and not is_image:
        raise InputError(
            f"output: its grid has {list(pixels.values())} pixels, but the result is {shape}"
        )
    is_channels = "acquisition" in about and not is_image and (is_alike or "acquisition" in stated)
    changes: dict[str, Any] = {"dtype": first.dtype, "shape": shape}
    if is_image:
        changes["dtype"] = "complex64" if first.dtype.startswith("complex") else "float32"
    if not is_alike:
        own = len(shape) - len(pixels) * is_image
        keeps_names = len(shape) == len(about["axes"]) and "columns" not in about
        keeps_names &= is_channels or "acquisition" not in about
        names = about["axes"][:own] if keeps_names else [f"axis_{i}" for i in range(own)]
        changes |= {"axes": names + list(pixels) * is_image, "coordinates": None}
        changes |= {"columns": None, "row_bytes": None}
    changes |= {} if is_image else {"grid": None}
    changes |= {} if is_channels else {"acquisition": None}
    quantity = choose_quantity(first, about)
    is_plain_kind = quantity in ("signal", "magnitude", "decibels")
    if not is_alike and not (is_image and (is_plain_kind or len(shape) == len(pixels))):
        quantity = "signal" if is_channels or first.dtype.startswith("complex") else "value"
    if quantity not in ("signal", "value") and changes["dtype"] == "float64":
        changes["dtype"] = "float32"
    if quantity != about["quantity"]:
        changes |= {"quantity": quantity} | dict.fromkeys(MEANING)
    if (changes.get("axes") or about["axes"])[:1] == ["ensemble"] and quantity != "signal":
        changes["axes"] = ["time", *(changes.get("axes") or about["axes"])[1:]]
    return changes


def describe_table(columns: list[Any], about: Mapping[str, Any], max_rows: int) -> dict[str, Any]:
    units = {"_m": "m", "_s": "s", "_m_per_s": "m/s", "_hz": "Hz", "_rad": "rad"}

    def with_unit(column: Mapping[str, Any]) -> Mapping[str, Any]:
        endings = [ending for ending in units if str(column.get("name")).endswith(ending)]
        return {"unit": units[max(endings, key=len)], **column} if endings else column

    return dict.fromkeys([*MEANING, "grid", "acquisition", "coordinates", "row_bytes"]) | {
        "dtype": "table",
        "quantity": "table",
        "shape": about["shape"] if "columns" in about else [max_rows],
        "axes": ["row"],
        "columns": [with_unit(column) for column in columns],
    }


def describe(
    first: Summary | None, about: Mapping[str, Any], stated: Mapping[str, Any], max_rows: int
) -> dict[str, Any]:
    """The members in which the output's description differs from the input's, `about`."""
    stated = dict(stated)
    if not isinstance(stated.get("grid") or {}, dict):
        raise InputError(f"output.grid: need an object, got {stated['grid']}")
    if columns := stated.pop("columns", None) or (first and first.columns):
        changes = describe_table(columns, about, max_rows)
    elif first:
        changes = describe_array(first, about, stated)
    elif "shape" in stated or "dtype" in stated:
        dtype, shape = (stated.get(key, about[key]) for key in ("dtype", "shape"))
        changes = describe_array(Summary(dtype, shape, []), about, stated)
    else:
        changes = {}
    # A grid replaces the input's whole, where the library would merge the two.
    if stated.get("grid") and about.get("grid"):
        stated["grid"] = dict.fromkeys(about["grid"]) | stated["grid"]
    return {key: value for key, value in (changes | stated).items() if value != about.get(key)}


def conformed(result: Any, output: Mapping[str, Any], is_learnt: bool) -> Any:
    """The result in the output's dtype. It must have the output's shape, or its columns."""
    want, names = dtype_of(output), getattr(result.dtype, "names", None)
    source = "its first result" if is_learnt else "its output"
    cure = "" if is_learnt else '; state what it returns in the key "output"'
    if want.names or names:
        if set(want.names or ()) != set(names or ()):
            texts = [f"columns {list(n)}" if n else "an array" for n in (names, want.names)]
            raise InputError(f"function: it returned {texts[0]}, but {source} has {texts[1]}{cure}")
        table = np.zeros(len(result), want)
        for name in names or ():
            with np.errstate(invalid="ignore"):
                table[name] = result[name]
            if want[name].kind in "iu" and not np.array_equal(table[name], result[name]):
                raise InputError(f'function: column "{name}" is {want[name]}, as in {source}')
        return table
    name = _arrays.dtype_name(result)
    is_narrowed = ("complex" in name and want.kind != "c") or ("float" in name and want.kind == "i")
    if list(result.shape) != output["shape"] or is_narrowed:
        raise InputError(
            f"function: it returned {name} {list(result.shape)}, but {source} is "
            f"{want} {output['shape']}{cure}"
        )
    cast = _arrays.cast(result, want.name)
    if want.kind == "i" and name != want.name and not bool((cast == result).all()):
        raise InputError(f"function: it returned {name} values that {source}, {want}, cannot hold")
    return cast
