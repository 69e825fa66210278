"""Which hosts met conditions in a span of time, from when to when, and when nothing was seen of them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from operator import sub
from typing import NamedTuple

from collector import sources
from collector.errors import InputError
from collector.schema import Label
from db.queries import Connection, observations, subjects
from reports.changes.gaps import LONG_GAP, ONE_ROUND, OVERDUE
from reports.lookups import listings
from reports.rows import Table
from reports.selection import spans, when, where
from reports.selection.spans import EVER, OPEN, Span
from reports.selection.timeline import Test, Timeline


class Interval(NamedTuple):
    """From the observation that first showed it to the one that no longer did."""

    start: datetime
    end: datetime
    #: The times, within it or at its ends, between which the host or the value was not read.
    gaps: list[Span]

    def document(self) -> dict[str, object]:
        return {**_bounds(self.start, self.end), "gaps": [_bounds(*gap) for gap in self.gaps]}


def _bounds(start: datetime, end: datetime) -> dict[str, datetime | None]:
    return {"from": start, "to": None if end == OPEN else end}


class Exposure(NamedTuple):
    #: The rows of `inv hosts`, as the hosts are now.
    hosts: Table
    intervals: dict[str, list[Interval]]

    def table(self) -> Table:
        """A row for each interval."""
        rows = [
            {
                "host": row["host"],
                "status": row["status"],
                **_bounds(each.start, each.end),
                "gaps": " ".join(f"{when.iso(a)}..{'' if b == OPEN else when.iso(b)}" for a, b in each.gaps)
                or None,
            }
            for row in self.hosts.rows
            for each in self.intervals[str(row["host"])]
        ]
        return Table(["host", "status", "from", "to", "gaps"], rows, {"from": datetime, "to": datetime})


def during(
    connection: Connection,
    patterns: Sequence[str] | None,
    texts: Sequence[str],
    since: str | None,
    until: str | None,
) -> Exposure:
    start, end = when.span(since, until, connection)
    chosen = where.parse(connection, texts, start, listings.HOST_COLUMNS)
    if not chosen.tests:
        raise InputError(
            "--since and --until need a condition on a field, such as --where gpu.vbios=96.00.74.00.0D"
        )
    met = Timeline(connection, None).matching(chosen.tests)
    retired, found = observations.retired(connection), {}
    last = observations.latest(connection, successful=True)
    for host, seen in last.items():
        own = spans.overlap(met.get(seen.host_id, ()), [(EVER, retired.get(host, OPEN))])
        if own := [span for span in own if span[0] <= (end or OPEN) and span[1] > (start or EVER)]:
            found[host] = own
    newest = max((each.at for each in last.values()), default=EVER)
    gaps = _gaps(connection, {last[host].host_id for host in found}, chosen.tests, newest)
    intervals = {
        host: [
            Interval(a, b, [gap for gap in gaps[last[host].host_id] if gap[0] < b and gap[1] >= a])
            for a, b in own
        ]
        for host, own in found.items()
    }
    table = chosen.rows(listings.hosts(connection, patterns, (), None, with_retired=True))
    return Exposure(table._replace(rows=[row for row in table.rows if row["host"] in found]), intervals)


def _gaps(
    connection: Connection, host_ids: Collection[int], tests: Sequence[Test], newest: datetime
) -> dict[int, list[Span]]:
    found: dict[int, list[Span]] = defaultdict(list)
    for field in (test.field for test in tests if test.field.subject is not Label):
        name = field.part if field.subject.open_prefix else None
        for host_id, last_read, read_again in subjects.unread_spans(
            connection, field.subject, field.fact.attribute, name
        ):
            if (read_again or newest) - last_read > LONG_GAP:
                found[host_id].append((last_read, read_again or OPEN))
    for track in {sources.track_of(field.subject.subject) for field, _ in tests} if host_ids else ():
        for host_id, seen, failed in observations.times_seen(connection, track):
            if host_id in host_ids:
                found[host_id] += _silences(seen, failed, newest.replace(tzinfo=None))
    return defaultdict(list, {host_id: spans.union(own) for host_id, own in found.items()})


def _silences(seen: Sequence[datetime], failed: Sequence[datetime], newest: datetime) -> list[Span]:
    """The long waits in which a try failed, or that the host's own schedule does not explain."""
    times = [*seen, max(newest, *failed[-1:], seen[-1])]
    waits = list(map(sub, times[1:], times))
    if max(waits) <= LONG_GAP and not failed:
        return []
    rounds = [wait for wait in waits[:-1] if wait > ONE_ROUND]
    usual = min(rounds) if len(rounds) > 1 else timedelta(days=1)
    is_down = bool(failed) and failed[-1] > seen[-1]
    return [
        (a.replace(tzinfo=UTC), OPEN if a is seen[-1] else b.replace(tzinfo=UTC))
        for (a, b), wait in zip(pairwise(times), waits, strict=True)
        if (wait > LONG_GAP and (wait > OVERDUE * usual or any(a < at < b for at in failed)))
        or (is_down and a is seen[-1])
    ]
