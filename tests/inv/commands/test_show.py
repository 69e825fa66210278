import sys

import pytest

from reports import ledger
from tests.lab import machines
from tests.lab.nights import Nights, xid
from tests.site import night

pytestmark = pytest.mark.both_engines


def test_show(site, mixed_fleet):
    lines = [" ".join(line.split()) for line in site.run("show", "gpu10", "--all").out.splitlines()]
    assert "gpu.compute_units 304" in lines
    assert "gpu.firmware.mec 0x000000b2 0000:05:00.0" in lines
    assert any(line.startswith("0000:05:00.0 113-M3000100-103") for line in lines)
    shown = site.json("show", "gpu10")
    assert [len(shown[table]) for table in ("hosts", "gpus", "links", "agents")] == [1, 8, 28, 10]


def test_show_fields(site, mixed_fleet):
    def lines(*arguments):
        return [line.split() for line in site.run("show", *arguments).out.splitlines()]

    assert lines("gpu9", "gpu.vbios", "host.cmdline.iommu") == [
        ["gpu.vbios", "113-M3000100-102"],
        ["host.cmdline.iommu", "pt"],
    ]
    assert lines("gpu10", "gpu.vbios")[0] == ["gpu.vbios", "113-M3000100-103", "0000:05:00.0"]
    assert {"gpu.firmware.mec", "gpu.model"} <= {line[0] for line in lines("gpu9", "gpu")}
    assert lines("gpu9", "host.cmdline") == lines("gpu9", "host.cmdline.*")
    site.run("count", "host.cmdline").assert_refused("write a whole name")
    site.run("show", "gpu9", "aisle").assert_refused("labels come from the inventory")
    assert site.json("show", "gpu10", "gpu.firmware.mec")["values"][0] == {
        "field": "gpu.firmware.mec",
        "component": "0000:05:00.0",
        "part": None,
        "value": "0x000000b2",
        "last_read": None,
    }
    assert site.run("show", "login", "gpu.vbios") == (
        0,
        "",
        "login has no value for any of the fields that you named\n",
    )


def summary(site, *arguments):
    return [" ".join(line.split()) for line in site.run("show", *arguments).out.splitlines()]


def test_the_summary_has_health_first_from_the_stored_audit(site, monkeypatch):
    fleet = [machines.mi300x(f"n{number}") for number in (1, 2, 3)]
    site.night_of(fleet)
    fleet[0].nics[1].up = False
    for _ in range(3):
        site.night_of(fleet)
    with monkeypatch.context() as patched:
        patched.delattr(ledger, "read_afresh")
        title, finding, *rest = summary(site, "n1")
        assert summary(site, "n2")[0] == "n2, as seen on 2025-03-04 02:00: no findings"
    assert title == "n1, as seen on 2025-03-04 02:00: 1 finding"
    assert finding.startswith("critical port-down: port.state: down, was up")
    assert finding.endswith("open for 2 days")
    assert "GPUs 8 x AMD Instinct MI300X OAM, VBIOS 113-M3000100-102" in rest
    assert summary(site, f"n1@{night(1)}")[0].endswith(": no findings")
    assert summary(site, f"n1@{night(2)}")[1].endswith("; new")

    site.run("ack", "n1", "--reason", "ticket 7")
    title, finding, *_ = summary(site, "n1")
    assert title.endswith("no findings, 1 acknowledged")
    assert finding.endswith("acknowledged: ticket 7")


def test_the_summary_of_a_host_that_is_down_waived_or_retired(site, monkeypatch):
    fleet = [machines.cpu_only("n1"), machines.cpu_only("n2")]
    site.night_of(fleet)
    site.night_of(fleet, down={"n1"})
    assert summary(site, "n1")[:2] == [
        "n1, as seen on 2025-03-01 02:00: down, no findings",
        "down connection refused on port 22; last seen 2025-03-01",
    ]
    site.inventory(hosts=["n[1-2]"], waive=[{"hosts": "n1", "reason": "at the vendor"}])
    monkeypatch.setenv("INV_INVENTORY", "inventory.yaml")
    assert summary(site, "n1")[1].endswith("waived: at the vendor")
    site.run("hosts", "--retire", "n1")
    assert summary(site, "n1")[0].endswith("retired, and no longer audited")


def test_a_very_sick_host_fits_a_screen_with_the_worst_first(site, monkeypatch):
    node = machines.h100("n1")
    nights = Nights(site, node)
    nights.log(node, xid(node.gpus[0], 79), hour=3)
    for hour, gpu in enumerate(node.gpus[1:], 4):
        nights.log(node, xid(gpu, 92), hour=hour)
    nights.next()
    for number in range(5):
        site.run("note", "n1", f"ticket {number}")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("NO_COLOR", "1")
    lines = summary(site, "n1")
    assert len(lines) <= 23
    assert lines[1].startswith("critical incident: Xid 79")
    assert any(line.endswith("more, which --all shows") for line in lines)
    assert any(line.endswith("ticket 4") for line in lines)
    whole = site.run("show", "n1", "--all").out
    assert (whole.count("Xid 92"), whole.count("ticket")) == (7, 5)
