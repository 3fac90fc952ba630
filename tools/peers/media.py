"""`focus --map` on j-Wave's echoes of two layers, beside zea's differentiable beamforming.

    PYTHONPATH=bindings/python python3 tools/peers/media.py [--plane-waves 7] [--zea]

It needs jwave, and for --zea also zea. A CPU takes some seconds for each transmit.
"""

import argparse
import os
import time
from typing import Any

import full_wave
import jax
import jax.numpy as jnp
import numpy as np
import scipy.signal
from numpy.typing import NDArray

import sonopipe

Map = tuple[NDArray[Any], NDArray[Any]]  # speeds [z][x], and z_m


def by_sonopipe(rf: NDArray[Any], acquisition: dict[str, Any], phantom: full_wave.Phantom) -> Map:
    grid = {"x_m": [*phantom.x_m[[0, -1]], 101], "z_m": [0.003, phantom.depth_m, 101]}
    found = sonopipe.focus(rf, acquisition, grid, map=True)["sound_speed_map"]
    return found["values"], np.linspace(*found["z_m"])


def zea_loss(rf: NDArray[Any], acquisition: dict[str, Any], x_m: Any, z_m: Any, pixels: Any) -> Any:
    """zea's mean common-midpoint phase error, as a function of the map."""
    os.environ["KERAS_BACKEND"] = "jax"
    from zea.beamform.beamformer import tof_correction
    from zea.ops import CommonMidpointPhaseError

    n, rate_hz, frequency_hz = len(rf), acquisition["sample_rate_hz"], full_wave.FREQUENCY_HZ
    mixer = np.exp(-2j * np.pi * frequency_hz * np.arange(rf.shape[2]) / rate_hz)
    iq = (scipy.signal.hilbert(rf) * mixer).transpose(0, 2, 1)
    elements = np.zeros((n, 3))
    elements[:, 0] = (np.arange(n) - (n - 1) / 2) * acquisition["probe"]["pitch_m"]
    keys = {
        "data": np.stack([iq.real, iq.imag], axis=-1) / abs(iq).max(),
        "flatgrid": pixels,
        "t0_delays": np.zeros((n, n)),
        "tx_apodizations": np.eye(n),
        "probe_geometry": elements,
        "initial_times": np.full(n, acquisition["t0_s"]),
        "transmit_origins": np.zeros((n, 3)),
        "sos_grid_x": x_m,
        "sos_grid_z": z_m,
    } | {key: np.zeros(n) for key in ("polar_angles", "focus_distances", "t_peak")}
    arrays = {key: jnp.asarray(value, "float32") for key, value in keys.items()}

    def loss(speeds: Any) -> Any:
        delayed = tof_correction(
            **arrays,
            sound_speed=full_wave.STATED_M_PER_S,
            sampling_frequency=rate_hz,
            demodulation_frequency=frequency_hz,
            f_number=0,
            sos_map=speeds,
        )
        return jnp.nanmean(CommonMidpointPhaseError().process_phase_map(delayed))

    return loss


def by_zea(
    rf: NDArray[Any], acquisition: dict[str, Any], phantom: full_wave.Phantom, smoothing: float
) -> Map:
    """300 steps of Adam on that loss plus total variation, from the best uniform speed."""
    half_m = phantom.x_m[-1]
    x_m, z_m = np.linspace(-half_m, half_m, 8), np.linspace(0, phantom.depth_m, 16)
    x, z = np.meshgrid(np.linspace(-half_m, half_m, 20), np.linspace(0.004, z_m[-1] - 0.001, 25))
    phase_error = zea_loss(rf, acquisition, x_m, z_m, np.stack([x, 0 * x, z], -1).reshape(-1, 3))

    def loss(speeds: Any) -> Any:
        steps = (jnp.sqrt(jnp.diff(speeds, axis=axis) ** 2 + 1).mean() for axis in (0, 1))
        return phase_error(speeds) + smoothing * (next(steps) + 5 * next(steps))

    evaluate = jax.jit(jax.value_and_grad(loss))
    uniform = [np.full((len(z_m), len(x_m)), speed, "f4") for speed in range(1440, 1620, 10)]
    speeds = min(uniform, key=lambda speeds: float(evaluate(speeds)[0]))
    mean, square = np.zeros_like(speeds), np.zeros_like(speeds)
    for step in range(1, 301):
        gradient = np.asarray(evaluate(speeds)[1])
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        size = np.sqrt(square / (1 - 0.999**step)) + 1e-12
        speeds = (speeds - 3 * (1 - step / 301) * mean / (1 - 0.9**step) / size).astype("f4")
    return speeds, z_m


def report(name: str, phantom: full_wave.Phantom, estimate: Any, *arguments: Any) -> None:
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    speeds, z_m = estimate(*arguments)
    above = z_m < phantom.bottom_m
    print(
        f"{name}: {speeds[above].mean():.1f} and {speeds[~above].mean():.1f} m/s, in "
        f"{time.perf_counter() - wall_s:.2f} s ({time.process_time() - cpu_s:.2f} s of CPU)",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=64)
    parser.add_argument("--rows", type=int, default=320, help="of j-Wave's grid, 75 um apart")
    parser.add_argument("--plane-waves", type=int, default=0, help="0 for a full matrix")
    parser.add_argument("--zea", action="store_true", help="it takes only a full matrix")
    options = parser.parse_args()
    phantom = full_wave.Phantom(n_elements=options.elements, n_rows=options.rows)
    angles = list(np.linspace(-0.26, 0.26, options.plane_waves)) or None
    rf, acquisition = full_wave.echoes(phantom, angles, 1 if jax.default_backend() == "cpu" else 32)
    print("truth: {} and {} m/s".format(*phantom.speeds_m_per_s), flush=True)
    report("sonopipe", phantom, by_sonopipe, rf, acquisition, phantom)
    for smoothing in (1e-4, 5e-4, 2e-3) if options.zea else ():
        report(f"zea, smoothing {smoothing}", phantom, by_zea, rf, acquisition, phantom, smoothing)


if __name__ == "__main__":
    main()
