"""For how long hosts and their parts were in service, and on how many days hosts answered."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Text,
    and_,
    case,
    cast,
    func,
    literal,
    null,
    select,
    type_coerce,
)

from collector import sources
from collector.errors import NO_OUTAGE
from collector.schema import Device, Nic
from db.bulk import rows_among
from db.models.base import Int64, Utc
from db.models.observations import HOST_NAMES, OBSERVATIONS, PRUNED_NIGHTS
from db.queries.versions import table_of

Span = tuple[datetime, datetime]
_MICROSECONDS_A_DAY = 86_400_000_000
_EPOCH = date(1970, 1, 1)


class Stay(NamedTuple):
    """A time that one part spent in one place, or that several parts spent in one host."""

    host_id: int
    #: These are None if the stay stands for several parts.
    component: str | None
    part_id: str | None
    first_seen: datetime
    #: None if it is still there.
    last_seen: datetime | None
    part_count: int


def observed_spans(connection: Connection, span: Span, track: str | None) -> dict[int, Span]:
    """Return, by host id, the times of the host's first and last capture within a span of time.

    `track` is None for captures of the host itself, or names another source, such as its BMC.
    """
    captures = select(OBSERVATIONS.c.observed_at).where(
        OBSERVATIONS.c.host_id == HOST_NAMES.c.id,
        OBSERVATIONS.c.observed_at.between(*span),
        OBSERVATIONS.c.track == track,
        OBSERVATIONS.c.capture_id.is_not(None),
    )
    pruned = select(PRUNED_NIGHTS.c.observed_at).where(
        PRUNED_NIGHTS.c.host_id == HOST_NAMES.c.id,
        PRUNED_NIGHTS.c.source.in_(sources.on_track(track)),
        PRUNED_NIGHTS.c.observed_at.between(*span),
    )
    ends = []
    for nights in (captures, pruned):
        (at,) = nights.selected_columns
        ends += [nights.order_by(order).limit(1).scalar_subquery() for order in (at, at.desc())]
    spans = {}
    for host_id, *times in connection.execute(select(HOST_NAMES.c.id, *ends)):
        if known_times := list(filter(None, times)):
            spans[host_id] = min(known_times), max(known_times)
    return spans


def stays(
    connection: Connection, subject: type[Device], span: Span, host_ids: Collection[int]
) -> Iterator[Stay]:
    """Yield the period that each part of one kind, such as a GPU, spent in its slot on these hosts.

    Only periods that overlap `span` are yielded.
    """
    places = _stays(subject, span).subquery()
    query = select(*places.c["host_id", "component", "part_id", "first_seen"], _last_seen(subject, places))
    for row in rows_among(connection, query.add_columns(literal(1)), places.c.host_id, host_ids):
        yield Stay._make(row)


def counted_stays(connection: Connection, subject: type[Device], span: Span) -> Iterator[Stay]:
    """Yield the periods that the parts of one kind, such as GPUs, spent in each host within a span of time.

    A host's parts that came and left at the same times are yielded as one item, with their number.
    """
    places = _stays(subject, span).subquery()
    shared = places.c["host_id", "first_seen", "left_at"]
    counts = select(*shared, func.count().label("part_count")).group_by(*shared).subquery()
    query = select(counts.c.host_id, null(), null(), counts.c.first_seen, _last_seen(subject, counts))
    yield from map(Stay._make, connection.execute(query.add_columns(counts.c.part_count)))


def _stays(subject: type[Device], span: Span) -> Select[*tuple[Any, ...]]:
    """Build the query for when each part of one kind, such as a GPU, came to its slot and when it left.

    Only rows that overlap `span` are used. `left_at` is null for a part that is still there.
    """
    table, (start, end) = table_of(subject), span
    place = table.c[subject.keys[0]]
    ids = [table.c[name] for name in subject.ids]
    part_id = func.coalesce(*ids, null()) if ids else cast(null(), Text)
    has_left = func.count(table.c.valid_to) == func.count()
    left_at = type_coerce(case((has_left, func.max(table.c.valid_to))), Utc)
    query = (
        select(table.c.host_id, place.label("component"), part_id.label("part_id"))
        .add_columns(func.min(table.c.valid_from).label("first_seen"), left_at.label("left_at"))
        .where(table.c.valid_from <= end, table.c.valid_to.is_(None) | (table.c.valid_to > start))
        .group_by(table.c.host_id, place, *([part_id] if ids else []))
    )
    if subject is Nic:
        query = query.where(place.like("%.0") | place.not_like("%:%:%.%"))  # A card's first function.
    if "state" in table.c:
        query = query.where(table.c.state.is_distinct_from("absent"))  # An empty bay for a power supply.
    return query


def _last_seen(subject: type[Device], places: Any) -> ColumnElement[Any]:
    """Return the SQL expression for the time of the last capture before a part left its host.

    `places` is a subquery with the columns `host_id` and `left_at`.
    """
    captures = select(OBSERVATIONS.c.observed_at).where(
        OBSERVATIONS.c.host_id == places.c.host_id,
        OBSERVATIONS.c.observed_at < places.c.left_at,
        OBSERVATIONS.c.track == sources.track_of(subject.subject),
        OBSERVATIONS.c.capture_id.is_not(None),
    )
    return captures.order_by(OBSERVATIONS.c.observed_at.desc()).limit(1).scalar_subquery()


def next_capture(connection: Connection, host_id: int, at: datetime) -> datetime | None:
    """Return the time of the first capture of the host itself (not of its BMC) at or after a time."""
    query = select(OBSERVATIONS.c.observed_at).where(
        OBSERVATIONS.c.host_id == host_id,
        OBSERVATIONS.c.observed_at >= at,
        OBSERVATIONS.c.track.is_(None),
        OBSERVATIONS.c.capture_id.is_not(None),
    )
    return connection.scalar(query.order_by(OBSERVATIONS.c.observed_at).limit(1))


class Nights(NamedTuple):
    """By host id, the number of days (in UTC) on which a host answered, and on which every attempt failed."""

    answered: Counter[int]
    missed: Counter[int]


def nights(connection: Connection, span: Span) -> Nights:
    """Count, for each host, the days within a span on which it answered and those on which it did not."""
    is_attempt = and_(
        OBSERVATIONS.c.observed_at.between(*span),
        OBSERVATIONS.c.source.in_(sources.STATUS_SOURCES),
        OBSERVATIONS.c.track.is_(None),
    )
    # One text for each host is several times quicker to fetch than a year's rows, or than counting in SQL.
    day = func.substr(cast(OBSERVATIONS.c.observed_at, Text), 1, len("YYYY-MM-DD"))
    days = select(OBSERVATIONS.c.host_id, func.aggregate_strings(day, ",")).group_by(OBSERVATIONS.c.host_id)
    # A node that was too busy with jobs to be read is up.
    is_outage = OBSERVATIONS.c.capture_id.is_(None) & OBSERVATIONS.c.failure.not_in(NO_OUTAGE)
    failed_days = dict(connection.execute(days.where(is_attempt, is_outage)).all())
    pruned_days = _pruned_days(connection, span)

    result = Nights(Counter(), Counter())
    for host_id, text in connection.execute(days.where(is_attempt)):
        attempts = Counter(text.split(","))
        attempts.update(pruned_days.pop(host_id, ()))
        failures = Counter(failed_days[host_id].split(",")) if host_id in failed_days else {}
        result.missed[host_id] = sum(attempts[day] == count for day, count in failures.items())
        result.answered[host_id] = len(attempts) - result.missed[host_id]
    result.answered.update({host_id: len(set(days)) for host_id, days in pruned_days.items()})
    return result


def _pruned_days(connection: Connection, span: Span) -> dict[int, list[str]]:
    """Return, by host id, the dates (YYYY-MM-DD) of the probes in a span of time that have been pruned."""
    day_number = type_coerce(PRUNED_NIGHTS.c.observed_at, Int64) // _MICROSECONDS_A_DAY
    query = (
        select(PRUNED_NIGHTS.c.host_id, func.aggregate_strings(cast(day_number, Text), ","))
        .where(PRUNED_NIGHTS.c.observed_at.between(*span), PRUNED_NIGHTS.c.source.in_(sources.STATUS_SOURCES))
        .group_by(PRUNED_NIGHTS.c.host_id)
    )
    return {host_id: list(map(_day, text.split(","))) for host_id, text in connection.execute(query)}


@cache
def _day(number: str) -> str:
    """Return the day that is this many after the start of 1970."""
    return (_EPOCH + timedelta(days=int(number))).isoformat()
