"""A damaged file gives an error, and neither crashes nor hangs the process that reads it.

SONOPIPE_DAMAGES is the number of random damages to each kind of file, and SONOPIPE_SEED draws
others.
"""

import os
import re
import signal
import struct
import subprocess
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest

from tests.bindings.python_support import run_python
from tests.formats.support import assert_same, read, replay, samples, write_arrays
from tests.fuzz import seeds
from tests.live.lab import PATIENCE_S, wait_until
from tests.recorder import test_stored
from tests.support import stage

N_DAMAGES = int(os.environ.get("SONOPIPE_DAMAGES", "8"))
SEED = int(os.environ.get("SONOPIPE_SEED", "0"))
FRAMES = samples((8, 2, 4, 32))
SAVE = stage("out", "save", path="out.h5")


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def break_text_heap(path, result):
    """HDF5 never gets past an object of no size in a heap of texts, whose first is at byte 16. A
    text is referred to by its heap's address and an index, which HDF5 1.10 does not check."""
    data = path.read_bytes()
    heap = data.index(b"GCOL")
    if result == "stuck":
        overwrite(path, heap + 16, bytes(16))
        return
    for reference in re.finditer(re.escape(struct.pack("<Q", heap)), data):
        overwrite(path, reference.end(), b"\xff" * 4)


def saved(runner, name="in.h5"):
    np.save(runner.folder / "in.npy", FRAMES)
    stages = [replay("in.npy"), stage("out", "save", path=name)]
    runner.run(stages, "--resume")
    return stages


@pytest.mark.parametrize("result", ["stuck", "crashed"])
def test_every_command_names_a_file_that_defeats_the_library(cpu, result):
    stages = saved(cpu)
    break_text_heap(cpu.folder / "in.h5", result)
    config = cpu.config([stage("rf", "replay", path="in.h5")], "replay.json")
    for words in (
        ["info", "in.h5"],
        ["replay", "in.h5"],
        ["measure", "in.h5"],
        ["focus", "in.h5"],
        ["send", "in.h5", "ipc://nobody.sock"],
        ["verify", config],
        ["run", cpu.config(stages), "--resume"],
    ):
        (message,) = cpu(*words, status=2, timeout=PATIENCE_S).stderr.splitlines()
        assert "in.h5" in message and "damaged" in message, words
    cpu.run(stages, "--overwrite")
    assert_same(cpu.saved("in.h5")["data"], FRAMES)


def test_a_damaged_later_part_is_an_error_and_not_the_end(cpu):
    test_stored.unpack(test_stored.ARCHIVES[0], cpu.folder)
    part = sorted(cpu.folder.glob("parts.part*"))[0]
    break_text_heap(part, "stuck")
    message = cpu("info", "parts.h5", status=2).stderr
    assert part.name in message and "damaged" in message


def test_an_object_that_cannot_be_read_is_not_taken_for_absent(cpu):
    param = {"fs": 20e6, "fc": 5e6, "pitch": 3e-4, "t0": 1e-5, "TXdelay": np.zeros(4)}
    write_arrays(cpu.folder / "in.mat", "mat73", {"RF": FRAMES[0], "param": param})
    cpu("info", "in.mat")
    with h5py.File(cpu.folder / "in.mat") as file:
        header = file.userblock_size + h5py.h5o.get_info(file["param/t0"].id).addr
    overwrite(cpu.folder / "in.mat", header, b"\xee")
    assert re.search("t0.*damaged", cpu("info", "in.mat", status=2).stderr)


def test_damaged_tables_are_refused(cpu):
    times_s = {"transmit_s": np.full((2, 5, 3), 1e-6), "receive_s": np.full((4, 5, 3), 1e-6)}
    with h5py.File(cpu.folder / "tables.h5", "w") as file:
        for name, values in times_s.items():
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = "double"
    stages = [seeds.simulate(scatterers=[seeds.POINT])]
    stages += seeds.imaging(grid=seeds.GRID, tables=["tables.h5"])
    cpu.run(stages)
    break_text_heap(cpu.folder / "tables.h5", "stuck")
    assert re.search("tables.h5.*damaged", cpu.run(stages, status=2).stderr)


def write_chunked(path, dtype="<i2", frames=FRAMES, **storage):
    storage = {"chunks": (1, *frames.shape[1:])} | storage
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("rf", data=frames.astype(dtype), **storage)
        return dataset.id.get_chunk_info(5 % dataset.id.get_num_chunks())


@pytest.mark.parametrize("dtype", ["<i2", ">i2"])
@pytest.mark.parametrize(
    ("damaged", "storage"),
    [
        ("index", {}),
        ("index", {"compression": "gzip"}),
        ("chunk", {"compression": "gzip", "shuffle": True}),
        ("chunk", {"fletcher32": True}),
    ],
)
def test_the_frames_before_damage_are_kept_and_none_is_made_up(cpu, dtype, damaged, storage):
    path = cpu.folder / "in.h5"
    chunk = write_chunked(path, dtype, frames := FRAMES // 256, **storage)
    if damaged == "chunk":
        overwrite(path, chunk.byte_offset + chunk.size // 2, b"\x55" * 4)
    else:
        # In the index, a chunk's address follows its five coordinates.
        key = path.read_bytes().index(struct.pack("<6Q", 5, 0, 0, 0, 0, chunk.byte_offset))
        overwrite(path, key, struct.pack("<Q", 6))
    result = cpu.run([replay("in.h5", variable="rf", batch_frames=1), SAVE], status=1)
    assert re.search("in.h5.*damaged", result.stderr)
    assert_same(cpu.saved("out.h5")["data"], frames[:5])


def test_chunks_of_any_shape_are_read_rightly(cpu):
    generator = np.random.default_rng(SEED)
    for _ in range(12):
        frames = samples((*generator.integers(1, 6, 3), generator.choice([7, 9000])))
        chunks = tuple(
            int(generator.choice([1, n, generator.integers(n) + 1])) for n in frames.shape
        )
        chunks = (*chunks[:3], max(chunks[3], frames.shape[3] // 8))
        write_chunked(cpu.folder / "in.h5", frames=frames, chunks=chunks)
        order = generator.permutation(3)
        axes = [*np.array(["frame", "transmit", "channel"])[order], "sample"]
        source = replay("in.h5", variable="rf", axes=axes, batch_frames=2)
        assert_same(read(cpu, source), frames.transpose(*np.argsort(order), 3))


def chunked(folder):
    storages = [{}, {"compression": "gzip"}, {"scaleoffset": 0}]
    storages += [dict(hdf5plugin.Blosc(cname=name)) for name in ("lz4", "zstd")]
    for i, storage in enumerate(storages):
        write_chunked(folder / f"{i}.h5", frames=FRAMES // 4096, chunks=(2, 2, 4, 32), **storage)


def mat5(folder):
    seeds.verasonics(folder, "mat5")


KINDS = [seeds.stored, seeds.job, seeds.uff, seeds.zea, seeds.mfmc, seeds.picmus, seeds.brain]
KINDS += [seeds.must, seeds.verasonics, chunked, mat5]


def damage_at_random(data, generator):
    """Most of a small file is padding, so damage begins near a byte that is not zero."""
    damaged = np.frombuffer(data, np.uint8).copy()
    for at in generator.choice(np.flatnonzero(damaged), generator.integers(1, 9)):
        run = damaged[at + generator.integers(4) :][: generator.choice([1, 1, 2, 8, 64])]
        run[:] = [0, 255, generator.integers(256, size=run.size)][generator.integers(3)]
    return damaged.tobytes()


@pytest.mark.timeout(0 if "SONOPIPE_DAMAGES" in os.environ else 300)
@pytest.mark.parametrize("write", KINDS, ids=lambda write: write.__name__)
def test_random_damage_gives_frames_or_an_error(cpu, write):
    write(cpu.folder)
    paths = sorted(cpu.folder.iterdir())
    generator = np.random.default_rng([SEED, KINDS.index(write)])
    n_refused = 0
    # Damage to a name that nothing reads, or to a sample, cannot be noticed.
    for i in range(100 * N_DAMAGES):
        if i >= N_DAMAGES and n_refused:
            break
        path = paths[generator.integers(len(paths))]
        whole = path.read_bytes()
        path.write_bytes(damage_at_random(whole, generator))
        first = re.sub(r"\.(part|from).*\.", ".", path.name)
        source = (
            replay(first, variable="rf") if write is chunked else stage("rf", "replay", path=first)
        )
        words = ["info", first] if i % 4 == 3 else ["run", cpu.config([source])]
        result = subprocess.run(
            cpu.line(*words), cwd=cpu.folder, capture_output=True, timeout=PATIENCE_S, check=False
        )
        assert result.returncode in (0, 1, 2) and b"Sanitizer" not in result.stderr, (i, result)
        assert b"HDF5-DIAG" not in result.stderr and b"was killed" not in result.stderr, (i, result)
        assert result.returncode == 0 or result.stderr.startswith((b"sonopipe: ", b"warning: "))
        n_refused += result.returncode != 0
        path.write_bytes(whole)
    assert n_refused > 0


# An HDF5 filter that takes a second of CPU time to repeat a chunk's one value over 16 MiB.
SLOW_FILTER = """
#include <H5PLextern.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { FILTER_ID = 300, CHUNK_BYTES = 16 << 20 };

static size_t expand(unsigned flags, size_t n_options, const unsigned options[], size_t bytes,
                     size_t *room, void **data)
{
    (void)flags, (void)n_options, (void)options;
    char *values = malloc(CHUNK_BYTES);
    if (!values)
        return 0;
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC;)
        for (size_t at = 0; at + bytes <= CHUNK_BYTES; at += bytes)
            memcpy(values + at, *data, bytes);
    free(*data);
    *data = values;
    return *room = CHUNK_BYTES;
}

H5PL_type_t H5PLget_plugin_type(void) { return H5PL_TYPE_FILTER; }

const void *H5PLget_plugin_info(void)
{
    static const H5Z_class2_t filter = {.version = H5Z_CLASS_T_VERS,
                                        .id = FILTER_ID,
                                        .decoder_present = 1,
                                        .name = "slow",
                                        .filter = expand};
    return &filter;
}
"""


def test_a_large_chunk_of_wide_values_may_take_a_slow_filter_long(cpu, monkeypatch):
    """The filter gives 17 MB a second, much as bzip2 does."""
    filter_id, shape = 300, (1, 2, 4, 1 << 17)
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "hdf5"], text=True)
    build = ["cc", "-shared", "-fPIC", "-o", cpu.folder / "libslow.so", "-xc", "-", *flags.split()]
    subprocess.run(build, input=SLOW_FILTER, text=True, check=True)
    monkeypatch.setenv("HDF5_PLUGIN_PATH", str(cpu.folder))
    with h5py.File(cpu.folder / "in.h5", "w") as file:
        keys = {"chunks": shape, "compression": filter_id, "allow_unknown_filter": True}
        dataset = file.create_dataset("rf", shape, "complex128", **keys)
        dataset.id.write_direct_chunk((0, 0, 0, 0), np.complex128(1 + 2j).tobytes())
    frames = read(cpu, replay("in.h5", variable="rf", iq=True))
    assert frames.shape == shape and (frames == 1 + 2j).all()


def hdf5_children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def playing(runner, **options):
    """A slow replay whose every frame passes through the child, and that child's id."""
    write_chunked(runner.folder / "in.h5", ">i2")
    source = replay("in.h5", variable="rf", loop=True, rate_hz=100)
    process = runner.spawn("run", runner.config([source, SAVE]), **options)
    wait_until((runner.folder / "out.h5").exists)
    (child,) = hdf5_children(process.pid)
    return process, child


def test_a_child_that_waits_is_not_stuck_and_outlasts_ctrl_c(cpu):
    process, child = playing(cpu, start_new_session=True)
    os.kill(child, signal.SIGSTOP)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1.2)
    os.killpg(process.pid, signal.SIGINT)
    os.kill(child, signal.SIGCONT)
    assert process.wait(PATIENCE_S) == 0, process.stderr.read()
    assert not Path(f"/proc/{child}").exists()


def test_a_child_that_is_killed_is_not_blamed_on_the_file(cpu):
    process, child = playing(cpu)
    os.kill(child, signal.SIGKILL)
    assert process.wait(PATIENCE_S) == 1
    message = process.stderr.read()
    assert "was killed" in message and "damaged" not in message


@pytest.mark.unsanitized
@pytest.mark.parametrize("sigchld", ["lambda *_: print('SIGCHLD')", "signal.SIG_IGN"])
def test_a_python_host_goes_on_and_is_left_as_it_was(cpu, sigchld):
    for name in ("stuck", "crashed", "whole"):
        saved(cpu, f"{name}.h5")
        if name != "whole":
            break_text_heap(cpu.folder / f"{name}.h5", name)
    code = f"""
import os, signal, sonopipe
from concurrent.futures import ThreadPoolExecutor

def attempt(name):
    try:
        return len(sonopipe.read(name + ".h5").data)
    except sonopipe.InputError as error:
        return "damaged" in str(error)

signal.signal(signal.SIGCHLD, {sigchld})
os.close(0)
attempt("whole")
before = os.listdir("/proc/self/fd")
with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(attempt, ["stuck", "whole", "crashed", "whole"])))
print(os.listdir("/proc/self/fd") == before)
with sonopipe.Pipeline({{"stages": [{{"type": "replay", "path": "whole.h5"}}]}}, device="cpu"):
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        print("no child")
print(open(f"/proc/self/task/{{os.getpid()}}/children").read(), end="")
"""
    assert run_python(code, cpu.folder).splitlines() == ["[True, 8, True, 8]", "True", "no child"]
