"""Power, velocity and overlays as PNG pictures."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from tests.formats.support import image_source
from tests.render.test_picture import BORDER, GROUND, RANGE_DB, SECTORS, VOLUME, draw, edges_m
from tests.support import stage

GRID = {"x_m": [-0.01, 0.01, 40], "z_m": [0.01, 0.025, 30]}
NYQUIST = {"nyquist_m_per_s": 0.5}
GREY = 204  # of -10 dB


def find_boxes(picture):
    """The insides of the frames: the panels, and then the bars from the left."""
    framed = ndimage.binary_fill_holes((picture == BORDER).all(axis=2))
    labels, _ = ndimage.label(ndimage.binary_opening(framed, np.ones((3, 3))))
    boxes = [picture[box][1:-1, 1:-1].astype(int) for box in ndimage.find_objects(labels)]
    boxes = [box for box in boxes if len(box) > 100]
    return [b for b in boxes if b.shape[1] > 20], [b for b in boxes if b.shape[1] <= 20]


def read_off(bar, colour, low, high):
    """The value that the bar gives for a colour."""
    distances = abs(bar[:, 0] - colour).sum(axis=1)
    assert distances.min() <= 3
    return np.interp(
        np.flatnonzero(distances == distances.min()).mean(), [0, len(bar) - 1], [high, low]
    )


def stripes(values):
    return np.tile(np.repeat(values, 40 // len(values)), (30, 1))


def colours_of(image, n_stripes):
    width = image.shape[1] // n_stripes
    return image[len(image) // 2, width // 2 :: width]


def is_red(pixels):
    return pixels[..., 0] > pixels[..., 2] + 60


def is_blue(pixels):
    return pixels[..., 2] > pixels[..., 0] + 60


def over_grey(flow):
    return np.stack([np.full(flow.shape, -10.0), flow])


@pytest.mark.parametrize(("options", "end"), [({}, 0.5), ({"max_velocity_m_per_s": 0.25}, 0.25)])
def test_velocity_is_red_towards_the_probe_on_a_bar_that_is_symmetric(cpu, options, end):
    speeds = [-0.4, -0.1, 0, 0.15, 0.2]
    picture = draw(cpu, GRID, stripes(speeds), "velocity", options, **NYQUIST)
    (image,), (bar,) = find_boxes(picture)
    colours = colours_of(image, 5)
    assert is_blue(colours[:2]).all() and colours[2].max() < 5 and is_red(colours[3:]).all()
    read = [read_off(bar, colour, -end, end) for colour in colours]
    assert read == pytest.approx(np.clip(speeds, -end, end), abs=0.005)


def test_a_velocity_that_wraps_round_is_nowhere_shown_as_slow(cpu):
    (image,), _ = find_boxes(draw(cpu, GRID, stripes([0.48, -0.48]), "velocity", **NYQUIST))
    assert len(np.unique(image.reshape(-1, 3), axis=0)) == 2


@pytest.mark.parametrize(
    ("values", "description", "ends"),
    [
        ([0, 1e9, 3e9, 5e9], {"quantity": "power"}, (0, 5e9)),
        ([-50, -30, -12, 0], {"of_power": True}, (-RANGE_DB, 0)),
    ],
)
def test_power_glows_as_its_bar_says(cpu, values, description, ends):
    (image,), (bar,) = find_boxes(draw(cpu, GRID, stripes(values), **description))
    colours = colours_of(image, 4)
    assert is_red(colours[1:3]).all() and (np.diff(colours.sum(axis=1)) > 0).all()
    read = [read_off(bar, colour, *ends) for colour in colours]
    assert read == pytest.approx(values, abs=0.005 * np.ptp(ends))


@pytest.mark.parametrize(
    ("values", "description", "ends"),
    [
        ([-0.3, 0.2], {"quantity": "velocity_overlay", **NYQUIST}, (-0.5, 0.5)),
        ([-20, -4], {"quantity": "power_overlay", "flow_range_db": 20}, (-20, 0)),
    ],
)
def test_an_overlay_is_grey_where_it_has_no_flow_and_has_both_bars(cpu, values, description, ends):
    flow = stripes([values[0], np.nan, values[1], np.nan])
    (image,), (grey_bar, flow_bar) = find_boxes(draw(cpu, GRID, over_grey(flow), **description))
    colours = colours_of(image, 4)
    assert read_off(grey_bar, colours[1], -RANGE_DB, 0) == pytest.approx(-10, abs=0.2)
    read = [read_off(flow_bar, colour, *ends) for colour in colours[::2]]
    assert read == pytest.approx(values, abs=0.005 * np.ptp(ends))
    assert len(np.unique(image.reshape(-1, 3), axis=0)) == 3
    assert (image == GREY).all(axis=2).mean() == pytest.approx(0.5, abs=0.005)


def middle_m(mask, down_m, across_m):
    shares = (np.argwhere(mask).mean(axis=0) + 0.5) / mask.shape
    return [
        np.interp(share, [0, 1], ends)
        for share, ends in zip(shares, (down_m, across_m), strict=True)
    ]


def test_flow_in_a_sector_is_at_its_place(cpu):
    grid = SECTORS["phased"]
    flow = np.full((900, 65), np.nan)
    flow[535:546, 47:50], flow[265:276, 15:18] = 0.2, -0.2
    (image,), _ = find_boxes(draw(cpu, grid, over_grey(flow), "velocity_overlay", **NYQUIST))
    across_m = 0.1 * np.sin(edges_m(grid["angle_rad"]))
    for mask, r_m, angle_rad in (is_red(image), 0.06, 0.35), (is_blue(image), 0.03, -0.35):
        want_m = r_m * np.cos(angle_rad), r_m * np.sin(angle_rad)
        assert middle_m(mask, (0, 0.1), across_m) == pytest.approx(want_m, abs=3e-4)
    assert len(np.unique(image.reshape(-1, 3), axis=0)) == 4
    assert (image[2, 2] == GROUND).all()


def test_the_fastest_flow_shows_through_a_volume(cpu):
    flow = np.full((900, 25, 31), np.nan)
    flow[700, 3, 8], flow[700, 9, 8] = -0.3, 0.2
    at_m = {k: np.linspace(*VOLUME[k])[i] for k, i in (("z_m", 700), ("y_m", 3), ("x_m", 8))}
    panels, _ = find_boxes(draw(cpu, VOLUME, over_grey(flow), "velocity_overlay", **NYQUIST))
    for image, view in zip(panels, [("z_m", "x_m"), ("z_m", "y_m"), ("y_m", "x_m")], strict=True):
        found_m = middle_m(is_blue(image), *(edges_m(VOLUME[k]) for k in view))
        assert found_m == pytest.approx([at_m[k] for k in view], abs=1e-4)
    assert [is_red(image).any() for image in panels] == [False, True, True]


def test_a_listed_point_with_flow_is_a_dot_like_the_others(cpu):
    x, z = np.meshgrid(np.linspace(0, 0.01, 101), np.linspace(0.01, 0.02, 101))
    grid = {"points_m": np.stack([x, 0 * x, z], -1).reshape(-1, 3).tolist()}
    flow = np.full(x.shape, np.nan)
    flow[20, 70] = 0.2
    (image,), _ = find_boxes(
        draw(cpu, grid, over_grey(flow.ravel()), "velocity_overlay", **NYQUIST)
    )
    found_m = middle_m(is_red(image), (0.00975, 0.02025), (-0.00025, 0.01025))
    assert found_m == pytest.approx([0.012, 0.007], abs=3e-5)
    assert is_red(image).mean() < 4 / x.size


@pytest.mark.parametrize("quantity", ["velocity", "velocity_overlay"])
def test_a_saved_velocity_needs_no_config(cpu, quantity):
    flow = stripes([0.2, -0.2])
    values = flow if quantity == "velocity" else over_grey(flow)
    source = image_source(cpu, GRID, values, quantity=quantity, range_db=RANGE_DB, **NYQUIST)
    cpu("replay", source["path"], "-o", "flow.png")
    with Image.open(cpu.folder / "flow.png") as picture:
        (image,), _ = find_boxes(np.array(picture))
    assert list(is_red(colours_of(image, 2))) == [True, False]


@pytest.mark.parametrize(
    ("values", "description", "options", "cause"),
    [
        (stripes([1]), {"quantity": "power"}, {"max_velocity_m_per_s": 1}, "gives no velocity"),
        (
            over_grey(stripes([1])),
            {"dtype": "complex64", "axes": ["ensemble"]},
            {},
            "add power_doppler",
        ),
    ],
)
def test_what_cannot_be_drawn_is_refused(cpu, values, description, options, cause):
    stages = [
        image_source(cpu, GRID, values, **description),
        stage("png", "image", path="a.png", **options),
    ]
    assert cause in cpu.run(stages, status=2).stderr
    assert not (cpu.folder / "a.png").exists()


def test_a_saved_ensemble_is_shown_as_its_power(cpu):
    frames = np.multiply.outer([1, 1j, -1], stripes([1, 0.1]))
    source = image_source(cpu, GRID, frames, dtype="complex64", axes=["ensemble", "z", "x"])
    cpu("replay", source["path"], "-o", "flow.png")
    with Image.open(cpu.folder / "flow.png") as picture:
        (image,), (bar,) = find_boxes(np.array(picture))
    read = [read_off(bar, colour, -50, 0) for colour in colours_of(image, 2)]
    assert read == pytest.approx([0, -20], abs=0.3)


def test_an_infinite_flow_is_not_taken_for_a_gap(cpu):
    description = {"quantity": "velocity_overlay", "range_db": RANGE_DB, **NYQUIST}
    source = image_source(cpu, GRID, over_grey(stripes([np.inf])), **description)
    assert "not finite" in cpu("replay", source["path"], "-o", "a.png", status=1).stderr
