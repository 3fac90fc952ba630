"""A Windows producer into both systems' pipelines, the tap, and the viewer."""

import itertools
import signal
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.live.lab import PATIENCE_S, acquire, noise, receive, save, tallies, wait_until
from tests.support import ROOT, stage
from tests.viewer.scene import Viewer, endless, to_decibels
from tests.viewer.test_safety import status_of
from tests.windows.wine import COMPILER, windows_path

# A Windows pipeline has both kinds of endpoint, and a Linux one is reached over TCP.
everywhere = pytest.mark.parametrize(
    ("system", "kind"), [("windows_lab", "shm"), ("windows_lab", "tcp"), ("lab", "tcp")]
)


@everywhere
def test_frames_and_their_times_arrive(request, windows_lab, system, kind):
    lab, frames, endpoint = request.getfixturevalue(system), noise(30), windows_lab.endpoint(kind)
    run = lab.run([acquire(endpoint, frames), save()])
    producer = windows_lab.producer(endpoint, frames)
    assert producer.opened == "ok", producer.error
    for i in range(len(frames)):
        producer.send(i, timestamp_s=i / 40e3)
    producer.end()
    assert tallies(run.finish()["rf"]) == {}
    assert_array_equal(lab.saved("out.h5")["data"], frames)
    assert_array_equal(lab.saved("out.h5")["timestamp_s"], np.arange(len(frames)) / 40e3)


@pytest.mark.parametrize("kind", ["shm", "tcp"])
def test_each_side_outlives_a_kill_of_the_other(windows_lab, kind):
    lab, frames, endpoint = windows_lab, noise(6), windows_lab.endpoint(kind)
    killed = lab.run([acquire(endpoint, frames), save("killed")])
    orphan = lab.producer(endpoint, frames)
    orphan.send(0)
    killed.wait_for_frames(1, "killed.h5")
    killed.process.kill()
    sequence = 1
    while (status := orphan.offer(sequence, index=0)) == "ok":
        sequence += 1
    assert status == "closed"

    run = lab.run([acquire(endpoint, frames), save()])
    first = lab.producer(endpoint, frames)
    first.send(0, 1, 2)
    run.wait_for_frames(3)
    first.kill()
    second = lab.producer(endpoint, frames)
    second.send(3, 4, 5)
    second.end()
    run.finish()
    assert_array_equal(lab.saved("out.h5")["data"], frames)


def test_a_second_producer_is_cut_off_and_the_run_goes_on(windows_lab):
    lab, frames, endpoint = windows_lab, noise(2), windows_lab.endpoint("tcp")
    run = lab.run([acquire(endpoint, frames), save()])
    first = lab.producer(endpoint, frames)
    first.send(0)
    run.wait_for_frames(1)
    second, sequence = lab.producer(endpoint, frames), itertools.count(10)
    wait_until(lambda: second.offer(next(sequence), index=0) == "closed")
    first.send(1)
    first.end()
    run.finish()
    assert_array_equal(lab.saved("out.h5")["data"], frames)


def test_a_peer_that_is_not_known_to_be_its_user_is_kept_from_a_tap(windows_lab):
    """Wine knows no owner for a Linux process's socket."""
    lab, endpoints = windows_lab, [windows_lab.endpoint("tcp") for _ in range(2)]
    taps = [
        stage("closed", "tap", input="db", endpoint=endpoints[0]),
        stage("open", "tap", input="db", endpoint=endpoints[1], allow_users="*"),
    ]
    run = lab.run([*to_decibels(endless()), *taps])
    refused, admitted = map(lab.subscriber, endpoints)
    run.wait_for_text("whose user Windows does not reveal")
    for _ in range(3):
        assert receive(admitted)[2].max() == 0
    assert not refused.poll(0)


def test_ipc_is_refused_with_what_to_use(windows):
    stderr = windows.run([acquire("ipc://scanner", noise(1)), save()], status=2).stderr
    assert "need tcp://ADDRESS:PORT" in stderr and "shm://" in stderr


class WindowsViewer(Viewer):
    def stop(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(PATIENCE_S) == 0, self.stderr


def test_the_viewer_serves_its_page_and_frames_to_whoever_has_the_token(windows_lab):
    viewer = WindowsViewer.of(windows_lab, to_decibels(endless()))
    assert status_of(viewer) == 200 and status_of(viewer, "/") == 403
    assert viewer.socket().next_frame("db")["sequence"] >= 0


@pytest.fixture(scope="session")
def mex_file(once, unpacked):
    """Built as sonopipe.build does it."""

    def build(to):
        to.mkdir()
        for dll in unpacked.glob("bin/*.dll"):
            (to / dll.name).symlink_to(dll)
        headers = subprocess.check_output(["mkoctfile", "-p", "OCTINCLUDEDIR"], text=True).strip()
        words = [COMPILER, "-shared", "-std=gnu11", "-Werror=implicit"]
        words += ["-DSONO_MEX_TCP=1", "-D__USE_MINGW_ANSI_STDIO=1", f"-I{headers}"]
        words += [*unpacked.glob("mex/src/*.c"), ROOT / "tests/windows/support/matlab.c"]
        words += [unpacked / f"lib/libsonopipe_{name}.dll.a" for name in ("core", "producer")]
        subprocess.run([*words, "-Wl,--export-all-symbols", "-o", to / "mex.dll"], check=True)

    return once("mex", build) / "mex.dll"


@everywhere
def test_the_mex_file_feeds_a_run_before_and_after_it_is_cleared(
    request, windows_lab, python, mex_file, system, kind
):
    lab, frames, endpoint = request.getfixturevalue(system), noise(6), windows_lab.endpoint(kind)
    run = lab.run([acquire(endpoint, frames), save()])
    code = """
import _ctypes, ctypes, os, sys, time
library, endpoint, path = sys.argv[1:]
data = open(path, "rb").read()
n = len(data) // 6
for first in 0, 3:
    mex = ctypes.CDLL(library)
    mex.matlab_open(endpoint.encode())
    for i in range(first, first + 3):
        while not mex.matlab_send(data[i * n :], n // 2, ctypes.c_double(i)):
            time.sleep(0.01)
    if first:
        mex.matlab_finish()
    while not os.path.exists("arrived"):  # Clearing drops the frames that are still queued.
        time.sleep(0.01)
    mex.matlab_clear()
    _ctypes.FreeLibrary(mex._handle)
"""
    script = python.spawn(code, windows_path(mex_file), endpoint, lab.raw(frames)[0])
    run.wait_for_frames(3)
    (lab.folder / "arrived").touch()
    python.finish(script)
    run.finish()
    assert_array_equal(lab.saved("out.h5")["data"], frames)
    assert_array_equal(lab.saved("out.h5")["timestamp_s"], np.arange(6))
