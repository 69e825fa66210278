"""Find the sick hosts: by their parts, by themselves, by their past, and only then by their peers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import chain, product

from collector import hostsets
from collector.errors import InputError
from collector.inventory.model import Fleet
from collector.schema import Rank, Scheduler, fields, scheduler_of
from collector.sources import track_of
from db.queries import Connection, former_names
from db.queries.observations import StoredObservation
from reports.audit import (
    expectations,
    fleet_state,
    folding,
    lookalikes,
    outliers,
    peers,
    plans,
    rules,
    unchecked,
    unplanned,
    waivers,
)
from reports.audit.findings import CRITICAL, Finding, Split, Unchecked
from reports.audit.fleet_state import MAX_SILENCE, FleetState
from reports.selection import when


@dataclass(frozen=True)
class Audit:
    state: FleetState
    hosts: set[str]
    findings: list[Finding]
    waived: list[Finding]
    unchecked: list[Unchecked]
    rollouts: list[Split]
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
            findings=[each for each in self.findings if each.rule.name in names],
            waived=[each for each in self.waived if each.rule.name in names],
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
    if named := state.retired.intersection(hosts or ()):
        raise InputError(
            f"{hostsets.fold(named)} is retired; use --at a time before that, or `inv hosts --restore`"
        )
    chosen = everyone
    if hosts:
        known, renamed = everyone | state.retired, former_names.present(connection)
        chosen = everyone.intersection(hostsets.select(hosts, known, state.fleet.groups, renamed))
    now = state.now
    groups = peers.groups(state.members, state.fleet, by)
    faults = _faults(state)
    compared = [each for group in groups for each in outliers.compare(group, faults)]
    raw = [
        *chain(*faults.values()),
        *expectations.check(state),
        *(e for e in compared if isinstance(e, Finding)),
    ]
    raw = [*plans.without_intended(raw, state), *plans.check(state)]
    # A finding that an expectation allows is dropped, but only after it has hidden its consequences.
    folded = expectations.without_allowed(folding.fold(raw), faults, state)
    gaps = unchecked.of_fleet(state, everyone, faults)

    findings, waived = _sort_out([each for each in folded if each.host in chosen], state, now)
    open_gaps = [
        gap
        for gap in gaps
        if gap.host in chosen
        and not any(waivers.covers_gap(waiver, gap, now) for waiver in state.fleet.waivers)
    ]
    unfolded = [each for each in raw if each.rule is not folding.AHEAD]
    splits = folding.fold_splits((each for each in compared if isinstance(each, Split)), unfolded)
    recognised = unplanned.recognise(
        state, groups, [*splits, *(f for f in folded if f.rule.finds_differences)]
    )
    rollouts = [
        unplanned.dated(split, recognised)
        for split in splits
        if any(
            host in chosen and not state.fleet.waiver(host, split.field, now, value)
            for value, side in split.hosts.items()
            for host in side
        )
    ]
    with_peers = {member.name for group in groups if len(group) >= peers.MIN_PEERS for member in group}
    notes = [*_limits(state, chosen, with_peers, now), *waivers.remarks(connection, state, folded, gaps, now)]
    return Audit(state, chosen, findings, waived, open_gaps, rollouts, notes, unfolded, recognised)


def own_faults(state: FleetState, hosts: Sequence[str], at: datetime) -> set[tuple[str, str]]:
    """The hosts and fields in which something was wrong at a time, judged without peers."""
    then = fleet_state.load(state.connection, when.iso(at), replace(state.fleet, feeds=[]), hosts)
    return {(each.host, each.field) for own in _faults(then).values() for each in own}


def _sort_out(
    findings: Sequence[Finding], state: FleetState, now: datetime
) -> tuple[list[Finding], list[Finding]]:
    """Return the findings that stand and those that are waived, in the order of a report."""
    last_known = {member.name for member in state.members if member.facts and member.is_last_known}
    standing: list[Finding] = []
    waived: list[Finding] = []
    for each in sorted(findings, key=_order):
        is_waived = any(waivers.covers(waiver, each, now) for waiver in state.fleet.waivers)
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


def _faults(state: FleetState) -> dict[str, list[Finding]]:
    """What each host's own checks find."""
    found = defaultdict(list)
    for same, rule in product(state.once(lookalikes.of_fleet), rules.ALL):
        # A fault may name a serial, so only the absence of faults carries over to the whole group.
        for member in same if lookalikes.shared(same, rule.check) != [] else ():
            for fault in rule.check(member):
                found[member.name].append(Finding(**vars(fault), host=member.name, rule=rule))
    return dict(found)


def _order(finding: Finding) -> tuple[object, ...]:
    field = fields.lookup(finding.field)
    rank = field.fact.rank if field else Rank.DEVICE
    place = hostsets.natural_order(finding.host), finding.components
    return rules.ALL.index(finding.rule), rank, finding.field, *place


def _limits(state: FleetState, chosen: set[str], with_peers: set[str], now: datetime) -> Iterator[str]:
    if state.newest and now - state.newest >= MAX_SILENCE:
        yield f"the newest observation is from {when.local(state.newest)}"
    if alone := {member.name for member in state.members if member.facts} & chosen - with_peers:
        yield f"too few peers to compare with: {hostsets.fold(alone)}"
    if unread := chosen - state.read_hosts:
        yield f"never read: {hostsets.fold(unread)}"
    yield from (f"not read: {problem}" for problem in state.once(rules.advisories.of_fleet).feed.problems)
