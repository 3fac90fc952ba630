"""A grid whose tables are too large to keep is still imaged."""

import re

import numpy as np
from pytest import approx

from tests import snell
from tests.physics import Scan, peak
from tests.support import imaging, stage

MATRIX = [[x, y, 0] for y in (np.arange(32) - 15.5) * 5e-4 for x in (np.arange(32) - 15.5) * 5e-4]
CUBE = {"x_m": [-0.02, 0.02, 128], "y_m": [-0.02, 0.02, 128], "z_m": [0.002, 0.042, 128]}


def planned_bytes(sono, n_frames, grid, **beamform):
    """All that the plan of a 32 x 32 probe takes."""
    acquisition = Scan(fc=2e6, fs=8e6).acquisition(probe={"positions_m": MATRIX})
    source = stage("rf", "simulate", acquisition=acquisition, n_samples=500, n_frames=n_frames)
    source["scatterers"] = [{"position_m": [0, 0, 0.02]}]
    stages = [source, *imaging(grid, **beamform), stage("out", "save", path="out.h5")]
    memory = sono("check", sono.config(stages)).stdout.rpartition("memory")[2]
    sizes = re.findall(r"([\d.]+) ([MG])B", memory)
    assert sizes
    return max(float(size) * {"M": 1e6, "G": 1e9}[unit] for size, unit in sizes)


def test_a_volume_through_a_map_fits_in_8_gb(sono):
    speeds = np.full((128, 128, 128), 1540, np.int16)
    speeds[10:25] = 2800
    np.save(sono.folder / "map.npy", speeds)
    medium = CUBE | {"path": "map.npy", "z_m": [0, 0.042, 128]}
    assert planned_bytes(sono, 1000, CUBE, sound_speed_map=medium) < 7.5e9


def test_rays_that_fit_nowhere_are_split(sono):
    grid = {key: [*axis[:2], 400] for key, axis in CUBE.items()}
    assert planned_bytes(sono, 2, grid, layers=snell.layers([1540, 2800], 0.005)) < 8e9


def test_one_frame_keeps_no_tables(cpu):
    assert planned_bytes(cpu, 1, CUBE) < 0.5e9


def test_a_long_probe_is_imaged_through_layers_in_parts(cpu):
    scan, media = Scan(400, pitch=1e-4, c=1480, n_samples=500), snell.layers([1480, 2700], 0.004)
    flight = snell.level(media, 0, 0.015)[0] + snell.level(media, scan.x - 0.002, 0.015)[0]
    late = scan.time[0] - flight[:, None]
    rf = np.exp(-0.5 * (late / scan.sigma) ** 2) * np.cos(2 * np.pi * scan.fc * late)
    source = scan.source(cpu.folder, rf[None].astype(np.float32))
    grid = {"x_m": [-0.004, 0.004, 401], "z_m": [0.001, 0.017, 401]}
    x, z, value = peak(cpu.output([source, *imaging(grid, layers=media)]))
    assert (x, z) == approx((2, 15), abs=0.021)
    assert abs(value) == approx(400, rel=0.05)
    assert "kernel parts" in cpu("check", "graph.json").stdout
