"""Fixtures for the tests that drive the sonopipe command as a user does."""

import os
import subprocess
import zlib
from collections import defaultdict

import pytest

from tests.live.lab import Lab
from tests.support import ROOT, SONOPIPE, Runner


def pytest_addoption(parser):
    text = "run one in N of each file's tests, less those on a GPU and the heavy ones"
    parser.addoption("--one-in", type=int, default=1, metavar="N", help=text)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """A test's name decides its place in the draw, so every run takes the same share."""
    one_in = config.getoption("--one-in")
    if one_in == 1:
        return
    files = defaultdict(list)
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if parameters.get("device") != "cuda" and "gpu" not in item.fixturenames:
            files[item.path].append(item)
    kept = set()
    for tests in files.values():
        kept.update(sorted(tests, key=lambda item: zlib.crc32(item.name.encode()))[::one_in])
    kept = {item for item in kept if not item.get_closest_marker("heavy")}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


@pytest.fixture(autouse=True)
def quiet_libzmq(monkeypatch):
    before = os.environ.get("TSAN_OPTIONS", "")
    monkeypatch.setenv("TSAN_OPTIONS", f"{before} suppressions={ROOT / 'tests/tsan.supp'}")


@pytest.fixture(scope="session")
def has_gpu():
    command = [SONOPIPE, "check", ROOT / "configs/demo.json", "--device", "cuda"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0 or "no GPU" in result.stderr, result.stderr
    return result.returncode == 0


@pytest.fixture(params=["cpu", "cuda"])
def device(request, has_gpu):
    if request.param == "cuda" and not has_gpu:
        pytest.skip("no GPU")
    return request.param


@pytest.fixture
def cpu(tmp_path):
    """Runs the command in tmp_path, on the CPU."""
    with Runner(tmp_path, "cpu") as runner:
        yield runner


@pytest.fixture
def sono(tmp_path, device):
    """The same, once on the CPU and once on the GPU."""
    with Runner(tmp_path, device) as runner:
        yield runner


@pytest.fixture
def gpu(tmp_path, has_gpu):
    if not has_gpu:
        pytest.skip("no GPU")
    with Runner(tmp_path, "cuda") as runner:
        yield runner


@pytest.fixture
def lab(cpu):
    with Lab(cpu) as made:
        yield made


@pytest.fixture
def device_lab(sono):
    """The same, once on the CPU and once on the GPU."""
    with Lab(sono) as made:
        yield made
