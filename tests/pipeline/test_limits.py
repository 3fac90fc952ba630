"""What is past docs/reference/limits.md, or the memory at hand, is refused within a second of
processor time and a small address space. What is within them costs no more than its size."""

import json
import re
import resource
import struct
import zlib

import h5py
import numpy as np
import pytest

from tests.formats.support import replay
from tests.support import imaging, stage

pytestmark = pytest.mark.unsanitized

CAP_BYTES = 768 << 20
ACQUISITION = {
    "sample_rate_hz": 20e6,
    "center_frequency_hz": 5e6,
    "sound_speed_m_per_s": 1540,
    "t0_s": 0,
    "probe": {"n_elements": 4, "pitch_m": 3e-4},
    "transmits": {"type": "plane", "steer_rad": [0]},
}
GRID = {"x_m": [-1e-3, 1e-3, 9], "z_m": [1e-3, 2e-3, 9]}
CLOUD = {"from_m": [0, 0, 1e-3], "to_m": [0, 0, 2e-3], "width_m": 1e-3}
WATER = {"sound_speed_m_per_s": 1480}
CURVED = [WATER | {"bottom_m": [[-1, 1e-4], [1, 2e-4]]}, {"sound_speed_m_per_s": 3000}]
RECORD = stage("uff", "record", path="a.uff")


def capped(cpu, *words, status=2, seconds=1):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    threads = ["--threads", 1] if words[0] in ("run", "check") else []
    result = cpu(*words, *threads, status=status, preexec_fn=limit)
    return result.stderr + result.stdout


def source(n_elements=4, transmits=ACQUISITION["transmits"], **keys):
    probe = {"n_elements": n_elements, "pitch_m": 3e-4}
    acquisition = ACQUISITION | {"probe": probe, "transmits": transmits}
    keys = {"n_samples": 64, "n_frames": 10**6, "scatterers": []} | keys
    return stage("rf", "simulate", acquisition=acquisition, **keys)


def planes(n, **keys):
    return {"type": "plane", "steer_rad": [0] * n, **keys}


def image(*more, grid=GRID, **beamform):
    return [source(), *imaging(grid, **beamform), *more]


def ensemble(n, *more, **keys):
    return image(stage("group", "ensemble", n_frames=n), *more, **keys)


def axes(**counts):
    return {f"{name}_m": [1e-3, 2e-3, count] for name, count in counts.items()}


PAST = {
    "stages": ([source(), *(stage(f"e{i}", "envelope") for i in range(256))], "1 to 256 stages"),
    "name": ([source(), stage("e" * 129, "envelope")], "longer than 128"),
    "path": ([replay("a" * 4096)], "longer than 4095"),
    "queue": ([source(), stage("e", "envelope", queue={"depth": 4097})], "to 4096"),
    "batch": ([source(batch_frames=4097)], "to 4096"),
    "elements": ([source(65537)], "to 65536"),
    "transmits": ([source(transmits=planes(65537))], "1 to 65536 transmits"),
    "traces": ([source(65536, planes(1025))], "at most 67108864 pairs"),
    "samples": ([source(n_samples=2**24 + 1)], "to 16777216"),
    "axis": (image(grid=axes(x=2**20 + 1, z=2)), "to 1048576"),
    "pixels": (image(grid=axes(x=2**16, z=2**15)), "the limit is 2147483647 pixels"),
    "ensemble": (ensemble(65537), "to 65536"),
    "svd": (ensemble(4097, stage("c", "clutter_filter", n_removed=1)), "up to 4096 frames"),
    "layers": (image(layers=[WATER] * 17), "at most 16"),
    "interface": (image(layers=[WATER | {"bottom_m": [[0, 0]] * 16385}, WATER]), "2 to 16384"),
    "tables": (image(tables=["t.h5"] * 4097), "at most 4096"),
    "cloud": ([source(clouds=[CLOUD | {"n_scatterers": 10**7 + 1}])], "to 10000000"),
    "clouds": (
        [source(clouds=[CLOUD | {"n_scatterers": n} for n in (1, 10**7)])],
        "10000000 in all",
    ),
    "bandpass": (
        [source(), stage("b", "bandpass", low_hz=3e6, high_hz=7e6, transition_hz=1)],
        "more than 262144 taps",
    ),
    "demodulate": ([source(), stage("iq", "demodulate", bandwidth_hz=1)], "more than 131072 taps"),
    # Within the limits, but not within this memory.
    "traces' memory": ([source(65536, planes(1024))], "67108864 traces need 1.07 GB"),
    "cloud's memory": ([source(clouds=[CLOUD | {"n_scatterers": 10**7}])], "scatterers need"),
    "frame's memory": ([source(1024, n_samples=2**24)], "one frame needs"),
    "grid's memory": (image(grid=axes(x=2**15, z=2**15)), "the graph needs"),
    "rays' memory": ([source(8192), *imaging(GRID, layers=CURVED)], "to an interface need"),
    "waves' memory": ([source(transmits=planes(65536)), RECORD], "65536 waves need"),
    "places' memory": (image(RECORD, grid=axes(x=2**13, z=2**13)), "pixels' places need"),
    "ensemble's memory": (ensemble(65536, grid=axes(x=256, z=256)), "n_frames: the graph needs"),
}


@pytest.mark.parametrize("case", PAST)
def test_a_graph_past_a_limit(cpu, case):
    stages, cause = PAST[case]
    assert cause in capped(cpu, "run", cpu.config(stages))


TEXTS = {
    "a config is at most 64 MiB": lambda: " " * (64 << 20) + "{}",
    "JSON values need": lambda: "[" + "0," * (4 << 20) + "0]",
    "column 65: lists and objects nest at most 64 deep": lambda: "[" * 65 + "]" * 65,
    "column 65: not valid JSON: lists and objects nest": lambda: "[" * 10**5,
    "at most 1024 keys": lambda: json.dumps(dict.fromkeys(range(10**5))),
}


@pytest.mark.parametrize("cause", TEXTS)
def test_a_text_past_a_limit(cpu, cause):
    (cpu.folder / "a.json").write_text(TEXTS[cause]())
    assert cause in capped(cpu, "check", "a.json")


def test_a_config_that_never_ends(cpu):
    assert "not UTF-8 text" in capped(cpu, "check", "/dev/zero")


def test_a_small_mat_file_of_many_cells(cpu):
    n = 2**24
    start = struct.pack("<12I", 6, 8, 1, 0, 5, 8, 1, n, 1 << 16 | 1, ord("c"), 14, 0)
    body = zlib.compress(struct.pack("<2I", 14, 40 + 8 * n) + start + start[-8:] * (n - 1), 1)
    header = b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<2I", 15, len(body))
    (cpu.folder / "in.mat").write_bytes(header + body)
    assert "more than 16777216 cells and fields" in capped(cpu, "info", "in.mat")


def test_a_mat_file_of_many_variables(cpu):
    start = struct.pack("<12I", 14, 64, 6, 8, 6, 0, 5, 8, 1, 1, 1, 8)
    variables = (start + b"v%07d" % i + struct.pack("<2Id", 9, 8, i) for i in range(50000))
    (cpu.folder / "in.mat").write_bytes(b"MATLAB 5.0".ljust(124) + b"\0\1IM" + b"".join(variables))
    listed = json.loads(capped(cpu, "info", "in.mat", "--json", status=0, seconds=5))
    assert len(listed["arrays"]) == 4096


def test_a_small_array_in_a_vast_chunk(cpu):
    with h5py.File(cpu.folder / "in.h5", "w") as file:
        keys = {"maxshape": (None, 3, 4), "chunks": (2**26, 3, 4), "compression": "gzip"}
        made = file.create_dataset("rf", (2, 3, 4), "f4", **keys)
        made.id.write_direct_chunk((0, 0, 0), zlib.compress(bytes(96)))
    config = cpu.config([replay("in.h5", variable="rf")])
    assert "values in a chunk need 3.22 GB" in capped(cpu, "run", config)


def test_groups_within_groups(cpu):
    with h5py.File(cpu.folder / "in.h5", "w") as file:
        file["a"] = np.zeros((2, 3, 4))
        group = file.id
        for _ in range(5000):
            inner = h5py.h5g.create(file.id, None)
            h5py.h5o.link(inner, group, b"g")
            group = inner
    assert "[2, 3, 4]" in capped(cpu, "info", "in.h5", status=0, seconds=2)


def long_lists(n):
    """Each list that a config can hold, with n items. Walking one for each of its items would take
    a minute."""
    places = [[1e-5 * (i % 256), 1e-5 * (i // 256), 0] for i in range(n)]
    points = [[x, y, 1e-3] for x, y, _ in places]
    probe = {"positions_m": places, "gain": [1] * n, "dead_elements": [1] * n}
    pairs = ACQUISITION | {"probe": probe, "pairs": [[0, e] for e in range(n)]}
    clouds = [CLOUD | {"n_scatterers": 1}] * n
    return {
        "elements": [source() | {"acquisition": pairs}, *imaging(GRID)],
        "transmits": [
            source(transmits={"type": "point", "source_m": points}, n_frames=1),
            *imaging(GRID),
        ],
        "scatterers": [source(scatterers=[{"position_m": p} for p in points], clouds=clouds)],
        "points": image(grid={"points_m": points}),
        "gains": [source(), stage("tgc", "tgc", gain_db=[1] * n)],
    }


@pytest.mark.parametrize("case", ["elements", "transmits", "scatterers", "points", "gains"])
def test_long_lists_are_read_in_one_pass(cpu, case):
    capped(cpu, "check", cpu.config(long_lists(2**16)[case]), status=0, seconds=5)


def test_the_plan_counts_what_describes_each_trace(cpu):
    n_traces = 2048 * 1024
    plan = cpu("check", cpu.config([source(2048, planes(1024), n_samples=1, n_frames=1)])).stdout
    described_mb = float(re.search(r"traces and scene takes ([\d.]+) MB", plan)[1])
    assert described_mb == pytest.approx(16e-6 * n_traces, rel=0.01)
    total_mb = float(re.search(r"memory: ([\d.]+) MB host", plan)[1])
    assert total_mb == pytest.approx((16 + 4) * 1e-6 * n_traces, rel=0.01)
