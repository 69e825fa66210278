"""Decide whether a hardware difference between builds (sets of hosts with equal hardware) is a fault.

docs/reference/judging.md has this as a table.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from reports.audit.findings import CRITICAL, WARNING, Severity
from reports.audit.host import HostView
from reports.audit.host.hardware import Relation
from reports.audit.peers.builds import Build
from reports.audit.peers.differences import Difference, between
from reports.audit.peers.groups import max_outliers
from reports.audit.peers.origins import Origin

#: A build needs this many hosts to be evidence against another.
MIN_WITNESSES = 2
#: A build of at most this many hosts is suspect even if it has less in several kinds.
MAX_STRAYS = 2


class Verdict(NamedTuple):
    severity: Severity
    difference: Difference


def of_builds(builds: Sequence[Build]) -> Iterator[tuple[HostView, list[Verdict]]]:
    """Yield each host whose hardware looks faulty beside that of other hosts, with its verdicts.

    A verdict is one difference and its severity. A host is compared with several builds, and only the most
    severe comparison is kept.
    """
    origins: dict[HostView, Origin] = {}
    for build in builds:
        origins |= {host: Origin(host) for host in build.hosts if host.past.has_changed_build()}
    for build in builds:
        yield from _of_build(build, builds, origins)


def _of_build(
    build: Build, builds: Sequence[Build], origins: Mapping[HostView, Origin]
) -> Iterator[tuple[HostView, list[Verdict]]]:
    """Compare one build with each that is at least as large, and yield the hosts that look faulty.

    Each host comes with the verdicts (differences and their severities) of its most severe comparison.
    `origins` has the first hardware of each host whose hardware has changed.
    """
    comparisons = []
    for other in builds:
        if other is not build and len(other.hosts) >= max(MIN_WITNESSES, len(build.hosts)):
            differences = between(build, other, origins)
            if decide(len(build.hosts), dict.fromkeys(differences, len(other.hosts))):
                comparisons.append(differences)
    if not comparisons:
        return
    # A host that once had this build still counts towards its size. Otherwise, its fault or repair would make
    # the hosts that remain look like a minority.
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


def _worst_first(verdicts: Sequence[Verdict]) -> tuple[int, ...]:
    """Return the sort key that chooses which comparison of a host with other hardware to report.

    Critical results come first, then those with the fewest differences, then those against the most hosts.
    """
    first = verdicts[0]
    differing_parts = sum(len(verdict.difference.comparison.only_there) for verdict in verdicts)
    severity = list(Severity).index(first.severity)
    return severity, len(verdicts), differing_parts, -len(first.difference.other.hosts)


def decide(size: int, witnesses: Mapping[Difference, int]) -> list[Verdict]:
    """Decide which hardware differences of a set of `size` hosts are faults, and how severe each is.

    The hosts are compared with one other set of hosts. `witnesses` has, for each difference, how many hosts
    of the other set show what the hardware should be. The smaller `size` is beside that number, the more
    likely is a fault. Differences that may be by design are left out.
    """
    for difference, other_size in witnesses.items():
        if difference.is_one_gpu_fewer and _is_small(size, other_size):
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
    """Return whether a build of `size` hosts is a small minority beside another build."""
    return size <= max_outliers(size + other_size)
