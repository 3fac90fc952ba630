"""mach, on the GPU. It takes one transmit a call and adds it to the image."""

from collections.abc import Iterator
from typing import Any

import cupy as cp
import numpy as np
from mach.kernel import nb_beamform  # as its manual advises, without the wrapper's checks
from search import Setting
from workload import Indices, Workload


def setting(w: Workload, name: str, pixels: Indices, iq: Any, arrivals_s: Any, out: Any) -> Setting:
    elements_m = cp.asarray(w.elements_m, np.float32)
    points_m = cp.asarray(w.points_m[pixels], np.float32)
    transmits = list(zip(iq, cp.ascontiguousarray(arrivals_s[:, pixels]), strict=True))
    begin, end = cp.cuda.Event(), cp.cuda.Event()

    def run() -> float:
        cp.cuda.runtime.deviceSynchronize()
        begin.record()
        out.fill(0)
        for traces, transmit_s in transmits:
            nb_beamform(
                traces,
                elements_m,
                points_m,
                transmit_s,
                out,
                f_number=0.0,
                rx_start_s=0.0,
                sampling_freq_hz=w.sample_rate_hz,
                sound_speed_m_s=w.sound_speed_m_per_s,
                modulation_freq_hz=w.carrier_hz,
                tukey_alpha=0.0,
            )
        end.record()
        end.synchronize()
        return 1e-3 * float(cp.cuda.get_elapsed_time(begin, end))

    return Setting(name, pixels, run, lambda: out[:, w.checked_frames].get().T)


def settings(w: Workload) -> Iterator[Setting]:
    iq = cp.ascontiguousarray(cp.asarray(w.iq)[w.frames].transpose(1, 2, 3, 0))
    arrivals_s = cp.asarray(w.transmit_s(slice(None)), np.float32)
    out = cp.zeros((w.images.shape[1], len(w.frames)), np.complex64)
    for name, pixels in w.pixel_orders().items():
        yield setting(w, name, pixels, iq, arrivals_s, out)
