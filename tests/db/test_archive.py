import gzip
import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

import migrations
from collector import normalize
from collector.schema import SUBJECTS, Absent
from db import archive
from db.models import METADATA
from db.queries import versions
from db.write import derivation, history
from tests import PROJECT
from tests.lab import archives, machines
from tests.lab.archives import image
from tests.site import night

pytestmark = pytest.mark.both_engines

READERS = [
    ["hosts"],
    ["scans"],
    ["show", "node"],
    ["diff", "node", "node"],
    ["drift"],
    ["count", "gpu.vbios"],
    ["export", "gpus"],
    ["audit"],
    ["history", "node"],
]
WRITERS = [["scan"], ["ingest", "roots/node"], ["db", "upgrade"]]


def sql(site, statement):
    return archives.sql(site.db, statement)


@pytest.fixture
def node(site):
    machine = machines.mi300x("node")
    site.inventory(machine)
    site.observe(machine)
    return machine


def test_models_and_migrations_are_equal(site):
    assert site.run("db", "upgrade").status == 0
    with archive.reading(str(site.db)) as connection:
        assert compare_metadata(MigrationContext.configure(connection), METADATA) == []
    scripts = ScriptDirectory(str(Path(migrations.__file__).parent))
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == archive.REVISIONS


@pytest.mark.parametrize("subject", SUBJECTS)
def test_records_tables_and_views_are_equal(site, subject):
    columns = versions.table_of(subject).columns
    assert set(columns.keys()) == {"id", "host_id", "valid_from", "valid_to", *subject.stored(), "absent"}
    for name in subject.stored():
        assert columns[name].type.python_type is subject.declared()[name].value_type is not Absent
    site.run("db", "upgrade")
    view = archives.columns(site.db, f"current_{subject.table}")
    assert sorted(view) == sorted(["host", *subject.stored(), "valid_from"])


def test_only_what_changed_gets_a_new_row(site, node):
    node.gpus[0].vbios = "113-M3000100-103"
    site.observe(node)
    assert sql(site, "SELECT count(*), count(valid_to) FROM gpus") == [(9, 1)]
    assert sql(site, "SELECT host, vbios, count(*) FROM current_gpus GROUP BY 1, 2 ORDER BY 2") == [
        ("node", "113-M3000100-102", 7),
        ("node", "113-M3000100-103", 1),
    ]


@pytest.mark.sqlite_only
def test_an_unchanged_night_adds_at_most_500_bytes(site, node):
    site.run("scan")
    before, nights = site.db.stat().st_size, 50
    for number in range(nights):
        if number % 5 == 0:
            node.idle()
            site.root(node)
        assert site.run("scan", "--quiet") == (0, "", "")
    assert (site.db.stat().st_size - before) / nights <= 500


def test_hosts_share_their_equal_sections(site, node):
    site.observe(machines.mi300x("twin"))
    shared = sql(
        site, "SELECT name FROM capture_sections GROUP BY name HAVING count(DISTINCT section_id) = 1"
    )
    assert {("cpu",), ("pci",), ("kfd.links",), ("kfd.caches",)} <= set(shared)


def test_readings_are_kept_for_the_latest_observation_only(site, node):
    node.idle()
    site.observe(node)
    assert site.json("show", "node")["gpus"][0]["mclk_mhz"] in (900, 1100, 1200, 1300)
    assert site.json("show", f"node@{night(1)}")["gpus"][0]["mclk_mhz"] is None


def test_any_order_of_arrival_gives_the_same_history(site):
    machine = machines.mi300x("node")
    del machine.gpus[2:]
    vbios = f"{machine.gpus[0].folder}/vbios_version"
    for number, (version, unreadable) in enumerate(
        [("A", set()), ("A", set()), ("B", {vbios}), ("B", set())], 1
    ):
        machine.gpus[0].vbios, machine.unreadable = version, unreadable
        (site.folder / f"{number}.json").write_text(site.run("probe", "--root", site.root(machine)).out)
    histories = set()
    for order in list(itertools.permutations((1, 2, 3, 4)))[::3]:
        site.start_afresh()
        for number in (*order, order[0]):
            site.run("ingest", f"{number}.json", "--at", night(number))
        assert sql(site, "SELECT count(*) FROM observations") == [(4,)]
        (change,) = site.json("export", "changes")
        assert (change["last_seen_old"], change["first_seen"]) == (night(2), night(4))
        histories.add(json.dumps([site.json("export", "gpus", "--at", night(n)) for n in (1, 2, 3, 4)]))
    assert len(histories) == 1


@pytest.mark.parametrize("command", [["db", "upgrade"], ["scan"]])
def test_a_better_parser_is_no_drift(site, node, monkeypatch, command):
    monkeypatch.setattr(normalize.system, "_distro", lambda evidence: "Ubuntu, better spelled")
    monkeypatch.setattr(normalize, "VERSION", normalize.VERSION + 1)
    assert site.run(*command).status == 0
    assert site.json("export", "hosts", "--at", night(1))[0]["distro"] == "Ubuntu, better spelled"
    assert site.json("export", "changes") == []


def test_a_section_that_an_older_probe_lacked_is_no_drift(site, node):
    for section in ("amdgpu", "kfd", "pci", "rocm", "drivers"):
        document = json.loads(site.run("probe", "--root", site.root(node)).out)
        del document["sections"][section]
        (site.folder / "old.json").write_text(json.dumps(document))
        assert site.ingest("old.json") == []
        assert site.observe(node) == []


def test_a_host_is_stored_whole_or_not_at_all(site, node, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    node.kernel = "6.8.0"
    monkeypatch.setattr(history, "save_changes", interrupt)
    assert site.run("ingest", site.root(node)).status == 130
    assert sql(site, "SELECT count(*) FROM observations") == sql(site, "SELECT count(*) FROM hosts") == [(1,)]


@pytest.mark.sqlite_only
def test_a_reader_gets_past_what_a_killed_writer_left(site, node):
    script = (
        "import os, sqlite3; db = sqlite3.connect('inventory.db'); db.execute('PRAGMA cache_size = 1');"
        "db.execute('UPDATE sections SET body = zeroblob(99999)');"
        "db.execute('DELETE FROM gpus'); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", script])
    assert (site.folder / "inventory.db-journal").exists()
    assert len(site.json("export", "gpus")) == 8


def test_an_archive_from_a_newer_release_is_refused_untouched(site, node):
    sql(site, "UPDATE alembic_version SET version_num = '9999'")
    before = image(site.db)
    for command in READERS + WRITERS:
        site.run(*command).assert_refused("newer release")
    assert image(site.db) == before


def test_history_that_a_newer_release_derived_is_not_written_to(site, node):
    sql(site, "UPDATE host_names SET derived_with = derived_with + 1")
    before = image(site.db)
    for command in WRITERS:
        site.run(*command).assert_refused("newer release")
    assert image(site.db) == before


def test_a_reader_never_migrates(site, node, monkeypatch):
    monkeypatch.setattr(archive, "REVISIONS", (*archive.REVISIONS, "next"))
    before = image(site.db)
    for command in READERS:
        site.run(*command).assert_refused("inv db upgrade")
    assert image(site.db) == before


@pytest.mark.sqlite_only
def test_a_reader_never_creates(site):
    for command in READERS:
        site.run(*command).assert_refused("no such archive")
    assert not site.db.exists()


@pytest.mark.parametrize("content", [b"host,gpu\n" * 200, b"x", "another program's database"])
@pytest.mark.sqlite_only
def test_a_file_that_is_no_archive_is_refused_untouched(site, content):
    site.inventory(machines.cpu_only("node"))
    if isinstance(content, bytes):
        site.db.write_bytes(content)
    else:
        sql(site, "CREATE TABLE alembic_version (version_num)")
    before = image(site.db)
    for command in READERS + WRITERS:
        site.run(*command).assert_refused("not an inv archive")
    assert image(site.db) == before


@pytest.mark.sqlite_only
def test_a_cut_off_archive_is_one_line(site, node):
    site.db.write_bytes(site.db.read_bytes()[:20000])
    site.run("export", "gpus").assert_refused("inventory.db", "malformed")


@pytest.mark.sqlite_only
def test_reading_needs_no_right_to_write(site, node, unprivileged):
    site.db.chmod(0o444)
    site.folder.chmod(0o555)
    try:
        script = f"from inv import cli; print([int(cli.run(each)) for each in {[*READERS, ['scan']]}])"
        done = subprocess.run([*unprivileged, sys.executable, "-c", script], capture_output=True, text=True)
        assert json.loads(done.stdout.splitlines()[-1]) == [0] * len(READERS) + [2]
        assert "readonly" in done.stderr.splitlines()[-1]
    finally:
        site.folder.chmod(0o755)


@pytest.mark.sqlite_only
def test_where_the_archive_is(site, node, monkeypatch):
    elsewhere = site.folder / "50% #1?"
    elsewhere.mkdir()
    site.db.rename(elsewhere / "inventory.db")
    assert site.json("hosts", "-i", elsewhere / "inventory.yaml")
    monkeypatch.setenv("INV_DB", str(elsewhere / "inventory.db"))
    assert site.json("hosts")
    (elsewhere / "inventory.db").rename(site.folder / "other.db")
    assert site.json("hosts", "--db", f"sqlite:///{site.folder}/other.db")
    result = site.run("hosts", "--db", "mysql://ops:secret@127.0.0.1/inv")
    result.assert_refused("SQLite")
    assert "secret" not in result.err


def test_many_late_captures_cost_one_replay(site, node, monkeypatch):
    replays, replay = [], derivation.replay
    monkeypatch.setattr(derivation, "replay", lambda *arguments: replays.append(replay(*arguments)))
    for day in range(3):
        node.kernel = f"5.{day}"
        document = json.loads(site.run("probe", "--root", site.root(node)).out) | {
            "taken_at": 1.7e9 + day * 86400
        }
        (site.folder / f"{day}.json").write_text(json.dumps(document))
    site.run("ingest", "0.json", "1.json", "2.json")
    assert len(replays) == 1
    assert [change["old"] for change in site.json("export", "changes")] == ["5.0", "5.1", "5.2"]


def test_evidence_that_breaks_a_parser_costs_only_its_host(site, monkeypatch):
    derive = normalize.derive
    monkeypatch.setattr(
        normalize, "derive", lambda sections: 1 / 0 if sections["kfd"].files else derive(sections)
    )
    site.inventory(machines.mi300x("odd"), machines.cpu_only("plain"))
    assert site.run("scan").status == 3
    assert {row["host"]: row["status"] for row in site.json("hosts")} == {"odd": "bad_answer", "plain": "ok"}


@pytest.mark.sqlite_only
def test_an_archive_of_the_first_schema_is_upgraded_whole(site):
    """Its capture has only the sections and files that the probe then read."""
    with gzip.open(PROJECT / "tests/fixtures/0001.db.gz") as fixture:
        site.db.write_bytes(fixture.read())
    columns = "host, pci_address, vbios, serial, pcie_width, valid_from"
    before = sql(site, f"SELECT {columns} FROM current_gpus ORDER BY 2")
    assert "upgraded" in site.run("db", "upgrade").err
    assert sql(site, f"SELECT {columns} FROM current_gpus ORDER BY 2") == before
    assert [(row["field"], row["new"]) for row in site.json("export", "changes")] == [
        ("gpu.vbios", "113-NEW")
    ]
    machine = machines.mi300x("node")
    machine.gpus[0].vbios = "113-NEW"
    site.nights = 2
    assert site.observe(machine) == []
