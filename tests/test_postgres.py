"""PostgreSQL as the archive, and collectors that share one. The tests of reports run on it too."""

import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest

from collector.shards import Shard
from db.archive import Archive
from tests.lab import machines
from tests.lab.sshd import free_port
from tests.site import INV, night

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


def test_an_archive_that_is_moved_over_gives_the_same_answers(site, postgres):
    subprocess.run([sys.executable, "-m", "tests.lab"], check=True)
    url, file = postgres.new_database(), "lab-fleet/inventory.db"
    assert site.run("db", "merge", file, "--db", url).status == 0
    for question in map(str.split, QUESTIONS):
        theirs, ours = (site.run(*question, "--format", "json", "--db", db) for db in (url, file))
        assert ours.out
        assert theirs == ours, question


@pytest.mark.both_engines
def test_shards_write_at_once_and_reports_see_one_fleet(site):
    root = str(site.root(machines.cpu_only("node")))
    site.inventory(hosts=[{"name": "n[01-11]", "root": root}, {"name": "late", "root": "nowhere"}])
    scans = [subprocess.Popen([*INV, "scan", "--shard", f"{number}/2"]) for number in (1, 2)]
    assert sorted(scan.wait() for scan in scans) == [0, 3]
    assert Counter(row["status"] == "ok" for row in site.json("hosts")) == {True: 11, False: 1}
    assert sum(row["stored"] for row in site.json("scans")) == 11
    site.inventory(hosts=[{"name": "n[01-11],late", "root": root}])
    again = [site.json("scan", "--retry-failed", "--shard", f"{number}/2")["stored"] for number in (1, 2)]
    assert sorted(again) == [[], ["late"]]
    assert site.run("db", "check").status == 0


@pytest.mark.both_engines
def test_only_different_shards_run_together(site):
    site.inventory(machines.cpu_only("node"))
    with closing(Archive(str(site.db), write=True)) as archive:
        with archive.alone("scan", "1/2"):
            assert site.run("scan", "--shard", "2/2").status == 0
            for command in ("scan", "scan --shard 1/2", "db prune"):
                site.run(*command.split()).assert_refused("already running")
        with archive.alone("scan"):
            site.run("scan", "--shard", "2/2").assert_refused("already running")
    assert site.run("scan").status == 0


def test_a_hosts_shard_goes_by_its_name_alone():
    shards = [Shard(number, 4) for number in (1, 2, 3, 4)]
    owners = [[shard.number for shard in shards if shard.has(f"gpu{n:04}")] for n in range(4000)]
    assert all(len(each) == 1 for each in owners)
    assert all(900 < count < 1100 for count in Counter(each[0] for each in owners).values())
    assert [each[0] for each in owners[:8]] == [2, 4, 1, 2, 2, 4, 3, 3]


@pytest.mark.parametrize("text", ["", "1", "0/2", "3/2", "1/0", "a/b"])
def test_a_bad_shard(site, text):
    site.run("scan", "--shard", text).assert_refused("K/N")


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

    def test_prune_and_a_copy_in_sqlite(self, site):
        for _ in range(4):
            site.observe(machines.cpu_only("node"))
        assert "dropped 2 observations" in site.run("db", "prune").out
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
        for url, words in (
            (postgres.url("missing"), "does not exist"),
            (postgres.url("postgres", "stranger"), "authentication failed"),
            (f"postgresql://127.0.0.1:{free_port()}/inv?password={postgres.password}", "refused"),
            (site.db + "?colour=red", "colour"),
            (postgres.new_database(), "database is empty"),
            (foreign, "not an inv archive"),
        ):
            result = site.run("hosts", "--db", url)
            result.assert_refused(words)
            assert postgres.password not in result.err
