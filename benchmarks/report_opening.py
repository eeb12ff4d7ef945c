"""The size of a report, and how long Chromium takes to show its map.

Without an argument it opens the report that `analysis_ponds.py --ponds 2000 --km 300` has left.
"""

import shutil
import sys
import time
from pathlib import Path

from harness import DATA, check
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]

report = Path(sys.argv[1] if sys.argv[1:] else DATA / "ponds-2000-300/ponds/report.html").resolve()
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page(
        offline=True
    )
    start = time.perf_counter()
    page.goto(report.as_uri())
    page.wait_for_selector("#map[data-layer]")
    seconds = time.perf_counter() - start
check("the report's size, MB", report.stat().st_size / 1e6, at_most=15)
check("seconds until its map shows", seconds, at_most=3)
