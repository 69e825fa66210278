import json

import pytest

from tests.lab import machines, roots
from tests.site import night, nodeset

pytestmark = pytest.mark.both_engines


def test_retiring(site, four_nights):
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
    site.inventory(four_nights[2])
    site.run("scan")
    assert nodeset(site) == "n[1,3]\n"
    site.run("hosts", "--retire").assert_refused("--retire HOSTS")


def test_renaming(site, four_nights):
    before = site.json("history", "n1")["changes"]
    site.run("hosts", "--rename", "n1", "n2").assert_refused("another machine")
    site.run("hosts", "--rename", "n1", "a b").assert_refused("not a valid host name")
    assert site.run("hosts", "--rename", "n1", "r1").status == 0
    assert site.json("history", "r1")["changes"] == [change | {"host": "r1"} for change in before]
    four_nights[0].name, four_nights[0].bmc = "s1", "7.20"  # It was scanned under its new name first.
    site.night_of(four_nights[:1])
    assert "histories were joined" in site.run("hosts", "--rename", "r1", "s1").err
    assert nodeset(site) == "n[2-3],s1\n"
    assert [each["field"] for each in site.json("history", "s1")["changes"]][1:4] == [
        *("gpu.driver_version", "gpu", "host.bmc_firmware")
    ]


def test_an_old_name_still_finds_the_host(site, four_nights):
    site.run("hosts", "--rename", "n1", "q1")
    site.run("hosts", "--rename", "q1", "r1")
    site.run("note", "n1", "ticket 7")
    for command in (["show"], ["history"], ["hosts"], ["audit"], ["note"], ["export", "gpus"]):
        assert site.json(*command, "n1") == site.json(*command, "q1") == site.json(*command, "r1")
    assert site.run("history", "n1").out.count("and is now r1") == 2
    assert site.json("count", "gpu.model", "n[1-2]")[0]["hosts"] == "n2,r1"
    copy = site.new_archive("copy.db")
    site.run("db", "merge", site.db, "--db", copy)
    assert site.json("show", "n1", "--db", copy)["host"] == "r1"
    site.observe(machines.cpu_only("n1"))  # Another machine takes the name.
    assert site.json("show", "n1")["gpus"] == []


@pytest.mark.parametrize("listed", ["n1", "g1"])
def test_old_captures_follow_a_renamed_host(site, listed):
    site.inventory(hosts=[listed])
    (site.folder / "spool").mkdir()
    (site.folder / "spool/g1.json").write_text(json.dumps(roots.capture(machines.cpu_only("g1"))))
    site.run("ingest", "spool", "-i", "inventory.yaml")
    site.run("hosts", "--rename", "g1", "n1")
    assert site.json("ingest", "spool", "-i", "inventory.yaml")["stored"] == ["n1"]
    assert nodeset(site) == "n1\n"


@pytest.mark.slow
@pytest.mark.parametrize("root", [True, False])
def test_a_new_name_with_old_serials(site, root):
    old, donor, new = machines.mi300x("old"), machines.mi300x("donor"), machines.mi300x("new")
    for machine in (old, donor, new):
        machine.unreadable = set() if root else {"/sys/class/dmi/id/product_serial"}
    site.observe(old)
    site.observe(donor)
    site.inventory(machines.cpu_only("login"))
    site.run("scan", "--quiet", "-i", "inventory.yaml")
    old.name, new.gpus = "r1", donor.gpus
    old.replace_gpu(0)
    site.inventory(old, new)
    lines = site.run("scan", "-i", "inventory.yaml").err.splitlines()
    assert [line for line in lines if "rename" in line] == [
        "r1 has the serials of old; to join their histories, run: inv hosts --rename old r1"
    ]
    mail = site.run("scan", "--quiet", "-i", "inventory.yaml").out
    assert "r1: new, with the serials of old. See `inv hosts --rename old r1`" in mail
    assert site.json("scan", "-i", "inventory.yaml")["renamed"] == []
