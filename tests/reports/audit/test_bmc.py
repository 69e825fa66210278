"""A BMC's word beside its host's: each rule, its healthy near miss, and the other commands."""

import pytest

from tests.lab import bmc as lab
from tests.lab import machines
from tests.lab.bmc import BIOS, IMAGES, PENDING, POWER, SYSTEM
from tests.lab.nights import Nights
from tests.site import brief, night, nodeset


class Rack:
    """Three hosts, and the trees of their BMCs."""

    def __init__(self, site):
        self.site, self.hosts = site, [machines.mi300x(f"n{number}") for number in (1, 2, 3)]
        for host in self.hosts:
            del host.gpus[2:]
        self.trees = {
            host.name: lab.server_tree(f"SYS{host.serial}", [gpu.serial for gpu in host.gpus])
            for host in self.hosts
        }
        self.n1, self.nights = self.trees["n1"], Nights(site, *self.hosts)
        self._read_bmcs()

    def _read_bmcs(self):
        return self.site.reuse_step(("BMCs", self.site.nights, self.trees), self._ingest_trees)

    def _ingest_trees(self):
        folders = [
            tree.write(self.site.folder / f"{self.site.nights}/{name}") for name, tree in self.trees.items()
        ]
        return brief(self.site.json("ingest", *folders, "--at", night(self.site.nights))["changes"])

    def next(self):
        self.nights.next()
        return self._read_bmcs()

    def findings(self):
        return [
            (each["host"], each["rule"], each["component"]) for each in self.site.json("audit")["findings"]
        ]


@pytest.fixture
def rack(site):
    return Rack(site)


def supplies(tree):
    return tree[POWER]["PowerSupplies"]


def test_spare_images_and_each_hosts_own_settings_are_no_drift_and_no_outlier(site, rack):
    own = "HttpDev1Ip", "IscsiDev1Con1IsId", "Ipv6Duid", "ServerOtherInfo"
    for name, tree in rack.trees.items():
        tree[BIOS]["Attributes"] |= dict.fromkeys(own, name == "n1")
    rack.n1[f"{IMAGES}/Backup_BMC"]["Version"] = "0.99"
    rack.n1[BIOS]["Attributes"] |= {
        "BootOption1": "UEFI PXE IPv4 (MAC:7CC255501234)",
        "SerialNumber": "other",
    }
    assert (rack.next(), rack.findings(), site.run("diff", "n1", "n2").status) == ([], [], 0)


@pytest.mark.parametrize(
    ("status", "rule"),
    [
        ({"Health": "Critical", "State": "Enabled"}, "psu-failed"),
        ({"Health": None, "State": "UnavailableOffline"}, "psu-failed"),
        ({"State": "Absent"}, "psu-failed"),
        ({"Health": "Warning", "State": "Enabled"}, "psu-warning"),
        ({"Health": "OK", "State": "StandbySpare"}, None),
    ],
)
def test_a_power_supplys_state(rack, status, rule):
    supplies(rack.n1)[1]["Status"] = status
    rack.n1["/Chassis/1"]["Status"]["Health"] = "Critical" if rule == "psu-failed" else "OK"
    rack.next()
    assert rack.findings() == ([("n1", rule, "PSU1")] if rule else [])


def test_a_supply_that_is_gone_from_every_host_until_it_is_back(rack):
    for tree in rack.trees.values():
        supplies(tree)[1] = {"Name": "PSU1", "Status": {"State": "Absent"}}
    assert [change[:3] for change in rack.next()] == [("psu", "removed", "PSU1")] * 3
    assert rack.findings() == [(name, "missing-device", "PSU1") for name in rack.trees]
    for name, tree in rack.trees.items():
        supplies(tree)[1] = supplies(tree)[0] | {"Name": "PSU1", "SerialNumber": f"NEW{name}"}
    rack.next()
    assert rack.findings() == []


def test_an_image_that_repeats_a_parts_firmware_is_no_second_change_or_finding(rack):
    for tree in rack.trees.values():
        tree.add(f"{IMAGES}/PowerSupply3", Version="2.1")
    rack.next()
    supplies(rack.n1)[2]["FirmwareVersion"] = rack.n1[f"{IMAGES}/PowerSupply3"]["Version"] = "1.9"
    assert [change[0] for change in rack.next()] == ["psu.firmware"]
    assert rack.findings() == [("n1", "mixed-platform-firmware", "PSU2")]


def test_what_a_bmc_cannot_see_without_power_is_not_gone(rack):
    rack.n1[SYSTEM]["PowerState"] = "Off"
    for path in (f"{SYSTEM}/Processors/GPU0", "/Chassis/UBB", f"{IMAGES}/HGX_FW_BMC_0"):
        rack.n1.remove(path)
    assert (rack.next(), rack.findings()) == ([], [])


def test_a_setting_with_brackets_in_its_name(site, rack):
    rack.n1[BIOS]["Attributes"][name := "Hyper-Threading[ALL]#F27F"] = "Enable"
    rack.next()
    assert nodeset(site, f"bios.{name}=Enable") == "n1\n"
    for command in (["count"], ["show", "n1"], ["explain", "n1"]):
        assert "Enable" in site.run(*command, f"bios.{name}").out


def test_old_entries_stay_old_when_the_bmcs_zone_changes(rack):
    (tree := rack.trees.setdefault("n4", lab.server_tree("S4"))).log("2024-01-01T12:00:00-06:00", "Long ago")
    for created in ("2024-01-01T12:00:00-06:00", "2024-01-01T12:00:00-05:00", "2024-01-01T18:00:00Z"):
        tree[f"{lab.LOG}/1"]["Created"] = created
        rack.next()
    assert [each["severity"] for each in rack.site.json("events", "--all")["events"]] == ["info"]


def test_a_pending_setting_and_then_an_outlier(site, rack):
    rack.n1[PENDING]["Attributes"] = dict(rack.n1[BIOS]["Attributes"])  # Some BMCs list all of them.
    assert (rack.next(), rack.findings()) == ([], [])
    rack.n1[PENDING]["Attributes"]["ProcSMT"] = "Disabled"
    assert (rack.next(), rack.findings()) == ([], [("n1", "bios-pending", None)])
    rows = site.json("export", "bios_settings")
    assert [(row["host"], row["value"], row["pending"]) for row in rows if row["pending"]] == [
        ("n1", "Enabled", "Disabled")
    ]
    rack.n1[BIOS]["Attributes"]["ProcSMT"] = "Disabled"
    assert rack.next() == [("bios.ProcSMT", "changed", None, "Enabled", "Disabled")]
    assert rack.findings() == [("n1", "outlier", None)]
    assert nodeset(site, "bios.ProcSMT=Disabled") == "n1\n"
    assert "bios.ProcSMT" in site.run("diff", "n1", "n2").out
    assert "ProcSMT: Disabled" in site.run("explain", "n1", "bios.ProcSMT").out


@pytest.mark.parametrize(
    ("status", "count"),
    [({"Health": "Critical"}, 1), ({"Health": "Warning"}, 0), ({"HealthRollup": "Critical"}, 0)],
)
def test_a_part_that_the_bmc_calls_critical(rack, status, count):
    rack.n1[f"{SYSTEM}/Processors/CPU0"]["Status"] |= status
    rack.next()
    assert rack.findings() == [("n1", "critical-part", None)] * count


def test_a_gpu_that_only_the_bmc_sees(site, rack):
    for name, tree in rack.trees.items():
        tree.add(f"{SYSTEM}/Processors/GPU2", ProcessorType="GPU", SerialNumber=f"77{name}")
        tree.add(f"{SYSTEM}/Processors/GPU3", ProcessorType="GPU", Status={"State": "Absent"})
    rack.next()
    assert rack.findings() == [(name, "gpu-only-in-bmc", None) for name in rack.trees]
    assert "the BMC also sees GPU2 77n1" in site.run("audit", "n1").out


@pytest.mark.both_engines
def test_only_a_new_critical_entry_of_the_log_is_a_finding_until_a_reboot(site):
    def incidents():
        return [
            (each["kind"], each["code"], each["severity"], each["count"])
            for each in site.json("events", "--all")["events"]
        ]

    (tree := lab.server_tree("S1")).log("2024-01-01T00:00:00Z", "Long ago")
    site.ingest(tree.write(site.folder / "first/n1"))
    rack = Rack(site)
    rack.n1.log("2024-01-01T00:00:00Z", "Long ago")
    rack.n1.log(night(3), "A fan is slow", "Warning")
    rack.next()
    assert (incidents(), rack.findings()) == ([("bmc", "PowerSupplyFailure", "info", 1)], [])
    rack.n1.log("1970-01-01T00:00:09+00:00", "CPU 1 has an internal error", code="IDRAC.2.8.CPU0000")
    rack.next()
    rack.n1.log(night(5), "All is well", "OK")
    rack.next()
    assert ("bmc", "CPU0000", "critical", 1) in incidents()
    assert (len(incidents()), rack.findings()) == (2, [("n1", "incident", None)])
    rack.n1[lab.LOG]["Members"].clear()
    rack.next()
    assert (len(incidents()), len(rack.findings())) == (2, 1)
    rack.nights.reboot(rack.hosts[0])
    rack.next()
    assert rack.findings() == []


def test_expectations_rollouts_and_counts(site, rack):
    rack.n1[f"{IMAGES}/CPLD"]["Version"] = "F6"
    rack.next()
    assert [
        (row["platform_firmware.CPLD"], row["hosts"]) for row in site.json("count", "platform_firmware.CPLD")
    ] == [("F5", "n[2-3]"), ("F6", "n1")]
    (site.folder / "inventory.yaml").write_text("""
        groups: {all: {hosts: ["n[1-3]"], expect: {bmc.psu_count: 4, bios.NumaNodesPerSocket: 4}}}
        rollouts:
          - {name: cpld, hosts: "@all", set: {platform_firmware.CPLD: F6}, start: 2025-03-01, due: 2999-01-01}
    """)
    (rollout,) = site.json("rollout")["rollouts"]
    assert (rollout["done"], rollout["behind"]) == (["n1"], ["n2", "n3"])
    assert {(each["rule"], each["field"]) for each in site.json("audit")["findings"]} == {
        ("expectation", "bios.NumaNodesPerSocket")
    }


def test_a_host_without_a_bmc_is_no_outlier_and_differs_in_nothing(site, rack):
    (other := machines.mi300x("n4")).gpus[2:] = []
    site.night_of([*rack.hosts, other])
    assert (rack.findings(), site.run("diff", "n1", "n4").status) == ([], 0)


@pytest.mark.both_engines
def test_a_baseboard_is_followed_by_its_serial_through_a_prune_and_a_merge(site, rack):
    serial = rack.n1["/Chassis/UBB"]["SerialNumber"]
    for _ in range(3):
        rack.next()
    rack.n1["/Chassis/UBB"]["SerialNumber"], rack.trees["n2"]["/Chassis/UBB"]["SerialNumber"] = "NEW7", serial
    assert [change[:3] for change in rack.next()] == [("board", "replaced", "UBB")] * 2
    stays = site.json("history", "--serial", serial)
    assert [(each["host"], each["current"]) for each in stays] == [("n1", False), ("n2", True)]
    drift = site.run("drift", "--since", "2025-01-01").out
    assert site.run("db", "prune", "--before", "2026-01-01").status == 0
    other = site.new_archive("other.db")
    assert site.run("db", "merge", site.db, "--db", other).status == 0
    for archive in (site.db, other):
        assert site.run("drift", "--since", "2025-01-01", "--db", archive).out == drift
        assert site.run("db", "check", "--db", archive).status == 0
