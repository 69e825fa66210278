import pytest

from tests.lab.archives import contents
from tests.lab.maintenance import WHOLE, mid_transaction, mode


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
