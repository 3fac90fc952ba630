"""An array over a steel part, by Fermat and Huygens, sharing nothing with the product.

Places are [x, z]. A path is named from the element on, so the view "LT-TL" is the path LT twice.
"""

from dataclasses import dataclass, field

import numpy as np

from tests.physics import Scan

SPEEDS = {"L": 5900.0, "T": 3230.0}
WATER, REXOLITE = 1480.0, 2330.0
PATHS = ["L", "T", "LL", "LT", "TL", "TT"]
EVERY_VIEW = [f"{out}-{back}" for out in PATHS for back in PATHS]


def paths_of(view):
    out, back = view.split("-")
    return out, back[::-1]


def flat(z, tilt_deg=0.0):
    return lambda x: z + np.tan(np.radians(tilt_deg)) * np.asarray(x)


def round_face(z, radius):
    """Of a pipe from outside, or with a negative radius from inside. Far aside it is held back."""
    return lambda x: z + radius - radius * np.sqrt(1 - np.clip(x / radius, -0.8, 0.8) ** 2)


def listed(face, half=0.06, n=601):
    x = np.linspace(-half, half, n)
    return np.stack([x, face(x)], axis=1)


def distances(a, b):
    return np.hypot(np.subtract.outer(a[:, 0], b[:, 0]), np.subtract.outer(a[:, 1], b[:, 1]))


@dataclass
class Inspection(Scan):
    """With no `surface` the probe touches the part. A wedge turns and raises the probe."""

    n_elements: int = 32
    pitch: float = 0.6e-3
    c: float = SPEEDS["L"]
    angles: list | None = None
    n_samples: int = 1400
    couplant: float = WATER
    surface: object = None
    wall: object = field(default_factory=lambda: flat(0.02))
    wedge: tuple = (0.0, 0.0)  # its angle and height
    width: float = 0.4e-3

    @property
    def elements(self):
        angle, height = self.wedge
        return np.stack([self.x * np.cos(angle), -height - self.x * np.sin(angle)], axis=1)

    def one_way(self, path, points):
        """Times and angles at the element, [element][point], by trying every place to cross."""
        stops = [listed(self.surface)] if self.surface else []
        stops += [listed(self.wall)] * (len(path) - 1) + [np.reshape(points, (-1, 2))]
        speeds = [self.couplant] * (self.surface is not None) + [SPEEDS[mode] for mode in path]
        way = stops[0][None] - self.elements[:, None]
        time = np.hypot(*way.transpose(2, 0, 1)) / speeds[0]
        angle = np.arctan2(way[..., 0], way[..., 1]) - self.wedge[0]
        for here, there, speed in zip(stops, stops[1:], speeds[1:], strict=False):
            leg = distances(there, here) / speed
            best = np.array([(row + leg).argmin(1) for row in time]).clip(1, len(here) - 2)
            before, at, after = (
                np.take_along_axis(time, i, 1) + leg[np.arange(len(there)), i]
                for i in (best - 1, best, best + 1)
            )
            is_least = (at <= before) & (at < after)
            time = at - is_least * (after - before) ** 2 / (8 * (before + after - 2 * at) + 1e-30)
            angle = np.take_along_axis(angle, best, 1)
        return time, angle

    def spectra(self, time, angle, frequency):
        """[frequency][element][point], through the directivity of an element."""
        speed = self.couplant if self.surface else SPEEDS["L"]
        gain = np.sinc(self.width * self.fc * np.sin(angle) / speed) * np.cos(angle)
        spectra = np.empty((len(frequency), *time.shape), np.complex64)
        spectra[0] = gain * np.exp(-2j * np.pi * frequency[0] * time)
        step = np.exp(-2j * np.pi * (frequency[1] - frequency[0]) * time).astype(np.complex64)
        for before, row in zip(spectra, spectra[1:], strict=False):
            np.multiply(before, step, out=row)
        return spectra

    def record(self, pairs, amplitude=1.0):
        """RF from (time, angle) on the way out and on the way back, for each of some pairs."""
        n = 2 * self.n_samples
        frequency = np.fft.rfftfreq(n, 1 / self.fs)
        band = abs(frequency - self.fc) < 0.6 / self.sigma
        f = frequency[band]
        total = sum(
            (self.spectra(*out, f) * np.float32(amplitude))
            @ self.spectra(*back, f).transpose(0, 2, 1)
            for out, back in pairs
        )
        if self.angles is not None:
            delays = np.outer(np.sin(self.angles), self.x) / self.c
            total = np.exp(-2j * np.pi * f[:, None, None] * delays) @ total
        pulse = np.exp(-2 * (np.pi * self.sigma * (f - self.fc)) ** 2 + 2j * np.pi * f * self.t0)
        spectrum = np.zeros((*total.shape[1:], len(frequency)), complex)
        spectrum[..., band] = total.transpose(1, 2, 0) * pulse * n / (2 * pulse_area(f, self))
        return np.fft.irfft(spectrum, n)[..., : self.n_samples].astype(np.float32)

    def echoes(self, points, views=("L-L",), amplitude=1.0):
        """Of points in the part, along these views and their reverses."""
        both = sorted({*views, *(view[::-1] for view in views)})
        rays = {p: self.one_way(p, points) for p in {p for v in both for p in paths_of(v)}}
        return self.record([[rays[p] for p in paths_of(view)] for view in both], amplitude)

    def surface_echo(self, half=0.025, step=0.14e-3):
        """Kirchhoff's integral over the surface, with a peak of 1."""
        points = listed(self.surface, half, int(2 * half / step) + 1)
        way = points[None] - self.elements[:, None]
        angle = np.arctan2(way[..., 0], way[..., 1]) - self.wedge[0]
        ray = distances(self.elements, points) / self.couplant, angle
        taper = np.minimum(1, (half - abs(points[:, 0])) / (0.2 * half))
        rf = self.record([(ray, ray)], taper * np.hypot(1, np.gradient(points[:, 1], step)))
        return rf / abs(rf).max()

    def layers(self, top=None, wall=None):
        """A config's, with other values for the two bottom_m if they are given."""
        part = {"sound_speed_m_per_s": SPEEDS["L"], "shear_speed_m_per_s": SPEEDS["T"]}
        part |= wall or {"bottom_m": bottom(self.wall)}
        if self.surface is None or self.wedge[1]:
            return [part]
        return [
            {"sound_speed_m_per_s": self.couplant, "bottom_m": top or bottom(self.surface)},
            part,
        ]

    def acquisition(self, **keys):
        angle, height = self.wedge
        wedge = {"sound_speed_m_per_s": self.couplant, "angle_rad": angle, "height_m": height}
        return super().acquisition(**({"wedge": wedge} if height else {}) | keys)


def pulse_area(frequency, scan):
    return np.exp(-2 * (np.pi * scan.sigma * (frequency - scan.fc)) ** 2).sum()


def bottom(face):
    points = listed(face, n=2401)
    if np.ptp(points[:, 1]) == 0:
        return points[0, 1]
    return (
        points[[0, -1]] if np.allclose(np.diff(points[:, 1], 2), 0, atol=1e-15) else points
    ).tolist()


def on_wedge(**keys):
    """Shear waves enter at about 55 degrees."""
    usual = {"couplant": REXOLITE, "surface": flat(0), "wedge": (np.radians(36), 0.016)}
    return Inspection(**usual | keys)


def immersed(surface, thickness=0.02, **keys):
    return Inspection(surface=surface, wall=flat(float(surface(0)) + thickness), **keys)
