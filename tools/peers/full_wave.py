"""Echoes of two layers of speckle from j-Wave, a k-space solver that shares nothing with sonopipe.

The scatterers are variations of density, so the sound speed is exactly that of the layers.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jwave import FourierSeries
from jwave.acoustics.time_varying import simulate_wave_propagation
from jwave.geometry import Domain, Medium, TimeAxis
from numpy.typing import NDArray

STEP_M, CELLS_A_PITCH, BORDER = 75e-6, 4, 20
FREQUENCY_HZ, SAMPLE_RATE_HZ, STEPS_A_SAMPLE = 3.5e6, 14e6, 5
STATED_M_PER_S, PULSE_SIGMA_S = 1540.0, 0.18e-6
PROBE_ROW = BORDER + 4


@dataclass
class Phantom:
    speeds_m_per_s: tuple[float, float] = (1480, 1540)
    bottom_m: float = 0.009
    n_elements: int = 64
    n_rows: int = 320
    seed: int = 0

    @property
    def depth_m(self) -> float:
        return (self.n_rows - PROBE_ROW - BORDER) * STEP_M

    @property
    def x_m(self) -> NDArray[np.float64]:
        return (np.arange(self.n_elements) - (self.n_elements - 1) / 2) * CELLS_A_PITCH * STEP_M


def propagate(
    speeds: NDArray[Any], densities: NDArray[Any], signals: NDArray[Any], n_at_once: int
) -> NDArray[Any]:
    """From what the elements send, [transmit][element][step], to what they hear."""
    domain = Domain(speeds.shape, (STEP_M, STEP_M))
    medium = Medium(
        domain,
        sound_speed=FourierSeries(jnp.asarray(speeds[..., None], "float32"), domain),
        density=FourierSeries(jnp.asarray(densities[..., None], "float32"), domain),
        pml_size=BORDER,
    )
    n_elements, n_steps = signals.shape[1:]
    step_s = 1 / (SAMPLE_RATE_HZ * STEPS_A_SAMPLE)
    first = (speeds.shape[1] - CELLS_A_PITCH * n_elements) // 2
    face = (PROBE_ROW, slice(first, first + CELLS_A_PITCH * n_elements), 0)

    def hear(pressure: Any, *_: Any) -> Any:
        return pressure.on_grid[face].reshape(n_elements, -1).mean(1)

    def transmit(sent: Any) -> Any:
        class Elements:
            def on_grid(self, step: Any) -> Any:
                cells = jnp.repeat(sent[:, step.astype(int)], CELLS_A_PITCH)
                return jnp.zeros((*speeds.shape, 1)).at[face].set(cells)

        clock = TimeAxis(step_s, (n_steps - 0.5) * step_s)
        return simulate_wave_propagation(medium, clock, sources=Elements(), sensors=hear).T

    return np.asarray(jax.lax.map(transmit, jnp.asarray(signals, "float32"), batch_size=n_at_once))


def echoes(
    phantom: Phantom, angles_rad: list[float] | None, n_at_once: int = 1
) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """RF of plane waves, or else of a full matrix, and its acquisition."""
    shape = (phantom.n_rows, CELLS_A_PITCH * phantom.n_elements + 64)
    z_m = (np.arange(shape[0])[:, None] - PROBE_ROW) * STEP_M + np.zeros(shape)
    speeds = np.where(z_m < phantom.bottom_m, *phantom.speeds_m_per_s)
    inside = (z_m > 0.001) & (z_m < phantom.depth_m)
    densities = 1000 + 15 * inside * np.random.default_rng(phantom.seed).normal(size=shape)

    n = phantom.n_elements
    delays_s = np.outer(np.sin(angles_rad or [0] * n), phantom.x_m) / STATED_M_PER_S
    lead_s = 5 * PULSE_SIGMA_S - delays_s.min()
    n_samples = int((lead_s + 2.2 * phantom.depth_m / speeds.min()) * SAMPLE_RATE_HZ)
    step_s = 1 / (SAMPLE_RATE_HZ * STEPS_A_SAMPLE)
    late_s = np.arange(n_samples * STEPS_A_SAMPLE) * step_s - lead_s - delays_s[..., None]
    signals = np.exp(-0.5 * (late_s / PULSE_SIGMA_S) ** 2) * np.sin(
        2 * np.pi * FREQUENCY_HZ * late_s
    )
    signals *= 1 if angles_rad else np.eye(n)[..., None]

    # A probe does not hear the wave that runs along its own face, so that is taken off.
    # The solver's time steps are corrected for the highest speed, which must be the same in both.
    shallow = np.full((2 * PROBE_ROW + 16, shape[1]), speeds[0, 0])
    shallow[-1] = speeds.max()
    direct = propagate(shallow, np.full(shallow.shape, 1000), signals, n_at_once)
    heard = propagate(speeds, densities, signals, n_at_once) - direct
    transmits = (
        {"type": "plane", "steer_rad": angles_rad} if angles_rad else {"type": "single_element"}
    )
    acquisition = {
        "sample_rate_hz": SAMPLE_RATE_HZ,
        "center_frequency_hz": FREQUENCY_HZ,
        "sound_speed_m_per_s": STATED_M_PER_S,
        "t0_s": step_s / 2
        - lead_s,  # A step adds its source in the middle, and ends with its field.
        "probe": {"n_elements": n, "pitch_m": CELLS_A_PITCH * STEP_M},
        "transmits": transmits,
    }
    return np.ascontiguousarray(heard[..., ::STEPS_A_SAMPLE], np.float32), acquisition
