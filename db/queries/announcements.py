"""What the mail and `inv audit --new` have already reported, of the findings and outages that still last."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from db.bulk import batches
from db.models.ledger import ANNOUNCEMENTS
from db.models.observations import TOLD_FINDINGS
from db.queries.ledger import Key

#: The name of the mail as a reader. Each use of `inv audit --new` is a reader too, named after its options.
MAIL = "--quiet"


class Announcement(NamedTuple):
    """A reader has been told of a finding, or of something else that lasts, such as an outage."""

    #: None if the ledger has no entry for it.
    finding_id: str | None
    #: What the reader was told, as JSON.
    details: str


class OlderAnnouncement(NamedTuple):
    """A finding that a release up to 0.2.0 has reported. Release 0.1.0 kept only the reader and the host."""

    reader: str
    host: str
    field: str | None
    component: str | None


def load(connection: Connection, reader: str) -> dict[Key, Announcement]:
    """Return what one reader has been told."""
    return {key: announcement for _, key, announcement in _rows(connection, reader)}


def replace(connection: Connection, reader: str, announcements: Mapping[Key, Announcement]) -> None:
    """Replace the record of which findings a reader has been told about. Only rows that differ are written.

    A reader is the mail, or `inv audit --new` with certain options.
    """
    missing = dict(announcements)
    outdated_ids = []
    for row_id, key, announcement in _rows(connection, reader):
        if missing.get(key) == announcement:
            del missing[key]
        else:
            outdated_ids.append(row_id)
    for batch in batches(outdated_ids):
        connection.execute(delete(ANNOUNCEMENTS).where(ANNOUNCEMENTS.c.id.in_(batch)))
    rows = [{"reader": reader} | key._asdict() | new._asdict() for key, new in missing.items()]
    if rows:
        connection.execute(insert(ANNOUNCEMENTS), rows)


def _rows(connection: Connection, reader: str) -> Iterable[tuple[int, Key, Announcement]]:
    query = select(*ANNOUNCEMENTS.c[("id", *Announcement._fields, *Key._fields)]).filter_by(reader=reader)
    for row_id, finding_id, details, *key in connection.execute(query).all():
        yield row_id, Key(*key), Announcement(finding_id, details)


def of_older_releases(connection: Connection) -> list[OlderAnnouncement]:
    query = select(*TOLD_FINDINGS.c["peers", "host", "field", "component"])
    return list(map(OlderAnnouncement._make, connection.execute(query)))


def drop_those_of_older_releases(connection: Connection) -> None:
    connection.execute(delete(TOLD_FINDINGS))
