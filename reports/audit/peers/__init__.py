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
    """Compare a group of similar hosts with each other, and return the findings and the splits.

    A split is a field on which the hosts are divided too evenly to say which value is wrong. `faults` has, by
    host, the findings of the rules that look at one host alone. `cohort` keeps hosts at different stages of a
    rollout from being compared.
    """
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
    """Return whether a finding is about a port that the host's `faults` already report as down.

    The finding in `faults` is the better one, since it says when the port went down.
    """
    return any(fault.rule is rules.PORT_DOWN and folding.is_about_same(fault, finding) for fault in faults)
