"""A workload as `sonopipe bench --dump` writes it, and its float64 reference."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Samples = NDArray[np.complex64]


@dataclass(frozen=True)
class Workload:
    """Whole aperture, no weights, linear interpolation; IQ phase counts from the first sample."""

    iq: Samples  # [frame][transmit][channel][sample]
    images: Samples  # sonopipe's, [frame][pixel]
    axes_m: tuple[Floats, Floats, Floats]  # x, y, z; pixels are numbered with x fastest
    elements_m: Floats  # [channel][xyz]
    steer_rad: Floats | None  # of plane waves; None where each element fires alone
    sample_rate_hz: float
    carrier_hz: float
    sound_speed_m_per_s: float
    t0_s: float

    @staticmethod
    def load(folder: Path, name: str) -> "Workload":
        description = json.loads((folder / f"{name}.json").read_text())
        acquisition, grid = description["input"]["acquisition"], description["image"]["grid"]
        steer_rad = acquisition["transmits"].get("steer_rad")
        keys = ("angle_rad", "y_m", "r_m") if "r_m" in grid else ("x_m", "y_m", "z_m")
        x, y, z = (np.linspace(*grid.get(key, (0, 0, 1))) for key in keys)
        samples = np.memmap(folder / f"{name}.input", np.complex64, "r")
        iq = samples.reshape(-1, *description["input"]["shape"])
        images = np.memmap(folder / f"{name}.images", np.complex64, "r").reshape(len(iq), -1)
        shared: dict[str, Any] = {
            "iq": iq,
            "images": images,
            "axes_m": (x, y, z),
            "steer_rad": None if steer_rad is None else np.array(steer_rad, float),
            "sample_rate_hz": acquisition["sample_rate_hz"],
            "carrier_hz": acquisition["demodulation_frequency_hz"],
            "sound_speed_m_per_s": acquisition["sound_speed_m_per_s"],
            "t0_s": acquisition["t0_s"],
        }
        geometry = folder / f"{name}.geometry"
        if not geometry.exists():
            return Workload(
                **shared, elements_m=np.array(acquisition["probe"]["positions_m"], float)
            )
        ends = 3 * np.cumsum([iq.shape[2], images.shape[1]])
        elements, pixels, arrivals = np.split(np.fromfile(geometry), ends)
        return SweepJob(
            **shared,
            elements_m=elements.reshape(-1, 3),
            pixels_m=pixels.reshape(-1, 3),
            arrivals_s=arrivals.reshape(iq.shape[1], -1),
            n_timed_frames=description["n_frames"],
        )

    @property
    def frames(self) -> Indices:
        """The frames that a peer is timed on, as indices into `iq`."""
        return np.arange(len(self.iq))

    @property
    def checked_frames(self) -> list[int]:
        return sorted({0, len(self.iq) - 1})

    @cached_property
    def places(self) -> Indices:
        """[pixel][xyz]: each pixel's index along the three axes."""
        z, y, x = np.indices([len(axis) for axis in reversed(self.axes_m)]).reshape(3, -1)
        return np.stack([x, y, z], axis=1)

    @cached_property
    def points_m(self) -> Floats:
        """[pixel][xyz]"""
        return np.stack([axis[self.places[:, i]] for i, axis in enumerate(self.axes_m)], axis=1)

    def receive_s(self, pixels: Indices | slice) -> Floats:
        """[channel][pixel]: the way back."""
        x, y, z = (self.points_m[pixels, i] - self.elements_m[:, i, None] for i in range(3))
        return np.asarray(np.sqrt(x * x + y * y + z * z) / self.sound_speed_m_per_s)

    def transmit_s(self, pixels: Indices | slice) -> Floats:
        """[transmit][pixel]: the wave's arrival, counted from the first sample."""
        if self.steer_rad is None:
            return self.receive_s(pixels) - self.t0_s
        x, _, z = self.points_m[pixels].T
        way_m = np.outer(np.sin(self.steer_rad), x) + np.outer(np.cos(self.steer_rad), z)
        return np.asarray(way_m / self.sound_speed_m_per_s - self.t0_s)

    def reference(self, pixels: Indices) -> NDArray[np.complex128]:
        """[checked frame][pixel]. The benchmark's records hold every echo of their grids."""
        frames = np.array(self.checked_frames)[:, None, None]
        channels = np.arange(len(self.elements_m))[:, None]
        receive_s = self.receive_s(pixels)
        total = np.zeros((len(frames), len(pixels)), np.complex128)
        for transmit, transmit_s in enumerate(self.transmit_s(pixels)):
            delay_s = transmit_s + receive_s
            part, whole = np.modf(delay_s * self.sample_rate_hz)
            before, after = (
                self.iq[frames, transmit, channels, whole.astype(np.intp) + k] for k in (0, 1)
            )
            turn = np.exp(2j * np.pi * self.carrier_hz * delay_s)
            total += (((1 - part) * before + part * after) * turn).sum(axis=1)
        return total

    def pixel_orders(self) -> dict[str, Indices]:
        """Ways to list the pixels, for peers whose speed depends on which come together."""
        x, y, z = self.places.T
        n_bits = int(self.places.max()).bit_length()
        curve = sum(
            (index >> bit & 1) << (3 * bit + i)
            for bit in range(n_bits)
            for i, index in enumerate((x, y, z))
        )
        wide, high, deep = (4, 4, 2) if y.any() else (8, 1, 4)
        tiles = (x, y, z, z // deep, x // wide, y // high, z // 32, x // 32)
        return {
            "Morton order": np.argsort(curve),
            "tiles": np.lexsort(tiles),
            "x fastest": np.arange(len(x)),
            "z fastest": np.lexsort((z, x, y)),
        }

    def middle_columns(self, most_pixels: int) -> Indices:
        """The whole columns nearest the middle, up to most_pixels, with z fastest."""
        x, y, z = self.places.T
        nx = len(self.axes_m[0])
        n_columns = min(nx, max(1, most_pixels * nx // len(x)))
        first = (nx - n_columns) // 2
        order = np.lexsort((z, y, x))
        per_column = len(x) // nx
        return np.asarray(order[first * per_column : (first + n_columns) * per_column])


@dataclass(frozen=True)
class SweepJob(Workload):
    """Its geometry comes as tables, and its first two frames stand in turn for the rest."""

    pixels_m: Floats  # [pixel][xyz]
    arrivals_s: Floats  # [transmit][pixel]
    n_timed_frames: int

    @property
    def frames(self) -> Indices:
        return np.arange(self.n_timed_frames) % len(self.iq)

    @cached_property
    def points_m(self) -> Floats:
        return self.pixels_m

    def transmit_s(self, pixels: Indices | slice) -> Floats:
        return self.arrivals_s[:, pixels]
