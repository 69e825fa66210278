"""The past values of counters, which their rows no longer hold. See `db.models.history.TICKS`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, or_, select

from collector.schema import Record
from db.bulk import rows_among
from db.models.history import TICKS
from db.models.observations import OBSERVATIONS
from db.models.subjects import TABLES


class Stretch(NamedTuple):
    """A span of time in which a row's cells, its counters included, kept their values."""

    host_id: int
    valid_from: datetime
    valid_to: datetime | None
    keys: tuple[Any, ...]
    cells: dict[str, Any]


def hosts_since(connection: Connection, host_ids: Iterable[int], at: datetime) -> set[int]:
    """Those on which a counter has ticked after a time."""
    return {row[0] for row in _ticks(connection, host_ids, at)}


def _ticks(connection: Connection, host_ids: Iterable[int], since: datetime | None) -> Iterator[Any]:
    query = select(TICKS.c.host_id, OBSERVATIONS.c.observed_at, TICKS.c.former).join(
        OBSERVATIONS, OBSERVATIONS.c.id == TICKS.c.observation_id
    )
    query = query.where(OBSERVATIONS.c.observed_at > since) if since else query
    return rows_among(
        connection, query.order_by(OBSERVATIONS.c.observed_at.desc()), TICKS.c.host_id, host_ids
    )


def stretches(
    connection: Connection,
    subject: type[Record],
    columns: Sequence[str],
    *conditions: ColumnElement[bool],
    since: datetime | None = None,
) -> Iterator[Stretch]:
    """A subject's rows that end after a time, in order, each cut into stretches at its ticks."""
    table = TABLES[subject.table]
    query = select(
        *table.c["host_id", "valid_from", "valid_to"], *(table.c[n] for n in (*subject.keys, *columns))
    )
    if since:
        query = query.where(or_(table.c.valid_to.is_(None), table.c.valid_to > since))
    rows = connection.execute(query.where(*conditions).order_by(table.c.valid_from, table.c.id)).all()
    former: dict[tuple[object, ...], dict[datetime, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    for host_id, at, lines in _ticks(connection, {row[0] for row in rows}, since):
        for name, *keys, column, count in (line.split("\t") for line in lines.split("\n")):
            if name == subject.table and column in columns:
                former[host_id, *keys][at][column] = int(count)
    for host_id, start, end, *values in rows:
        own, pieces = tuple(values[: len(subject.keys)]), []
        cells = dict(zip(columns, values[len(own) :], strict=True))
        for at, counts in former.get((host_id, *map(str, own)), {}).items():
            if start < at and (end is None or at <= end):
                pieces.append(Stretch(host_id, at, end, own, cells))
                end, cells = at, cells | counts
        yield from reversed([*pieces, Stretch(host_id, start, end, own, cells)])
