"""Find the sick hosts: by their parts, by themselves, by their past, and only then by their peers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain

from collector import hostsets
from collector.errors import InputError
from collector.inventory.model import Fleet
from collector.schema import Rank, Scheduler, fields, scheduler_of
from collector.sources import track_of
from db.queries import Connection, former_names
from db.queries.observations import StoredObservation
from reports import phrases
from reports.audit import (
    expectations,
    fleet_state,
    folding,
    peers,
    plans,
    rules,
    unchecked,
    unplanned,
    waivers,
)
from reports.audit.findings import CRITICAL, Finding, Split, Unchecked
from reports.audit.fleet_state import MAX_SILENCE, FleetState
from reports.audit.peers import groups, splits
from reports.audit.peers.groups import PeerGroup
from reports.selection import when


@dataclass(frozen=True)
class Audit:
    state: FleetState
    hosts: set[str]
    findings: list[Finding]
    waived: list[Finding]
    unchecked: list[Unchecked]
    rollouts: list[Split]
    #: The hosts that have too few peers to be compared.
    without_peers: set[str]
    #: Notes on what limits the audit, and on waivers that have expired or match nothing.
    notes: list[str]
    #: All that is wrong in the fleet, with what other findings explain or expectations allow.
    unfolded: list[Finding]
    recognised: list[unplanned.Recognised]

    def failing(self, tries: Mapping[str, StoredObservation]) -> dict[str, StoredObservation]:
        """Of the last tries at hosts, or at their BMCs, those that failed and are not waived."""
        return {
            host: last
            for host, last in tries.items()
            if last.outage and host in self.hosts and not self.state.fleet.waiver(host, None, self.state.now)
        }

    def only_critical(self) -> "Audit":
        # A host that was never read may have any fault.
        names = {rule.name for rule in rules.ALL if rule.severity is CRITICAL}
        return replace(
            self,
            findings=[finding for finding in self.findings if finding.rule.severity is CRITICAL],
            waived=[finding for finding in self.waived if finding.rule.severity is CRITICAL],
            unchecked=[
                gap for gap in self.unchecked if gap.rule in names or gap.reason == unchecked.NEVER_READ
            ],
            rollouts=[],
        )


def audit(
    connection: Connection,
    hosts: Sequence[str] | None = None,
    at: str | None = None,
    by: Sequence[str] = (),
    fleet: Fleet | None = None,
) -> Audit:
    """Audit `hosts` against peers from the whole fleet. `fleet` overrides the stored inventory."""
    state = fleet_state.load(connection, at, fleet)
    everyone = {*state.tried, *state.fleet.hosts} - state.retired
    chosen = _choose_hosts(state, everyone, hosts)
    peer_groups = groups.of_hosts(state.hosts.values(), state.fleet, by)

    faults = rules.check(state.hosts.values())
    raw_findings = [*chain(*faults.values()), *expectations.check(state)]
    splits_by_group = []
    for group in peer_groups:
        group_findings, group_splits = peers.compare(group, faults, partial(plans.cohort, state))
        raw_findings += group_findings
        splits_by_group.append(group_splits)
    raw_findings = [*plans.without_intended(raw_findings, state), *plans.check(state)]
    unfolded = [finding for finding in raw_findings if finding.rule is not folding.AHEAD]
    # A finding that an expectation allows is dropped, but only after it has hidden its consequences.
    folded = expectations.without_allowed(folding.fold(raw_findings), faults, state)
    findings, waived = _sort_out([finding for finding in folded if finding.host in chosen], state)

    all_splits = splits.fold(splits_by_group, unfolded)
    differences = [finding for finding in folded if finding.rule.finds_differences]
    recognised = unplanned.recognise(state, peer_groups, [*all_splits, *differences])
    rollouts = [
        unplanned.dated(split, recognised) for split in all_splits if _is_of_interest(split, chosen, state)
    ]

    gaps = unchecked.of_fleet(state, everyone, faults)
    open_gaps = [gap for gap in gaps if gap.host in chosen and not _is_waived_gap(gap, state)]
    without_peers = _hosts_without_peers(state, peer_groups) & chosen
    notes = [
        *_limits(state, chosen, without_peers),
        *waivers.remarks(connection, state, folded, gaps, state.now),
    ]
    return Audit(
        state, chosen, findings, waived, open_gaps, rollouts, without_peers, notes, unfolded, recognised
    )


def own_faults(state: FleetState, hosts: Sequence[str], at: datetime) -> set[tuple[str, str]]:
    """Return the hosts and fields in which something was wrong at a time, judged without peers."""
    then = fleet_state.load(state.connection, when.iso(at), replace(state.fleet, feeds=[]), hosts)
    faults = rules.check(then.hosts.values())
    return {(finding.host, finding.field) for finding in chain(*faults.values())}


def _choose_hosts(state: FleetState, everyone: set[str], patterns: Sequence[str] | None) -> set[str]:
    if not patterns:
        return everyone
    if retired := state.retired.intersection(patterns):
        raise InputError(
            f"{hostsets.fold(retired)} is retired; use --at a time before that, or `inv hosts --restore`"
        )
    renamed = former_names.present(state.connection)
    return everyone.intersection(
        hostsets.select(patterns, everyone | state.retired, state.fleet.groups, renamed)
    )


def _is_of_interest(split: Split, chosen: set[str], state: FleetState) -> bool:
    """Return whether a split has a chosen host whose value is not waived."""
    for value, side in split.hosts.items():
        if any(not state.fleet.waiver(host, split.field, state.now, value) for host in side & chosen):
            return True
    return False


def _is_waived_gap(gap: Unchecked, state: FleetState) -> bool:
    return any(waivers.covers_gap(waiver, gap, state.now) for waiver in state.fleet.waivers)


def _hosts_without_peers(state: FleetState, peer_groups: Sequence[PeerGroup]) -> set[str]:
    names = {name for name, host in state.hosts.items() if host.facts}
    for group in peer_groups:
        if len(group.hosts) >= groups.MIN_PEERS:
            names.difference_update(host.name for host in group.hosts)
    return names


def _sort_out(findings: Sequence[Finding], state: FleetState) -> tuple[list[Finding], list[Finding]]:
    """Return the findings that stand and those that are waived, in the order of a report."""
    last_known = {name for name, host in state.hosts.items() if host.facts and host.is_last_known}
    standing: list[Finding] = []
    waived: list[Finding] = []
    for each in sorted(findings, key=_order):
        is_waived = any(waivers.covers(waiver, each, state.now) for waiver in state.fleet.waivers)
        is_old = each.host in last_known and each.rule is not rules.NOT_SEEN
        (waived if is_waived else standing).append(_with_scheduler(replace(each, last_known=is_old), state))
    # Findings are merged last, so that an allowed or waived one never takes another with it.
    return sorted(folding.merge(standing), key=_order), sorted(folding.merge(waived), key=_order)


def _with_scheduler(finding: Finding, state: FleetState) -> Finding:
    host, listed = finding.host, state.apart[track_of(Scheduler.subject)].get(finding.host)
    if not listed or host not in state.known:
        return finding
    as_of = listed.at if state.tried[host].at - listed.at > timedelta(days=1) else None
    return replace(finding, scheduler=scheduler_of(state.known[host].facts), scheduler_as_of=as_of)


def _order(finding: Finding) -> tuple[object, ...]:
    field = fields.lookup(finding.field)
    rank = field.fact.rank if field else Rank.DEVICE
    place = hostsets.natural_order(finding.host), finding.components
    return rules.ALL.index(finding.rule), rank, finding.field, *place


def _limits(state: FleetState, chosen: set[str], without_peers: set[str]) -> Iterator[str]:
    """Yield a note on each thing that limits the audit."""
    if state.newest and state.now - state.newest >= MAX_SILENCE:
        yield f"the newest observation is from {when.local(state.newest)}"
    if without_peers:
        yield f"too few peers to compare with: {phrases.hosts(without_peers)}"
    if never_read := chosen - state.read_hosts:
        yield f"never read: {phrases.hosts(never_read)}"
    for problem in state.advisories.feed.problems:
        yield f"not read: {problem}"
