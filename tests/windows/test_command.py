"""sonopipe.exe on real recordings, and on files that go between the two systems."""

import shutil

import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from tests.formats import test_containers
from tests.formats.support import samples
from tests.live.lab import error_db
from tests.recorder.test_writer import LARGE, SMALL, graph
from tests.stages import test_back_projection, test_recordings, test_scans
from tests.support import recording, stage
from tests.windows.wine import windows_path


@pytest.mark.parametrize(
    "check",
    [
        test_recordings.test_block_with_no_config_at_all,
        test_recordings.test_steel_pins,
        test_recordings.test_rotating_disk,
        test_back_projection.test_the_rods_of_an_ipasc_file,
        test_containers.test_the_shots_that_pybf_stores,
        test_scans.test_the_example_finds_the_eight_holes_of_a_real_raster_scan,
    ],
)
def test_a_real_recording_gives_its_known_values(windows, check):
    check(windows)


def test_a_photoacoustic_scan_gives_its_scanners_own_image(windows):
    test_back_projection.test_the_example_config_gives_a_scanners_own_image(windows, [])


def test_both_versions_of_a_mat_file_give_the_image_that_linux_gives(windows, cpu):
    cpu("replay", recording("exp_data.mat7.mat"), "-o", "linux.h5")
    for version in "7", "73":
        name = shutil.copy(recording(f"exp_data.mat{version}.mat"), cpu.folder / "данные.mat")
        windows("replay", windows_path(name), "-o", "windows.h5", "--overwrite")
        assert error_db(cpu.saved("windows.h5")["data"], cpu.saved("linux.h5")["data"]) < -60
        name.unlink()


@pytest.mark.parametrize("unit", ["portable", "avx2", "avx512"])
def test_verify_passes_on_the_demo_of_the_zip_file(windows, cpu, unpacked, unit):
    config, words = unpacked / "configs/demo.json", ["--device", f"cpu:{unit}"]
    if cpu.spawn("check", config, *words).wait():
        pytest.skip(f"this CPU has no {unit}")
    windows("verify", windows_path(config), *words)


@pytest.mark.parametrize("name", ["functional", "vector_flow", "ulm", "views"])
def test_an_example_config_can_be_planned(windows, unpacked, name):
    windows("check", windows_path(unpacked / f"configs/{name}.json"))


def test_the_svd_filter_agrees_with_linux(windows, cpu):
    grid = {"x_m": [-0.005, 0.005, 40], "z_m": [0.018, 0.026, 40]}
    stages = [
        stage("rf", "replay", path=str(recording("PWI_disk.mat"))),
        stage("iq", "demodulate"),
        stage("das", "beamform", grid=grid),
        stage("sum", "accumulate"),
        stage("frames", "ensemble", n_frames=32),
        stage("blood", "clutter_filter", n_removed=2),
    ]
    assert error_db(windows.output(stages)["data"], cpu.output(stages)["data"]) < -50


def test_asking_for_a_gpu_says_why_there_is_none(windows, unpacked):
    words = [unpacked / "configs/demo.json", "--device", "cuda"]
    assert "no GPU" in windows.spawn("check", *words).communicate()[1]


@pytest.mark.parametrize("ending", ["npy", "nii", "nii.gz", "mat", "png"])
def test_an_export_is_the_same_from_both(windows, cpu, ending):
    cpu("replay", recording("exp_data.mat7.mat"), "-o", "in.h5")
    for runner, name in (cpu, "linux"), (windows, "画像"):
        runner("replay", "in.h5", "-o", f"{name}.{ending}")
    load = {
        "mat": lambda path: pytest.importorskip("scipy.io").loadmat(path)["data"],
        "npy": np.load,
        "png": lambda path: np.array(Image.open(path))[120:-120, 150:-200],
    }.get(ending, lambda path: pytest.importorskip("nibabel").load(path).get_fdata())
    ours, theirs = (load(cpu.folder / f"{name}.{ending}") for name in ("画像", "linux"))
    assert len(ours) and np.array_equal(ours, theirs)


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_compressed_chunks_are_read(windows, cpu, codec):
    frames = samples((3, *LARGE)) // 256
    packing = {"compression": codec} if codec == "gzip" else hdf5plugin.Blosc(cname=codec)
    with h5py.File(cpu.folder / "in.h5", "w") as file:
        file.create_dataset("rf", data=frames, chunks=(1, *LARGE), **packing)
    acquisition = graph(cpu, "save", frames)[0]["acquisition"]
    source = stage("rf", "replay", path="in.h5", variable="rf", acquisition=acquisition)
    assert_array_equal(windows.output([source])["data"], frames)


def test_a_truncated_file_is_refused(windows, cpu):
    cpu.run(graph(cpu, "save", samples((2, *SMALL))))
    whole = (cpu.folder / "run.h5").read_bytes()
    (cpu.folder / "cut.h5").write_bytes(whole[:600])
    assert "cut.h5" in windows("info", "cut.h5", status=2).stderr


@pytest.mark.parametrize("ending", ["mat", "npy"])
def test_each_system_reads_the_arrays_that_the_other_exports(windows, cpu, ending):
    frames = samples((3, *SMALL))
    source = graph(cpu, "save", frames)[0]
    for writer, reader in (windows, cpu), (cpu, windows):
        path = f"rf.{ending}"
        writer.run([source, stage("file", "save", path=path, overwrite=True)])
        again = stage("rf", "replay", path=path, acquisition=source["acquisition"])
        again |= {"variable": "data"} if ending == "mat" else {}
        assert_array_equal(reader.output([again])["data"], frames)
