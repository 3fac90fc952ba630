"""Compares the CPU time of a frame in sonopipe.exe, under Wine, with that on Linux.

Run it after `make windows`. Start-up is taken out by timing runs of two lengths.
"""

import argparse
import itertools
import json
import math
import random
import resource
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
N_TRIES, N_ELEMENTS = 3, 128


@dataclass
class Job:
    """From int16 RF of plane waves to a compounded image, and on through the `last` stages."""

    n_transmits: int
    n_samples: int
    grid: dict[str, list[float]]
    last: list[dict[str, object]]
    batch_frames: int
    n_batches: int


ENSEMBLE: dict[str, object] = {"type": "ensemble", "n_frames": 64}
FINE = {"x_m": [-0.018, 0.018, 481], "z_m": [0.005, 0.045, 535]}
SHALLOW = {"x_m": [-0.018, 0.018, 241], "z_m": [0.002, 0.016, 141]}
JOBS = {
    "frame": Job(11, 1400, FINE, [{"type": "log_compress"}], 1, 20),
    "ensemble": Job(5, 600, SHALLOW, [ENSEMBLE, {"type": "power_doppler"}], 64, 16),
    "svd": Job(1, 600, SHALLOW, [ENSEMBLE, {"type": "clutter_filter", "n_removed": 6}], 64, 32),
}


def write_job(folder: Path, job: Job) -> Path:
    shape = [job.n_transmits, N_ELEMENTS, job.n_samples]
    n_bytes = 2 * job.batch_frames * math.prod(shape)
    (folder / "rf.bin").write_bytes(random.Random(1).randbytes(n_bytes))
    steer_rad = [0.04 * (i - job.n_transmits // 2) for i in range(job.n_transmits)]
    acquisition = {
        "sample_rate_hz": 20e6,
        "center_frequency_hz": 5e6,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"n_elements": N_ELEMENTS, "pitch_m": 0.3e-3},
        "transmits": {"type": "plane", "steer_rad": steer_rad},
    }
    source = {"path": "rf.bin", "dtype": "int16", "shape": shape, "batch_frames": job.batch_frames}
    stages = [
        {"type": "replay", "loop": True, "acquisition": acquisition} | source,
        {"type": "demodulate"},
        {"type": "beamform", "grid": job.grid},
        {"type": "accumulate"},
        *job.last,
    ]
    (folder / "job.json").write_text(json.dumps({"stages": stages}))
    return folder / "job.json"


def cpu_s(*words: str | Path) -> float:
    before_s = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before_s


def frame_s(job: Job, *words: str | Path) -> float:
    counts = (job.batch_frames * n for n in (job.n_batches + 1, 1))
    long_s, short_s = (cpu_s(*words, "--frames", str(n)) for n in counts)
    return (long_s - short_s) / (job.batch_frames * job.n_batches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--linux", type=Path, default=ROOT / "build/sonopipe")
    parser.add_argument("devices", nargs="*", default=["cpu:avx512", "cpu:avx2"])
    args = parser.parse_args()
    windows = [ROOT / "tools/windows/wine.sh", ROOT / "build-windows/bin/sonopipe.exe"]
    for (name, job), device in itertools.product(JOBS.items(), args.devices):
        with tempfile.TemporaryDirectory() as folder:
            words = ["run", str(write_job(Path(folder), job)), "--device", device, "--threads", "1"]
            tries = [
                (frame_s(job, args.linux, *words), frame_s(job, *windows, *words))
                for _ in range(N_TRIES)
            ]
        linux_ms, wine_ms = (1e3 * statistics.median(times) for times in zip(*tries, strict=True))
        print(f"{name}, {device}: Linux {linux_ms:.2f} ms, Wine {wine_ms:.2f} ms", flush=True)


if __name__ == "__main__":
    main()
