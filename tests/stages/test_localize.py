"""localize, on images whose bubbles are at known places."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.bubbles import ACQUISITION, WAVELENGTH_M, Field, chain
from tests.support import stage


def localize(runner, field, images, *words, **keys):
    stages = chain(field.source(runner, images), len(images), localize=keys)
    return runner.output(stages[:3], *words)


def lattice(field, spacing, n_frames, jitter=0.5):
    """Bubbles that keep spacing - 2 jitter apart."""
    knots = [np.arange(axis[0] + 2, axis[-1] - 1.9, spacing) for axis in field.axes]
    points = np.stack(np.meshgrid(*knots), axis=-1).reshape(-1, len(knots))
    return points + np.random.default_rng(0).uniform(-jitter, jitter, (n_frames, *points.shape))


@pytest.mark.parametrize(
    ("sizes", "steps"),
    [((31, 23), 0.5), ((33, 20), (1, 0.5)), ((20, 16), 0.125), ((23, 9), 0.3), ((13, 9, 11), 0.5)],
    ids=str,
)
def test_bubbles_are_placed_within_their_pixels(sono, sizes, steps):
    field = Field(sizes, steps)
    truth = lattice(field, 4, 9)
    amplitudes = np.random.default_rng(1).uniform(1, 2, truth.shape[:2])
    rows = localize(sono, field, field.images(truth, amplitudes))["data"]
    assert rows.dtype.names == ("sequence", "x_m", "y_m", "z_m", "amplitude")
    bubbles, errors = field.match(rows, truth)
    assert len(rows) == len(set(zip(rows["sequence"], bubbles, strict=True))) == amplitudes.size
    assert np.sqrt(np.mean(errors**2)) < 0.06
    assert rows["amplitude"] == approx(amplitudes[rows["sequence"], bubbles], rel=0.3)
    assert (np.diff(rows["sequence"].astype(int)) >= 0).all()


@pytest.mark.parametrize("sizes", [(40, 24), (30, 30, 20)], ids=str)
@pytest.mark.parametrize("steps", [0.5, 0.8])
def test_wide_echoes_that_lie_aslant(sono, sizes, steps):
    """As to the side of a phased array. They are Gaussian, and have no noise."""
    field, rng = Field(sizes, steps), np.random.default_rng(0)
    truth = [axis.mean() for axis in field.axes] + rng.uniform(-3, 3, (8, 1, len(sizes)))
    pixels = np.stack(np.meshgrid(*field.axes[::-1], indexing="ij")[::-1], axis=-1)
    images = []
    for bubble in truth[:, 0]:
        towards = np.append(rng.uniform(-0.4, 0.4, len(sizes) - 1), 1)
        along = (pixels - bubble) @ towards / np.linalg.norm(towards)
        images.append(np.exp(-3 * along**2 - ((pixels - bubble) ** 2).sum(axis=-1) / 9))
    rows = localize(sono, field, np.complex64(images))["data"]
    assert field.positions(rows) == approx(truth[:, 0], abs=0.04)
    assert rows["amplitude"] == approx(1, abs=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_verify_holds_it_to_its_reference(sono, seed):
    """Bubbles that overlap and have side lobes, on grids and at levels drawn at random."""
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(7, 12, 3) if seed % 3 == 0 else rng.uniform(10, 45, 2)
    field = Field(sizes, rng.uniform(0.15 if len(sizes) == 2 else 0.3, 0.7, len(sizes)))
    low, high = np.array([axis[[0, -1]] for axis in field.axes]).T
    truth = rng.uniform(low, high, (rng.integers(3, 24), 12, len(sizes)))
    images = field.images(truth, rng.uniform(0.4, 1, 12), -13 - 6 * seed, has_lobes=True)
    stages = chain(field.source(sono, images), len(images))
    result = json.loads(sono("verify", sono.config(stages), "--json").stdout)
    (row,) = [row for row in result["edges"] if row["stage"] == "bubbles"]
    assert row["verdict"] == "ok" and row["n_values"] > 5 * len(images)


def test_the_threshold_falls_where_most_bubbles_are_weak(sono):
    field = Field((64, 64))
    truth = lattice(field, 6, 12)
    rows = localize(sono, field, field.images(truth, noise_db=-11))["data"]
    errors = field.match(rows, truth)[1]
    assert (errors < 0.5).sum() > 0.55 * truth[..., 0].size
    assert (errors > 1).mean() < 0.1


def test_the_threshold_follows_the_noise_with_depth(sono):
    field = Field((48, 64))
    truth = lattice(field, 6, 20)

    def gain_db(z):
        return 0.35 * (z - 20) + 8 * (z > 55)

    images = field.images(truth, 10 ** (gain_db(truth[..., 1]) / 20), gain_db(field.axes[1]) - 20)
    rows = localize(sono, field, images)["data"]
    errors = field.match(rows, truth)[1]
    assert (errors < 0.5).sum() >= 0.99 * truth[..., 0].size
    assert (errors >= 0.5).sum() <= 10


def test_deep_bubbles_are_found_without_gain(sono):
    field = Field((16, 200))
    truth = lattice(field, 12, 4)
    images = field.images(truth, 10 ** (-0.2 * (truth[..., 1] - 20) / 20), noise_db=-65)
    rows = localize(sono, field, images)["data"]
    assert len(rows) == truth[..., 0].size and field.match(rows, truth)[1].max() < 0.2


def test_a_vessel_full_of_bubbles_is_not_taken_for_noise(sono):
    field = Field()
    truth = np.tile([[x, 32.1] for x in np.arange(1.6, 31, 2.05)], (4, 1, 1))
    rows = localize(sono, field, field.images(truth))["data"]
    assert len(rows) == truth[..., 0].size


@pytest.mark.parametrize("noise_db", [-30, -200])
def test_side_lobes_are_not_bubbles_but_weak_bubbles_are(sono, noise_db):
    field = Field((40, 16), 0.25)
    # The last is off the grid, and only its side lobes show.
    truth = lattice(field, 1, 30)[:, :1] * 0.5 + [[8, 13], [28, 13], [20, 18], [-1.4, 22]]
    images = field.images(truth, [3, 0.6, 1, 1], noise_db, has_lobes=True)
    rows = localize(sono, field, images)["data"]
    bubbles, errors = field.match(rows, truth)
    assert errors.max() < 0.25
    assert np.bincount(bubbles).tolist() == [30, 30, 30]


@pytest.mark.parametrize("sizes", [(64, 64), (16, 16, 16)], ids=str)
def test_noise_and_blank_images_give_next_to_nothing(sono, sizes):
    field = Field(sizes)
    noise = field.images(np.full((40, 1, len(sizes)), np.nan))
    noise[..., : noise.shape[-1] * 2 // 3] = 0  # where no wave went
    assert len(localize(sono, field, noise)["data"]) <= 6
    assert len(localize(sono, field, 0 * noise)["data"]) == 0


def test_an_image_with_too_many_bubbles_is_counted_and_left_out(sono):
    field = Field()
    truth = lattice(field, 4, 6)
    truth[[0, 1, 3, 4, 5], 10:] = np.nan
    out = localize(sono, field, field.images(truth), "--report", "report.json", max_bubbles=12)
    assert np.bincount(out["data"]["sequence"].astype(int)).tolist() == [10, 10, 0, 10, 10, 10]
    assert out["n_overflowed"].tolist() == [truth.shape[1]]


def test_a_sector_and_single_envelopes(sono):
    r, angle = np.linspace(30, 50, 41), np.linspace(-0.3, 0.3, 49)
    x, z = np.outer(r, np.sin(angle)), np.outer(r, np.cos(angle)) - 5
    truth = np.array([[-7.3, 33.2], [5.1, 39.9]])
    images = [np.exp(-2 * (x - a) ** 2 - 3 * (z - b) ** 2) + 1e-3 for a, b in truth]
    grid = {
        "r_m": [30 * WAVELENGTH_M, 50 * WAVELENGTH_M, 41],
        "angle_rad": [-0.3, 0.3, 49],
        "apex_m": [0, 0, -5 * WAVELENGTH_M],
    }
    source = Field().source(sono, np.float32(images), grid=grid)
    rows = sono.output([source, stage("bubbles", "localize")])["data"]
    assert rows["sequence"].tolist() == [0, 1]
    assert Field().positions(rows) == approx(truth, abs=0.02)


def test_what_it_cannot_work_on_is_refused(cpu):
    field = Field()
    images = field.images(lattice(field, 8, 2))
    unknown = {key: value for key, value in ACQUISITION.items() if key != "center_frequency_hz"}
    bubbles = stage("bubbles", "localize")
    for stages, words in [
        ([field.source(cpu, images, acquisition=unknown), bubbles], "center_frequency_hz"),
        ([field.source(cpu, images), stage("db", "log_compress"), bubbles], "complex IQ"),
        ([field.source(cpu, images), stage("tracks", "track")], "the table that localize gives"),
        ([field.source(cpu, images), stage("map", "density")], "track or localize"),
        (
            [field.source(cpu, images), bubbles, stage("m", "density", quantity="speed")],
            "put track",
        ),
    ]:
        assert words in cpu.run(stages, status=2).stderr
