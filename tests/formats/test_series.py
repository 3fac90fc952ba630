"""Numbered files as one stream."""

import resource

import numpy as np
import pytest

from tests.formats.support import (
    FRAME,
    assert_same,
    info,
    raw_source,
    refusal,
    replay,
    samples,
    write_arrays,
)
from tests.physics import Scan, around
from tests.support import imaging, stage


def write_raw(runner, counts):
    """Files with these names and counts of frames; gives all the frames."""
    frames = samples((sum(counts.values()), *FRAME))
    for name, part in zip(counts, np.split(frames, np.cumsum(list(counts.values()))), strict=False):
        (runner.folder / name).parent.mkdir(exist_ok=True)
        part.tofile(runner.folder / name)
    return frames


def raw_series(path, **keys):
    acquisition = {"sample_rate_hz": 20e6, "frame_rate_hz": 10}
    return replay(path, dtype="int16", shape=FRAME, acquisition=acquisition, **keys)


def write_must(runner, name, x=0.0, **changes):
    param = {"fs": 20e6, "fc": 5e6, "pitch": 0.3e-3, "TXdelay": np.zeros(16)} | changes
    arrays = {"RF": Scan(n_elements=16).rf(x=x), "param": param}
    write_arrays(runner.folder / name, "mat5", arrays)


@pytest.mark.parametrize("path", ["v2[a]_{sequence}.b16", "v2[a]_*.b16", "v*.b16"])
def test_order_is_numeric_and_a_missing_number_is_a_gap(cpu, path):
    frames = write_raw(cpu, {f"v2[a]_{n}.b16": 1 for n in ("8", "009", "10", "13", "100")})
    source = raw_series(path, loop=True)
    result = cpu.run([source, stage("out", "save", path="out.h5")], "--frames", 7)
    assert "lacks 88 of its numbers, first 11" in result.stderr
    saved = cpu.saved("out.h5")
    assert_same(saved["data"], frames[np.arange(7) % 5])
    assert list(saved["sequence"]) == [8, 9, 10, 13, 100, 101, 102]
    np.testing.assert_allclose(saved["timestamp_s"], saved["sequence"] / 10)


def test_files_may_hold_many_frames_and_lie_in_numbered_folders(cpu):
    frames = write_raw(cpu, {"0/rf_0.bin": 3, "1/rf_1.bin": 3, "3/rf_3.bin": 2})
    write_raw(cpu, {"1/rf_2.bin": 1, "old/rf_old.bin": 1})
    saved = cpu.output([raw_series("{sequence}/rf_{sequence}.bin")])
    assert_same(saved["data"], frames)
    assert list(saved["sequence"]) == [0, 1, 2, 3, 4, 5, 9, 10]


def test_few_files_are_open_at_once(cpu):
    frames = write_raw(cpu, {f"{n}.bin": 1 for n in range(300)})
    stages = [raw_series("*.bin"), stage("out", "save", path="out.h5")]
    cpu.run(stages, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)))
    assert_same(cpu.saved("out.h5")["data"], frames)


def test_saved_files_keep_their_numbers_if_those_rise(cpu):
    frames = write_raw(cpu, {"a5.bin": 1, "a7.bin": 1, "b20.bin": 1})
    for pattern, name in ("a*.bin", "run1.h5"), ("b*.bin", "run2.h5"), ("a*.bin", "run4.h5"):
        cpu.run([raw_series(pattern), stage("file", "save", path=name)])
    source = stage("rf", "replay", path="run{sequence}.h5")
    saved = cpu.output([source])
    assert list(saved["sequence"]) == [3, 5, 6, 8, 10]
    np.testing.assert_allclose(saved["timestamp_s"], [0.5, 0.7, 2, 0.5, 0.7])
    (cpu.folder / "run4.h5").unlink()
    saved = cpu.output([source])
    assert list(saved["sequence"]) == [5, 7, 20]
    assert_same(saved["data"], frames)


@pytest.mark.parametrize("path", ["scan_{sequence}.mat", "scan_*.mat"])
def test_the_command_images_a_series(cpu, path):
    for number, x in (9, -0.001), (10, 0.001):
        write_must(cpu, f"scan_{number}.mat", x)
    assert (info(cpu, path)["n_frames"], info(cpu, path)["format"]) == (2, "MUST (MAT v5)")
    cpu("replay", path)
    assert {p.name for p in cpu.folder.glob("*.png")} == {"scan_9.png", "scan_10.png"}
    cpu("replay", path, "-o", "sum.h5")
    saved = cpu.saved("sum.h5")
    x_m = saved["x_m"][abs(saved["data"]).max(axis=1).argmax(axis=1)]
    np.testing.assert_allclose(x_m, [-0.001, 0.001], atol=2e-4)


def test_members_that_disagree_are_refused_by_name(cpu):
    source = stage("rf", "replay", path="scan_*.mat")
    assert "matches no file" in refusal(cpu, source)
    write_must(cpu, "scan_1.mat")
    write_must(cpu, "scan_2.mat", c=1480)
    assert 'scan_2.mat" has another acquisition.sound_speed_m_per_s' in refusal(cpu, source)
    cpu.output([raw_source(cpu, samples((1, *FRAME)))])
    (cpu.folder / "out.h5").replace(cpu.folder / "scan_2.mat")
    assert 'scan_2.mat" is sonopipe (HDF5) with int16' in refusal(cpu, source)
    (cpu.folder / "scan_2.mat").rename(cpu.folder / "scan_01.mat")
    assert "the same number" in refusal(cpu, source)
    (cpu.folder / "scan_01.mat").rename(cpu.folder / "scan_old.mat")
    assert 'scan_old.mat" has no number' in refusal(cpu, source)


@pytest.mark.parametrize(
    "sink",
    [
        stage("file", "save", path="./scan.part0002.mat"),
        stage("file", "record", path="link.uff"),
        stage("file", "save", path="scan.mat", max_file_bytes=10**6),
        stage("file", "image", path="scan.part000{sequence}.mat"),
    ],
)
def test_no_sink_overwrites_a_member(cpu, sink):
    members = [cpu.folder / f"scan.part000{number}.mat" for number in (1, 2)]
    for member in members:
        write_must(cpu, member.name)
    (cpu.folder / "link.uff").symlink_to(members[1])
    before = [member.read_bytes() for member in members]
    source = stage("rf", "replay", path="scan.part{sequence}.mat")
    stages = [source, *imaging(around(count=11)), stage("db", "log_compress"), sink]
    assert 'also read by stage "rf"' in cpu.run(stages, "--overwrite", status=2).stderr
    assert [member.read_bytes() for member in members] == before
