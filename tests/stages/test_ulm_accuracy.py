"""A small share of tools/peers/ulm.py, whose truth comes from PyMUST's simulator."""

import sys
from functools import cache

import pytest

from tests.support import ROOT, SONOPIPE

pytest.importorskip("pymust")
sys.path.insert(0, str(ROOT / "tools" / "peers"))

import ulm  # noqa: E402


@cache
def simulate():
    scene = ulm.make_scene(40, 10, n_elements=64)
    return scene, ulm.simulate(scene)


@pytest.mark.parametrize(
    "keys", [{}, {"f_number": "auto"}, {"f_number": 0, "window": "rect"}], ids=str
)
def test_bubbles_two_wavelengths_apart(tmp_path, device, keys):
    scene, echoes = simulate()
    sonopipe = ulm.Sonopipe(SONOPIPE, tmp_path, device)
    clean, noise = ulm.make_images(sonopipe, scene, echoes, **keys)
    for db in (30, 20):
        tables = sonopipe.track(clean + noise * 10 ** (-db / 20), scene)
        bubbles, tracks = (ulm.score_table(scene, rows) for rows in tables)
        assert bubbles.rms_wavelengths < 0.1
        assert min(bubbles.found, tracks.found) > 0.9
        assert bubbles.false < 0.05
        assert tracks.speed_error < 0.05
