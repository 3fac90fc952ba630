"""The coherence factor and DMAS against their definitions, written out over pairs, and physics."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.live.lab import receive
from tests.live.remote import GRID as LIVE_GRID
from tests.live.remote import SCAN as LIVE_SCAN
from tests.live.remote import Z_M, Scanner
from tests.physics import Scan, around, error_db, noise, peak, width
from tests.stages.test_tables import PLANE, Given, converted, write
from tests.support import imaging, stage

SCAN = Scan(9, fs=20e6, t0=2.03e-6, n_samples=260, angles=None)  # the deepest echoes come later
GRID = {"x_m": [-0.003, 0.003, 19], "z_m": [0.006, 0.012, 17]}
X, Z = np.meshgrid(np.linspace(*GRID["x_m"]), np.linspace(*GRID["z_m"]))
IQ = noise(3, 9, 9, SCAN.n_samples)
AUTO_DB = -50
each_method = pytest.mark.parametrize("method", ["coherence_factor", "dmas"])


def over(top, bottom):
    return top / np.where(bottom == 0, np.inf, bottom)


def defined(method, frame, weights=1.0, scan=SCAN, grid=GRID):
    """The image of one frame, in quadratic time."""
    x = scan.delayed(frame.astype(complex), grid, mixer=None if np.iscomplexobj(frame) else 0)
    w = np.broadcast_to(1.0 * weights, x.shape).reshape(-1, *x.shape[-2:])
    x, w = x.reshape(w.shape) * np.sign(w), abs(w)
    if method == "coherence_factor":
        # One less the spread of the samples about each other, as a share of their power.
        spread = (w[:, None] * w * abs(x[:, None] - x) ** 2).sum(axis=(0, 1))
        power = (w[:, None] * w * (abs(x[:, None]) ** 2 + abs(x) ** 2)).sum(axis=(0, 1))
        return (w * x).sum(axis=0) * (1 - over(spread, power))
    products = x[:, None] * x
    terms = w[:, None] * w * over(products, np.sqrt(abs(products)))
    if not np.iscomplexobj(frame):
        return over(2 * terms[np.triu_indices(len(x), 1)].sum(axis=0), w.sum(axis=0))
    phase = np.angle((w * over(x, np.sqrt(abs(x)))).sum(axis=0))
    return over(terms.sum(axis=(0, 1)), w.sum(axis=0)) * np.exp(-1j * phase)


def source(sono, frames, scan=SCAN, **keys):
    if np.iscomplexobj(frames):
        keys |= {"demodulation_frequency_hz": scan.fc}
    return scan.source(sono.folder, frames, **keys)


def beamformed(method, grid=GRID, **keys):
    return imaging(grid, method=method, **keys)[1:]


def hann(f_number):
    leg = SCAN.window(X, Z, f_number, "hann")
    return leg[None] * leg[:, None]


@each_method
@pytest.mark.parametrize("frames", [IQ, IQ.real.copy()], ids=["IQ", "RF"])
@pytest.mark.parametrize(("precision", "bar_db"), [("auto", AUTO_DB), ("float32", -70)])
@pytest.mark.parametrize("f_number", [0, 2.37])
def test_definition(sono, method, frames, precision, bar_db, f_number):
    keys = {"f_number": f_number, "window": "hann" if f_number else "rect", "precision": precision}
    got = sono.output([source(sono, frames), *beamformed(method, **keys)])["data"]
    assert got.dtype == frames.dtype
    want = [defined(method, frame, hann(f_number) if f_number else 1) for frame in frames]
    assert error_db(got, want) < bar_db


@each_method
def test_a_half_matrix_gives_the_image_of_the_full_one(sono, method):
    full = IQ[0] + IQ[0].transpose(1, 0, 2)
    pairs = np.triu_indices(9)
    half = source(sono, full[pairs][None], pairs=np.transpose(pairs).tolist())
    got = sono.output([half, *beamformed(method)])["data"][0]
    assert error_db(got, defined(method, full)) < AUTO_DB


@each_method
def test_a_dead_element_is_no_part_of_the_aperture(sono, method):
    probe = SCAN.acquisition()["probe"] | {"dead_elements": [2]}
    got = sono.output([source(sono, IQ[0], probe=probe), *beamformed(method)])["data"][0]
    alive = np.arange(9) != 2
    assert error_db(got, defined(method, IQ[0], np.outer(alive, alive)[..., None, None])) < AUTO_DB


@each_method
@pytest.mark.parametrize("frames", [IQ, IQ.real.copy()], ids=["IQ", "RF"])
@pytest.mark.parametrize("group", [2, 9])
@pytest.mark.parametrize("apart", [False, True], ids=["fused", "apart"])
def test_groups_and_a_save_before_accumulate_change_nothing(sono, method, frames, group, apart):
    das, total = beamformed(method)
    between = [stage("shares", "save", path="shares.h5")] * apart
    groups = stage("up", "upload", transmits_per_stream=group)
    got = sono.output([source(sono, frames), groups, das, *between, total | {"input": "das"}])
    want = [defined(method, frame) for frame in frames]
    assert error_db(got["data"], want) < AUTO_DB
    if apart:
        assert error_db(sono.saved("shares.h5")["data"].sum(axis=1), want) < AUTO_DB


def test_a_share_is_the_transmits_image_times_the_factor_of_all_pairs(sono):
    got = sono.output([source(sono, IQ[0]), beamformed("coherence_factor")[0]])["data"][0]
    plain = SCAN.beamform(IQ[0], GRID)
    factor = over(defined("coherence_factor", IQ[0]), plain.sum(axis=0))
    assert error_db(got, plain * factor) < AUTO_DB


@each_method
def test_tables_with_large_and_negative_weights(sono, method):
    tables = converted(7, weighted=True)
    scan = Given(n_elements=7, angles=None, t0=3e-6, n_samples=300, tables=tables)
    iq = noise(7, 7, 300)
    stages = beamformed(method, PLANE, tables=[write(sono.folder / "t.h5", tables)])
    got = sono.output([source(sono, iq, scan), *stages])["data"][0]
    assert error_db(got, defined(method, iq, scan.weights(), scan, PLANE)) < AUTO_DB


@each_method
def test_a_list_of_points(sono, method):
    points = {"points_m": np.stack([X, 0 * X, Z], axis=-1).reshape(-1, 3)[::-1].tolist()}
    got = sono.output([source(sono, IQ[0]), *beamformed(method, points)])["data"][0]
    assert error_db(got, defined(method, IQ[0]).ravel()[::-1]) < AUTO_DB


@each_method
def test_levels_follow_the_input_and_silence_is_zero(sono, method):
    scales = np.float32([1e-15, 0, 1e15, 1e-12, 2**31])
    frames = scales[:, None, None, None] * IQ[0]
    got = sono.output([source(sono, frames), *beamformed(method)])["data"]
    assert not got[1].any()
    for image, scale in zip(got[scales > 0], scales[scales > 0], strict=True):
        assert error_db(image, scale * defined(method, IQ[0])) < AUTO_DB


@each_method
@pytest.mark.parametrize("keys", [{}, {"f_number": 1.5, "window": "hann"}], ids=["whole", "hann"])
def test_a_coherent_echo_keeps_its_level_and_phase(sono, method, keys):
    scan = Scan(32, n_samples=500, angles=[-0.1, 0, 0.1], sigma=0.4e-6)
    rf = scan.source(sono.folder, np.float32((700j * scan.analytic(z=0.012)).real))
    grid = around(z=0.012, half=0, count=1)
    plain, got = (
        sono.output([rf, *imaging(grid, method=name, **keys)])["data"].item()
        for name in ("das", method)
    )
    assert got / plain == approx(1, abs=0.002)
    assert np.angle(got) == approx(np.pi / 2, abs=0.01)
    assert keys or abs(got) == approx(700 * 32 * 3, rel=0.01)


@pytest.mark.parametrize("window", ["rect", "hann"])
def test_noise_has_a_coherence_of_one_over_the_number_of_pairs(sono, window):
    scan = Scan(24, n_samples=900, angles=None)
    rf = source(sono, noise(24, 24, 900), scan)
    grid = {"x_m": [-0.01, 0.01, 64], "z_m": [0.005, 0.025, 64]}
    plain, got = (
        sono.output([rf, *beamformed(name, grid, window=window)])["data"]
        for name in ("das", "coherence_factor")
    )
    w = np.hanning(26)[1:-1] if window == "hann" else np.ones(24)
    n_pairs = (w.sum() ** 2 / (w**2).sum()) ** 2
    assert np.mean(abs(got / plain)) == approx(1 / n_pairs, rel=0.07)


@each_method
def test_side_lobes_fall_and_the_point_stays(sono, method):
    scan = Scan(48, n_samples=500, sigma=0.3e-6)
    rf = scan.source(sono.folder, scan.rf(x=0.001, z=0.015))
    grid = {"x_m": [-0.002, 0.004, 121], "z_m": [0.014, 0.016, 41]}
    plain, got = (sono.output([rf, *imaging(grid, method=name)]) for name in ("das", method))
    assert peak(got)[:2] == approx((1, 15), abs=0.01)
    before, after = (abs(saved["data"][0, 20]) for saved in (plain, got))
    x = got["x_m"]
    beside = abs(x - 0.001) > 0.4e-3
    # A side lobe of -13 dB is about squared by DMAS, and cubed by the coherence factor.
    assert 20 * np.log10(after[beside].max() / before[beside].max()) < -10
    assert width(after, x, 60) < 0.8 * width(before, x, 60)


@each_method
def test_deterministic_gives_the_same_bits_in_any_batch(sono, method):
    stages = [source(sono, IQ), *beamformed(method), stage("db", "log_compress")]
    stages[2]["deterministic"] = True
    one, three = (sono.output(stages, "--set", f"rf.batch_frames={n}")["data"] for n in (1, 3))
    assert one.tobytes() == three.tobytes()


@each_method
@pytest.mark.parametrize("kind", ["point", "beside the point", "RF", "layers"])
def test_verify(sono, method, kind):
    scan = Scan(16, n_samples=400, t0=6e-6, angles=[-0.1, 0, 0.1])
    grid = around(x=0.004 * (kind == "beside the point"), z=0.010, count=21)
    layers = [{"sound_speed_m_per_s": 1480, "bottom_m": 0.004}, {"sound_speed_m_per_s": 1600}]
    keys = {"layers": layers} if kind == "layers" else {"f_number": 0.5}
    stages = [*imaging(grid, method=method, **keys), stage("db", "log_compress")]
    stages = [
        scan.source(sono.folder, scan.rf(z=0.010)),
        *(stages[1:3] if kind == "RF" else stages),
    ]
    result = json.loads(sono("verify", sono.config(stages), "--json").stdout)
    assert {row["verdict"] for row in result["edges"] + result["plan"]} == {"ok"}


@pytest.mark.parametrize("apart", [False, True], ids=["fused", "apart"])
def test_the_method_changes_between_frames(device_lab, apart):
    lab, methods = device_lab, ["das", "coherence_factor", "dmas", "das"]
    *front, total = imaging(LIVE_GRID)
    between = [stage("shares", "save", path="shares.h5")] * apart
    groups = stage("up", "upload", transmits_per_stream=1)
    scanner = Scanner(lab, [groups, *front, *between, total | {"input": "das"}])
    for method in methods:
        scanner.set({"das.method": method})
        scanner.send()
    frames = scanner.frames()
    rf = LIVE_SCAN.source(lab.folder, LIVE_SCAN.rf(z=Z_M))
    for method, got in zip(methods, frames, strict=True):
        fresh = lab.runner.output([rf, *imaging(LIVE_GRID, method=method)])["data"][0]
        assert error_db(got, fresh) < AUTO_DB
    assert error_db(frames[1], frames[0]) > -20


@each_method
def test_a_tap_on_beamform_shows_the_shares(device_lab, method):
    lab, endpoint = device_lab, device_lab.endpoint("ipc")
    tap = stage("tap", "tap", input="das", endpoint=endpoint)
    groups = stage("up", "upload", transmits_per_stream=2)
    rf = source(lab.runner, IQ[0]) | {"loop": True, "rate_hz": 50}
    lab.run([rf, groups, *beamformed(method), tap])
    shares = receive(lab.subscriber(endpoint))[-1]
    assert error_db(shares.sum(axis=0), defined(method, IQ[0])) < AUTO_DB
