"""The runs of `inv scan` and `inv ingest`."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, exists, func, select

from collector import sources
from db.bulk import rows_among
from db.models.fabrics import WALKS
from db.models.history import CHANGES
from db.models.observations import HOST_NAMES, OBSERVATIONS, PRUNED_NIGHTS, SCANS

#: The command of a run that has been forgotten, of which only the number is left.
FORGOTTEN = "forgotten"
_IS_LISTED = SCANS.c.command != FORGOTTEN
_IS_OWN = OBSERVATIONS.c.track.is_(None)


def totals(connection: Connection) -> Sequence[Sequence[Any]]:
    """Return each run's id, command, start and end, and its counts: hosts, captures, failures, changes."""
    changed = (
        select(OBSERVATIONS.c.scan_id, func.count().label("changes"))
        .join(CHANGES)
        .where(CHANGES.c.cause.is_(None))
        .group_by(OBSERVATIONS.c.scan_id)
        .subquery()
    )
    pruned = (
        select(PRUNED_NIGHTS.c.scan_id, func.count().label("nights"))
        .join(SCANS, SCANS.c.id == PRUNED_NIGHTS.c.scan_id)
        .where(PRUNED_NIGHTS.c.source.in_(sources.on_track(None)) | (SCANS.c.command != "scan"))
        .group_by(PRUNED_NIGHTS.c.scan_id)
        .subquery()
    )
    pruned_count = func.coalesce(func.max(pruned.c.nights), 0)
    query = (
        select(
            *SCANS.c["id", "command", "started_at", "finished_at"],
            func.count(OBSERVATIONS.c.id) + pruned_count,
            func.count(OBSERVATIONS.c.capture_id) + pruned_count,
            func.count(OBSERVATIONS.c.failure),
            func.coalesce(func.max(changed.c.changes), 0),
        )
        # For a scan, count each host once, and not again for its BMC or another track.
        .outerjoin(
            OBSERVATIONS, (OBSERVATIONS.c.scan_id == SCANS.c.id) & (_IS_OWN | (SCANS.c.command != "scan"))
        )
        .outerjoin(changed, changed.c.scan_id == SCANS.c.id)
        .outerjoin(pruned, pruned.c.scan_id == SCANS.c.id)
        .where(_IS_LISTED)
        .group_by(SCANS.c.id)
        .order_by(SCANS.c.id)
    )
    return connection.execute(query).all()


def count(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(_IS_LISTED)).scalar_one()


def ids_with_hosts(connection: Connection, hosts: Collection[str]) -> set[int]:
    """Return the runs that have an observation of any of these hosts, even if it has been pruned."""
    scan_ids: set[int] = set()
    for table in (OBSERVATIONS, PRUNED_NIGHTS):
        query = select(table.c.scan_id).join(HOST_NAMES, HOST_NAMES.c.id == table.c.host_id).distinct()
        scan_ids.update(scan_id for (scan_id,) in rows_among(connection, query, HOST_NAMES.c.name, hosts))
    return scan_ids


def end_of(connection: Connection, scan_id: int) -> datetime | None:
    """Return the time of a run's last observation, or else of its start. Return None for an unknown run."""
    ends = [
        connection.scalar(select(func.max(table.c.observed_at)).filter_by(scan_id=scan_id))
        for table in (OBSERVATIONS, PRUNED_NIGHTS, WALKS)
    ]
    last = max(filter(None, ends), default=None)
    return last or connection.scalar(select(SCANS.c.started_at).filter_by(id=scan_id).where(_IS_LISTED))


def size(connection: Connection, scan_id: int) -> int:
    """Return the number of a run's observations, with those that have been pruned."""
    return sum(
        connection.execute(select(func.count()).where(table.c.scan_id == scan_id)).scalar_one()
        for table in (OBSERVATIONS, PRUNED_NIGHTS, WALKS)
    )


def observation_ids(connection: Connection, scan_id: int) -> set[int]:
    return set(connection.scalars(select(OBSERVATIONS.c.id).filter_by(scan_id=scan_id)))


def new_hosts(connection: Connection, scan_id: int) -> list[str]:
    """Return the hosts that gave a capture in this run, and in no other."""
    other = OBSERVATIONS.alias()
    is_known = exists().where(
        other.c.host_id == OBSERVATIONS.c.host_id, other.c.scan_id != scan_id, other.c.capture_id.is_not(None)
    )
    query = select(HOST_NAMES.c.name).join(OBSERVATIONS).distinct()
    is_read = OBSERVATIONS.c.capture_id.is_not(None)
    return list(connection.scalars(query.where(OBSERVATIONS.c.scan_id == scan_id, is_read, ~is_known)))
