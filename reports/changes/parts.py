"""Follow a part across slots and hosts, by its serial or another id."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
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
    """Those that are known, the best first."""
    return [value for name in IDS.get(type(record), ()) if isinstance(value := getattr(record, name), str)]


@dataclass(frozen=True)
class Part:
    #: Its ids, the one that was asked for first, as they are stored.
    ids: list[str]
    #: Its records on all hosts, in order. It has none if only a log names it.
    versions: list[subjects.Version]
    hosts: set[str]

    def has(self, ids: Iterable[str | None]) -> bool:
        return any(each in self.ids for each in ids)


def find(connection: Connection, serial: str) -> Part:
    spellings = _spellings(serial)
    versions: list[subjects.Version] = []
    for subject, names in IDS.items():
        # A NIC has the ids of its first port, so ports are searched only if nothing else matched.
        if subject is not Port or not versions:
            versions += subjects.versions_with_id(
                connection, subject, dict.fromkeys(names, spellings), any_case=True
            )
    ids = [each for version in versions for each in ids_of(version.record)]
    logged = events.with_logged_id(connection, [*spellings, *map(str.lower, set(ids))])
    ids += filter(None, (each.incident.logged_id for each in logged))
    if not ids:
        raise InputError(f'no part has had the serial, UUID, GUID or MAC "{serial}"')
    ids = sorted(dict.fromkeys(ids), key=lambda each: each.lower() not in spellings)
    return Part(ids, versions, {each.host for each in versions} | {each.host for each in logged})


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
    """Each with its host."""
    hosts = cache(lambda: observations.latest(connection))
    for subject in (subject for subject in DEVICE_SUBJECTS if subject.ids):
        came = {
            (item.host, item.first_seen, item.change.component)
            for item in changes
            if item.change.field == subject.subject and item.change.kind in ("replaced", "added")
        }
        host_ids = {hosts()[host].host_id for host, _, _ in came}
        arrived = [
            each
            for each in subjects.versions_on_hosts(connection, subject, host_ids, subject.ids)
            if (each.host, each.valid_from, each.record.ref.component) in came and ids_of(each.record)
        ]
        by_id = defaultdict(list)
        for batch in batches(arrived):
            known = {name: [getattr(each.record, name) for each in batch] for name in subject.ids}
            for version in subjects.versions_with_id(connection, subject, known):
                for each in ids_of(version.record):
                    by_id[each].append(version)
        for host, record, at, _ in arrived:
            same = dict.fromkeys(version for each in ids_of(record) for version in by_id[each])
            earlier = [each for each in same if each.valid_from < at and _is_same(each.record, record)]
            earlier.sort(key=lambda each: each.valid_from)
            rows = [stay.row for stay in stays(connection, earlier)]
            ids = list(dict.fromkeys([*ids_of(record), *(one for e in earlier for one in ids_of(e.record))]))
            yield host, Arrival(subject.subject, record.ref.component, ids[0], at, rows, ids)


def _is_same(a: Record, b: Record) -> bool:
    """False for a device's twin on one board, which has the same serial."""
    return not (isinstance(a, Device) and isinstance(b, Device) and a.shares_first_id) or has_same_ids(a, b)


def _spellings(serial: str) -> list[str]:
    """Tools write a GUID or a MAC with and without separators, and a UUID with and without GPU-."""
    text = serial.strip().lower()
    digits = re.sub(r"^0x|[:.-]", "", text)
    return [text, f"gpu-{text}", f"0x{digits}", ":".join(re.findall("..", digits))] if text else []


class Stay(NamedTuple):
    """A period that a part spent in one slot."""

    #: It has the `STAY_COLUMNS`.
    row: Row
    versions: list[subjects.Version]


def stays(connection: Connection, versions: Sequence[subjects.Version]) -> list[Stay]:
    """The earliest first."""
    runs: list[list[subjects.Version]] = []
    ends: dict[tuple[object, ...], list[subjects.Version]] = {}
    for version in versions:
        host, record, start, end = version
        place = record.ref.component if not isinstance(record, Device) or record.is_placed() else None
        # A version that begins where another ended is the same stay, with some other value changed.
        if not (run := ends.pop((host, place, start), [])):
            runs.append(run)
        run.append(version)
        ends[host, place, end] = run
    runs.sort(key=lambda run: (run[0].valid_from, hostsets.natural_order(run[0].host)))
    return [Stay(_row(connection, run), run) for run in runs]


def _row(connection: Connection, run: Sequence[subjects.Version]) -> Row:
    host, record, start, end = run[-1]
    track = sources.track_of(record.subject)
    last = observations.latest(
        connection, host=host, successful=True, at=end and end - TICK, track=track
    ).get(host)
    return {
        "host": host,
        "component": record.ref.component or None,
        "subject": record.subject,
        "description": record.describe(),
        "first_seen": run[0].valid_from,
        "last_seen": last.at if last else start,
        "current": end is None and host not in observations.retired(connection),
    }
