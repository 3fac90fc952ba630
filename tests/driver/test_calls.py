"""What a program's calls of `process` ask of the driver. Its kernels do nothing here, but its
copies are real, and its GPU memory can be read from the host."""

import ctypes as c
import os
import subprocess
import sys

import numpy as np
import pytest

import sonopipe
from sonopipe._library import Array, Failure, library
from tests.bindings.python_support import IQ_ACQUISITION, PATIENCE_S, graph, iq_frames
from tests.bindings.test_python_uploads import LAYOUTS, random_rf, tenfold
from tests.driver.stand_in import watch
from tests.support import ROOT, SONOPIPE, stage

pytestmark = pytest.mark.unsanitized
FRAME_BYTES, IMAGE_BYTES = iq_frames().nbytes, 31 * 21 * 8
COMPLEX64 = 6


class Python:
    """Runs one of this file's functions in a new process, in place of the command."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, call, *_, status, env):
        code = f"from tests.driver.test_calls import *; {call}"
        env = env | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "bindings/python")])}
        env["SONOPIPE"] = str(SONOPIPE)  # It may have been relative to another folder.
        words = [sys.executable, "-W", "error", "-c", code]
        subprocess.run(words, cwd=self.folder, env=env, check=True, timeout=PATIENCE_S)


def on_gpu(*shape):
    array, failure = Array(None, COMPLEX64, len(shape), shape, on_device=True), Failure()
    failure.check(library().sono_array_allocate(c.byref(array), c.byref(failure)))
    return array


def process_on_gpu(n_skipped_bytes, **keys):
    iq, frames, out = iq_frames(70), on_gpu(71, 3, 16, 256), on_gpu(70, 31, 21)
    given = Array.from_buffer_copy(frames)
    given.data, given.shape[0] = frames.data + n_skipped_bytes, 70
    c.memmove(given.data, iq.ctypes.data, iq.nbytes)
    source = stage("rf", "push", acquisition=IQ_ACQUISITION, **keys)
    with sonopipe.Pipeline(graph(source), device="cuda") as pipeline:
        pipeline._call(library().sono_pipeline_process, out, given)
        c.memset(given.data, 0, iq.nbytes)
        assert np.array_equal(pipeline.peek("rf"), iq[-1])
    for array in (frames, out):
        library().sono_array_free(c.byref(array))


def count_copies(calls, least_bytes):
    sizes = {int(size): n for (size,), n in calls.count("copy").items()}
    return {size: n for size, n in sizes.items() if size >= least_bytes and size % least_bytes == 0}


@pytest.mark.parametrize("keys", ["", "batch_frames=8"])
def test_of_gpu_arrays_only_the_last_frame_is_copied(tmp_path, keys):
    calls = watch(Python(tmp_path), f"process_on_gpu(0, {keys})")
    assert count_copies(calls, FRAME_BYTES) == {FRAME_BYTES: 2}  # to keep it, and for the peek
    assert count_copies(calls, IMAGE_BYTES) == {IMAGE_BYTES: 1}
    assert {row[0] for row in calls.rows if row[1] == "launch"} == {"0"}  # the caller's thread


def test_a_gpu_array_that_is_not_aligned_is_copied(tmp_path):
    calls = watch(Python(tmp_path), "process_on_gpu(8)")
    assert 70 * FRAME_BYTES in count_copies(calls, FRAME_BYTES)


def upload(shape, dtype, n_threads):
    rf = random_rf(shape, dtype)
    with tenfold(shape, "cuda", n_threads=n_threads) as pipeline:
        for name, arrange in LAYOUTS.items():
            rf += 1
            pipeline.process(arrange(rf))
            assert np.array_equal(pipeline.peek("rf"), rf[-1]), name


def upload_all():
    upload((70, 3, 5, 101), "float32", 3)
    upload((5, 7, 33, 1003), "float32", 1)
    upload((1, 37, 64, 2003), "int16", 5)
    rf = random_rf((6, 7, 33, 1003), "float32")
    rf[2, 6, 31, 1002] = np.inf
    with (
        tenfold(rf.shape, "cuda") as pipeline,
        pytest.raises(sonopipe.InputError, match="frame 2: transmit 6, channel 31, sample 1002"),
    ):
        pipeline.process(rf)


def test_host_arrays_arrive_whole_and_checked(tmp_path):
    assert watch(Python(tmp_path), "upload_all()").launches()
