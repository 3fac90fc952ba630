"""sonopipe info, and a user's acquisition over a file's."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.formats.support import samples, write_arrays

X_M = (np.arange(16) - 7.5) * 0.3e-3


def describe(runner, path, **keys):
    sets = [f"--set=rf.{key}={json.dumps(value)}" for key, value in keys.items()]
    return json.loads(runner("info", path, "--json", *sets).stdout), runner(
        "info", path, *sets
    ).stdout


def write_focused(runner, **more):
    delays_s = (0.011 - np.hypot(X_M - 0.001, 0.01)) / 1540
    param = {"fs": 20e6, "fc": 5e6, "pitch": 0.3e-3, "t0": 3e-6, "TXdelay": delays_s} | more
    write_arrays(runner.folder / "in.mat", "mat5", {"RF": samples((16, 40)), "param": param})


def test_each_value_says_where_it_is_from(cpu):
    write_focused(cpu)
    found, text = describe(cpu, "in.mat", acquisition={"sample_rate_hz": 25e6})
    keys = "sample_rate_hz", "probe.pitch_m", "sound_speed_m_per_s"
    assert [found["origins"][key] for key in keys] == ["user", "file", "derived"]
    assert found["derived"]["record_s"] == approx(40 / 25e6)
    focused = found["derived"]["waves"]["focused"]
    assert focused["source_m"][0] == approx([0.001, 0, 0.01], abs=1e-6)
    assert focused["at_source_s"] == [approx(0.011 / 1540, abs=1e-9)]
    assert [term["origin"] for term in found["time_zero"]] == ["file", "derived"]
    for part in "25000000  (user)", "0.0003  (file)", "3e-06 s (param.t0)", "zero of the delays":
        assert part in text
    found, text = describe(cpu, "in.mat", acquisition={"t0_s": 1e-6})
    assert found["time_zero"][0]["origin"] == "user" and "param.t0" not in text


def test_a_raw_file_is_described_by_its_keys(cpu):
    samples((3, 2, 4, 10)).tofile(cpu.folder / "in.bin")
    found, text = describe(cpu, "in.bin", dtype="int16", shape=[2, 4, 10])
    assert found["n_frames"] == 3 and "sample_rate_hz: missing" in found["problem"]
    assert "not in the file" in text
    assert (
        'did you mean "dtype"' in cpu("info", "in.bin", "--set", "rf.dtyp=int16", status=2).stderr
    )


@pytest.mark.parametrize("kind", ["mat5", "mat73", "hdf5"])
def test_an_unknown_layout_lists_its_arrays(cpu, kind):
    write_arrays(cpu.folder / "in.x", kind, {"echo": samples((3, 4, 10)), "b": np.ones((2, 5))})
    found, text = describe(cpu, "in.x")
    assert {"name": "echo", "dtype": "int16", "shape": [3, 4, 10]} in found["arrays"]
    assert "int16 [3, 4, 10]" in text and "float64 [2, 5]" in text


PLANE = {"type": "plane", "steer_rad": [0.1]}


@pytest.mark.parametrize(
    ("given", "gone"),
    [
        ({"probe": {"pitch_m": 0.3e-3, "radius_m": 0.04}}, ["probe.positions_m", "probe.normals"]),
        ({"probe": {"positions_m": np.outer(X_M, [1, 0, 0]).tolist()}}, ["probe.normals"]),
        ({"probe": {"normals": None}}, ["probe.normals"]),
        ({"transmits": PLANE, "t0_s": 0}, ["transmits.delays_s"]),
    ],
)
def test_the_users_way_of_saying_a_thing_removes_the_files(cpu, given, gone):
    write_focused(cpu, radius=0.05)
    assert set(gone) <= set(describe(cpu, "in.mat")[0]["origins"])
    found, _ = describe(cpu, "in.mat", acquisition=given)
    assert "problem" not in found and not set(gone) & set(found["origins"])


def test_t0_does_not_pass_from_delays_to_another_type_unasked(cpu):
    write_focused(cpu)
    assert (
        "t0_s: missing" in describe(cpu, "in.mat", acquisition={"transmits": PLANE})[0]["problem"]
    )
    given = {"transmits": PLANE | {"time_zero": "first_firing"}}
    assert describe(cpu, "in.mat", acquisition=given)[0]["acquisition"]["t0_s"] == 3e-6
