"""A source's subsequences as output ports, from a file and live."""

import json

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.formats.test_subsequences import moving, numbered, spell
from tests.formats.test_verasonics import FLAT, LINE, source
from tests.formats.verasonics import Scanner, Shot, plane
from tests.live.lab import save, tallies
from tests.live.remote import Remote
from tests.live.test_like import like
from tests.physics import around
from tests.support import imaging, stage

N_BLOCKS, N_PULSES, SPEED = 3, 8, 0.1
GRID = around(z=0.012, half=1e-5, count=3)


def duplex(runner, last_wait_us=5000):
    """A still point in B-mode, whose echo in block b is b + 1 strong, and a moving one."""
    b_mode = [Shot(plane(LINE, steer), target=(0, 0, 0.012)) for steer in (-0.1, 0.1)]
    pulses = moving(Shot(FLAT, frequency=4.1e6, sigma=0.5e-6, n_samples=384), N_PULSES, 250, SPEED)
    pulses[-1].wait_us = last_wait_us
    return source(runner, Scanner().record(b_mode + pulses, N_BLOCKS))


def overlay():
    b_mode = [step | {"name": "b_" + step["name"]} for step in imaging(GRID)]
    flow = imaging(GRID)
    b_mode[0]["input"], flow[0]["input"] = "rf:0", "rf:1"
    return [
        *b_mode,
        stage("db", "log_compress", reference=1e8, range_db=200),
        *flow,
        stage("ensemble", "ensemble", n_frames=N_PULSES),
        stage("velocity", "color_doppler"),
        stage("both", "overlay", input=["db", "velocity"]),
    ]


def assert_paired(saved, blocks):
    b_mode, velocity = saved["data"][:, :, 1, 1].T
    assert_allclose(b_mode - b_mode[0], 20 * np.log10(np.add(blocks, 1)), atol=0.05)
    assert_allclose(velocity, SPEED, rtol=0.03)


@pytest.mark.parametrize("last_wait_us", [5000, None], ids=["timed", "unknown waits"])
def test_each_ensemble_lies_over_the_b_mode_of_its_own_block(sono, last_wait_us):
    saved = sono.output([duplex(sono, last_wait_us), *overlay()])
    assert_paired(saved, [0, 1, 2])
    assert saved["sequence"].tolist() == [7, 15, 23]


def test_ports_stay_together_through_a_loop_and_end_together(sono):
    saved = sono.output([duplex(sono) | {"loop": True}, *overlay()], "--frames", 8)
    assert_paired(saved, [0, 1, 2, 0, 1, 2, 0, 1])


@pytest.mark.parametrize("kind", ["ipc", "shm"])
@pytest.mark.parametrize("last_wait_us", [5000, None], ids=["timed", "unknown waits"])
def test_one_live_stream_gives_both(lab, kind, last_wait_us):
    duplex(lab.runner, last_wait_us)
    endpoint = lab.endpoint(kind)
    run = lab.run([like(endpoint), *overlay(), save()])
    lab.runner("send", "scan.mat", endpoint)
    rows = run.finish()
    assert_paired(lab.saved("out.h5"), [0, 1, 2])
    assert (rows["rf"]["frames_out"], rows["rf:1"]["frames_out"]) == (3, 24)
    assert tallies(rows["rf"]) == tallies(rows["rf:1"]) == {}


def small(runner, **keys):
    """Its samples are 100 times their block and the number of their acquisition."""
    return source(runner, numbered(spell("AB* CCC!"), 3), **keys)


def firsts(saved):
    return saved["data"][:, 0, 0, 0].tolist()


B_MODE, DOPPLER = [0, 100, 200], [2, 3, 4, 102, 103, 104, 202, 203, 204]


@pytest.mark.parametrize(("keys", "own"), [({}, B_MODE), ({"subsequence": 1}, DOPPLER)])
def test_port_n_is_subsequence_n(cpu, keys, own):
    sinks = [save("own", input="rf"), save("zero", input="rf:0"), save("one", input="rf:1")]
    result = cpu.run([small(cpu, **keys), *sinks], "--report", "report.json")
    assert [firsts(cpu.saved(f"{s['name']}.h5")) for s in sinks] == [own, B_MODE, DOPPLER]
    assert "subsequences" not in result.stderr
    port = "rf:0" if keys else "rf:1"
    assert cpu.report()[port]["port_of"] == "rf"
    assert f"output port {port[-1]} of rf" in cpu("check", "graph.json", "--overwrite").stdout


def test_a_name_with_a_colon_is_a_stage_before_it_is_a_port(cpu):
    stages = [small(cpu), stage("rf:1", "select", transmits=[1]), save(input="rf:1")]
    cpu.run(stages)
    assert firsts(cpu.saved("out.h5")) == [1, 101, 201]


@pytest.mark.parametrize(
    ("port", "words"),
    [
        ("rf:2", 'stage "rf:2": subsequence: "scan.mat": is 2, but there are 2'),
        ("rf:doppler", '"rf" has no output port "doppler"; give its subsequence'),
        ("rf:-1", '"rf" has no output port "-1"'),
        ("one:1", '"one" has no output port "1"; it has 1'),
        ("fr:1", 'no stage is named "fr:1"'),
    ],
)
def test_a_port_that_does_not_exist_is_refused(cpu, port, words):
    stages = [small(cpu), stage("one", "select", transmits=[0]), save(input=port)]
    assert words in cpu.run(stages, status=2).stderr
    assert not (cpu.folder / "out.h5").exists()


def test_a_job_refuses_ports_and_names_the_cure(cpu):
    told = cpu.run([small(cpu), save(input="rf:1")], "--resume", status=2).stderr
    assert "subsequence: the config takes several of its output ports" in told


def test_bench_takes_one_port_and_refuses_several(cpu):
    def bench(port, **keys):
        stages = [small(cpu, subsequence=1), save(input=port)]
        return cpu("bench", cpu.config(stages), "--seconds", 0.1, **keys)

    assert "bench plays only one" in bench("rf:0", status=2).stderr
    assert "frames/s" in bench("rf:1").stdout


def test_a_lost_block_is_counted_on_each_port(lab):
    workspace = numbered(spell("AB* CCC!"), 3)
    source(lab.runner, workspace)
    endpoint = lab.endpoint("shm")
    run = lab.run([like(endpoint), save("zero"), save("one", input="rf:1")])
    producer = lab.producer(endpoint, np.ascontiguousarray(workspace["RcvData"][0].T)[:, None])
    producer.send(0, 2)
    producer.end()
    rows = run.finish()
    assert (tallies(rows["rf"]), tallies(rows["rf:1"])) == ({"skipped": 1}, {"skipped": 3})
    assert firsts(lab.saved("zero.h5")) == [0, 200]
    assert firsts(lab.saved("one.h5")) == [2, 3, 4, 202, 203, 204]


def test_a_live_change_of_the_source_reaches_each_port(lab):
    workspace = numbered(spell("AB* CCC!"), 3)
    source(lab.runner, workspace)
    endpoint, key = lab.endpoint("shm"), "rf.acquisition.sound_speed_m_per_s"
    remote = Remote(lab, [like(endpoint), save("zero"), save("one", input="rf:1")])
    producer = lab.producer(endpoint, np.ascontiguousarray(workspace["RcvData"][0].T)[:, None])
    producer.send(0)
    remote.run.wait_until(lambda: remote.row("one")["frames_in"] == 3)
    remote.set({key: 1400})
    assert not [row for row in remote.value(controls=True) if row["key"].startswith("rf:")]
    producer.send(1)
    producer.end()
    remote.run.finish()
    for name, first in ("zero", 1), ("one", 3):
        with h5py.File(lab.folder / f"{name}.h5") as file:
            assert [tuple(row) for row in file["changes"]] == [(first, key.encode(), b"1400")]


def test_a_files_ports_pause_and_seek_together(lab):
    remote = Remote(lab, [small(lab.runner, rate_hz=1e-3), save("zero"), save("one", input="rf:1")])

    def await_frames(n):
        remote.run.wait_until(
            lambda: [remote.row(s)["frames_out"] for s in ("rf", "rf:1")] == [n, n]
        )

    await_frames(1)
    remote.set({"rf.paused": True, "rf.position": 1})
    await_frames(2)
    remote.stop()
    assert (firsts(lab.saved("zero.h5")), firsts(lab.saved("one.h5"))) == ([0, 100], [2, 104])


def test_verify_checks_a_graph_with_ports(sono):
    result = sono("verify", sono.config([duplex(sono), *overlay()]), "--json")
    assert {"b_das", "das", "both"} <= {row["stage"] for row in json.loads(result.stdout)["edges"]}


def test_a_join_takes_its_inputs_by_name(cpu):
    *stages, both = duplex(cpu), *overlay()
    named = both | {"input": {"flow": "velocity", "bmode": "db"}}
    assert_paired(cpu.output([*stages, named]), [0, 1, 2])
    for inputs, words in [
        ({"flow": "velocity"}, 'input: "bmode" is missing'),
        ({"bmode": "db", "flo": "velocity"}, 'it has no input named "flo"'),
    ]:
        assert words in cpu.run([*stages, both | {"input": inputs}], status=2).stderr


def test_focus_takes_the_subsequence_that_its_beamformer_does(cpu):
    rf, (iq, *rest) = duplex(cpu), imaging(around(z=0.012, half=1e-3, count=21))
    told = [
        cpu("focus", cpu.config([rf | keys, iq | port, *rest]), "--json").stdout
        for keys, port in [({"subsequence": 1}, {"input": "rf:0"}), ({"subsequence": 0}, {})]
    ]
    # The order of a sum, and so its last bits, may differ between runs.
    curves = [[point["sharpness_db"] for point in json.loads(text)["curve"]] for text in told]
    assert curves[0] == pytest.approx(curves[1], abs=1e-4)
