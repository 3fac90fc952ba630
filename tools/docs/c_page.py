"""The page on C, from the comments and declarations of the public headers."""

import re
from collections.abc import Iterator

from page_text import ROOT, document, fenced, plain, with_examples

HEADERS = {
    "include/sonopipe.h": "The library",
    "include/sonopipe_operator.h": "The operator",
    "include/sonopipe_plugin.h": "A stage of your own",
    "producer/sonopipe_producer.h": "The producer",
}
EXAMPLE = "examples/push_frames.c"
INTRODUCTION = """\
`libsonopipe` runs a graph inside your program. docs/reference/install.md#c says how to link it.
The program below is examples/push_frames.c. See also examples/pull_frames.c, which takes frames
from a file or a scanner, and examples/adjoint.c.
"""

# A paragraph of a header ends at an empty line that is followed by no member of a struct.
PARAGRAPH_END = re.compile(r"\n\n(?! )")
OPENING_COMMENT = re.compile(r"/\* ((?:(?!\*/).)*?)\s*\*/\n?", re.S)
DECLARED = re.compile(r"^(?![ #]).*?\b(sono_\w+)[(;]", re.M)
PLUMBING = re.compile(r"^#(if|ifdef|ifndef|endif|include)\b", re.M)


def entries(header: str) -> Iterator[str]:
    for number, paragraph in enumerate(PARAGRAPH_END.split(header)):
        is_plumbing = PLUMBING.search(paragraph)
        if title := re.fullmatch(r"/\* ---- (.*) ---- \*/", paragraph):
            yield f"### {title[1]}"
            continue
        comment = OPENING_COMMENT.match(paragraph)
        code = paragraph[comment.end() :] if comment else paragraph
        if code and not is_plumbing:
            names = DECLARED.findall(code)
            yield f"#### {', '.join(names)}" if names else ""
            yield fenced(code, "c")
        if comment and (number == 0 or not is_plumbing):
            yield with_examples(re.sub(r"^ \* ?", "", comment[1], flags=re.M), "text")


def page() -> str:
    parts = [plain(INTRODUCTION), fenced((ROOT / EXAMPLE).read_text(), "c")]
    for path, title in HEADERS.items():
        parts += [f"## {title}", f"`#include <{path.partition('/')[2]}>`"]
        parts += entries((ROOT / path).read_text())
    return document("C", "the public headers", parts)
