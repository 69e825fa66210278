"""What has happened since the previous quiet scan, whoever's scan saw it first."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, delete, exists, insert, select

from collector.errors import Reason
from db.maintenance import host_names
from db.models.history import CHANGES
from db.models.observations import BOOKMARKS, OBSERVATIONS
from db.queries import observations
from db.queries.changes import HostChange
from db.queries.observations import StoredObservation
from reports.changes import drift

BOOKMARK = "news"


@dataclass(frozen=True)
class News:
    changes: list[HostChange]
    failing: dict[str, StoredObservation]
    back: list[str]
    #: Where the next report starts, once this one has been delivered.
    up_to_id: int
    at: datetime


def gather(connection: Connection) -> News:
    now = datetime.now(UTC)
    mark = connection.execute(
        select(BOOKMARKS.c.observation_id, BOOKMARKS.c.set_at).filter_by(name=BOOKMARK)
    ).first()
    told_id, told_at = mark or (0, now)
    fleet, fleet_then = observations.fleet(connection), observations.fleet(connection, told_at)

    # A capture older than one that has been told of is history, not news.
    already_told = exists().where(
        OBSERVATIONS.c.host_id == CHANGES.c.host_id,
        OBSERVATIONS.c.observed_at > CHANGES.c.first_seen,
        OBSERVATIONS.c.id <= told_id,
        OBSERVATIONS.c.capture_id.is_not(None),
        OBSERVATIONS.c.imported.is_(None),
    )
    changes = drift.matching(connection, [CHANGES.c.observation_id > told_id, ~already_told])

    retired = host_names.retired(connection)
    failing, back, listed = {}, [], set(fleet.hosts)
    before = observations.latest(connection, imports=False, up_to_id=told_id)
    for host, last in observations.latest(connection, imports=False).items():
        was = before.get(host)
        if host in retired or fleet.waiver(host, None, now):
            continue
        # A failure that a waiver kept quiet has yet to be told.
        told = was.failure if was and not fleet_then.waiver(host, None, told_at) else None
        # No amount of waiting mends a changed key, so that is news even of a host that was down.
        key_changed = last.failure == Reason.CHANGED_KEY and told != Reason.CHANGED_KEY
        still_scanned = last.id > told_id or host in listed
        if last.failure and still_scanned and (not told or key_changed):
            failing[host] = last
        elif told and not last.failure:
            back.append(host)
    unwaived = [item for item in changes if item.waived is None and item.host not in retired]
    return News(unwaived, failing, back, observations.last_id(connection), now)


def mark_told(connection: Connection, news: News) -> None:
    told = connection.scalar(select(BOOKMARKS.c.observation_id).filter_by(name=BOOKMARK))
    if told is not None and told > news.up_to_id:
        return  # Another shard has told more meanwhile.
    connection.execute(delete(BOOKMARKS).filter_by(name=BOOKMARK))
    connection.execute(insert(BOOKMARKS).values(name=BOOKMARK, observation_id=news.up_to_id, set_at=news.at))
