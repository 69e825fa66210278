"""Read the nights of which a prune has left only the time. See `PRUNED_NIGHTS`."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from db.models.observations import PRUNED_NIGHTS


class PrunedNight(NamedTuple):
    host_id: int
    source: str
    observed_at: datetime
    scan_id: int
    uptime_ms: int | None
    repeats_id: int | None


def load(connection: Connection, *conditions: ColumnElement[bool]) -> list[PrunedNight]:
    """Return the nights in order of time."""
    query = select(*PRUNED_NIGHTS.c[PrunedNight._fields]).where(*conditions)
    return list(map(PrunedNight._make, connection.execute(query.order_by(PRUNED_NIGHTS.c.observed_at))))


def of_host(connection: Connection, host_id: int) -> list[PrunedNight]:
    return load(connection, PRUNED_NIGHTS.c.host_id == host_id)


def times(connection: Connection, sources: Collection[str]) -> dict[int, list[datetime]]:
    """Return, by host id, the times of the pruned observations from these sources, such as "probe"."""
    query = select(PRUNED_NIGHTS.c.host_id, PRUNED_NIGHTS.c.observed_at)
    by_host = defaultdict(list)
    for host_id, at in connection.execute(query.where(PRUNED_NIGHTS.c.source.in_(sources))):
        by_host[host_id].append(at)
    return by_host
