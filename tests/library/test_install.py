"""The example programs in C, built against an installed tree and a Debian package."""

import json
import re
import subprocess

import numpy as np
import pytest
import scipy.io
from PIL import Image

from tests.library.conftest import Installed
from tests.physics import Scan, around
from tests.support import ROOT, SONOPIPE, imaging, recording

pytestmark = pytest.mark.unsanitized

PAGE = (ROOT / "docs/reference/install.md").read_text()
PUSHER = (ROOT / "examples/push_frames.c").read_text()
PULLER = (ROOT / "examples/pull_frames.c").read_text()
(CMAKE_LISTS,) = re.findall(r"```cmake\n(.*?)```", PAGE, re.S)
(COMPILE,) = re.findall(r"`(cc main.c .*?)`", PAGE)


def brightest(installed, folder, program, rf):
    printed = installed.shell(program, folder, input=rf.astype("<i2").tobytes())
    return [float(number) for number in re.findall(r" (-?\d[\d.e+]*)", printed)]


def build(installed, folder, source, line=COMPILE):
    (folder / "main.c").write_text(source)
    installed.shell(f"{line} -Wall -Wextra -Werror -std=c11 -pedantic", folder)


def simulated():
    scan = Scan(32, 1e-3, 50e6, 3.5e6, 1480, 39.3e-6, 1750, None, 0.25e-6)
    return np.round(100 * scan.rf(3e-3, 0.045))


def test_steel_pins(installed, tmp_path):
    cells = scipy.io.loadmat(recording("ArraySteelPins.mat"))["data"][:, 0]
    build(installed, tmp_path, PUSHER)
    x, z, level = brightest(installed, tmp_path, "./a.out", np.stack([c.T for c in cells]))
    assert (x, z) == pytest.approx((-9.5, 42.60), abs=0.101)
    assert level == pytest.approx(1.85e5, rel=0.06)


@pytest.mark.parametrize("name", ["sonopipe", "sonopipe_core"])
def test_the_cmake_package(installed, tmp_path, name):
    (tmp_path / "main.c").write_text(PUSHER)
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_LISTS.replace("::sonopipe", f"::{name}"))
    installed.shell("cmake -B b -G Ninja && cmake --build b", tmp_path)
    found = brightest(installed, tmp_path, "b/main", simulated())
    assert found == pytest.approx([3, 45, 100 * 32 * 32], rel=0.02)


def test_pulling_any_edge_of_a_file(installed, tmp_path):
    scan = Scan(n_elements=16, n_samples=400)
    (tmp_path / "scan").mkdir()
    source = scan.source(tmp_path / "scan", np.stack([scan.rf(z=0.01)] * 3))
    stages = [source, *imaging(around(z=0.01))]
    (tmp_path / "scan/graph.json").write_text(json.dumps({"stages": stages}))
    build(installed, tmp_path, PULLER)
    for edge, rank in [("", 2), ("das", 3), ("rf", 3)]:
        lines = installed.shell(f"./a.out scan/graph.json {edge}", tmp_path).splitlines()
        assert lines == [f"frame {n} has {rank} axes" for n in range(3)]
    assert '"das"' in installed.shell("! ./a.out scan/graph.json dsa 2>&1", tmp_path)


def test_the_headers_are_cpp_too(installed, tmp_path):
    text = "#include <sonopipe_plugin.h>\n#include <sonopipe_producer.h>\n#include <cstdio>\n"
    (tmp_path / "main.cc").write_text(text + "int main() { std::puts(sono_version()); }")
    line = "c++ -Wall -Werror -pedantic main.cc $(pkg-config --cflags --libs sonopipe) && ./a.out"
    version = installed.shell("pkg-config --modversion sonopipe", tmp_path)
    assert installed.shell(line, tmp_path) == version


def test_the_debian_package(tmp_path):
    config = SONOPIPE.parent / "CPackConfig.cmake"
    subprocess.run(["cpack", "--config", config, "-B", tmp_path], check=True, cwd=tmp_path)
    (package,) = tmp_path.glob("sonopipe_*.deb")
    needs = subprocess.check_output(["dpkg-deb", "-f", package, "Depends"], text=True)
    assert all(name in needs for name in ("libhdf5", "libzmq", "libcjson", "libmatio"))
    assert "cuda" not in needs and "octave" not in needs and "mpi" not in needs
    subprocess.run(["dpkg-deb", "-x", package, tmp_path / "root"], check=True)
    unpacked = Installed(tmp_path / "root/usr")
    version = subprocess.check_output([SONOPIPE, "--version"], text=True)
    assert unpacked.shell("bin/sonopipe --version", unpacked.prefix) == version
    picture = tmp_path / "demo.png"
    run = f"bin/sonopipe run share/sonopipe/configs/demo.json --set png.path={picture}"
    unpacked.shell(run, unpacked.prefix)
    assert min(Image.open(picture).size) > 300
    build(unpacked, tmp_path, PUSHER)
    assert brightest(unpacked, tmp_path, "./a.out", simulated())[:2] == [3, 45]
