"""The system's Chromium, driven by Playwright."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
# The pages are files, so the browser has no business on the network.
_OFFLINE = ["--disable-quic", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]


# Not for the session: while Playwright runs, its thread can start no other event loop.
@pytest.fixture(scope="module")
def browser():
    programs = [os.environ["CODEP_BROWSER"]] if "CODEP_BROWSER" in os.environ else _PROGRAMS
    program = next(filter(None, map(shutil.which, programs)), None)
    if not program:
        give_up = pytest.fail if os.environ.get("CODEP_NEEDS_BROWSER") else pytest.skip
        give_up("no browser to test the reports in: install Chromium, or set CODEP_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *_OFFLINE])


@pytest.fixture
def visit(browser):
    """Open a report. The test fails if the page raises an error or asks for anything else."""
    pages, trouble = [], []

    def opened(path, width=1200, theme="light"):
        page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=theme)
        pages.append(page)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request))
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert not trouble
