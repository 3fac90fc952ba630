"""Scans for the tests of the operator, and derivatives by differences."""

import numpy as np

from tests.bindings import python_support  # noqa: F401 (It chooses the library.)
from tests.physics import Scan

SCAN = Scan(n_elements=12, n_samples=300, angles=[-0.1, 0.15], sigma=0.2e-6)
GRID = {"x_m": [-0.0025, 0.0025, 19], "z_m": [0.004, 0.007, 23]}
PLAIN = {"f_number": 0, "transmit_weights": "none"}

rng = np.random.default_rng(5)
POSITIONS = np.c_[SCAN.x, np.zeros((12, 2))] + 1e-5 * rng.normal(size=(12, 3))
PLANE_DELAYS = np.outer(np.sin(SCAN.angles), POSITIONS[:, 0]) / SCAN.c
WAVES = {
    "plane": {"type": "plane", "steer_rad": SCAN.angles},
    "first firing": {"type": "plane", "steer_rad": SCAN.angles, "time_zero": "first_firing"},
    "diverging": {"type": "point", "source_m": [[-5e-4, 0, -0.008], [5e-4, 0, -0.008]]},
    "focused": {"type": "point", "source_m": [[-5e-4, 0, 0.012], [5e-4, 0, 0.012]]},
    "elements": {"type": "single_element", "elements": [2, 9]},
    "fitted delays": {"type": "delays", "delays_s": PLANE_DELAYS},
    "ragged delays": {"type": "delays", "delays_s": 3e-7 * rng.random((2, 12))},
}
GEOMETRY = {
    "sound_speed_m_per_s": np.array(1530.0),
    "t0_s": np.array([1e-8, -2e-8]),
    "positions_m": POSITIONS,
    "delay_s": 1e-8 * rng.normal(size=12),
}
STEPS = {"sound_speed_m_per_s": 0.05, "t0_s": 3e-10, "positions_m": 3e-7, "delay_s": 3e-10}


def acquisition(wave="plane", more=None, **values):
    """With these values in place of GEOMETRY's."""
    values = GEOMETRY | values
    probe = {name: values.pop(name) for name in ("positions_m", "delay_s")}
    return SCAN.acquisition(probe=probe, transmits=WAVES[wave], **values, **(more or {}))


def echoes():
    """Analytic RF of points that fill the grid."""
    places = np.random.default_rng(2).uniform([-0.0025, 0.004], [0.0025, 0.007], (30, 2))
    return sum(SCAN.analytic(x, z) for x, z in places)


def straight_tables():
    x, z = np.meshgrid(np.linspace(*GRID["x_m"]), np.linspace(*GRID["z_m"]))
    return {
        "transmit_s": np.array([x * np.sin(a) + z * np.cos(a) for a in SCAN.angles]) / SCAN.c,
        "receive_s": np.hypot(np.subtract.outer(SCAN.x, x), z) / SCAN.c,
    }


def slope(loss, value, direction):
    return (loss(value + direction) - loss(value - direction)) / 2


def check_gradient(gradient, loss, value, step):
    """Along the gradient, and along a random direction, to 1e-3 of the gradient's size."""
    gradient = np.asarray(gradient, np.float64)
    assert gradient.shape == np.shape(value)
    for direction in gradient, np.random.default_rng(3).normal(size=gradient.shape):
        direction = step * direction / abs(direction).max()
        most = np.linalg.norm(gradient) * np.linalg.norm(direction)
        error = abs(slope(loss, value, direction) - np.sum(gradient * direction)) / most
        assert error < 1e-3, f"off by {error:.2g} for a value of shape {gradient.shape}"


def dot(a, b):
    return np.vdot(np.asarray(a, np.complex128), np.asarray(b, np.complex128)).real
