"""Tables, arrays with axes of the user's own, and fields."""

import json

import numpy as np
import pytest

from tests import random_frames
from tests.support import stage
from tests.viewer.page import eventually
from tests.viewer.scene import Tap, Viewer

MARKUP = "<img src=x>"


def message(array, **header):
    own = {"version": 1, "sequence": 7, "dtype": str(array.dtype), "shape": array.shape}
    return [b"own", json.dumps(own | header).encode(), array.tobytes()]


def cells(page):
    rows = "[...document.querySelectorAll('#plain tr')]"
    return page.browser.execute_script(
        f"return {rows}.map(r => [...r.cells].map(c => c.innerText))"
    )


def test_a_table_is_shown_as_rows_with_its_fields_as_text(lab, page):
    tap = Tap(lab, page)
    rows = np.array([(2**60 + 1, 0.25), (-3, 1e-3)], np.dtype("i8, f4", align=True))
    header = {"dtype": "table", "shape": [2], "axes": ["row"], "n_rows": 2, "n_overflowed": 5}
    header["columns"] = [
        {"name": "track", "dtype": "int64"},
        {"name": "x_m", "dtype": "float32", "unit": MARKUP},
    ]
    header["fields"] = [{"name": "turn", "dtype": "float64", "shape": [2, 2], "unit": MARKUP}]
    header["field_values"] = {"turn": [0, -1, 1, 0.5]}
    tap.socket.send_multipart(message(rows, **header))
    page.await_text("#plain .frame", "2 rows  ·  5 more did not fit")
    assert cells(page) == [["track", f"x_m ({MARKUP})"], [str(2**60 + 1), "0.25"], ["-3", "0.001"]]
    assert page.text("#plain .fields") == f"turn 0 -1;  1 0.5 {MARKUP}"
    assert not page.browser.find_elements("css selector", "#plain img")

    tap.socket.send_multipart(message(rows[:0], **header | {"n_rows": 0, "n_overflowed": 0}))
    eventually(lambda: len(cells(page)) == 1)
    tap.socket.send_multipart(message(np.tile(rows, 2), **header))
    page.await_text("#detail", "1 malformed message skipped")


def test_an_array_is_a_picture_on_its_coordinates_or_a_curve(lab, page):
    tap = Tap(lab, page)
    array = np.zeros((2, 8, 21), "float32")
    array[0, 2, 15], array[1, 6, 5] = 3, -3
    header = {"axes": ["view", "gate", "sample"], "quantity": "strain", "unit": "%"}
    header["coordinates"] = {"sample": {"first": -1, "last": 1, "unit": "m/s"}}
    tap.socket.send_multipart(message(array, **header))
    page.await_text("#plain .knobs", "view")

    def spot_is_at(place):
        picture = page.picture((-1.05, 1.05), (-0.5, 7.5), "#plain")
        assert picture.middle(picture.pixels.max(axis=2) > 150) == pytest.approx(place, abs=0.03)
        return picture

    eventually(lambda: spot_is_at((0.5, 2)))
    page.slide("#plain [name=transmit]", 1)
    picture = eventually(lambda: spot_is_at((-0.5, 6)))
    page.mouse_to(picture, (-0.5, 6), pane="#plain").click().perform()
    page.await_text("#plain .cursor", "sample −0.5 m/s  gate 6  ·  −3")
    page.await_text("#curve figcaption", "strain (%)gate 6")

    tap.socket.send_multipart(message(np.array(1.5), axes=[], quantity="depth", unit="m"))
    page.await_text("#curve figcaption", "depth (m)1.5")
    assert not page.find("#plain .picture").is_displayed()


@pytest.mark.parametrize("frame_kind", random_frames.KINDS)
def test_any_edge_of_a_graph_is_drawn(lab, page, frame_kind):
    stream = random_frames.draw(frame_kind, 1, 1)
    stream.write(lab.folder / "in.h5")
    page.open(Viewer.of(lab, [stage("in", "replay", path="in.h5")]), "Paused")
    pane = "#image" if frame_kind == "images" else "#plain"
    page.await_text(f"{pane} .frame", "frame 0")
    assert page.text(f"{pane} .notice") == ""
    for field in stream.description.get("fields", []):
        name, first, *_ = page.text(f"{pane} .fields").partition(field["name"])[2].split(" ")
        want = stream.datasets[field["name"]].flat[0]
        assert (name, float(first.rstrip(";"))) == ("", pytest.approx(want, rel=1e-5))
