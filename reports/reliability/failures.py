"""Failures: each is one episode of critical findings or incidents on one part."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from collector.events.meaning import CRITICAL
from collector.schema import DEVICE_SUBJECTS, SUBJECTS_BY_NAME, Dimm, Gpu, Link, MemoryErrors, fields
from db.queries import Connection, service
from db.queries import events as stored_events
from db.queries.ledger import Ending, Entry
from db.queries.service import Stay
from reports import events
from reports.audit import rules, symptoms
from reports.events import Event
from reports.ledger import lifetimes
from reports.reliability.service import HOST, card_of
from reports.selection.spans import EVER, OPEN, Span

#: A finding that ended in one of these ways was intended, or turned out to be no fault.
_NO_FAILURES = (Ending.INTENDED, Ending.PEERS, Ending.INVENTORY, Ending.UPKEEP)
#: The type of part that each of these subjects and fields is about. Their declarations do not say it.
_TYPES = {Link.subject: Gpu.subject, MemoryErrors.subject: Dimm.subject, "host.memory_bytes": Dimm.subject}
_DEVICE_TYPES = {subject.subject for subject in DEVICE_SUBJECTS}


class Place(NamedTuple):
    """Where a part sits: its host, its type such as gpu, and its PCI address or slot."""

    host: str
    type: str
    #: Empty for the host itself, and for a part that nothing names.
    component: str


@dataclass
class Failure:
    place: Place
    start: datetime
    #: When all its findings had ended. It is `OPEN` while one is open, and equals `start` if it had no
    #: finding.
    end: datetime
    is_repaired: bool
    #: The rules and incidents that showed it.
    causes: list[str]
    serial: str | None = None


def within(
    connection: Connection, entries: Iterable[Entry], host_ids: Mapping[str, int], span: Span
) -> list[Failure]:
    """Return the failures of these hosts that began within a span of time, in order."""
    start, end = span
    critical_entries = [entry for entry in entries if _is_failure(entry) and entry.key.host in host_ids]
    critical_events = _critical_events(connection, host_ids, span)

    hosts = {entry.key.host for entry in critical_entries} | {event.host for event in critical_events}
    parts = _Parts(connection, {host: host_ids[host] for host in hosts}, end)
    by_place: dict[Place, list[Failure]] = defaultdict(list)
    for entry in sorted(critical_entries, key=attrgetter("opened_at")):
        place = _place_of(entry, parts)
        _add_finding(by_place[place], place, entry)
    for place, boot_events in _by_place_and_boot(critical_events):
        _add_incidents(connection, by_place[place], place, boot_events)

    failures = []
    for failure in chain(*by_place.values()):
        if start <= failure.start <= end:
            failure.serial = parts.serial(failure.place, failure.start)
            failure.is_repaired = failure.is_repaired and failure.end <= end
            failures.append(failure)
    return sorted(failures, key=attrgetter("start", "place"))


def _critical_events(connection: Connection, hosts: Container[str], span: Span) -> list[Event]:
    """Return the critical incidents of these hosts. Boots from before inv watched a host are left out."""
    start, end = span
    incidents = stored_events.incidents(connection, [CRITICAL], since=start, until=end)
    of_hosts = [incident for incident in incidents if incident.host in hosts]
    return [event for event in events.of_incidents(connection, of_hosts, end) if not event.is_history]


def _is_failure(entry: Entry) -> bool:
    return entry.severity == CRITICAL and entry.ended_by not in _NO_FAILURES


class _Parts:
    """The parts that some hosts have had, by host and place."""

    def __init__(self, connection: Connection, host_ids: Mapping[str, int], until: datetime) -> None:
        """Load which parts these hosts have had in each slot, up to the time `until`."""
        names = {host_id: host for host, host_id in host_ids.items()}
        self._stays: dict[Place, list[Stay]] = defaultdict(list)
        for subject in DEVICE_SUBJECTS:
            for stay in service.stays(connection, subject, (EVER, until), names):
                self._stays[Place(names[stay.host_id], subject.subject, stay.component or "")].append(stay)

    def place(self, host: str, component: str) -> Place:
        """Return the part to blame for a failure at a PCI address or slot (`component`) of a host.

        If the host has never had a part there, the host itself is blamed.
        """
        for subject in DEVICE_SUBJECTS:
            place = Place(host, subject.subject, card_of(subject.subject, component))
            if place in self._stays:
                return place
        return Place(host, HOST, "")

    def serial(self, place: Place, at: datetime) -> str | None:
        """Return the id of the part that was in a place at a time, or else was last there before that."""
        earlier = [stay for stay in self._stays.get(place, ()) if stay.first_seen <= at]
        holding = [stay for stay in earlier if (stay.last_seen or OPEN) >= at] or earlier
        return max(holding, key=lambda stay: stay.first_seen).part_id if holding else None


def _place_of(entry: Entry, parts: _Parts) -> Place:
    """Return the part to blame for a critical finding, such as one GPU, or else the host as a whole."""
    host, _, field, component, _ = entry.key
    if field == rules.INCIDENT:
        return parts.place(host, component)
    if fields.is_software(field) and not lifetimes.finding_of(entry).rule.fatal:
        return Place(host, HOST, "")  # A wrong library is one failure, and not one for each GPU.
    subject = (symptoms.counted_subject(field) or field).partition(".")[0]
    belongs_to = SUBJECTS_BY_NAME[subject].belongs_to if subject in SUBJECTS_BY_NAME else ""
    part_type = _TYPES.get(field) or _TYPES.get(subject) or belongs_to or subject
    if part_type not in _DEVICE_TYPES:
        return Place(host, HOST, "")
    return Place(host, part_type, card_of(part_type, component))


def _add_finding(failures: list[Failure], place: Place, entry: Entry) -> None:
    """Add a critical finding (`entry`) to the list of one part's failures, which is in order of time.

    If the part's last failure had not ended when the finding opened, the finding is part of that failure.
    Otherwise it starts a new one.
    """
    cause = entry.key.aspect if entry.key.field == rules.INCIDENT else entry.key.rule
    end, is_repaired = entry.cleared_at or OPEN, entry.ended_by is Ending.REPAIR
    if not failures or (failures[-1].end <= entry.opened_at and failures[-1].start < entry.opened_at):
        failures.append(Failure(place, entry.opened_at, end, is_repaired, [cause]))
        return
    last = failures[-1]
    last.causes.append(cause)
    if end > last.end:
        last.end, last.is_repaired = end, is_repaired


def _by_place_and_boot(critical_events: Iterable[Event]) -> Iterator[tuple[Place, list[Event]]]:
    """Group incidents by the part that they happened on and by boot, and yield (part, incidents).

    An incident on no known device counts against its host.
    """
    grouped = defaultdict(list)
    for event in critical_events:
        place = Place(event.host, HOST, "")
        if device := event.device:
            place = Place(event.host, device.subject, card_of(device.subject, device.ref.component))
        grouped[place, event.boot].append(event)
    for (place, _), boot_events in grouped.items():
        yield place, boot_events


def _add_incidents(
    connection: Connection, failures: list[Failure], place: Place, boot_events: Sequence[Event]
) -> None:
    """Add a part's incidents of one boot to its failures.

    They join a failure that was open at some time between the first incident and the next scan. If there is
    no such failure, they become a new one.
    """
    first = boot_events[0]
    began_at, titles = first.incident.at, [event.title for event in boot_events]
    last_at = boot_events[-1].incident.last_at
    seen_at = service.next_capture(connection, first.host_id, last_at) or OPEN
    for failure in failures:
        if failure.start <= seen_at and failure.end > began_at:
            failure.causes += titles
            return
    failures.append(Failure(place, began_at, began_at, is_repaired=False, causes=titles))
