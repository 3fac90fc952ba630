"""Files that earlier releases wrote still open, whole.

The archives in stored/ never change. For versionN, a scanner sent FRAMES, numbered 0, 1 and 5, and
CHANGES were made before the last of them. For jobN, a replay of FRAMES was stopped and resumed. For
ranks1, version 0.2 replayed version1's channels.h5 on two ranks into ranks.h5, in parts, and into
ranks.uff; stopped and resumed it into resumed.uff; and recorded images.h5 into grids.uff, with x_m
changed to WIDE before the last frame.
"""

import json
import shutil
import tarfile

import h5py
import numpy as np
import pytest

from tests.formats.support import assert_same, info
from tests.support import ROOT, stage

ARCHIVES = sorted((ROOT / "tests/recorder/stored").glob("version*.tar.xz"))
JOBS = sorted((ROOT / "tests/recorder/stored").glob("job*.tar.xz"))
RANKS = ROOT / "tests/recorder/stored/ranks1.tar.xz"
WIDE = [-0.002, 0.002, 3]
FRAMES = (np.arange(3 * 256) ** 2 % 2001 - 1000).astype("int16").reshape(3, 2, 4, 32)
CHANGES = {"rf.acquisition.sound_speed_m_per_s": 1480, "db.range_db": 30}
NAMES = ["channels.h5", "channels.uff", "parts.h5", "images.h5", "images.uff", "decibels.h5"]


def unpack(archive, folder, prefix=""):
    with tarfile.open(archive) as files:
        for member in files:
            (folder / (prefix + member.name)).write_bytes(files.extractfile(member).read())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_it_replays_with_its_stamps_and_changes(cpu, archive, name):
    unpack(archive, cpu.folder)
    got = cpu.output([stage("in", "replay", path=name)])
    assert got["sequence"].tolist() == [0, 1, 5]
    assert got["timestamp_s"].tolist() == [100, 100.25, 101.25]
    if name.startswith(("channels", "parts")):
        assert_same(got["data"], FRAMES)
    else:
        want = cpu.saved(name.replace(".uff", ".h5"))
        assert want["data"].shape == (3, 4, 3) and want["data"].any()
        # UFF keeps an image's carrier, which is taken off again.
        np.testing.assert_allclose(got["data"], want["data"], rtol=1e-5 * name.endswith(".uff"))
        for column in {"x_m", "z_m", "level"} & set(want):
            assert_same(got[column], want[column])
    changes = info(cpu, name)["changes"]
    assert {(c["sequence"], c["key"], c["value"]) for c in changes} == {
        (5, *change) for change in CHANGES.items()
    }
    ((first_frame, differences),) = got["formats"].tolist()
    changed = b'"range_db":30' if name == "decibels.h5" else b'sound_speed_m_per_s":1480'
    assert first_frame == 2 and changed in differences


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_recording_of_channels_that_are_out_of_order_or_unused(cpu, archive):
    unpack(archive, cpu.folder)
    assert_same(cpu.output([stage("in", "replay", path="spares.uff")])["data"], FRAMES)
    assert info(cpu, "spares.uff")["acquisition"]["channel_elements"] == [3, None, 1, 0]


@pytest.mark.parametrize("archive", JOBS, ids=lambda path: path.name)
def test_the_output_of_a_job(cpu, archive):
    unpack(archive, cpu.folder)
    got = cpu.output([stage("in", "replay", path="job.h5")])
    assert_same(got["data"], FRAMES)
    assert got["timestamp_s"].tolist() == [0, 0.25, 0.5]


@pytest.mark.parametrize("name", ["ranks.h5", "ranks.uff", "resumed.uff"])
def test_a_job_of_several_ranks_or_with_a_change(cpu, name):
    unpack(RANKS, cpu.folder)
    got = cpu.output([stage("in", "replay", path=name)])
    assert_same(got["data"], FRAMES)
    assert got["sequence"].tolist() == [0, 1, 5]
    ((first_frame, differences),) = got["formats"].tolist()
    assert first_frame == 2 and b'sound_speed_m_per_s":1480' in differences


def test_a_uff_file_of_two_grids(cpu):
    unpack(ARCHIVES[0], cpu.folder)
    unpack(RANKS, cpu.folder)
    got = cpu.output([stage("in", "replay", path="grids.uff")])
    np.testing.assert_allclose(got["data"], cpu.saved("images.h5")["data"], rtol=1e-5)
    assert json.loads(got["formats"][0][1])["grid"]["x_m"] == WIDE


def test_an_index_is_overwritten_with_its_parts_unless_it_was_renamed(cpu):
    unpack(RANKS, cpu.folder)
    unpack(ARCHIVES[0], cpu.folder)
    (cpu.folder / "resumed.uff").rename(cpu.folder / "kept.uff")
    parts = set(cpu.folder.glob("resumed.from*"))
    sinks = [stage("a", "save", path="ranks.h5"), stage("b", "record", path="resumed.uff")]
    stages = [stage("in", "replay", path="channels.h5"), *sinks]
    assert "another version of sonopipe" in cpu.run(stages, "--resume", status=2).stderr
    cpu.run(stages, "--overwrite")
    assert [path.name for path in cpu.folder.glob("ranks*.h5")] == ["ranks.h5"]
    assert parts and parts == set(cpu.folder.glob("resumed.from*"))


@pytest.mark.parametrize("harm", ["missing", "foreign"])
def test_an_index_without_one_of_its_parts_is_refused(cpu, harm):
    unpack(JOBS[0], cpu.folder)
    part = cpu.folder / "job.from000000002.h5"
    if harm == "missing":
        part.unlink()
    else:
        shutil.copy(cpu.folder / "job.from000000000.h5", part)
    assert f'{part.name}" is missing or is another' in cpu("info", "job.h5", status=2).stderr
    got = cpu.output([stage("in", "replay", path="job.h5", allow_gaps=True)])
    assert_same(got["data"], FRAMES[:2])


@pytest.mark.parametrize("name", ["other.h5", "../job.from000000002.h5", "{}/other.h5"])
def test_an_index_names_no_file_but_its_own_parts(cpu, name):
    unpack(JOBS[0], cpu.folder)
    shutil.copy(cpu.folder / "job.from000000002.h5", cpu.folder / "other.h5")
    with h5py.File(cpu.folder / "job.h5", "r+") as file:
        n_frames, _, run_id = file["parts"][1]
        file["parts"][1] = (n_frames, name.format(cpu.folder), run_id)
    assert "is not the name of a part" in cpu("info", "job.h5", status=2).stderr
    source = stage("in", "replay", path="job.h5", variable="data")
    assert "virtual dataset" in cpu.run([source], status=2).stderr


def test_todays_version_has_an_archive(cpu):
    unpack(ARCHIVES[0], cpu.folder)
    cpu.output([stage("in", "replay", path="images.h5")])
    with h5py.File(cpu.folder / "out.h5") as file:
        assert f"version{file.attrs['format_version']}.tar.xz" in [path.name for path in ARCHIVES]


@pytest.mark.parametrize("keys", [{}, {"variable": "channel_data"}], ids=["as ours", "as UFF"])
@pytest.mark.parametrize("name", ["elements.uff", "points.uff"])
def test_a_recording_made_under_ustbs_older_rule_for_sources(cpu, name, keys):
    """In curved1, FRAMES are from a curved probe, with sources less than 1 mm behind z = 0."""
    unpack(ROOT / "tests/recorder/stored/curved1.tar.xz", cpu.folder)
    assert_same(cpu.output([stage("in", "replay", path=name, **keys)])["data"], FRAMES)
    np.testing.assert_allclose(info(cpu, "out.h5")["acquisition"]["t0_s"], [2e-6, 3e-6], atol=1e-12)
