"""Follow a part across slots and hosts, by its serial or another id."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from collector import hostsets, sources
from collector.errors import InputError
from collector.schema import DEVICE_SUBJECTS, Bmc, Device, Host, Port, Record
from db.bulk import batches
from db.changes.pairing import has_same_ids
from db.queries import Connection, events, observations, subjects
from db.queries.changes import HostChange
from reports.rows import Row
from reports.selection.when import TICK

STAY_COLUMNS = ["host", "component", "subject", "description", "first_seen", "last_seen", "current"]

#: The attributes by which a part can be asked for.
IDS: dict[type[Record], tuple[str, ...]] = {
    **{subject: subject.ids for subject in DEVICE_SUBJECTS if subject.ids},
    Port: ("guid", "mac"),
    Host: ("system_serial", "board_serial"),
    Bmc: ("system_serial",),
}


def ids_of(record: Record) -> list[str]:
    """Return the ids of a record that are known, the most reliable first."""
    return [value for name in IDS.get(type(record), ()) if isinstance(value := getattr(record, name), str)]


@dataclass(frozen=True)
class Part:
    """One physical part, with all that the archive has on it."""

    #: Its ids as they are stored. The one that was asked for comes first.
    ids: list[str]
    #: Its records on all hosts, in order. It has none if only a log names it.
    versions: list[subjects.Version]
    hosts: set[str]

    def has(self, ids: Iterable[str | None]) -> bool:
        """Return whether any of these ids is one of the part's."""
        return any(part_id in self.ids for part_id in ids)


def find(connection: Connection, serial: str) -> Part:
    """Find the part that has or had an id, in the hosts' records and in their logs."""
    spellings = _spellings(serial)
    versions = _versions_with_id(connection, spellings)
    ids = [part_id for version in versions for part_id in ids_of(version.record)]
    hosts = {version.host for version in versions}
    for host, _, incident in events.with_logged_id(connection, [*spellings, *map(str.lower, set(ids))]):
        hosts.add(host)
        if incident.logged_id:
            ids.append(incident.logged_id)
    if not ids:
        raise InputError(f'no part has had the serial, UUID, GUID or MAC "{serial}"')
    asked_id_first = sorted(dict.fromkeys(ids), key=lambda part_id: part_id.lower() not in spellings)
    return Part(asked_id_first, versions, hosts)


def _versions_with_id(connection: Connection, spellings: list[str]) -> list[subjects.Version]:
    """Return all past and present records that have a given serial number or other id.

    `spellings` has the ways in which the id may be written.
    """
    versions: list[subjects.Version] = []
    for subject, id_names in IDS.items():
        # A NIC has the ids of its first port, so ports are searched only if nothing else matched.
        if subject is not Port or not versions:
            wanted = dict.fromkeys(id_names, spellings)
            versions += subjects.versions_with_id(connection, subject, wanted, any_case=True)
    return versions


@dataclass(frozen=True)
class Arrival:
    """A part that was put into a host, and the slots that it was in before, on any host."""

    subject: str
    component: str
    id: str
    first_seen: datetime
    earlier: list[Row]
    #: Every id that it has or had.
    ids: list[str]


def arrivals(connection: Connection, changes: Sequence[HostChange]) -> Iterator[tuple[str, Arrival]]:
    """Yield each part that these changes put into a host, together with that host's name."""
    for subject in DEVICE_SUBJECTS:
        if not subject.ids:
            continue
        new_versions = _arrived_versions(connection, subject, changes)
        versions_by_id = _versions_by_id(connection, subject, new_versions)
        for version in new_versions:
            yield version.host, _arrival(connection, version, versions_by_id)


def _arrived_versions(
    connection: Connection, subject: type[Device], changes: Sequence[HostChange]
) -> list[subjects.Version]:
    """Return the first stored record of each device that these changes added or put in as a replacement.

    Only devices of the kind `subject`, such as GPUs, that have a serial number or another id are included.
    """
    times_and_places = set()
    for host_change in changes:
        change = host_change.change
        if change.field == subject.subject and change.kind in ("replaced", "added"):
            times_and_places.add((host_change.host, host_change.first_seen, change.component))
    if not times_and_places:
        return []
    host_ids = observations.host_ids(connection, {host for host, _, _ in times_and_places})
    return [
        version
        for version in subjects.versions_on_hosts(connection, subject, host_ids.values(), subject.ids)
        if (version.host, version.valid_from, version.record.ref.component) in times_and_places
        and ids_of(version.record)
    ]


def _versions_by_id(
    connection: Connection, subject: type[Device], devices: Sequence[subjects.Version]
) -> dict[str, list[subjects.Version]]:
    """Return, for each id of these devices, all past and present records with that id on any host."""
    versions_by_id = defaultdict(list)
    for batch in batches(devices):
        wanted = {name: [getattr(device.record, name) for device in batch] for name in subject.ids}
        for version in subjects.versions_with_id(connection, subject, wanted):
            for part_id in ids_of(version.record):
                versions_by_id[part_id].append(version)
    return versions_by_id


def _arrival(
    connection: Connection, first: subjects.Version, versions_by_id: dict[str, list[subjects.Version]]
) -> Arrival:
    """Describe a part that was put into a host, with the slots and hosts that it was in before.

    `first` is the part's first record in the new slot. `versions_by_id` has all records that share an id with
    it.
    """
    record = first.record
    ids = ids_of(record)
    candidates = dict.fromkeys(version for part_id in ids for version in versions_by_id[part_id])
    earlier_versions = [
        version
        for version in candidates
        if version.valid_from < first.valid_from and _is_same(version.record, record)
    ]
    earlier_versions.sort(key=attrgetter("valid_from"))
    for version in earlier_versions:
        ids += ids_of(version.record)
    earlier_stays = [stay.row for stay in stays(connection, earlier_versions)]
    distinct_ids = list(dict.fromkeys(ids))
    return Arrival(
        record.subject, record.ref.component, ids[0], first.valid_from, earlier_stays, distinct_ids
    )


def _is_same(a: Record, b: Record) -> bool:
    """Return whether two records that share an id are the same part.

    They are not if they are two devices on one board, which have the same serial.
    """
    if isinstance(a, Device) and isinstance(b, Device) and a.shares_first_id:
        return has_same_ids(a, b)
    return True


def _spellings(serial: str) -> list[str]:
    """Return the ways in which an id may be stored.

    Tools write a GUID or a MAC with and without separators, and a UUID with and without `GPU-`.
    """
    text = serial.strip().lower()
    digits = re.sub(r"^0x|[:.-]", "", text)
    return [text, f"gpu-{text}", f"0x{digits}", ":".join(re.findall("..", digits))] if text else []


class Stay(NamedTuple):
    """A period that a part spent in one slot."""

    #: It has the `STAY_COLUMNS`.
    row: Row
    versions: list[subjects.Version]


def stays(connection: Connection, versions: Sequence[subjects.Version]) -> list[Stay]:
    """Return the periods that one part spent in each slot (its "stays"), the earliest first.

    `versions` has the part's records over time. Records that follow each other in one slot form one stay.
    """
    version_groups: list[list[subjects.Version]] = []
    groups_by_end: dict[tuple[object, ...], list[subjects.Version]] = {}
    for version in versions:
        host, record, start, end = version
        slot = record.ref.component if not isinstance(record, Device) or record.is_placed() else None
        # A version that begins where another ended is the same stay, with some other value changed.
        group = groups_by_end.pop((host, slot, start), [])
        if not group:
            version_groups.append(group)
        group.append(version)
        groups_by_end[host, slot, end] = group
    version_groups.sort(key=lambda group: (group[0].valid_from, hostsets.natural_order(group[0].host)))
    return [Stay(_row(connection, group), group) for group in version_groups]


def _row(connection: Connection, versions: Sequence[subjects.Version]) -> Row:
    """Return the table row for a period that a part spent in one slot, from its records in that period."""
    host, record, start, end = versions[-1]
    track = sources.track_of(record.subject)
    just_before_end = end - TICK if end else None
    last = observations.latest(connection, host=host, successful=True, at=just_before_end, track=track).get(
        host
    )
    return {
        "host": host,
        "component": record.ref.component or None,
        "subject": record.subject,
        "description": record.describe(),
        "first_seen": versions[0].valid_from,
        "last_seen": last.at if last else start,
        "current": end is None and host not in observations.retired(connection),
    }
