"""Cysts and lesions in simulated tissue, and the demo that shows them."""

import json

import numpy as np
from pytest import approx

from tests.physics import Scan
from tests.support import ROOT, stage


def simulate(inclusions, **keys):
    cloud = {"from_m": [0, 0, 0.010], "to_m": [0, 0, 0.030], "width_m": 0, "n_scatterers": 400}
    acquisition = Scan(n_elements=3, angles=[0.0]).acquisition()
    clouds = [cloud | {"inclusions": inclusions} | keys]
    return [stage("rf", "simulate", acquisition=acquisition, n_samples=900, clouds=clouds)]


def test_an_inclusion_scales_the_echoes_from_within_it_alone(cpu):
    scan = Scan()
    balls = [
        {"center_m": [0, 0, 0.015], "radius_m": 0.003},
        {"center_m": [0.004, 0, 0.025], "radius_m": 0.005, "amplitude": 3},
    ]
    plain, changed = (cpu.output(simulate(given))["data"][0, 0, 1] for given in ([], balls))
    depth_mm = 1e3 * np.arange(900) / scan.fs * scan.c / 2
    for middle_mm, half_mm, factor in (15, 2.3, 0), (25, 2.3, 3), (20, 1.3, 1), (29.5, 0.8, 1):
        there = abs(depth_mm - middle_mm) < half_mm
        assert abs(plain[there]).max() > 0.5
        assert changed[there] == approx(factor * plain[there], abs=1e-3)


def test_a_bad_inclusion_is_named(cpu):
    message = cpu.run(simulate([{"center_m": [0, 0, 0.02]}]), status=2).stderr
    assert "clouds[0]: inclusions[0]: radius_m" in message


def test_the_demo_has_speckle_a_cyst_and_wires(cpu):
    stages = json.loads((ROOT / "configs/demo.json").read_text())["stages"]
    envelope = abs(cpu.output(stages[:-2])["data"][0])
    grid = stages[2]["grid"]
    angle, r = np.meshgrid(np.linspace(*grid["angle_rad"]), np.linspace(*grid["r_m"]))

    def around(x_mm, z_mm, radius_mm):
        x, z = 1e3 * r * np.sin(angle), 1e3 * r * np.cos(angle)
        return envelope[np.hypot(x - x_mm, z - z_mm) < radius_mm]

    tissue = around(-16, 64, 7)
    assert tissue.mean() / tissue.std() == approx(1.91, abs=0.3)  # Rayleigh's distribution
    assert around(-14, 46, 6).mean() < 0.25 * tissue.mean()
    assert all(around(2, z_mm, 1).max() > 4 * tissue.mean() for z_mm in range(15, 66, 10))
