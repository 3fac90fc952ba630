"""The clutter filter and the Doppler stages, against NumPy, physics and a real recording."""

import json
import os
import subprocess
from functools import cache

import numpy as np
import pytest
from pytest import approx

from tests.live.lab import acquire, save
from tests.live.remote import Remote
from tests.physics import Scan
from tests.support import ROOT, imaging, recording, stage

RATE = 2000
N_FRAMES = 40
SCAN = Scan(32, fs=10e6, t0=10e-6, n_samples=72, angles=[-0.05, 0.05])
GRID = {"x_m": [-0.0015, 0.0015, 41], "z_m": [0.009, 0.011, 37]}
X, Z = np.meshgrid(np.linspace(*GRID["x_m"]), np.linspace(*GRID["z_m"]))


def iq_of(x, z):
    """Points of one strength, as [transmit][element][sample]."""
    mixer = np.exp(-2j * np.pi * SCAN.fc * (SCAN.time - SCAN.t0))
    return SCAN.analytic(x, z).sum(axis=2) * mixer


@cache
def blood_and_tissue():
    """A vessel down the middle whose scatterers are as dense as the tissue's, and 60 dB weaker."""
    random = np.random.default_rng(0)
    x, z = random.uniform(-0.002, 0.002, 120), random.uniform(0.0085, 0.0115, 120)
    blood_x, blood_z = random.uniform(-3e-4, 3e-4, 18), random.uniform(0.009, 0.012, 18)
    speed = 0.06 * (1 - (blood_x / 4e-4) ** 2)
    times = np.arange(N_FRAMES) / RATE
    tissue = np.array([iq_of(x + 1e-3 * t, z + 2e-3 * t) for t in times])
    blood = np.array([1e-3 * iq_of(blood_x, blood_z - speed * t) for t in times])
    return blood, tissue


def recorded():
    return sum(blood_and_tissue()).astype(np.complex64)


def images_of(iq):
    """[frame][pixel], in float64."""
    after_first = SCAN.flight(X.ravel(), Z.ravel()) - SCAN.t0
    part, whole = np.modf(after_first * SCAN.fs)
    turn = np.exp(2j * np.pi * SCAN.fc * after_first)
    images = []
    for frame in iq.astype(complex):
        before, after = (np.take_along_axis(frame, whole.astype(int) + k, axis=2) for k in (0, 1))
        images.append((((1 - part) * before + part * after) * turn).sum(axis=(0, 1)))
    return np.array(images)


def filtered(x, method, n_removed):
    if method == "svd":
        basis = np.linalg.svd(x, full_matrices=False)[0][:, :n_removed]
    else:
        times = np.linspace(-1, 1, len(x))
        basis = np.linalg.qr(np.polynomial.legendre.legvander(times, n_removed)[:, :-1])[0]
    return x - basis @ (basis.conj().T @ x)


def power_db(x):
    return 10 * np.log10(np.mean(abs(x) ** 2, axis=0))


def ensembles(runner, iq, n_frames=N_FRAMES, **keys):
    keys = {"demodulation_frequency_hz": SCAN.fc, "frame_rate_hz": RATE} | keys
    source = SCAN.source(runner.folder, iq, **{k: v for k, v in keys.items() if v})
    return [source, *imaging(GRID), stage("all", "ensemble", n_frames=n_frames)]


def clutter(n_removed, method="svd"):
    return stage("blood", "clutter_filter", method=method, n_removed=n_removed)


POWER, VELOCITY = stage("power", "power_doppler"), stage("velocity", "color_doppler")


@pytest.mark.parametrize(("method", "n_removed"), [("svd", 4), ("polynomial", 6)])
def test_blood_60_db_under_moving_tissue(sono, method, n_removed):
    iq = recorded()
    stages = [*ensembles(sono, iq), clutter(n_removed, method), POWER]
    got = 10 * np.log10(sono.output(stages)["data"].ravel())
    want = power_db(filtered(images_of(iq), method, n_removed))
    assert abs(got - want).max() < 1
    assert "blood (clutter_filter) + power" in sono("check", "graph.json").stdout

    # What is left is the blood, and samples in half precision would not have done.
    blood, tissue = (power_db(images_of(part)) for part in blood_and_tissue())
    vessel = abs(X.ravel()) < 2e-4
    assert np.median(tissue) - np.median(blood[vessel]) == approx(60, abs=4)
    assert np.median((got - blood)[vessel]) == approx(0, abs=2)
    halves = iq.view(np.float32).astype(np.float16).astype(np.float32).view(np.complex64)
    assert abs(power_db(filtered(images_of(halves), method, n_removed)) - want).max() > 3


@pytest.mark.parametrize("method", ["svd", "polynomial"])
@pytest.mark.parametrize("n_removed", [0, 1, 12])
def test_each_ensemble_is_filtered_as_numpy_would(sono, method, n_removed):
    random = np.random.default_rng(1)
    iq = random.normal(size=(39, 2, 32, 72, 2)).astype(np.float32).view(np.complex64)[..., 0]
    stages = [
        *ensembles(sono, iq, 13),
        stage("before", "save", path="before.h5"),
        clutter(n_removed, method),
        stage("after", "save", path="after.h5"),
        POWER,
    ]
    power = sono.output(stages)["data"].reshape(3, -1)
    before, after = (sono.saved(f"{n}.h5")["data"].reshape(3, 13, -1) for n in ("before", "after"))
    want = np.array([filtered(x.astype(complex), method, n_removed) for x in before])
    assert np.linalg.norm(after - want) < 1e-5 * np.linalg.norm(want)
    assert power == approx(np.mean(abs(want) ** 2, axis=1), rel=1e-3, abs=1e-5 * want.var())


@pytest.mark.parametrize("towards", [0.03, -0.1])
def test_a_point_has_its_speed_towards_the_probe(sono, towards):
    # From RF at four samples a period, so that demodulation has its say in the sign.
    scan = Scan(32, t0=10e-6, n_samples=144, angles=SCAN.angles)
    iq = np.array([scan.rf(0, 0.01 - towards * (f - 2) / RATE) for f in range(5)])
    source = scan.source(sono.folder, iq, frame_rate_hz=RATE)
    stages = [source, *imaging(GRID, f_number=3), stage("all", "ensemble", n_frames=5)]
    velocity = sono.output([*stages, VELOCITY | {"range_db": 10}])["data"][0]
    assert velocity[18, 20] == approx(towards, rel=0.03)
    assert not velocity[:6].any() and not velocity[-6:].any()
    assert "Nyquist limit 0.154 m/s" in sono("check", "graph.json").stdout


def approaching(runner, *stages, n_legs=2, harmonic=1, layers=(), **keys):
    """A point that comes closer at 0.03 m/s. Twin pulses leave only its even harmonics."""
    scan = Scan(16, fs=40e6, t0=n_legs * 6.5e-6 - 1.5e-6, n_samples=144, angles=[0, 0])
    z = 0.01 - 0.03 * np.arange(-2, 3).reshape(-1, 1, 1, 1) / RATE
    t = scan.time - ((n_legs - 1) * z + np.hypot(scan.x[:, None], z)) / scan.c
    echo = np.exp(-0.5 * (t / scan.sigma) ** 2) * np.cos(2 * np.pi * harmonic * scan.fc * t)
    rf = np.repeat(echo, 2, axis=1).astype(np.float32)
    source = scan.source(runner.folder, rf, frame_rate_hz=RATE, **keys)
    return [source, *stages, *imaging(GRID, layers=layers)[1:]]


def velocity_of(runner, images):
    tail = [stage("all", "ensemble", n_frames=5), VELOCITY, save()]
    runner.run([*images, *tail], "--overwrite")
    return runner.saved("out.h5")["data"][0, 18, 20]


IQ, TWINS = stage("iq", "demodulate"), stage("twins", "pulse_inversion")


def test_a_source_of_sound_has_its_speed_in_a_saved_image_too(cpu):
    images = approaching(cpu, IQ, n_legs=1, transmits={"type": "none"})
    direct = velocity_of(cpu, [*images, stage("keep", "save", path="sum.h5")])
    replayed = velocity_of(cpu, [stage("file", "replay", path="sum.h5")])
    assert (direct, replayed) == approx((0.03, 0.03), rel=0.03)


@pytest.mark.parametrize("bottom_m", [0.0108, [[-0.01, 0.0101], [0.01, 0.0111]]])
def test_flow_above_an_interface_in_the_grid_has_its_own_layers_speed(sono, bottom_m):
    layers = [{"sound_speed_m_per_s": 1540, "bottom_m": bottom_m}, {"sound_speed_m_per_s": 3000}]
    assert velocity_of(sono, approaching(sono, IQ, layers=layers)) == approx(0.03, rel=0.03)
    assert json.loads(sono("verify", "graph.json", "--json").stdout)["ok"]


def test_a_layer_under_the_grid_changes_no_velocity(cpu):
    layers = [{"sound_speed_m_per_s": 1540, "bottom_m": 0.02}, {"sound_speed_m_per_s": 3000}]
    assert velocity_of(cpu, approaching(cpu, IQ, layers=layers)) == approx(0.03, rel=0.03)


@pytest.mark.parametrize("first", [TWINS, stage("band", "bandpass", low_hz=7e6, high_hz=13e6)])
def test_a_harmonic_needs_its_own_frequency(cpu, first):
    images = approaching(cpu, first, IQ, harmonic=2)
    tail = [stage("all", "ensemble", n_frames=5), VELOCITY]
    assert "removed the stated 5 MHz" in cpu.run([*images, *tail], status=2).stderr
    cpu.run([*images, stage("keep", "save", path="sum.h5")])
    again = stage("rf", "replay", path="sum.h5")
    assert "center_frequency_hz" in cpu.run([again, *tail], status=2).stderr
    iq = IQ | {"center_frequency_hz": 10e6}
    for stages in ([first, iq], [iq, first]):
        assert velocity_of(cpu, approaching(cpu, *stages, harmonic=2)) == approx(0.03, rel=0.03)


def test_the_disk_turns_at_its_stated_rate(sono):
    grid = {"x_m": [-0.0125, 0.0125, 251], "z_m": [0.010, 0.035, 251]}
    stages = [
        stage("rf", "replay", path=str(recording("PWI_disk.mat"))),
        *imaging(grid, f_number=1.5),
        stage("all", "ensemble", n_frames=32),
        VELOCITY,
    ]
    saved = sono.output(stages)
    assert "Nyquist limit 0.74 m/s" in sono("check", "graph.json").stdout
    (v,), (x, z) = saved["data"], np.meshgrid(saved["x_m"], saved["z_m"])
    inside = np.hypot(x + 0.0007, z - 0.0226) < 0.008
    terms = np.stack([x[inside], z[inside] - 0.0226, np.ones(inside.sum())], axis=1)
    along_x, along_z, offset = np.linalg.lstsq(terms, v[inside], rcond=None)[0]
    assert (along_x, along_z) == approx((-60.4, 0), abs=2)
    assert -offset / along_x == approx(-0.76e-3, abs=1e-4)
    for x_m, towards in ((-0.005, 0.254), (0.005, -0.347)):
        square = (abs(x - x_m) < 5.1e-4) & (abs(z - 0.0226) < 5.1e-4)
        assert v[square].mean() == approx(towards, abs=0.015)


def test_the_filter_changes_between_ensembles(device_lab):
    lab, iq = device_lab, recorded()[:10]
    file, *imaged = ensembles(lab.runner, iq, 10)
    endpoint = lab.endpoint("shm")
    source = acquire(endpoint, iq, acquisition=file["acquisition"])
    remote = Remote(lab, [source, *imaged, clutter(1), POWER, save()])
    producer = lab.producer(endpoint, iq)
    settings = [("svd", 1), ("svd", 3), ("polynomial", 2)]
    for n, (method, n_removed) in enumerate(settings):
        remote.set({"blood.method": method, "blood.n_removed": n_removed})
        assert "leave nothing" in remote.refusal(set={"blood.n_removed": 10})
        for index in range(10):
            producer.send(10 * n + index, index=index)
        remote.run.wait_until(lambda n=n: remote.row("power")["frames_out"] > n)
    producer.end()
    remote.run.finish()
    for got, setting in zip(lab.saved("out.h5")["data"], settings, strict=True):
        assert (
            abs(10 * np.log10(got.ravel()) - power_db(filtered(images_of(iq), *setting))).max() < 1
        )


def test_a_blank_ensemble_gives_zeros(sono):
    stages = ensembles(sono, np.zeros((8, 2, 32, 72), np.complex64), 8)
    for last in (POWER, VELOCITY | {"range_db": 20}):
        assert not sono.output([*stages, clutter(2), last])["data"].any()


@pytest.mark.parametrize("last", [[POWER], [VELOCITY | {"range_db": 15}], []])
def test_verify_checks_each_stage(sono, last):
    config = sono.config([*ensembles(sono, recorded()), clutter(8), *last])
    edges = json.loads(sono("verify", config, "--json").stdout)["edges"]
    assert {edge["verdict"] for edge in edges} == {"ok"}
    assert edges[-1]["stage"] == (last[0]["name"] if last else "blood")


@pytest.mark.parametrize("method", ["svd", "polynomial"])
def test_verify_says_when_only_rounding_is_left(cpu, method):
    still = recorded()[[0] * 8]
    config = cpu.config([*ensembles(cpu, still, 8), clutter(1, method), POWER])
    result = json.loads(cpu("verify", config, "--json").stdout)
    verdicts = {edge["stage"]: edge["verdict"] for edge in result["edges"]}
    assert verdicts.pop("blood") == "not checked" and set(verdicts.values()) == {"ok"}
    assert "only rounding" in result["message"]


@pytest.mark.parametrize(
    ("keys", "stages", "words"),
    [
        ({}, [clutter(9)], ["n_removed", "9", "8 frames"]),
        ({}, [clutter(8, "polynomial")], ["n_removed", "leave nothing"]),
        ({}, [stage("blood", "clutter_filter")], ["n_removed", "missing"]),
        ({"frame_rate_hz": None}, [VELOCITY], ["acquisition.frame_rate_hz"]),
        ({}, [POWER | {"input": "sum"}], ["after ensemble"]),
        ({}, [POWER, VELOCITY], ["after ensemble"]),
    ],
)
def test_bad_input(cpu, keys, stages, words):
    before = ensembles(cpu, np.ones((8, 2, 32, 72), np.complex64), 8, **keys)
    message = cpu.run([*before, *stages], status=2).stderr
    assert all(word in message for word in [stages[-1]["name"], *words]), message


@pytest.mark.parametrize("last", [clutter(1), POWER, VELOCITY])
def test_an_image_of_real_rf_is_refused(cpu, last):
    scan = Scan(8)
    stages = [scan.source(cpu.folder, scan.rf()), *imaging(GRID)[1:], last]
    assert "add demodulate" in cpu.run(stages, status=2).stderr


def compile_library(path, text):
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(compiler, input=text, text=True, check=True)


def test_only_svd_needs_lapack(cpu):
    compile_library(cpu.folder / "liblapack.so.3", "int nothing;")
    folders = f"{cpu.folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    env = os.environ | {"LD_LIBRARY_PATH": folders}
    stages = ensembles(cpu, np.ones((8, 2, 32, 72), np.complex64), 8)
    cpu.run([*stages, clutter(2, "polynomial"), POWER], env=env)
    assert "liblapack3" in cpu.run([*stages, clutter(2), POWER], env=env, status=2).stderr


@pytest.mark.unsanitized
def test_the_host_s_own_blas_is_never_called(cpu):
    """MATLAB's has the same names, and other integers."""
    names = ("zheevr_", "zhetrd_", "zhemv_", "ilaenv_")
    traps = "".join(f"void {name}(void) {{ __builtin_trap(); }}" for name in names)
    compile_library(cpu.folder / "host.so", traps)
    env = os.environ | {"LD_PRELOAD": str(cpu.folder / "host.so")}
    cpu.run([*ensembles(cpu, recorded()), clutter(8), POWER], env=env)


def test_the_example_finds_its_vessels_and_their_flow(sono):
    config = json.loads((ROOT / "configs/functional.json").read_text())
    saves = [stage(f"{n}_h5", "save", input=n, path=f"{n}.h5") for n in ("power", "velocity")]
    sono.run(config["stages"] + saves)
    saved = sono.saved("power.h5")
    power, velocity = saved["data"][0], sono.saved("velocity.h5")["data"][0]
    x, z = np.meshgrid(saved["x_m"], saved["z_m"])
    apart = np.ones_like(x, bool)
    cores = []
    for vessel in config["stages"][0]["clouds"][1:3]:
        (x0, _, z0), (x1, _, z1) = vessel["from_m"], vessel["to_m"]
        length = np.hypot(x1 - x0, z1 - z0)
        off = abs((x - x0) * (z1 - z0) - (z - z0) * (x1 - x0)) / length
        towards = vessel["flow_m_per_s"] * (z0 - z1) / length
        assert np.median(velocity[off < 4e-5]) == approx(towards, rel=0.25)
        apart &= off > vessel["width_m"] + 3e-4
        cores.append(np.median(power[off < 4e-5]))
    assert min(cores) > 100 * np.median(power[apart])


CLOUD = {"from_m": [0, 0, 0.009], "to_m": [0, 0, 0.011], "width_m": 0.001, "n_scatterers": 5}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "scatterers: missing"),
        ({"clouds": [CLOUD, CLOUD | {"to_m": CLOUD["from_m"]}]}, "clouds[1]: to_m"),
        ({"clouds": [CLOUD | {"flow_m_per_s": 1}]}, "needs acquisition.frame_rate_hz"),
    ],
)
def test_bad_clouds(cpu, keys, words):
    source = stage("rf", "simulate", acquisition=Scan(8).acquisition(), n_samples=9, **keys)
    assert words in cpu.run([source], status=2).stderr


def test_bench_checks_and_times_the_filter(sono):
    (row,) = json.loads(sono("bench", "disk-power", "--json").stdout)
    assert row["power_off_db"] < 0.05 and row["filter_ms"] > 0
