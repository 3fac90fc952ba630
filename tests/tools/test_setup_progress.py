"""A slow set-up is shown while it lasts, and counted in the closing line."""

import os
import pty
import re
import select
import subprocess

from tests.live.lab import PATIENCE_S
from tests.support import ROOT, imaging, stage
from tests.viewer.scene import GRID, simulated

CLOSING = r"1 frame in \S+ s on cpu, after (\S+) s of set-up"


def read_until(screen, pattern, shown=""):
    while not re.search(pattern, shown):
        assert select.select([screen], [], [], PATIENCE_S)[0], shown
        shown += os.read(screen, 65536).decode()
    return shown


def test_a_terminal_shows_which_stage_is_being_set_up(cpu):
    source = ROOT / "tests/tools/plugin_slow_setup.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", cpu.folder / "slow.so", source], check=True)
    stages = [simulated(), stage("slow", "slow_setup"), *imaging(GRID)]
    screen, terminal = pty.openpty()
    run = cpu.spawn("run", cpu.config(stages), "--plugin", "./slow.so", stderr=terminal)
    shown = read_until(screen, r'\r\x1b\[Ksetting up, [1-9]\d*\.\d s: \w+ stage "slow"')
    (cpu.folder / "go").touch()
    shown = read_until(screen, CLOSING, shown)
    assert run.wait(PATIENCE_S) == 0
    os.close(screen)
    os.close(terminal)
    assert float(re.search(CLOSING, shown)[1]) >= 0.95


def test_a_log_gets_only_the_closing_line(cpu):
    assert re.fullmatch(CLOSING + "\n", cpu.run([simulated(), *imaging(GRID)]).stderr)
