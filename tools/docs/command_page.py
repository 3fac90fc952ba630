"""The page of commands and flags, from what a built command prints with --help."""

import re
import subprocess
from collections.abc import Iterator

from page_text import document, plain

INTRODUCTION = """\
`sonopipe COMMAND --help` prints the same for one command. See also
[exit statuses](graphs.md#the-command).
"""
EXPLAINED_IN = {
    "run": "docs/reference/graphs.md",
    "replay": "docs/reference/graphs.md#presets",
    "info": "docs/reference/files.md#info",
    "check": "docs/reference/graphs.md#the-plan",
    "verify": "docs/howto/verify.md",
    "measure": "docs/howto/quality.md#sonopipe-measure",
    "focus": "docs/howto/quality.md#sonopipe-focus",
    "stages": "docs/reference/stages.md",
    "send": "docs/howto/live.md#sonopipe-send",
    "view": "docs/howto/viewer.md",
    "bench": "docs/performance.md",
}


def entry(name: str, text: str) -> Iterator[str]:
    usage, summary, *_ = text.splitlines()
    more = f" See {EXPLAINED_IN[name]}." if name in EXPLAINED_IN else ""
    yield from (f"## {name}", f"    {usage.removeprefix('usage: ')}")
    yield plain(f"{summary[0].upper()}{summary[1:]}.{more}")
    flags = re.findall(r"^  (--(?!help)\S+(?: [A-Z]\S*)?) +(.*)", text, re.M)
    rows = [f"| `{flag}` | {plain(meaning)} |" for flag, meaning in flags]
    yield "\n".join(["| Flag | Meaning |", "|---|---|", *rows])


def page(command: str) -> str:
    def ask(*words: str) -> str:
        return subprocess.check_output([command, *words, "--help"], text=True)

    names = dict.fromkeys(re.findall(r"^  sonopipe (\w+)", ask(), re.M))
    parts = [part for name in names for part in entry(name, ask(name))]
    return document("Commands and their flags", "the command's help texts", [INTRODUCTION, *parts])
