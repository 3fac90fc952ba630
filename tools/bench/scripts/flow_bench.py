"""Times the flow stages in a running graph, with their input already on the device.

It needs the sonopipe package, and CuPy for a GPU. Tissue sways 60 dB above noise in every job.
"""

import argparse
import importlib
import time
from typing import Any

import numpy as np

import sonopipe

WAVELENGTH_M = 0.1e-3
TIMING = {"center_frequency_hz": 15.4e6, "sound_speed_m_per_s": 1540, "frame_rate_hz": 1000}
POWER = {"type": "power_doppler"}


def clutter(n_removed: int | str, **keys: Any) -> list[dict[str, Any]]:
    return [{"type": "clutter_filter", "n_removed": n_removed, **keys}, POWER]


# Frames in an ensemble, pixels along x and z, and the stages after `ensemble`.
JOBS: dict[str, tuple[int, int, int, list[dict[str, Any]]]] = {
    "rf-svd-800": (800, 128, 160, clutter(80)),
    "rf-800": (800, 128, 160, clutter(0)),
    "svd-800": (800, 128, 160, clutter(80)),
    "svd-800-full": (800, 128, 160, clutter(80, solver="full")),
    "auto-800": (800, 128, 160, clutter("auto")),
    "auto-200": (200, 128, 160, clutter("auto")),
    "highpass-800": (800, 128, 160, [{"type": "clutter_filter", "method": "highpass"}, POWER]),
    "register": (200, 128, 160, [{"type": "register"}, POWER]),
    "vector": (32, 256, 192, [{"type": "vector_doppler"}]),
    "displacement": (32, 256, 192, [{"type": "displacement"}]),
    "spectral": (128, 256, 192, [{"type": "spectral_doppler", "gate_m": [0, 0.005]}]),
}


def swaying(xp: Any, n_frames: int, shape: tuple[int, ...]) -> Any:
    """Complex64 frames, whose sway grows along their last axis."""
    random = xp.random.default_rng(1)

    def noise(*lengths: int) -> Any:
        return random.standard_normal((*lengths, 2), xp.float32).view(xp.complex64)[..., 0]

    sway = 3 * xp.sin(2 * np.pi * xp.arange(n_frames) / n_frames)
    turns = xp.exp(1j * xp.outer(sway, xp.linspace(0, 1, shape[-1]))).astype(xp.complex64)
    turns = turns.reshape(n_frames, *[1] * (len(shape) - 1), -1)
    return noise(*shape) * turns + xp.float32(1e-3) * noise(n_frames, *shape)


def set_up(xp: Any, name: str) -> tuple[dict[str, Any], Any]:
    """The job's config, and the frames of one ensemble."""
    n_frames, n_x, n_z, last = JOBS[name]
    step_m = WAVELENGTH_M * (1 if n_x == 128 else 0.5)
    grid = {"x_m": [-n_x * step_m / 2, (n_x / 2 - 1) * step_m, n_x]}
    grid["z_m"] = [1e-3, 1e-3 + (n_z - 1) * step_m, n_z]
    first: list[dict[str, Any]] = [{"type": "push", "grid": grid, "acquisition": TIMING}]
    if name.startswith("rf"):
        acquisition = TIMING | {
            "sample_rate_hz": 4 * TIMING["center_frequency_hz"],
            "t0_s": 0,
            "probe": {"n_elements": n_x, "pitch_m": WAVELENGTH_M},
            "transmits": {"type": "plane", "steer_rad": np.linspace(-0.1, 0.1, 5)},
        }
        first = [
            {"type": "push", "acquisition": acquisition},
            {"type": "demodulate"},
            {"type": "beamform", "grid": grid, "f_number": 0},
            {"type": "accumulate"},
        ]
        frames = (4000 * swaying(xp, n_frames, (5, n_x, 1536)).real).astype(xp.int16)
    else:
        frames = swaying(xp, n_frames, (n_z, n_x))
    return {"stages": [*first, {"type": "ensemble", "n_frames": n_frames}, *last]}, frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--ensembles", type=int, default=12, help="in each timed call")
    args = parser.parse_args()
    xp = importlib.import_module("cupy" if args.device.startswith("cuda") else "numpy")
    for name in args.jobs:
        config, ensemble = set_up(xp, name)
        frames = xp.concatenate([ensemble] * args.ensembles)
        with sonopipe.Pipeline(config, device=args.device) as pipeline:
            out, seconds = pipeline.process(frames), []
            for _ in range(3):
                begin_s = time.perf_counter()
                pipeline.process(frames, out=out)
                seconds.append((time.perf_counter() - begin_s) / args.ensembles)
        each_s = float(np.median(seconds))
        rate = len(ensemble) / each_s
        print(f"{name:14} {1e3 * each_s:8.2f} ms an ensemble {rate:10.0f} frames/s", flush=True)


if __name__ == "__main__":
    main()
