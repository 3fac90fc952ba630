"""Photoacoustic pressure from first principles, in float64, sharing nothing with the product."""

import numpy as np
from scipy.special import erf

from tests.support import stage

RATE_HZ, SPEED = 40e6, 1500.0


def ring(n=128, radius=0.02, span=2 * np.pi, plane="xy", middle=0.0):
    """[element][3], on an arc whose middle lies at that angle from the plane's first axis."""
    angles = middle + span * ((np.arange(n) + 0.5) / n - 0.5)
    positions = np.zeros((n, 3))
    positions[:, "xyz".index(plane[0])] = radius * np.cos(angles)
    positions[:, "xyz".index(plane[1])] = radius * np.sin(angles)
    return positions


def line(n=64, pitch=0.3e-3):
    return np.outer(np.arange(n) - (n - 1) / 2, [pitch, 0, 0])


def sphere(n=400, radius=0.015):
    """Evenly, on a golden spiral."""
    z, angles = 1 - (2 * np.arange(n) + 1) / n, np.arange(n) * np.pi * (3 - np.sqrt(5))
    return radius * np.stack(
        [np.sqrt(1 - z**2) * np.cos(angles), np.sqrt(1 - z**2) * np.sin(angles), z], 1
    )


def ball(positions, centre, radius, n_samples=1000, t0=0.0, speed=SPEED, edge=6e-5):
    """[element][sample]: the N-wave of a ball of pressure 1, whose surface is blurred by `edge`."""
    distance = np.linalg.norm(positions - np.array(centre), axis=1)[:, None]
    ahead = distance - speed * (t0 + np.arange(n_samples) / RATE_HZ)
    inside = (erf((ahead + radius) / edge) - erf((ahead - radius) / edge)) / 2
    return ahead / (2 * distance) * inside


def acquisition(positions, normals=None, **keys):
    probe = {"positions_m": positions.tolist()} | keys.pop("probe", {})
    if normals is not None:
        probe["normals"] = np.asarray(normals).tolist()
    return {
        "sample_rate_hz": RATE_HZ,
        "sound_speed_m_per_s": SPEED,
        "t0_s": 0,
        "probe": probe,
        "transmits": {"type": "none"},
    } | keys


def source(runner, traces, positions, normals=None, **keys):
    np.save(runner.folder / "pa.npy", traces)
    return stage("rf", "replay", path="pa.npy", acquisition=acquisition(positions, normals, **keys))


def pixels(saved):
    """[..., 3]: where each pixel of a saved frame lies."""
    axes = [np.atleast_1d(saved.get(name, 0.0)) for name in ("z_m", "y_m", "x_m")]
    z, y, x = np.meshgrid(*axes, indexing="ij")
    return np.stack([x, y, z], -1).reshape(*saved["data"].shape[1:], 3)


def back_project(traces, positions, normals, points, t0=0.0):
    """Xu and Wang's universal back-projection of [element][sample], at points [..., 3]."""
    pressure = traces - traces.mean(axis=1, keepdims=True)
    time = t0 + np.arange(traces.shape[1]) / RATE_HZ
    held = np.pad(pressure, [(0, 0), (1, 1)], mode="edge")
    slope = np.gradient(held, 1 / RATE_HZ, axis=1)[:, 1:-1]
    terms = np.pad(2 * pressure - 2 * time * slope, [(0, 0), (1, 1)])
    time = t0 + np.arange(-1, traces.shape[1] + 1) / RATE_HZ
    total = weights = 0
    for term, position, normal in zip(terms, positions, normals, strict=True):
        distance = np.linalg.norm(points - position, axis=-1)
        solid_angle = np.maximum((points - position) @ normal, 0) / distance**3
        total = total + solid_angle * np.interp(distance / SPEED, time, term)
        weights = weights + solid_angle
    return total / weights
