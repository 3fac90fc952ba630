"""A `python` stage that makes images of channel data, with geometry of its own."""

import numpy as np
import pytest
from pytest import approx

import sonopipe
from tests.bindings import python_support  # noqa: F401 (it finds the library)
from tests.support import stage

pytestmark = pytest.mark.unsanitized


def test_its_velocities_need_no_probe_in_the_acquisition():
    speed, carrier, rate, turn = 1540, 5e6, 1000, 0.5
    acquisition = {"sample_rate_hz": 20e6, "t0_s": 0, "demodulation_frequency_hz": carrier}
    acquisition |= {"center_frequency_hz": carrier, "sound_speed_m_per_s": speed}
    images = {"acquisition": None, "dtype": "complex64", "axes": ["z", "x"], "shape": [4, 16]}
    images |= {"grid": {"x_m": [0, 1e-3, 16], "z_m": [1e-3, 2e-3, 4]}, "frame_rate_hz": rate}
    stages = [
        stage("rf", "push", acquisition=acquisition),
        stage("own", "python", function=lambda iq: iq[0], output=images),
        stage("ensemble", "ensemble", n_frames=8),
        stage("velocity", "color_doppler"),
    ]
    frames = np.exp(1j * turn * np.arange(8))[:, None, None, None] * np.ones((1, 4, 16))
    with sonopipe.Pipeline({"stages": stages}, device="cpu") as pipeline:
        velocity = pipeline.process(frames.astype(np.complex64))
    assert np.abs(velocity) == approx(speed * rate * turn / (4 * np.pi * carrier), rel=1e-3)
