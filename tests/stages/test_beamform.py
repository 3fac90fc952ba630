"""beamform, accumulate and the display stages against a NumPy delay and sum."""

import numpy as np
import pytest
from pytest import approx

from tests.physics import Scan, around, error_db, noise, peak
from tests.support import imaging, stage

GRID = {"x_m": [-0.004, 0.004, 37], "z_m": [0.006, 0.012, 29]}
X, Z = np.meshgrid(np.linspace(*GRID["x_m"]), np.linspace(*GRID["z_m"]))


def small(n_elements=13, angles=None):
    return Scan(n_elements, fs=7e6, t0=2.03e-6, n_samples=150, angles=angles)


def iq_source(sono, scan, iq, **keys):
    return scan.source(sono.folder, iq, demodulation_frequency_hz=scan.fc, **keys)


def frames_for(scan, n_frames=1):
    n_transmits = len(scan.angles or scan.x)
    return noise(n_frames, n_transmits, scan.n_elements, scan.n_samples)


@pytest.mark.parametrize("n_elements", [1, 60, 96, 129])
@pytest.mark.parametrize(("precision", "bar_db"), [("auto", -55), ("float32", -70)])
def test_any_number_of_elements(sono, n_elements, precision, bar_db):
    scan = small(n_elements)
    iq = frames_for(scan)
    grid = {"x_m": [-0.001, 0.001, 13], "z_m": [0.006, 0.008, 11]}
    got = sono.output([iq_source(sono, scan, iq), *imaging(grid, precision=precision)])
    assert error_db(got["data"], scan.beamform(iq, grid).sum(axis=1)) < bar_db


@pytest.mark.parametrize(
    "sets",
    [
        [],
        ["rf.batch_frames=1", "das.queue.depth=1"],
        ["rf.batch_frames=7", "das.queue.depth=5", "out.queue.depth=1"],
        ["rf.batch_frames=130"],
        ["up.transmits_per_stream=1"],
        ["up.transmits_per_stream=4", "sum.queue.depth=9"],
        ["sum.deterministic=true"],
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "angles", [None, [-0.1, -0.05, 0.0, 0.03, 0.1]], ids=["elements", "planes"]
)
def test_130_frames_give_their_own_130_images(sono, sets, angles):
    scan = small(9, angles)
    iq = frames_for(scan, 130)
    stages = [
        iq_source(sono, scan, iq),
        stage("up", "upload"),
        *imaging(GRID, transmit_weights="none"),
    ]
    got = sono.output(stages, *(word for text in sets for word in ("--set", text)))
    want = scan.beamform(iq, GRID).sum(axis=1)
    assert list(got["sequence"]) == list(range(130))
    assert max(error_db(a, b) for a, b in zip(got["data"], want, strict=True)) < -55


@pytest.mark.parametrize("group", [1, 5, 16])
def test_rf_in_groups_gives_the_image_of_whole_frames(sono, group):
    scan = Scan(37, angles=None, n_samples=400)
    rf = (2000 * frames_for(scan, 5).real).astype(np.int16)
    source = scan.source(sono.folder, rf)
    iq = sono.output([source, stage("iq", "demodulate")])["data"]
    got = sono.output([source, stage("up", "upload", transmits_per_stream=group), *imaging(GRID)])
    assert error_db(got["data"], scan.beamform(iq, GRID).sum(axis=1)) < -55


@pytest.mark.parametrize("window", ["rect", "hann", "tukey"])
@pytest.mark.parametrize("transmit_weights", ["auto", "none"])
def test_f_number_and_window(sono, window, transmit_weights):
    scan = small(21)
    iq = frames_for(scan)
    leg = scan.window(X, Z, 1.37, window)
    weights = leg[None] * (leg[:, None] if transmit_weights == "auto" else 1)
    stages = imaging(GRID, f_number=1.37, window=window, transmit_weights=transmit_weights)
    got = sono.output([iq_source(sono, scan, iq), *stages])
    assert error_db(got["data"], scan.beamform(iq, GRID, weights=weights).sum(axis=1)) < -55


def test_a_plane_wave_weighs_nothing_where_it_did_not_go(sono):
    scan = Scan(angles=[np.radians(10)], n_samples=1500)
    source = iq_source(sono, scan, frames_for(scan))
    grid = {"x_m": [-0.018, 0.018, 3], "z_m": [0.030, 0.030, 1]}
    weighted = sono.output([source, *imaging(grid)])["data"][0, 0]
    plain = sono.output([source, *imaging(grid, transmit_weights="none")])["data"][0, 0]
    assert weighted[0] == 0 and abs(plain[0]) > 1
    assert error_db(weighted[1:], plain[1:]) < -50


def test_cubic_interpolation_is_closer_to_the_true_level(sono):
    scan = Scan(32, fs=7e6, n_samples=330)
    iq = (scan.analytic() * np.exp(-2j * np.pi * scan.fc * scan.time)).astype(np.complex64)
    source = iq_source(sono, scan, iq)
    linear, cubic = (
        abs(peak(sono.output([source, *imaging(around(count=21), interpolation=kind)]))[2])
        for kind in ("linear", "cubic")
    )
    assert 0 < 32 - cubic < (32 - linear) / 2


@pytest.mark.parametrize("group", [4, 13])
def test_a_save_after_beamform_gets_each_transmit_s_image(sono, group):
    scan = small()
    iq = frames_for(scan, 3)
    stages = [
        iq_source(sono, scan, iq),
        stage("up", "upload", transmits_per_stream=group),
        stage("das", "beamform", grid=GRID),
        stage("each", "save", path="each.h5"),
        stage("sum", "accumulate"),
    ]
    want = scan.beamform(iq, GRID)
    assert error_db(sono.output(stages)["data"], want.sum(axis=1)) < -55
    assert error_db(sono.saved("each.h5")["data"], want) < -55


@pytest.mark.parametrize("mode", ["coherent", "incoherent"])
def test_a_half_matrix_stands_for_the_full_one(sono, mode):
    scan = small()
    full = frames_for(scan)
    full = full + full.swapaxes(1, 2)
    pairs = np.random.default_rng(2).permutation(np.transpose(np.triu_indices(13)))
    half = full[:, None, pairs[:, 0], pairs[:, 1]]
    stages = [
        iq_source(sono, scan, np.ascontiguousarray(half), pairs=pairs.tolist()),
        *imaging(GRID),
    ]
    each = scan.beamform(full, GRID)
    want = (each if mode == "coherent" else abs(each)).sum(axis=1)
    assert error_db(sono.output(stages, "--set", f"sum.mode={mode}")["data"], want) < -55


def test_transmits_from_some_elements_in_any_order(sono):
    scan, elements = small(), [11, 0, 5]
    iq = frames_for(scan)
    transmits = {"type": "single_element", "elements": elements}
    got = sono.output(
        [iq_source(sono, scan, iq[:, elements].copy(), transmits=transmits), *imaging(GRID)]
    )
    assert error_db(got["data"], scan.beamform(iq, GRID)[:, elements].sum(axis=1)) < -55


@pytest.mark.parametrize("group", [3, 13])
@pytest.mark.parametrize("summed", [True, False])
def test_real_rf_gives_a_real_image(sono, group, summed):
    scan = small()
    scan.fc = scan.fs / 4
    rf = (1000 * frames_for(scan, 2).real).astype(np.int16)
    up = stage("up", "upload", transmits_per_stream=group)
    got = sono.output([scan.source(sono.folder, rf), up, *imaging(GRID)[1 : 2 + summed]])["data"]
    want = scan.beamform(rf, GRID, mixer=0)
    assert got.dtype == np.float32
    assert error_db(got, want.sum(axis=1) if summed else want) < -55


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        ("int16", 32767),
        ("int32", 2**31 - 1),
        ("float32", 1e-12),
        ("float64", 1e-12),
        ("float32", 1e20),
    ],
)
def test_every_dtype_and_scale_keeps_its_units(sono, dtype, scale):
    scan = Scan(16)
    rf = scan.analytic().real
    unit = sono.output([scan.source(sono.folder, rf), *imaging(around(count=21))])["data"]
    got = sono.output(
        [scan.source(sono.folder, (scale * rf).astype(dtype)), *imaging(around(count=21))]
    )
    assert error_db(got["data"].astype(complex) / scale, unit) < -55
    assert abs(unit).max() == approx(16, rel=0.05)


@pytest.mark.parametrize("demodulated", [True, False])
def test_iq_as_pairs_of_integers(sono, demodulated):
    scan = small()
    pairs = (1000 * frames_for(scan).view(np.float32)).astype(np.int16).reshape(1, 13, 13, 150, 2)
    source = iq_source(sono, scan, pairs)
    source |= {"shape": pairs.shape[1:], "axes": ["transmit", "channel", "sample", "iq"]}
    got = sono.output([source, *imaging(GRID)[not demodulated :]])
    assert error_db(got["data"], scan.beamform(pairs @ [1, 1j], GRID).sum(axis=1)) < -55


def test_a_weak_echo_beside_one_60_db_stronger(sono):
    scan = Scan(32, angles=None, fs=10e6, n_samples=500)
    echoes = 1e-3 * scan.analytic() + scan.analytic(z=0.010)
    iq = (echoes * np.exp(-2j * np.pi * scan.fc * scan.time)).astype(np.complex64)
    got = sono.output([iq_source(sono, scan, iq), *imaging(around(count=21))])
    assert error_db(got["data"][0], scan.beamform(iq, around(count=21)).sum(axis=0)) < -55


def test_a_volume_from_a_matrix_probe(sono):
    side = (np.arange(8) - 3.5) * 0.3e-3
    acquisition = Scan().acquisition(probe={"positions_m": [[x, y, 0] for y in side for x in side]})
    acquisition["transmits"]["elevation_rad"] = [0.1]
    point = np.array([0.4e-3, -0.6e-3, 5e-3])
    there = point[1] * np.sin(0.1) + point[2] * np.cos(0.1)
    back = np.linalg.norm(point - acquisition["probe"]["positions_m"], axis=1)
    t = np.arange(300) / 20e6 - (there + back[None, :, None]) / 1540
    source = Scan().source(
        sono.folder, np.exp(-0.5 * (t / 1e-7) ** 2) * np.cos(2 * np.pi * 5e6 * t)
    )
    grid = {"x_m": [-1e-3, 1e-3, 11], "y_m": [-1e-3, 1e-3, 21], "z_m": [4e-3, 6e-3, 41]}
    stages = [source | {"acquisition": acquisition}, *imaging(grid, transmit_weights="none")]
    saved = sono.output(stages)
    iz, iy, ix = np.unravel_index(abs(saved["data"][0]).argmax(), (41, 21, 11))
    assert (saved["x_m"][ix], saved["y_m"][iy], saved["z_m"][iz]) == approx(point, abs=1e-6)


def test_deterministic_sums_repeat_bit_for_bit(sono):
    scan = small(40)
    stages = [iq_source(sono, scan, frames_for(scan, 3)), stage("up", "upload"), *imaging(GRID)]
    stages[-1]["deterministic"] = True
    first = sono.output(stages)["data"]
    for words in [
        ("--threads", 1),
        ("--set", "up.transmits_per_stream=3"),
        ("--set", "rf.batch_frames=2"),
    ]:
        assert sono.output(stages, *words)["data"].tobytes() == first.tobytes()


@pytest.mark.parametrize("reference", ["frame_max", "first_frame", 40.0])
@pytest.mark.parametrize("through_envelope", [False, True])
def test_log_compress(sono, reference, through_envelope):
    scan = small(5)
    iq = frames_for(scan, 5) * np.float32([1, 3, 0.1, 1, 0]).reshape(-1, 1, 1, 1)
    stages = [iq_source(sono, scan, iq) | {"batch_frames": 2}, *imaging(GRID)]
    stages += [stage("env", "envelope")] * through_envelope
    stages += [stage("before", "save", path="before.h5")]
    got = sono.output([*stages, stage("db", "log_compress", range_db=30, reference=reference)])
    before = sono.saved("before.h5")["data"]
    assert error_db(abs(before), abs(scan.beamform(iq, GRID).sum(axis=1))) < -55
    peaks = abs(before).max(axis=(1, 2))
    levels = {"frame_max": peaks, "first_frame": peaks[[0] * 5], 40.0: np.full(5, 40.0)}[reference]
    want = np.clip(20 * np.log10(abs(before[:4]) / levels[:4, None, None]), -30, 0)
    assert got["data"][:4] == approx(want, abs=1e-3)
    assert (got["data"][4] == -30).all()
    assert got["level"] == approx(levels, rel=1e-6)


@pytest.mark.parametrize("batch", [1, 4])
def test_a_blank_first_frame_is_not_the_reference(sono, batch):
    scan = small(5)
    iq = frames_for(scan, 4) * np.float32([0, 0, 1, 0.1]).reshape(-1, 1, 1, 1)
    stages = [iq_source(sono, scan, iq) | {"batch_frames": batch}, *imaging(GRID)]
    got = sono.output([*stages, stage("db", "log_compress", reference="first_frame")])["data"]
    peaks = abs(scan.beamform(iq[2:], GRID).sum(axis=1)).max(axis=(1, 2))
    assert (got[:2] == -60).all()
    assert got[2:].max(axis=(1, 2)) == approx(20 * np.log10(peaks / peaks[0]), abs=0.05)


@pytest.mark.parametrize(
    ("pitch", "half_width_mm"), [(0.3e-3, 9.45), (0.15e-3, 42.31 / np.sqrt(2))]
)
def test_the_default_grid_covers_the_record(cpu, pitch, half_width_mm):
    scan = Scan(64, pitch=pitch, t0=10e-6, n_samples=900)
    saved = cpu.output(
        [
            scan.source(cpu.folder, scan.rf()),
            *imaging(None)[:1],
            stage("das", "beamform"),
            stage("sum", "accumulate"),
        ]
    )
    assert 1e3 * saved["z_m"][[0, -1]] == approx((7.7, 42.31), abs=0.01)
    assert 1e3 * saved["x_m"][[0, -1]] == approx((-half_width_mm, half_width_mm), abs=0.01)
    assert max(np.diff(saved["x_m"]).max(), np.diff(saved["z_m"]).max()) <= 0.154e-3
    assert peak(saved)[:2] == approx((0, 30), abs=0.06)


def test_a_grid_coarser_than_a_wavelength_gets_a_warning(cpu):
    scan = Scan(4)
    source = scan.source(cpu.folder, scan.rf())
    assert "warning" not in cpu.run([source, *imaging(around(count=9))]).stderr
    assert "exceeds the wavelength" in cpu.run([source, *imaging(around(count=5))]).stderr


@pytest.mark.parametrize(("n_transmits", "batch"), [(5, 24), (11, 16)])
def test_a_cpu_s_batches_of_rf_fill_its_vectors(cpu, n_transmits, batch):
    """The IQ is made inside the kernel, so it takes nothing from the batch."""
    scan = Scan(128, angles=[0.0] * n_transmits, n_samples=1000)
    source = stage("rf", "simulate", acquisition=scan.acquisition(), n_samples=1000, n_frames=99)
    source |= {"dtype": "int16", "scatterers": [{"position_m": [0, 0, 0.01]}]}
    plan = cpu("check", cpu.config([source, *imaging(GRID)])).stdout
    assert "iq (demodulate) + das (beamform)" in plan
    assert f"in batches of up to {batch};" in plan
