"""Tiles beside an image, and what is drawn over it: tracks, arrows, an outline and a gate."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from selenium.webdriver import ActionChains

from tests.random_frames import Stream, add_stamps
from tests.render.test_more_pictures import GRID, VIEWS, X_M, Z_M, stream_of
from tests.support import stage
from tests.viewer.page import FRAME_COLOUR, edges_mm, eventually
from tests.viewer.scene import Viewer

SOURCE = stage("in", "replay", path="in.h5")
CHOSEN_COLOUR = (0xFF, 0xC2, 0x4B)


def show(lab, page, stream, *stages, state="Paused", **keys):
    stream.write(lab.folder / "in.h5")
    viewer = Viewer.of(lab, [SOURCE | keys, *stages])
    page.open(viewer, state)
    return viewer


def tiles_of(page):
    """Each tile's corner on the gallery's canvas, and its pixels."""
    url = page.browser.execute_script("return arguments[0].toDataURL()", page.find(".gallery"))
    whole = np.array(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGB"))
    is_frame = (whole == FRAME_COLOUR).all(axis=2) | (whole == CHOSEN_COLOUR).all(axis=2)
    labels, _ = ndimage.label(
        ndimage.binary_opening(ndimage.binary_fill_holes(is_frame), np.ones((9, 9)))
    )
    boxes = ndimage.find_objects(labels)
    return [
        ((box[1].start + 1, box[0].start + 1), whole[box][1:-1, 1:-1].astype(int)) for box in boxes
    ]


def bright_spots(pixels, across, down):
    labels, n = ndimage.label(pixels.min(axis=2) > 150, np.ones((3, 3)))
    middles = np.reshape(ndimage.center_of_mass(labels > 0, labels, range(1, n + 1)), (-1, 2)) + 0.5
    u = np.interp(middles[:, 1], [0, pixels.shape[1]], across)
    return np.column_stack([u, np.interp(middles[:, 0], [0, len(pixels)], down)])


def click_tile(page, corner, pixels, shares):
    canvas = page.find(".gallery")
    middle = np.array([canvas.rect["width"], canvas.rect["height"]]) / 2
    x, y = (round(n) for n in np.add(corner, np.multiply(shares, pixels.shape[1::-1])) - middle)
    ActionChains(page.browser, duration=0).move_to_element_with_offset(
        canvas, x, y
    ).click().perform()


def test_a_volume_has_three_planes_through_the_point_picked_in_its_projection(lab, page):
    grid = {"x_m": [-0.01, 0.01, 21], "y_m": [-0.008, 0.008, 17], "z_m": [0.01, 0.028, 19]}
    x, y, z = (edges_mm(axis) for axis in grid.values())
    volume = np.zeros((19, 17, 21))
    volume[3:6, 12:15, 14:17] = 0.9
    volume[4, 13, 15] = 1  # at x = 5, y = 5, z = 14 mm
    show(lab, page, stream_of([volume], "magnitude", grid=grid, axes=["z", "y", "x"]))

    def only_the_projection_shows_it():
        tiles = tiles_of(page)
        spots = [bright_spots(pixels, x, z) for _, pixels in tiles]
        assert [len(found) for found in spots] == [0, 0, 1]
        assert spots[2][0] == pytest.approx((5, 14), abs=0.4)
        return tiles[2]

    shares = [np.interp(5, x, [0, 1]), np.interp(14, z, [0, 1])]
    click_tile(page, *eventually(only_the_projection_shows_it), shares)
    page.await_target(lambda: page.picture(x, z), (5, 14), 0.5)

    def each_plane_shows_it():
        (_, side), (_, top), _ = tiles_of(page)
        assert bright_spots(side, y, z).mean(axis=0) == pytest.approx((5, 14), abs=0.5)
        assert bright_spots(top, x, y).mean(axis=0) == pytest.approx((5, 5), abs=0.5)

    eventually(each_plane_shows_it)
    page.slide("[name=slice]", 0)
    eventually(lambda: page.picture(x, z).greys.max() < 50)
    page.click("[name=maximum]")
    page.await_target(lambda: page.picture(x, z), (5, 14), 0.5)


def test_views_lie_side_by_side_with_the_outline_and_a_click_enlarges_one(lab, page):
    views = np.zeros((5, *X_M.shape))
    for k in range(5):
        views[k, 9:12, 3 + 7 * k : 6 + 7 * k] = 1
    keys = {"coordinates": {"view": {"values": VIEWS}}, "outline_m": [[[-1, 0.022], [1, 0.022]]]}
    show(lab, page, stream_of([views], "magnitude", "view", **keys))
    x, z = (edges_mm(axis) for axis in GRID.values())
    places_mm = [(1e3 * X_M[0, 4 + 7 * k], 1e3 * Z_M[10, 0]) for k in range(5)]

    def each_has_its_target():
        tiles = tiles_of(page)
        assert len(tiles) == 5
        for (_, pixels), place_mm in zip(tiles, places_mm, strict=True):
            assert bright_spots(pixels, x, z)[0] == pytest.approx(place_mm, abs=0.3)
            row = (pixels[..., 2] - pixels[..., 0]).sum(axis=1).argmax()
            assert np.interp(row + 0.5, [0, len(pixels)], z) == pytest.approx(22, abs=0.2)
        return tiles

    click_tile(page, *eventually(each_has_its_target)[3], (0.5, 0.5))
    page.await_target(lambda: page.image(GRID), places_mm[3], 0.3)
    assert page.image(GRID).middle(page.image(GRID).blues)[1] == pytest.approx(22, abs=0.1)


def test_arrows_follow_the_flow_over_its_speed(lab, page):
    flow = np.array([0.03, -0.04])[:, None, None] * (X_M > 0)
    show(lab, page, stream_of([flow], "velocity_vector", "component", unit="m/s"))

    def arrows():
        picture = page.image(GRID)
        assert picture.pixels[:, : picture.width // 2 - 24].max() == 0
        labels, n = ndimage.label(picture.pixels[..., 2] > 110, np.ones((3, 3)))
        assert n > 50
        return picture, np.argwhere(labels == np.argsort(np.bincount(labels.ravel()))[n // 2])[
            :, ::-1
        ]

    picture, pixels = eventually(arrows)
    along, aside = np.array([[0.6, -0.8], [0.8, 0.6]]) @ (pixels - pixels.mean(axis=0)).T
    assert np.ptp(along) == pytest.approx(24, abs=3) and along[abs(aside) > 1.5].min() > 0
    page.mouse_to(picture, (5, 15)).perform()
    page.await_text("#image .cursor", "50 mm/s")


def test_a_map_is_shown_first_with_the_ends_of_its_tracks(lab, page):
    """One bubble crosses the grid at a depth of 15 mm, in 100 frames."""
    names = ["sequence", "x_m", "y_m", "z_m", "amplitude", "track"]
    names += [f"v{axis}_m_per_s" for axis in "xyz"]
    columns = [(name, "uint64" if name in ("sequence", "track") else "float32") for name in names]
    rows = np.zeros(100, np.dtype(columns, align=True))
    rows["sequence"], rows["x_m"], rows["z_m"] = range(100), np.linspace(-0.008, 0.008, 100), 0.015
    description = {"dtype": "table", "shape": [100], "axes": ["row"], "quantity": "table"}
    description["columns"] = [{"name": name, "dtype": dtype} for name, dtype in columns]
    description |= {"n_source_frames": 100, "frame_rate_hz": 100, "center_frequency_hz": 5e6}
    description |= {"sound_speed_m_per_s": 1540, "region_m": [[-0.01, 0, 0.01], [0.01, 0, 0.025]]}
    counts = {"n_rows": np.uint64([100]), "n_overflowed": np.uint64([0])}
    stream = add_stamps(Stream(description, {"data": rows} | counts), None, 1, [])
    show(lab, page, stream, stage("map", "density", grid=GRID))

    def tail_mm():
        picture = page.image(GRID)
        tail = picture.pixels[..., 2] > picture.pixels[..., 0]
        assert picture.middle(picture.pixels[..., 0] > 200)[1] == pytest.approx(15, abs=0.3)
        return picture.middle(tail) if tail.any() else None

    eventually(lambda: tail_mm() == pytest.approx((8 - 16 * 19.5 / 99, 15), abs=0.3))
    page.click("[name=tracks]")
    eventually(lambda: tail_mm() is None)


def test_dragging_the_gate_shows_the_spectrum_of_another_vessel(lab, page):
    """Blood comes at 0.1 m/s on the left, and goes at 0.2 m/s on the right."""
    rate_hz, frequency_hz, n_frames = 4000, 5e6, 256
    velocity = np.where(X_M < 0, 0.1, -0.2)
    turns = 2 * frequency_hz * velocity / 1540 / rate_hz * np.arange(n_frames)[:, None, None]
    facts = {"frame_rate_hz": rate_hz, "center_frequency_hz": frequency_hz, "dtype": "complex64"}
    stream = stream_of(turns, "signal", sound_speed_m_per_s=1540, **facts)
    stream.datasets["data"] = np.exp(2j * np.pi * turns).astype("complex64")
    stream.datasets["timestamp_s"] = np.arange(n_frames) / rate_hz
    stages = [stage("ensemble", "ensemble", n_frames=32, stride=16)]
    stages += [stage("spectrum", "spectral_doppler", gate_m=[-0.005, 0.015])]
    viewer = show(lab, page, stream, *stages, state="Live", loop=True, rate_hz=160)

    def flows_at(m_per_s):
        assert page.numbers("#velocities output")[0] == pytest.approx(m_per_s, abs=0.015)
        picture = page.picture((0, 1), (0.308, -0.308), "#doppler")
        row = picture.pixels[:, -3].sum(axis=1).argmax()
        assert picture.place(0, row)[1] == pytest.approx(m_per_s, abs=0.03)

    eventually(lambda: flows_at(0.1))
    eventually(lambda: page.find("#gate").is_displayed())
    picture = eventually(lambda: page.image(GRID))
    held = page.mouse_to(picture, (-5, 15)).click_and_hold()
    page.mouse_to(picture, (6, 20), held).release().perform()
    eventually(lambda: flows_at(-0.2))
    rows = viewer.socket().ask(control={"controls": True})["value"]
    (gate_m,) = [row["value"] for row in rows if row["key"] == "spectrum.gate_m"]
    assert gate_m == pytest.approx([0.006, 0.02], abs=4e-4)
