"""Recognise the rollouts that nobody declared, from the hosts that have moved to a new version."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from collector.inventory.model import Plan
from collector.schema import Rank, Value, fields, version_order
from collector.schema.fields import Field
from db.queries import changes
from db.queries.changes import HostChange
from reports.audit import plans, symptoms
from reports.audit.findings import Finding, Split
from reports.audit.fleet_state import FleetState
from reports.audit.peers.groups import PeerGroup
from reports.selection import when

#: One host that has changed is only an outlier.
LEAST_MOVED = 2
#: The number of hosts that went from an old value to a new one.
Moves = Counter[tuple[Value, Value]]


class Recognised(NamedTuple):
    """A rollout that nobody declared. Its stragglers are the hosts that still have an old value."""

    plan: Plan
    stragglers: frozenset[str]
    #: When each host first got the new value.
    moved_at: Mapping[str, datetime]


def recognise(
    state: FleetState, groups: Sequence[PeerGroup], differences: Iterable[Finding | Split]
) -> list[Recognised]:
    """Return the undeclared rollouts of the drivers and firmware in which peers differ.

    A rollout lasts for as long as a peer still has a version that others have left.
    """
    rollouts: dict[object, Recognised] = {}
    for name in sorted({difference.field for difference in differences}):
        field = fields.lookup(name)
        if field is None or field.fact.rank is not Rank.FIRMWARE:
            continue
        values_by_group = _values_outside_plans(state, groups, field)
        steps = _steps_to_present_values(state, field, values_by_group)
        for rollout in _of_field(field.name, values_by_group, steps):
            # Fields that change on the same hosts from the same day are one rollout.
            key = rollout.plan.start, rollout.stragglers, *rollout.plan.hosts
            rollouts.setdefault(key, rollout).plan.targets.update(rollout.plan.targets)
    return list(rollouts.values())


def _values_outside_plans(
    state: FleetState, groups: Sequence[PeerGroup], field: Field
) -> list[dict[str, set[Value]]]:
    """Return, for each group, the known values of a field by host.

    Hosts on which a declared rollout changes that field are left out.
    """
    planned_hosts = set()
    for host, targets in state.once(plans.governing).items():
        if any(symptoms.comes_with(field.name, (), target) for target in targets):
            planned_hosts.add(host)
    return [
        {host.name: host.values(field) - {None} for host in group.hosts if host.name not in planned_hosts}
        for group in groups
    ]


def _steps_to_present_values(
    state: FleetState, field: Field, values_by_group: Sequence[dict[str, set[Value]]]
) -> dict[str, list[HostChange]]:
    """Return, by host, the past changes of a field to a value that some host still has.

    Changes that were only the side effect of another change are left out.
    """
    present_values: set[str] = set()
    for values_by_host in values_by_group:
        for values in values_by_host.values():
            present_values.update(value for value in values if isinstance(value, str))
    steps = defaultdict(list)
    for step in changes.steps(state.connection, field.name, (None, state.until), to=present_values):
        if step.change.cause is None:
            steps[step.host].append(step)
    return steps


def _of_field(
    name: str, groups: Sequence[dict[str, set[Value]]], steps: dict[str, list[HostChange]]
) -> Iterator[Recognised]:
    """Yield a rollout for each new value of the field `name` that several hosts have, while others lag.

    `groups` has, for each group of similar hosts, each host's present values. `steps` has each host's past
    changes of the field.
    """
    done: dict[Value, set[str]] = defaultdict(set)
    behind: dict[Value, set[str]] = defaultdict(set)
    moved_at: dict[Value, dict[str, datetime]] = defaultdict(dict)
    for values in groups:
        moved = _last_moves(values, steps)
        for new in {new for _, new in moved}:
            left = _values_left_for(new, moved)
            if sum(moved[old, new] for old in left) >= LEAST_MOVED:
                done[new] |= {host for host, host_values in values.items() if host_values == {new}}
                behind[new] |= {host for host, host_values in values.items() if host_values & left}
                moved_at[new] |= _first_moves(new, values, steps)
    for new, stragglers in sorted(behind.items(), key=str):
        if stragglers:
            start = when.local_day(min(moved_at[new].values()))
            plan = Plan(f"{name}={new}", sorted(done[new] | stragglers), {name: [str(new)]}, start)
            yield Recognised(plan, frozenset(stragglers), moved_at[new])


def _last_moves(values: Mapping[str, set[Value]], steps: Mapping[str, Sequence[HostChange]]) -> Moves:
    """Count the hosts by the (old, new) values of their last change, if they still have the new value."""
    last_changes = {host: steps[host][-1].change for host in values if steps[host]}
    return Counter(
        (change.old, change.new) for host, change in last_changes.items() if change.new in values[host]
    )


def _values_left_for(new: Value, moved: Moves) -> set[Value]:
    """Return the old values from which hosts are upgrading to the value `new`.

    `moved` counts the hosts by the (old, new) values of their last change.
    """
    # If a few hosts have gone back, that is no rollout of the old version.
    left = {old for old, to in moved if to == new and moved[old, new] > moved[new, old]}
    # A host with a later version is not behind, even if others have come down from that.
    return {old for old in left if not version_order.is_newer(str(old), str(new))}


def _first_moves(
    value: Value, hosts: Iterable[str], steps: Mapping[str, Sequence[HostChange]]
) -> dict[str, datetime]:
    """Return when each of these hosts first changed to a value, if it ever did."""
    times: dict[str, datetime] = {}
    for host in hosts:
        for step in steps[host]:
            if step.change.new == value and step.first_seen:
                times.setdefault(host, step.first_seen)
    return times


def dated(split: Split, rollouts: Sequence[Recognised]) -> Split:
    """Add to a split the start day of the rollout that caused it, and the hosts that are still behind.

    A split is a field on which similar hosts are divided. Only the split's hosts count, and the newest
    rollout is used. If no rollout caused the split, it is returned unchanged.
    """
    hosts = split.all_hosts()
    candidates = []
    for rollout in rollouts:
        if split.hosts.keys().isdisjoint(rollout.plan.targets.get(split.field, ())):
            continue
        move_times = [at for host, at in rollout.moved_at.items() if host in hosts]
        stragglers = rollout.stragglers & hosts
        if move_times and stragglers:
            candidates.append((min(move_times), stragglers))
    if not candidates:
        return split
    start, stragglers = max(candidates, key=lambda candidate: candidate[0])
    return replace(split, start=when.local_day(start), stragglers=stragglers)
