"""NumPy arrays through beamform and Pipeline.process."""

import json
import subprocess
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest
from pytest import approx

import sonopipe
from tests.bindings import python_support as support
from tests.bindings.python_support import GRID, IQ_ACQUISITION, SCAN, graph, iq_frames, reference
from tests.physics import Scan, error_db
from tests.support import ROOT, recording, stage

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def pipeline(device):
    with sonopipe.Pipeline(graph(), device=device) as opened:
        yield opened


def test_steel_pins(device):
    path, acquisition = recording("ArraySteelPins.mat"), support.PINS_ACQUISITION
    rf = sonopipe.read(path, variable="data", acquisition=acquisition).data[0]
    image = sonopipe.beamform(rf, acquisition=acquisition, grid=support.PINS_GRID, device=device)
    assert image.dtype == np.complex64
    support.check_pins(image)


@pytest.mark.parametrize("dtype", ["int16", "int32", "float32", "float64"])
def test_real_rf_gives_the_point_at_its_level(dtype, device):
    rf = (1000 * SCAN.rf(0.001, 0.005)).round().astype(dtype)
    image = sonopipe.beamform(rf, SCAN.acquisition(), GRID, device=device, **support.EXACT)
    assert support.peak_mm(image) == (1, 5)
    assert image[10, 15] == approx(1000 * 3 * 16, rel=0.05)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("leading", [(), (1,), (37,)])
def test_frames_match_the_reference(pipeline, dtype, leading):
    iq = iq_frames(*leading).astype(dtype)
    assert error_db(pipeline.process(iq), reference(iq)) < -60


def unaligned(a):
    return np.frombuffer(b"x" + a.tobytes(), a.dtype, offset=1).reshape(a.shape)


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        unaligned,
        lambda a: a[::-1, :, ::-1, ::-1],
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: np.broadcast_to(a[:1, :1], a.shape),
    ],
    ids=["fortran", "unaligned", "reversed", "every other", "broadcast"],
)
def test_any_strides(pipeline, arrange):
    iq = arrange(iq_frames(2))
    assert error_db(pipeline.process(iq), reference(iq)) < -60


def test_named_axes_with_integer_pairs(device):
    iq = np.round(1000 * iq_frames())
    pairs = np.stack([iq.real, iq.imag], axis=-1).astype(np.int16).transpose(2, 1, 0, 3)
    axes = ["sample", "channel", "transmit", "iq"]
    image = sonopipe.beamform(
        pairs, IQ_ACQUISITION, GRID, axes=axes, device=device, **support.EXACT
    )
    assert error_db(image, reference(iq)) < -60
    source = stage("rf", "push", acquisition=IQ_ACQUISITION, axes=axes)
    with sonopipe.Pipeline(graph(source), output="rf", device=device) as pipeline:
        for got in pipeline.process(pairs), pipeline.peek("rf"):
            assert np.array_equal(got, pairs.transpose(2, 1, 0, 3))


def test_48_by_784_int16_samples_are_75264_bytes(device):
    rf = np.random.default_rng(1).integers(-(2**15), 2**15, (48, 784), np.int16)
    source = stage("rf", "push", acquisition=Scan(n_elements=48).acquisition())
    with sonopipe.Pipeline(graph(source), output="rf", device=device) as pipeline:
        for got in pipeline.process(rf), pipeline.peek("rf"):
            assert got.nbytes == 75264 and got.tobytes() == rf.tobytes()


def test_an_h5py_dataset_is_an_input_but_no_output(pipeline, tmp_path):
    with h5py.File(tmp_path / "iq.h5", "w") as file:
        file["iq"], file["image"] = iq_frames(), np.zeros((31, 21), np.complex64)
        assert error_db(pipeline.process(file["iq"]), reference(iq_frames())) < -60
        with pytest.raises(sonopipe.InputError, match="out: need an array that can be written"):
            pipeline.process(file["iq"], out=file["image"])


def test_out_is_filled_and_nothing_beside_it(pipeline):
    iq, room = iq_frames(2), np.full((21, 62, 2), 7, np.complex64)
    out = room.T[:, ::2]
    assert pipeline.process(iq, out=out) is out
    assert error_db(out, reference(iq)) < -60 and (room[:, 1::2] == 7).all()


def test_results_outlive_later_calls_and_the_pipeline(pipeline):
    iq = iq_frames(5)
    kept = [(pipeline.process(frame), pipeline.peek("sum")) for frame in iq]
    pipeline.close()
    for images in zip(*kept, strict=True):
        assert error_db(images, reference(iq)) < -60


def test_a_large_results_memory_is_used_again_only_when_no_view_is_left(pipeline, monkeypatch):
    monkeypatch.setattr("sonopipe._packed.RECYCLED_BYTES", range(1 << 20))
    iq = iq_frames(4)
    pipeline.process(iq[0])
    rows = pipeline.process(iq[1])[5:]
    address = pipeline.process(iq[2]).ctypes.data
    decoy, image = np.ones((31, 21), np.complex64), pipeline.process(iq[3])
    assert image.ctypes.data == address != decoy.ctypes.data and image.flags.writeable
    assert error_db(rows, reference(iq[1])[5:]) < -60 and error_db(image, reference(iq[3])) < -60


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_every_sample_of_a_long_array_is_checked(pipeline, dtype):
    iq = iq_frames(9).astype(dtype)
    iq[4, 1:] = 0
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert error_db(pipeline.process(iq), reference(iq)) < -60
    iq[4] = 0
    with pytest.warns(sonopipe.PipelineWarning, match="frame 13 is all zero"):
        pipeline.process(iq)
    iq[8, 2, 15, 255] = complex(0, np.inf)
    with pytest.raises(sonopipe.InputError, match="frame 26: transmit 2, channel 15, sample 255"):
        pipeline.process(iq)


def test_a_result_of_many_megabytes_is_exact_at_any_alignment(device):
    images = np.random.default_rng(2).random((70, 251, 249), np.float32)
    source = stage("rf", "push", grid={"x_m": [0, 0.01, 249], "z_m": [0, 0.01, 251]})
    room = np.full(images.size + 2, -1, np.float32)
    with sonopipe.Pipeline({"stages": [source, stage("same", "envelope")]}, device=device) as p:
        p.process(images, out=room[1:-1].reshape(images.shape))
    assert np.array_equal(room[1:-1], images.ravel()) and room[0] == room[-1] == -1


def test_peek_shows_every_stage_for_the_last_frame(pipeline):
    iq = iq_frames(3)
    with pytest.raises(sonopipe.InputError, match="nothing to look at"):
        pipeline.peek("iq")
    pipeline.process(iq)
    assert np.array_equal(pipeline.peek("rf"), iq[-1])
    assert error_db(pipeline.peek("das"), SCAN.beamform(iq[-1], GRID)) < -60
    with pytest.raises(sonopipe.InputError, match='"dass".*"das"'):
        pipeline.peek("dass")
    assert pipeline.describe("das")["axes"] == ["transmit", "z", "x"]
    assert pipeline.describe()["grid"] == GRID


def test_options_change_between_frames_or_are_refused(pipeline):
    iq, deeper = iq_frames(), GRID | {"z_m": [0.005, 0.008, 31]}
    pipeline.process(iq)
    pipeline.set("das.grid.z_m", np.array(deeper["z_m"]))
    assert error_db(pipeline.process(iq), reference(iq, deeper)) < -60
    with pytest.raises(sonopipe.InputError, match="counts cannot change"):
        pipeline.set({"das.f_number": 2, "das.grid.x_m": (-0.002, 0.002, 99)})
    with pytest.raises(TypeError, match="a key and its value"):
        pipeline.set("das.f_number")
    assert (pipeline.get("das.f_number"), pipeline.get("das.grid")) == (0, deeper)
    assert error_db(pipeline.process(iq), reference(iq, deeper)) < -60
    pipeline.finish()
    assert {row["frames_out"] for row in pipeline.report()["stages"]} == {3}


def test_verify_passes_a_good_graph_and_leaves_it_alone(pipeline):
    assert pipeline.verify(iq_frames())["ok"] is True
    assert pipeline.report()["stages"][0]["frames_out"] == 0
    with pytest.raises(sonopipe.InputError):
        pipeline.verify()


def with_nan():
    iq = iq_frames()
    iq[1, 2, 3] = np.nan
    return iq


@pytest.mark.parametrize(
    ("frames", "kind", "text"),
    [
        ([[1.0]], TypeError, "need a NumPy or DLPack array, got list"),
        (None, TypeError, "got NoneType"),
        (np.zeros((3, 16, 256), bool), TypeError, "need one of int16, .* got bool"),
        (np.zeros((3, 16, 256), object), TypeError, "got object"),
        (iq_frames().real, ValueError, r"need .* complex64 \[3, 16, 256\], got float32"),
        (iq_frames()[:, 1:], ValueError, r"need .*\[3, 16, 256\], got .*\[3, 15, 256\]"),
        (iq_frames(1, 1), ValueError, r"need .*\[3, 16, 256\], got .*\[1, 1, 3, 16, 256\]"),
        (iq_frames(1, 1, 1), ValueError, "need 1 to 5 axes, got 6"),
        (np.array(1.0), ValueError, "need 1 to 5 axes, got 0"),
        (iq_frames(0), ValueError, "is empty"),
        (with_nan(), ValueError, "transmit 1, channel 2, sample 3 is not finite"),
    ],
)
def test_a_wrong_array_is_refused_and_the_pipeline_goes_on(pipeline, frames, kind, text):
    iq = iq_frames()
    pipeline.process(iq)
    with pytest.raises(kind, match=text):
        pipeline.process(frames)
    assert error_db(pipeline.process(iq), reference(iq)) < -60


def test_a_wrong_first_array_or_out_settles_nothing(pipeline):
    iq = iq_frames()
    with pytest.raises(sonopipe.InputError, match="16.*15|15.*16"):
        pipeline.process(iq[:, 1:])
    with pytest.raises(sonopipe.InputError, match=r"out: need .*\[31, 21\], got .*\[21, 31\]"):
        pipeline.process(iq, out=np.empty((21, 31), np.complex64))
    with pytest.raises(sonopipe.InputError, match="read-only"):
        pipeline.process(iq, out=np.broadcast_to(np.complex64(0), (31, 21)))
    with pytest.raises(sonopipe.InputError, match="frames come from process"):
        next(iter(pipeline))
    assert error_db(pipeline.process(iq), reference(iq)) < -60


def test_a_config_is_a_dict_text_or_a_path(tmp_path):
    iq, text = iq_frames(), json.dumps(graph())
    path = tmp_path / "gräph.json"
    path.write_text(text)
    for config in graph(), f"\n {text}", f"\ufeff{text}", path, str(path):
        with sonopipe.Pipeline(config) as pipeline:
            assert error_db(pipeline.process(iq), reference(iq)) < -60


def test_a_config_holds_arrays_scalars_and_paths(tmp_path):
    iq = iq_frames()
    acquisition = IQ_ACQUISITION | {
        "sound_speed_m_per_s": np.float32(1540),
        "t0_s": np.zeros(3),
        "probe": {"positions_m": np.outer(SCAN.x, [1, 0, 0])},
    }
    source = stage("rf", "push", acquisition=acquisition, dtype=np.complex64, shape=iq.shape)
    sink = stage("file", "save", path=Path("ünï.h5"), overwrite=np.True_)
    with sonopipe.Pipeline(graph(source, sink), folder=tmp_path) as pipeline:
        pipeline.process(iq)
    with h5py.File(tmp_path / "ünï.h5") as file:
        assert error_db(file["data"][0], reference(iq)) < -60


def test_nan_in_a_list_is_a_silent_element():
    delays_s = np.where(np.eye(16)[[0, 7, 15]], 0, np.nan)
    scan = Scan(n_elements=16, n_samples=256, angles=None)
    acquisition = scan.acquisition(transmits={"type": "delays", "delays_s": delays_s})
    image = sonopipe.beamform(scan.rf(0.001, 0.005)[[0, 7, 15]], acquisition, GRID)
    assert support.peak_mm(image) == (1, 5)


@pytest.mark.parametrize(
    ("config", "options", "kind", "text"),
    [
        ("# mine\n{}", {}, sonopipe.InputError, "line 1, column 1: not valid JSON"),
        (7, {}, TypeError, "config: need a dict, JSON text or path, got int"),
        ("{", {}, sonopipe.InputError, "JSON"),
        ("absent.json", {}, sonopipe.Error, "absent.json"),
        ("a\0b", {}, sonopipe.InputError, "NUL"),
        ({"stages": [{"x": 1j}]}, {}, TypeError, "stages.x: need a real number.*got complex"),
        ({"stages": [{"x": np.nan}]}, {}, sonopipe.InputError, "stages.x: need a finite number"),
        (graph(None, stage("db", "log_compress", range=1)), {}, ValueError, '"db".*range_db'),
        (graph(), {"n_threads": -1}, sonopipe.InputError, "n_threads: need a count"),
        (graph(), {"device": 0}, TypeError, "device: need text, got int"),
        (graph(), {"device": "cuda:99"}, sonopipe.InputError, "cuda:99.*GPU"),
        (graph(), {"output": "summ"}, sonopipe.InputError, '"summ".*"sum"'),
    ],
)
def test_a_wrong_config_is_refused(config, options, kind, text):
    with pytest.raises(kind, match=text), sonopipe.Pipeline(config, **options) as pipeline:
        pipeline.process(iq_frames())


def test_warnings_point_at_the_caller():
    with pytest.warns(sonopipe.PipelineWarning, match="all zero") as caught:
        sonopipe.beamform(0 * iq_frames(), IQ_ACQUISITION, GRID)
    assert [warning.filename for warning in caught] == [__file__]


NEGATE = """
#include <sonopipe_plugin.h>
static const char *process(void *state, const sono_batch *batch)
{
    for (size_t i = 0; i < 2 * batch->n_frames * batch->in_size; i++)
        ((float *)batch->out)[i] = -((const float *)batch->in)[i];
    return batch->sequence ? "one frame is enough" : NULL;
}
SONO_PLUGIN = {.abi = SONO_PLUGIN_ABI, .name = "negate", .help = "-x", .process = process};
"""


def test_a_plugin_runs_and_its_failure_is_raised(tmp_path):
    plugin, iq = tmp_path / "negate.so", iq_frames()
    words = ["cc", "-shared", "-fPIC", "-I", ROOT / "include", "-xc", "-", "-o", plugin]
    subprocess.run(words, input=NEGATE, text=True, check=True)
    with pytest.raises(sonopipe.Error, match="absent.so"):
        sonopipe.load_plugin(tmp_path / "absent.so")
    sonopipe.load_plugin(plugin)
    pipeline = sonopipe.Pipeline(graph(None, stage("minus", "negate")))
    assert error_db(pipeline.process(iq), -reference(iq)) < -60
    for call in lambda: pipeline.process(iq), pipeline.close:
        with pytest.raises(sonopipe.Error, match='"minus".*one frame is enough'):
            call()
    pipeline.close()


def test_names_and_json_text_are_utf8_in_any_locale(tmp_path, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    text = json.dumps(graph(None, stage("é", "log_compress", range_db=33)), ensure_ascii=False)
    code = f"import sonopipe; print(sonopipe.Pipeline({text!a}).get({'é.range_db'!a}))"
    assert support.run_python(code, tmp_path) == "33\n"


def test_a_big_endian_dtype_is_not_read_as_little(tmp_path):
    samples = np.arange(24).astype(">i2").reshape(2, 3, 4)
    samples.tofile(tmp_path / "scan.bin")
    keys = {"shape": samples.shape, "acquisition": {"sample_rate_hz": 20e6}}
    with pytest.raises(sonopipe.InputError, match=r"dtype: .*byte_order"):
        sonopipe.read(tmp_path / "scan.bin", dtype=samples.dtype, **keys)
    scan = sonopipe.read(tmp_path / "scan.bin", dtype=np.int16, byte_order="big", **keys)
    assert scan.data[0].tolist() == samples.tolist()
