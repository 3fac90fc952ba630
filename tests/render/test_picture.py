"""PNG pictures, measured as a ruler on the screen would."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from tests.formats.support import image_source
from tests.support import stage

RANGE_DB = 50
GROUND, BORDER = 22, 112


def draw(runner, grid, values, quantity="decibels", options=None, **description):
    source = image_source(runner, grid, values, quantity=quantity, range_db=RANGE_DB, **description)
    stages = [source, stage("png", "image", path="out.png", **options or {})]
    runner.run(stages, "--overwrite")
    with Image.open(runner.folder / "out.png") as picture:
        return np.array(picture)


def find_image(runner, grid):
    """The rows and columns of the picture that change with the values."""
    shape = [grid[axis][2] for axis in ("z_m", "x_m")]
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
}


@pytest.mark.parametrize("name", GRIDS)
def test_lone_points_show_in_full_at_their_place_and_the_aspect_is_true(cpu, name):
    grid = GRIDS[name]
    box = find_image(cpu, grid)
    (left, right), (top, bottom) = edges_m(grid["x_m"]), edges_m(grid["z_m"])
    x_m, z_m = np.linspace(*grid["x_m"]), np.linspace(*grid["z_m"])
    values = np.full((len(z_m), len(x_m)), -RANGE_DB)
    points = [(0, 0), (len(z_m) // 3, len(x_m) // 2 + 1), (len(z_m) - 2, len(x_m) // 5)]
    for iz, ix in points:
        values[iz, ix] = 0
    image = draw(cpu, grid, values)[box]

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


def find_panels(picture):
    """The insides of the frames, less the colour bar's: top row first, and then from the left."""
    inside, _ = ndimage.label(picture != BORDER)
    boxes = ndimage.find_objects(inside)[1:]
    return [b for b in boxes if min(s.stop - s.start for s in b) > 20]


def assert_target_at(image, want_m, down_m, across_m, size=2):
    """The panel spans down_m and across_m, with true aspect, and is white only about want_m."""
    low_m, length_m = np.array([down_m[0], across_m[0]]), np.ptp([down_m, across_m], axis=1)
    pixel_m = length_m.max() / max(image.shape)
    assert image.shape == pytest.approx(length_m / pixel_m, abs=1)
    white = np.argwhere(image == 255) + 0.5 - (want_m - low_m) / pixel_m
    assert len(white) and abs(white.mean(axis=0)).max() <= 1.2
    assert abs(white).max() <= size


SECTORS = {
    "phased": {"r_m": [0, 0.1, 900], "angle_rad": [-0.7, 0.7, 65]},
    "curved": {"r_m": [0.05, 0.15, 60], "angle_rad": [-0.2, 0.6, 2000], "apex_m": [0.01, 0, -0.05]},
    "reversed": {"r_m": [0.08, 0.02, 3000], "angle_rad": [2.0, -0.3, 300]},
    "full turn": {"r_m": [0.001, 0.03, 200], "angle_rad": [0, 2 * np.pi * 719 / 720, 720]},
}


@pytest.mark.parametrize("name", SECTORS)
def test_a_sector_is_scan_converted(cpu, name):
    grid = SECTORS[name]
    r_m, angle_rad = np.linspace(*grid["r_m"]), np.linspace(*grid["angle_rad"])
    apex_m = np.array(grid.get("apex_m", [0, 0, 0]))[[2, 0]]

    def place_m(r_m, angle_rad):
        return apex_m + np.stack([r_m * np.cos(angle_rad), r_m * np.sin(angle_rad)], axis=-1)

    radii_m, angles_rad = np.maximum(edges_m(grid["r_m"]), 0), edges_m(grid["angle_rad"])
    outline_m = place_m(radii_m[:, None], np.linspace(*angles_rad, 9999)).reshape(-1, 2)
    spans_m = np.transpose([outline_m.min(axis=0), outline_m.max(axis=0)])
    for ir, ia in (-1, 0), (len(r_m) // 3, -1), (len(r_m) // 2, len(angle_rad) // 3), (3, 7):
        values = np.full((len(r_m), len(angle_rad)), -RANGE_DB)
        values[ir, ia] = 0
        picture = draw(cpu, grid, values)
        (box,) = find_panels(picture)
        image, want_m = picture[box], place_m(r_m[ir], angle_rad[ia])
        pixel_m = np.ptp(spans_m[0]) / len(image)
        at = ((want_m - spans_m[:, 0]) / pixel_m).astype(int)
        assert image[max(at[0] - 1, 0) : at[0] + 2, max(at[1] - 1, 0) : at[1] + 2].max() == 255
        cell_m = max(abs(r_m[1] - r_m[0]), r_m[ir] * abs(angle_rad[1] - angle_rad[0]))
        assert abs(np.argwhere(image > GROUND) - at).max() <= cell_m / pixel_m + 2
        assert image.shape == pytest.approx(np.ptp(spans_m, axis=1) / pixel_m, abs=1.5)
    area_m2 = np.ptp(angles_rad) * np.ptp(radii_m**2) / 2
    assert (image != GROUND).sum() * pixel_m**2 == pytest.approx(area_m2, rel=0.015)


VOLUME = {"x_m": [-0.01, 0.02, 31], "y_m": [0.008, -0.004, 25], "z_m": [0.01, 0.03, 900]}


def test_a_volume_is_three_maxima_on_one_scale(cpu):
    values = np.full((900, 25, 31), -RANGE_DB)
    values[700, 3, 8], values[100, 20, 25] = 0, -10
    at_m = {k: np.linspace(*VOLUME[k])[i] for k, i in (("z_m", 700), ("y_m", 3), ("x_m", 8))}
    picture = draw(cpu, VOLUME, values)
    views = ("z_m", "x_m"), ("z_m", "y_m"), ("y_m", "x_m")
    front, side, top = panels = [picture[box] for box in find_panels(picture)]
    for image, view in zip(panels, views, strict=True):
        assert_target_at(image, [at_m[k] for k in view], *(edges_m(VOLUME[k]) for k in view))
        spots, n_spots = ndimage.label(image)
        assert sorted(ndimage.maximum(image, spots, range(1, n_spots + 1))) == [204, 255]
    assert (len(front), front.shape[1], side.shape[1]) == (len(side), top.shape[1], len(top))


@pytest.mark.parametrize(("flat", "view"), [("z_m", ("y_m", "x_m")), ("x_m", ("z_m", "y_m"))])
def test_a_plane_is_shown_on_its_own_axes(cpu, flat, view):
    grid = VOLUME | {flat: [0.02, 0.02, 1]}
    values = np.full([grid[k][2] for k in view], -RANGE_DB)
    values[5, 20] = 0
    picture = draw(cpu, grid, values.reshape([grid[k][2] for k in ("z_m", "y_m", "x_m")]))
    (box,) = find_panels(picture)
    want_m = [np.linspace(*grid[k])[i] for k, i in zip(view, (5, 20), strict=True)]
    assert_target_at(picture[box], want_m, *(edges_m(grid[k]) for k in view))


@pytest.mark.parametrize(
    ("size_m", "views"),
    [([3, 0, 2], [[2, 0]]), ([2, 3, 0], [[1, 0]]), ([3, 1, 2], [[2, 0], [2, 1], [1, 0]])],
)
@pytest.mark.parametrize("n", [5, 20000])
def test_listed_points_are_dots_in_their_places(cpu, size_m, views, n):
    points_m = 0.01 * (np.random.default_rng(0).random((n, 3)) * size_m + [-1, 0.5, 1])
    values = np.full(n, -RANGE_DB)
    values[3] = 0
    picture = draw(cpu, {"points_m": points_m.tolist()}, values)
    margin_m = 0.025 * np.ptp(points_m, axis=0).max()
    spans_m = np.transpose([points_m.min(axis=0) - margin_m, points_m.max(axis=0) + margin_m])
    for box, view in zip(find_panels(picture), views, strict=True):
        assert_target_at(picture[box], points_m[3, view], *spans_m[view], size=14 if n == 5 else 6)


@pytest.mark.parametrize(
    "grid",
    [
        {"points_m": [[0.01, 0, 0.02]]},
        {"r_m": [0.02, 0.02, 1], "angle_rad": [0.3, 0.3, 1]},
        {"r_m": [0.02, 0.02, 1], "angle_rad": [-1, 1, 9]},
        {"r_m": [0.01, 0.02, 9], "angle_rad": [0, 0, 1]},
        {"r_m": [0.01, 0.02, 9], "angle_rad": [0.4, 0.4, 1]},
    ],
)
def test_a_grid_with_no_area_is_drawn(cpu, grid):
    shape = [grid[k][2] for k in ("r_m", "angle_rad") if k in grid] or [1]
    dark, light = (draw(cpu, grid, np.full(shape, level)) for level in (-RANGE_DB, 0))
    assert ((dark == 0) & (light == 255)).sum() > 400
