"""When a source did not answer for a host. This follows from the observations alone."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, func, or_, select

from collector.errors import NO_OUTAGE
from db.bulk import rows_among
from db.models.observations import HOST_NAMES, OBSERVATIONS
from db.queries.observations import IS_COUNTED, SET_ASIDE


class Outage(NamedTuple):
    host: str
    source: str
    #: Why its first attempt failed.
    reason: str
    #: The times of its first failed attempt, and of the next attempt that was no failure.
    start: datetime
    end: datetime | None


def of_source(
    connection: Connection, source: str, until: datetime | None, hosts: Collection[str] | None = None
) -> Iterator[Outage]:
    """Yield the periods in which a source, such as the probe or a BMC, failed to answer for a host.

    Only outages that had begun by `until` are yielded. Each host's outages are in order of time.
    """
    answer = OBSERVATIONS.alias()
    next_answer = select(func.min(answer.c.observed_at)).where(
        answer.c.host_id == OBSERVATIONS.c.host_id,
        answer.c.observed_at >= OBSERVATIONS.c.observed_at,
        or_(answer.c.observed_at > OBSERVATIONS.c.observed_at, answer.c.id > OBSERVATIONS.c.id),
        answer.c.source == source,
        answer.c.track.is_distinct_from(SET_ASIDE),
        or_(answer.c.failure.is_(None), answer.c.failure.in_(NO_OUTAGE)),
    )
    query = (
        select(HOST_NAMES.c.name, OBSERVATIONS.c.failure, OBSERVATIONS.c.observed_at)
        .add_columns(next_answer.scalar_subquery())
        .join_from(OBSERVATIONS, HOST_NAMES)
        .where(OBSERVATIONS.c.capture_id.is_(None), OBSERVATIONS.c.failure.not_in(NO_OUTAGE))
        .where(OBSERVATIONS.c.source == source, IS_COUNTED)
        .order_by(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.id)
    )
    if until:
        query = query.where(OBSERVATIONS.c.observed_at <= until)
    failures = (
        connection.execute(query)
        if hosts is None
        else rows_among(connection, query, HOST_NAMES.c.name, hosts)
    )
    # The failures of one outage all have the same next answer, so only the first of them is yielded.
    seen = set()
    for host, reason, start, end in failures:
        if (host, end) not in seen:
            seen.add((host, end))
            has_ended = end is not None and (until is None or end <= until)
            yield Outage(host, source, reason, start, end if has_ended else None)
