"""Gradients through the beamformer in JAX, against differences of its plain images."""

import os

import numpy as np
import pytest

import sonopipe
from tests.bindings.operator_support import (
    GEOMETRY,
    GRID,
    SCAN,
    STEPS,
    acquisition,
    check_gradient,
    echoes,
    straight_tables,
)
from tests.physics import error_db, noise

pytestmark = pytest.mark.unsanitized

RF = echoes().real.astype(np.float32)
BY_IMAGE = noise(23, 19)
SMOOTH = {"interpolation": "cubic", "precision": "float32"}


@pytest.fixture
def jax(device):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    if device == "cuda" and jax.default_backend() == "cpu":
        pytest.skip("this JAX has no CUDA")
    with jax.default_device(jax.devices(device)[0]):
        yield jax


def loss_of(image):
    return (image * BY_IMAGE).real.sum() + (image.real**2 + image.imag**2).sum() / 10


@pytest.mark.parametrize("compiles", [False, True])
def test_gradients_by_the_samples_and_the_geometry(jax, compiles):
    def loss(values, rf):
        return loss_of(sonopipe.beamform(rf, acquisition(**values), GRID, **SMOOTH))

    def plain(rf=RF, **values):
        das = sonopipe.Operator(acquisition(**values), GRID, 300, device="cpu", **SMOOTH)
        return loss_of(das(rf).astype(complex))

    sonopipe.clear_cache()
    find = jax.grad(loss, (0, 1))
    by_values, by_rf = (jax.jit(find) if compiles else find)(GEOMETRY, RF)
    check_gradient(by_rf, plain, RF, 0.1)
    for name, value in GEOMETRY.items():
        check_gradient(by_values[name], lambda v, name=name: plain(**{name: v}), value, STEPS[name])


def test_gradients_by_complex_samples_and_tables(jax):
    scan, tables = SCAN.acquisition(demodulation_frequency_hz=0), straight_tables()
    iq = echoes().astype(np.complex64)

    def loss(iq, tables, dtype=np.complex64):
        return loss_of(sonopipe.beamform(iq, scan, GRID, tables=tables, **SMOOTH).astype(dtype))

    by_iq, by_tables = jax.jit(jax.grad(loss, (0, 1)))(iq, tables)
    check_gradient(-by_iq.imag, lambda v: loss(iq.real + 1j * v, tables, complex), iq.imag, 0.1)
    for name, table in tables.items():
        check_gradient(
            by_tables[name], lambda v, name=name: loss(iq, tables | {name: v}, complex), table, 1e-9
        )


def test_it_is_linear_to_jax_and_maps_over_samples_and_values(jax):
    das = sonopipe.Operator(acquisition(), GRID, 300)
    frames, speeds = noise(3, 2, 12, 300).real, np.array([1500.0, 1540, 1570])
    image = das(jax.numpy.asarray(RF))
    assert isinstance(image, jax.Array) and error_db(image, das(RF)) < -100
    assert error_db(jax.jvp(das, (RF,), (frames[0],))[1], das(frames[0])) < -100
    assert error_db(jax.linear_transpose(das.adjoint, BY_IMAGE)(RF)[0], das(RF).conj()) < -100
    assert error_db(jax.jit(jax.vmap(das, 1))(frames.swapaxes(0, 1)), das(frames)) < -100

    def loss(rf, speed):
        return loss_of(das(rf, sound_speed_m_per_s=speed))

    find = jax.jit(jax.grad(loss, 1))
    want = [find(rf, speed) for rf, speed in zip(frames, speeds, strict=True)]
    assert error_db(jax.vmap(find)(frames, speeds), want) < -80


def test_what_cannot_be_traced_is_named(jax):
    with pytest.raises(sonopipe.InputError, match="grid: missing .* acquisition.t0_s"):
        jax.jit(lambda t0_s: sonopipe.beamform(RF, acquisition(t0_s=t0_s)))(0.0)
    with pytest.raises(sonopipe.InputError, match="rf: need the shape"):
        jax.jit(sonopipe.Operator(acquisition(), GRID, 300))(RF[0])
