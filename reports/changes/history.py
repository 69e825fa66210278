"""The history of a host: its changes, its outages, and the devices that were put in."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise

from collector.errors import InputError, unknown
from collector.schema import Ref, Value, fields
from collector.sources import STATUS_SOURCES
from db.changes.compare import Change
from db.queries import Connection, observations, subjects
from db.queries.changes import HostChange, load
from db.queries.observations import StoredObservation
from reports.changes import drift, parts
from reports.selection import field_names


@dataclass(frozen=True)
class Outage:
    """Consecutive attempts to read a host that all failed."""

    first_failed: datetime
    last_failed: datetime
    tries: int
    reason: str | None
    detail: str | None
    back_at: datetime | None


@dataclass(frozen=True)
class HostHistory:
    host: str
    first_seen: datetime | None
    last_seen: datetime | None
    retired_at: datetime | None
    changes: list[HostChange]
    outages: list[Outage]
    arrivals: list[parts.Arrival]


def of_host(
    connection: Connection, host: str, consequences: bool, patterns: Sequence[str] = ()
) -> HostHistory:
    field_names.check(connection, patterns)
    last = observations.latest(connection, host=host).get(host)
    if last is None:
        raise InputError(unknown("host", host, observations.host_names(connection), "`inv hosts` lists them"))
    stored = observations.of_host(connection, last.host_id)
    tries = [each for each in stored if each.source in STATUS_SOURCES]
    runs = [list(run) for _, run in groupby(tries, key=lambda each: each.failure is None)]
    outages = [
        Outage(
            run[0].at,
            run[-1].at,
            len(run),
            run[-1].failure,
            run[-1].detail,
            after[0].at if after else None,
        )
        for run, after in pairwise([*runs, []])
        if run[0].failure
    ]
    captured = [each for each in stored if each.capture_id]
    seen = [each.at for each in captured if not each.track] or [each.at for each in captured]
    changes = drift.with_waivers(connection, load(connection, host_id=last.host_id), patterns, consequences)
    changes += _counter_changes(connection, host, stored, patterns)
    changes.sort(key=lambda item: item.first_seen or last.at)
    return HostHistory(
        host,
        min(seen, default=None),
        max(seen, default=None),
        observations.retired(connection).get(host),
        changes,
        outages,
        [arrival for _, arrival in parts.arrivals(connection, changes)],
    )


def _counter_changes(
    connection: Connection, host: str, stored: Sequence[StoredObservation], patterns: Sequence[str]
) -> Iterator[HostChange]:
    """Counters are no drift, so their changes are not stored. They are read from the records' versions."""
    times = [each.at for each in stored if each.capture_id]
    for name, subject, fact in fields.all_fields().values():
        # A glob such as gpu.* asks for the drift, and one such as gpu.ecc_* for counters.
        if fact.counter and fields.matches(
            name, (each for each in patterns if not each.endswith(".*") and each != "*")
        ):
            last: dict[Ref, Value] = {}
            for _, record, at, _ in subjects.versions_on_host(connection, subject, stored[0].host_id):
                old, new = last.get(record.ref), getattr(record, fact.attribute)
                last[record.ref] = new
                if None not in (old, new) and old != new:
                    change = Change(name, "changed", record.ref.component, record.ref.part or None, old, new)
                    yield HostChange(host, change, times[max(bisect_left(times, at) - 1, 0)], at)
