"""Seeded random formats and frames, and files of them, as docs/reference/frames.md describes."""

import json
from dataclasses import dataclass, field

import h5py
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

NUMBERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS += ["float32", "float64"]
DTYPES = ["int16", "int32", "float32", "float64", "complex64", "complex128"]
GRID = {"x_m": [-0.001, 0.001, 3], "z_m": [0.001, 0.004, 5]}
KINDS = ["array", "images", "table"]


def values(rng, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    imaginary = 1j * rng.normal(size=shape) if dtype.kind == "c" else 0
    return np.asarray(rng.normal(size=shape) + imaginary).astype(dtype)


def names(rng, n, first):
    """Distinct ones, of any length that is allowed."""
    letters = list("abcXYZ_019")
    return [f"{first}{i}_" + "".join(rng.choice(letters, rng.integers(28))) for i in range(n)]


def declared_fields(rng, n):
    shapes = [[], [], [1], [3], [2, 3], [1, 1]]
    fields = [
        {"name": name, "dtype": str(rng.choice(NUMBERS)), "shape": shapes[rng.integers(6)]}
        for name in names(rng, n, "f")
    ]
    if n and rng.random() < 0.5:
        fields[rng.integers(n)] = {"name": "pose", "dtype": "float64", "shape": [4, 4]}
    return fields


def row_dtype(description):
    columns = description["columns"]
    return np.dtype([(column["name"], column["dtype"]) for column in columns], align=True)


@dataclass
class Stream:
    """`datasets` holds what a saved file of it should, less the coordinates."""

    description: dict
    datasets: dict = field(default_factory=dict)

    def frame(self, index):
        if "columns" not in self.description:
            return self.datasets["data"][index]
        end = int(self.datasets["n_rows"][: index + 1].sum())
        return self.datasets["data"][end - int(self.datasets["n_rows"][index]) : end]

    def write(self, path):
        with h5py.File(path, "w") as file:
            file.attrs.update(format_version=np.int32(1), sonopipe_version="0", run_id="0")
            file.attrs["description"] = json.dumps(self.description)
            file["part_index"], file["has_next_part"] = np.uint32(0), np.uint8(0)
            text = h5py.string_dtype()
            file["formats"] = np.zeros(0, [("first_frame", "u8"), ("differences", text)])
            file["changes"] = np.zeros(0, [("sequence", "u8"), ("key", text), ("value", text)])
            for name, array in self.datasets.items():
                file[name] = array

    def check(self, *paths):
        """The parts hold the stream, and each has its description and coordinates."""
        parts = {name: [] for name in self.datasets}
        for path in paths:
            with h5py.File(path) as file:
                self.check_description(json.loads(file.attrs["description"]))
                self.check_coordinates(file)
                for name, arrays in parts.items():
                    assert file[name].dtype == self.datasets[name].dtype, name
                    arrays.append(file[name][()])
        for name, arrays in parts.items():
            assert_array_equal(np.concatenate(arrays), self.datasets[name], name)

    def check_description(self, got):
        for key, value in self.description.items():
            assert key == "grid" or got[key] == value, key

    def check_coordinates(self, file):
        lengths = dict(zip(self.description["axes"], self.description["shape"], strict=True))
        for axis, stated in self.description.get("coordinates", {}).items():
            assert file[axis].attrs.get("units") == stated.get("unit")
            if "first" in stated:
                even = np.linspace(stated["first"], stated["last"], lengths[axis])
                assert_allclose(file[axis], even, atol=1e-12)
            else:
                stored = file[axis].asstr() if file[axis].dtype == object else file[axis]
                assert list(stored[()]) == stated["values"]


def coordinates(rng, length):
    return [
        {"first": -1.5, "last": 2.25, "unit": "m/s"},
        {"values": (rng.integers(-99, 99, length) / 8).tolist()},
        {"values": [f'L-"{i}"' for i in range(length)]},
    ][rng.integers(3)]


def draw_array(rng, n_frames, has_grid):
    axes = names(rng, rng.integers(4 if has_grid else 6), "a")
    shape = rng.integers(1, 4, len(axes)).tolist()
    dtype = str(rng.choice(["float32", "complex64"] if has_grid else DTYPES))
    description = {"dtype": dtype, "axes": axes, "shape": shape, "quantity": "strain", "unit": "%"}
    if placed := {
        a: coordinates(rng, n) for a, n in zip(axes, shape, strict=True) if rng.random() < 0.7
    }:
        description["coordinates"] = placed
    if has_grid:
        description |= {"grid": GRID, "axes": [*axes, "z", "x"], "shape": [*shape, 5, 3]}
    return Stream(description, {"data": values(rng, dtype, (n_frames, *description["shape"]))})


def draw_table(rng, n_frames, n_columns=None):
    capacity = int(rng.choice([1, 7, 700, 1500]))
    column_names = names(rng, n_columns or rng.integers(1, 17), "c")
    columns = [{"name": name, "dtype": str(rng.choice(NUMBERS))} for name in column_names]
    dtype = row_dtype({"columns": columns})
    for column in columns:
        column["offset"] = dtype.fields[column["name"]][1]
    n_rows = rng.integers(-capacity // 2, 2 * capacity, n_frames).clip(0, capacity)
    rows = np.zeros(n_rows.sum(), dtype)
    for name in column_names:
        rows[name] = values(rng, dtype[name], len(rows))
    description = {"dtype": "table", "shape": [capacity], "axes": ["row"], "quantity": "table"}
    counts = {
        "n_rows": n_rows,
        "n_overflowed": (n_rows == capacity) * rng.integers(9, size=n_frames),
    }
    return Stream(
        description | {"columns": columns, "row_bytes": dtype.itemsize},
        {"data": rows} | {name: array.astype("uint64") for name, array in counts.items()},
    )


def add_stamps(stream, rng, n_frames, fields):
    stream.datasets |= {
        "sequence": np.arange(n_frames, dtype="uint64"),
        "timestamp_s": np.arange(n_frames) / 64,
        "clock": np.ones(n_frames, "uint8"),
    }
    for spec in fields:
        stream.description["fields"] = fields
        stream.datasets[spec["name"]] = values(rng, spec["dtype"], (n_frames, *spec["shape"]))
    return stream


def draw(kind, seed, n_frames):
    rng = np.random.default_rng([KINDS.index(kind), seed])
    is_table = kind == "table"
    stream = draw_table(rng, n_frames) if is_table else draw_array(rng, n_frames, kind == "images")
    return add_stamps(stream, rng, n_frames, declared_fields(rng, int(rng.integers(8))))
