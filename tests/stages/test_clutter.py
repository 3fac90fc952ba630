"""The high-pass filter, the automatic count and long ensembles, on images of known content."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.physics import noise
from tests.stages.moving import RATE, images
from tests.support import stage

POWER = stage("power", "power_doppler")


def filtering(runner, x, rate=RATE, **keys):
    """x is [frame][pixel]."""
    grid = {"x_m": [0, 0.01, x.shape[1]], "z_m": [0.01, 0.01, 1]}
    return [
        images(runner, x[:, None], grid, frame_rate_hz=rate),
        stage("all", "ensemble", n_frames=len(x)),
        stage("blood", "clutter_filter", **keys),
    ]


def decibels(power):
    return 10 * np.log10(power)


def power_of(x):
    return np.mean(abs(x) ** 2, axis=0)


@pytest.mark.parametrize(
    ("n_frames", "cutoff_hz", "stop_db"), [(32, 80, -40), (97, 150, -80), (200, None, -80)]
)
def test_a_highpass_filter_has_its_cutoff(sono, n_frames, cutoff_hz, stop_db):
    shares = np.linspace(-3, 3, 121)
    cycles = shares * (cutoff_hz or RATE / 20) / RATE
    tones = np.exp(2j * np.pi * np.outer(np.arange(n_frames), cycles))
    keys = {"cutoff_hz": cutoff_hz} if cutoff_hz else {}
    stages = [*filtering(sono, tones, method="highpass", **keys), POWER]
    gain_db = decibels(sono.output(stages)["data"].ravel() + 1e-30)
    assert gain_db[60] < -110
    assert gain_db[abs(shares) < 0.3].max() < stop_db
    assert gain_db[abs(shares) > 1.4].min() > -1.2
    stopped = shares[gain_db < -3]
    assert (-stopped.min(), stopped.max()) == approx((1, 1), abs=0.11)
    assert json.loads(sono("verify", "graph.json", "--json").stdout)["ok"]


def scene(seed, n_frames, sway_rad, noise_db, n_pixels=1500):
    """Swaying tissue, and blood 60 dB under it in every third run of pixels. Returns both."""
    random = np.random.default_rng(seed)
    time = np.arange(n_frames)[:, None] / n_frames
    phase = sway_rad * np.sin(2 * np.pi * time) * np.linspace(0, 1, n_pixels)
    tissue = noise(n_pixels, seed=seed).astype(complex) * np.exp(1j * phase)
    centres = (random.uniform(0.12, 0.3, n_pixels // 50) * random.choice([-1, 1])).repeat(50)
    spectra = np.exp(-(((np.fft.fftfreq(n_frames)[:, None] - centres) / 0.04) ** 2))
    blood = np.fft.ifft(noise(n_frames, n_pixels, seed=seed + 1) * spectra, axis=0)
    blood *= 1e-3 * tissue.std() / blood.std() * (np.arange(n_pixels) // 50 % 3 == 0)
    return tissue, blood + 10 ** (noise_db / 20) * noise(n_frames, n_pixels, seed=seed + 2)


@pytest.mark.parametrize(
    ("n_frames", "sway_rad", "noise_db"),
    [(24, 0.1, -75), (50, 0, -200), (64, 1, -90), (128, 3, -70), (200, 12, -80)],
)
def test_auto_removes_the_tissue_and_leaves_the_blood(sono, n_frames, sway_rad, noise_db):
    tissue, rest = scene(n_frames, n_frames, sway_rad, noise_db)
    saved = sono.output([*filtering(sono, tissue + rest, n_removed="auto"), POWER])
    got, want = saved["data"].ravel(), power_of(rest)
    vessels = np.arange(len(got)) // 50 % 3 == 0
    assert decibels(got[vessels].mean() / want[vessels].mean()) == approx(0, abs=1)
    assert got[~vessels].mean() < 1.3 * want[~vessels].mean() + 0.02 * want[vessels].mean()
    tissue_values, rest_values = (np.linalg.svd(x, compute_uv=False) for x in (tissue, rest))
    assert saved["n_removed"] == approx([np.sum(tissue_values > rest_values[0])], abs=1)
    if n_frames < 100:
        assert json.loads(sono("verify", "graph.json", "--json").stdout)["ok"]


@pytest.mark.parametrize(
    ("n_frames", "first_db", "fall_db"), [(50, -25, 2.2), (64, -30, 2), (200, -30, 1), (80, 0, 2.5)]
)
def test_auto_removes_the_gentle_tail_of_tissue_that_deforms(sono, n_frames, first_db, fall_db):
    """Each term of a cosine series in time has its own speckle, and is a little weaker."""
    rest = scene(2, n_frames, 0, -75)[1]
    levels_db = np.r_[0, np.arange(first_db - fall_db, -58, -fall_db)]
    courses = np.cos(np.pi * np.outer(np.arange(0.5, n_frames), range(len(levels_db))) / n_frames)
    tissue = courses * 10 ** (levels_db / 20) @ noise(len(levels_db), 1500, seed=9)
    got = sono.output([*filtering(sono, tissue + rest, n_removed="auto"), POWER])["data"].ravel()
    between_vessels = np.arange(len(got)) // 50 % 3 != 0
    assert decibels(got[between_vessels].mean() / power_of(rest)[between_vessels].mean()) < 1
    assert decibels(got.mean() / power_of(rest).mean()) > -6


@pytest.mark.parametrize("tissue_db", [-200, 20, 40])
@pytest.mark.parametrize(("n_frames", "cycles"), [(6, 0.2), (8, -0.15), (12, 0.1), (20, -0.3)])
def test_auto_keeps_a_vessel_in_a_short_ensemble(sono, n_frames, cycles, tissue_db):
    """Its flow is nearly uniform, so its few components fall as steeply as tissue's."""
    time = np.arange(n_frames)[:, None]
    blood = np.exp(2j * np.pi * cycles * time * np.linspace(0.9, 1.1, 200)) * noise(200, seed=1)
    x = 10 ** (tissue_db / 20) * noise(1500, seed=2) + 0.003 * noise(n_frames, 1500, seed=3)
    x[:, :200] += blood
    kept = sono.output(filtering(sono, x, n_removed="auto"))["data"].reshape(x.shape)[:, :200]
    assert np.angle(np.vdot(kept[:-1], kept[1:])) / (2 * np.pi) == approx(cycles, abs=0.025)
    assert decibels(power_of(kept).mean() / power_of(blood).mean()) == approx(0, abs=1)


def test_auto_removes_tissue_that_drifts_and_fills_part_of_the_image(sono):
    tissue, rest = scene(4, 64, 0, -80)
    tissue = tissue * np.exp(0.5j * np.arange(64))[:, None] * (np.arange(1500) < 800)
    power = sono.output([*filtering(sono, tissue + rest, n_removed="auto"), POWER])["data"]
    assert decibels(power.mean() / power_of(rest).mean()) == approx(0, abs=1)


def test_auto_keeps_slow_blood_that_fills_the_image(sono):
    tissue = scene(1, 128, 0.5, -200)[0]
    band = abs(np.fft.fftfreq(128))[:, None] < 0.15
    blood = 1e-3 * np.fft.ifft(band * np.fft.fft(noise(128, 1500, seed=3), axis=0), axis=0)
    x = tissue + blood + 1e-5 * noise(128, 1500, seed=4)
    power = sono.output([*filtering(sono, x, n_removed="auto"), POWER])["data"]
    assert decibels(power.mean() / power_of(blood).mean()) == approx(0, abs=1.2)


def test_auto_keeps_steady_flow_that_is_one_component(sono):
    tissue, floor = scene(1, 64, 0.5, -200)[0], 1e-5 * noise(64, 1500)
    flow = 1e-3 * np.exp(1.3j * np.arange(64))[:, None] * noise(1500, seed=7)
    power = sono.output([*filtering(sono, tissue + flow + floor, n_removed="auto"), POWER])["data"]
    assert decibels(power.mean() / power_of(flow).mean()) == approx(0, abs=1)


@pytest.mark.parametrize(("tissue", "floor", "count"), [(0, 0.02, 0), (0, 1e-6, 0), (10, 0.02, 1)])
def test_auto_keeps_slow_bubbles(sono, tissue, floor, count):
    axis, random = 0.5 * np.arange(50), np.random.default_rng(0)
    places = random.uniform(0, 15, (4, 1, 1)) + 0.05 * np.arange(200)[:, None]
    along = np.exp(-((axis - places) ** 2) / 0.8).sum(axis=0)
    bubbles = (along[:, None] * np.exp(-((axis[:, None] - 12) ** 2) / 0.5)).reshape(200, -1)
    x = bubbles + tissue * noise(2500, seed=2) + floor * noise(200, 2500)
    assert sono.output([*filtering(sono, x, n_removed="auto"), POWER])["n_removed"] == [count]


@pytest.mark.parametrize("sway_rad", [0.1, 12])
def test_auto_removes_tissue_that_a_few_bright_reflectors_dominate(sono, sway_rad):
    tissue, rest = scene(5, 128, sway_rad, -70)
    gains = 10 ** (np.random.default_rng(0).normal(0, 10, 1500) / 20)
    saved = sono.output([*filtering(sono, gains * tissue + rest, n_removed="auto"), POWER])
    assert decibels(saved["data"].mean() / power_of(rest).mean()) == approx(0, abs=1)


@pytest.mark.parametrize("scale", [1, 0])
def test_auto_removes_nothing_where_there_is_no_tissue(sono, scale):
    x = scale * noise(40, 900)
    saved = sono.output(filtering(sono, x, n_removed="auto"))
    assert saved["n_removed"] == [0] and np.array_equal(saved["data"].reshape(x.shape), x)


@pytest.mark.parametrize(
    ("n_frames", "n_removed", "sway_rad", "noise_db"),
    [
        (401, 40, 3, -70),
        (401, 41, 30, -70),
        (401, 80, 3, -90),
        (384, 1, 0, -80),
        (520, 110, 30, -80),
    ],
)
def test_the_truncated_solver_gives_the_power_of_float64(
    gpu, n_frames, n_removed, sway_rad, noise_db
):
    x = sum(scene(3, n_frames, sway_rad, noise_db)).astype(np.complex64)
    weak = np.linalg.svd(x.astype(complex), full_matrices=False)[0][:, n_removed:]
    want = np.sum(abs(weak.conj().T @ x) ** 2, axis=0) / len(x)
    for solver, most_db in (("auto", 0.3), ("full", 0.05)):
        stages = [*filtering(gpu, x, n_removed=n_removed, solver=solver), POWER]
        assert abs(decibels(gpu.output(stages)["data"].ravel() / want)).max() < most_db
        assert ("truncated" in gpu("check", "graph.json").stdout) == (solver == "auto")


@pytest.mark.parametrize("scale", [1, 0])
def test_the_truncated_solver_takes_an_ensemble_of_low_rank(gpu, scale):
    x = scale * scene(3, 401, 3, 0)[0]
    assert gpu.output([*filtering(gpu, x, n_removed=40), POWER])["data"].max() <= 1e-10 * scale


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"n_removed": 1.5}, "whole number"),
        ({"n_removed": "auto", "method": "polynomial"}, 'needs the method "svd"'),
        ({"cutoff_hz": 50}, '"method": "highpass"'),
        ({"method": "highpass", "cutoff_hz": RATE / 2}, "half the frame rate"),
        ({"method": "highpass", "cutoff_hz": 50, "rate": None}, "acquisition.frame_rate_hz"),
    ],
)
def test_bad_keys(cpu, keys, words):
    assert words in cpu.run(filtering(cpu, noise(8, 20), **keys), status=2).stderr
