"""sonopipe focus --map finds the speeds of the medium in which echoes were made."""

import functools
import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
import scipy.fft
from pytest import approx

from tests import snell
from tests.physics import Scan, around
from tests.support import ROOT, imaging, recording, stage

SCAN = Scan(n_elements=48, n_samples=640, angles=None)
PHASED = replace(SCAN, n_elements=72, pitch=0.16e-3)
GRID = {"x_m": [-0.007, 0.007, 71], "z_m": [0.003, 0.022, 96]}
BOTTOM_M = 0.011
POINT = (0.001, 0.018)


@functools.cache
def full_matrix(speeds, deepest_m=0.024, is_phased=False):
    """Speckle and one bright point, along Snell's rays. Each scatterer is a spike on a finer clock,
    and the pulse is a filter."""
    scan = PHASED if is_phased else SCAN
    rng, finer, n = np.random.default_rng(3), 8, scan.n_samples
    x, z = rng.uniform([-0.01, 0.002], [0.01, deepest_m], (5000, 2)).T
    strengths = rng.normal(size=len(x))
    x[0], z[0], strengths[0] = *POINT, 15 * (deepest_m > POINT[1])
    offsets = np.subtract.outer(scan.x, x)
    ticks = snell.level(snell.layers(speeds, BOTTOM_M), offsets, z)[0] * scan.fs * finer
    heard = z / np.hypot(offsets, z) ** 1.5
    spikes = np.zeros((scan.n_elements, scan.n_elements, n * finer), np.float32)
    for t, r in zip(*np.tril_indices(scan.n_elements), strict=True):
        at = np.rint(ticks[t] + ticks[r]).astype(int)
        trace = np.bincount(at, strengths * heard[t] * heard[r], n * finer)
        spikes[t, r] = spikes[r, t] = trace[: n * finer]
    f = np.fft.rfftfreq(n, 1 / scan.fs)
    pulse = np.exp(-0.5 * (2 * np.pi * scan.sigma * (f - scan.fc)) ** 2)
    rf = scipy.fft.irfft(scipy.fft.rfft(spikes)[..., : len(f)] * pulse)
    return (rf + 0.1 * rf.std() * rng.normal(size=rf.shape)).astype(np.float32)


def waves(matrix, delays_s):
    """What elements that fire at these times, [transmit][element], would have heard."""
    n = SCAN.n_samples
    turns = np.exp(-2j * np.pi * np.fft.rfftfreq(2 * n, 1 / SCAN.fs) * delays_s[..., None])
    spectra = np.einsum("atf,trf->arf", turns, scipy.fft.rfft(matrix, 2 * n))
    return scipy.fft.irfft(spectra)[..., :n].astype(np.float32)


def source(folder, kind, speeds):
    matrix = full_matrix(speeds, is_phased=True) if kind == "diverging" else full_matrix(speeds)
    if kind == "plane":
        angles = np.linspace(-0.25, 0.25, 9)
        rf = waves(matrix, np.outer(np.sin(angles), SCAN.x) / SCAN.c)
        return replace(SCAN, angles=list(angles)).source(folder, rf)
    if kind == "diverging":
        behind = np.array([[x, 0, -0.012] for x in np.linspace(-0.008, 0.008, 9)])
        far = np.hypot(behind[:, :1] - PHASED.x, 0.012) - np.linalg.norm(behind, axis=1)[:, None]
        transmits = {"type": "point", "source_m": behind.tolist()}
        return PHASED.source(folder, waves(matrix, far / SCAN.c), transmits=transmits)
    return SCAN.source(folder, matrix)


def estimate(runner, first, *words, grid=GRID, status=0, **beamform):
    config = runner.config([first, *imaging(grid, **beamform)])
    flags = ["--map", "map.h5", "--device", runner.device, *words]
    return runner("focus", config, *flags, status=status)


@pytest.mark.parametrize(
    ("kind", "speeds"),
    [
        ("single", (1480, 1540)),
        ("plane", (1480, 1540)),
        ("diverging", (1480, 1540)),
        ("single", (1660, 1600)),
    ],
)
def test_two_layers_in_speckle(sono, kind, speeds):
    estimate(sono, source(sono.folder, kind, speeds))
    saved = sono.saved("map.h5")
    assert saved["data"].shape == (len(saved["z_m"]), len(saved["x_m"]))
    for layer, speed in zip(
        (saved["z_m"] < BOTTOM_M, saved["z_m"] > BOTTOM_M), speeds, strict=True
    ):
        assert saved["data"][layer].mean() == approx(speed, abs=10)
    assert saved["determined"].mean() > 0.5


def test_two_layers_from_a_full_wave_solver(sono):
    """j-Wave's echoes of 7 plane waves, rounded to 8 bits: the default phantom of
    tools/peers/full_wave.py, with 1480 m/s above 9 mm and 1540 m/s below."""
    with np.load(ROOT / "tests/tools/full_wave_echoes.npz") as stored:
        np.save(sono.folder / "rf.npy", stored["rf"])
        first = stage(
            "rf", "replay", path="rf.npy", acquisition=json.loads(str(stored["acquisition"]))
        )
    estimate(sono, first, grid={"z_m": [0.003, 0.0207, 101]})
    saved = sono.saved("map.h5")
    for layer, speed in [(saved["z_m"] < 0.009, 1480), (saved["z_m"] > 0.009, 1540)]:
        assert saved["data"][layer][saved["determined"][layer]].mean() == approx(speed, abs=10)


def test_the_map_that_it_writes_focuses_the_image(sono):
    first = source(sono.folder, "single", (1660, 1600))
    assert "wrote map.h5" in estimate(sono, first).stdout

    def peak(**medium):
        return abs(
            sono.output([first, *imaging(around(*POINT, 0.002, 61), **medium)])["data"]
        ).max()

    mapped = peak(sound_speed_map={"path": "map.h5"})
    assert mapped > 0.97 * peak(layers=snell.layers((1660, 1600), BOTTOM_M))
    assert mapped > 1.5 * peak()


def test_it_says_where_there_are_no_echoes(cpu):
    first = SCAN.source(cpu.folder, full_matrix((1480, 1540), 0.009))
    result = json.loads(estimate(cpu, first, "--json").stdout)
    z_m = np.linspace(*result["sound_speed_map"]["z_m"])
    determined, uncertainty = (np.array(result[k]) for k in ("determined", "uncertainty_m_per_s"))
    assert determined[z_m < 0.006, 2:-2].all()
    assert not determined[z_m > 0.013].any()
    assert uncertainty[-1].min() > 40
    assert np.array_equal(cpu.saved("map.h5")["determined"], determined)


@pytest.mark.parametrize("level", [0, 1])
def test_noise_gives_no_map(cpu, level):
    rf = level * np.random.default_rng(0).normal(size=(48, 48, 640)).astype(np.float32)
    result = estimate(cpu, SCAN.source(cpu.folder, rf), "--json", status=1)
    assert json.loads(result.stdout)["verdict"] == "undetermined"
    assert "determine the speed nowhere" in result.stderr
    assert not (cpu.folder / "map.h5").exists()


def test_a_wall_and_a_notch_give_no_map(cpu):
    """Real echoes of an aluminium block, which has no speckle."""
    cpu("focus", recording("exp_data.mat7.mat"), "--map", "map.h5", status=1)


FOCUSED = {"type": "point", "source_m": [[0, 0, 0.01], [0.001, 0, 0.01]]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"angles": [0]}, "several directions"),
        ({"transmits": FOCUSED}, "add the stage decode"),
        ({"grid": GRID | {"y_m": [-0.001, 0.001, 3]}}, "width in y"),
        ({"layers": snell.layers([1480, 5900], 0.005)}, "layers: a map is estimated"),
        ({"words": ["--range", "1400,1600"]}, "--range: is for a sweep"),
        ({"words": ["--map", "map.nii"]}, "need .h5"),
    ],
)
def test_what_cannot_give_a_map_is_refused(cpu, keys, message):
    keys = dict(keys)
    scan = Scan(8, n_samples=500, angles=keys.pop("angles", [0, 0.1]))
    acquisition = {"transmits": keys.pop("transmits")} if "transmits" in keys else {}
    first = scan.source(cpu.folder, scan.rf(0, 0.01), **acquisition)
    assert message in estimate(cpu, first, *keys.pop("words", []), status=2, **keys).stderr


def test_no_file_is_lost(cpu):
    with h5py.File(cpu.folder / "map.h5", "w") as file:
        file["rf"] = full_matrix((1480, 1540))
    before = (cpu.folder / "map.h5").read_bytes()
    other = source(cpu.folder, "plane", (1480, 1540))
    assert "exists" in estimate(cpu, other, status=2).stderr
    itself = {"name": "rf", "type": "replay", "path": "map.h5", "variable": "rf"}
    estimate(cpu, itself | {"acquisition": SCAN.acquisition()}, "--overwrite", status=2)
    assert (cpu.folder / "map.h5").read_bytes() == before
    estimate(cpu, other, "--overwrite", sound_speed_map={"path": "map.h5"})
    assert "data" in cpu.saved("map.h5")


def test_a_sweep_refuses_a_map(cpu):
    medium = {"values": [1540]}
    config = cpu.config(
        [source(cpu.folder, "plane", (1480, 1540)), *imaging(GRID, sound_speed_map=medium)]
    )
    assert "do not follow one sound speed" in cpu("focus", config, status=2).stderr
