"""Fold the incidents that repeat, so that a noisy part does not hide a grave fault."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from collector.events.meaning import SEVERITIES
from reports.events import Event
from reports.selection import when


class Repeats(NamedTuple):
    """The incidents of one kind on one part."""

    #: The oldest first.
    events: list[Event]

    @property
    def last(self) -> Event:
        return self.events[-1]

    @property
    def severity(self) -> str:
        return self.last.incident.severity

    def dates(self) -> str:
        """Say when it happened, such as "55 incidents, the last on 2025-03-02 12:00"."""
        last_time = when.local(self.last.incident.at)
        return f"{len(self.events)} incidents, the last on {last_time}" if len(self.events) > 1 else last_time


def fold(events: Iterable[Event]) -> list[Repeats]:
    """Group the incidents that repeat on one part. The most severe come first, and among those the newest."""
    alike = defaultdict(list)
    for event in sorted(events, key=lambda event: event.incident.at):
        incident = event.incident
        part = event.host, event.component, event.serial
        alike[part, event.title, incident.severity, incident.summary, incident.also].append(event)
    return sorted(map(Repeats, alike.values()), key=_urgency, reverse=True)


def _urgency(repeats: Repeats) -> tuple[int, object]:
    return SEVERITIES.index(repeats.severity), repeats.last.incident.at
