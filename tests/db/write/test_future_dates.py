"""What people do while the collector's clock is wrong. The real program runs under faketime."""

import json

import pytest

from tests.lab import machines, roots
from tests.site import night

pytestmark = pytest.mark.both_engines


@pytest.fixture
def root(site):
    root = site.root(machines.cpu_only("node"))
    site.run("ingest", root)
    return root


@pytest.fixture
def run_at(run_shifted):
    def run(shift, *arguments):
        result = run_shifted(shift, *arguments)
        assert result.status == 0, result
        return result

    return run


def in_service(site, *arguments):
    return [row["host"] for row in site.json("hosts", *arguments)]


def copy_of(site):
    site.run("db", "merge", site.db, "--db", "copy.db")
    return "copy.db"


def test_a_fresh_capture_ends_a_retirement_from_the_future(site, root, run_at):
    run_at("+30d", "hosts", "--retire", "node")
    copy = copy_of(site)
    assert "corrected the dates" in site.run("ingest", root).err
    assert in_service(site) == ["node"]
    site.run("db", "merge", copy)
    assert in_service(site) == ["node"]
    site.run("db", "forget", "scan:2", "--yes")
    assert in_service(site) == in_service(site, "--at", "now") == []


def test_a_corrected_retirement_outlasts_an_older_copy_once_its_date_has_passed(site, root, run_at):
    site.run("db", "merge", site.db, "--db", "copy.db")
    run_at("+30d", "hosts", "--retire", "node")
    run_at("+31d", "db", "merge", site.db, "--db", "copy.db")
    site.run("ingest", root)
    run_at("+60d", "db", "merge", "copy.db")
    assert in_service(site) == ["node"]


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_merged_capture_ends_a_retirement_from_the_future(site, root, run_at, is_ours):
    run_at("+30d", "hosts", "--retire", "node")
    site.run("ingest", root, "--db", "other.db")
    into, other = (site.db, "other.db") if is_ours else ("other.db", site.db)
    site.run("db", "merge", other, "--db", into)
    assert in_service(site, "--db", into) == ["node"]


def test_a_host_that_stays_retired_is_named(site):
    root = site.root(machines.cpu_only("node"))
    site.ingest(root)
    site.run("hosts", "--retire", "node")
    assert "node: still retired" in site.run("ingest", root, "--at", night(2)).err
    assert "retired" not in site.run("ingest", root, "--at", night(2)).err
    assert "retired" not in site.run("ingest", root).err


def test_a_second_retirement_under_a_slow_clock_outlasts_the_restore_before_it(site, root, run_at):
    run_at("-30d", "hosts", "--retire", "node")
    run_at("+30d", "hosts", "--restore", "node")
    copy = copy_of(site)
    assert in_service(site) == ["node"]
    run_at("-30d", "hosts", "--retire", "node")
    site.run("db", "merge", copy)
    assert in_service(site) == []


@pytest.mark.parametrize("shift", ["+30d", "-30d"])
def test_a_note_is_dated_between_the_runs_around_it_and_merged_once(site, root, run_at, shift):
    run_at(shift, "note", "node", "ticket 7")
    copy = copy_of(site)
    site.run("ingest", root)
    site.run("db", "merge", copy)
    site.run("db", "merge", site.db, "--db", copy)
    for archive in (site.db, copy):
        notes = site.json("export", "notes", "--at", "now", "--db", archive)
        assert [note["text"] for note in notes] == ["ticket 7"]
        assert len(site.json("note", "--db", archive)) == 1
        assert site.json("export", "notes", "--at", "1d", "--db", archive) == []


def test_a_renaming_under_a_slow_clock_keeps_the_spool_from_a_new_host_of_that_name(site, run_at):
    machine = machines.cpu_only("node")
    (site.folder / "spooled.json").write_text(json.dumps(roots.capture(machine)))
    site.run("ingest", "spooled.json")
    run_at("-30d", "hosts", "--rename", "node", "moved")
    site.run("ingest", site.root(machines.cpu_only("spare")), "--host", "node")
    site.run("ingest", "spooled.json")
    assert site.sql("SELECT count(*) FROM observations") == [(2,)]


def test_a_renaming_from_the_future_is_corrected(site, root, run_at):
    run_at("+30d", "hosts", "--rename", "node", "moved")
    site.run("ingest", root)
    query = "SELECT count(*) FROM former_names, scans WHERE scans.id = 2 AND renamed_at <= started_at"
    assert site.sql(query) == [(1,)]


def test_a_mail_from_the_future_hides_no_outage_whose_waiver_is_then_removed(site):
    machine = machines.cpu_only("node")
    lost_host = {"name": "lost", "root": str(site.folder / "nowhere")}
    site.inventory(machine, hosts=[lost_host], waive=[{"hosts": "lost", "reason": "in repair"}])
    site.run("scan", "--quiet")
    site.sql("UPDATE bookmarks SET set_at = '2999-01-01 00:00:00.000000'")
    site.inventory(machine, hosts=[lost_host])
    assert "lost" in site.run("scan", "--quiet").out
