"""Help text as Markdown, for the generated pages."""

import posixpath
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CODE = re.compile(r"(```.*?```|`[^`]*`)", re.S)
PATH = re.compile(r"\b((?:docs|examples)/[\w/-]+\.\w+)(#[\w-]+)?")


def link(found: re.Match[str]) -> str:
    path, anchor = found[1], found[2] or ""
    title = posixpath.basename(path) + anchor if path.startswith("docs/") else path
    return f"[{title}]({posixpath.relpath(path, 'docs/reference')}{anchor})"


def plain(text: str) -> str:
    """Markdown that shows the text unchanged. The path of a page or an example becomes a link."""
    parts = CODE.split(text)
    for i in range(0, len(parts), 2):
        escaped = re.sub(r"([*|]|\](?=\())", r"\\\1", parts[i]).replace("<", "&lt;")
        parts[i] = PATH.sub(link, escaped)
    return "".join(parts)


def fenced(code: str, language: str) -> str:
    return f"```{language}\n{textwrap.dedent(code).strip()}\n```"


def with_examples(text: str, language: str) -> str:
    """The same for a text whose examples are indented paragraphs."""
    paragraphs = text.strip("\n").split("\n\n")
    return "\n\n".join(fenced(p, language) if p.startswith("  ") else plain(p) for p in paragraphs)


def document(title: str, source: str, parts: Iterable[str]) -> str:
    notice = f"<!-- `make reference` writes this page from {source}. Edit those instead. -->"
    return "\n\n".join(part.strip("\n") for part in [f"# {title}", notice, *parts] if part) + "\n"
