"""Which hosts met conditions in a span of time, for how long, and when they were not read."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from collector import sources
from collector.errors import InputError
from collector.schema import Label
from db.queries import Connection, observations, subjects
from db.queries.observations import StoredObservation
from reports.lookups import listings
from reports.rows import Row, Table
from reports.selection import schedule, spans, when, where
from reports.selection.spans import EVER, OPEN, Span
from reports.selection.timeline import Test, Timeline


class Interval(NamedTuple):
    """A time in which a host met the conditions.

    It runs from the first observation that showed this to the first one that no longer did.
    """

    start: datetime
    end: datetime
    #: The spans in which the host or the value was not read, if they lie in the interval or touch it.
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
        """Return a row for each interval of each host."""
        rows = []
        for host_row in self.hosts.rows:
            for interval in self.intervals[str(host_row["host"])]:
                row: Row = {"host": host_row["host"], "status": host_row["status"]}
                row |= _bounds(interval.start, interval.end)
                row["gaps"] = " ".join(map(_gap_as_text, interval.gaps)) or None
                rows.append(row)
        return Table(["host", "status", "from", "to", "gaps"], rows, {"from": datetime, "to": datetime})


def _gap_as_text(gap: Span) -> str:
    start, end = gap
    return f"{when.iso(start)}.." if end == OPEN else f"{when.iso(start)}..{when.iso(end)}"


def during(
    connection: Connection,
    patterns: Sequence[str] | None,
    texts: Sequence[str],
    since: str | None,
    until: str | None,
) -> Exposure:
    """Return the hosts that met the conditions in `texts` at some time between `since` and `until`."""
    start, end = when.span(since, until, connection)
    chosen = where.parse(connection, texts, start, listings.HOST_COLUMNS)
    if not chosen.tests:
        raise InputError(
            "--since and --until need a condition on a field, such as --where gpu.vbios=96.00.74.00.0D"
        )
    seen = observations.latest(connection, successful=True)
    spans_by_host = _matching_spans(connection, chosen.tests, seen, (start or EVER, end or OPEN))
    newest = max((observation.at for observation in seen.values()), default=EVER)
    gaps = _gaps(connection, {seen[host].host_id for host in spans_by_host}, chosen.tests, newest)
    intervals = {}
    for host, host_spans in spans_by_host.items():
        intervals[host] = [_interval(span, gaps[seen[host].host_id]) for span in host_spans]

    table = chosen.rows(listings.hosts(connection, patterns, (), None, with_retired=True))
    rows = [row for row in table.rows if row["host"] in intervals]
    return Exposure(table._replace(rows=rows), intervals)


def _matching_spans(
    connection: Connection, tests: Sequence[Test], seen: Mapping[str, StoredObservation], asked_span: Span
) -> dict[str, list[Span]]:
    """Return, by host, the periods in which the `--where` conditions (`tests`) were true of it.

    Only periods that overlap `asked_span` are returned. A period ends at the latest when its host is retired.
    """
    spans_by_id = Timeline(connection, None).matching(tests)
    retirements = observations.retired(connection)
    first, last = asked_span
    spans_by_host = {}
    for host, observation in seen.items():
        in_service = EVER, retirements.get(host, OPEN)
        all_spans = spans.overlap(spans_by_id.get(observation.host_id, ()), [in_service])
        host_spans = [(start, end) for start, end in all_spans if start <= last and end > first]
        if host_spans:
            spans_by_host[host] = host_spans
    return spans_by_host


def _interval(span: Span, host_gaps: Sequence[Span]) -> Interval:
    """Return a span together with the gaps that lie in it or touch it."""
    start, end = span
    return Interval(start, end, [gap for gap in host_gaps if gap[0] < end and gap[1] >= start])


def _gaps(
    connection: Connection, host_ids: Collection[int], tests: Sequence[Test], newest: datetime
) -> dict[int, list[Span]]:
    """Return, by host id, the spans in which the host, or the value of a tested field, was not read."""
    gaps: dict[int, list[Span]] = defaultdict(list)
    if not host_ids:
        return gaps
    for field, _ in tests:
        if field.subject is Label:
            continue
        name = field.part if field.subject.open_prefix else None
        unread = subjects.unread_spans(connection, field.subject, field.fact.attribute, name)
        for host_id, last_read, read_again in unread:
            if (read_again or newest) - last_read > schedule.MIN_GAP:
                gaps[host_id].append((last_read, read_again or OPEN))
    for track in {sources.track_of(field.subject.subject) for field, _ in tests}:
        for host_id, read_times, failure_times in observations.times_seen(connection, track):
            if host_id in host_ids:
                gaps[host_id] += _gaps_of_host(read_times, failure_times, newest.replace(tzinfo=None))
    for host_id, host_gaps in gaps.items():
        gaps[host_id] = spans.union(host_gaps)
    return gaps


def _gaps_of_host(read_times: list[datetime], failure_times: list[datetime], newest: datetime) -> list[Span]:
    """Return the periods in which a host was not read, though its usual scan schedule says it should be.

    If the host has no regular schedule, every long period without a reading counts. The arguments are in UTC
    without a time zone; `newest` is the time of the fleet's last scan.
    """
    attempt_times = sorted(read_times + failure_times)
    gaps = []
    for start, end in pairwise(read_times):
        if end - start > schedule.MIN_GAP and schedule.is_gap(attempt_times, start, end) is not False:
            gaps.append((start.replace(tzinfo=UTC), end.replace(tzinfo=UTC)))

    last_read = read_times[-1]
    is_down = attempt_times[-1] > last_read
    if is_down or schedule.is_gap(attempt_times, last_read, newest) is not False:
        gaps.append((last_read.replace(tzinfo=UTC), OPEN))
    return gaps
