"""Export each kind of record (a "subject"), such as GPUs or NICs, as a table."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any

from collector.schema import ABSENT, SUBJECTS, Host, Record
from db.bulk import batches
from db.changes.history import KnownFacts
from db.queries import Connection
from reports.rows import Row, Table
from reports.selection import attempts, state, when
from reports.selection.where import Where

BY_NAME = {subject.table: subject for subject in SUBJECTS}
#: In `stale_fields`, this says that every cell of the row is only the last known.
ALL_FIELDS = "all"


def column_of(subject: type[Record], name: str) -> str:
    """Return the column that a name stands for. For example, the field gpu.vbios is the column vbios."""
    attribute = name.removeprefix(f"{subject.subject}.")
    return attribute if attribute in subject.declared() else name


def pieces(
    connection: Connection,
    subject: type[Record],
    hosts: Sequence[str] | None,
    at: str | None,
    readings: bool,
    where: Where,
    hosts_at_once: int,
) -> Iterator[Table]:
    """Yield the table of one kind of record in pieces, each for at most `hosts_at_once` hosts.

    There is always at least one piece, even if it is empty. `readings` adds the values that change all the
    time.
    """
    until = when.until(at, connection)
    seen = state.last_seen(connection, state.select_hosts(connection, hosts, until), until)
    last_read = attempts.stale_since(connection, subject, until)
    subjects = {subject, *where.subjects}
    attributes = list(subject.declared() if readings else subject.stored())
    time_columns = ["observed_at"] if subject is Host else []
    columns = ["host", *time_columns, *attributes, "stale_fields", "stale_since"]

    for batch in list(batches(seen.items(), hosts_at_once)) or [[]]:
        loaded = state.of_observations(
            connection, dict(batch), until, subjects, readings or where.needs_readings
        )
        rows: list[Row] = []
        for host, known in loaded.items():
            if where.matches_host(known.facts):
                rows += _rows_of_host(host, known, subject, attributes, where)
        _mark_last_known(rows, last_read)
        yield Table(columns, rows, {"observed_at": datetime, "stale_since": datetime}, subject.declared())


def _rows_of_host(
    host: str, known: KnownFacts, subject: type[Record], attributes: Sequence[str], where: Where
) -> Iterator[Row]:
    """Yield a row for each of a host's records that meets the conditions."""
    for record in known.records(subject):
        if where.matches(known.facts, record):
            cells = row(known, record, attributes)
            cells["host"] = host
            if subject is Host:
                cells["observed_at"] = known.seen_at
            yield cells


def _mark_last_known(rows: Sequence[Row], last_read: Mapping[str, datetime]) -> None:
    """Mark all fields of a row as out of date if its host (or the host's BMC) has stopped answering.

    `last_read` has, for each such host, the time when it was last read.
    """
    for row in rows:
        if since := last_read.get(str(row["host"])):
            row["stale_fields"] = ALL_FIELDS
            row["stale_since"] = row["stale_since"] or since


def of_host(known: KnownFacts) -> dict[str, list[Row]]:
    """Return all of one host's records, readings included, keyed by table."""
    return {
        name: [row(known, record) for record in known.records(subject)] for name, subject in BY_NAME.items()
    }


def row(known: KnownFacts, record: Record, attributes: Sequence[str] | None = None) -> Row:
    """Return a record's values, and which of them are stale. An absent value is None."""
    names = attributes or list(record.declared())
    values: dict[str, Any] = dict(zip(names, attrgetter(*names)(record), strict=True))
    for name, value in values.items():
        if value is ABSENT:
            values[name] = None
    stale = known.stale_fields(record)
    values["stale_fields"] = " ".join(stale) or None
    values["stale_since"] = min(stale.values(), default=None)
    return values
