"""What an audit could not check, and the options that choose hosts to drain or accept a delivery."""

import re

import pytest
import yaml

from tests import PROJECT
from tests.lab import machines

ROOT_ONLY = ["missing-device", "disk-failing", "disk-errors"]


@pytest.fixture
def fleet(site):
    """Four hosts that inv reads without root."""
    built = [machines.mi300x(f"n{number}") for number in range(1, 5)]
    for machine in built:
        machine.as_root = False
        del machine.gpus[4:]
    site.night_of(built)
    return built


def gaps(site, *arguments):
    return {(each["host"], each["rule"]) for each in site.json("audit", *arguments)["unchecked"]}


def test_no_findings_says_what_was_not_checked(site, fleet):
    result = site.run("audit")
    assert (result.status, result.out) == (0, "")
    assert result.err.endswith(
        "not checked: DIMMs: needs root on n[1-4]\n"
        "not checked: NVMe SMART: needs root on n[1-4]\n"
        "no findings on 4 hosts\n"
    )
    assert gaps(site, "n2") == {("n2", rule) for rule in ROOT_ONLY}
    assert gaps(site, "n2", "--severity", "critical") == {("n2", "missing-device"), ("n2", "disk-failing")}


def test_nvidia_without_nvml_is_unchecked(site):
    site.night_of([machines.h100("nv1")])
    assert {"gpu-fault", "uncorrected-errors", "missing-link"} <= {rule for _, rule in gaps(site)}


def test_a_full_counter_is_unchecked(site, fleet):
    fleet[0].nics[0].counters = {"link_downed": 255}
    site.nights += 30
    for _ in range(2):
        site.night_of(fleet)
        site.nights += 30
    assert site.json("audit")["findings"] == []
    assert ("n1", "port-flaps") in gaps(site) and ("n2", "port-flaps") not in gaps(site)
    assert "reset it with `perfquery -R` on n1" in site.run("audit").err
    assert "were not read" not in site.run("audit").err


def test_strict_passes_only_what_was_checked_or_waived(site, fleet):
    assert site.run("audit", "--strict", "--format", "nodeset")[:2] == (1, "n[1-4]\n")
    waivers = [{"rule": ROOT_ONLY, "reason": "no root"}]
    site.inventory(*fleet, waive=waivers)
    assert site.run("audit", "--strict").status == 0

    site.inventory(*fleet, hosts=["n5"], waive=waivers)
    assert site.run("audit").status == 0
    assert site.run("audit", "--strict", "--format", "nodeset")[:2] == (1, "n5\n")


def test_the_manuals_waiver_for_a_site_without_root_hides_no_finding(site, fleet):
    (waivers,) = re.findall(r"(?s)```yaml\n(waive:.*?)```", (PROJECT / "docs/use/audit.md").read_text())
    fleet[1].as_root = fleet[2].as_root = True
    site.night_of(fleet)
    site.inventory(hosts=["n[1-4]"], **yaml.safe_load(waivers))
    assert gaps(site) == set()
    assert "waiver" not in site.run("audit", "--strict").err

    for machine in fleet[:2]:
        machine.gpus.pop()
    fleet[2].lose_dimm("DIMM_D1")
    site.night_of(fleet)
    assert site.run("audit", "--severity", "critical", "--format", "nodeset")[:2] == (1, "n[1-3]\n")


@pytest.mark.parametrize(("unchecked_only", "status"), [(False, 0), (True, 1)])
def test_a_waiver_of_a_rule_takes_out_its_findings_unless_it_says_not_to(site, fleet, unchecked_only, status):
    fleet[0].gpus.pop()
    site.night_of(fleet)
    waiver = {"hosts": "n1", "rule": ROOT_ONLY, "unchecked_only": unchecked_only, "reason": "RMA 17"}
    site.inventory(hosts=["n[1-4]"], waive=[waiver])
    assert gaps(site, "n1") == set()
    assert site.run("audit", "--strict", "n1").status == status


def test_a_waiver_names_only_real_rules(site, fleet):
    site.inventory(*fleet, waive=[{"rule": "disk-faling", "reason": "no root"}])
    result = site.run("audit", "--strict")
    assert result.status != 0 and 'did you mean "disk-failing"' in result.err


def test_the_hosts_to_drain(site, fleet):
    drain = "audit", "--severity", "critical", "--format", "nodeset"
    fleet[0].gpus[0].slot_width = 8
    site.night_of(fleet)
    assert site.run(*drain)[:2] == (0, "")
    for machine in fleet[1:]:
        machine.nics[0].up = False
    site.night_of(fleet)
    assert site.run(*drain)[:2] == (1, "n[2-4]\n")
    assert site.run("audit", "--format", "nodeset")[:2] == (1, "n[1-4]\n")


def test_a_silent_host_keeps_its_findings(site, fleet):
    fleet[0].gpus[0].ecc_uncorrected, fleet[0].nics[0].counters = 1, {"link_downed": 9}
    site.night_of(fleet)
    assert {each["last_known"] for each in site.json("audit")["findings"]} == {False}
    site.nights += 30
    site.night_of(fleet, down={"n1"})
    assert {each["rule"]: each["last_known"] for each in site.json("audit")["findings"]} == {
        "uncorrected-errors": True,
        "port-flaps": True,
        "not-seen": False,
    }
    assert "last known" in site.run("audit").out
