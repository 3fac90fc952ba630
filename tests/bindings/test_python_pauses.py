"""Frames that a caller pushes with timestamps in which the scanner pauses."""

import numpy as np
import pytest

import sonopipe
from tests.bindings import python_support  # noqa: F401 (it says which library to load)
from tests.bindings.octave import Octave, needs_octave

pytestmark = pytest.mark.unsanitized

WAVELENGTH_M = 1540 / 5e6
GRID = {"x_m": [0, 39 * WAVELENGTH_M / 2, 40], "z_m": [0.01, 0.01 + 23 * WAVELENGTH_M / 2, 24]}
ACQUISITION = {"frame_rate_hz": 1000, "center_frequency_hz": 5e6, "sound_speed_m_per_s": 1540}


def pipeline_of(*stages, device):
    source = {"type": "push", "grid": GRID, "acquisition": ACQUISITION}
    return sonopipe.Pipeline({"stages": [source, *stages]}, device=device)


def times_of(blocks):
    return np.concatenate([k + np.arange(n) / 1000 for k, n in enumerate(blocks)])


@pytest.mark.parametrize("n_calls", [1, 3, 20])
@pytest.mark.parametrize("stride", [8, 3])
def test_process_gives_the_ensembles_between_pauses(device, n_calls, stride):
    blocks = [13, 7, 21, 8, 15]
    starts = np.cumsum([0, *blocks[:-1]])
    firsts = [s + k for s, n in zip(starts, blocks, strict=True) for k in range(0, n - 7, stride)]
    frames = np.arange(1, 65)[:, None, None] * np.ones((24, 40), np.complex64)
    ensemble = {"type": "ensemble", "n_frames": 8, "stride": stride}
    with pipeline_of(ensemble, device=device) as pipeline:
        parts = [
            pipeline.process(frames[part], timestamp_s=times_of(blocks)[part])
            for part in np.array_split(np.arange(64), n_calls)
        ]
    assert np.array_equal(np.concatenate(parts), [frames[k : k + 8] for k in firsts])


def test_the_timestamps_of_a_refused_call_do_not_reach_the_next(device):
    frames = np.ones((16, 24, 40), np.complex64)
    with pipeline_of({"type": "ensemble", "n_frames": 8}, device=device) as pipeline:
        with pytest.raises((sonopipe.Error, TypeError)):
            pipeline.process(frames, timestamp_s=times_of([5, 11]), out="not an array")
        assert len(pipeline.process(frames)) == 2


def one_bubble(n_frames):
    """It moves along x by 20 um a frame."""
    x_m, z_m = np.linspace(*GRID["x_m"]), np.linspace(*GRID["z_m"])[:, None]
    at_m = 0.002 + 20e-6 * np.arange(n_frames)[:, None, None]
    echo = np.exp(-((x_m - at_m) ** 2 + (z_m - 0.0117) ** 2) / (0.8 * WAVELENGTH_M) ** 2)
    noise = np.random.default_rng(0).normal(0, 0.003, (2, *echo.shape))
    return (echo + noise[0] + 1j * noise[1]).astype(np.complex64)


@pytest.mark.parametrize("above", [[], [{"type": "ensemble", "n_frames": 10}]])
def test_no_track_spans_a_pause(device, above):
    with pipeline_of(*above, {"type": "localize"}, {"type": "track"}, device=device) as pipeline:
        rows = np.concatenate(pipeline.process(one_bubble(55), timestamp_s=times_of([25, 30])))
    before, after = (set(rows["track"][(rows["sequence"] >= 25) == late]) for late in (False, True))
    assert len(before) == len(after) == 1
    assert before != after
    assert np.median(rows["vx_m_per_s"]) == pytest.approx(0.02, rel=0.05)


def test_single_images_at_another_rate_are_refused(device):
    with (
        pytest.raises(sonopipe.InputError, match=r"frame_rate_hz: is 1000.*0\.002 s apart"),
        pipeline_of({"type": "localize"}, {"type": "track"}, device=device) as pipeline,
    ):
        pipeline.process(one_bubble(30), timestamp_s=np.arange(30) / 500)


def test_a_function_may_come_before_the_ensemble(device):
    frames = np.arange(1, 25)[:, None, None] * np.ones((24, 40), np.complex64)
    stages = {"type": "python", "function": np.conj}, {"type": "ensemble", "n_frames": 8}
    with pipeline_of(*stages, device=device) as pipeline:
        got = pipeline.process(frames, timestamp_s=times_of([13, 11]))
        assert np.array_equal(got, [frames[:8], frames[13:21]])
        assert np.array_equal(pipeline.peek("ensemble"), frames[13:21])


@needs_octave
def test_matlab_counts_them_too(tmp_path):
    script = """
        source = struct('type', 'push', 'grid', grid, 'acquisition', acquisition);
        p = sonopipe.Pipeline({source, struct('type', 'ensemble', 'n_frames', 8)}, 'device', 'cpu');
        out.first = p.process(frames, 'timestamp_s', times);
        out.second = p.process(frames, 'timestamp_s', times + 10);
    """
    frames = np.arange(1, 25) * np.full((24, 40, 1), 1j, np.complex64)
    given = {
        "frames": frames,
        "times": times_of([13, 11]),
        "grid": GRID,
        "acquisition": ACQUISITION,
    }
    out = Octave(tmp_path)(script, **given)
    for got in (out["first"], out["second"]):
        assert np.array_equal(got[0, 0].imag.T, [range(1, 9), range(14, 22)])
