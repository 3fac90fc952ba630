"""IPASC files: photoacoustic traces as [detector, sample, wavelength, frame]."""

import h5py
import numpy as np
import pytest
from pytest import approx

from tests.formats.support import assert_same, info, read, refusal, samples, write_arrays
from tests.photoacoustics import RATE_HZ, SPEED, line
from tests.support import stage

SOURCE = stage("rf", "replay", path="in.hdf5")
VIEW_M = [-0.004, 0.004, 0, 0, 0.002, 0.008]


def write(runner, shape=(4, 16, 2, 3), meta=None, name="{:010d}", data=None):
    data = samples(shape, "float32") if data is None else data
    detectors = {
        name.format(e): {"detector_position": position, "detector_orientation": (0.0, 0.0, -1.0)}
        for e, position in enumerate(line(len(data)))
    }
    wavelengths = (7e-7, 8.5e-7)[: data.shape[2] if data.ndim > 2 else 1]
    stated = {"ad_sampling_rate": RATE_HZ, "acquisition_wavelengths": wavelengths}
    arrays = {
        "binary_time_series_data": data,
        "meta_data": stated | {"speed_of_sound": SPEED} | (meta or {}),
        "meta_data_device": {"detectors": detectors, "general": {"field_of_view": tuple(VIEW_M)}},
    }
    write_arrays(runner.folder / "in.hdf5", "hdf5", arrays)
    return data


def test_each_wavelength_of_each_frame_is_a_frame(cpu):
    frames = write(cpu).transpose(3, 2, 0, 1)[:, :, None]
    assert_same(read(cpu, SOURCE), frames.reshape(6, 1, 4, 16))
    assert list(cpu.saved("out.h5")["optical_wavelength_m"]) == [7e-7, 8.5e-7] * 3
    assert_same(read(cpu, SOURCE | {"wavelength": 1}), frames[:, 1])
    assert list(cpu.saved("out.h5")["optical_wavelength_m"]) == [8.5e-7] * 3
    assert info(cpu, "out.h5")["acquisition"]["optical_wavelengths_m"] == [8.5e-7]
    assert "wavelength: " in refusal(cpu, SOURCE | {"wavelength": 2})


@pytest.mark.parametrize("shape", [(4, 16), (4, 16, 2)])
def test_the_last_axes_may_be_left_out(cpu, shape):
    data = write(cpu, shape).reshape(4, 16, -1)
    assert_same(read(cpu, SOURCE), data.transpose(2, 0, 1)[:, None])


@pytest.mark.parametrize("name", ["{:010d}", "detection_element_{}"])
def test_the_acquisition(cpu, name):
    write(cpu, (12, 16, 2, 1), {"acquisition_optical_wavelengths": (760, 850)}, name)
    summary = info(cpu, "in.hdf5")
    got = summary["acquisition"]
    assert summary["format"] == "IPASC (HDF5)" and "problem" not in summary
    assert np.array(got["probe"]["positions_m"]) == approx(line(12))
    assert got["probe"]["normals"] == [[0, 0, -1]] * 12
    assert got["optical_wavelengths_m"] == approx([760e-9, 850e-9], abs=1e-12)
    assert (got["sample_rate_hz"], got["sound_speed_m_per_s"], got["t0_s"]) == (RATE_HZ, SPEED, 0)
    assert (got["transmits"], got["field_of_view_m"]) == ({"type": "none"}, VIEW_M)


@pytest.mark.parametrize("speed", [b"None", np.nan, (1480.0, 1540.0)])
def test_a_sound_speed_is_never_guessed(cpu, speed):
    write(cpu, meta={"speed_of_sound": speed})
    assert "acquisition.sound_speed_m_per_s: missing" in info(cpu, "in.hdf5")["problem"]


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        (
            "meta_data/ad_sampling_rate",
            "ad_sampling_rate: missing; give acquisition.sample_rate_hz",
        ),
        ("meta_data_device/detectors/0000000002", "lists 3 detectors, but"),
        ("meta_data_device/detectors/0000000001/detector_position", "detector_position: missing"),
    ],
)
def test_what_is_missing_is_named(cpu, lost, message):
    write(cpu)
    with h5py.File(cpu.folder / "in.hdf5", "r+") as file:
        del file[lost]
    assert message in refusal(cpu, SOURCE)
