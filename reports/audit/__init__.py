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
    survey: FleetState
    hosts: set[str]
    findings: list[Finding]
    waived: list[Finding]
    rollouts: list[Rollout]
    #: What limits this audit, and waivers that are of no more use.
    notes: list[str]


def audit(
    connection: Connection,
    hosts: Sequence[str] | None = None,
    at: str | None = None,
    by: Sequence[str] = (),
    fleet: Fleet | None = None,
) -> Audit:
    """Peers come from the whole fleet, whichever `hosts` are asked about. `fleet` replaces the stored."""
    found = fleet_state.load(connection, at, fleet)
    everyone = {*found.tried, *found.fleet.hosts} - found.retired
    if named := found.retired.intersection(hosts or ()):
        raise InputError(
            f"{hostsets.fold(named)} is retired; use --at a time before that, or `inv hosts --restore`"
        )
    chosen = (
        set(hostsets.select(hosts, everyone | found.retired, found.fleet.groups)) & everyone
        if hosts
        else everyone
    )
    groups = peers.groups(found.members, found.fleet, by)
    raw = list(_health(connection, found))
    faulty = {(each.host, each.field, place) for each in raw for place in each.components}
    compared = [each for group in groups for each in outliers.compare(group, faulty)]
    raw += [*expectations.check(found), *(each for each in compared if isinstance(each, Finding))]

    # Where the inventory says what is right, being rare is no fault. It still explains what follows from it.
    declared = {(host, each.field): each.allowed for each in found.fleet.expectations for host in each.hosts}
    now = min(found.until or datetime.now(UTC), datetime.now(UTC))
    findings: list[Finding] = []
    waived: list[Finding] = []
    folded = [each for each in folding.fold(raw) if not _is_allowed(each, declared)]
    for finding in sorted((each for each in folded if each.host in chosen), key=_order):
        is_waived = any(waivers.covers(waiver, finding, now) for waiver in found.fleet.waivers)
        (waived if is_waived else findings).append(finding)
    rollouts = [
        rollout
        for rollout in folding.fold_rollouts((each for each in compared if isinstance(each, Rollout)), raw)
        if any(
            host in chosen and not found.fleet.waiver(host, rollout.field, now)
            for side in rollout.hosts.values()
            for host in side
        )
    ]
    with_peers = {member.name for group in groups if len(group) >= peers.LEAST_PEERS for member in group}
    notes = [*_limits(found, chosen, with_peers, now), *waivers.remarks(connection, found, folded, now)]
    return Audit(found, chosen, findings, waived, rollouts, notes)


def _health(connection: Connection, found: FleetState) -> Iterator[Finding]:
    popularity = cache(lambda: health.count_values(found.members))
    for member in found.members:
        for check in (*health.CHECKS, gpu_links.missing_links):
            yield from check(member)
        yield from health.mixed_firmware(member, popularity)
        yield from health.unequal_partitions(member, popularity)
    yield from losses.lost_devices(connection, found)
    yield from history.errors_rose(connection, found)
    yield from history.not_in_hsa(connection, found)
    yield from history.duplicate_serials(found)
    yield from history.not_seen(connection, found)


def _is_allowed(finding: Finding, declared: dict[tuple[str, str], list[str]]) -> bool:
    counts = declared.get((finding.host, f"host.{finding.field}_count"))
    if finding.rule is rules.MISSING_DEVICE:  # ">=1" does not say that 7 of 8 will do.
        return str(finding.value) in (counts or ())
    return finding.rule is rules.OUTLIER and bool(counts or (finding.host, finding.field) in declared)


def _order(finding: Finding) -> tuple[object, ...]:
    field = fields.lookup(finding.field)
    rank = field.fact.rank if field else Rank.DEVICE
    place = hostsets.natural_order(finding.host), finding.components
    return rules.ALL.index(finding.rule), rank, finding.field, *place


def _limits(found: FleetState, chosen: set[str], with_peers: set[str], now: datetime) -> Iterator[str]:
    if found.newest and now - found.newest >= MAX_SILENCE:
        yield f"the newest observation is from {when.local(found.newest)}"
    if alone := {member.name for member in found.members} & chosen - with_peers:
        yield f"too few peers to compare with: {hostsets.fold(alone)}"
    if unread := chosen - found.known.keys():
        yield f"never read: {hostsets.fold(unread)}"
