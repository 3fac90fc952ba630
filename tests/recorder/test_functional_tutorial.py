"""The tutorial on functional imaging runs as it is written, and finds the patch that it planted."""

import re
import shlex
import subprocess
import sys

from PIL import Image

from tests.support import ROOT

BLOCKS = re.findall(
    r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorials/functional.md").read_text(), re.S
)


def test_the_tutorial_ends_in_an_activation_map(cpu):
    printed = ""
    for language, text in BLOCKS:
        if language == "python":
            printed += subprocess.check_output(
                [sys.executable, "-c", text], cwd=cpu.folder, text=True
            )
        elif language == "json":
            (cpu.folder / "power.json").write_text(text)
        elif language == "sh":
            cpu(*shlex.split(text)[1:])
    assert printed == "active around x = 1.2 mm, z = 2.0 mm\n"
    assert f"# {printed}" in BLOCKS[-2][1]
    with Image.open(cpu.folder / "activation.png") as picture:
        assert picture.size == (900, 300)
