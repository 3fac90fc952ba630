"""focus on solid absorbers, whose rims a wrong sound speed shrinks to bright points."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.photoacoustics import SPEED, ball, line, ring, source
from tests.support import imaging


def focus(runner, positions, balls, grid, demodulates=False):
    traces = sum(ball(positions, centre, radius, 600) for centre, radius in balls)
    keys = {"center_frequency_hz": 5e6} if demodulates else {}
    rf = source(runner, traces, positions, sound_speed_m_per_s=1540, **keys)
    stages = [rf, *imaging(grid)[not demodulates :]]
    return json.loads(runner("focus", runner.config(stages), "--json").stdout)["best"]


@pytest.mark.parametrize(
    ("plane", "turns", "radius", "demodulates"),
    [
        ("xy", 1, 4e-4, False),
        ("xz", 1, 4e-4, True),
        ("xy", 0.75, 9e-4, False),
        ("yz", 1, 5e-5, True),
    ],
)
def test_absorbers_within_a_ring(cpu, plane, turns, radius, demodulates):
    centres = ring(3, 0.002, plane=plane)
    grid = {f"{axis}_m": [-0.004, 0.004, 81] if axis in plane else [0, 0, 1] for axis in "xyz"}
    positions = ring(96, 0.011, 2 * np.pi * turns, plane)
    balls = [(centre, radius) for centre in centres]
    assert focus(cpu, positions, balls, grid, demodulates) == approx(SPEED, abs=2)


@pytest.mark.parametrize(
    "positions", [line(), ring(64, 0.011, np.pi, "xz", -np.pi / 2) + (0, 0, 0.01)]
)
@pytest.mark.parametrize("radius", [5e-5, 5e-4])
def test_an_absorber_heard_from_one_side(cpu, positions, radius):
    grid = {"x_m": [-0.002, 0.002, 41], "z_m": [0.008, 0.012, 41]}
    assert focus(cpu, positions, [((0, 0, 0.01), radius)], grid) == approx(SPEED, abs=8)
