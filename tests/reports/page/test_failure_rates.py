"""The report's section on reliability, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.lab.browser import PHONE, sticking_out
from tests.lab.ward import Ward


@pytest.mark.slow
def test_a_rack_that_is_worse_has_an_interval_to_the_right_of_the_others(site, visit):
    ward = Ward(site, 3)
    racks = {"a": ["n1"], "b": ["n2", "n3"]}
    ward.declare(groups={rack: {"hosts": hosts, "labels": {"rack": rack}} for rack, hosts in racks.items()})
    # The last of the eight failures is in the newest scan.
    for ward["n1"].gpus[0].ecc_uncorrected in [0, 2] * 8:
        ward.next()
    page = visit(java_script_enabled=False, **PHONE)
    bars = page.locator("#reliability figure", has_text="GPUs by rack").locator(".rate")
    expect(bars.locator("span")).to_have_text(["a worse than the rest", "b"])
    expect(bars.first).to_contain_text("8 failures")
    worse, other = (line.bounding_box() for line in bars.locator("line").all())
    assert worse["x"] > other["x"] + other["width"]
    expect(page.locator("#reliability table a").first).to_have_text("n1")
    assert sticking_out(visit(**PHONE), "#reliability") == []
