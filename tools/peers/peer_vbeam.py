"""vbeam, compiled by JAX for the CPU. Compiling is not timed."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from search import Setting, wall_seconds
from spekk import Spec
from vbeam.apodization import NoApodization
from vbeam.core import ElementGeometry, ReflectedWavefront, WaveData, signal_for_point
from vbeam.fastmath import backend_manager
from vbeam.interpolation import FastInterpLinspace
from vbeam.util.transformations import Apply, Axis, ForAll, Reduce, compose
from vbeam.wavefront import PlaneWavefront
from workload import Indices, Workload

MOST_SUMS = 140_000_000  # beyond which only the middle columns are made

SPEC = Spec(
    {
        "signal": ["frames", "transmits", "receivers", "signal_time"],
        "receiver": ["receivers"],
        "point_position": ["points"],
        "wave_data": ["transmits"],
    }
)


def nestings() -> dict[str, list[Any]]:
    """Ways to nest its loops, innermost first; each gives [frame][pixel]."""
    frames, points = ForAll("frames"), ForAll("points")
    receiver_loop, transmit_loop = Reduce.Sum("receivers"), Reduce.Sum("transmits")

    def at_once(axis: str) -> list[Any]:
        return [points, ForAll(axis), frames, Apply(jnp.sum, Axis(axis))]

    return {
        "receivers at once": [*at_once("receivers"), transmit_loop],  # its default
        "transmits at once": [*at_once("transmits"), receiver_loop],
        "frames fastest": [frames, points, receiver_loop, transmit_loop, Apply(jnp.transpose)],
    }


def arguments(w: Workload, pixels: Indices) -> dict[str, Any]:
    steer_rad = jnp.asarray(w.steer_rad)
    return {
        "sender": ElementGeometry(jnp.zeros(3)),
        "point_position": jnp.asarray(w.points_m[pixels]),
        "receiver": ElementGeometry(jnp.asarray(w.elements_m)),
        "signal": jnp.asarray(w.iq),
        "transmitted_wavefront": PlaneWavefront(),
        "reflected_wavefront": ReflectedWavefront(),
        "speed_of_sound": w.sound_speed_m_per_s,
        "wave_data": WaveData(
            azimuth=steer_rad,
            elevation=jnp.zeros_like(steer_rad),
            t0=jnp.full_like(steer_rad, w.t0_s),
        ),
        "interpolate": FastInterpLinspace(0.0, 1 / w.sample_rate_hz, w.iq.shape[3]),
        "modulation_frequency": w.carrier_hz,
        "apodization": NoApodization(),
    }


def setting(w: Workload, name: str, nesting: list[Any], pixels: Indices, data: Any) -> Setting:
    beamformer = compose(signal_for_point, *nesting).build(SPEC)
    compiled = jax.jit(lambda given: beamformer(**given)).lower(data).compile()
    out: Any = None

    def beamform() -> None:
        nonlocal out
        out = compiled(data).block_until_ready()

    return Setting(
        name, pixels, lambda: wall_seconds(beamform), lambda: np.asarray(out)[w.checked_frames]
    )


def settings(w: Workload) -> Iterator[Setting]:
    if w.steer_rad is None:
        return
    jax.config.update("jax_platforms", "cpu")
    backend_manager.active_backend = "jax"
    pixels = w.middle_columns(MOST_SUMS // w.iq[..., 0].size)
    data = arguments(w, pixels)
    for name, nesting in nestings().items():
        yield setting(w, name, nesting, pixels, data)
