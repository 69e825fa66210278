"""Incidents, each with the part that it happened on and whether the fault keeps coming back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from collector.events.boots import Boots
from collector.events.incidents import Incident, title
from collector.events.meaning import CRITICAL, REPLACE, SEVERITIES, WARNING
from collector.schema import Device
from db.queries import Connection, events
from db.queries.events import HostIncident
from reports.changes import parts
from reports.events.slots import Slots
from reports.rows import Row, Table
from reports.selection import state, when

COLUMNS = [
    "host",
    "component",
    "serial",
    "at",
    "kind",
    "code",
    "count",
    "severity",
    "action",
    "summary",
    "also",
    "last_at",
    "line",
    "part_replaced",
]
#: The severities of the incidents that need action.
NEEDING_SOMEONE = (WARNING, CRITICAL)
PART_REPLACED = "the part has been replaced"
#: A part is to be replaced once its fault is back after `REBOOTS` reboots, within `RECURS_WITHIN`.
REBOOTS, RECURS_WITHIN = 2, timedelta(days=90)


@dataclass(frozen=True)
class Event:
    """An incident, with its host, its boot and the part that was in its place at the time."""

    host: str
    host_id: int
    incident: Incident
    #: The host's boots, and the number of the one that it happened in.
    boots: Boots
    boot: int
    #: The part that was in the slot then. The record has only its keys, its ids, and the names that the
    #: kernel's log may use for it.
    device: Device | None
    #: How many times the part has had this fault, with this time. It is 0 unless that is a reason to replace
    #: the part.
    recurrence: int = 0
    #: True if another part has taken that one's place since.
    is_part_replaced: bool = False

    @property
    def title(self) -> str:
        return title(self.incident.kind, self.incident.code)

    @property
    def component(self) -> str | None:
        return self.device.ref.component if self.device else self.incident.component

    @property
    def ids(self) -> list[str]:
        """The ids of the part, or else the id that the log gave it."""
        device_ids = parts.ids_of(self.device) if self.device else []
        return device_ids or list(filter(None, [self.incident.logged_id]))

    @property
    def serial(self) -> str | None:
        return next(iter(self.ids), None)

    @property
    def action(self) -> str:
        return REPLACE if self.recurrence else self.incident.action

    @property
    def is_of_last_boot(self) -> bool:
        return self.boot >= len(self.boots.all) - 1

    @property
    def first_probed_boot(self) -> int:
        """The number of the first boot in which the probe ran, or -1 if it never did."""
        return next((number for number, boot in enumerate(self.boots.all) if boot.probed_at), -1)

    @property
    def is_history(self) -> bool:
        """Whether it happened in a boot before the first one in which the probe ran."""
        return self.boot < self.first_probed_boot

    def row(self) -> Row:
        """Return the incident as a table row, with its host and its part."""
        values: dict[str, Any] = self.incident._asdict()
        values |= {
            "host": self.host,
            "component": self.component,
            "serial": self.serial,
            "action": self.action,
            "count": self.incident.errors,
            "line": self.incident.text,
            "part_replaced": self.is_part_replaced,
        }
        return {column: values[column] for column in COLUMNS}


def table(listed_events: Iterable[Event]) -> Table:
    """Return incidents as a table, with a row for each."""
    types: dict[str, type] = dict.fromkeys(COLUMNS, str) | {
        "at": datetime,
        "last_at": datetime,
        "count": int,
        "part_replaced": bool,
    }
    return Table(
        COLUMNS, [event.row() for event in listed_events], types, choices={"severity": tuple(SEVERITIES)}
    )


def listed(
    connection: Connection,
    hosts: Sequence[str] | None,
    span: tuple[datetime | None, datetime | None],
    serial: str | None = None,
    everything: bool = False,
) -> list[Event]:
    """Return the incidents of some hosts, or of the part with a serial, in order of time.

    A part's incidents include those on retired hosts. `everything` adds the incidents that need no action.
    """
    since, until = span
    named = set(state.select_hosts(connection, hosts, until, with_retired=serial is not None))
    severities = SEVERITIES if everything else NEEDING_SOMEONE
    if serial is not None:
        part_events = of_part(connection, parts.find(connection, serial), since, until)
        return [
            event for event in part_events if event.host in named and event.incident.severity in severities
        ]
    incidents = events.incidents(connection, severities, since=since, until=until)
    return of_incidents(connection, [incident for incident in incidents if incident.host in named], until)


def of_part(
    connection: Connection, part: parts.Part, since: datetime | None = None, until: datetime | None = None
) -> list[Event]:
    """Return the incidents of a part.

    A chassis or a main board gets all the incidents that its host had while it was there.
    """
    incidents = events.incidents(connection, hosts=part.hosts, since=since, until=until)
    chassis_versions = [version for version in part.versions if not version.record.ref.component]

    def is_of_part(event: Event) -> bool:
        """Return whether an incident happened on the part or, for a chassis, on its host at that time."""
        if part.has(event.ids):
            return True
        return any(
            version.host == event.host and version.holds_at(event.incident.at) for version in chassis_versions
        )

    return list(filter(is_of_part, of_incidents(connection, incidents)))


def of_incidents(
    connection: Connection, incidents: Sequence[HostIncident], until: datetime | None = None
) -> list[Event]:
    """Return an `Event` for each stored incident. Boots after `until` are ignored."""
    similar = _similar_incidents(connection, incidents)
    host_ids = {stored.host_id for stored in (*incidents, *similar)}
    boots_by_host = events.boots(connection, host_ids, until)
    slots = Slots(connection, host_ids)

    def as_event(stored: HostIncident) -> Event:
        """Add to a stored incident its boot, its device, and whether that device has been replaced."""
        boots = boots_by_host[stored.host_id]
        boot = boots.number(stored.incident.boot_id, stored.incident.at)
        device = slots.device_of(stored, boots, boot)
        is_replaced = device is not None and slots.has_successor(stored.host, device, until)
        return Event(*stored, boots, boot, device, is_part_replaced=is_replaced)

    recurring = {(event.host, event.incident): event for event in _recurring(map(as_event, similar))}
    return [recurring.get((stored.host, stored.incident)) or as_event(stored) for stored in incidents]


def _similar_incidents(connection: Connection, incidents: Sequence[HostIncident]) -> list[HostIncident]:
    """Load the earlier critical incidents of the same kinds as these, from all hosts.

    They are needed to see whether a fault keeps coming back on one part, which may have moved between hosts.
    """
    part_faults = [stored.incident for stored in incidents if _blames_part(stored.incident)]
    if not part_faults:
        return []
    times = [incident.at for incident in part_faults]
    kinds = {(incident.kind, incident.summary) for incident in part_faults}
    candidates = events.incidents(connection, [CRITICAL], since=min(times) - RECURS_WITHIN, until=max(times))
    return [stored for stored in candidates if (stored.incident.kind, stored.incident.summary) in kinds]


def _blames_part(incident: Incident) -> bool:
    return incident.blames_part and incident.component is not None


def _recurring(ordered_events: Iterable[Event]) -> Iterator[Event]:
    """Yield the events whose fault is back on the same part after enough reboots, with `recurrence` set.

    The events must come in order of time. A move of the part to another host counts as one reboot.
    """
    #: For each fault on each part: when it happened, and after how many reboots since the first time.
    occurrences: dict[object, list[tuple[datetime, int]]] = defaultdict(list)
    last_events: dict[object, Event] = {}
    for event in ordered_events:
        incident = event.incident
        if not _blames_part(incident):
            continue
        # The dies of one board share its serial, and it is the board that is replaced.
        key = incident.kind, incident.summary, event.serial or (event.host, event.component)
        previous = last_events.get(key, event)
        reboots = occurrences[key][-1][1] if occurrences[key] else 0
        reboots += event.boots.reboots(previous.boot, event.boot) if previous.host == event.host else 1

        recent = [(at, count) for at, count in occurrences[key] if incident.at - at <= RECURS_WITHIN]
        recent.append((incident.at, reboots))
        occurrences[key] = recent
        last_events[key] = event
        _, reboots_at_first = recent[0]
        if reboots - reboots_at_first >= REBOOTS:
            yield replace(event, recurrence=len(recent))


def headline(event: Event) -> str:
    """Return an incident's summary, after its title if that has a number, as "Xid 79" has."""
    if (event.incident.code or "").isdecimal():
        return f"{event.title}: {event.incident.summary}"
    return event.incident.summary


def describe(event: Event) -> str:
    """Describe an incident in one line: "Xid 48: double-bit memory error, 2 times; with Xid 63"."""
    incident = event.incident
    words = [f"{headline(event)}, {incident.errors} times" if incident.errors > 1 else headline(event)]
    if incident.also:
        words.append(f"with {incident.also}")
    if event.recurrence:
        words.append(f"it has come back after {REBOOTS} reboots")
    if event.is_part_replaced:
        words.append(PART_REPLACED)
    return "; ".join(words)


def day(event: Event) -> str:
    return when.local_day(event.incident.at)
