"""What the report says of incidents, outages, rollouts and the lives of findings, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.lab import machines
from tests.lab.browser import open_host
from tests.lab.nights import Nights, xid


@pytest.mark.slow
def test_a_noisy_gpu_hides_no_critical_incident(site, visit):
    quiet, noisy = machines.h100("quiet"), machines.h100("noisy")
    nights = Nights(site, quiet, noisy)
    nights.log(quiet, xid(quiet.gpus[0], 79), hour=3)
    nights.reboot(quiet, hour=6)
    for _ in range(5):
        for hour in range(3, 25, 2):
            nights.log(noisy, xid(noisy.gpus[1], 92), hour=hour)
        nights.next()
    page = visit()
    headline = "No findings; 1 critical and 55 warning incidents in 7 days"
    expect(page.locator("#attention h2")).to_have_text(headline)
    expect(page.locator("#incidents h3")).to_have_text(["X Xid 79 critical", "! Xid 92 warning"])
    expect(page.locator("#incidents tr")).to_have_count(2)
    expect(page.locator("#incidents tr").last).to_contain_text("55 incidents, the last on 2025-03-05 23:00")
    expect(page.locator("#incidents tr").first).to_contain_text("rebooted since")
    open_host(page, "noisy")
    expect(page.locator("dialog .rule")).to_have_count(1)

    site.inventory(hosts=["quiet", "noisy"], waive=[{"hosts": "noisy", "reason": "burn-in"}])
    page = visit()
    expect(page.locator("#attention h2")).to_have_text("No findings; 1 critical incident in 7 days")
    expect(page.locator("#incidents tr").last).to_contain_text("acknowledged or waived")


def test_a_rollout_has_its_terms_and_a_host_says_that_it_is_behind(site, visit):
    fleet = [machines.mi300x("done"), machines.mi300x("late")]
    site.night_of(fleet)
    fleet[0].upgrade_driver("6.10.5")
    site.night_of(fleet)
    rollout = {"name": "spring", "set": {"gpu.driver_version": "6.10.5"}, "start": "2025-03-02"}
    site.inventory(hosts=["done", "late"], rollouts=[rollout])
    page = visit()
    terms = "to gpu.driver_version 6.10.5, from 2025-03-02"
    expect(page.locator("#rollouts")).to_contain_text(terms)
    expect(page.locator("#list [data-head=findings]")).to_have_text(["", "behind"])
    open_host(page, "late")
    expect(page.locator("dialog .rule")).to_have_text(re.compile(f"behind.*rollout spring, {terms}"))


def test_no_host_that_was_not_read_looks_well(site, visit):
    fleet = [machines.cpu_only(name) for name in ("away", "down", "well")]
    site.night_of(fleet)
    site.night_of(fleet, down={"away", "down"})
    waiver = {"hosts": "away", "reason": "at the vendor"}
    site.inventory(hosts=["away", "down", "new", "well"], waive=[waiver])
    page = visit()
    expect(page.locator("#attention h2")).to_have_text("1 host down, 1 host never scanned")
    expect(page.locator("#attention > .rule h3")).to_have_text(["D down", "? never scanned"])
    expect(page.locator("#waived")).to_contain_text(re.compile("1 waived.*away.*waived: at the vendor", re.S))
    expect(page.locator("#grid b")).to_have_text(["?", "D", "?", ""])
    # Like a critical finding, and unlike a warning, it is light on dark.
    expect(page.locator("#grid .down")).to_have_css("background-color", "rgb(111, 45, 189)")
    expect(page.locator("#grid .down")).to_have_css("color", "rgb(255, 255, 255)")
    for host, words in {"away": "connection refused.*waived: at the vendor", "new": "never scanned"}.items():
        open_host(page, host)
        expect(page.locator("dialog .rule")).to_contain_text(re.compile(words))
        expect(page.locator("dialog")).not_to_contain_text("No findings")
        page.go_back()


@pytest.mark.slow
def test_each_finding_has_its_age_and_an_acknowledged_one_its_reason(site, visit):
    fleet = [machines.mi300x(f"n{number}") for number in (1, 2, 3)]
    site.night_of(fleet)
    for machine in fleet:
        machine.gpus[0].slot_width = 8
        site.night_of(fleet)
    page = visit()
    expect(page.locator("#attention .age")).to_have_text("open for up to 2 days")
    for host, age in {"n1": "open for 2 days", "n2": "open for 1 day", "n3": "new"}.items():
        open_host(page, host)
        expect(page.locator("dialog .age")).to_have_text(age)
        page.go_back()

    reason = "<b>riser</b> ordered"
    (finding,) = site.json("ack", "n1", "--reason", reason)
    page = visit()
    expect(page.locator("#attention h2")).to_have_text("2 findings, 1 acknowledged")
    row = page.locator("#acknowledged tr")
    expect(row).to_be_visible()
    expect(row).to_contain_text(f"acknowledged: {reason}) open for 2 days")
    expect(page.locator("#grid b")).to_have_text(["A", "!", "!"])
    open_host(page, "n1")
    expect(page.locator("dialog").get_by_text(f"acknowledged: {reason}")).to_be_visible()
    expect(page.locator("dialog code")).to_have_text(f"inv ack --remove {finding['id']}")
    expect(page.locator("dialog")).not_to_contain_text("No findings")
