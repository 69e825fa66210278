"""Correct the dates that a clock which was ahead gave to retirements, notes, renamings and the last mail.

All of these happened before now, whatever their dates say. So no guess is needed to see that one is wrong.
"""

import logging
from datetime import datetime

from sqlalchemy import Connection, update

from db.models.events import NOTES
from db.models.observations import BOOKMARKS, FORMER_NAMES
from db.queries import clock
from db.queries.bookmarks import NEWS
from db.write import retirements

_log = logging.getLogger(__name__)


def correct(connection: Connection, now: datetime) -> None:
    """Move each date that is after `now` into the past. Call this before a new run is stored."""
    count = retirements.correct_future_dates(connection, now)
    for column in (NOTES.c.at, FORMER_NAMES.c.renamed_at):
        count += connection.execute(update(column.table).where(column > now).values({column: now})).rowcount
    if count:
        _log.warning(
            "corrected the dates of retirements, notes or renamings (%d in all) that were in the future,"
            " after %s",
            count,
            clock.written(now),
        )
    # The next mail has the incidents since the last one, so this date must be before the new run.
    of_news = update(BOOKMARKS).where(BOOKMARKS.c.name == NEWS)
    last_start = clock.last_start(connection, now) or now
    connection.execute(of_news.where(BOOKMARKS.c.set_at > now).values(set_at=last_start))
