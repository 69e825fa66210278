"""Read the values of error counters over time. They are stored apart from the other fields of a device."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, or_, select

from collector.schema import Record, Ref
from db.bulk import rows_among
from db.models.history import COUNT_SERIES, COUNTS
from db.models.subjects import TABLES
from db.rows import Counts

#: A time that is later than every count.
END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)

_SERIES = COUNT_SERIES.c["host_id", "subject", "component", "part", "counter"]
#: A record, as the id of its host and its place there.
_Place = tuple[int, Ref]
#: The counts that one record's counters took at each time, in order of time.
_Steps = dict[datetime, dict[str, int]]


class Stretch(NamedTuple):
    """A span of time in which some cells of a record, its counters included, kept their values."""

    host_id: int
    valid_from: datetime
    valid_to: datetime | None
    cells: dict[str, Any]


def at_time(
    connection: Connection, host_ids: Iterable[int], subjects: Iterable[str], at: datetime | None
) -> dict[int, Counts]:
    """Return the error counters that were above 0 at a time, or are now, by host id.

    `subjects` names the kinds of record to look at, such as "gpu".
    """
    last_count = (
        select(COUNTS.c.value)
        .where(COUNTS.c.series_id == COUNT_SERIES.c.id, COUNTS.c.valid_from <= (at or END_OF_TIME))
        .order_by(COUNTS.c.valid_from.desc())
        .limit(1)
    )
    query = select(*_SERIES, last_count.scalar_subquery()).where(COUNT_SERIES.c.subject.in_(subjects))
    counts: dict[int, Counts] = defaultdict(dict)
    for host_id, *ref, counter, value in rows_among(connection, query, COUNT_SERIES.c.host_id, host_ids):
        if value:
            counts[host_id].setdefault(Ref(*ref), {})[counter] = value
    return counts


def hosts_with_steps(
    connection: Connection, subject: type[Record], host_ids: Iterable[int], since: datetime
) -> list[int]:
    """Return the hosts, among these, on which an error counter has changed since a time.

    Only the counters of one kind of record, such as GPUs, are looked at.
    """
    has_step = exists().where(COUNTS.c.series_id == COUNT_SERIES.c.id, COUNTS.c.valid_from > since)
    query = select(COUNT_SERIES.c.host_id).distinct().filter_by(subject=subject.subject).where(has_step)
    return [host_id for (host_id,) in rows_among(connection, query, COUNT_SERIES.c.host_id, host_ids)]


def stretches(
    connection: Connection,
    subject: type[Record],
    columns: Sequence[str],
    *conditions: ColumnElement[bool],
    since: datetime | None = None,
) -> Iterator[Stretch]:
    """Yield the values of `columns` over time, for the matching records of one kind, such as GPUs.

    Each item is a span of time in which one record kept its values. A new item begins with each stored row,
    and whenever an error counter among `columns` changes. With `since`, rows that had ended by then are left
    out, and earlier changes of counters are ignored.
    """
    counters = [name for name in columns if name in subject.counters()]
    rows = _rows(connection, subject, columns, conditions, since)
    steps = _steps(connection, subject, counters, {row["host_id"] for row in rows}, since) if counters else {}
    for row in rows:
        cells = {name: row.get(name) for name in columns}
        uncut = Stretch(row["host_id"], row["valid_from"], row["valid_to"], cells)
        if not counters or not row["counted"]:
            yield uncut
            continue
        counted = set(row["counted"].split()).intersection(counters)
        cells.update(dict.fromkeys(counted, 0))
        ref = Ref(subject.subject, *(str(row[key]) for key in subject.keys))
        yield from _cut(uncut, counted, steps.get((uncut.host_id, ref), {}), since)


def _rows(
    connection: Connection,
    subject: type[Record],
    columns: Sequence[str],
    conditions: Sequence[ColumnElement[bool]],
    since: datetime | None,
) -> list[dict[str, Any]]:
    """Return the stored rows of one kind of record, such as GPUs, as dicts in order of time.

    Each has its host, its times, its keys and these columns. An error counter has no column, so `counted`,
    the names of the counters that have a value, is fetched instead.
    """
    table = TABLES[subject.table]
    stored_columns = ["counted" if name in subject.counters() else name for name in columns]
    names = tuple(dict.fromkeys(["host_id", "valid_from", "valid_to", *subject.keys, *stored_columns]))
    query = select(*table.c[names]).where(*conditions)
    if since:
        query = query.where(or_(table.c.valid_to.is_(None), table.c.valid_to > since))
    result = connection.execute(query.order_by(table.c.valid_from, table.c.id))
    return [dict(zip(names, row, strict=True)) for row in result]


def _steps(
    connection: Connection,
    subject: type[Record],
    counters: Sequence[str],
    host_ids: set[int],
    since: datetime | None,
) -> dict[_Place, _Steps]:
    """Return when these error counters changed, as {(host id, record): {time: {counter: new value}}}.

    With `since`, earlier changes are left out, and the first item has the values at that time.
    """
    steps: dict[_Place, _Steps] = defaultdict(dict)
    query = (
        select(*_SERIES, COUNTS.c.valid_from, COUNTS.c.value)
        .join_from(COUNT_SERIES, COUNTS)
        .where(COUNT_SERIES.c.subject == subject.subject, COUNT_SERIES.c.counter.in_(counters))
        .order_by(COUNTS.c.valid_from)
    )
    if since:
        query = query.where(COUNTS.c.valid_from > since)
        for host_id, counts in at_time(connection, host_ids, [subject.subject], since).items():
            for ref, values in counts.items():
                steps[host_id, ref][since] = values
    for host_id, *ref_cells, counter, at, value in rows_among(
        connection, query, COUNT_SERIES.c.host_id, host_ids
    ):
        steps[host_id, Ref(*ref_cells)].setdefault(at, {})[counter] = value or 0
    return steps


def _cut(stretch: Stretch, counted: set[str], steps: _Steps, since: datetime | None) -> Iterator[Stretch]:
    """Split the time span of a stored row wherever one of its error counters changed, and fill in the counts.

    `stretch` is the whole row, with its counters at 0. `counted` names the counters that have a value.
    `steps` has their new values by time. The row is not split before `since`.
    """
    start = max(stretch.valid_from, since or stretch.valid_from)
    for at, counts in steps.items():
        if at > start and stretch.valid_to is not None and at >= stretch.valid_to:
            break
        cells = stretch.cells | {name: count for name, count in counts.items() if name in counted}
        if at > start and cells != stretch.cells:
            yield stretch._replace(valid_to=at)
            stretch = stretch._replace(valid_from=at)
        stretch = stretch._replace(cells=cells)
    yield stretch
