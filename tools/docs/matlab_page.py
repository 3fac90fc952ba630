"""The page on MATLAB and Octave, from the package's help text. Contents.m gives the order."""

import re
from collections.abc import Iterator

from page_text import ROOT, document, plain, with_examples

PACKAGE = ROOT / "bindings/mex/+sonopipe"
HELP = r"((?: *%.*\n)+)"


def uncommented(lines: str) -> str:
    return re.sub(r"^ *% ?", "", lines, flags=re.M)


def entry(name: str) -> Iterator[str]:
    source = (PACKAGE / f"{name}.m").read_text()
    yield f"### {name}"
    yield with_examples(uncommented(re.findall(r"\A.*\n" + HELP, source)[0]), "matlab")
    if not source.startswith("classdef"):
        return
    properties = re.findall(
        r"^    properties \(SetAccess = private\)\n(.*?)^    end", source, re.S | re.M
    )
    yield plain(re.sub(r"^ *(\w+) *% ", r"- `\1`: ", "".join(properties), flags=re.M))
    source += (PACKAGE / "+internal/Handle.m").read_text()
    methods = "".join(re.findall(r"^    methods\n(.*?)^    end", source, re.S | re.M))
    for call, method, text in re.findall(r"^ {8}function (.*?(\w+)\(.*)\n" + HELP, methods, re.M):
        if method != name:
            yield from (f"#### {name}.{method}", f"`{call}`")
            yield with_examples(uncommented(text), "matlab")


def section(paragraph: str) -> Iterator[str]:
    """A paragraph that begins with a title has either a list of functions or a text."""
    title, _, rest = paragraph.partition("\n")
    if not re.fullmatch(r"[A-Z][\w ,-]{,30}", title):
        yield with_examples(paragraph, "matlab")
        return
    yield f"## {title}"
    names = re.findall(r"^  (\w+) +- ", rest, re.M)
    for name in names:
        yield from entry(name)
    if not names:
        yield plain(rest)


def page() -> str:
    paragraphs = uncommented((PACKAGE / "Contents.m").read_text()).split("\n\n")
    parts = [part for paragraph in paragraphs for part in section(paragraph)]
    return document("MATLAB and Octave", "the package's help texts", parts)
