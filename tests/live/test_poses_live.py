"""A live producer sends the probe's pose with each frame, and the grid stays where it is."""

import numpy as np
import pytest

from tests.live.lab import acquire, save, send
from tests.stages.test_poses import GRID, SCAN, SLIDING, TARGET, TURNING, assert_in_place, seen_from
from tests.support import imaging


@pytest.mark.parametrize("poses", [SLIDING, TURNING], ids=["sliding", "turning"])
def test_a_point_stays_in_place(lab, poses):
    frames = np.float32([SCAN.rf(*seen_from(matrix, TARGET)[::2]) for matrix in poses])
    endpoint = lab.endpoint("ipc")
    source = acquire(endpoint, frames, acquisition=SCAN.acquisition(), fields=[{"name": "pose"}])
    run = lab.run([source, *imaging(GRID, transmit_weights="none"), save()])
    pusher = lab.pusher(endpoint)
    for k, (frame, matrix) in enumerate(zip(frames, poses, strict=True)):
        send(pusher, frame, sequence=k, field_values={"pose": matrix.tolist()})
    pusher.send_json({"end": True})
    run.finish()
    saved = lab.saved("out.h5")
    np.testing.assert_allclose(saved["pose"], poses, atol=1e-15)
    assert_in_place(saved, 48)
