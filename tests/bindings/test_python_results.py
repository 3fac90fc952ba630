"""Recordings that know their coordinates, and the arrays and numbers that files hold."""

import inspect
import io
import json
import subprocess
import sys
import typing

import h5py
import numpy as np
import pytest
import scipy.io
from pytest import approx

import sonopipe
from tests.bindings import python_support as support
from tests.bindings.python_support import EXACT, GRID, IQ_ACQUISITION, SCAN, iq_frames, reference
from tests.physics import error_db
from tests.support import ROOT, stage

pytestmark = pytest.mark.unsanitized

POINT_M = 0.001, 0.005
GRIDS = {
    "default": None,
    "plane": GRID,
    "volume": GRID | {"y_m": [-0.002, 0.002, 3]},
    "sector": {"r_m": [0.005, 0.008, 61], "angle_rad": [-0.4, 0.4, 81], "apex_m": [0, 0, -0.001]},
    "points": {"points_m": [[0, 0, 0.006], [0.001, 0, 0.005], [-0.001, 0, 0.004]]},
}


@pytest.fixture(scope="module")
def scan():
    rf = np.stack([SCAN.rf(*POINT_M), 2 * SCAN.rf(*POINT_M)])
    return sonopipe.Recording.from_array(rf, SCAN.acquisition(), timestamp_s=[3, 4], force_n=[5, 6])


@pytest.fixture
def ax():
    return pytest.importorskip("matplotlib.figure").Figure().add_subplot()


def test_a_recording_gives_a_recording_with_its_stamps(tmp_path, device):
    iq, path = iq_frames(3), tmp_path / "scan.h5"
    config = support.graph(None, stage("file", "save", input="rf", path=path))
    with sonopipe.Pipeline(config, device="cpu") as pipeline:
        pipeline.process(iq, timestamp_s=[1, 2, 4], force_n=np.float32([7, 8, 9]))
    for source in sonopipe.read(path), path, str(path):
        image = sonopipe.beamform(source, grid=GRID, device=device, **EXACT)
        assert error_db(image, reference(iq)) < -60 and image.axes == ["z", "x"]
        assert (image.sequence.tolist(), image.timestamp_s.tolist()) == ([0, 1, 2], [1, 2, 4])
        assert (image.fields["force_n"].tolist(), image.acquisition) == ([7, 8, 9], None)
    with pytest.raises(sonopipe.InputError, match=r"rf: need channel data, got .*z 31, x 21"):
        sonopipe.beamform(image)


def test_an_acquisition_changes_only_its_own_keys_of_a_recording():
    iq = iq_frames(1)
    scan = sonopipe.Recording.from_array(iq, IQ_ACQUISITION | {"sound_speed_m_per_s": 1400})
    changes = {"sound_speed_m_per_s": 1540, "probe": {"dead_elements": [3]}}
    image = sonopipe.beamform(scan, changes, GRID, **EXACT)
    iq[:, :, 3] = 0
    assert error_db(image, reference(iq)) < -60


@pytest.mark.parametrize("name", GRIDS)
def test_the_coordinates_place_the_point(scan, name):
    pytest.importorskip("xarray")
    image = sonopipe.beamform(scan, grid=GRIDS[name])
    array = image.to_xarray()
    assert array.dims == ("frame", *image.axes) and np.shares_memory(array.data, image.data)
    peak = array[abs(array).argmax(...)]
    assert (peak.x_m, peak.z_m) == approx(POINT_M, abs=8e-5)
    assert (peak.sequence, peak.timestamp_s, peak.force_n, peak.x_m.units) == (1, 4, 6, "m")
    at = np.unravel_index(abs(image.data[0]).argmax(), image.data.shape[1:])
    x_at, z_at = (at, at) if name == "sector" else (at[-1], at[0])
    assert (image.x_m[x_at], image.z_m[z_at]) == approx(POINT_M, abs=8e-5)
    point = sonopipe.measure(image)["points"][0] if name in ("default", "plane") else None
    assert point is None or (point["x_m"], point["z_m"]) == approx(POINT_M, abs=5e-5)


@pytest.mark.parametrize("name", ["plane", "volume", "sector"])
def test_the_picture_is_white_where_its_axes_put_the_point(scan, ax, name):
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    assert sonopipe.beamform(scan, grid=GRIDS[name]).plot(ax=ax, range_db=20) is ax
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1]

    def grey_at(x_mm, z_mm):
        column, row = ax.transData.transform((x_mm, z_mm))
        return pixels[round(row), round(column), 0]

    assert grey_at(1, 5) > 235 and max(grey_at(-1, 5), grey_at(1, 6)) < 100
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.yaxis_inverted()) == ("x (mm)", "z (mm)", True)


def test_plot_takes_an_index_for_any_axis(scan, ax):
    scan.plot(1, ax=ax, transmit=2, cmap="gray")
    assert np.array_equal(ax.images[0].get_array(), scan.data[1, 2].T)
    assert ax.get_title() == "transmit 2"
    volume = np.zeros((31, 3, 21))
    volume[4, 2, 5] = 1
    sonopipe.Recording.from_array(volume, grid=GRIDS["volume"]).plot(ax=ax)
    assert ax.get_title() == "y = 2 mm" and ax.images[1].get_array()[4, 5] == 0
    with pytest.raises(sonopipe.InputError, match="transmit: need an index below 3"):
        scan.plot(ax=ax, transmit=3)
    with pytest.raises(AttributeError, match="no x_m, since it holds no images"):
        _ = scan.x_m


@pytest.mark.parametrize(
    "function",
    [np.abs, lambda x: x[0], lambda x: abs(x).max(), lambda x: {"x_m": [1e-3], "z_m": [2e-3]}],
    ids=["image", "line", "number", "table"],
)
def test_any_saved_frame_has_a_picture_and_an_xarray(tmp_path, ax, function):
    pytest.importorskip("xarray")
    image_module, path = pytest.importorskip("PIL.Image"), tmp_path / "out.h5"
    stages = stage("mine", "python", function=function), stage("file", "save", path=path)
    with sonopipe.Pipeline(support.graph(None, *stages)) as pipeline:
        pipeline.process(iq_frames(2))
    saved = sonopipe.read(path)
    assert np.asarray(image_module.open(io.BytesIO(saved._repr_png_()))).std() > 10
    assert saved.to_xarray().sequence.values.tolist() == [0, 1] and len(repr(saved)) < 120


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "uint16", "uint32", "int64", "uint64", "float16", ">i2", ">f8"]
)
def test_any_real_dtype_gives_the_image_of_its_values(dtype):
    rf = (100 * SCAN.rf(*POINT_M)).round() + (120 if dtype.startswith("u") else 0)
    image = sonopipe.beamform(rf.astype(dtype), SCAN.acquisition(), GRID, **EXACT)
    assert support.peak_mm(image) == (1, 5) and image[10, 15] == approx(100 * 3 * 16, rel=0.05)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_array_is_converted_in_parts(monkeypatch, order):
    monkeypatch.setattr("sonopipe._arrays.BYTES_PER_THREAD", 1000)
    monkeypatch.setattr("os.cpu_count", lambda: 5)
    iq = iq_frames(2)
    image = sonopipe.beamform(iq.astype(">c8", order), IQ_ACQUISITION, GRID, **EXACT)
    assert error_db(image, reference(iq)) < -60


def test_complex_numbers_as_h5py_reads_them_from_a_mat_file():
    iq = iq_frames()
    pairs = np.rec.fromarrays([iq.real, iq.imag], names=["real", "imag"])
    for samples in pairs, iq.astype(">c8"), iq.astype(np.clongdouble):
        image = sonopipe.beamform(samples, IQ_ACQUISITION, GRID, **EXACT)
        assert error_db(image, reference(iq)) < -60


def test_tensors_of_any_dtype_and_conjugated_ones(device):
    torch, iq = pytest.importorskip("torch"), iq_frames()
    lazy = torch.tensor(iq.conj(), device=device).conj()
    for _ in range(2):
        image = sonopipe.beamform(lazy, IQ_ACQUISITION, GRID, **EXACT)
        assert error_db(image.cpu().numpy(), reference(iq)) < -60
    rf = torch.tensor(100 * SCAN.rf(*POINT_M), device=device).round()
    for dtype in torch.int8, torch.int64, torch.float16, torch.bfloat16:
        image = sonopipe.beamform(rf.to(dtype), SCAN.acquisition(), GRID, **EXACT)
        assert image.device == rf.device and image[10, 15].item() == approx(4800, rel=0.05)


@pytest.mark.parametrize("reader", ["loadmat", "h5py", "h5py datasets"])
def test_the_numbers_and_lists_of_a_file_need_no_reshaping(tmp_path, reader):
    numbers = {key: value for key, value in IQ_ACQUISITION.items() if np.isscalar(value)}
    stored = numbers | {"n": 16.0, "pitch": SCAN.x[1] - SCAN.x[0], "angles": SCAN.angles}
    stored |= {key: np.linspace(*axis) for key, axis in GRID.items()}
    scipy.io.savemat(tmp_path / "scan.mat", stored)
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file.update({key: np.reshape(value, (-1, 1)) for key, value in stored.items()})
        read = {key: file[key] if reader == "h5py datasets" else file[key][()] for key in file}
        read = scipy.io.loadmat(tmp_path / "scan.mat") if reader == "loadmat" else read
        acquisition = {key: read[key] for key in numbers} | {
            "probe": {"n_elements": read["n"], "pitch_m": read["pitch"]},
            "transmits": {"type": b"plane", "steer_rad": read["angles"]},
        }
        grid = {key: read[key] for key in GRID}
        image = sonopipe.beamform(iq_frames(), acquisition, grid, **EXACT)
    assert error_db(image, reference(iq_frames())) < -60


def test_uneven_coordinates_are_no_axis():
    with pytest.raises(sonopipe.InputError, match="z_m: need .* evenly spaced"):
        sonopipe.beamform(iq_frames(), IQ_ACQUISITION, {"z_m": np.geomspace(0.004, 0.007, 9)})


def choices(kind):
    """The texts that a type allows by name."""
    if typing.get_origin(kind) is typing.Literal:
        return list(typing.get_args(kind))
    return [text for part in typing.get_args(kind) for text in choices(part)]


def test_the_typed_keys_and_their_choices_are_those_of_the_stage(cpu):
    keys = json.loads(cpu("stages", "beamform", "--schema").stdout)["properties"]
    stated = {
        key: rule.get("enum", ["auto"] if "pattern" in rule else [])
        for key, rule in keys.items()
        if key not in ("name", "type", "description", "input", "queue", "grid")
    }
    typed = {key: choices(kind) for key, kind in sonopipe.BeamformKeys.__annotations__.items()}
    assert typed == stated


def test_help_and_mypy_know_the_keys(tmp_path):
    assert "Literal['linear', 'cubic']" in str(inspect.signature(sonopipe.beamform))
    pytest.importorskip("mypy")
    lines = [
        "import sonopipe",
        "image = sonopipe.beamform(sonopipe.read('a'), f_number=1.5, window='hann')",
        "sonopipe.beamform(image, window='han')",
        "sonopipe.beamform(image.data, {}, fnumber=1)",
    ]
    words = ["--cache-dir", tmp_path, "--follow-imports=silent", "--no-site-packages"]
    words += ["--ignore-missing-imports", "-c", "\n".join(lines)]
    result = subprocess.run(
        [sys.executable, "-m", "mypy", *words],
        cwd=ROOT / "bindings/python",
        capture_output=True,
        text=True,
    )
    wrong = {line.split(":")[1] for line in result.stdout.splitlines() if ": error" in line}
    assert wrong == {"3", "4"}, result.stdout


def test_the_import_needs_only_numpy(tmp_path):
    code = """
import numpy, sys
before = set(sys.modules)
import sonopipe
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    names = support.run_python(code, tmp_path).split()
    assert {name for name in names if not name.startswith("_")} <= {"numpy", "sonopipe"}


def test_a_recording_has_a_shape_and_a_magnitude():
    grid = {"x_m": [0, 0.001, 3], "z_m": [0.001, 0.002, 2]}
    images = sonopipe.Recording.from_array(np.full((4, 2, 3), 3 + 4j), grid=grid)
    assert images.shape == (4, 2, 3)
    assert np.array_equal(abs(images), np.full((4, 2, 3), 5))
