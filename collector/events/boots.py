"""Keep track of a host's boots, and find the boot that a log line is from."""

from bisect import bisect_right
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

#: Two estimates of one boot's start differ by less than this.
SAME_START = timedelta(minutes=2)
#: A boot's first lines may seem to be this much older than the boot.
SLACK = timedelta(seconds=5)
#: A logger stamps a boot's first lines when it starts, which may be this long after the boot.
LOGGER_DELAY = timedelta(minutes=10)
#: A log that was read in the wrong time zone is off by less than this.
MAX_ZONE_ERROR = timedelta(hours=27)


class Boot(NamedTuple):
    """One boot of a host, as the probe or a saved log shows it."""

    started_at: datetime
    #: The kernel's own id for it, which a saved log seldom has.
    boot_id: str | None = None
    #: When the probe first ran in it, if it ever did.
    probed_at: datetime | None = None
    observation_id: int = 0

    @property
    def is_from_log(self) -> bool:
        """Whether only a saved log shows this boot. Wrong times in a log can make one boot look like two."""
        return not (self.boot_id or self.probed_at)

    def is_same(self, other: "Boot") -> bool:
        """Return whether two records describe one boot, by their ids or else by their start times."""
        if self.boot_id and other.boot_id:
            return self.boot_id == other.boot_id
        return abs(self.started_at - other.started_at) < SAME_START

    def joined(self, other: "Boot") -> "Boot":
        """Merge two records of one boot. The start time comes from the earliest probe, if there was one."""
        first = min(self, other, key=lambda boot: (not boot.probed_at, boot.probed_at or boot.started_at))
        return first._replace(boot_id=self.boot_id or other.boot_id)


def _without_refuted_boots(boots: list[Boot], probes: Iterable[datetime]) -> list[Boot]:
    """Return a host's boots, without the false ones that come from saved log files.

    A boot from a log is false if the probe later found an older boot still running. It is also false if it
    began soon after a boot that the probe saw, because a log in another time zone shows that same boot at a
    later time. `probes` has the times at which the probe ran.
    """
    start_by_probe = {boot.probed_at: boot.started_at for boot in boots if boot.probed_at}
    first_probes = sorted(start_by_probe)
    running_periods = [(start, start + MAX_ZONE_ERROR) for start in start_by_probe.values()]
    for probe in [*first_probes, *probes]:
        if count := bisect_right(first_probes, probe):
            first_probe_of_boot = first_probes[count - 1]
            running_periods.append((start_by_probe[first_probe_of_boot], probe))

    def is_refuted(boot: Boot) -> bool:
        return boot.is_from_log and any(start <= boot.started_at <= end for start, end in running_periods)

    return [boot for boot in boots if not is_refuted(boot)]


def _in_order(boots: list[Boot]) -> list[Boot]:
    """Return the boots sorted by their starts, after correcting any start that is impossibly early."""
    corrected = []
    last_probe = None
    for boot in sorted(boots, key=lambda boot: boot.probed_at or boot.started_at):
        if last_probe and boot.started_at < last_probe:
            # A boot cannot begin before the probe ran in an earlier boot. Use the first time that is certain.
            boot = boot._replace(started_at=boot.probed_at or last_probe + SLACK)
        corrected.append(boot)
        last_probe = boot.probed_at or last_probe
    return sorted(corrected, key=lambda boot: boot.started_at)


def _earliest_line_time(boot: Boot) -> datetime:
    """Return the earliest time at which a line counts as part of this boot."""
    if boot.started_at == boot.probed_at:
        return boot.started_at  # The real start is unknown, so earlier lines may be from the previous boot.
    return boot.started_at - SLACK


class Boots:
    """A host's boots, numbered from 0 in order of time. The time before the first has the number -1."""

    def __init__(self, boots: Iterable[Boot] = (), probes: Iterable[datetime] = ()) -> None:
        """Put the boots in order. `probes` are the times of the probe's runs after its first in each boot."""
        self.all = _in_order(_without_refuted_boots(list(boots), probes))
        self._by_id = {boot.boot_id: number for number, boot in enumerate(self.all) if boot.boot_id}
        self._starts = [_earliest_line_time(boot) for boot in self.all]

    def number(self, boot_id: str | None, at: datetime) -> int:
        """Return the number of the boot with this id, or else of the boot that was running at this time."""
        if boot_id in self._by_id:
            return self._by_id[boot_id]
        return bisect_right(self._starts, at) - 1

    def reboots(self, first: int, last: int) -> int:
        """Return the least number of reboots between the boots with these two numbers.

        Boots that only a saved log shows are not counted, since two logs may show one reboot as two.
        """
        if last <= first:
            return 0
        certain = [boot for boot in self.all[first + 1 : last + 1] if not boot.is_from_log]
        return max(len(certain), 1)

    def started_at(self, boot_id: str | None, at: datetime) -> datetime | None:
        """Return when the boot of a line began, if that is known."""
        number = self.number(boot_id, at)
        return self.all[number].started_at if number >= 0 else None

    def probed_at(self, number: int) -> datetime | None:
        """Return when the probe first ran in the boot with this number, if it ever did."""
        return self.all[number].probed_at if number >= 0 else None
