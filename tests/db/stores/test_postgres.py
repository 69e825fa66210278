"""PostgreSQL as the archive, and collectors that share one. The tests of reports run on it too."""

import copy
import itertools
import json
import select
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

import migrations
from collector import capture
from collector.errors import HostError, Reason
from collector.probe.wire import canonical, digest
from db.archive import Archive, reading
from db.write import history
from db.write.writer import ScanWriter
from tests.lab import machines, roots
from tests.lab.archives import sql
from tests.lab.crashes import write_first_schema
from tests.lab.sshd import free_port
from tests.site import FIRST_NIGHT, INV, night

QUESTIONS = [
    "hosts",
    "scans",
    "audit",
    "drift --since 30d",
    "diff gpu016 gpu017",
    "diff gpu017@20d gpu017",
    "history gpu017",
    "show nv03",
    "topo gpu001",
    "explain gpu017 gpu.vbios",
    "count gpu.model gpu.vbios --at 10d",
    *(f"export {table}" for table in ("hosts", "gpus", "links", "firmware", "nics", "disks", "dimms")),
]


@pytest.mark.slow
def test_an_archive_that_is_moved_over_gives_the_same_answers(site, postgres, lab_fleet):
    url, file = postgres.new_database(), lab_fleet / "inventory.db"
    assert site.run("db", "merge", file, "--db", url).status == 0
    for question in map(str.split, QUESTIONS):
        theirs, ours = (site.run(*question, "--format", "json", "--db", db) for db in (url, file))
        assert ours.out
        assert theirs == ours, question


@pytest.mark.both_engines
def test_a_move_keeps_the_scans_numbers_and_how_far_the_news_was_told(site, monkeypatch):
    # SQLite puts capitals first, and most servers do not.
    fleet = late, early = machines.cpu_only("B-late"), machines.cpu_only("a")
    old = "--db", "old.db"

    def scan(*arguments):
        site.inventory(*fleet, groups={"cpu": {"hosts": ["a"], "expect": {"host.gpu_count": 8}}})
        return site.run("scan", *arguments).out

    scan("a", *old)
    scan("--retry-failed", *old)  # A scan with no host.
    scan("B-late", *old)
    early.kernel = late.kernel = "6.1.0"
    assert "6.1.0" in scan("--quiet", *old)
    assert site.run("audit", "--new", *old).status == 1
    early.bios = "3.0"
    scan("a", *old)
    for _ in range(2):
        assert site.run("db", "merge", "old.db").status == 0
    for question in (["scans"], ["hosts"], ["export", "changes"], ["export", "hosts", "--at", "scan:3"]):
        assert site.json(*question) == site.json(*question, *old)
    assert site.run("audit", "--new") == site.run("audit", "--new", *old)
    assert scan("--quiet").split(". See")[:-1] == ["a: host.bios_version 2.4.1 -> 3.0"]


def test_a_merge_during_a_scan_is_completed_by_the_next(site):
    with migrations.writing("busy.db") as archive:
        writer = ScanWriter(archive, "scan", None)
        for name in ("a", "b"):
            writer.store(name, FIRST_NIGHT, HostError(Reason.REFUSED, "connection refused"))
            site.run("db", "merge", "busy.db")
        writer.finish()
    site.run("db", "merge", "busy.db")
    assert site.json("scans") == site.json("scans", "--db", "busy.db")


@pytest.mark.slow
def test_odd_evidence_is_stored_alike(site, postgres):
    """Each night, another seventh of the files have such texts."""
    texts = itertools.cycle(["a\0b\udc80\U0001f600%s'\\", str(2**63), str(2**31), "-1", "nan", "é" * 9000])
    machine = machines.mi300x("node")
    del machine.gpus[1:]
    whole, url = roots.capture(machine), postgres.emptied_archive()
    for number in range(7):
        document = copy.deepcopy(whole) | {"taken_at": 1.7e9 + number * 86400}
        for section in document["sections"].values():
            del section["digest"]
            section["files"] |= {path: next(texts) for path in sorted(section["files"])[number::7]}
            section["digest"] = digest(canonical(section))
        (site.folder / f"{number}.json").write_text(json.dumps(document))
    answers = []
    for db in (url, site.db):
        assert site.run("ingest", *site.folder.glob("?.json"), "--host", "node", "--db", db).status == 0
        questions = ["show", "node"], ["export", "changes"], ["audit"]
        answers.append([site.json(*question, "--db", db) for question in questions])
    assert answers[0] == answers[1]


@pytest.mark.both_engines
def test_two_collectors_create_the_archive_and_store_one_host_at_once(site, postgres, engine):
    location = postgres.new_database() if engine == "postgresql" else str(site.db)
    machine, nights, start = machines.cpu_only("node"), [], threading.Barrier(2)
    for number in range(6):
        machine.kernel = f"6.{number}"
        nights.append((FIRST_NIGHT + timedelta(days=number), capture.from_document(roots.capture(machine))))

    def collect(share):
        start.wait()
        with migrations.writing(location) as archive:
            writer = ScanWriter(archive, "ingest", None)
            assert not any(writer.store("node", *each) for each in share)
            writer.finish()

    with ThreadPoolExecutor() as pool:
        list(pool.map(collect, [nights[:4], nights[:1:-1]]))
    found = site.json("export", "changes", "--db", location)
    assert [change["new"] for change in found] == ["6.1", "6.2", "6.3", "6.4", "6.5"]
    assert sql(location, "SELECT count(*) FROM observations") == [(6,)]
    assert site.run("db", "check", "--db", location).status == 0


@pytest.mark.slow
@pytest.mark.both_engines
def test_shards_write_at_once_and_reports_see_one_fleet(site):
    root = str(site.root(machines.cpu_only("node")))
    site.inventory(hosts=[{"name": "n[01-04]", "root": root}, {"name": "late", "root": "nowhere"}])
    scans = [subprocess.Popen([*INV, "scan", "--shard", f"{number}/2"]) for number in (1, 2)]
    assert sorted(scan.wait() for scan in scans) == [0, 3]
    assert Counter(row["status"] == "ok" for row in site.json("hosts")) == {True: 4, False: 1}
    assert sum(row["stored"] for row in site.json("scans")) == 4
    site.inventory(hosts=[{"name": "n[01-04],late", "root": root}])
    again = [site.json("scan", "--retry-failed", "--shard", f"{number}/2")["stored"] for number in (1, 2)]
    assert sorted(again) == [[], ["late"]]
    assert site.run("db", "check").status == 0


@pytest.mark.both_engines
def test_only_different_shards_run_together(site):
    site.inventory(machines.cpu_only("node"))
    with closing(Archive(str(site.db), write=True)) as archive:
        with archive.alone("scan", "1/2"):
            assert site.run("scan", "--shard", "2/2").status == 0
            for job in ("scan", "scan --shard 1/2", "db prune"):
                site.run(*job.split()).assert_refused("already running")
        with archive.alone("scan"):
            site.run("scan", "--shard", "2/2").assert_refused("already running")
    assert site.run("scan").status == 0


@pytest.mark.parametrize("engine", ["postgresql"])
class TestCare:
    def test_a_failed_transaction_leaves_nothing(self, site):
        site.observe(machines.cpu_only("node"))
        with closing(Archive(site.db, write=True)) as archive:
            with pytest.raises(KeyboardInterrupt), archive.transaction(write=True) as connection:
                connection.exec_driver_sql("UPDATE host_names SET name = 'other'")
                assert [row["host"] for row in site.json("hosts")] == ["node"]
                raise KeyboardInterrupt
            assert site.observe(machines.cpu_only("second")) == []
        assert [row["host"] for row in site.json("hosts")] == ["node", "second"]

    def test_a_killed_collector_leaves_no_lock_and_no_half_host(self, site):
        site.inventory(machines.cpu_only("node"))
        site.run("scan")
        script = (
            "import migrations, sys\n"
            "with migrations.writing(sys.argv[1], 'scan') as archive, archive.transaction(write=True) as c:"
            " c.exec_driver_sql('DELETE FROM hosts'); print(flush=True); input()"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", script, site.db], **pipes) as first:
            first.stdout.readline()
            site.run("scan").assert_refused("already running", f"process {first.pid} on ")
            first.kill()
        assert site.run("db", "upgrade").status == 0  # It waits until the server has noticed.
        assert site.run("scan").status == site.run("db", "check").status == 0

    def test_a_writer_that_is_stuck_is_not_awaited_for_ever(self, site, monkeypatch):
        monkeypatch.setattr("db.stores.postgres.BUSY_SECONDS", 0.05)
        with migrations.writing(site.db) as archive, archive.transaction(write=True):
            site.run("db", "upgrade").assert_refused("gave up waiting")

    def test_both_ends_notice_a_dead_peer_unless_the_site_knows_better(self, site):
        for options, seconds in (("", "60"), ("?options=-ctcp_keepalives_idle%3D7", "7")):
            with reading(site.db + options) as connection:
                assert connection.exec_driver_sql("SHOW tcp_keepalives_idle").scalar() == seconds
                assert (
                    connection.connection.driver_connection.info.get_parameters()["keepalives_idle"] == "60"
                )

    @pytest.mark.parametrize(
        "cut",
        [
            "SELECT pg_terminate_backend(pg_backend_pid())",
            "SET idle_in_transaction_session_timeout = 1",
        ],
    )
    def test_a_lost_connection_is_one_line_and_keeps_the_hosts_before(self, site, monkeypatch, cut):
        def save(connection, found, save=history.save_changes, turns=iter([False, True])):  # noqa: B008
            if next(turns):
                connection.exec_driver_sql(cut)
                select.select([connection.connection.driver_connection], [], [], 60)
            save(connection, found)

        monkeypatch.setattr("db.write.write_queue.MAX_BATCH", 1)
        site.inventory(machines.cpu_only("a"), machines.cpu_only("b"))
        with monkeypatch.context() as patch:
            patch.setattr(history, "save_changes", save)
            site.run("scan").assert_refused("the connection was lost")
        assert len(site.json("hosts")) == 1
        assert site.run("db", "check").status == site.run("scan").status == 0

    def test_an_archive_is_itself_under_any_name(self, site, postgres):
        site.observe(machines.cpu_only("node"))
        site.run("db", "merge", site.db.replace("127.0.0.1", "localhost")).assert_refused("itself")
        other = postgres.new_database()
        postgres.run("CREATE SCHEMA a; CREATE SCHEMA b", other)
        a, b = (f"{other}?options=-csearch_path%3D{schema}" for schema in "ab")
        assert site.run("db", "merge", site.db, "--db", a).status == 0
        assert site.run("db", "merge", a, "--db", b).status == 0
        assert site.json("hosts", "--db", b) == site.json("hosts")

    @pytest.mark.slow
    def test_an_older_archive_is_upgraded_with_its_rows(self, site, postgres):
        write_first_schema(old := site.folder / "old.db")
        url = postgres.copy_of(old)
        site.run("hosts", "--db", url).assert_refused("inv db upgrade")
        for db in (url, old):
            assert "upgraded" in site.run("db", "upgrade", "--db", db).err
        assert site.json("show", "node", "--db", url) == site.json("show", "node", "--db", old)

    def test_prune_and_a_copy_in_sqlite(self, site):
        for _ in range(4):
            site.observe(machines.cpu_only("node"))
        assert "pruned 2 observations" in site.run("db", "prune").out
        site.run("db", "backup").assert_refused("pg_dump")
        site.run("db", "merge", site.db).assert_refused("itself")
        assert site.run("db", "merge", site.db, "--db", "copy.db").status == 0
        assert site.json("hosts", "--db", "copy.db") == site.json("hosts")
        assert site.json("hosts")[0]["last_seen"] == night(4)

    def test_a_reader_needs_only_select(self, site, postgres):
        site.observe(machines.cpu_only("node"))
        postgres.run(f"CREATE USER reader PASSWORD '{postgres.password}' IN ROLE pg_read_all_data")
        url = postgres.url(site.db.rpartition("/")[2], "reader")
        assert site.json("hosts", "--db", url) == site.json("hosts")
        site.run("hosts", "--retire", "node", "--db", url).assert_refused("permission denied")

    def test_what_goes_wrong_is_one_line_without_the_password(self, site, postgres):
        foreign = postgres.new_database()
        postgres.run("CREATE TABLE theirs (id int)", foreign)
        postgres.run("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
        postgres.run("ALTER TABLE observations DROP failure", damaged := postgres.new_archive())
        for url, words in (
            (postgres.url("latin"), "UTF8"),
            (damaged, "failure does not exist"),
            (site.db + "?port=x", "ports"),
            (f"postgresql://lab:x@{postgres.password}@127.0.0.1:{postgres.port}/inv", "%40"),
            (f"postgresql://127.0.0.1:{postgres.port}/inv?password=x@{postgres.password}", "%40"),
            (site.db.replace("://", ":/"), "by its URL"),
            (f"host=127.0.0.1 password={postgres.password}", "by its URL"),
            (postgres.url("missing"), "does not exist"),
            (postgres.url("postgres", "stranger"), "authentication failed"),
            (f"postgresql://127.0.0.1:{free_port()}/inv?password={postgres.password}", "refused"),
            (site.db + "?colour=red", "colour"),
            (postgres.new_database(), "database is empty"),
            (foreign, "not an inv archive"),
        ):
            result = site.run("export", "gpus", "--db", url)
            result.assert_refused(words)
            assert postgres.password not in result.err
