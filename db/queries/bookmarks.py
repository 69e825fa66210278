"""What `inv scan --quiet` and `inv audit --new` have reported already."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from db.models.observations import BOOKMARKS, TOLD_FINDINGS

NEWS = "news"


def of_news(connection: Connection) -> tuple[int, datetime] | None:
    """The id of the last observation that the news has covered, and when it was reported."""
    row = connection.execute(select(BOOKMARKS).filter_by(name=NEWS)).first()
    return (row.observation_id, row.set_at) if row else None


def advance_news(connection: Connection, observation_id: int, at: datetime) -> None:
    """It never moves back, since another shard may have reported more meanwhile."""
    if (mark := of_news(connection)) is None or mark[0] <= observation_id:
        connection.execute(delete(BOOKMARKS).filter_by(name=NEWS))
        connection.execute(insert(BOOKMARKS).values(name=NEWS, observation_id=observation_id, set_at=at))


def reported_findings(connection: Connection, peers: str) -> set[tuple[str, str]]:
    """Each as its host and its digest."""
    rows = connection.execute(select(TOLD_FINDINGS).filter_by(peers=peers))
    return {(row.host, row.digest) for row in rows}


def replace_findings(
    connection: Connection, peers: str, hosts: set[str], keys: Collection[tuple[str, str]]
) -> None:
    for host in hosts.intersection(host for host, _ in reported_findings(connection, peers)):
        connection.execute(delete(TOLD_FINDINGS).filter_by(peers=peers, host=host))
    if keys:
        connection.execute(
            insert(TOLD_FINDINGS), [{"peers": peers, "host": host, "digest": key} for host, key in keys]
        )
