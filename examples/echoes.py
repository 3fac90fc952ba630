"""A small linear probe and the echoes of point scatterers, for the examples that train or solve.

The echoes are worked out in NumPy, and owe nothing to the beamformer's own model.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

N_ELEMENTS, PITCH_M, N_SAMPLES = 48, 0.3e-3, 512
SAMPLE_RATE_HZ, FREQUENCY_HZ, SPEED_M_PER_S = 20e6, 5e6, 1540.0
ELEMENTS_X_M = (np.arange(N_ELEMENTS) - (N_ELEMENTS - 1) / 2) * PITCH_M

Floats = NDArray[np.floating[Any]]


def acquisition(steer_rad: Sequence[float] = (0.0,), **probe: Any) -> dict[str, Any]:
    return {
        "sample_rate_hz": SAMPLE_RATE_HZ,
        "center_frequency_hz": FREQUENCY_HZ,
        "sound_speed_m_per_s": SPEED_M_PER_S,
        "t0_s": 0,
        "probe": {"n_elements": N_ELEMENTS, "pitch_m": PITCH_M, **probe},
        "transmits": {"type": "plane", "steer_rad": list(steer_rad)},
    }


def pulse(time_s: Floats) -> Floats:
    """Its bandwidth is 75%."""
    return np.asarray(
        np.exp(-0.5 * (time_s / 0.1e-6) ** 2) * np.cos(2 * np.pi * FREQUENCY_HZ * time_s)
    )


def simulate(
    x_m: Floats,
    z_m: Floats,
    amplitudes: Floats,
    steer_rad: Sequence[float] = (0.0,),
    late_s: Floats | float = 0.0,
) -> Floats:
    """RF as [transmit, channel, sample]. Each element hears its echoes `late_s` late."""
    aside_m = x_m - ELEMENTS_X_M[:, None]
    back_m = np.hypot(aside_m, z_m)
    width_in_wavelengths = PITCH_M * FREQUENCY_HZ / SPEED_M_PER_S
    heard = amplitudes * np.sinc(width_in_wavelengths * aside_m / back_m) * z_m / back_m
    rf = np.zeros((len(steer_rad), N_ELEMENTS, N_SAMPLES), np.float32)
    for traces, angle in zip(rf, steer_rad, strict=True):
        path_m = x_m * np.sin(angle) + z_m * np.cos(angle) + back_m
        arrivals_s = path_m / SPEED_M_PER_S + np.reshape(late_s, (-1, 1))
        for trace, arrival_s, size in zip(traces, arrivals_s, heard, strict=True):
            samples = np.rint(arrival_s * SAMPLE_RATE_HZ).astype(int) + np.arange(-8, 9)[:, None]
            echo = size * pulse(samples / SAMPLE_RATE_HZ - arrival_s)
            trace[:] = np.bincount(samples.ravel(), echo.ravel(), N_SAMPLES)[:N_SAMPLES]
    return rf


def scatterers(rng: np.random.Generator, n: int) -> tuple[Floats, Floats, Floats]:
    """x, z and amplitude, in 10 x 6 mm of tissue."""
    return rng.uniform(-5e-3, 5e-3, n), rng.uniform(7e-3, 13e-3, n), rng.normal(size=n)
