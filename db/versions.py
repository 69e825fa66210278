"""Move what is known of hosts into and out of the versioned tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, bindparam, delete, insert, or_, select, update

from collector.facts import ABSENT, Cell, Record, Ref, plain
from collector.records import SUBJECTS
from db.history import Known
from db.models import Base
from db.models.history import StaleRow

STALE = Base.metadata.tables[StaleRow.__tablename__]
STALE_COLUMNS = ("subject", "component", "part", "columns", "last_read")

#: Under the 999 variables that the oldest SQLite allows a statement.
BATCH = 900


def table_of(subject: type[Record]) -> Table:
    return Base.metadata.tables[subject.table]


def load(
    connection: Connection,
    seen_at: Mapping[int, datetime],
    at: datetime | None = None,
    subjects: Iterable[type[Record]] = SUBJECTS,
) -> dict[int, Known]:
    """What was known at a time, or is now, of the hosts whose ids `seen_at` has."""
    known = {host_id: Known(seen_at=time) for host_id, time in seen_at.items()}
    for subject in subjects:
        names = subject.stored()
        # Equal hosts have equal packages, firmware and links, and so can share their records.
        made: dict[tuple[object, ...], tuple[Ref, Record]] = {}
        for row in _select(connection, table_of(subject), ("absent", *names), known, at):
            if (values := tuple(row[1:])) not in made:
                facts = dict(zip(names, values[1:], strict=True)) | dict.fromkeys(
                    (row[1] or "").split(), ABSENT
                )
                record = subject(**facts)
                made[values] = record.ref, record
            ref, record = made[values]
            known[row[0]].facts[ref] = record
    for host_id, *place, columns, last_read in _select(connection, STALE, STALE_COLUMNS, known, at):
        known[host_id].stale.update({(Ref(*place), name): last_read for name in columns.split()})
    return known


def valid_at(table: Table, at: datetime | None) -> ColumnElement[bool]:
    if at is None:
        return table.c.valid_to.is_(None)
    return (table.c.valid_from <= at) & or_(table.c.valid_to.is_(None), table.c.valid_to > at)


def _select(
    connection: Connection, table: Table, names: Sequence[str], host_ids: Iterable[int], at: datetime | None
) -> Iterator[Sequence[Any]]:
    query = select(table.c.host_id, *(table.c[name] for name in names)).where(valid_at(table, at))
    remaining = iter(host_ids)
    while batch := list(islice(remaining, BATCH)):
        yield from connection.execute(query.where(table.c.host_id.in_(batch)))


def save(connection: Connection, host_id: int, before: Known, after: Known) -> None:
    """End the rows that no longer hold, and begin those that now do."""
    assert after.seen_at is not None
    for subject in SUBJECTS:
        old, new = (
            {_row(record) for record in known.facts.values() if type(record) is subject}
            for known in (before, after)
        )
        _replace(
            connection, table_of(subject), ("absent", *subject.stored()), host_id, old, new, after.seen_at
        )
    _replace(
        connection,
        STALE,
        STALE_COLUMNS,
        host_id,
        _stale_rows(before.stale),
        _stale_rows(after.stale),
        after.seen_at,
    )


def _replace(
    connection: Connection,
    table: Table,
    names: Sequence[str],
    host_id: int,
    old: set[tuple[object, ...]],
    new: set[tuple[object, ...]],
    at: datetime,
) -> None:
    if old - new:
        current = _select(connection, table, ("id", *names), [host_id], None)
        ended = [{"row_id": row_id} for _, row_id, *values in current if tuple(values) not in new]
        connection.execute(update(table).where(table.c.id == bindparam("row_id")).values(valid_to=at), ended)
    if new - old:
        rows = [
            dict(zip(names, row, strict=True), host_id=host_id, valid_from=at)
            for row in sorted(new - old, key=repr)
        ]
        connection.execute(insert(table), rows)


def _row(record: Record) -> tuple[object, ...]:
    values = {name: getattr(record, name) for name in record.stored()}
    absent = " ".join(name for name, value in values.items() if value is ABSENT)
    return (absent or None, *map(plain, values.values()))


def _stale_rows(stale: Mapping[Cell, datetime]) -> set[tuple[object, ...]]:
    columns = defaultdict(list)
    for (ref, name), last_read in stale.items():
        columns[ref, last_read].append(name)
    return {(*ref, " ".join(sorted(names)), last_read) for (ref, last_read), names in columns.items()}


def forget(connection: Connection, host_id: int) -> None:
    """Drop a host's rows, so that they can be derived again."""
    for table in (*map(table_of, SUBJECTS), STALE):
        connection.execute(delete(table).where(table.c.host_id == host_id))
