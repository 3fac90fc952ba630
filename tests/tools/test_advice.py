"""Following a message's advice gives a run that works."""

import itertools
import json
import re
from functools import reduce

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


@pytest.mark.parametrize("seed", range(8))
def test_any_layout_is_told_axes_that_read_it_rightly(cpu, seed):
    random = np.random.default_rng(seed)
    is_iq, n_angles = seed % 4 == 3, [3, 1][seed % 2]
    acquisition = ACQUISITION | {"transmits": {"type": "plane", "steer_rad": [0.1] * n_angles}}
    want = stored = samples((5, n_angles, 8, 64), "complex64" if is_iq else "float32")
    if n_angles == 1:
        stored = stored[:, 0]
    if is_iq:
        acquisition["demodulation_frequency_hz"] = 5e6
    order = np.roll(np.arange(stored.ndim), 1) if seed < 2 else random.permutation(stored.ndim)
    np.save(cpu.folder / "in.npy", stored.transpose(order))
    message = refusal(cpu, replay("in.npy", acquisition=acquisition))
    axes = json.loads(message.split('"axes": ')[1])
    assert_same(read(cpu, replay("in.npy", acquisition=acquisition, axes=axes)), want)


def test_photoacoustic_records_are_not_summed_unless_they_are_named_transmits(cpu):
    acquisition = ACQUISITION | {"transmits": {"type": "none"}}
    np.save(cpu.folder / "in.npy", FRAMES[0])
    message = refusal(cpu, replay("in.npy", acquisition=acquisition))
    axes = json.loads(message.split('"axes": ')[1])
    assert_same(read(cpu, replay("in.npy", acquisition=acquisition, axes=axes)), FRAMES[0, :, None])
    axes = ["transmit", "channel", "sample"]
    assert_same(read(cpu, replay("in.npy", acquisition=acquisition, axes=axes)), FRAMES)
    multiplexed = acquisition | {"t0_s": [0, 0, 0]}
    assert_same(read(cpu, replay("in.npy", acquisition=multiplexed)), FRAMES)


def test_a_photoacoustic_picture_ends_above_its_streaks(cpu):
    np.save(cpu.folder / "in.npy", FRAMES[0, 0])
    words = ["replay", "in.npy", *given(ACQUISITION | {"transmits": {"type": "none"}})]
    assert json.loads(cpu(*words, "--print-config").stdout)["stages"][-2]["range_db"] == 20


def test_the_only_array_that_fits_the_acquisition_needs_no_name(cpu):
    others = {"positions": np.ones((8, 3)), "delays": np.ones((3, 8)), "image": np.ones((90, 70))}
    np.savez(cpu.folder / "in.npz", **others, rf=FRAMES[0], shot=FRAMES[0, 0])
    assert_same(read(cpu, replay("in.npz", acquisition=ACQUISITION)), FRAMES)
    np.savez(cpu.folder / "in.npz", **others, **{f"pw{9 + i}": FRAMES[0, i] for i in range(3)})
    assert_same(read(cpu, replay("in.npz", acquisition=ACQUISITION)), FRAMES)
    np.savez(cpu.folder / "in.npz", before=FRAMES[0], after=FRAMES[0])
    assert "variable" in refusal(cpu, replay("in.npz", acquisition=ACQUISITION))
    np.savez(cpu.folder / "in.npz", rf=np.ones((3, 16, 900)), pulses=FRAMES[0])
    assert "variable" in refusal(cpu, replay("in.npz", acquisition=ACQUISITION))


@pytest.mark.parametrize("as_matlab_does", [False, True])
def test_delays_in_a_file_may_have_a_row_for_each_element(cpu, as_matlab_does):
    delays_s = 1e-8 * np.outer([1, 2, 3], np.arange(8))
    np.savez(
        cpu.folder / "in.npz", rf=FRAMES, delays=(delays_s.T if as_matlab_does else delays_s).copy()
    )
    transmits = {"type": "delays", "delays_s": {"variable": "delays"}}
    found = cpu("info", "in.npz", "--json", *given(ACQUISITION | {"transmits": transmits})).stdout
    assert json.loads(found)["acquisition"]["transmits"]["delays_s"] == pytest.approx(delays_s)


def test_info_shows_the_single_numbers_of_an_unknown_layout(cpu):
    np.savez(cpu.folder / "in.npz", a=FRAMES, b=FRAMES, fs=31.25)
    assert re.search(r"fs .* = 31.25\n", cpu("info", "in.npz").stdout)


@pytest.mark.parametrize(
    ("guess", "value"),
    [
        ("range_db", 30),
        ("log_compress.range_db", 30),
        ("sound_speed_m_per_s", 1500),
        ("das.sound_speed_m_per_s", 1500),
        ("rf.t0_s", 1e-6),
        ("acquisition.probe.pitch_m", 2e-4),
    ],
)
def test_a_key_in_the_wrong_place_is_told_its_path(cpu, guess, value):
    np.save(cpu.folder / "in.npy", FRAMES)
    words = ["replay", "in.npy", *given(), "--print-config", "--set"]
    message = cpu(*words, f"{guess}={value}", status=2).stderr
    name, *path = re.search(r"did you mean (\S+)\?", message)[1].split(".")
    config = json.loads(cpu(*words, f"{name}.{'.'.join(path)}={value}").stdout)
    stage = next(stage for stage in config["stages"] if stage["name"] == name)
    assert path[-1] == guess.split(".")[-1] and reduce(dict.get, path, stage) == value


def test_the_commands_that_people_guess(cpu):
    np.save(cpu.folder / "in.npy", FRAMES)
    assert cpu("help", "replay").stdout == cpu("replay", "--help").stdout
    assert cpu("help").stdout == cpu("--help").stdout
    assert "`sonopipe replay in.npy`" in cpu("in.npy", status=2).stderr
    assert "out.png" in cpu("replay", "in.npy", "out.png", status=2).stderr
    assert (
        "twice" in cpu("replay", "in.npy", *given(), "-o", "a.png", "-o", "a.h5", status=2).stderr
    )
    config = cpu("replay", "in.npy", *given(), "--print-config").stdout
    for name in ("scan.json", "scan.txt"):
        (cpu.folder / name).write_text(f"// my scan\n{config}")
        assert "(image)" in cpu("check", name).stdout
    assert "`sonopipe run`" in cpu("replay", "scan.json", status=2).stderr
    assert "replay" in cpu("run", "scan.json", "-o", "a.png", status=2).stderr
    assert "das (beamform)" in cpu("check", "in.npy", *given()).stdout
    assert json.loads(cpu("verify", "in.npy", *given(), "--json").stdout)["ok"]
    assert not list(cpu.folder.glob("*.png"))


def test_acquisitions_add_up_in_the_order_given(cpu):
    np.save(cpu.folder / "in.npy", FRAMES)
    (cpu.folder / "probe.json").write_text(f"// from the data sheet\n{json.dumps(ACQUISITION)}")
    words = ["--acquisition", "probe.json", "--set", "rf.acquisition.t0_s=1e-6"]
    words += ["--acquisition", '{"probe": {"pitch_m": 2e-4},}']
    config = json.loads(cpu("replay", "in.npy", *words, "--print-config").stdout)
    changed = {"t0_s": 1e-6, "probe": {"n_elements": 8, "pitch_m": 2e-4}}
    assert config["stages"][0]["acquisition"] == ACQUISITION | changed
    broken = ["--set", 'rf.acquisition={"t0_s": 0 "probe": 1}']
    assert "line 1, column" in cpu("replay", "in.npy", *broken, status=2).stderr


def test_replay_takes_the_variable_as_info_does(cpu):
    write_arrays(cpu.folder / "in.mat", "mat5", {"a": FRAMES[0], "b": FRAMES[0, :2]})
    assert "--variable NAME" in cpu("info", "in.mat").stdout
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


@pytest.mark.parametrize("name", ["a{sequence}.npy", "a{sequence:04d}.h5", "a{sequence}.gif"])
def test_a_file_of_all_frames_takes_no_number(cpu, name):
    np.save(cpu.folder / "in.npy", FRAMES)
    assert "leave out {sequence}" in cpu("replay", "in.npy", *given(), "-o", name, status=2).stderr


def test_a_png_is_not_written_under_another_format_s_name(cpu):
    np.save(cpu.folder / "in.npy", FRAMES)
    assert ".png" in cpu("replay", "in.npy", *given(), "--set", "png.path=a.JPG", status=2).stderr


def test_a_series_is_read_by_the_pattern_that_wrote_it(cpu):
    frames = samples((3, 1, 2, 8))
    for i, frame in enumerate(frames):
        np.save(cpu.folder / f"s{i:03d}.npy", frame)
    assert_same(read(cpu, replay("s{sequence:03d}.npy")), frames)
