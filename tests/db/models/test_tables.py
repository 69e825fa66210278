from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

import migrations
from collector.schema import SUBJECTS, Absent
from db import archive
from db.models import METADATA
from db.queries import versions
from tests.lab import archives

pytestmark = pytest.mark.both_engines


def test_models_and_migrations_are_equal(site):
    assert site.run("db", "upgrade").status == 0
    with archive.reading(str(site.db)) as connection:
        assert compare_metadata(MigrationContext.configure(connection), METADATA) == []
    scripts = ScriptDirectory(str(Path(migrations.__file__).parent))
    assert [script.revision for script in scripts.walk_revisions()][::-1] == archive.REVISIONS


@pytest.mark.parametrize("subject", SUBJECTS)
def test_records_tables_and_views_are_equal(site, subject):
    columns = versions.table_of(subject).columns
    cells = set(subject.stored()) - set(subject.counters())
    assert set(columns.keys()) - {"counted"} == {"id", "host_id", "valid_from", "valid_to", *cells, "absent"}
    assert ("counted" in columns) == bool(subject.counters())
    for name in cells:
        assert columns[name].type.python_type is subject.declared()[name].value_type is not Absent
    site.run("db", "upgrade")
    view = archives.columns(site.db, f"current_{subject.table}")
    assert sorted(view) == sorted(["host", *subject.stored(), "valid_from"])


def test_the_views_leave_out_retired_hosts_as_the_commands_do(site, pair):
    def hosts_in_views():
        queries = (f"SELECT host FROM current_{subject.table}" for subject in SUBJECTS)
        return {host for (host,) in site.sql(" UNION ".join(queries))}

    site.run("hosts", "--retire", "node")
    assert hosts_in_views() == {"cpu"}
    site.run("hosts", "--restore", "node")
    assert hosts_in_views() == {"cpu", "node"}
