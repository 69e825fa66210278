"""Follow a part across slots and hosts, by its serial or another id."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, RowMapping, func, or_, select

from collector import hostsets
from collector.errors import InputError
from collector.schema import SUBJECTS, Device, Host, Port, Record
from db.maintenance import host_names
from db.models.observations import HOST_NAMES
from db.queries import observations, versions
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
    """A part that was put in, and its stays until then, here or on other hosts."""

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
        table = versions.table_of(subject)
        query = select(table).filter_by(host_id=host_id).order_by(table.c.valid_from, table.c.id)
        for row in connection.execute(query).mappings().all():
            at, component = row["valid_from"], _record(subject, row).ref.component
            known = {name: row[name] for name in ids if isinstance(row[name], str)}
            if known and (at, component) in came:
                same = or_(*(table.c[name] == value for name, value in known.items()))
                earlier = _stays(connection, subject, same & (table.c.valid_from < at))
                yield Arrival(subject.subject, component, next(iter(known.values())), at, earlier)


def stays(connection: Connection, serial: str) -> Table:
    """Each stay of a part in a slot, the earliest first."""
    found: list[Row] = []
    for subject, ids in IDS.items():
        # A NIC has the ids of its first port.
        if subject is not Port or not found:
            columns = versions.table_of(subject).c
            named = or_(*(func.lower(columns[name]).in_(_spellings(serial)) for name in ids))
            found += _stays(connection, subject, named)
    if not found:
        raise InputError(f'no part has had the serial, UUID, GUID or MAC "{serial}"')
    found.sort(key=lambda stay: (stay["first_seen"], hostsets.natural_order(str(stay["host"]))))
    return Table(STAY_COLUMNS, found)


def _spellings(serial: str) -> list[str]:
    """Tools write a GUID or a MAC with and without separators, and a UUID with and without GPU-."""
    text = serial.strip().lower()
    digits = re.sub(r"^0x|[:.-]", "", text)
    return [text, f"gpu-{text}", f"0x{digits}", ":".join(re.findall("..", digits))] if text else []


def _record(subject: type[Record], row: RowMapping) -> Record:
    return subject(**{name: row[name] for name in subject.stored()})


def _stays(connection: Connection, subject: type[Record], which: ColumnElement[bool]) -> list[Row]:
    table, retired = versions.table_of(subject), host_names.retired(connection)
    query = (
        select(HOST_NAMES.c.name.label("_host"), table)
        .join(HOST_NAMES)
        .where(which)
        .order_by(table.c.valid_from, table.c.id)
    )
    stays: list[Row] = []
    ends: dict[tuple[object, ...], Row] = {}
    for row in connection.execute(query).mappings().all():
        record = _record(subject, row)
        place = record.ref.component if not isinstance(record, Device) or record.is_placed() else None
        # A row that begins where another ended is the same stay, with some other value changed.
        stay = ends.pop((row["_host"], place, row["valid_from"]), None)
        if stay is None:
            stay = {"host": row["_host"], "subject": subject.subject, "first_seen": row["valid_from"]}
            stays.append(stay)
        ends[row["_host"], place, row["valid_to"]] = stay
        before = row["valid_to"] and row["valid_to"] - TICK
        last = observations.latest(connection, host=row["_host"], successful=True, at=before).get(
            row["_host"]
        )
        stay |= {
            "component": record.ref.component or None,
            "description": record.describe(),
            "last_seen": last.at if last else row["valid_from"],
            "current": row["valid_to"] is None and row["_host"] not in retired,
        }
    return [{column: stay[column] for column in STAY_COLUMNS} for stay in stays]
