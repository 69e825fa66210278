import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="package")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(site, browser):
    """Writes a report and opens it. No page may log an error, raise a dialog or load anything."""
    file, pages, trouble = site.folder / "fleet.html", [], []

    def visit(*arguments, address="", **options):
        assert site.run("report", *arguments, "-o", file)[:2] == (0, "")
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("request", lambda each: each.url.startswith(file.as_uri()) or trouble.append(each.url))
        page.goto(file.as_uri() + address)
        return page

    yield visit
    for page in pages:
        page.close()
    assert trouble == []
