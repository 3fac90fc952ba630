"""Subsequences and repeats, in Verasonics workspaces."""

import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.formats.support import info, refusal
from tests.formats.test_verasonics import FLAT, KINDS, LINE, assert_lands, put, source
from tests.formats.verasonics import Scanner, Shot, linear, plane
from tests.physics import around
from tests.support import imaging, stage

FEW = linear(4)
N_ROWS = 16


def spell(text):
    """Shots from words. A capital is a steering angle. Marks after it: - is inverted, / has half
    the amplitude, ' has a TX of its own, ! waits longer, * has a longer record, ~ another pulse,
    and < and > listen on half the probe. 0 only listens."""
    shots = []
    for word in text.split():
        shots += [
            Shot(
                None if letter == "0" else plane(FEW, 0.02 * (ord(letter) - ord("A"))),
                polarity=-1 if "-" in word else 1,
                weights=0.5 if "/" in word else 1.0,
                tag="'" in word,
                wait_us=700 if "!" in word else 200,
                n_samples=2 * N_ROWS if "*" in word else N_ROWS,
                frequency=4e6 if "~" in word else 5e6,
                deaf=(2, 3) if "<" in word else (0, 1) if ">" in word else (),
            )
            for letter in word.rstrip("-/'!*~<>")
        ]
    return shots


def numbered(shots, n_blocks=1):
    """A workspace whose samples are 100 times their block and the number of their acquisition."""
    workspace = Scanner(FEW).record(shots, n_blocks)
    for receive in workspace["Receive"]:
        rows, block = (
            slice(receive["startSample"] - 1, receive["endSample"]),
            receive["framenum"] - 1,
        )
        workspace["RcvData"][0][rows, :, block] = 100 * block + receive["acqNum"] - 1
    return workspace


def frames_of(cpu, rf):
    """[frame][transmit]: the acquisition that its first channel came from."""
    return cpu.output([rf])["data"][:, :, 0, 0].tolist()


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("ABC", [[[0, 1, 2]]]),
        ("ABCB", [[[0, 1, 2, 3]]]),
        ("AAA", [[[0], [1], [2]]]),
        ("AB AB AB", [[[0, 1], [2, 3], [4, 5]]]),
        ("ABA ABA", [[[0, 1, 2], [3, 4, 5]]]),
        ("A B! A! B A B", [[[0, 1], [2, 3], [4, 5]]]),
        ("A A' A", [[[0], [1], [2]]]),
        # Packets.
        ("AAA BBB", [[[0, 3], [1, 4], [2, 5]]]),
        ("AABB AABB", [[[0, 2], [1, 3], [4, 6], [5, 7]]]),
        ("A A- A A- B B- B B-", [[[0, 1, 4, 5], [2, 3, 6, 7]]]),
        ("AB CC DD", [[[0, 1]], [[2, 4], [3, 5]]]),
        # Polarity and amplitude.
        ("A A- B B-", [[[0, 1, 2, 3]]]),
        ("A A- A A-", [[[0, 1], [2, 3]]]),
        ("A AA/ B BB/", [[[0, 1, 2, 3, 4, 5]]]),
        ("AA/ A AA/ A", [[[0, 1, 2], [3, 4, 5]]]),
        # Runs that repeat on their own.
        ("ABC DDD", [[[0, 1, 2]], [[3], [4], [5]]]),
        ("ABC BBB", [[[0, 1, 2]], [[3], [4], [5]]]),
        ("AAA BC", [[[0], [1], [2]], [[3, 4]]]),
        ("AA BBB", [[[0], [1]], [[2], [3], [4]]]),
        ("ABC AC AC", [[[0, 1, 2]], [[3, 4], [5, 6]]]),
        ("ABC CCC'", [[[0, 1, 2]], [[3], [4], [5]]]),
        ("AB CCC AB CCC", [[[0, 1], [5, 6]], [[2], [3], [4], [7], [8], [9]]]),
        # Another record, pulse or no pulse at all.
        ("AB A*", [[[0, 1]], [[2]]]),
        ("AB BB~", [[[0, 1]], [[2], [3]]]),
        ("A C~ B C~", [[[0, 2]], [[1], [3]]]),
        ("AB 00", [[[0, 1]], [[2], [3]]]),
        # Receive apertures.
        ("A< A> A< A>", [[[0], [2]]]),
        ("AB< AB>", [[[0, 1]]]),
        ("AA> AA<", [[[2], [3]]]),
        ("A< A> B< B> CCC", [[[0, 2]], [[4], [5], [6]]]),
    ],
)
def test_frames_are_found_from_the_sequence(cpu, text, want):
    rf = source(cpu, numbered(spell(text)), "mat5")
    listed = info(cpu, "scan.mat")["subsequences"]
    assert [(s["n_repeats"], s["n_transmits"]) for s in listed] == [np.shape(w) for w in want]
    for index, frames in enumerate(want):
        assert frames_of(cpu, rf | {"subsequence": index}) == frames
    assert frames_of(cpu, rf | {"subsequence": index, "subsequences": listed}) == frames


@pytest.mark.parametrize(
    ("text", "told", "want"),
    [
        ("AB AB A", (0, 2, 2), [[0, 1], [2, 3]]),
        ("AAB AAB", (0, 3, 2), [[0, 1, 2], [3, 4, 5]]),
        ("AAB AAB", (2, 1, 2), [[2], [5]]),
        ("ABAB CDCD", (0, 4, 2), [[0, 1, 4, 5], [2, 3, 6, 7]]),
        ("ABAB CDCD", (4, 2, 2), [[4, 5], [6, 7]]),
        ("AB C! CCC", (3, 1, 3), [[3], [4], [5]]),
        ("ABBC", (0, 4, 1), [[0, 1, 2, 3]]),
        ("A AAAA-", (1, 1, 4), [[1], [2], [3], [4]]),
        ("AA BB AA", (0, 2, 2), [[0, 2], [1, 3]]),
    ],
)
def test_two_readings_are_refused_until_the_user_chooses(cpu, text, told, want):
    rf = source(cpu, numbered(spell(text)), "mat5")
    for message in (refusal(cpu, rf), info(cpu, "scan.mat")["problem"]):
        assert "subsequences: " in message
        assert "two ways" in message
    told = dict(zip(("first", "n_transmits", "n_repeats"), told, strict=True))
    assert frames_of(cpu, rf | {"subsequences": [told]}) == want


def test_the_user_may_keep_repeats_in_one_frame(cpu):
    rf = source(cpu, numbered(spell("AB AB")), subsequences=[{"n_transmits": 4}])
    assert frames_of(cpu, rf) == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"subsequence": 2}, "subsequence: "),
        ({"subsequence": 0.5}, "subsequence: "),
        ({"subsequences": []}, "one or more"),
        ({"subsequences": [3]}, "an object"),
        ({"subsequences": [{"first": 0}]}, "n_transmits"),
        ({"subsequences": [{"n_transmits": 2, "repeats": 1}]}, "repeats"),
        ({"subsequences": [{"first": 2, "n_transmits": 1, "n_repeats": 4}]}, "beyond the 5"),
        ({"subsequences": [{"n_transmits": 1, "n_repeats": 2}]}, "do not make 2 like frames"),
        ({"subsequences": [{"n_transmits": 3}]}, "one record length"),
    ],
)
def test_keys_that_do_not_fit_the_file_are_refused(cpu, keys, words):
    assert words in refusal(cpu, source(cpu, numbered(spell("AB CCC*"))) | keys)


def test_a_plain_array_has_only_subsequence_0(cpu):
    np.save(cpu.folder / "in.npy", np.ones((1, 2, 8), np.int16))
    rf = stage("rf", "replay", path="in.npy", acquisition={"sample_rate_hz": 2e7})
    assert frames_of(cpu, rf | {"subsequence": 0}) == [[1]]
    assert "subsequence: " in refusal(cpu, rf | {"subsequence": 1})


def test_the_run_says_that_there_are_others(cpu):
    rf = source(cpu, numbered(spell("AB CCC")))
    out = stage("out", "save", path="out.h5", overwrite=True)
    assert "has 2 subsequences" in cpu.run([rf, out]).stderr
    assert "subsequences" not in cpu.run([rf | {"subsequence": 0}, out]).stderr
    assert "1   first 2, n_transmits 1, n_repeats 3" in cpu("info", "scan.mat").stdout


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "jumps"), [("int16", True), ("uint8", False), ("f8", True)])
def test_blocks_play_round_the_ring_with_the_scanners_times(cpu, kind, dtype, jumps):
    workspace = numbered(spell("AB* CD CD C D!"), 3)
    workspace["RcvData"] = (workspace["RcvData"][0].astype(dtype),)
    workspace["Resource"]["RcvBuffer"][0]["lastFrame"] = 1
    workspace["Event"][-1]["seqControl"] = np.array([2, 3 * jumps])
    rf, starts_us = source(cpu, workspace, kind), 2100 * np.arange(3)
    assert frames_of(cpu, rf) == [[100, 101], [200, 201], [0, 1]]
    assert_allclose(1e6 * cpu.saved("out.h5")["timestamp_s"], starts_us)
    saved = cpu.output([rf | {"subsequence": 1}])
    want = np.add.outer([100, 200, 0], [[2, 3], [4, 5], [6, 7]]).reshape(9, 2, 1, 1)
    assert_array_equal(saved["data"], np.broadcast_to(want, (9, 2, 4, N_ROWS)))
    assert_array_equal(saved["sequence"], range(9))
    assert_allclose(1e6 * saved["timestamp_s"], np.add.outer(starts_us, [400, 800, 1200]).ravel())


@pytest.mark.parametrize(
    ("text", "rate_hz", "want_us"),
    [
        ("AB AB A B!", 2500, [0, 400, 800, 1700, 2100, 2500]),
        ("AAA BB B!", 5000, [0, 200, 400, 1700, 1900, 2100]),
        ("A A! AA", 5000, [0, 200, 900, 1100, 1300, 1500, 2200, 2400]),
        ("A< A> A< A>", 2500, [0, 400, 800, 1200]),
    ],
)
def test_the_frame_rate_is_the_spacing_within_a_block(cpu, text, rate_hz, want_us):
    rf = source(cpu, numbered(spell(text), 2))
    assert_allclose(times_us(cpu, rf), want_us)
    assert info(cpu, "scan.mat")["acquisition"]["frame_rate_hz"] == pytest.approx(rate_hz)


def test_packets_at_different_rates_have_no_frame_rate(cpu):
    rf = source(cpu, numbered(spell("AAA BBB!")), acquisition={"frame_rate_hz": 5000})
    assert "frame_rate_hz" not in info(cpu, "scan.mat")["acquisition"]
    assert "at different rates" in refusal(cpu, rf)
    assert frames_of(cpu, rf | {"subsequences": [{"n_transmits": 1, "n_repeats": 3}]}) == [
        [0],
        [1],
        [2],
    ]


@pytest.mark.parametrize("told", [False, True])
def test_a_wait_of_unknown_length_is_a_pause_and_is_told_of(cpu, told):
    workspace = numbered(spell("AAA"), 2)
    put("SeqControl.1.command", "triggerIn")(workspace)
    keys = {"acquisition": {"frame_rate_hz": 5000}} if told else {}
    if told:
        del workspace["SeqControl"]
    result = cpu.run([source(cpu, workspace, **keys), stage("out", "save", path="out.h5")])
    assert "does not say how long the scanner paused" in result.stderr
    assert_allclose(cpu.saved("out.h5")["timestamp_s"], [0, 2e-4, 4e-4] * 2)


def add_command(workspace, command, argument=None, **others):
    """Gives its number."""
    controls = workspace["SeqControl"]
    controls.append(
        {"command": command, "argument": [] if argument is None else argument, **others}
    )
    for control in controls:
        control.setdefault("condition", [])
    return len(controls)


def times_us(cpu, rf):
    return 1e6 * cpu.output([rf])["timestamp_s"]


@pytest.mark.parametrize("command", ["triggerIn", "pause", "multiSysSync"])
def test_an_event_waits_for_its_trigger_before_it_acquires(cpu, command):
    workspace = numbered(spell("AB CCC*"), 2)
    for event in workspace["Event"][::6]:
        event["seqControl"] = np.array([1, add_command(workspace, command)])
    rf = source(cpu, workspace, subsequence=1)
    assert_allclose(times_us(cpu, rf), [400, 600, 800] * 2)


@pytest.mark.parametrize("kept", [[2], [3, 0]])
def test_some_blocks_of_a_ring_play_as_they_were_saved(cpu, kept):
    workspace = numbered(spell("AB AB"), 4)
    workspace["Resource"]["RcvBuffer"][0]["lastFrame"] = 1
    rf = source(cpu, workspace | {"RcvData": (workspace["RcvData"][0][..., kept],)})
    assert frames_of(cpu, rf) == [[100 * b + k, 100 * b + k + 1] for b in kept for k in (0, 2)]
    assert_allclose(times_us(cpu, rf), [0, 400] * len(kept))


def test_blocks_of_one_frame_are_parted_by_the_waits_that_are_unknown(cpu):
    workspace = numbered(spell("A"), 6)
    for block in (0, 3):
        workspace["Event"][2 * block + 1]["seqControl"] = add_command(workspace, "sync")
    got_us = times_us(cpu, source(cpu, workspace))
    assert_allclose(got_us, [0, 0, 200, 400, 0, 200], atol=1e-3)
    assert got_us[1] < got_us[0]


@pytest.mark.parametrize(("n_rounds", "adds"), [(0, True), (3, True), (3, False)])
def test_a_loop_that_accumulates_takes_its_time(cpu, n_rounds, adds):
    """The events are those of the vendor's example: the loop is entered at its test."""
    shot = spell("A")[0]
    workspace, events = numbered([shot, replace(shot, adds=True)], 3), []
    for first, again, transfer in zip(*[iter(workspace["Event"])] * 3, strict=True):
        body, counter = len(events) + 4, {"condition": "counter2"}
        count, enter, test = (
            transfer | {"seqControl": number}
            for number in (
                add_command(workspace, "loopCnt", n_rounds, **counter),
                add_command(workspace, "jump", body + 1),
                add_command(workspace, "loopTst", body, **counter),
            )
        )
        events += [first, count, enter, again if adds else first, test, transfer]
    source(cpu, workspace | {"Event": events})
    want_hz = pytest.approx(5000 / (1 + n_rounds)) if adds else None
    assert info(cpu, "scan.mat")["acquisition"].get("frame_rate_hz") == want_hz


@pytest.mark.parametrize("kind", ["mat5", "mat73"])
def test_planned_memory_follows_one_frame(cpu, kind):
    def planned_mb(n_repeats):
        """Each frame is 0.4 MB."""
        shots = [Shot(plane(LINE, steer)) for steer in (0, 0.1)] * n_repeats
        rf = source(cpu, Scanner().record(shots, n_samples=2048), kind)
        return float(
            re.search(r"memory: ([\d.]+) MB", cpu("check", cpu.config([rf]), "--frames", 2).stdout)[
                1
            ]
        )

    assert planned_mb(30) < planned_mb(2) + 3


def moving(shot, n, spacing_us, speed):
    """Repeats of a shot, while a point at 12 mm comes towards the probe."""
    return [
        replace(shot, wait_us=spacing_us, target=(0, 0, 0.012 - speed * 1e-6 * spacing_us * k))
        for k in range(n)
    ]


def velocities(cpu, rf, n_frames):
    flow = [stage("ensemble", "ensemble", n_frames=n_frames), stage("velocity", "color_doppler")]
    return cpu.output([rf, *imaging(around(z=0.012, half=1e-5, count=3)), *flow])["data"][:, 1, 1]


@pytest.mark.parametrize("mode", ["BS100BW", "NS200BW"])
def test_a_duplex_scan_gives_its_b_mode_and_its_velocity(cpu, mode):
    """The Doppler pulse has its own frequency, though Receive may be set to the probe's."""
    b_mode = [Shot(plane(LINE, steer)) for steer in (-0.1, 0, 0.1)]
    pulse = Shot(FLAT, frequency=4.1e6, mode=mode, sigma=0.5e-6, n_samples=384)
    workspace = Scanner().record(b_mode + moving(pulse, 8, 250, 0.1))
    if mode == "NS200BW":
        put("Receive.demodFrequency", 5)(workspace)
    rf = source(cpu, workspace)
    assert len(assert_lands(cpu, rf)) == 1
    assert_allclose(velocities(cpu, rf | {"subsequence": 1}, 8), [0.1], rtol=0.03)


def test_blocks_of_repeats_go_straight_to_ensemble(cpu):
    shots = moving(Shot(FLAT, sigma=0.4e-6, n_samples=384), 12, 100, 0.05)
    shots = [replace(s, delays=plane(LINE, 0.02 * (k % 2))) for k, s in enumerate(shots)]
    shots[-1].wait_us = 90_000
    rf = source(cpu, Scanner().record(shots, 2))
    assert_allclose(velocities(cpu, rf, 6), [0.05] * 2, rtol=0.03)
    # A shorter ensemble starts again with each block, and does not span the pause.
    assert_allclose(velocities(cpu, rf, 4), [0.05] * 2, rtol=0.03)
    assert cpu.saved("out.h5")["sequence"].tolist() == [3, 9]


@pytest.mark.parametrize(("n_repeats", "n_blocks"), [(8, 1), (1, 8)])
def test_a_frame_rate_that_contradicts_the_sequence_gives_no_velocity(cpu, n_repeats, n_blocks):
    workspace = Scanner().record([Shot(FLAT)] * n_repeats, n_blocks)
    rf = source(cpu, workspace, acquisition={"frame_rate_hz": 10_000})
    flow = [stage("ensemble", "ensemble", n_frames=8), stage("velocity", "color_doppler")]
    config = cpu.config([rf, *imaging(around(count=3)), *flow, stage("out", "save", path="v.h5")])
    assert "timestamps show 5000 frames a second" in cpu("run", config, status=2).stderr
