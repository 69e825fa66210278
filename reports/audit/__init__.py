"""Find the odd node: outliers among peers, broken expectations, and unhealthy hardware."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from collector import hostsets
from collector.errors import InputError
from collector.inventory.model import Fleet
from collector.schema import Rank, fields
from db.queries import Connection
from reports.audit import expectations, fleet_state, folding, outliers, peers, rules, waivers
from reports.audit.findings import Finding, Rollout
from reports.audit.fleet_state import MAX_SILENCE, FleetState
from reports.audit.rules import gpu_links, health, history, losses
from reports.selection import when


@dataclass(frozen=True)
class Audit:
    state: FleetState
    hosts: set[str]
    findings: list[Finding]
    waived: list[Finding]
    rollouts: list[Rollout]
    #: Notes on what the audit could not check, and on waivers that have expired or match nothing.
    notes: list[str]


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
        chosen = everyone.intersection(hostsets.select(hosts, everyone | state.retired, state.fleet.groups))
    groups = peers.groups(state.members, state.fleet, by)
    raw = list(_health(connection, state))
    faulty = {(each.host, each.field, place) for each in raw for place in each.components}
    compared = [each for group in groups for each in outliers.compare(group, faulty)]
    raw += [*expectations.check(state), *(each for each in compared if isinstance(each, Finding))]

    # An outlier in a field that has an expectation is dropped, but only after it has hidden its consequences.
    declared = {(host, each.field): each.allowed for each in state.fleet.expectations for host in each.hosts}
    now = min(state.until or datetime.now(UTC), datetime.now(UTC))
    findings: list[Finding] = []
    waived: list[Finding] = []
    folded = [each for each in folding.fold(raw) if not _is_allowed(each, declared)]
    for finding in sorted((each for each in folded if each.host in chosen), key=_order):
        is_waived = any(waivers.covers(waiver, finding, now) for waiver in state.fleet.waivers)
        (waived if is_waived else findings).append(finding)
    rollouts = [
        rollout
        for rollout in folding.fold_rollouts((each for each in compared if isinstance(each, Rollout)), raw)
        if any(
            host in chosen and not state.fleet.waiver(host, rollout.field, now)
            for side in rollout.hosts.values()
            for host in side
        )
    ]
    with_peers = {member.name for group in groups if len(group) >= peers.MIN_PEERS for member in group}
    notes = [*_limits(state, chosen, with_peers, now), *waivers.remarks(connection, state, folded, now)]
    return Audit(state, chosen, findings, waived, rollouts, notes)


def _health(connection: Connection, state: FleetState) -> Iterator[Finding]:
    popularity = cache(lambda: health.count_values(state.members))
    for member in state.members:
        for check in (*health.CHECKS, gpu_links.missing_links):
            yield from check(member)
        yield from health.mixed_firmware(member, popularity)
        yield from health.unequal_partitions(member, popularity)
    yield from losses.lost_devices(connection, state)
    yield from history.errors_rose(connection, state)
    yield from history.not_in_hsa(connection, state)
    yield from history.duplicate_serials(state)
    yield from history.not_seen(connection, state)


def _is_allowed(finding: Finding, declared: dict[tuple[str, str], list[str]]) -> bool:
    counts = declared.get((finding.host, f"host.{finding.field}_count"))
    # Only an exact count excuses a missing device: ">=1" does not say that 7 of 8 will do.
    if finding.rule is rules.MISSING_DEVICE:
        return str(finding.value) in (counts or ())
    return finding.rule is rules.OUTLIER and bool(counts or (finding.host, finding.field) in declared)


def _order(finding: Finding) -> tuple[object, ...]:
    field = fields.lookup(finding.field)
    rank = field.fact.rank if field else Rank.DEVICE
    place = hostsets.natural_order(finding.host), finding.components
    return rules.ALL.index(finding.rule), rank, finding.field, *place


def _limits(state: FleetState, chosen: set[str], with_peers: set[str], now: datetime) -> Iterator[str]:
    if state.newest and now - state.newest >= MAX_SILENCE:
        yield f"the newest observation is from {when.local(state.newest)}"
    if alone := {member.name for member in state.members} & chosen - with_peers:
        yield f"too few peers to compare with: {hostsets.fold(alone)}"
    if unread := chosen - state.known.keys():
        yield f"never read: {hostsets.fold(unread)}"
