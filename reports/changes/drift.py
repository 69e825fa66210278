"""Every change in a span of time."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from collector.errors import InputError
from collector.schema import Kind, fields
from db.queries import Connection, fabrics, observations
from db.queries import changes as stored_changes
from db.queries.changes import HostChange
from reports import changes
from reports.changes import cabling, gaps, models, waived
from reports.changes.cabling import OtherChange
from reports.selection import field_names, labels, state, when
from reports.selection.spans import Bounds, is_within


def drift(
    connection: Connection,
    hosts: Sequence[str] | None,
    since: str | None,
    until: str | None,
    patterns: Sequence[str] = (),
    consequences: bool = False,
) -> list[HostChange]:
    """Return the changes of some hosts in a span of time.

    Without `since` and `until`, the span is the day that ends with the newest observation.
    """
    start, end = when.span(since, until, connection)
    patterns = field_names.check(connection, patterns, start)
    for field in filter(None, map(fields.lookup, patterns)):
        if field.fact.kind is Kind.READING:
            raise InputError(
                f"{field.name} changes all the time, so inv keeps no history of it;"
                " `inv show --all` shows its latest value"
            )
    hosts_named = set(state.select_hosts(connection, hosts, end))
    if not (start or end):
        start = _last_day(connection, None)
    host_changes = _within(connection, (start, end), hosts_named, patterns, is_whole_fleet=not hosts)
    return with_waivers(connection, host_changes, patterns, consequences)


def _within(
    connection: Connection, span: Bounds, hosts: set[str], patterns: Sequence[str], is_whole_fleet: bool
) -> list[HostChange]:
    """Return the changes of some hosts in a span of time. `is_whole_fleet` adds the changes of switches."""
    start, end = span
    host_changes = stored_changes.load(connection, since=start, until=end)
    host_changes += (
        host_change
        for host_change in labels.changes(connection, patterns)
        if is_within(host_change.first_seen, span)
    )
    host_changes += cabling.within(connection, start, end)
    return [
        host_change
        for host_change in host_changes
        if host_change.host in hosts or (is_whole_fleet and isinstance(host_change, OtherChange))
    ]


def with_waivers(
    connection: Connection,
    host_changes: Iterable[HostChange],
    patterns: Sequence[str] = (),
    consequences: bool = False,
) -> list[HostChange]:
    """Prepare changes for a report: keep those of the fields in `patterns`, sort them, and mark them.

    A change is marked if a waiver covers it, or if its value had not been read for unusually long. Parts that
    were added or removed get their model. `consequences` keeps the changes that another change caused.
    """
    chosen = gaps.mark(connection, changes.choose(host_changes, patterns, consequences))
    chosen = models.with_models(connection, chosen)
    return waived.mark(connection, chosen)


def of_scan(connection: Connection, scan_id: int) -> list[HostChange]:
    """Return the changes that one run has found."""
    of_hosts = stored_changes.load(connection, scan_id=scan_id)
    of_walks = cabling.of_walks(connection, fabrics.changes_of_run(connection, scan_id))
    return with_waivers(connection, [*of_hosts, *of_walks])


def of_last_day(connection: Connection, until: datetime | None) -> list[HostChange]:
    """Return the changes of the day that ends with the newest observation up to `until`."""
    hosts = set(state.select_hosts(connection, None, until))
    span = _last_day(connection, until), until
    return with_waivers(connection, _within(connection, span, hosts, (), is_whole_fleet=True))


def _last_day(connection: Connection, until: datetime | None) -> datetime | None:
    """Return the start of the 24 hours that end with the newest observation up to `until`."""
    tried = observations.latest(connection, at=until, track=None) or observations.latest(connection, at=until)
    newest = max((last.at for last in tried.values()), default=None)
    return newest and newest - timedelta(days=1) + when.TICK
