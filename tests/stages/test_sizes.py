"""Jobs whose indices need 64 bits."""

import numpy as np
import pytest
from pytest import approx

from tests.physics import Scan, around, peak
from tests.support import imaging


@pytest.mark.unsanitized
def test_an_echo_beyond_sample_2_31_of_one_batch(sono):
    """On a GPU the IQ has that many samples too; on a CPU it would take 17 GB."""
    scan = Scan(128, angles=[0.0] * 4, n_samples=2048)
    rf = (1000 * scan.rf()).astype(np.int16)
    n_frames = 2**31 // rf.size + 2
    source = scan.source(sono.folder, rf) | {"batch_frames": n_frames}
    with open(sono.folder / "rf.bin", "wb") as file:
        file.seek((n_frames - 1) * rf.nbytes)
        rf.tofile(file)
    stages = [source, *imaging(around(half=0.2e-3, count=9))]
    saved = sono.output(stages, "--set", f"iq.decimation={1 if sono.device == 'cuda' else 8}")
    assert len(saved["data"]) == n_frames and not saved["data"][:-1].any()
    x, z, value = peak(saved | {"data": saved["data"][-1:]})
    assert (x, z) == approx((0, 30), abs=0.051) and abs(value) > 0.3 * 1000 * 4 * 128
