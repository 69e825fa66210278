"""Find the runs whose times cannot be right, and those that were set aside for that."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, or_, select

from collector.clock import FIRST_FILE, FIRST_RUN
from db.archive import has_had
from db.models.observations import HOST_NAMES, OBSERVATIONS, SCANS
from db.queries.observations import IS_COUNTED, SET_ASIDE
from db.queries.scans import FORGOTTEN

#: Clocks that are set well, as those of two collectors, differ by less than this.
TOLERANCE = timedelta(minutes=1)


#: The migration that added the column `track` to the observations.
_TRACKS_MIGRATION = "0010"


class Run(NamedTuple):
    id: int
    at: datetime

    def __str__(self) -> str:
        return f"scan:{self.id} is dated {written(self.at)}"


class Doubt(NamedTuple):
    """A run that needs its owner's decision."""

    scan: int
    dated: datetime
    #: "future" or "set-aside".
    reason: str
    advice: str


def written(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M} UTC"


def forget_command(runs: Iterable[Run]) -> str:
    return f"`inv db forget {' '.join(f'scan:{run.id}' for run in runs)}`"


def _runs(connection: Connection, *conditions: ColumnElement[bool]) -> list[Run]:
    """Return the runs with observations that meet the conditions, each dated by its last one, in order."""
    last = func.max(OBSERVATIONS.c.observed_at)
    query = select(OBSERVATIONS.c.scan_id, last).where(*conditions).group_by(OBSERVATIONS.c.scan_id)
    return list(map(Run._make, connection.execute(query.order_by(last))))


def _of_runs(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return OBSERVATIONS.c.scan_id.in_(select(SCANS.c.id).where(condition))


def later_than(connection: Connection, limit: datetime) -> list[Run]:
    """Return, in order of time, the runs with an observation or an inventory that is dated after `limit`.

    A new run at `limit` would seem older than these, so reports would not show its data.
    """
    # Narrow down the runs first, which keeps this quick. A run's end counts too, since the clock may have
    # jumped during it.
    may_be_later = or_(SCANS.c.started_at > limit, SCANS.c.finished_at > limit, SCANS.c.finished_at.is_(None))
    with_inventory = select(SCANS.c.id, SCANS.c.started_at).where(SCANS.c.inventory_id.is_not(None))
    times = dict(connection.execute(with_inventory.where(SCANS.c.started_at > limit)).all())
    times.update(_runs(connection, _of_runs(may_be_later), OBSERVATIONS.c.observed_at > limit, IS_COUNTED))
    return sorted(map(Run._make, times.items()), key=lambda run: run.at)


def after_all_runs(connection: Connection, now: datetime) -> datetime:
    """Return the time to store for a user's action, such as a note.

    That is `now`, or the time of the last run if that is later.
    """
    later_runs = later_than(connection, now)
    return later_runs[-1].at if later_runs else now


def in_future(connection: Connection) -> list[Run]:
    """Return the runs that are dated in the future."""
    return later_than(connection, datetime.now(UTC) + TOLERANCE)


def set_aside(connection: Connection) -> list[Run]:
    """Return the runs that release 0.2.0 set aside. `inv db check` calls this on older archives too."""
    if not has_had(connection, _TRACKS_MIGRATION):
        return []
    any_host = OBSERVATIONS.c.host_id.in_(select(HOST_NAMES.c.id))  # This lets the query use an index.
    return _runs(connection, any_host, OBSERVATIONS.c.track == SET_ASIDE)


def doubts(connection: Connection) -> list[Doubt]:
    """Return the runs whose dates the user must check, each with advice on what to do.

    These are the runs that are dated in the future, and those that release 0.2.0 set aside for their dates.
    """
    doubtful_runs = []
    for run in in_future(connection):
        advice = (
            f"{run}, in the future, so no scan can be stored."
            f" If this clock is right, run {forget_command([run])}"
        )
        doubtful_runs.append(Doubt(run.id, run.at, "future", advice))
    for run in set_aside(connection):
        doubtful_runs.append(Doubt(run.id, run.at, "set-aside", advice_on_set_aside(run)))
    return doubtful_runs


def advice_on_set_aside(run: Run) -> str:
    """Return the message that tells the user to bring back or forget a run that is ignored for its date."""
    return (
        f"{run}, and was set aside, so reports leave it out. If that date is right, run"
        f" `inv db bring-back scan:{run.id}`; if not, {forget_command([run])}"
    )


def misdated(connection: Connection) -> list[Run]:
    """Return the runs with any impossible time.

    It reads every observation, and works on older archives too.
    """
    is_possible = OBSERVATIONS.c.observed_at.between(FIRST_FILE, datetime.now(UTC) + TOLERANCE)
    return _runs(connection, or_(~is_possible, _of_runs(SCANS.c.started_at < FIRST_RUN)))


def last_start(connection: Connection, by: datetime) -> datetime | None:
    """Return when the last kept run began, of those that began by a time."""
    query = select(func.max(SCANS.c.started_at)).where(SCANS.c.command != FORGOTTEN)
    return connection.scalar(query.where(SCANS.c.started_at.between(FIRST_RUN, by)))
