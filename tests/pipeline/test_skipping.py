"""replay's skip_non_finite."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.live.lab import GRID, acquisition, error_db, noise
from tests.live.remote import Remote
from tests.support import imaging, stage

SHAPE = (2, 4, 64)
SKIP = ["--set", "rf.skip_non_finite=true"]
SAVE = stage("out", "save", path="out.h5")


def spoiled(runner, n_frames, bad, **keys):
    """The source of a file in which these frames have a bad sample, its frames, and the others."""
    frames = noise(n_frames, SHAPE, "float32")
    frames[bad, 1, 2, 3] = np.resize([np.nan, np.inf, -1e31], len(bad))
    np.save(runner.folder / "rf.npy", frames)
    described = acquisition(SHAPE) | {"frame_rate_hz": 1000}
    source = stage("rf", "replay", path="rf.npy", acquisition=described, **keys)
    return source, frames, np.delete(np.arange(n_frames), bad)


def test_the_error_names_the_key_that_skips_the_frame(cpu):
    source, frames, good = spoiled(cpu, 2000, [1000])
    error = cpu.run([source, SAVE], status=1).stderr
    assert "frame 1000: transmit 1, channel 2, sample 3 is not finite" in error
    assert "skip_non_finite" in error
    said = cpu.run([source, SAVE], *SKIP, "--overwrite", "--report", "report.json").stderr
    assert "frame 1000 is skipped" in said and "dropped 1 of 2000" in said
    row = cpu.report()["rf"]
    assert (row["frames_out"], row["dropped"], row["gaps"]) == (1999, 1, [[1000, 1000]])
    assert_array_equal(cpu.saved("out.h5")["sequence"], good)
    assert_array_equal(cpu.saved("out.h5")["data"], frames[good])


@pytest.mark.parametrize("seed", range(4))
def test_the_others_keep_their_numbers_and_times(sono, seed):
    random = np.random.default_rng(seed)
    bad = np.flatnonzero(random.random(50) < [0.05, 0.3, 0.8, 0.2][seed])
    bad = np.union1d(bad, [0, 49]) if seed % 2 else bad
    source, frames, _ = spoiled(sono, 50, bad, loop=True, batch_frames=int(random.integers(1, 40)))
    out = sono.output([source, stage("up", "upload")], *SKIP, "--frames", 130)
    good = np.flatnonzero(~np.isin(np.arange(130) % 50, bad))
    assert_array_equal(out["sequence"], good)
    assert_array_equal(out["timestamp_s"], good / 1000)
    assert_array_equal(out["data"], frames[good % 50])


@pytest.mark.parametrize("loop", [False, True])
def test_a_run_that_skips_every_frame_fails(cpu, loop):
    source, _, _ = spoiled(cpu, 3, [0, 1, 2], loop=loop)
    assert "every frame was skipped" in cpu.run([source, SAVE], *SKIP, status=1).stderr
    assert not (cpu.folder / "out.h5").exists()


def test_a_seek_to_a_bad_frame_shows_the_next(lab):
    source, _, _ = spoiled(lab.runner, 10, [4, 9], rate_hz=0.001, skip_non_finite=True)
    remote = Remote(lab, [source, SAVE])
    remote.run.wait_until(lambda: remote.row("rf")["frames_out"] == 1)
    remote.set({"rf.paused": True, "rf.position": 4})
    remote.run.wait_until(lambda: remote.row("rf")["frames_out"] == 2)
    assert remote.value(get="rf.position") == 5
    remote.set({"rf.position": 9})
    remote.run.wait_until(lambda: remote.row("rf")["dropped"] == 2)
    assert remote.stop()["rf"]["frames_out"] == 2


def flow(source, prefix):
    ensembles = [stage("e", "ensemble", n_frames=4, stride=3), stage("power", "power_doppler")]
    images = stage("images", "save", path=f"{prefix}_images.h5")
    return [source, *imaging(GRID), images, *ensembles, stage("flow", "save", path=f"{prefix}.h5")]


@pytest.mark.parametrize("bad", [[17], [0, 8, 9, 29], [29]])
def test_a_run_that_stopped_at_a_bad_frame_is_resumed_with_the_key(cpu, bad):
    source, _, good = spoiled(cpu, 30, bad)
    cpu.run(flow(source, "whole"), *SKIP)
    cpu.run(flow(source, "parts"), status=1 if bad[0] else 2)
    assert "skip_non_finite" in cpu.run(flow(source, "parts"), "--resume", status=1).stderr
    said = cpu.run(flow(source, "parts"), "--resume", *SKIP, "--report", "report.json").stderr
    assert f"skips {len(bad)} of its 30 frames" in said
    assert cpu.report()["rf"]["dropped"] == (0 if bad == [29] else len(bad))
    ends = [last for last in range(3, 30, 3) if not set(bad) & set(range(last - 3, last + 1))]
    for suffix, sequences in [("_images.h5", good), (".h5", ends)]:
        whole, parts = cpu.saved("whole" + suffix), cpu.saved("parts" + suffix)
        assert_array_equal(whole["sequence"], sequences)
        assert_array_equal(parts["sequence"], sequences)
        assert error_db(parts["data"], whole["data"]) < -50
    assert "no frame is missing" in cpu.run(flow(source, "parts"), "--resume", *SKIP).stderr


def test_a_job_that_skips_every_frame_fails(cpu):
    source, _, _ = spoiled(cpu, 3, [0, 1, 2])
    assert "none is finite" in cpu.run([source, SAVE], "--resume", *SKIP, status=2).stderr


def test_a_frame_that_was_skipped_and_then_mended_is_not_passed_off_as_made(cpu):
    source, _, _ = spoiled(cpu, 200, [100])
    cpu.run([source, SAVE], *SKIP)
    spoiled(cpu, 200, [])
    assert "frame 100 was skipped" in cpu.run([source, SAVE], "--resume", *SKIP, status=2).stderr
