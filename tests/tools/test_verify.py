"""sonopipe verify passes what is right and explains bad data. Broken kernels: test_verify.c."""

import json
import subprocess

import numpy as np
import pytest
from pytest import approx

from tests.physics import Scan, around
from tests.support import ROOT, imaging, recording, stage
from tests.tools.examples import copy_example

SCAN = Scan(16, n_samples=400, t0=6e-6, angles=[-0.1, 0, 0.1])
GRID = around(z=0.010, count=21)
DB = stage("db", "log_compress")
ARC = np.arange(16) * np.pi / 8


# These stages estimate a motion, which magnifies the rounding of their input. The stages after
# them inherit their tolerance.
ESTIMATORS_DB = {"register": -50, "vector_doppler": -40}


def verify(runner, config, *words, status=0):
    config = runner.config(config) if isinstance(config, list) else config
    return json.loads(runner("verify", config, "--json", *words, status=status).stdout)


def passes(runner, config, *words):
    """The findings by kind, of a graph whose every edge is checked and within tolerance."""
    result = verify(runner, config, *words)
    assert result["ok"] and result["edges"] and result["plan"]
    # Stages with memory have no reference, and a table is compared only with its own input.
    rows = result["edges"] + [row for row in result["plan"] if row["type"] != "localize"]
    loosest_db = max(ESTIMATORS_DB.get(row["type"], -55) for row in rows)
    for row in [row for row in rows if row["type"] not in ("track", "density")]:
        assert row["verdict"] == "ok" and row["error_db"] < row["tolerance_db"] <= loosest_db, row
    return {finding["kind"]: finding for finding in result["findings"]}


def simulated(amplitude=1, dtype="float32", **acquisition):
    point = {"position_m": [0, 0, 0.010], "amplitude": amplitude}
    keys = {"n_samples": 400, "n_frames": 2, "dtype": dtype, "scatterers": [point]}
    return stage("rf", "simulate", acquisition=SCAN.acquisition(**acquisition), **keys)


def findings(runner, rf, **acquisition):
    return passes(runner, [SCAN.source(runner.folder, rf, **acquisition), *imaging(GRID)])


def noisy_rf(level=1000):
    rf = SCAN.rf(z=0.010)
    return level * (rf + 0.02 * np.random.default_rng(1).normal(size=rf.shape)).astype(np.float32)


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(ROOT.glob("configs/*.json")) if '"acquire"' not in path.read_text()],
    ids=lambda path: path.name,
)
def test_every_example_passes_and_writes_nothing(sono, path):
    config = copy_example(sono, path, sono.folder)
    files = set(sono.folder.iterdir())
    assert passes(sono, config) == {}
    assert set(sono.folder.iterdir()) == files


@pytest.mark.parametrize("name", ["exp_data.mat7.mat", "PWI_disk.mat"])
def test_recordings(sono, name):
    (sono.folder / "a.json").write_text(sono("replay", recording(name), "--print-config").stdout)
    found = passes(sono, "a.json")
    if name.startswith("exp_data"):
        assert found.pop("clipped")["share"] == approx(0.008, abs=0.001)
    assert found == {}


def test_steel_pins(sono):
    scan = Scan(32, pitch=1e-3, fs=50e6, fc=3.5e6, c=1480, t0=39.3e-6, angles=None)
    path = str(recording("ArraySteelPins.mat"))
    source = stage("rf", "replay", path=path, variable="data", acquisition=scan.acquisition())
    grid = {"x_m": [-0.016, 0.016, 161], "z_m": [0.032, 0.052, 101]}
    assert passes(sono, [source, *imaging(grid), DB]) == {}


ELEMENTS = {"transmits": {"type": "single_element"}}
SOURCES = {
    "elements": ELEMENTS,
    "half matrix": ELEMENTS | {"pairs": [[i, j] for i in range(16) for j in range(i, 16)]},
    "focused": {"transmits": {"type": "point", "source_m": [[0, 0, 0.010], [0.001, 0, 0.008]]}},
    "delays": {"transmits": {"type": "delays", "delays_s": [(1e-7 * np.sin(ARC)).tolist()]}},
    "photoacoustic": {"transmits": {"type": "none"}, "t0_s": 0},
    "curved": {"probe": {"n_elements": 16, "pitch_m": 3e-4, "radius_m": 0.02}},
    "dead, and known to be": {"probe": {"n_elements": 16, "pitch_m": 3e-4, "dead_elements": [3]}},
    "unused channels": {"channel_elements": [5, None, 2, 9, 11]},
    "a time zero for each transmit": {"t0_s": [5e-6, 6e-6, 7e-6]},
    "band-pass sampled": {"sample_rate_hz": 20e6 / 3},
    "iq": {"demodulation_frequency_hz": 5e6, "dtype": "complex64"},
    "analytic": {"demodulation_frequency_hz": 0, "dtype": "complex64"},
    "int16": {"dtype": "int16", "amplitude": 2000},
    "a few counts": {"dtype": "int16", "amplitude": 4},
    "int32": {"dtype": "int32", "amplitude": 2e9},
    "tiny": {"amplitude": 1e-12},
}


@pytest.mark.parametrize("name", SOURCES)
def test_no_false_alarm_from_any_source(sono, name):
    assert passes(sono, [simulated(**SOURCES[name]), *imaging(GRID), DB]) == {}


SETTINGS = {
    "sector": 'das.grid={"r_m": [0.008, 0.012, 41], "angle_rad": [-0.6, 0.6, 33]}',
    "volume": "das.grid.y_m=[-0.001, 0.001, 7]",
    "points": 'das.grid={"points_m": [[0.001, 0, 0.011], [0, 0, 0.010], [0, 0.001, 0.0101]]}',
    "one point": 'das.grid={"points_m": [[0, 0, 0.010]]}',
    "cubic": "das.interpolation=cubic",
    "float32": "das.precision=float32",
    "f-number": "das.f_number=3",
    "incoherent": "sum.mode=incoherent",
    "deterministic": "sum.deterministic=true",
    "groups": "up.transmits_per_stream=5",
    "decimated": "iq.decimation=3",
    "first frame": "db.reference=first_frame",
    "saturated": "db.reference=0.01",
    "dark": "db.reference=1e9",
    "paced": "rf.rate_hz=0.001",
}


@pytest.mark.parametrize("name", SETTINGS)
def test_no_false_alarm_from_any_setting(sono, name):
    stages = [simulated(**ELEMENTS), stage("up", "upload"), *imaging(GRID), DB]
    assert passes(sono, stages, "--set", SETTINGS[name]) == {}


def test_branches_real_rf_and_envelopes_of_channels(sono):
    stages = [
        simulated(),
        *imaging(GRID),
        stage("each", "log_compress", input="das"),
        stage("a-scan", "envelope", input="iq"),
        stage("a-scan dB", "log_compress"),
        stage("real", "beamform", input="rf", grid=GRID),
        stage("real sum", "accumulate"),
    ]
    passes(sono, stages)
    result = verify(sono, stages)
    assert {row["stage"] for row in result["edges"]} == {s["name"] for s in stages[1:]}
    assert [row["fuses"] for row in result["plan"] if "fuses" in row] == [["real", "real sum"]]


def test_a_grid_of_side_lobes_alone_is_allowed_its_rounding(sono):
    scan = Scan(64, fs=10e6, fc=2.5e6, t0=310e-6, n_samples=300, angles=[0.2], sigma=1e-6)
    grid = {"r_m": [0.242, 0.251, 70], "angle_rad": [0.16, 0.24, 9]}
    source = scan.source(sono.folder, scan.rf(z=0.247))
    result = verify(sono, [source, *imaging(grid, window="tukey", precision="float32"), DB])
    assert [row["tolerance_db"] for row in result["edges"]] == [-70, -40, -70, -70]


@pytest.mark.unsanitized
def test_many_large_transmit_images_are_checked_on_a_window_round_the_target(sono):
    grid = {"x_m": [-0.002, 0.030, 1100], "z_m": [0.005, 0.020, 500]}
    result = verify(sono, [simulated(**ELEMENTS), *imaging(grid)])
    das = result["edges"][1]
    assert das["verdict"] == "ok" and das["window_pixels"] < 1100 * 500
    assert result["plan"][-1]["verdict"] == "ok" and result["plan"][-1]["from"] == "rf"


PLUGIN = """
#include "sonopipe_plugin.h"
static const char *process(void *state, const sono_batch *b) {
    for (size_t i = 0; i < b->n_frames * b->in_size; i++)
        ((float *)b->out)[i] = -2 * ((const float *)b->in)[i];
    return NULL;
}
SONO_PLUGIN = {.abi = SONO_PLUGIN_ABI, .name = "invert", .process = process};
"""


def test_a_plugin_is_listed_as_not_checked(sono):
    library = sono.folder / "invert.so"
    build = ["cc", "-shared", "-fPIC", "-I", ROOT / "include", "-o", library, "-xc", "-"]
    subprocess.run(build, input=PLUGIN, text=True, check=True)
    result = verify(
        sono, [simulated(), stage("mine", "invert"), *imaging(GRID)], "--plugin", library
    )
    assert [row["verdict"] for row in result["edges"]] == ["not checked", "ok", "ok", "ok"]
    assert result["plan"][-1]["from"] == "mine" and "3 of 4" in result["message"]


def test_no_sink_starts(sono):
    (sono.folder / "old.h5").write_text("precious")
    sinks = [
        stage("old", "save", path="old.h5", overwrite=True),
        stage("new", "record", path="new.uff", input="rf"),
        stage("view", "tap", endpoint=f"ipc://{sono.folder}/view.sock", input="das"),
    ]
    passes(sono, [simulated(), *imaging(GRID), *sinks])
    assert (sono.folder / "old.h5").read_text() == "precious"
    assert {file.name for file in sono.folder.iterdir()} == {"graph.json", "old.h5"}


def test_the_table_and_the_exit_status(sono):
    config = sono.config([simulated(), *imaging(GRID), DB])
    text = sono("verify", config).stdout
    assert "das + sum" in text and "4 of 4" in text and "no fault found" in text
    assert "f_numbr" in sono("verify", config, "--set", "das.f_numbr=1", status=2).stderr
    blank = sono("verify", sono.config([simulated(0), *imaging(GRID)]), status=1)
    assert 'stage "rf": its output is all zero' in blank.stderr


def test_blank_frames_are_passed_over(sono):
    rf = noisy_rf()
    assert findings(sono, np.stack([0 * rf, rf, 0 * rf])) == {}


@pytest.mark.parametrize(("dtype", "rail"), [("int16", 32767), ("int16", 2047), ("float32", 0.5)])
def test_clipping(cpu, dtype, rail):
    rf = np.clip(noisy_rf(2 * rail), -rail, rail).astype(dtype)
    found = findings(cpu, rf)
    assert found.keys() == {"clipped"}
    assert found["clipped"]["share"] == approx(np.mean(abs(rf) == rail))


@pytest.mark.parametrize("seed", range(4))
def test_weak_transmitters_are_named(cpu, seed):
    generator = np.random.default_rng(seed)
    scan = Scan(32, n_samples=400, t0=6e-6, angles=None)
    weak = sorted(generator.choice(32, 9, replace=False)) if seed else range(23, 32)
    rf = scan.rf(z=0.010) * 10 ** generator.uniform(-0.15, 0.15, (32, 1, 1))
    rf[weak] *= 0.1
    rf += 0.02 * generator.normal(size=rf.shape)
    found = passes(cpu, [scan.source(cpu.folder, rf.astype(np.float32)), *imaging(GRID)])
    assert found.keys() == {"dead_transmits"}
    assert found["dead_transmits"]["transmits"] == list(weak)


def test_transmitters_far_from_a_shallow_target_are_not_weak(cpu):
    scan = Scan(32, n_samples=400, t0=6e-6, angles=None)
    fading = 10 ** -np.linspace(0, 0.9, 32)
    rf = (scan.rf(z=0.010) * fading[:, None, None] * fading[:, None]).astype(np.float32)
    assert passes(cpu, [scan.source(cpu.folder, rf), *imaging(GRID)]) == {}


def test_dead_and_zero_channels(cpu):
    rf = noisy_rf()
    rf[:, [2, 3, 4, 9]] = 0
    rf[:, 7] = 12
    rf[:, 12] *= 0.03
    rf[:, 13] *= 0.3
    rf[1] = 0
    found = findings(cpu, rf)
    assert found.keys() == {"zero_elements", "dead_elements", "zero_transmits"}
    assert found["zero_elements"]["elements"] == [2, 3, 4, 9]
    assert "2-4, 9" in found["zero_elements"]["message"]
    assert found["dead_elements"]["elements"] == [7, 12]
    assert found["zero_transmits"]["transmits"] == [1]
    probe = {"n_elements": 16, "pitch_m": 3e-4, "dead_elements": [2, 3, 4, 7, 9, 12]}
    assert findings(cpu, rf, probe=probe).keys() == {"zero_transmits"}


@pytest.mark.parametrize("stated_hz", [2e6, 8e6])
def test_a_spectrum_far_from_the_centre_frequency(cpu, stated_hz):
    found = findings(cpu, noisy_rf(), center_frequency_hz=stated_hz)
    assert found.keys() == {"spectrum"}
    assert found["spectrum"]["peak_hz"] == approx(SCAN.fc, rel=0.08)
    assert findings(cpu, noisy_rf(), center_frequency_hz=5.7e6) == {}


def test_a_notch_at_the_centre_frequency_is_no_fault(cpu):
    assert findings(cpu, SCAN.rf(z=0.010) + SCAN.rf(z=0.010, late=1.5 / SCAN.fc)) == {}


def test_analytic_data_with_the_wrong_sign_of_q(cpu):
    iq = SCAN.analytic(z=0.010).astype(np.complex64)
    assert findings(cpu, iq, demodulation_frequency_hz=0) == {}
    found = findings(cpu, iq.conj(), demodulation_frequency_hz=0)
    assert "the sign of Q" in found["spectrum"]["message"]


@pytest.mark.parametrize("last_m", [0.025, 0.060])
def test_the_share_of_delays_outside_the_record(cpu, last_m):
    grid = {"x_m": [-0.002, 0.002, 21], "z_m": [0.001, last_m, 301]}
    stages = [SCAN.source(cpu.folder, noisy_rf()), *imaging(grid, transmit_weights="none")]
    result = verify(cpu, stages)
    flight = SCAN.flight(*np.meshgrid(np.linspace(*grid["x_m"]), np.linspace(*grid["z_m"])))
    before, after = np.mean(flight < SCAN.t0), np.mean(flight > SCAN.time.max())
    (delays,) = result["delays"]
    assert (delays["share_before"], delays["share_after"]) == approx((before, after), abs=0.01)
    kinds = [finding["kind"] for finding in result["findings"]]
    assert kinds == (["outside_record"] if before + after > 0.5 else [])
