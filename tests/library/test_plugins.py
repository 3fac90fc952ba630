"""Stages that are built outside the tree, as docs/howto/plugins.md says."""

import json
import os
import re
import shutil

import numpy as np
import pytest

from tests.live.remote import GRID, SCAN, Z_M, Scanner
from tests.physics import error_db
from tests.support import ROOT, imaging, stage

PAGE = (ROOT / "docs/howto/plugins.md").read_text()
BUILD_C, BUILD_CUDA = re.search(r"```sh\n(.*?)```", PAGE, re.S)[1].splitlines()
OUTPUTS = re.findall(r"^- .*?: `(\{.*\})`$", PAGE, re.M)
IQ, DAS, SUM = imaging(GRID)

# Copies as much as fits, after a description of its output that the config gives.
RESHAPE = """
#include <sonopipe_plugin.h>
#include <string.h>
typedef struct { const char *output; size_t fail_at; } state;
static const sono_key keys[] = {
    {"output", SONO_KEY_TEXT, offsetof(state, output)},
    {"fail_at", SONO_KEY_COUNT, offsetof(state, fail_at), 1e6, 0, 1e6}, {0}};
static const char *configure(void *s, const sono_input *in, const char **out)
{ *out = ((state *)s)->output; return NULL; }
static const char *process(void *s, const sono_batch *b)
{
    memcpy(b->out, b->in, b->out_size * 8);
    return b->sequence == ((state *)s)->fail_at ? "100%s broken" : NULL;
}
SONO_PLUGIN = {.abi = SONO_PLUGIN_ABI, .name = "reshape", .state_bytes = sizeof(state),
               .keys = keys, .configure = configure, .process = process};
"""


def build(installed, folder, text):
    (folder / "mine.c").write_text(text)
    installed.shell("cc -shared -fPIC $(pkg-config --cflags sonopipe) mine.c -o mine.so", folder)
    return "mine.so"


@pytest.fixture(scope="module")
def examples(installed, tmp_path_factory):
    return shutil.copytree(installed.examples, tmp_path_factory.mktemp("plugins") / "examples")


@pytest.fixture(scope="module")
def depth_gain(installed, examples):
    installed.shell(f"{BUILD_C} -Wall -Wextra -Werror", examples)
    return examples / "depth_gain.so"


@pytest.fixture(scope="module")
def gamma(installed, examples):
    nvcc = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if not nvcc:
        pytest.skip("no nvcc")
    installed.shell(BUILD_CUDA.replace("nvcc", nvcc, 1), examples)
    return examples / "gamma.so"


def source(runner, n_frames=1, **keys):
    return SCAN.source(runner.folder, np.stack([SCAN.rf(z=Z_M)] * n_frames)) | keys


def gain(slope_db_per_s):
    return stage("gain", "depth_gain", slope_db_per_s=slope_db_per_s)


def test_the_c_example(sono, depth_gain):
    plain = sono.output([source(sono, 3), IQ])["data"]
    gained = sono.output([source(sono, 3), IQ, gain(1e6)], "--plugin", depth_gain)["data"]
    flight_s = np.arange(plain.shape[-1]) * SCAN.n_samples / plain.shape[-1] / SCAN.fs
    assert error_db(gained, plain * 10 ** (1e6 * flight_s / 20)) < -100
    assert "slope_db_per_s" in sono("stages", "depth_gain", "--plugin", depth_gain).stdout


@pytest.mark.unsanitized
def test_the_cuda_example(sono, gamma, depth_gain):
    stages = [source(sono, 2), IQ, gain(0), DAS, SUM]
    plugins = ["--plugin", gamma, "--plugin", depth_gain, "--plugin", gamma]
    image = sono.output(stages, *plugins)["data"]
    raised = sono.output([*stages, stage("g", "gamma", exponent=0.7)], *plugins)["data"]
    assert raised.dtype == np.float32 and error_db(raised, abs(image) ** 0.7) < -55


def test_its_keys_can_be_live(device_lab, depth_gain):
    scanner = Scanner(device_lab, [IQ, gain(0), DAS, SUM], "--plugin", depth_gain)
    scanner.send()
    scanner.set({"gain.slope_db_per_s": 1e6})
    assert "slope_db_per_s" in scanner.refusal(set={"gain.slope_db_per_s": -1})
    scanner.send()
    before, after = abs(scanner.frames()[:, 20, 20])
    mean_flight_s = SCAN.flight(0, Z_M).mean()
    assert 20 * np.log10(after / before) == pytest.approx(1e6 * mean_flight_s, abs=0.1)


def test_verify_looks_past_it(sono, depth_gain):
    config = sono.config([source(sono), IQ, gain(1e6), DAS, SUM])
    assert "not checked" in sono("verify", config, "--plugin", depth_gain).stdout


def test_a_config_alone_loads_nothing(cpu, depth_gain):
    shutil.copy(depth_gain, cpu.folder)
    stages = [source(cpu), IQ, gain(0)]
    assert "no stage type" in cpu.run(stages, status=2).stderr
    config = {"plugin": "depth_gain.so", "stages": stages}
    (cpu.folder / "graph.json").write_text(json.dumps(config))
    assert "unknown key" in cpu("run", "graph.json", status=2).stderr
    cpu.run(stages, "--plugin", "depth_gain.so")


def test_its_refusal_names_the_stage(cpu, depth_gain):
    result = cpu.run([source(cpu), gain(0)], "--plugin", depth_gain, status=2)
    assert 'stage "gain": need complex64' in result.stderr


def test_its_failure_ends_the_run_with_the_frames_so_far(sono, installed):
    plugin = build(installed, sono.folder, RESHAPE)
    stages = [source(sono, 5, batch_frames=1), IQ, stage("mine", "reshape", fail_at=3)]
    result = sono.run([*stages, stage("o", "save", path="o.h5")], "--plugin", plugin, status=1)
    assert 'stage "mine": 100%s broken' in result.stderr
    assert sono.saved("o.h5")["sequence"].tolist() == [0, 1, 2]


def test_the_outputs_that_the_manual_shows(cpu, installed):
    plugin = build(installed, cpu.folder, RESHAPE)
    _, shorter, image, *_ = OUTPUTS
    scan = type(SCAN)(angles=np.linspace(-0.1, 0.1, 11).tolist())
    stages = [scan.source(cpu.folder, scan.rf()), IQ]
    iq = cpu.output(stages)["data"].ravel()
    for text, shape in [(shorter, (1, 11, 128, 500)), (image, (1, 200, 100))]:
        got = cpu.output([*stages, stage("m", "reshape", output=text)], "--plugin", plugin)["data"]
        assert got.shape == shape and np.array_equal(got.ravel(), iq[: got.size])
    for text in ["{", "[1]", '{"shape": [1, 2]}', '{"dtype": "int8"}']:
        result = cpu.run(
            [*stages, stage("m", "reshape", output=text)], "--plugin", plugin, status=2
        )
        assert "the output that it describes" in result.stderr


def test_it_gives_images_to_an_ensemble_and_takes_ensembles(cpu, installed):
    plugin = ["--plugin", build(installed, cpu.folder, RESHAPE.replace("* 8", "* 4"))]
    image, power = OUTPUTS[2:4]
    scan = type(SCAN)(angles=np.linspace(-0.1, 0.1, 11).tolist())
    rf = scan.source(cpu.folder, np.stack([scan.rf()] * 4))
    rf["acquisition"] |= {"frame_rate_hz": 2000}
    stages = [rf, IQ, stage("m", "reshape", output=image), stage("e", "ensemble", n_frames=2)]
    plan = cpu("check", cpu.config([*stages, stage("v", "color_doppler")]), *plugin).stdout
    assert f"Nyquist limit {scan.c * 2000 / (4 * scan.fc):.4g} m/s" in plan
    stages += [stage("p", "reshape", output=power), stage("db", "log_compress")]
    assert "float32 power [z 200, x 100]" in cpu("check", cpu.config(stages), *plugin).stdout
    stages = [rf, *imaging(GRID), stages[3]]
    want = cpu.output(stages)["data"].view(np.float32).reshape(2, -1)[:, : 41 * 41]
    mine = stage("p", "reshape", output=power.replace("200, 100", "41, 41"))
    assert np.array_equal(cpu.output([*stages, mine], *plugin)["data"].reshape(2, -1), want)


def test_a_plugin_hides_a_built_in_stage_of_its_name(cpu, installed):
    plugin = build(installed, cpu.folder, RESHAPE.replace('"reshape"', '"track"'))
    assert "fail_at" not in cpu("stages", "track").stdout
    assert "fail_at" in cpu("stages", "track", "--plugin", plugin).stdout
    assert cpu("stages", "--schema", "--plugin", plugin).stdout.count("fail_at") == 1
    assert "max_gap" not in cpu("stages", "--schema", "--plugin", plugin).stdout


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("SONO_PLUGIN =", "sono_plugin other =", "does not define SONO_PLUGIN"),
        (".abi = SONO_PLUGIN_ABI", ".abi = 99", "abi: need 1 or 2, got 99"),
        ('"reshape"', '"beamform"', '"beamform" already'),
        ('"reshape"', "NULL", "name: missing"),
        (", .process = process", "", "process: missing"),
        (".process = ", ".consume = process, .process = ", "not both"),
        (".process = ", ".flush = process, .process = ", "flush: needs consume"),
        ("sizeof(state)", "8", "fail_at: its offset"),
        ('"fail_at"', '"input"', "every stage has a key"),
        ("1e6, 0, 1e6", "0", "min below its max"),
        ("memcpy(", "void absent(); absent(", "absent"),
    ],
)
def test_a_faulty_plugin_is_refused(cpu, installed, old, new, cause):
    plugin = build(installed, cpu.folder, RESHAPE.replace(old, new))
    message = cpu("stages", "--plugin", plugin, status=2).stderr
    assert cause in message and "mine.so" in message


def test_a_file_that_is_no_plugin(cpu):
    (cpu.folder / "notes.so").write_text("text")
    for name in ("notes.so", "absent.so", "libm.so.6"):
        assert name in cpu("stages", "--plugin", name, status=2).stderr


def test_a_gpu_stage_in_a_graph_with_none(cpu, installed):
    text = RESHAPE.replace(".process = ", ".process_on_device = ")
    stages = [source(cpu), IQ, stage("mine", "reshape")]
    result = cpu.run(stages, "--plugin", build(installed, cpu.folder, text), status=2)
    assert "runs only on a GPU" in result.stderr
