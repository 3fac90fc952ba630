"""Images as uff.beamformed_data, read by pyuff_ustb."""

import time

import numpy as np
import pytest
import pyuff_ustb

from tests.formats.support import assert_same, read
from tests.physics import Scan, error_db
from tests.support import imaging, stage

SCAN = Scan(n_elements=16, angles=[-0.05, 0.05])
TARGET_M = np.array([0.001, 0, 0.03])
PLANE = {"x_m": [-0.002, 0.002, 5], "z_m": [0.029, 0.032, 31]}
GRIDS = {
    "plane": (PLANE, pyuff_ustb.LinearScan),
    "sector": (
        {"r_m": [0.039, 0.042, 31], "angle_rad": [-0.1, 0.2, 7], "apex_m": [0.001, 0, -0.01]},
        pyuff_ustb.SectorScan,
    ),
    "volume": (PLANE | {"y_m": [0.04, 0, 3]}, pyuff_ustb.Scan),
    "list": ({"points_m": [[0, 0, 0.02], list(TARGET_M), [0, 0.001, 0.0303]]}, pyuff_ustb.Scan),
}


def read_images(runner, name="out.uff"):
    """The object, and its values as [frame][wave][pixel]."""
    images = pyuff_ustb.Uff(str(runner.folder / name)).read("beamformed_data")
    assert images.data.shape[2] == 1
    return images, images.data[:, :, 0]


def record(runner, stages):
    source = SCAN.source(runner.folder, np.stack([SCAN.rf(x=0.001), -SCAN.rf(x=0.001)]))
    watch = stage("live", "save", input=stages[-1]["name"], path="live.h5")
    runner.run([source, *stages, stage("file", "record", path="out.uff"), watch])
    return read_images(runner)


@pytest.mark.parametrize("name", GRIDS)
def test_the_target_is_in_place_with_the_phase_that_ustb_gives_it(cpu, name):
    grid, scan_class = GRIDS[name]
    images, values = record(cpu, imaging(grid))
    assert type(images.scan) is scan_class
    assert images.modulation_frequency == SCAN.fc
    at = abs(values[0, 0]).argmax()
    np.testing.assert_allclose(images.scan.xyz[at], TARGET_M, atol=1e-9)
    distance_m = 0.04 if name == "sector" else 0.03
    want = 32 * np.exp(-4j * np.pi * SCAN.fc * distance_m / SCAN.c)
    np.testing.assert_allclose(values[:, 0, at], [want, -want], rtol=0.08)
    again = read(cpu, stage("in", "replay", path="out.uff"))
    assert error_db(again, cpu.saved("live.h5")["data"]) < -130


@pytest.mark.parametrize("name", ["plane", "sector"])
def test_depth_runs_fastest_along_the_axes_of_the_scan(cpu, name):
    images, values = record(cpu, [*imaging(GRIDS[name][0]), stage("db", "log_compress")])
    live, scan = cpu.saved("live.h5"), images.scan
    assert_same(values[:, 0], live["data"].transpose(0, 2, 1).reshape(2, -1))
    if name == "plane":
        want_m = np.tile(scan.z_axis, len(scan.x_axis))
    else:
        want_m = scan.origin.z + np.outer(np.cos(scan.azimuth_axis), scan.depth_axis).ravel()
    np.testing.assert_allclose(scan.z, want_m)
    again = cpu.output([stage("in", "replay", path="out.uff")])
    assert_same(again["data"], live["data"])
    assert_same(again["level"], live["level"])


def test_each_transmit_is_a_wave(cpu):
    _, values = record(cpu, imaging(PLANE)[:2])
    live = cpu.saved("live.h5")["data"]
    np.testing.assert_allclose(abs(values), abs(live).swapaxes(2, 3).reshape(2, 2, -1), atol=1e-5)
    assert error_db(read(cpu, stage("in", "replay", path="out.uff")), live) < -130


def test_the_command_writes_the_sum_of_a_saved_file_too(cpu):
    _, values = record(cpu, imaging(PLANE))
    cpu("replay", "live.h5", "-o", "again.uff")
    assert_same(read_images(cpu, "again.uff")[1], values)


def test_a_killed_recording_holds_whole_images(cpu):
    _, values = record(cpu, imaging(PLANE))
    stages = [
        stage("in", "replay", path="live.h5", loop=True),
        stage("file", "record", path="run.uff"),
    ]
    process = cpu.spawn("run", cpu.config(stages))
    while not (cpu.folder / "run.uff").exists():
        assert process.poll() is None
        time.sleep(0.001)
    time.sleep(0.02)
    process.kill()
    process.wait()
    _, left = read_images(cpu, "run.uff")
    assert len(left) == len(cpu.saved("run.uff")["sequence"]) > 0
    assert_same(left, values[np.arange(len(left)) % 2])
