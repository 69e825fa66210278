"""Write the tables of history: the versioned ones, `changes` and `ticks`."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, insert, update

from collector.schema import Value, plain
from db.changes.history import DatedChange
from db.models.history import CHANGES, TICKS
from db.queries.versions import TABLES
from db.rows import COLUMNS, COUNTERS, Edits


def save_rows(connection: Connection, hosts: Sequence[tuple[int, datetime, Edits]]) -> None:
    """For each host, end the rows that no longer hold at a time, and begin those that then do."""
    for name, table in TABLES.items():
        update_by_id = update(table).where(table.c.id == bindparam("row_id"))
        ended = [
            {"row_id": row_id, "valid_to": at}
            for _, at, edits in hosts
            for row_id in edits.ended.get(name, ())
        ]
        if ended:
            connection.execute(update_by_id, ended)
        if ticked := [
            {"row_id": row_id} | {column: row[COLUMNS[name].index(column)] for column in COUNTERS[name]}
            for _, _, edits in hosts
            for row_id, row in edits.ticked.get(name, {}).items()
        ]:
            connection.execute(update_by_id, ticked)
        begun = [
            dict(zip(COLUMNS[name], row, strict=True), host_id=host_id, valid_from=at)
            for host_id, at, edits in hosts
            for row in edits.begun.get(name, ())
        ]
        if begun:
            connection.execute(insert(table), begun)


def save_ticks(connection: Connection, found: Iterable[tuple[int, int, Edits]]) -> None:
    """Each of `found` begins with a host's id and an observation's."""
    if rows := [
        {"host_id": host_id, "observation_id": observation_id, "former": edits.former}
        for host_id, observation_id, edits in found
        if edits.former
    ]:
        connection.execute(insert(TICKS), rows)


def save_changes(
    connection: Connection, found: Iterable[tuple[int, int, datetime, Sequence[DatedChange]]]
) -> None:
    """Each of `found` is a host's id, an observation's id and time, and what that showed."""
    rows = [
        vars(change)
        | {"old": _to_text(change.old), "new": _to_text(change.new), "last_seen_old": after}
        | {"host_id": host_id, "observation_id": observation_id, "first_seen": at}
        for host_id, observation_id, at, changes in found
        for change, after in changes
    ]
    if rows:
        connection.execute(insert(CHANGES), rows)


def _to_text(value: Value) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return None if plain(value) is None else str(value)


def forget(connection: Connection, host_id: int) -> None:
    """Drop a host's history, so that it can be derived again."""
    for table in (*TABLES.values(), CHANGES, TICKS):
        connection.execute(delete(table).where(table.c.host_id == host_id))
