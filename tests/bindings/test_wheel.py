"""What pip installs does the main job far from the checkout.

pip compiles the project once, from git, as if there were no CUDA toolkit, and with no optimising,
which is several times quicker. The manylinux wheel is packed from the build under test.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.bindings import python_support as support
from tests.physics import error_db
from tests.support import ROOT, SONOPIPE, recording

pytestmark = [pytest.mark.unsanitized, pytest.mark.timeout(1200), pytest.mark.xdist_group("wheel")]


class Place:
    """An empty virtual environment that can also see our NumPy, pyzmq, pip and build backend."""

    def __init__(self, folder):
        self.folder, self.launcher = folder, []
        venv.create(folder)
        (packages,) = folder.glob("lib/python*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def __call__(self, program, *words):
        ours = ("SONOPIPE", "PYTHONPATH", "LD_LIBRARY_PATH", "PIP_NO_CACHE_DIR")
        env = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
        line = [*self.launcher, self.folder / "bin" / program, *words]
        result = subprocess.run(line, cwd=self.folder, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def install(self, *words):
        self("python", "-m", "pip", "install", "--no-index", "--no-build-isolation", *words)
        return self


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """The last commit, not the working tree. pip keeps the wheel that it builds of a commit."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("not a git checkout")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    place = Place(tmp_path_factory.mktemp("from_git"))
    words = ["--cache-dir", place.folder / "cache"]
    words += [f"-Ccmake.define.{key}" for key in ("SONO_NVCC=", "CMAKE_C_FLAGS_RELEASE=-DNDEBUG")]
    return place.install(*words, f"git+{ROOT.as_uri()}@{commit}")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if not shutil.which("dpkg-query"):
        pytest.skip("the wheel takes its libraries from Debian's packages")
    folder = tmp_path_factory.mktemp("wheel")
    words = [sys.executable, ROOT / "bindings/python/wheel/make_wheel.py", SONOPIPE.parent, folder]
    subprocess.run(words, check=True, env=os.environ | {"AUDITWHEEL_ZIP_COMPRESSION_LEVEL": "0"})
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return Place(tmp_path_factory.mktemp("from_wheel")).install(wheel)


@pytest.fixture(params=["from_git", "from_wheel"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_the_package_and_the_command_find_a_point(installed):
    np.save(installed.folder / "rf.npy", support.SCAN.rf(0.001, 0.005))
    acquisition, grid = json.dumps(support.SCAN.acquisition()), json.dumps(support.GRID)
    sets = ["--set", f"rf.acquisition={acquisition}", "--set", f"das.grid={grid}"]
    installed("sonopipe", "replay", "rf.npy", "-o", "image.h5", *sets)
    code = f"""
import importlib.metadata, numpy as np, sonopipe
image = sonopipe.beamform(np.load("rf.npy"), acquisition={acquisition}, grid={grid})
np.save("images.npy", [image, sonopipe.read("image.h5").data[0]])
assert sonopipe.version() == importlib.metadata.version("sonopipe")
print(open("/proc/self/maps").read())
"""
    libraries = {word for word in installed("python", "-c", code).split() if "libsonopipe" in word}
    assert [path.startswith(str(installed.folder)) for path in libraries] == [True]
    for image in np.load(installed.folder / "images.npy"):
        assert support.peak_mm(image) == (1, 5)


def test_steel_pins(installed):
    code = f"""
import numpy as np, sonopipe, sys
scan = sonopipe.read(sys.argv[1], variable="data", acquisition={support.PINS_ACQUISITION})
np.save("pins.npy", sonopipe.beamform(scan.data[0], scan.acquisition, {support.PINS_GRID}))
"""
    installed("python", "-c", code, recording("ArraySteelPins.mat"))
    support.check_pins(np.load(installed.folder / "pins.npy"))


def test_a_build_with_no_cuda_toolkit_says_so(from_git):
    assert "without CUDA" in from_git("sonopipe", "--version")


def test_a_wheel_from_pip_holds_the_product_alone(from_git):
    (wheel,) = from_git.folder.glob("cache/**/sonopipe-*.whl")
    assert "-py3-none-linux_" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    others = {name.rpartition("/")[2] for name in names if not name.endswith((".py", "/"))}
    assert others - {"sonopipe_mpi.so"} == {"libsonopipe.so.0", "py.typed", "sonopipe"}


def test_the_wheel_suits_any_python_and_has_the_licences_of_its_libraries(wheel):
    assert re.search(r"-py3-none-manylinux_2_\d+_\w+\.whl$", wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        licences = " ".join(name for name in archive.namelist() if "/licenses/" in name)
    assert all(name in licences for name in ("LICENSE", "libhdf5", "libzmq", "libkissfft"))


def libraries_of(*files):
    text = subprocess.run(["ldd", *files], capture_output=True, text=True).stdout
    return {Path(path).resolve() for path in re.findall(r"=> (/\S+)", text)}


@pytest.fixture
def bare(from_wheel, wheel, monkeypatch):
    """In its mount namespace the system's copy of each library in the wheel is an empty file."""
    launcher = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"]).returncode:
        pytest.skip("this system allows no mount namespace")
    with zipfile.ZipFile(wheel) as archive:
        names = re.findall(r"[/-](lib[\w+]+)[^/]*\.so", "\n".join(archive.namelist()))
    (system,) = {path.parent for path in libraries_of(SONOPIPE) if "libcjson" in path.name}
    hidden = {path.resolve() for name in names for path in system.rglob(f"{name}[.-]*so*")}
    modules = Path(sysconfig.get_config_var("DESTSHARED")).glob("_ctypes.*")
    hidden -= libraries_of(sys.executable, *modules, shutil.which("mount"))
    assert {"libhdf5", "liblapack", "libH5Zblosc"} <= {re.split(r"[._]", p.name)[0] for p in hidden}
    mounts = [f"mount --bind /dev/null '{path}'" for path in hidden if path.is_file()]
    mounts += [f"mount -t tmpfs none '{path}'" for path in ("/usr/share/fonts", SONOPIPE.parent)]
    script = " && ".join([*mounts, 'exec "$@"'])
    monkeypatch.setattr(from_wheel, "launcher", [*launcher, "sh", "-c", script, "sh"])
    return from_wheel


def test_the_wheel_needs_none_of_the_builds_packages(bare):
    """The job takes HDF5 and its Blosc filter, the FFT, LAPACK, the font and the viewer."""
    hdf5plugin, scan = pytest.importorskip("hdf5plugin"), support.SCAN
    still, moving = scan.rf(-0.001, 0.006), [scan.rf(0.001, 0.005 + 4e-5 * n) for n in range(8)]
    rf = np.float32(100 * still + moving)
    with h5py.File(bare.folder / "scan.h5", "w") as file:
        file.create_dataset("rf", data=rf, fletcher32=True, **hdf5plugin.Blosc())
    source = {"type": "replay", "path": "scan.h5", "variable": "rf"}
    source |= {
        "acquisition": scan.acquisition(),
        "axes": ["frame", "transmit", "channel", "sample"],
    }
    stages = [
        {"name": "rf", **source},
        {"type": "deconvolve", "impulse_response": [1]},
        {"type": "demodulate"},
        {"type": "beamform", "grid": support.GRID},
        {"type": "accumulate"},
        {"type": "ensemble", "n_frames": 8},
        {"type": "clutter_filter", "method": "svd", "n_removed": 1},
        {"type": "power_doppler"},
        {"type": "save", "path": "power.h5"},
        {"type": "log_compress"},
        {"type": "image", "path": "power.png"},
    ]
    (bare.folder / "job.json").write_text(json.dumps({"stages": stages}))
    code = """
import ctypes, numpy as np, sonopipe, urllib.request
try:
    ctypes.CDLL("liblapack.so.3")
except OSError:
    print("hidden")
with sonopipe.Pipeline("job.json", device="cpu", output="rf", overwrite=True) as pipeline:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    print(opener.open(pipeline.view(listen="127.0.0.1:0")).status)
    np.save("read.npy", list(pipeline))
"""
    for job in ("python", "-c", code), ("sonopipe", "run", "job.json", "--device", "cpu"):
        assert bare(*job).split() == (["hidden", "200"] if job[0] == "python" else [])
        with h5py.File(bare.folder / "power.h5") as file:
            z, x = np.unravel_index(file["data"][0].argmax(), (31, 21))
        assert x == 15 and 10 <= z <= 13
        for name in "power.h5", "power.png":
            (bare.folder / name).unlink()
    assert error_db(np.load(bare.folder / "read.npy"), rf) < -140


@pytest.mark.parametrize("is_first", [True, False], ids=["first", "last"])
def test_the_wheel_loads_beside_h5py_and_pytorch(from_wheel, is_first):
    pytest.importorskip("torch")
    ours, theirs = "import sonopipe; sonopipe.version()", "import h5py, torch, zmq"
    code = f"""
{ours if is_first else theirs}
{theirs if is_first else ours}
import numpy as np
rf = torch.tensor(np.load("rf.npy"))
source = dict(type="push", acquisition={support.SCAN.acquisition()})
stages = [source, dict(type="save", path="rf.h5")]
with sonopipe.Pipeline(dict(stages=stages), overwrite=True) as pipeline:
    pipeline.process(rf)
with h5py.File("rf.h5") as file:
    assert np.array_equal(file["data"][0], rf.numpy())
np.save("image.npy", sonopipe.beamform("rf.h5", grid={support.GRID}).data[0])
assert torch.linalg.svdvals(torch.eye(3)).tolist() == [1, 1, 1]
"""
    np.save(from_wheel.folder / "rf.npy", support.SCAN.rf(0.001, 0.005))
    from_wheel("python", "-c", code)
    assert support.peak_mm(np.load(from_wheel.folder / "image.npy")) == (1, 5)


def test_a_type_checker_sees_its_types(from_wheel):
    code = "import sonopipe\nsonopipe.Pipeline('a.json').pull().sequence.upper()"
    words = ["-m", "mypy", "--python-executable", from_wheel.folder / "bin/python", "-c", code]
    result = subprocess.run(
        [sys.executable, *words], cwd=from_wheel.folder, capture_output=True, text=True
    )
    assert '"int" has no attribute "upper"' in result.stdout and "Found 1 error" in result.stdout
