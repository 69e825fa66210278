"""The fleet report, in a real browser."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.lab import machines
from tests.site import night

HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}<script>alert(2)</script>"


@pytest.fixture
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


def visit(browser, file, **options):
    page, trouble = browser.new_page(offline=True, **options), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("request", lambda request: request.url.startswith(file.as_uri()) or trouble.append(request.url))
    page.goto(file.as_uri())
    return page, trouble


def lightness(page):
    return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])


def test_the_report(site, browser):
    fleet = [machines.mi300x(f"n{number}") for number in range(1, 6)]
    site.night_of(fleet)
    for machine in fleet[:2]:
        machine.upgrade_driver("6.10.5")
    del fleet[2].gpus[6]
    fleet[3].gpus[0].model = fleet[3].gpus[0].vbios = HOSTILE
    site.night_of([*fleet, machines.cpu_only("constructor")], down={"constructor"})
    assert site.run("report", "-o", "fleet.html") == (0, "", "")
    file = site.folder / "fleet.html"

    page, trouble = visit(browser, file)
    expect(page.locator("section").first.locator("h2")).to_have_text("2 findings")
    expect(page.locator("#attention")).to_contain_text(HOSTILE)
    expect(page.locator("#grid a")).to_have_text(["?", "", "", "X", "!", ""])
    expect(page.locator("figure").first).to_contain_text("6.10.5 GPUs now: 16")
    expect(page.locator("#changes")).to_contain_text("6.8.5 -> 6.10.5")

    page.select_option("#colour-by", "gpu.driver_version")
    expect(page.locator("#grid a")).to_have_text(["?", "B", "B", "A", "A", "A"])
    expect(page.locator("#legend li")).to_have_text(["A 6.8.5 3", "B 6.10.5 2", "? unknown 1"])
    page.select_option("#colour-by", "host.memory_bytes")  # Each host has a few kB more or less.
    expect(page.locator("#legend li")).to_have_count(2)
    page.select_option("#colour-by", "gpu.vbios")
    expect(page.locator("#legend")).to_contain_text(HOSTILE)

    page.fill("#search", fleet[3].gpus[5].serial)
    expect(page.locator("#list a")).to_have_text(["n4"])
    for opener in ("#list a", "#grid a:nth-child(5)"):
        page.click(opener)
        expect(page.locator("dialog")).to_contain_text(fleet[3].gpus[5].serial)
        expect(page.locator("dialog svg")).to_contain_text(HOSTILE)
        expect(page.locator("dialog svg line")).to_have_count(28)
        page.click("dialog button")
        page.wait_for_url("**#-")
    page.click("#grid a:first-child")
    expect(page.locator("dialog")).to_contain_text("connection refused")
    page.keyboard.press("Escape")

    assert lightness(page) == 255
    page.click("#theme")
    assert lightness(page) < 40
    page.emulate_media(media="print")
    assert lightness(page) == 255
    expect(page.locator("nav")).to_be_hidden()
    assert page.pdf().startswith(b"%PDF")
    assert (trouble, page.locator("img").count()) == ([], 0)

    # As a mail program shows it: on a phone, in the dark, with no script.
    options = {
        "java_script_enabled": False,
        "color_scheme": "dark",
        "viewport": {"width": 380, "height": 700},
    }
    page, _ = visit(browser, file, **options)
    assert lightness(page) < 40
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    for part in ("#attention .rule", "#grid a", "figure svg", "#changes td"):
        expect(page.locator(part).first).to_be_visible()
    expect(page.locator("#search")).to_be_hidden()

    site.run("report", "n[1-2]", "--at", night(1), "-o", file)
    page, trouble = visit(browser, file)
    expect(page.locator("#attention h2")).to_have_text("No findings")
    expect(page.locator("#list a")).to_have_text(["n1", "n2"])
    assert trouble == []


def test_an_empty_archive(site):
    site.run("db", "upgrade")
    assert "0 hosts and 0 GPUs" in site.run("report").out
    assert site.run("audit").status == 0
