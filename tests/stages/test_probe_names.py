"""A probe's name stands for its geometry and its centre frequency."""

import json

import h5py
import numpy as np
import pytest
from pytest import approx

from tests.physics import Scan
from tests.support import imaging, stage

NAMES = ["L11-5v", "L12-3v", "C5-2v", "P4-2v", "PA4-2/20", "L9-4/38", "L14-5/38", "L14-5W/60"]
# Elements, pitch in mm, radius in mm and centre frequency in MHz, from the manual's sources.
OTHERS = {
    "L7-4": (128, 0.298, None, 5.208),
    "L11-4v": (128, 0.3, None, 7.24),
    "L12-5 50mm": (256, 0.1953, None, 7.5),
    "L22-14v": (128, 0.1, None, 18),
    "P4-1": (96, 0.295, None, 2.5),
    "9L-D": (192, 0.23, None, 5.3),
    "C1-6D": (192, 0.35, 56.8, 3.4),
    "SL1543": (192, 0.245, None, 8.3),
    "AL2442": (192, 0.21, None, 5.6),
    "SP2430": (96, 0.22, None, 2.45),
    "AC2541": (192, 0.3, 50, 3.3),
}
REST = {"sample_rate_hz": 40e6, "sound_speed_m_per_s": 1540, "t0_s": 0}


def saved_acquisition(runner, path, acquisition):
    runner.output([stage("rf", "replay", path=path, acquisition=acquisition)])
    with h5py.File(runner.folder / "out.h5") as file:
        return json.loads(file.attrs["description"])["acquisition"]


@pytest.mark.parametrize("name", [*NAMES, "p6-3"])
def test_each_name_has_the_values_that_must_lists(cpu, name):
    want = pytest.importorskip("pymust").getparam(name)
    np.save(cpu.folder / "rf.npy", np.ones((want.Nelements, 64), np.int16))
    got = saved_acquisition(cpu, "rf.npy", REST | {"probe": name})
    probe = got["probe"]
    assert (probe["n_elements"], got["center_frequency_hz"]) == (want.Nelements, want.fc)
    assert probe["pitch_m"] == approx(want.pitch)
    assert probe.get("radius_m", np.inf) == approx(want.radius or np.inf)


@pytest.mark.parametrize("name", OTHERS)
def test_each_other_name_has_its_published_values(cpu, name):
    n_elements, pitch_mm, radius_mm, frequency_mhz = OTHERS[name]
    np.save(cpu.folder / "rf.npy", np.ones((n_elements, 64), np.int16))
    got = saved_acquisition(cpu, "rf.npy", REST | {"probe": name})
    assert got["center_frequency_hz"] == approx(1e6 * frequency_mhz)
    assert got["probe"]["pitch_m"] == approx(1e-3 * pitch_mm)
    assert got["probe"].get("radius_m") == (radius_mm and approx(1e-3 * radius_mm))


def test_a_named_probe_finds_a_point(sono):
    scan = Scan(128, 0.3e-3, 40e6, 7.6e6, n_samples=1024, angles=[0.0])
    np.save(sono.folder / "rf.npy", scan.rf(0.002, 0.012))
    acquisition = REST | {"probe": "L11-5v", "transmits": {"type": "plane", "steer_rad": 0}}
    source = stage("rf", "replay", path="rf.npy", acquisition=acquisition)
    grid = {"x_m": [0, 0.004, 41], "z_m": [0.01, 0.014, 81]}
    image = abs(sono.output([source, *imaging(grid)])["data"][0])
    assert np.unravel_index(image.argmax(), image.shape) == (40, 20)


def test_a_name_replaces_a_files_geometry_but_no_stated_frequency(cpu):
    np.save(cpu.folder / "rf.npy", np.ones((128, 64), np.int16))
    saved_acquisition(cpu, "rf.npy", REST | {"probe": "C5-2v", "center_frequency_hz": 3e6})
    (cpu.folder / "out.h5").rename(cpu.folder / "curved.h5")
    for probe in "L11-5v", {"name": "L11-5v", "dead_elements": [3]}:
        got = saved_acquisition(cpu, "curved.h5", {"probe": probe})
        assert (got["center_frequency_hz"], got["probe"]["pitch_m"]) == (3e6, 0.3e-3)
        assert "radius_m" not in got["probe"]
    assert got["probe"]["dead_elements"] == [3]


def test_an_unknown_name_is_refused_with_those_that_are_known(cpu):
    np.save(cpu.folder / "rf.npy", np.ones((128, 64), np.int16))
    source = stage("rf", "replay", path="rf.npy", acquisition=REST | {"probe": "L11-3v"})
    message = cpu.run([source], status=2).stderr
    assert "acquisition.probe: no probe is named" in message and 'there are "L11-5v", ' in message
    assert all(f'"{name}"' in message for name in OTHERS)
