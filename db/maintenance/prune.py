"""Drop what the owner no longer wants. Only this and `forget` ever delete an observation."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, except_, exists, select, union, update

from db.archive import Archive
from db.models.events import BOOTS, LOG_LINES, NOTES
from db.models.history import CHANGES
from db.models.observations import (
    BOOKMARKS,
    CAPTURE_SECTIONS,
    CAPTURES,
    COUNTERS,
    FORMER_NAMES,
    HOST_NAMES,
    OBSERVATIONS,
    READINGS,
    SECTIONS,
    TOLD_FINDINGS,
)
from db.queries import bookmarks, observations
from db.queries.events import witnesses
from db.queries.observations import StoredObservation
from db.write import events, history


class Pruned(NamedTuple):
    observations: int
    #: The retired hosts that are deleted altogether.
    hosts: list[str]


def prune(archive: Archive, before: datetime, retired: bool, dry_run: bool) -> Pruned:
    with archive.transaction() as connection:
        hosts = connection.execute(select(HOST_NAMES.c.id, HOST_NAMES.c.name)).all()
    dropped, gone = 0, []
    for host_id, name in hosts:
        with archive.transaction(write=not dry_run) as connection:
            retired_at = connection.scalar(select(HOST_NAMES.c.retired_at).filter_by(id=host_id))
            whole = bool(retired and retired_at and retired_at < before)
            stored = observations.of_host(connection, host_id, with_set_aside=True)
            ids = [each.id for each in stored] if whole else _droppable(connection, stored, before)
            dropped += len(ids)
            gone += [name] * whole
            if whole and not dry_run:
                drop_host(connection, host_id)
                rewind_news(connection)
            elif ids and not dry_run:
                _drop(connection, ids, before)
    if not dry_run:
        # Do this even if nothing was dropped now, since an interrupted prune may have left it undone.
        with archive.transaction(write=True) as connection:
            drop_unused(connection)
            has_space = archive.store.has_free_space(connection)
        if dropped or has_space:
            archive.vacuum()
    return Pruned(dropped, gone)


def _droppable(connection: Connection, rows: list[StoredObservation], before: datetime) -> list[int]:
    """The old observations between two of the same capture. The first and last date each change.

    Failures stay, since a host's history counts them, and so do those that brought a boot or a line.
    """
    if not rows:
        return []
    # Until a host with late observations is replayed, a change may point at one of these.
    citing = (
        select(table.c.observation_id).filter_by(host_id=rows[0].host_id)
        for table in (CHANGES, LOG_LINES, BOOTS)
    )
    cited = set(connection.scalars(union(*citing)))
    witness_times = witnesses(connection, rows[0].host_id)
    cited.update(row.id for row in rows if row.at in witness_times)
    return [
        row.id
        for track in {row.track for row in rows}
        for own in [[row for row in rows if row.track == track]]
        for earlier, row, later in zip(own, own[1:], own[2:], strict=False)
        if row.at < before
        and row.capture_id is not None
        and earlier.evidence == row.evidence == later.evidence
        and row.id not in cited
    ]


def _drop(connection: Connection, ids: list[int], before: datetime) -> None:
    spare = delete(OBSERVATIONS).where(OBSERVATIONS.c.id == bindparam("spare"))
    connection.execute(spare, [{"spare": each} for each in ids])
    bookmarks.mark_pruned(connection, before)
    rewind_news(connection)


def drop_host(connection: Connection, host_id: int) -> None:
    history.forget(connection, host_id)
    events.forget(connection, host_id)
    for table in (READINGS, NOTES, FORMER_NAMES, OBSERVATIONS):
        connection.execute(delete(table).filter_by(host_id=host_id))
    name = select(HOST_NAMES.c.name).filter_by(id=host_id)
    connection.execute(delete(TOLD_FINDINGS).where(TOLD_FINDINGS.c.host.in_(name)))
    connection.execute(delete(HOST_NAMES).filter_by(id=host_id))


def rewind_news(connection: Connection) -> None:
    # SQLite uses the highest ids again, and a new observation must not count as reported already.
    last = observations.last_id(connection)
    connection.execute(update(BOOKMARKS).where(BOOKMARKS.c.observation_id > last).values(observation_id=last))


def drop_unused(connection: Connection) -> None:
    # These use NOT EXISTS, since NOT IN takes quadratic time on PostgreSQL.
    unused = select(CAPTURES.c.id).where(~exists().where(OBSERVATIONS.c.capture_id == CAPTURES.c.id))
    connection.execute(delete(CAPTURE_SECTIONS).where(CAPTURE_SECTIONS.c.capture_id.in_(unused)))
    connection.execute(delete(CAPTURES).where(CAPTURES.c.id.in_(unused.correlate(None))))
    for table, used in (
        (SECTIONS, select(CAPTURE_SECTIONS.c.section_id)),
        (COUNTERS, select(OBSERVATIONS.c.counters_id)),
    ):
        connection.execute(
            delete(table).where(table.c.id.in_(except_(select(table.c.id).correlate(None), used)))
        )
