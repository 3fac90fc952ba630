"""Any axes, tables and fields, from files that h5py wrote, through a graph, and back to h5py."""

import json

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.random_frames import GRID, KINDS, Stream, add_stamps, draw, draw_table, values
from tests.support import stage

SOURCE = stage("in", "replay", path="in.h5")
POSE = {"name": "pose", "dtype": "float64", "shape": [4, 4]}


def complex_images(n_frames, fields):
    rng = np.random.default_rng(0)
    description = {"dtype": "complex64", "shape": [5, 3], "axes": ["z", "x"], "grid": GRID}
    stream = Stream(description, {"data": values(rng, "complex64", (n_frames, 5, 3))})
    return add_stamps(stream, rng, n_frames, fields)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_stream_is_saved_again_as_it_was(cpu, kind, seed):
    stream = draw(kind, seed, n_frames=[1, 40, 300][seed % 3])
    stream.write(cpu.folder / "in.h5")
    cpu.run([SOURCE, stage("out", "save", path="first.h5")])
    stream.check(cpu.folder / "first.h5")
    cpu.output([SOURCE | {"path": "first.h5", "batch_frames": 7}])
    stream.check(cpu.folder / "out.h5")


@pytest.mark.parametrize("kind", KINDS)
def test_any_frame_passes_through_the_device(sono, kind):
    stream = draw(kind, 1, n_frames=9)
    stream.write(sono.folder / "in.h5")
    sono.output([SOURCE, stage("up", "upload"), stage("down", "download")])
    stream.check(sono.folder / "out.h5")


def test_the_widest_table_is_stored_with_the_most_fields(cpu):
    rng = np.random.default_rng(0)
    stream = draw_table(rng, 3, n_columns=16)
    longest = [(f"{'c' * 29}{i:02}", "float64") for i in range(16)]
    stream.description |= {
        "columns": [{"name": n, "dtype": t, "offset": 8 * i} for i, (n, t) in enumerate(longest)],
        "row_bytes": 128,
    }
    stream.datasets["data"] = np.ones(len(stream.datasets["data"]), longest)
    fields = [{"name": f"f{i}", "dtype": "float64", "shape": [2, 4]} for i in range(7)]
    add_stamps(stream, rng, 3, fields).write(cpu.folder / "in.h5")
    cpu.run([SOURCE, stage("out", "save", path="out.h5")], "--resume")
    stream.check(cpu.folder / "out.h5")


def test_tables_go_on_in_parts(cpu):
    stream = draw("table", 5, n_frames=200)
    stream.write(cpu.folder / "in.h5")
    limit = 200_000 + 3 * stream.description["shape"][0] * stream.description["row_bytes"]
    cpu.run([SOURCE, stage("out", "save", path="a.h5", max_file_bytes=limit)])
    parts = sorted(cpu.folder.glob("a*.h5"))
    assert len(parts) > 2 and all(part.stat().st_size <= limit for part in parts)
    stream.check(*parts)
    cpu.output([SOURCE | {"path": "a.h5"}])
    stream.check(cpu.folder / "out.h5")


def test_tables_with_no_rows_are_kept(cpu):
    stream = draw("table", 0, n_frames=4)
    stream.datasets |= {"data": stream.datasets["data"][:0], "n_rows": np.zeros(4, "uint64")}
    stream.write(cpu.folder / "in.h5")
    cpu.run([SOURCE, stage("out", "save", path="first.h5")])
    cpu.output([SOURCE | {"path": "first.h5"}])
    stream.check(cpu.folder / "out.h5")


def test_an_output_has_the_fields_of_its_input_or_of_its_windows_last_frame(sono):
    stream = complex_images(12, [{"name": "gain", "dtype": "uint8", "shape": []}, POSE])
    stream.write(sono.folder / "in.h5")
    stages = [SOURCE, stage("e", "ensemble", n_frames=4), stage("p", "power_doppler")]
    out = sono.output([*stages, stage("db", "log_compress")])
    power = np.mean(np.abs(stream.datasets["data"].reshape(3, 4, -1)) ** 2, axis=1)
    assert_allclose(out["level"], power.max(axis=1), rtol=1e-5)
    for name in ("gain", "pose"):
        assert_array_equal(out[name], stream.datasets[name][3::4])


def test_coordinates_that_change_on_the_way_leave_the_file(cpu):
    rng = np.random.default_rng(0)
    placed = {"velocity": {"first": -1, "last": 1}, "view": {"values": ["L-L", "L-T"]}}
    description = {"dtype": "float32", "shape": [3, 2], "axes": list(placed), "coordinates": placed}
    stream = Stream(description, {"data": values(rng, "float32", (4, 3, 2))})
    add_stamps(stream, rng, 4, []).write(cpu.folder / "in.h5")
    later = {"coordinates": placed | {"velocity": {"first": -2, "last": 2}}}
    with h5py.File(cpu.folder / "in.h5", "r+") as file:
        file["formats"] = np.array([(2, json.dumps(later))], file.pop("formats").dtype)
    out = cpu.output([SOURCE])
    assert "velocity" not in out and list(out["view"]) == [b"L-L", b"L-T"]
    assert [(frame, json.loads(text)) for frame, text in out["formats"]] == [(2, later)]
    assert_array_equal(out["data"], stream.datasets["data"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_resumed_run_merges_any_frames(cpu, kind):
    stream = draw(kind, 4, n_frames=50)
    stream.write(cpu.folder / "in.h5")
    stages = [SOURCE, stage("out", "save", path="out.h5")]
    cpu.run(stages, "--frames", 20)
    cpu.run(stages, "--resume")
    stream.check(cpu.folder / "out.h5")


def test_a_uff_recording_keeps_fields(cpu):
    stream = complex_images(3, [POSE])
    stream.write(cpu.folder / "in.h5")
    cpu.run([SOURCE, stage("out", "record", path="a.uff")])
    assert_array_equal(cpu.output([SOURCE | {"path": "a.uff"}])["pose"], stream.datasets["pose"])


@pytest.mark.parametrize("kind", KINDS)
def test_commands_cope_with_any_frame(cpu, kind):
    stream = draw(kind, 2, n_frames=3)
    stream.write(cpu.folder / "in.h5")
    stream.check_description(json.loads(cpu("info", "in.h5", "--json").stdout))
    assert stream.description["axes"][0] in cpu("info", "in.h5").stdout
    cpu("verify", cpu.config([SOURCE, stage("out", "save", path="out.h5")]))
    for sink, cure in [("image", "needs an image"), ("record", "use save")]:
        assert cure in cpu.run([SOURCE, stage("out", sink, path="a.png")], status=2).stderr
    for words in [("measure", "in.h5"), ("replay", "in.h5", "-o", "a.png")]:
        cpu(*words, status=2)
    assert not list(cpu.folder.glob("a.*"))


@pytest.mark.parametrize("name", ["data", "x_m", "changes", "parts", "beamformed_data"])
def test_a_field_cannot_take_the_place_of_something_else_in_a_file(cpu, name):
    source = stage("in", "push", dtype="float32", shape=[5, 3], grid=GRID, fields=[{"name": name}])
    config = cpu.config([source, stage("out", "save", path="out.h5")])
    assert f"uses /{name} for something else" in cpu("check", config, status=2).stderr


def damage_count(file):
    file["n_rows"][1] = 1501


def drop_rows(file):
    file["data"] = file.pop("data")[:-1]


def drop_column(file):
    file["data"] = np.zeros(len(file.pop("data")), [("other", "float32")])


@pytest.mark.parametrize(
    ("damage", "words"),
    [(damage_count, "capacity"), (drop_rows, "data: column"), (drop_column, "data: column")],
)
def test_a_table_that_disagrees_with_its_counts_or_columns_is_refused(cpu, damage, words):
    draw("table", 1, n_frames=9).write(cpu.folder / "in.h5")
    with h5py.File(cpu.folder / "in.h5", "r+") as file:
        damage(file)
    assert words in cpu("info", "in.h5", status=2).stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"axes": ["a", "a"]}, 'two are named "a"'),
        ({"axes": ["a/b", "c"]}, "need a name"),
        ({"axes": ["a"]}, "a name for each"),
        ({"shape": [1] * 6}, "at most 5"),
        ({"shape": [2**31 - 1] * 2}, "values"),
        ({"coordinates": {"c": {"first": 0, "last": 1}}}, "is no axis"),
        ({"coordinates": {"a": {"values": [1, "b"]}}}, "2 numbers or as many texts"),
        ({"coordinates": {"a": {"first": 0}}}, "first and last"),
        ({"fields": [{"name": "pose", "shape": [3]}]}, "float64 [4, 4]"),
        ({"fields": [{"name": "level"}]}, "comes with decibels"),
        ({"fields": [{"name": "sequence"}]}, "built in"),
        ({"fields": [{"name": "f", "shape": [61]}]}, "over 480 bytes"),
        ({"fields": [{"name": f"f{i}"} for i in range(8)]}, "at most 7"),
        ({"shape": [2], "columns": [{"name": "c", "dtype": "int8", "offset": 1}]}, "offset 0"),
        ({"shape": [2], "columns": []}, "need 1 to 16"),
    ],
)
def test_a_bad_description_is_refused(cpu, change, words):
    description = {"dtype": "float32", "shape": [2, 3], "axes": ["a", "b"]}
    Stream(description | change).write(cpu.folder / "in.h5")
    assert words in cpu("info", "in.h5", status=2).stderr
