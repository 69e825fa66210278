import gzip
import io

import pytest

from tests import PROJECT
from tests.lab import machines
from tests.lab.archives import contents
from tests.lab.nights import Nights, events, xid


@pytest.mark.both_engines
def test_a_run_goes_with_its_changes_incidents_boots_and_hosts(site):
    node = machines.h100("node")
    del node.gpus[2:]
    nights = Nights(site, node)
    before = contents(site.db)["node"]
    nights.log(node, xid(node.gpus[0], 79))
    node.bios = "9.9"
    nights.fleet.append(machines.cpu_only("stranger"))
    nights.next()
    nights.mail()
    assert site.run("db", "forget", "scan:2", "--yes").out.endswith("with 2 observations\n")
    del before.history["readings"]
    assert (contents(site.db), events(site), site.run("db", "check").status) == ({"node": before}, [], 0)
    nights.next()
    assert ("Xid 79" in (mail := nights.mail()), "9.9" in mail) == (True, True)
    assert [each["scan"] for each in site.json("scans")] == [1, 3]


def test_it_asks_first(site, four_nights, monkeypatch):
    for answer, runs in (("", 4), ("n\n", 4), ("Y\n", 3)):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        result = site.run("db", "forget", "scan:2")
        assert ("with 3 observations, for good?" in result.err, len(site.json("scans"))) == (True, runs)
        assert result.status == (2 if runs == 4 else 0)
    site.run("db", "forget", "scan:2", "--yes").assert_refused("there is no scan:2")
    site.run("db", "forget", "yesterday").assert_refused("as scan:12")


def test_in_an_archive_of_the_first_release(site):
    site.db.write_bytes(
        gzip.decompress((PROJECT / "tests/fixtures/releases/0.1.0/inventory.db.gz").read_bytes())
    )
    assert site.run("db", "forget", "scan:2", "--yes").status == site.run("db", "upgrade").status == 0
    assert (
        site.sql("SELECT count(*) FROM observations WHERE scan_id = 2"),
        site.run("db", "check").status,
    ) == ([(0,)], 0)
