"""Fixtures for the viewer's tests."""

import pytest

from tests.viewer.page import Page
from tools.viewer.clients import open_browser


@pytest.fixture(scope="session")
def browser():
    with open_browser(1280, 760) as made:
        yield made


@pytest.fixture
def page(browser):
    """A test fails if the page's script threw, or broke its content security policy."""
    yield Page(browser)
    browser.get("about:blank")
    log = browser.get_log("browser")
    assert [entry for entry in log if entry["source"] in ("javascript", "security")] == []
