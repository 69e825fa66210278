"""What a host had before: its devices, its best values, and its counters a week ago."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from collector.schema import DEVICE_SUBJECTS, MORE, Device, Fact, Record, Value, fields
from db.changes.compare import Change
from db.queries.changes import HostChange
from reports.audit.faults import Fault
from reports.audit.host import counters
from reports.audit.host.hardware import BUILD_FIELDS
from reports.selection import when
from reports.selection.spans import EVER

#: When one of these changes, the device is another model, which may be built smaller or slower.
NEW_MODEL = {f"{device.subject}.device_id" for device in DEVICE_SUBJECTS}
#: A BIOS update can reword the product's name. So a new name means another machine only if a part is added or
#: replaced at the same time, or one of `NEW_MACHINE` changes.
PRODUCT = "host.system_product"
NEW_MACHINE = {"host.system_serial", "host.cpu_model", "host.cpu_cores", "host.memory_bytes"}
#: The fields whose changes `Past` is made from.
FIELDS = {
    PRODUCT,
    *NEW_MODEL,
    *NEW_MACHINE,
    *(device.subject for device in DEVICE_SUBJECTS),
    *(f"{device.subject}.driver" for device in DEVICE_SUBJECTS),
    *(name for name, field in fields.all_fields().items() if field.fact.better),
    *BUILD_FIELDS,
}


class Step(NamedTuple):
    """One change of an attribute."""

    at: datetime
    old: Value
    new: Value


class Turnover(NamedTuple):
    """The devices of one subject that came or went between two observations."""

    at: datetime
    added: int
    #: The places of those that went.
    removed: list[str]


def merit(fact: Fact, value: Value) -> float:
    """Return a number that is greater for a better value of a field that declares which is better."""
    if fact.better == MORE:
        return value if isinstance(value, int | float) else 0
    return 1 if value == fact.better else 0


class Past:
    """The changes that one host has been through, arranged for the questions that rules ask."""

    def __init__(
        self,
        first_seen: datetime | None = None,
        changes: Iterable[HostChange] = (),
        counts: counters.Counts | None = None,
        refits: Mapping[str, datetime] | None = None,
    ) -> None:
        """Index a host's history from its changes of `FIELDS`, which must be in order of time.

        `counts` has the recent values of its error counters. `refits` has, for each kind of device, the last
        time that such devices were replaced by fewer of another model.
        """
        #: When this machine was first read under the host's name.
        self.known_since = first_seen
        self._counts = counts or {}
        self._refits = refits or {}
        #: By a record's component and part, and then by field.
        self._steps: dict[tuple[str, str], dict[str, list[Step]]] = {}
        self._turnovers: dict[str, list[Turnover]] = defaultdict(list)
        self._changed_fields: set[str] = set()
        #: By subject, when something that makes the host's build last changed.
        self._last_changes: dict[str, datetime] = {}
        for at, host_changes in groupby(changes, key=lambda host_change: host_change.first_seen):
            assert at is not None
            self._add_observation(at, [host_change.change for host_change in host_changes])

    def _add_observation(self, at: datetime, changes: list[Change]) -> None:
        """Record the changes that one observation found. A new machine starts with no past."""
        if _is_another_machine(changes):
            self.known_since = at
            self._steps.clear()
            self._turnovers.clear()
            self._changed_fields.clear()
            self._last_changes.clear()
            return
        self._follow_moves(changes)
        self._add_turnovers(at, changes)
        for change in changes:
            if change.field in BUILD_FIELDS and change.kind in ("changed", "added", "removed"):
                self._last_changes[change.field.partition(".")[0]] = at
            if change.kind == "changed":
                by_field = self._steps.setdefault((change.component or "", change.part or ""), {})
                by_field.setdefault(change.field, []).append(Step(at, change.old, change.new))
                self._changed_fields.add(change.field)
        self._forget_sizes_of_old_models(changes)

    def _follow_moves(self, changes: list[Change]) -> None:
        """Keep a device's history when it moves: store its past changes under its new address."""
        new_places = {change.old: str(change.new) for change in changes if change.kind == "moved"}
        moved_steps = {}
        for component, part in list(self._steps):
            if component in new_places:
                moved_steps[new_places[component], part] = self._steps.pop((component, part))
        self._steps.update(moved_steps)

    def _add_turnovers(self, at: datetime, changes: list[Change]) -> None:
        """Record how many devices of each kind were added at time `at`, and which were removed."""
        by_subject = defaultdict(list)
        for change in changes:
            if change.kind in ("added", "removed"):
                by_subject[change.field].append(change)
        for subject, subject_changes in by_subject.items():
            removed = [str(change.component) for change in subject_changes if change.kind == "removed"]
            self._turnovers[subject].append(Turnover(at, len(subject_changes) - len(removed), removed))

    def _forget_sizes_of_old_models(self, changes: list[Change]) -> None:
        """Forget the past sizes and speeds of each card that was replaced by another model.

        The states of its ports are kept, since a link that was up in this slot must still be up.
        """
        remodelled = {change.component for change in changes if change.field in NEW_MODEL}
        for (component, _), by_field in self._steps.items():
            if component not in remodelled:
                continue
            for name in list(by_field):
                if fields.find(name).fact.better == MORE:
                    del by_field[name]

    def steps(self, record: Record, name: str) -> Sequence[Step]:
        """Return the changes of a record's attribute, in order."""
        if not self._steps:
            return ()
        _, component, part = record.ref
        return self._steps.get((component, part), {}).get(record.field_name(name), ())

    def changed_fields(self) -> set[str]:
        return self._changed_fields

    def previous(self, record: Record, name: str) -> Value:
        """Return an attribute's value before its last change, or None if it has never changed."""
        steps = self.steps(record, name)
        return steps[-1].old if steps else None

    def first_value(self, record: Record, name: str) -> Value:
        """Return the value that an attribute had before its first change."""
        steps = self.steps(record, name)
        return steps[0].old if steps else getattr(record, name)

    def before_gains(self, record: Record, name: str) -> Value:
        """Return an attribute's value as if it had never improved.

        That is its first value if the present one is better, and else the present value.
        """
        first, now = self.first_value(record, name), getattr(record, name)
        if first == now:
            return first
        fact = record.fact_of(name)
        is_better = merit(fact, now) > merit(fact, first) and not fact.alike(first, now)
        return first if is_better else now

    def has_gained(self, record: Record, name: str) -> bool:
        """Return whether an attribute is better than it first was, and as good as it ever was."""
        return self.before_gains(record, name) != getattr(record, name) and not self.loss(record, name)

    def loss(self, record: Record, name: str) -> Fault | None:
        """Return a fault if an attribute, such as a link's width, is worse than its best past value."""
        now, steps = getattr(record, name), self.steps(record, name)
        if not steps or now is None:
            return None
        fact = record.fact_of(name)
        last_fall_from_best = max(reversed(steps), key=lambda step: merit(fact, step.old))
        best = last_fall_from_best.old
        if merit(fact, now) >= merit(fact, best) or fact.alike(now, best):
            return None
        detail = _since(last_fall_from_best.at)
        return Fault.on(record, name, best, detail, causes=record.causes(fact), was=True)

    def has_added(self, subject: type[Record]) -> bool:
        """Return whether a device of this subject has been added since the host was first seen."""
        return any(turnover.added for turnover in self._turnovers.get(subject.subject, ()))

    def net_added(self, subject: type[Record]) -> int:
        """Return the number of devices that were added since the host was first seen, less those removed."""
        turnovers = self._turnovers.get(subject.subject, ())
        return sum(turnover.added - len(turnover.removed) for turnover in turnovers)

    def devices_gained(self, subject: type[Record]) -> int:
        return max(0, self.net_added(subject))

    def has_changed_build(self) -> bool:
        """Return whether anything that makes the host's build has ever changed."""
        return bool(self._last_changes)

    def last_change(self, subject: type[Record]) -> datetime:
        """Return when one of these parts last came, went or changed, or else a time before all others."""
        return self._last_changes.get(subject.subject, EVER)

    def was_refitted(self, subject: type[Record]) -> bool:
        return subject.subject in self._refits

    def lost_devices(self, subject: type[Device], present: Sequence[Device]) -> Fault | None:
        """Return a fault if the host has fewer devices of one kind, such as GPUs, than it once had.

        The time before the last refit is ignored. In a refit, devices were replaced on purpose by fewer of
        another model.
        """
        refitted_at = self._refits.get(subject.subject)
        shortfall, largest_shortfall, lost_at = 0, 0, None
        emptied_places = []
        for turnover in reversed(self._turnovers.get(subject.subject, ())):
            if refitted_at and turnover.at <= refitted_at:
                break
            shortfall += len(turnover.removed) - turnover.added
            emptied_places += turnover.removed
            if shortfall > largest_shortfall:
                largest_shortfall, lost_at = shortfall, turnover.at
        if lost_at is None:
            return None
        filled_places = {device.ref.component for device in present if device.is_placed()}
        empty_places = [place for place in dict.fromkeys(emptied_places) if place not in filled_places]
        places = tuple(sorted(empty_places[:largest_shortfall]))
        former_count = len(present) + largest_shortfall
        return Fault(subject.subject, len(present), former_count, places, _since(lost_at), was=True)

    def first_rise(
        self,
        record: Record,
        names: Sequence[str],
        least: int = 1,
        causes: tuple[str, ...] = (),
        within: timedelta = counters.RISE_SPAN,
    ) -> list[Fault]:
        """Return a list with the fault of the first counter in `names` that rose, or an empty list.

        A counter has risen if it gained at least `least` errors in a span of time no longer than `within`.
        """
        if not self._counts:
            return []
        counts_by_name = self._counts.get(counters.key_of(record), {})
        for name in names:
            counts = counts_by_name.get(name, ())
            if counters.rise(counts, within) >= least:
                detail = f"{counters.rise(counts)} more in {counters.RISE_SPAN.days} days"
                if counts[-1].value == 0:
                    detail += "; cleared since"
                return [Fault.on(record, name, counts[0].value, detail, causes=causes, was=True)]
        return []


def _is_another_machine(changes: Sequence[Change]) -> bool:
    """Return whether the changes of one observation show that the whole machine was replaced."""
    if not any(change.field == PRODUCT for change in changes):
        return False
    return any(change.field in NEW_MACHINE or change.kind in ("added", "replaced") for change in changes)


def _since(at: datetime) -> str:
    return f"since {when.local_day(at)}"
