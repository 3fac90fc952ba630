"""The matplotlib subscriber, examples/watch.py."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

from tests.support import ROOT, stage
from tests.viewer.scene import TARGET_MM, endless, to_decibels


def test_it_draws_the_target_at_its_place(lab, monkeypatch):
    source = (ROOT / "examples/watch.py").read_text()
    endpoint = lab.endpoint("tcp")
    lab.run([*to_decibels(endless()), stage("tap", "tap", endpoint=endpoint)])
    found_mm = []

    def look_then_close(_):
        axes = plt.gca()
        axes.figure.canvas.draw()
        red = np.asarray(axes.figure.canvas.buffer_rgba())[::-1, :, 0]
        left, bottom, right, top = axes.bbox.padded(-3).extents.astype(int)
        rows, columns = np.nonzero(red[bottom:top, left:right] > 245)
        middle = (left + columns.mean() + 0.5, bottom + rows.mean() + 0.5)
        found_mm.append(axes.transData.inverted().transform(middle))
        if len(found_mm) == 2:
            plt.close()

    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "pause", look_then_close)
    monkeypatch.setattr(sys, "argv", ["watch.py", endpoint])
    names = {}
    exec(source, names)
    names["socket"].context.destroy(linger=0)
    assert found_mm[-1] == pytest.approx(TARGET_MM, abs=0.1)
