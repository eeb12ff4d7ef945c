"""Headless Chromium, which may fetch nothing."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from support.web import program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def accessibility_faults(page):
    """What axe-core finds. AXE_CORE names its axe.min.js, from the npm package axe-core."""
    if not os.environ.get("AXE_CORE"):
        pytest.skip("AXE_CORE is not set")
    page.evaluate(Path(os.environ["AXE_CORE"]).read_text(encoding="utf-8"))
    found = page.evaluate("axe.run()")["violations"]
    return [(fault["id"], [node["target"] for node in fault["nodes"]]) for fault in found]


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
