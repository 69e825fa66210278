"""Compare hosts with their peers. Peers can show a difference, but they can seldom prove a fault."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from reports.audit import folding, rules
from reports.audit.findings import Finding, Split
from reports.audit.peers import build_findings, builds, layouts
from reports.audit.peers.groups import PeerGroup
from reports.audit.peers.outliers import Cohort, SpecComparison


def compare(
    group: PeerGroup, faults: Mapping[str, Sequence[Finding]], cohort: Cohort
) -> tuple[list[Finding], list[Split]]:
    """Return what differs within a group. `faults` has what each host's own checks found."""
    if len(group.hosts) < 2:
        return [], []
    group_builds = builds.of_hosts(group.hosts)
    findings = []
    hardware_findings = defaultdict(list)
    for finding in build_findings.of_builds(group_builds):
        if not _is_known_dead_port(finding, faults.get(finding.host, ())):
            findings.append(finding)
            hardware_findings[finding.host].append(finding)

    splits = []
    for result in (*layouts.compare(group), *SpecComparison(group, group_builds, faults, cohort).results()):
        if isinstance(result, Split):
            splits.append(result)
        elif not any(folding.is_about_same(result, other) for other in hardware_findings[result.host]):
            findings.append(result)
    return findings, splits


def _is_known_dead_port(finding: Finding, faults: Sequence[Finding]) -> bool:
    """Return whether a host's own checks have already found down the port that a finding is about.

    Their finding is the better one, since it says when the port went down.
    """
    return any(fault.rule is rules.PORT_DOWN and folding.is_about_same(fault, finding) for fault in faults)
