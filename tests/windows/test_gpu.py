"""The GPU's host code on Windows, over a stand-in for nvcuda.dll. No kernel runs."""

import os
import re
import shlex
import shutil
import subprocess
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from tests.driver.stand_in import JOBS, check_refused_locks, fatbins, job_words, list_kernels, watch
from tests.faults.jobs import GRID, SCAN, SHAPE
from tests.support import ROOT
from tests.windows.wine import BUILD, PREFIX, windows_path

WITH_DRIVER = {"WINEDLLOVERRIDES": "nvcuda=n"}


@pytest.fixture(scope="module")
def driver():
    """Windows has its driver among the system's files. Wine hides it from the other tests."""
    list_kernels()
    folder = PREFIX / "drive_c/windows/system32"
    copy = shutil.copy(BUILD / "stand-in/nvcuda.dll", folder / f"nvcuda.{os.getpid()}")
    Path(copy).replace(folder / "nvcuda.dll")


def count_unlike_words(linux, windows):
    """In one parameter. Addresses in the host's memory differ, and kernels do not use them."""
    ours, theirs = linux.split(","), windows.split(",")
    assert len(ours) == len(theirs)
    high_halves = [i for i in range(1, len(ours), 2) if re.fullmatch("[5-7]...", ours[i])]
    addresses = {*high_halves, *(i - 1 for i in high_halves)}
    return sum(ours[i] != theirs[i] for i in range(len(ours)) if i not in addresses)


@pytest.mark.parametrize(("name", "capability"), [*((n, 86) for n in JOBS), ("batches", 90)])
def test_both_systems_make_the_same_calls(driver, windows, lab, name, capability):
    words, card = job_words(lab, name), {"capability": capability, "watchdog": True}
    both = watch(lab.runner, *words, **card), watch(windows, *words, env=WITH_DRIVER, **card)
    # One thread plans. The stages' threads take turns as they please, and so may join copies.
    planned = [[row[1:7] for row in calls.rows if row[0] == "0"] for calls in both]
    assert planned[0] == planned[1]
    launches = [sorted(calls.launches(), key=lambda each: each.kernel) for calls in both]
    shapes = [Counter((each.kernel, each.blocks, each.shape) for each in all) for all in launches]
    assert shapes[0] and shapes[0] == shapes[1]
    for kernel in {each.kernel for each in launches[0]}:
        linux, ours = (next(each for each in all if each.kernel == kernel) for all in launches)
        # A word of padding may hold anything. A field out of place would move all that follow it.
        assert sum(map(count_unlike_words, linux.parameters, ours.parameters)) <= 2, kernel


def test_memory_that_cannot_be_page_locked_still_carries_the_frames(driver, windows):
    check_refused_locks(windows, WITH_DRIVER)


def test_without_a_driver_the_cpu_runs_and_the_reason_is_given(driver, windows, lab):
    words = job_words(lab, "harmonics")
    assert " on cpu" in windows(*words, "--device", "auto").stderr
    assert "; no NVIDIA driver)" in windows("check", words[1], "--device", "auto").stdout
    refusal = windows(*words, "--device", "cuda", status=2).stderr
    assert "nvcuda.dll" in refusal and "install NVIDIA's driver" in refusal


def test_nvidias_libraries_are_looked_for_in_the_toolkit(driver, windows, lab):
    words = job_words(lab, "svd")
    refusal = watch(windows, *words, status=2, env=WITH_DRIVER).result.stderr
    (name,) = re.findall(r"(cublas64_\d+\.dll) is neither .* CUDA_PATH", refusal)
    toolkit = lab.folder / "工具"
    (toolkit / "bin/x64").mkdir(parents=True)
    shutil.copy(BUILD / "bin/example_plugin.dll", toolkit / "bin/x64" / name)
    env = WITH_DRIVER | {"CUDA_PATH": windows_path(toolkit)}
    assert "lacks cublas" in watch(windows, *words, status=2, env=env).result.stderr


def test_the_wheel_takes_the_gpu_by_itself(driver, python, monkeypatch):
    (python.folder / "kernels.txt").write_text(list_kernels())
    for name, value in (WITH_DRIVER | {"STAND_IN_CAPABILITY": "86"}).items():
        monkeypatch.setenv(name, value)
    python(f"""
import numpy as np, sonopipe
rf = np.ones({SHAPE}, "f4")
sonopipe.beamform(rf, {SCAN}, {GRID})
das = sonopipe.Operator({SCAN}, {GRID}, {SHAPE[-1]})
das.adjoint(das(rf))
""")
    calls = (python.folder / "calls.txt").read_text()
    assert "WRONG" not in calls
    for kernel in "sum_tile|direct", "sono_adjoints.*gather", "sono_adjoints.*scatter":
        assert re.search(f"launch \\S*({kernel})", calls), kernel


@pytest.mark.parametrize("pattern", ["sonopipe-*-win64.zip", "sonopipe-*-win_amd64.whl"])
def test_the_packages_carry_the_device_code_of_the_linux_build(driver, pattern):
    (package,) = BUILD.glob(pattern)
    with zipfile.ZipFile(package) as archive:
        for file in "/sonopipe.exe", "/sonopipe.dll":
            (name,) = (name for name in archive.namelist() if name.endswith(file))
            contents = archive.read(name)
            assert all(fatbin in contents for fatbin in fatbins())


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (
            "void __launch_bounds__(THREADS) gate(",
            "void __launch_bounds__(THREADS) other(",
            "no member named 'gate'",
        ),
        ("namespace\n{", "__global__ void more() {}\nnamespace\n{", "the host code has 3 kernels"),
        ("#include", "#define size_t unsigned\n#include", "another size on Linux"),
    ],
)
def test_the_build_refuses_host_code_that_does_not_fit_the_fatbin(
    driver, tmp_path, before, after, message
):
    name = "kernels/scan/cuda/scan.cu"
    built, changed = BUILD / f"cuda/{name}.obj", tmp_path / "scan.cu"
    changed.write_text((ROOT / name).read_text().replace(before, after, 1))
    os.utime(changed, (0, 0))
    listing = ["ninja", "-C", BUILD, "-t", "commands", "-s", f"cuda/{name}.obj"]
    words = shlex.split(subprocess.check_output(listing, text=True).partition("&&")[2])
    moved = {str(ROOT / name): changed, str(built): tmp_path / "out/scan.cu.obj"}
    result = subprocess.run([moved.get(w, w) for w in words], capture_output=True, text=True)
    assert result.returncode and message in result.stderr
