"""Complex images of things that move, from first principles."""

import numpy as np

from tests.support import stage

RATE, FC, C = 1000, 5e6, 1540
WAVELENGTH = C / FC


def images(runner, frames, grid, **keys):
    """Writes [frame][z][x] or [frame][z][y][x], and gives its replay stage."""
    dtype = np.complex64 if np.iscomplexobj(frames) else np.float32
    np.save(runner.folder / "images.npy", frames.astype(dtype))
    keys = {"frame_rate_hz": RATE, "center_frequency_hz": FC, "sound_speed_m_per_s": C} | keys
    acquisition = {key: value for key, value in keys.items() if value}
    return stage("iq", "replay", path="images.npy", grid=grid, acquisition=acquisition)


def grid_of(steps, counts, depth=0.01):
    """A plane (x, z) or a volume (x, y, z), with steps in wavelengths."""
    names = ["x_m", "z_m"] if len(counts) == 2 else ["x_m", "y_m", "z_m"]
    grid = {}
    for name, step, count in zip(names, steps, counts, strict=True):
        half, middle = step * WAVELENGTH * (count - 1) / 2, depth * (name == "z_m")
        grid[name] = [middle - half, middle + half, count]
    return grid


class Speckle:
    """The image of random scatterers under a plane wave: a sum of plane waves, one for each pair of
    a frequency and a direction of reception. It is exact at any position."""

    def __init__(self, n_axes=2, f_number=1.5, bandwidth=0.5, tilt=0.0, seed=0, n_waves=600):
        random = np.random.default_rng(seed)
        k = 2 * np.pi / WAVELENGTH * (1 + bandwidth * random.triangular(-0.7, 0, 0.7, n_waves))
        ways = np.ones((n_axes, n_waves))
        ways[:-1] = random.uniform(-0.5, 0.5, (n_axes - 1, n_waves)) / f_number
        ways /= np.linalg.norm(ways, axis=0)
        ways[-1] += 1
        x, z = ways[0].copy(), ways[-1].copy()
        ways[0], ways[-1] = x * np.cos(tilt) + z * np.sin(tilt), z * np.cos(tilt) - x * np.sin(tilt)
        self.wave_vectors = k * ways
        self.amplitudes = np.exp(2j * np.pi * random.random(n_waves)) / np.sqrt(n_waves)

    def at(self, points):
        """`points` has the axes x and z first."""
        return np.exp(1j * np.moveaxis(points, 0, -1) @ self.wave_vectors) @ self.amplitudes

    def moved(self, grid, shifts):
        """An image on the grid for each shift of the scatterers."""
        x, *rest = (
            np.exp(1j * np.outer(np.linspace(*axis), k))
            for axis, k in zip(grid.values(), self.wave_vectors, strict=True)
        )
        rows = rest[0] if len(rest) == 1 else rest[1][:, None] * rest[0]
        turns = np.exp(-1j * np.asarray(shifts) @ self.wave_vectors)
        return np.array([(rows * (self.amplitudes * turn)) @ x.T for turn in turns])
