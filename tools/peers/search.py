"""Finds a peer's fastest setting that is accurate enough, times it and checks its images."""

import importlib
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from workload import Indices, Samples, Workload

Row = dict[str, Any]

ACCURACY_DB = -55  # against the float64 reference
AGREEMENT_DB = ACCURACY_DB + 6  # two images that each meet it, at their furthest apart
N_CHECKED_PIXELS = 256
N_WARM, N_TIMED = 2, 9
LONG_S = 0.02  # a run this long is not slow merely for being the first
BUDGET_S = 0.5  # work that takes longer gets fewer runs
HOPELESS = 3  # a kernel this much slower than another on well-ordered pixels will not catch up


class PeerError(Exception):
    """A peer gave no figure that can be used."""


@dataclass(frozen=True)
class Setting:
    """One way to run a peer, with its tables made and its data in place."""

    name: str
    pixels: Indices  # those that it makes, in its own order
    run: Callable[[], float]  # makes every frame, and returns the seconds that took
    images: Callable[[], Samples]  # the last run's [checked frame][pixel]
    kernel: str = ""  # shared by the settings that differ only in the order of their pixels


def wall_seconds(work: Callable[[], object]) -> float:
    begin_s = time.perf_counter()
    work()
    return time.perf_counter() - begin_s


def error_db(got: Samples, want: NDArray[np.complexfloating[Any, Any]]) -> float:
    """Finite, so that JSON can hold it: -300 for equal images, 300 for one that is not finite."""
    ratio = float(np.linalg.norm(got - want) / np.linalg.norm(want))
    return float(20 * np.log10(max(ratio, 1e-15))) if np.isfinite(ratio) else 300.0


def median_seconds(setting: Setting) -> float:
    runs: list[float] = []
    while len(runs) < N_WARM + N_TIMED and sum(runs) < BUDGET_S:
        runs.append(setting.run())
    return statistics.median_low(runs[min(N_WARM, len(runs) // 2) :])


def screen(settings: Iterable[Setting], tried: dict[str, Row]) -> list[Setting]:
    """Times each setting roughly, and returns those that ran, fastest first."""
    ran: list[tuple[float, Setting]] = []
    for setting in settings:
        best_s = min((seconds for seconds, _ in ran), default=np.inf)
        alike_s = [seconds for seconds, other in ran if other.kernel == setting.kernel]
        if setting.kernel and min(alike_s, default=0) > max(HOPELESS * best_s, LONG_S):
            tried[setting.name] = {"skipped": "its kernel was slow in another order of pixels"}
            continue
        try:
            seconds = setting.run()
            if seconds < max(2 * best_s, LONG_S):
                seconds = min(seconds, setting.run())
        except (RuntimeError, ValueError) as refusal:
            tried[setting.name] = {"refused": str(refusal)}
            continue
        tried[setting.name] = {"rough_ms": 1e3 * seconds}
        ran.append((seconds, setting))
    return [setting for _, setting in sorted(ran, key=lambda pair: pair[0])]


def reference_error_db(workload: Workload, pixels: Indices, images: Samples) -> float:
    checked = np.random.default_rng(0).permutation(len(pixels))[:N_CHECKED_PIXELS]
    return error_db(images[:, checked], workload.reference(pixels[checked]))


def best_of(workload: Workload, settings: Iterable[Setting]) -> Row:
    """A setting that makes only some pixels has its time scaled to the whole image."""
    tried: dict[str, Row] = {}
    for setting in screen(settings, tried):
        setting.run()
        images = setting.images()
        tried[setting.name]["error_db"] = reference_error_db(workload, setting.pixels, images)
        if tried[setting.name]["error_db"] > ACCURACY_DB or not np.isfinite(images).all():
            continue
        apart_db = error_db(images, workload.images[workload.checked_frames][:, setting.pixels])
        if apart_db > AGREEMENT_DB:
            raise PeerError(f"{setting.name}: differs from sonopipe's image by {apart_db:.1f} dB")
        share = len(setting.pixels) / workload.images.shape[1]
        return {
            "setting": setting.name,
            "kernel_ms": 1e3 * median_seconds(setting) / share,
            "error_db": tried[setting.name]["error_db"],
            "difference_db": apart_db,
            "timed_share": share,
            "tried": tried,
        }
    raise PeerError(f"no setting meets {ACCURACY_DB} dB: {tried}")


def measure(peer: str, folder: Path, name: str) -> Row:
    """The module peer_NAME gives the peer's settings."""
    workload = Workload.load(folder, name)
    return best_of(workload, importlib.import_module(f"peer_{peer.lower()}").settings(workload))
