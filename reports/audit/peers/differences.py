"""How two builds (sets of hosts with equal hardware) differ, and which hosts are fair to compare."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from reports.audit.host import HostView
from reports.audit.host.hardware import ADAPTERS, GPUS, KINDS, PORTS, Comparison, Kind, Relation, compare
from reports.audit.peers.builds import Build
from reports.audit.peers.groups import count_contemporaries
from reports.audit.peers.origins import Origin
from reports.selection.spans import EVER

#: If the other build has at least this many GPUs, exactly one fewer is a loss. Nobody buys seven where others
#: have eight.
MIN_GPUS = 4


class Standpoint(NamedTuple):
    """The traits of a host that decide which other hosts are evidence against it.

    Hosts with equal standpoints share one list of such witnesses. The time of each witness's arrival is
    checked later.
    """

    #: True if the host has been refitted in the kind that differs.
    is_refitted: bool
    #: The kinds in which both builds are equal now, and in which the host itself has gained nothing.
    kinds_without_gain: tuple[Kind, ...]
    #: How many of the other build's changes came before the host was first seen.
    earlier_changes: int


@dataclass(eq=False)
class Difference:
    """How a build differs from another in one kind of hardware."""

    kind: Kind
    comparison: Comparison
    build: Build
    other: Build
    #: The kinds in which the two builds are equal.
    equal_kinds: list[Kind]
    #: The origin of each host whose hardware has changed.
    origins: Mapping[HostView, Origin]
    #: For missing adapters, the difference in ports, which counts as part of this one.
    of_ports: "Difference | None" = None
    _arrival_times: dict[Standpoint, list[datetime]] = field(default_factory=dict)

    @property
    def relation(self) -> Relation:
        return self.comparison.relation

    @property
    def is_one_gpu_fewer(self) -> bool:
        count, other_count = len(self.build.hardware[self.kind]), len(self.other.hardware[self.kind])
        return self.kind is GPUS and other_count >= MIN_GPUS and count == other_count - 1

    def count_witnesses(self, host: HostView) -> int:
        """Return how many hosts of the other build show that `host` should have their hardware.

        Hosts that were upgraded to that hardware, or that joined the fleet long after `host`, do not count.
        """
        standpoint = self._standpoint(host)
        if standpoint not in self._arrival_times:
            witnesses = [other for other in self.other.hosts if self._is_witness(other, host, standpoint)]
            self._arrival_times[standpoint] = sorted(other.past.known_since or EVER for other in witnesses)
        return count_contemporaries(host, self._arrival_times[standpoint])

    def _standpoint(self, host: HostView) -> Standpoint:
        """Return the facts of a host's history that decide which hosts it may be compared with.

        The result is a cache key: hosts with equal results are compared with the same hosts.
        """
        if self.is_one_gpu_fewer:
            return Standpoint(False, (), 0)  # This counts whatever else differs, or has changed.
        origin = self.origins.get(host)
        kinds = tuple(kind for kind in self.equal_kinds if not (origin and origin.has_gained(kind)))
        earlier_changes = bisect_right(self._change_times, host.past.known_since or EVER)
        return Standpoint(host.past.was_refitted(self.kind.subject), kinds, earlier_changes)

    @cached_property
    def _change_times(self) -> list[datetime]:
        """The sorted times of the last hardware changes on the hosts of the other build.

        Only the kinds of hardware in which the two builds are equal now are included.
        """
        times = []
        for other in self.other.hosts:
            if other in self.origins:
                times += [other.past.last_change(kind.subject) for kind in self.equal_kinds]
        return sorted(times)

    def _is_witness(self, other: HostView, host: HostView, standpoint: Standpoint) -> bool:
        """Return whether the host `other` is a fair example of the hardware that `host` should have.

        It is not, for example, if it has that hardware only because parts were added to it later.
        `standpoint` has the facts of `host`'s history that matter here.
        """
        if not self.kind.was_read(other):
            return False
        if standpoint.is_refitted and not other.past.was_refitted(self.kind.subject):
            return False  # The host was given fewer parts on purpose, so only others like it can judge that.
        origin = self.origins.get(other)
        if origin is None:
            return True
        # Ignore a host that became equal to `host` in another kind only by gaining parts, after `host` was
        # first seen.
        known_since = host.past.known_since or EVER
        for kind in standpoint.kinds_without_gain:
            if origin.has_gained(kind) and other.past.last_change(kind.subject) > known_since:
                return False
        if self.relation is Relation.LACKING:
            return origin.count_gained(self.kind) < len(self.comparison.only_there)
        return not origin.has_gained(self.kind)


def between(build: Build, other: Build, origins: Mapping[HostView, Origin]) -> list[Difference]:
    """Return a difference for each kind of hardware, such as GPUs or DIMMs, in which two builds differ.

    A kind that was not read on both is skipped. `origins` has the first hardware of each host whose hardware
    has changed.
    """
    comparisons = {}
    for kind in KINDS:
        if kind in build.hardware and kind in other.hardware:
            comparisons[kind] = compare(build.hardware[kind], other.hardware[kind])
    equal_kinds = [kind for kind, comparison in comparisons.items() if comparison.relation is Relation.SAME]
    by_kind = {
        kind: Difference(kind, comparison, build, other, equal_kinds, origins)
        for kind, comparison in comparisons.items()
        if kind not in equal_kinds
    }
    if all(kind in by_kind and by_kind[kind].relation is Relation.LACKING for kind in (ADAPTERS, PORTS)):
        by_kind[ADAPTERS].of_ports = by_kind.pop(PORTS)  # A missing adapter and its ports are one difference.
    return list(by_kind.values())
