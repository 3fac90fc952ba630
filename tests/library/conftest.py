"""An installed sonopipe, for programs that are built outside the tree."""

import os
import subprocess

import pytest

from tests.support import SONOPIPE


class Installed:
    def __init__(self, prefix):
        self.prefix = prefix
        self.examples = prefix / "share/sonopipe/examples"
        (pc_file,) = prefix.rglob("sonopipe.pc")
        self.env = os.environ | {
            "PKG_CONFIG_PATH": str(pc_file.parent),
            "CMAKE_PREFIX_PATH": str(prefix),
        }

    def shell(self, line, folder, **options):
        result = subprocess.run(
            line, shell=True, cwd=folder, env=self.env, capture_output=True, check=False, **options
        )
        assert result.returncode == 0, result.stdout.decode() + result.stderr.decode()
        return result.stdout.decode()


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    words = ["cmake", "--install", SONOPIPE.parent, "--prefix", folder / "first"]
    subprocess.run(words, check=True, capture_output=True)
    return Installed((folder / "first").rename(folder / "moved"))
