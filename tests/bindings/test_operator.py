"""sonopipe.Operator on NumPy arrays: its two products, SciPy's solvers and what it refuses."""

import re
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from scipy.sparse import linalg

import sonopipe
from tests.bindings.operator_support import (
    GEOMETRY,
    GRID,
    PLAIN,
    SCAN,
    WAVES,
    acquisition,
    dot,
    echoes,
    straight_tables,
)
from tests.physics import error_db, noise

pytestmark = pytest.mark.unsanitized

IQ = {"demodulation_frequency_hz": SCAN.fc}
LAYERS = [{"sound_speed_m_per_s": 1480, "bottom_m": 0.003}, {"sound_speed_m_per_s": 2200}]
FLASH = {"transmits": {"type": "none"}}
HALF_MATRIX = {
    "transmits": {"type": "single_element"},
    "pairs": [[t, e] for t in range(12) for e in range(t, 12)],
}
POINTS = np.random.default_rng(1).uniform([-2e-3, 0, 4e-3], [2e-3, 0, 7e-3], (301, 3))
SPEEDS = {"values": np.linspace(1480, 1600, 40).repeat(30).reshape(40, 30)}
MAP = SPEEDS | {"x_m": [-0.003, 0.003, 30], "z_m": [0, 0.008, 40]}

JOBS = {
    **{wave: (acquisition(wave), {}) for wave in WAVES},
    "default grid": (SCAN.acquisition(), {"grid": None}),
    "cubic": (SCAN.acquisition(), {"interpolation": "cubic", "window": "hann"}),
    "decimated": (SCAN.acquisition(center_frequency_hz=1.6e6), {}),
    "IQ": (SCAN.acquisition(**IQ, t0_s=[1e-7, 3e-7], iq_phase_zero="flight_time"), {}),
    "analytic RF": (SCAN.acquisition(demodulation_frequency_hz=0), {}),
    "half matrix": (SCAN.acquisition(**HALF_MATRIX), {}),
    "pulse-echo": (SCAN.acquisition(transmits={"type": "pulse_echo"}), {}),
    "back-projection": (SCAN.acquisition(**FLASH), {}),
    "photoacoustic sum": (SCAN.acquisition(**FLASH, center_frequency_hz=None), {"method": "das"}),
    "layers": (SCAN.acquisition(), {"layers": LAYERS}),
    "map": (SCAN.acquisition(), {"sound_speed_map": MAP}),
    "points": (SCAN.acquisition(), {"grid": {"points_m": POINTS}}),
    "sector": (
        SCAN.acquisition(),
        {"grid": {"r_m": [4e-3, 7e-3, 21], "angle_rad": [-0.3, 0.3, 9]}},
    ),
    "volume": (SCAN.acquisition(), {"grid": GRID | {"y_m": [-1e-3, 1e-3, 3]}}),
    "kept transmits": (SCAN.acquisition(), {"keep": "transmit"}),
    "kept channels": (SCAN.acquisition(), {"keep": "channel"}),
    "fastest forward": (SCAN.acquisition(), {"precision": "auto"}),
}


@pytest.mark.parametrize("job", JOBS)
def test_it_is_the_beamformer_and_its_adjoint_is_the_transpose(job, device):
    scan, keys = JOBS[job]
    scan = {key: value for key, value in scan.items() if value is not None}
    keys = {"grid": GRID, "device": device} | keys
    das = sonopipe.Operator(scan, n_samples=SCAN.n_samples, **keys)
    rf = noise(2, *das.samples_shape)
    rf = rf if "demodulation_frequency_hz" in scan else rf.real
    images = das(rf)
    want = sonopipe.beamform(rf[1], scan, **keys | {"precision": "float32"})
    assert images.dtype == want.dtype and error_db(images[1], want) < -55
    pixels = noise(*images.shape, seed=2)
    pixels = pixels if np.iscomplexobj(images) else pixels.real
    samples = das.adjoint(pixels)
    assert (samples.shape, samples.dtype) == (rf.shape, rf.dtype)
    usual = np.linalg.norm(images) * np.linalg.norm(pixels) / np.sqrt(images.size)
    assert (
        abs(dot(images, pixels) - dot(rf, samples))
        < (3e-3 if "precision" in keys else 1e-5) * usual
    )


def test_many_frames_in_half_precision(device):
    fine = {"x_m": [-0.001, 0.001, 19], "z_m": [0.004, 0.005, 23]}
    keys = {"grid": fine, "n_samples": SCAN.n_samples, "device": device}
    pixels = noise(190, 23, 19) * np.logspace(-20, 20, 190, dtype=np.float32)[:, None, None]
    got = sonopipe.Operator(SCAN.acquisition(), precision="auto", **keys).adjoint(pixels)
    want = sonopipe.Operator(SCAN.acquisition(), **keys).adjoint(pixels)
    assert max(error_db(*frames) for frames in zip(got, want, strict=True)) < -55


def test_cupy_arrays_stay_on_the_gpu(gpu):
    cupy = pytest.importorskip("cupy")
    das, rf = sonopipe.Operator(SCAN.acquisition(), GRID, SCAN.n_samples), echoes().real
    with cupy.cuda.Stream(non_blocking=True):
        samples = das.adjoint(das(cupy.asarray(rf, order="F"), t0_s=cupy.asarray([1e-7, 0])))
        assert error_db(samples.get(), das.adjoint(das(rf, t0_s=[1e-7, 0]))) < -100


def test_it_agrees_with_first_principles(device):
    das = sonopipe.Operator(SCAN.acquisition(**IQ), GRID, SCAN.n_samples, device=device, **PLAIN)
    iq = noise(*das.samples_shape)
    assert error_db(das(iq), SCAN.beamform(iq, GRID).sum(axis=0)) < -90
    pixels = np.zeros(das.image_shape, np.complex64)
    pixels[11, 9] = 1
    arrivals = abs(das.adjoint(pixels)) @ np.arange(SCAN.n_samples) / SCAN.fs
    assert arrivals == pytest.approx(SCAN.flight(0, 0.0055), abs=1e-11)


def test_any_dtype_strides_and_frames(device):
    das = sonopipe.Operator(SCAN.acquisition(), GRID, SCAN.n_samples, device=device)
    rf = np.random.default_rng(1).integers(-99, 99, (3, 2, *das.samples_shape))
    want = np.array([[das(frame.astype(np.float32)) for frame in row] for row in rf])
    for given in rf, rf.astype(">i2"), np.asfortranarray(rf, np.float64), rf.astype(np.float16):
        assert error_db(das(given), want) < -100
    assert das(rf[:0]).shape == (0, 2, *das.image_shape)
    assert error_db(das.adjoint(want.astype(np.complex128))[2, 1], das.adjoint(want[2, 1])) < -100
    with ThreadPoolExecutor(3) as threads:
        assert error_db(list(threads.map(das, rf)), want) < -100


@pytest.mark.parametrize("wave", WAVES)
def test_a_call_takes_other_values_and_leaves_the_operator_as_it_was(wave, device):
    keys = {"grid": GRID, "n_samples": SCAN.n_samples, "device": device}
    das, rf = sonopipe.Operator(acquisition(wave), **keys), echoes().real
    before = das(rf)
    for name, value in GEOMETRY.items():
        other = {name: value * 1.01 if name in ("sound_speed_m_per_s", "positions_m") else 5e-8}
        want = sonopipe.Operator(acquisition(wave, **other), **keys)(rf)
        assert error_db(das(rf, **other), want) < -80 < -40 < error_db(before, want), name
    assert error_db(das(rf), before) < -120


def test_tables_as_arrays_are_those_of_a_file(tmp_path, device):
    tables = straight_tables()
    tables["receive_s"] += 3e-8 * noise(12, 23, 19).real
    tables["receive_weight"] = noise(12, 23, 19, seed=3).real.clip(0)
    tables["receive_s"][tables["receive_weight"] == 0] = -1
    with h5py.File(tmp_path / "tables.h5", "w") as file:
        file.update(tables)
    scan, rf = acquisition("diverging"), echoes().real
    keys = {"grid": GRID, "device": device, "precision": "float32", "f_number": 1}
    want = sonopipe.beamform(rf, scan, tables=[tmp_path / "tables.h5"], **keys)
    assert error_db(sonopipe.beamform(rf, scan, tables=tables, **keys), want) < -70
    for given in tables, [tmp_path / "tables.h5"]:
        das = sonopipe.Operator(scan, n_samples=SCAN.n_samples, tables=given, **keys)
        assert error_db(das(rf), want) < -70


@pytest.mark.filterwarnings("ignore::sonopipe.PipelineWarning")
@pytest.mark.parametrize("solve", [linalg.lsqr, linalg.lsmr])
def test_scipy_solves_with_it_and_with_its_adjoint(solve):
    coarse = {"x_m": [-0.002, 0.002, 5], "z_m": [0.004, 0.007, 6]}
    das = sonopipe.Operator(SCAN.acquisition(), coarse, SCAN.n_samples, device="cpu", **PLAIN)
    pixels = noise(*das.image_shape)
    found = solve(das.H, das.adjoint(pixels).ravel(), atol=1e-8, btol=1e-8)[0]
    assert error_db(found.reshape(das.image_shape), pixels) < -70
    samples = solve(das, pixels.ravel(), atol=1e-8, btol=1e-8)[0]
    assert error_db(das(samples.real.reshape(das.samples_shape)), pixels) < -70
    matrix = linalg.aslinearoperator(das)
    found, _ = linalg.cg(matrix @ matrix.H, das @ (das.H @ pixels.ravel()), rtol=1e-6)
    assert error_db(found.reshape(das.image_shape), pixels) < -70


RF, PIXELS = np.zeros((2, 12, 300), np.float32), np.zeros((23, 19), np.complex64)


def make(scan=None, **keys):
    return sonopipe.Operator(scan or SCAN.acquisition(), GRID, **{"n_samples": 300} | keys)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: make()(RF[..., 1:]), "rf: need the shape [2, 12, 300], and perhaps frames"),
        (lambda: make()(RF[0]), "rf: need the shape [2, 12, 300]"),
        (lambda: make()(RF + 0j), "rf: need real values, since the acquisition has no demod"),
        (lambda: make()(RF > 0), "rf: need float32 or another real dtype, got bool"),
        (lambda: make().adjoint(PIXELS.T), "pixels: need the shape [23, 19]"),
        (lambda: make() @ np.zeros(5), "vector: need 7200 values"),
        (lambda: make(n_samples=None), "n_samples: missing"),
        (lambda: make(method="dmas"), "method: dmas is not linear"),
        (lambda: make(f_numbre=1), "f_numbre"),
        (lambda: make()(RF, t0_s=[0, 0, 0]), "acquisition.t0_s: need the shape [2], got [3]"),
        (lambda: make()(RF, sound_speed_m_per_s=1.54), "sound_speed_m_per_s: need 50 to 25000"),
        (lambda: make()(RF, delay_s=np.nan), "acquisition.probe.delay_s: need -0.001 to 0.001"),
        (lambda: make(layers=LAYERS)(RF, sound_speed_m_per_s=1500), "cannot vary here: the flight"),
        (lambda: make(tables={"receive_s": RF}), "tables: need both transmit_s and receive_s"),
        (
            lambda: make(tables=straight_tables() | {"transmit_s": RF}),
            "tables.transmit_s: need the shape [2, 23, 19], got [2, 12, 300]",
        ),
        (
            lambda: make()(
                RF, tables=straight_tables() | {"transmit_s": np.full((2, 23, 19), 9.0)}
            ),
            "tables.transmit_s: has 9 in row 0; need seconds",
        ),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(sonopipe.InputError, match=re.escape(message)):
        call()
