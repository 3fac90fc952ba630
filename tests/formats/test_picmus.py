"""PICMUS files, whose time zero is the wave crossing the middle of the array."""

import numpy as np
import pytest

from tests.formats.echoes import (
    CARRIER_HZ,
    N_ELEMENTS,
    RATE_HZ,
    SPEED,
    TARGET_M,
    assert_focused,
    assert_found_with_no_config,
    change,
    direction,
    echoes,
    image,
    line,
    mixed_down,
    source,
)
from tests.formats.support import refusal, write_arrays

GROUP = "US/US_DATASET0000"


def write(runner, angles=(-0.2, 0.0, 0.1), iq=True, stored=np.float32):
    arrivals_s = [direction(angle) @ TARGET_M / SPEED for angle in angles]
    analytic, time_s = echoes(arrivals_s, line(), 3.07e-6)
    data = mixed_down(analytic, time_s) if iq else analytic.real
    fields = {
        "data/real": data.real,
        "data/imag": data.imag,
        "angles": angles,
        "probe_geometry": line().T,
        "sampling_frequency": [RATE_HZ],
        "sound_speed": [SPEED],
        "initial_time": [3.07e-6],
        "modulation_frequency": [CARRIER_HZ * iq],
    }
    arrays = {f"{GROUP}/{name}": stored(value) for name, value in fields.items()}
    write_arrays(runner.folder / "in.hdf5", "hdf5", arrays)


def test_iq_needs_no_config(cpu):
    write(cpu)
    assert_focused(image(cpu, "in.hdf5"), 3 * N_ELEMENTS)
    assert_found_with_no_config(cpu, "in.hdf5")


def test_rf_asks_for_the_centre_frequency(cpu):
    write(cpu, iq=False)
    assert "center_frequency_hz: missing" in cpu("replay", "in.hdf5", status=2).stderr
    saved = image(cpu, "in.hdf5", acquisition={"center_frequency_hz": CARRIER_HZ})
    assert_focused(saved, 3 * N_ELEMENTS)


def test_one_angle_in_doubles_with_axes_dropped_and_the_geometry_turned(cpu):
    write(cpu, [0.1], stored=np.squeeze)
    change(cpu.folder / "in.hdf5", f"{GROUP}/probe_geometry", line())
    assert_focused(image(cpu, "in.hdf5"), N_ELEMENTS)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("angles", [-16.0, 0, 16], "need radians"),
        ("angles", [0.0, 0.1], "need 1 x 3 values"),
        ("probe_geometry", 1e3 * line().T, "acquisition.probe.positions_m: neighbours are 0.3 m"),
        ("sampling_frequency", [20.0], "makes sample_rate_hz 20"),
        ("modulation_frequency", [5.2], "makes center_frequency_hz 5.2"),
        ("modulation_frequency", None, "missing"),
        ("initial_time", None, "missing"),
    ],
)
def test_a_faulty_field_is_named(cpu, name, value, cause):
    write(cpu)
    change(cpu.folder / "in.hdf5", f"{GROUP}/{name}", value)
    assert f"{GROUP}/{name}: {cause}" in refusal(cpu, source("in.hdf5"))
