"""What calls from Python cost.

`process` is Pipeline.process beside the same frame from C, for which it needs a C compiler.
`beamform` is a second call of that beside Pipeline.process, and `staging` is a long NumPy array on
its way to a GPU. The calls that are compared take turns, so that other work falls on them alike.
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import sonopipe
from sonopipe import _arrays, _library

FROM_C = """
#include <sonopipe.h>
#include <time.h>

double time_call(sono_pipeline *p, const sono_array *out, const sono_array *in, sono_error *err)
{
    struct timespec a, b;
    clock_gettime(CLOCK_MONOTONIC, &a);
    sono_pipeline_process(p, out, in, err);
    clock_gettime(CLOCK_MONOTONIC, &b);
    return (double)(b.tv_sec - a.tv_sec) + 1e-9 * (double)(b.tv_nsec - a.tv_nsec);
}
"""

# Elements, IQ samples, pixels along each axis, and calls. "tiny" shows the fixed cost.
WORKLOADS = {
    "sa96": (96, 1024, 512, 30),
    "sa96-small": (96, 1024, 64, 100),
    "tiny": (2, 16, 2, 5000),
}


def compile_timer() -> Any:
    include = Path(__file__).resolve().parents[3] / "include"
    with tempfile.TemporaryDirectory() as folder:
        words = ["cc", "-O2", "-shared", "-fPIC", f"-I{include}", "-xc", "-", "-xnone"]
        words += [_library.library()._name, "-o", f"{folder}/timer.so"]
        subprocess.run(words, input=FROM_C, text=True, check=True)
        timer = ctypes.CDLL(f"{folder}/timer.so").time_call
    timer.restype = ctypes.c_double
    return timer


def graph(n_elements: int, n_pixels: int) -> dict[str, Any]:
    acquisition = {
        "sample_rate_hz": 5e6,
        "center_frequency_hz": 2.5e6,
        "demodulation_frequency_hz": 2.5e6,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"n_elements": n_elements, "pitch_m": 0.295e-3},
        "transmits": {"type": "single_element"},
    }
    x_m, z_m = ((-0.06, 0.06), (0.005, 0.125)) if n_pixels > 2 else ((0, 1e-4), (1e-3, 1.1e-3))
    beamform = {
        "type": "beamform",
        "f_number": 0,
        "grid": {"x_m": [*x_m, n_pixels], "z_m": [*z_m, n_pixels]},
    }
    return {
        "stages": [{"type": "push", "acquisition": acquisition}, beamform, {"type": "accumulate"}]
    }


def measure(pipeline: sonopipe.Pipeline, frame: Any, n_calls: int, timer: Any) -> Any:
    """Seconds, as [call][from C, from Python, from Python with out]."""
    out, failure = pipeline.process(frame), _library.Failure()
    structs = _arrays.view_of(out, "out"), _arrays.view_of(frame, "frame"), failure
    times = np.empty((n_calls, 3))
    for call, row in enumerate(times):
        for way in np.roll([0, 1, 2], call).tolist():
            if way == 0:
                row[way] = timer(pipeline._pointer, *map(ctypes.byref, structs))
                failure.check(failure.status)
                continue
            begin_s = time.perf_counter()
            pipeline.process(frame, out=out if way == 2 else None)
            row[way] = time.perf_counter() - begin_s
    return times


def plane_waves(
    n_waves: int, step_m: float, n_pixels: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """128 elements at 5 MHz, and a square of pixels."""
    acquisition = {
        "sample_rate_hz": 20e6,
        "center_frequency_hz": 5e6,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"n_elements": 128, "pitch_m": 0.3e-3},
        "transmits": {"type": "plane", "steer_rad": np.linspace(-0.1, 0.1, n_waves)},
    }
    span_m = step_m * (n_pixels - 1)
    return acquisition, {
        "x_m": [-span_m / 2, span_m / 2, n_pixels],
        "z_m": [0.003, 0.003 + span_m, n_pixels],
    }


def median_ms(calls: list[Callable[[], object]], n_turns: int) -> Any:
    """Of each call, taken in turns after one of each."""
    times = np.empty((1 + n_turns, len(calls)))
    for row in times:
        for i, call in enumerate(calls):
            begin_s = time.perf_counter()
            call()
            row[i] = time.perf_counter() - begin_s
    return 1e3 * np.median(times[1:], axis=0)


def random_rf(*shape: int) -> Any:
    frame = np.random.default_rng(1).integers(-2000, 2000, shape[-3:], np.int16)
    return np.broadcast_to(frame, shape).copy()


def imaging(rf: Any, acquisition: Any, grid: Any, device: str) -> sonopipe.Pipeline:
    source = {"type": "push", "acquisition": acquisition}
    pipeline = sonopipe.Pipeline({"stages": [source]}, device=device)
    pipeline.add_imaging(rf, grid=grid)
    return pipeline


def time_second_call(device: str, place: Callable[[Any], Any]) -> None:
    """sonopipe.beamform with a plan that it has kept, beside Pipeline.process."""
    for n_waves, n_pixels in (1, 128), (31, 256):
        acquisition, grid = plane_waves(n_waves, 0.038 / n_pixels, n_pixels)
        rf = place(random_rf(n_waves, 128, 1536))
        with imaging(rf, acquisition, grid, device) as pipeline:
            one_call = partial(sonopipe.beamform, rf, acquisition, grid, device=device)
            process_ms, beamform_ms = median_ms([partial(pipeline.process, rf), one_call], 100)
        print(
            f"{n_waves} waves on {n_pixels} x {n_pixels}: process {process_ms:.3f} ms,"
            f" beamform {beamform_ms:.3f} ms, {beamform_ms / process_ms:.2f}x"
        )


def time_staging() -> None:
    """Long NumPy arrays to a GPU, beside one copy of as many bytes from pinned memory."""
    import torch

    pinned = torch.ones(1 << 27, dtype=torch.uint8).pin_memory()
    on_gpu = pinned.cuda()
    (copy_ms,) = median_ms([partial(on_gpu.copy_, pinned)], 5)
    pinned_gb_per_s = 1e-6 * len(pinned) / copy_ms
    print(f"a pinned copy: {pinned_gb_per_s:.1f} GB/s")
    for n_frames, n_waves, n_samples, dtype in (800, 5, 1024, "int16"), (250, 7, 512, "float32"):
        rf = random_rf(n_frames, n_waves, 128, n_samples).astype(dtype, copy=False)
        with imaging(rf, *plane_waves(n_waves, 0.3e-3, n_samples // 8), "cuda") as pipeline:
            out = pipeline.process(rf)
            calls = [partial(pipeline.process, rf), partial(pipeline.process, rf, out=out)]
            new_ms, out_ms = median_ms([*calls], 5)
        least_ms = 1e-6 * rf.nbytes / pinned_gb_per_s
        print(
            f"{dtype} {list(rf.shape)}: {new_ms:.1f} ms, {least_ms / new_ms:.0%} of that rate;"
            f" with out, {out_ms:.1f} ms, {least_ms / out_ms:.0%}"
        )


def time_fixed_cost(device: str, place: Callable[[Any], Any]) -> None:
    timer = compile_timer()
    for name, (n_elements, n_samples, n_pixels, n_calls) in WORKLOADS.items():
        shape = n_elements, n_elements, 2 * n_samples
        frame: Any = np.random.default_rng(1).standard_normal(shape, np.float32).view(np.complex64)
        frame = place(frame)
        with sonopipe.Pipeline(graph(n_elements, n_pixels), device=device) as pipeline:
            times_ms = 1e3 * measure(pipeline, frame, n_calls, timer)
            from_c_ms = np.median(times_ms[:, 0])
            print(f"{name} on {pipeline.report()['device']}: {from_c_ms:.3f} ms from C")
        for way, label in (1, "process(frame)"), (2, "process(frame, out=out)"):
            low, added, high = np.percentile(times_ms[:, way] - times_ms[:, 0], [25, 50, 75])
            print(
                f"    {label} adds {added:.3f} ms, {added / from_c_ms:.1%}"
                f" (quartiles {low:.3f} and {high:.3f} ms)"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--torch", action="store_true", help="frames are tensors on that device")
    parser.add_argument("parts", nargs="*", help="process (the default), beamform or staging")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*depth step")
    place: Callable[[Any], Any] = np.asarray
    if args.torch:
        import torch

        place = partial(torch.tensor, device="cuda" if args.device == "auto" else args.device)
    parts: dict[str, Callable[[], None]] = {
        "process": partial(time_fixed_cost, args.device, place),
        "beamform": partial(time_second_call, args.device, place),
        "staging": time_staging,
    }
    for name in args.parts or ["process"]:
        parts[name]()


if __name__ == "__main__":
    main()
