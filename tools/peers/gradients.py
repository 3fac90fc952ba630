"""Times the forward and backward pass of pw75 from PyTorch, beside vbeam's under jax.grad.

    PYTHONPATH=bindings/python:tools/bench/scripts python3 tools/peers/gradients.py

Both find the gradient of the image's energy by the IQ, on a GPU. Compiling is not timed.
"""

import os
import time
from types import SimpleNamespace
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import numpy as np
import peer_vbeam
import torch
from adjoint_bench import WORKLOADS, acquisition_of, median_ms
from vbeam.core import signal_for_point
from vbeam.fastmath import backend_manager
from vbeam.util.transformations import compose

import sonopipe

W = WORKLOADS["pw75"]
ACQUISITION = acquisition_of(W, from_rf=False)


def time_sonopipe(iq: Any, precision: Any) -> tuple[float, Any]:
    das = sonopipe.Operator(
        ACQUISITION, W.grid, W.n_samples, f_number=0, transmit_weights="none", precision=precision
    )
    samples = torch.tensor(iq, device="cuda", requires_grad=True)

    def step() -> Any:
        return torch.autograd.grad(torch.view_as_real(das(samples)).square().sum(), samples)[0]

    return median_ms(step, "cuda", 9), step().cpu().numpy()


def time_vbeam(iq: Any, nesting: list[Any]) -> tuple[float, Any]:
    x, z = np.meshgrid(*(np.linspace(first, last, int(n)) for first, last, n in W.grid.values()))
    scan: Any = SimpleNamespace(
        steer_rad=ACQUISITION["transmits"]["steer_rad"],
        points_m=np.stack([x, 0 * x, z], axis=-1).reshape(-1, 3),
        elements_m=np.outer((np.arange(128) - 63.5) * W.pitch_m, [1, 0, 0]),
        iq=iq,
        sound_speed_m_per_s=1540.0,
        t0_s=0.0,
        sample_rate_hz=W.frequency_hz,
        carrier_hz=W.frequency_hz,
    )
    data = peer_vbeam.arguments(scan, np.arange(x.size))
    beamformer = compose(signal_for_point, *nesting).build(peer_vbeam.SPEC)

    def energy(signal: Any, given: dict[str, Any]) -> Any:
        image = beamformer(**given | {"signal": signal})
        return (image.real**2 + image.imag**2).sum()

    step = jax.jit(jax.grad(energy))
    times_ms = []
    for _ in range(3):
        begin_s = time.perf_counter()
        gradient = step(data["signal"], data).block_until_ready()
        times_ms.append(1e3 * (time.perf_counter() - begin_s))
    return min(times_ms), np.conj(gradient)


def main() -> None:
    backend_manager.active_backend = "jax"
    pairs = np.random.default_rng(1).normal(size=(1, W.n_angles, 128, W.n_samples, 2))
    iq = pairs.astype(np.float32).view(np.complex64)[..., 0]
    exact_ms, want = time_sonopipe(iq, "float32")
    print(f"{'sonopipe, float32':28}{exact_ms:10.2f} ms", flush=True)
    jobs: list[Any] = [("sonopipe, auto", time_sonopipe, "auto")]
    jobs += [(f"vbeam, {name}", time_vbeam, way) for name, way in peer_vbeam.nestings().items()]
    for name, job, setting in jobs:
        try:
            time_ms, got = job(iq, setting)
        except jax.errors.JaxRuntimeError as error:
            print(f"{name:28}{str(error).splitlines()[0]}", flush=True)
            continue
        error_db = 20 * np.log10(np.linalg.norm(got - want) / np.linalg.norm(want))
        print(f"{name:28}{time_ms:10.2f} ms, {error_db:.0f} dB from the first", flush=True)


if __name__ == "__main__":
    main()
