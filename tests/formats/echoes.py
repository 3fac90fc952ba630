"""A point target's echoes, for writing files by any format's own clock."""

import h5py
import numpy as np

from tests.physics import around, peak
from tests.support import imaging, stage

SPEED, CARRIER_HZ, RATE_HZ, N_SAMPLES = 1540.0, 5e6, 25e6, 1100
TARGET_M = np.array([0.002, 0.0, 0.015])
N_ELEMENTS = 32


def line(n=N_ELEMENTS, pitch_m=0.3e-3):
    return np.outer((np.arange(n) - (n - 1) / 2) * pitch_m, [1, 0, 0])


def direction(steer_rad, elevation_rad=0.0):
    level = np.cos(elevation_rad)
    return np.array([np.sin(steer_rad) * level, np.sin(elevation_rad), np.cos(steer_rad) * level])


def distance(a, b=0.0):
    return np.linalg.norm(np.subtract(a, b), axis=-1)


def echoes(arrivals_s, positions_m, first_s, target_m=TARGET_M, speed=SPEED):
    """Analytic pulses of height 1 and phase 0, as [transmit][element][sample], and the times of
    the samples. The arrivals at the target and the first sample are on one clock."""
    time_s = np.reshape(first_s, (-1, 1, 1)) + np.arange(N_SAMPLES) / RATE_HZ
    echo_s = np.reshape(arrivals_s, (-1, 1)) + distance(target_m, positions_m) / speed
    late_s = time_s - echo_s[..., None]
    return np.exp(-((late_s / 0.3e-6) ** 2) + 2j * np.pi * CARRIER_HZ * late_s), time_s


def mixed_down(analytic, time_s):
    return analytic * np.exp(-2j * np.pi * CARRIER_HZ * time_s)


def source(path, **keys):
    return stage("rf", "replay", path=path, **keys)


def image(runner, path, target_m=TARGET_M, **keys):
    """Pixels of 20 um about the target, from every trace at full weight."""
    grid = around(target_m[0], target_m[2], 0.6e-3, 61) | {"y_m": [target_m[1], target_m[1], 1]}
    stages = imaging(grid, transmit_weights="none", interpolation="cubic")
    return runner.output([source(path, **keys), *stages])


def assert_focused(saved, n_traces, target_m=TARGET_M):
    """The target is in its place, and every trace adds to it in phase."""
    saved = saved | {"data": saved["data"].reshape(-1, 61, 61)}
    x_mm, z_mm, _ = peak(saved)
    np.testing.assert_allclose([x_mm, z_mm], 1e3 * target_m[[0, 2]], atol=0.021)
    assert abs(saved["data"][0, 30, 30] / n_traces - 1) < 0.05


def assert_found_with_no_config(runner, path, speed=SPEED):
    """The default graph puts the target within a quarter of a wavelength."""
    runner("replay", path, "-o", "default.h5")
    x_mm, z_mm, _ = peak(runner.saved("default.h5"))
    assert distance([x_mm, 0, z_mm], 1e3 * TARGET_M) < 1e3 * speed / CARRIER_HZ / 4


def change(path, name, value):
    """Replaces a dataset or an attribute of an HDF5 file; None removes it."""
    owner, _, last = name.rpartition("/")
    with h5py.File(path, "r+") as file:
        members = file[owner].attrs if owner in file and last in file[owner].attrs else file
        key = name if members is file else last
        if key in members:
            del members[key]
        if value is not None:
            members[key] = value


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
