"""Plugins that emit, flush, join, remember and give tables, against NumPy."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sonopipe
from tests.bindings.octave import Octave, needs_octave
from tests.bindings.python_support import graph, iq_frames, reference
from tests.cluster import jobs
from tests.live.lab import noise, receive, save
from tests.live.remote import Remote, Scanner
from tests.support import ROOT, imaging, stage

SOURCES = {name: (ROOT / f"examples/{name}.c").read_text() for name in ("mean", "peaks")}
HEAD = """
#include <sonopipe_plugin.h>
#include <stdlib.h>
#include <string.h>
typedef struct { double gain; size_t n_taken, n; float *last; } state;
static const sono_key keys[] = {
    {"gain", SONO_KEY_NUMBER, offsetof(state, gain), 1, -10, 10, .live = true}, {0}};
static const char *start(void *p, const sono_input *in)
{
    state *s = p;
    s->n = in->size * (in->frame.dtype == SONO_C64 ? 2 : 1);
    return (s->last = calloc(s->n, sizeof(float))) ? NULL : "out of memory";
}
static void release(void *s) { free(((state *)s)->last); }
#define COMMON .abi = SONO_PLUGIN_ABI, .state_bytes = sizeof(state), .keys = keys, \\
    .start = start, .release = release
"""

# Its nth frame comes out n % 4 times, multiplied by 1, 2 and 3. The last comes again at the end.
SOURCES["stutter"] = f"""{HEAD}
static void give(const state *s, const sono_batch *b, double times)
{{
    float *out = b->engine->emit(b, 0);
    for (size_t i = 0; i < s->n; i++)
        out[i] = (float)(times * s->gain) * s->last[i];
}}
static const char *consume(void *p, const sono_batch *b)
{{
    state *s = p;
    memcpy(s->last, b->in, s->n * sizeof(float));
    for (size_t i = 0; i < s->n_taken % 4; i++)
        give(s, b, i + 1);
    s->n_taken++;
    return NULL;
}}
static const char *flush(void *s, const sono_batch *b) {{ give(s, b, -1); return NULL; }}
SONO_PLUGIN = {{COMMON, .name = "stutter", .consume = consume, .flush = flush}};
"""

# Each frame less the one before.
SOURCES["change"] = f"""{HEAD}
static const char *process(void *p, const sono_batch *b)
{{
    state *s = p;
    for (size_t i = 0; i < b->n_frames * s->n; i++) {{
        ((float *)b->out)[i] = ((const float *)b->in)[i] - s->last[i % s->n];
        s->last[i % s->n] = ((const float *)b->in)[i];
    }}
    return NULL;
}}
static size_t lead_in(const void *s) {{ return 1; }}
SONO_PLUGIN = {{COMMON, .name = "change", .process = process, .has_memory = true,
               .lead_in = lead_in}};
"""
SOURCES["vague"] = SOURCES["change"].replace('"change"', '"vague"').replace("= lead_in", "= NULL")

# The first input less the second, whose timestamp it gives as a field.
SOURCES["minus"] = f"""{HEAD}
static const char *configure(void *s, const sono_input *in, const char **out)
{{
    *out = "{{\\"fields\\": [{{\\"name\\": \\"other_s\\", \\"dtype\\": \\"float64\\"}}]}}";
    return in->next && in->next->size == in->size ? NULL : "need two inputs of one size";
}}
static const char *process(void *p, const sono_batch *b)
{{
    const float *other = b->engine->input(b, 1);
    for (size_t i = 0; i < b->n_frames * ((state *)p)->n; i++)
        ((float *)b->out)[i] = ((const float *)b->in)[i] - other[i];
    for (size_t f = 0; f < b->n_frames; f++)
        *(double *)b->engine->output_field(b, f, "other_s") = b->engine->stamp(b, 1, f).timestamp_s;
    return NULL;
}}
SONO_PLUGIN = {{COMMON, .name = "minus", .configure = configure, .process = process,
               .inputs = {{"first", "second"}}}};
"""

# Odd frames pass on port 0. Port 1 gives the first two values of each.
SOURCES["split"] = f"""{HEAD}
static const char *configure(void *s, const sono_input *in, const char **out)
{{
    out[1] = "{{\\"grid\\": null, \\"quantity\\": \\"corner\\","
             "\\"axes\\": [\\"i\\"], \\"shape\\": [2]}}";
    return NULL;
}}
static const char *consume(void *s, const sono_batch *b)
{{
    if (b->sequence % 2)
        memcpy(b->engine->emit(b, 0), b->in, b->in_size * sizeof(float));
    memcpy(b->engine->emit(b, 1), b->in, 2 * sizeof(float));
    return b->engine->emit(b, 2) ? "there is no third port" : NULL;
}}
SONO_PLUGIN = {{COMMON, .name = "split", .configure = configure, .consume = consume,
               .outputs = {{"odd", "corner"}}}};
"""

GRID = {"x_m": [-0.002, 0.002, 41], "z_m": [0.0005, 0.003, 51]}


@pytest.fixture(scope="session")
def plugin(installed, tmp_path_factory):
    """Builds one when it is first asked for, and gives the flags that load it."""
    folder = tmp_path_factory.mktemp("contract")

    def build(name):
        if not (folder / f"{name}.so").exists():
            (folder / f"{name}.c").write_text(SOURCES[name])
            strict = "-Wall -Wextra -Werror" if name in ("mean", "peaks") else ""
            flags = f"{strict} -shared -fPIC $(pkg-config --cflags sonopipe)"
            installed.shell(f"cc {flags} {name}.c -o {name}.so", folder)
        return ["--plugin", folder / f"{name}.so"]

    return build


def images(runner, n_frames, **keys):
    """Its last stage, and the file "sum.h5", have the complex images."""
    return jobs.images(jobs.raw(runner, n_frames, **keys), overwrite=True)


def stuttered(frames):
    given = [frame * (i + 1) for n, frame in enumerate(frames) for i in range(n % 4)]
    return np.array([*given, -frames[-1]])


@pytest.mark.parametrize("name", ["mean", "peaks"])
def test_the_examples_are_short(name):
    assert len(SOURCES[name].splitlines()) < 60


@pytest.mark.parametrize("words", [[], ["--frames", "5"]])
def test_a_whole_run_mean(sono, plugin, words):
    stages = [*images(sono, 11), stage("m", "mean")]
    got = sono.output(stages, *plugin("mean"), *words, "--report", "report.json")
    frames = sono.saved("sum.h5")["data"]
    assert len(frames) == (5 if words else 11) and got["sequence"].tolist() == [len(frames) - 1]
    assert_allclose(got["data"][0], frames.astype(complex).mean(axis=0), rtol=1e-6)
    row = sono.report()["m"]
    assert (row["used"], row["frames_out"], row["dropped"]) == (len(frames), 1, 0)
    assert "not checked" in sono("verify", "graph.json", *plugin("mean")).stdout


def test_a_stop_flushes_a_mean_that_has_outlasted_a_change(device_lab, plugin):
    stages = [*imaging(GRID | {"z_m": [0.009, 0.011, 9]}), save("all"), stage("m", "mean")]
    scanner = Scanner(device_lab, stages, *plugin("mean"))
    scanner.send()
    scanner.set({"das.f_number": 4})
    scanner.send()
    scanner.send()
    scanner.stop()
    frames = device_lab.saved("all.h5")["data"]
    assert len(frames) == 3 and not np.allclose(frames[0], frames[1])
    assert_allclose(device_lab.saved("out.h5")["data"], [frames.mean(axis=0)], rtol=1e-4)


@pytest.mark.parametrize("share", [0, 0.6, 2])
def test_a_peak_list(sono, plugin, share):
    """The thresholds give more peaks than the table holds, fewer, and none."""
    stages = [jobs.raw(sono, 3), *imaging(GRID), stage("env", "envelope")]
    threshold = float(share * sono.output(stages)["data"].max())
    stages += [save("env_file"), stage("p", "peaks", threshold=threshold)]
    got = sono.output(stages, *plugin("peaks"))
    frames = sono.saved("env_file.h5")["data"]
    inner = frames[:, 1:-1, 1:-1]
    sides = frames[:, :-2, 1:-1], frames[:, 2:, 1:-1], frames[:, 1:-1, :-2], frames[:, 1:-1, 2:]
    is_peak = (inner > threshold) & (inner > np.max(sides, axis=0))
    counts = is_peak.sum(axis=(1, 2))
    assert {0: counts.min() > 64, 0.6: 0 < counts.max() < 64, 2: not counts.any()}[share]
    f, z, x = np.concatenate(
        [np.argwhere(is_peak)[np.nonzero(is_peak)[0] == i][:64] for i in range(3)]
    ).T
    assert_array_equal(got["data"]["amplitude"], inner[f, z, x])
    assert_allclose(got["data"]["x_m"], np.linspace(*GRID["x_m"])[x + 1], atol=1e-9)
    assert_allclose(got["data"]["z_m"], np.linspace(*GRID["z_m"])[z + 1], atol=1e-9)
    assert got["n_rows"].tolist() == np.minimum(counts, 64).tolist()
    assert got["n_overflowed"].tolist() == np.maximum(counts - 64, 0).tolist()


@pytest.mark.parametrize("batch_frames", [1, 4])
def test_none_or_several_for_a_frame(sono, plugin, batch_frames):
    stages = [*images(sono, 7, batch_frames=batch_frames), stage("s", "stutter")]
    got = sono.output([*stages, stage("env", "envelope")], *plugin("stutter"))
    assert got["sequence"].tolist() == [1, 2, 2, 3, 3, 3, 5, 6, 6, 6]
    assert_allclose(got["data"], abs(stuttered(sono.saved("sum.h5")["data"])), rtol=1e-5)
    sono("verify", "graph.json", *plugin("stutter"))


def test_a_paused_frame_never_reaches_a_state(lab, plugin):
    """The tap above the stage shows that the repeat was sent. The changed key stays changed."""
    endpoint = lab.endpoint("ipc")
    stages = images(lab.runner, 9, loop=True, rate_hz=200)
    stages += [stage("tap", "tap", endpoint=endpoint), stage("s", "stutter", gain=0), save()]
    remote = Remote(lab, stages, *plugin("stutter"))
    subscriber = lab.subscriber(endpoint)
    seen = [receive(subscriber)[1]["sequence"]]
    remote.set({"rf.paused": True})
    remote.set({"s.gain": 2, "das.f_number": 3})
    while len(seen) == len(set(seen)):
        seen.append(receive(subscriber)[1]["sequence"])
    remote.set({"rf.paused": False})
    while receive(subscriber)[1]["sequence"] < seen[-1] + 4:
        pass
    remote.stop()
    frames = lab.saved("sum.h5")["data"].copy()
    frames[: seen[-1] + 1] = 0
    assert_allclose(lab.saved("out.h5")["data"], 2 * stuttered(frames), rtol=1e-5)


def test_a_tap_gets_what_is_flushed(lab, plugin):
    endpoint = lab.endpoint("ipc")
    stages = [*images(lab.runner, 9, loop=True, rate_hz=200), stage("s", "stutter")]
    remote = Remote(lab, [*stages, stage("tap", "tap", endpoint=endpoint)], *plugin("stutter"))
    subscriber = lab.subscriber(endpoint)
    receive(subscriber)
    remote.stop()
    saved = lab.saved("sum.h5")
    while not np.array_equal((message := receive(subscriber))[2], -saved["data"][-1]):
        pass
    assert message[1]["sequence"] == saved["sequence"][-1]


def test_two_output_ports(sono, plugin):
    stages = [*images(sono, 5), stage("db", "log_compress"), save("db_file"), stage("s", "split")]
    stages += [save("odd", input="s"), save("corners", input="s:corner")]
    sono.run(stages, *plugin("split"))
    every, odd, corners = (sono.saved(f"{name}.h5") for name in ("db_file", "odd", "corners"))
    for key in ("data", "level", "sequence"):
        assert_array_equal(odd[key], every[key][1::2])
    assert_array_equal(corners["data"], every["data"][:, 0, :2])


def test_verify_passes_a_stage_that_has_given_nothing(sono, plugin):
    stages = [*images(sono, 1), stage("env", "envelope"), stage("s", "split")]
    config = sono.config([*stages, stage("db", "log_compress", input="s")])
    assert 'stage "db": it is not checked' in sono("verify", config, *plugin("split")).stderr


def test_a_join_by_time_with_a_field(sono, plugin):
    slow = jobs.raw(sono, noise(10, jobs.SHAPE, "float32"))
    fast = slow | {"name": "fast", "acquisition": slow["acquisition"] | {"frame_rate_hz": 2300}}
    got = sono.output(
        [slow, fast, stage("d", "minus", input={"second": "fast", "first": "rf"})], *plugin("minus")
    )
    partners = np.minimum(np.arange(10) * 23 // 10, 9)
    frames = np.fromfile(sono.folder / "in.bin", np.float32).reshape(10, *jobs.SHAPE)
    assert_array_equal(got["data"], frames - frames[partners])
    assert_allclose(got["other_s"], partners / 2300)


def test_a_stage_with_a_lead_in_runs_in_shards(cpu, plugin):
    frames = noise(12, jobs.SHAPE, "float32")
    frames[5, 0, 0, 0] = np.nan
    stages = [jobs.raw(cpu, frames, skip_non_finite=True), stage("c", "change"), save()]
    jobs.run(cpu, 3, stages, *plugin("change"), "--report", "report.json")
    want = np.diff(np.delete(frames, 5, axis=0), axis=0, prepend=0)
    assert_array_equal(cpu.saved("out.h5")["data"], want.astype(np.float32))
    row = cpu.report()["rf"]
    assert (row["frames_out"], row["dropped"]) == (11, 1)


@pytest.mark.parametrize(
    ("name", "cause"), [("vague", "what lead-in it needs"), ("mean", "emits as it chooses")]
)
def test_other_memory_is_refused_in_a_job(cpu, plugin, name, cause):
    stages = [*images(cpu, 4), stage("mine", name), save()]
    stderr = cpu.run(stages, "--resume", *plugin(name), status=2).stderr
    assert 'stage "mine"' in stderr and cause in stderr


@pytest.mark.unsanitized
@pytest.mark.parametrize("sizes", [[1] * 7, [7], [2, 5]])
def test_python_gets_what_is_emitted_and_flushed(device, plugin, sizes):
    sonopipe.load_plugin(plugin("stutter")[1])
    frames, got = iq_frames(7), []
    with sonopipe.Pipeline(graph(None, stage("s", "stutter")), device=device) as p:
        for end, size in zip(np.cumsum(sizes), sizes, strict=True):
            got += list(p.process(frames[end - size : end]))
            assert len(got) == sum(n % 4 for n in range(end))
        assert_array_equal(p.peek("s"), got[-1])
        got += list(p.flush())
    want = stuttered(reference(frames))
    assert_allclose(got, want, atol=3e-3 * abs(want).max())


@pytest.mark.unsanitized
def test_python_iterates_to_the_flush(sono, plugin):
    sonopipe.load_plugin(plugin("stutter")[1])
    config = {"stages": [*images(sono, 7), stage("s", "stutter")]}
    with sonopipe.Pipeline(config, device=sono.device, folder=sono.folder) as p:
        got = [frame.data for frame in p]
    assert_allclose(got, stuttered(sono.saved("sum.h5")["data"]), rtol=1e-5)


@pytest.mark.unsanitized
@needs_octave
def test_octave_gets_what_is_emitted_and_flushed(plugin, tmp_path):
    script = f"""
        sonopipe.load_plugin('{plugin("stutter")[1]}');
        p = sonopipe.Pipeline({{struct('type', 'push', 'grid', grid), struct('type', 'stutter')}});
        out.given = cat(3, p.process(frames(:, :, 1)), p.process(frames(:, :, 2:7)), p.flush());
    """
    frames = noise(7, (51, 41), "float32")
    out = Octave(tmp_path)(script, grid=GRID, frames=frames.transpose(1, 2, 0))
    assert_allclose(out["given"].transpose(2, 0, 1), stuttered(frames), rtol=1e-6)


def test_a_plugin_that_was_built_for_the_first_abi(sono, installed):
    shutil.copy(ROOT / "tests/library/abi_1/sonopipe_plugin.h", sono.folder)
    flags = "-shared -fPIC -I. $(pkg-config --cflags sonopipe)"
    installed.shell(
        f"cc {flags} {installed.examples}/plugin_depth_gain.c -lm -o old.so", sono.folder
    )
    stages = [jobs.raw(sono, 3), imaging(GRID)[0]]
    plain = sono.output(stages)["data"]
    gain = stage("gain", "depth_gain", slope_db_per_s=0)
    assert_array_equal(sono.output([*stages, gain], "--plugin", "old.so")["data"], plain)


@pytest.mark.parametrize("batch_frames", [1, 4])
def test_a_gpu_stage_emits_on_two_ports_and_flushes(gpu, installed, batch_frames):
    source = ROOT / "tests/library/plugin_totals.cu"
    flags = "-shared -Xcompiler -fPIC $(pkg-config --cflags sonopipe)"
    installed.shell(f"PATH=$PATH:/usr/local/cuda/bin nvcc {flags} {source} -o t.so", gpu.folder)
    stages = [jobs.raw(gpu, 8, batch_frames=batch_frames), *imaging(GRID), stage("env", "envelope")]
    threshold = float(np.sort(gpu.output(stages)["data"], axis=None)[-8 * 16])
    stages += [save("env_file"), stage("t", "totals", threshold=threshold), save("sums")]
    gpu.run([*stages, save("strong", input="t:1")], "--plugin", "t.so", "--report", "report.json")
    frames, sums, strong = (gpu.saved(f"{name}.h5") for name in ("env_file", "sums", "strong"))
    assert sums["sequence"].tolist() == [2, 5, 7]
    assert_allclose(sums["data"], frames["data"].cumsum(axis=0)[[2, 5, 7]], rtol=1e-5)
    rows = [frame[frame > threshold] for frame in frames["data"]]
    lost = [max(len(row) - 16, 0) for row in rows]
    assert_array_equal(strong["data"]["value"], np.concatenate([row[:16] for row in rows]))
    assert strong["n_overflowed"].tolist() == lost and any(lost)
    assert sum(row.get("overflowed", 0) for row in gpu.report().values()) == sum(lost)
