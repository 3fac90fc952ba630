"""Times the legs through a sound-speed map, and the estimate of one.

    PYTHONPATH=bindings/python python tools/bench/scripts/map_bench.py [--device cpu] [JOB...]

A live change is timed from the request until the next frame can use it. The grid is the corners of
the map, so the tables are those of a full grid and the kernel's own take no time. If scikit-fmm is
installed, it solves a few of the same elements.
"""

import argparse
import functools
import importlib.util
import itertools
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sonopipe


def best_of(n: int, work: Callable[[], object]) -> str:
    times = []
    for _ in range(n):
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - wall_s, time.process_time() - cpu_s))
    return "{:.4f} s ({:.3f} s of CPU)".format(*min(times))


def skull(axes: dict[str, Any]) -> NDArray[np.float32]:
    """An uneven shell of bone, 6 mm thick."""
    z, y, x = np.meshgrid(
        *(np.linspace(*axes.get(key, [0, 0, 1])) for key in ("z_m", "y_m", "x_m")), indexing="ij"
    )
    radius = np.sqrt(x**2 + y**2 + (z - 0.09) ** 2)
    is_bone = (radius < 0.087) & (radius > 0.081 + 0.001 * np.sin(300 * x) * np.cos(200 * y))
    return np.where(is_bone, 2800, 1540).astype(np.float32).squeeze()


def time_legs(device: str, axes: dict[str, Any], positions: list[Any], frequency_hz: float) -> None:
    medium = {"values": skull(axes)} | axes
    acquisition = {
        "sample_rate_hz": 4 * frequency_hz,
        "center_frequency_hz": frequency_hz,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"positions_m": positions},
        "transmits": {"type": "single_element", "elements": [0]},
    }
    corners = itertools.product(*(axes.get(key, [0])[:2] for key in ("x_m", "y_m", "z_m")))
    stages = [
        {"name": "rf", "type": "push", "acquisition": acquisition},
        {"name": "das", "type": "beamform", "grid": {"points_m": list(corners)}},
    ]
    with sonopipe.Pipeline({"stages": stages}, device=device) as pipeline:
        pipeline.process(np.ones((1, len(positions), 256), np.float32))
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/map.npy", medium["values"])
            for name, given in [
                ("a file", axes | {"path": f"{folder}/map.npy"}),
                ("an array", medium),
            ]:
                change = functools.partial(pipeline.set, {"das.sound_speed_map": given})
                print(f"  from {name}: {best_of(1 if device == 'cpu' else 5, change)}", flush=True)
    if importlib.util.find_spec("skfmm"):
        import skfmm

        front = np.ones(medium["values"].shape)
        front[(0, *np.array(front.shape[1:]) // 2)] = -1
        speeds = medium["values"].astype(float)
        print(f"  scikit-fmm, one element: {best_of(1, lambda: skfmm.travel_time(front, speeds))}")


def plane(device: str) -> None:
    print("128 elements on 512 x 512, 2.5 MHz")
    axes = {"x_m": [-0.0256, 0.0255, 512], "z_m": [0, 0.0511, 512]}
    time_legs(device, axes, [[(i - 63.5) * 3e-4, 0, 0] for i in range(128)], 2.5e6)


def volume(device: str) -> None:
    print("256 elements on 128^3, 1 MHz")
    across, side = [-0.0256, 0.0252, 128], (np.arange(16) - 7.5) * 1.5e-3
    axes = {"x_m": across, "y_m": across, "z_m": [0, 0.0508, 128]}
    time_legs(device, axes, [[x, y, 0] for y in side for x in side], 1e6)


def estimate(device: str) -> None:
    print("focus --map of a 128 x 128 matrix, 38 x 40 mm, 5 MHz")
    acquisition = {
        "sample_rate_hz": 20e6,
        "center_frequency_hz": 5e6,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"n_elements": 128, "pitch_m": 3e-4},
        "transmits": {"type": "single_element"},
    }
    places = np.random.default_rng(0).uniform([-0.02, 0, 0.002], [0.02, 0, 0.042], (1000, 3))
    source = {
        "type": "simulate",
        "acquisition": acquisition,
        "n_samples": 1280,
        "scatterers": [{"position_m": place} for place in places],
        "layers": [{"sound_speed_m_per_s": 1480, "bottom_m": 0.015}, {"sound_speed_m_per_s": 1540}],
    }
    with sonopipe.Pipeline({"stages": [source]}, device="cpu") as pipeline:
        rf = np.array(next(iter(pipeline)).data)
    grid = {"x_m": [-0.019, 0.019, 128], "z_m": [0.002, 0.04, 256]}
    found: dict[str, Any] = {}

    def work() -> None:
        found.update(sonopipe.focus(rf, acquisition, grid, map=True, device=device))

    print(f"  {best_of(1 if device == 'cpu' else 2, work)}")
    speeds = found["sound_speed_map"]["values"]
    above = np.linspace(*found["sound_speed_map"]["z_m"]) < 0.015
    print(f"  layers of 1480 and 1540 m/s: {speeds[above].mean():.1f}, {speeds[~above].mean():.1f}")


def main() -> None:
    jobs = {job.__name__: job for job in (plane, volume, estimate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("jobs", nargs="*", help=", ".join(jobs))
    arguments = parser.parse_args()
    for name in arguments.jobs or jobs:
        jobs[name](arguments.device)


if __name__ == "__main__":
    main()
