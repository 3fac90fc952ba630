"""Compares the CPU time of a frame in sonopipe.exe, under Wine, with that on Linux.

Run it after `make windows`. Start-up is taken out by timing runs of two lengths.
"""

import argparse
import json
import resource
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
N_FRAMES, N_TRIES = 10, 3
N_TRANSMITS, N_ELEMENTS, N_SAMPLES = 11, 128, 1400


def write_job(folder: Path) -> Path:
    """From int16 RF of 11 plane waves to a compounded image of 481 x 535."""
    (folder / "rf.bin").write_bytes(
        bytes(range(256)) * (N_TRANSMITS * N_ELEMENTS * N_SAMPLES // 128)
    )
    acquisition = {
        "sample_rate_hz": 20e6,
        "center_frequency_hz": 5e6,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"n_elements": N_ELEMENTS, "pitch_m": 0.3e-3},
        "transmits": {"type": "plane", "steer_rad": [0.04 * (i - 5) for i in range(N_TRANSMITS)]},
    }
    source = {"path": "rf.bin", "dtype": "int16", "shape": [N_TRANSMITS, N_ELEMENTS, N_SAMPLES]}
    grid = {"x_m": [-0.018, 0.018, 481], "z_m": [0.005, 0.045, 535]}
    stages = [
        {"type": "replay", "loop": True, "acquisition": acquisition} | source,
        {"type": "demodulate"},
        {"type": "beamform", "grid": grid},
        {"type": "accumulate"},
        {"type": "log_compress"},
    ]
    (folder / "job.json").write_text(json.dumps({"stages": stages}))
    return folder / "job.json"


def cpu_s(*words: str | Path) -> float:
    before_s = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before_s


def frame_s(*words: str | Path) -> float:
    long_s, short_s = (cpu_s(*words, "--frames", str(n)) for n in (N_FRAMES + 1, 1))
    return (long_s - short_s) / N_FRAMES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--linux", type=Path, default=ROOT / "build/sonopipe")
    parser.add_argument("devices", nargs="*", default=["cpu:avx512", "cpu:avx2"])
    args = parser.parse_args()
    windows = [ROOT / "tools/windows/wine.sh", ROOT / "build-windows/bin/sonopipe.exe"]
    with tempfile.TemporaryDirectory() as folder:
        job = write_job(Path(folder))
        for device in args.devices:
            words = ["run", str(job), "--device", device, "--threads", "1"]
            tries = [
                (frame_s(args.linux, *words), frame_s(*windows, *words)) for _ in range(N_TRIES)
            ]
            linux_s, windows_s = (sorted(times)[N_TRIES // 2] for times in zip(*tries, strict=True))
            print(
                f"{device}: Linux {1e3 * linux_s:.1f} ms, Wine {1e3 * windows_s:.1f} ms", flush=True
            )


if __name__ == "__main__":
    main()
