"""Read and write the ledger of findings, their acknowledgements, and the stored judgement."""

import json
import zlib
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, insert, or_, select, update

from collector.probe.wire import digest
from db.bulk import batches
from db.models.ledger import ACKNOWLEDGEMENTS, JUDGEMENTS, LEDGER
from db.models.observations import HOST_NAMES, SCANS
from db.queries.scans import FORGOTTEN


class Key(NamedTuple):
    """What identifies a finding. Its wording and its value play no part."""

    host: str
    rule: str
    field: str
    component: str = ""
    #: See `Fault.aspects`.
    aspect: str = ""


class State(StrEnum):
    """How an open finding stands. One that has ended keeps its last state."""

    #: The audit lists it, as a finding or as acknowledged.
    LISTED = "listed"
    WAIVED = "waived"
    #: Its value is unread, or a worse finding explains it.
    HIDDEN = "hidden"


class Ending(StrEnum):
    """Why a finding has ended. With `REPAIR` it has *cleared*, and with any other reason it is *closed*."""

    REPAIR = "repair"
    INTENDED = "intended"
    PEERS = "peers"
    INVENTORY = "inventory"
    FEED = "feed"
    RELEASE = "release"
    RETIREMENT = "retirement"
    UPKEEP = "upkeep"


class Entry(NamedTuple):
    """One finding on one part, with its lifetime."""

    id: str
    key: Key
    severity: str
    state: State
    #: The finding as it was last seen, as JSON.
    details: str
    #: The times of the observations that first showed it, and that showed it gone.
    opened_at: datetime
    cleared_at: datetime | None = None
    ended_by: Ending | None = None
    #: True from its end until a mail has dealt with that.
    awaits_mail: bool = False

    def was_open_within(self, start: datetime, end: datetime | None) -> bool:
        has_opened = end is None or self.opened_at <= end
        return has_opened and (self.cleared_at is None or self.cleared_at > start)


class Acknowledgement(NamedTuple):
    """Someone knows of a finding, or wanted the state that it is about."""

    finding_id: str
    #: What the clock said. All acknowledgements of one command have the same stamp.
    stamped_at: datetime
    #: The time from which it holds, which is that of the host's newest observation when it was made.
    at: datetime
    until: datetime | None
    reason: str
    is_intended: bool
    #: How bad the finding and its consequences were, as JSON.
    details: str
    #: True once it has been taken back, or the host has left the intended state.
    has_ended: bool = False


class StoredJudgement(NamedTuple):
    serial: int
    is_outdated: bool
    basis: str


_ENTRY_COLUMNS = LEDGER.c[("id", *Key._fields, *Entry._fields[2:])]


def open_entries(connection: Connection, at: datetime | None = None) -> list[Entry]:
    """Return the findings that are open now, or were open at a time."""
    if at is None:
        return _entries(connection, LEDGER.c.cleared_at.is_(None))
    return entries_within(connection, at, at)


def entries_within(connection: Connection, start: datetime | None, end: datetime | None) -> list[Entry]:
    """Return the findings that were open at any time between `start` and `end`. None is no limit."""
    conditions: list[ColumnElement[bool]] = []
    if start:
        conditions.append(or_(LEDGER.c.cleared_at.is_(None), LEDGER.c.cleared_at > start))
    if end:
        conditions.append(LEDGER.c.opened_at <= end)
    return _entries(connection, *conditions)


def entries_of_hosts(connection: Connection, hosts: Iterable[str]) -> list[Entry]:
    return [entry for batch in batches(hosts) for entry in _entries(connection, LEDGER.c.host.in_(batch))]


def entries_awaiting_mail(connection: Connection) -> list[Entry]:
    return _entries(connection, LEDGER.c.awaits_mail)


def intended_entries(connection: Connection) -> list[Entry]:
    """Return the findings that a user closed with `inv ack --intended`, where that still applies."""
    holding = select(ACKNOWLEDGEMENTS.c.finding_id).filter_by(is_intended=True, has_ended=False)
    return _entries(connection, LEDGER.c.id.in_(holding))


def _entries(connection: Connection, *conditions: ColumnElement[bool]) -> list[Entry]:
    """Return the findings that meet these SQL conditions, in the order in which they opened."""
    query = select(*_ENTRY_COLUMNS).where(*conditions).order_by(LEDGER.c.opened_at, LEDGER.c.id)
    entries = []
    for finding_id, *cells in connection.execute(query):
        *key, severity, state, details, opened_at, cleared_at, ended_by, awaits_mail = cells
        lifetime = opened_at, cleared_at, ended_by and Ending(ended_by), awaits_mail
        entries.append(Entry(finding_id, Key(*key), severity, State(state), details, *lifetime))
    return entries


def save_entries(connection: Connection, entries: Iterable[Entry]) -> None:
    """Store findings in the ledger. Each replaces any stored finding with the same id."""
    for batch in batches(entries):
        connection.execute(delete(LEDGER).where(LEDGER.c.id.in_([entry.id for entry in batch])))
        connection.execute(insert(LEDGER), list(map(_row, batch)))


def _row(entry: Entry) -> dict[str, Any]:
    row = entry._asdict() | entry.key._asdict()
    del row["key"]
    return row


def drop_entries(connection: Connection, finding_ids: Iterable[str]) -> None:
    """Delete findings from the ledger, together with their acknowledgements."""
    for batch in batches(finding_ids):
        connection.execute(delete(ACKNOWLEDGEMENTS).where(ACKNOWLEDGEMENTS.c.finding_id.in_(batch)))
        connection.execute(delete(LEDGER).where(LEDGER.c.id.in_(batch)))


def mark_mailed(connection: Connection, finding_ids: Iterable[str]) -> None:
    for batch in batches(finding_ids):
        connection.execute(update(LEDGER).where(LEDGER.c.id.in_(batch)).values(awaits_mail=False))


def acknowledgements(connection: Connection, with_ended: bool = False) -> list[Acknowledgement]:
    """Return the acknowledgements in order, whether their findings are still open or not."""
    query = select(*ACKNOWLEDGEMENTS.c[Acknowledgement._fields])
    if not with_ended:
        query = query.filter_by(has_ended=False)
    query = query.order_by(ACKNOWLEDGEMENTS.c.stamped_at, ACKNOWLEDGEMENTS.c.finding_id)
    return list(map(Acknowledgement._make, connection.execute(query)))


def save_acknowledgements(connection: Connection, changed: Iterable[Acknowledgement]) -> None:
    """Store acknowledgements.

    Each replaces any stored one for the same finding that was made at the same time.
    """
    for acknowledgement in changed:
        same = {"finding_id": acknowledgement.finding_id, "stamped_at": acknowledgement.stamped_at}
        connection.execute(delete(ACKNOWLEDGEMENTS).filter_by(**same))
        connection.execute(insert(ACKNOWLEDGEMENTS), acknowledgement._asdict())


def stored_judgement(connection: Connection) -> StoredJudgement | None:
    row = connection.execute(select(*JUDGEMENTS.c[StoredJudgement._fields])).first()
    return StoredJudgement._make(row) if row else None


def judgement_body(connection: Connection) -> bytes:
    return zlib.decompress(connection.execute(select(JUDGEMENTS.c.body)).scalar_one())


def save_judgement(connection: Connection, basis: str, body: bytes) -> None:
    """Store the result of an audit of the whole fleet, in place of the previous result.

    `basis` describes the audit's inputs, so that a later command can tell whether the result is out of date.
    """
    serial = connection.scalar(select(JUDGEMENTS.c.serial)) or 0
    connection.execute(delete(JUDGEMENTS))
    row = StoredJudgement(serial + 1, is_outdated=False, basis=basis)._asdict()
    connection.execute(insert(JUDGEMENTS).values(**row, body=zlib.compress(body)))


def note_change(connection: Connection) -> None:
    """Make a run that is judging the fleet right now read the ledger again, before it stores its result."""
    connection.execute(update(JUDGEMENTS).values(serial=JUDGEMENTS.c.serial + 1))


def mark_outdated(connection: Connection) -> None:
    """Mark the stored judgement as out of date, so that the next run judges the fleet again."""
    connection.execute(update(JUDGEMENTS).values(is_outdated=True))
    note_change(connection)


def upkeep_digest(connection: Connection) -> str:
    """Return a digest that shows whether the archive was edited since an audit.

    It changes when a host is added, deleted, renamed or retired, when a host's history is derived again, and
    when a run is forgotten.
    """
    columns = HOST_NAMES.c["id", "name", "replays", "derived_with", "retired_at"]
    hosts = [tuple(row) for row in connection.execute(select(*columns).order_by(HOST_NAMES.c.id))]
    forgotten = connection.scalar(select(func.count()).where(SCANS.c.command == FORGOTTEN))
    return digest(json.dumps([hosts, forgotten], default=str).encode())
