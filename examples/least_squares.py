"""Reconstructs a small cyst from one plane wave by least squares, beside delay and sum.

The adjoint of the beamformer turns a map of scatterers into their echoes. SciPy's LSQR finds the
map whose echoes are nearest to those that were recorded.

    python3 examples/least_squares.py
"""

from typing import Any

import echoes
import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import lsqr

import sonopipe

GRID = {"x_m": [-0.0055, 0.0055, 111], "z_m": [0.0065, 0.0135, 141]}
CYST_Z_M, CYST_RADIUS_M = 0.01, 0.6e-3


def record_cyst() -> NDArray[Any]:
    rng = np.random.default_rng(1)
    x_m, z_m, amplitudes = echoes.scatterers(rng, 6000)
    rf = echoes.simulate(x_m, z_m, amplitudes * (np.hypot(x_m, z_m - CYST_Z_M) > CYST_RADIUS_M))
    return np.asarray(rf + 0.01 * rf.std() * rng.normal(size=rf.shape))


def contrast_db(image: NDArray[Any]) -> float:
    """Of the tissue round the cyst over the inside of it."""
    x_m, z_m = (np.linspace(first, last, int(count)) for first, last, count in GRID.values())
    radii = np.hypot(x_m, z_m[:, None] - CYST_Z_M) / CYST_RADIUS_M
    power = abs(image) ** 2
    return float(
        10 * np.log10(power[(radii > 1.2) & (radii < 1.8)].mean() / power[radii < 0.7].mean())
    )


def least_squares(rf: NDArray[Any], n_iterations: int = 10) -> NDArray[Any]:
    """Stopping early keeps the noise down, as damping would."""
    das = sonopipe.Operator(
        echoes.acquisition(), GRID, n_samples=rf.shape[-1], f_number=0, interpolation="cubic"
    )
    return np.asarray(lsqr(das.H, rf.ravel(), iter_lim=n_iterations)[0].reshape(das.image_shape))


def main() -> dict[str, float]:
    rf, scan = record_cyst(), echoes.acquisition()
    images = {
        "delay and sum": sonopipe.beamform(rf, scan, GRID),
        "with the whole aperture": sonopipe.beamform(rf, scan, GRID, f_number=0),
        "with a wide Hann window": sonopipe.beamform(rf, scan, GRID, f_number=0.5, window="hann"),
        "least squares": least_squares(rf),
    }
    return {method: contrast_db(image) for method, image in images.items()}


if __name__ == "__main__":
    for method, decibels in main().items():
        print(f"{method}: {decibels:.1f} dB of contrast")
