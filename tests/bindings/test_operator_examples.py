"""The examples that solve and train through the beamformer reach what they set out to."""

import importlib
import re
import subprocess

import pytest

from tests.bindings import python_support  # noqa: F401 (It chooses the library.)
from tests.support import ROOT, SONOPIPE

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def run(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return lambda name: importlib.import_module(name).main()


def test_least_squares_beats_delay_and_sum_on_contrast(run):
    contrast_db = run("least_squares")
    assert contrast_db.pop("least squares") > max(contrast_db.values()) + 2


def test_gradient_descent_recovers_the_delays_of_the_elements(run):
    error_s = run("element_delays")
    assert error_s["before"] > 20e-9 and error_s["after"] < 6e-9


def test_a_network_that_was_trained_through_the_beamformer_runs_as_a_stage(run):
    error_db = run("train_network")
    assert error_db["with it"] < error_db["without the network"] - 10


def test_the_page_on_training_prints_what_its_comments_say(capsys):
    page = (ROOT / "docs/howto/training.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.S))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^# (.*)", code, re.M)


def test_the_c_example_finds_the_echo_of_its_pixel(tmp_path):
    (tmp_path / "main.c").write_text((ROOT / "examples/adjoint.c").read_text())
    build = SONOPIPE.parent
    link = [f"-L{build}", "-lsonopipe_core", f"-Wl,-rpath,{build}"]
    subprocess.run(
        ["cc", "-Wall", "-Werror", f"-I{ROOT}/include", "main.c", *link], cwd=tmp_path, check=True
    )
    assert (
        subprocess.check_output(tmp_path / "a.out", text=True) == "the echo peaks at sample 400\n"
    )
