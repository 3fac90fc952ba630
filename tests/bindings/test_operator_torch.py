"""Gradients through the beamformer in PyTorch, against differences of its plain images."""

import copy
import gc
import pickle
import re

import numpy as np
import pytest
import torch

import sonopipe
from tests.bindings.operator_support import (
    GEOMETRY,
    GRID,
    SCAN,
    STEPS,
    WAVES,
    acquisition,
    check_gradient,
    echoes,
    straight_tables,
)
from tests.physics import error_db, noise

pytestmark = pytest.mark.unsanitized

RF = echoes().real.astype(np.float32)
SCAN_KEYS = SCAN.acquisition()
BY_IMAGE = noise(23, 19)
SMOOTH = {"interpolation": "cubic", "precision": "float32", "f_number": 1, "window": "hann"}


def loss_of(image):
    """It depends on each pixel's size and on its phase."""
    if isinstance(image, np.ndarray):
        image = torch.from_numpy(image)
    image = image.to(torch.complex128)
    weights = torch.from_numpy(BY_IMAGE).to(image.device)
    return (image * weights).real.sum() + (image.real**2 + image.imag**2).sum() / 10


def leaves(values, device):
    return {name: torch.tensor(v, device=device, requires_grad=True) for name, v in values.items()}


def check_geometry(rf, wave, more, device, keys, names=tuple(GEOMETRY)):
    def image_of(**values):
        scan = acquisition(wave, more, **values)
        return sonopipe.Operator(scan, GRID, 300, device="cpu", **keys)(rf).astype(complex)

    target = image_of(t0_s=4e-8, delay_s=GEOMETRY["delay_s"][::-1])
    tensors = leaves({name: GEOMETRY[name] for name in names}, device)
    scan = acquisition(wave, more, **tensors)
    image = sonopipe.beamform(torch.tensor(rf, device=device), scan, GRID, **keys)
    (image - torch.tensor(target, device=device)).abs().square().sum().backward()
    for name, tensor in tensors.items():

        def loss(value, name=name):
            return np.sum(abs(image_of(**{name: value}) - target) ** 2)

        # First arrivals have kinks, across which a long step would reach.
        step = STEPS[name] / (3 if wave == "ragged delays" else 1)
        check_gradient(tensor.grad.cpu(), loss, GEOMETRY[name], step)


@pytest.mark.parametrize("wave", WAVES)
def test_gradients_by_the_geometry(wave, device):
    check_geometry(RF, wave, None, device, SMOOTH)


@pytest.mark.parametrize(
    "more, keys",
    [
        (None, {}),
        (None, {"f_number": 0, "window": "hann", "keep": "channel"}),
        ({"demodulation_frequency_hz": 0}, {"keep": "transmit"}),
        ({"demodulation_frequency_hz": SCAN.fc}, {}),
        ({"demodulation_frequency_hz": SCAN.fc, "iq_phase_zero": "flight_time"}, SMOOTH),
    ],
)
def test_gradients_with_other_samples_and_keys(more, keys, device):
    mixer = np.exp(-2j * np.pi * (more or {}).get("demodulation_frequency_hz", 0) * SCAN.time)
    check_geometry(
        (echoes() * mixer).astype(np.complex64) if more else RF, "plane", more, device, keys
    )


def test_gradients_through_layers_reach_the_delays(device):
    layers = [{"sound_speed_m_per_s": 1480, "bottom_m": 0.003}, {"sound_speed_m_per_s": 1600}]
    check_geometry(RF, "elements", None, device, SMOOTH | {"layers": layers}, ("t0_s", "delay_s"))


def test_gradients_by_tables(device):
    tables = straight_tables() | {"receive_weight": noise(12, 23, 19).real.clip(0).astype(float)}
    tensors = leaves(tables, device)
    rf = torch.tensor(RF, device=device)
    loss_of(sonopipe.beamform(rf, SCAN.acquisition(), GRID, tables=tensors, **SMOOTH)).backward()
    for name, tensor in tensors.items():

        def loss(value, name=name):
            changed = tables | {name: value}
            return float(
                loss_of(sonopipe.beamform(RF, SCAN.acquisition(), GRID, tables=changed, **SMOOTH))
            )

        check_gradient(tensor.grad.cpu(), loss, tables[name], 1e-9 if name.endswith("_s") else 0.1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_gradients_by_the_samples_and_through_the_adjoint(dtype, device):
    speed = torch.tensor(1530.0, requires_grad=True)
    das = sonopipe.Operator(acquisition(sound_speed_m_per_s=speed), GRID, 300, **SMOOTH)
    plain = sonopipe.Operator(acquisition(), GRID, 300, device="cpu", **SMOOTH)
    rf = torch.tensor(RF, dtype=dtype, device=device, requires_grad=True)
    loss_of(das(rf)).backward()
    assert rf.grad.dtype == dtype
    check_gradient(rf.grad.cpu(), lambda value: float(loss_of(plain(value))), RF, 0.1)

    speed.grad, pixels = None, torch.tensor(BY_IMAGE, device=device, requires_grad=True)
    loss = (das.adjoint(pixels.conj()) * rf.detach()).sum()
    del das
    sonopipe.clear_cache()
    gc.collect()
    loss.backward()
    assert error_db(pixels.grad.cpu().resolve_conj(), plain(RF).conj()) < -90
    check_gradient(
        speed.grad,
        lambda c: np.sum(plain.adjoint(BY_IMAGE.conj(), sound_speed_m_per_s=c) * RF, dtype=float),
        1530.0,
        0.2,
    )


def test_a_gradient_by_the_samples_has_a_gradient_too(device):
    das = sonopipe.Operator(acquisition(), GRID, 300)
    rf = torch.tensor(RF, device=device, requires_grad=True)
    (gradient,) = torch.autograd.grad(das(rf).abs().square().sum() / 2, rf, create_graph=True)
    (second,) = torch.autograd.grad((gradient * rf.detach()).sum(), rf)
    assert error_db(second.cpu(), das.adjoint(das(RF))) < -90


def test_a_copied_network_trains_its_own_parameters():
    network = torch.nn.Module()
    network.speed = torch.nn.Parameter(torch.tensor(1530.0))
    network.das = sonopipe.Operator(acquisition(sound_speed_m_per_s=network.speed), GRID, 300)
    for twin in copy.deepcopy(network), pickle.loads(pickle.dumps(network)):
        twin.speed.data += 20
        image = twin.das(torch.tensor(RF))
        image.abs().sum().backward()
        assert twin.speed.grad is not None and network.speed.grad is None
        want = sonopipe.beamform(RF, acquisition(sound_speed_m_per_s=1550), GRID)
        assert error_db(image.detach(), want) < -55


def test_batches_and_named_axes(device):
    das = sonopipe.Operator(acquisition(), GRID, 300)
    frames = torch.tensor(noise(3, 2, 12, 300).real, device=device, requires_grad=True)
    speeds = torch.tensor([1500.0, 1540, 1570], device=device, requires_grad=True)

    def loss(rf, speed):
        return loss_of(das(rf, sound_speed_m_per_s=speed))

    sum(loss(rf, speed) for rf, speed in zip(frames, speeds, strict=True)).backward()
    got = torch.vmap(torch.func.grad(loss, (0, 1)))(frames.detach(), speeds.detach())
    assert (
        error_db(got[0].cpu(), frames.grad.cpu()) < -90 > error_db(got[1].cpu(), speeds.grad.cpu())
    )
    want = das(frames.detach()).cpu()
    assert error_db(torch.vmap(das, 1)(frames.movedim(0, 1)).detach().cpu(), want) < -100
    axes = ["sample", "channel", "transmit", "frame"]
    got = sonopipe.beamform(frames.permute(3, 2, 1, 0), acquisition(), GRID, axes=axes)
    assert got.requires_grad and error_db(got.detach().cpu(), want) < -55


def test_it_compiles_as_one_graph(device):
    das = sonopipe.Operator(acquisition(), GRID, 300)

    def loss(rf, speed):
        scan = SCAN_KEYS | {"sound_speed_m_per_s": speed}
        return (das.adjoint(sonopipe.beamform(rf, scan, GRID) + das(rf)) ** 2).sum()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for n_frames, c in (1, 1500.0), (2, 1560.0), (3, 1540.0):
        given = leaves({"rf": noise(n_frames, 2, 12, 300).real, "speed": c}, device).values()
        pairs = zip(
            *(torch.autograd.grad(f(*given), list(given)) for f in (compiled, loss)), strict=True
        )
        assert all(error_db(got.cpu(), want.cpu()) < -80 for got, want in pairs)


def test_calls_follow_the_stream_and_do_not_wait_for_it(gpu):
    tensors = leaves(GEOMETRY, "cuda")
    tables = leaves(straight_tables(), "cuda")
    das = sonopipe.Operator(acquisition(**tensors), GRID, 300, tables=tables)
    rf, source = torch.zeros(2, 12, 300, device="cuda"), torch.tensor(RF, device="cuda")
    given = [rf.requires_grad_(), *tensors.values(), *tables.values()]

    def step():
        rf.detach().copy_(source)
        return torch.autograd.grad(das(rf).abs().sum(), given)

    want = step()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        step()
        rf.detach().zero_()
        gate = torch.cuda.Event()
        torch.cuda._sleep(2_000_000_000)
        gate.record()
        got = step()
        assert not gate.query()
    stream.synchronize()
    assert all(
        torch.allclose(a, b, 0, 1e-4 * float(b.abs().max())) for a, b in zip(got, want, strict=True)
    )


def test_a_value_on_the_gpu_that_is_out_of_range_gives_nan(gpu):
    das, rf = sonopipe.Operator(acquisition(), GRID, 300), torch.tensor(RF, device="cuda")
    assert das(rf, sound_speed_m_per_s=torch.tensor(-1.0, device="cuda")).isnan().any()
    assert das(rf).isfinite().all()


def test_a_wrong_device_is_named(gpu):
    rf = torch.tensor(RF, device="cuda")
    with pytest.raises(
        sonopipe.InputError, match="rf: is on cuda:0, but the operator's device is cpu"
    ):
        sonopipe.Operator(acquisition(), GRID, 300, device="cpu")(rf)
    with pytest.raises(sonopipe.InputError, match="t0_s: is on cuda:0, but rf is on cpu"):
        sonopipe.Operator(acquisition(), GRID, 300)(rf.cpu(), t0_s=rf[0, 0, 0])


@pytest.mark.parametrize(
    "scan, keys, message",
    [
        (
            {"center_frequency_hz": torch.tensor(5e6, requires_grad=True)},
            {},
            "acquisition.center_frequency_hz: need plain numbers",
        ),
        ({}, {"f_number": torch.tensor(1.0, requires_grad=True)}, "f_number: need plain numbers"),
        ({}, {"method": "coherence_factor"}, "method: coherence_factor is not linear"),
        ({"t0_s": torch.zeros(2, device="meta")}, {}, "acquisition.t0_s: "),
    ],
)
def test_no_gradient_is_dropped_silently(scan, keys, message):
    rf = torch.tensor(RF, requires_grad=True)
    with pytest.raises(sonopipe.InputError, match=re.escape(message)):
        sonopipe.beamform(rf, SCAN.acquisition(**scan), GRID, **keys)


def test_photoacoustic_records_are_not_summed_unless_they_are_told_apart():
    flash, keys = SCAN.acquisition(transmits={"type": "none"}), {"grid": GRID, "device": "cpu"}
    rf = torch.tensor(noise(3, *RF.shape[-2:]).real, dtype=torch.float32, requires_grad=True)
    with pytest.raises(sonopipe.InputError, match=r"axes: missing .* 3 photoacoustic records"):
        sonopipe.beamform(rf, flash, **keys)
    each = sonopipe.beamform(rf, flash, axes=["frame", "channel", "sample"], **keys)
    assert each.any() and torch.equal(each, sonopipe.beamform(rf[:, None], flash, **keys))
    for whole in (
        sonopipe.beamform(rf, flash, axes=["transmit", "channel", "sample"], **keys),
        sonopipe.beamform(rf, flash | {"t0_s": [flash["t0_s"]] * 3}, **keys),
    ):
        assert error_db(whole.detach().numpy(), each.detach().numpy().mean(0)) < -80
