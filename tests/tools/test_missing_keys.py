"""All missing keys come in one message, whose snippet gives the right image when filled in."""

import copy
import json
import re

import numpy as np
import pytest
from pytest import approx

from tests.support import stage

SPEED, CARRIER, RATE, PITCH, N = 1540, 5e6, 20e6, 3e-4, 24
POINT, ANGLES = (1e-3, 8e-3), [0.1, 0.2, 0.3]
START_S, PULSE_DELAY_S = 3e-6, 0.5e-6
WHOLE = {
    "sample_rate_hz": RATE,
    "center_frequency_hz": CARRIER,
    "sound_speed_m_per_s": SPEED,
    "t0_s": START_S - PULSE_DELAY_S,
    "probe": {"n_elements": N, "pitch_m": PITCH},
    "transmits": {"type": "plane", "steer_rad": ANGLES},
    "frame_rate_hz": 1000,
}
VALUES = WHOLE | WHOLE["probe"] | {"steer_rad": ANGLES, "n_frames": 4, "path": "out.png"}
LEAVES = [*list(WHOLE)[:4], "probe.n_elements", "probe.pitch_m"]
LEAVES += ["transmits.type", "transmits.steer_rad"]


def echoes(z_m=POINT[1]):
    """Recorded from START_S after each wave crosses the origin, of a pulse that peaks late."""
    x_m = (np.arange(N) - (N - 1) / 2) * PITCH
    there_m = POINT[0] * np.sin(ANGLES) + z_m * np.cos(ANGLES)
    flight_s = (there_m[:, None] + np.hypot(x_m - POINT[0], z_m)) / SPEED
    periods = CARRIER * (START_S + np.arange(220) / RATE - PULSE_DELAY_S - flight_s[..., None])
    return np.exp(-(periods**2)) * np.cos(2 * np.pi * periods)


def without(*paths):
    acquisition = copy.deepcopy(WHOLE)
    for path in paths:
        *outer, key = path.split(".")
        del (acquisition[outer[0]] if outer else acquisition)[key]
    return acquisition


def filled(snippet):
    def fill(match):
        return f'"{match[1]}": {json.dumps(VALUES[match[1]])}'

    return json.loads(re.sub(r'"(\w+)": (<.*?>|\[<.*?>\]|"<.*?>")', fill, snippet))


def last_snippet(message):
    return filled(message.split("as in ")[-1])


@pytest.mark.parametrize("seed", range(8))
def test_one_snippet_completes_an_acquisition(cpu, seed):
    random = np.random.default_rng(seed)
    lacking = random.choice(LEAVES, 1 + seed, replace=False)
    np.save(cpu.folder / "in.npy", echoes())
    known = without(*lacking)
    words = ["replay", "in.npy", "-o", "out.h5", "--set", f"rf.acquisition={json.dumps(known)}"]
    message = cpu(*words, status=2).stderr
    assert all(path in message.split("as in ")[0] for path in lacking)
    snippet = last_snippet(message)
    assert known | snippet == WHOLE
    cpu(*words, "--acquisition", json.dumps(snippet))
    saved = cpu.saved("out.h5")
    z, x = np.unravel_index(abs(saved["data"][0]).argmax(), saved["data"][0].shape)
    assert (saved["x_m"][x], saved["z_m"][z]) == approx(POINT, abs=5e-5)


@pytest.mark.parametrize(
    ("transmits", "zero"),
    [
        (WHOLE["transmits"], "when the wave crosses the origin"),
        (WHOLE["transmits"] | {"time_zero": "first_firing"}, "from the first element's firing"),
        ({"type": "single_element", "elements": [0, 1, 2]}, "from the firing"),
        ({"type": "delays", "delays_s": [[0] * N] * 3}, "from the zero of the delays"),
    ],
)
def test_the_snippet_says_what_t0_counts_from(cpu, transmits, zero):
    np.save(cpu.folder / "in.npy", echoes())
    known = json.dumps(without("t0_s") | {"transmits": transmits})
    message = cpu("replay", "in.npy", "--acquisition", known, status=2).stderr
    assert zero in message and "less the pulse's delay" in message


def test_colour_doppler_asks_for_the_frame_rate_at_once(cpu):
    speed_m_per_s = 0.02
    frames = [echoes(POINT[1] - speed_m_per_s * k / WHOLE["frame_rate_hz"]) for k in range(8)]
    np.save(cpu.folder / "in.npy", frames)
    for known in ({}, without("t0_s", "frame_rate_hz")):
        words = ["replay", "in.npy", "--preset", "color", "--acquisition", json.dumps(known)]
        snippet = last_snippet(cpu(*words, status=2).stderr)
        assert known | snippet == WHOLE
    words[-1] = json.dumps(without("frame_rate_hz"))
    assert filled(re.search("{.*}", cpu(*words, status=2).stderr)[0]) == {"frame_rate_hz": 1000}
    assert "frame_rate_hz" not in cpu("replay", "in.npy", status=2).stderr


def test_the_keys_of_all_stages_come_at_once(cpu):
    np.save(cpu.folder / "in.npy", [echoes()] * 4)
    stages = [
        stage("rf", "replay", path="in.npy", acquisition=without("t0_s", "probe.pitch_m")),
        *(stage(name, name) for name in ("demodulate", "beamform", "accumulate", "ensemble")),
        *(stage(name, name) for name in ("power_doppler", "log_compress", "image")),
    ]
    message = cpu.run(stages, status=2).stderr
    for name, snippet in re.findall(r'stage "(\w+)": \w+: missing; add (\{.*?>"?\})', message):
        next(s for s in stages if s["name"] == name).update(filled(snippet))
    stages[0]["acquisition"] |= last_snippet(message)
    cpu.run(stages)
    assert (cpu.folder / "out.png").exists()


def test_a_key_that_is_spelt_wrongly_is_not_called_missing(cpu):
    np.save(cpu.folder / "in.npy", echoes())
    source = stage("rf", "replay", path="in.npy", acquisition=WHOLE)
    assert (
        'did you mean "path"'
        in cpu.run([source, stage("f", "save", pth="a"), stage("g", "save")], status=2).stderr
    )
    source["acquisition"] = WHOLE | {"probe": {"n_elements": N, "pitch": PITCH}}
    assert 'did you mean "pitch_m"' in cpu.run([source], status=2).stderr


def test_a_file_that_needs_keys_to_be_read_asks_for_the_acquisition_too(cpu):
    folder = cpu.folder / ("long" * 50) / ("path" * 10)
    folder.mkdir(parents=True)
    np.save(folder / "in.npy", echoes())
    echoes().tofile(cpu.folder / "in.bin")
    np.savez(cpu.folder / "in.npz", **{f"array_{c}": echoes() for c in "abcdefghijklmnop"})
    for path in (folder / "in.npy", "in.bin", "in.npz"):
        assert last_snippet(cpu("replay", path, status=2).stderr) == without("frame_rate_hz")
