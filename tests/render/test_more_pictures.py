"""Maps, vector flow, spectrograms, views side by side, and the keys that style a picture."""

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage

from tests.random_frames import Stream, add_stamps
from tests.render.test_flow_picture import GRID, colours_of, find_boxes, is_blue, read_off, stripes
from tests.render.test_picture import GROUND, edges_m
from tests.support import stage

X_M, Z_M = np.meshgrid(np.linspace(*GRID["x_m"]), np.linspace(*GRID["z_m"]))
VIEWS = ["L-L", "L-T", "LL-LL", "LT-T", "TT-TT"]


def stream_of(frames, quantity, own=None, grid=GRID, **description):
    """`own` is the name of an axis before the grid's."""
    frames = np.asarray(frames, "float32")
    axes = [own] * bool(own) + ["z", "x"] * bool(grid)
    keys = {"dtype": "float32", "shape": frames.shape[1:], "axes": axes, "quantity": quantity}
    stream = Stream(keys | ({"grid": grid} if grid else {}) | description, {"data": frames})
    return add_stamps(stream, None, len(frames), [])


def draw(runner, stream, status=0, **keys):
    stream.write(runner.folder / "in.h5")
    stages = [stage("in", "replay", path="in.h5"), stage("png", "image", path="out.png", **keys)]
    result = runner.run(stages, "--overwrite", status=status)
    if status:
        return result.stderr
    with Image.open(runner.folder / "out.png") as picture:
        return np.array(picture.convert("RGB"))


def place_m(image, rows, columns):
    x_m = np.interp(np.add(columns, 0.5), [0, image.shape[1]], edges_m(GRID["x_m"]))
    return x_m, np.interp(np.add(rows, 0.5), [0, len(image)], edges_m(GRID["z_m"]))


def test_one_crowded_pixel_does_not_darken_a_map_of_counts(cpu):
    counts = stripes([0, 1, 4, 9, 16]).astype(float)
    counts[0, 0] = 5000
    (image,), (bar,) = find_boxes(draw(cpu, stream_of([counts], "count")))
    colours = colours_of(image, 5)
    assert [read_off(bar, c, 0, 16) for c in colours[1:]] == pytest.approx([1, 4, 9, 16], rel=0.06)
    assert colours[0].max() == 0 and colours[1].max() > 120


def test_a_map_of_speed_is_black_at_rest_and_blends_no_slow_edge(cpu):
    (image,), (bar,) = find_boxes(draw(cpu, stream_of([stripes([0, 0.02, 0, 0.004])], "speed")))
    colours = colours_of(image, 4)
    assert [read_off(bar, c, 0, 0.02) for c in colours[1::2]] == pytest.approx(
        [0.02, 0.004], rel=0.03
    )
    assert len(np.unique(image.reshape(-1, 3), axis=0)) == 3 and colours[0].max() == 0


@pytest.mark.parametrize("angle_deg", [0, 60, 200])
def test_arrows_point_along_the_flow_and_only_where_there_is_some(cpu, angle_deg):
    direction = np.array([np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))])
    flow = 0.1 * direction[:, None, None] * (X_M > 0)
    stream = stream_of([flow], "velocity_vector", "component", unit="m/s")
    image = draw(cpu, stream, bare=True, max_velocity_m_per_s=0.125)
    assert image[:, : image.shape[1] // 2 - 26].max() == 0
    labels, n = ndimage.label(image.min(axis=2) > 120, np.ones((3, 3)))
    assert n > 150
    pixels = np.argwhere(labels == np.argsort(np.bincount(labels.ravel()))[n // 2])[:, ::-1]
    along, aside = (
        np.array([direction, [-direction[1], direction[0]]]) @ (pixels - pixels.mean(0)).T
    )
    assert np.ptp(along) == pytest.approx(0.8 * 26, abs=2) and np.ptp(aside) < 8
    assert along[abs(aside) > 1.5].min() > 0  # The head is at the front.


def test_a_spectrogram_has_each_spectrum_at_its_time_and_a_pause_empty(cpu):
    spectra = np.full((15, 20), 1e-6)
    spectra[np.arange(15), np.arange(15) + 2] = np.where(np.arange(15) < 10, 1, 0.01)
    axis = {"velocity": {"first": -0.5, "last": 0.45, "unit": "m/s"}}
    stream = stream_of(spectra, "power", "velocity", None, coordinates=axis)
    slots = np.r_[0:10, 15:20]
    stream.datasets["timestamp_s"] = 0.1 * slots
    (image,), (bar,) = find_boxes(draw(cpu, stream))
    columns = image[:, image.shape[1] // 40 :: image.shape[1] // 20].swapaxes(0, 1)
    assert (columns[10:15] == GROUND).all()
    for k, column in enumerate(columns[slots]):
        row = column.sum(axis=1).argmax()
        assert 19 - row * 20 // len(column) == k + 2
        assert read_off(bar, column[row], -40, 0) == pytest.approx(0 if k < 10 else -20, abs=0.5)


def test_views_lie_side_by_side_on_one_scale(cpu):
    views = np.zeros((5, *X_M.shape))
    views[np.arange(5), 20, 4 + 7 * np.arange(5)] = 1 - np.arange(5) / 8
    stream = stream_of([views], "magnitude", "view", coordinates={"view": {"values": VIEWS}})
    panels, _ = find_boxes(draw(cpu, stream))
    assert len(panels) == 5
    for k, panel in enumerate(panels):
        assert panel.max() == pytest.approx(255 * (1 - k / 8), abs=1)
        peak = np.unravel_index(panel[..., 0].argmax(), panel.shape[:2])
        assert place_m(panel, *peak) == pytest.approx((X_M[0, 4 + 7 * k], Z_M[20, 0]), abs=1e-4)


def test_the_outline_and_the_found_surface_lie_at_their_places(cpu):
    stream = stream_of([0 * X_M], "magnitude", outline_m=[[[-1, 0.022], [1, 0.022]]])
    surface_m = np.float32([[[-0.008, 0.012], [0, 0.016], [np.nan, np.nan]]])
    stream.description["fields"] = [{"name": "surface_m", "dtype": "float32", "shape": [3, 2]}]
    stream.datasets["surface_m"] = surface_m
    (image,), _ = find_boxes(draw(cpu, stream))
    x_m, z_m = place_m(image, *np.nonzero(is_blue(image)))
    is_wall = z_m > 0.02
    assert abs(z_m[is_wall] - 0.022).max() < 4e-5 and np.ptp(x_m[is_wall]) > 0.02
    assert abs(z_m - 0.016 - x_m / 2)[~is_wall].max() < 5e-5
    assert [x_m[~is_wall].min(), x_m[~is_wall].max()] == pytest.approx([-0.008, 0], abs=5e-5)


def test_a_map_of_depth_spans_its_own_range(cpu):
    depths_m = [0.02, np.nan, 0.0205, 0.021]
    (image,), (bar,) = find_boxes(draw(cpu, stream_of([stripes(depths_m)], "depth", unit="m")))
    first, gap, *rest = colours_of(image, 4)
    assert (gap == GROUND).all() and len(np.unique(image.reshape(-1, 3), axis=0)) == 4
    assert [read_off(bar, c, 20, 21) for c in [first, *rest]] == pytest.approx(
        [20, 20.5, 21], abs=0.01
    )


def test_a_bare_picture_has_the_limits_and_colour_map_that_it_is_given(cpu):
    values = [-2, 1, 2, 2.5, 9]
    stream = stream_of([stripes(values)], "strain")
    for name in ["gray_r", "viridis", "inferno", "coolwarm"]:
        image = draw(cpu, stream, bare=True, limits=[1, 3], colormap=name)
        want = 255 * colormaps[name](np.clip((np.array(values) - 1) / 2, 0, 1))[:, :3]
        assert abs(colours_of(image, 5) - want).max() <= 4
    assert image.shape[1] / len(image) == pytest.approx(
        (0.02 * 40 / 39) / (0.015 * 30 / 29), abs=0.01
    )


def test_a_light_picture_has_its_title_in_black_on_white(cpu):
    stream = stream_of([stripes([1, np.nan])], "thickness", unit="m")
    plain, titled, other = (
        draw(cpu, stream, background="light", **keys)
        for keys in ({}, {"title": "Ø 3 µm"}, {"title": "? 3 ?m"})
    )
    assert (plain[0] == 255).all() and (plain[200, -200] == 255).all() and titled[:40].min() == 0
    assert (plain[40:] == titled[40:]).all() and (plain != titled).any() and (titled != other).any()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"limits": [3, 1]}, "limits: need [low, high] with low below high"),
        ({"limits": [1]}, "limits"),
        ({"colormap": "virdis"}, "viridis"),
    ],
)
def test_a_bad_style_is_refused(cpu, keys, cause):
    assert cause in draw(cpu, stream_of([X_M], "strain"), status=2, **keys)
