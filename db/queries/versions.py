"""What was known of hosts at a time, from the versioned tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache, reduce
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, Table, Text, bindparam, cast, func, or_, select

from collector.schema import SUBJECTS, Extra, KernelArgument, Record, Snapshot
from db import rows
from db.bulk import batches, rows_among
from db.changes.history import KnownFacts
from db.models import subjects as models
from db.models.history import STALE
from db.queries import counts
from db.rows import COLUMNS, Row

TABLES = models.TABLES | {STALE.name: STALE}

#: These subjects have most of a fleet's rows, and those rows are the same on most hosts.
MOSTLY_ALIKE = {subject for subject in SUBJECTS if not subject.own_ids()} - {KernelArgument, Extra}
MANY_HOSTS = 20


def table_of(subject: type[Record]) -> Table:
    return TABLES[subject.table]


def load(
    connection: Connection,
    seen_at: Mapping[int, datetime],
    at: datetime | None = None,
    subjects: Iterable[type[Record]] = SUBJECTS,
) -> dict[int, KnownFacts]:
    """What was known at a time, or is now, of the hosts whose ids `seen_at` has."""
    known = {host_id: KnownFacts(seen_at=time) for host_id, time in seen_at.items()}
    with_counters = []
    for subject in subjects:
        if subject.counters():
            with_counters.append(subject.subject)
        records = rows.Records(subject)
        is_alike = len(known) >= MANY_HOSTS and subject in MOSTLY_ALIKE
        equal_hosts = _group_equal(connection, table_of(subject), known, at) if is_alike else {}
        found: dict[int, Snapshot] = defaultdict(dict)
        for row in _select(connection, subject.table, equal_hosts if is_alike else known, at):
            record = records[row[2:]]
            found[row[0]][record.ref] = record
        for host_id, facts in found.items():
            for each in equal_hosts.get(host_id, [host_id]):
                known[each].facts.update(facts)
    if with_counters:
        for host_id, host_counts in counts.at_time(connection, known, with_counters, at).items():
            rows.add_counts(known[host_id].facts, host_counts)
    for row in _select(connection, rows.STALE, known, at):
        known[row[0]].stale.update(rows.stale_cells(row[2:]))
    return known


def _group_equal(
    connection: Connection, table: Table, host_ids: Iterable[int], at: datetime | None
) -> dict[int, list[int]]:
    """Group the hosts that have the same rows under the first of them, so only its rows need be fetched."""
    # No stored text has a control character, so different rows cannot give one text.
    cells: list[ColumnElement[str]] = [
        func.coalesce(cast(table.c[name], Text), "\x1e") for name in COLUMNS[table.name]
    ]
    text = func.aggregate_strings(reduce(lambda a, b: a.concat("\x1f").concat(b), cells), "\n")
    query = select(table.c.host_id, text).where(valid_at(table, at)).group_by(table.c.host_id)
    alike = defaultdict(list)
    for host_id, own in rows_among(connection, query, table.c.host_id, host_ids):
        alike[own].append(host_id)
    return {hosts[0]: hosts for hosts in alike.values()}


def current_rows(connection: Connection, host_ids: Sequence[int]) -> dict[int, dict[str, dict[int, Row]]]:
    found: dict[int, dict[str, dict[int, Row]]] = {host_id: defaultdict(dict) for host_id in host_ids}
    for name in TABLES:
        shared: dict[Row, Row] = {}  # Equal rows are one object, which is pickled once.
        for row in _select(connection, name, host_ids, None):
            values = row[2:]
            found[row[0]][name][row[1]] = shared.setdefault(values, values)
    return found


def valid_at(table: Table, at: datetime | ColumnElement[datetime] | None) -> ColumnElement[bool]:
    if at is None:
        return table.c.valid_to.is_(None)
    return (table.c.valid_from <= at) & or_(table.c.valid_to.is_(None), table.c.valid_to > at)


def _select(connection: Connection, name: str, host_ids: Iterable[int], at: datetime | None) -> Iterator[Any]:
    """Each row starts with its host's id and its own id."""
    for batch in batches(host_ids):
        yield from connection.execute(_query(name, at is None), {"hosts": batch, "at": at}).all()


@cache
def _query(name: str, is_now: bool) -> Executable:
    table = TABLES[name]
    return select(table.c.host_id, table.c.id, *(table.c[column] for column in COLUMNS[name])).where(
        valid_at(table, None if is_now else bindparam("at", type_=table.c.valid_from.type)),
        table.c.host_id.in_(bindparam("hosts", expanding=True)),
    )
