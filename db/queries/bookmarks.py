"""What `inv scan --quiet` and `inv audit --new` have reported already, and how far a prune has gone."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from db.models.observations import BOOKMARKS, TOLD_FINDINGS

#: The names of the bookmarks. The second is missing until a release that tells findings has told the news.
NEWS, NEWS_OF_FINDINGS = "news", "news-findings"
#: Its time is that before which a release up to 0.2.0 has dropped unchanged nights, with their times.
PRUNED = "pruned"
#: This is set while the disk may still hold deleted rows that had secrets.
TO_ERASE = "to-erase"
NEWS_VIEW = "--quiet"


class Told(NamedTuple):
    """A finding on one device. Those that 0.1.0 stored have only a host and a digest."""

    host: str
    digest: str
    rule: str | None
    field: str | None
    component: str | None
    value: str | None


def of_news(connection: Connection, name: str = NEWS) -> tuple[int, datetime] | None:
    """The id of the last observation that the news has covered, and when it was reported."""
    row = connection.execute(select(BOOKMARKS).filter_by(name=name)).first()
    return (row.observation_id, min(row.set_at, datetime.now(UTC))) if row else None


def advance_news(connection: Connection, observation_id: int, at: datetime, told: Iterable[Told]) -> None:
    """It never moves back, since another shard may have reported more meanwhile."""
    if (mark := of_news(connection)) is None or mark[0] <= observation_id:
        for name in (NEWS, NEWS_OF_FINDINGS):
            connection.execute(delete(BOOKMARKS).filter_by(name=name))
            connection.execute(insert(BOOKMARKS).values(name=name, observation_id=observation_id, set_at=at))
        replace_findings(connection, NEWS_VIEW, told)


def pruned_before(connection: Connection) -> datetime | None:
    return connection.scalar(select(BOOKMARKS.c.set_at).filter_by(name=PRUNED))


def mark_pruned(connection: Connection, before: datetime) -> None:
    if (earlier := pruned_before(connection)) is None or earlier < before:
        connection.execute(delete(BOOKMARKS).filter_by(name=PRUNED))
        connection.execute(insert(BOOKMARKS).values(name=PRUNED, observation_id=0, set_at=before))


def reported_findings(connection: Connection, view: str) -> set[Told]:
    return set(
        map(Told._make, connection.execute(select(*TOLD_FINDINGS.c[Told._fields]).filter_by(peers=view)))
    )


def replace_findings(connection: Connection, view: str, told: Iterable[Told]) -> None:
    new, old = set(told), reported_findings(connection, view)
    for gone in old - new:
        connection.execute(delete(TOLD_FINDINGS).filter_by(peers=view, host=gone.host, digest=gone.digest))
    if added := new - old:
        connection.execute(insert(TOLD_FINDINGS), [each._asdict() | {"peers": view} for each in added])
