"""Record which parts of a host's log were read, to distinguish a missing line from an unread one."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from collector.events.lines import MICROSECOND, Line, drift_after


class Stretch(NamedTuple):
    """The uptimes between which the probe has read every record of a boot's log."""

    first: timedelta
    last: timedelta


class Coverage(NamedTuple):
    """When a host's logs were read, and which stretches of each boot the probe has read."""

    #: The time of each observation that brought a line, by its id.
    observed_at: Mapping[int, datetime]
    #: The stretches that the probe has read, by the number of the boot.
    stretches: Mapping[int, Sequence[Stretch]]

    def has_read(self, boot_number: int, line: Line) -> bool:
        """Return whether the probe has read the part of a boot's kernel log in which this line would be."""
        uptime = (line.uptime or 0) * MICROSECOND
        # The end of a stretch comes from /proc/uptime, which drifts from the clock that stamps the lines.
        latest = uptime + drift_after(uptime)
        return any(first <= uptime and latest < last for first, last in self.stretches.get(boot_number, ()))

    def last_uptime(self, boot_number: int) -> timedelta:
        """Return the greatest uptime at which the probe read a boot's log."""
        return max((stretch.last for stretch in self.stretches.get(boot_number, ())), default=timedelta())

    def was_read_before(self, line: Line, at: datetime) -> bool:
        """Return whether a line's log was read before `at`, so that it cannot have a line from that time."""
        return self.observed_at.get(line.observation_id, at) < at
