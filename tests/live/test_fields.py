"""Any frame through a tap, and fields from a producer."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.random_frames import KINDS, draw, row_dtype
from tests.support import stage


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("frame_kind", KINDS)
def test_a_tap_carries_any_frame_and_its_fields(lab, frame_kind, seed):
    n_frames, endpoint = 6, lab.endpoint("ipc")
    stream = draw(frame_kind, seed, n_frames)
    stream.write(lab.folder / "in.h5")
    source = stage("in", "replay", path="in.h5", loop=True, rate_hz=200)
    run = lab.run([source, stage("view", "tap", endpoint=endpoint)])
    subscriber, unseen = lab.subscriber(endpoint), set(range(n_frames))
    while unseen:
        run.wait_until(lambda: subscriber.poll(10))
        _, text, data = subscriber.recv_multipart()
        header = json.loads(text)
        index = header["sequence"] % n_frames
        unseen.discard(index)
        stream.check_description(header)
        if frame_kind == "table":
            assert header["n_overflowed"] == stream.datasets["n_overflowed"][index]
            got = np.frombuffer(data, row_dtype(header)).reshape(header["n_rows"])
        else:
            got = np.frombuffer(data, header["dtype"]).reshape(header["shape"])
        assert_array_equal(got, stream.frame(index))
        for spec in stream.description.get("fields", []):
            value = np.array(header["field_values"][spec["name"]], spec["dtype"])
            assert_array_equal(value.reshape(spec["shape"]), stream.datasets[spec["name"]][index])
