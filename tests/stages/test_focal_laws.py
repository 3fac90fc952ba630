"""Delays that converge but fit no point. Each echo is summed over the elements that send."""

import numpy as np
import pytest
from pytest import approx

from tests import snell
from tests.physics import Scan, peak
from tests.stages.test_geometry import delays, in_plane, pulse
from tests.support import stage

SCAN = Scan(48, pitch=0.6e-3, n_samples=1100, c=1480)


def echoes(fired, legs):
    return pulse(SCAN.time[0] - np.add.outer(fired + legs, legs)[..., None]).sum(axis=0)


def image(sono, fired, legs, target, acquisition, **keys):
    source = SCAN.source(
        sono.folder, echoes(fired, legs)[None], transmits=delays(fired), **acquisition
    )
    grid = {
        "x_m": [target[0] - 1e-3, target[0] + 1e-3, 11],
        "z_m": [target[1] - 4e-3, target[1] + 4e-3, 81],
    }
    stages = [stage("iq", "demodulate"), stage("das", "beamform", grid=grid, f_number=0, **keys)]
    saved = sono.output([source, *stages, stage("sum", "accumulate")])
    return peak(saved)[:2]


@pytest.mark.parametrize("seed", range(4))
def test_a_focal_law_for_layers_holds_before_and_beyond_its_focus(sono, seed):
    rng = np.random.default_rng(seed)
    top, speed = rng.uniform(0.008, 0.015), rng.uniform(3000, 6000)
    media = snell.layers([1480, speed], top)
    focus = np.array([rng.uniform(-0.008, 0.008), top + rng.uniform(0.014, 0.02)])
    times, angles = snell.level(media, SCAN.x - focus[0], focus[1])
    fired = np.round((times.max() - times) / 2.5e-9) * 2.5e-9
    middle = np.argmin(abs(SCAN.x))
    slope = np.sign(focus[0]) * np.tan(np.arcsin(np.sin(angles[middle]) * speed / 1480))
    # The acquisition's own speed may be that of either medium.
    acquisition = {"sound_speed_m_per_s": speed if seed % 2 else 1480}
    for beyond in (-0.008, 0, 0.016):
        target = focus + beyond * np.array([slope, 1])
        legs = snell.level(media, SCAN.x - target[0], target[1])[0]
        got = image(sono, fired, legs, target, acquisition, layers=media)
        assert got == approx(1e3 * target, abs=0.21)


def test_a_distorted_focus_in_one_medium(sono):
    path = np.hypot(SCAN.x, 0.018) + 0.25e-3 * (SCAN.x / SCAN.x[-1]) ** 3
    fired = (path.max() - path) / SCAN.c
    for target in ([0.001, 0.009], [0.002, 0.032]):
        legs = np.hypot(SCAN.x - target[0], target[1]) / SCAN.c
        assert image(sono, fired, legs, target, {}) == approx(1e3 * np.array(target), abs=0.11)
    assert "followed beyond their focus" in sono("check", "graph.json").stdout
    sono("verify", "graph.json")


@pytest.mark.parametrize("kind", ["random", "diverging"])
def test_other_delays_keep_their_first_arrival(cpu, kind):
    fired = (
        np.random.default_rng(1).uniform(0, 2e-6, 48) if kind == "random" else 2e-4 * abs(SCAN.x)
    )
    points = in_plane(np.array([-0.02, 0, 0.01]), 0.03)
    probe = SCAN.acquisition()["probe"]
    got, weights = snell.terms(cpu, points, None, delays(fired), probe, transmit_weights="auto")
    legs = np.hypot(points[:, :1] - SCAN.x, 0.03) / 1540
    assert got == approx((fired + legs).min(axis=1) + legs[:, 0], abs=1e-9)
    assert weights == approx(1)
