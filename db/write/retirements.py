"""Keep each time that a host was retired, and work out from those whether it is retired now."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from collector.sources import NOT_PROVISIONAL
from db.bulk import rows_among
from db.models.observations import HOST_NAMES, OBSERVATIONS, RETIREMENTS


class Retirement(NamedTuple):
    at: datetime
    is_undone: bool = False


def of_host(connection: Connection, host_id: int) -> list[Retirement]:
    query = select(*RETIREMENTS.c[Retirement._fields]).filter_by(host_id=host_id)
    return list(map(Retirement._make, connection.execute(query)))


def retire(connection: Connection, host_id: int, at: datetime) -> None:
    """Retire a host. A capture that it has already does not bring it back, even one that is dated later."""
    at = max(at, _last_read(connection, host_id) or at)
    connection.execute(delete(RETIREMENTS).filter_by(host_id=host_id, at=at))
    add(connection, host_id, [Retirement(at)])


def undo(connection: Connection, host_id: int) -> None:
    connection.execute(update(RETIREMENTS).filter_by(host_id=host_id).values(is_undone=True))
    settle(connection, [host_id])


def add(connection: Connection, host_id: int, retirements: Iterable[Retirement]) -> None:
    """Add those that are new. One that has been undone stays so."""
    known_times = {retirement.at for retirement in of_host(connection, host_id)}
    for at, is_undone in retirements:
        if at not in known_times:
            connection.execute(insert(RETIREMENTS).values(host_id=host_id, at=at, is_undone=is_undone))
        elif is_undone:
            connection.execute(update(RETIREMENTS).filter_by(host_id=host_id, at=at).values(is_undone=True))
    settle(connection, [host_id])


def settle(connection: Connection, host_ids: Iterable[int]) -> None:
    """Set `retired_at` of these hosts: the first retirement that was not undone, or followed by a capture."""
    ever_retired = select(RETIREMENTS.c.host_id).distinct()
    for (host_id,) in rows_among(connection, ever_retired, RETIREMENTS.c.host_id, host_ids):
        standing = select(func.min(RETIREMENTS.c.at)).filter_by(host_id=host_id, is_undone=False)
        if last_read := _last_read(connection, host_id):
            standing = standing.where(RETIREMENTS.c.at >= last_read)
        retired_at = connection.scalar(standing)
        connection.execute(update(HOST_NAMES).filter_by(id=host_id).values(retired_at=retired_at))


def _last_read(connection: Connection, host_id: int) -> datetime | None:
    query = select(func.max(OBSERVATIONS.c.observed_at)).filter_by(host_id=host_id, track=None)
    return connection.scalar(
        query.where(OBSERVATIONS.c.capture_id.is_not(None), OBSERVATIONS.c.source.in_(NOT_PROVISIONAL))
    )
