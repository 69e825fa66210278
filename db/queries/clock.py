"""Find the runs whose times cannot be right."""

from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, or_, select

from collector.clock import FIRST_FILE, FIRST_RUN, SLACK
from db.models.observations import OBSERVATIONS, SCANS
from db.queries.observations import IS_COUNTED


class Run(NamedTuple):
    id: int
    at: datetime

    def __str__(self) -> str:
        return f"scan:{self.id} is dated {self.at:%Y-%m-%d}"

    @property
    def cure(self) -> str:
        return f"`inv db forget scan:{self.id}`"


def _runs(connection: Connection, *conditions: ColumnElement[bool]) -> list[Run]:
    first = func.min(OBSERVATIONS.c.observed_at)
    query = select(OBSERVATIONS.c.scan_id, first).where(*conditions).group_by(OBSERVATIONS.c.scan_id)
    return list(map(Run._make, connection.execute(query.order_by(first))))


def _of_runs(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return OBSERVATIONS.c.scan_id.in_(select(SCANS.c.id).where(condition))


def in_future(connection: Connection) -> list[Run]:
    """The runs that are dated in the future and not yet set aside, in order. This is quick."""
    limit = datetime.now(UTC) + SLACK
    is_later = OBSERVATIONS.c.observed_at > limit
    return _runs(connection, _of_runs(SCANS.c.started_at > limit), is_later, IS_COUNTED)


def misdated(connection: Connection) -> list[Run]:
    """The runs with any impossible time. This reads every observation, also of an older archive."""
    is_possible = OBSERVATIONS.c.observed_at.between(FIRST_FILE, datetime.now(UTC) + SLACK)
    return _runs(connection, or_(~is_possible, _of_runs(SCANS.c.started_at < FIRST_RUN)))


def last_start(connection: Connection, by: datetime) -> datetime | None:
    return connection.scalar(
        select(func.max(SCANS.c.started_at)).where(SCANS.c.started_at.between(FIRST_RUN, by))
    )
