"""People's notes on hosts and parts."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, insert, select, update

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
    """Return the notes up to a time, in order."""
    query = select(NOTES.c.id, HOST_NAMES.c.name, *NOTES.c["serial", "at", "text", "stamped_at"])
    query = query.outerjoin_from(NOTES, HOST_NAMES).order_by(NOTES.c.at, NOTES.c.id)
    if until:
        query = query.where(NOTES.c.at <= until)
    if not with_removed:
        query = query.where(NOTES.c.text.is_not(None))
    return list(map(Note._make, connection.execute(query)))


def add(
    connection: Connection,
    host: str | None,
    serial: str | None,
    at: datetime,
    text: str | None,
    stamped_at: datetime,
) -> int:
    """Store a note, and return its id."""
    host_id = select(HOST_NAMES.c.id).filter_by(name=host).scalar_subquery()
    row = insert(NOTES).values(host_id=host_id, serial=serial, at=at, text=text, stamped_at=stamped_at)
    return int(connection.execute(row.returning(NOTES.c.id)).scalar_one())


def set_date(connection: Connection, note_id: int, at: datetime) -> None:
    connection.execute(update(NOTES).filter_by(id=note_id).values(at=at))


def remove(connection: Connection, note_id: int) -> None:
    """Take a note back. Its row stays without a text, so that a merge does not bring it back."""
    connection.execute(update(NOTES).filter_by(id=note_id).values(text=None))
