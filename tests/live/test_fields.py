"""Any frame through a tap, and fields from a producer."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.live.lab import acquire, acquisition, noise, save, send, tallies
from tests.random_frames import KINDS, declared_fields, draw, row_dtype, values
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


def field_values(rng, fields, n_frames):
    """Integers stay below 2^53, which is all that JSON holds."""
    drawn = {f["name"]: values(rng, f["dtype"], (n_frames, *f["shape"])) for f in fields}
    return {name: v >> 12 if v.dtype in ("int64", "uint64") else v for name, v in drawn.items()}


@pytest.mark.parametrize("seed", range(2))
def test_the_producers_library_gives_declared_fields(lab, kind, seed):
    rng, frames, endpoint = np.random.default_rng(seed), noise(20), lab.endpoint(kind)
    fields = declared_fields(rng, 3 + 4 * seed)
    given = field_values(rng, fields, len(frames))
    ring = {"n_slots": 3} if kind == "shm" else {}
    run = lab.run([acquire(endpoint, frames, fields=fields, **ring), save()])
    producer = lab.producer(endpoint, frames)
    for sequence in range(len(frames)):
        assert producer.begin(sequence, timestamp_s=sequence) == "ok"
        for name, array in given.items():
            assert producer.call("field", name, *array[sequence].ravel().tolist()) == "ok"
        for n_transmits in range(1 + 3 * seed, 5):
            assert producer.publish(n_transmits) == "ok"
    producer.end()
    assert not tallies(run.finish()["rf"]) and "fields" not in run.stderr
    out = lab.saved("out.h5")
    assert_array_equal(out["data"], frames)
    for name, array in given.items():
        assert out[name].dtype == array.dtype
        assert_array_equal(out[name], array)

    endpoint = lab.endpoint(kind)
    run = lab.run([acquire(endpoint, frames, fields=fields), save("sent")])
    lab.runner("send", "out.h5", endpoint)
    run.finish()
    for name, array in given.items():
        assert_array_equal(lab.saved("sent.h5")[name], array)


def test_a_frame_without_its_field_is_kept_and_has_no_other_frames(lab, kind):
    frames, endpoint = noise(5), lab.endpoint(kind)
    ring = {"n_slots": 2} if kind == "shm" else {}
    run = lab.run([acquire(endpoint, frames, fields=[{"name": "force_n"}], **ring), save()])
    producer = lab.producer(endpoint, frames)
    assert producer.call("field", "force_n", 1) == "error"
    producer.begin(0)
    assert producer.call("field", 'a"b', 1) == "error"
    assert producer.call("field", "force_n", *[1 / 3] * 250) == "error"
    assert producer.call("field", "force_n", 2.5) == "ok"
    assert producer.call("field", "force_n", 3.5) == "error"
    producer.publish(4)
    producer.send(1, 2, 3, 4)
    producer.end()
    run.finish()
    assert run.stderr.count("force_n: the producer gave none") == 1
    assert_array_equal(lab.saved("out.h5")["force_n"], [2.5, *[np.nan] * 4])


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"gain": 3, "other": 1}, '"other" is left out'),
        ({"gain": [1, 2]}, "gain: need 1 number"),
        ({"gain": 256}, "fit uint8"),
        ({"gain": 1.5}, "whole numbers"),
    ],
)
def test_a_wrong_field_costs_neither_the_frame_nor_the_other_fields(lab, extra, words):
    frames, endpoint, pose = noise(1), lab.endpoint("ipc"), np.arange(16).reshape(4, 4) / 7
    fields = [{"name": "gain", "dtype": "uint8"}, {"name": "pose"}]
    run = lab.run([acquire(endpoint, frames, fields=fields), save()])
    pusher = lab.pusher(endpoint)
    send(pusher, frames[0], sequence=0, field_values=extra | {"pose": pose.tolist()})
    pusher.send_json({"end": True})
    run.finish()
    out = lab.saved("out.h5")
    assert words in run.stderr and out["gain"] == [3 if "other" in extra else 0]
    assert_array_equal(out["pose"], [pose])
    assert_array_equal(out["data"], frames)


@pytest.mark.parametrize("axes", [["repeat", "wavelength"], ["wavelength", "repeat"]])
def test_each_frame_of_a_buffer_has_its_wavelength_and_the_buffers_fields(lab, axes):
    buffer, endpoint = noise(6).reshape(2, 3, 4, 8, 128), lab.endpoint("ipc")
    light_m = np.linspace(700e-9, 900e-9, buffer.shape[axes.index("wavelength")]).round(12)
    keys = {
        "shape": buffer.shape,
        "axes": [*axes, "transmit", "channel", "sample"],
        "acquisition": acquisition() | {"optical_wavelengths_m": light_m.tolist()},
        "fields": [{"name": "energy_j"}],
    }
    run = lab.run([acquire(endpoint, buffer[0], **keys), save()])
    pusher = lab.pusher(endpoint)
    send(pusher, buffer, sequence=0, field_values={"energy_j": 0.25})
    pusher.send_json({"end": True})
    run.finish()
    out, index = lab.saved("out.h5"), np.indices((2, 3))[axes.index("wavelength")]
    assert_array_equal(out["optical_wavelength_m"], light_m[index.ravel()])
    assert_array_equal(out["energy_j"], [0.25] * 6)
