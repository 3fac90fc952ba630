"""Pulse-echo raster scans, and the C-scans and thickness maps that gate makes of volumes."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from pytest import approx
from scipy import ndimage

from tests import snell
from tests.physics import Scan, error_db, noise
from tests.support import ROOT, imaging, recording, stage

RASTER = {"x_m": [-0.003, 0.0035, 14], "y_m": [0.001, 0.005, 9]}
VOLUME = {"x_m": [-0.0041, 0.004, 7], "y_m": [0.0003, 0.0052, 5], "z_m": [0.0011, 0.0163, 37]}
MEDIA = snell.layers([1480, 2730, 6320], 0.004, 0.009)


def raster_scan(sono, frames, **probe):
    scan = Scan(t0=1e-6, n_samples=frames.shape[-1])
    keys = {"probe": {"raster": RASTER} | probe, "transmits": {"type": "pulse_echo"}}
    if np.iscomplexobj(frames):
        keys["demodulation_frequency_hz"] = scan.fc
    return scan.source(sono.folder, frames, **keys)


@pytest.mark.parametrize("level", ["portable", "avx2", "avx512", "cuda"])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"f_number": 3.1, "interpolation": "cubic"},
        {"f_number": 2.3, "window": "hann"},
        {"f_number": 0.9, "window": "tukey"},
    ],
    ids=["whole", "cone", "hann", "tukey"],
)
def test_one_table_of_rays_gives_the_sum_of_every_ray(cpu, has_gpu, level, keys):
    """A list of the same points takes the ordinary kernels, which solve each ray."""
    with open("/proc/cpuinfo") as file:
        flag = {"avx2": "avx2", "avx512": "avx512vl"}.get(level, "")
        if flag not in file.read() or (level == "cuda" and not has_gpu):
            pytest.skip(f"no {level}")
    cpu.device = level if level == "cuda" else f"cpu:{level}"
    rng = np.random.default_rng(0)
    probe = {"delay_s": rng.uniform(0, 1e-7, 126).tolist(), "gain": rng.normal(size=126).tolist()}
    source = raster_scan(cpu, noise(3, 9, 14, 180), dead_elements=[5], **probe)
    keys = keys | {"layers": MEDIA, "precision": "float32"}
    got = cpu.output([source, *imaging(VOLUME, **keys)], "--report", "report.json")["data"]
    assert cpu.report()["das"]["kernel"] == "saft"
    z, y, x = np.meshgrid(*(np.linspace(*VOLUME[a]) for a in ("z_m", "y_m", "x_m")), indexing="ij")
    points = {"points_m": np.stack([x, y, z], axis=-1).reshape(-1, 3).tolist()}
    want = cpu.output([source, *imaging(points, **keys)])["data"]
    assert error_db(got.reshape(3, -1), want) < -70


@pytest.mark.parametrize("f_number", [0, 1])
def test_a_large_scan_in_one_medium(sono, f_number):
    """The grid begins in the plane of the scan, and its columns lie on the edges of cones."""
    grid = {"x_m": [-0.003, 0.0035, 27], "y_m": [0.001, 0.005, 33], "z_m": [0, 0.01, 41]}
    source = raster_scan(sono, noise(9, 14, 260).real.copy())
    stages = [source, *imaging(grid, f_number=f_number, precision="float32")]
    assert "kernel saft" in sono("check", sono.config(stages)).stdout
    assert json.loads(sono("verify", "graph.json", "--json").stdout)["ok"]


def volume(sono, values):
    np.save(sono.folder / "volume.npy", values)
    return stage("in", "replay", path="volume.npy", grid=VOLUME)


def wall(depth_m, level=1.0):
    z = np.linspace(*VOLUME["z_m"])[:, None, None]
    return level * np.exp(-(((z - depth_m) / 0.0009) ** 2))


THICKNESS = np.random.default_rng(1).uniform(0.008, 0.013, (5, 7))
LEVEL = np.random.default_rng(2).uniform(0.2, 0.6, (5, 7))
PLATE = ((wall(0.003, 5) + wall(THICKNESS, LEVEL)) * np.exp(1j * noise(37, 5, 7).real)).astype("F")
GATE = stage("gate", "gate", z_m=[0.006, 0.015])


@pytest.mark.parametrize("before", [[], [stage("e", "envelope")]], ids=["complex", "envelope"])
def test_a_c_scan_is_the_peak_within_the_gate(sono, before):
    saved = sono.output([volume(sono, np.stack([PLATE, 2 * PLATE])), *before, GATE])
    rows = np.linspace(*VOLUME["z_m"])
    want = abs(PLATE[(rows >= 0.006) & (rows <= 0.015)]).max(axis=0)
    np.testing.assert_allclose(saved["data"][:, 0], [want, 2 * want], rtol=1e-6)
    assert saved["data"][0, 0] == approx(LEVEL, rel=0.06)


@pytest.mark.parametrize("in_db", [False, True])
def test_a_thickness_map_is_finer_than_the_rows(sono, in_db):
    before = [stage("db", "log_compress", reference=1)] * in_db
    threshold = 20 * np.log10(0.3) if in_db else 0.3
    depth = GATE | {"quantity": "depth", "surface_m": 0.003, "threshold": threshold}
    got = sono.output([volume(sono, PLATE), *before, depth])["data"][0, 0]
    assert np.isnan(got[LEVEL < 0.3]).all() and (LEVEL < 0.3).any()
    assert got[LEVEL > 0.33] == approx(THICKNESS[LEVEL > 0.33] - 0.003, abs=1.5e-5)


def test_a_c_scan_says_between_which_depths_it_looked(cpu):
    """Both gates have the same middle."""
    headings = []
    for z_m in ([0.006, 0.014], [0.009, 0.011]):
        picture = stage("png", "image", path="scan.png", overwrite=True)
        stages = [volume(cpu, PLATE), GATE | {"z_m": z_m}, stage("db", "log_compress")]
        step_m = np.diff(np.linspace(*VOLUME["z_m"]))[0]
        assert cpu.output(stages)["gate_z_m"][0] == approx(z_m, abs=step_m)
        cpu.run([stage("in", "replay", path="out.h5"), picture])
        with Image.open(cpu.folder / "scan.png") as image:
            headings.append(np.array(image)[:30])
    assert (headings[0] != headings[1]).any()


def test_decibels_keep_their_level(sono):
    saved = sono.output([volume(sono, PLATE), stage("db", "log_compress"), GATE])
    assert saved["level"][0] * 10 ** (saved["data"][0, 0] / 20) == approx(LEVEL, rel=0.06)


@pytest.mark.parametrize("quantity", ["peak", "depth"])
@pytest.mark.parametrize("before", [[], [stage("db", "log_compress")]], ids=["complex", "decibels"])
def test_verify_checks_a_gate(sono, quantity, before):
    values = PLATE.copy()
    values[:, 0] = 0
    stages = [volume(sono, values), *before, GATE | {"quantity": quantity}]
    result = json.loads(sono("verify", sono.config(stages), "--json").stdout)
    assert result["ok"] and f"{len(stages) - 1} of {len(stages) - 1}" in result["message"]


@pytest.mark.parametrize(
    ("z_m", "words"),
    [([6, 15], "no row of the image lies"), ([0.01, 0.005], "lies below its last"), ([1], "z_m")],
)
def test_a_gate_that_holds_no_rows_is_refused(cpu, z_m, words):
    assert words in cpu.run([volume(cpu, PLATE), GATE | {"z_m": z_m}], status=2).stderr


HOLES_MM = {
    "acrylic": [(18, 12, 88.6), (38, 12, 82.8), (59, 12, 77.1), (79, 12, 71.0)],
    "aluminium": [(27, 22, 134.6), (48, 23, 125.3), (69, 23, 115.6), (89, 23, 105.6)],
}


@pytest.mark.unsanitized
def test_the_example_finds_the_eight_holes_of_a_real_raster_scan(sono):
    """The places are those that phase-shift migration gives."""
    stages = json.loads((ROOT / "configs/recordings/raster_scan.json").read_text())["stages"]
    stages[0]["path"] = str(recording(stages[0]["path"]))
    for name in HOLES_MM:
        gate = next(s for s in stages if s["name"] == name)
        stages += [
            stage(f"{name}_scan", "save", input=name, path=f"{name}.h5"),
            gate | {"name": f"{name}_z", "input": "sum", "quantity": "depth"},
            stage(f"{name}_map", "save", path=f"{name}_z.h5"),
        ]
    plan = sono("check", sono.config(stages)).stdout
    assert not re.search(r"memory:.* [GT]i?B", plan), plan
    sono.run(stages)
    for name, holes in HOLES_MM.items():
        scan, depths = sono.saved(f"{name}.h5"), sono.saved(f"{name}_z.h5")["data"][0, 0]
        level = scan["data"][0, 0]
        rows, columns = np.nonzero(level == ndimage.maximum_filter(level, 9))
        strongest = np.argsort(level[rows, columns])[-4:]
        rows, columns = rows[strongest], columns[strongest]
        found = sorted(
            zip(scan["x_m"][columns], scan["y_m"][rows], depths[rows, columns], strict=True)
        )
        assert (abs(1e3 * np.array(found) - holes) <= [1.5, 1.5, 0.5]).all(), found
        away = np.ones(level.shape, bool)
        away[rows, columns] = False
        assert level[~ndimage.binary_dilation(~away, iterations=9)].max() < 0.3 * level.max()
    assert (sono.folder / "acrylic.png").exists()
