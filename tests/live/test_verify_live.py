"""verify takes one frame from a scanner."""

import json

import pytest

from tests.live.lab import PATIENCE_S
from tests.support import ROOT, SONOPIPE


@pytest.mark.parametrize("name", ["live.json", "live_record.json"])
def test_the_live_examples_pass_and_write_nothing(device_lab, kind, name):
    lab, source = device_lab, device_lab.endpoint(kind)
    config = lab.runner.config(json.loads((ROOT / "configs" / name).read_text())["stages"])
    sets = [f"rf.endpoint={source}", f"view.endpoint={lab.endpoint('ipc')}", "rf.backlog_bytes=1"]
    verify = lab.runner.spawn("verify", config, "--json", *(w for s in sets for w in ("--set", s)))
    assert "waiting for a frame" in verify.stderr.readline()
    lab.spawn(SONOPIPE.parent / "example_producer", source, 3)
    out, errors = verify.communicate(timeout=PATIENCE_S)
    assert verify.returncode == 0, errors
    result = json.loads(out)
    assert [row["verdict"] for row in result["edges"]] == ["ok"] * 4
    assert result["findings"] == []
    assert [file.name for file in lab.folder.iterdir()] == [config]
