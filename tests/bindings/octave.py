"""Running scripts in Octave, with the package on its path and arrays passed in MAT files."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
import scipy.io

from tests.support import ROOT, SONOPIPE

BUILD = SONOPIPE.parent
PACKAGE = BUILD / "mex"
HELPERS = ROOT / "tests/bindings/mex"

needs_octave = pytest.mark.skipif(not shutil.which("mkoctfile"), reason="Octave is not installed")


def environment():
    """Octave is not instrumented, so a sanitized library needs its runtime loaded first."""
    libraries = subprocess.check_output(["ldd", BUILD / "libsonopipe_core.so"], text=True)
    if "libtsan" in libraries:
        pytest.skip("Octave does not run under TSan")
    asan = re.search(r"/\S*libasan\S*", libraries)
    return os.environ | ({"LD_PRELOAD": asan[0], "ASAN_OPTIONS": "detect_leaks=0"} if asan else {})


def compile_interleaved(folder, *flags):
    """The MEX file once more, for the complex API that MATLAB's build uses."""
    sources = sorted((PACKAGE / "src").glob("*.[ca]"), key=lambda path: path.suffix == ".a")
    link = [f"-L{BUILD}", "-lsonopipe_core", f"-Wl,-rpath,{BUILD}"]
    headers = [f"-I{HELPERS}", f"-I{PACKAGE / 'src'}", "-include", "interleaved.h", *flags]
    words = ["mkoctfile", "--mex", "-R2018a", "-o", "sonopipe_mex.mex"]
    env = os.environ | {"CFLAGS": shlex.join(["-Wall", "-Werror", *headers])}
    subprocess.run([*words, *sources, *link], cwd=folder, env=env, check=True)
    return folder


class Octave:
    def __init__(self, folder, *path):
        self.folder = folder
        self.path = [*(path or [PACKAGE]), HELPERS]

    def __call__(self, script, **variables):
        """Runs it with the variables set, and gives its struct `out`, if it makes one."""
        scipy.io.savemat(self.folder / "in.mat", variables | {"out": {"done": 1}})
        text = f"load in.mat\n{script}\nsave -v6 out.mat -struct out\n"
        (self.folder / "job.m").write_text(text)
        (self.folder / "out.mat").unlink(missing_ok=True)
        words = ["octave-cli", "--norc", "--no-history", "--path", ":".join(map(str, self.path))]
        result = subprocess.run(
            [*words, "job.m"], cwd=self.folder, env=environment(), capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return scipy.io.loadmat(self.folder / "out.mat")
