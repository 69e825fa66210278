"""What a host had before: its devices, its best values, and its counters a week ago."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import groupby, pairwise
from typing import Any

from collector.schema import DEVICE_SUBJECTS, MORE, Device, Fact, Record, Ref, Value, fields
from db.queries import Connection, subjects
from db.queries.changes import HostChange
from reports.audit.findings import Fault
from reports.selection import when

#: A rise of a counter is a finding until this much time of observations shows no more.
RISE_SPAN = timedelta(days=7)
#: When one of these changes, the device is another model, which may be built smaller or slower.
NEW_MODEL = {f"{device.subject}.device_id" for device in DEVICE_SUBJECTS}
#: A BIOS update can reword the product's name. So a host is another model only if, with that name, a part
#: comes or one of `NEW_BUILD` changes.
PRODUCT = "host.system_product"
NEW_BUILD = {"host.system_serial", "host.cpu_model", "host.cpu_cores", "host.memory_bytes"}
#: The fields whose changes `Past` is made from.
FIELDS = [
    *(*NEW_MODEL, PRODUCT, *NEW_BUILD),
    *(name for device in DEVICE_SUBJECTS for name in (device.subject, f"{device.subject}.driver")),
    *(name for name, field in fields.all_fields().items() if field.fact.better),
]
#: By host id and part, and then by attribute: a counter's values, in order.
Series = dict[tuple[int, object], dict[str, list[int]]]


def merit(fact: Fact, value: Value) -> float:
    """A number that is greater for a better value of a field that declares which is better."""
    if fact.better == MORE:
        return value if isinstance(value, int | float) else 0
    return value == fact.better


def load_series(
    connection: Connection, subject: type[Record], until: datetime, host_id: int | None = None
) -> Series:
    """A subject's counters over the last week, on all hosts where any is not 0, or on one."""
    ids = _ids(subject)
    counters = [name for name, fact in subject.declared().items() if fact.counter]
    series: Series = defaultdict(lambda: defaultdict(list))
    for host, *row in subjects.counter_values(
        connection, subject, ids, counters, (until - RISE_SPAN, until), host_id
    ):
        own = series[host, _part_key(subject, row[: len(ids)])]
        for name, count in zip(counters, row[len(ids) :], strict=True):
            own[name] += [] if count is None else [count]
    return series


def _ids(subject: type[Record]) -> list[str]:
    return [*subject.keys, *(subject.ids if issubclass(subject, Device) else ())]


def _part_key(subject: type[Record], keys_and_ids: Sequence[object]) -> object:
    """A part's ids, so that its counts follow it and do not pass to its replacement; else its place."""
    ids = tuple(keys_and_ids[len(subject.keys) :])
    return ids if any(ids) else tuple(keys_and_ids)


class Past:
    def __init__(
        self, host_id: int, changes: Iterable[HostChange], series: Callable[[type[Record]], Series]
    ) -> None:
        """`changes` are the host's changes of `FIELDS`, in order."""
        self._host_id = host_id
        self._series: Callable[[Any], Series] = cache(series)
        #: By place and then by field. A whole device's coming and going is under the place ("", "").
        self._changes: dict[tuple[str, str], dict[str, list[HostChange]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for _, together in groupby(changes, key=lambda item: item.first_seen):
            self._add(list(together))

    def _add(self, together: list[HostChange]) -> None:
        moved = {item.change.old: str(item.change.new) for item in together if item.change.kind == "moved"}
        followed = {
            (moved[place], part): self._changes.pop((place, part))
            for place, part in list(self._changes)
            if place in moved
        }
        self._changes.update(followed)
        for item in together:
            change = item.change
            place = (change.component or "", change.part or "") if change.kind == "changed" else ("", "")
            self._changes[place][change.field].append(item)
        changes = [item.change for item in together]
        if any(each.field == PRODUCT for each in changes) and any(
            each.field in NEW_BUILD or each.kind in ("added", "replaced") for each in changes
        ):
            self._changes.clear()
        remodelled = {each.component for each in changes if each.field in NEW_MODEL}
        for by_field in (by_field for place, by_field in self._changes.items() if place[0] in remodelled):
            # Its sizes and speeds start afresh, but a link that was up in this place is still to be up.
            for name in [name for name in by_field if fields.find(name).fact.better == MORE]:
                del by_field[name]

    def _of(self, ref: Ref, field: str) -> list[HostChange]:
        return self._changes.get(ref[1:], {}).get(field, [])

    def changed_fields(self) -> set[str]:
        return {field for by_field in self._changes.values() for field in by_field}

    def previous(self, record: Record, name: str) -> Value:
        """An attribute's value before its last change, or None if it has never changed."""
        items = self._of(record.ref, record.field_name(name))
        return items[-1].change.old if items else None

    def before_gains(self, record: Record, name: str) -> Value:
        """An attribute's first value if it has become better since, else its value now."""
        fact, now = record.fact_of(name), getattr(record, name)
        first = next((item.change.old for item in self._of(record.ref, record.field_name(name))), now)
        return first if merit(fact, first) < merit(fact, now) and not fact.alike(first, now) else now

    def has_gained(self, record: Record, name: str) -> bool:
        """Whether an attribute is better than it first was, and as good as it ever was."""
        return self.before_gains(record, name) != getattr(record, name) and not self.loss(record, name)

    def loss(self, record: Record, name: str) -> Fault | None:
        """The fault, if an attribute is worse than it has been."""
        fact, now, items = (
            record.fact_of(name),
            getattr(record, name),
            self._of(record.ref, record.field_name(name)),
        )
        if not items or now is None:
            return None
        fall = max(reversed(items), key=lambda item: merit(fact, item.change.old))
        best = fall.change.old
        if merit(fact, now) >= merit(fact, best) or fact.alike(now, best):
            return None
        return Fault.on(record, name, best, _since(fall), causes=record.causes(fact), was=True)

    def _comings_and_goings(self, subject: type[Device]) -> list[list[HostChange]]:
        """For each observation that found any, the newest first."""
        items = (
            item for item in self._of(Ref(""), subject.subject) if item.change.kind in ("added", "removed")
        )
        return [list(together) for _, together in groupby(items, key=lambda item: item.first_seen)][::-1]

    def devices_gained(self, subject: type[Device]) -> int:
        """How many more the host has than it first had."""
        return max(0, sum(_gain(together) for together in self._comings_and_goings(subject)))

    def lost_devices(self, subject: type[Device], present: Sequence[Device]) -> Fault | None:
        """The fault, if the host has fewer of these than it has had."""
        lost, net, removals, since = 0, 0, [], None
        for together in self._comings_and_goings(subject):
            net -= _gain(together)
            removals += [str(item.change.component) for item in together if item.change.kind == "removed"]
            if net > lost:
                lost, since = net, together[0]
        if since is None:
            return None
        taken = {device.ref.component for device in present if device.is_placed()}
        places = [place for place in dict.fromkeys(removals) if place not in taken][:lost]
        return Fault(
            subject.subject, len(present), len(present) + lost, tuple(sorted(places)), _since(since), was=True
        )

    def first_rise(
        self, record: Record, counters: Sequence[str], least: int = 1, causes: tuple[str, ...] = ()
    ) -> list[Fault]:
        """The fault of the first of these counters that rose by `least` in the last week, if any did."""
        subject = type(record)
        if not (series := self._series(subject)):
            return []
        part = _part_key(subject, [getattr(record, name) for name in _ids(subject)])
        own = series.get((self._host_id, part), {})
        for name in counters:
            counts = own.get(name, [])
            # A counter that has dropped was reset, so all that it has was counted since.
            rise = sum(after - before if after >= before else after for before, after in pairwise(counts))
            if rise >= least:
                detail = f"{rise} more in {RISE_SPAN.days} days" + ("" if counts[-1] else "; cleared since")
                return [Fault.on(record, name, counts[0], detail, causes=causes, was=True)]
        return []


def _gain(together: Sequence[HostChange]) -> int:
    return sum(1 if item.change.kind == "added" else -1 for item in together)


def _since(item: HostChange) -> str:
    assert item.first_seen is not None
    return f"since {when.local(item.first_seen)[:10]}"
