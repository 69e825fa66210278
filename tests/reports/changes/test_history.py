"""`hosts --where`, `history`, and retiring and renaming hosts."""

import pytest

from tests.lab import machines
from tests.site import night

pytestmark = pytest.mark.both_engines


@pytest.fixture
def fleet(site):
    """On night 2 n1 gets a new driver, on night 3 n2 is down, and on night 4 a GPU goes from n1 to n2."""
    n1, n2, n3 = fleet = [machines.mi300x(f"n{number}") for number in (1, 2, 3)]
    for machine in fleet:
        del machine.gpus[2:]
    n3.nics[0].firmware, n3.nics[1].up = "28.41.1000", False
    site.night_of(fleet)
    n1.upgrade_driver("6.10.5")
    site.night_of(fleet)
    site.night_of(fleet, down={"n2"})
    n2.gpus[1].serial, n2.gpus[1].unique_id = n1.gpus[0].serial, n1.gpus[0].unique_id
    n1.replace_gpu(0)
    site.night_of(fleet)
    return fleet


def nodeset(site, *conditions, more=()):
    return site.run("hosts", *(f"--where={each}" for each in conditions), *more, "--format", "nodeset").out


def test_where(site, fleet):
    assert nodeset(site, "gpu.driver_version<6.10") == "n[2-3]\n"
    assert nodeset(site, "gpu.driver_version < 6.10", more=["--at", night(1)]) == "n[1-3]\n"
    assert nodeset(site, "gpu.model=*mi300x*", "port.state!=up", "host.cmdline.iommu=pt") == "n3\n"
    assert nodeset(site, "nic.firmware>=28.41", "nic.numa_node=0") == "n3\n"
    assert nodeset(site, "nic.firmware>=28.41", "nic.numa_node=1") == ""  # Not one and the same NIC.
    assert nodeset(site, "status!=ok", more=["--at", night(3)]) == "n2\n"
    assert nodeset(site, f"last_seen<{night(3)}", more=["--at", night(3)]) == "n2\n"
    assert nodeset(site, f"last_seen>={night(4)}, <2026-01-01", "host.cmdline.nosmt=none") == "n[1-3]\n"
    assert [row["component"] for row in site.json("export", "nics", "--where", "port.state=down")] == [
        "0000:91:00.0"
    ]
    for bad, words in {
        "gpu.vbois=1": "did you mean",
        "gpu.vbios": "in quotes",
        "gpu.driver_version<6.10 and gpu.vendor=nvidia": "repeat --where",
        "host.kernel>=6,7": "no range",
        "host.gpu_count>x": "a number",
        "stats=ok": "status",
    }.items():
        site.run("hosts", "--where", bad).assert_refused(words)
    assert [row["count"] for row in site.json("count", "gpu.driver_version", "--at", "2025-03-01")] == [6]


def test_the_life_of_a_host(site, fleet):
    lines = [" ".join(line.split()[2:5]) for line in site.run("history", "n2").out.splitlines()]
    assert [line[:12] for line in lines] == [
        "first seen",
        "could not be",
        "back again",
        "gpu replaced",
        f"gpu {fleet[1].gpus[1].serial}"[:12],
        "last seen",
    ]
    life = site.json("history", "n2")
    assert [(each["first_failed"], each["back_at"]) for each in life["outages"]] == [(night(3), night(4))]
    assert [each["field"] for each in site.json("history", "n1")["changes"]] == ["gpu.driver_version"] * 2 + [
        "gpu"
    ]
    site.run("history", "n2", "--field", "gpu.vbois").assert_refused("did you mean")
    site.run("history", "n9").assert_refused("unknown host")
    site.run("history").assert_refused("--serial")


def test_the_life_of_a_part(site, fleet):
    def stays(serial):
        keys = ("host", "component", "first_seen", "last_seen", "current")
        return [tuple(stay[key] for key in keys) for stay in site.json("history", "--serial", serial)]

    assert stays(fleet[1].gpus[1].serial) == [
        ("n1", "0000:05:00.0", night(1), night(3), False),
        ("n2", "0000:27:00.0", night(4), night(4), True),
    ]
    (arrival,) = site.json("history", "n2")["arrivals"]
    assert (arrival["id"], arrival["first_seen"]) == (fleet[1].gpus[1].serial, night(4))
    assert arrival["earlier"] == site.json("history", "--serial", arrival["id"])[:1]
    assert f"{arrival['id']} had been in n1 0000:05:00.0 (" in site.run("history", "n2").out
    n1 = fleet[0]
    parts = {
        n1.nics[1].guid.to_bytes(8).hex(":", 2): "0000:91:00.0",
        n1.disks[0].serial.lower(): "0000:31:00.0",
        n1.dimms["DIMM_B1"].serial: "DIMM_B1",
    }
    for serial, component in parts.items():
        assert stays(serial) == [("n1", component, night(1), night(4), True)]
    assert len(stays(n1.disks[1].serial)) == 1  # Whatever names its reboots gave it.
    site.run("history", "--serial", "%").assert_refused("no part")


def test_a_part_that_comes_to_an_empty_slot_is_traced_too(site):
    machine = machines.cpu_only("node")
    site.observe(machine)
    assert site.run("history", "node").err == "no changes\n"
    dimm = machine.dimms["DIMM_B1"]
    machine.lose_dimm("DIMM_B1")
    site.observe(machine)
    machine.dimms["DIMM_B1"] = dimm
    site.observe(machine)
    assert f"{dimm.serial} had been in node DIMM_B1 (" in site.run("history", "node", "--field", "dimm").out


def test_retiring(site, fleet):
    assert site.run("hosts", "--retire", "n2").status == 0
    for command in (["hosts"], ["export", "gpus"], ["export", "changes"]):
        assert "n2" not in {row["host"] for row in site.json(*command)}
    assert "n2" in {row["host"] for row in site.json("export", "gpus", "--at", night(4))}
    assert [row["status"] for row in site.json("hosts", "--all")] == ["ok", "retired", "ok"]
    assert site.run("history", "n2").out.endswith("retired\n")
    assert site.run("show", "n2").status == 0
    site.run("hosts", "--restore", "n2")
    assert nodeset(site) == "n[1-3]\n"
    site.run("hosts", "--retire", "n[2-3]")
    site.inventory(fleet[2])
    site.run("scan")
    assert nodeset(site) == "n[1,3]\n"
    site.run("hosts", "--retire").assert_refused("--retire HOSTS")


def test_renaming(site, fleet):
    before = site.json("history", "n1")["changes"]
    site.run("hosts", "--rename", "n1", "n2").assert_refused("another machine")
    site.run("hosts", "--rename", "n1", "a b").assert_refused("no host name")
    assert site.run("hosts", "--rename", "n1", "r1").status == 0
    assert site.json("history", "r1")["changes"] == [change | {"host": "r1"} for change in before]
    fleet[0].name, fleet[0].bmc = "s1", "7.20"  # It was scanned under its new name first.
    site.night_of(fleet[:1])
    assert "histories are one" in site.run("hosts", "--rename", "r1", "s1").err
    assert nodeset(site) == "n[2-3],s1\n"
    assert [each["field"] for each in site.json("history", "s1")["changes"]][1:4] == [
        *("gpu.driver_version", "gpu", "host.bmc_firmware")
    ]
