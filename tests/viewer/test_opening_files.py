"""`view` on a recording or a config, and the config that its page saves."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.support import stage
from tests.viewer.scene import GRID, SCAN, Viewer, simulated, to_decibels

SPEED = "rf.acquisition.sound_speed_m_per_s"


def record(lab, name):
    lab.runner.run([simulated(0, 20), stage("file", "save", path=name)])
    return name


def change(socket, values):
    assert socket.ask(control={"set": values})["ok"]


def test_saved_settings_give_the_image_that_was_tuned(lab):
    name = record(lab, "scan.h5")
    viewer = Viewer(lab, "view", name, "--device", "cpu", "--set", f"das.grid={json.dumps(GRID)}")
    socket = viewer.socket()
    assert socket.next_frame("db")["format"]["grid"] == GRID
    change(socket, {SPEED: 1600, "das.f_number": 3})
    change(socket, {"db.range_db": 33})
    assert socket.ask(save=True)["path"] == "scan-settings.json"
    assert "saved as scan-settings.json" in viewer.stderr
    assert not list(lab.folder.glob("*.png"))

    stages = json.loads((lab.folder / "scan-settings.json").read_text())["stages"]
    assert "rate_hz" not in stages[0] and stages[-2]["range_db"] == 33
    lab.runner("run", "scan-settings.json")
    assert (lab.folder / "scan.png").exists()
    image = lab.runner.output(stages[:-1])["data"][0]
    depth_m = np.linspace(*GRID["z_m"])[image.max(axis=1).argmax()]
    assert depth_m == approx(0.020 * 1600 / SCAN.c, abs=1e-4)


def test_saving_replaces_nothing_and_follows_no_link(lab):
    (lab.folder / "scan-settings.json").write_text("precious")
    (lab.folder / "scan-settings-2.json").symlink_to("elsewhere")
    socket = Viewer(lab, "view", record(lab, "scan.h5"), "--device", "cpu").socket()
    assert socket.ask(save=True)["path"] == "scan-settings-3.json"
    assert socket.ask(save="../other.json")["path"] == "scan-settings-4.json"
    assert (lab.folder / "scan-settings.json").read_text() == "precious"
    assert not (lab.folder / "elsewhere").exists()


def test_a_viewed_config_writes_nothing_and_keeps_its_outputs_when_saved(lab):
    folder = lab.folder / "study"
    folder.mkdir()
    record(lab, "study/scan.h5")
    (folder / "out.h5").write_text("precious")
    stages = to_decibels(stage("rf", "replay", path="scan.h5", rate_hz=50))
    stages.insert(2, stage("file", "save", path="out.h5", overwrite=True))
    config = {"description": 'My "study"', "stages": stages}
    (folder / "a-settings.json").write_text(json.dumps(config))
    viewer = Viewer(lab, "view", "study/a-settings.json", "--device", "cpu")
    socket = viewer.socket()
    socket.next_frame("db")
    change(socket, {"db.range_db": 20})
    assert socket.ask(save=True)["path"] == "study/a-settings-2.json"
    stages[-1]["range_db"] = 20
    assert json.loads((folder / "a-settings-2.json").read_text()) == config
    assert "view writes and publishes nothing" in viewer.stderr
    assert (folder / "out.h5").read_text() == "precious"


def test_a_recording_that_is_on_is_not_saved_as_a_setting(lab):
    clip = stage("clip", "save", path="clip.h5", enabled=False, overwrite=True)
    socket = Viewer.of(lab, [*to_decibels(simulated()), clip]).socket()
    change(socket, {"clip.enabled": True})
    saved = json.loads((lab.folder / socket.ask(save=True)["path"]).read_text())
    assert saved["stages"][-1] == clip


def test_a_folder_that_is_gone_is_reported_and_the_run_goes_on(lab):
    (lab.folder / "gone").mkdir()
    config = lab.runner.config(to_decibels(simulated()), "gone/a.json")
    socket = Viewer(lab, "view", config, "--device", "cpu").socket()
    (lab.folder / "gone").rename(lab.folder / "moved")
    assert "gone/a-settings.json" in socket.ask(save=True)["error"]
    socket.next_frame("db")


def test_a_tap_has_no_settings(lab):
    socket = Viewer(lab, "view", lab.endpoint("ipc")).socket()
    assert "no settings" in socket.ask(save=True)["error"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.mat"], "absent.mat"),
        (["absent.json"], "absent.json"),
        (["localhost:5555"], "need tcp://"),
        (["ipc://tap", "--preset", "color"], "are for a file"),
        (["absent.json", "--preset", "color"], "is for a recording"),
    ],
)
def test_what_cannot_be_viewed_is_refused(cpu, words, cause):
    assert cause in cpu("view", *words, status=2).stderr


def test_the_page_saves_a_typed_value_and_shows_the_name_as_text(lab, page):
    stem = "<b id=bold>$(\"a\") 'é' %s"
    page.open(Viewer(lab, "view", record(lab, f"{stem}.h5"), "--device", "cpu"), "Paused")
    page.type(SPEED, 1580)
    page.click("#settings button")
    page.await_text("#settings output", f"Saved as {stem}-settings.json")
    assert not page.browser.find_elements("css selector", "#bold")
    source = json.loads((lab.folder / f"{stem}-settings.json").read_text())["stages"][0]
    assert (source["path"], source["acquisition"]) == (f"{stem}.h5", {"sound_speed_m_per_s": 1580})
