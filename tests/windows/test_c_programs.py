"""The C tests, built for Windows."""

import subprocess

import pytest

from tests.support import ROOT
from tests.windows.wine import BUILD, WINE


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/*/test_*.c")))
def test_it_passes(name):
    result = subprocess.run([WINE, BUILD / f"bin/{name}.exe"], capture_output=True, text=True)
    assert result.returncode == 0 and "PASSED" in result.stderr, result.stdout + result.stderr
