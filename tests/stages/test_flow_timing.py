"""Pauses on the scanner's clock, and the frame rate that a velocity rests on."""

import json

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pytest import approx

from tests.cluster import jobs
from tests.live.lab import acquire, save, send
from tests.physics import Scan, around, error_db
from tests.support import imaging, stage

SCAN = Scan(8, t0=11.5e-6, n_samples=64)
GRID = around(z=0.010, half=1e-4, count=3)
TOWARDS = 0.01
VELOCITY = stage("velocity", "color_doppler")
SCANNER_CLOCK = 1


def echoes(times_s):
    """A point that comes closer at TOWARDS, and begins again every 20 ms."""
    return np.array([SCAN.rf(0, 0.0101 - TOWARDS * (t % 0.02)) for t in times_s])


def blocks(*lengths, spacing_s=1e-3):
    """The times of blocks of frames, which begin a second apart."""
    return np.concatenate([i + spacing_s * np.arange(n) for i, n in enumerate(lengths)]) + 1e-4


def stated(rate_hz):
    return {"frame_rate_hz": rate_hz} if rate_hz else {}


def recorded(runner, times_s, rate_hz, stamps_s=None, sequences=None, **keys):
    """The source of a recording that has the scanner's timestamps."""
    source = SCAN.source(runner.folder, echoes(times_s), **stated(rate_hz))
    runner.run([source, save("scan")], "--overwrite")
    with h5py.File(runner.folder / "scan.h5", "r+") as file:
        file["timestamp_s"][:] = times_s if stamps_s is None else stamps_s
        file["clock"][:] = SCANNER_CLOCK
        if sequences is not None:
            file["sequence"][:] = sequences
    return stage("rf", "replay", path="scan.h5", **keys)


def gathering(n_frames, **keys):
    return [*imaging(GRID), stage("ens", "ensemble", n_frames=n_frames, **keys)]


def ends_within(lengths, n_frames, stride):
    firsts = np.cumsum([0, *lengths])
    return [
        int(end)
        for first, n in zip(firsts, lengths, strict=False)
        for end in range(first + n_frames - 1, first + n, stride)
    ]


def run_live(lab, times_s, rate_hz, stages, status=0, stamps_s=None):
    frames, endpoint = echoes(times_s), lab.endpoint("ipc")
    source = acquire(endpoint, frames, acquisition=SCAN.acquisition(**stated(rate_hz)))
    run = lab.run([source, save("raw"), *stages, save()])
    pusher = lab.pusher(endpoint)
    for i, stamp_s in enumerate(times_s if stamps_s is None else stamps_s):
        send(pusher, frames[i], sequence=i, timestamp_s=stamp_s)
    if not status:
        pusher.send_json({"end": True})
    run.finish(status)
    return run


LENGTHS = [3, 10, 1, 4, 13, 2, 8]


@pytest.mark.parametrize("rate_hz", [1000, None])
@pytest.mark.parametrize(
    ("n_frames", "stride", "batch"), [(4, 4, 1), (4, 4, 7), (5, 2, 64), (2, 3, 5)]
)
def test_ensembles_start_again_after_a_pause(sono, rate_hz, n_frames, stride, batch):
    source = recorded(sono, blocks(*LENGTHS), rate_hz, batch_frames=batch)
    iq, das, total, gather = gathering(n_frames, stride=stride)
    stages = [source, iq, das, total, save("images"), gather, save("ensembles"), VELOCITY]
    got = sono.output(stages, "--report", "report.json")
    ends = ends_within(LENGTHS, n_frames, stride)
    assert got["sequence"].tolist() == ends
    assert got["data"][:, 1, 1] == approx(TOWARDS, rel=0.02)
    images = sono.saved("images.h5")["data"]
    want = [images[end + 1 - n_frames : end + 1] for end in ends]
    assert_array_equal(sono.saved("ensembles.h5")["data"], want)
    row = sono.report()["ens"]
    assert row["dropped"] == row["ensembles_dropped"] == 0
    assert json.loads(sono("verify", "graph.json", "--json").stdout)["ok"]


@pytest.mark.parametrize(("gap", "ends"), [(1.5, [3, 7]), (1.51, [3, 9]), (-3, [3, 9])])
def test_a_pause_is_over_one_and_a_half_spacings_or_a_step_back(cpu, gap, ends):
    times_s = 1 + 1e-3 * np.r_[0:6, 5 + gap + np.arange(5)]
    assert cpu.output([recorded(cpu, times_s, 1000), *gathering(4)])["sequence"].tolist() == ends


def test_lost_frames_are_no_pause(cpu):
    kept = np.r_[0:5, 9:16]
    source = recorded(cpu, 1e-3 * kept, 1000, sequences=kept)
    assert cpu.output([source, *gathering(4)])["sequence"].tolist() == [3, 15]


@pytest.mark.parametrize("rate_hz", [1000, None])
def test_live_ensembles_start_again_after_a_pause(lab, rate_hz):
    lengths = [5, *LENGTHS]
    run_live(lab, blocks(*lengths), rate_hz, gathering(4))
    assert lab.saved("out.h5")["sequence"].tolist() == ends_within(lengths, 4, 4)


@pytest.mark.parametrize("true_hz", [500, 800, 1250, 2000])
def test_a_stated_rate_that_the_timestamps_contradict_gives_no_velocity(lab, true_hz):
    cpu, times_s = lab.runner, blocks(16, spacing_s=1 / true_hz)
    source = recorded(cpu, times_s, 1000)
    words = f"frame_rate_hz: is 1000, but the scanner's timestamps show {true_hz} frames a second"
    assert words in cpu.run([source, *gathering(8), VELOCITY], status=2).stderr
    assert words in run_live(lab, times_s[:8], 1000, [*gathering(8), VELOCITY], status=1).stderr
    assert not (lab.folder / "out.h5").exists() or not len(lab.saved("out.h5")["data"])

    corrected = source | {"acquisition": {"frame_rate_hz": true_hz}}
    velocity = cpu.output([corrected, *gathering(8), VELOCITY])["data"]
    assert velocity[0, 1, 1] == approx(TOWARDS, rel=0.02)


def test_a_power_goes_by_the_timestamps_and_a_saved_ensemble_keeps_their_rate(lab):
    cpu, times_s = lab.runner, blocks(9, 9, spacing_s=2e-3)
    power = stage("power", "power_doppler")
    got = cpu.output([recorded(cpu, times_s, 1000), *gathering(4), save("ensembles"), power])
    assert got["sequence"].tolist() == [3, 7, 12, 16]
    velocity = cpu.output([stage("rf", "replay", path="ensembles.h5"), VELOCITY])["data"]
    assert velocity[:, 1, 1] == approx(TOWARDS, rel=0.02)
    (cpu.folder / "out.h5").unlink()
    run_live(lab, times_s, 1000, [*gathering(4), power])
    assert lab.saved("out.h5")["sequence"].tolist()[-2:] == [12, 16]


@pytest.mark.parametrize("seed", range(3))
def test_jitter_is_neither_a_pause_nor_another_rate(lab, seed):
    times_s = blocks(100)
    stamps_s = times_s + np.random.default_rng(seed).uniform(-0.24e-3, 0.24e-3, 100)
    run_live(lab, times_s, 1000, [*gathering(4), VELOCITY], stamps_s=stamps_s)
    results = [lab.saved("out.h5")]
    for rate_hz in 1000, None:
        source = recorded(lab.runner, times_s, rate_hz, stamps_s)
        results.append(lab.runner.output([source, *gathering(4), VELOCITY]))
    for got in results:
        assert got["sequence"].tolist() == list(range(3, 100, 4))
        assert got["data"][:, 1, 1] == approx(TOWARDS, rel=0.03)


def test_an_ensemble_longer_than_every_block_is_refused_unless_timestamps_are_ignored(cpu):
    source = recorded(cpu, blocks(4, 6, 6), 1000)
    stderr = cpu.run([source, *gathering(8)], status=2).stderr
    assert 'n_frames: "rf" never has more than 6 frames between pauses' in stderr
    got = cpu.output([source, *gathering(8, ignore_timestamps=True), VELOCITY])
    assert got["sequence"].tolist() == [7, 15]


@pytest.mark.parametrize(("n_frames", "stride"), [(4, 3), (3, 5)])
def test_a_resumed_run_finds_the_same_pauses(cpu, n_frames, stride):
    stages = [recorded(cpu, blocks(*LENGTHS), None), *gathering(n_frames, stride=stride), save()]
    folder = jobs.alone(cpu, stages)
    for limit in 8, 13, 15, 23, 33, 41:
        cpu.run(stages, "--resume", "--frames", limit)
    assert cpu.saved("out.h5")["sequence"].tolist() == ends_within(LENGTHS, n_frames, stride)
    # The runs cut their batches differently, and short ones round differently from long ones.
    assert error_db(cpu.saved("out.h5")["data"], jobs.contents(folder / "out.h5")["data"]) < -120
