"""Every change in a span of time."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, select

from collector.errors import InputError
from collector.schema import Kind, fields
from db.models.history import CHANGES
from db.models.observations import OBSERVATIONS
from db.queries import changes as stored_changes
from db.queries import observations
from db.queries.changes import HostChange
from reports import changes
from reports.selection import field_names, state, when


def drift(
    connection: Connection,
    hosts: Sequence[str] | None,
    since: str | None,
    until: str | None,
    patterns: Sequence[str] = (),
    consequences: bool = False,
) -> list[HostChange]:
    """With neither end given, what was first seen within a day of the newest observation."""
    field_names.check(connection, patterns)
    for field in filter(None, map(fields.lookup, patterns)):
        if field.fact.kind is Kind.READING:
            raise InputError(f"{field.name} is a reading, which never drifts; `inv show --all` has its value")
    start = when.parse(since, connection).since if since is not None else None
    end = when.parse(until, connection).until if until is not None else None
    chosen = set(state.select_hosts(connection, hosts, end))
    if start and end and start > end + when.TICK:
        raise InputError(f"--since {since} is after --until {until}")
    if not (start or end):
        start = _last_day(connection)
    span = [CHANGES.c.first_seen >= start] if start else []
    span += [CHANGES.c.first_seen <= end] if end else []
    return [item for item in matching(connection, span, patterns, consequences) if item.host in chosen]


def of_scan(connection: Connection, scan_id: int) -> list[HostChange]:
    """What one run found."""
    observed = select(OBSERVATIONS.c.id).where(OBSERVATIONS.c.scan_id == scan_id)
    return matching(connection, [CHANGES.c.observation_id.in_(observed)])


def matching(
    connection: Connection,
    conditions: Sequence[ColumnElement[bool]],
    patterns: Sequence[str] = (),
    consequences: bool = False,
) -> list[HostChange]:
    chosen = changes.choose(stored_changes.load(connection, *conditions), patterns, consequences)
    return changes.mark_waived(chosen, observations.fleet(connection))


def _last_day(connection: Connection) -> datetime | None:
    newest = max((last.at for last in observations.latest(connection).values()), default=None)
    return newest and newest - timedelta(days=1) + when.TICK
