"""Frames a second of beamform's adaptive methods: 128 channels of IQ on 384 x 608 pixels.

On a GPU the frames are CuPy arrays, and a call is timed until its images are complete. On a CPU the
time is that of the process, on one thread. With --scans it times a raster scan instead, and
a probe that moves under a fixed grid.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import sonopipe

GRID = {"x_m": [-0.019, 0.019, 384], "z_m": [0.005, 0.05, 608]}
SETTINGS: list[dict[str, Any]] = [
    {"method": "minimum_variance"},
    {"method": "minimum_variance", "f_number": 0},
    {"method": "minimum_variance", "f_number": 0, "axial_averaging": 0},
    {"method": "slsc"},
    {"method": "slsc", "f_number": 0},
    {"method": "slsc", "f_number": 0, "axial_averaging": 0},
    {"method": "phase_coherence", "f_number": 0},
    {"keep": "channel", "f_number": 0},
]


def plane_waves(n_transmits: int) -> dict[str, Any]:
    return {
        "sample_rate_hz": 10.416e6,
        "center_frequency_hz": 5.208e6,
        "demodulation_frequency_hz": 5.208e6,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"n_elements": 128, "pitch_m": 0.3e-3},
        "transmits": {
            "type": "plane",
            "steer_rad": 0.02 * (np.arange(n_transmits) - n_transmits // 2),
        },
    }


def noise(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal((*shape, 2), np.float32).view("F")[..., 0]


def seconds_a_frame(
    iq: Any, acquisition: dict[str, Any], keys: dict[str, Any], device: str, moves: bool = False
) -> float:
    clock: Callable[[], float] = time.process_time
    n_threads, n_calls = 1, 2
    if device != "cpu":
        import cupy

        def clock() -> float:
            cupy.cuda.runtime.deviceSynchronize()
            return time.perf_counter()

        iq, n_threads, n_calls = cupy.asarray(iq), 8, 12
    source = {"name": "rf", "type": "push", "acquisition": acquisition}
    with sonopipe.Pipeline({"stages": [source]}, device=device, n_threads=n_threads) as pipeline:
        pipeline.add_imaging(iq, **keys)
        times = [clock()]
        for call in range(n_calls):
            pipeline.process(iq, pose=np.eye(4) + 1e-4 * call * np.eye(4, k=3) if moves else None)
            times.append(clock())
    return float(np.median(np.diff(times)[1:]))


def raster_scan() -> tuple[dict[str, Any], dict[str, Any]]:
    """The geometry of configs/recordings/raster_scan.json."""
    acquisition = plane_waves(1) | {
        "sample_rate_hz": 12.5e6,
        "center_frequency_hz": 2.25e6,
        "demodulation_frequency_hz": 2.25e6,
        "t0_s": 81e-6,
        "probe": {"raster": {"x_m": [0, 0.11, 111], "y_m": [0, 0.039, 40]}},
        "transmits": {"type": "pulse_echo"},
    }
    grid = {"x_m": [0, 0.11, 111], "y_m": [0, 0.039, 40], "z_m": [0.066, 0.142, 191]}
    layers = [
        {"sound_speed_m_per_s": 1480, "bottom_m": 0.063},
        {"sound_speed_m_per_s": 2730, "bottom_m": 0.094},
        {"sound_speed_m_per_s": 6320},
    ]
    return acquisition, {"grid": grid, "layers": layers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--transmits", type=int, default=1)
    parser.add_argument("--scans", action="store_true")
    args = parser.parse_args()
    if args.scans:
        seconds = seconds_a_frame(noise(40, 111, 564), *raster_scan(), args.device)
        print(f"{1e3 * seconds:9.3f} ms  raster scan")
        for moves in False, True:
            seconds = seconds_a_frame(
                noise(11, 128, 832), plane_waves(11), {"grid": GRID}, args.device, moves
            )
            print(f"{1e3 * seconds:9.3f} ms  11 plane waves, {'moving' if moves else 'still'}")
        return
    iq = noise(args.transmits, 128, 832)
    for keys in SETTINGS:
        seconds = seconds_a_frame(
            iq, plane_waves(args.transmits), keys | {"grid": GRID}, args.device
        )
        print(f"{1e3 * seconds:9.3f} ms {1 / seconds:8.1f} /s  {keys}", flush=True)


if __name__ == "__main__":
    main()
