"""Trains a small network through the beamformer, and then runs it as a stage.

Every third element is dead. The network mends the channel data, and is judged only by the image
that it leads to.

    python3 examples/train_network.py
"""

from typing import Any

import echoes
import numpy as np
import torch
from numpy.typing import NDArray

import sonopipe

GRID = {"x_m": [-0.005, 0.005, 51], "z_m": [0.007, 0.013, 41]}
IS_ALIVE = np.arange(echoes.N_ELEMENTS)[:, None] % 3 != 1


class Mender(torch.nn.Module):
    """Fills the dead channels of [..., transmit, channel, sample] from their neighbours."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(1, 4, (5, 7), padding="same", bias=False),
            torch.nn.PReLU(init=0.8),
            torch.nn.Conv2d(4, 1, (1, 3), padding="same", bias=False),
        )
        self.is_dead = torch.nn.Buffer(torch.from_numpy(~IS_ALIVE))

    def forward(self, rf: torch.Tensor) -> torch.Tensor:
        guess = self.layers(rf.reshape(-1, 1, *rf.shape[-2:])).reshape(rf.shape)
        return torch.where(self.is_dead, guess, rf)


def record(rng: np.random.Generator, n_frames: int) -> NDArray[Any]:
    return np.stack([echoes.simulate(*echoes.scatterers(rng, 100)) for _ in range(n_frames)])


def train(whole: torch.Tensor, n_steps: int = 60) -> Mender:
    das = sonopipe.Operator(echoes.acquisition(), GRID, n_samples=echoes.N_SAMPLES)
    network = Mender().to(whole.device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02)
    damaged, wanted = whole * ~network.is_dead, das(whole)
    for _ in range(n_steps):
        optimizer.zero_grad()
        (das(network(damaged)) - wanted).abs().square().mean().backward()
        optimizer.step()
    return network.eval()


def main() -> dict[str, float]:
    """The error of the images of frames that the network has not seen, in decibels."""
    torch.manual_seed(1)
    rng = np.random.default_rng(1)
    network = train(
        torch.from_numpy(record(rng, 4)).to("cuda" if torch.cuda.is_available() else "cpu")
    )

    whole = record(rng, 3)
    damaged = whole * IS_ALIVE
    stages = [
        {"type": "push", "acquisition": echoes.acquisition()},
        {"type": "python", "function": network},
        {"type": "demodulate"},
        {"type": "beamform", "grid": GRID},
        {"type": "accumulate"},
    ]
    with sonopipe.Pipeline({"stages": stages}) as pipeline:
        mended = pipeline.process(damaged)
    wanted, plain = (sonopipe.beamform(rf, echoes.acquisition(), GRID) for rf in (whole, damaged))
    return {
        name: float(20 * np.log10(np.linalg.norm(images - wanted) / np.linalg.norm(wanted)))
        for name, images in {"without the network": plain, "with it": mended}.items()
    }


if __name__ == "__main__":
    for name, error_db in main().items():
        print(f"{name}: the images are off by {error_db:.1f} dB")
