"""Configs as people type them and editors save them."""

import json

import numpy as np
import pytest

from tests.formats.support import assert_same, replay, samples
from tests.support import stage

FOLDER, NAME = "måling 2 (ny)", "超音波 scan"


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_marks_line_ends_and_paths_in_any_script(cpu, encoding, newline, escaped):
    folder = cpu.folder / FOLDER
    folder.mkdir()
    frames = samples((2, 1, 2, 8))
    np.save(folder / f"{NAME}.npy", frames)
    config = {"stages": [replay(f"{NAME}.npy"), stage("ut ø", "save", path=f"../{NAME}.h5")]}
    text = json.dumps(config, indent="\t", ensure_ascii=escaped)
    (folder / "é 1.json").write_text(f"\n{text}\n\n", encoding, newline=newline)
    cpu("run", f"{FOLDER}/é 1.json")
    assert_same(cpu.saved(f"{NAME}.h5")["data"], frames)


TYPED = r"""// A scan. "Quotes" and a /* mean nothing here.
{"$schema": "./sonopipe.schema.json",
 "stages": [
  {"type": "simulate", "description": "a // b, ] \\", "n_samples": 512, /* two
   lines */ "scatterers": [{"position_m": [0, 0, 0.01,],},],
   "acquisition": {"sample_rate_hz": 20e6, "center_frequency_hz": 5e6, "t0_s": 0,
     "sound_speed_m_per_s": 1540, "probe": {"n_elements": 16, "pitch_m": 3e-4},
     "transmits": {"type": "Plane", "steer_rad": 0, // straight down
     }}},
  {"type": "beamform", "window": "Hann", "f_number": "Auto",
   "grid": {"x_m": [-0.002, 0.002, 200.99999999999997], "z_m": [0.009, 0.011, 9]}},
  {"type": "save", "name": "out", "path": "~/typed.h5"},
 ],
} // the end"""


def test_a_config_as_typed_does_what_the_strict_one_does(cpu, monkeypatch):
    home = cpu.folder / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    (cpu.folder / "typed.json").write_text(TYPED)
    cpu("run", "typed.json")
    acquisition = {"sample_rate_hz": 20e6, "center_frequency_hz": 5e6, "t0_s": 0}
    acquisition |= {"sound_speed_m_per_s": 1540, "probe": {"n_elements": 16, "pitch_m": 3e-4}}
    acquisition |= {"transmits": {"type": "plane", "steer_rad": 0}}
    grid = {"x_m": [-0.002, 0.002, 201], "z_m": [0.009, 0.011, 9]}
    point = {"position_m": [0, 0, 0.01]}
    strict = [
        stage("rf", "simulate", n_samples=512, scatterers=[point], acquisition=acquisition),
        stage("das", "beamform", window="hann", grid=grid),
    ]
    want = cpu.output(strict)["data"]
    assert want.any()
    assert_same(cpu.saved("home/typed.h5")["data"], want)


# Each is a line of a stage, with ^ before the place that is named.
SLIPS = [
    ('"shape": [^, ]', "remove the comma"),
    ('"loop": true ^# for ever', "comments start with //"),
    ('^/* "loop": true', "never closed"),
    ('/* a */ "rate_hz": 1/**/^2', "not valid JSON"),
    ("^'loop': true", "straight double quotes"),
    ('"path": ^“a.npy”', "straight double quotes"),
    ('"loop": ^True', "lower case"),
    ('"rate_hz": ^NaN', "must be finite"),
    ('"rate_hz": ^-Infinity', "must be finite"),
    ('"rate_hz": ^.5', "a digit before its point"),
    ('"rate_hz": ^\u22121', "minus sign"),
    ('"rate_hz":^\u00a01', "no-break space"),
    ('"rate_hz": 1.5 ^"loop": true', 'before `"loop"'),
    ('"path": "C:^\\data\\a.npy"', "folders are parted by /"),
    ('"path": "scans^\\users.npy"', "folders are parted by /"),
    ('"path": "a.npy^\\u0000.txt"', "NUL"),
    ('"path": "ø // \\"1\\",]", ^"path": "b"', "path: given twice"),
    ('"acquisition": {"t0_s": 0, "probe": {"t0_s": 0}, ^"t0_s": 1}', "t0_s: given twice"),
]


@pytest.mark.parametrize(("line", "cause"), SLIPS)
def test_a_slip_is_given_its_line_column_and_cause(cpu, line, cause):
    text = '{"stages": [\n {"type": "replay",\n' + line.replace("^", "") + "\n}]}"
    (cpu.folder / "a.json").write_text(text, "utf-8-sig", newline="\r\n")
    message = cpu("check", "a.json", status=2).stderr
    assert f"a.json: line 3, column {line.index('^') + 1}: " in message and cause in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "it is empty"),
        ('\ufeff{"stages": NaN}', "line 1, column 12: "),
        ('```json\n{"stages": []}\n```', "line 1, column 1: not valid JSON: remove the Markdown"),
        ('{"stages": [{"type": "replay"}\n', "ends before its brackets close"),
        ('{"stages": [{"type": "replay", "path": "a", "rate_hz": 1e999}]}', "got inf"),
        (r'{"stages": [{"type": "replay", "path": "scans\new\test.npy"}]}', "parted by /"),
    ],
)
def test_what_else_is_named(cpu, text, cause):
    (cpu.folder / "a.json").write_text(text, "utf-8")
    assert cause in cpu("check", "a.json", status=2).stderr
