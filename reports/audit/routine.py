"""Recognise routine changes: upgrades that spread over hosts ("waves"), and settings that jobs switch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, cached_property

from collector import hostsets
from collector.schema import Package, fields, version_order
from db.queries import changes
from db.queries.changes import HostChange
from reports.audit import plans, rules
from reports.audit.findings import Finding
from reports.audit.fleet_state import FleetState
from reports.audit.peers.groups import PeerGroup
from reports.selection.spans import OPEN

#: These fields can be upgraded in waves. So can the distribution's packages.
WAVE_FIELDS = ("host.kernel", "host.cpu_microcode")
#: A wave is over once no host has moved for this long.
STANDSTILL = timedelta(days=14)
#: A setting counts as switched by jobs once it has changed `SWITCHES` times within `SWITCH_SPAN`.
SWITCHES, SWITCH_SPAN = 3, timedelta(days=30)
SWITCHED_FIELDS = [name for name, field in fields.all_fields().items() if field.fact.switched]


@dataclass(frozen=True)
class Wave:
    """Peers that are seen to move up to one kernel, microcode or package."""

    field: str
    value: str
    started_at: datetime
    #: `done` has the hosts with the new value. `behind` has their peers that still have one of the old
    #: values.
    done: frozenset[str]
    behind: frozenset[str]
    stands_still: bool

    @property
    def is_over(self) -> bool:
        return self.stands_still or not self.behind

    def document(self) -> dict[str, object]:
        """Return this upgrade for JSON output, with the hosts that have it and those that are behind."""
        return {
            "field": self.field,
            "value": self.value,
            "start": self.started_at,
            "ended": self.is_over,
            "done": sorted(self.done, key=hostsets.natural_order),
            "behind": sorted(self.behind, key=hostsets.natural_order),
        }


@dataclass(frozen=True)
class Routine:
    #: The waves in which a host has moved within twice `STANDSTILL`, so that the mail can report their end.
    waves: list[Wave]
    #: The (host, field) of each setting that jobs switch.
    switched: frozenset[tuple[str, str]]
    #: Unless a host changes, all of this stays true until the fleet has an observation from this time or
    #: later.
    holds_until: datetime = OPEN

    def excuses(self, finding: Finding) -> bool:
        """Return whether a finding is an outlier that only a routine change has made."""
        return finding.rule is rules.OUTLIER and (finding.host, finding.field) in self._excused

    @cached_property
    def _excused(self) -> set[tuple[str, str]]:
        """The (host, field) pairs that may differ from their peers without being reported.

        These are the settings that jobs switch, and the fields of upgrades that are still spreading.
        """
        excused = set(self.switched)
        for wave in self.waves:
            if not wave.stands_still:
                excused.update((host, wave.field) for host in wave.done | wave.behind)
        return excused

    def wave_of(self, step: HostChange) -> Wave | None:
        """Return the wave that a change is a step of, if any."""
        wave = self._waves_by_value.get((step.change.field, str(step.change.new)))
        return wave if wave and step.host in wave.done and _is_upgrade(step) else None

    @cached_property
    def _waves_by_value(self) -> dict[tuple[str, str], Wave]:
        return {(wave.field, wave.value): wave for wave in self.waves}


def recognise(state: FleetState, groups: Sequence[PeerGroup]) -> Routine:
    """Return the waves of upgrades that are under way, and the settings that jobs keep switching."""
    if state.newest is None:
        return Routine([], frozenset())
    newest = state.newest
    prefix = f"{Package.open_prefix}."
    steps = changes.own_steps(state.connection, WAVE_FIELDS, prefix, (newest - 2 * STANDSTILL, newest))
    steps = [step for step in steps if _comes_in_waves(step.change.field)]
    switch_times = defaultdict(list)
    span = newest - 2 * SWITCH_SPAN, newest
    for host, field, at in changes.times_changed(state.connection, SWITCHED_FIELDS, span):
        switch_times[host, field].append(at)

    deadlines = [times[-1] + SWITCH_SPAN for times in switch_times.values()]
    for at in {step.first_seen for step in steps if step.first_seen}:
        deadlines += [at + STANDSTILL, at + 2 * STANDSTILL]
    holds_until = min((deadline for deadline in deadlines if deadline >= newest), default=OPEN)
    return Routine(list(_waves(state, groups, steps, newest)), _switched(switch_times, newest), holds_until)


def _switched(
    times: Mapping[tuple[str, str], Sequence[datetime]], newest: datetime
) -> frozenset[tuple[str, str]]:
    """Return the settings that changed three times in 30 days, and have changed in the last 30 days."""
    switched = set()
    for setting, change_times in times.items():
        if len(change_times) < SWITCHES:
            continue
        first, last = change_times[-SWITCHES], change_times[-1]
        if last - first <= SWITCH_SPAN and newest - last <= SWITCH_SPAN:
            switched.add(setting)
    return frozenset(switched)


def _waves(
    state: FleetState, groups: Sequence[PeerGroup], all_steps: Iterable[HostChange], newest: datetime
) -> Iterator[Wave]:
    """Yield a wave for each version that hosts have upgraded to outside any declared rollout."""
    planned = state.once(plans.governing)
    upgrades = defaultdict(list)
    #: By field, whether each host's last step was a downgrade.
    went_down: dict[str, dict[str, bool]] = defaultdict(dict)
    for step in all_steps:
        name = step.change.field
        if name not in planned.get(step.host, ()):
            went_down[name][step.host] = not _is_upgrade(step)
            if _is_upgrade(step):
                upgrades[name, str(step.change.new)].append(step)

    circles = _circles(groups)
    for (name, value), steps in sorted(upgrades.items()):
        left_out = {host for host, is_downgrade in went_down[name].items() if is_downgrade}
        left_out.update(host for host, targets in planned.items() if name in targets)
        done, behind = _sides(state, steps, circles, left_out)
        times = [step.first_seen for step in steps if step.first_seen]
        if done:
            yield Wave(name, value, min(times), done, behind, newest - max(times) >= STANDSTILL)


def _circles(groups: Iterable[PeerGroup]) -> dict[str, object]:
    """Return a key for each host, so that hosts with equal keys should have the same software.

    Such hosts are in one group of peers and run one OS release. Hosts that have not been read for days are
    left out.
    """
    circles: dict[str, object] = {}
    for number, group in enumerate(groups):
        for host in group.hosts:
            if not host.silence:
                circles[host.name] = number, host.system.release()
    return circles


def _sides(
    state: FleetState, steps: Sequence[HostChange], circles: Mapping[str, object], left_out: set[str]
) -> tuple[frozenset[str], frozenset[str]]:
    """Return the hosts that have finished one upgrade, and the similar hosts that still have an old version.

    `steps` are the changes of one field to the new version. Hosts are similar if they have the same key in
    `circles`. The hosts in `left_out` are ignored.
    """
    field, new_value = fields.find(steps[0].change.field), steps[0].change.new
    old_values = defaultdict(set)
    for step in steps:
        if step.host in circles:
            old_values[circles[step.host]].add(step.change.old)
    done, behind = set(), set()
    for name, circle in circles.items():
        if circle not in old_values or name in left_out:
            continue
        host = state.hosts[name]
        value = field.value(host.facts, host.system)
        if value == new_value:
            done.add(name)
        elif value in old_values[circle]:
            behind.add(name)
    return frozenset(done), frozenset(behind)


@cache
def _comes_in_waves(name: str) -> bool:
    """Return whether upgrades of a field are routine, as for the kernel and most packages.

    Upgrades of a GPU's driver and of firmware packages never are.
    """
    field = fields.find(name)
    if field.subject is not Package:
        return True
    belongs_to_a_release = bool(Package(name=field.part).explained_by())
    return not belongs_to_a_release and "firmware" not in field.part


def _is_upgrade(step: HostChange) -> bool:
    return version_order.is_newer(str(step.change.new), str(step.change.old))
