"""xarray and h5py find the coordinates of a saved file through its dimension scales."""

import warnings

import h5py
import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal

from tests.live.lab import acquisition, noise
from tests.live.remote import GRID, Scanner
from tests.random_frames import draw
from tests.recorder.test_other_formats import PLANE, SOURCE, VOLUME, images
from tests.support import imaging, stage

SQUARE = PLANE | {"z_m": [0.004, 0.007, 6]}


def load(path):
    with warnings.catch_warnings(action="error"):
        return xarray.load_dataset(path, engine="h5netcdf")


@pytest.mark.parametrize(("grid", "n_frames"), [(SQUARE, 6), (VOLUME, 1)])
def test_a_pixel_is_selected_by_its_place(cpu, grid, n_frames):
    stream = images(grid, n_frames, "complex64")
    stream.write(cpu.folder / "in.h5")
    cpu.output([SOURCE])
    data = load(cpu.folder / "out.h5")["data"]
    assert data.dims == ("sequence", *(f"{axis}_m" for axis in stream.description["axes"]))
    for axis, stated in grid.items():
        assert_allclose(data[axis], np.linspace(*stated), atol=1e-15)
        assert data[axis].attrs["units"] == "m"
    assert_array_equal(data["timestamp_s"], stream.datasets["timestamp_s"])
    assert_array_equal(data.sel(x_m=0.001, method="nearest"), stream.datasets["data"][..., 3])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["array", "images"])
def test_any_axes_and_fields_have_named_dimensions(cpu, kind, seed):
    stream = draw(kind, seed, n_frames=5)
    stream.write(cpu.folder / "in.h5")
    cpu.output([SOURCE])
    saved = load(cpu.folder / "out.h5")
    axes = [f"{axis}_m" if axis in "xz" else axis for axis in stream.description["axes"]]
    assert saved["data"].dims == ("sequence", *axes)
    for name, want in stream.datasets.items():
        assert saved[name].dims[0] == "sequence"
        assert_array_equal(saved[name], want)
    for axis, stated in stream.description.get("coordinates", {}).items():
        even = np.linspace(-1.5, 2.25, saved.sizes[axis]).tolist()
        assert saved[axis].values.tolist() == stated.get("values", even)


def test_every_part_of_a_long_run_has_them(cpu):
    """Its headers move hundreds of times, and the frames' scale with them."""
    stream = images({"x_m": [0, 0.01, 128], "z_m": [0.001, 0.01, 128]}, n_frames=450)
    stream.write(cpu.folder / "in.h5")
    cpu.run([SOURCE | {"batch_frames": 1}, stage("out", "save", path="out.h5", max_file_bytes=2e7)])
    parts = [load(path)["data"] for path in sorted(cpu.folder.glob("out*.h5"))]
    assert len(parts) == 2
    whole = xarray.concat(parts, "sequence")
    assert_array_equal(whole["sequence"], np.arange(450))
    assert_array_equal(whole, stream.datasets["data"])
    with h5py.File(cpu.folder / "out.h5") as file:
        assert [d[0].name for d in file["data"].dims] == ["/sequence", "/z_m", "/x_m"]


@pytest.mark.parametrize(
    ("grid", "dims"),
    [
        ({"r_m": [0.001, 0.004, 5], "angle_rad": [-0.3, 0.3, 4]}, ("r_m", "angle_rad")),
        ({"points_m": [[0, 0, 0.002], [0.001, 0, 0.003]]}, ("point",)),
    ],
)
def test_sectors_lists_and_channel_data(cpu, grid, dims):
    np.save(cpu.folder / "rf.npy", noise(2))
    axes = ["frame", "transmit", "channel", "sample"]
    source = stage("rf", "replay", path="rf.npy", axes=axes, acquisition=acquisition())
    stages = [source, stage("raw", "save", path="rf.h5"), stage("iq", "demodulate", input="rf")]
    cpu.output([*stages, stage("das", "beamform", grid=grid)])
    assert load(cpu.folder / "out.h5")["data"].dims == ("sequence", "transmit", *dims)
    assert load(cpu.folder / "rf.h5")["data"].dims == ("sequence", *axes[1:])


def test_a_killed_run_has_them(lab):
    stream = images(SQUARE, n_frames=1)
    stream.write(lab.folder / "in.h5")
    run = lab.run([SOURCE | {"loop": True, "rate_hz": 500}, stage("out", "save", path="out.h5")])
    run.wait_for_frames(20)
    run.process.kill()
    run.process.wait()
    data = load(lab.folder / "out.h5")["data"]
    assert data.dims == ("sequence", "z_m", "x_m") and len(data) >= 20
    assert_array_equal(data[-1], stream.datasets["data"][0])


def test_no_reader_gets_the_coordinates_of_an_axis_that_has_moved(lab):
    scanner = Scanner(lab, imaging(GRID))
    scanner.send()
    scanner.set({"das.grid.z_m": [0.012, 0.014, 41]})
    scanner.send()
    assert len(scanner.frames()) == 2
    with h5py.File(lab.folder / "out.h5") as file:
        assert [len(scales) for scales in file["data"].dims] == [1, 0, 0]
    with pytest.raises(ValueError, match="unlabeled"):
        load(lab.folder / "out.h5")
