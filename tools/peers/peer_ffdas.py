"""ffdas, on the GPU. Its lengths and times are in samples."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cupy as cp
import ffdas
import numpy as np
from ffdas._core import _ffdas  # the binding itself, so that the wrapper's checks are not timed
from ffdas._core.library import get_library_handle
from search import Setting
from workload import Indices, Workload

ALGORITHMS = ("ALG2", "ALG4", "ALG1")
PRECISIONS = ("FP32", "FP16")


@dataclass(frozen=True)
class Geometry:
    pixels: Indices
    arrays: tuple[Any, ...]  # on the device: elements, points, transmit delays and weights


def layouts(w: Workload) -> dict[str, Any]:
    """[frame][channel][transmit][sample], in the orders in memory that its kernels read."""
    iq = cp.asarray(w.iq)[w.frames].transpose(0, 2, 1, 3)
    found = {"samples fastest": cp.ascontiguousarray(iq)}
    if len(iq) > 1:
        frames_last = cp.ascontiguousarray(iq.transpose(1, 2, 3, 0))
        found["frames fastest"] = frames_last.transpose(3, 0, 1, 2)
    return found


def geometries(w: Workload) -> Iterator[tuple[str, Geometry]]:
    samples_per_m = w.sample_rate_hz / w.sound_speed_m_per_s
    elements = cp.asarray(w.elements_m * samples_per_m, np.float32)
    delays = cp.asarray(w.transmit_s(slice(None)) * w.sample_rate_hz, np.float32)
    weights = cp.ones_like(delays)
    for name, pixels in w.pixel_orders().items():
        points = cp.asarray(w.points_m[pixels] * samples_per_m, np.float32)
        ordered = cp.ascontiguousarray(delays[:, pixels])
        yield name, Geometry(pixels, (elements, points, ordered, weights))


def setting(w: Workload, names: tuple[str, ...], iq: Any, geometry: Geometry, out: Any) -> Setting:
    algorithm, precision = _ffdas.Algorithm[names[0]], _ffdas.ComputeType[names[1]]
    radians_per_sample = 2 * np.pi * w.carrier_hz / w.sample_rate_hz
    keep = np.zeros(1, np.complex64)  # the share of `out` that stays
    handle, timer = get_library_handle(), ffdas.utils.Timer()
    arguments = (handle, iq, *geometry.arrays, None, radians_per_sample, keep, out)

    def run() -> float:
        out.fill(0)  # or a setting that wrote nothing would show the image of the one before
        cp.cuda.runtime.deviceSynchronize()
        with timer:
            _ffdas.das(*arguments, algorithm, precision, False)
        return 1e-3 * float(timer.elapsed_ms())

    def images() -> Any:
        return out[w.checked_frames].get()

    return Setting(", ".join(names), geometry.pixels, run, images, ", ".join(names[:-1]))


def settings(w: Workload, out: Any = None) -> Iterator[Setting]:
    out = cp.zeros((len(w.frames), w.images.shape[1]), np.complex64) if out is None else out
    choices = itertools.product(ALGORITHMS, PRECISIONS, layouts(w).items(), geometries(w))
    for algorithm, precision, (layout, iq), (order, geometry) in choices:
        yield setting(w, (algorithm, precision, layout, order), iq, geometry, out)
