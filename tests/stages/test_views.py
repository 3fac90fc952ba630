"""The views of the total focusing method. Echoes and flight times are from tests/inspection.py."""

import json
import shutil

import h5py
import numpy as np
import pytest
from pytest import approx

from tests.inspection import (
    EVERY_VIEW,
    PATHS,
    SPEEDS,
    Inspection,
    flat,
    immersed,
    on_wedge,
    paths_of,
    round_face,
)
from tests.physics import around, error_db, noise
from tests.support import ROOT, recording, stage

SMALL = {"n_elements": 19, "n_samples": 1500}
SCANS = {
    "contact": Inspection(**SMALL),
    "contact over a sloping wall": Inspection(wall=flat(0.02, 6), **SMALL),
    "immersion": immersed(flat(0.012), **SMALL),
    "tilted immersion": immersed(flat(0.012, -7), **SMALL),
    "pipe": Inspection(surface=round_face(0.012, 0.08), wall=round_face(0.032, 0.06), **SMALL),
    "wedge": on_wedge(**SMALL),
}


def top_of(scan):
    return float(scan.surface(0)) if scan.surface else 0


def views_of(sono, scan, frames, grid, views, acquisition=None, **beamform):
    """What beamform gives, as save writes it."""
    mixer = {"demodulation_frequency_hz": scan.fc} if np.iscomplexobj(frames) else {}
    source = scan.source(sono.folder, frames, **mixer | (acquisition or {}))
    keys = {"layers": scan.layers(), "views": views} | ({"grid": grid} if grid else {}) | beamform
    return sono.output([source, stage("iq", "demodulate"), stage("das", "beamform", **keys)])


def summed(scan, iq, points, views):
    """Delay and sum along the independent rays, as [view][point]."""
    times = {p: scan.one_way(p, points)[0] for p in {p for v in views for p in paths_of(v)}}
    padded, images = np.pad(iq, [(0, 0), (0, 0), (1, 2)]), []
    for out, back in map(paths_of, views):
        delay = (times[out][:, None] + times[back][None] - scan.t0) * scan.fs
        at = np.clip(delay + 1, 0, scan.n_samples + 1)
        (t, e, _), n = np.indices(at.shape), at.astype(int)
        value = padded[t, e, n] * (1 + n - at) + padded[t, e, n + 1] * (at - n)
        images.append((value * np.exp(2j * np.pi * scan.fc * delay / scan.fs)).sum((0, 1)))
    return np.array(images)


def pixels(grid):
    x, z = np.meshgrid(np.linspace(*grid["x_m"]), np.linspace(*grid["z_m"]))
    return np.stack([x.ravel(), z.ravel()], axis=1)


def inside(scan, x_count=11, z_count=7):
    x = 0.022 if scan.wedge[1] else 0.002
    top = top_of(scan)
    return {"x_m": [x - 5e-3, x + 5e-3, x_count], "z_m": [top + 5e-3, top + 0.015, z_count]}


@pytest.mark.parametrize("name", SCANS)
def test_every_view_is_the_sum_along_independent_rays(sono, name):
    scan = SCANS[name]
    grid, iq = inside(scan), noise(19, 19, scan.n_samples)
    images = views_of(sono, scan, iq, grid, EVERY_VIEW)["data"][0]
    wanted = summed(scan, iq, pixels(grid), EVERY_VIEW)
    for view, got, want in zip(EVERY_VIEW, images, wanted, strict=True):
        assert error_db(got.ravel(), want) < -42, view  # The test's own rays are good to 0.2 ns.


def test_all_is_one_of_each_two_views_that_reciprocity_makes_equal(sono):
    scan = SCANS["tilted immersion"]
    iq = noise(19, 19, scan.n_samples)
    iq += iq.transpose(1, 0, 2).copy()
    saved = views_of(sono, scan, iq, inside(scan), "all")
    names = [name.decode() for name in saved["view"]]
    assert len(names) == 21 and {*names, *(name[::-1] for name in names)} == set(EVERY_VIEW)
    reverses = views_of(sono, scan, iq, inside(scan), [name[::-1] for name in names])
    for got, want in zip(reverses["data"][0], saved["data"][0], strict=True):
        assert error_db(got, want) < -52


def test_a_half_matrix_gives_the_views_of_the_full_one(sono):
    scan = SCANS["wedge"]
    iq = noise(19, 19, scan.n_samples)
    iq += iq.transpose(1, 0, 2).copy()
    upper = np.triu_indices(19)
    pairs = {"pairs": np.transpose(upper).tolist()}
    half = views_of(sono, scan, iq[upper][None], inside(scan), "all", pairs)["data"]
    assert error_db(half, views_of(sono, scan, iq, inside(scan), "all")["data"]) < -52


@pytest.mark.parametrize(
    ("scan", "view", "x"),
    [
        (Inspection(angles=[0.1, 0.25, 0.4]), "LL-L", 0.008),
        (Inspection(angles=[0.4, 0.5, 0.6]), "T-L", 0.004),
        (immersed(flat(0.012), c=1480.0, pitch=0.3e-3, angles=[0.2, 0.22]), "TT-T", 0.018),
        (immersed(flat(0.012, 4), c=1480.0, pitch=0.3e-3, angles=[-0.02, 0]), "LT-TL", 0.004),
        (on_wedge(c=2330.0, angles=[-0.08, -0.04, 0.0]), "T-T", 0.022),
        (on_wedge(c=2330.0, angles=[-0.14, -0.12]), "TT-T", 0.036),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_plane_waves_focus_a_point_in_its_view(sono, scan, view, x):
    z = top_of(scan) + 0.01
    out, back = (scan.one_way(path, [[x, z]]) for path in paths_of(view))
    rf = scan.record([(out, back)])
    saved = views_of(sono, scan, rf, around(x, z, 1.5e-3, 31), [view, "L-L"], interpolation="cubic")
    image = abs(saved["data"][0, 0])
    iz, ix = np.unravel_index(image.argmax(), image.shape)
    assert (saved["x_m"][ix], saved["z_m"][iz]) == approx((x, z), abs=0.25e-3)
    assert image[15, 15] > 0.8 * abs(rf).max(-1).sum()


def test_a_wedge_s_image_is_in_the_part_s_coordinates_without_views_too(sono):
    scan, x, z = on_wedge(wedge=(np.radians(-14), 0.01)), -0.011, 0.012
    source = scan.source(sono.folder, scan.echoes([[x, z]]))
    stages = [stage("das", "beamform", grid=around(x, z, 1e-3, 21)), stage("sum", "accumulate")]
    image = abs(sono.output([source, stage("iq", "demodulate"), *stages])["data"][0])
    assert np.unravel_index(image.argmax(), image.shape) == (10, 10)


def test_skip_views_are_blank_outside_the_part_and_the_direct_view_is_the_plain_image(sono):
    scan = SCANS["immersion"]
    grid, iq = {"x_m": [-2e-3, 2e-3, 5], "z_m": [0.0095, 0.0345, 26]}, noise(19, 19, 1500)
    saved = views_of(sono, scan, iq, grid, ["L-L", "LL-T"])
    in_part = (saved["z_m"] > 0.012) & (saved["z_m"] < 0.032)
    assert np.array_equal(saved["data"][0, 1].all(1), in_part)
    assert np.array_equal(saved["data"][0, 1].any(1), in_part)
    source = scan.source(sono.folder, iq, demodulation_frequency_hz=scan.fc)
    plain = [source, stage("das", "beamform", grid=grid, layers=scan.layers())]
    plain = sono.output([*plain, stage("sum", "accumulate")])["data"][0]
    assert error_db(saved["data"][0, 0], plain) < -52


def test_a_thickness_gives_a_back_wall_that_is_parallel_to_the_surface(cpu):
    tilt = np.radians(9)
    scan = Inspection(surface=flat(0.012, 9), wall=flat(0.012 + 0.02 / np.cos(tilt), 9), **SMALL)
    iq, views = noise(19, 19, 1500), ["LL-L", "TT-TL"]
    layers = scan.layers(wall={"thickness_m": 0.02})
    got = views_of(cpu, scan, iq, inside(scan), views, layers=layers)["data"][0]
    assert error_db(got.reshape(2, -1), summed(scan, iq, pixels(inside(scan)), views)) < -42


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"grid": {"x_m": [0, 3e-3, 37], "z_m": [0.0305, 0.033, 19]}},
        {"f_number": 0.6, "window": "hann"},
        {"precision": "float32", "interpolation": "cubic"},
        {"method": "coherence_factor"},
        {"method": "dmas"},
        {"grid": {"points_m": [[1e-3 * i - 0.02, 0, 0.015 + 4e-4 * i] for i in range(37)]}},
        {"grid": {"x_m": [-3e-3, 3e-3, 9], "y_m": [-2e-3, 2e-3, 3], "z_m": [0.02, 0.03, 5]}},
    ],
    ids=lambda keys: " ".join(keys),
)
def test_views_agree_with_their_reference(sono, keys):
    scan = immersed(flat(0.012, -7), n_elements=19, n_samples=700, t0=21.03e-6)
    rng = np.random.default_rng(3)
    probe = {"n_elements": 19, "pitch_m": scan.pitch, "dead_elements": [4]}
    probe |= {"delay_s": rng.uniform(0, 2e-7, 19).tolist(), "gain": rng.normal(size=19).tolist()}
    rf = (1e4 * noise(19, 19, 700).real / 5).astype(np.int16)
    keys = {
        "layers": scan.layers(),
        "views": ["L-L", "T-L", "LT-TT"],
        "grid": inside(scan, 35, 17),
    } | keys
    stages = [scan.source(sono.folder, rf, probe=probe), stage("iq", "demodulate")]
    stages += [stage("das", "beamform", **keys), stage("sum", "accumulate")]
    stages += [stage("env", "envelope"), stage("db", "log_compress")]
    result = json.loads(sono("verify", sono.config(stages), "--json").stdout)
    assert result["ok"] and any("das" in edge["stage"] for edge in result["edges"])


def test_real_rf_gives_real_views(sono):
    scan, grid = SCANS["contact"], inside(SCANS["contact"])
    rf = noise(19, 19, 1500).real.copy()
    das = stage("das", "beamform", grid=grid, layers=scan.layers(), views=["T-T", "LT-L"])
    got = sono.output([scan.source(sono.folder, rf), das])["data"][0]
    want = summed(Inspection(**SMALL, fc=0), rf, pixels(grid), ["T-T", "LT-L"])
    assert got.dtype == np.float32 and error_db(got.reshape(2, -1), want) < -42


def test_the_default_grid_covers_the_part_and_the_file_keeps_its_outline(cpu):
    scan = on_wedge(n_elements=8)
    saved = views_of(cpu, scan, noise(8, 8, scan.n_samples), None, "T-T")
    assert saved["z_m"][0] == approx(0) and 0.02 < saved["z_m"][-1] < 0.022
    assert saved["x_m"][0] < 0.016 * np.tan(scan.wedge[0]) and saved["x_m"][-1] > 0.06
    assert np.diff(saved["z_m"]).max() < SPEEDS["T"] / scan.fc / 2
    cpu.run([stage("in", "replay", path="out.h5"), stage("again", "save", path="again.h5")])
    with h5py.File(cpu.folder / "again.h5") as file:
        description = json.loads(file.attrs["description"])
    assert description["coordinates"]["view"]["values"] == ["T-T"]
    assert np.array(description["outline_m"])[..., 1].tolist() == [[0, 0], [0.02, 0.02]]


PLAIN = {"sound_speed_m_per_s": 5900}
SHEAR = PLAIN | {"shear_speed_m_per_s": 3230}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"views": ["L-T"]}, '"L-T" has a shear leg'),
        ({"views": "all", "layers": [PLAIN | {"bottom_m": 0.02}]}, "no shear_speed_m_per_s"),
        ({"views": ["LL-L"], "layers": [SHEAR]}, "has no bottom_m or thickness_m"),
        ({"views": ["L-L", "L-L"]}, "listed twice"),
        ({"views": ["LLL-L"]}, "is no view"),
        ({"views": [1]}, "need a name"),
        ({"views": []}, "at least one"),
        ({"views": ["T-T"], "layers": [PLAIN | {"shear_speed_m_per_s": 6000}]}, "need less than"),
        ({"views": ["L-L"], "tables": ["a.h5"]}, "tables: does not go with views"),
        ({"views": ["L-L"], "keep": "channel"}, "keep: does not go with views"),
        ({"views": ["L-L"], "grid": around(0, 20)}, "no echo reaches"),
        ({"layers": [SHEAR | {"bottom_m": 0.02, "thickness_m": 0.02}]}, "not both"),
    ],
)
def test_a_view_that_cannot_be_formed_is_refused(cpu, keys, words):
    source = Inspection(n_elements=4).source(cpu.folder, np.ones((4, 4, 1400), np.float32))
    assert words in cpu.run([source, stage("das", "beamform", **keys)], status=2).stderr


@pytest.mark.parametrize(
    ("wedge", "words"),
    [
        ({"angle_rad": 0.6}, "height_m is missing"),
        ({"angle_rad": 36, "height_m": 0.01}, "angle_rad"),
        ({"angle_rad": 0.6, "height_m": 1e-4}, "inside the part"),
        ({"angle_rad": 0.6, "height_m": 0.01}, "sound_speed_m_per_s is missing"),
        ({"angle_rad": 0.6, "height_m": 0.01, "bottom_m": 0.01}, "or angle_rad and height_m"),
    ],
)
def test_a_wedge_that_is_not_whole_is_refused(cpu, wedge, words):
    rf = np.ones((4, 4, 1400), np.float32)
    source = Inspection(n_elements=4).source(cpu.folder, rf, wedge=wedge)
    assert words in cpu.run([source, stage("das", "beamform")], status=2).stderr


def test_simulated_views_echo_when_the_independent_rays_say(cpu):
    scan, views = on_wedge(n_elements=5, width=0), ["L-T", "TT-T"]
    line = {"position_m": [0.02, 0, 0.008], "end_m": [0.024, 0, 0.012], "n_points": 2}
    keys = {"layers": scan.layers(), "views": views, "scatterers": [line], "n_samples": 1400}
    got = cpu.output([stage("rf", "simulate", acquisition=scan.acquisition(), **keys)])["data"][0]
    times = {path: scan.one_way(path, [[0.02, 0.008], [0.024, 0.012]])[0] for path in PATHS}
    late = np.array([times[a][:, None] + times[b][None] for a, b in map(paths_of, views)])
    late = scan.time - np.concatenate([late, late.swapaxes(1, 2)]).transpose(0, 3, 1, 2)[..., None]
    want = (np.exp(-0.5 * (late / scan.sigma) ** 2) * np.cos(2 * np.pi * scan.fc * late)).sum(
        (0, 1)
    )
    assert error_db(got, want) < -40


def indications(sono, name, *flags):
    return json.loads(sono("measure", name, "--json", *flags).stdout)["indications"]


@pytest.mark.parametrize(("top", "bottom"), [(0.014, 0.02), (0.016, 0.02), (0.013, 0.021)])
def test_a_crack_that_the_direct_view_misses_is_sized_in_the_half_skip_view(sono, top, bottom):
    scan = on_wedge(n_elements=64, wall=flat(0.025), wedge=(0.63, 0.018), t0=25e-6, n_samples=900)
    depths = np.arange(top + 5e-5, bottom, 1e-4)
    crack = np.stack([np.full_like(depths, 0.036), depths], axis=1)
    rf = scan.echoes(crack, ["T-T", "TT-T", "TT-TT"])
    rf += 0.25 * abs(rf).max() * noise(*rf.shape).real
    grid = {"x_m": [0.032, 0.04, 54], "z_m": [0.009, 0.025, 108]}
    views_of(sono, scan, rf, grid, ["T-T", "TT-T"])
    (found,) = indications(sono, "out.h5", "--threshold=15")
    assert found["view"] == "TT-T" and found["snr_db"] > 30
    assert found["size_m"] == approx(bottom - top, rel=0.1)
    assert found["z_range_m"] == approx([top, bottom], abs=0.4e-3)
    assert (found["x_m"], found["angle_rad"]) == approx((0.036, 0), abs=0.02, rel=0.003)


def test_the_weld_example_sizes_its_crack(sono):
    sono("run", shutil.copy(ROOT / "configs/weld.json", sono.folder))
    found = indications(sono, "weld.h5", "--within=0.034,0.038,0,0.025")
    assert [(row["view"], row["size_m"]) for row in found] == [("TT-T", approx(6e-3, rel=0.1))]


def test_the_notch_in_the_aluminium_block_is_an_indication(cpu):
    part = {"sound_speed_m_per_s": 6300, "bottom_m": 0.0411}
    das = stage("das", "beamform", layers=[part], views=["L-L"], grid=around(-2e-3, 0.02, 4e-3))
    source = stage("rf", "replay", path=str(recording("exp_data.mat7.mat")))
    cpu.output([source, stage("iq", "demodulate"), das])
    notch = indications(cpu, "out.h5")[0]
    assert (notch["x_m"], notch["z_m"]) == approx((-2.1e-3, 0.02), abs=0.1e-3)
    assert (notch["x_size_m"], notch["z_size_m"]) == approx((0.99e-3, 0.73e-3), rel=0.1)
    assert notch["envelope"] == approx(766, rel=0.06)


def test_focus_finds_the_shear_speed_from_a_view(cpu):
    scan = Inspection(n_elements=16, n_samples=400)
    layers = [PLAIN | {"shear_speed_m_per_s": 3150}]
    das = stage("das", "beamform", grid=around(2e-3, 0.01, 2e-3, 21), layers=layers, views=["T-T"])
    source = scan.source(cpu.folder, scan.echoes([[2e-3, 0.01]], ["T-T"]))
    config = cpu.config([source, stage("iq", "demodulate"), das])
    sweep = ["--key=das.layers.0.shear_speed_m_per_s", "--range=3000,3400,9", "--json"]
    assert json.loads(cpu("focus", config, *sweep).stdout)["best"] == approx(SPEEDS["T"], rel=0.01)
