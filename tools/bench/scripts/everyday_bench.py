"""The wall time of the sweep's jobs as users run them, beside the time of their kernels alone.

`torch` and `cupy` are Pipeline.process on that library's arrays on the GPU, and `numpy` on arrays
of the host. `file` is `sonopipe run` on a .npy file in the page cache, from its first frame to its
last. The last two cannot beat a pinned copy of their input or output, so they are held against the
slower of that and the kernels. Settings are the defaults, but for the sweep's whole aperture.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import sonopipe

SONOPIPE = os.environ.get("SONOPIPE", "sonopipe")
WHOLE_APERTURE = {"f_number": 0, "transmit_weights": "none"}

Job = dict[str, Any]


def run_sweep(n_jobs: int, seed: int, device: str) -> list[Job]:
    words = ["bench", "--sweep", str(n_jobs), "--seed", str(seed), "--device", device, "--json"]
    return list(json.loads(subprocess.check_output([SONOPIPE, *words])))


def median_ms(call: Callable[[], object], budget_s: float = 0.05) -> float:
    """After two calls, of at least three more."""
    times: list[float] = []
    while len(times) < 5 or (len(times) < 100 and sum(times[2:]) < budget_s):
        begin_s = time.perf_counter()
        call()
        times.append(time.perf_counter() - begin_s)
    return 1e3 * statistics.median(times[2:])


def make_frames(job: Job, way: str) -> Any:
    """One trace of noise, repeated. No kernel's time depends on the values."""
    shape, dtype = (job["n_frames"], *job["input"]["shape"]), job["input"]["dtype"]
    trace = np.random.default_rng(1).integers(-2000, 2000, shape[-1]).astype(dtype)
    if way == "torch":
        import torch

        return torch.tensor(trace, device="cuda").expand(shape).contiguous()
    if way == "cupy":
        import cupy

        return cupy.broadcast_to(cupy.asarray(trace), shape).copy()
    return np.broadcast_to(trace, shape).copy()


def kernel_of(report: dict[str, Any]) -> str:
    return str(next(row["kernel"] for row in report["stages"] if "kernel" in row))


def time_process(job: Job, frames: Any, device: str, **keys: Any) -> tuple[float, str]:
    source = {"type": "push", "acquisition": job["input"]["acquisition"], **keys}
    with sonopipe.Pipeline({"stages": [source]}, device=device) as pipeline:
        pipeline.add_imaging(frames, grid=job["grid"], **WHOLE_APERTURE)
        return median_ms(partial(pipeline.process, frames)), kernel_of(pipeline.report())


def time_file(job: Job, frames: Any, device: str) -> tuple[float, str]:
    stages = [
        {"type": "replay", "path": "rf.npy", "acquisition": job["input"]["acquisition"]},
        {"type": "demodulate"},
        {"type": "beamform", "grid": job["grid"], **WHOLE_APERTURE},
        {"type": "accumulate"},
    ]
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "rf.npy"), frames)
        Path(folder, "job.json").write_text(json.dumps({"stages": stages}))
        words = [SONOPIPE, "run", "job.json", "--device", device, "--report", "report.json"]
        begin_s = time.perf_counter()
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        print(f"the command took {1e3 * (time.perf_counter() - begin_s):.0f} ms in all")
        report = json.loads(Path(folder, "report.json").read_text())
    return 1e3 * report["wall_s"], kernel_of(report)


@cache
def pinned_bytes_per_ms() -> float:
    import cupy
    import cupyx

    pinned = cupyx.zeros_pinned(1 << 27, np.uint8)
    on_gpu = cupy.empty(pinned.shape, pinned.dtype)
    return float(
        pinned.nbytes / median_ms(lambda: (on_gpu.set(pinned), on_gpu.device.synchronize()))
    )


def least_ms(job: Job, way: str, device: str) -> float:
    if way in ("torch", "cupy") or device.startswith("cpu"):
        return float(job["kernel_ms"])
    n_pixels = math.prod(axis[2] for key, axis in job["grid"].items() if key != "apex_m")
    frame_bytes = math.prod(job["input"]["shape"]) * np.dtype(job["input"]["dtype"]).itemsize
    moved_bytes = job["n_frames"] * max(frame_bytes, 8 * n_pixels)
    return float(max(job["kernel_ms"], moved_bytes / pinned_bytes_per_ms()))


def compare(jobs: list[Job], way: str, device: str) -> None:
    ratios = []
    for job in jobs:
        timer = time_file if way == "file" else time_process
        wall_ms, kernel = timer(job, make_frames(job, way), device)
        ratios.append(wall_ms / (limit_ms := least_ms(job, way, device)))
        other = "" if kernel == job["variant"] else f"; {kernel}, not {job['variant']}"
        print(
            f"{way}: {wall_ms:8.3f} ms, {ratios[-1]:5.2f} x {limit_ms:7.3f}  {job['job']}{other}",
            flush=True,
        )
    mean = statistics.geometric_mean(ratios)
    print(f"{way}: the geometric mean is {mean:.2f}, and the worst is {max(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--sweep", type=int, default=10, help="the number of jobs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=Path, help="or the output of sonopipe bench --sweep --json")
    parser.add_argument("ways", nargs="*", help="cupy (the default), torch, numpy or file")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*depth step")
    if args.rows:
        jobs = json.loads(args.rows.read_text())
    else:
        jobs = run_sweep(args.sweep, args.seed, args.device)
    for way in args.ways or ["cupy"]:
        compare(jobs, way, args.device)


if __name__ == "__main__":
    main()
