import zlib

import pytest
from ClusterShell.NodeSet import NodeSet

import migrations
from tests import freeze
from tests.lab import machines
from tests.lab.archives import contents, image, sql
from tests.lab.crashes import write_first_schema
from tests.lab.maintenance import WHOLE, small
from tests.site import night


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
        assert site.run("db", "merge", *order, "--db", merged).err.count("merged 0 observations") == 2
        assert (contents(merged), len(site.json("scans", "--db", merged))) == (expected, len(scans))


@pytest.mark.both_engines
def test_a_merged_host_is_retired_unless_it_was_read_since(site, pair):
    site.sql(f"UPDATE host_names SET retired_at = '{night(3)[:10]} 00:00:00.000000'")
    site.sql("INSERT INTO retirements SELECT id, retired_at, retired_at, false FROM host_names")
    a, site.db = site.db, site.folder / "b.db"
    site.night_of(pair, down=["cpu"])
    for number, order in enumerate([(a, site.db), (site.db, a)]):
        site.run("db", "merge", *order, "--db", f"{number}.db")
        assert [row["host"] for row in site.json("hosts", "--db", f"{number}.db")] == ["node"]


@pytest.mark.slow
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
    site.sql(damage.format("SELECT section_id FROM capture_sections WHERE name = 'kfd' AND capture_id = 1"))
    result = site.run("db", "merge", site.db, "--db", "new.db")
    assert result.status == 3 and "not merged: node" in result.err
    assert contents(site.folder / "new.db") == expected
    assert site.json("db", "check", "--db", "new.db") == WHOLE


@pytest.mark.parametrize(("table", "hosts"), [("bookmarks", 2), ("told_findings", 2), ("scans", 0)])
def test_a_merge_gets_past_a_damaged_page(site, pair, table, hosts):
    ((size,),) = site.sql("PRAGMA page_size")
    ((page,),) = site.sql(f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    whole = site.db.read_bytes()
    site.db.write_bytes(whole[: (page - 1) * size] + b"\xa5" * size + whole[page * size :])
    result = site.run("db", "merge", site.db, "--db", "new.db")
    assert (len(contents(site.folder / "new.db")), "not merged" in result.err) == (hosts, not hosts)


def test_a_merge_refuses_what_is_no_other_archive(site, pair):
    site.run("db", "merge", site.db).assert_refused("itself")
    (site.folder / "empty").touch()
    (site.folder / "text").write_text("hosts\n" * 200)
    (site.folder / "cut").write_bytes(site.db.read_bytes()[:20000])
    for name in ("missing", "empty", "text", "cut"):
        site.run("db", "merge", name, "--db", "new.db").assert_refused(name)
    assert not (site.folder / "new.db").exists()


@pytest.mark.parametrize(("only_indexes", "status"), [({"next"}, 0), (set(), 2)], ids=["indexes", "columns"])
def test_an_archive_that_lacks_only_indexes_can_be_read(site, pair, monkeypatch, only_indexes, status):
    monkeypatch.setattr("db.archive.REVISIONS", (*migrations.REVISIONS, "next"))
    monkeypatch.setattr("db.archive.ONLY_INDEXES", only_indexes)
    assert site.run("hosts").status == status


def test_an_archive_that_lacks_a_migration_is_merged_whole(site, pair, monkeypatch):
    host = site.json("hosts")[0]["host"]
    assert site.run("hosts", host, "--retire").status == 0
    before = site.json("hosts")
    with monkeypatch.context() as later:
        later.setattr("db.archive.REVISIONS", (*migrations.REVISIONS, "next"))
        assert site.run("db", "merge", site.db, "--db", "copy.db").status == 0
    assert site.json("hosts", "--db", "copy.db") == before
    assert contents(site.folder / "copy.db") == contents(site.db)


def overwrite_a_page(archive, table, which):
    """Damage one of the pages that hold a table's rows."""
    pages = sql(archive, f"SELECT pageno, pgsize FROM dbstat WHERE name = '{table}' AND pagetype = 'leaf'")
    page, size = pages[which]
    whole = archive.read_bytes()
    archive.write_bytes(whole[: (page - 1) * size] + b"\xa5" * size + whole[page * size :])


def answers(site, archive, left_out=()):
    """Return the rows of an archive's hosts, GPUs, changes and incidents, without those of some hosts."""
    tables = [site.json("export", name, "--db", archive) for name in ("hosts", "gpus", "changes", "events")]
    return [[row for row in rows if row["host"] not in left_out] for rows in tables]


@pytest.fixture
def older_archive(site):
    folder = site.folder / "older"
    folder.mkdir()
    freeze.thaw(freeze.RELEASES / "0.2.0", folder)
    return folder / "inventory.db"


@pytest.mark.slow
@pytest.mark.parametrize(("table", "status"), [("gpus", 0), ("sections", 3), ("observations", 2)])
def test_an_older_archive_with_a_damaged_page_gives_its_other_hosts(site, older_archive, table, status):
    """The migrations would fail on such a page, and an upgrade is when damage tends to be noticed."""
    assert site.run("db", "merge", older_archive, "--db", "whole.db").status == 0
    overwrite_a_page(older_archive, table, which=-1)

    result = site.run("db", "merge", older_archive)
    left_out = NodeSet(result.err.partition("not merged: ")[2].strip())
    assert (result.status, bool(left_out)) == (status, bool(status)), result
    assert answers(site, site.db) == answers(site, "whole.db", left_out)


@pytest.mark.slow
def test_an_older_archive_on_postgresql_is_merged_and_left_as_it_is(site, older_archive, postgres):
    url = postgres.copy_of(older_archive)
    assert site.run("db", "merge", url).status == 0
    assert site.run("db", "merge", older_archive, "--db", "from-file.db").status == 0
    assert answers(site, site.db) == answers(site, "from-file.db")
    assert sql(url, "SELECT version_num FROM alembic_version") == [("0013",)]
