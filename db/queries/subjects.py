"""Queries on the table of one subject (a kind of record, such as GPU or NIC), across hosts or over time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, or_, select

from collector.schema import Host, Record, Value
from db.bulk import batches, rows_among
from db.models.history import STALE
from db.models.observations import HOST_NAMES
from db.queries import counts
from db.queries.versions import table_of, valid_at

Rows = Iterable[Sequence[Any]]


class Version(NamedTuple):
    """A host's record, and the span of time in which it held."""

    host: str
    record: Record
    valid_from: datetime
    valid_to: datetime | None

    def holds_at(self, at: datetime) -> bool:
        return self.valid_from <= at and (self.valid_to is None or at < self.valid_to)


def versions_of_device(
    connection: Connection, subject: type[Record], host: str, address: str
) -> list[Version]:
    """Return all versions of the records at one address of one host, in order."""
    table = table_of(subject)
    host_id = select(HOST_NAMES.c.id).filter_by(name=host).scalar_subquery()
    return _versions(
        connection, subject, (table.c.host_id == host_id) & (table.c[subject.keys[0]] == address)
    )


def system_serial(connection: Connection, host: str) -> str | None:
    """Return the last known serial number of a host's system, or None."""
    table = table_of(Host)
    host_id = select(HOST_NAMES.c.id).filter_by(name=host).scalar_subquery()
    query = select(table.c.system_serial).where(table.c.host_id == host_id, valid_at(table, None))
    return connection.execute(query).scalar()


def versions_on_hosts(
    connection: Connection, subject: type[Record], host_ids: Iterable[int], names: Sequence[str] = ()
) -> Iterator[Version]:
    """Yield all versions of a subject's records on these hosts.

    With `names`, the records have only their keys and those attributes.
    """
    for batch in batches(host_ids):
        yield from _versions(connection, subject, table_of(subject).c.host_id.in_(batch), names)


def versions_with_id(
    connection: Connection, subject: type[Record], ids: Mapping[str, Sequence[str]], any_case: bool = False
) -> list[Version]:
    """Find a part on all hosts by its ids, and return every stored version of its record.

    `ids` gives the values to look for in each attribute, as in {"serial": ["S123"]}. One match is enough.
    With `any_case`, the values must be given in lower case.
    """
    columns = {
        name: func.lower(table_of(subject).c[name]) if any_case else table_of(subject).c[name] for name in ids
    }
    return _versions(connection, subject, or_(*(columns[name].in_(values) for name, values in ids.items())))


def _versions(
    connection: Connection, subject: type[Record], condition: ColumnElement[bool], names: Sequence[str] = ()
) -> list[Version]:
    """Return, in order of time, every version of the records that meet an SQL condition.

    A new version begins whenever a value changes, even an error counter. With `names`, the records have only
    their keys and those attributes.
    """
    names = (*subject.keys, *names) if names else subject.stored()
    table = table_of(subject)
    hosts = select(HOST_NAMES.c.id, HOST_NAMES.c.name).where(
        HOST_NAMES.c.id.in_(select(table.c.host_id).where(condition))
    )
    host_names = dict(connection.execute(hosts).all())
    return [
        Version(host_names[host_id], subject(**cells), start, end)
        for host_id, start, end, cells in counts.stretches(connection, subject, names, condition)
    ]


def all_versions(connection: Connection, subject: type[Record], *attributes: str) -> Rows:
    """Count each host's records of one kind, such as GPUs, by their values and by when they were valid.

    Each row has the host's id, the values of `attributes`, the start, the end, and the number of records.
    """
    columns = table_of(subject).c[("host_id", *attributes, "valid_from", "valid_to")]
    return connection.execute(select(*columns, func.count()).group_by(*columns))


def distinct_versions(
    connection: Connection,
    subject: type[Record],
    attributes: Sequence[str],
    until: datetime | None,
    with_past: bool,
    name: str | None = None,
) -> Rows:
    """Return the distinct values of some attributes on each host, for one kind of record, such as GPUs.

    Each row has the host's id, the start, the end, the column `absent`, and the attributes. These are the
    rows that were valid at `until`, and `with_past` adds those that had ended by then. For records that the
    host names, such as packages, `name` chooses one.
    """
    table = table_of(subject)
    if set(attributes).intersection(subject.counters()):
        since = None if with_past else until or counts.END_OF_TIME
        return (
            (host_id, start, end, *cells.values())
            for host_id, start, end, cells in counts.stretches(
                connection, subject, ["absent", *attributes], since=since
            )
            if until is None or start <= until
        )
    query = select(*table.c[("host_id", "valid_from", "valid_to", "absent", *attributes)]).distinct()
    if not with_past:
        query = query.where(valid_at(table, until), table.c.host_id.in_(select(HOST_NAMES.c.id)))
    elif until:
        query = query.where(table.c.valid_from <= until)
    return connection.execute(query.where(table.c[subject.keys[-1]] == name) if name else query)


def unread_spans(connection: Connection, subject: type[Record], attribute: str, name: str | None) -> Rows:
    """Return a row for each period in which an attribute could not be read: host id, last read, next read.

    For records that the host names, such as packages, `name` chooses one.
    """
    names_attribute = (" " + STALE.c["columns"] + " ").contains(f" {attribute} ", autoescape=True)
    query = select(*STALE.c["host_id", "last_read", "valid_to"]).filter_by(subject=subject.subject)
    query = query.where(names_attribute)
    if name:
        query = query.where(STALE.c.part == name)
    return connection.execute(query.distinct())


def names_in(connection: Connection, open_set: type[Record]) -> Sequence[str]:
    """Return the names that any host has ever had in an open set."""
    return connection.scalars(select(table_of(open_set).c[open_set.keys[-1]]).distinct()).all()


def names_without_agreement(connection: Connection, open_set: type[Record]) -> Sequence[str]:
    """Return the names, such as of kernel arguments, whose value is different on every host that has them.

    Only names that three or more hosts have count. `open_set` is the kind of record to look at.
    """
    table, host_count = table_of(open_set), func.count()
    query = select(table.c.name).where(valid_at(table, None)).group_by(table.c.name)
    return connection.scalars(
        query.having(host_count == func.count(table.c.value.distinct()), host_count > 2)
    ).all()


def keys_where(
    connection: Connection,
    subject: type[Record],
    at: datetime | None,
    host_ids: Iterable[int],
    **values: Value,
) -> Rows:
    """Return the host id and the keys of each of these hosts' records that had these values at a time."""
    table = table_of(subject)
    query = select(*table.c[("host_id", *subject.keys)]).filter_by(**values).where(valid_at(table, at))
    return rows_among(connection, query, table.c.host_id, host_ids)


def counter_values(
    connection: Connection,
    subject: type[Record],
    ids: Sequence[str],
    host_ids: Iterable[int],
    since: datetime,
) -> Iterator[counts.Stretch]:
    """Yield the error counters of one kind of device over time, from `since` on.

    Each item also has the attributes in `ids`, such as the serial. Hosts on which no such counter has changed
    since then are left out.
    """
    changed_hosts = counts.hosts_with_steps(connection, subject, host_ids, since)
    for batch in batches(changed_hosts):
        is_chosen = table_of(subject).c.host_id.in_(batch)
        yield from counts.stretches(connection, subject, [*ids, *subject.counters()], is_chosen, since=since)
