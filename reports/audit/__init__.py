"""Audit the fleet: find faults on each host, and compare each host with its peers (the similar hosts).

`audit` is a function of the fleet's state alone. `reports.ledger` gives its findings their lifetimes.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain

from collector.schema import Scheduler, scheduler_of
from collector.sources import track_of
from reports.audit import (
    expectations,
    fabric,
    failures,
    folding,
    peers,
    plans,
    progress,
    routine,
    rules,
    unchecked,
    unplanned,
    waivers,
)
from reports.audit.findings import Excuse, Finding, Split, Unchecked
from reports.audit.fleet_state import FleetState
from reports.audit.peers import groups, splits
from reports.audit.peers.groups import PeerGroup
from reports.audit.progress import Progress, usual_groups
from reports.audit.routine import Routine
from reports.selection.source_status import SourceStatus


@dataclass(frozen=True)
class Judgement:
    """All that an audit of the whole fleet has found. It is plain data, so the archive can keep it."""

    #: The hosts that have been tried or are in the inventory, and are not retired.
    hosts: set[str]
    never_read: set[str]
    #: The hosts that have too few peers to be compared.
    without_peers: set[str]
    #: The time of the fleet's newest observation.
    newest: datetime | None
    #: All that the rules have found, with consequences, and with what is excused or waived.
    findings: list[Finding]
    #: The findings about switches and cables, and notes on what the walks have left unknown.
    fabric: list[Finding]
    fabric_notes: list[str]
    unchecked: list[Unchecked]
    splits: list[Split]
    #: The declared rollouts, and then those that nobody declared.
    rollouts: list[Progress]
    routine: Routine
    failures: list[SourceStatus]
    #: Notes on waivers that have expired or match nothing.
    waiver_notes: list[str]
    #: What could not be read of the advisories: as a list, and in sentences for a person.
    feed_problems: list[str]
    feed_complaints: list[str]

    @property
    def all_findings(self) -> list[Finding]:
        return [*self.findings, *self.fabric]


def audit(state: FleetState, by: Sequence[str] = ()) -> Judgement:
    """Run all checks on every host and every InfiniBand fabric, and return all that they find.

    `by` has the labels or groups that hosts must share to be compared. It replaces the inventory's `peers:`.
    """
    hosts = {*state.tried, *state.fleet.hosts} - state.retired
    peer_groups = groups.of_hosts(state.hosts.values(), state.fleet, by) if by else state.once(usual_groups)

    faults = rules.check(state.hosts.values())
    peer_findings, splits_by_group = _compare_with_peers(state, peer_groups, faults)
    findings = [*chain(*faults.values()), *expectations.check(state), *peer_findings]
    findings = [*_with_planned(findings, state), *plans.check(state)]
    routine_changes = routine.recognise(state, peer_groups)
    findings = _with_excuses(folding.with_missing_places(findings), state, faults, routine_changes)
    findings = [with_host_status(finding, state) for finding in findings if finding.host in hosts]
    folded = folding.fold(findings)

    all_splits = splits.fold(splits_by_group, filter(_can_explain_a_split, findings))
    recognised = unplanned.recognise(state, peer_groups, [*all_splits, *_differences(findings, folded)])
    undeclared = [progress.of_plan(state, rollout.plan, is_declared=False) for rollout in recognised]

    fabric_findings: list[Finding] = []
    fabric_notes: list[str] = []
    for walked_fabric in state.fabrics:
        fabric_findings += fabric.check(walked_fabric, state.hosts)
        fabric_notes += fabric.notes(walked_fabric, state.hosts)

    failed_sources = list(failures.of_fleet(state))
    unchecked_rules = unchecked.of_fleet(state, hosts, faults, failed_sources)
    return Judgement(
        hosts=hosts,
        never_read=hosts - state.read_hosts,
        without_peers=_hosts_without_peers(state, peer_groups),
        newest=state.newest,
        findings=findings,
        fabric=fabric_findings,
        fabric_notes=fabric_notes,
        unchecked=unchecked_rules,
        splits=[unplanned.dated(split, recognised) for split in all_splits],
        rollouts=[*state.once(plans.of_fleet), *undeclared],
        routine=routine_changes,
        failures=failed_sources,
        waiver_notes=list(waivers.notes(state, [*folded, *fabric_findings], unchecked_rules)),
        feed_problems=state.advisories.feed.problems,
        feed_complaints=state.advisories.feed.complaints(),
    )


def _compare_with_peers(
    state: FleetState, peer_groups: Sequence[PeerGroup], faults: Mapping[str, Sequence[Finding]]
) -> tuple[list[Finding], list[list[Split]]]:
    """Compare the hosts within each group of peers. Return all findings, and each group's splits.

    A split is a field on which the hosts are divided too evenly to say which value is wrong. `faults` has, by
    host, the findings of the rules that look at one host alone.
    """
    findings, splits_by_group = [], []
    for group in peer_groups:
        group_findings, group_splits = peers.compare(group, faults, partial(plans.cohort, state))
        findings += group_findings
        splits_by_group.append(group_splits)
    return findings, splits_by_group


def _can_explain_a_split(finding: Finding) -> bool:
    """Return whether a finding is a real fault, and so can explain why peers are split.

    A step of a rollout is no fault. Neither is a value that is better than that of the peers.
    """
    return finding.excuse is not Excuse.PLANNED and finding.rule is not folding.AHEAD


def _with_planned(findings: Iterable[Finding], state: FleetState) -> list[Finding]:
    """Return the findings, with those that are only a step of a declared rollout marked as planned."""
    return [
        replace(finding, excuse=Excuse.PLANNED) if plans.is_planned(finding, state) else finding
        for finding in findings
    ]


def _with_excuses(
    findings: Iterable[Finding],
    state: FleetState,
    faults: Mapping[str, Sequence[Finding]],
    routine_changes: Routine,
) -> list[Finding]:
    """Return the findings, with an `excuse` set on each one that should not be reported.

    A finding is excused if the inventory's `expect:` allows that state, or if a routine change, such as a
    kernel upgrade, is its only cause.
    """
    allowances = expectations.Allowances(state, faults)
    marked = []
    for finding in findings:
        excuse = finding.excuse
        if not excuse and allowances.allow(finding):
            excuse = Excuse.ALLOWED
        elif not excuse and routine_changes.excuses(finding):
            excuse = Excuse.ROUTINE
        marked.append(replace(finding, excuse=excuse) if excuse else finding)
    return marked


def with_host_status(finding: Finding, state: FleetState) -> Finding:
    """Return the finding with details that help an operator to act on it.

    These are: whether the host has stopped answering, the host's state in its scheduler (such as Slurm), and,
    for a network port, the switch that the port is cabled to.
    """
    host = state.hosts.get(finding.host)
    if host is None or not host.facts:
        return finding
    finding = fabric.with_switch_port(finding, host)
    if host.is_last_known and finding.rule is not rules.NOT_SEEN:
        finding = replace(finding, last_known=True)
    listed = state.track_attempts[track_of(Scheduler.subject)].get(host.name)
    if not listed:
        return finding
    as_of = listed.at if state.tried[host.name].at - listed.at > timedelta(days=1) else None
    return replace(finding, scheduler=scheduler_of(host.known.facts), scheduler_as_of=as_of)


def _differences(findings: Iterable[Finding], folded: Iterable[Finding]) -> list[Finding]:
    """Return the findings that may be the first or the last hosts of a rollout."""
    in_waves = [finding for finding in findings if finding.excuse is Excuse.ROUTINE]
    return [finding for finding in (*folded, *in_waves) if finding.rule.finds_differences]


def _hosts_without_peers(state: FleetState, peer_groups: Sequence[PeerGroup]) -> set[str]:
    """Return the hosts that have been read, and are in no group large enough to compare."""
    names = {name for name, host in state.hosts.items() if host.facts}
    for group in peer_groups:
        if len(group.hosts) >= groups.MIN_PEERS:
            names.difference_update(host.name for host in group.hosts)
    return names
