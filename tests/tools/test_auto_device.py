"""--device auto says why it took the CPU, unless the machine has no GPU."""

import os
import subprocess

import pytest

from tests.support import ROOT, Runner

NO_DEVICE, DRIVER_MISMATCH = 100, 803


def check_with_driver(folder, version, init_result, device="auto"):
    """What `check` says on a machine whose NVIDIA driver can do no more than give its version."""
    source = f"""
        int cuDriverGetVersion(int *version) {{ *version = {version}; return 0; }}
        int cuInit(unsigned flags) {{ return {init_result}; }}
    """
    words = ["cc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", "-x", "c", "-"]
    subprocess.run(words, input=source, text=True, check=True)
    path = ":".join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    env = os.environ | {"LD_LIBRARY_PATH": path}
    result = Runner(folder, device)("check", ROOT / "configs/demo.json", env=env)
    assert "cpu (" in result.stdout
    return result.stderr


@pytest.mark.parametrize(
    ("version", "init_result", "text"), [(11040, 0, "11.4"), (12080, DRIVER_MISMATCH, "12.8")]
)
def test_a_driver_that_cannot_be_used_draws_one_warning(tmp_path, version, init_result, text):
    (warning,) = check_with_driver(tmp_path, version, init_result).splitlines()
    assert "took the CPU" in warning and f"driver is for CUDA {text}" in warning


def test_no_card_or_a_chosen_cpu_draws_none(tmp_path):
    assert check_with_driver(tmp_path, 12080, NO_DEVICE) == ""
    assert check_with_driver(tmp_path, 11040, 0, device="cpu") == ""
