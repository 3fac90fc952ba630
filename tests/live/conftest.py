"""Fixtures for the tests of live streams."""

import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(params=["tcp", "ipc", "shm"])
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def slow_disk(tmp_path_factory):
    """The environment of a process whose disk is that of slow_disk.c."""
    library = tmp_path_factory.mktemp("shim") / "slow_disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, HERE / "slow_disk.c"], check=True)
    asan = f"{os.environ.get('ASAN_OPTIONS', '')} verify_asan_link_order=0"
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": asan}


@pytest.fixture(scope="session")
def gate(tmp_path_factory):
    """The plugin of plugin_gate.c."""
    library = tmp_path_factory.mktemp("plugin") / "gate.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, HERE / "plugin_gate.c"], check=True)
    return library
