"""What was known of hosts at a time, from the versioned tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache, reduce
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, Table, Text, bindparam, cast, func, or_, select

from collector.schema import SUBJECTS, Extra, KernelArgument, Record, Ref
from db import rows
from db.bulk import batches, rows_among
from db.changes.history import KnownFacts
from db.models import subjects as models
from db.models.history import STALE
from db.queries import counts
from db.rows import COLUMNS, Counts, Row

TABLES = models.TABLES | {STALE.name: STALE}

#: These subjects have most of a fleet's rows, and those rows are the same on most hosts.
MOSTLY_ALIKE = {subject for subject in SUBJECTS if not subject.own_ids()} - {KernelArgument, Extra}
#: From this many hosts on, those rows are fetched only once for all hosts that have the same ones.
MANY_HOSTS = 20
#: These control characters stand for a null and separate the cells, when a host's rows are joined as text.
_NULL_MARK, _CELL_SEPARATOR = "\x1e", "\x1f"


def table_of(subject: type[Record]) -> Table:
    return TABLES[subject.table]


def load(
    connection: Connection,
    seen_at: Mapping[int, datetime],
    at: datetime | None = None,
    subjects: Iterable[type[Record]] = SUBJECTS,
    with_counts: bool = True,
) -> dict[int, KnownFacts]:
    """Return, by host id, what was known of some hosts at the time `at`, or is known now.

    `seen_at` has the ids of those hosts, each with the time of its last capture by then. Without
    `with_counts`, every counter is 0. That saves a query for a caller that reads no counter.
    """
    known = {host_id: KnownFacts(seen_at=time) for host_id, time in seen_at.items()}
    subjects = list(subjects)
    with_counters = [subject.subject for subject in subjects if with_counts and subject.counters()]
    counts_by_host = counts.at_time(connection, known, with_counters, at) if with_counters else {}
    for subject in subjects:
        if len(known) >= MANY_HOSTS and subject in MOSTLY_ALIKE:
            _add_shared_records(connection, subject, known, at, counts_by_host)
        else:
            _add_records(connection, subject, known, at, counts_by_host)
    for row in _select(connection, rows.STALE, known, at):
        known[row[0]].stale.update(rows.stale_cells(row[2:]))
    return known


def _add_records(
    connection: Connection,
    subject: type[Record],
    known: Mapping[int, KnownFacts],
    at: datetime | None,
    counts_by_host: Mapping[int, Counts],
) -> None:
    """Load the records of one kind, such as GPUs, as they were at a time, and add them to `known`.

    `known` has the facts of each host, by host id. `counts_by_host` has the error counts to fill in.
    """
    records = rows.Records(subject)
    key_indexes = [COLUMNS[subject.table].index(key) for key in subject.keys]
    for row in _select(connection, subject.table, known, at):
        host_id, cells = row[0], row[2:]
        record_counts = None
        if subject.counters() and host_id in counts_by_host:
            ref = Ref(subject.subject, *[str(cells[index]) for index in key_indexes])
            record_counts = counts_by_host[host_id].get(ref)
        record = records.build(cells, record_counts) if record_counts else records[cells]
        known[host_id].facts[record.ref] = record


def _add_shared_records(
    connection: Connection,
    subject: type[Record],
    known: Mapping[int, KnownFacts],
    at: datetime | None,
    counts_by_host: Mapping[int, Counts],
) -> None:
    """Load the records of one kind, such as packages, as they were at a time, and add them to `known`.

    Hosts that have exactly the same rows share one fetch, which is quicker for a large fleet. `known` and the
    error counts in `counts_by_host` are by host id.
    """
    equal_hosts = _group_equal(connection, table_of(subject), known, at)
    examples = {host_id: KnownFacts() for host_id in equal_hosts}
    _add_records(connection, subject, examples, at, {})
    for example_id, host_ids in equal_hosts.items():
        for host_id in host_ids:
            known[host_id].facts.update(examples[example_id].facts)
            if subject.counters() and host_id in counts_by_host:
                own_counts = counts_by_host[host_id].items()
                of_subject = {ref: values for ref, values in own_counts if ref.subject == subject.subject}
                rows.add_counts(known[host_id].facts, of_subject)


def _group_equal(
    connection: Connection, table: Table, host_ids: Iterable[int], at: datetime | None
) -> dict[int, list[int]]:
    """Group the hosts that have the same rows in a table. Each group is under the id of its first host."""
    # No stored text has a control character, so different rows cannot give one text.
    cells: list[ColumnElement[str]] = [
        func.coalesce(cast(table.c[name], Text), _NULL_MARK) for name in COLUMNS[table.name]
    ]
    text = func.aggregate_strings(reduce(lambda a, b: a.concat(_CELL_SEPARATOR).concat(b), cells), "\n")
    query = select(table.c.host_id, text).where(valid_at(table, at)).group_by(table.c.host_id)
    alike = defaultdict(list)
    for host_id, host_text in rows_among(connection, query, table.c.host_id, host_ids):
        alike[host_text].append(host_id)
    return {hosts[0]: hosts for hosts in alike.values()}


def current_rows(connection: Connection, host_ids: Sequence[int]) -> dict[int, dict[str, dict[int, Row]]]:
    """Return these hosts' current rows of all versioned tables: by host id, then by table, then by row id."""
    rows_by_host: dict[int, dict[str, dict[int, Row]]] = {host_id: defaultdict(dict) for host_id in host_ids}
    for name in TABLES:
        shared: dict[Row, Row] = {}  # Equal rows are one object, which is pickled once.
        for row in _select(connection, name, host_ids, None):
            values = row[2:]
            rows_by_host[row[0]][name][row[1]] = shared.setdefault(values, values)
    return rows_by_host


def valid_at(table: Table, at: datetime | ColumnElement[datetime] | None) -> ColumnElement[bool]:
    """Return the SQL condition that a row was valid at a time, or with None that it is current."""
    if at is None:
        return table.c.valid_to.is_(None)
    return (table.c.valid_from <= at) & or_(table.c.valid_to.is_(None), table.c.valid_to > at)


def _select(connection: Connection, name: str, host_ids: Iterable[int], at: datetime | None) -> Iterator[Any]:
    """Yield the rows of the table `name` that were valid on these hosts at a time, or with None are current.

    Each row has the host's id, its own id, and then the cells of `COLUMNS`.
    """
    for batch in batches(host_ids):
        yield from connection.execute(_query(name, at is None), {"hosts": batch, "at": at}).all()


@cache
def _query(name: str, is_now: bool) -> Executable:
    """Build the query for a table's rows on the hosts `:hosts`: the current rows, or those valid at `:at`."""
    table = TABLES[name]
    return select(table.c.host_id, table.c.id, *(table.c[column] for column in COLUMNS[name])).where(
        valid_at(table, None if is_now else bindparam("at", type_=table.c.valid_from.type)),
        table.c.host_id.in_(bindparam("hosts", expanding=True)),
    )
