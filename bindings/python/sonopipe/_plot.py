"""One frame of a Recording on Matplotlib's axes."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from ._errors import InputError

if TYPE_CHECKING:
    from ._recording import Recording

DECIBEL_FACTORS = {"signal": 20, "magnitude": 20, "power": 10}
DEFAULT_RANGES_DB = {"signal": 60, "magnitude": 60, "power": 30}


class Layer(NamedTuple):
    values: NDArray[Any]
    label: str
    style: dict[str, Any]


def with_defaults(keys: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    return defaults | keys


def index_in(name: str, index: int, length: int) -> int:
    if not -length <= index < length:
        raise InputError(f"{name}: need an index below {length}, got {index}")
    return index


def name_index(recording: "Recording", axis: str, index: int) -> str:
    values, unit = recording.coordinates.get(axis), recording.unit_of(axis)
    if values is None or values.dtype.kind == "U":
        return f"{axis} {index if values is None else values[index]}"
    value, unit = (1e3 * values[index], "mm") if unit == "m" else (values[index], unit)
    return f"{axis} = {value:.4g} {unit}".rstrip()


def select(
    recording: "Recording", frame: int, keys: dict[str, Any]
) -> tuple[NDArray[Any], list[str], str]:
    """At most two axes of one frame, after an overlay's planes, with their names and a title.

    It takes the indices along the other axes out of `keys`.
    """
    values, axes = recording.data[index_in("frame", frame, len(recording.data))], recording.axes
    if axes[-1:] == ["iq"]:
        values, axes = values[..., 0] + 1j * values[..., 1], axes[:-1]
    lengths = dict(zip(axes, values.shape, strict=True))
    picked = {name: index_in(name, keys.pop(name), lengths[name]) for name in axes if name in keys}
    is_overlay = recording.quantity.endswith("_overlay")
    left = [name for name in axes if name not in picked and not (is_overlay and name == "plane")]
    if left[-3:] == ["z", "y", "x"]:
        thin = next((name for name in "zx" if lengths[name] == 1), "y")
        size = values if is_overlay or recording.quantity == "decibels" else np.abs(values)
        brightest = np.unravel_index(np.nan_to_num(size, nan=-np.inf).argmax(), values.shape)
        picked[thin] = int(brightest[axes.index(thin)])
        left.remove(thin)
    picked |= dict.fromkeys(left[: -1 if "point" in left else -2], 0)
    at = tuple(picked.get(name, slice(None)) for name in axes)
    title = ", ".join(
        name_index(recording, name, i) for name, i in picked.items() if lengths[name] > 1
    )
    return values[at], [name for name in left if name not in picked], title


def signed(values: NDArray[Any], label: str, limit: float | None = None) -> Layer:
    limit = limit or float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1
    return Layer(values, label, {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit})


def in_decibels(values: NDArray[Any], range_db: float, cmap: str) -> Layer:
    return Layer(values, "dB", {"cmap": cmap, "vmin": -range_db, "vmax": 0})


def choose_layers(
    recording: "Recording", values: NDArray[Any], rank: int, range_db: float | None
) -> list[Layer]:
    about, quantity = recording.description, recording.quantity
    label = f"{quantity} ({recording.unit})" if recording.unit else quantity
    nyquist = about.get("nyquist_m_per_s")
    if values.ndim > rank:
        flow = in_decibels(values[1], about.get("flow_range_db", 0), "hot")
        b_mode = in_decibels(values[0], range_db or about["range_db"], "gray")
        return [b_mode, signed(values[1], "velocity (m/s)", nyquist) if nyquist else flow]
    if quantity == "decibels":
        cmap = "hot" if about.get("of_power") else "gray"
        return [in_decibels(values, range_db or about.get("range_db") or 60, cmap)]
    is_signed = values.dtype.kind != "c" and bool((values < 0).any())
    if quantity in DECIBEL_FACTORS and not (is_signed and range_db is None):
        range_db = range_db or DEFAULT_RANGES_DB[quantity]
        size = np.abs(values.astype(np.complex128))
        ratio = size / (size[np.isfinite(size)].max(initial=0) or 1)
        floor = 10 ** (-range_db / DECIBEL_FACTORS[quantity])
        decibels = DECIBEL_FACTORS[quantity] * np.log10(np.maximum(ratio, floor))
        return [in_decibels(decibels, range_db, "hot" if quantity == "power" else "gray")]
    if is_signed or nyquist:
        return [signed(values, label, nyquist)]
    return [Layer(np.abs(values) if values.dtype.kind == "c" else values, label, {})]


def positions_of(recording: "Recording", axis: str, length: int) -> tuple[NDArray[Any], str]:
    """With the axis's label."""
    values, unit = recording.coordinates.get(axis), recording.unit_of(axis)
    if values is None or values.dtype.kind not in "fiu":
        return np.arange(length), axis
    if unit == "m":
        return 1e3 * values, f"{axis} (mm)"
    return values, f"{axis} ({unit})" if unit else axis


def edges_of(centres: NDArray[Any]) -> NDArray[Any]:
    """Of the cells round these coordinates."""
    if len(centres) == 1:
        return np.asarray(centres[0] + np.array([-0.5, 0.5]) * (abs(centres[0]) * 1e-3 or 1e-3))
    steps = np.diff(centres)
    return np.concatenate([centres - np.append(steps[0], steps) / 2, [centres[-1] + steps[-1] / 2]])


def label_depth_plane(ax: Axes) -> None:
    ax.set(xlabel="x (mm)", ylabel="z (mm)", aspect="equal")
    ax.yaxis.set_inverted(True)


def draw_layer(ax: Axes, recording: "Recording", layer: Layer, axes: list[str]) -> Any:
    values, _, style = layer
    if axes == ["point"]:
        label_depth_plane(ax)
        return ax.scatter(
            1e3 * recording.x_m, 1e3 * recording.z_m, c=values, **with_defaults(style, s=6)
        )
    if recording.grid and axes == ["r", "angle"]:
        label_depth_plane(ax)
        r_m, angle_rad = edges_of(recording.r_m), edges_of(recording.angle_rad)
        apex_m = recording.grid.get("apex_m", (0, 0, 0))
        x_m = apex_m[0] + np.outer(r_m, np.sin(angle_rad))
        z_m = apex_m[2] + np.outer(r_m, np.cos(angle_rad))
        return ax.pcolormesh(1e3 * x_m, 1e3 * z_m, values, **style)
    if axes == ["channel", "sample"]:
        values, axes = values.T, axes[::-1]
    rows, y_label = positions_of(recording, axes[0], values.shape[0])
    columns, x_label = positions_of(recording, axes[1], values.shape[1])
    ax.set(xlabel=x_label, ylabel=y_label)
    across, down = edges_of(columns), edges_of(rows)
    is_to_scale = x_label.endswith("(mm)") and y_label.endswith("(mm)") and min(values.shape) > 1
    layout = {
        "extent": (across[0], across[-1], down[-1], down[0]),
        "origin": "upper",
        "aspect": "equal" if is_to_scale else "auto",
    }
    return ax.imshow(values, **with_defaults(style, **layout))


def draw_rows(ax: Axes, recording: "Recording", frame: int | None, keys: dict[str, Any]) -> None:
    rows, names = recording.data, recording.data.dtype.names or ()
    if frame is not None and recording.n_rows is not None:
        ends = np.cumsum(recording.n_rows, dtype=int)
        rows = np.split(rows, ends[:-1])[index_in("frame", frame, len(ends))]
    if "x_m" in names and "z_m" in names:
        ax.scatter(1e3 * rows["x_m"], 1e3 * rows["z_m"], **with_defaults(keys, s=2))
        label_depth_plane(ax)
        return
    for name in names:
        ax.plot(rows[name], **with_defaults(keys, label=name))
    ax.set(xlabel="row")
    ax.legend()


def draw(
    recording: "Recording",
    frame: int | None,
    ax: Axes | None,
    range_db: float | None,
    colorbar: bool,
    keys: dict[str, Any],
) -> Axes:
    if range_db is not None and not range_db > 0:
        raise InputError(f"range_db: need more than 0, got {range_db}")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    if recording.n_rows is not None:
        draw_rows(ax, recording, frame, keys)
        return ax
    values, axes, title = select(recording, frame or 0, keys)
    if title:
        ax.set_title(title)
    if not values.ndim:  # one number for each frame
        values, axes = recording.data.reshape(len(recording.data), -1)[:, 0], ["frame"]
    *below, top = choose_layers(recording, values, len(axes), range_db)
    if len(axes) == 1 and axes != ["point"]:
        positions, label = positions_of(recording, axes[0], len(top.values))
        ax.plot(positions, top.values, **keys)
        ax.set(xlabel=label, ylabel=top.label)
        return ax
    for layer in below:
        draw_layer(ax, recording, layer, axes)
    own = {} if "norm" in keys else top.style
    drawn = draw_layer(ax, recording, top._replace(style=own | keys), axes)
    if colorbar:
        ax.figure.colorbar(drawn, ax=ax, label=top.label)
    return ax
