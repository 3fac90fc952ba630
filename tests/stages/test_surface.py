"""bottom_m: "auto". Echoes and flight times are from tests/inspection.py."""

import json

import numpy as np
import pytest
import scipy.io
from pytest import approx

from tests.inspection import Inspection, flat, immersed, round_face
from tests.physics import around, error_db, noise
from tests.stages.test_views import indications, pixels, summed, views_of
from tests.support import imaging, recording, stage, steel_pins

SHORT = {"n_samples": 700}
SURFACES = {
    "flat": flat(0.015),
    "tilted": flat(0.016, -10),
    "pipe": round_face(0.012, 0.04),
    "bore": round_face(0.014, -0.05),
    "wavy": lambda x: 0.013 + 0.4e-3 * np.sin(2 * np.pi * x / 0.02),
    "weld cap": lambda x: 0.015 - 1.2e-3 * np.exp(-((x / 0.004) ** 2)),
}


def water_on_steel(top="auto"):
    return [{"sound_speed_m_per_s": 1480, "bottom_m": top}, {"sound_speed_m_per_s": 5900}]


def image_of(sono, scan, frames, grid, *flags, **keys):
    stages = imaging(grid, **{"layers": water_on_steel()} | keys)
    return sono.output([scan.source(sono.folder, frames.astype(np.float32)), *stages], *flags)


def check_surface(points, surface, least_span=7e-3):
    assert points[:, 1] == approx(surface(points[:, 0]), abs=20e-6)
    assert np.ptp(points[:, 0]) > least_span


@pytest.mark.parametrize("name", SURFACES)
def test_a_point_is_focused_through_the_surface_that_is_found(sono, name):
    scan = immersed(SURFACES[name], **SHORT)
    x, z = 1e-3, float(scan.surface(0)) + 0.012
    point = scan.echoes([[x, z]])
    rf = scan.surface_echo() + 0.1 * point + 0.01 * noise(*point.shape).real
    saved = image_of(sono, scan, rf, around(x, z, 1e-3, 21), interpolation="cubic")
    check_surface(saved["surface_m"][0], scan.surface)
    image = abs(saved["data"][0])
    assert np.unravel_index(image.argmax(), image.shape) == approx((10, 10), abs=1)
    assert image.max() > 0.9 * 0.1 * abs(point).max(-1).sum()


def test_a_coarse_probe_finds_a_surface_that_is_tilted_for_shear_waves(sono):
    scan = immersed(flat(0.014, 19), **SHORT)
    saved = image_of(sono, scan, scan.surface_echo(), around(0, 0.02, count=3))
    check_surface(saved["surface_m"][0], scan.surface)


def test_each_frame_has_its_own_surface_and_one_with_none_is_blank_and_counted(sono):
    scans = [immersed(flat(0.012, 3), **SHORT), immersed(flat(0.016, -4), **SHORT)]
    first, last = (s.surface_echo() + 0.1 * s.echoes([[0, 0.026]]) for s in scans)
    flaw_alone, hiss = scans[0].echoes([[0, 0.026]]), noise(*first.shape).real
    rf = np.stack([first, hiss, 0 * first, flaw_alone, last])
    source = scans[0].source(sono.folder, rf)
    stages = [source, *imaging(around(0, 0.026, 1e-3, 21), layers=water_on_steel())]
    stages.append(stage("out", "save", path="out.h5"))
    result = sono.run(stages, "--report", "report.json")
    assert result.stderr.count("no surface is seen") == 1 and "in frame 1," in result.stderr
    assert sono.report()["das"]["no_surface"] == 3
    saved = sono.saved("out.h5")
    assert not saved["data"][1:4].any() and np.isnan(saved["surface_m"][1:4]).all()
    for frame, scan in zip((0, 4), scans, strict=True):
        check_surface(saved["surface_m"][frame], scan.surface)
        assert abs(saved["data"][frame]).argmax() == 10 * 21 + 10


@pytest.mark.parametrize("wall", [{"thickness_m": 0.02}, None], ids=["thickness", "depth"])
def test_all_views_go_through_the_surface_that_is_found(sono, wall):
    tilt = np.radians(6)
    scan = Inspection(surface=flat(0.012, 6), wall=flat(0.012 + 0.02 / np.cos(tilt), 6))
    grid = {"x_m": [-4e-3, 6e-3, 41], "z_m": [0.017, 0.028, 3]}
    rf = scan.surface_echo() + 0.01 * noise(32, 32, scan.n_samples).real
    saved = views_of(sono, scan, rf, grid, "all", layers=scan.layers("auto", wall))
    iq = sono.output([scan.source(sono.folder, rf), stage("iq", "demodulate")])["data"][0]
    want = summed(scan, iq, pixels(grid), [name.decode() for name in saved["view"]])
    for got, its in zip(saved["data"][0], want, strict=True):
        assert error_db(got.ravel(), its) < -24  # as from a surface that is 2 um off


def test_the_default_grid_holds_the_part_wherever_its_surface_is(cpu):
    scan = immersed(flat(0.012, 2), n_elements=16, **SHORT)
    rf = scan.surface_echo() + 0.1 * scan.echoes([[1e-3, 0.025]])
    layers = scan.layers("auto", {"thickness_m": 0.02})
    saved = views_of(cpu, scan, rf, None, ["L-L"], layers=layers)
    assert saved["z_m"][0] < 0.011 and 0.033 < saved["z_m"][-1] < 0.05
    assert saved["data"].size < 100_000
    found = indications(cpu, "out.h5", "--within=-1,1,0.02,1")[0]
    assert (found["x_m"], found["z_m"]) == approx((1e-3, 0.025), abs=1e-4)


def test_plane_waves_find_the_surface_and_go_through_it(sono):
    scan = immersed(flat(0.012, 4), c=1480.0, angles=[-0.04, 0, 0.04, 0.08, 0.12], n_samples=1000)
    views, grid = ["L-L", "T-L", "LL-L"], around(2e-3, 0.022, 1e-3, 21)
    rf = scan.surface_echo() + 0.01 * scan.echoes([[2e-3, 0.022]], views)
    found = views_of(sono, scan, rf, grid, views, layers=scan.layers("auto"))
    check_surface(found["surface_m"][0], scan.surface)
    given = views_of(sono, scan, rf, grid, views)["data"][0]
    for got, want in zip(found["data"][0], given, strict=True):
        assert error_db(got, want) < -20


def test_a_surface_is_told_from_a_stronger_back_wall_and_from_the_firing_pulse(cpu):
    scan = immersed(flat(0.012, 2), **SHORT)
    rf = 0.4 * scan.surface_echo() + immersed(flat(0.017, 2), **SHORT).surface_echo()
    ringing = np.exp(-scan.time / 1.5e-6) * np.sin(2 * np.pi * scan.fc * scan.time)
    rf += 20 * np.exp(-abs(np.subtract.outer(scan.x, scan.x)) / 1e-3)[..., None] * ringing
    check_surface(image_of(cpu, scan, rf, around(0, 0.02, count=3))["surface_m"][0], scan.surface)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"views": ["L-L", "T-L", "LT-TL", "TT-LL"]},
        {"views": ["T-T", "LL-L"], "f_number": 0.8, "window": "hann"},
        {"views": ["L-L", "TL-T"], "method": "coherence_factor"},
        {"views": ["L-L", "TT-TT"], "grid": {"points_m": [[0, 0, 0.02], [3e-3, 0, 0.024]]}},
    ],
    ids=lambda keys: " ".join(keys),
)
def test_the_image_agrees_with_its_reference(sono, keys):
    scan = immersed(round_face(0.012, 0.08), n_elements=27, n_samples=1000)
    rf = scan.surface_echo() + 0.02 * noise(27, 27, 1000).real
    grid = {"x_m": [-7e-3, 7e-3, 45], "z_m": [0.01, 0.034, 9]}
    keys = {"grid": grid, "layers": scan.layers("auto", {"thickness_m": 0.02})} | keys
    stages = [scan.source(sono.folder, rf), stage("iq", "demodulate")]
    stages += [stage("das", "beamform", **keys), stage("sum", "accumulate")]
    assert json.loads(sono("verify", sono.config(stages), "--json").stdout)["ok"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"layers": water_on_steel("automatic")}, 'or "auto"'),
        ({"layers": water_on_steel()[:1] * 2}, 'only one can be "auto"'),
        ({"grid": around() | {"y_m": [-1e-3, 1e-3, 3]}}, "a grid in their plane"),
        ({"method": "slsc"}, 'method: does not go with bottom_m "auto"'),
    ],
)
def test_what_cannot_be_searched_is_refused(cpu, keys, words):
    source = Inspection(n_elements=8).source(cpu.folder, np.ones((8, 8, 700), np.float32))
    das = stage("das", "beamform", **{"layers": water_on_steel()} | keys)
    assert words in cpu.run([source, stage("iq", "demodulate"), das], status=2).stderr


def test_the_back_wall_of_the_aluminium_block_is_found_under_its_notch(sono):
    source = stage("rf", "replay", path=str(recording("exp_data.mat7.mat")))
    layers = [{"sound_speed_m_per_s": 6300, "bottom_m": "auto"}]
    wall = sono.output([source, *imaging(around(count=3), layers=layers)])["surface_m"][0]
    assert wall[:, 1] == approx(0.0411, abs=0.2e-3) and np.ptp(wall[:, 0]) > 0.02


def test_pins_in_water_are_no_surface(sono):
    saved = sono.output([steel_pins(), *imaging(around(0, 0.04, count=3), layers=water_on_steel())])
    assert np.isnan(saved["surface_m"]).all() and not saved["data"].any()


def test_the_clipped_echo_of_an_acrylic_block_is_found_among_stronger_ones(sono):
    scan = scipy.io.loadmat(recording("PlaneScan3D_PlexiAluFBH.mat"))["ptxy"]
    line = Inspection(fs=12.5e6, fc=2.25e6, c=1480.0, t0=81e-6)
    probe = {"positions_m": [[1e-3 * i, 0, 0] for i in range(111)]}
    rf = scan[:, :, 12].T[None].astype(np.float32, order="C")
    source = line.source(sono.folder, rf, probe=probe, transmits={"type": "pulse_echo"})
    layers = [water_on_steel()[0], {"sound_speed_m_per_s": 2730}]
    grid = {"x_m": [0, 0.11, 111], "z_m": [0.066, 0.09, 97]}
    saved = sono.output([source, *imaging(grid, layers=layers, f_number=3)])
    # The stated 63 mm is where the echo begins, and it is 1 mm long.
    assert saved["surface_m"][0, :, 1] == approx(0.0635, abs=0.4e-3)
    holes = [
        (1e3 * row["x_m"], 1e3 * row["z_m"])
        for row in indications(sono, "out.h5", "--threshold=10")
    ]
    assert np.array(sorted(holes)) == approx(
        np.array([(18, 88.6), (38, 82.8), (59, 77.1), (79, 71)]), abs=0.6
    )


def test_a_record_may_start_just_before_the_surface_s_echo(cpu):
    scan = immersed(flat(0.015, 2), n_samples=400, t0=19e-6)
    rf = scan.surface_echo() + 0.02 * noise(32, 32, 400).real
    saved = image_of(
        cpu, scan, np.stack([rf, *noise(4, 32, 32, 400).real]), around(0, 0.02, count=3)
    )
    check_surface(saved["surface_m"][0], scan.surface)
    assert np.isnan(saved["surface_m"][1:]).all()


def surface_of(sono, scan, rf):
    return image_of(sono, scan, rf, around(0, 0.03, count=3))["surface_m"]


def coarse(pitch, surface, **keys):
    return immersed(surface, pitch=pitch, width=0.8 * pitch, n_elements=22, n_samples=900, **keys)


@pytest.mark.parametrize(
    "scan",
    [
        coarse(1.1e-3, flat(0.018, 4)),
        coarse(1.3e-3, flat(0.014, -5)),
        coarse(1e-3, round_face(0.015, 0.08)),
        coarse(1e-3, flat(0.018, 3), c=1480.0, angles=[-0.05, 0, 0.05]),
    ],
    ids=["tilted", "coarser", "pipe", "plane waves"],
)
def test_a_grating_lobe_is_no_part_of_the_surface(sono, scan):
    rf = scan.surface_echo(half=0.03)
    check_surface(surface_of(sono, scan, rf + 0.02 * noise(*rf.shape).real)[0], scan.surface)


def test_grating_lobes_alone_are_no_surface(sono):
    scan = coarse(1.5e-3, flat(0.017, -18))
    assert np.isnan(surface_of(sono, scan, scan.surface_echo(half=0.035))).all()


@pytest.mark.parametrize("depth", [0.007, 0.018])
@pytest.mark.parametrize("angles", [[-0.1, 0, 0.1], [0.02, 0.05, 0.08, 0.11]], ids=len)
def test_plane_waves_take_no_flaw_for_a_surface_that_is_silent(sono, angles, depth):
    scan = immersed(flat(0.012, 2), c=1480.0, angles=angles, **SHORT)
    flaw = scan.echoes([[1e-3, 0.012 + depth]])
    silent, heard = surface_of(sono, scan, np.stack([flaw, scan.surface_echo() + 0.01 * flaw]))
    assert np.isnan(silent).all()
    check_surface(heard, scan.surface)


def test_a_pulse_echo_scan_takes_no_grating_lobe_for_part_of_a_pipe(sono):
    scan = immersed(round_face(0.012, 0.04), pitch=0.5e-3, n_elements=28, **SHORT)
    rf = np.ascontiguousarray(scan.surface_echo().diagonal().T[None])
    probe = {"positions_m": [[x, 0, 0] for x in scan.x]}
    source = scan.source(sono.folder, rf, probe=probe, transmits={"type": "pulse_echo"})
    saved = sono.output([source, *imaging(around(0, 0.03, count=3), layers=water_on_steel())])
    check_surface(saved["surface_m"][0], scan.surface)


@pytest.mark.parametrize("tilt", [13, -16])
def test_plane_waves_that_miss_a_steep_surface_give_no_false_one(sono, tilt):
    keys = {"pitch": 0.48e-3, "c": 1480.0, "angles": [-0.06, 0, 0.06]}
    scan = immersed(flat(0.015, tilt), **keys | SHORT)
    points = surface_of(sono, scan, scan.surface_echo())[0]
    assert not (abs(points[:, 1] - scan.surface(points[:, 0])) > 50e-6).any()


def test_one_plane_wave_finds_a_bore_that_focuses_it(sono):
    scan = immersed(SURFACES["bore"], pitch=0.5e-3, c=1480.0, angles=[0.0], **SHORT)
    check_surface(surface_of(sono, scan, scan.surface_echo())[0], scan.surface)


def test_the_acquisition_may_state_the_parts_speed(sono):
    """Its angles are then those in the part, by Snell's law."""
    angles = np.array([-0.03, 0, 0.04])
    scan = immersed(flat(0.012, 2), pitch=0.45e-3, c=1480.0, angles=angles.tolist(), **SHORT)
    transmits = {"type": "plane", "steer_rad": np.arcsin(np.sin(angles) * 5900 / 1480).tolist()}
    keys = {"sound_speed_m_per_s": 5900, "transmits": transmits}
    source = scan.source(sono.folder, scan.surface_echo(), **keys)
    saved = sono.output([source, *imaging(around(0, 0.02, count=3), layers=water_on_steel())])
    check_surface(saved["surface_m"][0], scan.surface)
