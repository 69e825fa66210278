"""A fleet that was bought in several lots, through the whole program."""

import random
import re
import subprocess

import pytest

from collector import hostsets
from collector.inventory.load import load
from tests.lab import bmc, machines
from tests.lab.nights import Nights
from tests.site import night

DRAIN_LIST = "audit", "--severity", "critical", "--format", "nodeset"


def servers(prefix, count, extra_drives=0):
    fleet = [machines.cpu_only(f"{prefix}{number}") for number in range(1, count + 1)]
    for machine in fleet:
        for number in range(extra_drives):
            machine.disks.append(machines.Disk(0x33 + 2 * number, f"S{number}{machine.serial}"))
    return fleet


def verdicts(site, *arguments):
    return [(row["host"], row["severity"], row["rule"]) for row in site.json("audit", *arguments)["findings"]]


@pytest.mark.both_engines
def test_a_delivery_with_more_drives_drains_no_old_host(site):
    old = servers("old", 2)
    site.night_of(old)
    site.nights += 20
    fleet = [*old, *servers("new", 6, extra_drives=2)]
    site.night_of(fleet)
    assert verdicts(site) == []
    old[0].disks.pop()
    site.night_of(fleet)
    assert site.run(*DRAIN_LIST)[:2] == (1, "old1\n")


@pytest.mark.both_engines
def test_a_refit_is_drift_and_a_later_loss_is_a_finding(site):
    machine = machines.cpu_only("n1")
    site.night_of([machine])
    machine.nics[:] = [machines.Nic(0xB1, 1, machine.nics[1].guid + 9, device_id="1023", rate=800)]
    site.night_of([machine])
    assert verdicts(site) == []
    assert "added" in site.run("drift").out
    machine.nics.clear()
    site.night_of([machine])
    assert [(row["value"], row["expected"]) for row in site.json("audit")["findings"]] == [(0, 1)]
    assert verdicts(site, "--at", night(2)) == []


@pytest.mark.both_engines
def test_a_delivery_drains_no_old_host_that_is_known_only_from_its_bmc(site):
    def read(number, prefix, count, supplies):
        folders = []
        for name in (f"{prefix}{index}" for index in range(count)):
            tree = bmc.server_tree(f"SYS-{name}")
            del tree[bmc.POWER]["PowerSupplies"][supplies:]
            folders.append(tree.write(site.folder / name))
        assert site.run("ingest", *folders, "--at", night(number)).status == 0

    read(1, "old", 2, supplies=2)
    read(30, "new", 6, supplies=4)
    assert verdicts(site) == []
    read(31, "short", 1, supplies=2)
    assert verdicts(site) == [("short0", "critical", "missing-device")]


def test_a_cable_that_moves_stays_no_finding_once_the_old_ports_rate_is_long_unread(site):
    machine = machines.cpu_only("n1")
    machine.nics[1].up = False
    site.night_of([machine])
    machine.nics[0].up, machine.nics[1].up = False, True
    for _ in range(2):
        site.night_of([machine])
        assert verdicts(site) == []
        site.nights += 30


def test_a_tie_is_a_warning_that_keeps_a_host_off_the_drain_list(site):
    site.night_of([*servers("small", 2), *servers("large", 2, extra_drives=1)])
    assert verdicts(site) == [(name, "warning", "missing-device") for name in ("small1", "small2")]
    assert "Drain" not in site.run("audit").out
    assert site.run(*DRAIN_LIST)[:2] == (0, "")
    assert site.json("export", "findings", "--where", "severity=critical") == []


def test_the_mail_tells_when_a_warning_turns_critical_and_calls_nothing_else_repaired(site):
    nights = Nights(site, *servers("small", 2), *servers("large", 2, extra_drives=1))
    assert "warning: missing-device" in nights.mail()
    site.night_of(servers("more", 4, extra_drives=1))
    assert "small[1-2]: critical: missing-device" in nights.mail()
    site.night_of(servers("twin", 6))
    mail = nights.mail()
    assert "new in the fleet" in mail and "missing-device" not in mail


@pytest.mark.parametrize("peers", ["order", "label.order", "group", ["order", "group"]])
def test_peers_in_the_inventory_hold_for_every_command_and_the_mail(site, peers):
    groups = {
        "first": {"hosts": ["small[1-2]"], "labels": {"order": "1"}},
        "second": {"hosts": ["large[1-6]"], "labels": {"order": "2"}},
    }
    site.inventory(groups=groups, peers=peers)
    site.stored_fleet = load(site.folder / "inventory.yaml").fleet
    nights = Nights(site, *servers("small", 2), *servers("large", 6, extra_drives=1))
    assert (verdicts(site), verdicts(site, "--db", site.db)) == ([], [])
    assert site.json("export", "findings") == site.json("status")["findings"] == []
    assert nights.mail() == ""
    site.inventory(groups=groups)
    assert site.run(*DRAIN_LIST).out == "small[1-2]\n"


@pytest.mark.parametrize(("peers", "words"), [("rak", 'did you mean "rack"'), ("group", "has none")])
def test_peers_must_name_what_the_inventory_has(site, peers, words):
    (site.folder / "inventory.yaml").write_text(
        f"hosts: [{{name: a, labels: {{rack: r1}}}}]\npeers: {peers}\n"
    )
    site.run("scan").assert_refused("inventory.yaml:2", words)


def test_an_ansible_group_may_be_called_peers(site):
    (site.folder / "hosts.yaml").write_text("peers:\n  hosts:\n    a:\n")
    assert load(site.folder / "hosts.yaml").fleet.groups["peers"] == ["a"]


def test_each_split_has_its_own_start_and_stragglers(site):
    first, second = servers("a", 4), servers("b", 4)
    for machine in second:
        machine.product = "Other server"
    site.night_of(first + second)
    for lot in (first, second):
        for machine in lot[:2]:
            machine.kernel = "6.8.0"
        site.night_of(first + second)
    splits = {split["stragglers"]: split for split in site.json("audit")["rollouts"]}
    assert {stragglers: split["start"] for stragglers, split in splits.items()} == {
        "a[3-4]": night(2)[:10],
        "b[3-4]": night(3)[:10],
    }
    assert splits["b[3-4]"]["peers"].startswith("Other server, ")


def test_a_note_names_a_few_hosts_and_json_has_them_all(site):
    fleet = [machines.cpu_only(f"host-{letter}{letter}") for letter in "abcdefghij"]
    for machine in fleet:
        machine.as_root, machine.product = False, machine.name
    site.night_of(fleet)
    notes = site.run("audit").err
    assert "too few peers to compare with: 10 hosts, such as host-aa, host-bb, host-cc\n" in notes
    assert "not checked: DIMMs: needs root on 10 hosts, such as host-aa, host-bb, host-cc\n" in notes
    document, names = site.json("audit"), [machine.name for machine in fleet]
    assert document["without_peers"] == sorted({gap["host"] for gap in document["unchecked"]}) == names


@pytest.mark.slow
def test_a_real_fleet_with_its_hosts_renamed(site, corpus):
    """Grid'5000 calls a host CLUSTER-N, and a cluster is one purchase. The audit must not need that."""
    subprocess.run(["tar", "-xf", corpus / "fleet/grid5000.tar.xz", "--no-same-owner"], check=True)
    days = sorted(site.folder.glob("20*"))
    real_names = sorted({root.name for day in days for root in day.iterdir()})
    random.Random(1).shuffle(real_names)
    new_names = {name: f"gpu{number:03d}" for number, name in enumerate(real_names)}
    for day in days:
        for root in list(day.iterdir()):
            for file in ("etc/hostname", "proc/sys/kernel/hostname"):
                (root / file).write_text(new_names[root.name])
            root.rename(day / new_names[root.name])
        assert site.run("ingest", *day.iterdir(), "--at", f"{day.name}T02:00Z").status == 0

    def hosts_with(severity, fields=".*"):
        rows = [row for row in findings if row["severity"] == severity and re.fullmatch(fields, row["field"])]
        return {real_names[int(row["host"][3:])] for row in rows}

    findings = site.json("audit")["findings"]
    losses = "mercantour3-9,esterel10-3,chiclet-8"
    planned_losses = "chiclet-[1-8],chifflot-[1-8],gemini-[1-2],pyxis-[1-4]"
    assert hosts_with("critical") == set(hostsets.expand(f"{losses},{planned_losses},econome-24"))
    odd_in_their_cluster = (
        "chifflot-[2-3,6],econome-[11,23],mercantour1-[1-2,5-6,9-10],mercantour2-7,sagittaire-[11-12]"
    )
    as_bought = "esterel[8,12,21]-1"
    not_versions = r"(?!.*(firmware|bios)).*"
    assert hosts_with("warning", not_versions) == set(hostsets.expand(f"{odd_in_their_cluster},{as_bought}"))
    assert max(map(len, site.run("audit").err.splitlines())) < 300
