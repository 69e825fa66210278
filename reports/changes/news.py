"""The news: what has happened since the last quiet scan, whichever scan or ingest first saw it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from collector.errors import Reason
from collector.sources import STATUS_SOURCES
from db.queries import Connection, bookmarks, observations
from db.queries.changes import HostChange, stored_after
from db.queries.observations import StoredObservation
from reports.changes import drift


@dataclass(frozen=True)
class News:
    changes: list[HostChange]
    failing: dict[str, StoredObservation]
    back: list[str]
    #: The bookmark to store once this news has been printed. The next news starts there.
    up_to_id: int
    at: datetime


def gather(connection: Connection) -> News:
    now = datetime.now(UTC)
    reported_id, reported_at = bookmarks.of_news(connection) or (0, now)
    fleet, fleet_then = observations.fleet(connection), observations.fleet(connection, reported_at)

    changes = drift.with_waivers(connection, stored_after(connection, reported_id))

    retired = observations.retired(connection)
    failing, back, listed = {}, [], set(fleet.hosts)
    before = observations.latest(connection, sources=STATUS_SOURCES, up_to_id=reported_id)
    for host, last in observations.latest(connection, sources=STATUS_SOURCES).items():
        was = before.get(host)
        if host in retired or fleet.waiver(host, None, now):
            continue
        # A failure that was waived at the last quiet scan has not been reported yet.
        reported = was.failure if was and not fleet_then.waiver(host, None, reported_at) else None
        # A changed host key needs a person to act, so it is news even if the host was already down.
        key_changed = last.failure == Reason.CHANGED_KEY and reported != Reason.CHANGED_KEY
        still_scanned = last.id > reported_id or host in listed
        if last.failure and still_scanned and (not reported or key_changed):
            failing[host] = last
        elif reported and not last.failure:
            back.append(host)
    unwaived = [item for item in changes if item.waived is None and item.host not in retired]
    return News(unwaived, failing, back, observations.last_id(connection), now)
