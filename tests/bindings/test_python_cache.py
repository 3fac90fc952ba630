"""The plans that `beamform` keeps give what a new one would."""

import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

import sonopipe
from sonopipe import _cache
from tests.bindings.python_support import (
    EXACT,
    GRID,
    IQ_ACQUISITION,
    SCAN,
    iq_frames,
    reference,
    run_python,
)
from tests.physics import error_db

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def n_plans(monkeypatch):
    """Counts those that are made from here on."""
    made, prepare = [], _cache.Plan.prepare
    monkeypatch.setattr(_cache.Plan, "prepare", lambda *a: made.append(1) or prepare(*a))
    sonopipe.clear_cache()
    return lambda: len(made)


def image_of(iq, grid=GRID, **keys):
    return sonopipe.beamform(iq, IQ_ACQUISITION, grid, **EXACT | keys)


def test_a_second_call_reuses_the_plan_and_gives_its_own_image(n_plans, device):
    iq = iq_frames(4)
    images = [image_of(frame, dict(GRID), device=device) for frame in iq]
    assert error_db(images, reference(iq)) < -60 and n_plans() == 1
    for other in iq, iq[0].astype(np.complex64), np.asfortranarray(iq[0]):
        assert error_db(image_of(other, device=device), reference(other)) < -60


def test_settings_that_are_edited_in_place_take_effect(n_plans):
    iq, grid = iq_frames(), {key: np.array(axis) for key, axis in GRID.items()}
    image_of(iq, grid)
    grid["z_m"][:2] += 0.001
    assert error_db(image_of(iq, grid), reference(iq, GRID | {"z_m": [0.005, 0.008, 31]})) < -60
    grid["z_m"][:] = GRID["z_m"]
    assert error_db(image_of(iq, grid), reference(iq)) < -60 and n_plans() == 2


def test_arrays_with_the_same_bytes_differ_by_their_dtype_and_shape():
    iq, late_s = iq_frames(), np.full(3, 2e-7)

    def image(t0_s):
        return sonopipe.beamform(iq, IQ_ACQUISITION | {"t0_s": t0_s}, GRID, **EXACT)

    assert error_db(image(late_s), image(2e-7)) < -100
    for other in late_s.view(np.int64), late_s.view(np.float32):
        with pytest.raises(sonopipe.InputError, match="t0_s"):
            image(other)


def test_a_dataset_among_the_settings_is_read_each_time(tmp_path):
    with h5py.File(tmp_path / "grid.h5", "w") as file:
        for z_m in [0.004, 0.007, 31], [0.005, 0.008, 31]:
            file.require_dataset("z_m", 3, "f8")[:] = z_m
            image = image_of(iq_frames(), GRID | {"z_m": file["z_m"]})
            assert error_db(image, reference(iq_frames(), GRID | {"z_m": z_m})) < -60


@pytest.mark.parametrize(("step_s", "n_expected"), [(0, 2), (1e6, 4)], ids=["old", "recent"])
def test_a_file_that_has_changed_is_read_again(tmp_path, monkeypatch, n_plans, step_s, n_expected):
    monkeypatch.setattr(_cache, "FILE_TIME_STEP_S", step_s)
    x, z = np.meshgrid(np.linspace(*GRID["x_m"]), np.linspace(*GRID["z_m"]))
    angles, path, images = np.reshape(SCAN.angles, (3, 1, 1)), tmp_path / "tables.h5", []
    for weight in 1, 2:
        with h5py.File(path, "w") as file:
            file["transmit_s"] = (x * np.sin(angles) + z * np.cos(angles)) / 1540
            file["receive_s"] = np.hypot(x - SCAN.x[:, None, None], z) / 1540
            file["receive_weight"] = np.full((16, 31, 21), weight, float)
        os.utime(path, (weight, weight))
        images += [image_of(iq_frames(), tables=[path]) for _ in range(2)]
    assert error_db(images, [weight * images[0] for weight in (1, 1, 2, 2)]) < -100
    assert n_plans() == n_expected


def test_every_call_warns_and_fails_as_a_first_one_would(n_plans):
    iq, coarse = iq_frames(), GRID | {"z_m": [0.004, 0.007, 3]}
    for _ in range(2):
        with pytest.warns(sonopipe.PipelineWarning, match="depth step") as caught:
            image_of(iq, coarse)
        assert [warning.filename for warning in caught] == [__file__] and n_plans() == 1
    for _ in range(2):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert error_db(image_of(iq), reference(iq)) < -60
        with pytest.warns(sonopipe.PipelineWarning, match="frame 0 is all zero"):
            image_of(0 * iq)
        image_of(iq)
        with pytest.raises(sonopipe.InputError, match="frame 0: .* is not finite"):
            image_of(np.nan * iq)


def test_few_plans_are_kept_and_all_can_be_freed(n_plans, monkeypatch):
    def n_threads():
        return len(os.listdir("/proc/self/task"))

    iq, before = iq_frames(), n_threads()
    for n in range(10):
        image_of(iq, GRID | {"x_m": [-0.002, 0.002, 5 + n]}, device="cpu")
    assert len(_cache.idle) == 4 and n_threads() > before
    sonopipe.clear_cache()
    assert n_threads() <= before + 1  # The system may still list the one that ended last.
    image_of(iq, device="cpu")
    monkeypatch.setattr(_cache, "MOST_MEMORY_SHARE", 1.5 * _cache.idle[0].memory_share)
    image_of(iq, device="cpu", window="rect")
    assert len(_cache.idle) == 1
    image_of(iq_frames(30), device="cpu")
    assert len(_cache.idle) == 1 and image_of(iq, device="cpu", window="rect").any()
    assert n_plans() == 13


def test_threads_get_their_own_images(device):
    iq, start = iq_frames(4), threading.Barrier(4)

    def work(frame):
        start.wait()
        return [image_of(frame, device=device) for _ in range(10)]

    with ThreadPoolExecutor(4) as pool:
        for frame, images in zip(iq, pool.map(work, iq), strict=True):
            assert error_db(images, 10 * [reference(frame)]) < -60


def test_a_forked_child_and_its_parent_both_go_on(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    code = """
import os, sonopipe
from tests.bindings.python_support import *
def image(): return sonopipe.beamform(iq_frames(), IQ_ACQUISITION, GRID, device="cpu")
first = image()
if not os.fork():
    os._exit(7 if np.allclose(image(), first) else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]), np.allclose(image(), first))
"""
    assert run_python(code, tmp_path) == "7 True\n"
