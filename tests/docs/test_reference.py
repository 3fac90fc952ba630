"""The examples of the reference's hand-written pages run, or follow the schema of configs."""

import json

import jsonschema
import numpy as np
import pytest

from tests.docs.test_howto import SCAN, blocks
from tests.support import ROOT

pytestmark = pytest.mark.unsanitized
REFERENCE = ROOT / "docs/reference"


def test_the_first_graph_makes_a_file_that_h5py_reads(cpu, monkeypatch):
    cpu.run([SCAN | {"n_frames": 1}, {"type": "record", "path": "scan.uff"}])
    (graph,) = blocks(REFERENCE / "graphs.md", "json")
    cpu.run(json.loads(graph)["stages"])
    assert (cpu.folder / "frame_0.png").exists()

    monkeypatch.chdir(cpu.folder)
    read = {}
    exec(blocks(REFERENCE / "output.md", "python")[0], read)
    z, x = np.unravel_index(abs(read["image"]).argmax(), read["image"].shape)
    assert (read["x_m"][x], read["z_m"][z]) == pytest.approx((0, 0.02), abs=3e-4)


def test_the_sources_and_their_keys_follow_the_schema(cpu):
    replay = {"type": "replay", "path": "scan.mat"}
    subsequences, live = blocks(REFERENCE / "verasonics.md", "json")
    (strips,) = blocks(REFERENCE / "physics.md", "json")
    stages = [
        json.loads(live),
        json.loads(blocks(REFERENCE / "frames.md", "json")[0]),
        replay | json.loads(f"{{{subsequences}}}"),
        replay | {"acquisition": json.loads(f"{{{strips}}}")},
    ]
    jsonschema.validate({"stages": stages}, json.loads(cpu("stages", "--schema").stdout))


def test_values_come_from_the_files_that_are_named(cpu):
    (example,) = blocks(REFERENCE / "files.md", "json")
    acquisition = json.loads(example)
    acquisition["probe"] |= {"n_elements": 2, "pitch_m": 3e-4}
    np.savez(cpu.folder / "scan.npz", rf=np.ones((2, 100)), fs=20e6)
    np.save(cpu.folder / "gains.npy", [1.0, 2.0])
    words = ["--json", "--set", f"rf.acquisition={json.dumps(acquisition)}"]
    found = json.loads(cpu("info", "scan.npz", *words).stdout)["acquisition"]
    assert (found["sample_rate_hz"], found["probe"]["gain"]) == (20e6, [1, 2])
