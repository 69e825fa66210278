"""A host's boots, and which of them a line is from."""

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
    started_at: datetime
    #: The kernel's own id for it, which a saved log seldom has.
    boot_id: str | None = None
    #: When the probe first ran in it, if it ever did.
    probed_at: datetime | None = None
    observation_id: int = 0

    @property
    def is_from_log(self) -> bool:
        """Whether only a saved log shows it, whose times can make one boot look like two."""
        return not (self.boot_id or self.probed_at)

    def is_same(self, other: "Boot") -> bool:
        if self.boot_id and other.boot_id:
            return self.boot_id == other.boot_id
        return abs(self.started_at - other.started_at) < SAME_START

    def joined(self, other: "Boot") -> "Boot":
        """The first probe's estimate of the start holds, in whichever order they arrive."""
        first = min(self, other, key=lambda boot: (not boot.probed_at, boot.probed_at or boot.started_at))
        return first._replace(boot_id=self.boot_id or other.boot_id)


def _not_refuted(boots: list[Boot], probes: Iterable[datetime]) -> list[Boot]:
    """Drop each boot from a saved log that may be one that the probe saw.

    That is so if the probe found an older boot still running after it. It is also so if it began soon after
    a probed boot, since a log in another time zone shows that very boot as a later one.
    """
    start_by_probe = {boot.probed_at: boot.started_at for boot in boots if boot.probed_at}
    first_probes = sorted(start_by_probe)
    running = [(start, start + MAX_ZONE_ERROR) for start in start_by_probe.values()]
    for probe in [*first_probes, *probes]:
        if count := bisect_right(first_probes, probe):
            running.append((start_by_probe[first_probes[count - 1]], probe))

    def is_refuted(boot: Boot) -> bool:
        return boot.is_from_log and any(start <= boot.started_at <= end for start, end in running)

    return [boot for boot in boots if not is_refuted(boot)]


class Boots:
    """They are numbered from 0 in order. The time before the first that is known has the number -1."""

    def __init__(self, boots: Iterable[Boot] = (), probes: Iterable[datetime] = ()) -> None:
        """`probes` are times at which the probe ran, besides its first in each boot."""
        self.all, last_probe = [], None
        for boot in sorted(
            _not_refuted(list(boots), probes), key=lambda boot: boot.probed_at or boot.started_at
        ):
            # A boot cannot have begun before the probe ran in an earlier one. If it seems to, nothing is
            # known to be of it until its own first probe.
            is_early = last_probe is not None and boot.started_at < last_probe
            start = boot.probed_at or last_probe + SLACK if last_probe and is_early else boot.started_at
            self.all.append(boot._replace(started_at=start))
            last_probe = boot.probed_at or last_probe
        self.all.sort(key=lambda boot: boot.started_at)
        self._by_id = {boot.boot_id: number for number, boot in enumerate(self.all) if boot.boot_id}
        self._starts = [each.started_at - SLACK * (each.started_at != each.probed_at) for each in self.all]

    def number(self, boot_id: str | None, at: datetime) -> int:
        if boot_id in self._by_id:
            return self._by_id[boot_id]
        return bisect_right(self._starts, at) - 1

    def reboots(self, first: int, last: int) -> int:
        """Return the least number of reboots between two boots. Two logs may show one reboot as two."""
        if last <= first:
            return 0
        certain = [boot for boot in self.all[first + 1 : last + 1] if not boot.is_from_log]
        return max(len(certain), 1)

    def started_at(self, boot_id: str | None, at: datetime) -> datetime | None:
        """Return when the boot of a line began, if that is known."""
        number = self.number(boot_id, at)
        return self.all[number].started_at if number >= 0 else None

    def probed_at(self, number: int) -> datetime | None:
        return self.all[number].probed_at if number >= 0 else None
