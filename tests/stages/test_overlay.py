"""overlay, and with it joins, against what NumPy makes of its inputs."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.live.lab import GRID, acquisition, noise, receive, save
from tests.live.remote import Remote
from tests.physics import Scan, around
from tests.support import imaging, stage


def flow(folder, n_in_file=23, n_frames=6, source=None, **keys):
    """Noise that is stronger in some pixels than in others, so that a threshold divides them."""
    if not (folder / "rf.npy").exists():
        np.save(folder / "rf.npy", noise(n_in_file))
    rated = acquisition() | {"frame_rate_hz": 1000}
    return [
        stage("rf", "replay", path="rf.npy", acquisition=rated, **source or {}),
        *imaging(GRID),
        stage("db", "log_compress", range_db=40),
        stage("ens", "ensemble", input="sum", n_frames=n_frames, **keys),
        stage("blood", "clutter_filter", method="polynomial", n_removed=1),
        stage("power", "power_doppler"),
        stage("power_db", "log_compress", range_db=5),
        stage("velocity", "color_doppler", input="blood"),
    ]


def both(*inputs, **keys):
    return stage("both", "overlay", input=["db", *inputs], **keys)


def kept(*names):
    return [save(f"{name}_file", input=name) for name in names]


def under_peak_db(power):
    return 10 * np.log10(power.astype(float) / power.max(axis=(-2, -1), keepdims=True))


@pytest.mark.parametrize(
    ("inputs", "keys"),
    [
        (["power"], {"threshold_db": 4}),
        (["power_db"], {}),
        (["velocity", "power"], {"threshold_db": 6}),
        (["power_db", "velocity"], {"threshold_db": 4, "min_speed_m_per_s": 0.02}),
        (["velocity"], {"min_speed_m_per_s": 0.04}),
    ],
)
def test_flow_is_shown_where_it_is_strong(sono, inputs, keys):
    stages = [*flow(sono.folder, stride=4), *kept("db", "power", "velocity"), both(*inputs, **keys)]
    got = sono.output(stages, "--report", "report.json")
    ends = list(range(5, 23, 4))
    assert got["sequence"].tolist() == ends
    assert_array_equal(got["data"][:, 0], sono.saved("db_file.h5")["data"][ends])
    want = power_db = under_peak_db(sono.saved("power_file.h5")["data"])
    shown = power_db > (-keys.get("threshold_db", 5) if inputs != ["velocity"] else -np.inf)
    if "velocity" in inputs:
        want = sono.saved("velocity_file.h5")["data"]
        shown &= abs(want) > keys.get("min_speed_m_per_s", 0)
    assert 0.02 < shown.mean() < 0.98
    assert_allclose(got["data"][:, 1], np.where(shown, want, np.nan), atol=1e-4)
    row = sono.report()["both"]
    assert [(i["name"], i["frames_in"], i["unused"]) for i in row["inputs"]] == [
        ("db", 23, 18),
        *((name, 5, 0) for name in inputs),
    ]
    assert row["frames_in"] == row["used"] + row["unused"] and row["dropped"] == 0

    result = json.loads(sono("verify", "graph.json", "--json").stdout)
    assert {row["verdict"] for row in result["edges"] + result["plan"]} == {"ok"}
    assert result["edges"][-1]["stage"] == "both"
    again = sono.run([stage("rf", "replay", path="out.h5"), save("again")])
    assert_array_equal(sono.saved("again.h5")["data"], got["data"], again.stderr)


@pytest.mark.parametrize("batch_frames", [1, 50])
def test_a_long_ensemble_behind_the_shortest_queues(sono, batch_frames):
    stages = [*flow(sono.folder, 400, 192, {"batch_frames": batch_frames}), both("power")]
    stages[1:] = [keys | {"queue": {"depth": 1}} for keys in stages[1:]]
    assert sono.output(stages)["sequence"].tolist() == [191, 383]


def test_ensembles_that_never_end_together_are_told(cpu):
    other = [
        stage("e2", "ensemble", input="sum", n_frames=5, stride=6),
        stage("p2", "power_doppler"),
    ]
    result = cpu.run([*flow(cpu.folder), *other, both("velocity", "p2")])
    assert "no sequence number in common" in result.stderr


def test_a_paused_file_shows_changes_and_seeks(device_lab):
    lab, endpoint = device_lab, device_lab.endpoint("ipc")
    source = {"loop": True, "rate_hz": 100}
    stages = [*flow(lab.folder, source=source), both("power", threshold_db=4)]

    def expected(end, *words):
        """From a run whose ensembles end at every frame."""
        plain = [*flow(lab.folder, stride=1), stages[-1]]
        return lab.runner.output(plain, *words)["data"][end - 5]

    def await_frame(want):
        def matches(got):
            differs = ~np.isclose(got, want, atol=0.05, equal_nan=True)
            return differs.mean() < 0.02

        while not matches(receive(subscriber)[2]):
            pass

    remote = Remote(lab, [*stages, stage("tap", "tap", endpoint=endpoint), save("shown")])
    subscriber = lab.subscriber(endpoint)
    receive(subscriber)
    remote.set({"rf.paused": True, "rf.position": 9})
    await_frame(expected(9))
    before = remote.row("both")["frames_out"], remote.row("ens")["frames_in"]
    words = []
    for key, value in [("both.threshold_db", 7), ("blood.n_removed", 3), ("das.f_number", 2)]:
        remote.set({key: value})
        words += ["--set", f"{key}={value}"]
        await_frame(expected(9, *words))
    rows = remote.stop()
    assert (rows["both"]["frames_out"], rows["ens"]["frames_in"]) == before
    assert len(lab.saved("shown.h5")["data"]) == before[0]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ("db", "need a list"),
        (["power", "db"], "first input is a B-mode image"),
        (["db", "ens"], '"ens" gives an ensemble'),
        (["db", "power", "power_db"], "or one of each"),
        (["db", "power", "velocity", "power"], "3 stages at most"),
        (["db", "powr"], 'no stage is named "powr"'),
        (["db", "both"], "cycle"),
        ({"bmode": "db", "flw": "power"}, 'no input named "flw"'),
        ({"bmode": "db", "power": "power"}, '"flow" is missing'),
        ({"flow": "db", "bmode": "power"}, "first input is a B-mode image"),
        (["wide_db", "power"], "its grid is not"),
        (["db", "other"], '"other" gives channel data'),
    ],
)
def test_wrong_inputs(cpu, inputs, cause):
    stages = flow(cpu.folder)
    stages += [
        stages[0] | {"name": "other"},
        stage("wide", "beamform", input="iq", grid=GRID | {"x_m": [-0.002, 0.001, 12]}),
        stage("wide_sum", "accumulate"),
        stage("wide_db", "log_compress"),
        stage("both", "overlay", input=inputs),
    ]
    stderr = cpu.run(stages, status=2).stderr
    assert 'stage "both": input: ' in stderr and cause in stderr


@pytest.mark.parametrize(("n_frames", "noise_db"), [(12, -35), (32, -10)])
def test_a_velocity_alone_shows_flow_and_no_noise(sono, n_frames, noise_db):
    """Weak noise is told by its power, and strong noise by its want of coherence."""
    scan = Scan(32, t0=10e-6, n_samples=144)
    grid = around(z=0.010, half=1.5e-3, count=41)
    rf = np.array([scan.rf(0, 0.0101 - 0.01 * f / 1000) for f in range(n_frames)])
    rf += np.sqrt(32) * 10 ** (noise_db / 20) / 2 * np.random.default_rng(0).normal(size=rf.shape)
    stages = [
        scan.source(sono.folder, rf, frame_rate_hz=1000),
        *imaging(grid, f_number=0),
        stage("db", "log_compress"),
        stage("ens", "ensemble", input="sum", n_frames=n_frames),
        stage("velocity", "color_doppler"),
        save("velocity_file"),
        stage("both", "overlay", input=["db", "velocity_file"]),
    ]
    saved = sono.output(stages)
    shown, velocity = saved["data"][0, 1], sono.saved("velocity_file.h5")["data"][0]
    assert shown[20, 20] == pytest.approx(0.01, rel=0.3)
    assert np.isfinite(shown[abs(saved["z_m"] - 0.010) > 0.8e-3]).mean() < 0.03
    assert_allclose(shown[np.isfinite(shown)], velocity[np.isfinite(shown)], rtol=1e-6)
    assert velocity.all()
    result = json.loads(sono("verify", "graph.json", "--json").stdout)
    assert {row["verdict"] for row in result["edges"] + result["plan"]} == {"ok"}
