"""`expect:`, waivers and `--pin`."""

import sys
import textwrap

import pytest
import yaml

from reports.audit import expectations
from tests.lab import machines


@pytest.mark.parametrize(
    "entry",
    [
        "host.gpu_count: eight",
        "gpu.vbios: '>='",
        "host.kernel: '=>5'",
        "host.smt: maybe",
        "host.kernel: '>5.*'",
        "package.*: x",
    ],
)
def test_an_expectation_that_nothing_could_meet_is_refused(site, entry):
    (site.folder / "inventory.yaml").write_text(f"hosts:\n- name: a\n  expect:\n    {entry}\n")
    site.run("scan").assert_refused("inventory.yaml:4")


@pytest.fixture
def fleet(site):
    fleet = [machines.mi300x(f"n{number}") for number in range(1, 5)]
    fleet[0].gpus.pop()
    fleet[1].upgrade_driver("6.10.5")
    site.night_of(fleet)
    return fleet


def found(site):
    return sorted(
        (each["host"], each["rule"], each["field"], each["value"]) for each in site.json("audit")["findings"]
    )


def test_expectations_take_the_place_of_outliers(site, fleet):
    expect = {"host.gpu_count": 8, "gpu.driver_version": ["6.8.5", ">=6.10"], "host.cmdline.nosmt": "none"}
    site.inventory(groups={"all": {"hosts": ["n[1-4]"], "expect": expect}})
    assert found(site) == [("n1", "expected-device-missing", "host.gpu_count", 7)]
    assert site.json("audit")["findings"][0]["component"] == "0000:e5:00.0"
    for count, rules in ((">=1", ["missing-device"]), ([7, 8], [])):
        site.inventory(groups={"all": {"hosts": ["n[1-4]"], "expect": expect | {"host.gpu_count": count}}})
        assert [each[1] for each in found(site)] == rules


def test_an_unknown_value_is_a_finding(site, fleet):
    site.inventory(hosts=[{"name": name, "expect": {"gpu.ecc_mode": "*"}} for name in ("n3", "unread")])
    assert [each for each in found(site) if each[1] == "expectation"] == [
        (name, "expectation", "gpu.ecc_mode", None) for name in ("n3", "unread")
    ]
    assert "gpu.ecc_mode  unknown, expected *  (8 GPUs)" in site.run("audit", "n3").out


def test_the_archive_alone_has_the_expectations(site):
    machine = machines.cpu_only("node")
    site.inventory(machine, groups={"g": {"hosts": ["node"], "expect": {"host.kernel": ">=6"}}})
    site.run("scan")
    (site.folder / "inventory.yaml").unlink()
    assert found(site) == [("node", "expectation", "host.kernel", "5.15.0-119-generic")]


def test_waivers(site, fleet):
    waive = [
        {"hosts": "n1", "field": "host.gpu_count", "reason": "RMA 17", "until": "2999-01-01"},
        {"hosts": "n2", "reason": "canary", "until": "2025-06-01"},
        {"hosts": "n3", "field": "gpu.vbios", "reason": "long mended"},
    ]
    site.inventory(hosts=["n[1-4]"], waive=waive)
    result = site.json("audit")
    assert [[each["host"] for each in result[key]] for key in ("findings", "waived")] == [["n2"], ["n1"]]
    assert result["notes"][-2:] == [
        "the waiver for n2 (canary) expired on 2025-06-01",
        "the waiver for n3 gpu.vbios (long mended) no longer matches anything",
    ]
    assert site.run("audit", "--at", "2025-05-01").status == 0


def test_a_pinned_block_accepts_twins_and_no_other(site, fleet):
    for machine in fleet:
        machine.cmdline = f"ro iommu=pt nid={machine.name} odd=[a*]:<b #c"
    fleet[3].reboot()
    site.night_of(fleet)
    block = site.run("audit", "--pin", "n3").out
    assert "  gpu.numa_node: ['0', '1']\n" in block
    assert "serial" not in block
    (site.folder / "inventory.yaml").write_text(
        'groups:\n  new:\n    hosts: "n[1-4]"\n' + textwrap.indent(block, "    ")
    )
    assert found(site) == [
        ("n1", "expected-device-missing", "host.gpu_count", 7),
        ("n2", "expectation", "gpu.driver_version", "6.10.5"),
    ]


def test_the_short_pin_fits_a_screen_and_says_what_it_leaves_out(site, fleet, monkeypatch):
    site.night_of(fleet)
    _, piped, no_note = site.run("audit", "--pin", "n3")
    assert no_note == ""
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert site.run("audit", "--pin", "n3", "--all").out == piped
    _, block, note = site.run("audit", "--pin", "n3")
    assert len((block + note).splitlines()) <= 23
    short, whole = yaml.safe_load(block)["expect"], site.json("audit", "--pin", "n3")["expect"]
    assert short.keys() == set(expectations.MAIN_FIELDS)
    assert yaml.safe_load(piped)["expect"].keys() == whole.keys()
    assert f"--all to see {len(whole) - len(short)} more fields" in note
    expect(site, short)
    assert found(site) == [
        ("n1", "expected-device-missing", "host.gpu_count", 7),
        ("n2", "expectation", "gpu.driver_version", "6.10.5"),
    ]
    site.run("audit", "--all").assert_refused("only with --pin")


def with_spare_port(name):
    machine = machines.cpu_only(name)
    machine.nics.append(machines.Nic(0xB1, 1, machine.nics[1].guid + 1, up=False))
    return machine


def expect(site, conditions):
    site.inventory(groups={"all": {"hosts": ["n[1-4]"], "expect": conditions}})


def test_a_list_that_allows_what_a_host_had_excuses_no_loss(site):
    fleet = [with_spare_port(f"n{number}") for number in range(1, 5)]
    site.night_of(fleet)
    expect(site, {"port.state": ["down", "up"], "host.disk_count": [1, 2]})
    assert found(site) == []
    fleet[0].nics[0].up = False
    fleet[1].disks.pop()
    site.night_of(fleet)
    assert [each[:2] for each in found(site)] == [("n1", "port-down"), ("n2", "missing-device")]


def test_a_pinned_count_tells_a_dead_port_from_a_spare_one(site):
    fleet = [with_spare_port(f"n{number}") for number in range(1, 5)]
    for machine in fleet[1:]:
        machine.nics[0].up = False
    site.night_of(fleet)
    assert found(site) == []
    expect(site, yaml.safe_load(site.run("audit", "--pin", "n1").out)["expect"])
    assert found(site) == [(name, "expectation", "host.ports_up", 1) for name in ("n2", "n3", "n4")]


def test_one_unplugged_port_can_be_expected_while_the_rest_are_watched(site):
    machine = machines.cpu_only("n1")
    site.night_of([machine])
    site.inventory(hosts=[{"name": "n1", "expect": {"host.ports_up": 1}}])
    for nic, rules in zip(machine.nics, (set(), {"port-down"}), strict=True):
        nic.up = False
        site.night_of([machine])
        assert {each[1] for each in found(site)} == rules


def test_a_pinned_block_loads_whatever_the_host_says(site):
    machine = machines.cpu_only("n1")
    machine.cmdline = f'a=<b c==d e= f*=1 g="x or y=z" h=" " i=!=j k=>=1,<* {"l" * 200}=1 m=a&&n=1 =o'
    site.night_of([machine])
    block = site.run("audit", "--pin", "n1", "--all").out
    (site.folder / "inventory.yaml").write_text("hosts:\n  - name: n1\n" + textwrap.indent(block, "    "))
    assert site.run("audit").status == 0
    machine.cmdline = machine.cmdline.replace("a=<b", "a=a").replace("y=z", "y=x")
    site.night_of([machine])
    assert {each[2] for each in found(site)} == {"host.cmdline.a", "host.cmdline.g"}
