import pytest

from tests.lab import machines
from tests.lab.archives import contents, image, is_url
from tests.lab.maintenance import WHOLE
from tests.lab.nights import Nights
from tests.site import night


@pytest.mark.slow
@pytest.mark.both_engines
def test_prune_drops_unchanged_nights_and_keeps_every_answer(site):
    node = machines.cpu_only("node")
    for number in range(1, 15):
        node.kernel = "6.8.0" if number > 4 else "5.15.0"
        site.night_of([node], down=["node"] * (number in (8, 9, 10)))

    def answers():
        counts = [site.json("count", "host.kernel", "--at", night(number)) for number in (3, 4, 5, 6, 9, 12)]
        as_of = [
            site.json(command, "--at", moment)
            for command in ("hosts", "audit")
            for moment in (night(3), night(6), night(12), "scan:3")
        ]
        exposure = site.json("hosts", "--where", "host.kernel=6.8.0", "--since", night(1))
        history = site.json("drift", "--since", night(1)), site.json("history", "node")
        return history, counts, as_of, exposure, site.json("scans")

    before, file = answers(), image(site.db)
    assert "would prune 4 observations" in site.run("db", "prune", "--before", night(13), "--dry-run").out
    assert image(site.db) == file
    assert "pruned 4 observations" in site.run("db", "prune", "--before", night(13)).out
    kept = site.sql("SELECT CAST(observed_at AS TEXT) FROM observations ORDER BY 1")
    assert [int(at[8:10]) for (at,) in kept] == [1, 4, 5, 7, 8, 9, 10, 11, 13, 14]
    assert (answers(), site.json("db", "check")) == (before, WHOLE)
    site.run("db", "upgrade", "--replay")
    assert answers() == before
    assert site.run("db", "merge", site.db, "--db", other := site.new_archive("other.db")).status == 0
    assert site.json("scans", "--db", other) == before[-1]


@pytest.fixture
def pruned(site):
    """Eight equal nights, of which only the first and the last are still observations."""
    node = machines.cpu_only("node")
    nights = Nights(site, node)
    for _ in range(7):
        nights.next()
    assert "pruned 6 observations" in site.run("db", "prune").out
    return node


@pytest.mark.both_engines
@pytest.mark.parametrize("by_merge", [False, True])
def test_a_late_capture_is_dated_against_pruned_nights(site, pruned, by_merge):
    pruned.bios, noon = "9.9", night(4).replace("T02", "T12")
    archive = site.folder / "late.db" if by_merge else site.db
    assert "pruned" not in site.run("ingest", site.root(pruned), "--at", noon, "--db", archive).err
    if by_merge:
        site.run("db", "merge", archive)
    changes = [change for change in site.json("export", "changes") if change["field"] == "host.bios_version"]
    spans = [(change["last_seen_old"], change["first_seen"]) for change in changes]
    assert spans == [(night(4), noon), (noon, night(5))]
    assert (site.sql("SELECT count(*) FROM pruned_nights"), site.json("db", "check")) == ([(4,)], WHOLE)


@pytest.mark.both_engines
def test_runs_are_forgotten_among_pruned_nights(site, pruned):
    assert "with 1 observation" in site.run("db", "forget", "scan:4", "--yes").out
    site.run("db", "forget", "scan:1", "scan:8", "--yes")
    last_seen = [site.json("hosts", "--at", night(number))[0]["last_seen"] for number in range(2, 9)]
    assert last_seen == [night(number) for number in (2, 3, 3, 5, 6, 7, 7)]
    assert site.json("db", "check") == WHOLE


def test_nights_that_an_older_release_pruned_cannot_date_a_late_capture(site, pruned):
    site.sql("DELETE FROM pruned_nights")
    site.sql("INSERT INTO bookmarks VALUES ('pruned', 0, '2025-04-01 00:00:00.000000')")
    pruned.bios = "9.9"
    assert "run `inv db merge` with a backup" in site.run("ingest", site.root(pruned), "--at", night(4)).err


@pytest.mark.both_engines
def test_prune_drops_retired_hosts_only_when_asked(site, pair):
    site.run("hosts", "--retire", "node")
    before, former = contents(site.db), image(site.db)
    for arguments in (["--before", "now"], ["--retired"], ["--retired", "--before", "now", "-n"]):
        assert site.run("db", "prune", *arguments).status == 0
        assert contents(site.db) == before
    assert "with all data of node" in site.run("db", "prune", "--retired", "--before", "now").out
    assert (contents(site.db), site.json("db", "check")) == ({"cpu": before["cpu"]}, WHOLE)
    assert site.sql("SELECT count(*) FROM captures") == [(1,)]
    assert is_url(site.db) or site.db.stat().st_size < len(former)


@pytest.mark.both_engines
def test_news_is_told_once_across_a_prune(site):
    node, gone = machines.cpu_only("node"), machines.cpu_only("gone")
    site.inventory(node)
    site.run("scan")
    node.kernel = "4.8.0"
    site.root(node)
    site.run("scan")
    # The newest observation that has been told of goes, so the next scan's gets its id.
    site.inventory(gone)
    assert "4.8.0" in site.run("scan", "--quiet").out
    site.run("hosts", "--retire", "gone")
    site.run("db", "prune", "--retired", "--before", "now")
    node.bios = "3.0"
    site.inventory(node)
    assert site.run("scan", "--quiet").out.split(". See")[:-1] == ["node: host.bios_version 2.4.1 -> 3.0"]
