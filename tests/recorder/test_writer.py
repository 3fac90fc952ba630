"""What save and record share: files that survive kills, full disks and other processes."""

import json
import os
import resource
import shutil
import signal
import time

import h5py
import numpy as np
import pytest

from tests.formats.support import FRAME, assert_same, info, raw_source, read, refusal, samples
from tests.support import imaging, stage

SMALL, LARGE = (1, 4, 16), (2, 4, 20000)
DATA = {"save": "data", "record": "channel_data/data"}
both_sinks = pytest.mark.parametrize("sink", DATA)


def acquisition_of(shape):
    return {
        "sample_rate_hz": 20e6,
        "center_frequency_hz": 5e6,
        "sound_speed_m_per_s": 1540,
        "frame_rate_hz": 1000,
        "t0_s": 0,
        "probe": {"n_elements": shape[1], "pitch_m": 0.3e-3},
        "transmits": {"type": "plane", "steer_rad": [0] * shape[0]},
    }


def graph(runner, sink, frames, source_keys=None, **keys):
    acquisition = acquisition_of(frames.shape[1:])
    source = raw_source(runner, frames, acquisition=acquisition, **source_keys or {})
    return [source, stage("file", sink, path="run.h5", **keys)]


def committed(path, sink, frames, first=0):
    """Checks that a file holds whole frames of the looped input, in order, and counts them."""
    with h5py.File(path) as file:
        data, sequence, timestamp_s = (file[n][()] for n in (DATA[sink], "sequence", "timestamp_s"))
    assert_same(sequence, first + np.arange(len(data), dtype="uint64"))
    np.testing.assert_allclose(timestamp_s, sequence / 1000)
    assert np.array_equal(data, frames[sequence % len(frames)])
    return len(data)


def wait_for(path):
    deadline = time.monotonic() + 30
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def replayed(runner, path="run.h5"):
    return runner.output([stage("rf", "replay", path=path)])


def limit_files_to(n_bytes):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, n_bytes))


@both_sinks
@pytest.mark.parametrize("n_frames", [1, 2])
def test_the_shortest_runs_read_back(cpu, sink, n_frames):
    frames = samples((2, *FRAME))
    cpu.run(graph(cpu, sink, frames), "--frames", n_frames)
    assert committed(cpu.folder / "run.h5", sink, frames) == n_frames
    assert_same(replayed(cpu)["data"], frames[:n_frames])


def test_a_saved_image_has_its_axes_levels_and_origin(cpu):
    grid = {"x_m": [-0.001, 0.001, 5], "z_m": [0.003, 0.001, 9]}
    source = graph(cpu, "save", samples((3, 2, 4, 200)))[0]
    stages = [source, *imaging(grid), stage("iq_file", "save", path="sum.h5")]
    stages += [stage("db", "log_compress", input="sum"), stage("file", "save", path="run.h5")]
    cpu.run(stages)
    images, decibels = cpu.saved("sum.h5"), cpu.saved("run.h5")
    assert (images["data"].shape, images["data"].dtype) == ((3, 9, 5), np.complex64)
    np.testing.assert_allclose(images["x_m"], np.linspace(*grid["x_m"]), atol=1e-15)
    np.testing.assert_allclose(images["z_m"], np.linspace(*grid["z_m"]))
    np.testing.assert_allclose(decibels["level"], abs(images["data"]).max((1, 2)), rtol=1e-5)
    with h5py.File(cpu.folder / "run.h5") as file:
        assert file.attrs["format_version"] == 1
        assert file.attrs["sonopipe_version"] in cpu("--version").stdout
        assert json.loads(file.attrs["config"])["stages"][2]["grid"] == grid
    for path, want in ("sum.h5", images), ("run.h5", decibels):
        got = replayed(cpu, path)
        assert got.keys() == want.keys()
        for name in want:
            assert_same(got[name], want[name])


def test_an_index_of_three_levels_is_one_that_hdf5_can_extend(cpu):
    # Frames of this size have a chunk each, and 64 * 64 chunks fill two levels.
    frames = samples((7, 1, 4, 16400))
    n_frames = 64 * 64 + 3
    cpu.run(graph(cpu, "save", frames, {"loop": True}), "--frames", n_frames)
    with h5py.File(cpu.folder / "run.h5", "r+") as file:
        data = file["data"]
        assert data.id.get_num_chunks() == len(data) == n_frames
        data.resize(n_frames + 70, axis=0)
        data[n_frames:] = frames[np.arange(n_frames, n_frames + 70) % 7]
        for i in range(len(data)):
            assert np.array_equal(data[i], frames[i % 7])
    (cpu.folder / "run.h5").unlink()


@both_sinks
@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_a_kill_leaves_exactly_the_committed_frames(cpu, sink, shape):
    frames, path = samples((7, *shape)), cpu.folder / "run.h5"
    config = cpu.config(graph(cpu, sink, frames, {"loop": True}), "endless.json")
    for delay_s in np.random.default_rng(1).uniform(0, 0.02, 8):
        path.unlink(missing_ok=True)
        process = cpu.spawn("run", config)
        wait_for(path)
        time.sleep(delay_s)
        process.kill()
        process.wait()
        n_frames = committed(path, sink, frames)
        assert n_frames > 0
        assert path.stat().st_size < 2 * n_frames * (frames[0].nbytes + 64) + 80 * 2**20
    assert len(replayed(cpu)["data"]) == n_frames


@both_sinks
@pytest.mark.parametrize(("shape", "limit"), [(SMALL, 300_000), (LARGE, 3_000_000)])
def test_a_full_disk_keeps_the_earlier_frames(cpu, sink, shape, limit):
    frames = samples((7, *shape))
    stages = graph(cpu, sink, frames, {"loop": True})
    result = cpu.run(stages, "--report", "report.json", status=1, preexec_fn=limit_files_to(limit))
    assert 'stage "file": path: "' in result.stderr
    assert "File too large" in result.stderr
    n_frames = committed(cpu.folder / "run.h5", sink, frames)
    assert n_frames * frames[0].nbytes > limit / 3
    assert cpu.report()["file"]["frames_out"] == n_frames


@both_sinks
@pytest.mark.parametrize(("shape", "rate_hz"), [(SMALL, 20000), (LARGE, 200)])
def test_readers_see_whole_frames_while_it_is_written(cpu, sink, shape, rate_hz):
    frames, path = samples((7, *shape)), cpu.folder / "run.h5"
    process = cpu.spawn(
        "run", cpu.config(graph(cpu, sink, frames, {"loop": True, "rate_hz": rate_hz}))
    )
    wait_for(path)
    counts = set()
    while len(counts) < 10:
        assert process.poll() is None
        with h5py.File(path) as file:
            time.sleep(0.005)
            data, sequence = file[DATA[sink]], file["sequence"]
            n_frames = len(data)
            assert len(sequence) == n_frames if shape == LARGE else len(sequence) >= n_frames
            assert sequence[n_frames - 1] == n_frames - 1
            assert_same(data[-1], frames[(n_frames - 1) % 7])
        counts.add(n_frames)
    assert info(cpu, "run.h5")["n_frames"] >= max(counts)


@both_sinks
def test_a_second_writer_is_refused_and_harms_nothing(cpu, sink):
    frames, path = samples((7, *SMALL)), cpu.folder / "run.h5"
    config = cpu.config(graph(cpu, sink, frames, {"loop": True, "rate_hz": 500}))
    first = cpu.spawn("run", config)
    wait_for(path)
    assert "is being written" in cpu("run", config, "--overwrite", status=2).stderr
    with pytest.raises(OSError, match="lock"):
        h5py.File(path, "r+")
    first.send_signal(signal.SIGINT)
    first.wait()
    assert committed(path, sink, frames) > 0
    assert {p.name for p in cpu.folder.iterdir()} == {"graph.json", "in.bin", "run.h5"}


def test_a_file_is_replaced_only_on_request_and_only_by_a_frame(cpu):
    frames, path = samples((2, *LARGE)), cpu.folder / "run.h5"
    stages = graph(cpu, "save", frames)
    path.write_text("earlier work")
    assert "overwrite" in cpu.run(stages, status=2).stderr
    cpu.run(stages, "--overwrite", status=1, preexec_fn=limit_files_to(100_000))
    assert path.read_text() == "earlier work"
    assert not list(cpu.folder.glob(".*"))

    (cpu.folder / ".run.h5.draft").write_text("left by a kill" * 100_000)
    cpu.run(stages, "--overwrite")
    assert committed(path, "save", frames) == 2
    assert not list(cpu.folder.glob(".*"))


def parts(runner):
    return sorted(runner.folder.glob("run*.h5"))


@both_sinks
@pytest.mark.parametrize(("shape", "n_frames", "limit"), [(SMALL, 3000, 10**5), (LARGE, 11, 10**6)])
def test_parts_keep_within_their_size_and_replay_as_one(cpu, sink, shape, n_frames, limit):
    frames = samples((n_frames, *shape))
    cpu.run(graph(cpu, sink, frames, max_file_bytes=limit))
    assert [p.name for p in parts(cpu)[:3]] == ["run.h5", "run.part0001.h5", "run.part0002.h5"]
    n_done = 0
    for path in parts(cpu):
        assert path.stat().st_size <= limit
        n_done += committed(path, sink, frames, first=n_done)
    assert n_done == n_frames
    again = replayed(cpu)
    assert_same(again["data"], frames)
    assert_same(again["sequence"], np.arange(n_frames, dtype="uint64"))


def test_the_parts_of_another_run_are_neither_harmed_nor_mistaken(cpu):
    frames = samples((11, *LARGE))
    stages = graph(cpu, "save", frames, max_file_bytes=10**6)
    cpu.run(stages)
    shutil.copy(cpu.folder / "run.part0002.h5", cpu.folder / "stale")
    (cpu.folder / "run.h5").rename(cpu.folder / "first")
    assert "run.part000" in cpu.run(stages, status=2).stderr

    (cpu.folder / "first").rename(cpu.folder / "run.h5")
    cpu.run(stages, "--overwrite", "--frames", 4)
    assert [p.name for p in parts(cpu)] == ["run.h5", "run.part0001.h5"]
    shutil.copy(cpu.folder / "stale", cpu.folder / "run.part0002.h5")
    assert_same(replayed(cpu)["data"], frames[:4])

    (cpu.folder / "run.part0009.h5").write_text("not ours")
    cpu.run(graph(cpu, "save", frames), "--overwrite")
    assert [p.name for p in parts(cpu)] == ["run.h5", "run.part0002.h5", "run.part0009.h5"]


def test_a_gap_that_is_allowed_is_reported_and_later_parts_open_alone(cpu):
    frames = samples((11, *LARGE))
    cpu.run(graph(cpu, "save", frames, max_file_bytes=10**6))
    (cpu.folder / "run.part0001.h5").unlink()
    source = stage("rf", "replay", path="run.h5", allow_gaps=True)
    assert "run.part0001.h5" in cpu.run([source, stage("out", "save", path="out.h5")]).stderr
    assert_same(cpu.saved("out.h5")["data"], np.delete(frames, [3, 4, 5], 0))
    assert_same(read(cpu, stage("rf", "replay", path="run.part0002.h5")), frames[6:9])


def test_a_limit_below_one_frame_is_refused(cpu):
    result = cpu.run(graph(cpu, "save", samples((2, *LARGE)), max_file_bytes=300_000), status=2)
    assert "max_file_bytes: 300000 is too small" in result.stderr


def test_a_later_format_version_is_refused(cpu):
    cpu.run(graph(cpu, "save", samples((2, *FRAME))))
    with h5py.File(cpu.folder / "run.h5", "r+") as file:
        file.attrs["format_version"] = 2
    assert "format_version" in refusal(cpu, stage("rf", "replay", path="run.h5"))


def test_a_reader_may_pause_between_the_reads_that_open_a_file(cpu):
    """HDF5 takes the length, the first 48 bytes and the rest at three different moments."""
    frames, path = samples((7, *LARGE)), cpu.folder / "run.h5"
    process = cpu.spawn(
        "run", cpu.config(graph(cpu, "save", frames, {"loop": True, "rate_hz": 50}))
    )
    wait_for(path)

    def pause():
        """Lets a few frames pass, then holds the writer still and returns the file's bytes."""
        process.send_signal(signal.SIGCONT)
        time.sleep(0.1)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        return path.read_bytes()

    first, second, third = pause(), pause(), pause()
    (cpu.folder / "seen.h5").write_bytes(second[:48] + third[48 : len(first)])
    assert committed(cpu.folder / "seen.h5", "save", frames) > 0
