"""Images of bubbles at known places, made with NumPy alone. Lengths are in wavelengths here."""

import h5py
import numpy as np

from tests.support import stage

WAVELENGTH_M, FRAME_RATE_HZ = 1e-4, 1000
ACQUISITION = {
    "center_frequency_hz": 15.4e6,
    "sound_speed_m_per_s": 1540,
    "frame_rate_hz": FRAME_RATE_HZ,
}


class Field:
    """A raster from x = y = 0 and z = 20. Its sizes and steps are (x, z) or (x, y, z)."""

    def __init__(self, sizes=(32, 24), steps=0.5):
        firsts = [0] * (len(sizes) - 1) + [20]
        steps = np.broadcast_to(steps, len(sizes))
        self.axes = [
            first + step * np.arange(round(size / step) + 1)
            for first, size, step in zip(firsts, sizes, steps, strict=True)
        ]
        self.keys = ["x_m", "z_m"] if len(sizes) == 2 else ["x_m", "y_m", "z_m"]
        self.grid = {
            key: [axis[0] * WAVELENGTH_M, axis[-1] * WAVELENGTH_M, len(axis)]
            for key, axis in zip(self.keys, self.axes, strict=True)
        }

    def images(self, positions, amplitudes=1, noise_db=-30, has_lobes=False):
        """Positions are [frame][bubble][axis], and NaN where a bubble does not show. noise_db may
        have a value for each depth."""
        positions = np.asarray(positions, float)
        weights = np.where(np.isnan(positions[..., 0]), 0, amplitudes)
        offsets = [
            axis - np.nan_to_num(positions[..., i, None]) for i, axis in enumerate(self.axes)
        ]
        beams = [np.sinc(d / 1.2) if has_lobes else np.exp(-2 * d**2) for d in offsets[:-1]]
        pulse = weights[..., None] * np.exp(-5 * offsets[-1] ** 2 + 4j * np.pi * offsets[-1])
        recipe = "fbz,fbx->fzx" if len(beams) == 1 else "fbz,fby,fbx->fzyx"
        clean = np.einsum(recipe, pulse, *beams[::-1], optimize=True)
        noise = np.random.default_rng(2).standard_normal((*clean.shape, 2)) @ [1, 1j] / np.sqrt(2)
        level = 10 ** (np.reshape(noise_db, (-1, *[1] * len(beams))) / 20)
        return (clean + level * noise).astype(np.complex64)

    def source(self, runner, images, **keys):
        np.save(runner.folder / "images.npy", images)
        keys = {"grid": self.grid, "acquisition": ACQUISITION} | keys
        return stage("iq", "replay", path="images.npy", **keys)

    def positions(self, rows):
        return np.stack([rows[key] for key in self.keys], axis=-1) / WAVELENGTH_M

    def velocities(self, rows):
        """In wavelengths a frame."""
        columns = [rows[f"v{key[0]}_m_per_s"] for key in self.keys]
        return np.stack(columns, axis=-1) / WAVELENGTH_M / FRAME_RATE_HZ

    def match(self, rows, positions):
        """For each row, the nearest bubble of its frame, and the distance to it."""
        gaps = np.asarray(positions)[rows["sequence"]] - self.positions(rows)[:, None]
        distances = np.nan_to_num(np.linalg.norm(gaps, axis=-1), nan=np.inf)
        return distances.argmin(axis=1), distances.min(axis=1)


def lines(starts, moves, n_frames):
    return np.asarray(starts, float) + np.arange(n_frames)[:, None, None] * np.asarray(moves)


def chain(source, n_frames, *, stride=None, localize=(), track=()):
    return [
        source,
        stage("ensemble", "ensemble", n_frames=n_frames, stride=stride or n_frames),
        stage("bubbles", "localize", **dict(localize)),
        stage("tracks", "track", **dict(track)),
    ]


def renumbered(runner, source, sequences=None, timestamps_s=None):
    """The source's frames in a saved file, with other sequence numbers or a scanner's clock."""
    runner.run([source, stage("file", "save", path="stamped.h5", overwrite=True)])
    with h5py.File(runner.folder / "stamped.h5", "r+") as file:
        if sequences is not None:
            file["sequence"][:] = sequences
            file["timestamp_s"][:] = np.asarray(sequences) / FRAME_RATE_HZ
        if timestamps_s is not None:
            file["timestamp_s"][:] = timestamps_s
            file["clock"][:] = 1
    return stage("iq", "replay", path="stamped.h5")
