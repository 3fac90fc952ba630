"""The wheel, in a Windows Python."""

import numpy as np

from tests.bindings import python_support as support
from tests.live.lab import error_db
from tests.support import recording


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
