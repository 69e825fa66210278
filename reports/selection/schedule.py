"""Decide whether a host was read on schedule.

inv is not told how often a site scans. It learns that from the host's own observations, or from other hosts.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

#: Observations that are closer than this are one round of scanning, such as a scan and its retry.
ONE_ROUND = timedelta(hours=12)
#: A shorter wait between two readings is never a gap, since a nightly scan can be a few hours late.
MIN_GAP = timedelta(hours=36)
#: A longer wait is a gap if it is more than this many times the host's usual wait.
GAP_FACTOR = 1.5
#: The usual wait is the median of this many waits next to the one in question.
NEIGHBOURS = 5
#: A host that has not been read for this long, while others have, is reported as `not-seen`.
MAX_SILENCE = timedelta(days=3)


def is_silent(last_read: datetime, fleet_time: datetime) -> bool:
    """Return whether a host or a fleet that was last read at one time is overdue at another."""
    return fleet_time - last_read >= MAX_SILENCE


def is_gap(attempt_times: Sequence[datetime], start: datetime, end: datetime) -> bool | None:
    """Return whether the time between two readings of a value is unusually long for the host's scans.

    `attempt_times` has the sorted times of all attempts to read the host, whether they worked or not. Return
    None if they are too few to show how often the host is scanned.
    """
    if end - start <= MIN_GAP:
        return False
    first_inside = bisect_right(attempt_times, start)
    first_after = bisect_left(attempt_times, end)
    if any(start + ONE_ROUND < at < end - ONE_ROUND for at in attempt_times[first_inside:first_after]):
        return True  # A round of scanning in between failed, or did not read this value.

    times_before = attempt_times[max(0, first_inside - NEIGHBOURS - 1) : first_inside]
    times_after = attempt_times[first_after : first_after + NEIGHBOURS + 1]
    usual_wait = _usual_wait(times_before) or _usual_wait(times_after)
    if usual_wait is None:
        return None
    return end - start > GAP_FACTOR * usual_wait


def _usual_wait(times: Sequence[datetime]) -> timedelta | None:
    """Return the median wait between rounds of scanning, or None if the times are all of one round."""
    waits = [later - earlier for earlier, later in pairwise(times) if later - earlier > ONE_ROUND]
    return median_low(waits) if waits else None
