"""PNG pictures, measured as a ruler on the screen would."""

import json

import h5py
import numpy as np
import pytest
from PIL import Image

from tests.formats.support import raw_source, samples
from tests.support import stage

RANGE_DB = 50


def draw(runner, grid, values, quantity="decibels"):
    """The picture of any values, which are put into a saved file in place of its own."""
    runner.output([raw_source(runner, samples((1, 1, 1, 4)))])
    axes = ["z", "y", "x"] if values.ndim == 3 else ["z", "x"]
    description = {"dtype": "float32", "shape": values.shape, "axes": axes, "grid": grid}
    description |= {"quantity": quantity, "range_db": RANGE_DB}
    with h5py.File(runner.folder / "out.h5", "r+") as file:
        del file["data"]
        file["data"], file["level"] = values[None].astype("float32"), np.ones(1, "float32")
        file.attrs["description"] = json.dumps(description)
    stages = [stage("in", "replay", path="out.h5"), stage("png", "image", path="out.png")]
    runner.run(stages, "--overwrite")
    with Image.open(runner.folder / "out.png") as picture:
        return np.array(picture)


def find_image(runner, grid):
    """The rows and columns of the picture that change with the values."""
    shape = [grid[axis][2] for axis in ("z_m", "y_m", "x_m") if axis in grid]
    dark, light = (draw(runner, grid, np.full(shape, level)) for level in (-RANGE_DB, 0))
    rows, columns = np.nonzero(dark != light)
    box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    assert (dark[box] == 0).all()
    assert (light[box] == 255).all()
    return box


def edges_m(axis):
    first, last, count = axis
    half_step = abs(last - first) / (count - 1) / 2
    return min(first, last) - half_step, max(first, last) + half_step


GRIDS = {
    "coarse": {"x_m": [-0.06, 0.06, 64], "z_m": [0.005, 0.065, 64]},
    "near the screen's": {"x_m": [-0.02, 0.02, 401], "z_m": [0.015, 0.045, 601]},
    "fine": {"x_m": [-0.06, 0.06, 4096], "z_m": [0.01, 0.02, 500]},
    "reversed": {"x_m": [0.02, -0.01, 50], "z_m": [0.08, 0.01, 3000]},
    "volume": {"x_m": [-0.01, 0.01, 20], "y_m": [-0.01, 0.01, 5], "z_m": [0.01, 0.04, 30]},
}


@pytest.mark.parametrize("name", GRIDS)
def test_lone_points_show_in_full_at_their_place_and_the_aspect_is_true(cpu, name):
    grid = GRIDS[name]
    box = find_image(cpu, grid)
    (left, right), (top, bottom) = edges_m(grid["x_m"]), edges_m(grid["z_m"])
    x_m, z_m = np.linspace(*grid["x_m"]), np.linspace(*grid["z_m"])
    values = np.full((len(z_m), grid.get("y_m", [1])[-1], len(x_m)), -RANGE_DB)
    points = [(0, 0), (len(z_m) // 3, len(x_m) // 2 + 1), (len(z_m) - 2, len(x_m) // 5)]
    for iz, ix in points:
        values[iz, iz % values.shape[1], ix] = 0
    image = draw(cpu, grid, values if "y_m" in grid else values[:, 0])[box]

    height, width = image.shape
    assert 640 <= max(height, width) <= 1600
    pixel_m = max(right - left, bottom - top) / max(height, width)
    assert (height, width) == pytest.approx(np.array([bottom - top, right - left]) / pixel_m, abs=1)
    white = np.argwhere(image == 255) + 0.5
    for iz, ix in points:
        place = np.array([z_m[iz] - top, x_m[ix] - left]) / pixel_m
        assert abs(white - place).max(axis=1).min() <= 1
    assert (image > 0).mean() < 4 * len(points) / (len(x_m) * len(z_m)) + 1e-3


def test_ticks_stand_at_round_millimetres(cpu):
    grid = {"x_m": [-0.013, 0.021, 341], "z_m": [0.007, 0.038, 311]}
    rows, columns = find_image(cpu, grid)
    picture = draw(cpu, grid, np.zeros((311, 341)))
    tips = {"x_m": picture[rows.stop + 6, columns], "z_m": picture[rows, columns.start - 7]}
    for axis, want_mm in ("x_m", range(-10, 21, 5)), ("z_m", range(10, 36, 5)):
        low, high = edges_m(grid[axis])
        shares = (np.flatnonzero(tips[axis] != picture[0, 0]) + 0.5) / len(tips[axis])
        np.testing.assert_allclose(1000 * (low + shares * (high - low)), want_mm, atol=0.04)


@pytest.mark.parametrize(
    ("quantity", "values", "greys"),
    [
        ("decibels", [-50, -40, -10, 0], [0, 51, 204, 255]),
        ("magnitude", [0, 2e-12, 8e-12, 1e-11], [0, 51, 204, 255]),
        ("signal", [-5e20, -3e20, 1e20, 3e20], [0, 51, 153, 204]),
    ],
)
def test_a_single_line_has_the_greys_of_its_values(cpu, quantity, values, greys):
    grid = {"x_m": [0.005, 0.005, 1], "z_m": [0.01, 0.02, 40]}
    box = find_image(cpu, grid)
    image = draw(cpu, grid, np.repeat(values, 10)[:, None], quantity)[box]
    assert image.shape[1] >= 16
    assert list(image[len(image) // 8 :: len(image) // 4, 0]) == greys


def test_a_single_pixel_is_drawn(cpu):
    rows, columns = find_image(cpu, {"x_m": [0, 0, 1], "z_m": [0.03, 0.03, 1]})
    assert rows.stop - rows.start == columns.stop - columns.start >= 16
