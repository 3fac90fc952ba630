"""What pip installs does the main job far from the checkout. The project is compiled once."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import numpy as np
import pytest

from tests.bindings import python_support as support
from tests.support import ROOT, recording

pytestmark = [pytest.mark.unsanitized, pytest.mark.timeout(1200), pytest.mark.xdist_group("wheel")]


class Place:
    """An empty virtual environment that can also see our NumPy, pyzmq, pip and build backend."""

    def __init__(self, folder):
        self.folder = folder
        venv.create(folder)
        (packages,) = folder.glob("lib/python*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def __call__(self, program, *words):
        ours = ("SONOPIPE", "PYTHONPATH", "LD_LIBRARY_PATH", "PIP_NO_CACHE_DIR")
        env = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
        line = [self.folder / "bin" / program, *words]
        result = subprocess.run(line, cwd=self.folder, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def install(self, *words):
        self("python", "-m", "pip", "install", "--no-index", "--no-build-isolation", *words)
        return self


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """The last commit, not the working tree. pip keeps the wheel that it builds of a commit."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("not a git checkout")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    place = Place(tmp_path_factory.mktemp("from_git"))
    words = ["--cache-dir", place.folder / "cache", "--config-settings=cmake.define.SONO_CUDA=OFF"]
    return place.install(*words, f"git+{ROOT.as_uri()}@{commit}")


@pytest.fixture(scope="module")
def wheel(from_git):
    (path,) = from_git.folder.glob("cache/**/sonopipe-*.whl")
    return path


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return Place(tmp_path_factory.mktemp("from_wheel")).install(wheel)


@pytest.fixture(params=["from_git", "from_wheel"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_the_package_and_the_command_find_a_point(installed):
    np.save(installed.folder / "rf.npy", support.SCAN.rf(0.001, 0.005))
    acquisition, grid = json.dumps(support.SCAN.acquisition()), json.dumps(support.GRID)
    sets = ["--set", f"rf.acquisition={acquisition}", "--set", f"das.grid={grid}"]
    installed("sonopipe", "replay", "rf.npy", "-o", "image.h5", *sets)
    code = f"""
import importlib.metadata, numpy as np, sonopipe
image = sonopipe.beamform(np.load("rf.npy"), acquisition={acquisition}, grid={grid})
np.save("images.npy", [image, sonopipe.read("image.h5").data[0]])
assert sonopipe.version() == importlib.metadata.version("sonopipe")
print(open("/proc/self/maps").read())
"""
    libraries = {word for word in installed("python", "-c", code).split() if "libsonopipe" in word}
    assert [path.startswith(str(installed.folder)) for path in libraries] == [True]
    for image in np.load(installed.folder / "images.npy"):
        assert support.peak_mm(image) == (1, 5)


def test_steel_pins(installed):
    code = f"""
import numpy as np, sonopipe, sys
scan = sonopipe.read(sys.argv[1], variable="data", acquisition={support.PINS_ACQUISITION})
np.save("pins.npy", sonopipe.beamform(scan.data[0], scan.acquisition, {support.PINS_GRID}))
"""
    installed("python", "-c", code, recording("ArraySteelPins.mat"))
    support.check_pins(np.load(installed.folder / "pins.npy"))


def test_the_wheel_holds_the_product_alone(wheel):
    assert "-py3-none-linux_" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    others = {name.rpartition("/")[2] for name in names if not name.endswith((".py", "/"))}
    assert others - {"sonopipe_mpi.so"} == {"libsonopipe.so.0", "py.typed", "sonopipe"}


def test_a_type_checker_sees_its_types(from_wheel):
    code = "import sonopipe\nsonopipe.Pipeline('a.json').pull().sequence.upper()"
    words = ["-m", "mypy", "--python-executable", from_wheel.folder / "bin/python", "-c", code]
    result = subprocess.run(
        [sys.executable, *words], cwd=from_wheel.folder, capture_output=True, text=True
    )
    assert '"int" has no attribute "upper"' in result.stdout and "Found 1 error" in result.stdout
