"""Keep a wrong clock from spoiling the history."""

import logging
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, update

from collector.clock import FIRST_RUN
from collector.errors import InputError
from db.models.observations import OBSERVATIONS, SCANS
from db.queries import clock
from db.queries.observations import SET_ASIDE
from db.write import runs

#: A run that is less than this far in the future may be right, and the present clock wrong.
FAR_AHEAD = timedelta(days=7)
#: A pause between runs that is longer than this is more likely a clock that has jumped.
LONGEST_PAUSE = timedelta(days=5 * 365)
_log = logging.getLogger(__name__)


def before_run(connection: Connection) -> None:
    """Refuse a clock that is behind, and set aside the runs of one that was ahead."""
    now = datetime.now(UTC)
    says = f"the clock says {now:%Y-%m-%d}"
    ahead, last = clock.in_future(connection), clock.last_start(connection, now)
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
        runs.withdraw(connection, run.id)
        connection.execute(update(OBSERVATIONS).filter_by(scan_id=run.id).values(track=SET_ASIDE))
        connection.execute(update(SCANS).filter_by(id=run.id).values(inventory_id=None))
        _log.warning("%s, in the future, so the clock was wrong. It is set aside; %s drops it", run, run.cure)
