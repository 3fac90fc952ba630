"""The package as a guest in a process: threads, signals, forks, exits, memory and neighbours."""

import ctypes
import gc
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

import sonopipe
from sonopipe import _arrays, _library
from tests.bindings.python_support import graph, iq_frames, reference, replay, run_python
from tests.physics import error_db
from tests.support import ROOT, stage

pytestmark = pytest.mark.unsanitized
PREAMBLE = "import os, sonopipe; from tests.bindings.python_support import *\n"


def test_the_structs_and_numbers_are_the_headers(tmp_path):
    structs = {"sono_array": _library.Array, "sono_frame": _library.Lent}
    structs |= {"sono_options": _library.Options, "sono_error": _library.Failure}
    facts = {"SONO_END": _library.END, "SONO_NOT_YET": _library.NOT_YET}
    facts |= {"SONO_MAX_AXES": _library.MAX_AXES, "SONO_C128": _arrays.CODES["complex128"]}
    facts |= dict(zip(["SONO_CI16", "SONO_CI32"], _arrays.PAIRS, strict=True))
    for name, struct in structs.items():
        facts[f"sizeof({name})"] = ctypes.sizeof(struct)
        for field, _ in struct._fields_:
            facts[f"offsetof({name}, {field})"] = getattr(struct, field).offset
    text = "".join(f'_Static_assert({fact} == {n}, "{fact}");\n' for fact, n in facts.items())
    words = ["cc", "-fsyntax-only", "-include", ROOT / "include/sonopipe.h", "-xc", "-"]
    subprocess.run(words, input=text, text=True, check=True)


def test_every_call_after_close_is_an_error():
    pipeline, iq = sonopipe.Pipeline(graph()), iq_frames()
    pipeline.close()
    pipeline.close()
    calls = {"process": [iq], "verify": [iq], "peek": ["iq"], "get": ["das.window"], "set": [{}]}
    for name, arguments in (calls | {"describe": [], "report": [], "pull": []}).items():
        with pytest.raises(sonopipe.InputError, match="the pipeline is closed"):
            getattr(pipeline, name)(*arguments)


def test_threads_share_a_pipeline_while_one_closes_it(device):
    iq, pipeline = iq_frames(4), sonopipe.Pipeline(graph(), device=device)
    want, under_way = reference(iq), threading.Semaphore(0)

    def work(n):
        with pytest.raises(sonopipe.InputError, match="is closed"):
            while True:
                assert error_db(pipeline.process(iq[n]), want[n]) < -60
                peeked = pipeline.peek("rf")
                assert any(np.array_equal(peeked, frame) for frame in iq)
                assert pipeline.describe()["shape"] == [31, 21]
                under_way.release()

    with ThreadPoolExecutor(4) as pool, pipeline:
        jobs = [pool.submit(work, n) for n in range(4)]
        assert all(under_way.acquire(timeout=60) for _ in range(100))
    for job in jobs:
        job.result()


def test_pipelines_in_threads_are_independent(tmp_path):
    iq = iq_frames(4)
    source = replay(tmp_path, iq)

    def work(n):
        with sonopipe.Pipeline(
            graph(source, stage("file", "save", path=tmp_path / f"{n}.h5"))
        ) as p:
            assert len(list(p)) == 4
        return sonopipe.read(tmp_path / f"{n}.h5").data

    with ThreadPoolExecutor(4) as pool:
        for images in pool.map(work, range(12)):
            assert error_db(images, reference(iq)) < -60


def test_python_runs_while_a_call_is_in_the_library(tmp_path):
    """The call reads its config from a pipe, which only another Python thread can fill."""
    os.mkfifo(tmp_path / "graph.json")
    code = """
import json, threading, pathlib
threading.Thread(target=pathlib.Path("graph.json").write_text, args=[json.dumps(graph())]).start()
print(sonopipe.Pipeline("graph.json").get("das.precision"))
"""
    assert run_python(PREAMBLE + code, tmp_path) == "float32\n"


def test_a_signal_handler_cannot_close_it_under_a_call(tmp_path):
    code = """
import signal
def handle(*_):
    if pipeline._guard.is_busy:
        signal.setitimer(signal.ITIMER_REAL, 0)
        pipeline.close()
pipeline = sonopipe.Pipeline(graph())
signal.signal(signal.SIGALRM, handle)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    while True:
        pipeline.process(iq_frames())
except sonopipe.Error as error:
    print(error, pipeline.process(iq_frames()).shape)
"""
    text = run_python(PREAMBLE + code, tmp_path)
    assert "in the middle of a call" in text and "(31, 21)" in text


def test_a_forked_child_is_refused_and_harms_nothing(tmp_path):
    code = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
pipeline = sonopipe.Pipeline(graph(), device="cpu")
pipeline.process(iq_frames())
if os.fork():
    print(os.wait()[1], pipeline.process(iq_frames()).shape)
else:
    try:
        pipeline.process(iq_frames())
    except sonopipe.Error as error:
        print(error)
"""
    child, parent = run_python(PREAMBLE + code, tmp_path).splitlines()
    assert "did not survive the fork" in child and parent == "0 (31, 21)"


def test_an_exit_with_pipelines_open_closes_their_files(tmp_path):
    code = """
import contextlib, pathlib, threading
idle = sonopipe.Pipeline(graph(None, stage("file", "save", path="out.h5")))
idle.process(iq_frames(3))
busy = sonopipe.Pipeline(graph(replay(pathlib.Path(), iq_frames(2), loop=True)))
busy.pull()
def spin():
    with contextlib.suppress(sonopipe.InputError):
        for _ in busy:
            pass
threading.Thread(target=spin, daemon=True).start()
"""
    run_python(PREAMBLE + code, tmp_path)
    with h5py.File(tmp_path / "out.h5") as file:
        assert error_db(file["data"], reference(iq_frames(3))) < -60


@pytest.mark.parametrize("first", ["import h5py, zmq", "pass"])
def test_it_lives_beside_h5py_and_pyzmq_in_either_order(tmp_path, first):
    code = f"""
{first}
import ctypes, os
ctypes.CDLL(os.environ["SONOPIPE_LIBRARY"])
{PREAMBLE}
sinks = stage("file", "save", path="out.h5"), stage("view", "tap", endpoint="ipc://view")
import h5py
with h5py.File("mine.h5", "w") as mine, sonopipe.Pipeline(graph(None, *sinks)) as pipeline:
    with sonopipe.subscribe("ipc://view", timeout_s=0.01) as view:
        while "seen" not in mine:
            pipeline.process(iq_frames())
            try:
                mine["seen"] = next(view).data
            except TimeoutError:
                pass
"""
    run_python(code, tmp_path)
    with h5py.File(tmp_path / "mine.h5") as mine, h5py.File(tmp_path / "out.h5") as theirs:
        for image in mine["seen"], theirs["data"][-1]:
            assert error_db(image, reference(iq_frames())) < -60


def test_python_itself_copies_no_input():
    iq = np.asfortranarray(iq_frames(20))
    with sonopipe.Pipeline(graph()) as pipeline:
        tracemalloc.start()
        images = pipeline.process(iq)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert images.nbytes <= peak < images.nbytes + iq[0].nbytes


class Heap(ctypes.Structure):
    """glibc's mallinfo2"""

    _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped f g used i j".split()]  # noqa: SIM905


def holdings():
    gc.collect()
    mallinfo2 = ctypes.CFUNCTYPE(Heap)(("mallinfo2", ctypes.CDLL(None)))
    counts = [len(list(Path("/proc/self", name).iterdir())) for name in ("fd", "task")]
    return np.array([mallinfo2().used + mallinfo2().mapped, sys.getallocatedblocks(), *counts])


def growth_over_a_thousand_cycles():
    iq = iq_frames(2)
    pushed, pulled = graph(), graph(replay(Path(), iq, batch_frames=1))

    def cycle(n):
        pipeline = sonopipe.Pipeline(pulled if n % 2 else pushed, device="cpu", n_threads=2)
        pipeline.pull() if n % 2 else pipeline.process(iq[0])
        pipeline.peek("das")
        pipeline.set("das.f_number", 1)
        pipeline.report()
        if n % 4 < 2:  # the others are left to the garbage collector
            pipeline.close()

    for n in range(100):
        cycle(n)
    before = holdings()
    for n in range(1000):
        cycle(n)
    return holdings() - before


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer has its own heap")
def test_a_thousand_cycles_leak_nothing(tmp_path, monkeypatch):
    # What malloc keeps for each thread counts as used, and takes thousands of cycles to settle.
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0")
    code = "from tests.bindings.test_python_process import *\n"
    code += "print(*growth_over_a_thousand_cycles())"
    heap_bytes, n_objects, n_files, n_threads = map(int, run_python(code, tmp_path).split())
    # The least that malloc can lose is 32 bytes.
    assert heap_bytes < 8 * 1000 and n_objects < 250 and n_files <= 0 and n_threads <= 0


def test_a_missing_library_says_what_to_do(tmp_path):
    code = """
os.environ["SONOPIPE_LIBRARY"] = "/absent/libsonopipe.so"
try:
    sonopipe.version()
except ImportError as error:
    print(error)
"""
    assert "/absent/libsonopipe.so" in run_python(PREAMBLE + code, tmp_path)


def test_a_host_with_a_decimal_comma(tmp_path, monkeypatch):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "comma"], check=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    code = """
import locale
locale.setlocale(locale.LC_NUMERIC, "comma")
assert locale.localeconv()["decimal_point"] == ","
iq, config = iq_frames(), graph()
config["stages"] += [{"type": "log_compress"}, {"type": "tap", "endpoint": "ipc://tap"}]
view = sonopipe.subscribe("ipc://" + os.path.abspath("tap"), timeout_s=0.05)
with view, sonopipe.Pipeline(config, output="sum") as pipeline:
    while True:
        image = pipeline.process(iq)
        try:
            print(next(view).level / abs(reference(iq)).max(), abs(image - reference(iq)).max())
            break
        except TimeoutError:
            pass
"""
    level, error = map(float, run_python(PREAMBLE + code, tmp_path).split())
    assert level == pytest.approx(1, abs=0.01)
    assert error < 0.01 * abs(reference(iq_frames())).max()
