"""Echoes and images from first principles, in float64, sharing nothing with the product."""

from dataclasses import dataclass, field

import numpy as np

from tests.support import stage


@dataclass
class Scan:
    """A linear probe; plane waves at `angles`, or each element alone if that is None."""

    n_elements: int = 128
    pitch: float = 0.3e-3
    fs: float = 20e6
    fc: float = 5e6
    c: float = 1540.0
    t0: float = 0.0
    n_samples: int = 1100
    angles: list | None = field(default_factory=lambda: [0.0])
    sigma: float = 0.125e-6

    @property
    def x(self):
        return (np.arange(self.n_elements) - (self.n_elements - 1) / 2) * self.pitch

    @property
    def time(self):
        """[transmit or 1][1][sample]"""
        return np.reshape(self.t0, (-1, 1, 1)) + np.arange(self.n_samples) / self.fs

    def flight(self, x, z):
        """[transmit][element], followed by the axes of x and z."""
        back = np.hypot(np.subtract.outer(self.x, x), z)
        there = back
        if self.angles is not None:
            there = np.array([x * np.sin(a) + z * np.cos(a) for a in self.angles])
        return (there[:, None] + back[None]) / self.c

    def analytic(self, x=0.0, z=0.030, late=0.0):
        """A point's zero-phase echo of envelope 1, as [transmit][element][sample]."""
        t = self.time - self.flight(x, z)[..., None] - late
        return np.exp(-0.5 * (t / self.sigma) ** 2 + 2j * np.pi * self.fc * t)

    def rf(self, x=0.0, z=0.030, late=0.0):
        return self.analytic(x, z, late).real.astype(np.float32)

    def acquisition(self, **keys):
        transmits = {"type": "single_element"}
        if self.angles is not None:
            transmits = {"type": "plane", "steer_rad": list(self.angles)}
        return {
            "sample_rate_hz": self.fs,
            "center_frequency_hz": self.fc,
            "sound_speed_m_per_s": self.c,
            "t0_s": self.t0,
            "probe": {"n_elements": self.n_elements, "pitch_m": self.pitch},
            "transmits": transmits,
        } | keys

    def source(self, folder, frames, **acquisition):
        """Writes [frame][transmit][element][sample], or one frame, and gives its replay stage."""
        frames.tofile(folder / "rf.bin")
        return stage(
            "rf",
            "replay",
            path="rf.bin",
            dtype=frames.dtype.name,
            shape=frames.shape[-3:],
            acquisition=self.acquisition(**acquisition),
        )

    def delayed(self, iq, grid, mixer=None):
        """[...][transmit][element][z][x] from IQ whose phase counts from the first sample."""
        x, z = np.meshgrid(np.linspace(*grid["x_m"]), np.linspace(*grid["z_m"]))
        delay = (self.flight(x, z) - np.reshape(self.t0, (-1, 1, 1, 1))) * self.fs
        padded = np.pad(iq, [(0, 0)] * (iq.ndim - 1) + [(1, 2)])
        at = np.clip(delay + 1, 0, self.n_samples + 1)
        n = at.astype(int)
        t, e = np.indices(n.shape)[:2]
        value = padded[..., t, e, n] * (1 + n - at) + padded[..., t, e, n + 1] * (at - n)
        turn = np.exp(2j * np.pi * (self.fc if mixer is None else mixer) * delay / self.fs)
        return value * turn

    def window(self, x, z, f_number, window):
        """Each element's weight, followed by the axes of x and z.

        The window spans the aperture as far as the probe goes, and one pitch further.
        """
        end, reach = self.x[-1] + self.pitch, z / (2 * f_number)
        low, high = np.maximum(x - reach, -end), np.minimum(x + reach, end)
        u = abs(np.subtract.outer(self.x, (low + high) / 2)) / np.maximum((high - low) / 2, 1e-12)
        taper = {"rect": 0 * u, "hann": u, "tukey": np.maximum(0, 2 * u - 1)}[window]
        return (u <= 1) * np.cos(np.pi / 2 * taper) ** 2

    def beamform(self, iq, grid, mixer=None, weights=1.0):
        """The same, summed over elements."""
        return (self.delayed(iq, grid, mixer) * weights).sum(axis=-3)


def noise(*shape, seed=1):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(np.complex64)


def around(x=0.0, z=0.030, half=1e-3, count=81):
    return {"x_m": [x - half, x + half, count], "z_m": [z - half, z + half, count]}


def error_db(got, want):
    got, want = np.asarray(got, np.complex128), np.asarray(want, np.complex128)
    assert got.shape == want.shape
    return 10 * np.log10(max(np.sum(abs(got - want) ** 2) / np.sum(abs(want) ** 2), 1e-30))


def peak(saved, where=True):
    """x and z in mm, and the value, of frame 0's largest magnitude."""
    image = saved["data"][0]
    iz, ix = np.unravel_index(np.argmax(abs(image) * where), image.shape)
    return 1e3 * saved["x_m"][ix], 1e3 * saved["z_m"][iz], image[iz, ix]


def width(profile, axis, at):
    """Full width at half of profile[at], in the axis's units."""
    half = profile[at] / 2
    low = at - np.argmax(profile[at::-1] < half)
    high = at + np.argmax(profile[at:] < half)
    first = np.interp(half, profile[[low, low + 1]], axis[[low, low + 1]])
    last = np.interp(half, profile[[high, high - 1]], axis[[high, high - 1]])
    return last - first
