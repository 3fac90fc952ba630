"""Times the operator, its adjoint and its gradients on the shapes of `sonopipe bench`.

    python3 tools/bench/scripts/adjoint_bench.py [--device cpu] [--rf] [--torch] [pw75 fus]

On a GPU it needs CuPy. Times are medians in milliseconds, with the data already on the device.
"""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import sonopipe

Jobs = dict[str, Callable[[], object]]


class Workload(NamedTuple):
    pitch_m: float
    frequency_hz: float
    n_angles: int
    max_angle_deg: float
    n_samples: int
    grid: dict[str, list[float]]
    n_frames: int


WORKLOADS = {
    "pw75": Workload(
        3e-4, 5.208e6, 75, 16, 832, {"x_m": [-0.019, 0.019, 384], "z_m": [0.005, 0.05, 608]}, 1
    ),
    "fus": Workload(
        1e-4,
        15.625e6,
        11,
        10,
        320,
        {"x_m": [-0.00635, 0.00635, 256], "z_m": [0.001, 0.0105, 192]},
        192,
    ),
}


def acquisition_of(w: Workload, from_rf: bool) -> dict[str, Any]:
    angles = np.radians(np.linspace(-w.max_angle_deg, w.max_angle_deg, w.n_angles))
    return {
        "sample_rate_hz": w.frequency_hz * (4 if from_rf else 1),
        "center_frequency_hz": w.frequency_hz,
        "demodulation_frequency_hz": None if from_rf else w.frequency_hz,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"n_elements": 128, "pitch_m": w.pitch_m},
        "transmits": {"type": "plane", "steer_rad": angles},
    }


def median_ms(work: Callable[[], object], device: str, n_runs: int) -> float:
    times_ms = []
    for _ in range(n_runs + 1):
        begin_s = time.perf_counter()
        work()
        if device != "cpu":
            importlib.import_module("cupy").cuda.runtime.deviceSynchronize()
        times_ms.append(1e3 * (time.perf_counter() - begin_s))
    return statistics.median(times_ms[1:])


def gradient_jobs(das: Any, fast: Any, samples: Any, images: Any, device: str) -> Jobs:
    import torch

    samples, images = (torch.as_tensor(a, device=device) for a in (samples, images))
    followed = samples.detach().requires_grad_()
    speed = torch.tensor(1540.0, device=device, requires_grad=True)
    delays = torch.zeros(128, device=device, requires_grad=True)
    grad = torch.autograd.grad
    return {
        'forward and backward, "auto"': lambda: grad(fast(followed), followed, images),
        "the same by the sound speed": lambda: grad(
            das(samples, sound_speed_m_per_s=speed), speed, images
        ),
        "the same by element delays": lambda: grad(das(samples, delay_s=delays), delays, images),
    }


def jobs_of(w: Workload, device: str, from_rf: bool, with_torch: bool) -> Jobs:
    acquisition, n_samples = acquisition_of(w, from_rf), w.n_samples * (4 if from_rf else 1)
    keys: Any = {"f_number": 0, "transmit_weights": "none", "device": device}
    das = sonopipe.Operator(acquisition, w.grid, n_samples, **keys)
    fast = sonopipe.Operator(acquisition, w.grid, n_samples, precision="auto", **keys)
    pairs = np.random.default_rng(1).standard_normal((w.n_frames, *das.image_shape, 2), np.float32)
    arrays = importlib.import_module("numpy" if device == "cpu" else "cupy")
    images = arrays.asarray(pairs.view(np.complex64)[..., 0])
    samples = das.adjoint(images)
    return {
        'forward, precision "auto"': lambda: fast(samples),
        'adjoint, precision "auto"': lambda: fast.adjoint(images),
        "forward": lambda: das(samples),
        "adjoint": lambda: das.adjoint(images),
        **(gradient_jobs(das, fast, samples, images, device) if with_torch else {}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--rf", action="store_true", help="start from float32 RF, and not from IQ")
    parser.add_argument("--torch", action="store_true", help="time gradients from PyTorch too")
    parser.add_argument("--runs", type=int, default=9)
    args = parser.parse_args()
    for name in args.workloads:
        for job, work in jobs_of(WORKLOADS[name], args.device, args.rf, args.torch).items():
            print(f"{name:6}{job:32}{median_ms(work, args.device, args.runs):10.3f}", flush=True)


if __name__ == "__main__":
    main()
