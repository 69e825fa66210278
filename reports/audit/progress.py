"""How far a rollout has come on each of its hosts."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cache
from itertools import groupby
from typing import NamedTuple

from collector.inventory.model import Plan
from collector.schema import ABSENT, Device, Value, fields
from collector.schema.fields import Field
from db.queries import changes
from db.queries.changes import HostChange
from reports.audit.fleet_state import FleetState
from reports.audit.host import HostView
from reports.audit.peers import groups
from reports.audit.peers.groups import PeerGroup
from reports.audit.peers.majority import judge
from reports.selection.spans import EVER, OPEN
from reports.selection.timeline import Test


class State(StrEnum):
    DONE = "done"
    REBOOT_PENDING = "reboot_pending"
    BEHIND = "behind"
    ROLLED_BACK = "rolled_back"
    UNKNOWN = "unknown"


class Upgraded(NamedTuple):
    """A span of time in which a host had all the new values."""

    #: When the host was last seen without the new values, or None if it had them from the rollout's start.
    after: datetime | None
    start: datetime
    end: datetime


@dataclass
class HostProgress:
    state: State = State.UNKNOWN
    #: Its state by its last known values, even if it is down.
    state_by_values: State = State.UNKNOWN
    upgraded: list[Upgraded] = field(default_factory=list)
    #: By field, the values that the rollout is to replace on hosts like this one.
    old: dict[str, set[Value]] = field(default_factory=dict)


@dataclass(frozen=True)
class Progress:
    """A rollout's plan, and the state of each of its hosts."""

    plan: Plan
    #: A host that has none of the devices in question is left out.
    hosts: dict[str, HostProgress]
    is_declared: bool = True

    def meets(self, name: str, value: Value) -> bool:
        """Return whether a value of a field is one that the rollout asks for."""
        return _meets(name, tuple(self.plan.targets[name]), value)

    def with_state(self, state: State) -> set[str]:
        return {host for host, progress in self.hosts.items() if progress.state is state}

    @property
    def is_finished(self) -> bool:
        return all(progress.state is State.DONE for progress in self.hosts.values())


@cache
def _meets(name: str, alternatives: tuple[str, ...], value: Value) -> bool:
    return Test(fields.find(name), alternatives).passes(value)


def of_plan(state: FleetState, plan: Plan, is_declared: bool = True) -> Progress:
    """Return how far each host of a rollout has come."""
    targets = list(map(fields.find, plan.targets))
    unread_names, members = _hosts_of(plan, targets, state)
    names = [*unread_names, *(member.name for member in members)]
    progress = Progress(plan, {name: HostProgress() for name in names}, is_declared)

    steps = defaultdict(list)
    for name in plan.targets:
        for step in changes.steps(state.connection, name, (plan.starts_at(), state.until)):
            steps[step.host].append(step)
    for target in targets:
        _find_old_values(progress, target, members, steps, state.once(_group_numbers))

    for member in members:
        host = progress.hosts[member.name]
        host.upgraded = _upgraded(progress, member, steps[member.name])
        host.state_by_values = _state_of(progress, member)
        is_certain = host.state_by_values in (State.DONE, State.ROLLED_BACK) or not member.is_last_known
        host.state = host.state_by_values if is_certain else State.UNKNOWN
    return progress


def _hosts_of(plan: Plan, targets: Sequence[Field], state: FleetState) -> tuple[list[str], list[HostView]]:
    """Return the names of a rollout's hosts that were never read, and then the hosts to be judged.

    A host is judged if it has a record for each field that the rollout sets.
    """
    unread_names, members = [], []
    for name in plan.hosts:
        if name in state.retired:
            continue
        if name not in state.hosts or not state.hosts[name].facts:
            unread_names.append(name)
        if name in state.known and all(map(state.hosts[name].values, targets)):
            members.append(state.hosts[name])
    return unread_names, members


def _old_value(step: HostChange) -> Value:
    return ABSENT if step.change.old is None else step.change.old


def _has_new_value(progress: Progress, member: HostView, name: str) -> bool:
    """Return whether all of a host's values of a field are what the rollout asks for."""
    return all(progress.meets(name, value) for value in member.values(fields.find(name)))


def usual_groups(state: FleetState) -> list[PeerGroup]:
    """Return the groups of peers that the inventory gives."""
    return groups.of_hosts(state.hosts.values(), state.fleet)


def _group_numbers(state: FleetState) -> dict[str, int]:
    """Return the number of each host's group of peers."""
    peer_groups = state.once(usual_groups)
    return {member.name: number for number, group in enumerate(peer_groups) for member in group.hosts}


def _find_old_values(
    progress: Progress,
    target: Field,
    members: Sequence[HostView],
    steps: dict[str, list[HostChange]],
    group_numbers: dict[str, int],
) -> None:
    """Work out which values of the field `target` count as "old" in a rollout, and store them in `progress`.

    For each host, these are the values that similar hosts had when the rollout began, without outliers.
    `steps` has each host's changes, and `group_numbers` has each host's group of peers.
    """
    similar_hosts = defaultdict(list)
    for member in members:
        similar_hosts[group_numbers.get(member.name), _release_or_boards(member, target)].append(member)
    for group in similar_hosts.values():
        hosts_by_value: dict[Value, set[str]] = defaultdict(set)
        for member in group:
            for value in _values_at_start(progress, target, member, steps[member.name]):
                if value is not None and not progress.meets(target.name, value):
                    hosts_by_value[value].add(member.name)
        old_values: set[Value] = (
            hosts_by_value.keys() - judge(hosts_by_value).odd if hosts_by_value else set()
        )
        for member in group:
            progress.hosts[member.name].old[target.name] = old_values


def _release_or_boards(member: HostView, target: Field) -> Hashable:
    """Return what hosts must share to be expected to have the same value of a field before a rollout.

    For software that is the OS release. For other fields it is the board models of the devices.
    """
    if fields.is_software(target.name):
        return member.system.release()
    return frozenset(record.board() for record in member.all(target.holder) if isinstance(record, Device))


def _values_at_start(
    progress: Progress, target: Field, member: HostView, host_steps: Sequence[HostChange]
) -> set[Value]:
    """Return a host's values of one field from before the rollout reached it."""
    steps = [step for step in host_steps if step.change.field == target.name]
    if not progress.plan.start:
        # Without a start, the steps include earlier upgrades too. Only the last one belongs to this rollout.
        if not _has_new_value(progress, member, target.name):
            return member.values(target)
        steps = [step for step in reversed(steps) if not progress.meets(target.name, _old_value(step))]
    if not steps:
        return member.values(target)
    return {_old_value(step) for step in steps if step.first_seen == steps[0].first_seen}


def _upgraded(progress: Progress, member: HostView, steps: Sequence[HostChange]) -> list[Upgraded]:
    """Return the periods in which a host had all the new values, the earliest first.

    It starts from the host's present values, and undoes one observation's changes at a time.
    """
    is_met = {name: _has_new_value(progress, member, name) for name in progress.plan.targets}
    periods = []
    end = OPEN
    for at, group in groupby(sorted(steps, key=_time_of, reverse=True), key=_time_of):
        steps_at_once = list(group)
        was_upgraded_after = all(is_met.values())
        is_met |= _were_met_before(progress, steps_at_once)
        if not was_upgraded_after:
            end = at
        elif not all(is_met.values()):
            periods.append(Upgraded(steps_at_once[0].last_seen_old, at, end))
    if all(is_met.values()):
        periods.append(Upgraded(None, EVER, end))  # It had the new values from the start.
    periods.reverse()
    return periods


def _time_of(step: HostChange) -> datetime:
    return step.first_seen or EVER


def _were_met_before(progress: Progress, steps: Sequence[HostChange]) -> dict[str, bool]:
    """Return, for each field in these changes, whether all its old values were what the rollout asks for."""
    were_met: dict[str, bool] = {}
    for step in steps:
        name = step.change.field
        were_met[name] = were_met.get(name, True) and progress.meets(name, _old_value(step))
    return were_met


def _state_of(progress: Progress, member: HostView) -> State:
    """Return a host's state in a rollout, going by its last known values."""
    wrong_values = {}
    is_unknown = False
    for target in map(fields.find, progress.plan.targets):
        values = member.values(target)
        is_unknown |= None in values
        unmet = {value for value in values - {None} if not progress.meets(target.name, value)}
        if unmet:
            wrong_values[target.name] = unmet
    if not wrong_values:
        return State.UNKNOWN if is_unknown else State.DONE
    if all(_is_staged(progress, member, name) for name in wrong_values):
        return State.REBOOT_PENDING
    host = progress.hosts[member.name]
    has_old_value = any(values & host.old[name] for name, values in wrong_values.items())
    return State.ROLLED_BACK if host.upgraded and has_old_value else State.BEHIND


def _is_staged(progress: Progress, member: HostView, name: str) -> bool:
    """Return whether a field's new value is installed on a host, and takes effect at the next reboot."""
    for staging_field in fields.find(name).fact.staged_in:
        values = member.values(fields.find(staging_field)) - {None}
        if values and all(progress.meets(name, value) for value in values):
            return True
    return False
