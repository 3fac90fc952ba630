"""Minimum variance in sonopipe and in zea, on the same delayed channels of a simulated point.

It prints how far the images differ, the point's width, and each program's time for a pixel. zea is
timed on the delayed channels alone, and sonopipe from IQ. Both run on JAX's default device.
"""

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

os.environ["KERAS_BACKEND"] = "jax"

import jax
import numpy as np
from zea.ops.pipeline import MinimumVariance

import sonopipe

ACQUISITION = {
    "sample_rate_hz": 10e6,
    "center_frequency_hz": 5e6,
    "demodulation_frequency_hz": 5e6,
    "sound_speed_m_per_s": 1540,
    "t0_s": 0,
    "probe": {"n_elements": 128, "pitch_m": 0.3e-3},
    "transmits": {"type": "plane", "steer_rad": [0]},
}
KEYS = {"subarray_size": 32, "diagonal_loading": 0.01, "axial_averaging": 2}


def point_in_noise() -> Any:
    flight_s = (0.03 + np.hypot((np.arange(128) - 63.5) * 0.3e-3, 0.03))[:, None] / 1540
    late_s = np.arange(640) / 10e6 - flight_s
    echo = np.exp(-0.5 * (late_s / 0.2e-6) ** 2 - 2j * np.pi * 5e6 * flight_s)
    return (echo + np.random.default_rng(0).normal(0, 0.03, (128, 640, 2)) @ [1, 1j]).astype("F")[
        None
    ]


def timed(call: Callable[[], Any], clock: Callable[[], float]) -> tuple[Any, float]:
    call()
    begin = clock()
    return call(), clock() - begin


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=21, help="of 385 pixels each")
    n_rows = parser.parse_args().rows
    on_gpu = jax.default_backend() == "gpu"
    clock = time.perf_counter if on_gpu else time.process_time
    half_m = 37e-6 * (n_rows - 1)
    grid = {"x_m": [-0.001, 0.001, 385], "z_m": [0.03 - half_m, 0.03 + half_m, n_rows]}
    iq = point_in_noise()

    def ours(**keys: Any) -> Any:
        device = "cuda" if on_gpu else "cpu"
        return sonopipe.beamform(iq, ACQUISITION, grid, f_number=0, device=device, **keys)

    channels = ours(keep="channel").reshape(128, -1).T
    aligned = jax.numpy.asarray(np.stack([channels.real, channels.imag], axis=-1)[None])
    combine = jax.jit(lambda data: MinimumVariance(**KEYS).process_image(data, axial_stride=385))
    theirs, their_s = timed(lambda: np.asarray(combine(aligned)), clock)
    image, our_s = timed(lambda: ours(method="minimum_variance", **KEYS), clock)
    theirs = 128 * (theirs @ [1, 1j]).reshape(image.shape)
    off_db = 20 * np.log10(np.linalg.norm(image - theirs) / np.linalg.norm(theirs))
    print(f"the images differ by {off_db:.1f} dB")
    for name, row in (
        ("das", abs(ours()[n_rows // 2])),
        ("minimum_variance", abs(image[n_rows // 2])),
    ):
        print(f"{name}: the point is {np.sum(row > row.max() / 2) * 2 / 384:.3f} mm wide")
    print(
        f"us a pixel: sonopipe {1e6 * our_s / image.size:.3g}, zea {1e6 * their_s / image.size:.3g}"
    )


if __name__ == "__main__":
    main()
