"""The life of a host, and of a part across hosts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from sqlalchemy import ColumnElement, Connection, RowMapping, func, or_, select

from collector import hostsets
from collector.errors import InputError, unknown
from collector.facts import Device, Record
from collector.records import SUBJECTS, Host, Port
from db import names, observations, versions
from db.changes import HostChange
from db.models.history import CHANGES
from db.models.record import HOST_NAMES, OBSERVATIONS
from reports import drift
from reports import names as field_names
from reports.rows import Row, Table
from reports.when import TICK

STAY_COLUMNS = ["host", "component", "subject", "description", "first_seen", "last_seen", "current"]

#: The attributes by which a part can be asked for.
IDS: dict[type[Record], tuple[str, ...]] = {
    **{subject: subject.ids for subject in SUBJECTS if issubclass(subject, Device) and subject.ids},
    Port: ("guid", "mac"),
    Host: ("system_serial", "board_serial"),
}


@dataclass(frozen=True)
class Outage:
    """Tries in a row that failed."""

    first_failed: datetime
    last_failed: datetime
    tries: int
    reason: str
    detail: str
    back_at: datetime | None


@dataclass(frozen=True)
class Arrival:
    """A part that was put in, and its stays until then, here or on other hosts."""

    subject: str
    component: str
    id: str
    first_seen: datetime
    earlier: list[Row]


@dataclass(frozen=True)
class Life:
    host: str
    first_seen: datetime | None
    last_seen: datetime | None
    retired_at: datetime | None
    changes: list[HostChange]
    outages: list[Outage]
    arrivals: list[Arrival]


def of_host(connection: Connection, host: str, consequences: bool, patterns: Sequence[str] = ()) -> Life:
    field_names.check(connection, patterns)
    last = observations.latest(connection, host=host).get(host)
    if last is None:
        raise InputError(unknown("host", host, observations.host_names(connection), "`inv hosts` lists them"))
    tries = connection.execute(
        select(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.failure, OBSERVATIONS.c.detail)
        .filter_by(host_id=last.host_id)
        .order_by(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.id)
    ).all()
    runs = [list(run) for _, run in groupby(tries, key=lambda each: each.failure is None)]
    outages = [
        Outage(
            run[0].observed_at,
            run[-1].observed_at,
            len(run),
            run[-1].failure,
            run[-1].detail,
            after[0].observed_at if after else None,
        )
        for run, after in zip(runs, [*runs[1:], []], strict=True)
        if run[0].failure
    ]
    seen = [each.observed_at for each in tries if each.failure is None]
    changes = drift.matching(connection, [CHANGES.c.host_id == last.host_id], patterns, consequences)
    changes.sort(key=lambda item: item.first_seen or last.at)
    return Life(
        host,
        min(seen, default=None),
        max(seen, default=None),
        names.retired(connection).get(host),
        changes,
        outages,
        list(_arrivals(connection, last.host_id, changes)),
    )


def _arrivals(connection: Connection, host_id: int, changes: Sequence[HostChange]) -> Iterator[Arrival]:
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
                stays = _stays(connection, subject, same & (table.c.valid_from < at))
                yield Arrival(subject.subject, component, next(iter(known.values())), at, stays)


def of_part(connection: Connection, serial: str) -> Table:
    """Each stay of a part in a slot, the earliest first."""
    stays: list[Row] = []
    for subject, ids in IDS.items():
        # A NIC has the ids of its first port.
        if subject is not Port or not stays:
            columns = versions.table_of(subject).c
            named = or_(*(func.lower(columns[name]).in_(_spellings(serial)) for name in ids))
            stays += _stays(connection, subject, named)
    if not stays:
        raise InputError(f'no part has had the serial, UUID, GUID or MAC "{serial}"')
    stays.sort(key=lambda stay: (stay["first_seen"], hostsets.natural_order(str(stay["host"]))))
    return Table(STAY_COLUMNS, stays)


def _spellings(serial: str) -> list[str]:
    """Tools write a GUID or a MAC with and without separators, and a UUID with and without GPU-."""
    text = serial.strip().lower()
    digits = re.sub(r"^0x|[:.-]", "", text)
    return [text, f"gpu-{text}", f"0x{digits}", ":".join(re.findall("..", digits))] if text else []


def _record(subject: type[Record], row: RowMapping) -> Record:
    return subject(**{name: row[name] for name in subject.stored()})


def _stays(connection: Connection, subject: type[Record], which: ColumnElement[bool]) -> list[Row]:
    table, retired = versions.table_of(subject), names.retired(connection)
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
