"""Counts, overflow, failure, stopping and the timeline, through the command."""

import json
import os
import pty
import re
import signal
import time

import numpy as np
import pytest
from pytest import approx

from tests.physics import Scan, around
from tests.support import imaging, stage

SCAN = Scan(8, angles=[-0.02, 0.0, 0.02])


def numbered(sono, n_frames):
    """Frame n has amplitude n + 1."""
    gains = np.arange(1, n_frames + 1, dtype=np.float32).reshape(-1, 1, 1, 1)
    return SCAN.source(sono.folder, gains * SCAN.rf())


def amplitudes(saved):
    return abs(saved["data"]).max(axis=(1, 2))


def assert_counts_add_up(rows):
    for row in rows.values():
        assert row["frames_in"] == row["frames_out"] + row["dropped"], row


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_report_lists_every_stage(sono):
    stages = [numbered(sono, 9), stage("up", "upload"), *imaging(around(count=11))]
    stages += [stage("db", "log_compress"), stage("off", "save", path="off.h5", enabled=False)]
    sono.output(stages, "--report", "report.json", "--frames", 7)
    report, rows = json.loads((sono.folder / "report.json").read_text()), sono.report()
    assert report["device"].startswith(sono.device)
    assert 0 < report["latency_s"]["p50"] <= report["latency_s"]["p99"] <= 1.02 * report["wall_s"]
    assert list(rows) == ["rf", "up", "iq", "das", "sum", "db", "off", "out"]
    assert [row["frames_out"] for row in rows.values()] == [7] * 6 + [0, 7]
    assert_counts_add_up(rows)
    assert rows["sum"]["fused_into"] == "das" and 0 < rows["das"]["busy_s"] <= report["wall_s"]
    assert not (sono.folder / "off.h5").exists()


def test_stages_may_stand_in_any_order_and_fan_out(sono):
    stages = [
        stage("a", "save", input="sum", path="a.h5"),
        stage("sum", "accumulate", input=["das"]),
        stage("das", "beamform", input="iq", grid=around(count=11), f_number=0),
        numbered(sono, 5),
        stage("raw", "save", path="raw.h5"),
        stage("iq", "demodulate"),
        stage("das2", "beamform", grid=around(count=21), f_number=0),
        stage("down", "download"),
        stage("sum2", "accumulate"),
    ]
    second = amplitudes(sono.output(stages))
    assert second == approx(24 * np.arange(1, 6), rel=0.05)
    assert amplitudes(sono.saved("a.h5")) == approx(second, rel=0.01)
    assert sono.saved("raw.h5")["data"].tobytes() == (sono.folder / "rf.bin").read_bytes()


def slow_pictures(sono, overflow):
    """Drawing a picture takes far longer than making its frame."""
    return [
        numbered(sono, 150) | {"batch_frames": 1},
        *imaging(around(count=11)),
        stage("file", "save", path="all.h5"),
        stage("db", "log_compress"),
        stage("png", "image", path="{sequence}.png", queue={"overflow": overflow}),
    ]


def test_a_blocking_queue_loses_nothing(sono):
    result = sono.run(slow_pictures(sono, "block"), "--report", "report.json", "--frames", 30)
    assert len(list(sono.folder.glob("*.png"))) == sono.report()["png"]["frames_out"] == 30
    assert "lost" not in result.stderr


def test_a_dropping_queue_counts_and_lists_what_it_lost(sono):
    result = sono.run(slow_pictures(sono, "drop_oldest"), "--report", "report.json")
    rows = sono.report()
    assert_counts_add_up(rows)
    drawn = {int(path.stem) for path in sono.folder.glob("*.png")}
    missing = {n for first, last in rows["png"]["gaps"] for n in range(first, last + 1)}
    assert 149 in drawn and len(drawn) == rows["png"]["frames_out"] < 150
    assert missing == set(range(150)) - drawn
    assert f'frames lost: stage "png" dropped {len(missing)} of 150' in result.stderr
    assert len(sono.saved("all.h5")["data"]) == 150


def test_a_failing_queue_stops_the_run(sono):
    result = sono.run(slow_pictures(sono, "fail"), "--report", "report.json", status=1)
    assert 'stage "png": queue: full' in result.stderr
    assert_counts_add_up(sono.report())
    assert len(sono.saved("all.h5")["data"]) == sono.report()["file"]["frames_out"]


@pytest.mark.parametrize("group", [1, 3])
def test_frames_dropped_in_front_of_a_fused_stage_are_whole(sono, group):
    stages = [
        numbered(sono, 300) | {"batch_frames": 1},
        stage("up", "upload", transmits_per_stream=group),
    ]
    stages += imaging(around(count=401))
    stages[-1]["queue"] = {"overflow": "drop_oldest", "depth": 1}
    saved = sono.output(stages, "--report", "report.json")
    rows = sono.report()
    assert_counts_add_up(rows)
    assert rows["das"]["frames_out"] == rows["sum"]["frames_in"] == 300
    assert rows["sum"]["frames_out"] == rows["out"]["frames_in"] == len(saved["data"])
    assert amplitudes(saved) / (saved["sequence"] + 1) == approx(
        amplitudes(saved)[-1] / 300, rel=1e-3
    )


@pytest.mark.parametrize("batch", [1, 8])
def test_a_source_that_fails_at_frame_3(sono, batch):
    source = numbered(sono, 8) | {"batch_frames": batch}
    np.memmap(sono.folder / "rf.bin", np.float32, shape=(8, *SCAN.rf().shape))[3, 0, 0, 0] = np.nan
    stages = [source, *imaging(around(count=11)), stage("file", "save", path="out.h5")]
    assert re.search('stage "rf".*frame 3', sono.run(stages, status=1).stderr)
    assert amplitudes(sono.saved("out.h5")) == approx([24, 48, 72], rel=0.05)


@pytest.mark.parametrize("batch", [1, 8])
def test_a_sink_that_fails_at_frame_3(sono, batch):
    (sono.folder / "3.png").write_text("precious")
    stages = slow_pictures(sono, "block")
    words = [
        "--set",
        f"rf.batch_frames={batch}",
        "--set",
        "rf.loop=true",
        "--report",
        "report.json",
    ]
    assert 'stage "png"' in sono.run(stages, *words, status=1).stderr
    assert sorted(path.stem for path in sono.folder.glob("*.png")) == ["0", "1", "2", "3"]
    assert (sono.folder / "3.png").read_text() == "precious"
    assert amplitudes(sono.saved("all.h5"))[:3] == approx([24, 48, 72], rel=0.05)
    assert_counts_add_up(sono.report())
    assert sono.report()["png"]["frames_out"] == 3


def test_ctrl_c_drains_and_closes(sono):
    stages = [numbered(sono, 5) | {"loop": True}, *imaging(around(count=11))]
    stages += [stage("file", "save", path="out.h5"), stage("db", "log_compress")]
    config = sono.config([*stages, stage("png", "image", path="latest.png")])
    process = sono.spawn("run", config, "--report", "report.json")
    wait_for((sono.folder / "latest.png").exists)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    saved, n_sent = sono.saved("out.h5"), sono.report()["rf"]["frames_out"]
    assert list(saved["sequence"]) == list(range(n_sent))
    assert amplitudes(saved) == approx(24 * (saved["sequence"] % 5 + 1), rel=0.05)


def drawing_for_long(cpu):
    """A run whose first batch of pictures has begun."""
    stages = slow_pictures(cpu, "block")
    words = ["--set", "rf.batch_frames=75", "--report", "report.json"]
    process = cpu.spawn("run", cpu.config(stages), *words)
    wait_for((cpu.folder / "0.png").exists)
    return process


def test_a_signal_sent_twice_over_is_one_request(cpu):
    process = drawing_for_long(cpu)
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert cpu.report()["png"]["frames_out"] == cpu.report()["rf"]["frames_out"]


def test_a_second_ctrl_c_quits_at_once(cpu):
    process = drawing_for_long(cpu)
    while process.poll() is None:
        process.send_signal(signal.SIGINT)
        time.sleep(0.01)
    assert process.returncode == 1 and not (cpu.folder / "149.png").exists()


def test_a_run_outlives_the_reader_of_its_messages(cpu):
    stages = [SCAN.source(cpu.folder, 0 * SCAN.rf()), stage("file", "save", path="out.h5")]
    reader, writer = os.pipe()
    os.close(reader)
    assert cpu.spawn("run", cpu.config(stages), stderr=writer).wait(30) == 0
    os.close(writer)
    assert len(cpu.saved("out.h5")["data"]) == 1


def test_few_frames_queue_in_front_of_slow_pictures(cpu):
    """All of them have to be drawn before a run stops."""
    (cpu.folder / "3.png").write_text("in the way")
    stages = slow_pictures(cpu, "block")
    del stages[0]["batch_frames"]
    cpu.run(stages, "--set", "rf.loop=true", "--report", "report.json", status=1)
    assert cpu.report()["rf"]["frames_out"] < 40


def test_a_rate_paces_the_frames(cpu):
    saved = cpu.output([numbered(cpu, 6) | {"rate_hz": 20}], "--report", "report.json")
    assert len(saved["data"]) == 6
    assert json.loads((cpu.folder / "report.json").read_text())["wall_s"] >= 5 / 20


def test_a_looped_recording_keeps_counting(cpu):
    source = numbered(cpu, 3)
    source["acquisition"]["frame_rate_hz"] = 50
    cpu.run([source, stage("file", "save", path="once.h5")])
    saved = cpu.output([stage("rf", "replay", path="once.h5", loop=True)], "--frames", 8)
    assert list(saved["sequence"]) == list(range(8))
    assert saved["timestamp_s"] == approx(np.arange(8) / 50)


def test_the_progress_line_shows_on_a_terminal_only(cpu):
    stages = [
        numbered(cpu, 8) | {"rate_hz": 10},
        stage("file", "save", path="out.h5", overwrite=True),
    ]
    assert "\r" not in cpu.run(stages).stderr
    screen, terminal = pty.openpty()
    assert cpu.spawn("run", "graph.json", stderr=terminal).wait(30) == 0
    shown = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    assert re.search(r"\r.*\d of 8 frames, .* 0 dropped, disk full in", shown)


def test_the_trace_has_a_row_for_each_stage_and_stream(sono):
    stages = [
        numbered(sono, 4),
        stage('u"p', "upload", transmits_per_stream=1),
        *imaging(around(count=11)),
    ]
    sono.output(stages, "--trace", "trace.json")
    events = json.loads((sono.folder / "trace.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    spans = {
        name: [e for e in events if e["ph"] == "X" and e["tid"] == row]
        for row, name in names.items()
    }
    rows = ["das"] if sono.device == "cpu" else [f"das, stream {n}" for n in range(3)]
    assert sum(len(spans[row]) for row in rows) == 4 * 3
    assert [span["name"] for span in spans["out"]] == [f"frame {n}" for n in range(4)]
    clock_slack_us = 500
    for read, saved in zip(spans["rf"], spans["out"], strict=True):
        between = [span for row in rows for span in spans[row] if span["name"] == read["name"]]
        for span in between:
            assert read["ts"] - clock_slack_us < span["ts"] < saved["ts"] + clock_slack_us


@pytest.mark.unsanitized
def test_a_2_gb_file_of_small_frames_replays_in_256_mb(cpu):
    scan = Scan(32, n_samples=1024)
    source = scan.source(cpu.folder, (1000 * scan.rf()).astype(np.int16))
    os.truncate(cpu.folder / "rf.bin", 2**31)
    stages = [source, *imaging(around(count=9)), stage("file", "save", path="out.h5")]
    process = cpu.spawn("run", cpu.config(stages))
    peak_kb = 0
    while process.poll() is None:
        with open(f"/proc/{process.pid}/status") as status:
            peak_kb = max([peak_kb] + [int(line.split()[1]) for line in status if "VmHWM" in line])
        time.sleep(0.02)
    assert process.returncode == 0
    assert len(cpu.saved("out.h5")["data"]) == 2**31 // (32 * 1024 * 2)
    planned_mb = float(re.search(r"memory: ([\d.]+)", cpu("check", "graph.json").stdout)[1])
    assert 0 < peak_kb / 1000 < min(256, planned_mb + 100)
