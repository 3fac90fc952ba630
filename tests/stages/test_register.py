"""register, on speckle that has moved by known amounts."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.physics import error_db, noise
from tests.stages.moving import WAVELENGTH, Speckle, grid_of, images
from tests.support import stage

REGISTER = stage("still", "register")
PLANE = grid_of((0.5, 0.25), (67, 90))


def steps_of(grid):
    return np.array([(last - first) / (count - 1) for first, last, count in grid.values()])


def wandering(grid, n_frames, most_pixels, seed=0):
    shifts = np.random.default_rng(seed).uniform(-1, 1, (n_frames, len(grid)))
    shifts[0] = 0
    return shifts * most_pixels * steps_of(grid)


def found(saved, grid):
    return saved["shift_m"] if len(grid) == 3 else saved["shift_m"][:, ::2]


def inside(frames, margin):
    return frames[(slice(None), *[slice(margin, -margin)] * (frames.ndim - 1))]


def verified(runner):
    edges = json.loads(runner("verify", "graph.json", "--json").stdout)["edges"]
    return {edge["verdict"] for edge in edges if edge["stage"] == "still"} == {"ok"}


@pytest.mark.parametrize(
    ("grid", "most_pixels", "scale", "most_db"),
    [
        (PLANE, 9, 1, -45),
        (grid_of((1, 0.5), (141, 53)), 6, 1e15, -30),
        (grid_of((-0.3, 0.4), (50, 61)), 3, 1e-15, -45),
        (grid_of((0.6, 0.7, 0.3), (29, 23, 33)), 3, 1, -40),
    ],
)
def test_complex_images_come_back_with_their_phase(sono, grid, most_pixels, scale, most_db):
    shifts = wandering(grid, 7, most_pixels)
    frames = scale * Speckle(len(grid)).moved(grid, shifts)
    saved = sono.output([images(sono, frames, grid), REGISTER])
    assert abs((found(saved, grid) - shifts) / steps_of(grid)).max() < 0.01
    got = inside(saved["data"], most_pixels + 5)
    assert error_db(got, inside(frames[[0] * 7], most_pixels + 5)) < most_db
    assert error_db(saved["data"], frames[[0] * 7]) < -20
    assert verified(sono)


@pytest.mark.parametrize("last", ["envelope", "log_compress"])
def test_real_images_stay_in_their_range(sono, last):
    grid = grid_of((0.3, 0.15), (80, 110))
    shifts = wandering(grid, 5, 6)
    frames = Speckle().moved(grid, shifts)
    stages = [images(sono, frames, grid), stage("real", last), REGISTER]
    saved = sono.output(stages)
    assert abs((found(saved, grid) - shifts) / steps_of(grid)).max() < 0.03
    assert error_db(saved["data"], saved["data"][[0] * 5]) < -20
    if last == "envelope":
        assert saved["data"].min() >= 0
    else:
        assert saved["data"].min() >= -60 and saved["data"].max() <= 0
        assert saved["level"] == approx(abs(frames).max(axis=(1, 2)), rel=1e-5)
    assert verified(sono)


def test_a_smooth_image_on_a_bright_background(sono):
    z, x = np.mgrid[:60, :75]
    shifts = wandering(PLANE, 6, 7) / steps_of(PLANE)
    spots = [(20, 25, 4), (50, 30, 6), (35, 40, 3)]
    frames = np.array(
        [
            5
            + sum(
                np.exp(-((x - a - dx) ** 2 + (z - b - dz) ** 2) / (2 * w * w)) for a, b, w in spots
            )
            for dx, dz in shifts
        ]
    )
    grid = grid_of((0.5, 0.25), (75, 60))
    saved = sono.output([images(sono, frames, grid), REGISTER])
    assert found(saved, grid) / steps_of(grid) == approx(shifts, abs=0.02)


def test_noise_and_a_change_of_gain_cost_little(sono):
    shifts = wandering(PLANE, 6, 5)
    frames = Speckle().moved(PLANE, shifts) * np.linspace(1, 3, 6)[:, None, None]
    frames += 0.3 / np.sqrt(2) * noise(*frames.shape)
    saved = sono.output([images(sono, frames, PLANE), REGISTER])
    assert abs((found(saved, PLANE) - shifts) / steps_of(PLANE)).max() < 0.1


@pytest.mark.parametrize(("reference", "kept"), [("first_frame", [0, 0]), ("ensemble", [3, 9])])
def test_each_frame_of_an_ensemble_is_moved(sono, reference, kept):
    shifts = np.outer(np.arange(12), [0.13, -0.07]) * WAVELENGTH
    frames = Speckle().moved(PLANE, shifts)
    ensemble = stage("all", "ensemble", n_frames=6)
    stages = [images(sono, frames, PLANE), ensemble, REGISTER | {"reference": reference}]
    got = sono.output(stages)["data"].reshape(frames.shape)
    assert error_db(inside(got, 9), inside(frames[np.repeat(kept, 6)], 9)) < -45
    assert verified(sono)
    later = sono.output([*stages, stage("power", "power_doppler")])
    assert found(later, PLANE) == approx(shifts[[5, 11]] - shifts[kept], abs=1e-3 * WAVELENGTH)


def test_blank_frames_are_passed_and_are_no_reference(sono):
    shifts = wandering(PLANE, 3, 4)
    frames = Speckle().moved(PLANE, shifts)
    frames = np.array([0 * frames[0], *frames[:2], 0 * frames[0], frames[2]])
    saved = sono.output([images(sono, frames, PLANE), REGISTER])
    assert not saved["data"][[0, 3]].any() and not saved["shift_m"][[0, 3]].any()
    assert found(saved, PLANE)[[1, 2, 4]] == approx(shifts, abs=1e-3 * WAVELENGTH)


@pytest.mark.parametrize("counts", [(1, 1), (1, 70), (2, 3), (70, 1)])
def test_narrow_images(sono, counts):
    grid = grid_of((0.5, 0.25), counts)
    shifts = np.outer([0, 1], np.array(counts) == 70) * 0.3 * WAVELENGTH
    frames = Speckle().moved(grid, shifts)
    saved = sono.output([images(sono, frames, grid), REGISTER])
    assert found(saved, grid) == approx(shifts, abs=0.01 * WAVELENGTH)
    assert error_db(saved["data"], frames[[0, 0]]) < -20


@pytest.mark.parametrize(
    ("grid", "keys", "words"),
    [
        (grid_of((1, 1), (9, 8)), {"reference": "ensemble"}, "after ensemble"),
        ({"angle_rad": [-0.3, 0.3, 9], "r_m": [0.01, 0.02, 8]}, {}, "Cartesian"),
    ],
)
def test_bad_input(cpu, grid, keys, words):
    assert words in cpu.run([images(cpu, noise(2, 8, 9), grid), REGISTER | keys], status=2).stderr
