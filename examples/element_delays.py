"""Recovers each element's unknown delay from speckle, by gradient descent in PyTorch.

An image is brightest when its channels are in step, so the loss is its power, negated.

    python3 examples/element_delays.py
"""

import echoes
import numpy as np
import torch

import sonopipe

GRID = {"x_m": [-0.004, 0.004, 54], "z_m": [0.008, 0.012, 27]}
STEER_RAD = np.linspace(-0.3, 0.3, 13).tolist()


def without_tilt(delays_s: echoes.Floats) -> echoes.Floats:
    """A common delay or a tilt only moves the image, so speckle cannot tell them."""
    line = np.polyval(np.polyfit(echoes.ELEMENTS_X_M, delays_s, 1), echoes.ELEMENTS_X_M)
    return np.asarray(delays_s - line)


def recover(rf: torch.Tensor, n_steps: int = 40) -> echoes.Floats:
    """The parameters are in nanoseconds, which suits the optimizer's step and its epsilon."""
    delays_ns = torch.zeros(echoes.N_ELEMENTS, device=rf.device, requires_grad=True)
    optimizer = torch.optim.Adam([delays_ns], lr=6, betas=(0.6, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_steps)
    for _ in range(n_steps):
        scan = echoes.acquisition(STEER_RAD, delay_s=1e-9 * (delays_ns - delays_ns.mean()))
        image = sonopipe.beamform(rf, scan, GRID, f_number=1, interpolation="cubic")
        optimizer.zero_grad()
        (-image.abs().square().mean().log()).backward()
        optimizer.step()
        schedule.step()
    return np.array((1e-9 * delays_ns).tolist())


def main() -> dict[str, float]:
    rng = np.random.default_rng(1)
    true_s = without_tilt(30e-9 * rng.normal(size=echoes.N_ELEMENTS))
    rf = echoes.simulate(*echoes.scatterers(rng, 1500), STEER_RAD, late_s=true_s)
    found_s = recover(torch.from_numpy(rf).to("cuda" if torch.cuda.is_available() else "cpu"))
    return {"before": float(true_s.std()), "after": float(without_tilt(found_s - true_s).std())}


if __name__ == "__main__":
    for when, error_s in main().items():
        print(f"{when}: the delays are off by {1e9 * error_s:.1f} ns RMS")
