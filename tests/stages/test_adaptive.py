"""Delayed channels and the methods on them, against their published formulas and physics."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.live.remote import GRID as LIVE_GRID
from tests.live.remote import SCAN as LIVE_SCAN
from tests.live.remote import Z_M, Scanner
from tests.physics import Scan, error_db, noise, width
from tests.stages import test_methods
from tests.support import WHOLE_APERTURE, imaging, stage

SCAN = Scan(37, t0=2.03e-6, n_samples=330, angles=[-0.1, 0.02, 0.15])
GRID = {"x_m": [-0.004, 0.0043, 13], "z_m": [0.004, 0.011, 11]}
X, Z = np.meshgrid(np.linspace(*GRID["x_m"]), np.linspace(*GRID["z_m"]))
POINTS = [(-0.004 + 0.0083 / 3, 0.0075), (0.0043, 0.011)]
IQ = noise(2, 3, 37, 330) + sum(
    30 * SCAN.analytic(*at) * np.exp(-2j * np.pi * SCAN.fc * (SCAN.time - SCAN.t0)) for at in POINTS
).astype(np.complex64)
METHODS = ["minimum_variance", "slsc", "phase_coherence"]
each_method = pytest.mark.parametrize("method", METHODS)


def minimum_variance(rows, own, subarray_size=32, diagonal_loading=0.01):
    """Synnevag, Austeng and Holm, 2007 and 2009, times the number of channels."""
    n = len(own)
    size = max(min(subarray_size, n // 2), 1)
    subarrays = np.lib.stride_tricks.sliding_window_view(rows, size, axis=-1).reshape(-1, size)
    covariance = subarrays.T @ subarrays.conj()
    covariance += diagonal_loading * np.trace(covariance) / size * np.eye(size)
    weights = np.linalg.solve(covariance, np.ones(size))
    mean = np.lib.stride_tricks.sliding_window_view(own, size).mean(axis=0)
    return n * np.vdot(weights / weights.sum(), mean)


def slsc(rows, own, max_lag=None):
    """Lediju, Trahey, Byram and Dahl, 2011, as a mean over the lags."""
    lags = range(1, min(max_lag or max(round(len(own) / 5), 1), len(own) - 1) + 1)
    unit = rows / np.linalg.norm(rows, axis=0)
    coherence = (unit.T @ unit.conj()).real
    return max(np.mean([np.diagonal(coherence, lag).mean() for lag in lags]), 0)


def phase_coherence(_, own, phase_sensitivity=1):
    """Camacho, Parrilla and Fritsch, 2009."""
    spread = min(np.angle(own).std(), np.angle(-own).std())
    return own.sum() * max(0, 1 - phase_sensitivity * spread / (np.pi / 3**0.5))


def defined(method, channels, axial_averaging=0, **keys):
    """The image of [channel][z][x], in which a channel outside a pixel's aperture is 0."""
    formula = dict(zip(METHODS, [minimum_variance, slsc, phase_coherence], strict=True))[method]
    image = np.zeros(channels.shape[1:], complex)
    for z, x in np.ndindex(image.shape):
        column = channels[channels[:, z, x] != 0, :, x].T
        rows = column[max(z - axial_averaging, 0) : z + axial_averaging + 1]
        image[z, x] = formula(rows, column[z], **keys)
    return image


def source(sono, frames, scan=SCAN, **keys):
    return test_methods.source(sono, frames, scan, **keys)


def delayed(frame, scan=SCAN, grid=GRID):
    return scan.delayed(frame.astype(complex), grid, mixer=None if np.iscomplexobj(frame) else 0)


def das(grid=GRID, **keys):
    keys = WHOLE_APERTURE | {"precision": "float32"} | keys
    return stage("das", "beamform", grid=grid, transmit_weights="none", **keys)


def image_of(sono, frames, *words, scan=SCAN, **keys):
    stages = [source(sono, frames, scan), das(**keys), stage("sum", "accumulate")]
    return sono.output(stages, *words)["data"]


@pytest.mark.parametrize("frames", [IQ, IQ.real.copy()], ids=["IQ", "RF"])
@pytest.mark.parametrize("group", [2, 3])
def test_kept_channels_are_delayed_and_weighted(sono, frames, group):
    groups = stage("up", "upload", transmits_per_stream=group)
    keys = {"keep": "channel", "f_number": 1.37, "window": "hann"}
    got = sono.output([source(sono, frames), groups, das(**keys)])["data"]
    assert got.dtype == frames.dtype
    want = [delayed(frame).sum(axis=0) * SCAN.window(X, Z, 1.37, "hann") for frame in frames]
    assert error_db(got, want) < -90


@pytest.mark.parametrize(("keep", "count"), [("channel", 37), ("transmit", 3)])
@pytest.mark.parametrize(
    "keys",
    [
        {"interpolation": "cubic"},
        {"grid": {"points_m": [[1e-4 * i, 0, 0.005 + 7e-5 * i] for i in range(45)]}},
        {"grid": {"x_m": [-0.002, 0.002, 5], "y_m": [0, 0.001, 3], "z_m": [0.004, 0.02, 9]}},
        {
            "layers": [
                {"sound_speed_m_per_s": 1540, "bottom_m": 0.003},
                {"sound_speed_m_per_s": 2e3},
            ]
        },
    ],
    ids=["cubic", "points", "volume", "layers"],
)
def test_what_is_kept_adds_up_to_the_image(sono, keep, count, keys):
    keys = stage("das", "beamform", grid=GRID, precision="float32") | keys
    rf = source(sono, IQ[0])
    image = sono.output([rf, keys, stage("sum", "accumulate")])["data"]
    parts = sono.output([rf, keys | {"keep": keep}])["data"]
    assert parts.shape == (1, count, *image.shape[1:])
    assert error_db(parts.sum(axis=1), image) < -70


def test_accumulate_keeps_the_channels(sono):
    assert error_db(image_of(sono, IQ[0], keep="channel")[0], delayed(IQ[0]).sum(axis=0)) < -90


@pytest.mark.parametrize(
    ("method", "keys"),
    [
        ("minimum_variance", {}),
        ("minimum_variance", {"subarray_size": 7, "diagonal_loading": 0.1, "axial_averaging": 2}),
        ("slsc", {}),
        ("slsc", {"max_lag": 99, "axial_averaging": 1}),
        ("phase_coherence", {}),
        ("phase_coherence", {"phase_sensitivity": 0.6}),
    ],
)
@pytest.mark.parametrize("f_number", [0, 1.13])
def test_definition(sono, method, keys, f_number):
    weights = SCAN.window(X, Z, f_number, "rect") if f_number else 1
    want = [defined(method, delayed(frame).sum(axis=0) * weights, **keys) for frame in IQ]
    assert error_db(image_of(sono, IQ, method=method, f_number=f_number, **keys), want) < -65


@pytest.mark.parametrize("level", ["portable", "avx2", "avx512", "cuda"])
@pytest.mark.parametrize("n_elements", [2, 3, 16, 33, 71, 250])
def test_every_unit_on_apertures_of_odd_sizes(cpu, has_gpu, level, n_elements):
    cpu.device = level if level == "cuda" else f"cpu:{level}"
    scan = Scan(n_elements, pitch=5e-5, n_samples=400)
    frame = noise(1, n_elements, 400) + 0.5
    if not (has_gpu if level == "cuda" else runs(level)):
        pytest.skip(f"no {level}")
    sizes = [{"subarray_size": 256, "axial_averaging": 1}, {"axial_averaging": 1}, {}]
    for method, keys in zip(METHODS, sizes, strict=True):
        got = image_of(cpu, frame, scan=scan, method=method, **keys)[0]
        assert error_db(got, defined(method, delayed(frame, scan)[0], **keys)) < -60, method


def runs(level):
    with open("/proc/cpuinfo") as file:
        return {"portable": "", "avx2": "avx2", "avx512": "avx512vl"}[level] in file.read()


@pytest.mark.parametrize("method", METHODS[:2])
def test_real_rf(sono, method):
    rf = IQ[0].real.copy()
    got = image_of(sono, rf, method=method, axial_averaging=2)[0]
    assert got.dtype == np.float32
    assert error_db(got, defined(method, delayed(rf).sum(axis=0), 2)) < -60


@each_method
@pytest.mark.parametrize("scale", [1e-24, 1e24])
def test_the_scale_of_the_samples_does_not_matter(sono, method, scale):
    got = image_of(sono, IQ[0] * np.float32(scale), method=method)[0].astype(complex)
    want = defined(method, delayed(IQ[0]).sum(axis=0))
    assert error_db(got if method == "slsc" else got / scale, want) < -65


@each_method
def test_dead_elements_and_silence(sono, method):
    probe = SCAN.acquisition()["probe"] | {"dead_elements": [0, 17]}
    frames = np.stack([IQ[0], 0 * IQ[0]])
    stages = [source(sono, frames, probe=probe), das(method=method), stage("sum", "accumulate")]
    got = sono.output(stages)["data"]
    alive = ~np.isin(np.arange(37), [0, 17])
    assert error_db(got[0], defined(method, delayed(IQ[0]).sum(axis=0)[alive])) < -65
    assert not got[1].any()


@each_method
def test_the_transmits_parts_add_up_to_the_image(sono, method):
    parts = sono.output([source(sono, IQ[0]), das(method=method)])["data"][0]
    assert error_db(parts.sum(axis=0), defined(method, delayed(IQ[0]).sum(axis=0))) < -65


@pytest.mark.parametrize("axial_averaging", [0, 1, 5])
def test_slsc_at_automatic_precision(sono, axial_averaging):
    keys = {"method": "slsc", "axial_averaging": axial_averaging, "precision": "auto"}
    want = defined("slsc", delayed(IQ[0]).sum(axis=0), axial_averaging)
    assert error_db(image_of(sono, IQ[0], **keys)[0], want) < -55


def test_back_projection_keeps_channels_too(sono):
    rf = source(sono, IQ[0, :1].real + 7, transmits={"type": "none"})
    image = sono.output([rf, stage("das", "beamform", grid=GRID)])["data"]
    stages = [rf, stage("das", "beamform", grid=GRID, keep="channel")]
    assert error_db(sono.output(stages)["data"].sum(axis=1), image[:, 0]) < -55
    sono("verify", sono.config(stages))


def test_the_method_and_its_keys_change_between_frames(device_lab):
    changes = [{"method": method} for method in ["das", *METHODS]]
    changes += [{"method": "minimum_variance", "subarray_size": 3}, {"method": "das"}]
    scanner = Scanner(device_lab, imaging(LIVE_GRID))
    for keys in changes:
        scanner.set({f"das.{key}": value for key, value in keys.items()})
        scanner.send()
    frames = scanner.frames()
    rf = LIVE_SCAN.source(device_lab.folder, LIVE_SCAN.rf(z=Z_M))
    for keys, got in zip(changes, frames, strict=True):
        fresh = device_lab.runner.output([rf, *imaging(LIVE_GRID, **keys)])["data"][0]
        assert error_db(got, fresh) < -50


def point_image(sono, method, noise_level):
    scan = Scan()
    rf = scan.rf() + noise_level * noise(1, 128, 1100).real
    grid = {"x_m": [-0.0015, 0.0015, 201], "z_m": [0.0297, 0.0303, 9]}
    keys = stage("das", "beamform", grid=grid, method=method)
    stages = [scan.source(sono.folder, rf), stage("iq", "demodulate"), keys]
    saved = sono.output([*stages, stage("sum", "accumulate")])
    return abs(saved["data"][0, 4]), saved["x_m"]


@pytest.mark.parametrize(("method", "share"), [("minimum_variance", 0.5), ("phase_coherence", 0.7)])
def test_default_settings_narrow_a_point(sono, method, share):
    plain, x_m = point_image(sono, "das", 0.03)
    sharp, _ = point_image(sono, method, 0.03)
    assert np.argmax(sharp) == approx(100, abs=1)
    assert width(sharp, x_m, np.argmax(sharp)) < share * width(plain, x_m, 100)
    assert sharp.max() == approx(plain.max(), rel=0.4)


def test_slsc_of_speckle_follows_van_cittert_zernike(sono):
    """Focused on transmit, coherence falls in a line to 0 at the lag of the whole aperture."""
    scan = Scan(16, t0=23e-6, n_samples=130, angles=None, sigma=0.3e-6)
    rng = np.random.default_rng(3)
    places = rng.uniform([-0.007, 0.018], [0.007, 0.022], (400, 2))
    rf = sum(rng.normal() * scan.rf(x, z) for x, z in places).astype(np.float32)
    grid = {"x_m": [-0.003, 0.003, 25], "z_m": [0.019, 0.021, 27]}
    keys = das(grid, method="slsc", max_lag=6, axial_averaging=13)
    stages = [scan.source(sono.folder, rf), stage("iq", "demodulate"), keys]
    image = sono.output([*stages, stage("sum", "accumulate")])["data"][0]
    assert image.real.mean() == approx(1 - 3.5 / 16, abs=0.07)


@pytest.mark.parametrize("keys", [{"keep": "channel"}, *({"method": m} for m in METHODS)], ids=str)
def test_verify(sono, keys):
    grid = {"x_m": [-0.002, 0.002, 9], "z_m": [0.007, 0.008, 21]}
    rf = source(sono, (SCAN.rf(0, 0.0075) + 0.1 * noise(3, 37, 330).real))
    stages = [rf, stage("iq", "demodulate"), stage("das", "beamform", grid=grid, **keys)]
    stages += [stage("sum", "accumulate"), stage("db", "log_compress")]
    result = json.loads(sono("verify", sono.config(stages), "--json").stdout)
    assert result["ok"]
    assert -200 < next(row for row in result["edges"] if row["stage"] == "das")["error_db"] < -60


MATRIX = {"positions_m": [[3e-4 * (e % 6), 3e-4 * (e // 6), 0] for e in range(37)]}


@pytest.mark.parametrize(
    ("keys", "acquisition", "words"),
    [
        ({"keep": "channel", "method": "dmas"}, {}, "keep: channels add up to the image only"),
        ({"keep": "transmit", "method": "slsc"}, {}, "keep: slsc makes one image"),
        ({"method": "phase_coherence"}, {}, "needs IQ; add demodulate"),
        ({"method": "slsc"}, {"probe": MATRIX}, "numbered along one row"),
        ({"method": "slsc", "max_lag": 2.5}, {}, "max_lag: need a whole number"),
        (
            {"method": "slsc", "axial_averaging": 1, "grid": {"points_m": [[0, 0, 0.005]]}},
            {},
            "axial_averaging: a list of points has no rows",
        ),
    ],
)
def test_refusals(cpu, keys, acquisition, words):
    stages = [source(cpu, IQ[0].real.copy(), **acquisition), das(**keys)]
    assert words in cpu.run(stages, status=2).stderr
