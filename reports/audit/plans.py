"""Planned rollouts in the audit: which differences are intended, and which hosts are off the plan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import combinations

from collector.schema import fields
from reports.audit import progress, rules
from reports.audit.findings import WARNING, Finding
from reports.audit.fleet_state import FleetState
from reports.audit.host import HostView
from reports.audit.progress import Progress, State
from reports.audit.symptoms import comes_with

#: Hosts in these states are compared only with each other, in what comes with the rollout.
_AHEAD = (State.DONE, State.REBOOT_PENDING)


def of_fleet(state: FleetState) -> list[Progress]:
    """Return the progress of each declared rollout, in order of their starts.

    A host counts as done with a rollout once a later one has begun to set the same fields on it.
    """
    plans = sorted(state.fleet.plans, key=lambda plan: plan.start or "")
    rollouts = [progress.of_plan(state, plan) for plan in plans]
    for earlier, later in combinations(rollouts, 2):
        if later.plan.has_started(state.now) and earlier.plan.targets.keys() <= later.plan.targets.keys():
            for host in earlier.hosts.keys() & later.hosts.keys():
                earlier.hosts[host].state = State.DONE
    return rollouts


def governing(state: FleetState) -> dict[str, dict[str, Progress]]:
    """Return the rollout that applies now to each field of each host, by host name and then by field.

    If several rollouts set the same field, the one that started last applies.
    """
    rollouts_by_host: dict[str, dict[str, Progress]] = defaultdict(dict)
    for rollout in state.once(of_fleet):
        if not rollout.plan.has_started(state.now):
            continue
        for host in rollout.hosts:
            rollouts_by_host[host] |= dict.fromkeys(rollout.plan.targets, rollout)
    return dict(rollouts_by_host)


def cohort(state: FleetState, host: HostView, name: str, causes: tuple[str, ...]) -> tuple[object, ...]:
    """Return a key that keeps hosts at different stages of a rollout from being compared in one field.

    `name` is the field, and `causes` has the fields that it depends on. Only hosts with equal keys are
    compared.
    """
    key = []
    for target, rollout in state.once(governing).get(host.name, {}).items():
        if comes_with(name, causes, target) and (distinction := _distinction(host, target, rollout)):
            key.append((rollout.plan.name, distinction))
    return tuple(key)


def _distinction(host: HostView, name: str, rollout: Progress) -> object:
    """Return what sets a host apart from the hosts that a rollout has not reached yet, or None.

    If the host is done or only waits for a reboot, that state is returned. Otherwise its values of the field
    `name` are returned, unless they are just the old values that the rollout replaces.
    """
    host_progress = rollout.hosts[host.name]
    if host_progress.state_by_values in _AHEAD:
        return host_progress.state_by_values
    values = host.values(fields.find(name)) - {None}
    return frozenset(values) if values != host_progress.old.get(name) else None


def is_planned(finding: Finding, state: FleetState) -> bool:
    """Return whether a finding is only a step of a rollout that is not yet overdue."""
    rollouts = state.once(governing).get(finding.host, {})
    return any(_is_step_of(rollout, target, finding, state.now) for target, rollout in rollouts.items())


def _is_step_of(rollout: Progress, target: str, finding: Finding, now: datetime) -> bool:
    """Return whether a warning is only the normal effect of a rollout that is not overdue.

    `target` is a field that the rollout sets. The warning must show that field's old or new value, or be a
    failed expectation on a field that changes together with it.
    """
    if rollout.plan.is_overdue(now) or finding.rule.severity is not WARNING:
        return False
    if finding.field in (target, *fields.find(target).fact.staged_in):
        # On a host that is done, an old value on disk is a step back at the next boot.
        progress = rollout.hosts[finding.host]
        is_old = progress.state_by_values is not State.DONE and finding.value in progress.old.get(target, ())
        return is_old or rollout.meets(target, finding.value)
    return finding.rule is rules.EXPECTATION and comes_with(finding.field, finding.causes, target)


def check(state: FleetState) -> Iterator[Finding]:
    """Yield findings for the hosts that do not follow their rollout.

    Such a host went back to the old value, is overdue, or has neither the old value nor the new one.
    """
    for name, rollouts in state.once(governing).items():
        host = state.hosts.get(name)
        if host and host.facts:
            findings: list[Finding] = []
            for target, rollout in rollouts.items():
                findings += _off_plan(host, target, rollout, state.now)
            yield from _one_for_each_rollout(findings)


def _off_plan(host: HostView, name: str, rollout: Progress, now: datetime) -> Iterator[Finding]:
    """Yield a finding for each value of the field `name` on a host that goes against a rollout.

    The value is neither the old nor the new one, or the host was rolled back, or its upgrade is overdue.
    """
    host_progress = rollout.hosts[host.name]
    if host_progress.state_by_values in _AHEAD:
        return
    plan = rollout.plan
    field = fields.find(name)
    new = " or ".join(plan.targets[name])
    for record in host.all(field.holder):
        value = field.value(host.facts, record)
        if value is None or rollout.meets(name, value):
            continue
        finding = Finding(name, value, new, record.ref.components, host=host.name, rule=rules.OUTLIER)
        if value not in host_progress.old[name]:
            yield replace(finding, detail=f"this is neither the old nor the new value of rollout {plan.name}")
        elif host_progress.state is State.ROLLED_BACK:
            yield replace(finding, rule=rules.rollouts.ROLLED_BACK, detail=f"rollout {plan.name}")
        elif host_progress.state is State.BEHIND and plan.is_overdue(now):
            yield replace(finding, rule=rules.rollouts.OVERDUE, detail=f"rollout {plan.name}, due {plan.due}")


def _one_for_each_rollout(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yield one host's findings, with only one field for each rollout that is overdue or rolled back.

    Outliers are all kept.
    """
    first_fields: dict[object, str] = {}
    for finding in findings:
        first_field = first_fields.setdefault((finding.rule, finding.detail), finding.field)
        if first_field == finding.field or finding.rule is rules.OUTLIER:
            yield finding
