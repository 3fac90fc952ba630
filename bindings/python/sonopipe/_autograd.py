"""An operator's calls on any library's arrays, and the way from `beamform` to them.

torch.compile traces these functions, so they are plain Python on shapes, names and tuples.
"""

import math
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _arrays, _config
from ._errors import InputError
from ._operator_plans import (
    FIRST_TABLE,
    PARAMETERS,
    POSITIONS,
    Layout,
    Setup,
    Shape,
    empty_result,
    has_whole_grid,
    views_of,
    with_values,
)

Values = dict[int, Any]
"""Arrays by their index among the parameters."""

FRAME_AXES = ("transmit", "channel", "sample")
MOST_KEPT = 4

kept: dict[tuple[Any, ...], Setup] = {}
kept_lock = threading.Lock()


class DtypeError(InputError, TypeError):
    """An array holds the wrong kind of numbers."""


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_jax(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def is_foreign(value: Any) -> bool:
    """Whether it is an array of PyTorch, JAX or CuPy."""
    return is_tensor(value) or is_jax(value) or type(value).__module__ == "cupy"


def is_traced(value: Any) -> bool:
    """Whether a compiler or a transformation stands between the array and its values."""
    if is_tensor(value):
        torch = sys.modules["torch"]
        return bool(
            torch.compiler.is_compiling() or torch._C._functorch.is_functorch_wrapped_tensor(value)
        )
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)


def is_followed(value: Any) -> bool:
    if is_tensor(value) and value.requires_grad:
        return True
    return is_traced(value)


def find_followed(value: Any, key: str) -> str:
    """The key of the first array in a config that needs a gradient or is traced; else empty."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            if not isinstance(item, (float, int, str)) and (
                found := find_followed(item, f"{key}{name}.")
            ):
                return found
        return ""
    if isinstance(value, (list, tuple)):
        for item in value if len(value) < 16 else value[:1]:
            if not isinstance(item, (float, int, str)) and (found := find_followed(item, key)):
                return found
        return ""
    return key[:-1] if is_followed(value) else ""


def array_tables(keys: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """One set of tables as a dict, or a list of such dicts with its `table_index`."""
    tables = keys.get("tables")
    if isinstance(tables, (list, tuple)) and tables and isinstance(tables[0], Mapping):
        index = keys.get("table_index") or 0
        if not 0 <= index < len(tables):
            raise InputError(f"table_index: need 0 to {len(tables) - 1}, got {index}")
        tables = tables[index]
    return tables if isinstance(tables, Mapping) else None


def takes(rf: Any, acquisition: Any, keys: Mapping[str, Any]) -> bool:
    """Whether a call of `beamform` needs an operator, and not a pipeline."""
    if array_tables(keys) is not None:
        return True
    if "torch" not in sys.modules and "jax" not in sys.modules:
        return False
    return is_followed(rf) or bool(find_followed(acquisition, "") or find_followed(keys, ""))


def table_values(tables: Mapping[str, Any]) -> Values:
    values = {}
    for name, table in tables.items():
        if (key := f"tables.{name.lstrip('/')}") not in PARAMETERS:
            raise InputError(
                f"{key}: need transmit_s, receive_s, transmit_weight or receive_weight"
            )
        if table is not None:
            values[PARAMETERS.index(key)] = table
    if (FIRST_TABLE in values) != (FIRST_TABLE + 1 in values):
        raise InputError("tables: need both transmit_s and receive_s")
    return values


def split(acquisition: Any, keys: Mapping[str, Any]) -> tuple[dict[str, Any], Values]:
    """Takes out the values that each call reads anew: tensors, tracers, and tables as arrays."""
    if not isinstance(acquisition, Mapping):
        raise TypeError(f"acquisition: need a dict, got {type(acquisition).__name__}")
    fixed = {name: value for name, value in keys.items() if value is not None}
    rest = fixed["acquisition"] = {name: v for name, v in acquisition.items() if v is not None}
    probe = {}
    if isinstance(rest.get("probe"), Mapping):
        probe = rest["probe"] = dict(rest["probe"])
    values = {}
    for which in range(FIRST_TABLE):
        holder, name = probe if which >= POSITIONS else rest, PARAMETERS[which].split(".")[-1]
        if is_tensor(holder.get(name)) or is_traced(holder.get(name)):
            values[which] = holder.pop(name)
    if (tables := array_tables(keys)) is not None:
        values.update(table_values(tables))
        fixed = {name: v for name, v in fixed.items() if name not in ("tables", "table_index")}
        if FIRST_TABLE in values and not has_whole_grid(fixed):
            raise InputError(
                "grid: missing (the pixels that the tables were made for, with both x_m and z_m)"
            )
    if key := find_followed(fixed, ""):
        raise InputError(f"{key}: need plain numbers; gradients reach only {', '.join(PARAMETERS)}")
    return fixed, values


def read_value(value: Any) -> Any:
    """As NumPy's, or None if only a compiled program will know it."""
    if is_tensor(value):
        is_unknown = is_traced(value) or value.is_meta
        return None if is_unknown else value.detach().cpu().double().numpy()
    value = sys.modules["jax"].lax.stop_gradient(value)
    return None if is_traced(value) else np.asarray(value)


def read_geometry(
    fixed: Mapping[str, Any], values: Values
) -> tuple[dict[str, Any], dict[int, Shape]]:
    """The keys with the values that can be read now, and the shapes of the others."""
    found = {which: read_value(value) for which, value in values.items() if which < FIRST_TABLE}
    known = {which: value for which, value in found.items() if value is not None}
    return with_values(fixed, known), {i: tuple(values[i].shape) for i in found if i not in known}


def find_setup(
    fixed: Mapping[str, Any], values: Values, device: str | None, n_threads: int | None
) -> Setup:
    """Calls that differ only in their values share a setup, unless its grid follows those."""
    shapes = {which: tuple(value.shape) for which, value in values.items() if which < FIRST_TABLE}
    text = _config.encode(fixed if has_whole_grid(fixed) else read_geometry(fixed, values)[0])
    key = text, tuple(sorted(shapes.items())), device, n_threads, os.getcwd(), os.getpid()
    with kept_lock:
        setup = kept.pop(key, None)
    if setup is None:
        keys, unknown = read_geometry(fixed, values)
        setup = Setup(keys, device, n_threads, unknown, {})
    if not fixed.get("tables") and not fixed.get("sound_speed_map"):  # Files may change.
        with kept_lock:
            kept[key] = setup
            while len(kept) > MOST_KEPT:
                del kept[next(iter(kept))]
    return setup


def cast(array: Any, dtype: str) -> Any:
    if _arrays.dtype_name(array) == dtype:
        return array
    if is_tensor(array):
        return array.to(getattr(sys.modules["torch"], dtype))
    return array.astype(dtype)


def as_array(value: Any, key: str) -> Any:
    if is_foreign(value):
        return value
    if not hasattr(value, "__array__") and key in ("rf", "pixels"):
        raise TypeError(
            f"{key}: need a NumPy, CuPy, PyTorch or JAX array, got {type(value).__name__}"
        )
    array = np.asarray(value)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def checked_values(layout: Layout, values: Values) -> Values:
    """Each in a shape and dtype that the library takes."""
    checked = {}
    for which in range(len(PARAMETERS)):
        if which not in values:
            continue
        key, want = PARAMETERS[which], layout.parameter_shapes[which]
        value = as_array(values[which], key)
        dtype, shape = _arrays.dtype_name(value), tuple(value.shape)
        if layout.refusals[which]:
            raise InputError(f"{key}: cannot vary here: {layout.refusals[which]}")
        if "float" not in dtype and "int" not in dtype:
            raise DtypeError(f"{key}: need real numbers, got {dtype}")
        if which < FIRST_TABLE and which != POSITIONS and math.prod(shape) in (1, want[0]):
            value = value.reshape(-1)
        elif shape != want:
            raise InputError(f"{key}: need the shape {list(want)}, got {list(shape)}")
        checked[which] = value if dtype == "float64" else cast(value, "float32")
    return checked


def as_frames(layout: Layout, array: Any, is_adjoint: bool) -> tuple[Any, Shape]:
    """The array with one axis of frames in front, and the axes that it had there."""
    key = "pixels" if is_adjoint else "rf"
    array = as_array(array, key)
    (want, own), shape, dtype = (
        layout.result(not is_adjoint),
        tuple(array.shape),
        _arrays.dtype_name(array),
    )
    is_complex, wants_complex = "complex" in dtype, "complex" in own
    kind = "complex" if wants_complex else "real"
    if not is_complex and "float" not in dtype and (is_adjoint or "int" not in dtype):
        raise DtypeError(f"{key}: need {own} or another {kind} dtype, got {dtype}")
    if is_complex != wants_complex and not (is_adjoint and wants_complex):
        has = "a" if wants_complex else "no"
        cause = "" if is_adjoint else f", since the acquisition has {has} demodulation_frequency_hz"
        raise DtypeError(f"{key}: need {kind} values{cause}; got {dtype}")
    n_omitted = 0 if is_adjoint else max(len(want) - len(shape), 0)
    if ((1,) * n_omitted + shape)[-len(want) :] != want:
        raise InputError(
            f"{key}: need the shape {list(want)}, and perhaps frames in front, got {list(shape)}"
        )
    leading = shape[: max(len(shape) - len(want), 0)]
    array = cast(array, own if is_adjoint else _arrays.WIDER.get(dtype, dtype))
    return array.reshape((math.prod(leading), *want)), leading


def multiply(layout: Layout, array: Any, values: Values, is_adjoint: bool) -> Any:
    """The product of the operator, or its adjoint, with any number of frames."""
    frames, leading = as_frames(layout, array, is_adjoint)
    values = checked_values(layout, values) if values else values
    which, operands = tuple(values), [frames, *values.values()]
    if any(is_tensor(operand) for operand in operands):
        from . import _autograd_torch

        result = _autograd_torch.multiply(layout, which, is_adjoint, operands)
    elif any(is_jax(operand) for operand in operands):
        from . import _autograd_jax

        result = _autograd_jax.multiply(Setup.living[layout.name], which, is_adjoint, operands)
    else:
        result = empty_result(frames, layout, is_adjoint)
        operands = [
            a if isinstance(a, np.ndarray) else a.astype(a.dtype, "C", copy=False) for a in operands
        ]
        if len(frames):
            Setup.living[layout.name].multiply(
                _arrays.view_of(result, "out"),
                _arrays.view_of(operands[0], "rf"),
                views_of(which, operands[1:]),
                is_adjoint,
            )
    return result.reshape((*leading, *layout.result(is_adjoint)[0]))


def in_frame_order(rf: Any, axes: Sequence[str]) -> Any:
    """From the axes as a `push` source names them, to [frame, transmit, channel, sample]."""
    names = ["channel" if name == "position" else name for name in axes]
    if rf.ndim == len(names) + 1 and "frame" not in names:
        names = ["frame", *names]
    counting = [name for name in ("frame", *names) if name not in (*FRAME_AXES, "iq")]
    is_known = all(name in ("frame", "repeat", "wavelength") for name in counting)
    if (
        rf.ndim != len(names)
        or len(set(names)) < len(names)
        or "sample" not in names
        or not is_known
    ):
        raise InputError(
            f"axes: need a name for each of the array's {rf.ndim} axes, such as transmit, "
            f"channel and sample; got {list(axes)}"
        )
    first = [i for i, name in enumerate(names) if name == "frame"]
    first += [i for i, name in enumerate(names) if name in ("repeat", "wavelength")]
    order = first + [names.index(name) for name in (*FRAME_AXES, "iq") if name in names]
    shape = [math.prod([rf.shape[i] for i in first])] if first else []
    shape += [rf.shape[names.index(name)] if name in names else 1 for name in FRAME_AXES]
    rf = rf.permute(order) if is_tensor(rf) else rf.transpose(order)
    if "iq" in names:
        if rf.shape[-1] != 2:
            raise InputError(f'axes: "iq" needs a length of 2, got {rf.shape[-1]}')
        rf = cast(rf[..., 0], "float32") + 1j * cast(rf[..., 1], "float32")
    return rf.reshape(shape)


def count_values(value: Any) -> int:
    if isinstance(value, (list, tuple)):
        return len(value) * count_values(value[0]) if value else 0
    return int(math.prod(getattr(value, "shape", ())))


def check_flashes(shape: Shape, acquisition: Mapping[str, Any]) -> None:
    """As a source does, it refuses to sum photoacoustic records that nothing tells apart."""
    transmits = acquisition.get("transmits")
    if (
        len(shape) > 2
        and shape[-3] > 1
        and isinstance(transmits, Mapping)
        and str(transmits.get("type")).lower() == "none"
        and count_values(acquisition.get("t0_s")) <= 1
        and count_values(acquisition.get("channel_elements")) <= shape[-2]
    ):
        raise InputError(
            f"axes: missing (the array has {shape[-3]} photoacoustic records in a row); name that "
            'axis "frame" or "wavelength" for an image of each, or "transmit" for one image of '
            'them all, as in "axes": ["frame", "channel", "sample"]'
        )


def rebuilt(constant: Any) -> Any:
    """PyTorch 2.11 cannot compare a tuple that it took as a constant, so this traces a copy."""
    if isinstance(constant, tuple):
        return tuple([rebuilt(item) for item in constant])
    return constant


def beamform(
    rf: Any,
    acquisition: Any,
    keys: Mapping[str, Any],
    axes: Sequence[str] | None,
    device: str | None,
    n_threads: int | None,
) -> Any:
    """`sonopipe.beamform` of an array, by an operator."""
    rf = as_array(rf, "rf")
    rf = rf if axes is None else in_frame_order(rf, axes)
    if not 1 <= rf.ndim <= 4 or 0 in rf.shape[-3:]:
        raise InputError(
            "rf: need [transmit, channel, sample], and perhaps frames in front, "
            f"got {list(rf.shape)}"
        )
    fixed, values = split(acquisition, keys)
    if axes is None and FIRST_TABLE not in values:  # Tables have a row for each transmit.
        check_flashes(tuple(rf.shape), acquisition)
    fixed = {"precision": "auto", **fixed, "shape": [int(n) for n in rf.shape[-3:]]}
    if (
        any(is_tensor(a) for a in (rf, *values.values()))
        and sys.modules["torch"].compiler.is_compiling()
    ):
        from . import _autograd_compile

        shapes = [[i, [int(n) for n in v.shape]] for i, v in values.items() if i < FIRST_TABLE]
        layout = Layout(*rebuilt(_autograd_compile.layout_of(fixed, shapes, device, n_threads)))
        return multiply(layout, rf, values, False)
    setup = find_setup(fixed, values, device, n_threads)
    return multiply(setup.layout, rf, values, False)
