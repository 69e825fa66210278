"""Shrink old unchanged nights to their times, and drop the retired hosts that the owner no longer wants."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    bindparam,
    delete,
    except_,
    exists,
    insert,
    select,
    union,
    update,
)

from db.archive import Archive
from db.maintenance import ledger_upkeep
from db.models.events import BOOTS, LOG_LINES, NOTES, OLDER_BOOTS
from db.models.fabrics import WALKS
from db.models.history import CHANGES
from db.models.observations import (
    BOOKMARKS,
    CAPTURE_SECTIONS,
    CAPTURES,
    COUNTERS,
    FORMER_NAMES,
    HOST_NAMES,
    OBSERVATIONS,
    PRUNED_NIGHTS,
    READINGS,
    RETIREMENTS,
    SECTIONS,
)
from db.queries import observations
from db.queries.observations import IS_COUNTED
from db.queries.pruned_nights import PrunedNight
from db.write import events, history, repeats


class Pruned(NamedTuple):
    observations: int
    #: The retired hosts that are deleted altogether.
    hosts: list[str]


def prune(archive: Archive, before: datetime, retired: bool, dry_run: bool) -> Pruned:
    """Save space by keeping only the time of each unchanged observation that is older than `before`.

    With `retired`, also delete the hosts that were retired before then. With `dry_run`, only count.
    """
    with archive.transaction() as connection:
        hosts = connection.execute(select(HOST_NAMES.c.id, HOST_NAMES.c.name)).all()
    dropped, dropped_hosts = 0, []
    for host_id, name in hosts:
        with archive.transaction(write=not dry_run) as connection:
            retired_at = connection.scalar(select(HOST_NAMES.c.retired_at).filter_by(id=host_id))
            if retired and retired_at and retired_at < before:
                dropped += len(observations.of_host(connection, host_id, with_set_aside=True))
                dropped_hosts.append(name)
                if not dry_run:
                    drop_host(connection, host_id)
                    rewind_news(connection)
                continue
            unchanged = _unchanged_nights(connection, host_id, before)
            dropped += len(unchanged)
            if unchanged and not dry_run:
                _keep_only_times(connection, unchanged)
    if not dry_run:
        # Do this even if nothing was dropped now, since an interrupted prune may have left it undone.
        with archive.transaction(write=True) as connection:
            drop_unused(connection)
            has_space = archive.store.has_free_space(connection)
        if dropped or has_space:
            archive.vacuum()
    return Pruned(dropped, dropped_hosts)


def _unchanged_nights(connection: Connection, host_id: int, before: datetime) -> list[Any]:
    """Return a host's observations from before a time that can be pruned, since they show nothing new.

    Such an observation equals the previous and the next one in all but its time. Failures are not returned,
    nor is an observation that a change, a kernel log line or a boot refers to.
    """
    citing = [
        select(table.c.observation_id).filter_by(host_id=host_id)
        for table in (CHANGES, LOG_LINES, BOOTS, OLDER_BOOTS)
    ]
    cited = set(connection.scalars(union(*citing)))
    query = (
        select(OBSERVATIONS, COUNTERS.c.counts)
        .outerjoin(COUNTERS, COUNTERS.c.id == OBSERVATIONS.c.counters_id)
        .where(OBSERVATIONS.c.host_id == host_id, IS_COUNTED)
        .order_by(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.id)
    )
    by_track = defaultdict(list)
    for row in connection.execute(query):
        by_track[row.track].append(row)
    content = attrgetter("source", "capture_id", "counts", "log_id", "detail")
    unchanged = []
    for rows in by_track.values():
        for earlier, row, later in zip(rows, rows[1:], rows[2:], strict=False):
            is_repeat = row.capture_id is not None and content(earlier) == content(row) == content(later)
            # Observations of one instant are told apart by their ids, which a pruned night does not have.
            is_between = earlier.observed_at < row.observed_at < later.observed_at
            # The last probe before a new boot may refute a reboot that a saved log shows.
            is_plain = row.detail is None and cited.isdisjoint([row.id, later.id])
            if is_repeat and is_between and is_plain and row.observed_at < before:
                unchanged.append(row)
    return unchanged


def _keep_only_times(connection: Connection, rows: Sequence[Any]) -> None:
    """Delete these observations, and keep only a short row with the time of each in `pruned_nights`."""
    nights = [{name: getattr(row, name) for name in PrunedNight._fields} for row in rows]
    connection.execute(insert(PRUNED_NIGHTS), nights)
    by_id = delete(OBSERVATIONS).where(OBSERVATIONS.c.id == bindparam("row_id"))
    connection.execute(by_id, [{"row_id": row.id} for row in rows])
    rewind_news(connection)


def drop_host(connection: Connection, host_id: int) -> None:
    """Delete a host with its observations, its history, its notes and its findings."""
    history.forget(connection, host_id)
    events.forget(connection, host_id)
    for table in (READINGS, NOTES, FORMER_NAMES, RETIREMENTS, PRUNED_NIGHTS, OBSERVATIONS):
        connection.execute(delete(table).filter_by(host_id=host_id))
    name = connection.execute(select(HOST_NAMES.c.name).filter_by(id=host_id)).scalar_one()
    ledger_upkeep.drop_host(connection, name)
    connection.execute(delete(HOST_NAMES).filter_by(id=host_id))


def rewind_news(connection: Connection) -> None:
    """After observations are deleted, move back each bookmark that points past the last remaining one.

    A bookmark is the id of the last observation that was handled, as by the mail. SQLite gives out deleted
    ids again, and a new observation must not count as already reported.
    """

    last = observations.last_id(connection)
    connection.execute(update(BOOKMARKS).where(BOOKMARKS.c.observation_id > last).values(observation_id=last))


def drop_unused(connection: Connection) -> None:
    """Delete the captures, sections and counters that no observation uses."""
    # These use NOT EXISTS, since NOT IN takes quadratic time on PostgreSQL.
    unused = select(CAPTURES.c.id).where(~exists().where(OBSERVATIONS.c.capture_id == CAPTURES.c.id))
    connection.execute(delete(CAPTURE_SECTIONS).where(CAPTURE_SECTIONS.c.capture_id.in_(unused)))
    connection.execute(delete(CAPTURES).where(CAPTURES.c.id.in_(unused.correlate(None))))
    _drop_unused(
        connection, SECTIONS, CAPTURE_SECTIONS.c.section_id, OBSERVATIONS.c.log_id, WALKS.c.section_id
    )
    _drop_unused(connection, COUNTERS, OBSERVATIONS.c.counters_id)
    repeats.drop_unused(connection)


def _drop_unused(connection: Connection, table: Table, *users: ColumnElement[Any]) -> None:
    """Drop the rows of a table to which none of these columns points."""
    unused_ids = except_(select(table.c.id).correlate(None), *(select(column) for column in users))
    connection.execute(delete(table).where(table.c.id.in_(unused_ids)))
