"""What the tests of the Python package share. They load the library that is beside the command."""

import os
import subprocess
import sys

import numpy as np
from pytest import approx

from tests.physics import Scan, noise
from tests.support import ROOT, SONOPIPE, imaging, stage

LIBRARY = SONOPIPE.parent / "libsonopipe.so"
os.environ["SONOPIPE_LIBRARY"] = str(LIBRARY)

PATIENCE_S = 60
SCAN = Scan(n_elements=16, n_samples=256, angles=[-0.1, 0.0, 0.1])
GRID = {"x_m": [-0.002, 0.002, 21], "z_m": [0.004, 0.007, 31]}
IQ_ACQUISITION = SCAN.acquisition(demodulation_frequency_hz=SCAN.fc)
EXACT = {"f_number": 0, "transmit_weights": "none", "precision": "float32"}

PINS_ACQUISITION = Scan(32, 1e-3, 50e6, 3.5e6, 1480, 39.3e-6, angles=None).acquisition()
PINS_GRID = {"x_m": [-0.016, 0.016, 321], "z_m": [0.032, 0.052, 401]}


def iq_frames(*leading):
    return noise(*leading, 3, 16, 256)


def reference(iq, grid=GRID):
    """What the stages of `graph` make of IQ."""
    return SCAN.beamform(iq, grid).sum(axis=-3)


def graph(source=None, *more):
    source = source or stage("rf", "push", acquisition=IQ_ACQUISITION)
    return {"stages": [source, *imaging(GRID, **EXACT), *more]}


def replay(folder, frames, **keys):
    np.save(folder / "iq.npy", frames)
    return stage("rf", "replay", path=folder / "iq.npy", acquisition=IQ_ACQUISITION, **keys)


def peak_mm(image, grid=GRID):
    iz, ix = np.unravel_index(np.abs(image).argmax(), image.shape)
    return approx((1e3 * np.linspace(*grid["x_m"])[ix], 1e3 * np.linspace(*grid["z_m"])[iz]))


def check_pins(image):
    from tests.stages.test_recordings import check_steel_pins

    saved = {"data": image[None]} | {key: np.linspace(*axis) for key, axis in PINS_GRID.items()}
    check_steel_pins(saved)


def run_python(code, folder):
    """What a new interpreter prints; it must end well and say nothing on stderr."""
    places = {"PYTHONPATH": f"{ROOT}:{ROOT / 'bindings/python'}", "SONOPIPE": str(SONOPIPE)}
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=folder,
        env=os.environ | places,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_S,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout
