"""Times a job of functional imaging on more and more ranks, each with as many frames.

python3 tools/bench/scripts/mpi_bench.py FOLDER [--ranks 1,2,4,8] [--frames N] [--device D]
    [--mpirun "FLAGS"]
"""

import argparse
import json
import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

SHAPE = [11, 128, 1024]
FRAME_BYTES = 2 * SHAPE[0] * SHAPE[1] * SHAPE[2]
ENSEMBLE = 64
STAGES: list[dict[str, Any]] = [
    {
        "type": "replay",
        "path": "rf_{sequence}.bin",
        "dtype": "int16",
        "shape": SHAPE,
        "acquisition": {
            "sample_rate_hz": 60e6,
            "center_frequency_hz": 15e6,
            "sound_speed_m_per_s": 1540,
            "t0_s": 0,
            "frame_rate_hz": 1000,
            "probe": {"n_elements": 128, "pitch_m": 0.1e-3},
            "transmits": {"type": "plane", "steer_rad": [0.035 * i for i in range(-5, 6)]},
        },
    },
    {"type": "demodulate"},
    {
        "type": "beamform",
        "f_number": 0,
        "grid": {"x_m": [-0.0064, 0.0064, 256], "z_m": [0.001, 0.0105, 192]},
    },
    {"type": "accumulate"},
    {"type": "ensemble", "n_frames": ENSEMBLE},
    {"type": "clutter_filter", "method": "polynomial", "n_removed": 3},
    {"type": "power_doppler"},
    {"type": "save", "path": "power.h5"},
]


def time_job(args: argparse.Namespace, folder: Path, n_ranks: int) -> tuple[float, float]:
    """Seconds while frames flow, and for the whole command."""
    launcher = ["mpirun", *shlex.split(args.mpirun), "-n", str(n_ranks)]
    run = [args.sonopipe.resolve(), "run", "job.json", "--overwrite", "--report", "report.json"]
    flags = ["--device", args.device, "--threads", str(args.threads)]
    n_frames = n_ranks * args.frames
    begin_s = time.monotonic()
    result = subprocess.run(
        [*launcher, *run, *flags, "--frames", str(n_frames)],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    whole_s = time.monotonic() - begin_s
    if result.returncode:
        raise SystemExit(result.stderr)
    report = json.loads((folder / "report.json").read_text())
    if report["stages"][-1]["frames_out"] != n_frames // ENSEMBLE:
        raise SystemExit(f"{n_ranks} ranks did not give every ensemble")
    return report["wall_s"], whole_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where 185 MB of input go, and the output")
    parser.add_argument("--sonopipe", type=Path, default=Path("build/sonopipe"))
    parser.add_argument("--ranks", default="1,2", help="efficiency is against the first")
    parser.add_argument("--frames", type=int, default=16 * ENSEMBLE, help="for each rank")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="for each rank")
    parser.add_argument("--mpirun", default="--bind-to core", help="its flags")
    args = parser.parse_args()
    counts = [int(word) for word in args.ranks.split(",")]
    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps({"stages": STAGES}))
        # Every file of the series is the same one, so the input comes from the page cache.
        (folder / "rf.bin").write_bytes(ENSEMBLE * os.urandom(FRAME_BYTES))
        for number in range(max(counts) * args.frames // ENSEMBLE + 1):
            (folder / f"rf_{number}.bin").symlink_to("rf.bin")
        print("| Ranks | Frames/s | For each rank | Its input, GB/s | Efficiency | With start-up |")
        print("|--:|--:|--:|--:|--:|--:|")
        first = None
        for n_ranks in counts:
            flow_s, whole_s = times = time_job(args, folder, n_ranks)
            first = first or times
            rate_hz = args.frames / flow_s
            print(
                f"| {n_ranks} | {n_ranks * rate_hz:.1f} | {rate_hz:.1f} "
                f"| {rate_hz * FRAME_BYTES / 1e9:.3f} | {first[0] / flow_s:.0%} "
                f"| {first[1] / whole_s:.0%}, of {whole_s:.1f} s |"
            )


if __name__ == "__main__":
    main()
