"""Times int16 RF in host memory to tracks and their map, with about 100 bubbles in each frame.

`plane` is 5 x 128 x 1,024 samples on 259 x 245 pixels, and `volume` is 5 x 256 x 512 samples on
64^3 voxels. Both grids have steps of half a wavelength. Further words go to `sonopipe bench`, such
as --shm for a live ring.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def strips(half_m: float, top_m: float, bottom_m: float, heights_m: list[float]) -> list[Json]:
    """A few strong echoes that stand for tissue, and a strip of bubbles at each y."""
    clouds = []
    for y_m in heights_m:
        strip = {"from_m": [0, y_m, top_m], "to_m": [0, y_m, bottom_m], "width_m": 2 * half_m}
        flow = {"flow_m_per_s": 0.03, "velocity_m_per_s": [0, 0, 0.002]}
        clouds.append(strip | {"n_scatterers": 120 // len(heights_m), "amplitude": 100} | flow)
        clouds.append(strip | {"n_scatterers": 10 // len(heights_m), "amplitude": 4000})
    return clouds


def make_config(name: str) -> Json:
    if name == "plane":
        carrier_hz, n_samples = 15.625e6, 1024
        probe: Json = {"n_elements": 128, "pitch_m": 1e-4}
        grid = {"x_m": [-0.00635, 0.00635, 259], "z_m": [0.001, 0.013, 245]}
        clouds = strips(0.006, 0.002, 0.012, [0])
    else:
        carrier_hz, n_samples = 7.7e6, 512
        places_m = [3e-4 * (i - 7.5) for i in range(16)]
        probe = {"positions_m": [[x, y, 0] for y in places_m for x in places_m]}
        across = [-0.00315, 0.00315, 64]
        grid = {"x_m": across, "y_m": across, "z_m": [0.002, 0.0083, 64]}
        clouds = strips(0.002, 0.0022, 0.0078, [4.4e-4 * (i - 4.5) for i in range(10)])
    acquisition = {
        "sample_rate_hz": 4 * carrier_hz,
        "center_frequency_hz": carrier_hz,
        "sound_speed_m_per_s": 1540,
        "t0_s": 1e-6,
        "frame_rate_hz": 1000,
        "probe": probe,
        "transmits": {"type": "plane", "steer_rad": [-0.1, -0.05, 0, 0.05, 0.1]},
    }
    source = {"acquisition": acquisition, "n_samples": n_samples, "n_frames": 200, "clouds": clouds}
    stages = [
        {"name": "rf", "type": "simulate", "dtype": "int16", "noise_rms": 60, **source},
        {"name": "iq", "type": "demodulate"},
        {"name": "das", "type": "beamform", "f_number": 1, "grid": grid},
        {"name": "sum", "type": "accumulate"},
        {"name": "ensemble", "type": "ensemble", "n_frames": 200},
        {"name": "blood", "type": "clutter_filter", "n_removed": "auto"},
        {"name": "bubbles", "type": "localize"},
        {"name": "tracks", "type": "track"},
        {"name": "map", "type": "density", "interpolate": True},
    ]
    return {"stages": stages}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=["plane", "volume"])
    parser.add_argument("--sonopipe", type=Path, default="build/sonopipe", help="the program")
    parser.add_argument("--print-config", action="store_true", help="instead of timing it")
    arguments, words = parser.parse_known_args()
    text = json.dumps(make_config(arguments.shape))
    if arguments.print_config:
        print(text)
        return
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / f"{arguments.shape}.json"
        config.write_text(text)
        subprocess.run([arguments.sonopipe, "bench", config, *words], check=True)


if __name__ == "__main__":
    main()
