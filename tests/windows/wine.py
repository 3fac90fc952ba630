"""The Windows build under Wine. SONOPIPE_WINDOWS names its folder, as `make test-windows` does."""

import os
import subprocess
from pathlib import Path

from tests.live.lab import PATIENCE_S, Lab, Producer
from tests.support import ROOT, Runner

WINE = ROOT / "tools/windows/wine.sh"
BUILD = Path(os.environ.get("SONOPIPE_WINDOWS", "")).resolve()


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
