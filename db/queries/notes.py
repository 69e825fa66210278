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


def load(connection: Connection, until: datetime | None = None, with_removed: bool = False) -> list[Note]:
    """In order. People type them, so they are few."""
    query = select(NOTES.c.id, HOST_NAMES.c.name, *NOTES.c["serial", "at", "text"]).outerjoin_from(
        NOTES, HOST_NAMES
    )
    found = map(Note._make, connection.execute(query.order_by(NOTES.c.at, NOTES.c.id)))
    return [note for note in found if (note.text or with_removed) and (until is None or note.at <= until)]


def add(connection: Connection, host: str | None, serial: str | None, at: datetime, text: str | None) -> int:
    host_id = select(HOST_NAMES.c.id).filter_by(name=host).scalar_subquery()
    row = insert(NOTES).values(host_id=host_id, serial=serial, at=at, text=text)
    return int(connection.execute(row.returning(NOTES.c.id)).scalar_one())


def remove(connection: Connection, note_id: int) -> None:
    connection.execute(update(NOTES).filter_by(id=note_id).values(text=None))
