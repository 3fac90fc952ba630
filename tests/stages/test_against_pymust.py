"""Echoes from PyMUST's simulator, imaged by us and by PyMUST."""

import copy
from functools import cache

import numpy as np
import pytest
from pytest import approx

from tests.support import imaging, stage

pymust = pytest.importorskip("pymust")

# Probe, firing delays, and targets as (x, z) in mm.
SCANS = {
    "diverging": ("P4-2v", lambda p: pymust.txdelay(p, 0.1, 1.2), [(-12, 35), (9, 50)]),
    "focused": ("L11-5v", lambda p: pymust.txdelay(0.002, 0.030, p), [(-1, 12), (3, 20)]),
    "beyond the focus": ("L11-5v", lambda p: pymust.txdelay(0, 0.015, p), [(1, 24), (-3, 30)]),
    "curved": ("C5-2v", lambda p: np.zeros((1, p.Nelements)), [(-20, 45), (8, 60)]),
    "curved, plane": ("C5-2v", lambda p: pymust.txdelay(p, 0.1), [(-5, 45), (8, 60)]),
}
FRONTS = {"diverging": "1 diverging", "curved": "1 diverging", "curved, plane": "1 plane"}
F_NUMBER = 1.2


@cache
def simulate(name):
    probe, make_delays, targets = SCANS[name]
    param = pymust.getparam(probe)
    param.fs, param.c = 4 * param.fc, 1540
    delays = make_delays(param)
    x, z = 1e-3 * np.array(targets, float).T[:, None]
    rf, _ = pymust.simus(x, z, np.ones_like(x), delays, copy.deepcopy(param))
    return param, delays, np.pad(rf, [(0, 100), (0, 0)]).astype(np.float32)


def source_for(sono, param, delays, rf):
    x, z, angle, _ = (np.ravel(a) for a in param.getElementPositions())
    acquisition = {
        "sample_rate_hz": param.fs,
        "center_frequency_hz": param.fc,
        "sound_speed_m_per_s": param.c,
        "t0_s": 0,
        "probe": {
            "positions_m": np.stack([x, 0 * x, z], axis=1).tolist(),
            "normals": np.stack([np.sin(angle), 0 * x, np.cos(angle)], axis=1).tolist(),
        },
        "transmits": {"type": "delays", "delays_s": delays.tolist()},
    }
    rf.T.tofile(sono.folder / "rf.bin")
    shape = [1, *rf.T.shape]
    return stage(
        "rf", "replay", path="rf.bin", dtype="float32", shape=shape, acquisition=acquisition
    )


def their_envelope(param, delays, rf, x, z):
    param = copy.deepcopy(param)
    param.fnumber = F_NUMBER
    iq = pymust.rf2iq(rf, param.fs, param.fc)  # its widest band, as ours is
    matrix = pymust.dasmtx(iq, x, z, delays, param)
    return abs(matrix @ iq.flatten(order="F")).reshape(x.shape, order="F")


@pytest.mark.parametrize("name", SCANS)
def test_targets_and_envelope(sono, name):
    param, delays, rf = simulate(name)
    source, wavelength = source_for(sono, param, delays, rf), param.c / param.fc
    for x, z in 1e-3 * np.array(SCANS[name][2]):
        half = 4 * wavelength
        grid = {"x_m": [x - half, x + half, 65], "z_m": [z - half, z + half, 65]}
        saved = sono.output([source, *imaging(grid, f_number=F_NUMBER)])
        ours = abs(saved["data"][0])
        xs, zs = np.meshgrid(saved["x_m"], saved["z_m"])
        assert (xs.flat[ours.argmax()], zs.flat[ours.argmax()]) == approx(
            (x, z), abs=wavelength / 4
        )
        # PyMUST times a wave by its first arrival, which past a focus is the edge wave's.
        if name != "beyond the focus":
            theirs = their_envelope(param, delays, rf, xs, zs)
            assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] >= 0.995
    assert FRONTS.get(name, "1 focused") in sono("check", "graph.json").stdout
