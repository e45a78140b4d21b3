"""The page, in Chromium."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.logs import curve, jsonl, write
from trainlog_export import export
from trainlog_export.report.html import page as page_of

MARKUP = "<img src=x onerror=alert(1)><!--<script>$style"
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def opened(browser):
    """Opens report.html, which may then raise no error and ask for nothing else."""
    page, address, surprises = browser.new_page(), Path("report.html").resolve().as_uri(), []
    page.on("pageerror", lambda error: surprises.append(error))
    page.on("console", lambda message: surprises.append(message.text))
    page.on("request", lambda request: request.url == address or surprises.append(request.url))
    yield lambda: page.goto(address) and page
    page.close()
    assert not surprises


def names(page):
    return page.locator("#runs .name b").all_inner_texts()


def test_a_run_opens_to_its_curves_and_users_text_stays_text(opened):
    metric = f"</script>{MARKUP} loss"
    write(f"logs/{MARKUP}.jsonl", jsonl({"step": step, metric: 1 / step} for step in range(1, 9)))
    write(f"logs/{MARKUP}.txt", "Remember to buy milk.\n")
    (result,) = export("logs", "tensorboard", verify=True, report="report.html")
    page = opened()
    page.click("#runs td.name")
    assert names(page) == [MARKUP] and page.inner_text("figcaption") == f"{metric} ends at 0.125"
    assert page.get_attribute("figure .line", "d").count("L") == 7
    assert "equal to the source" in page.inner_text("dl") and f"{MARKUP}.txt" in page.inner_text("#passed-over")
    assert page.get_attribute("dl a", "href") == Path("runs", result.id).resolve().as_uri()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_ten_thousand_runs_are_paged_sorted_and_filtered(opened):
    write("bert.jsonl", jsonl(curve(range(3))))
    export("bert.jsonl", dry_run=True, report="report.json")
    report = json.loads(Path("report.json").read_text())
    (run,) = report["runs"]
    plain = run | {"concerns": [], "action": "removed", "link": "javascript:alert(1)"}
    report["runs"] = [run] + [plain | {"name": f"run{number}", "points": number} for number in range(1, 10_000)]
    report["others"] = [run | {"name": "champion", "kind": "alias"}]
    Path("report.html").write_text(page_of(json.dumps(report)))
    page = opened()
    assert len(names(page)) == 50 and "9,999 removed" in page.inner_text(".tiles") and not page.locator("a").count()
    assert "champion" in page.inner_text("#others")
    page.click("text=Next")
    assert names(page)[0] == "run50"
    for _ in ("ascending", "descending"):
        page.click("th >> text=Points")
    assert names(page)[:2] == ["run9999", "run9998"]
    page.fill("#runs input", "RUN777")
    assert names(page) == [*(f"run777{digit}" for digit in range(9, -1, -1)), "run777"]
    page.click(".concern")
    assert names(page) == ["bert"]
