"""Keep each time that a host was retired, and work out from those whether it is retired now."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from collector.sources import NOT_PROVISIONAL
from db.bulk import rows_among
from db.models.observations import HOST_NAMES, OBSERVATIONS, RETIREMENTS
from db.queries import clock


class Retirement(NamedTuple):
    """See `RETIREMENTS`."""

    stamped_at: datetime
    at: datetime
    is_undone: bool = False

    def corrected(self, now: datetime, earlier_times: Iterable[datetime | None]) -> "Retirement":
        """Return the retirement with a date that is not in the future.

        A future date becomes the last of `earlier_times`. That is the earliest date it can have, so it hides
        no later capture.
        """
        if self.at <= now:
            return self
        return self._replace(at=min(self.at, max(filter(None, earlier_times), default=now)))


def of_host(connection: Connection, host_id: int) -> list[Retirement]:
    query = select(*RETIREMENTS.c[Retirement._fields]).filter_by(host_id=host_id)
    return list(map(Retirement._make, connection.execute(query)))


def retire(connection: Connection, host_ids: Iterable[int], now: datetime) -> None:
    """Retire hosts.

    The retirement is never dated before a host's last capture, so that no stored capture can end it.
    """
    at = clock.after_all_runs(connection, now)
    for host_id in host_ids:
        connection.execute(delete(RETIREMENTS).filter_by(host_id=host_id, stamped_at=now))
        add(connection, host_id, [Retirement(now, max(at, _last_read(connection, host_id) or at))])


def correct_future_dates(connection: Connection, now: datetime) -> int:
    """Correct the retirements that are dated after now, and return how many they were."""
    query = select(*RETIREMENTS.c[("host_id", *Retirement._fields)]).where(RETIREMENTS.c.at > now)
    last_start, count = clock.last_start(connection, now), 0
    for host_id, *cells in connection.execute(query).all():
        retirement = Retirement(*cells)
        corrected = retirement.corrected(now, [last_start, _last_read(connection, host_id)])
        if corrected != retirement:
            add(connection, host_id, [corrected])
            count += 1
    return count


def undo(connection: Connection, host_id: int) -> None:
    """Restore a retired host."""
    connection.execute(update(RETIREMENTS).filter_by(host_id=host_id).values(is_undone=True))
    settle(connection, [host_id])


def add(connection: Connection, host_id: int, retirements: Iterable[Retirement]) -> None:
    """Store times when a host was retired, and update whether it is retired now.

    If a retirement is stored already (it has the same `stamped_at`), the earlier date wins, and one that was
    undone stays undone.
    """
    known = {retirement.stamped_at: retirement for retirement in of_host(connection, host_id)}
    for retirement in retirements:
        if twin := known.get(retirement.stamped_at):
            row = update(RETIREMENTS).filter_by(host_id=host_id, stamped_at=twin.stamped_at)
            is_undone = twin.is_undone or retirement.is_undone
            connection.execute(row.values(at=min(twin.at, retirement.at), is_undone=is_undone))
        else:
            connection.execute(insert(RETIREMENTS).values(host_id=host_id, **retirement._asdict()))
    settle(connection, [host_id])


def settle(connection: Connection, host_ids: Iterable[int]) -> None:
    """Update `retired_at` of these hosts.

    It is the time of a host's first retirement that was not undone, and not followed by a capture.
    """
    ever_retired = select(RETIREMENTS.c.host_id).distinct()
    for (host_id,) in rows_among(connection, ever_retired, RETIREMENTS.c.host_id, host_ids):
        first_in_force = select(func.min(RETIREMENTS.c.at)).filter_by(host_id=host_id, is_undone=False)
        if last_read := _last_read(connection, host_id):
            first_in_force = first_in_force.where(RETIREMENTS.c.at >= last_read)
        retired_at = connection.scalar(first_in_force)
        connection.execute(update(HOST_NAMES).filter_by(id=host_id).values(retired_at=retired_at))


def _last_read(connection: Connection, host_id: int) -> datetime | None:
    """Return the time of the last capture that shows a host to be in service, or None.

    Captures of its BMC or its scheduler do not count, nor do those from provisional sources.
    """
    query = select(func.max(OBSERVATIONS.c.observed_at)).filter_by(host_id=host_id, track=None)
    return connection.scalar(
        query.where(OBSERVATIONS.c.capture_id.is_not(None), OBSERVATIONS.c.source.in_(NOT_PROVISIONAL))
    )
