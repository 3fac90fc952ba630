"""The configs that ship as examples, with the input that each needs."""

import shutil

from tests.formats.test_subsequences import moving
from tests.formats.test_verasonics import FLAT, LINE, source
from tests.formats.verasonics import Scanner, Shot, plane


def copy_example(runner, path, folder):
    if path.name == "duplex.json":
        b_mode = [Shot(plane(LINE, steer), target=(0, 0, 0.012)) for steer in (-0.1, 0.1)]
        pulses = moving(Shot(FLAT, frequency=4.1e6, sigma=0.5e-6, n_samples=384), 12, 250, 0.1)
        scan = source(runner, Scanner().record(b_mode + pulses, 2))["path"]
        (runner.folder / scan).replace(folder / "scan.mat")
    return shutil.copy(path, folder)
