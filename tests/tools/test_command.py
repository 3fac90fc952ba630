"""The subcommands' own output, and the example configs."""

import json
import shutil

import jsonschema
import pytest
from pytest import approx

from tests.physics import Scan, around, peak
from tests.support import ROOT, imaging, recording, stage
from tests.tools.examples import copy_example

CONFIGS = sorted(ROOT.glob("configs/*.json"))


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_every_example_fits_the_schema_and_plans(cpu, path):
    schema = json.loads(cpu("stages", "--schema").stdout)
    config = json.loads(path.read_text())
    jsonschema.validate(config, schema)
    assert "memory:" in cpu("check", copy_example(cpu, path, cpu.folder)).stdout
    config["stages"][-1]["unheard_of"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(config, schema)


@pytest.mark.parametrize(
    "path",
    [path for path in CONFIGS if '"acquire"' not in path.read_text()],
    ids=lambda path: path.name,
)
def test_every_example_that_needs_no_scanner_runs(sono, path):
    (sono.folder / "there").mkdir()
    stages = json.loads(path.read_text())["stages"]
    n_frames = max([2] + [s["n_frames"] for s in stages if s["type"] == "ensemble"])
    sono("run", copy_example(sono, path, sono.folder / "there"), "--frames", n_frames)
    assert bool(list((sono.folder / "there").glob("*.png"))) == ('"image"' in path.read_text())


def test_the_classic_example_has_a_stream_for_each_transmitter(sono):
    config = shutil.copy(ROOT / "configs/classic_96x96.json", sono.folder)
    plan = sono("check", config).stdout
    assert "int32 [transmit 96, channel 96, sample 4096] in 96 groups of 1" in plan
    sono("run", config)
    saved = sono.saved("classic.h5")
    assert saved["data"].shape == (2, 64, 64)
    assert peak(saved, saved["x_m"] > -0.003)[:2] == approx((0, 60), abs=0.01)


def test_check_says_what_is_fused_and_which_kernel_and_writes_nothing(sono):
    scan = Scan(8)
    stages = [
        scan.source(sono.folder, scan.rf()),
        *imaging(around()),
        stage("f", "save", path="a.h5"),
    ]
    plan = sono("check", sono.config(stages)).stdout
    assert "das (beamform) + sum (accumulate), fused" in plan and "which suits" in plan
    assert ("(upload)" in plan) == ("(download)" in plan) == (sono.device == "cuda")
    assert not (sono.folder / "a.h5").exists()


def test_a_printed_config_runs_from_anywhere(cpu):
    shutil.copy(recording("PWI_disk.mat"), cpu.folder)
    words = ["replay", "PWI_disk.mat", "--set", f"das.grid={json.dumps(around(z=0.02, count=9))}"]
    cpu(*words, "-o", "direct.h5")
    text = cpu(*words, "-o", "printed.h5", "--print-config").stdout
    assert [s["name"] for s in json.loads(text)["stages"]][:5] == ["rf", "iq", "das", "sum", "db"]
    (cpu.folder / "elsewhere").mkdir()
    (cpu.folder / "elsewhere/graph.json").write_text(text)
    cpu("run", "elsewhere/graph.json")
    assert cpu.saved("printed.h5")["data"] == approx(cpu.saved("direct.h5")["data"], rel=1e-4)


def test_replay_takes_a_raw_file_through_set_and_then_its_own_output(cpu):
    scan = Scan(32)
    source = scan.source(cpu.folder, scan.rf())
    keys = ("dtype", "shape", "acquisition")
    sets = [word for key in keys for word in ("--set", f"rf.{key}={json.dumps(source[key])}")]
    cpu("replay", "rf.bin", "-o", "sum.h5", *sets)
    assert peak(cpu.saved("sum.h5"))[:2] == approx((0, 30), abs=0.06)
    cpu("replay", "sum.h5")
    assert (cpu.folder / "sum.png").exists()


def test_info(cpu):
    path = recording("PWI_disk.mat")
    info = json.loads(cpu("info", path, "--json").stdout)
    assert (info["n_frames"], info["shape"]) == (32, [1, 128, 334])
    assert info["acquisition"]["t0_s"] == approx(9.95e-6)
    assert "t0_s = 9.95e-06" in cpu("info", path).stdout
    pins = cpu("info", recording("ArraySteelPins.mat"), "--variable", "data").stdout
    assert "[transmit 32, channel 32, sample 1750]" in pins and "not in the file" in pins


def test_help_comes_from_the_option_tables(cpu):
    assert "log_compress" in cpu("stages").stdout
    assert "auto (default), rect, hann, tukey" in cpu("stages", "beamform").stdout
    assert "--overwrite" in cpu("run", "--help").stdout
    assert "replay" in cpu("--help").stdout
    assert cpu("--version").stdout.startswith("sonopipe 0.")


@pytest.mark.parametrize(
    ("words", "part"),
    [
        (["rnu"], '"run"'),
        (["run"], "usage"),
        (["run", "a.json", "--devise", "cpu"], '"device"'),
        (["run", "a.json", "--frames", "1.5"], "--frames"),
        (["run", "a.json", "--set"], "needs a value"),
        (["run", "a.json"], "No such file"),
        (["check", ROOT / "configs/demo.json", "--set", "dass.f_number=1"], '"das"'),
        (["check", ROOT / "configs/demo.json", "--set", "das.grid.x_m=[1,"], "not valid JSON"),
        (["stages", "beamfrom"], '"beamform"'),
        (["bench", "sa69"], '"sa96"'),
    ],
)
def test_bad_usage(cpu, words, part):
    assert part in cpu(*words, status=2).stderr


def test_bench_checks_and_times_a_kernel(sono):
    (row,) = json.loads(sono("bench", "sa96-small", "--json").stdout)
    assert row["workload"] == "sa96-small" and row["variant"] and row["error_db"] < -55
    assert row["sums_per_s"] * row["kernel_ms"] / 1e3 == approx(96 * 96 * 64 * 64)
    assert ("baseline_ms" in row) == (sono.device == "cpu")


@pytest.mark.unsanitized
@pytest.mark.parametrize("words", [[], ["--shm"]], ids=str)
def test_bench_checks_and_times_a_stream(sono, words):
    (row,) = json.loads(sono("bench", "fus-stream", "--json", "--seconds", 1, *words).stdout)
    assert row["input_bytes_per_s"] == approx(row["frames_per_s"] * 11 * 128 * 1280 * 2)
    assert row["error_db"] < -55 and 0 < row["latency_s"]["p50"] <= row["latency_s"]["p99"]
    assert row["limited_by"] in [s["name"] for s in row["stages"]]
    assert ("pinned_copy_bytes_per_s" in row) == (sono.device == "cuda")


def test_bench_times_a_user_s_graph_and_leaves_its_files_alone(sono):
    scan = Scan(8)
    stages = [scan.source(sono.folder, scan.rf()), *imaging(around(count=21))]
    config = sono.config([*stages, stage("file", "save", path="out.h5", overwrite=True)])
    (sono.folder / "out.h5").write_text("precious")
    text = sono("bench", config, "--seconds", 1).stdout
    assert "frames/s" in text and "p99" in text and "limits the rate" in text
    assert (sono.folder / "out.h5").read_text() == "precious"


@pytest.mark.unsanitized
def test_an_f_number_leaves_out_some_of_a_drawn_jobs_sums(sono):
    words = ["--sweep", 1, "--seed", 1, "--f-number", 2, "--json"]
    (row,) = json.loads(sono("bench", *words).stdout)
    assert 0.05 < row["needed_share"] < 0.6 and row["error_db"] < -55
    if sono.device == "cuda":
        assert row["limit"] and row["moving_ms"] > 0
