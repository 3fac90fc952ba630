"""Power, velocity, overlays and ensembles on the canvas."""

import numpy as np
import pytest

from tests.pipeline.test_ports import duplex, overlay
from tests.support import stage
from tests.viewer.page import eventually
from tests.viewer.scene import GRID, SCAN, Tap, Viewer, to_decibels

X_MM, Z_MM = np.meshgrid(*(1e3 * np.linspace(*GRID[key]) for key in ("x_m", "z_m")))
TOWARDS_MM, AWAY_MM = (-3, 14), (2, 22)
NYQUIST = {"nyquist_m_per_s": 0.5}


def spot(place_mm, radius_mm=1.01):
    return np.hypot(X_MM - place_mm[0], Z_MM - place_mm[1]) < radius_mm


def show(page, tap, name, values, **description):
    values = np.asarray(values, description.get("dtype", "float32"))
    tap.socket.send_multipart(Tap.message(name, values, **description))
    page.await_text("#image .name", name)


def over_grey(flow):
    return [np.full(flow.shape, -10), flow]


def cursor_at(page, picture, place_mm):
    page.mouse_to(picture, place_mm).perform()
    return page.text("#image .cursor")


def test_a_velocity_reads_the_same_on_the_bar_the_cursor_and_the_profile(lab, page):
    tap = Tap(lab, page)
    speeds = 0.2 * spot(TOWARDS_MM) - 0.05 * spot(AWAY_MM)
    show(page, tap, "speed", speeds, quantity="velocity", **NYQUIST)
    picture = page.image(GRID)
    assert picture.middle(picture.reds) == pytest.approx(TOWARDS_MM, abs=0.1)
    assert picture.read_off(*TOWARDS_MM, -0.5, 0.5) == pytest.approx(0.2, abs=0.005)
    assert "0.200 m/s towards" in cursor_at(page, picture, TOWARDS_MM)
    page.slide("#image [name=scale]", 16)
    picture = page.image(GRID)
    assert picture.middle(picture.blues) == pytest.approx(AWAY_MM, abs=0.1)
    assert picture.read_off(*AWAY_MM, -0.08, 0.08) == pytest.approx(-0.05, abs=0.001)
    page.mouse_to(picture, AWAY_MM).click().perform()
    assert page.text("#across output") == "peak −50.00 mm/s away"

    flow = np.where(speeds, speeds, np.nan)
    show(page, tap, "both", over_grey(flow), quantity="velocity_overlay", **NYQUIST)
    picture = page.image(GRID)
    assert np.median(picture.greys) == pytest.approx(255 * 30 / 40, abs=1)
    beside_mark = np.add(AWAY_MM, 0.5)
    assert picture.read_off(*beside_mark, -0.08, 0.08) == pytest.approx(-0.05, abs=0.001)
    assert "−10.0 dB  ·  no flow" in cursor_at(page, picture, (4, 12))


def test_a_power_is_in_ten_times_its_logarithm(lab, page):
    tap = Tap(lab, page)
    powers = 5e6 * np.exp(-((X_MM + 3) ** 2) - (Z_MM - 14) ** 2) + 5e4 * spot(AWAY_MM)
    show(page, tap, "power", powers, quantity="power")
    picture = page.image(GRID)
    assert picture.read_off(*AWAY_MM, -60, 0) == pytest.approx(-20, abs=0.5)
    assert picture.reds.any()
    assert "−20.0 dB (50000)" in cursor_at(page, picture, AWAY_MM)
    page.mouse_to(picture, TOWARDS_MM).click().perform()
    assert page.numbers("#down output")[-1] == pytest.approx(2 * np.sqrt(np.log(4)), abs=0.005)

    flow = np.select([spot(TOWARDS_MM), spot(AWAY_MM)], [-8, -22], np.nan)
    show(page, tap, "both", over_grey(flow), quantity="power_overlay", flow_range_db=25)
    picture = page.image(GRID)
    assert picture.read_off(*AWAY_MM, -25, 0) == pytest.approx(-22, abs=0.3)
    assert list(picture.colour(4, 12)) == [191] * 3
    assert "−10.0 dB  ·  flow −22.0 dB" in cursor_at(page, picture, AWAY_MM)
    page.slide("#image [name=flow]", 20)
    picture = page.image(GRID)
    assert picture.middle(picture.reds) == pytest.approx(TOWARDS_MM, abs=0.1)


def test_flow_lies_on_a_sector_a_list_and_a_slice(lab, page):
    tap = Tap(lab, page)
    description = {"quantity": "velocity_overlay", **NYQUIST}

    def check(across, down, want_mm):
        picture = page.picture(across, down)
        assert picture.middle(picture.reds) == pytest.approx(want_mm, abs=0.1)
        assert not picture.blues.any() and (picture.greys == 191).mean() > 0.4

    flow = np.full((201, 61), np.nan)
    flow[97:104, 44:47] = 0.2
    grid = {"r_m": [0.01, 0.03, 201], "angle_rad": [-0.3, 0.3, 61]}
    show(page, tap, "fan", over_grey(flow), grid=grid, **description)
    across, down = 30.05 * np.sin([-0.305, 0.305]), (9.95 * np.cos(0.305), 30.05)
    check(across, down, (20 * np.sin(0.15), 20 * np.cos(0.15)))

    x, z = np.meshgrid(np.linspace(0, 0.005, 51), np.linspace(0.017, 0.021, 41))
    grid = {"points_m": np.stack([x, 0 * x, z], -1).reshape(-1, 3).tolist()}
    flow = np.where(np.hypot(x - 0.002, z - 0.02) < 1.5e-4, 0.2, np.nan).ravel()
    show(page, tap, "dots", over_grey(flow), grid=grid, **description)
    check((-0.15, 5.15), (16.85, 21.15), (2, 20))

    flow = np.full((321, 3, 121), np.nan)
    flow[:, 0][spot(AWAY_MM)], flow[:, 2][spot(TOWARDS_MM)] = -0.2, 0.2
    show(page, tap, "cube", over_grey(flow), grid=GRID | {"y_m": [0, 0.002, 3]}, **description)
    page.slide("[name=slice]", 2)
    eventually(lambda: check((-6.05, 6.05), (9.975, 26.025), TOWARDS_MM))


def test_an_ensemble_is_stepped_through(lab, page):
    places_mm = [(-3, 14), (0, 18), (3, 22)]
    frames = [1j * spot(place_mm) for place_mm in places_mm]
    description = {"dtype": "complex64", "quantity": "signal", "axes": ["ensemble", "z", "x"]}
    show(page, Tap(lab, page), "frames", frames, **description)
    assert not page.find("#image [name=transmit]").is_displayed()
    for member, place_mm in enumerate(places_mm):
        page.slide("#image [name=frame]", member)
        page.await_target(lambda: page.image(GRID), place_mm)
        assert page.text("#image .frame") == f"frame {5 + member} of 5–7"


STILL_MM, RATE_HZ, SPEED = (3, 13), 4000, 0.154  # a quarter turn a frame


def flow_graph(folder):
    """One point nears the probe, a weaker one leaves it, and a strong one is still."""

    def echo(place_mm, speed, n):
        return SCAN.rf(place_mm[0] / 1e3, place_mm[1] / 1e3 - speed * (n - 3.5) / RATE_HZ)

    points = (1, TOWARDS_MM, SPEED), (0.4, AWAY_MM, -SPEED), (10, STILL_MM, 0)
    frames = np.stack([sum(a * echo(at, speed, n) for a, at, speed in points) for n in range(8)])
    return [
        *to_decibels(SCAN.source(folder, frames, frame_rate_hz=RATE_HZ)),
        stage("group", "ensemble", input="sum", n_frames=8),
        stage("wall", "clutter_filter", method="polynomial", n_removed=1),
        stage("power", "power_doppler"),
        stage("speed", "color_doppler", input="wall"),
        stage("both", "overlay", input=["db", "speed", "power"], threshold_db=12),
    ]


def test_blood_that_nears_the_probe_is_red_at_its_place(device_lab, page):
    stages = flow_graph(device_lab.folder)
    stages[0] |= {"loop": True, "rate_hz": 16}
    page.open(Viewer.of(device_lab, stages), "Live")
    page.await_text("#image .name", "both")
    picture = page.image(GRID)
    assert picture.middle(picture.reds) == pytest.approx(TOWARDS_MM, abs=0.1)
    assert picture.middle(picture.blues) == pytest.approx(AWAY_MM, abs=0.1)
    assert picture.target == pytest.approx(STILL_MM, abs=0.1)
    nyquist = SCAN.c * RATE_HZ / (4 * SCAN.fc)
    assert picture.read_off(*AWAY_MM, -nyquist, nyquist) == pytest.approx(-SPEED, rel=0.05)

    page.await_text('.stage[title^="both"]', "overlay of db, speed, power")
    assert len(page.browser.find_elements("css selector", "#graph .wire")) == len(stages) + 1

    page.type("both.threshold_db", 4)
    eventually(lambda: not page.image(GRID).blues.any())
    page.type("wall.n_removed", 0)
    eventually(lambda: not page.image(GRID).reds.any())
    page.type("wall.n_removed", 9)
    page.await_text("#refusal", "n_removed")

    page.watch("group")
    page.await_text("#image .name", "group")
    page.await_target(lambda: page.image(GRID), STILL_MM)
    page.click("#freeze")
    page.await_text("#state", "Frozen")
    page.slide("#image [name=frame]", 5)
    eventually(lambda: page.frame() % 8 == 5)
    shown, first, last = page.numbers("#image .frame")
    assert (first, last) == (shown - 5, shown + 2)


def test_a_sources_ports_are_shown_in_the_graph(lab, page):
    viewer = Viewer.of(lab, [duplex(lab.runner) | {"rate_hz": 20}, *overlay()])
    page.open(viewer, "Paused")
    page.watch("both")
    page.await_text("#image .name", "both")
    page.watch("rf:1")
    page.await_text("#channels .name", "rf:1")
