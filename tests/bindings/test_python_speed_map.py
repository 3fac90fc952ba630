"""A sound-speed map as an array, and changed while the pipeline runs."""

import numpy as np
import pytest
import scipy.signal

import sonopipe
from tests import snell
from tests.bindings import python_support as support
from tests.physics import Scan, around, error_db
from tests.support import imaging, stage
from tests.tools import test_focus_map as speckle

pytestmark = pytest.mark.unsanitized

GRID = around(0, 0.012, 0.003, 61)
AXES = {"x_m": [-0.005, 0.005, 21], "z_m": [0.00025, 0.01975, 40]}
SCAN = snell.Layered(24, angles=None, n_samples=400, media=snell.layers([1540, 2800], 0.004))
SPEEDS = np.tile(np.where(np.linspace(*AXES["z_m"]) < 0.004, 1540, 2800)[:, None], 21)


def test_values_focus_a_point(device):
    medium = {"values": SPEEDS} | AXES
    rf = SCAN.rf(0.001, 0.013)
    image = sonopipe.beamform(rf, SCAN.acquisition(), GRID, sound_speed_map=medium, device=device)
    assert support.peak_mm(image, GRID) == (1, 13)
    assert abs(image).max() > 0.95 * 24 * 24


def test_a_map_changes_from_the_next_frame(device, tmp_path):
    rf = SCAN.rf(0.001, 0.013) + Scan(24, angles=None, n_samples=400).rf(-0.001, 0.011)
    config = {"stages": [stage("rf", "push", acquisition=SCAN.acquisition()), *imaging(GRID)]}
    with sonopipe.Pipeline(config, device=device) as pipeline:
        plain = pipeline.process(rf)
        assert support.peak_mm(plain, GRID) == (-1, 11)
        pipeline.set({"das.sound_speed_map": {"values": SPEEDS} | AXES})
        assert support.peak_mm(pipeline.process(rf), GRID) == (1, 13)

        bad = SPEEDS.astype(float)
        bad[8, 2] = np.nan
        with pytest.raises(sonopipe.InputError, match=r"NaN at x -4 mm, z 4\.25 mm"):
            pipeline.set({"das.sound_speed_map": {"values": bad} | AXES})
        assert support.peak_mm(pipeline.process(rf), GRID) == (1, 13)

        pipeline.set({"das.sound_speed_map.values": np.full(SPEEDS.shape, 1540.0)})
        assert error_db(pipeline.process(rf), plain) < -50

        for speeds, place in [(0 * SPEEDS + 1540, (-1, 11)), (SPEEDS, (1, 13))]:
            np.save(tmp_path / "map.npy", speeds)
            pipeline.set({"das.sound_speed_map": {"path": tmp_path / "map.npy"} | AXES})
            assert support.peak_mm(pipeline.process(rf), GRID) == place

        pipeline.set({"das.sound_speed_map": {}})
        assert error_db(pipeline.process(rf), plain) < -50


def test_focus_gives_a_map_that_beamform_takes(device, tmp_path):
    rf, acquisition = speckle.full_matrix((1480, 1540)), speckle.SCAN.acquisition()
    path = tmp_path / "map.h5"
    found = sonopipe.focus(rf, acquisition, speckle.GRID, map=path, device=device)
    medium = found["sound_speed_map"]
    shallow = np.linspace(*medium["z_m"])[:, None] < speckle.BOTTOM_M
    assert medium["values"][shallow & found["determined"]].mean() == pytest.approx(1480, abs=10)
    images = [
        sonopipe.beamform(rf, acquisition, GRID, sound_speed_map=given, device=device)
        for given in (medium, {"path": path})
    ]
    assert error_db(*images) < -50
    with pytest.raises(sonopipe.Error, match="exists"):
        sonopipe.focus(rf, acquisition, speckle.GRID, map=path, device=device)


def test_another_key_changes_under_a_map(device):
    rf, medium = SCAN.rf(0.001, 0.013), {"values": SPEEDS} | AXES

    def pipeline(**keys):
        stages = imaging(GRID, sound_speed_map=medium, **keys)
        source = stage("rf", "push", acquisition=SCAN.acquisition())
        return sonopipe.Pipeline({"stages": [source, *stages]}, device=device)

    with pipeline() as changed, pipeline(f_number=3) as fresh:
        changed.process(rf)
        changed.set({"das.f_number": 3})
        assert error_db(changed.process(rf), fresh.process(rf)) < -80
        changed.set({"das.sound_speed_map.values": 0 * SPEEDS + 1540})
        assert error_db(changed.process(rf), fresh.process(rf)) > -3


def test_focus_takes_iq_of_any_type():
    rf = scipy.signal.hilbert(speckle.full_matrix((1480, 1540)).astype(float))
    iq = (rf * np.exp(-2j * np.pi * speckle.SCAN.fc * speckle.SCAN.time))[..., ::2]
    acquisition = speckle.SCAN.acquisition(demodulation_frequency_hz=5e6, sample_rate_hz=10e6)
    found = sonopipe.focus(iq, acquisition, speckle.GRID, map=True, device="cpu")
    assert found["sound_speed_map"]["values"][[2, -4], 2] == pytest.approx([1480, 1540], abs=10)
