"""The how-to pages' commands run on a recording, and their JSON follows the schema of configs."""

import json
import re
import subprocess

import jsonschema
import pytest

from tests.docs.tutorial import Reader
from tests.support import ROOT, SONOPIPE

pytestmark = pytest.mark.unsanitized
HOWTO = ROOT / "docs/howto"

# A point 20 mm deep, in speckle.
SCAN = {
    "type": "simulate",
    "n_samples": 200,
    "n_frames": 8,
    "noise_rms": 0.05,
    "acquisition": {
        "sample_rate_hz": 5e6,
        "center_frequency_hz": 3e6,
        "demodulation_frequency_hz": 3e6,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "frame_rate_hz": 1000,
        "probe": {"n_elements": 48, "pitch_m": 0.4e-3},
        "transmits": {"type": "plane", "steer_rad": [-0.2, -0.1, 0, 0.1, 0.2]},
    },
    "scatterers": [{"position_m": [0, 0, 0.02], "amplitude": 30}],
    "clouds": [
        {"from_m": [0, 0, 0.004], "to_m": [0, 0, 0.028], "width_m": 0.02, "n_scatterers": 600}
    ],
}


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```$", page.read_text(), re.S | re.M)


def test_commands_on_a_recording(cpu):
    cpu.run([SCAN, {"type": "save", "path": "scan.h5"}])
    (cpu.folder / "scan.h5").rename(cpu.folder / "scan.mat")  # Formats are known by content.
    reader = Reader(cpu.folder)
    for name in ("verify", "quality", "flow", "media"):
        for code in blocks(HOWTO / f"{name}.md", "sh"):
            reader.run("bash", "-ec", code)
    for name in ("focused.json", "image.h5", "power.png", "color.png", "speed.h5", "scan.png"):
        assert (cpu.folder / name).stat().st_size


def test_json_follows_the_schema():
    schema = json.loads(subprocess.check_output([SONOPIPE, "stages", "--schema"]))
    texts = [text for page in sorted(HOWTO.glob("*.md")) for text in blocks(page, "json")]
    assert texts
    for text in texts:
        values = json.loads(f"[{{{text}}}]" if text.startswith('"') else f"[{text}]")
        if "stages" in values[0]:
            values = values[0]["stages"]
        elif "type" not in values[0]:
            values = [{"type": "replay", "path": "scan.mat", "acquisition": values[0]}]
        jsonschema.Draft202012Validator(schema).validate({"stages": values})


def test_the_configs_that_commands_name_exist():
    named = {
        path
        for page in HOWTO.glob("*.md")
        for path in re.findall(r"\b(?:configs|examples)/[\w/]+\.\w+", page.read_text())
    }
    assert named and [path for path in named if not (ROOT / path).exists()] == []
