"""Writes the manual's generated pages, from the source and a built command.

python3 tools/docs/reference.py build/sonopipe [FOLDER]
"""

import sys
from pathlib import Path

import c_page
import command_page
import matlab_page
import python_page
import stage_page
from page_text import ROOT


def main(command: str, folder: str | Path = ROOT / "docs/reference") -> None:
    pages = {
        "stages.md": stage_page.page(command),
        "commands.md": command_page.page(command),
        "python.md": python_page.page(),
        "matlab.md": matlab_page.page(),
        "c.md": c_page.page(),
    }
    for name, text in pages.items():
        Path(folder, name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
