"""Vector flow, displacement, the spectrum in a gate, and averaged colour Doppler."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from tests.live.lab import acquire, save
from tests.live.remote import Remote
from tests.physics import Scan, noise
from tests.stages.moving import FC, RATE, WAVELENGTH, C, Speckle, grid_of, images
from tests.support import ROOT, imaging, recording, stage

NYQUIST = C * RATE / (4 * FC)
PLANE = grid_of((0.5, 0.25), (41, 70))
VECTOR, SHIFT = stage("flow", "vector_doppler"), stage("flow", "displacement")
SECTOR = {"angle_rad": [0.3, 0.7, 61], "r_m": [0.018, 0.022, 53]}


def ensemble_of(runner, frames, grid=PLANE, **keys):
    return [images(runner, frames, grid, **keys), stage("all", "ensemble", n_frames=len(frames))]


def steady(velocity, n_frames):
    return np.outer(np.arange(n_frames) / RATE, velocity)


def verified(runner):
    edges = json.loads(runner("verify", "graph.json", "--json").stdout)["edges"]
    return {edge["verdict"] for edge in edges if edge["stage"] == "flow"} == {"ok"}


def errors(field, velocity):
    """Each pixel's, as a share of the speed."""
    difference = np.moveaxis(field, 0, -1) - velocity
    return np.linalg.norm(difference, axis=-1) / np.linalg.norm(velocity)


@pytest.mark.parametrize(
    ("steps", "counts", "optics", "velocity", "scatter"),
    [
        ((0.5, 0.25), (41, 70), {}, (0.5, 0), 0.02),
        ((0.5, 0.5), (131, 40), {"f_number": 1}, (-2, 0.7), 0.05),
        ((1, 1), (37, 33), {}, (0.6, -0.6), 0.15),
        ((0.15, 0.1), (90, 73), {"f_number": 3}, (1, 0.3), 0.03),
        ((-0.3, -0.25), (60, 61), {"tilt": 0.25}, (0.8, 0.4), 0.03),
        ((0.2, 0.2), (90, 91), {"tilt": -0.7}, (0.2, 0.8), 0.06),
        ((0.5, 0.7, 0.5), (27, 21, 23), {}, (0.6, -0.9, 0.3), 0.1),
    ],
)
def test_steady_flow_in_any_direction(sono, steps, counts, optics, velocity, scatter):
    grid, velocity = grid_of(steps, counts), NYQUIST * np.array(velocity)
    frames = Speckle(len(steps), **optics).moved(grid, steady(velocity, 8))
    saved = sono.output([*ensemble_of(sono, 1e9 * frames, grid), VECTOR])
    assert len(saved["component"]) == len(steps)
    field = saved["data"][0].reshape(len(steps), -1)
    assert errors(field.mean(axis=1), velocity) < 0.06
    assert np.median(errors(field, velocity)) < scatter
    assert verified(sono)


def test_on_a_sector_the_components_are_still_x_and_z(sono):
    angle, r = np.meshgrid(*(np.linspace(*axis) for axis in SECTOR.values()))
    velocity = NYQUIST * np.array([0.8, -0.3])
    speckle, frames = Speckle(n_waves=200), []
    for dx, dz in steady(velocity, 6):
        x, z = r * np.sin(angle) - dx, r * np.cos(angle) - dz
        frames.append(speckle.at(np.array([0.02 * np.arctan2(x, z), np.hypot(x, z)])))
    (field,) = sono.output([*ensemble_of(sono, np.array(frames), SECTOR), VECTOR])["data"]
    assert np.median(errors(field, velocity)) < 0.05


def test_noise_has_no_velocity_and_does_not_slow_the_flow(sono):
    grid, velocity = grid_of((0.5, 0.5), (80, 100)), NYQUIST * np.array([0.7, 0.4])
    frames = Speckle().moved(grid, steady(velocity, 32))
    frames[:, 50:] = 0
    frames += 0.5 * noise(*frames.shape)
    stages = ensemble_of(sono, frames, grid)
    (field,) = sono.output([*stages, VECTOR])["data"]
    assert field[:, :42].mean(axis=(1, 2)) == approx(velocity, rel=0.05)
    assert not field[:, 60:].any()
    assert sono.output([*stages, VECTOR | {"min_coherence": 0}])["data"].all()
    (cut,) = sono.output([*stages, VECTOR | {"min_coherence": 0, "range_db": 4.5}])["data"]
    assert not cut[:, 60:].any() and np.mean(cut[:, :42] != 0) > 0.9


@pytest.mark.parametrize("window", ["rect", "auto"])
def test_both_components_give_the_disk_s_rotation(sono, window):
    grid = {"x_m": [-0.0125, 0.0125, 126], "z_m": [0.010, 0.035, 168]}
    source = stage("rf", "replay", path=str(recording("PWI_disk.mat")))
    beamformer = imaging(grid, f_number=1.5, window=window)
    saved = sono.output([source, *beamformer, stage("all", "ensemble", n_frames=32), VECTOR])
    x, z = np.meshgrid(saved["x_m"] + 0.00076, saved["z_m"] - 0.0226)
    inside = np.hypot(x, z) < 0.008
    (vx, vz), x, z = saved["data"][0][:, inside], x[inside], z[inside]
    along_z, along_x = np.polyfit(z, vx, 1)[0], np.polyfit(x, vz, 1)[0]
    assert (-along_z, along_x) == approx((62, 62), rel=0.05)
    assert np.degrees(np.median(abs(np.angle((vx + 1j * vz) / (1j * x - z))))) < 5


def shaken(shifts_m, carrier=1.0):
    """A scan, and its RF of a slab of scatterers that moves along z."""
    scan = Scan(24, fc=carrier * FC, t0=10e-6, n_samples=160, sigma=0.2e-6)
    random = np.random.default_rng(2)
    x, z = random.uniform(-0.002, 0.002, 150), random.uniform(0.0085, 0.0115, 150)
    rf = np.array([scan.analytic(x, z + dz).sum(axis=2).real for dz in shifts_m])
    return scan, rf.astype(np.float32)


@pytest.mark.parametrize("as_ensemble", [False, True])
def test_displacement_follows_the_echoes_own_frequency(sono, as_ensemble):
    shifts_m = 1e-6 * np.array([0, 2, 12, 7, -33, -33.2])
    scan, rf = shaken(shifts_m, carrier=0.88)
    source = scan.source(sono.folder, rf, center_frequency_hz=FC, frame_rate_hz=RATE)
    gathering = [stage("all", "ensemble", n_frames=6)] * as_ensemble
    saved = sono.output([source, *imaging(grid_of((0.5, 0.25), (15, 21))), *gathering, SHIFT])
    steps = saved["data"][0] if as_ensemble else saved["data"][1:]
    assert np.median(steps, axis=(1, 2)) == approx(np.diff(shifts_m), rel=0.03)
    if as_ensemble:
        assert saved["time"] == approx(np.arange(1, 6) / RATE)
    else:
        assert not saved["data"][0].any()
    assert verified(sono)


def test_a_shear_wave_has_its_speed(sono):
    grid, speed, rate = grid_of((0.5, 0.5), (90, 12)), 2.0, 10000
    x, z = np.meshgrid(*(np.linspace(*axis) for axis in grid.values()))
    times = np.arange(70)[:, None, None] / rate
    moved = 5e-6 * np.exp(-(((x + 0.007 - speed * times) / 0.0015) ** 2))
    frames = Speckle(n_waves=40).at(np.array([x + 0 * moved, z - moved]))
    got = sono.output([images(sono, frames, grid, frame_rate_hz=None), SHIFT])["data"]
    total = np.cumsum(got, axis=0).mean(axis=1)[:, 25:65]
    assert total.max(axis=0) == approx(5e-6, rel=0.15)
    assert np.polyfit(total.argmax(axis=0) / rate, x[0, 25:65], 1)[0] == approx(speed, rel=0.03)


@pytest.mark.parametrize("kernel_m", [0.001, [0.0012, 0.0004]])
def test_averaging_steadies_color_doppler(sono, kernel_m):
    frames = Speckle().moved(PLANE, steady([0, -0.4 * NYQUIST], 4)) + 0.4 * noise(4, 70, 41)
    stages, color = ensemble_of(sono, frames), stage("flow", "color_doppler")
    plain = sono.output([*stages, color])["data"][0] / NYQUIST
    averaged = sono.output([*stages, color | {"kernel_m": kernel_m}])["data"][0] / NYQUIST
    assert averaged.mean() == approx(0.4, rel=0.04) and averaged.std() < plain.std() / 5
    assert verified(sono)

    def window(count, step, width):
        lags = np.subtract.outer(np.arange(count), np.arange(count)) * step * WAVELENGTH / width
        return np.cos(np.pi / 2 * np.clip(lags, -1, 1)) ** 2

    across, down = np.broadcast_to(kernel_m, 2)
    products = np.sum(frames[1:] * frames[:-1].conj(), axis=0)
    want = np.angle(window(70, 0.25, down) @ products @ window(41, 0.5, across)) / np.pi
    assert averaged == approx(want, abs=1e-4)


def two_vessels(n_frames):
    """Tones: towards the probe with a power of 4 on the left, and away with 1 on the right."""
    cycles = np.where(np.arange(41) < 20, 0.25, -0.125)
    tones = np.where(cycles > 0, 2, 1) * np.exp(2j * np.pi * np.outer(np.arange(n_frames), cycles))
    return tones[:, None] * np.exp(1j * np.angle(noise(70, 41)))


@pytest.mark.parametrize(
    ("n_frames", "keys", "towards", "power"),
    [
        (32, {"gate_m": [-0.002, 0.01]}, 0.5, 4),
        (37, {"gate_m": [0.002, 0, 0.011], "kernel_m": 0, "n_velocities": 256}, -0.25, 1),
    ],
)
def test_a_gate_has_its_vessel_s_velocity_and_power(sono, n_frames, keys, towards, power):
    gate = stage("flow", "spectral_doppler", **keys)
    saved = sono.output([*ensemble_of(sono, two_vessels(n_frames)), gate])
    (spectrum,), velocity = saved["data"], saved["velocity"]
    assert len(velocity) == keys.get("n_velocities", n_frames)
    assert velocity[spectrum.argmax()] == approx(towards * NYQUIST)
    assert spectrum.sum() == approx(power, rel=1e-4)
    assert spectrum[abs(velocity / NYQUIST - towards) > 0.4].max() < 1e-5 * spectrum.max()
    assert saved["gate_m"][0, ::2] == approx([keys["gate_m"][0], keys["gate_m"][-1]])
    assert verified(sono)


def test_the_gate_moves_during_a_run(device_lab):
    lab, scan = device_lab, Scan(32, t0=10e-6, n_samples=144)
    speed = 0.5 * NYQUIST / RATE
    rf = np.array(
        [scan.rf(-0.002, 0.01 - speed * f) + scan.rf(0.002, 0.01 + speed * f) for f in range(8)]
    )
    endpoint = lab.endpoint("shm")
    source = acquire(endpoint, rf, acquisition=scan.acquisition(frame_rate_hz=RATE))
    gate = stage("flow", "spectral_doppler", gate_m=[0, 0.01])
    ensemble = stage("all", "ensemble", n_frames=8)
    remote = Remote(lab, [source, *imaging(PLANE), ensemble, gate, save()])
    producer = lab.producer(endpoint, rf)
    for n, x_m in enumerate((-0.002, 0.002)):
        remote.set({"flow.gate_m": [x_m, 0.01]})
        assert "nearest pixel" in remote.refusal(set={"flow.gate_m": [0, 10]})
        for index in range(8):
            producer.send(8 * n + index, index=index)
        remote.run.wait_until(lambda n=n: remote.row("flow")["frames_out"] > n)
    producer.end()
    remote.run.finish()
    saved = lab.saved("out.h5")
    assert saved["velocity"][saved["data"].argmax(axis=1)] / NYQUIST == approx([0.5, -0.5])
    assert saved["gate_m"][:, 0] == approx([-0.002, 0.002])


def test_a_live_change_reaches_displacement_and_keeps_the_reference(device_lab):
    lab, (scan, rf) = device_lab, shaken(1e-5 * np.arange(6))
    endpoint = lab.endpoint("shm")
    source = acquire(endpoint, rf, acquisition=scan.acquisition())
    still = [stage("still", "register", input="sum"), stage("keep", "save", path="still.h5")]
    beamformer = imaging(grid_of((0.5, 0.25), (21, 31)))
    remote = Remote(lab, [source, *beamformer, SHIFT, save(), *still])
    producer = lab.producer(endpoint, rf)
    for index in range(6):
        if index == 3:
            remote.run.wait_until(lambda: remote.row("flow")["frames_out"] == 3)
            remote.set({"flow.kernel_m": 0.01, "das.f_number": 0.1})
        producer.send(index, index=index)
    producer.end()
    remote.run.finish()
    steps = lab.saved("out.h5")["data"]
    assert np.median(steps, axis=(1, 2)) == approx(1e-5 * np.array([0, 1, 1, 0, 1, 1]), rel=0.05)
    assert steps[4].std() < steps[1].std() / 10
    assert lab.saved("still.h5")["shift_m"][:, 2] == approx(1e-5 * np.arange(6), abs=3e-6)


@pytest.mark.parametrize("last", [VECTOR, SHIFT, stage("flow", "color_doppler", kernel_m=3e-4)])
def test_motion_above_an_interface_has_its_own_layer_s_speed(sono, last):
    scan, rf = shaken(2e-5 * np.arange(3))
    layers = [{"sound_speed_m_per_s": C, "bottom_m": 0.0113}, {"sound_speed_m_per_s": 3000}]
    beamformer = imaging(grid_of((0.5, 0.7), (15, 17)), f_number=2, layers=layers)
    source = scan.source(sono.folder, rf, frame_rate_hz=RATE)
    data = sono.output([source, *beamformer, stage("all", "ensemble", n_frames=3), last])["data"]
    want = {"vector_doppler": RATE, "displacement": 1, "color_doppler": -RATE}[last["type"]] * 2e-5
    assert np.median(data.reshape(-1, 17, 15)[-1, 3:10]) == approx(want, rel=0.05)


@pytest.mark.parametrize("level", ["portable", "avx2", "avx512"])
def test_each_level_of_cpu_meets_the_references(cpu, level):
    grid = grid_of((0.4, 0.3), (131, 19))
    frames = Speckle().moved(grid, steady([0.6 * NYQUIST, 0.2 * NYQUIST], 5))
    types = {
        "vector_doppler": {},
        "displacement": {},
        "register": {},
        "color_doppler": {"kernel_m": 0.001, "range_db": 3},
        "spectral_doppler": {"gate_m": [0, 0.01]},
    }
    stages = [stage(name, name, input="all", **keys) for name, keys in types.items()]
    config = cpu.config([*ensemble_of(cpu, frames, grid), *stages])
    if level != "portable" and level not in Path("/proc/cpuinfo").read_text():
        pytest.skip(f"no {level}")
    cpu.device = f"cpu:{level}"
    edges = json.loads(cpu("verify", config, "--json").stdout)["edges"]
    assert {edge["stage"] for edge in edges if edge["verdict"] == "ok"} >= set(types)


@pytest.mark.parametrize("last", [VECTOR, SHIFT, stage("flow", "color_doppler", kernel_m=0.001)])
def test_a_blank_ensemble_gives_zeros(sono, last):
    assert not sono.output([*ensemble_of(sono, np.zeros((3, 70, 41), complex)), last])["data"].any()


@pytest.mark.parametrize(
    ("grid", "last", "words"),
    [
        (grid_of((3, 1), (41, 70)), VECTOR, "3 wavelengths apart along x"),
        (grid_of((0.02, 1), (41, 70)), VECTOR, "41 pixels along x"),
        (PLANE, VECTOR | {"kernel_m": [0.001]}, "kernel_m: need [x, z]"),
        (PLANE, SHIFT | {"kernel_m": [-1, 0.001]}, "kernel_m: need widths"),
        (PLANE, stage("flow", "spectral_doppler", gate_m=[0, 10]), "from the nearest pixel"),
        (PLANE, stage("flow", "spectral_doppler"), "gate_m: missing"),
        (PLANE, VECTOR | {"input": "iq"}, "after ensemble"),
    ],
)
def test_bad_input(cpu, grid, last, words):
    assert words in cpu.run([*ensemble_of(cpu, noise(3, 70, 41), grid), last], status=2).stderr


def example(name):
    return json.loads((ROOT / "configs" / name).read_text())["stages"]


def test_the_example_finds_the_flow_along_its_vessel(sono):
    saves = [stage(f"{n}_h5", "save", input=n, path=f"{n}.h5") for n in ("vectors", "gate")]
    sono.run(example("vector_flow.json") + saves)
    middle = 0.5 * np.array([16, -6]) / np.hypot(16, 6)
    assert errors(sono.saved("vectors.h5")["data"][:, :, 33, 40].mean(axis=0), middle) < 0.15
    gate = sono.saved("gate.h5")
    assert gate["velocity"][gate["data"].sum(axis=0).argmax()] == approx(-middle[1], rel=0.15)


def test_the_example_finds_the_drift_of_its_tissue(sono):
    sono.run(example("tissue_motion.json"))
    drift = np.outer(np.arange(12), [6e-6, 0, 3e-6])
    assert sono.saved("tissue_still.h5")["shift_m"] == approx(drift, abs=3e-6)
    assert np.median(sono.saved("tissue_displacement.h5")["data"][1:]) == approx(3e-6, rel=0.03)
