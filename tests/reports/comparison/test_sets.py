"""`inv diff` of two sets of hosts."""

import csv
import io

import pytest

from tests.lab import machines
from tests.site import night


@pytest.fixture
def fleet(site):
    hosts = [machines.mi300x(f"n{number}") for number in range(1, 7)]
    for number, machine in enumerate(hosts):
        del machine.gpus[2:]
        machine.memory_kib -= number * 20_000  # As after a reboot.
    site.night_of(hosts)
    return hosts


def separators(site, *arguments):
    differences = site.json("diff", *arguments)["differences"]
    return [(row["rule"] or row["field"], round(row["separation"], 2)) for row in differences]


def test_equal_sets(site, fleet):
    tally = "no differences between the two sets (3 and 3 hosts)\n"
    assert site.run("diff", "n[1-3]", "n[4-6]") == (0, "", tally)
    assert site.run("diff", "n[1-3]@1d", "n[1-3]").status == 0
    site.run("diff", "n[1-3]", "n[1-3]").assert_refused("not in the other set")


def test_the_cleanest_separation_comes_first(site, fleet):
    for machine in fleet[:3]:
        machine.cmdline += " nosmt"
    fleet[0].gpus[0].ecc_uncorrected = fleet[1].gpus[1].ecc_uncorrected = 1
    fleet[4].gpus[0].vbios = "113-M3000100-103"
    fleet[0].bios = fleet[3].bios = "2.5.0"  # Each set has as much of this as the other.
    site.night_of(fleet)
    assert separators(site, "n[1-3]", "n[4-6]") == [
        ("host.cmdline.nosmt", 1),
        ("uncorrected-errors", 0.67),
        ("mixed-firmware", 0.33),
        ("gpu.vbios", 0.33),
    ]
    assert separators(site, "n[1-3]", "n[4-6]", "--at", night(1)) == []
    first = site.json("diff", "n[1-3]", "n[4-6]")["differences"][0]
    assert (first["a"], first["b"]) == (
        [{"value": "set", "host_count": 3, "hosts": "n[1-3]"}],
        [{"value": None, "host_count": 3, "hosts": "n[4-6]"}],
    )
    result = site.run("diff", "n[1-3]", "n[4-6]")
    assert (result.status, result.out.splitlines()[1].split()) == (
        1,
        ["100%", "host.cmdline.nosmt", "set", "none"],
    )
    rows = csv.DictReader(io.StringIO(site.run("diff", "n[1-3]", "n[4-6]", "--format", "csv").out))
    with_errors = [
        (row["side"], row["hosts"])
        for row in rows
        if row["rule"] == "uncorrected-errors" and row["value"] == "true"
    ]
    assert with_errors == [("a", "n[1-2]")]


def test_consequences_need_all(site, fleet):
    for machine in fleet[:2]:
        machine.upgrade_driver("6.10.5")
    site.night_of(fleet)
    assert separators(site, "n[1-2]", "n[3-6]") == [("gpu.driver_version", 1)]
    assert ("module.amdgpu", 1) in separators(site, "n[1-2]", "n[3-6]", "--all")


def test_a_host_in_both_sets_counts_for_the_smaller(site, fleet):
    fleet[0].bios = fleet[1].bios = "2.5.0"
    site.night_of(fleet)
    for sets in (("n[1-2]", "n[1-6]"), ("n[1-6]", "n[1-2]")):
        assert separators(site, *sets) == [("host.bios_version", 1)]


def test_what_is_unknown_separates_nothing(site, fleet):
    unread = machines.mi300x("n7")
    site.night_of([*fleet, unread], down={"n7"})
    result = site.run("diff", "n[1-3]", "n[4-7]")
    assert (result.status, result.out) == (1, "")
    assert "not read, so not compared: n7" in result.err
    newcomers = [machines.mi300x(name) for name in ("n8", "n9")]
    for machine in newcomers:
        del machine.gpus[2:]
        machine.as_root = False
    site.night_of([*fleet, *newcomers])
    answer = site.json("diff", "n[1-3]", "n[8-9]")
    assert (answer["differences"], "dimm.speed" in answer["not_compared"]) == ([], True)
