"""`inv history` of a host and of a device."""

import pytest

from tests.lab import machines
from tests.site import night

pytestmark = pytest.mark.both_engines


def test_the_life_of_a_host(site, four_nights):
    lines = [" ".join(line.split()[2:5]) for line in site.run("history", "n2").out.splitlines()]
    assert [line[:12] for line in lines] == [
        "first seen",
        "could not be",
        "back again",
        "gpu replaced",
        f"gpu {four_nights[1].gpus[1].serial}"[:12],
        "last seen",
    ]
    life = site.json("history", "n2")
    assert [(each["first_failed"], each["back_at"]) for each in life["outages"]] == [(night(3), night(4))]
    assert [each["field"] for each in site.json("history", "n1")["changes"]] == ["gpu.driver_version"] * 2 + [
        "gpu"
    ]
    site.run("history", "n2", "--field", "gpu.vbois").assert_refused("did you mean")
    site.run("history", "n9").assert_refused("unknown host")
    site.run("history").assert_refused("SERIAL")


def test_the_life_of_a_part(site, four_nights):
    def stays(serial):
        keys = ("host", "component", "first_seen", "last_seen", "current")
        return [tuple(stay[key] for key in keys) for stay in site.json("history", "--serial", serial)]

    assert stays(four_nights[1].gpus[1].serial) == [
        ("n1", "0000:05:00.0", night(1), night(3), False),
        ("n2", "0000:27:00.0", night(4), night(4), True),
    ]
    (arrival,) = site.json("history", "n2")["arrivals"]
    assert (arrival["id"], arrival["first_seen"]) == (four_nights[1].gpus[1].serial, night(4))
    (earlier,) = arrival["earlier"]
    assert earlier.items() <= site.json("history", "--serial", arrival["id"])[0].items()
    assert f"{arrival['id']} had been in n1 0000:05:00.0 (" in site.run("history", "n2").out
    n1 = four_nights[0]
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


def test_a_serial_needs_no_option(site, four_nights):
    serial = four_nights[1].gpus[1].serial
    assert site.json("history", serial) == site.json("history", "--serial", serial)
    site.run("history", serial, "--since", "7d").assert_refused("are for hosts")


def test_the_history_of_several_hosts(site, four_nights):
    site.inventory(groups={"all": ["n[1-3]"], "one": ["n1"]})
    site.ingest(site.root(four_nights[2]), "-i", "inventory.yaml")
    assert site.json("history", "@one") == {"hosts": [site.json("history", "n1")]}
    lines = [" ".join(line.split()[1:]) for line in site.run("history", "@all").out.splitlines()]
    assert lines[0] == "n[1-3] first seen"
    assert lines[1].startswith("n1 gpu.driver_version 6.8.5 -> 6.10.5")
    assert lines[2].startswith("n2 could not be read in 1 try")
    late = site.json("history", "n1", "n2", "--since", night(4))["hosts"]
    assert [[change["field"] for change in each["changes"]] for each in late] == [["gpu"], ["gpu"]]
    assert "could not" not in site.run("history", "n2", "--until", night(2)).out
