"""Pages in headless Chromium, for the tests of what dolmakit shows in a browser."""

import os
import shutil
from contextlib import contextmanager
from importlib.util import find_spec
from urllib.parse import urlsplit

import pytest

_FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
_FLAGS += ["--disable-component-update", "--disable-sync"]


@contextmanager
def open_page(url, **options):
    """A Playwright page at a file:// or loopback URL. `options` are those of `new_page`, such as `viewport`.

    `page.requested` lists every URL asked for. The block fails if the page logged an error or asked another host.
    """
    chromium = shutil.which("chromium")
    if not chromium or not find_spec("playwright"):
        (pytest.fail if os.environ.get("DOLMAKIT_TEST_ALL") else pytest.skip)("needs chromium and the `browser` extra")
    from playwright.sync_api import sync_playwright

    def route(call):
        if urlsplit(call.request.url).netloc == urlsplit(url).netloc:
            call.continue_()
        else:
            problems.append(f"asked for {call.request.url}")
            call.abort()

    problems = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=_FLAGS) as browser:
        page = browser.new_page(**options)
        page.requested = []
        page.route("**/*", route)
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.goto(url)
        yield page
    assert not problems
