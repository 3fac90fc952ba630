"""Trains a small network through the beamformer, and then runs it as a stage.

A reverberation in the probe follows each echo with a ghost. The network cleans the channel data,
and is judged only by the image that it leads to.

    python3 examples/train_network.py
"""

from typing import Any

import echoes
import numpy as np
import torch
from numpy.typing import NDArray

import sonopipe

GRID = {"x_m": [-0.005, 0.005, 51], "z_m": [0.007, 0.013, 41]}


class Cleaner(torch.nn.Module):
    """Works along each trace of [..., sample]."""

    def __init__(self) -> None:
        super().__init__()
        self.ghost = torch.nn.Sequential(
            torch.nn.Conv1d(1, 2, 31, padding="same", bias=False),
            torch.nn.PReLU(init=0.9),
            torch.nn.Conv1d(2, 1, 1, bias=False),
        )

    def forward(self, rf: torch.Tensor) -> torch.Tensor:
        return rf - torch.reshape(self.ghost(rf.reshape(-1, 1, rf.shape[-1])), rf.shape)


def with_ghosts(rf: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(rf + 0.5 * np.roll(rf, 7, axis=-1))


def record(rng: np.random.Generator, n_frames: int) -> NDArray[Any]:
    return np.stack([echoes.simulate(*echoes.scatterers(rng, 100)) for _ in range(n_frames)])


def train(clean: NDArray[Any], n_steps: int = 60) -> Cleaner:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    das = sonopipe.Operator(echoes.acquisition(), GRID, n_samples=echoes.N_SAMPLES)
    network = Cleaner().to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02)
    damaged = torch.tensor(with_ghosts(clean), device=device)
    wanted = das(torch.tensor(clean, device=device))
    for _ in range(n_steps):
        optimizer.zero_grad()
        (das(network(damaged)) - wanted).abs().square().mean().backward()
        optimizer.step()
    return network.eval()


def main() -> dict[str, float]:
    """The error of the images of frames that the network has not seen, in decibels."""
    torch.manual_seed(1)
    rng = np.random.default_rng(1)
    network = train(record(rng, 2))

    clean = record(rng, 3)
    damaged = with_ghosts(clean)
    stages = [
        {"type": "push", "acquisition": echoes.acquisition()},
        {"type": "python", "function": network},
        {"type": "demodulate"},
        {"type": "beamform", "grid": GRID},
        {"type": "accumulate"},
    ]
    with sonopipe.Pipeline({"stages": stages}) as pipeline:
        cleaned = pipeline.process(damaged)
    wanted, plain = (sonopipe.beamform(rf, echoes.acquisition(), GRID) for rf in (clean, damaged))
    return {
        name: float(20 * np.log10(np.linalg.norm(images - wanted) / np.linalg.norm(wanted)))
        for name, images in {"without the network": plain, "with it": cleaned}.items()
    }


if __name__ == "__main__":
    for name, error_db in main().items():
        print(f"{name}: the images are off by {error_db:.1f} dB")
