import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


# Playwright keeps an event loop running, which tests in other modules could not live with.
@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(chromium):
    """Opens a report. Whatever the test does there, the page must raise no error and ask for nothing but itself."""
    pages, errors, requests = [], [], []

    def visit(path, address="", width=1280, **options):
        phone = {"is_mobile": True, "has_touch": True} if width < 500 else {}
        page = chromium.new_page(offline=True, viewport={"width": width, "height": 800}, **phone, **options)
        pages.append(page)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: requests.append(request.url.removeprefix(path.as_uri())))
        page.goto(path.as_uri() + address)
        page.locator("[aria-busy=false]:visible").wait_for()
        return page

    yield visit
    for page in pages:
        page.context.close()
    assert errors == []
    assert [url for url in requests if url and not url.startswith(("data:", "blob:"))] == []
