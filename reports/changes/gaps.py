"""Find the changes that may have happened long before they were seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from collector.sources import NOT_PROVISIONAL
from db.queries import Connection, observations
from db.queries.changes import HostChange
from reports.selection import schedule
from reports.selection.schedule import MIN_GAP, ONE_ROUND


@dataclass(frozen=True)
class AfterGap(HostChange):
    """A change whose value went unread for longer than the site's schedule explains."""


def mark(connection: Connection, changes: Iterable[HostChange]) -> list[HostChange]:
    """Return the changes, with `AfterGap` in place of each one whose real time is uncertain.

    That is a change of a value that had not been read for longer than the usual time between scans.
    """

    @cache
    def attempt_times(host: str) -> list[datetime]:
        host_id = observations.host_ids(connection, [host])[host]
        stored = observations.of_host(connection, host_id)
        return [observation.at for observation in stored if observation.source in NOT_PROVISIONAL]

    @cache
    def newest_in_fleet(until: datetime) -> datetime | None:
        return max((last.at for last in observations.latest(connection, at=until).values()), default=None)

    def follows_gap(host_change: HostChange) -> bool:
        """Return whether a value had not been read for unusually long before its change was seen."""
        if host_change.observation_id is None:  # A walk or an inventory has shown it, and not the host.
            return False
        start, end = host_change.last_seen_old, host_change.first_seen
        if not start or not end or end - start <= MIN_GAP:
            return False
        is_gap = schedule.is_gap(attempt_times(host_change.host), start, end)
        if is_gap is not None:
            return is_gap
        # The host has no schedule, so it is a gap if other hosts were read in the meantime. The time is
        # rounded to the hour, so that the hosts of one scan share one query.
        other_read = newest_in_fleet((end - ONE_ROUND).replace(minute=0, second=0, microsecond=0))
        return other_read is not None and other_read > start + ONE_ROUND

    return [AfterGap(**vars(change)) if follows_gap(change) else change for change in changes]
