"""How far the mail, the ledger and a prune have come."""

from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from db.models.observations import BOOKMARKS

#: These mark the last observation that the mail has covered, and the last one that the ledger has covered.
NEWS, LEDGER = "news", "ledger"
#: This is set if several runs came before the ledger was first filled. Its time is that of the newest
#: observation then.
LEDGER_START = "ledger-start"
#: Release 0.2.0 set this with `NEWS`. The mail of 0.1.0 had no findings.
NEWS_OF_FINDINGS = "news-findings"
#: Before this bookmark's time, a release up to 0.2.0 has dropped unchanged nights without keeping their
#: times.
PRUNED = "pruned"
#: This is set while the disk may still hold deleted rows that had secrets.
TO_ERASE = "to-erase"


class Bookmark(NamedTuple):
    observation_id: int
    set_at: datetime


def load(connection: Connection, name: str) -> Bookmark | None:
    row = connection.execute(select(BOOKMARKS).filter_by(name=name)).first()
    return Bookmark(row.observation_id, min(row.set_at, datetime.now(UTC))) if row else None


def save(connection: Connection, name: str, bookmark: Bookmark) -> None:
    connection.execute(delete(BOOKMARKS).filter_by(name=name))
    connection.execute(insert(BOOKMARKS).values(name=name, **bookmark._asdict()))


def pruned_before(connection: Connection) -> datetime | None:
    return connection.scalar(select(BOOKMARKS.c.set_at).filter_by(name=PRUNED))


def mark_pruned(connection: Connection, before: datetime) -> None:
    if (earlier := pruned_before(connection)) is None or earlier < before:
        save(connection, PRUNED, Bookmark(0, before))
