"""Frames from Octave to a running pipeline."""

import fcntl
import shlex
import struct

import numpy as np
from numpy.testing import assert_array_equal

from tests.bindings.octave import Octave, needs_octave
from tests.live.lab import acquire, noise, ring_file, save, tallies
from tests.live.test_like import like, replayed, two_buffers

pytestmark = needs_octave


def is_ready(ring):
    """A ring that takes frames has a lock on its byte 1."""
    layout = "hhqqi4x"  # struct flock
    with ring.open("rb") as file:
        found = fcntl.fcntl(file, fcntl.F_OFD_GETLK, struct.pack(layout, fcntl.F_WRLCK, 0, 1, 1, 0))
    return struct.unpack(layout, found)[0] != fcntl.F_UNLCK


def start(lab, stages, *words):
    run, ring = lab.run(stages, *words), ring_file(stages[0]["endpoint"])
    run.wait_until(lambda: ring.exists() and is_ready(ring))
    return run


def test_the_verasonics_example_equals_a_replay(lab, monkeypatch):
    buffer, endpoint = two_buffers(lab, "BS100BW")["RcvData"][1], lab.endpoint("shm")
    monkeypatch.setenv("SONOPIPE_ENDPOINT", endpoint)
    run = start(lab, [like(endpoint, buffer=1), save()], "--frames", 5)
    Octave(lab.folder)("for i = 1:5, feed_sonopipe(RcvData(:, :, i)); end", RcvData=buffer)
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["data"], replayed(lab), strict=True)


def test_time_tags_become_timestamps_across_a_wrap_and_clear_all(lab, monkeypatch):
    buffer, endpoint = two_buffers(lab, "BS100BW")["RcvData"][1].copy(), lab.endpoint("shm")
    counts = np.array([2**32 - 40_000, 2**32 - 1, 2**32 + 39_999, 80_000, 0x18000])
    buffer[0, 0, :5], buffer[1, 0, :5] = counts.astype("int16"), (counts >> 16).astype("int16")
    monkeypatch.setenv("SONOPIPE_ENDPOINT", endpoint)
    run = start(lab, [like(endpoint, buffer=1), save()], "--frames", 5)
    script = """
        for i = 1:3, feed_sonopipe_tagged(RcvData(:, :, i)); end
        save('kept.mat', 'RcvData', 'out');
        clear all
        load('kept.mat');
        for i = 4:5, feed_sonopipe_tagged(RcvData(:, :, i)); end
    """
    Octave(lab.folder)(script, RcvData=buffer)
    run.finish()
    np.testing.assert_allclose(lab.saved("out.h5")["timestamp_s"], counts / 40e3, rtol=1e-14)


def test_a_scanner_never_waits(lab):
    """The run is stopped, so any wait would be for ever."""
    frames, endpoint = noise(40), lab.endpoint("shm")
    run = start(lab, [acquire(endpoint, frames, n_slots=8), save()])
    script = """
        nobody = sonopipe.Producer([endpoint '-absent']);
        assert(~nobody.send(frames(:, :, :, 1)));
        nobody.finish();
        scanner = sonopipe.Producer(endpoint);
        refused(@() scanner.send(frames), 'takes frames of 8192 bytes');
        refused(@() scanner.send({}), 'got cell');
        refused(@() sonopipe.Producer('ipc://scanner'), 'need shm://NAME');
        kill(pid, SIG().STOP);
        for i = 1:40
            out.sent(i) = scanner.send(frames(:, :, :, i), i / 8);
        end
        scanner.finish();
        kill(pid, SIG().CONT);
    """
    out = Octave(lab.folder)(script, frames=frames.T, endpoint=endpoint, pid=run.process.pid)
    assert_array_equal(out["sent"][0], np.arange(40) < 8)
    assert tallies(run.finish()["rf"]) == {"skipped": 32, "refused_producers": 1}
    assert_array_equal(lab.saved("out.h5")["data"], frames[:8])
    assert_array_equal(lab.saved("out.h5")["timestamp_s"], np.arange(1, 9) / 8)


def test_a_scanner_finds_each_run_that_starts(lab):
    frames, endpoint = (
        (noise(1) + 1j * noise(1)[..., ::-1]).astype("complex64"),
        lab.endpoint("shm"),
    )
    source = acquire(endpoint, frames)
    source["acquisition"]["demodulation_frequency_hz"] = 5e6
    lab.runner.config([source, save()])
    script = """
        scanner = sonopipe.Producer(endpoint);
        for i = 1:2
            assert(~scanner.send(frame));
            pid = system(['exec env -u LD_PRELOAD ' command], false, 'async');
            while waitpid(pid, WNOHANG) == 0
                scanner.send(frame);
                pause(0.01);
            end
            rename('out.h5', sprintf('%d.h5', i));
        end
    """
    command = shlex.join(lab.runner.line("run", "graph.json", "--frames", 2))
    Octave(lab.folder)(script, frame=frames[0].T, endpoint=endpoint, command=command)
    for name in ("1.h5", "2.h5"):
        assert_array_equal(lab.saved(name)["data"], frames[[0, 0]])
