"""Frames in memory, with all that is known of them."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._config import given
from ._fields import dtype_of
from ._frame import Frame
from ._pipeline import Pipeline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID_UNITS = {"x": "m", "y": "m", "z": "m", "r": "m", "angle": "rad"}
IMPLIED_UNITS = {"decibels": "dB", "velocity": "m/s"}
NO_DATA = np.empty(0)


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """Frames with their metadata, from `read` or `beamform`.

    `abs` and NumPy's functions take it in place of its `data`, and a notebook draws it.

    ```python
    scan = sonopipe.Recording.from_array(rf, acquisition)  # or: sonopipe.read("scan.mat")
    result = sonopipe.beamform(scan)  # on the default grid
    _, z, x = np.unravel_index(np.abs(result).argmax(), result.data.shape)
    print(result.axes, round(1e3 * result.z_m[z]), result.to_xarray().dims)
    # ['z', 'x'] 20 ('frame', 'z', 'x')
    print(result.plot().get_ylabel())
    # z (mm)
    ```
    """

    data: NDArray[Any]
    """[frame, *axes]; for tables, the rows of every frame in one structured array."""
    axes: list[str]
    """The names of the axes after the first."""
    sequence: NDArray[np.uint64]
    """Each frame's number."""
    timestamp_s: NDArray[np.float64]
    """Each frame's time."""
    level: NDArray[np.float64] | None
    """What each frame's 0 dB stands for, if they are in decibels."""
    acquisition: dict[str, Any] | None
    """How the frames were taken, if they are channel data."""
    grid: dict[str, Any] | None
    """The pixels, if the frames are images."""
    description: dict[str, Any] = field(default_factory=dict)
    """All that `Pipeline.describe` says of the frames, such as their `quantity`."""
    fields: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Each declared field, such as "pose", as [frame, ...]."""
    n_rows: NDArray[np.uint64] | None = None
    """The number of rows in each frame, if they are tables."""
    n_overflowed: NDArray[np.uint64] | None = None
    """Each table's further rows, which did not fit."""

    @staticmethod
    def from_array(
        frames: Any,
        acquisition: Mapping[str, Any] | None = None,
        grid: Mapping[str, Any] | None = None,
        *,
        axes: Sequence[str] | None = None,
        quantity: str | None = None,
        **fields: Any,
    ) -> "Recording":
        """A copy of channel data as `beamform` takes it or, with a `grid`, of images.

        The other keywords are `timestamp_s` and fields, as `Pipeline.process` takes them.
        """
        keys = given(acquisition=acquisition, grid=grid, axes=axes, quantity=quantity)
        with Pipeline({"stages": [{"name": "rf", "type": "push", **keys}]}, device="cpu") as source:
            pushed = source.push(frames, **fields)
            return collect(pushed, source.describe())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.data, dtype) if copy else np.asarray(self.data, dtype)

    def __abs__(self) -> NDArray[Any]:
        return abs(self.data)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `data`."""
        return self.data.shape

    def __repr__(self) -> str:
        if self.n_rows is not None:
            columns = ", ".join(self.data.dtype.names or ())
            return f"<Recording: {len(self.n_rows)} tables with {len(self.data)} rows of {columns}>"
        names = ["frame", *self.axes]
        shape = ", ".join(f"{name} {n}" for name, n in zip(names, self.data.shape, strict=False))
        spans = "".join(
            f", {name} {values[0]:.4g} to {values[-1]:.4g} {self.unit_of(name)}".rstrip()
            for name, values in self.coordinates.items()
            if values.dtype.kind == "f"
        )
        return f"<Recording: {self.quantity}, {self.data.dtype} [{shape}]{spans}>"

    @property
    def quantity(self) -> str:
        """What the values are, such as "signal", "decibels" or "velocity"."""
        return str(self.description.get("quantity", "signal"))

    @property
    def unit(self) -> str:
        """The unit of the values; empty if they are in the scanner's own."""
        return str(self.description.get("unit", IMPLIED_UNITS.get(self.quantity, "")))

    @property
    def coordinates(self) -> dict[str, NDArray[Any]]:
        """The coordinates of each of the `axes` that has them, by its name."""
        found = {}
        stated = self.description.get("coordinates", {})
        for name, length in zip(self.axes, self.data.shape[1:], strict=False):
            if axis := (self.grid or {}).get(f"{name}_{GRID_UNITS.get(name)}"):
                found[name] = np.linspace(axis[0], axis[1], length)
            elif "values" in stated.get(name, {}):
                found[name] = np.array(stated[name]["values"])
            elif name in stated:
                found[name] = np.linspace(stated[name]["first"], stated[name]["last"], length)
        return found

    def unit_of(self, axis: str) -> str:
        """The unit of an axis's coordinates."""
        stated = self.description.get("coordinates", {}).get(axis)
        return str(stated.get("unit", "") if stated else GRID_UNITS.get(axis, ""))

    def _grid_axis(self, key: str) -> NDArray[np.float64]:
        if not self.grid or key not in self.grid:
            holder = "its grid has none" if self.grid else "it holds no images"
            raise AttributeError(f"the Recording has no {key}, since {holder}")
        first, last, count = self.grid[key]
        return np.linspace(first, last, round(count))

    def _position(self, name: str) -> NDArray[np.float64]:
        grid, index = self.grid or {}, "xyz".index(name)
        if f"{name}_m" in (self.data.dtype.names or ()):
            return np.asarray(self.data[f"{name}_m"], np.float64)
        if "points_m" in grid:
            return np.array(grid["points_m"], np.float64)[:, index]
        if "r_m" in grid:
            directions = np.sin(self.angle_rad), 0 * self.angle_rad, np.cos(self.angle_rad)
            apex_m: float = grid.get("apex_m", (0, 0, 0))[index]
            return np.asarray(apex_m + np.outer(self.r_m, directions[index]))
        return (
            np.zeros(1)
            if grid and name == "y" and "y_m" not in grid
            else self._grid_axis(f"{name}_m")
        )

    @property
    def x_m(self) -> NDArray[np.float64]:
        """The x of each column, point or table row, or of each of a sector's [r, angle]."""
        return self._position("x")

    @property
    def y_m(self) -> NDArray[np.float64]:
        """The same in elevation."""
        return self._position("y")

    @property
    def z_m(self) -> NDArray[np.float64]:
        """The same in depth."""
        return self._position("z")

    @property
    def r_m(self) -> NDArray[np.float64]:
        """The distance of a sector's rows from its apex."""
        return self._grid_axis("r_m")

    @property
    def angle_rad(self) -> NDArray[np.float64]:
        """The angle of a sector's columns, from +z towards +x."""
        return self._grid_axis("angle_rad")

    def plot(
        self,
        frame: int | None = None,
        *,
        ax: "Axes | None" = None,
        range_db: float | None = None,
        colorbar: bool = True,
        **keys: Any,
    ) -> "Axes":
        """Draws a frame with Matplotlib, by default the first, and returns the `Axes`.

        Lengths are in millimetres. Echoes and powers are shown in decibels below the brightest
        pixel, over `range_db`. A keyword that names an axis picks an index along it, as in `view=2`
        or `y=10`; the default is 0, or in a volume the plane of the brightest voxel. Other
        keywords, such as `cmap`, go to Matplotlib. Tables show the positions in all their frames.
        """
        from . import _plot

        return _plot.draw(self, frame, ax, range_db, colorbar, keys)

    def _repr_png_(self) -> bytes | None:
        """A notebook shows this, if Matplotlib is installed."""
        if not find_spec("matplotlib") or not self.data.size:
            return None
        from matplotlib.figure import Figure

        figure, picture = Figure(figsize=(5.5, 4.5), layout="constrained"), io.BytesIO()
        self.plot(ax=figure.add_subplot())
        figure.savefig(picture, format="png", dpi=100, bbox_inches="tight")
        return picture.getvalue()

    def _frame_coordinates(self) -> dict[str, Any]:
        stamps = given(sequence=self.sequence, timestamp_s=self.timestamp_s, level=self.level)
        flat = {name: values for name, values in self.fields.items() if values.ndim == 1}
        return stamps | flat

    def _to_dataset(self, n_rows: NDArray[np.uint64], attributes: dict[str, Any]) -> Any:
        import xarray

        units = {c["name"]: given(units=c.get("unit")) for c in self.description.get("columns", [])}
        names = self.data.dtype.names or ()
        stamps = {"frame": np.arange(len(n_rows))} | self._frame_coordinates()
        return xarray.Dataset(
            {name: ("row", self.data[name], units.get(name)) for name in names},
            {
                name: ("row", np.repeat(values, n_rows.astype(int)))
                for name, values in stamps.items()
                if name not in names
            },
            attributes,
        )

    def to_xarray(self) -> Any:
        """An `xarray.DataArray` that shares the data; for tables, a `Dataset` of their columns.

        A grid's axis has its coordinates under both names, such as `x` and `x_m`.
        """
        import xarray

        attributes = given(quantity=self.quantity, units=self.unit or None)
        attributes |= given(acquisition=self.acquisition and json.dumps(self.acquisition))
        if self.n_rows is not None:
            return self._to_dataset(self.n_rows, attributes)
        coords: dict[str, Any] = {
            name: ("frame", values) for name, values in self._frame_coordinates().items()
        }
        for name, values in self.coordinates.items():
            coords[name] = name, values, given(units=self.unit_of(name) or None)
            if self.grid and name in GRID_UNITS:
                coords[f"{name}_{GRID_UNITS[name]}"] = coords[name]
        if self.grid and "x_m" not in self.grid:
            pixels = self.axes[-1:] if "points_m" in self.grid else self.axes[-2:]
            coords |= {
                f"{name}_m": (pixels, self._position(name), {"units": "m"}) for name in "xyz"
            }
        return xarray.DataArray(self.data, coords, ["frame", *self.axes], self.quantity, attributes)


def collect(frames: Iterable[Frame], about: dict[str, Any]) -> Recording:
    # This grows in place, where stacking a list would hold every frame twice.
    data, stamps, n_rows = bytearray(), [], []
    for frame in frames:
        data += frame.data.reshape(-1).view(np.uint8).data
        n_rows.append(frame.data.size)
        stamps.append(replace(frame, data=NO_DATA))
    is_table = "columns" in about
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
