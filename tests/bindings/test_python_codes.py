"""The one-call beamform on coded transmits."""

import pytest

import sonopipe
from tests.bindings import python_support  # noqa: F401 (it names the library)
from tests.physics import error_db
from tests.stages.test_decode import FULL, GRID, HADAMARD, POINT, delays, fire


def test_a_code_is_decoded_with_no_key():
    coded = FULL.acquisition(transmits=delays(HADAMARD))
    want = sonopipe.beamform(FULL.rf(**POINT), FULL.acquisition(), GRID)
    assert error_db(sonopipe.beamform(fire(HADAMARD).real, coded, GRID), want) < -50


def test_a_code_of_too_low_a_rank_is_refused():
    code = HADAMARD[:8]
    with pytest.raises(sonopipe.InputError, match="rank 8 and 16 elements send"):
        sonopipe.beamform(fire(code).real, FULL.acquisition(transmits=delays(code)), GRID)
