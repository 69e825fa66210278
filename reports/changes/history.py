"""The history of hosts: their changes, their outages, and the devices that were put in."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise

from collector.schema import Ref, Value, fields
from collector.schema.fields import Field
from collector.sources import STATUS_SOURCES
from db.changes.compare import Change
from db.queries import Connection, former_names, observations, subjects
from db.queries.changes import HostChange, load
from db.queries.observations import StoredObservation
from reports.changes import cabling, drift, parts
from reports.selection import field_names, labels
from reports.selection.spans import EVER, OPEN, Bounds, is_within


@dataclass(frozen=True)
class Outage:
    """Consecutive attempts to read a host that all failed."""

    first_failed: datetime
    last_failed: datetime
    tries: int
    reason: str | None
    detail: str | None
    back_at: datetime | None

    def overlaps(self, span: Bounds) -> bool:
        since, until = span
        return self.first_failed <= (until or OPEN) and (self.back_at or OPEN) >= (since or EVER)


@dataclass(frozen=True)
class HostHistory:
    """What happened to one host in a span of time."""

    host: str
    first_seen: datetime | None
    last_seen: datetime | None
    retired_at: datetime | None
    changes: list[HostChange]
    outages: list[Outage]
    arrivals: list[parts.Arrival]
    #: Each name that it had, and until when.
    former_names: dict[str, datetime]


def of_hosts(
    connection: Connection, hosts: Sequence[str], span: Bounds, consequences: bool, patterns: Sequence[str]
) -> list[HostHistory]:
    """Return the history of each host within a span of time. `patterns` choose the fields."""
    patterns = field_names.check(connection, patterns, span[0])
    only_host = hosts[0] if len(hosts) == 1 else None
    latest = observations.latest(connection, host=only_host)
    host_ids = {host: latest[host].host_id for host in hosts}
    all_changes = _changes_within(connection, host_ids, span, patterns)
    all_changes = drift.with_waivers(connection, all_changes, patterns, consequences)

    changes_by_host = defaultdict(list)
    for host_change in all_changes:
        changes_by_host[host_change.host].append(host_change)
    arrivals_by_host = defaultdict(list)
    for host, arrival in parts.arrivals(connection, all_changes):
        arrivals_by_host[host].append(arrival)
    retirements = observations.retired(connection)
    names_by_host = _former_names(connection)

    histories = []
    for host in hosts:
        stored = observations.of_host(connection, host_ids[host])
        times_read = _times_read(stored)
        host_changes = changes_by_host[host] + _counter_changes(connection, host, stored, patterns, span)
        history = HostHistory(
            host=host,
            first_seen=min(times_read, default=None),
            last_seen=max(times_read, default=None),
            retired_at=retirements.get(host),
            changes=sorted(host_changes, key=lambda host_change: host_change.first_seen or OPEN),
            outages=[outage for outage in _outages(stored) if outage.overlaps(span)],
            arrivals=arrivals_by_host[host],
            former_names=names_by_host[host],
        )
        histories.append(history)
    return histories


def _changes_within(
    connection: Connection, host_ids: dict[str, int], span: Bounds, patterns: Sequence[str]
) -> list[HostChange]:
    """Return the changes of some hosts' facts, labels and cables that were first seen in a span of time."""
    host_changes: list[HostChange] = []
    for host_id in host_ids.values():
        host_changes += load(connection, host_id=host_id)
    host_changes += labels.changes(connection, patterns)
    host_changes += cabling.within(connection, *span)
    return [
        host_change
        for host_change in host_changes
        if host_change.host in host_ids and is_within(host_change.first_seen, span)
    ]


def _former_names(connection: Connection) -> dict[str, dict[str, datetime]]:
    """Return, for each host, the names that it had before and when it gave them up."""
    names_by_host: dict[str, dict[str, datetime]] = defaultdict(dict)
    for renaming in former_names.load(connection):
        if renaming.old != renaming.host:
            names_by_host[renaming.host][renaming.old] = renaming.at
    return names_by_host


def _times_read(stored: Sequence[StoredObservation]) -> list[datetime]:
    """Return when the host itself was read. If it never was, return when its BMC or scheduler was."""
    captured = [observation for observation in stored if observation.capture_id]
    from_host = [observation for observation in captured if not observation.track]
    return [observation.at for observation in from_host or captured]


def _outages(stored: Sequence[StoredObservation]) -> Iterator[Outage]:
    """Yield an outage for each series of failed attempts among a host's observations."""
    attempts = [observation for observation in stored if observation.source in STATUS_SOURCES]
    all_series = [
        list(series) for _, series in groupby(attempts, key=lambda attempt: attempt.failure is None)
    ]
    for series, next_series in pairwise([*all_series, []]):
        first, last = series[0], series[-1]
        if first.failure:
            back_at = next_series[0].at if next_series else None
            yield Outage(first.at, last.at, len(series), last.failure, last.detail, back_at)


def _counter_changes(
    connection: Connection,
    host: str,
    stored: Sequence[StoredObservation],
    patterns: Sequence[str],
    span: Bounds,
) -> list[HostChange]:
    """Return the changes of one host's error counters that match `patterns`, within a span of time.

    Such changes are not stored, so they are worked out from the stored values of the counters. `stored` has
    the host's observations.
    """
    times = [observation.at for observation in stored if observation.capture_id]
    host_changes = []
    for name, subject, fact in _counters_named(patterns):
        last_values: dict[Ref, Value] = {}
        versions = subjects.versions_on_hosts(connection, subject, [stored[0].host_id], [fact.attribute])
        for _, record, at, _ in versions:
            old = last_values.get(record.ref)
            new = getattr(record, fact.attribute)
            last_values[record.ref] = new
            if None not in (old, new) and old != new and is_within(at, span):
                change = Change(name, "changed", record.ref.component, record.ref.part or None, old, new)
                previous_time = times[max(bisect_left(times, at) - 1, 0)]
                host_changes.append(HostChange(host, change, previous_time, at))
    return host_changes


def _counters_named(patterns: Sequence[str]) -> list[Field]:
    """Return the counters that match a pattern such as `gpu.ecc_*`. `gpu.*` and `*` ask only for drift."""
    narrow_patterns = [pattern for pattern in patterns if not pattern.endswith(".*") and pattern != "*"]
    counters = [field for field in fields.all_fields().values() if field.fact.counter]
    return [counter for counter in counters if fields.matches(counter.name, narrow_patterns)]
