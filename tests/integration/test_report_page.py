"""The report's page, in a real browser."""

import shutil
import time
from pathlib import Path

import pytest
from sample_results import record_a_hostile_run

from fpcheck.campaign.reports.recording import Recorder


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_a_browser(pytester):
    playwright = pytest.importorskip("playwright.sync_api")
    record_a_hostile_run(Recorder(pytester.parseconfigure(), Path("r"), time.monotonic()))
    url = Path("r/report.html").resolve().as_uri()
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 400, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        title = (
            "fpcheck: 1 failure in 20 cases; 2 cells failed "
            "(one failure can show in several cells), with 1 of 5 tests not run."
        )
        assert (page.title(), requests) == (title, [url])
        colours = "cells => cells.map(cell => getComputedStyle(cell).backgroundColor)"
        assert len(set(page.eval_on_selector_all("td.cell", colours))) == 3
        assert page.inner_text(".matrix .claim").startswith("Claimed: <script>")
        page.click("td.failed a")
        assert "<script>" in page.inner_text(":target")
        page.click("text=What was left out")
        assert page.inner_text(":target") == "Left out"
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        browser.close()
