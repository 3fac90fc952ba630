"""MkDocs hooks, which let the same pages serve as a site and as plain Markdown."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
LINK = re.compile(r"\]\((\.\./[^)#\s]+)(#[^)\s]*)?\)")


def slug(heading: str, separator: str) -> str:
    """An anchor as GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", separator)


def on_config(config: MkDocsConfig) -> None:
    """The menu follows index.md: a part for each heading, with the pages that it first links to."""
    config.mdx_configs.setdefault("toc", {})["slugify"] = slug
    parts = re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", (DOCS / "index.md").read_text(), re.M)
    menu: dict[str, list[str]] = {title: [] for title, _ in parts}
    placed = set()
    for title, text in parts:
        for path in re.findall(r"\]\((\w[^):#]*\.md)\)", text):
            if path not in placed:
                placed.add(path)
                menu[title].append(path)
    config.nav = [{"Home": "index.md"}, *({title: paths} for title, paths in menu.items() if paths)]


def copy_of(page: Path, link: str) -> str | None:
    """Where the site keeps a file outside docs/, such as an example, as plain text."""
    target = (page.parent / link).resolve()
    if target.is_relative_to(DOCS) or not target.is_file():
        return None
    return f"source/{target.relative_to(ROOT).as_posix()}.txt"


def on_files(files: Files, config: MkDocsConfig) -> None:
    for page in DOCS.rglob("*.md"):
        for link, _ in LINK.findall(page.read_text()):
            copy = copy_of(page, link)
            if copy and not files.get_file_from_path(copy):
                files.append(File.generated(config, copy, abs_src_path=str(page.parent / link)))


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    path = DOCS / page.file.src_uri

    def moved(link: re.Match[str]) -> str:
        copy = copy_of(path, link[1])
        return f"]({os.path.relpath(DOCS / copy, path.parent)})" if copy else link[0]

    return LINK.sub(moved, markdown)
