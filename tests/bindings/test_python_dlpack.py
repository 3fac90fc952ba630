"""Arrays of other libraries. Those that are not installed are skipped."""

import ctypes
import sys

import numpy as np
import pytest

import sonopipe
from sonopipe import _arrays
from tests.bindings import python_support as support
from tests.bindings.python_support import GRID, IQ_ACQUISITION, graph, iq_frames, reference
from tests.physics import error_db
from tests.support import recording

pytestmark = pytest.mark.unsanitized

# Where DLPack 1's managed tensor keeps these, from its specification.
FIELDS = {
    "major": (0, ctypes.c_uint32),
    "data": (32, ctypes.c_uint64),
    "lanes": (54, ctypes.c_uint16),
    "strides": (64, ctypes.c_uint64),
    "byte_offset": (72, ctypes.c_uint64),
}
pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Foreign:
    """NumPy's capsules, with some fields changed, from an array of no known library."""

    def __init__(self, array, device=(1, 0), **fields):
        self.array, self.device, self.fields, self.streams = array, device, fields, []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(max_version=max_version)
        for name, value in self.fields.items():
            offset, kind = FIELDS[name]
            kind.from_address(pointer_in(capsule, b"dltensor_versioned") + offset).value = value
        return capsule


class Old(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Broken(Foreign):
    def __dlpack__(self, **_):
        return "no capsule"


@pytest.fixture
def pipeline():
    with sonopipe.Pipeline(graph()) as opened:
        yield opened


@pytest.mark.parametrize(
    "wrap",
    [
        Foreign,
        Old,
        lambda a: Foreign(a, device=(3, 0)),
        lambda a: Foreign(np.asfortranarray(a)),
        lambda a: Foreign(a, strides=0),
        lambda a: Foreign(a, data=a.ctypes.data - 64, byte_offset=64),
    ],
    ids=["new", "old", "pinned", "strided", "no strides", "offset"],
)
def test_a_capsule_is_read_and_given_back(pipeline, wrap):
    iq = iq_frames(2)
    theirs, out = wrap(iq), wrap(np.zeros((2, 31, 21), np.complex64))
    holders = sys.getrefcount(theirs.array), sys.getrefcount(out.array)
    assert error_db(pipeline.process(theirs), reference(iq)) < -60
    assert pipeline.process(theirs, out=out) is out
    assert error_db(out.array, reference(iq)) < -60
    assert (sys.getrefcount(theirs.array), sys.getrefcount(out.array)) == holders
    assert set(theirs.streams) <= {None}


@pytest.mark.parametrize(
    ("theirs", "kind", "text"),
    [
        (Foreign(iq_frames(), device=(10, 0)), ValueError, "host or CUDA memory, got .* type 10"),
        (Foreign(iq_frames(), major=2), ValueError, "need DLPack 1, got 2"),
        (Foreign(iq_frames(), lanes=4), TypeError, "got complex64 x 4"),
        (Foreign(iq_frames(), data=0), ValueError, "is NULL"),
        (Foreign(np.ones(3, np.float16)), TypeError, "got float16"),
        (Foreign(iq_frames(1, 1, 1)), ValueError, "need 1 to 5 axes, got 6"),
        (Broken(None), TypeError, "need an unused DLPack capsule"),
    ],
)
def test_a_wrong_capsule_is_refused(pipeline, theirs, kind, text):
    with pytest.raises(kind, match=text):
        pipeline.process(theirs)
    assert error_db(pipeline.process(iq_frames()), reference(iq_frames())) < -60


def test_a_read_only_capsule_is_no_output(pipeline):
    out = np.zeros((31, 21), np.complex64)
    out.flags.writeable = False
    with pytest.raises(sonopipe.InputError, match="read-only"):
        pipeline.process(iq_frames(), out=Foreign(out))


def test_a_gpu_array_is_asked_to_order_the_stream_that_the_library_is_given():
    theirs = Foreign(iq_frames(), device=(2, 3))
    view = _arrays.input_view(theirs, "frames")
    assert (view.data, view.on_device, view.card) == (theirs.array.ctypes.data, True, 3)
    # Both stand for CUDA's legacy default stream.
    assert (theirs.streams, view.stream) == ([1], None)


def test_a_gpu_array_without_a_gpu_is_an_error(pipeline, has_gpu):
    if has_gpu:
        pytest.skip("there is a GPU")
    theirs = Foreign(iq_frames(), device=(2, 0))
    with pytest.raises(TypeError, match="out: is needed, as no new Foreign can be made"):
        pipeline.process(theirs)
    with pytest.raises(sonopipe.DeviceError, match="GPU"):
        pipeline.process(theirs, out=np.empty((31, 21), np.complex64))
    with pytest.raises(sonopipe.InputError, match="cuda:0.*GPU"):
        sonopipe.beamform(theirs, IQ_ACQUISITION, GRID)
    assert error_db(pipeline.process(iq_frames()), reference(iq_frames())) < -60


@pytest.fixture(params=["torch", "jax", "cupy"])
def library(request, device):
    """To the library's arrays on the device, and back to NumPy."""
    if (request.param, device) == ("cupy", "cpu"):
        pytest.skip("CuPy has no host arrays")
    module = pytest.importorskip(request.param)
    if request.param == "cupy":
        return module.asarray, module.asnumpy
    if request.param == "torch":
        return lambda a: module.tensor(a, device=device), lambda a: a.cpu().numpy()
    return lambda a: module.device_put(a, module.devices(device)[0]), np.asarray


def test_the_same_kind_of_array_comes_back(library, device):
    there, back = library
    iq = iq_frames(3)
    frames = [there(frame) for frame in iq]
    with sonopipe.Pipeline(graph(), device=device) as pipeline:
        images = [pipeline.process(frame) for frame in frames]
        strided = there(iq.swapaxes(0, 1).copy()).swapaxes(0, 1)
        assert error_db(back(pipeline.process(strided)), reference(iq)) < -60
        assert np.array_equal(pipeline.peek("rf"), iq[-1])
        assert pipeline.verify(frames[0])["ok"]
        out = there(np.zeros((31, 21), np.complex64))
        if "jax" in type(out).__module__:
            with pytest.raises(sonopipe.InputError, match="read-only"):
                pipeline.process(frames[0], out=out)
        else:
            assert error_db(back(pipeline.process(frames[0], out=out)), reference(iq[0])) < -60
    for image, frame, want in zip(images, frames, iq, strict=True):
        assert (type(image), image.device) == (type(frame), frame.device)
        # The caller's arrays, and its library, have outlived the pipeline.
        assert error_db(back(2 * image), 2 * reference(want)) < -60
        assert np.array_equal(back(frame + 0), want)


def test_beamform_takes_axes_in_any_order(library, device):
    there, back = library
    iq, axes = iq_frames(2), ["sample", "transmit", "channel"]
    frames = there(iq.transpose(0, 3, 1, 2).astype(np.complex64, order="C"))
    keys = support.EXACT | {"axes": axes, "device": device}
    assert (
        error_db(back(sonopipe.beamform(frames, IQ_ACQUISITION, GRID, **keys)), reference(iq)) < -60
    )


def test_steel_pins(library):
    there, back = library
    path, acquisition = recording("ArraySteelPins.mat"), support.PINS_ACQUISITION
    rf = sonopipe.read(path, variable="data", acquisition=acquisition).data[0]
    image = sonopipe.beamform(there(rf.astype(np.float32)), acquisition, support.PINS_GRID)
    support.check_pins(back(image))


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_work_that_is_queued_on_the_callers_stream_comes_first(gpu, name):
    module, iq = pytest.importorskip(name), iq_frames()
    if name == "torch":
        on_stream = module.cuda.stream(module.cuda.Stream())
        late, ballast = module.tensor(iq, device="cuda"), module.ones(2**28, device="cuda")
    else:
        on_stream = module.cuda.Stream(non_blocking=True)
        late, ballast = module.asarray(iq), module.ones(2**28, "float32")
    with sonopipe.Pipeline(graph(), device="cuda") as pipeline:
        frame = 0 * late
        pipeline.process(late)
        with on_stream:
            for _ in range(200):
                ballast += 1
            frame += late
            image = (pipeline.process(frame) + 0).tolist()
    assert error_db(image, reference(iq)) < -60


def test_a_lazily_negated_tensor_is_not_read_with_the_wrong_sign():
    iq, acquisition = iq_frames(), support.SCAN.acquisition()
    negated = pytest.importorskip("torch").tensor(iq).conj().imag
    image = sonopipe.beamform(negated, acquisition, GRID)
    assert error_db(image.cpu().numpy(), -sonopipe.beamform(iq.imag, acquisition, GRID)) < -50
