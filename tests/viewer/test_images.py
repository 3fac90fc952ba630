"""Images on the canvas, and the tools that measure them."""

import shutil

import numpy as np
import pytest
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from tests.physics import width
from tests.support import ROOT, imaging
from tests.viewer.page import Picture, edges_mm, eventually
from tests.viewer.scene import GRID, SCAN, TARGET_MM, Viewer, endless, simulated, to_decibels


def test_a_target_is_at_its_place_on_every_edge(device_lab, page):
    page.open(Viewer.of(device_lab, to_decibels(endless())), "Live")
    for edge in ("db", "sum", "das"):
        page.watch(edge)
        page.await_text("#image .name", edge)
        page.await_target(lambda: page.image(GRID), TARGET_MM)


def test_each_transmit_has_its_own_image(lab, page):
    places_mm = [(-3, 14), (0, 18), (3, 22)]
    frame = np.stack([SCAN.rf(x / 1e3, z / 1e3)[i] for i, (x, z) in enumerate(places_mm)])
    page.open(Viewer.of(lab, to_decibels(SCAN.source(lab.folder, frame))), "Paused")
    page.watch("das")
    page.await_text("#image .name", "das")
    for transmit, place_mm in enumerate(places_mm):
        page.slide("#image [name=transmit]", transmit)
        page.await_target(lambda: page.image(GRID), place_mm)


def test_the_cursor_ruler_and_profiles_measure(lab, page):
    envelope = abs(lab.runner.output([simulated(), *imaging(GRID)])["data"][0])
    row, column = np.unravel_index(envelope.argmax(), envelope.shape)
    x_mm, z_mm = (1e3 * np.linspace(*GRID[key]) for key in ("x_m", "z_m"))
    page.open(Viewer.of(lab, to_decibels(simulated())), "Paused")
    picture = page.image(GRID)

    page.mouse_to(picture, TARGET_MM).perform()
    assert page.numbers("#image .cursor")[:2] == pytest.approx(TARGET_MM, abs=0.06)
    assert page.numbers("#image .cursor")[2] > -2

    page.click("#peak")
    page.mouse_to(picture, np.add(TARGET_MM, 0.2)).click().perform()
    widths_mm = [page.numbers(f"{chart} output")[-1] for chart in ("#across", "#down")]
    wanted_mm = [width(envelope[row], x_mm, column), width(envelope[:, column], z_mm, row)]
    assert widths_mm == pytest.approx(wanted_mm, abs=0.002)

    page.click("#ruler")
    held = page.mouse_to(picture, (-3, 12)).click_and_hold()
    page.mouse_to(picture, (3, 20), held).release().perform()
    assert page.numbers("#distance") == pytest.approx([10], abs=0.06)


def test_range_and_gain_set_the_shades(lab, page):
    page.open(Viewer.of(lab, to_decibels(simulated())), "Paused")
    page.slide("#image [name=range]", 80)
    assert np.median(page.image(GRID).greys) == pytest.approx(255 * 40 / 80, abs=1)
    page.slide("#image [name=gain]", 20)
    assert np.median(page.image(GRID).greys) == pytest.approx(255 * 60 / 80, abs=1)


def test_the_wheel_zooms_about_the_pointer(lab, page):
    page.open(Viewer.of(lab, to_decibels(simulated())), "Paused")
    before = page.image(GRID)
    corner = page.find("#image .picture").rect
    x, y = np.add(before.on_canvas(*TARGET_MM), (corner["x"], corner["y"])).round().astype(int)
    origin = ScrollOrigin.from_viewport(int(x), int(y))
    page.mouse_to(before, TARGET_MM).scroll_from_origin(origin, 0, -120).perform()
    eventually(lambda: (page.image(GRID).greys > 0).sum() > 1.3 * (before.greys > 0).sum())
    assert page.image(GRID).target == pytest.approx(TARGET_MM, abs=0.1)


def test_the_saved_picture_has_the_target(lab, page):
    page.open(Viewer.of(lab, to_decibels(simulated())), "Paused")
    behaviour = {"behavior": "allow", "downloadPath": str(lab.folder)}
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
    page.click("#image .save")
    path = lab.folder / "db_0.png"
    eventually(lambda: path.exists() and path.stat().st_size > 0)
    saved = Picture(path.read_bytes(), edges_mm(GRID["x_m"]), edges_mm(GRID["z_m"]))
    assert saved.target == pytest.approx(TARGET_MM, abs=0.1)


def test_a_grid_that_runs_backwards_is_not_mirrored(lab, page):
    grid = {key: [last, first, count] for key, (first, last, count) in GRID.items()}
    page.open(Viewer.of(lab, to_decibels(simulated(), grid)), "Paused")
    page.await_target(lambda: page.image(grid), TARGET_MM)


def test_a_sector_is_a_fan(lab, page):
    grid = {"r_m": [0.01, 0.03, 401], "angle_rad": [-0.2, 0.4, 121], "apex_m": [0, 0, -0.003]}
    page.open(Viewer.of(lab, to_decibels(simulated(), grid)), "Paused")
    across, down = 30 * np.sin([-0.2025, 0.4025]), (10 * np.cos(0.4) - 3, 27)
    page.await_target(lambda: page.picture(across, down), TARGET_MM)
    greys = page.picture(across, down).greys
    assert greys[3, 3] < 0 and greys[-3, -3] < 0 and greys[-9, greys.shape[1] // 3] >= 0


def test_a_list_of_points_is_drawn_where_they_lie(lab, page):
    x, z = np.meshgrid(np.linspace(0, 0.005, 51), np.linspace(0.017, 0.021, 41))
    points = np.random.default_rng(1).permutation(np.stack([x, 0 * x, z], -1).reshape(-1, 3))
    page.open(Viewer.of(lab, to_decibels(simulated(), {"points_m": points.tolist()})), "Paused")
    page.await_target(lambda: page.picture((-0.15, 5.15), (16.85, 21.15)), TARGET_MM)


def test_a_volume_is_sliced_three_ways(lab, page):
    side = np.linspace(-0.002, 0.002, 12)
    probe = {"positions_m": [[x, y, 0] for x in side for y in side]}
    point = {"position_m": [0.001, -0.0006, 0.008]}
    source = simulated(acquisition=SCAN.acquisition(probe=probe), scatterers=[point], n_samples=400)
    grid = {"x_m": [-0.002, 0.002, 41], "y_m": [-0.0015, 0.0015, 31], "z_m": [0.007, 0.01, 61]}
    x, y, z = (edges_mm(axis) for axis in grid.values())
    page.open(Viewer.of(lab, to_decibels(source, grid)), "Paused")
    page.slide("[name=slice]", 9)
    page.await_target(lambda: page.picture(x, z), (1, 8))
    page.click("#peak")
    page.mouse_to(page.picture(x, z), (1, 8)).click().perform()
    page.choose("plane", "x–y")
    page.await_target(lambda: page.picture(x, y), (1, -0.6))
    page.choose("plane", "y–z")
    page.await_target(lambda: page.picture(y, z), (-0.6, 8))


def test_freezing_holds_the_frame_and_steps_back_through_earlier_ones(lab, page):
    """Frame n has its target at x = n % 5 - 2 mm."""
    frames = np.stack([SCAN.rf(x_mm / 1e3, 0.02) for x_mm in range(-2, 3)])
    source = SCAN.source(lab.folder, frames) | {"loop": True, "rate_hz": 8}
    viewer = Viewer.of(lab, to_decibels(source))
    page.open(viewer, "Live")
    eventually(lambda: int(page.find("#state").get_attribute("data-n-shown")) > 4)
    page.click("#freeze")
    page.await_text("#state", "Frozen")
    socket = viewer.socket()
    eventually(lambda: socket.next_frame("db")["sequence"] > page.frame() + 3)

    seen = [page.frame()]
    for _ in range(3):
        page.click("#older")
        eventually(lambda: page.frame() < seen[-1])
        seen.append(page.frame())
        assert page.image(GRID).target == pytest.approx((seen[-1] % 5 - 2, 20), abs=0.1)
    page.click("#newer")
    eventually(lambda: page.frame() == seen[-2])
    page.click("#freeze")
    eventually(lambda: page.frame() > seen[0] + 3)


def test_the_phantom_moves(lab, page):
    config = shutil.copy(ROOT / "configs/phantom.json", lab.folder)
    page.open(Viewer(lab, "run", config, "--view"), "Live")
    first = page.picture((0, 1), (0, 1)).greys
    eventually(lambda: abs(page.picture((0, 1), (0, 1)).greys - first).max() > 100)
