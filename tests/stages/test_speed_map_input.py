"""Where a sound-speed map comes from, and which maps are refused."""

import base64

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io

from tests import snell
from tests.physics import Scan, around
from tests.support import imaging

X, Y, Z = np.linspace(-0.004, 0.005, 10), np.linspace(-0.002, 0.003, 6), np.linspace(0, 0.012, 7)
PLANE = np.rint(1500 + 2e4 * X + 3e4 * Z[:, None])
VOLUME = PLANE[:, None] + np.rint(1e4 * Y[:, None])
AXES = {"x_m": [X[0], X[-1], len(X)], "z_m": [Z[0], Z[-1], len(Z)]}
POINTS = np.array([[-0.002, 0, 0.008], [0.003, 0, 0.005]])


def hdf5(folder, **datasets):
    with h5py.File(folder / "map.h5", "w") as file:
        file.update(datasets)
    return {"path": "map.h5"}


def npy(folder, speeds):
    np.save(folder / "map.npy", speeds)
    return {"path": "map.npy"}


def mat(folder, **variables):
    scipy.io.savemat(folder / "map.mat", variables)
    return {"path": "map.mat"}


def nifti(folder, speeds, affine, name="map.nii", kind=nibabel.Nifti1Image, dtype="f4", unit="mm"):
    image = kind(speeds, affine, kind.header_class(endianness=np.dtype(dtype).byteorder))
    image.set_data_dtype(dtype)
    image.header.set_xyzt_units(unit)
    nibabel.save(image, folder / name)
    return {"path": name}


def packed(speeds):
    text = base64.b64encode(speeds.astype("<f4").tobytes()).decode()
    return {"values": {"shape": speeds.shape, "float32_base64": text}}


XYZ_MM = np.array([[1.0, 0, 0, -4], [0, 1, 0, -2], [0, 0, 2, 0], [0, 0, 0, 1]])
# The indices run along z, y and then backwards along x.
ZYX_M = np.array([[0, 0, -1e-3, 5e-3], [0, 1e-3, 0, -2e-3], [2e-3, 0, 0, 0], [0, 0, 0, 1]])
PLANES = {
    "lists": lambda _: {"values": PLANE.tolist()} | AXES,
    "packed": lambda _: packed(PLANE) | AXES,
    "coordinates": lambda _: {"values": PLANE.tolist(), "x_m": list(X), "z_m": list(Z)},
    "hdf5": lambda f: hdf5(f, data=PLANE, x_m=X, z_m=Z),
    "hdf5 upside down": lambda f: hdf5(f, data=PLANE[None, ::-1], x_m=X, z_m=Z[::-1]),
    "hdf5 variable": lambda f: hdf5(f, c=PLANE, rho=PLANE / 2) | AXES | {"variable": "c"},
    "hdf5 moved": lambda f: hdf5(f, data=PLANE, x_m=X + 1, z_m=Z) | {"x_m": AXES["x_m"]},
    "npy": lambda f: npy(f, PLANE.astype(np.int16)) | AXES,
    "npy in Fortran order": lambda f: npy(f, np.asfortranarray(PLANE)) | AXES,
    "mat x first": lambda f: mat(f, c=PLANE.T, x_m=X, z_m=Z),
    "mat z first": lambda f: mat(f, c=PLANE) | AXES,
    "nifti plane": lambda f: nifti(f, PLANE.T, np.eye(4)) | AXES,
}
VOLUMES = {
    "hdf5 volume": lambda f: hdf5(f, data=VOLUME, x_m=X, y_m=Y, z_m=Z),
    "nifti": lambda f: nifti(f, VOLUME.T, XYZ_MM),
    "nifti scaled": lambda f: nifti(f, VOLUME.T, XYZ_MM, "map.nii.gz", dtype=">i2"),
    "nifti turned": lambda f: nifti(
        f, VOLUME[..., ::-1], ZYX_M, kind=nibabel.Nifti2Image, unit="meter"
    ),
}


@pytest.mark.parametrize("kind", PLANES | VOLUMES)
def test_every_source_gives_the_same_medium(cpu, kind):
    """The speed is linear in x, y and z, so the rays are arcs."""
    gradient = np.array([2e4, 1e4 * (kind in VOLUMES), 3e4])
    medium = (PLANES | VOLUMES)[kind](cpu.folder)
    times, _ = snell.terms(cpu, POINTS + [0, 0, 0.002], (0, 0, 0.002), sound_speed_map=medium)
    size, squared = np.linalg.norm(gradient), (POINTS**2).sum(1)
    want = np.arccosh(1 + size**2 * squared / (2 * 1560 * (1560 + POINTS @ gradient))) / size
    assert abs(times - want).max() < 1e-8


def spoiled(value, speeds=PLANE):
    speeds = speeds.copy()
    speeds[3, ..., 6] = value
    return speeds


def cut(folder, keys):
    path = folder / keys["path"]
    path.write_bytes(path.read_bytes()[:-20])
    return keys


def text(folder):
    (folder / "map.txt").write_text("1540 1540\n" * 100)
    return {"path": "map.txt"}


OBLIQUE = np.array([[0.8, -0.6, 0, 0], [0.6, 0.8, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
REFUSED = [
    (
        lambda f: npy(f, spoiled(np.nan)) | AXES,
        '"map.npy": has NaN at x 2 mm, z 6 mm, index [3][6]',
    ),
    (lambda f: npy(f, spoiled(np.inf)) | AXES, "has inf at x 2 mm, z 6 mm"),
    (lambda f: npy(f, spoiled(-1000)) | AXES, "has -1000 at x 2 mm, z 6 mm"),
    (lambda f: npy(f, PLANE / 1e3) | AXES, "need a sound speed of 50 to 25000 m/s"),
    (
        lambda f: nifti(f, spoiled(np.nan, VOLUME).T, XYZ_MM),
        "has NaN at x 2 mm, y -2 mm, z 6 mm, index [3][0][6]",
    ),
    (lambda _: {"values": [[1540, None]], "x_m": [0, 1, 2]}, "has NaN at x 1000 mm"),
    (
        lambda f: hdf5(f, data=PLANE, x_m=X, z_m=Z / 2),
        "does not cover the grid: it spans z 0 to 6 mm, and is needed at z 9 mm",
    ),
    (lambda f: hdf5(f, data=VOLUME, x_m=X, y_m=Y + 0.01, z_m=Z), "is needed at y 0 mm"),
    (lambda f: hdf5(f, data=PLANE, x_m=X, z_m=Z**2), "z_m: need [first, last, count] or evenly"),
    (lambda f: hdf5(f, data=PLANE, x_m=1e3 * X, z_m=1e3 * Z), "need its axes in metres"),
    (lambda f: hdf5(f, a=PLANE, b=PLANE) | AXES, "variable: missing"),
    (lambda f: hdf5(f, a=PLANE) | AXES | {"variable": "b"}, "no such array"),
    (lambda f: npy(f, PLANE), "x_m: missing"),
    (lambda f: npy(f, VOLUME) | AXES, "y_m: missing"),
    (lambda f: npy(f, PLANE.T.copy()) | AXES, "which is [z][x], got [10, 7]; transpose them"),
    (lambda f: npy(f, PLANE + 0j) | AXES, "need real speeds"),
    (lambda f: npy(f, np.ones((2, 2, 2, 2))) | AXES, "more than 3 axes"),
    (lambda f: nifti(f, VOLUME.T, OBLIQUE), "x_m: missing"),
    (lambda f: nifti(f, PLANE.T, XYZ_MM), "lies in the plane of x and y"),
    (lambda f: cut(f, nifti(f, VOLUME.T, XYZ_MM)), "is truncated"),
    (text, "is not an HDF5, MAT, NumPy (.npy) or NIfTI file"),
    (lambda _: {"path": "absent.h5"}, "absent.h5"),
    (lambda _: AXES, "need path or values"),
    (lambda _: {"values": [[1540, 1540], [1540]]} | AXES, "in lists of equal length"),
    (lambda _: {"values": {"shape": [7, 10], "float32_base64": "AAAA"}}, "does not hold an array"),
]


def check(cpu, status=0, **beamform):
    scan = Scan(n_elements=8, n_samples=300)
    stages = imaging(around(0, 0.008, count=5), **beamform)
    source = scan.source(cpu.folder, scan.rf(0, 0.008))
    return cpu("check", cpu.config([source, *stages]), status=status).stderr


@pytest.mark.parametrize(("make", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_bad_map_is_refused_with_the_cause(cpu, make, message):
    said = check(cpu, 2, sound_speed_map=make(cpu.folder))
    assert 'stage "das": sound_speed_map: ' in said
    assert message in said
    assert said.count("\n") == 1


def test_a_map_excludes_layers(cpu):
    media = snell.layers([1480, 1540], 0.004)
    assert "not both" in check(cpu, 2, sound_speed_map=PLANES["lists"](None), layers=media)


def test_what_is_assumed_is_said(cpu):
    below = hdf5(cpu.folder, data=PLANE, x_m=X, z_m=Z + 0.004)
    assert "8 of the 8 elements lie up to 3 mm outside it" in check(cpu, sound_speed_map=below)
    square = mat(cpu.folder, c=PLANE[:, :7], x_m=X[:7], z_m=Z)
    assert "is taken to be x" in check(cpu, sound_speed_map=square)
    assert "sound_speed_map" not in check(cpu, sound_speed_map=PLANES["lists"](None))
