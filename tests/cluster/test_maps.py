"""A job gives the tracks and the maps of one unbroken run."""

import contextlib

import numpy as np
import pytest

from tests.bubbles import FRAME_RATE_HZ, Field, chain, renumbered
from tests.cluster import jobs
from tests.live.lab import wait_until
from tests.support import stage

N_FRAMES = 3000


def wandering(runner):
    """Bubbles that meet, blink and last long, so that a link rests on many earlier ones. The
    scanner pauses once, and one frame is lost."""
    field, rng = Field((12, 10)), np.random.default_rng(0)
    turns = np.arange(N_FRAMES)[:, None, None] * rng.uniform(0.01, 0.09, (6, 2))
    truth = [6, 25] + [4.5, 3.5] * np.sin(turns + rng.uniform(0, 6, (6, 2)))
    truth[rng.uniform(size=truth.shape[:2]) < 0.1] = np.nan
    sequences = np.delete(np.arange(N_FRAMES + 1), 1777)
    timestamps_s = sequences / FRAME_RATE_HZ + (sequences >= 830)
    source = field.source(runner, field.images(truth, noise_db=-22))
    return chain(
        renumbered(runner, source, sequences, timestamps_s), 50, track={"max_length_frames": 128}
    )


def maps(stages):
    return [
        *stages,
        stage("map", "density", interpolate=True),
        stage("map_h5", "save", path="map.h5"),
        stage("map_png", "image", input="map", path="map.png"),
        stage("speed", "density", input="tracks", quantity="speed"),
        stage("speed_h5", "save", path="speed.h5"),
    ]


def assert_same(runner, folder):
    jobs.assert_same_outputs(runner, folder)
    assert np.array_equal(runner.saved("map.h5")["data"], runner.saved("alone/map.h5")["data"])
    assert runner.saved("map.h5")["data"][-1].sum() > 1e4
    assert (runner.folder / "map.png").read_bytes() == (folder / "map.png").read_bytes()


@pytest.mark.parametrize("saves_tracks", [False, True])
def test_ranks(cpu, saves_tracks):
    stages = maps(wandering(cpu))
    stages += [stage("tracks_h5", "save", input="tracks", path="tracks.h5")] * saves_tracks
    folder = jobs.alone(cpu, stages)
    jobs.run(cpu, 3, stages, "--report", "report.json")
    assert_same(cpu, folder)
    assert cpu.report()["ensemble"]["frames_in"] < 1.5 * N_FRAMES
    assert cpu.report()["map"]["frames_out"] == cpu.report("alone/report.json")["map"]["frames_out"]
    before = jobs.snapshot(cpu.folder)
    assert "no frame is missing" in jobs.run(cpu, 0, stages, "--resume")
    assert jobs.snapshot(cpu.folder) == before


@pytest.mark.parametrize("saves_tracks", [False, True])
def test_resuming(cpu, saves_tracks):
    stages = maps(wandering(cpu))
    stages += [stage("tracks_h5", "save", input="tracks", path="tracks.h5")] * saves_tracks
    folder = jobs.alone(cpu, stages)
    jobs.run(cpu, 0, stages, "--frames", 1234)
    jobs.run(cpu, 0, stages, "--frames", 2420, "--resume")
    jobs.run(cpu, 0, stages, "--resume", "--report", "report.json")
    assert_same(cpu, folder)
    assert (cpu.report()["ensemble"]["frames_in"] < N_FRAMES / 2) == saves_tracks


def test_a_killed_job_goes_on_from_its_stored_tracks(cpu):
    stages = maps(wandering(cpu))
    folder = jobs.alone(cpu, stages)
    process = jobs.start(cpu, 0, stages, "--resume", "--set", "iq.rate_hz=250")

    def has_enough():
        assert process.poll() is None, process.communicate()[1]
        with contextlib.suppress(OSError):
            return sum(map(len, jobs.stored(cpu.folder, "map.h5.tracks.job*.h5").values())) > 8

    wait_until(has_enough)
    process.kill()
    process.wait()
    jobs.run(cpu, 0, stages, "--resume", "--report", "report.json")
    assert_same(cpu, folder)
    assert cpu.report()["iq"]["frames_out"] < N_FRAMES - 400


def test_a_map_of_another_config_is_not_replaced(cpu):
    stages = maps(wandering(cpu))
    jobs.run(cpu, 0, stages, "--frames", 500)
    before = jobs.snapshot(cpu.folder)
    text = jobs.run(cpu, 0, stages, "--resume", "--set", "map.interpolate=false", status=2)
    assert "another config" in text and jobs.snapshot(cpu.folder) == before


def test_a_map_of_saved_tracks(cpu):
    """Nothing is left for a first pass, so each shard starts from the first table."""
    cpu.run([*wandering(cpu), stage("file", "save", path="saved.h5")])
    stages = maps([stage("tracks", "replay", path="saved.h5")])
    folder = jobs.alone(cpu, stages)
    jobs.run(cpu, 2, stages)
    assert_same(cpu, folder)
