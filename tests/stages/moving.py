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
