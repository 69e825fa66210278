"""Each rollout with its pace, and how its upgraded hosts fare beside the rest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from math import ceil
from typing import NamedTuple

from collector import hostsets
from collector.errors import InputError, unknown
from collector.schema import fields
from db.queries import events as stored_events
from db.queries import observations
from db.queries.changes import HostChange
from reports import events, phrases
from reports.audit import Audit, own_faults, plans, progress, rules
from reports.audit.fleet_state import FleetState
from reports.audit.folding import EXPECTED
from reports.audit.progress import Progress, State
from reports.rows import Table
from reports.selection import spans, when

DAY = timedelta(days=1)
#: What these rules find is no sign of a bad version, or is counted as incidents.
_NOT_COUNTED = (
    rules.NOT_SEEN.name,
    rules.ADVISORY.name,
    rules.INCIDENT,
    rules.gpu_software.reboot_pending.name,
    *(rule.name for rule in rules.rollouts.OFF_PLAN),
)
WORDS = {
    State.DONE: "done",
    State.REBOOT_PENDING: "waiting for a reboot",
    State.BEHIND: "behind",
    State.ROLLED_BACK: "rolled back",
    State.UNKNOWN: "unknown",
}


def of_audit(audit: Audit, name: str | None = None) -> list[Progress]:
    """The declared ones and then the recognised ones, each with only the audit's hosts."""
    state = audit.state
    found = [
        *state.once(plans.of_fleet),
        *(progress.of_plan(state, each.plan, is_declared=False) for each in audit.recognised),
    ]
    names = [each.plan.name for each in found]
    if name is not None and name not in names:
        raise InputError(unknown("rollout", name, names, "`inv rollout` lists them"))
    own = (replace(e, hosts={host: at for host, at in e.hosts.items() if host in audit.hosts}) for e in found)
    return [each for each in own if each.plan.name == name or (name is None and each.hosts)]


def under_way(audit: Audit) -> list[Progress]:
    return [
        each for each in of_audit(audit) if each.plan.has_started(audit.state.now) and not each.is_finished
    ]


def moved(rollout: Progress, found: Iterable[HostChange], state: FleetState) -> set[str]:
    """The hosts to which one of these changes has brought or staged a new value, less those gone back."""
    names = rollout.plan.targets if rollout.plan.has_started(state.now) else ()
    target_of = {each: name for name in names for each in (*fields.find(name).fact.staged_in, name)}
    return {
        item.host
        for item in found
        if item.host in rollout.hosts
        and (name := target_of.get(item.change.field))
        and rollout.meets(name, item.change.new)
    } - rollout.with_state(State.ROLLED_BACK)


class Pace(NamedTuple):
    #: Counted from the day on which the first host was upgraded.
    hosts_a_day: float
    ends_on: date | None


def pace(rollout: Progress, state: FleetState) -> Pace:
    upgraded = [
        own.upgraded[-1] for own in rollout.hosts.values() if own.state is State.DONE and own.upgraded
    ]
    starts = [each.start for each in upgraded if each.after]
    if not starts:
        return Pace(0, None)
    last = max(starts) if rollout.is_finished else state.newest or state.now
    rate = len(starts) / (round((last - min(starts)) / DAY) + 1)
    left = len(rollout.hosts) - len(rollout.with_state(State.DONE))
    return Pace(rate, (last + ceil(left / rate) * DAY).astimezone().date())


def headline(rollout: Progress, state: FleetState) -> str:
    """Such as "12 of 64 done, 52 behind; 4 hosts a day, which ends on 2027-01-20; due 2027-01-31"."""
    plan, (rate, ends_on) = rollout.plan, pace(rollout, state)
    counts = [f"{len(rollout.with_state(State.DONE))} of {len(rollout.hosts)} done"]
    counts += (f"{n} {WORDS[each]}" for each in list(State)[1:] if (n := len(rollout.with_state(each))))
    words = [", ".join(counts)]
    if ends_on and not rollout.is_finished:
        words.append(f"at {round(rate, 1 if rate >= 0.1 else 3):g} a day it ends on {ends_on}")
    if not plan.has_started(state.now):
        words.append(f"starts on {plan.start}")
    elif not rollout.is_declared:
        words.append(f"not declared, and began on {plan.start}")
    if plan.due and not rollout.is_finished:
        words.append(f"{'was due' if plan.is_overdue(state.now) else 'due'} {plan.due}")
    return "; ".join(words)


@dataclass
class Side:
    """What befell the hosts while they had the new values, or while they had not."""

    host_days: float = 0
    incidents: int = 0
    findings: int = 0

    def per_host_day(self, count: int) -> float | None:
        return round(count / self.host_days, 4) if self.host_days else None

    def document(self) -> dict[str, object]:
        rates = {
            f"{name}_per_host_day": self.per_host_day(getattr(self, name))
            for name in ("incidents", "findings")
        }
        return vars(self) | {"host_days": round(self.host_days, 2)} | rates


def sides(rollout: Progress, audit: Audit) -> tuple[Side, Side]:
    """The upgraded hosts and the rest, since the start. A host's day counts for what it had at its end."""
    state, new, rest = audit.state, Side(), Side()
    first = observations.first_capture_time(state.connection) or state.now
    start, end = max(rollout.plan.starts_at() or first, first), state.newest or state.now
    hosts = {host: own for host, own in rollout.hosts.items() if host in state.known}
    for own in hosts.values():
        upgraded = [
            (max(each.after, each.start - DAY) if each.after else start, each.end) for each in own.upgraded
        ]
        within = spans.overlap(spans.union(upgraded), [(start, end)])
        days = sum((b - a for a, b in within), timedelta()) / DAY
        new.host_days += days
        rest.host_days += max((end - start) / DAY - days, 0)
    stored = stored_events.incidents(state.connection, events.NEEDING_SOMEONE, since=start, until=state.until)
    for event in events.of_incidents(
        state.connection, [each for each in stored if each.host in hosts], state.until
    ):
        # Versions change with a boot, so what the probe found in a boot held from its start.
        at = max(event.incident.at, event.boots.probed_at(event.boot) or start)
        is_upgraded = any(each.start <= at < each.end for each in hosts[event.host].upgraded)
        (new if is_upgraded else rest).incidents += 1
    for is_upgraded in _new_findings(rollout, audit, start):
        (new if is_upgraded else rest).findings += 1
    return new, rest


def _new_findings(rollout: Progress, audit: Audit, start: datetime) -> Iterator[bool]:
    """For each fault that stands and has come since the start: whether it came after its host's upgrade."""
    state = audit.state
    own = {
        (e.host, e.field)
        for e in audit.unfolded
        if e.peers is None and e.rule not in (rules.OUTLIER, *EXPECTED)
    }
    faults = [
        (each.host, each.field)
        for each in audit.findings
        if each.host in rollout.hosts
        and (each.host, each.field) in own
        and each.rule.name not in _NOT_COUNTED
        and each.field not in rollout.plan.targets
    ]
    seen_from, upgrades = {}, {}
    for host in {host for host, _ in faults}:
        stored = observations.of_host(state.connection, state.tried[host].host_id)
        first = next(each.at for each in stored if each.capture_id)
        later = next(
            (each.at for each in stored if each.capture_id and each.at > max(start, first)), state.now
        )
        seen_from[host] = max(start, first), later
        if (last := rollout.hosts[host].upgraded[-1:]) and last[0].end == spans.OPEN:
            upgrades[host] = (last[0].after, last[0].start) if last[0].after else seen_from[host]
    at_start, before_upgrade = _faults_within(state, seen_from), _faults_within(state, upgrades)
    return (each[0] in upgrades and each not in before_upgrade for each in faults if each not in at_start)


def _faults_within(state: FleetState, unchanged: dict[str, spans.Span]) -> set[tuple[str, str]]:
    """No host was read within its span, so those whose spans share a moment are judged at once."""
    together: dict[datetime, list[str]] = defaultdict(list)
    moment = spans.EVER
    for host, (start, end) in sorted(unchanged.items(), key=lambda item: item[1][1]):
        moment = moment if start <= moment else max(start, end - when.TICK)
        together[moment].append(host)
    return {each for moment, hosts in together.items() for each in own_faults(state, hosts, moment)}


def document(rollout: Progress, state: FleetState) -> dict[str, object]:
    plan, (rate, ends_on) = rollout.plan, pace(rollout, state)
    return {
        "name": plan.name,
        "declared": rollout.is_declared,
        "set": plan.targets,
        "start": plan.start,
        "due": plan.due,
        **{each.value: sorted(rollout.with_state(each), key=hostsets.natural_order) for each in State},
        "hosts_a_day": round(rate, 2),
        "ends_on": ends_on and ends_on.isoformat(),
    }


def table(found: Sequence[Progress], only: Sequence[State]) -> Table:
    return Table(
        ["rollout", "host", "state"],
        [
            {"rollout": each.plan.name, "host": host, "state": each.hosts[host].state.value}
            for each in found
            for host in sorted(each.hosts, key=hostsets.natural_order)
            if each.hosts[host].state in only
        ],
    )


def targets(rollout: Progress) -> str:
    return phrases.some([f"{name} {' or '.join(values)}" for name, values in rollout.plan.targets.items()])
