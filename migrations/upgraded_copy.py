"""Make a temporary, upgraded copy of an older archive, so that a merge needs to read only today's schema.

The copy has only the evidence, since a merge derives the history again. It is made row by row, so that it
works for PostgreSQL too, and so that a damaged page costs only the hosts that it holds.
"""

import contextlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, Integer, MetaData, Table, func, insert, select, true

from collector.errors import InputError
from db.archive import Archive, Schema, revision_of
from db.bulk import batches
from db.maintenance.damage import unless_damaged
from migrations import migrate_to

#: These tables are not copied, and neither are the versioned ones.
SKIPPED_TABLES = {"alembic_version", "changes", "incidents", "ticks", "count_series", "fabric_changes"}
#: The rows of this many hosts or ids are copied at once.
KEYS_AT_ONCE = 100


class Source(NamedTuple):
    """An archive of this release, to be merged."""

    archive: Archive
    #: The hosts of which some rows could not be copied.
    damaged_hosts: set[str]


@contextlib.contextmanager
def as_current(original: Archive) -> Iterator[Source]:
    """Yield an archive itself if it is of this release, and else an upgraded copy. It is only read."""
    if original.current_schema() is Schema.CURRENT:
        yield Source(original, set())
        return
    with (
        tempfile.TemporaryDirectory(prefix="inv-merge-") as folder,
        Archive(str(Path(folder) / "upgraded-copy.db"), write=True) as copy,
    ):
        damaged_hosts = _fill(copy, original)
        yield Source(copy, damaged_hosts)


def _fill(copy: Archive, original: Archive) -> set[str]:
    """Give an empty archive the original's schema and evidence, and upgrade it. Return the damaged hosts."""
    with original.transaction() as connection:
        revision = revision_of(connection)
    with copy.store.engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")  # A row may point to one that is damaged.
    with copy.transaction(write=True) as connection:
        migrate_to(connection, revision)
        schema = MetaData()
        schema.reflect(connection)
        damaged_ids = set()
        # Observations come first. All that they point to is then there, even if a scan is running.
        for table in sorted(schema.tables.values(), key=lambda table: table.name != "observations"):
            if table.name not in SKIPPED_TABLES and "valid_from" not in table.c:
                damaged_ids |= _copy_table(original, connection, table)
        with _without_warnings():
            migrate_to(connection, "head")
        hosts = schema.tables["host_names"]
        return set(connection.scalars(select(hosts.c.name).where(hosts.c.id.in_(damaged_ids))))


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """Silence the migrations' warnings, which would describe the copy as if it were the user's archive."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _copy_table(original: Archive, copy: Connection, table: Table) -> set[int]:
    """Copy the readable rows of a table, and return the ids of the hosts that have unreadable ones.

    A row that belongs to no one host, such as a section, is just left out. The merge notices who lacks it.
    """
    key = _key_column(table)
    if key is None:
        _copy_rows(original, copy, table, true())
        return set()

    lost_keys: set[int] = set()
    for batch in batches(_possible_keys(original, key), KEYS_AT_ONCE):
        if not _copy_rows(original, copy, table, key.between(batch[0], batch[-1])):
            lost_keys.update(value for value in batch if not _copy_rows(original, copy, table, key == value))
    if lost_keys and table.name == "host_names":
        raise _unreadable(original, table)
    return lost_keys if key.name == "host_id" else set()


def _key_column(table: Table) -> Column[Any] | None:
    """Return the column of integers by which a table is copied in pieces. Only small tables have none."""
    if "host_id" in table.c and not table.c.host_id.nullable:
        return table.c.host_id
    first_key = next(iter(table.primary_key))
    return first_key if isinstance(first_key.type, Integer) else None


def _possible_keys(original: Archive, key: Column[Any]) -> range:
    """Return every value that a key column can have, from 1 up to its highest.

    If the table's own highest key is on a damaged page, the columns that refer to the same ids give it.
    """
    ids = next((foreign_key.column for foreign_key in key.foreign_keys), key)
    referring_columns = [
        column for table in key.table.metadata.tables.values() for column in table.c if column.references(ids)
    ]
    for column in (ids, *referring_columns):
        highest = unless_damaged(original, _highest, column)
        if highest is not None:
            return range(1, highest + 1)
    raise _unreadable(original, key.table)


def _highest(connection: Connection, column: Column[Any]) -> int:
    return int(connection.scalar(select(func.max(column))) or 0)


def _copy_rows(original: Archive, copy: Connection, table: Table, condition: ColumnElement[bool]) -> bool:
    """Copy the rows that meet a condition. If any of them is damaged, copy none and return False."""
    rows = unless_damaged(original, _read_rows, table, condition)
    if rows:
        copy.execute(insert(table), rows)
    return rows is not None


def _read_rows(connection: Connection, table: Table, condition: ColumnElement[bool]) -> Sequence[Any]:
    return connection.execute(select(table).where(condition)).mappings().all()


def _unreadable(original: Archive, table: Table) -> InputError:
    return InputError(f"{original.name}: its table {table.name} is damaged; merge a backup of it instead")
