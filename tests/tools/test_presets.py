"""replay --preset, on files that need no further key."""

import json
from functools import cache

import numpy as np
import pytest
import scipy.io
from PIL import Image
from pytest import approx
from scipy.signal import find_peaks

from tests.bubbles import FRAME_RATE_HZ, Field, lines, renumbered
from tests.support import recording

WAVELENGTH_M = 1e-4
VESSELS_M = np.array([-0.125, 0.125]) * WAVELENGTH_M
FLOW_M_PER_S = 0.04


@cache
def two_vessels():
    """By PyMUST's simulator: bubbles go down one vessel and then the other, 26 dB under tissue."""
    pymust = pytest.importorskip("pymust")
    keys = {"fc": 15.4e6, "fs": 61.6e6, "c": 1540.0, "pitch": 1e-4, "width": 8e-5, "bandwidth": 67}

    def echoes(x, z, amplitudes):
        param = pymust.utils.Param()
        param.update(keys | {"Nelements": 32, "radius": np.inf})
        rf = pymust.simus(x[None], z[None], amplitudes[None], np.zeros((1, 32)), param)[0]
        return np.pad(rf, [(0, 400), (0, 0)])[:400]

    rng = np.random.default_rng(0)
    tissue = echoes(*rng.uniform([-2e-3, 1e-3], [2e-3, 4.5e-3], (200, 2)).T, np.full(200, 20.0))
    turns = np.arange(8)
    starts = 2.9e-3 * (turns + rng.uniform(0, 0.4, 8)) / 8
    frames = [
        echoes(VESSELS_M[turns % 2], 1.2e-3 + (starts + FLOW_M_PER_S * t) % 2.9e-3, np.ones(8))
        for t in np.arange(160) / 1000
    ]
    rf = np.stack(frames, axis=-1)
    rf = rf + tissue[..., None] + 0.03 * rf.max() * rng.standard_normal(rf.shape)
    param = keys | {"Nelements": 32, "t0": 0, "PRF": 1000, "TXdelay": np.zeros((1, 32))}
    return {"RF": np.float32(rf), "param": param}


def count_peaks(profile):
    return len(find_peaks(profile, prominence=0.3 * np.ptp(profile))[0])


def test_ulm_parts_two_vessels_that_power_doppler_shows_as_one(sono):
    scipy.io.savemat(sono.folder / "scan.mat", two_vessels())
    for preset, name in [("ulm", "map.png"), ("ulm", "map.h5"), ("power", "power.h5")]:
        sono("replay", "scan.mat", "--preset", preset, "-o", name)
    profiles = {}
    for name in ("map.h5", "power.h5"):
        saved = sono.saved(name)
        is_near, rows = abs(saved["x_m"]) < 2 * WAVELENGTH_M, abs(saved["z_m"] - 2.6e-3) < 1e-3
        profiles[name] = saved["x_m"][is_near], saved["data"][-1][rows].sum(axis=0)[is_near]
    assert count_peaks(profiles["power.h5"][1]) == 1
    x_m, counts = profiles["map.h5"]
    assert count_peaks(counts) == 2
    centres_m = [np.average(x_m[side], weights=counts[side]) for side in (x_m < 0, x_m > 0)]
    assert centres_m == approx(VESSELS_M, abs=0.05 * WAVELENGTH_M)

    picture = np.asarray(Image.open(sono.folder / "map.png").convert("L"), float)
    height, width = picture.shape
    middle = picture[height // 3 : height * 2 // 3, width // 4 : width * 2 // 3]
    assert count_peaks(middle.mean(axis=0)) == 2


def test_ulm_goes_on_from_saved_bubbles_or_tracks(cpu):
    scipy.io.savemat(cpu.folder / "scan.mat", two_vessels())
    stages = json.loads(cpu("replay", "scan.mat", "--preset", "ulm", "--print-config").stdout)
    files = [
        {"name": f"{name}_h5", "type": "save", "input": name, "path": f"{name}.h5"}
        for name in ("bubbles", "tracks", "map")
    ]
    cpu.run(stages["stages"] + files)
    assert np.median(cpu.saved("tracks.h5")["data"]["vz_m_per_s"]) == approx(FLOW_M_PER_S, rel=0.02)
    for name in ("bubbles.h5", "tracks.h5"):
        cpu("replay", name, "--preset", "ulm", "-o", "again.h5", "--overwrite")
        assert np.array_equal(cpu.saved("again.h5")["data"], cpu.saved("map.h5")["data"])


def test_the_rotating_disk(sono):
    """The values are those of the recording's README."""
    for preset in ("power", "color"):
        for extension in ("png", "h5"):
            sono(
                "replay",
                recording("PWI_disk.mat"),
                "--preset",
                preset,
                "-o",
                f"{preset}.{extension}",
            )
    color, power = sono.saved("color.h5"), sono.saved("power.h5")["data"][0]
    x_m, z_m = np.meshgrid(color["x_m"], color["z_m"])
    radii_m = np.hypot(x_m + 0.7e-3, z_m - 22.6e-3)
    assert np.polyfit(x_m[radii_m < 8e-3], color["data"][0][radii_m < 8e-3], 1)[0] == approx(
        -60.4, abs=2
    )
    assert np.median(power[radii_m < 8e-3]) > 20 * np.median(power[radii_m > 12e-3])


@pytest.mark.parametrize(
    ("n_frames", "n_in_block", "preset", "want"),
    [(40, 40, "ulm", 40), (700, 700, "power", 233), (270, 90, "ulm", 90), (270, 90, "color", 45)],
)
def test_ensembles_fit_the_file_and_its_pauses(cpu, n_frames, n_in_block, preset, want):
    field = Field((4, 4))
    source = field.source(cpu, field.images(lines([[2, 22]], [0, 0], n_frames)))
    frames = np.arange(n_frames)
    path = renumbered(cpu, source, timestamps_s=frames / FRAME_RATE_HZ + frames // n_in_block)[
        "path"
    ]
    stages = json.loads(cpu("replay", path, "--preset", preset, "--print-config").stdout)["stages"]
    assert [each["n_frames"] for each in stages if each["type"] == "ensemble"] == [want]
    cpu.run(stages)


def test_keys_and_refusals(cpu):
    scipy.io.savemat(cpu.folder / "scan.mat", two_vessels())
    replay = ("replay", "scan.mat", "--print-config")
    assert cpu(*replay, "--preset", "bmode").stdout == cpu(*replay).stdout
    assert "color" in cpu(*replay, "--preset", "colour", status=2).stderr
    assert "at least 8 frames" in cpu(*replay, "--preset", "ulm", "--frames", 2, status=2).stderr
    sets = ["--set", "das.grid.z_m=[0.002,0.003,41]", "--set", "map.quantity=speed"]
    cpu("replay", "scan.mat", "--preset", "ulm", "-o", "speed.h5", *sets)
    saved = cpu.saved("speed.h5")
    assert saved["z_m"][[0, -1]] == approx([0.002, 0.003])
    assert np.median(saved["data"][saved["data"] > 0]) == approx(FLOW_M_PER_S, rel=0.02)
