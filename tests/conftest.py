"""Fixtures for the tests that drive the sonopipe command as a user does."""

import os
import subprocess

import pytest

from tests.live.lab import Lab
from tests.support import ROOT, SONOPIPE, Runner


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
