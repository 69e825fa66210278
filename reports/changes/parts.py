"""Follow a part across slots and hosts, by its serial or another id."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from collector import hostsets
from collector.errors import InputError
from collector.schema import SUBJECTS, Device, Host, Port, Record
from db.changes.pairing import has_same_ids
from db.queries import Connection, observations, subjects
from db.queries.changes import HostChange
from reports.rows import Row, Table
from reports.selection.when import TICK

STAY_COLUMNS = ["host", "component", "subject", "description", "first_seen", "last_seen", "current"]

#: The attributes by which a part can be asked for.
IDS: dict[type[Record], tuple[str, ...]] = {
    **{subject: subject.ids for subject in SUBJECTS if issubclass(subject, Device) and subject.ids},
    Port: ("guid", "mac"),
    Host: ("system_serial", "board_serial"),
}


@dataclass(frozen=True)
class Arrival:
    """A part that was put into a host, and the slots that it was in before, on any host."""

    subject: str
    component: str
    id: str
    first_seen: datetime
    earlier: list[Row]


def arrivals(connection: Connection, host_id: int, changes: Sequence[HostChange]) -> Iterator[Arrival]:
    for subject, ids in IDS.items():
        came = {
            (item.first_seen, item.change.component)
            for item in changes
            if item.change.field == subject.subject and item.change.kind in ("replaced", "added")
        }
        if not came or not issubclass(subject, Device):
            continue
        for _, record, at, _ in subjects.versions_on_host(connection, subject, host_id):
            known = {name: [value] for name in ids if isinstance(value := getattr(record, name), str)}
            if known and (at, record.ref.component) in came:
                same = subjects.versions_with_id(connection, subject, known)
                earlier = _stays(
                    connection,
                    [each for each in same if each.valid_from < at and _is_same(each.record, record)],
                )
                yield Arrival(
                    subject.subject, record.ref.component, next(iter(known.values()))[0], at, earlier
                )


def _is_same(a: Record, b: Record) -> bool:
    """False for a device's twin on one board, which has the same serial."""
    return not (isinstance(a, Device) and isinstance(b, Device) and a.shares_first_id) or has_same_ids(a, b)


def stays(connection: Connection, serial: str) -> Table:
    """List each period that a part spent in one slot, the earliest first."""
    found: list[Row] = []
    for subject, ids in IDS.items():
        # A NIC has the ids of its first port, so ports are searched only if nothing else matched.
        if subject is not Port or not found:
            spellings = dict.fromkeys(ids, _spellings(serial))
            found += _stays(
                connection, subjects.versions_with_id(connection, subject, spellings, any_case=True)
            )
    if not found:
        raise InputError(f'no part has had the serial, UUID, GUID or MAC "{serial}"')
    found.sort(key=lambda stay: (stay["first_seen"], hostsets.natural_order(str(stay["host"]))))
    return Table(STAY_COLUMNS, found)


def _spellings(serial: str) -> list[str]:
    """Tools write a GUID or a MAC with and without separators, and a UUID with and without GPU-."""
    text = serial.strip().lower()
    digits = re.sub(r"^0x|[:.-]", "", text)
    return [text, f"gpu-{text}", f"0x{digits}", ":".join(re.findall("..", digits))] if text else []


def _stays(connection: Connection, versions: Sequence[subjects.Version]) -> list[Row]:
    retired = observations.retired(connection)
    stays: list[Row] = []
    ends: dict[tuple[object, ...], Row] = {}
    for host, record, start, end in versions:
        place = record.ref.component if not isinstance(record, Device) or record.is_placed() else None
        # A version that begins where another ended is the same stay, with some other value changed.
        stay = ends.pop((host, place, start), None)
        if stay is None:
            stay = {"host": host, "subject": record.subject, "first_seen": start}
            stays.append(stay)
        ends[host, place, end] = stay
        last = observations.latest(connection, host=host, successful=True, at=end and end - TICK).get(host)
        stay |= {
            "component": record.ref.component or None,
            "description": record.describe(),
            "last_seen": last.at if last else start,
            "current": end is None and host not in retired,
        }
    return [{column: stay[column] for column in STAY_COLUMNS} for stay in stays]
