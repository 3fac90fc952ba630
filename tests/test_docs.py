"""The manual's links lead somewhere, its lists of pages and keys are whole, and its site builds."""

import json
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, SONOPIPE

MANUAL = sorted((ROOT / "docs").rglob("*.md"))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *MANUAL], ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert MANUAL
    assert not set(MANUAL) - {target for target, _ in links(ROOT / "README.md")}


def test_the_index_lists_every_page():
    index = ROOT / "docs/index.md"
    assert set(MANUAL) - {target for target, _ in links(index)} == {index}


def test_the_generated_pages_are_current(tmp_path):
    subprocess.check_call([sys.executable, ROOT / "tools/docs/reference.py", SONOPIPE, tmp_path])
    made = {page.name: page.read_text() for page in tmp_path.iterdir()}
    kept = {page.name: page.read_text() for page in MANUAL}
    kept = {name: text for name, text in kept.items() if "<!-- `make reference`" in text}
    assert made and made == kept, "run `make reference`"


def test_the_page_on_c_has_every_public_call():
    headers = [*(ROOT / "include").glob("*.h"), ROOT / "producer/sonopipe_producer.h"]
    public = "".join(path.read_text() for path in headers if path.name != "sonopipe_python.h")
    calls = set(re.findall(r"\bsono_\w+\(", public))
    page = (ROOT / "docs/reference/c.md").read_text()
    assert calls and not [call for call in calls if call not in page]


@pytest.mark.unsanitized
def test_the_site_builds_with_no_warning_and_finds_the_fields_terms(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "-d", tmp_path], cwd=ROOT, check=True)
    entries = json.loads((tmp_path / "search/search_index.json").read_text())["docs"]
    taught = " ".join(e["text"] for e in entries if e["location"].startswith("tutorials/"))
    terms = "compounding", "total focusing method", "full matrix capture", "time of flight", "SAFT"
    assert [term for term in terms if term not in " ".join(taught.split())] == []
    assert (tmp_path / "source/examples/feed_sonopipe.m.txt").exists()
