"""For how long parts were in service, and which of them were replaced."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from collector.schema import DEVICE_SUBJECTS, Device, Host, Nic
from collector.sources import track_of
from db.queries import Connection, changes, service
from db.queries.service import Stay
from reports.reliability.grouping import Group, Grouping
from reports.selection.spans import Span
from reports.selection.when import TICK

DAY = timedelta(days=1)
#: The type of the failures that are about no single part.
HOST = Host.subject


class Replacement(NamedTuple):
    type: str
    host_id: int
    component: str
    #: The last moment at which the old part was there.
    at: datetime


class Service:
    """What was in service on some hosts within a span of time."""

    def __init__(self, connection: Connection, host_ids: Collection[int], span: Span) -> None:
        self._connection, self._host_ids, self._span = connection, host_ids, span
        self._counted_stays: dict[type[Device], list[Stay]] = {}
        self.observed = cache(self._load_observed)

    def _load_observed(self, track: str | None) -> dict[int, Span]:
        """Return, by host id, the times of a track's first and last capture within the span."""
        spans = service.observed_spans(self._connection, self._span, track)
        return {host_id: span for host_id, span in spans.items() if host_id in self._host_ids}

    def _counted_stays_of(self, subject: type[Device]) -> list[Stay]:
        if subject not in self._counted_stays:
            self._counted_stays[subject] = list(service.counted_stays(self._connection, subject, self._span))
        return self._counted_stays[subject]

    def part_days(self, grouping: Grouping) -> dict[tuple[str, Group], float]:
        """Return the total days in service, by type of part and group, to divide failure counts by.

        Each part counts from its first observation to its last.
        """
        days: dict[tuple[str, Group], float] = defaultdict(float)
        if grouping.subject is None:
            for host_id, span in self.observed(None).items():
                for group, (start, end) in grouping.pieces(host_id, None, span):
                    days[HOST, group] += (end - start) / DAY
        for subject in [grouping.subject] if grouping.subject else DEVICE_SUBJECTS:
            for stay, span in self._observed_stays(subject, is_by_part=bool(grouping.subject)):
                for group, (start, end) in grouping.pieces(stay.host_id, stay.component, span):
                    days[subject.subject, group] += stay.part_count * (end - start) / DAY
        return days

    def _observed_stays(self, subject: type[Device], is_by_part: bool) -> Iterator[tuple[Stay, Span]]:
        """Yield each period that a part of one kind spent in a slot, with the time in it that scans observed.

        Unless `is_by_part` is set, a host's parts with the same period come as one item with a count, which
        is faster.
        """
        observed = self.observed(track_of(subject.subject))
        if not observed:
            return
        if is_by_part:
            stays = list(service.stays(self._connection, subject, self._span, observed))
        else:
            stays = self._counted_stays_of(subject)
        for stay in stays:
            if stay.host_id not in observed:
                continue
            first, last = observed[stay.host_id]
            start, end = max(first, stay.first_seen), min(last, stay.last_seen or last)
            if start <= end:
                yield stay, (start, end)


def card_of(subject: str, component: str) -> str:
    """Return the address under which a device counts as one physical part.

    All PCI functions of a network adapter are one part, which has the address of function 0. For other kinds
    of device (`subject`), the address is returned unchanged.
    """
    address, dot, _ = component.rpartition(".")
    return f"{address}.0" if subject == Nic.subject and dot and ":" in address else component


def replacements(connection: Connection, host_ids: Mapping[str, int], span: Span) -> list[Replacement]:
    """Return the parts that were replaced by others within a span of time.

    A part counts too if its slot was empty for a while before another part came.
    """
    names: Sequence[str] = [subject.subject for subject in DEVICE_SUBJECTS]
    start, end = span
    removals = {}
    replaced: dict[Replacement, None] = {}
    for item in changes.of_fields(connection, names, end):
        change, at = item.change, item.first_seen
        if item.host not in host_ids or change.component is None or at is None:
            continue
        place = change.field, host_ids[item.host], change.component
        left_at = at if change.kind == "replaced" else None
        if change.kind == "removed":
            removals[place] = change.old, at
        elif change.kind == "added" and place in removals:
            description, removed_at = removals.pop(place)
            left_at = removed_at if description != change.new else None
        if left_at and at >= start:
            card = card_of(change.field, change.component)
            replaced[Replacement(change.field, host_ids[item.host], card, left_at - TICK)] = None
    return list(replaced)
