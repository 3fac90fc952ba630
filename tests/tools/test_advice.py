"""Following a message's advice gives a run that works."""

import itertools
import json
import re

import numpy as np
import pytest

from tests.formats.support import assert_same, read, refusal, replay, samples, write_arrays

ACQUISITION = {
    "sample_rate_hz": 20e6,
    "center_frequency_hz": 5e6,
    "sound_speed_m_per_s": 1540,
    "t0_s": 0,
    "probe": {"n_elements": 8, "pitch_m": 3e-4},
    "transmits": {"type": "plane", "steer_rad": [-0.1, 0, 0.1]},
}
FRAMES = samples((1, 3, 8, 64))


def given(acquisition=ACQUISITION):
    return "--set", f"rf.acquisition={json.dumps(acquisition)}"


@pytest.mark.parametrize(
    "lacking",
    [list(ACQUISITION), ["t0_s", "probe"], ["center_frequency_hz", "transmits"], ["t0_s"]],
)
def test_all_missing_keys_come_at_once_with_a_snippet(cpu, lacking):
    np.save(cpu.folder / "in.npy", FRAMES)
    known = {key: value for key, value in ACQUISITION.items() if key not in lacking}
    message = cpu("replay", "in.npy", *given(known), status=2).stderr
    snippet = json.loads(re.sub("<.*?>", "0", message.split("as in ")[1]))
    assert set(snippet) == set(lacking)
    assert all(set(snippet[k]) == set(ACQUISITION[k]) for k in {"probe", "transmits"} & {*lacking})


@pytest.mark.parametrize("order", list(itertools.permutations([1, 2, 3]))[1:])
def test_a_transposed_array_is_told_its_axes(cpu, order):
    np.save(cpu.folder / "in.npy", FRAMES.transpose(0, *order))
    message = refusal(cpu, replay("in.npy", acquisition=ACQUISITION))
    assert "channel_elements" not in message
    axes = json.loads(message.split('"axes": ')[1])
    assert_same(read(cpu, replay("in.npy", acquisition=ACQUISITION, axes=axes)), FRAMES)


def test_replay_takes_the_variable_as_info_does(cpu):
    write_arrays(cpu.folder / "in.mat", "mat5", {"a": FRAMES[0], "b": FRAMES[0, :2]})
    assert "--set rf.variable=NAME" in cpu("info", "in.mat").stdout
    cpu("replay", "in.mat", "--set", "rf.variable=a", *given(), "-o", "set.png")
    cpu("replay", "in.mat", "--variable", "a", *given(), "-o", "flag.png")


def test_an_unknown_format_is_called_that(cpu):
    (cpu.folder / "in.dcm").write_bytes(bytes(128) + b"DICM")
    assert 'path: "in.dcm": is in no format' in refusal(cpu, replay("in.dcm"))


def test_one_picture_of_many_frames_says_so_and_numbered_ones_take_zeros(cpu):
    np.save(cpu.folder / "in.npy", FRAMES.repeat(3, 0))
    assert "the last of 3 frames" in cpu("replay", "in.npy", *given()).stderr
    words = ["replay", "in.npy", *given(), "-o"]
    assert "the last of" not in cpu(*words, "p{sequence:04d}.png").stderr
    assert sorted(p.name for p in cpu.folder.glob("p*.png")) == [f"p000{i}.png" for i in range(3)]
    assert "p0000.png" in cpu(*words, "p{sequence:04d}.png", status=2).stderr
    assert "need {sequence}" in cpu(*words, "p{sequence:x}.png", status=2).stderr


def test_a_series_is_read_by_the_pattern_that_wrote_it(cpu):
    frames = samples((3, 1, 2, 8))
    for i, frame in enumerate(frames):
        np.save(cpu.folder / f"s{i:03d}.npy", frame)
    assert_same(read(cpu, replay("s{sequence:03d}.npy")), frames)
