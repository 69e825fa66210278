"""Turn pruned nights back into observations, where a host's history may come to depend on them."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from db.models.observations import OBSERVATIONS, PRUNED_NIGHTS
from db.queries import pruned_nights
from db.queries.observations import IS_COUNTED
from db.queries.pruned_nights import PrunedNight


def restore_around(connection: Connection, host_id: int, times: Collection[datetime]) -> bool:
    """Turn a host's pruned nights at these times, and next to them, back into full observations.

    Return whether there were any. A pruned night keeps only its time, and must lie between two observations
    that equal it. So call this before an observation is added or deleted at one of the times.
    """
    nights = pruned_nights.of_host(connection, host_id)
    neighbours: set[PrunedNight] = set()
    for source in {night.source for night in nights}:
        of_source = [night for night in nights if night.source == source]
        night_times = [night.observed_at for night in of_source]
        for at in times:
            first = max(bisect_left(night_times, at) - 1, 0)
            neighbours.update(of_source[first : bisect_right(night_times, at) + 1])
    _restore(connection, sorted(neighbours))
    return bool(neighbours)


def restore_all(connection: Connection, host_id: int) -> None:
    _restore(connection, pruned_nights.of_host(connection, host_id))


def _restore(connection: Connection, nights: Iterable[PrunedNight]) -> None:
    """Turn pruned nights back into observations, each a copy of the observation before it."""
    for night in nights:
        same_series = {"host_id": night.host_id, "source": night.source}
        original = connection.execute(
            select(*OBSERVATIONS.c["capture_id", "counters_id", "log_id", "track"])
            .filter_by(**same_series)
            .where(OBSERVATIONS.c.observed_at < night.observed_at, IS_COUNTED)
            .order_by(OBSERVATIONS.c.observed_at.desc(), OBSERVATIONS.c.id.desc())
            .limit(1)
        ).one()
        connection.execute(insert(OBSERVATIONS), original._asdict() | night._asdict())
        connection.execute(delete(PRUNED_NIGHTS).filter_by(**same_series, observed_at=night.observed_at))
