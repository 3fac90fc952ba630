"""NIfTI, MAT, NumPy and CSV files, as nibabel, SciPy and NumPy read them."""

import csv
import json
import resource

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

from tests.live.lab import acquire, acquisition, noise
from tests.live.remote import GRID, SCAN, Remote
from tests.random_frames import KINDS, Stream, add_stamps, draw, values
from tests.support import imaging, stage

SOURCE = stage("in", "replay", path="in.h5")
PLANE = {"x_m": [-0.002, 0.003, 6], "z_m": [0.004, 0.007, 4]}
VOLUME = PLANE | {"y_m": [-0.001, 0.0014, 3]}
REVERSED = {"x_m": [0.003, -0.002, 6], "y_m": [0.002, 0.002, 1], "z_m": [0.004, 0.007, 4]}
EXTENSIONS = ["nii", "nii.gz", "mat", "npy", "mp4", "gif"]


def sink(path, **keys):
    return stage("out", "video" if path[-3:] in ("mp4", "gif") else "save", path=path, **keys)


def export(runner, stream, path, *words, **options):
    stream.write(runner.folder / "in.h5")
    return runner.run([SOURCE, sink(path)], *words, **options)


def images(grid=None, n_frames=3, dtype="float32", own=(), quantity="strain"):
    grid = grid or PLANE
    axes = [axis for axis in "zyx" if grid.get(f"{axis}_m", [0, 0, 1])[2] > 1]
    shape = [*own, *(grid[f"{axis}_m"][2] for axis in axes)]
    axes = [*(f"own{i}" for i in range(len(own))), *axes]
    description = {"dtype": dtype, "shape": shape, "axes": axes, "grid": grid, "quantity": quantity}
    rng = np.random.default_rng(0)
    stream = Stream(description, {"data": values(rng, dtype, (n_frames, *shape))})
    return add_stamps(stream, rng, n_frames, [])


def names_in(runner):
    return {path.name for path in runner.folder.iterdir()} - {"in.h5", "graph.json"}


def sidecar(runner, name="out.json"):
    return json.loads((runner.folder / name).read_text())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_numpy_reads_any_frames(cpu, kind, seed):
    stream = draw(kind, seed, n_frames=[1, 30][seed % 2])
    export(cpu, stream, "out.npy")
    got = np.load(cpu.folder / "out.npy", mmap_mode="r" if len(stream.datasets["data"]) else None)
    assert got.dtype.descr == stream.datasets["data"].dtype.descr
    assert_array_equal(got, stream.datasets["data"])


@pytest.mark.parametrize("seed", range(4))
def test_a_table_as_text_gives_back_every_number(cpu, seed):
    stream = draw("table", seed, n_frames=5)
    export(cpu, stream, "out.CSV")
    with (cpu.folder / "out.CSV").open() as file:
        rows = list(csv.DictReader(file))
    want = stream.datasets["data"]
    assert list(rows[0]) == ["sequence", *want.dtype.names]
    owners = np.repeat(np.arange(5), stream.datasets["n_rows"].astype(int))
    assert [int(row["sequence"]) for row in rows] == owners.tolist()
    for name in want.dtype.names:
        assert_array_equal(
            np.array([row[name] for row in rows]).astype(want.dtype[name]), want[name]
        )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", KINDS)
def test_scipy_reads_any_frames_from_a_mat_file(cpu, kind, seed):
    stream = draw(kind, seed, n_frames=[1, 7][seed % 2])
    export(cpu, stream, "out.mat")
    got, want = loadmat(cpu.folder / "out.mat"), stream.datasets
    stream.check_description(json.loads(got["description"][0]))
    assert_array_equal(got["timestamp_s"][:, 0], want["timestamp_s"])
    for field in stream.description.get("fields", []):
        stored = np.moveaxis(want[field["name"]], 0, -1).astype(float)
        assert_array_equal(got[field["name"]].reshape(stored.shape), stored)
    if kind == "table":
        assert_array_equal(got["n_rows"][:, 0], want["n_rows"])
        for name in want["data"].dtype.names:
            assert_array_equal(got["data"][name][0, 0].ravel(), want["data"][name], strict=True)
        return
    ours = ["frame", *stream.description["axes"]]
    theirs = [cell[0] for cell in got["axes"][:, 0]]
    assert theirs == (["z", "x", *ours[-3::-1]] if kind == "images" else ours[::-1])
    turned = want["data"].transpose([ours.index(axis) for axis in theirs])
    assert_array_equal(got["data"].reshape(turned.shape), turned, strict=True)
    assert got["data"].shape[: turned.ndim] == turned.shape
    for axis, stated in stream.description.get("coordinates", {}).items():
        even = np.linspace(-1.5, 2.25, turned.shape[theirs.index(axis)]).tolist()
        assert [np.ravel(cell)[0] for cell in got[axis][:, 0]] == stated.get("values", even)


def test_a_volume_in_a_mat_file_has_depth_first(cpu):
    stream = images(VOLUME, dtype="complex64")
    export(cpu, stream, "out.mat")
    got = loadmat(cpu.folder / "out.mat")
    assert_array_equal(got["data"], stream.datasets["data"].transpose(1, 3, 2, 0))
    for axis, stated in VOLUME.items():
        assert_allclose(got[axis][:, 0], np.linspace(*stated), atol=1e-15)


def test_a_mat_file_keeps_text_in_any_script(cpu):
    images().write(cpu.folder / "in.h5")
    cpu.run([SOURCE, sink("Grüße 血流 𠮷.mat")])
    config = json.loads(loadmat(cpu.folder / "Grüße 血流 𠮷.mat")["config"][0])
    assert config["stages"][1]["path"] == "Grüße 血流 𠮷.mat"


def test_complex_integers_are_complex_in_a_mat_file_and_pairs_in_numpy(cpu):
    rf = noise(2, (4, 8, 128, 2))
    np.save(cpu.folder / "rf.npy", rf)
    keys = {"axes": ["frame", "transmit", "channel", "sample", "iq"]}
    described = acquisition() | {"demodulation_frequency_hz": 5e6}
    source = stage("rf", "replay", path="rf.npy", acquisition=described, **keys)
    cpu.run([source, sink("out.mat"), stage("again", "save", input="rf", path="out.npy")])
    assert_array_equal(loadmat(cpu.folder / "out.mat")["data"], (rf[..., 0] + 1j * rf[..., 1]).T)
    assert_array_equal(np.load(cpu.folder / "out.npy"), rf, strict=True)


@pytest.mark.parametrize(
    ("grid", "dtype", "own", "path"),
    [
        (PLANE, "float32", (), "out.nii"),
        (VOLUME, "float32", (), "out.nii.gz"),
        (REVERSED, "complex64", (), "out.nii"),
        (VOLUME, "complex64", (2, 5), "out.nii.gz"),
    ],
)
def test_nibabel_finds_each_voxel_at_its_place_and_time(cpu, grid, dtype, own, path):
    stream = images(grid, 3, dtype, own)
    export(cpu, stream, path)
    assert names_in(cpu) == {path, "out.json"}
    image = nibabel.load(cpu.folder / path)
    axes_mm = [1e3 * np.linspace(*grid.get(f"{axis}_m", [0, 0, 1])) for axis in "xyz"]
    want = stream.datasets["data"].reshape(3, *own, *(len(axis) for axis in axes_mm[::-1]))
    assert_array_equal(np.asarray(image.dataobj), np.moveaxis(want, 0, len(own)).T, strict=True)
    voxels = np.moveaxis(np.indices(image.shape[:3]), 0, -1)
    places_mm = np.stack(np.meshgrid(*axes_mm, indexing="ij"), -1)
    for affine, code in (image.get_sform(coded=True), image.get_qform(coded=True)):
        assert code == 1
        assert_allclose(nibabel.affines.apply_affine(affine, voxels), places_mm, atol=1e-5)
    assert image.header.get_xyzt_units() == ("mm", "sec")
    assert image.header.get_zooms()[3] == sidecar(cpu)["RepetitionTime"] == 1 / 64
    assert sidecar(cpu)["Depth"] == [4, 7]


def test_more_frames_than_the_first_version_of_nifti_counts(cpu):
    stream = images({"x_m": [0, 0.001, 2], "z_m": [0.001, 0.002, 2]}, n_frames=2**15)
    export(cpu, stream, "out.nii")
    image = nibabel.load(cpu.folder / "out.nii")
    assert isinstance(image, nibabel.Nifti2Image)
    assert_array_equal(image.get_fdata()[:, 0], stream.datasets["data"].T)


def power_doppler(runner, times_s, **ensemble):
    stream = images(PLANE, len(times_s), "complex64", quantity="signal")
    stream.description["frame_rate_hz"] = 64
    stream.datasets["timestamp_s"] = 100 + times_s
    stream.write(runner.folder / "in.h5")
    stages = [SOURCE, stage("e", "ensemble", **ensemble), stage("p", "power_doppler")]
    runner.run([*stages, sink("out.nii")])
    return nibabel.load(runner.folder / "out.nii").header.get_zooms()[3], sidecar(runner)


def test_the_sidecar_times_ensembles_by_their_length_and_stride(cpu):
    step_s, keys = power_doppler(cpu, np.arange(40) / 64, n_frames=8, stride=16)
    assert step_s == keys["RepetitionTime"] == 0.25
    assert (keys["DelayTime"], keys["PowerDopplerIntegrationDuration"]) == (0.125, 125)
    assert keys["SonopipeFrames"]["sequence"] == [7, 23, 39]


def test_after_a_pause_the_sidecar_lists_each_onset(cpu):
    step_s, keys = power_doppler(cpu, np.arange(24) / 64 + (np.arange(24) >= 16), n_frames=8)
    assert step_s == 0 and "RepetitionTime" not in keys
    assert (keys["VolumeTiming"], keys["FrameAcquisitionDuration"]) == ([0, 0.125, 1.25], 0.125)


def test_frames_with_no_times_get_none(cpu):
    np.save(cpu.folder / "in.npy", images().datasets["data"])
    result = cpu.run([stage("in", "replay", path="in.npy", grid=PLANE), sink("out.nii")])
    assert "states no times" in result.stderr and "frame_rate_hz" in result.stderr
    assert not {"RepetitionTime", "VolumeTiming"} & set(sidecar(cpu))
    assert nibabel.load(cpu.folder / "out.nii").header.get_zooms()[3] == 0


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_file_is_replaced_only_when_asked_and_only_by_a_whole_one(cpu, extension):
    path = cpu.folder / f"out.{extension}"
    path.write_bytes(b"earlier")
    path.chmod(0o600)
    stream = images({"x_m": [0, 0.01, 100], "z_m": [0.001, 0.01, 100]}, n_frames=8)
    assert "exists" in export(cpu, stream, path.name, status=2).stderr

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    words = ["--overwrite", "--report", "report.json"]
    failed = export(cpu, stream, path.name, *words, status=1, preexec_fn=fill_the_disk)
    assert path.name in failed.stderr and "File too large" in failed.stderr
    assert cpu.report()["out"]["frames_out"] == 0
    assert path.read_bytes() == b"earlier" and names_in(cpu) == {path.name, "report.json"}

    export(cpu, stream, path.name, *words)
    assert cpu.report()["out"]["frames_out"] == 8
    assert path.stat().st_size > 150_000 and path.stat().st_mode & 0o777 == 0o600


def test_a_run_that_fails_keeps_the_frames_before_the_failure(cpu):
    stream = images(n_frames=5, quantity="magnitude")
    stream.datasets["data"][3] = np.nan
    assert "frame 3" in export(cpu, stream, "out.npy", status=1).stderr
    assert_array_equal(np.load(cpu.folder / "out.npy"), stream.datasets["data"][:3])


def test_a_second_run_is_refused_and_ctrl_c_completes_the_first(lab, cpu):
    images(n_frames=4).write(cpu.folder / "in.h5")
    run = lab.run([SOURCE | {"loop": True, "rate_hz": 200}, sink("out.npy")])
    draft = cpu.folder / ".out.npy.draft"
    run.wait_until(lambda: draft.exists() and draft.stat().st_size > 500)
    assert "another run" in cpu.run([SOURCE, sink("out.npy")], "--overwrite", status=2).stderr
    assert not (cpu.folder / "out.npy").exists()
    run.process.terminate()
    assert run.finish()["out"]["frames_out"] == len(np.load(cpu.folder / "out.npy")) > 3


def test_a_file_ends_where_its_grid_changes(lab):
    source = SCAN.source(lab.folder, SCAN.rf()[None]) | {"loop": True, "rate_hz": 100}
    remote = Remote(lab, [source, *imaging(GRID), sink("out.nii")])
    remote.run.wait_until(lambda: remote.row("out")["frames_in"] > 2)
    remote.set({"das.grid.z_m": [0.012, 0.014, 41]})
    n_stored = remote.run.finish(1)["out"]["frames_out"]
    assert "ends at this change" in remote.run.stderr
    image = nibabel.load(lab.folder / "out.nii")
    values = np.asarray(image.dataobj)
    assert image.shape[3] == n_stored > 2 and (values == values[..., :1]).all()
    assert image.affine[2, 3] == pytest.approx(1e3 * GRID["z_m"][0])


@pytest.mark.parametrize("extension", [*EXTENSIONS, "csv"])
def test_a_live_source_is_refused_with_the_cure(lab, cpu, extension):
    stages = [acquire(lab.endpoint("shm"), noise(1)), stage("iq", "demodulate")]
    stages += [stage("das", "beamform", grid=PLANE), stage("sum", "accumulate")]
    stderr = cpu.run([*stages, sink(f"out.{extension}")], status=2).stderr
    assert "live scan" in stderr and f"sonopipe replay FILE.h5 -o out.{extension}" in stderr


@pytest.mark.parametrize(
    ("kind", "last", "words", "cause"),
    [
        ("images", sink("out.csv"), [], "holds a table"),
        ("table", sink("out.nii"), [], "holds images"),
        ("images", sink("out.npy", max_file_bytes=1e6), [], "has no parts"),
        ("images", sink("out.npy"), ["--resume"], "cannot be resumed"),
        ("images", sink("graph.nii"), ["--overwrite"], "sidecar"),
        ("images", stage("out", "save", path="out.mp4"), [], "use the stage video"),
        ("images", stage("out", "record", path="out.mat"), [], "use save"),
    ],
)
def test_what_a_format_cannot_do_is_refused(cpu, kind, last, words, cause):
    (images() if kind == "images" else draw(kind, 0, 2)).write(cpu.folder / "in.h5")
    assert cause in cpu.run([SOURCE, last], *words, status=2).stderr
    assert not names_in(cpu)


def test_a_sidecar_never_replaces_a_config(cpu):
    text = (cpu.folder / cpu.config([SOURCE], "out.json")).read_text()
    assert "lists stages" in export(cpu, images(), "out.nii", "--overwrite", status=2).stderr
    assert (cpu.folder / "out.json").read_text() == text


def test_replay_converts_a_saved_file(cpu):
    stream = images(quantity="power")
    stream.datasets["data"] **= 2
    stream.write(cpu.folder / "in.h5")
    draw("table", 0, 3).write(cpu.folder / "table.h5")
    for extension in EXTENSIONS[1:]:
        cpu("replay", "in.h5", "-o", f"out.{extension}")
    cpu("replay", "table.h5", "-o", "out.csv")
    assert {f"out.{extension}" for extension in [*EXTENSIONS[1:], "csv"]} < names_in(cpu)
    got = nibabel.load(cpu.folder / "out.nii.gz").get_fdata()
    assert_array_equal(got[:, 0].T, stream.datasets["data"])
