"""Changing a running pipeline from the page, and following one that comes and goes."""

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from tests.stages.test_tables import write
from tests.support import stage
from tests.viewer.page import eventually
from tests.viewer.scene import GRID, SCAN, TARGET_MM, Viewer, endless, simulated, to_decibels

SPEED = "rf.acquisition.sound_speed_m_per_s"


@pytest.mark.parametrize("state", ["Live", "Paused"])
def test_the_sound_speed_moves_the_target(device_lab, page, state):
    source = endless(0, 20) if state == "Live" else simulated(0, 20)
    page.open(Viewer.of(device_lab, to_decibels(source)), state)
    page.await_target(lambda: page.image(GRID), (0, 20))
    page.type(SPEED, 1580)
    page.await_target(lambda: page.image(GRID), (0, 20 * 1580 / 1540))

    slider = page.find(f'[aria-label="{SPEED}"]')
    ActionChains(page.browser).move_to_element_with_offset(slider, -24, 0).click().perform()
    speed = float(slider.get_property("value"))
    assert speed < 1520
    page.await_target(lambda: page.image(GRID), (0, 20 * speed / 1540))


def test_time_zero_and_the_grid_move_it_too(lab, page):
    page.open(Viewer.of(lab, to_decibels(simulated(0, 20))), "Paused")
    page.type("rf.acquisition.t0_s", 1)
    page.await_target(lambda: page.image(GRID), (0, 20 + 1.54 / 2))
    page.click(".reset:enabled")
    page.type("das.grid.x_m.first", -2)
    page.type("das.grid.z_m.last", 22)
    grid = {"x_m": [-0.002, 0.006, 121], "z_m": [0.010, 0.022, 321]}
    page.await_target(lambda: page.image(grid), (0, 20))


def test_a_layers_speed_and_bottom_move_the_target(lab, page):
    """Straight down, the time in each layer is its thickness over its speed."""
    layers = [{"sound_speed_m_per_s": 1540, "bottom_m": 0.005}, {"sound_speed_m_per_s": 1540}]
    stages = to_decibels(simulated(0, 20))
    stages[2] |= {"layers": layers, "f_number": 3}
    page.open(Viewer.of(lab, stages), "Paused")
    page.type("das.layers.1.sound_speed_m_per_s", 1600)
    page.await_target(lambda: page.image(GRID), (0, 5 + 15 * 1600 / 1540))
    page.type("das.layers.0.bottom_m", 12)
    page.await_target(lambda: page.image(GRID), (0, 12 + 8 * 1600 / 1540))


def test_another_table_moves_the_target_and_the_coherence_factor_narrows_it(lab, page):
    x, z = np.meshgrid(np.linspace(*GRID["x_m"]), np.linspace(*GRID["z_m"]))
    for name, deeper_m in ("a.h5", 0), ("b.h5", 1e-3):
        back = np.hypot(np.subtract.outer(SCAN.x, x), z - deeper_m) / SCAN.c
        there = [(x * np.sin(a) + (z - deeper_m) * np.cos(a)) / SCAN.c for a in SCAN.angles]
        write(lab.folder / name, {"transmit_s": there, "receive_s": back})
    stages = to_decibels(simulated(0, 20))
    stages[2]["tables"] = ["a.h5", "b.h5"]
    page.open(Viewer.of(lab, stages), "Paused")
    page.type("das.table_index", 1)
    page.await_target(lambda: page.image(GRID), (0, 21))
    page.mouse_to(page.image(GRID), (0, 21)).click().perform()
    summed_mm = page.numbers("#across output")[-1]
    page.choose("das.method", "coherence_factor")
    eventually(lambda: page.numbers("#across output")[-1] < 0.8 * summed_mm)


def test_a_smaller_or_tapered_aperture_widens_the_target(lab, page):
    page.open(Viewer.of(lab, to_decibels(simulated(0, 20))), "Paused")
    page.mouse_to(page.image(GRID), (0, 20)).click().perform()
    whole_mm = page.numbers("#across output")[-1]
    page.type("das.f_number", 3)
    eventually(lambda: page.numbers("#across output")[-1] > 1.3 * whole_mm)
    narrowed_mm = page.numbers("#across output")[-1]
    page.choose("das.window", "hann")
    eventually(lambda: page.numbers("#across output")[-1] > 1.1 * narrowed_mm)
    page.type("db.range_db", 25)
    page.await_text("#image [name=range] + output", "25 dB")


def test_an_empty_f_number_is_auto(lab, page):
    stages = to_decibels(simulated(0, 20))
    del stages[2]["f_number"]
    page.open(Viewer.of(lab, stages), "Paused")
    page.mouse_to(page.image(GRID), (0, 20)).click().perform()
    field = page.find('[name="das.f_number"]')
    assert (field.get_property("value"), field.get_property("placeholder")) == ("", "auto")
    auto_mm = page.numbers("#across output")[-1]
    page.type("das.f_number", 4)
    eventually(lambda: page.numbers("#across output")[-1] > 1.3 * auto_mm)
    page.type("das.f_number", Keys.DELETE)
    eventually(lambda: page.numbers("#across output")[-1] == auto_mm)


def test_a_refusal_is_shown_and_the_run_goes_on(lab, page):
    page.open(Viewer.of(lab, to_decibels(endless())), "Live")
    page.type(SPEED, -5)
    page.await_text("#refusal", "sound_speed_m_per_s")
    assert page.find("#refusal").is_displayed()
    eventually(lambda: page.find(f'[name="{SPEED}"]').get_property("value") == "1540")
    refused_at = page.frame()
    eventually(lambda: page.frame() > refused_at + 3)
    page.type(SPEED, 1500)
    eventually(lambda: not page.find("#refusal").is_displayed())


def test_replay_holds_at_its_end_and_seeks(lab, page):
    depths_mm = [14, 17, 20, 23]
    source = SCAN.source(lab.folder, np.stack([SCAN.rf(0, z_mm / 1e3) for z_mm in depths_mm]))
    lab.runner.run([source, stage("file", "save", path="scan.h5")])
    grid = [f"--set=das.grid.{key}={axis}" for key, axis in GRID.items()]
    page.open(Viewer(lab, "replay", "scan.h5", "--view", *grid), "Paused")
    page.await_target(lambda: page.image(GRID), (0, depths_mm[-1]))
    for position in (1, 0, 2):
        page.slide('[name="rf.position"]', position)
        page.await_target(lambda: page.image(GRID), (0, depths_mm[position]))
    page.click('[name="rf.paused"]')
    page.await_target(lambda: page.image(GRID), (0, depths_mm[-1]))
    assert not list(lab.folder.glob("*.png"))


def test_pausing_and_recording(lab, page):
    clip = stage("clip", "save", path="clip.h5", enabled=False)
    viewer = Viewer.of(lab, [*to_decibels(endless()), clip])
    page.open(viewer, "Live")
    before = page.frame()
    page.click(".record")
    page.await_text(".record", "Recording")
    socket = viewer.socket()
    during = socket.ask(control={"report": True})["value"]["stages"][0]["frames_out"] + 2
    eventually(lambda: page.frame() > during)
    page.click(".record")
    page.await_text(".record", "Record clip")
    after = socket.ask(control={"report": True})["value"]["stages"][0]["frames_out"] + 2
    eventually(lambda: page.frame() > after)
    page.click('[name="rf.paused"]')
    page.await_text("#state", "Paused")
    eventually(lambda: page.numbers(".stage .rate") == [0])
    viewer.stop()
    recorded = lab.saved("clip.h5")["sequence"]
    assert before < recorded[0] <= during <= recorded[-1] < after


def test_the_graph_gives_each_stage_and_marks_what_is_watched(lab, page):
    page.open(Viewer.of(lab, to_decibels(endless())), "Live")
    eventually(lambda: min(page.numbers(".stage .rate") + page.numbers(".stage .time")) > 0)

    def names(selector):
        return [name.text for name in page.browser.find_elements("css selector", selector)]

    assert names(".stage b") == ["rf", "iq", "das", "sum", "db"]
    assert names(".stage[aria-pressed=true] b") == ["rf", "db"]
    wire = page.find("#graph g:nth-of-type(4) .reach")
    ActionChains(page.browser).move_to_element(wire).click().perform()
    page.click("#close")
    page.await_text("#image .name", "sum")
    assert names(".stage[aria-pressed=true] b") == ["sum"]


def test_the_page_outlives_run_with_view(lab, page):
    first = Viewer.of(lab, to_decibels(endless()))
    page.open(first, "Live")
    first.stop()
    page.await_text("#state", "Stopped")
    same_token = {"SONOPIPE_TOKEN": first.query.removeprefix("?token=")}
    Viewer.of(lab, to_decibels(endless(-3, 15)), listen=first.listen, env=same_token)
    page.await_text("#state", "Live")
    page.await_target(lambda: page.image(GRID), (-3, 15))


def test_view_starts_before_the_pipeline_and_survives_its_restart(lab, page):
    tap, control = lab.endpoint("tcp"), lab.endpoint("ipc")
    page.open(Viewer(lab, "view", tap, "--control", control), "Waiting")
    for place_mm in (TARGET_MM, (0, 15)):
        stages = [*to_decibels(endless(*place_mm)), stage("tap", "tap", endpoint=tap)]
        run = lab.run(stages, "--control", control)
        page.await_text("#state", "Live")
        page.await_target(lambda: page.image(GRID), place_mm)
        eventually(lambda: not page.find("aside").get_property("inert"))
        page.type("rf.acquisition.t0_s", 1)
        page.await_target(lambda: page.image(GRID), np.add(place_mm, (0, 1.54 / 2)), 0.15)
        run.process.kill()
        page.await_text("#state", "Stopped")
