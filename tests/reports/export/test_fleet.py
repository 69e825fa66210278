"""The sheet for ops, and the columns that any table can take."""

import csv
import io

import pytest

import inv
from collector.inventory.load import load
from tests.lab import machines
from tests.site import night

pytestmark = pytest.mark.both_engines
OLD, NEW = "113-M3000100-102", "113-M3000100-103"


@pytest.fixture
def fleet(site):
    """On night 2, n1 has a new VBIOS on one GPU and a port down, and n2 is down. n3 never answers.

    n4 is only in the inventory.
    """
    n1, *_ = hosts = [machines.mi300x(f"n{number}") for number in (1, 2, 3)]
    for machine in hosts:
        del machine.gpus[2:]
    site.inventory(hosts=[{"name": "n1", "labels": {"rack": "r1"}}, "n2", "n3", "n4"])
    site.stored_fleet = load(site.folder / "inventory.yaml").fleet
    site.night_of(hosts, down={"n3"})
    n1.gpus[1].vbios, n1.nics[0].up = NEW, False
    site.night_of(hosts, down={"n2", "n3"})
    return hosts


def cells(site, table, columns, *more):
    return [tuple(row.values()) for row in site.json("export", table, "--columns", columns, *more)]


def test_a_row_for_each_host(site, fleet):
    rows = site.json("export", "fleet")
    assert list(rows[0])[:3] == ["host", "label.rack", "status"]
    assert len(rows[0]) - 1 <= 25
    shown = ("host", "label.rack", "status", "last_seen", "gpu_count", "vbios", "critical")
    assert [tuple(map(row.get, shown)) for row in rows] == [
        ("n1", "r1", "ok", night(2), 2, f"{OLD}; {NEW}", 1),
        ("n2", None, "refused", night(1), 2, OLD, 0),
        ("n3", None, "refused", None, None, None, 0),
        ("n4", None, "never_tried", None, None, None, 0),
    ]
    audited = [row["rule"] for row in site.json("audit", "n1")["findings"]]
    assert (rows[0]["findings"], rows[0]["rules"]) == (len(audited), "; ".join(sorted(audited)))
    assert cells(site, "fleet", "status,vbios,findings", "n1", "--at", night(1)) == [("ok", OLD, 0)]
    assert site.json("export", "fleet", "--at", "2025-01-01") == []
    assert str(inv.table("fleet")["findings"].dtype) == "Int64"


def test_acknowledged_findings_and_retired_hosts(site, fleet):
    site.run("ack", "n1", "--rule", "port-down", "--reason", "cable on order")
    site.run("hosts", "--retire", "n2")
    assert cells(site, "fleet", "host,critical,acknowledged", "n[1-3]") == [("n1", 0, 1), ("n3", 0, 0)]
    assert cells(site, "fleet", "status,findings", "n2") == [("retired", None)]


def test_conditions_on_the_sheet(site, fleet):
    for condition, hosts in {
        f"vbios={NEW}": ["n1"],
        "vbios=unknown": ["n3", "n4"],
        "status!=ok": ["n2", "n3", "n4"],
        "critical>0": ["n1"],
        "rack=none": ["n2", "n3", "n4"],
    }.items():
        assert [host for (host,) in cells(site, "fleet", "host", "--where", condition)] == hosts


def test_any_table_takes_any_field(site, fleet):
    n1 = fleet[0]
    columns = "host,rack,status,last_seen,host.kernel,bios_version"
    for table in ("gpus", "ports", "assets", "changes", "findings", "labels"):
        assert set(cells(site, table, columns, "n1")) == {("n1", "r1", "ok", night(2), n1.kernel, n1.bios)}
    assert cells(site, "hosts", "gpu.vbios,gpu.compute_units", "n1") == [(f"{OLD}; {NEW}", 304)]
    assert cells(site, "gpus", "gpu.vbios,gpu.firmware.mec", "n2")[0][0] == OLD
    assert {host for (host,) in cells(site, "nics", "host", "--where", "status!=ok")} == {"n2"}
    site.run("export", "gpus", "--columns", "host.kernl").assert_refused('did you mean "host.kernel"')
    site.run("export", "gpus", "--columns", "gpu.*").assert_refused("wildcards cannot be used here")


def test_a_row_of_a_device_takes_the_fields_of_that_device(site, fleet):
    n1 = fleet[0]
    assert cells(site, "changes", "gpu.serial", "--where", "field=gpu.vbios") == [(n1.gpus[1].serial,)]
    assert cells(site, "changes", "gpu.serial", "--where", "field=port.state") == [(None,)]
    assert set(cells(site, "firmware", "component,gpu.vbios", "n1")) == {
        (gpu.address, gpu.vbios) for gpu in n1.gpus
    }
    assert dict(cells(site, "nics", "component,port.state", "n1"))[n1.nics[0].address] == "down"
    assert set(cells(site, "disks", "gpu.vbios", "n1")) == {(f"{OLD}; {NEW}",)}


def test_rows_of_a_host_that_is_down_say_how_old_they_are(site, fleet):
    assert {
        (row["host"], row["stale_fields"], row["stale_since"]) for row in site.json("export", "gpus")
    } == {
        ("n1", None, None),
        ("n2", "all", night(1)),
    }
    assert set(cells(site, "gpus", "stale_since", "--at", night(1))) == {(None,)}
    assert {(row["host"], row["stale_since"]) for row in site.json("export", "assets")} == {
        ("n1", None),
        ("n2", night(1)),
    }


def test_changes_and_scans_in_a_span(site, four_nights):
    times = [time for (time,) in cells(site, "changes", "first_seen")]
    assert (times, times[0], times[-1]) == (sorted(times), night(2), night(4))
    assert set(cells(site, "changes", "first_seen", "--since", night(3))) == {(night(4),)}
    assert cells(site, "scans", "scan,failed", "--since", night(2), "--at", night(3)) == [(2, 0), (3, 1)]
    site.night_of(four_nights[:1])
    assert list(inv.table("scans", "n2")["scan"]) == [1, 2, 3, 4]
    site.run("export", "gpus", "--since", "7d").assert_refused("one moment", "changes")


def test_outages_and_incidents_in_csv_and_since_a_time(site):
    machine = machines.h100("n1")
    site.night_of([machine])
    site.night_of([machine], down={"n1"})
    machine.bios = "2.5.0"
    machine.kmsg.append((100, "NVRM: Xid (PCI:0000:05:00): 79, pid=1, GPU has fallen off the bus."))
    site.night_of([machine])

    def history(*more):
        return list(csv.DictReader(io.StringIO(site.run("history", "n1", "--format", "csv", *more).out)))

    rows = {row["kind"]: row for row in history()}
    assert [rows["outage"][name] for name in ("new", "first_seen", "ended_at")] == [
        "refused",
        night(2),
        night(3),
    ]
    assert (rows["incident"]["new"], rows["incident"]["severity"]) == ("Xid 79", "critical")
    assert [row["new"] for row in history("--field", "host.bios_version")] == ["2.5.0"]
    assert cells(site, "events", "code", "--since", "2020-01-01") == [("79",)]
    assert cells(site, "events", "code", "--since", night(5)) == []

    serial = site.json("events")["events"][0]["serial"]
    site.run("note", serial, "=RMA 7")
    of_part = list(csv.DictReader(io.StringIO(site.run("history", serial, "--format", "csv").out)))
    assert [row["kind"] for row in of_part] == ["stay", "incident", "firmware", "note"]
    stay, incident, _, note = of_part
    assert (stay["host"], stay["first_seen"]) == ("n1", night(1))
    assert (incident["host"], incident["first_seen"]) == ("n1", rows["incident"]["first_seen"])
    assert "Xid 79" in incident["detail"]
    assert note["detail"] == "'=RMA 7"
