"""What a call of Pipeline.process costs beside the same frame from C.

Both use one open pipeline and take turns, so that the machine's other work falls on them alike.
It needs the sonopipe package, and a C compiler for the loop that it is compared with.
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
import warnings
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--torch", action="store_true", help="frames are tensors on that device")
    args = parser.parse_args()
    timer = compile_timer()
    warnings.filterwarnings("ignore", ".*depth step")
    for name, (n_elements, n_samples, n_pixels, n_calls) in WORKLOADS.items():
        shape = n_elements, n_elements, 2 * n_samples
        frame: Any = np.random.default_rng(1).standard_normal(shape, np.float32).view(np.complex64)
        if args.torch:
            import torch

            frame = torch.tensor(frame, device="cuda" if args.device == "auto" else args.device)
        with sonopipe.Pipeline(graph(n_elements, n_pixels), device=args.device) as pipeline:
            times_ms = 1e3 * measure(pipeline, frame, n_calls, timer)
            from_c_ms = np.median(times_ms[:, 0])
            print(f"{name} on {pipeline.report()['device']}: {from_c_ms:.3f} ms from C")
        for way, label in (1, "process(frame)"), (2, "process(frame, out=out)"):
            low, added, high = np.percentile(times_ms[:, way] - times_ms[:, 0], [25, 50, 75])
            print(
                f"    {label} adds {added:.3f} ms, {added / from_c_ms:.1%}"
                f" (quartiles {low:.3f} and {high:.3f} ms)"
            )


if __name__ == "__main__":
    main()
