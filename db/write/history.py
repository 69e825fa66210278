"""Write the tables of history: the versioned ones, `changes` and `counts`."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from collector.schema import Value, plain
from db.bulk import rows_among
from db.changes.history import DatedChange
from db.models.history import CHANGES, COUNT_SERIES, COUNTS
from db.queries.versions import TABLES
from db.rows import COLUMNS, Edits


def save_rows(connection: Connection, hosts: Sequence[tuple[int, datetime, Edits]]) -> None:
    """Store the new versions of hosts' records, and set the end time of the versions that they replace.

    Each item of `hosts` has a host's id, the time of its capture, and its edits.
    """
    for name, table in TABLES.items():
        ended = [
            {"row_id": row_id, "valid_to": at}
            for _, at, edits in hosts
            for row_id in edits.ended.get(name, ())
        ]
        if ended:
            connection.execute(update(table).where(table.c.id == bindparam("row_id")), ended)
        begun = [
            dict(zip(COLUMNS[name], row, strict=True), host_id=host_id, valid_from=at)
            for host_id, at, edits in hosts
            for row in edits.begun.get(name, ())
        ]
        if begun:
            connection.execute(insert(table), begun)


def save_counts(connection: Connection, hosts: Sequence[tuple[int, datetime, Edits]]) -> None:
    """Store the new values of hosts' error counters.

    Each item of `hosts` has a host's id, the time of its capture, and its edits.
    """
    new_counts = {}
    for host_id, at, edits in hosts:
        for (ref, counter), value in edits.counts.items():
            new_counts[(host_id, *ref, counter)] = at, value
    if not new_counts:
        return
    series_ids = _series_ids(connection, list(new_counts))
    rows = [
        {"series_id": series_ids[series], "valid_from": at, "value": value}
        for series, (at, value) in new_counts.items()
    ]
    # Of two captures of one instant, the one that is stored later counts.
    same_instant = [column == bindparam(column.name) for column in COUNTS.primary_key]
    connection.execute(delete(COUNTS).where(*same_instant), rows)
    connection.execute(insert(COUNTS), rows)


def _series_ids(connection: Connection, wanted: Sequence[tuple[Any, ...]]) -> dict[tuple[Any, ...], int]:
    """Return the id of each wanted error counter in the table `count_series`, and add those that are new.

    A counter is given as (host id, kind of record, component, part, name of the counter).
    """
    names = ("host_id", "subject", "component", "part", "counter")
    columns = COUNT_SERIES.c[("id", *names)]
    host_ids = {series[0] for series in wanted}
    rows = rows_among(connection, select(*columns), COUNT_SERIES.c.host_id, host_ids)
    ids = {row[1:]: row.id for row in rows}
    if new_series := [dict(zip(names, series, strict=True)) for series in wanted if series not in ids]:
        for row in connection.execute(insert(COUNT_SERIES).returning(*columns), new_series):
            ids[row[1:]] = row.id
    return ids


def save_changes(
    connection: Connection, changes_by_observation: Iterable[tuple[int, int, datetime, Sequence[DatedChange]]]
) -> None:
    """Store changes. Each entry has a host's id, an observation's id and time, and the changes it showed."""
    rows = [
        vars(change)
        | {"old": _to_text(change.old), "new": _to_text(change.new), "last_seen_old": after}
        | {"host_id": host_id, "observation_id": observation_id, "first_seen": at}
        for host_id, observation_id, at, changes in changes_by_observation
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
    series = select(COUNT_SERIES.c.id).filter_by(host_id=host_id)
    connection.execute(delete(COUNTS).where(COUNTS.c.series_id.in_(series)))
    for table in (*TABLES.values(), CHANGES, COUNT_SERIES):
        connection.execute(delete(table).where(table.c.host_id == host_id))
