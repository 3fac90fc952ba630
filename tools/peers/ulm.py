"""Scores localize and track against the truth of PyMUST's simulator, beside trackpy.

Bubbles move in straight lines and stay two wavelengths apart. Their echoes and white noise are
beamformed apart, and added so that a bubble's peak stands the stated number of decibels over the
noise at every depth. Both programs get those same images. trackpy is given the best of several
thresholds for each case, which is chosen with the truth in hand; sonopipe keeps its defaults.
"""

import argparse
import copy
import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pymust
from scipy.spatial import cKDTree

CARRIER_HZ, SPEED_M_PER_S, FRAME_RATE_HZ = 15.625e6, 1540.0, 1000.0
WAVELENGTH_M = SPEED_M_PER_S / CARRIER_HZ
STEER_RAD = (-0.1, 0.0, 0.1)


@dataclass
class Scene:
    """Positions are [frame][bubble][x, z], and velocities [bubble][x, z]."""

    n_elements: int
    grid: dict[str, list[float]]
    positions_m: Any
    velocities_m_per_s: Any


@dataclass
class Score:
    found: float  # the share of bubbles with a row within a quarter of a wavelength
    false: float  # the share of rows with no bubble of their own within half a wavelength
    rms_wavelengths: float  # of the others
    speed_error: float = np.nan  # the median share, over those that are in tracks


def make_scene(n_bubbles: int, n_frames: int, n_elements: int = 128, seed: int = 0) -> Scene:
    rng = np.random.default_rng(seed)
    half, top, bottom = n_elements * 3 // 8, 24, 24 + n_elements * 5 // 8
    steps = np.arange(n_frames)[:, None]
    paths: list[Any] = []
    while len(paths) < n_bubbles:
        heading = rng.uniform(0, 2 * np.pi)
        move = rng.uniform(0.1, 0.6) * np.array([np.cos(heading), np.sin(heading)])
        path = rng.uniform([-half, top], [half, bottom]) + steps * move
        is_inside = (path > [2 - half, top + 2]).all() and (path < [half - 2, bottom - 2]).all()
        if is_inside and all(np.hypot(*(path - other).T).min() >= 2 for other in paths):
            paths.append(path)
    positions_m = np.stack(paths, axis=1) * WAVELENGTH_M
    grid = {
        "x_m": [-half * WAVELENGTH_M, half * WAVELENGTH_M, 4 * half + 1],
        "z_m": [top * WAVELENGTH_M, bottom * WAVELENGTH_M, 2 * (bottom - top) + 1],
    }
    return Scene(n_elements, grid, positions_m, (positions_m[1] - positions_m[0]) * FRAME_RATE_HZ)


def simulate(scene: Scene) -> tuple[Any, dict[str, Any]]:
    """RF as [frame][transmit][channel][sample], and its acquisition."""
    param = pymust.getparam("L11-5v")
    param.fc, param.fs, param.c, param.bandwidth = CARRIER_HZ, 4 * CARRIER_HZ, SPEED_M_PER_S, 67
    param.Nelements, param.pitch, param.width, param.kerf = scene.n_elements, 1e-4, 8e-5, 2e-5
    delays = [pymust.txdelay(param, steer) for steer in STEER_RAD]
    n_samples = round(10 * scene.grid["z_m"][1] / WAVELENGTH_M)
    rf = np.zeros((len(scene.positions_m), len(delays), scene.n_elements, n_samples), np.float32)
    for frame, positions_m in zip(rf, scene.positions_m, strict=True):
        x, z = positions_m.T[:, None]
        for traces, firing in zip(frame, delays, strict=True):
            echoes = pymust.simus(x, z, np.ones_like(x), firing, copy.deepcopy(param))[0]
            traces[:, : len(echoes)] = echoes[:n_samples].T
    return rf, {
        "sample_rate_hz": param.fs,
        "center_frequency_hz": CARRIER_HZ,
        "sound_speed_m_per_s": SPEED_M_PER_S,
        "t0_s": 0,
        "frame_rate_hz": FRAME_RATE_HZ,
        "probe": {"n_elements": scene.n_elements, "pitch_m": param.pitch},
        "transmits": {"type": "delays", "delays_s": np.concatenate(delays).tolist()},
    }


@dataclass
class Sonopipe:
    program: Path
    folder: Path
    device: str = "auto"

    def run(self, frames: Any, source: dict[str, Any], stages: list[dict[str, Any]]) -> list[Any]:
        """Plays the frames through a chain of stages, and gives the output of each."""
        np.save(self.folder / "frames.npy", frames)
        graph = [{"name": "source", "type": "replay", "path": "frames.npy", **source}, *stages]
        kept = [s["name"] for s in stages if s["type"] in ("accumulate", "localize", "track")]
        graph += [{"name": f"{n}_h5", "type": "save", "input": n, "path": f"{n}.h5"} for n in kept]
        (self.folder / "graph.json").write_text(json.dumps({"stages": graph}))
        line = [str(self.program), "run", "graph.json", "--overwrite", "--device", self.device]
        subprocess.run(line, cwd=self.folder, check=True, capture_output=True)
        outputs = []
        for name in kept:
            with h5py.File(self.folder / f"{name}.h5") as file:
                outputs.append(file["data"][()])
        return outputs

    def beamform(self, rf: Any, acquisition: dict[str, Any], scene: Scene, **keys: Any) -> Any:
        source = {"axes": ["frame", "transmit", "channel", "sample"], "acquisition": acquisition}
        stages = [
            {"name": "iq", "type": "demodulate"},
            {"name": "das", "type": "beamform", "grid": scene.grid, "f_number": 1, **keys},
            {"name": "sum", "type": "accumulate"},
        ]
        return self.run(rf, source, stages)[0]

    def track(self, images: Any, scene: Scene, **keys: Any) -> list[Any]:
        """The tables of localize and of track."""
        acquisition = {
            "center_frequency_hz": CARRIER_HZ,
            "sound_speed_m_per_s": SPEED_M_PER_S,
            "frame_rate_hz": FRAME_RATE_HZ,
        }
        stages = [
            {"name": "ensemble", "type": "ensemble", "n_frames": len(images)},
            {"name": "bubbles", "type": "localize", **keys},
            {"name": "tracks", "type": "track"},
        ]
        return self.run(images, {"grid": scene.grid, "acquisition": acquisition}, stages)


def make_images(
    sonopipe: Sonopipe, scene: Scene, echoes: Any = None, **keys: Any
) -> tuple[Any, Any]:
    """The bubbles' images, and images of noise that is as strong as a bubble at every depth."""
    rf, acquisition = echoes or simulate(scene)
    clean = sonopipe.beamform(rf, acquisition, scene, **keys)
    white = np.random.default_rng(1).standard_normal(rf.shape, np.float32)
    noise = sonopipe.beamform(white, acquisition, scene, **keys)
    x_m, z_m = (np.linspace(first, last, int(n)) for first, last, n in scene.grid.values())
    columns = abs(scene.positions_m[..., :1] - x_m).argmin(axis=-1)
    rows = abs(scene.positions_m[..., 1:] - z_m).argmin(axis=-1)
    levels = np.log(abs(clean[np.arange(len(clean))[:, None], rows, columns]))
    level = np.exp(
        np.polyval(np.polyfit(scene.positions_m[..., 1].ravel(), levels.ravel(), 2), z_m)
    )
    rms = np.sqrt((abs(noise) ** 2).mean(axis=(0, 2)))
    return clean, (noise * (level / rms)[:, None]).astype(np.complex64)


def score(scene: Scene, frames: Any, positions_m: Any, speeds_m_per_s: Any = None) -> Score:
    """Each bubble is matched with the nearest of the rows that are nearest to it."""
    errors, speed_errors = [], []
    for frame, truth_m in enumerate(scene.positions_m):
        rows = np.flatnonzero(frames == frame)
        distances_m, bubbles = cKDTree(truth_m).query(positions_m[rows])
        order = np.argsort(distances_m)
        nearest = order[np.unique(bubbles[order], return_index=True)[1]]
        nearest = nearest[distances_m[nearest] < WAVELENGTH_M / 2]
        errors += list(distances_m[nearest] / WAVELENGTH_M)
        if speeds_m_per_s is not None:
            true_m_per_s = np.hypot(*scene.velocities_m_per_s[bubbles[nearest]].T)
            speed_errors += list(abs(speeds_m_per_s[rows[nearest]] / true_m_per_s - 1))
    return Score(
        found=float((np.array(errors) < 0.25).sum() / scene.positions_m[..., 0].size),
        false=1 - len(errors) / len(frames) if len(frames) else 0,
        rms_wavelengths=float(np.sqrt(np.mean(np.square(errors)))) if errors else np.nan,
        speed_error=float(np.median(speed_errors)) if speed_errors else np.nan,
    )


def score_table(scene: Scene, rows: Any) -> Score:
    has_tracks = "track" in rows.dtype.names
    speeds_m_per_s = np.hypot(rows["vx_m_per_s"], rows["vz_m_per_s"]) if has_tracks else None
    return score(scene, rows["sequence"], np.c_[rows["x_m"], rows["z_m"]], speeds_m_per_s)


def score_trackpy(scene: Scene, images: Any, noise: Any) -> tuple[Score, Score, float]:
    """Its features, its tracks of five or more, and the seconds that it takes to link a row."""
    import trackpy

    trackpy.quiet()
    levels = abs(images) / np.sqrt((abs(noise) ** 2).mean(axis=(0, 2)))[:, None]
    features = trackpy.batch(levels, 5, separation=3, preprocess=False, processes=1)
    first_m = np.array([scene.grid["x_m"][0], scene.grid["z_m"][0]])

    def score_of(rows: Any, speeds_m_per_s: Any = None) -> Score:
        positions_m = first_m + rows[["x", "y"]].to_numpy() * WAVELENGTH_M / 2
        return score(scene, rows["frame"].to_numpy(), positions_m, speeds_m_per_s)

    masses = np.geomspace(features["mass"].median(), features["mass"].max(), 30)
    choices = [features[features["mass"] >= mass] for mass in masses]
    best = max(choices, key=lambda rows: (s := score_of(rows)).found * (1 - s.false) ** 2)
    trackpy.link(best, 1.6, memory=2)
    start_s = time.process_time()
    linked = trackpy.link(best, 1.6, memory=2)
    link_s = (time.process_time() - start_s) / len(best)
    tracks = trackpy.filter_stubs(linked, 5).reset_index(drop=True)
    speeds_m_per_s = np.zeros(len(tracks))
    for _, rows in tracks.groupby("particle"):
        slope = np.polyfit(rows["frame"], rows[["x", "y"]].to_numpy(), 1)[0]
        speeds_m_per_s[rows.index] = np.hypot(*slope) * WAVELENGTH_M / 2 * FRAME_RATE_HZ
    return score_of(best), score_of(tracks, speeds_m_per_s), link_s


def describe(bubbles: Score, tracks: Score) -> str:
    return (
        f"{bubbles.found:.1%} | {bubbles.false:.1%} | {bubbles.rms_wavelengths:.3f} | "
        f"{tracks.speed_error:.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sonopipe", type=Path, default="build/sonopipe", help="the program")
    parser.add_argument("--frames", type=int, default=16, help="in each case")
    arguments = parser.parse_args()
    columns = "found | false | RMS, wavelengths | speed error"
    print(f"| Bubbles | dB | {columns} | trackpy: {columns} | its linking, us a row |")
    with tempfile.TemporaryDirectory() as folder:
        sonopipe = Sonopipe(arguments.sonopipe.resolve(), Path(folder))
        for n_bubbles in (25, 100, 250):
            scene = make_scene(n_bubbles, arguments.frames)
            clean, unit_noise = make_images(sonopipe, scene)
            for db in (30, 20, 10):
                noise = unit_noise * 10 ** (-db / 20)
                ours = [score_table(scene, rows) for rows in sonopipe.track(clean + noise, scene)]
                bubbles, tracks, link_s = score_trackpy(scene, clean + noise, noise)
                theirs = f"{describe(bubbles, tracks)} | {1e6 * link_s:.0f}"
                print(f"| {n_bubbles} | {db} | {describe(*ours)} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
