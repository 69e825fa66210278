import pytest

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
    site.run("hosts", "--rename", "n1", "a b").assert_refused("no host name")
    assert site.run("hosts", "--rename", "n1", "r1").status == 0
    assert site.json("history", "r1")["changes"] == [change | {"host": "r1"} for change in before]
    four_nights[0].name, four_nights[0].bmc = "s1", "7.20"  # It was scanned under its new name first.
    site.night_of(four_nights[:1])
    assert "histories are one" in site.run("hosts", "--rename", "r1", "s1").err
    assert nodeset(site) == "n[2-3],s1\n"
    assert [each["field"] for each in site.json("history", "s1")["changes"]][1:4] == [
        *("gpu.driver_version", "gpu", "host.bmc_firmware")
    ]
