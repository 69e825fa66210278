"""Take a run out of the history."""

from collections.abc import Sequence
from itertools import groupby

from sqlalchemy import Connection, delete, select

from db.bulk import batches
from db.models.events import BOOTS, INCIDENTS, LOG_LINES
from db.models.history import CHANGES
from db.models.observations import OBSERVATIONS, READINGS
from db.queries import observations, scans
from db.queries.observations import StoredObservation
from db.write import derivation


def withdraw(connection: Connection, scan_id: int) -> None:
    """Drop what a run's observations brought, and mark for a replay the hosts whose history they shaped."""
    own, shaped = select(OBSERVATIONS.c.id).filter_by(scan_id=scan_id), set[int]()
    for table in (CHANGES, INCIDENTS, LOG_LINES, BOOTS):
        dropped = delete(table).where(table.c.observation_id.in_(own)).returning(table.c.host_id)
        shaped.update(connection.scalars(dropped))
    ids, stale_readings = scans.observation_ids(connection, scan_id), set(shaped)
    for host_id in connection.scalars(
        select(OBSERVATIONS.c.host_id).filter_by(scan_id=scan_id).distinct()
    ).all():
        seen = [each for each in observations.of_host(connection, host_id) if each.capture_id]
        if _turning_points(seen) != _turning_points([each for each in seen if each.id not in ids]):
            shaped.add(host_id)
        if ids.intersection([each.id for each in seen if not each.track][-1:]):
            stale_readings.add(host_id)
    # With its readings a host loses its place in the kernel's log, so the next scan reads that again.
    for batch in batches(stale_readings):
        connection.execute(delete(READINGS).where(READINGS.c.host_id.in_(batch)))
    for host_id in shaped:
        derivation.postpone_replay(connection, host_id)


def _turning_points(seen: Sequence[StoredObservation]) -> set[tuple[int, int | None]]:
    """What a history depends on: the first of each series of equal captures, with the last before it."""
    found: set[tuple[int, int | None]] = set()
    for track in {each.track for each in seen}:
        last = None
        for _, equal in groupby((each for each in seen if each.track == track), lambda each: each.evidence):
            ids = [each.id for each in equal]
            found.add((ids[0], last))
            last = ids[-1]
    return found
