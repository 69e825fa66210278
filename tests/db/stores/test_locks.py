"""Scans and reports that use one SQLite archive at the same time."""

import contextlib
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from db.write import history
from tests.lab.maintenance import mid_transaction
from tests.site import READERS, night


@pytest.mark.both_engines
def test_reports_run_during_a_scan(site, pair, monkeypatch):
    monkeypatch.setattr("db.stores.sqlite.BUSY_SECONDS", 0)
    commands = [*READERS, ["db", "check"], ["db", "prune", "--dry-run", "--before", night(2)]]
    with mid_transaction(site):
        for command in commands:
            result = site.run(*command)
            assert result.status in (0, 1) and "half written" not in result.out, result


def test_a_scan_outwaits_a_report(site, pair, monkeypatch):
    """The report ends only once the scan has written, and wants to commit."""
    report = sqlite3.connect(site.db, check_same_thread=False)
    with ThreadPoolExecutor() as pool, contextlib.closing(report):

        def save_under_a_report(*arguments, save=history.save_changes):
            save(*arguments)
            report.execute("BEGIN")
            report.execute("SELECT * FROM gpus").fetchall()
            pool.submit(end_once_the_scan_waits)

        def end_once_the_scan_waits():
            with (
                contextlib.closing(sqlite3.connect(site.db, timeout=0)) as late,
                contextlib.suppress(sqlite3.OperationalError),
            ):
                while late.execute("SELECT count(*) FROM scans").fetchall():
                    pass
            report.rollback()

        monkeypatch.setattr(history, "save_changes", save_under_a_report)
        pair[0].kernel = "6.8.0"
        assert [change["new"] for change in site.observe(pair[0])] == ["6.8.0"]


def test_a_second_scan_leaves_and_a_killed_one_leaves_no_lock(site, pair):
    site.inventory(pair[1])
    (site.folder / "link.db").symlink_to(site.db)
    script = "import migrations\nwith migrations.writing('inventory.db', 'scan'): print(flush=True); input()"
    before = site.db.read_bytes()
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        for command in (["scan", "--quiet"], ["scan", "--db", "link.db"], ["db", "prune"]):
            site.run(*command).assert_refused("already running", f"process {first.pid}")
        assert site.db.read_bytes() == before
        first.kill()
    assert site.run("scan").status == 0
