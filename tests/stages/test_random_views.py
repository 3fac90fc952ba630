"""Views of inspections that are drawn at random agree with their reference."""

import json

import numpy as np
import pytest

from tests.inspection import EVERY_VIEW
from tests.support import stage


def draw_transmits(rng, n):
    """Keys of the acquisition."""
    kind = rng.choice(["full", "half", "sparse", "plane", "point", "pulse_echo"])
    if kind == "plane":
        return {"transmits": {"type": "plane", "steer_rad": rng.uniform(-0.1, 0.1, 3).tolist()}}
    if kind == "point":
        sources = [[rng.uniform(-2e-3, 2e-3), 0, -0.02] for _ in range(2)]
        return {"transmits": {"type": "point", "source_m": sources}}
    if kind == "sparse":
        return {"transmits": {"type": "single_element", "elements": list(range(n - 1, 0, -2))}}
    pairs = {"pairs": np.transpose(np.tril_indices(n)).tolist()} if kind == "half" else {}
    return {"transmits": {"type": kind if kind == "pulse_echo" else "single_element"}} | pairs


def draw_inspection(seed):
    """The stages that simulate and image it."""
    rng = np.random.default_rng(seed)
    n, frequency = int(rng.integers(17, 40)), rng.choice([2.25e6, 5e6, 10e6])
    scale = 5e6 / frequency
    rate, thickness = frequency * rng.uniform(4, 7), scale * rng.uniform(6e-3, 0.014)
    acquisition = {
        "sample_rate_hz": rate,
        "center_frequency_hz": frequency,
        "sound_speed_m_per_s": 5900,
        "t0_s": scale * rng.uniform(-1e-6, 3e-6),
        "probe": {"n_elements": n, "pitch_m": scale * rng.uniform(0.25e-3, 0.5e-3)},
    } | draw_transmits(rng, n)
    part = {"sound_speed_m_per_s": 5900, "shear_speed_m_per_s": 3230, "thickness_m": thickness}
    coupling, top = rng.choice(["contact", "wedge", "water", "auto", "auto"]), 0
    given, found, scatterers = [part], [part], []
    if coupling == "wedge":
        wedge = {"angle_rad": rng.uniform(-0.3, 0.3), "height_m": scale * 5e-3}
        acquisition["wedge"] = wedge | {"sound_speed_m_per_s": 2330}
    elif coupling != "contact":
        top, slope, half = scale * rng.uniform(6e-3, 0.01), rng.uniform(-0.08, 0.08), scale * 0.02
        ends = [[x, top + slope * x] for x in (-3 * half, 3 * half)]
        water = {"sound_speed_m_per_s": 1480, "bottom_m": ends}
        given = [water, part]
        found = [water | {"bottom_m": "auto"}, part] if coupling == "auto" else given
        first, last = ([x, 0, top + slope * x] for x in (-half, half))
        scatterers = [{"position_m": first, "end_m": last, "n_points": 301}]
    views = EVERY_VIEW
    if acquisition["transmits"]["type"] == "pulse_echo":
        views = [view for view in views if view == view[::-1]]
    views = ["L-L", *rng.choice(views[1:], rng.integers(0, 4), replace=False)]
    scatterers.append({"position_m": [0, 0, top + thickness / 2], "amplitude": 0.1})
    keys = {"n_samples": int(scale * 32e-6 * rate), "noise_rms": 0.05, "scatterers": scatterers}
    grid = {
        "x_m": [-4e-3 * scale, 5e-3 * scale, int(rng.integers(1, 70))],
        "z_m": [top + 0.3 * thickness, top + 1.1 * thickness, int(rng.integers(2, 12))],
    }
    grid["x_m"][:2] = [0, 0] if grid["x_m"][2] == 1 else grid["x_m"][:2]
    return [
        stage("rf", "simulate", acquisition=acquisition, layers=given, views="L-L", **keys),
        stage("iq", "demodulate"),
        stage("das", "beamform", grid=grid, layers=found, views=views),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_inspection_agrees_with_its_reference(sono, seed):
    result = sono("verify", sono.config(draw_inspection(seed)), "--json")
    assert json.loads(result.stdout)["ok"] and "no surface" not in result.stderr
