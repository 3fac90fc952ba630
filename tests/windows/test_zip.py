"""The zip file as a user unpacks it, with nothing of the build at hand."""

import json
import re
import shutil
import subprocess
import zipfile

import numpy as np
import pytest
from PIL import Image

from tests.library.test_install import simulated
from tests.live.lab import PATIENCE_S, save, tallies
from tests.support import ROOT
from tests.windows.wine import BUILD, COMPILER, WINE, windows_path

# What a new installation of Windows 10 has. Wine also has Visual C++'s runtime, which it lacks.
SYSTEM = {"advapi32", "bcrypt", "crypt32", "dnsapi", "gdi32", "iphlpapi", "kernel32", "msvcrt"}
SYSTEM |= {"ntdll", "ole32", "secur32", "shell32", "shlwapi", "user32", "winmm", "ws2_32"}

both_archives = pytest.mark.parametrize("pattern", ["*.zip", "*.whl"])


@both_archives
def test_every_dll_that_is_needed_lies_beside_its_user_or_is_part_of_windows(tmp_path, pattern):
    (path,) = BUILD.glob(pattern)
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path, [n for n in archive.namelist() if n[-4:] in (".dll", ".exe")])
    (command,) = tmp_path.rglob("sonopipe.exe")
    files = list(command.parent.iterdir())
    text = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", *files], text=True)
    needed = set(re.findall(r"dll name: (?!api-ms-win-)(\S+)\.dll", text.lower()))
    assert "zlib" in needed
    assert needed - SYSTEM - {file.stem.lower() for file in files} == set()


@both_archives
def test_windows_can_unpack_every_name_and_each_library_has_its_licence(pattern):
    (path,) = BUILD.glob(pattern)
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    assert len({name.lower() for name in names}) == len(names)
    barred = r'[<>:"\\|?*]|[. ](/|$)|(^|/)(aux|con|nul|prn|com\d|lpt\d)([./]|$)'
    assert [name for name in names if len(name) > 150 or re.search(barred, name, re.I)] == []
    licences = " ".join(name for name in names if "/licenses/" in name)
    assert all(name in licences for name in ("hdf5", "zeromq", "openblas", "matio", "vc14"))


def test_it_has_the_manual_the_examples_and_all_of_the_matlab_package(unpacked):
    words = ["git", "ls-files", "README.md", "LICENSE", "configs", "docs", "examples"]
    names = subprocess.check_output([*words, "bindings/mex/*.[chm]"], cwd=ROOT, text=True).split()
    assert [n for n in names if not (unpacked / n.removeprefix("bindings/")).is_file()] == []
    assert (unpacked / "mex/feed_sonopipe.m").is_file()


def test_the_demo_draws_its_picture(windows, unpacked):
    shutil.copy(unpacked / "configs/demo.json", windows.folder)
    windows("run", "demo.json")
    with Image.open(windows.folder / "demo.png") as picture:
        assert min(picture.size) > 300 and len(np.unique(picture.convert("L"))) > 100


@pytest.fixture
def example(unpacked, tmp_path, monkeypatch):
    """Compiles one with the zip's headers and libraries, whose bin folder is on the PATH."""
    monkeypatch.setenv("WINEPATH", windows_path(unpacked / "bin"))

    def build(name, output, *flags):
        words = [COMPILER, "-O2", "-Wall", "-Iinclude", f"examples/{name}.c", "-Llib", *flags]
        subprocess.run([*words, "-Werror", "-o", tmp_path / output], cwd=unpacked, check=True)
        return tmp_path / output

    return build


@pytest.mark.parametrize("library", ["sonopipe", "sonopipe_core"])
def test_a_program_in_c_images_a_point(example, tmp_path, library):
    program = example("push_frames", "main.exe", f"-l{library}")
    simulated().astype("<i2").tofile(tmp_path / "rf.bin")
    printed = subprocess.check_output([WINE, program, "rf.bin"], cwd=tmp_path)
    found = [float(number) for number in re.findall(rb" (-?\d[\d.e+]*)", printed)]
    assert found == pytest.approx([3, 45, 100 * 32 * 32], rel=0.02)


def test_every_example_in_c_links(example, unpacked):
    for path in unpacked.glob("examples/*.c"):
        example(path.stem, "any.dll", "-shared", "-lsonopipe", "-lsonopipe_producer")


def test_a_plugin_is_built_and_loads(example, windows):
    plugin = example("plugin_depth_gain", "plugin.dll", "-shared")
    assert "depth_gain" in windows("stages", "--plugin", windows_path(plugin)).stdout


def test_the_example_producer_feeds_the_example_config(example, unpacked, windows_lab):
    lab, endpoint = windows_lab, windows_lab.endpoint("shm")
    program = example("producer", "producer.exe", "-lsonopipe_producer")
    stages = json.loads((unpacked / "configs/live_record.json").read_text())["stages"]
    sets = ["--set", f"rf.endpoint={endpoint}", "--set", f"view.endpoint={lab.endpoint('tcp')}"]
    run = lab.run([*stages, save(input="db")], *sets)
    assert lab.spawn(WINE, program, endpoint, 5).wait(PATIENCE_S) == 0
    rows, out = run.finish(), lab.saved("out.h5")
    assert tallies(rows["rf"]) == {} and rows["file"]["frames_out"] == 5
    z, x = np.unravel_index(out["data"][-1].argmax(), out["data"].shape[1:])
    assert (out["x_m"][x], out["z_m"][z]) == pytest.approx((-1.6e-3, 20e-3), abs=0.05e-3)
