"""Headless Chromium, which may fetch nothing."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from support.web import program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def opened(report, **options):
    """The page. On exit it must have logged no error and asked for nothing."""
    if not program("chromium"):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page, problems = browser.new_page(offline=True, **options), []
        page.on(
            "console", lambda message: message.type in ("error", "warning") and problems.append(message.text)
        )
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on(
            "request",
            lambda asked: asked.url.startswith(("data:", report.as_uri())) or problems.append(asked.url),
        )
        page.goto(report.as_uri())
        page.wait_for_selector("#map[data-layer]")
        yield page
        browser.close()
    assert not problems, problems
