"""Sectors and lists of points in saved files."""

import json

import h5py
import numpy as np

from tests.formats.support import assert_same, info, refusal
from tests.physics import Scan
from tests.support import imaging, stage

SCAN = Scan(n_elements=16)
AGAIN = stage("in", "replay", path="sum.h5")


def save_sum(runner, grid):
    source = SCAN.source(runner.folder, SCAN.rf(x=0.002))
    runner.run([source, *imaging(grid), stage("file", "save", path="sum.h5")])
    return runner.saved("sum.h5")


def assert_replays(runner, saved):
    again = runner.output([AGAIN])
    assert set(again) == set(saved)
    for name in saved:
        assert_same(again[name], saved[name])


def test_a_sector_has_its_own_axes(cpu):
    grid = {"r_m": [0.035, 0.045, 101], "angle_rad": [0.2, -0.2, 81], "apex_m": [0.001, 0, -0.01]}
    saved = save_sum(cpu, grid)
    assert not {"x_m", "y_m", "z_m"} & set(saved)
    ir, ia = np.unravel_index(abs(saved["data"][0]).argmax(), (101, 81))
    way = np.array([np.sin(saved["angle_rad"][ia]), 0, np.cos(saved["angle_rad"][ia])])
    np.testing.assert_allclose(saved["apex_m"] + saved["r_m"][ir] * way, [2e-3, 0, 0.03], atol=1e-4)
    assert info(cpu, "sum.h5")["grid"] == grid
    assert_replays(cpu, saved)


def test_a_list_is_kept_beside_a_description_that_stays_short(cpu):
    points_m = np.random.default_rng(0).integers(0, 1024, (30000, 3)) / 2**15
    points_m[777] = 0.002, 0, 0.03
    saved = save_sum(cpu, {"points_m": points_m.tolist()})
    assert_same(saved["points_m"], points_m)
    assert abs(saved["data"][0, 777]) > 0.95 * SCAN.n_elements
    assert_replays(cpu, saved)
    with h5py.File(cpu.folder / "sum.h5", "r+") as file:
        assert len(file.attrs["description"]) < 300
        assert json.loads(file.attrs["description"])["n_points"] == 30000
        file["points_m"][5, 0] = np.nan
    assert "points_m: point 5" in refusal(cpu, AGAIN)
