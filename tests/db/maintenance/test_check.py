"""`inv db check`, `backup`, `merge`, `prune` and `upgrade`, and sharing an archive."""

import contextlib
import os
import sqlite3
import stat
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import migrations
from db.write import history
from tests.collector.ingest.test_sysinfo_csv import OLD_LAYOUT
from tests.db.test_archive import READERS, sql
from tests.lab import machines
from tests.lab.archives import contents, image, is_url
from tests.lab.crashes import write_first_schema
from tests.site import night

WHOLE = {"problems": []}


def small(name):
    machine = machines.mi300x(name)
    del machine.gpus[2:]
    return machine


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(scope="module")
def built():
    return {}


@pytest.fixture
def pair(site, built):
    """Two nights of two hosts, of which `node` has changed."""
    fleet = small("node"), machines.cpu_only("cpu")
    is_built = built and not is_url(site.db)
    if not is_built:
        site.night_of(fleet)
    fleet[0].gpus[0].vbios = "113-NEW"
    if is_built:
        site.db.write_bytes(built["archive"])
    else:
        site.night_of(fleet)
        if not is_url(site.db):
            built["archive"] = site.db.read_bytes()
    site.nights = 2
    return fleet


@contextlib.contextmanager
def mid_transaction(site):
    """A scan that holds its lock, and has written some of a host."""
    with migrations.writing(str(site.db), "scan") as archive, archive.transaction(write=True) as connection:
        connection.exec_driver_sql("UPDATE gpus SET vbios = 'half written'")
        yield
        connection.rollback()


@pytest.mark.both_engines
def test_check_raises_no_false_alarm(site):
    def is_whole():
        before = image(site.db)
        return site.json("db", "check") == WHOLE and image(site.db) == before

    if is_url(site.db):
        write_first_schema(site.folder / "old.db")
        site.run("db", "merge", "old.db")
    else:
        write_first_schema(site.db)
    assert is_whole()
    site.nights = 2
    node, other = small("node"), machines.h100("nv")
    del other.gpus[2:]
    site.night_of([node, other])
    spare = node.gpus.pop()
    other.unreadable = {"/proc/sys/kernel/osrelease"}
    site.observe(other)
    site.night_of([node, other], down=["nv"])
    node.gpus.append(spare)
    node.replace_gpu(0)
    node.renumber_buses(1)
    site.night_of([node])
    (site.folder / "sysinfo.csv").write_text(OLD_LAYOUT)
    site.ingest("sysinfo.csv")
    site.ingest("sysinfo.csv", "--host", "only-imported")
    site.night_of([small("successor")])
    for edit in (["--rename", "node", "successor"], ["--rename", "nv", "nv2"], ["--retire", "nv2"]):
        assert site.run("hosts", *edit).status == 0
    assert is_whole()


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM gpus WHERE valid_to IS NULL",
        "DELETE FROM gpus WHERE valid_to IS NOT NULL",
        "DELETE FROM changes",
        "UPDATE gpus SET valid_from = 'no time'",
    ],
)
@pytest.mark.both_engines
def test_check_finds_damaged_history_and_a_replay_mends_it(site, pair, damage):
    if is_url(site.db):  # Its columns take only times.
        damage = damage.replace("no time", "2001-01-01 00:00:00")
    before = contents(site.db)
    sql(site, damage)
    result = site.run("db", "check")
    assert (result.status, result.out.count("\n")) == (1, 1)
    assert result.out.startswith("node: ") and "--replay" in result.out
    assert "2 hosts again" in site.run("db", "upgrade", "--replay").err
    assert (site.json("db", "check"), contents(site.db)) == (WHOLE, before)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (
            "UPDATE sections SET body = CAST(substr(body, 1, 9) || x'ff' || substr(body, 11) AS BLOB)",
            "match its digest",
        ),
        (f"UPDATE sections SET body = x'{zlib.compress(b'{}').hex()}' WHERE id = 1", "match its digest"),
        ("DELETE FROM capture_sections WHERE name = 'cpu'", "does not have the sections"),
        ("DELETE FROM sections WHERE id = 1", "not there"),
        ("UPDATE readings SET body = x'00'", "readings are damaged"),
        ("UPDATE observations SET observed_at = 'no time'", "cannot be read"),
    ],
)
def test_check_finds_a_damaged_record(site, pair, damage, words):
    sql(site, damage)
    result = site.run("db", "check")
    assert result.status == 1 and words in result.out


@pytest.mark.both_engines
def test_a_replay_keeps_the_history_of_a_damaged_capture(site, pair):
    sql(site, "UPDATE sections SET body = (SELECT substr(body, 1, 1) FROM sections WHERE id = 1)")
    before = contents(site.db)
    assert site.run("db", "upgrade", "--replay").status == 0
    assert contents(site.db) == before


def test_check_finds_damaged_pages_and_a_cut(site, pair):
    whole = site.db.read_bytes()
    ((size,),) = sql(site, "PRAGMA page_size")
    pages = [page for (page,) in sql(site, "SELECT rootpage FROM sqlite_master WHERE rootpage")][::9]
    damaged = [whole[: (page - 1) * size] + b"\xa5" * size + whole[page * size :] for page in pages]
    damaged += [whole.replace(b"vbios", b"vbiot"), whole.replace(b"CREATE TABLE", b"CREATE TABL\xc5")]
    for content in (*damaged, whole[:200], whole[: len(whole) // 2], whole[:-size]):
        site.db.write_bytes(content)
        result = site.run("db", "check")
        assert result.status == 1 and result.out, result


def test_an_empty_file_is_not_called_whole_and_replaces_no_backup(site):
    site.db.touch()
    assert "empty" in site.run("db", "check").err
    site.run("db", "backup").assert_refused("empty")


def test_a_backup_has_nothing_of_an_open_transaction(site, pair):
    before = contents(site.db)
    with mid_transaction(site):
        assert site.run("db", "backup", "copy.db").status == 0
    assert contents(site.folder / "copy.db") == before
    assert site.json("db", "check", "--db", "copy.db") == WHOLE


def test_a_backup_replaces_nothing_unasked(site, pair):
    (copy := site.folder / "copy.db").write_text("precious")
    site.run("db", "backup", copy).assert_refused("exists", "--force")
    assert copy.read_text() == "precious"
    site.run("db", "backup", site.db, "--force").assert_refused("exists")
    site.run("db", "backup", "nowhere/copy.db").assert_refused("nowhere")
    assert site.run("db", "backup", copy, "--force").status == 0
    assert contents(copy) == contents(site.db)


@pytest.mark.parametrize("permissions", [0o600, 0o640])
def test_a_backup_is_as_private_as_its_archive(site, pair, permissions):
    site.db.chmod(permissions)
    (folder := site.folder / "backups").mkdir()
    assert site.run("db", "backup", folder).status == 0
    (copy,) = folder.iterdir()
    assert (copy.suffix, mode(copy)) == (".bak", permissions)


@pytest.mark.both_engines
def test_a_merge_equals_one_archive_that_saw_everything(site):
    fleet = node, cpu = small("node"), machines.cpu_only("cpu")
    a, b, everything = site.folder / "a.db", site.new_archive("b.db"), site.db
    for number, (part, seen) in enumerate([(a, fleet), (b, [node]), (a, [node]), (b, fleet), (b, [node])]):
        node.kernel, cpu.bios = f"6.{number // 2}", f"2.{number}"
        node.idle()
        for site.db in (part, everything):
            site.nights = number
            site.night_of(seen, down=["node"] * (number == 2))
    expected, scans = contents(everything), site.json("scans", "--db", everything)
    for order in ((a, b), (b, a)):
        site.start_afresh()
        merged, source = site.db, image(order[1])
        assert site.run("db", "merge", *order, "--db", merged).status == 0
        assert (contents(merged), image(order[1])) == (expected, source)
        assert site.run("db", "merge", *order, "--db", merged).err.count("took 0 observations") == 2
        assert (contents(merged), len(site.json("scans", "--db", merged))) == (expected, len(scans))


@pytest.mark.both_engines
def test_a_merged_host_is_retired_unless_it_was_read_since(site, pair):
    sql(site, f"UPDATE host_names SET retired_at = '{night(3)[:10]} 00:00:00.000000'")
    a, site.db = site.db, site.folder / "b.db"
    site.night_of(pair, down=["cpu"])
    for number, order in enumerate([(a, site.db), (site.db, a)]):
        site.run("db", "merge", *order, "--db", f"{number}.db")
        assert [row["host"] for row in site.json("hosts", "--db", f"{number}.db")] == ["node"]


def test_a_merge_reads_an_older_archive(site):
    write_first_schema(old := site.folder / "old.db")
    before = old.read_bytes()
    assert site.run("db", "merge", old).status == 0
    assert old.read_bytes() == before
    site.run("db", "upgrade", "--db", old)
    assert contents(site.db) == contents(old)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE sections SET body = x'00' WHERE id IN ({})",
        f"UPDATE sections SET body = x'{zlib.compress(b'[]').hex()}' WHERE id IN ({{}})",
        "DELETE FROM sections WHERE id IN ({})",
    ],
)
def test_a_merge_leaves_out_only_the_damaged_hosts(site, pair, damage):
    expected = {"cpu": contents(site.db)["cpu"]}
    sql(site, damage.format("SELECT section_id FROM capture_sections WHERE name = 'kfd' AND capture_id = 1"))
    result = site.run("db", "merge", site.db, "--db", "new.db")
    assert result.status == 3 and "left out: node" in result.err
    assert contents(site.folder / "new.db") == expected
    assert site.json("db", "check", "--db", "new.db") == WHOLE


@pytest.mark.parametrize(("table", "hosts"), [("bookmarks", 2), ("told_findings", 2), ("scans", 0)])
def test_a_merge_gets_past_a_damaged_page(site, pair, table, hosts):
    ((size,),) = sql(site, "PRAGMA page_size")
    ((page,),) = sql(site, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    whole = site.db.read_bytes()
    site.db.write_bytes(whole[: (page - 1) * size] + b"\xa5" * size + whole[page * size :])
    result = site.run("db", "merge", site.db, "--db", "new.db")
    assert (len(contents(site.folder / "new.db")), "left out" in result.err) == (hosts, not hosts)


def test_a_merge_refuses_what_is_no_other_archive(site, pair):
    site.run("db", "merge", site.db).assert_refused("itself")
    (site.folder / "empty").touch()
    (site.folder / "text").write_text("hosts\n" * 200)
    (site.folder / "cut").write_bytes(site.db.read_bytes()[:20000])
    for name in ("missing", "empty", "text", "cut"):
        site.run("db", "merge", name, "--db", "new.db").assert_refused(name)
    assert not (site.folder / "new.db").exists()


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
    kept = sql(site, "SELECT CAST(observed_at AS TEXT) FROM observations ORDER BY 1")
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
    assert sql(site, "SELECT count(*) FROM captures") == [(1,)]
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
    assert site.run("scan", "--quiet") == (0, "node  host.bios_version  2.4.1 -> 3.0\n", "")


def test_an_upgrade_backs_up_first(site):
    write_first_schema(site.db)
    before = contents(site.db)
    said = site.run("db", "upgrade").err
    (backup,) = site.folder.glob("*.bak")
    assert backup.name in said and contents(backup) == before != contents(site.db)
    backup.unlink()
    assert "up to date" in site.run("db", "upgrade").err
    assert not backup.exists()


def test_an_upgrade_that_fails_changes_nothing(site, monkeypatch):
    def fail_at_the_end(connection, run=migrations._run_alembic):
        run(connection)
        raise KeyboardInterrupt

    write_first_schema(site.db)
    before = site.db.read_bytes()
    monkeypatch.setattr(migrations, "_run_alembic", fail_at_the_end)
    assert site.run("db", "upgrade").status == 130
    assert site.db.read_bytes() == before


def test_no_upgrade_without_its_backup(site):
    write_first_schema(site.db)
    before = site.db.read_bytes()
    (site.folder / f"inventory.db.before-{migrations.REVISIONS[-1]}.bak").mkdir()
    site.run("db", "upgrade").assert_refused(".bak")
    assert site.db.read_bytes() == before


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


@pytest.mark.parametrize(("umask", "expected"), [(0o022, 0o640), (0o077, 0o640), (0o002, 0o660)])
def test_a_new_archive_is_for_its_group_and_not_for_others(site, umask, expected):
    site.inventory(machines.cpu_only("node"))
    former = os.umask(umask)
    try:
        assert site.run("scan").status == 0
    finally:
        os.umask(former)
    assert [mode(file) for file in site.folder.glob("inventory.db*")] == [expected] * 2
    site.db.chmod(0o600)
    site.run("scan")
    assert mode(site.db) == 0o600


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


@pytest.mark.parametrize("only_indexes", [{"next"}, set()], ids=["indexes", "columns"])
def test_an_archive_that_lacks_a_migration_is_merged_whole(site, pair, monkeypatch, only_indexes):
    """It can also be read, if that adds only indexes."""
    host = site.json("hosts")[0]["host"]
    assert site.run("hosts", host, "--retire").status == 0
    before = site.json("hosts")
    with monkeypatch.context() as later:
        later.setattr("db.archive.REVISIONS", (*migrations.REVISIONS, "next"))
        later.setattr("db.archive.ONLY_INDEXES", only_indexes)
        assert site.run("hosts").status == (0 if only_indexes else 2)
        assert site.run("db", "merge", site.db, "--db", "copy.db").status == 0
    assert site.json("hosts", "--db", "copy.db") == before
