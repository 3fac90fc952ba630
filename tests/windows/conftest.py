"""Fixtures that run what a Windows user gets: the unpacked zip file, and the installed wheel."""

import fcntl
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.windows.wine import BUILD, WINE, WindowsLab, WindowsPython, WindowsRunner

PYTHON_PACKAGES = ["numpy==2.2.6", "pyzmq==26.4.0"]


@pytest.fixture(scope="session", autouse=True)
def wine():
    """Keeps a program running, or Wine would start its services again for each of the others."""
    if not os.environ.get("SONOPIPE_WINDOWS"):
        pytest.skip("`make test-windows` runs these")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([WINE, "cmd", "/c", "echo ready& set /p line="], **pipes) as process:
        assert b"ready" in process.stdout.readline()
        yield
        process.kill()


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Fills a folder once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def make(name, fill):
        with (base / f"{name}.lock").open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (base / f"{name}.done").exists():
                fill(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return make


@pytest.fixture(scope="session")
def unpacked(once):
    (archive,) = BUILD.glob("sonopipe-*-win64.zip")
    return once("Программы и 工具", lambda to: shutil.unpack_archive(archive, to)) / archive.stem


@pytest.fixture
def windows(tmp_path, unpacked):
    with WindowsRunner(tmp_path, unpacked) as runner:
        yield runner


@pytest.fixture
def windows_lab(windows):
    with WindowsLab(windows) as made:
        yield made


@pytest.fixture
def python(once, tmp_path):
    """Runs code in a Windows Python that has the wheel."""
    (wheel,) = BUILD.glob("sonopipe-*-win_amd64.whl")
    libraries = re.search(r"CMAKE_PREFIX_PATH:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]

    def install(to):
        words = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target", to]
        words += ["--platform=win_amd64", "--python-version=3.12", "--only-binary=:all:"]
        subprocess.run([*words, wheel, *PYTHON_PACKAGES], check=True)

    with WindowsPython(tmp_path, libraries, once("site-packages", install)) as made:
        yield made
