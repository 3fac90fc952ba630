"""PyMUST, on the CPU: a sparse matrix for each transmit, times the frames.

Making the matrices is not timed. PyMUST itself uses one thread and complex128; here the products
are complex64 CSR, spread over all cores. The matrices of a whole image can take tens of gigabytes,
so only the middle columns may be made. Those are also where PyMUST's transmit delay, the first
arrival from any element, is that of a plane wave.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pymust
from search import Setting, wall_seconds
from workload import Indices, Samples, Workload

MOST_PAIRS = 30_000_000  # of a pixel and a trace, at 24 bytes each: far more than a cache holds


def matrix(w: Workload, steer_rad: float, pixels: Indices) -> Any:
    n_channels, n_samples = w.iq.shape[2:]
    element_x_m = w.elements_m[:, 0]
    param = pymust.utils.Param()
    param.fs, param.fc, param.c = w.sample_rate_hz, w.carrier_hz, w.sound_speed_m_per_s
    param.pitch, param.Nelements = element_x_m[1] - element_x_m[0], n_channels
    param.t0 = np.array([w.t0_s])
    firing_s = element_x_m * np.sin(steer_rad) / w.sound_speed_m_per_s
    x_m, _, z_m = w.points_m[pixels].T
    made = pymust.dasmtx(1j * np.array([n_samples, n_channels]), x_m, z_m, firing_s, param)
    # PyMUST counts the carrier's phase from the firing, not from the first sample.
    return (made.tocsr() * np.exp(-2j * np.pi * w.carrier_hz * w.t0_s)).astype(np.complex64)


def settings(w: Workload) -> Iterator[Setting]:
    if w.steer_rad is None:
        return
    n_frames, n_transmits, n_channels, _ = w.iq.shape
    n_threads = len(os.sched_getaffinity(0))
    pixels = w.middle_columns(MOST_PAIRS // (n_transmits * n_channels))
    blocks = np.array_split(np.arange(len(pixels)), -(-n_threads // n_transmits))
    iq = np.ascontiguousarray(w.iq.reshape(n_frames, n_transmits, -1).transpose(1, 2, 0))
    jobs = [(t, steer_rad, block) for t, steer_rad in enumerate(w.steer_rad) for block in blocks]
    threads = ThreadPoolExecutor(n_threads)
    matrices = list(threads.map(lambda job: matrix(w, job[1], pixels[job[2]]), jobs))
    out: Samples = np.zeros((len(pixels), n_frames), np.complex64)

    def beamform() -> None:
        out.fill(0)
        parts = threads.map(lambda m, job: m @ iq[job[0]], matrices, jobs)
        for part, (_, _, block) in zip(parts, jobs, strict=True):
            out[block[0] : block[-1] + 1] += part

    name = f"complex64 CSR, {n_threads} threads"
    yield Setting(name, pixels, lambda: wall_seconds(beamform), lambda: out.T[w.checked_frames])
