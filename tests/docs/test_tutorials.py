"""Each tutorial runs as it is written, prints what it says, and ends in its pictures."""

import re

import numpy as np
import pytest
from PIL import Image

from tests.bindings.octave import needs_octave
from tests.docs.tutorial import TUTORIALS, Reader, says
from tests.formats import verasonics
from tests.formats.verasonics import Scanner, Shot, linear, plane
from tests.physics import peak
from tests.support import recording

pytestmark = pytest.mark.unsanitized


def page(name):
    return (TUTORIALS / f"{name}.md").read_text()


def follow(folder, text, *pictures):
    reader = Reader(folder)
    reader.follow(text)
    for name in pictures:
        with Image.open(folder / name) as picture:
            width, height = picture.size
            within_axes = picture.crop((width // 4, height // 6, 2 * width // 3, 5 * height // 6))
            assert len(np.unique(within_axes.convert("L"))) > 20, name
    return reader


def test_every_tutorial_has_a_test():
    for path in TUTORIALS.glob("*.md"):
        assert f"test_{path.stem.replace('-', '_')}" in globals()


def test_a_printed_number_may_differ_by_one_in_its_last_decimal():
    assert says("a\nT-T  6.19 mm\n", "T-T 6.18 mm")
    assert not says("T-T 6.20 mm", "T-T 6.18 mm")
    assert not says("found: 0", "found: 1")


def test_first_scan(cpu):
    text = page("first-scan")
    for name in set(
        re.findall(r"`([\w.]+\.(?:mat|hdf5))`", text.partition("## The recordings")[2])
    ):
        (cpu.folder / name).symlink_to(recording(name))
    names = ["disk", "doppler", "close", "pins", "notch", "points", "rods", "msot_1"]
    c_scans = [f"configs/recordings/{name}.png" for name in ("acrylic", "aluminium")]
    reader = follow(cpu.folder, text, *(f"{name}.png" for name in names), "disk.gif", *c_scans)
    with Image.open(cpu.folder / "disk.gif") as movie:
        assert movie.n_frames == 32

    # The command that drew the pins, asked for values, finds them where their caption says.
    (pins,) = re.findall(r"```sh\n(sonopipe replay ArraySteelPins.*?)```", text, re.S)
    values = pins.replace("pins.png", "pins.h5").replace("--set db.range_db=35", "")
    reader.run("bash", "-ec", values)
    saved = cpu.saved("pins.h5")
    assert peak(saved, saved["x_m"] < 0)[:2] == pytest.approx((-9.5, 42.6), abs=0.2)
    assert peak(saved, saved["x_m"] > 0)[:2] == pytest.approx((10.6, 37.6), abs=0.2)


@needs_octave
def test_mex(tmp_path):
    follow(tmp_path, page("mex"), "cyst.png")


@needs_octave
def test_verasonics(lab):
    shots = [Shot(plane(linear(), steer)) for steer in (-0.1, 0, 0.1)]
    verasonics.save(lab.folder / "setup.mat", Scanner().record(shots, n_frames=2), "mat73")
    text = page("verasonics").replace("shm://scanner", lab.endpoint("shm"))
    follow(lab.folder, text, "saved.png", "live.png", "session.png")
    assert len(lab.saved("session.h5")["sequence"]) == 20


def test_functional(tmp_path):
    follow(tmp_path, page("functional"), "activation.png")


def test_localisation(tmp_path):
    follow(tmp_path, page("localisation"), "power.png", "map.png", "speed.png")


def test_weld(tmp_path):
    follow(tmp_path, page("weld"), "views.png", "report.png")


def test_training(tmp_path):
    follow(tmp_path, page("training"), "training.png")
