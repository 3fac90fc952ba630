"""MFMC and BRAIN files that state a wedge or a water path. Echoes are timed by Fermat's principle,
with a plain search over the surface."""

import h5py
import numpy as np
import pytest

from tests.formats import test_layouts, test_mfmc
from tests.formats.echoes import (
    CARRIER_HZ,
    N_SAMPLES,
    RATE_HZ,
    assert_focused,
    change,
    direction,
    distance,
    image,
    source,
)
from tests.formats.support import info, refusal
from tests.formats.test_mfmc import CENTRES_M, FULL, LEVEL, STEEL, N
from tests.physics import around, peak
from tests.support import imaging, stage

START_S, WATER, REXOLITE = 1.03e-6, 1480.0, 2330.0


def full_matrix(elements_m, target_m, surface_m, normal, speed):
    """[trace][sample], for a flat surface through surface_m."""
    crossings_m = surface_m + np.outer(np.linspace(-0.03, 0.03, 6001), [normal[2], 0, -normal[0]])
    down_s = distance(elements_m[:, None], crossings_m) / speed
    flight_s = (down_s + distance(target_m, crossings_m) / STEEL).min(axis=1)
    late_s = START_S + np.arange(N_SAMPLES) / RATE_HZ - np.add.outer(flight_s, flight_s)[..., None]
    pulses = np.exp(-((late_s / 0.3e-6) ** 2)) * np.cos(2 * np.pi * CARRIER_HZ * late_s)
    return pulses.reshape(N * N, -1)


def state(runner, owner, **attributes):
    with h5py.File(runner.folder / "in.mfmc", "r+") as file:
        file[owner].attrs.update(attributes)


def write_mfmc(runner, target_m, height_m=0.01, tilt_rad=0.0, speed=REXOLITE, placement=LEVEL):
    """The surface is height_m from the probe's middle, and turned by tilt_rad from its face."""
    origin_m, x, y = np.array(placement, float)
    axes, normal = np.array([x, y, np.cross(x, y)]), direction(tilt_rad)
    surface_m = origin_m + height_m * normal @ axes
    traces = full_matrix(test_mfmc.placed(placement), target_m, surface_m, normal @ axes, speed)
    test_mfmc.write(runner, placements=[placement], stored=lambda _: traces[None])
    state(runner, "scan", WEDGE_VELOCITY=[speed / 2, speed])
    state(runner, "array 0", WEDGE_SURFACE_POINT=height_m * normal, WEDGE_SURFACE_NORMAL=normal)


def write_brain(runner, target_m, standoff_m, degrees=0.0, speed=WATER, **more):
    """The first element is standoff_m above the surface, and a positive angle lifts the others."""
    normal = direction(-np.radians(degrees))
    traces = full_matrix(CENTRES_M, target_m, CENTRES_M[0] + standoff_m * normal, normal, speed)
    array = dict(zip(["el_xc", "el_yc", "el_zc"], CENTRES_M.T, strict=True))
    test_layouts.write_brain(
        runner,
        FULL,
        time_data=traces,
        time=START_S + np.arange(N_SAMPLES) / RATE_HZ,
        array=array | {"centre_freq": CARRIER_HZ},
        ph_velocity=STEEL,
        location={"standoff": standoff_m, "angle1": degrees},
        **more,
    )
    return traces


def assert_found_by_default(runner, path, target_m):
    runner("replay", path, "-o", "default.h5")
    x_mm, z_mm, _ = peak(runner.saved("default.h5"))
    assert distance([x_mm, 0, z_mm], 1e3 * target_m) < 0.3


BELOW_M = np.array([0.001, 0, 0.02])
ON_A_WEDGE = ([-0.002, 0, -0.01], direction(np.pi / 2 + 0.2), [0, 1, 0])
ON_A_STEEP_WEDGE = ([-0.002, 0, -0.01], direction(np.pi / 2 + 0.3), [0, 1, 0])
MFMC = {
    "water": (BELOW_M, {"speed": WATER}),
    "a tilted surface": (np.array([-0.002, 0, 0.018]), {"tilt_rad": 0.15}),
    "a tilted probe": (np.array([0.003, 0, 0.007]), {"tilt_rad": -0.2, "placement": ON_A_WEDGE}),
    "a steep wedge": (
        np.array([0.014, 0, 0.01]),
        {"tilt_rad": -0.3, "placement": ON_A_STEEP_WEDGE},
    ),
}


@pytest.mark.parametrize("case", MFMC)
def test_an_mfmc_wedge_is_imaged_through_with_no_key(cpu, case):
    target_m, keys = MFMC[case]
    write_mfmc(cpu, target_m, **keys)
    assert_focused(image(cpu, "in.mfmc", target_m), N * N, target_m)
    assert_found_by_default(cpu, "in.mfmc", target_m)


def test_a_wedge_that_is_stored_as_datasets_is_not_overlooked(cpu):
    write_mfmc(cpu, BELOW_M)
    with h5py.File(cpu.folder / "in.mfmc", "r+") as file:
        for owner in file["scan"], file["array 0"]:
            for name in [name for name in owner.attrs if name.startswith("WEDGE_")]:
                owner[name] = owner.attrs.pop(name)
    assert_focused(image(cpu, "in.mfmc", BELOW_M), N * N, BELOW_M)


def test_the_normal_may_point_either_way_and_allow_wedge_changes_nothing(cpu):
    write_mfmc(cpu, BELOW_M, tilt_rad=0.1)
    state(cpu, "array 0", WEDGE_SURFACE_NORMAL=-3 * direction(0.1))
    assert_focused(image(cpu, "in.mfmc", BELOW_M, allow_wedge=True), N * N, BELOW_M)


@pytest.mark.parametrize(("degrees", "speed"), [(0, None), (6, None), (-4, 1420.0)])
def test_a_brain_standoff_is_imaged_through_with_no_key(cpu, degrees, speed):
    traces = write_brain(cpu, BELOW_M, 0.01, degrees, speed or WATER, water_velocity=speed)
    assert_focused(image(cpu, "in.mat", BELOW_M), N * N, BELOW_M)
    assert_found_by_default(cpu, "in.mat", BELOW_M)
    warnings = cpu("check", cpu.config([source("in.mat")])).stderr
    assert ("water at 1480 m/s" in warnings) == (speed is None)

    # BRAIN's converter keeps both numbers in fields of its own.
    test_mfmc.write(cpu, stored=lambda _: traces[None])
    change(cpu.folder / "in.mfmc", "scan/USER_PROBE_STANDOFF", 0.01)
    change(cpu.folder / "in.mfmc", "scan/USER_PROBE_ANGLE", degrees)
    given = {"wedge": {"sound_speed_m_per_s": speed}} if speed else {}
    assert_focused(image(cpu, "in.mfmc", BELOW_M, acquisition=given), N * N, BELOW_M)


def test_the_wedge_is_kept_by_save_and_follows_the_users_speed(cpu):
    write_mfmc(cpu, BELOW_M)
    state(cpu, "scan", SPECIMEN_VELOCITY=[3200, 6300])
    cpu.run([source("in.mfmc"), stage("file", "save", path="kept.h5")])
    saved = image(cpu, "kept.h5", BELOW_M, acquisition={"sound_speed_m_per_s": STEEL})
    assert_focused(saved, N * N, BELOW_M)


def test_a_wedge_of_null_asks_for_straight_rays(cpu):
    test_mfmc.write(cpu, FULL[:N])
    state(cpu, "scan", WEDGE_VELOCITY=[0, WATER])
    assert_focused(image(cpu, "in.mfmc", acquisition={"wedge": None}), N)


def test_the_beamformers_own_layers_replace_the_wedge(cpu):
    write_mfmc(cpu, BELOW_M)
    state(cpu, "array 0", WEDGE_SURFACE_POINT=[0, 0, 0.013])
    layers = [{"sound_speed_m_per_s": REXOLITE, "bottom_m": 0.01}, {"sound_speed_m_per_s": STEEL}]
    stages = imaging(around(0.001, 0.02, 0.6e-3, 61), layers=layers, transmit_weights="none")
    x_mm, z_mm, _ = peak(cpu.output([source("in.mfmc"), *stages]))
    assert (x_mm, z_mm) == pytest.approx((1, 20), abs=0.021)


@pytest.mark.parametrize(
    ("name", "value", "key"),
    [
        ("scan/WEDGE_VELOCITY", None, "sound_speed_m_per_s"),
        ("scan/WEDGE_VELOCITY", [1.16, 2.33], "sound_speed_m_per_s"),
        ("array 0/WEDGE_SURFACE_POINT", None, "bottom_m"),
        ("array 0/WEDGE_SURFACE_POINT", [0, 0, 10.0], "bottom_m"),
        ("array 0/WEDGE_SURFACE_POINT", [0, 0, -0.01], "bottom_m"),
        ("array 0/WEDGE_SURFACE_NORMAL", None, "bottom_m"),
        ("array 0/WEDGE_SURFACE_NORMAL", [0, 0.1, 1], "bottom_m"),
    ],
)
def test_a_wedge_that_is_stated_in_part_never_gives_straight_rays(cpu, name, value, key):
    write_mfmc(cpu, BELOW_M)
    change(cpu.folder / "in.mfmc", name, None)
    if value:
        owner, attribute = name.split("/")
        state(cpu, owner, **{attribute: value})
    message = refusal(cpu, source("in.mfmc"))
    assert "tells of a wedge" in message and f"Give acquisition.wedge its {key};" in message
    allowed = [source("in.mfmc", allow_wedge=True), *imaging(around(0.001, 0.02))]
    assert f"acquisition.wedge.{key}" in cpu.run(allowed, status=2).stderr
    given = {"wedge": {key: {"sound_speed_m_per_s": REXOLITE, "bottom_m": 0.01}[key]}}
    assert_focused(image(cpu, "in.mfmc", BELOW_M, acquisition=given), N * N, BELOW_M)


@pytest.mark.parametrize(
    ("speeds", "point_m", "normal"),
    [
        ([0, 0], [0, 0, 0], [0, 0, 0]),
        ([np.nan] * 2, [np.nan] * 3, [np.nan] * 3),
        ([0, WATER], [0, 0, 0], [0, 0, 1]),
    ],
)
def test_fields_that_are_left_blank_or_a_wedge_of_no_height_are_contact(
    cpu, speeds, point_m, normal
):
    test_mfmc.write(cpu, FULL[:N])
    state(cpu, "scan", WEDGE_VELOCITY=speeds)
    state(cpu, "array 0", WEDGE_SURFACE_POINT=point_m, WEDGE_SURFACE_NORMAL=normal)
    assert "wedge" not in info(cpu, "in.mfmc")["acquisition"]
    assert_focused(image(cpu, "in.mfmc"), N)
