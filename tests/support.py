"""Running the sonopipe command from tests. SONOPIPE and SONOPIPE_DATA name other places."""

import json
import os
import subprocess
from pathlib import Path

import h5py
import pytest

ROOT = Path(__file__).resolve().parent.parent
SONOPIPE = Path(os.environ.get("SONOPIPE", ROOT / "build/sonopipe")).resolve()
DATA = Path(os.environ.get("SONOPIPE_DATA", ROOT.parent / "shared/data")).resolve()
WHOLE_APERTURE = {"f_number": 0, "window": "rect"}


def recording(name):
    """A real recording from outside the project."""
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not at hand")
    return DATA / name


def stage(name, type, **keys):
    return {"name": name, "type": type, **keys}


def steel_pins():
    """The source of a full matrix of two pins in water, with what its file does not say."""
    acquisition = {
        "sample_rate_hz": 50e6,
        "center_frequency_hz": 3.5e6,
        "sound_speed_m_per_s": 1480,
        "t0_s": 39.3e-6,
        "probe": {"n_elements": 32, "pitch_m": 1e-3},
        "transmits": {"type": "single_element"},
    }
    path = str(recording("ArraySteelPins.mat"))
    return stage("rf", "replay", path=path, variable="data", acquisition=acquisition)


def imaging(grid, **beamform):
    """The stages from a source to the complex image, which is named sum.

    Unless told otherwise they make a plain sum over the whole aperture, as physics.py does.
    """
    return [
        stage("iq", "demodulate"),
        stage("das", "beamform", grid=grid, **WHOLE_APERTURE | beamform),
        stage("sum", "accumulate"),
    ]


class Runner:
    def __init__(self, folder, device):
        self.folder = folder
        self.device = device
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.communicate()

    def line(self, command, *words):
        takes_device = command in ("run", "replay", "check", "verify", "bench")
        device = ["--device", self.device] if takes_device else []
        return [str(word) for word in (SONOPIPE, command, *device, *words)]

    def __call__(self, command, *words, status=0, **options):
        """Runs a subcommand to its end and checks its exit status."""
        result = subprocess.run(
            self.line(command, *words),
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
            **options,
        )
        assert result.returncode == status, result.stderr
        assert "Sanitizer" not in result.stderr, result.stderr
        return result

    def spawn(self, command, *words, **options):
        """Starts a subcommand, which is killed at the end of the test if it still runs."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(self.line(command, *words), cwd=self.folder, **pipes | options)
        self.processes.append(process)
        return process

    def config(self, stages, name="graph.json"):
        (self.folder / name).write_text(json.dumps({"stages": stages}))
        return name

    def run(self, stages, *words, **options):
        return self("run", self.config(stages), *words, **options)

    def saved(self, name):
        """The datasets at the root of a saved file."""
        with h5py.File(self.folder / name) as file:
            return {key: item[()] for key, item in file.items() if isinstance(item, h5py.Dataset)}

    def output(self, stages, *words):
        """What the last stage gives, as save writes it."""
        self.run([*stages, stage("out", "save", path="out.h5", overwrite=True)], *words)
        return self.saved("out.h5")

    def report(self, name="report.json"):
        """The report's rows by stage name."""
        return {row["name"]: row for row in json.loads((self.folder / name).read_text())["stages"]}
