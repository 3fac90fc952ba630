"""The wheel, in a Windows Python."""

import re

import numpy as np
import pytest

from tests.bindings import python_support as support
from tests.live import test_examples
from tests.live.lab import error_db
from tests.support import imaging, recording
from tests.windows.wine import windows_path


def test_steel_pins(python, tmp_path):
    code = f"""
import importlib.metadata, numpy as np, sonopipe, sys
scan = sonopipe.read(sys.argv[1], variable="data", acquisition={support.PINS_ACQUISITION})
np.save("pins.npy", sonopipe.beamform(scan.data[0], scan.acquisition, {support.PINS_GRID}))
assert sonopipe.version() == importlib.metadata.version("sonopipe")
"""
    python(code, recording("ArraySteelPins.mat"))
    support.check_pins(np.load(tmp_path / "pins.npy"))


def test_its_command_writes_a_file_that_it_and_linux_read(python, cpu):
    code = """
import importlib.metadata, numpy as np, sonopipe, sys
(command,) = importlib.metadata.entry_points(name="sonopipe")
sys.argv[1:] = ["replay", sys.argv[1], "-o", "изображение.h5"]
assert command.load()() == 0
np.save("read.npy", sonopipe.read("изображение.h5").data)
"""
    python(code, recording("exp_data.mat73.mat"))
    cpu("replay", recording("exp_data.mat73.mat"), "-o", "linux.h5")
    assert error_db(np.load(cpu.folder / "read.npy"), cpu.saved("linux.h5")["data"]) < -60
    cpu("info", "изображение.h5")


@pytest.mark.parametrize("name", ["exp_data.mat7.mat", "PWI_disk.mat"])
def test_one_call_images_a_recording_as_linux_does(python, cpu, name):
    code = """
import numpy as np, sonopipe, sys
np.save("image.npy", sonopipe.beamform(sys.argv[1]).data)
"""
    python(code, windows_path(recording(name)))
    cpu("replay", recording(name), "-o", "linux.h5")
    assert error_db(np.load(cpu.folder / "image.npy"), cpu.saved("linux.h5")["data"]) < -60


def test_arrays_are_imaged_and_saved_under_a_windows_path(python):
    """This needs no recording."""
    np.save(python.folder / "rf.npy", support.SCAN.rf(0.001, 0.005))
    code = f"""
import numpy as np, pathlib, sonopipe
path = pathlib.Path("画像 1.h5").absolute()
stages = [dict(type="push", acquisition={support.SCAN.acquisition()})]
stages += [*{imaging(support.GRID)}, dict(type="save", path=path)]
with sonopipe.Pipeline(dict(stages=stages), output="sum") as pipeline:
    image = pipeline.process(np.load("rf.npy"))
assert np.array_equal(sonopipe.read(path).data[0], image)
"""
    python(code)
    assert support.peak_mm(python.saved("画像 1.h5")["data"][0]) == (1, 5)


def test_the_examples_in_python_feed_a_run_and_watch_it(python, windows_lab, unpacked):
    lab, source, view = windows_lab, windows_lab.endpoint("tcp"), windows_lab.endpoint("tcp")
    run = test_examples.start(lab, "live.json", source, view)
    python.spawn((unpacked / "examples/producer.py").read_text(), source, "--frames", 10**6)
    printed = python((unpacked / "examples/subscriber.py").read_text(), view, "--frames", 2)
    assert len(re.findall(r"at z 20\.0+ mm", printed)) == 2, run.stderr
