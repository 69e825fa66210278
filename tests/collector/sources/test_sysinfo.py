"""Imported sysinfo.csv files as history, alone and between scans."""

from tests.lab import machines
from tests.lab.sysinfo_files import OLD_LAYOUT, save
from tests.site import brief, night


def test_imports_are_history_and_can_be_diffed(site):
    later = OLD_LAYOUT.replace("09:30", "09:45").replace("5.4.3", "5.5.0").replace("1700", "1500")
    assert site.run("ingest", save(site, later, "b.csv"), save(site, OLD_LAYOUT, "a.csv")).status == 0
    expected = [
        ("host.rocm_version", "changed", None, "5.4.3", "5.5.0"),
        ("sysinfo.max_sclk", "changed", None, 1700, 1500),
    ]
    assert brief(site.json("drift")["changes"]) == expected
    assert (
        brief(site.json("diff", "node.example.org@2023-03-07T08:31Z", "node.example.org")["changes"])
        == expected
    )


def test_an_import_never_makes_drift_against_a_scan(site):
    machine = machines.mi300x("node")
    for _ in range(2):
        assert site.observe(machine) == []
        assert site.ingest(save(site, OLD_LAYOUT)) == []
    assert site.run("ingest", "sysinfo.csv").status == 0  # At its own time, before the first scan.
    assert site.observe(machine) == []
    assert [row["host"] for row in site.json("hosts")] == ["node"]
    assert site.json("export", "changes") == site.json("export", "profiles") == []
    assert site.json("export", "hosts", "--at", night(2))[0]["kernel"] == machine.kernel
    assert len(site.json("export", "gpus", "--at", night(2))) == 8
    machine.kernel = "6.8.0"
    site.ingest("sysinfo.csv")
    assert [change["old"] for change in site.observe(machine)] == ["5.15.0-119-generic"]


def test_an_import_does_not_bring_a_failed_host_back(site):
    site.inventory(hosts=[{"name": "node", "root": "nowhere"}])
    assert site.run("scan", "--quiet").out
    site.run("ingest", save(site, OLD_LAYOUT), "--at", "now")
    assert [(row["host"], row["status"]) for row in site.json("hosts")] == [("node", "probe_failed")]


def test_a_new_partition_mode_between_imports_is_one_change(site):
    for mode in ("SPX", "QPX"):
        site.observe(machines.mi300x("node", mode))
        site.run("ingest", save(site, site.run("export", "sysinfo").out), "--db", "imports.db")
    assert [row["field"] for row in site.json("export", "changes", "--db", "imports.db")] == [
        "sysinfo.compute_partition"
    ]
