"""Take a run out of the history, and keep a wrong clock from spoiling it."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby

from sqlalchemy import Connection, delete, select, update

from collector.clock import FIRST_RUN
from collector.errors import InputError
from db.bulk import batches
from db.models.events import BOOTS, INCIDENTS, LOG_LINES
from db.models.history import CHANGES
from db.models.observations import OBSERVATIONS, READINGS, SCANS
from db.queries import clock, observations, scans
from db.queries.observations import SET_ASIDE, StoredObservation
from db.write import derivation

#: A run that is nearer than this may be right, and the present clock wrong.
FAR_AHEAD = timedelta(days=7)
#: A pause between runs that is longer than this is more likely a clock that has jumped.
LONGEST_PAUSE = timedelta(days=5 * 365)
_log = logging.getLogger(__name__)


def check_clock(connection: Connection) -> None:
    """Before a run: refuse a clock that is behind, and set aside the runs of one that was ahead."""
    now = datetime.now(UTC)
    says, ahead, last = (
        f"the clock says {now:%Y-%m-%d}",
        clock.in_future(connection),
        clock.last_start(connection, now),
    )
    if now < FIRST_RUN:
        raise InputError(f"{says}, which cannot be right; nothing was stored")
    if last and now - last > LONGEST_PAUSE:
        _log.warning(
            "%s, but the last run was on %s; if it is wrong, `inv db forget` undoes this run",
            says,
            last.date(),
        )
    # A clock that has gone back lands among the runs, or before them. One that was ahead left a gap.
    if ahead and (not last or ahead[0].at - now < max(FAR_AHEAD, now - last)):
        raise InputError(
            f"{says}, but {ahead[0]}; nothing was stored. Set the clock, or else run {ahead[0].cure}"
        )
    for run in ahead:
        withdraw(connection, run.id)
        connection.execute(update(OBSERVATIONS).filter_by(scan_id=run.id).values(track=SET_ASIDE))
        connection.execute(update(SCANS).filter_by(id=run.id).values(inventory_id=None))
        _log.warning("%s, in the future, so the clock was wrong. It is set aside; %s drops it", run, run.cure)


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
        if _outline(seen) != _outline([each for each in seen if each.id not in ids]):
            shaped.add(host_id)
        if ids.intersection([each.id for each in seen if not each.track][-1:]):
            stale_readings.add(host_id)
    # With its readings a host loses its place in the kernel's log, so the next scan reads that again.
    for batch in batches(stale_readings):
        connection.execute(delete(READINGS).where(READINGS.c.host_id.in_(batch)))
    for host_id in shaped:
        derivation.postpone_replay(connection, host_id)


def _outline(seen: Sequence[StoredObservation]) -> set[tuple[int, int | None]]:
    """What a history depends on: where each run of equal captures begins, and where the one before ends."""
    found: set[tuple[int, int | None]] = set()
    for track in {each.track for each in seen}:
        last = None
        for _, equal in groupby((each for each in seen if each.track == track), lambda each: each.evidence):
            ids = [each.id for each in equal]
            found.add((ids[0], last))
            last = ids[-1]
    return found
