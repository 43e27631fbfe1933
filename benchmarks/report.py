"""How long a report takes to answer a click after it is opened: `python -m benchmarks.report [report.html]`.

With no file, it is a page of 20,000 snippets and nearly 15 MB, from the tests' made-up study.
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

RUNS = 5


def largest_page(folder: Path) -> Path:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from report.studies import dataset_in, page_of, study_of

    dataset = dataset_in(folder, 100, 1000, width=64)
    return page_of(folder, study_of(dataset, masks=10, curation={"budget": 0}, curves={"shares": []}))


def seconds_to_answer(path: Path) -> float:
    """From opening the file until a second episode has been chosen and its traces are drawn."""
    times = []
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for _ in range(RUNS):
            page = browser.new_page(offline=True)
            started = time.perf_counter()
            page.goto(path.absolute().as_uri())
            page.locator("[data-part=episodes] tbody tr").nth(1).click()
            page.locator(".player.open .trace").first.wait_for()
            times.append(time.perf_counter() - started)
            page.context.close()
    return statistics.median(times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(sys.argv[1]) if sys.argv[1:] else largest_page(Path(folder))
        print(f"| {path.stat().st_size / 1e6:.1f} MB | answers a click after {seconds_to_answer(path):.1f} s |")
