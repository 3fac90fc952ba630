"""The examples and the live configs, as docs/howto/live.md runs them, on endpoints of our own."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.live.lab import PATIENCE_S, save, tallies
from tests.support import ROOT, SONOPIPE

C_PRODUCER = SONOPIPE.parent / "example_producer"


def start(lab, name, source, view, *more):
    stages = json.loads((ROOT / "configs" / name).read_text())["stages"]
    sets = ["--set", f"rf.endpoint={source}", "--set", f"view.endpoint={view}"]
    return lab.run([*stages, *more], *sets, "--set", "rf.backlog_bytes=1")


def x_mm(sequence):
    return -2 + 0.1 * (sequence % 40)


def test_the_c_producer(device_lab, kind):
    lab = device_lab
    source = lab.endpoint(kind)
    run = start(lab, "live_record.json", source, lab.endpoint("tcp"), save(input="db"))
    assert lab.spawn(C_PRODUCER, source, 10).wait(PATIENCE_S) == 0
    rows, out = run.finish(), lab.saved("out.h5")
    assert tallies(rows["rf"]) == {} and rows["file"]["frames_out"] == 10
    assert out["sequence"][-1] == 9
    for sequence, image in zip(out["sequence"], out["data"], strict=True):
        z, x = np.unravel_index(image.argmax(), image.shape)
        place_mm = 1e3 * out["x_m"][x], 1e3 * out["z_m"][z]
        assert place_mm == pytest.approx((x_mm(sequence), 20), abs=0.05)


def test_the_python_producer_and_subscriber(device_lab):
    lab = device_lab
    source, view = lab.endpoint("tcp"), lab.endpoint("tcp")
    run = start(lab, "live.json", source, view)
    words = [sys.executable, ROOT / "examples/subscriber.py", view, "--frames", 3]
    subscriber = lab.spawn(*words, stdout=subprocess.PIPE)
    producer = lab.spawn(sys.executable, ROOT / "examples/producer.py", source, "--frames", 10**6)
    lines = subscriber.communicate(timeout=PATIENCE_S)[0].splitlines()
    assert subscriber.returncode == 0 and len(lines) == 3
    for line in lines:
        sequence, z, x = re.fullmatch(r"db (\d+): \S+ at z (\S+) mm, x (\S+) mm", line).groups()
        assert (float(x), float(z)) == pytest.approx((x_mm(int(sequence)), 20), abs=0.05)
    producer.kill()
    run.wait_for_text("left without ending")
    last = lab.spawn(sys.executable, ROOT / "examples/producer.py", source, "--frames", 2)
    assert last.wait(PATIENCE_S) == 0
    assert run.finish()["rf"]["restarts"] == 1
    assert (lab.folder / "live.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.unsanitized
def test_the_library_builds_alone_and_needs_only_zeromq(tmp_path):
    def call(*words):
        return subprocess.run(words, check=True, capture_output=True, text=True).stdout

    call("cmake", "-S", ROOT / "producer", "-B", tmp_path, "-G", "Ninja", "-DBUILD_SHARED_LIBS=ON")
    call("cmake", "--build", tmp_path)
    needed = re.findall(
        r"\[lib(\w+)\.so", call("readelf", "-d", tmp_path / "libsonopipe_producer.so")
    )
    assert "zmq" in needed and set(needed) <= {"zmq", "m", "c", "rt", "sonopipe_producer"}
