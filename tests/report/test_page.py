"""report.html in headless Chromium."""

import needs
import pytest
from made_up import finished_run, stored
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

import rnnbench

HOSTILE = '<b>x</b><img src=x onerror="console.error(1)"></script>'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# The smallest type of each chart that the browser chose, in the screen's pixels.
SMALLEST_TYPE = r"""[...document.images].map(image => {
  const svg = atob(image.currentSrc.split(",")[1]);
  const sizes = [...svg.matchAll(/font(?:-size)?:[^;"]*?([\d.]+)px/g)].map(found => +found[1]);
  return Math.min(...sizes, 99) * image.clientWidth / +svg.match(/viewBox="0 0 ([\d.]+)/)[1];
})"""


@pytest.mark.parametrize("width", [390, 1280])
def test_the_page_sorts_filters_and_needs_nothing_from_outside(width):
    run = finished_run(shape="1..64,25,512", mode="inference")
    run.cases[0].case = replace(run.cases[0].case, name=HOSTILE)
    run.cases[1].measurements[0].problem, run.cases[1].measurements[0].reason = "failed", HOSTILE
    for measurement in (each for result in run.cases for each in result.measurements):
        measurement.first_call_ms = 12345.6
    address = rnnbench.plot(stored(run, "out"))[-1].absolute().as_uri()
    requests, errors = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=needs.chromium(), args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": 900})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(address)

        def column(number):
            return page.locator(
                f".results tbody tr:visible td:nth-child({number})"
            ).all_inner_texts()

        assert "choose by case" in page.inner_text("h1")
        assert "inference\t1.12x\t3\t2\t1\t6\t1" in page.inner_text("header table")
        links = page.evaluate("[...document.querySelectorAll('nav a')].map(link => link.hash)")
        assert [page.locator(link).count() for link in links] == [1] * 5
        assert column(1)[0].startswith(HOSTILE)
        assert page.locator("b").count() == 0
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
        )
        assert min(page.evaluate(SMALLEST_TYPE)) >= 8.5
        assert not page.locator("figure").first.evaluate("x => x.scrollWidth > x.clientWidth")
        for descending in (False, True):
            page.get_by_role("button", name="ms/call").click()
            times = [float(text.split()[0]) for text in column(3)]
            assert times == sorted(times, reverse=descending)
        cut = "x => x.scrollWidth > x.clientWidth"
        assert not page.locator(".wide:has(.results)").evaluate(cut)
        assert "`" not in page.inner_text("header")
        assert page.inner_text("header code") == "rnnbench explain"
        page.fill("#filter", "fused slower")
        assert column(2) == ["fused", "fused"]
        page.locator("summary").first.click()
        assert page.locator("details[open] .samples li").count() == 10
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert errors == []
