"""What each source of a host's lines could have seen."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from collector.events.lines import MICROSECOND, Line, drift_after


class Stretch(NamedTuple):
    """The uptimes between which the probe has read every record of a boot's log."""

    first: timedelta
    last: timedelta


class Coverage(NamedTuple):
    #: The time of each observation that brought a line, by its id.
    observed_at: Mapping[int, datetime]
    #: By the number of the boot.
    stretches: Mapping[int, Sequence[Stretch]]

    def has_read(self, boot_number: int, line: Line) -> bool:
        """Return whether the probe would have read a line, had it been logged in a boot."""
        uptime = (line.uptime or 0) * MICROSECOND
        # A stretch ends by /proc/uptime, which is not the clock that stamps the lines.
        latest = uptime + drift_after(uptime)
        return any(first <= uptime and latest < last for first, last in self.stretches.get(boot_number, ()))

    def last_uptime(self, boot_number: int) -> timedelta:
        """Return the greatest uptime at which the probe read a boot's log."""
        return max((stretch.last for stretch in self.stretches.get(boot_number, ())), default=timedelta())

    def was_read_before(self, line: Line, at: datetime) -> bool:
        """Return whether a line's log was read before a time, and so has nothing from then."""
        return self.observed_at.get(line.observation_id, at) < at
