"""The Windows build under Wine. SONOPIPE_WINDOWS names its folder, as `make test-windows` does."""

import itertools
import os
import subprocess
from pathlib import Path

from tests.live.lab import PATIENCE_S, Lab, Producer
from tests.support import ROOT, Runner

WINE = ROOT / "tools/windows/wine.sh"
BUILD = Path(os.environ.get("SONOPIPE_WINDOWS", "")).resolve()
PREFIX = Path(
    os.environ.get("SONOPIPE_WINEPREFIX")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sonopipe/wine")
)
COMPILER = "x86_64-w64-mingw32-gcc-win32"  # It builds for msvcrt.dll, as MATLAB's MinGW does.


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


class WindowsRunner(Runner):
    def __init__(self, folder, unpacked):
        super().__init__(folder, "cpu")
        self.program = unpacked / "bin/sonopipe.exe"

    def line(self, command, *words):
        return [str(WINE), str(self.program), *super().line(command, *words)[1:]]


class WindowsLab(Lab):
    def producer(self, endpoint, frames, skip=False, timeout_s=PATIENCE_S):
        words = [endpoint, self.raw(frames)[0], frames.shape[1], frames[0, 0].nbytes, int(skip)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.spawn(WINE, BUILD / "bin/scripted_producer.exe", *words, timeout_s, **pipes)
        return Producer(process, frames.shape[1])


class WindowsPython(Runner):
    """Its commands are scripts, given as text."""

    def __init__(self, folder, libraries, packages):
        super().__init__(folder, "cpu")
        self.program = Path(libraries, "conda/python.exe")
        self.packages = packages
        self.numbers = itertools.count()

    def line(self, code, *words):
        script = self.folder / f"script{next(self.numbers)}.py"
        script.write_text(code)
        # Wine's own C runtime lacks functions that NumPy calls.
        overrides = f"WINEDLLOVERRIDES=ucrtbase=n,b;{os.environ.get('WINEDLLOVERRIDES', '')}"
        settings = [f"PYTHONPATH={windows_path(self.packages)}", overrides]
        line = ["env", "-u", "SONOPIPE_LIBRARY", *settings, WINE, self.program, script, *words]
        return list(map(str, line))

    def __call__(self, code, *words):
        return super().__call__(code, *words, input="").stdout

    def spawn(self, code, *words):
        return super().spawn(code, *words, stdin=subprocess.PIPE)

    def finish(self, process):
        printed, errors = process.communicate(timeout=PATIENCE_S)
        assert process.returncode == 0, errors
        self.processes.remove(process)
        return printed
