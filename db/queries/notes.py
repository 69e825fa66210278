"""People's notes on hosts and parts."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, insert, select, update

from db.archive import has_had
from db.models.events import NOTES
from db.models.observations import HOST_NAMES


class Note(NamedTuple):
    id: int
    #: One of these two is set.
    host: str | None
    serial: str | None
    at: datetime
    #: None if it was taken back.
    text: str | None
    #: What the clock said when it was written.
    stamped_at: datetime


def load(connection: Connection, until: datetime | None = None, with_removed: bool = False) -> list[Note]:
    """In order. People type them, so they are few."""
    stamped_at = NOTES.c.stamped_at if has_had(connection, "0016") else NOTES.c.at
    columns = NOTES.c.id, HOST_NAMES.c.name, *NOTES.c["serial", "at", "text"], stamped_at.label("stamped_at")
    query = select(*columns).outerjoin_from(NOTES, HOST_NAMES)
    found = map(Note._make, connection.execute(query.order_by(NOTES.c.at, NOTES.c.id)))
    return [note for note in found if (note.text or with_removed) and (until is None or note.at <= until)]


def add(
    connection: Connection,
    host: str | None,
    serial: str | None,
    at: datetime,
    text: str | None,
    stamped_at: datetime,
) -> int:
    host_id = select(HOST_NAMES.c.id).filter_by(name=host).scalar_subquery()
    row = insert(NOTES).values(host_id=host_id, serial=serial, at=at, text=text, stamped_at=stamped_at)
    return int(connection.execute(row.returning(NOTES.c.id)).scalar_one())


def set_date(connection: Connection, note_id: int, at: datetime) -> None:
    connection.execute(update(NOTES).filter_by(id=note_id).values(at=at))


def remove(connection: Connection, note_id: int) -> None:
    connection.execute(update(NOTES).filter_by(id=note_id).values(text=None))
