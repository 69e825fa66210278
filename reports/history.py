"""The life of a host, and of a part across hosts."""

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from sqlalchemy import Connection, func, or_, select

from collector import hostsets
from collector.errors import InputError, unknown
from collector.facts import Device, Record
from collector.records import SUBJECTS, Host, Port
from db import names, observations, versions
from db.changes import HostChange
from db.models.history import ChangeRow
from db.models.record import HostName, Observation
from reports import drift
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
class Life:
    host: str
    first_seen: datetime | None
    last_seen: datetime | None
    retired_at: datetime | None
    changes: list[HostChange]
    outages: list[Outage]


def of_host(connection: Connection, host: str, consequences: bool) -> Life:
    last = observations.latest(connection, host=host).get(host)
    if last is None:
        raise InputError(unknown("host", host, observations.host_names(connection), "`inv hosts` lists them"))
    tries = connection.execute(
        select(Observation.observed_at, Observation.failure, Observation.detail)
        .filter_by(host_id=last.host_id)
        .order_by(Observation.observed_at, Observation.id)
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
    changes = drift.matching(connection, [ChangeRow.host_id == last.host_id], consequences=consequences)
    changes.sort(key=lambda item: item.first_seen or last.at)
    return Life(
        host,
        min(seen, default=None),
        max(seen, default=None),
        names.retired(connection).get(host),
        changes,
        outages,
    )


def of_part(connection: Connection, serial: str) -> Table:
    """Each stay of a part in a slot, the earliest first."""
    stays: list[Row] = []
    for subject, ids in IDS.items():
        # A NIC has the ids of its first port.
        if subject is not Port or not stays:
            stays += _stays(connection, subject, ids, _spellings(serial))
    if not stays:
        raise InputError(f'no part has had the serial, UUID, GUID or MAC "{serial}"')
    stays.sort(key=lambda stay: (stay["first_seen"], hostsets.natural_order(str(stay["host"]))))
    return Table(STAY_COLUMNS, stays)


def _spellings(serial: str) -> list[str]:
    """Tools write a GUID or a MAC with and without separators, and a UUID with and without GPU-."""
    text = serial.strip().lower()
    digits = re.sub(r"^0x|[:.-]", "", text)
    return [text, f"gpu-{text}", f"0x{digits}", ":".join(re.findall("..", digits))] if text else []


def _stays(
    connection: Connection, subject: type[Record], ids: tuple[str, ...], spellings: list[str]
) -> list[Row]:
    table, retired = versions.table_of(subject), names.retired(connection)
    query = (
        select(HostName.name.label("_host"), table)
        .join(HostName)
        .where(or_(*(func.lower(table.c[name]).in_(spellings) for name in ids)))
        .order_by(table.c.valid_from, table.c.id)
    )
    stays: list[Row] = []
    ends: dict[tuple[object, ...], Row] = {}
    for row in connection.execute(query).mappings().all():
        record = subject(**{name: row[name] for name in subject.stored()})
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
