"""The examples of docs/reference/python.md print what their comments say."""

import importlib.util
import json
import re
import sys

import pytest

from tests.bindings.python_support import run_python
from tests.live.lab import Lab
from tests.support import ROOT

pytestmark = pytest.mark.unsanitized
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/python.md").read_text(), re.S)


def check(examples, folder, tap=""):
    code = "\n".join(examples).replace("tcp://127.0.0.1:5555", tap)
    assert run_python(code, folder).splitlines() == re.findall(r"^ *# (.*)", code, re.M)


def test_the_examples(cpu):
    stages = json.loads((ROOT / "configs/live.json").read_text())["stages"]
    with Lab(cpu) as lab:
        source, tap = lab.endpoint("tcp"), lab.endpoint("tcp")
        lab.run(stages, "--set", f"rf.endpoint={source}", "--set", f"view.endpoint={tap}")
        lab.spawn(sys.executable, ROOT / "examples/producer.py", source, "--frames", 10**6)
        check([code for code in EXAMPLES if "torch" not in code], lab.folder, tap)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_the_pytorch_example(tmp_path):
    check([EXAMPLES[0], *(code for code in EXAMPLES if "torch" in code)], tmp_path)
