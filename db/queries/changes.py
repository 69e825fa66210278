"""Read the `changes` table."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, select

from collector.schema import Value, fields
from collector.sources import NOT_PROVISIONAL
from db.bulk import batches, rows_among
from db.changes.compare import Change
from db.models.history import CHANGES
from db.models.observations import HOST_NAMES, OBSERVATIONS, SCANS


@dataclass(frozen=True)
class HostChange:
    """A change on a host. It happened after `last_seen_old` and by `first_seen`, where those are known."""

    host: str
    change: Change
    last_seen_old: datetime | None = None
    first_seen: datetime | None = None
    #: The reason of the waiver that covers it.
    waived: str | None = None
    #: For a part that was added or removed, its description without ids, if that has been looked up.
    model: str | None = None
    #: The observation that showed it. A change of a label has none.
    observation_id: int | None = dataclasses.field(default=None, compare=False)


def load(
    connection: Connection,
    *,
    host_id: int | None = None,
    scan_id: int | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[HostChange]:
    """Return the changes of a host, of a run, or first seen in a span of time. With no limit, return all."""
    conditions = _first_seen_within(since, until)
    if host_id:
        conditions.append(CHANGES.c.host_id == host_id)
    if scan_id:
        conditions.append(CHANGES.c.observation_id.in_(select(OBSERVATIONS.c.id).filter_by(scan_id=scan_id)))
    return _load(connection, *conditions)


def _first_seen_within(since: datetime | None, until: datetime | None) -> list[ColumnElement[bool]]:
    """Return the SQL conditions for a change that was first seen between two times. None is no limit."""
    conditions = []
    if since:
        conditions.append(CHANGES.c.first_seen >= since)
    if until:
        conditions.append(CHANGES.c.first_seen <= until)
    return conditions


def of_fields(
    connection: Connection, names: Iterable[str], until: datetime | None, hosts: Collection[str] | None = None
) -> list[HostChange]:
    """Return all changes of these fields up to a time. Each host's changes are in order.

    `hosts` limits them to those hosts, which must be few enough for one query.
    """
    conditions: list[ColumnElement[bool]] = [CHANGES.c.field.in_(names)]
    if until:
        conditions.append(CHANGES.c.first_seen <= until)
    if hosts is not None:
        conditions.append(HOST_NAMES.c.name.in_(hosts))
    return _load(connection, *conditions)


def steps(
    connection: Connection,
    name: str,
    span: tuple[datetime | None, datetime | None],
    to: Collection[Value] | None = None,
) -> list[HostChange]:
    """Return the changes of the field `name` that were first seen in a span of time, in order.

    The same change on several devices of a host is returned once. With `to`, only the changes to one of those
    values are returned.
    """
    conditions = [CHANGES.c.field == name, *_first_seen_within(*span)]
    if to is not None:
        conditions.append(CHANGES.c.new.in_(to))
    query = select(HOST_NAMES.c.name, *CHANGES.c["last_seen_old", "first_seen", "old", "new", "cause"])
    rows = connection.execute(
        query.join(HOST_NAMES).where(*conditions).distinct().order_by(CHANGES.c.first_seen)
    )
    return [
        HostChange(host, _change(name, "changed", None, None, *content_cells), after, by)
        for host, after, by, *content_cells in rows
    ]


def of_hosts(connection: Connection, hosts: Iterable[str], after_id: int) -> list[HostChange]:
    """Return all changes on these hosts that were found by observations with an id above `after_id`."""
    host_changes = []
    for batch in batches(hosts):
        host_changes += _load(connection, HOST_NAMES.c.name.in_(batch), CHANGES.c.observation_id > after_id)
    return host_changes


def own_steps(
    connection: Connection, names: Iterable[str], prefix: str, span: tuple[datetime, datetime]
) -> list[HostChange]:
    """Return the changes of value in a span of time that no other change caused.

    Only fields that are among `names`, or whose names start with `prefix`, are looked at.
    """
    is_chosen = CHANGES.c.field.in_(names) | CHANGES.c.field.startswith(prefix, autoescape=True)
    is_own_step = (CHANGES.c.kind == "changed") & CHANGES.c.cause.is_(None)
    return _load(connection, is_chosen, is_own_step, CHANGES.c.first_seen.between(*span))


def times_changed(
    connection: Connection, names: Iterable[str], span: tuple[datetime, datetime]
) -> Iterator[tuple[str, str, datetime]]:
    """Yield (host, field, time) for each change of these fields in a span of time, in order.

    A change of several devices of a host is yielded once.
    """
    query = select(HOST_NAMES.c.name, CHANGES.c.field, CHANGES.c.first_seen).join(HOST_NAMES).distinct()
    query = query.where(CHANGES.c.field.in_(names), CHANGES.c.first_seen.between(*span))
    yield from connection.execute(query.order_by(CHANGES.c.first_seen))


def stored_after(connection: Connection, observation_id: int, up_to_id: int) -> list[HostChange]:
    """Return the changes that were found by the observations after `observation_id`, up to `up_to_id`.

    Changes from a late capture are left out: one that is older than a capture that was already stored.
    """
    is_late = exists().where(
        OBSERVATIONS.c.host_id == CHANGES.c.host_id,
        OBSERVATIONS.c.observed_at > CHANGES.c.first_seen,
        OBSERVATIONS.c.id <= observation_id,
        OBSERVATIONS.c.capture_id.is_not(None),
        OBSERVATIONS.c.source.in_(NOT_PROVISIONAL),
        OBSERVATIONS.c.track.is_(None),
    )
    is_new = CHANGES.c.observation_id.between(observation_id + 1, up_to_id)
    return _load(connection, is_new, ~is_late)


def stored_since(connection: Connection, host: str, since: datetime) -> list[HostChange]:
    """Return a host's changes that the runs since a time have found."""
    runs = select(SCANS.c.id).where(SCANS.c.started_at > since)
    of_runs = exists().where(OBSERVATIONS.c.id == CHANGES.c.observation_id, OBSERVATIONS.c.scan_id.in_(runs))
    return _load(connection, HOST_NAMES.c.name == host, of_runs)


def removals(connection: Connection, host_ids: Iterable[int], subjects: Iterable[str]) -> Iterator[Any]:
    """Yield the rows of the changes that removed devices from these hosts, the newest first."""
    query = select(CHANGES).where(CHANGES.c.field.in_(subjects), CHANGES.c.kind == "removed")
    ordered = query.order_by(CHANGES.c.first_seen.desc(), CHANGES.c.component)
    return rows_among(connection, ordered, CHANGES.c.host_id, host_ids)


def changed_fields(connection: Connection, since: datetime, until: datetime) -> Sequence[Any]:
    """Return each pair of a host's name and a field that changed on it in a span of time."""
    query = select(HOST_NAMES.c.name, CHANGES.c.field).join(HOST_NAMES).distinct()
    return connection.execute(query.where(CHANGES.c.first_seen.between(since, until))).all()


def _load(connection: Connection, *conditions: ColumnElement[bool]) -> list[HostChange]:
    """Return the changes that meet these SQL conditions, in the order in which they were stored."""
    dates = CHANGES.c["observation_id", "last_seen_old", "first_seen"]
    content = CHANGES.c["field", "kind", "component", "part", "old", "new", "cause"]
    query = select(HOST_NAMES.c.name, *dates, *content).join_from(CHANGES, HOST_NAMES)
    rows = connection.execute(query.where(*conditions).order_by(CHANGES.c.id))
    return [
        HostChange(host, _change(*content_cells), after, by, observation_id=observation_id)
        for host, observation_id, after, by, *content_cells in rows
    ]


@lru_cache(maxsize=4096)  # A rollout makes the same change on every host.
def _change(
    name: str, kind: str, component: str | None, part: str | None, old: str, new: str, cause: str
) -> Change:
    return Change(name, kind, component, part, _from_text(name, old), _from_text(name, new), cause)


def _from_text(name: str, text: str | None) -> Value:
    """Convert a stored value back to its field's type."""
    field = fields.lookup(name)
    if text is None or field is None:
        return text
    return text == "true" if field.fact.value_type is bool else field.fact.value_type(text)
