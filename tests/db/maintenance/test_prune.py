import pytest

from tests.lab import machines
from tests.lab.archives import contents, image, is_url
from tests.lab.maintenance import WHOLE
from tests.site import night


@pytest.mark.both_engines
def test_prune_drops_unchanged_nights_and_keeps_every_answer(site):
    node = machines.cpu_only("node")
    for number in range(1, 15):
        node.kernel = "6.8.0" if number > 4 else "5.15.0"
        site.night_of([node], down=["node"] * (number in (8, 9, 10)))

    def answers():
        counts = [site.json("count", "host.kernel", "--at", night(number)) for number in (3, 4, 5, 6, 9, 12)]
        return site.json("drift", "--since", night(1)), site.json("history", "node"), counts

    before, file = answers(), image(site.db)
    assert "would drop 4 observations" in site.run("db", "prune", "--before", night(13), "--dry-run").out
    assert image(site.db) == file
    assert "dropped 4 observations" in site.run("db", "prune", "--before", night(13)).out
    kept = site.sql("SELECT CAST(observed_at AS TEXT) FROM observations ORDER BY 1")
    assert [int(at[8:10]) for (at,) in kept] == [1, 4, 5, 7, 8, 9, 10, 11, 13, 14]
    assert (answers(), site.json("db", "check")) == (before, WHOLE)
    site.run("db", "upgrade", "--replay")
    assert answers() == before


@pytest.mark.both_engines
def test_prune_drops_retired_hosts_only_when_asked(site, pair):
    site.run("hosts", "--retire", "node")
    before, former = contents(site.db), image(site.db)
    for arguments in (["--before", "now"], ["--retired"], ["--retired", "--before", "now", "-n"]):
        assert site.run("db", "prune", *arguments).status == 0
        assert contents(site.db) == before
    assert "with all of node" in site.run("db", "prune", "--retired", "--before", "now").out
    assert (contents(site.db), site.json("db", "check")) == ({"cpu": before["cpu"]}, WHOLE)
    assert site.sql("SELECT count(*) FROM captures") == [(1,)]
    assert is_url(site.db) or site.db.stat().st_size < len(former)


@pytest.mark.both_engines
def test_news_is_told_once_across_a_prune(site):
    node, gone = machines.cpu_only("node"), machines.cpu_only("gone")
    site.inventory(node)
    site.run("scan")
    node.kernel = "6.8.0"
    site.root(node)
    site.run("scan")
    # The newest observation that has been told of goes, so the next scan's gets its id.
    site.inventory(gone)
    assert "6.8.0" in site.run("scan", "--quiet").out
    site.run("hosts", "--retire", "gone")
    site.run("db", "prune", "--retired", "--before", "now")
    node.bios = "3.0"
    site.inventory(node)
    assert site.run("scan", "--quiet").out.split(". See")[:-1] == ["node: host.bios_version 2.4.1 -> 3.0"]
