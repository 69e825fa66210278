"""A wrong clock, on the collector or on a node. The real program runs under faketime."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.lab import machines, roots
from tests.lab.archives import contents
from tests.site import brief


@pytest.fixture
def fleet(site):
    fleet = [machines.cpu_only(name) for name in ("n1", "n2")]
    site.inventory(*fleet)
    site.run("scan", "--quiet")
    return fleet


@pytest.fixture
def scan_at(run_shifted):
    return lambda shift: run_shifted(shift, "scan", "--quiet")


@pytest.mark.slow
@pytest.mark.parametrize("shift", ["+10m", "+9h", "+40d", "+10y"])
def test_a_run_from_the_future_stops_scans_until_its_owner_forgets_it(site, fleet, scan_at, shift):
    assert site.run("status").status == 0
    assert ("`inv db forget` undoes this run" in scan_at(shift).err) == (shift == "+10y")
    assert "scan:2 is dated 20" in site.run("audit").err
    status = site.run("status")
    assert (status.status, "`inv db forget scan:2`" in status.out) == (1, True)
    assert [(run["scan"], run["reason"]) for run in site.json("status")["doubtful_runs"]] == [(2, "future")]
    (problem,) = site.json("db", "check")["problems"]
    assert "`inv db forget scan:2`" in problem

    fleet[0].bios = "9.9"
    site.inventory(*fleet)
    before = contents(site.db)
    site.run("scan", "--quiet").assert_refused("the clock says", "`inv db forget scan:2`")
    assert contents(site.db) == before
    assert site.run("db", "forget", "scan:2", "--yes").status == site.run("db", "check").status == 0
    assert "9.9" in site.run("scan", "--quiet").out


def test_a_clock_that_falls_back_into_a_pause_changes_nothing(site, fleet, scan_at):
    assert scan_at("+60d").status == scan_at("+61d").status == 0
    before = contents(site.db)
    site.run("scan").assert_refused("nothing was stored", "`inv db forget scan:2 scan:3`")
    assert contents(site.db) == before
    assert scan_at("+62d") == (0, "", "")


def test_a_run_waits_for_one_that_is_only_seconds_ahead(site, fleet):
    soon = (datetime.now(UTC) + timedelta(seconds=1)).strftime("%Y-%m-%d %H:%M:%S.%f")
    site.sql(f"UPDATE scans SET finished_at = '{soon}'")
    site.sql(f"UPDATE observations SET observed_at = '{soon}'")
    fleet[0].bios = "9.9"
    site.inventory(*fleet)
    assert site.run("scan").status == 0
    assert site.json("export", "hosts")[0]["bios_version"] == "9.9"


def test_an_inventory_from_the_future_is_a_doubt_too(site, fleet, run_shifted):
    assert run_shifted("+40d", "ingest", "roots/n1", "--at", "2025-01-01").status == 0
    assert [run["scan"] for run in site.json("status")["doubtful_runs"]] == [2]


@pytest.mark.parametrize(("shift", "words"), [("-10y", "cannot be right"), ("-3d", "but scan:1 is dated")])
def test_a_clock_that_is_behind_stores_nothing(site, fleet, scan_at, shift, words):
    before = contents(site.db)
    scan_at(shift).assert_refused(words, "nothing was stored")
    assert contents(site.db) == before


def test_a_site_that_was_off_for_a_year_scans_as_usual(site, fleet, scan_at):
    assert scan_at("+400d") == (0, "", "")
    assert len(site.json("scans")) == 2


def test_the_hosts_clocks_show_the_collectors_to_be_wrong(site, fleet, program):
    python = site.folder / "python"
    python.write_text(f'#!/bin/sh\nexec {program("faketime")} -f -30d python3 "$@"\n')
    python.chmod(0o755)
    site.inventory(*fleet, settings={"transport": "local", "python": str(python)})
    assert "30 days ahead of most hosts'" in site.run("scan", "--quiet").err


@pytest.mark.parametrize("claimed", [0, 946684800, 1482905692, 4102444800])
def test_a_nodes_wrong_clock_invents_no_change_however_often_its_file_comes(site, claimed):
    node = machines.cpu_only("node")
    site.observe(node)
    node.bios = "2.5"
    (site.folder / "odd.json").write_text(json.dumps(roots.capture(node) | {"taken_at": claimed}))
    assert "which cannot be right" in site.run("ingest", "odd.json").err
    node.bios = "2.6"
    site.run("ingest", site.root(node))
    assert site.run("ingest", "odd.json").status == 0
    assert [change[-1] for change in brief(site.json("drift", "--since", "2025-01-01")["changes"])] == [
        "2.5",
        "2.6",
    ]


def test_check_finds_what_a_former_release_let_in(site, four_nights):
    site.sql("UPDATE observations SET observed_at = '1970-01-01 00:05:00.000000' WHERE id = 4")
    site.sql("UPDATE scans SET started_at = '2015-03-03 02:00:00.000000' WHERE id = 3")
    problems = [each for each in site.json("db", "check")["problems"] if "clock" in each]
    assert [each.split()[0] for each in problems] == ["scan:2", "scan:3"]
