"""Points behind a skull that curves in x and y, from a CT volume."""

import json

import nibabel
import numpy as np
import pytest
import scipy.optimize

from tests.physics import Scan, peak
from tests.support import ROOT, imaging, stage

pytestmark = pytest.mark.heavy

FREQUENCY_HZ, BRAIN, BONE = 1e6, 1540, 2900
WAVELENGTH_M = BRAIN / FREQUENCY_HZ
SIDE = (np.arange(6) - 2.5) * 2.4e-3
ELEMENTS = np.array([[x, y, 0] for y in SIDE for x in SIDE])
POINTS = np.array([[-0.003, 0.002, 0.014], [0.002, -0.0025, 0.019]])


def outer(x, y):
    return 0.0015 + ((x - 0.002) ** 2 + y**2) / 0.09


def inner(x, y):
    return outer(x, y) + 0.0045 + 0.1 * x + 0.0005 * np.sin(250 * y)


def quickest_s(element, point):
    """Fermat's principle, over the places where the ray crosses the two faces."""

    def time_us(at_mm):
        x1, y1, x2, y2 = 1e-3 * at_mm
        path = [element, [x1, y1, outer(x1, y1)], [x2, y2, inner(x2, y2)], point]
        return (
            1e6
            * np.linalg.norm(np.diff(path, axis=0), axis=1)
            @ (1 / np.array([BRAIN, BONE, BRAIN]))
        )

    start = 1e3 * np.concatenate([element[:2], (element[:2] + point[:2]) / 2])
    return 1e-6 * scipy.optimize.minimize(time_us, start, options={"gtol": 1e-4}).fun


def write_ct(path):
    """Voxels of 0.4 x 0.4 x 0.3 mm in Hounsfield units, with partial volumes and noise."""
    x, z = np.linspace(-0.008, 0.008, 41), np.arange(74) * 3e-4
    i, j = x[:, None, None], x[None, :, None]
    share = np.clip(
        (np.minimum(z + 1.5e-4, inner(i, j)) - np.maximum(z - 1.5e-4, outer(i, j))) / 3e-4, 0, 1
    )
    hounsfield = 30 + 1970 * share + np.random.default_rng(0).normal(0, 15, share.shape)
    affine = np.array([[0.4, 0, 0, -8], [0, 0.4, 0, -8], [0, 0, 0.3, 0], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(hounsfield.astype(np.int16), affine), path)


def test_points_behind_a_skull_are_within_a_quarter_wavelength(sono, monkeypatch):
    write_ct(sono.folder / "ct.nii.gz")
    manual = (ROOT / "docs/howto/media.md").read_text()
    monkeypatch.chdir(sono.folder)
    exec(manual.partition("## From a CT volume")[2].split("```")[1].removeprefix("python"), {})

    scan = Scan(fs=4 * FREQUENCY_HZ, fc=FREQUENCY_HZ, n_samples=200, angles=None, sigma=6e-7)
    legs = np.array([[quickest_s(element, point) for element in ELEMENTS] for point in POINTS])
    late = scan.time - (legs[:, :, None] + legs[:, None])[..., None]
    rf = (np.exp(-0.5 * (late / scan.sigma) ** 2) * np.cos(2 * np.pi * scan.fc * late)).sum(0)
    source = scan.source(
        sono.folder, rf.astype(np.float32), probe={"positions_m": ELEMENTS.tolist()}
    )
    near = np.linspace(-1, 1, 21) * WAVELENGTH_M
    offsets = np.stack(np.meshgrid(near, near, near), -1).reshape(-1, 3)
    grid = {"points_m": (POINTS[:, None] + offsets).reshape(-1, 3).tolist()}

    def images(**medium):
        return abs(sono.output([source, *imaging(grid, **medium)])["data"]).reshape(len(POINTS), -1)

    mapped = images(sound_speed_map={"path": "speed.nii.gz"})
    assert np.linalg.norm(offsets[mapped.argmax(1)], axis=1).max() < WAVELENGTH_M / 4
    assert mapped.max(1).min() > 0.9 * len(ELEMENTS) ** 2
    assert images().max() < 0.5 * len(ELEMENTS) ** 2


def test_the_example_focuses_its_points(sono):
    stages = json.loads((ROOT / "configs/skull_3d.json").read_text())["stages"]
    saved = sono.output([*stages[:3], stage("sum", "accumulate")])
    for x, _, z in (scatterer["position_m"] for scatterer in stages[0]["scatterers"]):
        near = np.hypot(saved["x_m"] - x, saved["z_m"][:, None] - z) < 0.002
        found_x, found_z, value = peak(saved, near)
        assert np.hypot(1e-3 * found_x - x, 1e-3 * found_z - z) < 1540 / 1e6 / 4
        assert abs(value) > 0.9 * 8 * 64
