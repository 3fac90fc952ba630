"""A run replaces only the output that it means, and only with a frame; and status 0 means that its
outputs are there."""

import contextlib
import json
import os
import pwd
import shutil
import signal
import stat
import struct
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import zmq

from tests.live.lab import GRID, SHAPE, acquire, acquisition, noise, send
from tests.live.remote import Remote
from tests.support import SONOPIPE, imaging, stage

FRAMES = noise(20)
PARTS = {"max_file_bytes": 110_000}
both_sinks = pytest.mark.parametrize("sink", ["save", "record"])


def raw(runner, frames=FRAMES, **keys):
    frames.tofile(runner.folder / "in.bin")
    layout = {"dtype": frames.dtype.name, "shape": SHAPE, "acquisition": acquisition()}
    return stage("rf", "replay", path="in.bin", **layout | keys)


def file(sink="save", path="run.h5", **keys):
    return stage("file", sink, path=path, **keys)


def pictures(path="run_{sequence}.png"):
    return [*imaging(GRID), stage("db", "log_compress"), stage("png", "image", path=path)]


def outputs(runner):
    """Every file of the output, hidden ones too."""
    paths = [*runner.folder.glob("run[._]*"), *runner.folder.glob(".*")]
    return {path.name: path.read_bytes() for path in paths}


def replayed(runner, path="run.h5", **keys):
    return runner.output([stage("in", "replay", path=path, **keys)])


@pytest.mark.parametrize("sink", ["save", "record", "image"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, "end"])
def test_a_run_that_gets_no_frame_replaces_nothing(lab, sink, ending):
    sinks = pictures("run.png") if sink == "image" else [file(sink, **PARTS)]
    lab.runner.run([raw(lab), *sinks])
    before, endpoint = outputs(lab), lab.endpoint("ipc")
    run = Remote(lab, [acquire(endpoint, FRAMES), *sinks], "--overwrite")
    run.set({"rf.acquisition.t0_s": 1e-7})
    if ending == "end":
        lab.pusher(endpoint).send_json({"end": True})
    else:
        run.run.process.send_signal(ending)
    run.run.finish(status=int(ending == "end"))
    assert "no frame came, so it still holds an earlier run's output" in run.run.stderr
    assert outputs(lab) == before


def test_a_run_that_gets_no_frame_and_replaces_none_leaves_an_empty_file(lab):
    for words in [], ["--overwrite"]:
        endpoint = lab.endpoint("ipc")
        run = lab.run([acquire(endpoint, FRAMES), file()], *words)
        lab.pusher(endpoint).send_json({"end": True})
        run.finish()
        assert lab.saved("run.h5")["data"].shape == (0, *SHAPE)


@pytest.mark.parametrize("harm", ["remove", "empty", "halve", "replace", "remove the folder"])
@pytest.mark.parametrize("then", ["nothing", "end", "frame"])
def test_a_file_that_is_destroyed_fails_the_run(lab, harm, then):
    endpoint, path = lab.endpoint("ipc"), lab.folder / "data/run.h5"
    path.parent.mkdir()
    run, pusher = (
        lab.run([acquire(endpoint, FRAMES), file("record", str(path))]),
        lab.pusher(endpoint),
    )
    send(pusher, FRAMES[0], sequence=0)
    run.wait_for_frames(1, path)
    {
        "remove": path.unlink,
        "empty": lambda: os.truncate(path, 0),
        "halve": lambda: os.truncate(path, path.stat().st_size // 2),
        "replace": lambda: os.replace(lab.raw(FRAMES)[0], path),
        "remove the folder": lambda: shutil.rmtree(path.parent),
    }[harm]()
    pusher.sndtimeo = 0
    with contextlib.suppress(zmq.Again):
        if then == "frame":
            send(pusher, FRAMES[1], sequence=1)
        elif then == "end":
            pusher.send_json({"end": True})
    row = run.finish(status=1)["file"]
    assert 'run.h5": was removed, replaced or truncated' in run.stderr
    assert row["frames_out"] == 0 < row["dropped"]


@pytest.mark.parametrize(("keys", "name"), [({}, "run.h5"), (PARTS, "run.part0001.h5")])
def test_a_file_that_is_moved_is_noticed_and_later_frames_are_kept(lab, keys, name):
    endpoint = lab.endpoint("ipc")
    run, pusher = lab.run([acquire(endpoint, FRAMES), file(**keys)]), lab.pusher(endpoint)
    sent = []

    def after_a_frame(condition):
        send(pusher, FRAMES[len(sent) % 20], sequence=len(sent))
        sent.append(len(sent))
        return condition

    last = lab.folder / ("run.part0002.h5" if keys else name)
    run.wait_until(lambda: after_a_frame(last.exists()))
    (lab.folder / name).rename(lab.folder / "moved")
    run.wait_until(lambda: after_a_frame(f'{name}": was moved' in run.stderr))
    pusher.send_json({"end": True})
    run.finish(status=1)
    (lab.folder / "moved").rename(lab.folder / name)
    assert replayed(lab.runner)["sequence"].tolist() == sent


def test_a_picture_that_is_removed_fails_the_run(lab):
    endpoint = lab.endpoint("ipc")
    run, pusher = lab.run([acquire(endpoint, FRAMES), *pictures()]), lab.pusher(endpoint)
    for sequence in 0, 2, 4, 5:
        send(pusher, FRAMES[0], sequence=sequence)
    run.wait_until((lab.folder / "run_5.png").exists)
    (lab.folder / "run_2.png").unlink()
    pusher.send_json({"end": True})
    run.finish(status=1)
    assert 'run_2.png": was moved, removed or emptied' in run.stderr


@pytest.mark.parametrize("words", [[], ["--overwrite"]])
def test_a_restart_stops_no_sink_and_replaces_no_picture(lab, words):
    endpoint, sequences = lab.endpoint("ipc"), [0, 1, 2, 0, 1, 3, 0]
    run = lab.run([acquire(endpoint, FRAMES), file("record"), *pictures()], *words)
    pusher = lab.pusher(endpoint)
    for frame, sequence in zip(FRAMES, sequences, strict=False):
        send(pusher, frame, sequence=sequence)
    pusher.send_json({"end": True})
    assert run.finish()["png"]["frames_out"] == 7
    assert np.array_equal(replayed(lab.runner)["data"], FRAMES[:7])
    found = {path.name: path.read_bytes() for path in lab.folder.glob("*.png")}
    numbers = ["0", "1", "2", "0.restart1", "1.restart1", "3.restart1", "0.restart2"]
    assert set(found) == {f"run_{number}.png" for number in numbers}
    assert len(set(found.values())) == 7


def test_a_live_run_finds_any_picture_in_the_way_before_the_first_frame(lab):
    (lab.folder / "run_7.png").write_text("earlier")
    stages = [acquire(lab.endpoint("ipc"), FRAMES), *pictures()]
    assert 'run_7.png": exists' in lab.runner.run(stages, status=2).stderr
    assert outputs(lab) == {"run_7.png": b"earlier"}


@pytest.mark.parametrize("writer", ["save", "record", "image", "--report", "--trace"])
@pytest.mark.parametrize(
    ("source", "victim", "cause"),
    [
        ("run_1.h5", "run_1.part0001.h5", 'also read by stage "rf"'),
        ("run_{sequence}.h5", "run_1.part0002.h5", 'also read by stage "rf"'),
        ("run_1.h5", "link", 'also read by stage "rf"'),
        ("run_1.h5", "./graph.json", "is the config"),
    ],
)
def test_no_output_replaces_a_part_of_the_input_or_the_config(cpu, writer, source, victim, cause):
    cpu.run([raw(cpu), file(path="run_1.h5", max_file_bytes=90_000)])
    (cpu.folder / "link").symlink_to("run_1.part0001.h5")
    before, is_log = outputs(cpu), writer.startswith("--")
    sinks = [] if is_log else pictures(victim) if writer == "image" else [file(writer, victim)]
    stages = [stage("rf", "replay", path=source), *sinks]
    assert cause in cpu.run(stages, "--overwrite", *[writer, victim] * is_log, status=2).stderr
    assert outputs(cpu) == before
    assert json.loads((cpu.folder / "graph.json").read_text())["stages"][0]["path"] == source


@pytest.mark.parametrize("writer", ["save", "--report", "--trace"])
def test_no_output_replaces_a_part_of_another_recording(cpu, writer):
    cpu.run([raw(cpu), file(**PARTS)])
    before, victim = outputs(cpu), "run.part0001.h5"
    sinks, words = ([file(path=victim)], []) if writer == "save" else ([], [writer, victim])
    assert victim in cpu.run([raw(cpu), *sinks], "--overwrite", *words, status=2).stderr
    assert outputs(cpu) == before


def test_a_report_does_not_replace_a_part_that_its_own_run_has_written(cpu):
    result = cpu.run([raw(cpu), file(**PARTS)], "--report", "run.part0001.h5", status=1)
    assert "--report" in result.stderr
    assert np.array_equal(replayed(cpu)["data"], FRAMES)


@both_sinks
def test_the_parts_of_a_renamed_recording_stay(cpu, sink):
    cpu.run([raw(cpu), file(sink, **PARTS)])
    (cpu.folder / "run.h5").rename(cpu.folder / "kept.h5")
    parts = outputs(cpu)
    text = cpu.run([raw(cpu), file(sink, **PARTS)], "--overwrite", status=2).stderr
    assert "is no part of the file that it replaces" in text
    for keys, words in ({}, []), ({}, []), (PARTS, ["--frames", 2]):
        cpu.run([raw(cpu), file(sink, **keys)], "--overwrite", *words)
        assert parts.items() < outputs(cpu).items()
    assert len(replayed(cpu)["data"]) == 2
    for name in parts:
        (cpu.folder / name).rename(cpu.folder / name.replace("run", "kept"))
    assert np.array_equal(replayed(cpu, "kept.h5")["data"], FRAMES)


def test_they_stay_if_it_is_renamed_while_the_run_waits_for_its_first_frame(lab):
    lab.runner.run([raw(lab), file(**PARTS)])
    endpoint = lab.endpoint("ipc")
    run = Remote(lab, [acquire(endpoint, FRAMES), file()], "--overwrite")
    assert run.row("file")["frames_out"] == 0
    (lab.folder / "run.h5").rename(lab.folder / "kept.h5")
    parts = set(lab.folder.glob("run.part*"))
    send(lab.pusher(endpoint), FRAMES[0], sequence=0)
    run.run.wait_for_frames(1, "run.h5")
    run.stop()
    assert parts and parts == set(lab.folder.glob("run.part*"))


@pytest.mark.parametrize("lost", [[1], [1, 2], [-1], [1, -1]], ids=str)
@pytest.mark.parametrize("is_foreign", [False, True], ids=["missing", "another run's"])
def test_a_lost_part_is_an_error_unless_gaps_are_allowed(cpu, lost, is_foreign):
    cpu.run([raw(cpu), file(path="other.h5", max_file_bytes=60_000)])
    cpu.run([raw(cpu), file(max_file_bytes=60_000)])
    parts, left = sorted(cpu.folder.glob("run.*")), set(range(20))
    assert len(parts) > 4
    for path in (parts[i] for i in lost):
        left -= set(cpu.saved(path)["sequence"].tolist())
        path.unlink()
        if is_foreign:
            shutil.copy(path.with_name(path.name.replace("run", "other")), path)
    text = cpu.run([stage("in", "replay", path="run.h5")], status=2).stderr
    assert parts[lost[0]].name in text and "allow_gaps" in text
    got = replayed(cpu, allow_gaps=True)
    assert got["sequence"].tolist() == sorted(left)
    assert np.array_equal(got["data"], FRAMES[sorted(left)])


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666], ids=oct)
def test_a_replacement_and_its_parts_keep_the_mode(cpu, mode):
    stages = [raw(cpu), file("record", **PARTS), *pictures("run.png")]
    for name in "run.h5", "run.png", "run.json":
        (cpu.folder / name).write_text("earlier")
        (cpu.folder / name).chmod(mode)
    cpu.run(stages, "--overwrite", "--report", "run.json", "--frames", 12)
    for _ in range(2):
        modes = {name: stat.S_IMODE((cpu.folder / name).stat().st_mode) for name in outputs(cpu)}
        assert len(modes) > 3 and set(modes.values()) == {mode}
        cpu.run(stages, "--resume")


def test_a_replacement_keeps_the_access_control_list(cpu):
    anyone, name, path = 2**32 - 1, "system.posix_acl_access", cpu.folder / "run.h5"
    entries = [(1, 6, anyone), (2, 4, 12345), (4, 0, anyone), (16, 4, anyone), (32, 0, anyone)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    path.write_text("earlier")
    try:
        os.setxattr(path, name, acl)
    except OSError:
        pytest.skip("this disk has no access control lists")
    cpu.run([raw(cpu), file()], "--overwrite")
    assert h5py.is_hdf5(path) and os.getxattr(path, name) == acl


@pytest.mark.unsanitized
@pytest.mark.parametrize("mode", [0o600, 0o644], ids=oct)
def test_another_users_stale_draft_is_named(cpu, mode):
    if os.geteuid() != 0:
        pytest.skip("only root can start a process of another user")
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o1777)
        cpu.config([raw(cpu), file()])
        for path in SONOPIPE, cpu.folder / "in.bin", cpu.folder / "graph.json":
            os.chmod(shutil.copy(path, folder), 0o755)
        (folder / ".run.h5.draft").touch(mode)
        line = ["./sonopipe", "run", "graph.json", "--device", "cpu"]
        user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        result = subprocess.run(
            line, cwd=folder, capture_output=True, text=True, check=False, **user
        )
        assert result.returncode == 2, result.stderr
        assert '.run.h5.draft" belongs to another user, and is stale' in result.stderr
