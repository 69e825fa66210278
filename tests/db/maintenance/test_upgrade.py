import gzip

import migrations
from db.write import derivation
from tests import PROJECT
from tests.lab import machines
from tests.lab.archives import contents
from tests.lab.crashes import write_first_schema


def test_an_archive_of_the_first_schema_is_upgraded_whole(site):
    """Its capture has only the sections and files that the probe then read."""
    with gzip.open(PROJECT / "tests/fixtures/0001.db.gz") as fixture:
        site.db.write_bytes(fixture.read())
    columns = "host, pci_address, vbios, serial, pcie_width, valid_from"
    before = site.sql(f"SELECT {columns} FROM current_gpus ORDER BY 2")
    assert "upgraded" in site.run("db", "upgrade").err
    assert site.sql(f"SELECT {columns} FROM current_gpus ORDER BY 2") == before
    assert [(row["field"], row["new"]) for row in site.json("export", "changes")] == [
        ("gpu.vbios", "113-NEW")
    ]
    machine = machines.mi300x("node")
    machine.gpus[0].vbios = "113-NEW"
    site.nights = 2
    assert site.observe(machine) == []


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


def test_a_long_upgrade_shows_progress_and_goes_on_where_it_was_interrupted(site, four_nights, monkeypatch):
    site.sql("UPDATE host_names SET derived_with = 1")
    monkeypatch.setattr(derivation, "REPLAYED_TOGETHER", 1)

    def replay(connection, host_id, real=derivation.replay):
        real(connection, host_id)
        if host_id == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(derivation, "replay", replay)
        result = site.run("db", "upgrade")
    assert result.status == 130
    assert "rebuilt the history of 2 of 3 hosts" in result.err
    assert "is kept" in result.err
    assert "rebuilt the history of 1 host" in site.run("db", "upgrade").err
    assert site.run("db", "check").status == 0
