"""Decide what the differences between two builds prove. docs/use/audit.md has this table in words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from reports.audit.findings import CRITICAL, WARNING, Severity
from reports.audit.host import HostView
from reports.audit.host.hardware import ADAPTERS, GPUS, KINDS, PORTS, Comparison, Kind, Relation, compare
from reports.audit.peers.builds import Build
from reports.audit.peers.groups import count_contemporaries, max_outliers
from reports.audit.peers.origins import Origin
from reports.selection.spans import EVER

#: A build needs this many hosts to be evidence against another.
MIN_WITNESSES = 2
#: Beside this many GPUs or more, exactly one fewer is a loss: nobody buys seven where others have eight.
MIN_GPUS = 4
#: A build of at most this many hosts is suspect even if it has less in several kinds.
MAX_STRAYS = 2


@dataclass(eq=False)
class Difference:
    """How a build differs from another in one kind of hardware."""

    kind: Kind
    comparison: Comparison
    build: Build
    other: Build
    #: The origin of each host whose hardware has changed.
    origins: Mapping[HostView, Origin]

    @property
    def relation(self) -> Relation:
        return self.comparison.relation

    def count_witnesses(self, host: HostView) -> int:
        """Return how many of the other build's hosts are evidence against this host."""
        return count_contemporaries(host, self._arrivals_of_witnesses)

    @cached_property
    def _arrivals_of_witnesses(self) -> list[datetime]:
        witnesses = [host for host in self.other.hosts if self._is_witness(host)]
        return sorted(host.past.known_since or EVER for host in witnesses)

    def _is_witness(self, host: HostView) -> bool:
        """Return whether a host had this advantage from the start. What it has gained blames no other."""
        if not self.kind.was_read(host):
            return False
        origin = self.origins.get(host)
        if origin is None:
            return True
        if self.relation is Relation.LACKING:
            return origin.count_gained(self.kind) < len(self.comparison.only_there)
        return not origin.has_gained(self.kind)


class Verdict(NamedTuple):
    severity: Severity
    difference: Difference


def of_builds(builds: Sequence[Build]) -> Iterator[tuple[HostView, list[Verdict]]]:
    """Yield each host that is at fault, with the verdicts of its worst comparison."""
    origins: dict[HostView, Origin] = {}
    for build in builds:
        origins |= {host: Origin(host) for host in build.hosts if host.past.has_changed_build()}
    for build in builds:
        yield from _of_build(build, builds, origins)


def _of_build(
    build: Build, builds: Sequence[Build], origins: Mapping[HostView, Origin]
) -> Iterator[tuple[HostView, list[Verdict]]]:
    comparisons = []
    for other in builds:
        if other is not build and len(other.hosts) >= max(MIN_WITNESSES, len(build.hosts)):
            differences = _differences(build, other, origins)
            if decide(len(build.hosts), dict.fromkeys(differences, len(other.hosts))):
                comparisons.append(differences)
    if not comparisons:
        return
    # A host that has left the build still counts, or its fault or repair would make its equals look odd.
    former_hosts = {host for host, origin in origins.items() if origin.is_same_as(build)}
    size = len(former_hosts.union(build.hosts))
    for host in build.hosts:
        outcomes = []
        for differences in comparisons:
            witnesses = {difference: difference.count_witnesses(host) for difference in differences}
            if verdicts := decide(size, witnesses):
                outcomes.append(verdicts)
        if outcomes:
            yield host, min(outcomes, key=_worst_first)


def _differences(build: Build, other: Build, origins: Mapping[HostView, Origin]) -> list[Difference]:
    by_kind = {}
    for kind in KINDS:
        if kind in build.hardware and kind in other.hardware:
            comparison = compare(build.hardware[kind], other.hardware[kind])
            if comparison.relation is not Relation.SAME:
                by_kind[kind] = Difference(kind, comparison, build, other, origins)
    lacking = {kind for kind, difference in by_kind.items() if difference.relation is Relation.LACKING}
    if {ADAPTERS, PORTS} <= lacking:
        del by_kind[PORTS]  # A missing adapter and its ports are one difference.
    return list(by_kind.values())


def _worst_first(verdicts: Sequence[Verdict]) -> tuple[int, ...]:
    """Sort by severity. Of equal comparisons, prefer the build that is most like this one."""
    first = verdicts[0]
    differing_parts = sum(len(verdict.difference.comparison.only_there) for verdict in verdicts)
    severity = list(Severity).index(first.severity)
    return severity, len(verdicts), differing_parts, -len(first.difference.other.hosts)


def decide(size: int, witnesses: Mapping[Difference, int]) -> list[Verdict]:
    """Judge a build of `size` hosts. `witnesses` has, for each difference, the size of the other build."""
    for difference, other_size in witnesses.items():
        if _lacks_one_gpu(difference) and _is_small(size, other_size):
            rest = {other: count for other, count in witnesses.items() if other is not difference}
            return [Verdict(CRITICAL, difference), *decide(size, rest)]
    if not witnesses:
        return []
    other_size = min(witnesses.values())
    if other_size < MIN_WITNESSES:
        return []
    is_small = _is_small(size, other_size)
    relations = [difference.relation for difference in witnesses]
    has_less = Relation.LACKING in relations or Relation.LESS in relations
    warnings = [Verdict(WARNING, difference) for difference in witnesses]

    if len(relations) == 1:
        if is_small and relations == [Relation.LACKING]:
            return [Verdict(CRITICAL, difference) for difference in witnesses]
        if size <= other_size and has_less:
            return warnings
        if is_small and relations == [Relation.OTHER]:
            return warnings
    if is_small and size <= MAX_STRAYS and has_less and Relation.MORE not in relations:
        return warnings
    return []


def _is_small(size: int, other_size: int) -> bool:
    return size <= max_outliers(size + other_size)


def _lacks_one_gpu(difference: Difference) -> bool:
    if difference.kind is not GPUS:
        return False
    count, other_count = len(difference.build.hardware[GPUS]), len(difference.other.hardware[GPUS])
    return other_count >= MIN_GPUS and count == other_count - 1
