"""track and density, on bubbles that move along known paths."""

import os
import subprocess

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linear_sum_assignment

from tests.bubbles import FRAME_RATE_HZ, WAVELENGTH_M, Field, chain, lines, renumbered
from tests.support import stage

FIELD = Field((40, 24))


def track(runner, truth, n_frames, field=FIELD, **keys):
    source = field.source(runner, field.images(truth))
    return runner.output(chain(source, n_frames, **keys), "--report", "report.json")["data"]


def spans(rows):
    """The first and last frame of each track."""
    frames = [rows["sequence"][rows["track"] == number] for number in np.unique(rows["track"])]
    return sorted((int(each.min()), int(each.max())) for each in frames)


@pytest.mark.parametrize(("n_frames", "stride"), [(60, 60), (10, 10), (3, 3), (20, 8)])
def test_each_bubble_is_one_track_across_ensembles(sono, n_frames, stride):
    moves = np.array([[0.6, 0], [-0.3, 0.05], [0.08, -0.04], [0, 0.1]])
    truth = lines([[2, 22], [30, 25], [10, 41], [35, 30]], moves, 60)
    rows = track(sono, truth, n_frames, stride=stride)
    assert rows.dtype.names[5:] == ("track", "vx_m_per_s", "vy_m_per_s", "vz_m_per_s")
    bubbles, errors = FIELD.match(rows, truth)
    assert len(rows) == 240 and errors.max() < 0.15
    assert len(set(zip(bubbles, rows["track"], strict=True))) == len(set(rows["track"])) == 4
    misses = np.linalg.norm(FIELD.velocities(rows) - moves[bubbles], axis=1)
    assert np.median(misses / np.linalg.norm(moves[bubbles], axis=1)) < 0.02


def test_a_volume(sono):
    field, moves = Field((12, 12, 12)), np.array([[0.2, 0.3, -0.1], [-0.2, 0.1, 0.05]])
    truth = lines([[2, 2, 29], [10, 7, 22]], moves, 24)
    source = field.source(sono, field.images(truth))
    stages = [
        *chain(source, 8),
        stage("t", "save", path="t.h5"),
        stage("m", "density", input="tracks"),
    ]
    out = sono.output(stages)
    rows = sono.saved("t.h5")["data"]
    assert spans(rows) == [(0, 23)] * 2
    assert field.velocities(rows) == approx(moves[field.match(rows, truth)[0]], abs=0.02)
    assert out["data"].shape == (3, 121, 121, 121)
    z, y, x = np.nonzero(out["data"][-1])
    voxels = np.c_[out["x_m"][x], out["y_m"][y], out["z_m"][z]] / WAVELENGTH_M
    assert np.linalg.norm(voxels[:, None] - truth.reshape(-1, 3), axis=2).min(axis=1).max() < 0.2


def test_short_gaps_are_closed_and_short_tracks_left_out(cpu):
    truth = lines([[2, 24], [2, 30], [2, 36], [20, 40]], [0.8, 0], 40)
    truth[[9, 10, 25], 0] = np.nan  # the first gap spans two ensembles
    truth[20:24, 1] = np.nan
    truth[:18, 2] = truth[22:, 2] = truth[:5, 3] = truth[6:, 3] = np.nan
    assert spans(track(cpu, truth, 10)) == [(0, 19), (0, 39), (24, 39)]


def test_bubbles_that_cross_keep_their_tracks(cpu):
    truth = lines([[5, 22], [29, 22]], [[0.8, 0.6], [-0.8, 0.6]], 30)
    rows = track(cpu, truth, 10)
    bubbles = FIELD.match(rows, truth)[0]
    is_apart = abs(rows["sequence"].astype(int) - 15) > 1
    assert len(set(zip(bubbles[is_apart], rows["track"][is_apart], strict=True))) == 2


def test_links_are_the_best_assignment(cpu):
    """With no earlier frame to predict from, a link's gain falls with its squared length."""
    field, rng, reach = Field((60, 60)), np.random.default_rng(3), 6
    knots = np.stack(np.meshgrid(np.arange(3, 58, 5), np.arange(23, 78, 5)), -1).reshape(-1, 2)
    truth = knots + rng.uniform(-1.3, 1.3, (2, *knots.shape))
    truth[1] += 2.5 * (truth[1] < [55, 75])
    truth[rng.uniform(size=truth.shape[:2]) < 0.3] = np.nan
    keys = {"min_length": 2, "max_speed_m_per_s": reach * WAVELENGTH_M * FRAME_RATE_HZ}
    stages = chain(field.source(cpu, field.images(truth)), 2, track=keys)
    cpu.output(
        [
            *stages,
            stage("b", "save", input="bubbles", path="b.h5"),
            stages[-1] | {"name": "t", "input": "bubbles"},
        ]
    )
    bubbles, rows = cpu.saved("b.h5")["data"], cpu.saved("out.h5")["data"]

    def gain(steps):
        shares = (steps**2).sum(axis=-1) / reach**2
        return np.where(shares < 1, 2 + 4.5 * (1 - shares), 0)

    before, after = (field.positions(bubbles[bubbles["sequence"] == k]) for k in (0, 1))
    gains = gain(after - before[:, None])
    best = gains[linear_sum_assignment(gains, maximize=True)].sum()
    assert len(set(gains.argmax(axis=1))) < 0.9 * len(gains)  # so nearest neighbours would clash
    assert gain(np.diff(field.positions(rows), axis=0)[::2]).sum() == approx(best, rel=1e-5)


SLOW = lines([[5, 30]], [0.02, 0], 40)


def test_a_lost_frame_breaks_tracks_and_is_reported(cpu):
    """The ensembles are so short that the gap could otherwise be closed."""
    source = renumbered(
        cpu, FIELD.source(cpu, FIELD.images(SLOW[:39])), np.delete(np.arange(40), 20)
    )
    stages = [*chain(source, 2), stage("out", "save", path="out.h5")]
    assert "frames 20 to 21 did not reach it" in cpu.run(stages, "--report", "report.json").stderr
    assert spans(cpu.saved("out.h5")["data"]) == [(0, 19), (22, 39)]
    assert cpu.report()["tracks"]["breaks"] == cpu.report()["ensemble"]["ensembles_dropped"] == 1


def test_a_pause_breaks_tracks_in_a_file_of_bubbles_too(cpu):
    timestamps_s = np.arange(40) / FRAME_RATE_HZ + 0.5 * (np.arange(40) >= 20)
    source = renumbered(cpu, FIELD.source(cpu, FIELD.images(SLOW)), timestamps_s=timestamps_s)
    stages = chain(source, 10)
    rows = cpu.output(
        [*stages[:3], stage("b", "save", path="b.h5"), stages[3] | {"input": "bubbles"}]
    )["data"]
    assert spans(rows) == [(0, 19), (20, 39)]
    again = cpu.output([stage("bubbles", "replay", path="b.h5"), stages[3]])["data"]
    assert again.tolist() == rows.tolist()


def test_an_empty_ensemble_breaks_tracks_and_is_reported(cpu):
    truth = SLOW.copy()
    truth[20:22] = np.nan
    assert spans(track(cpu, truth, 2, localize={"threshold_db": 15})) == [(0, 19), (22, 39)]
    assert cpu.report()["tracks"]["empty_tables"] == 1


def test_a_crowded_image_breaks_tracks_and_is_reported(cpu):
    truth = lines([[5 + 4 * i, 30] for i in range(6)], [0.02, 0], 40)
    truth[np.arange(40) != 14, 1:] = np.nan
    assert spans(track(cpu, truth, 10, localize={"max_bubbles": 4})) == [(0, 13), (15, 39)]
    assert cpu.report()["bubbles"]["overflowed"] == 6


def test_a_track_has_a_longest_length(cpu):
    field = Field((8, 8))
    truth = lines([[4, 24]], [0.001, 0], 600)
    rows = track(cpu, truth, 50, field, track={"max_length_frames": 200})
    assert spans(rows) == [(0, 199), (200, 299), (300, 399), (400, 499), (500, 599)]


def test_maps_are_histograms_of_the_run_so_far(sono):
    truth = lines([[2, 22], [30, 25], [10, 41]], [[0.6, 0.1], [-0.3, 0.05], [0.08, -0.04]], 40)
    grid = {"x_m": [35 * WAVELENGTH_M, 5 * WAVELENGTH_M, 41]}
    stages = chain(FIELD.source(sono, FIELD.images(truth)), 10)
    for name, keys in [("count", {}), ("speed", {"quantity": "speed"})]:
        stages += [stage(name, "density", input="tracks", grid=grid, **keys)]
        stages += [stage(f"{name}_h5", "save", path=f"{name}.h5")]
    sono.run([*stages, stage("file", "save", input="tracks", path="tracks.h5")])
    rows, count, speed = (sono.saved(f"{name}.h5") for name in ("tracks", "count", "speed"))
    assert np.diff(count["z_m"]) == approx(WAVELENGTH_M / 10)
    edges = [(np.arange(242) / 10 + 19.95), (np.arange(42) * 0.75 + 4.625)]
    for k, n_rows in enumerate(np.cumsum(rows["n_rows"])):
        so_far = rows["data"][:n_rows]
        x, z = FIELD.positions(so_far).T.astype(float)
        want = np.histogram2d(z, x, edges)[0][:, ::-1]
        speeds = np.hypot(so_far["vx_m_per_s"], so_far["vz_m_per_s"])
        sums = np.histogram2d(z, x, edges, weights=speeds)[0][:, ::-1]
        assert want.sum() > 10 and np.array_equal(count["data"][k], want)
        np.testing.assert_allclose(speed["data"][k], sums / np.maximum(want, 1), rtol=1e-5)


def test_an_interpolated_map_counts_each_bubble_once_whatever_its_speed(cpu):
    truth = lines([[2, 24], [12, 36], [28, 36.04]], [[0.9, 0], [0.3, 0], [-0.4, 0]], 40)
    truth[:, 2, 1] += 4
    source = FIELD.source(cpu, FIELD.images(truth, noise_db=-50))
    passed = cpu.output([*chain(source, 10), stage("map", "density", interpolate=True)])["data"][-1]
    for row in (40, 160, 200):
        crossings = passed[row - 2 : row + 3, 140:220].sum(axis=0)
        assert crossings.mean() == approx(1, abs=0.03) and crossings.min() > 0


def test_an_interpolated_map_is_sharper_and_keeps_to_a_bend(cpu):
    turns = np.arange(400) * 0.15 / 6
    truth = [20, 32] + 6 * np.stack([np.cos(turns), np.sin(turns)], axis=-1)[:, None]
    stages = chain(FIELD.source(cpu, FIELD.images(truth, noise_db=-18)), 50)
    errors = []
    for interpolate in (False, True):
        out = cpu.output([*stages, stage("map", "density", interpolate=interpolate)])
        x, z = np.meshgrid(out["x_m"] / WAVELENGTH_M - 20, out["z_m"] / WAVELENGTH_M - 32)
        errors.append(np.sqrt(np.average((np.hypot(x, z) - 6) ** 2, weights=out["data"][-1])))
    assert errors[1] < min(0.8 * errors[0], 0.05)


def test_overlapping_ensembles_count_a_bubble_once(cpu):
    stages = chain(FIELD.source(cpu, FIELD.images(SLOW)), 10, stride=3)[:3]
    assert cpu.output([*stages, stage("map", "density")])["data"][-1].sum() == 40


@pytest.mark.unsanitized
def test_memory_is_flat_over_a_million_frames(cpu):
    field = Field((4, 2))
    truth = lines([[1, 21]], [0.01, 0], 200)
    source = field.source(cpu, field.images(truth, noise_db=-40), loop=True)
    stages = [*chain(source, 200), stage("map", "density"), stage("png", "image", path="map.png")]

    def peak_bytes(n_frames):
        words = [cpu.config(stages), "--frames", n_frames, "--overwrite", "--report", "report.json"]
        process = cpu.spawn("run", *words, stdout=None, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0 and cpu.report()["map"]["frames_out"] == n_frames // 200
        assert cpu.report()["tracks"].get("empty_tables", 0) == cpu.report()["png"]["dropped"] == 0
        return 1024 * usage.ru_maxrss

    assert peak_bytes(1_000_000) < peak_bytes(20_000) + 4e6
