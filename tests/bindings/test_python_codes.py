"""The one-call beamform on coded transmits."""

import numpy as np
import pytest

import sonopipe
from tests.bindings import python_support  # noqa: F401 (it names the library)
from tests.physics import error_db
from tests.stages.test_decode import FULL, GRID, HADAMARD, POINT, delays, fire

pytestmark = pytest.mark.unsanitized


def test_a_code_is_decoded_with_no_key():
    coded = FULL.acquisition(transmits=delays(HADAMARD))
    want = sonopipe.beamform(FULL.rf(**POINT), FULL.acquisition(), GRID)
    assert error_db(sonopipe.beamform(fire(HADAMARD).real, coded, GRID), want) < -50


def test_a_code_of_too_low_a_rank_is_refused():
    code = HADAMARD[:8]
    with pytest.raises(sonopipe.InputError, match="rank 8 and 16 elements send"):
        sonopipe.beamform(fire(code).real, FULL.acquisition(transmits=delays(code)), GRID)


def test_a_mask_is_an_apodization():
    mask = HADAMARD > 0
    got, want = (
        sonopipe.beamform(
            fire(1.0 * mask).real,
            FULL.acquisition(transmits={"type": "plane", "steer_rad": 0, "apodization": code}),
            GRID,
        )
        for code in (mask, 1.0 * mask)
    )
    assert want.any() and abs(got - want).max() < 1e-6 * abs(want).max()


@pytest.mark.parametrize("shape", [(7,), (7, 1), (1, 7)])
@pytest.mark.parametrize("is_iq", [False, True])
def test_a_pulse_may_be_complex_a_row_or_a_column(shape, is_iq):
    pulse = np.array([1, 1, 1, -1, -1, 1, -1.0]) * (np.exp(0.3j * np.arange(7)) if is_iq else 1)
    traces = np.zeros((16, 64), pulse.dtype)
    traces[:, 20:27] = 3 * pulse
    keys = {"demodulation_frequency_hz": 5e6} if is_iq else {}
    acquisition = FULL.acquisition(transmits={"type": "plane", "steer_rad": 0}, **keys)
    stages = [
        {"type": "push", "acquisition": acquisition},
        {"type": "matched_filter", "pulse": pulse.reshape(shape)},
    ]
    with sonopipe.Pipeline({"stages": stages}) as pipeline:
        assert pipeline.process(traces)[0, :, 23] == pytest.approx(3, rel=1e-4)
