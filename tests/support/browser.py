"""A real browser, which the tests find on the path."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    """Start a headless Chromium that reaches only loopback. Skip the test if there is none."""
    path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not path:
        pytest.skip("there is no Chromium on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@contextmanager
def visiting(browser, url):
    """Open a page, and check afterwards that it behaved.

    The page must log no error, open no dialog, and request nothing from elsewhere.
    """
    page, faults = browser.new_page(), []
    page.on("console", lambda said: said.type == "error" and faults.append(said.text))
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    own = (url, f"blob:{url}", "data:")
    page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
    page.goto(url)
    yield page
    page.close()
    assert faults == []
