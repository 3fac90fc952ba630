"""The recorder on Windows, and recordings that go between the two systems."""

import json
import signal

import pytest
from numpy.testing import assert_array_equal

from tests.formats.support import samples
from tests.live.lab import PATIENCE_S
from tests.recorder import test_writer
from tests.recorder.test_writer import (
    LARGE,
    SMALL,
    both_sinks,
    committed,
    graph,
    replayed,
    wait_for,
)


@both_sinks
@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_a_kill_leaves_exactly_the_committed_frames(windows, sink, shape):
    test_writer.test_a_kill_leaves_exactly_the_committed_frames(windows, sink, shape)


def test_the_parts_of_another_run_are_neither_harmed_nor_mistaken(windows):
    test_writer.test_the_parts_of_another_run_are_neither_harmed_nor_mistaken(windows)


@both_sinks
@pytest.mark.parametrize("keys", [{}, {"max_file_bytes": 10**6}], ids=["whole", "in_parts"])
def test_recordings_cross_in_both_directions(windows, cpu, sink, keys):
    frames = samples((5, *LARGE))
    for writer, reader in (windows, cpu), (cpu, windows):
        writer.run(graph(cpu, sink, frames, overwrite=True, **keys))
        assert (committed(cpu.folder / "run.h5", sink, frames) < len(frames)) == bool(keys)
        assert_array_equal(replayed(reader)["data"], frames)


def test_a_recording_keeps_out_a_second_writer_can_be_read_and_ends_whole_at_ctrl_c(windows):
    frames, path = samples((7, *SMALL)), windows.folder / "run.h5"
    config = windows.config(graph(windows, "save", frames, {"loop": True, "rate_hz": 100}))
    process = windows.spawn("run", config, "--report", "report.json")
    wait_for(path)
    assert "being written by another run" in windows("run", config, "--overwrite", status=2).stderr
    assert json.loads(windows("info", "run.h5", "--json").stdout)["n_frames"] > 0
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE_S) == 0
    assert committed(path, "save", frames) == windows.report()["file"]["frames_out"]
    assert "exists" in windows("run", config, status=2).stderr
    assert not list(windows.folder.glob(".*"))
