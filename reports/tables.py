"""The tables that `inv export` gives."""

from collections.abc import Sequence

from sqlalchemy import Connection

from collector.errors import InputError, unknown
from collector.facts import Record, plain
from collector.records import SUBJECTS, Host
from db.history import Known
from reports import changes, drift, state
from reports.rows import Row, Table

BY_NAME = {subject.table: subject for subject in SUBJECTS}
NAMES = [*BY_NAME, "changes"]


def table(connection: Connection, name: str, hosts: Sequence[str] | None, at: str | None) -> Table:
    if name == "changes":
        return changes.table(drift.drift(connection, hosts, since=None, until=at or "now"))
    if name not in BY_NAME:
        raise InputError(unknown("table", name, NAMES, "there are " + ", ".join(NAMES)))
    subject = BY_NAME[name]
    seen = ["observed_at"] if subject is Host else []
    columns = ["host", *seen, *subject.stored(), "stale_fields", "stale_since"]
    rows = [
        {"host": host, **dict.fromkeys(seen, known.seen_at), **row(known, record, subject.stored())}
        for host, known in state.of_hosts(connection, hosts, at, [subject]).items()
        for record in known.records(subject)
    ]
    return Table(columns, rows)


def of_host(known: Known) -> dict[str, list[Row]]:
    """All of one host's records, readings included, by table."""
    return {
        name: [row(known, record) for record in known.records(subject)] for name, subject in BY_NAME.items()
    }


def row(known: Known, record: Record, attributes: Sequence[str] | None = None) -> Row:
    """A record's values, and which of them are only the last known."""
    values: Row = {name: plain(getattr(record, name)) for name in attributes or record.declared()}
    stale = known.stale_fields(record)
    return values | {
        "stale_fields": " ".join(stale) or None,
        "stale_since": min(stale.values(), default=None),
    }
