"""Questions about the record: which hosts and scans there are, and when each host was last seen."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Executable, bindparam, func, select

from collector.inventory.model import Fleet
from db.models.observations import HOST_NAMES, INVENTORIES, OBSERVATIONS, SCANS


class StoredObservation(NamedTuple):
    """One observation."""

    host_id: int
    id: int
    at: datetime
    capture_id: int | None
    failure: str | None
    detail: str | None


def host_names(connection: Connection) -> set[str]:
    return set(connection.scalars(select(HOST_NAMES.c.name)))


def latest(
    connection: Connection,
    *,
    host: str | None = None,
    hosts: Sequence[str] | None = None,
    successful: bool = False,
    imports: bool = True,
    at: datetime | None = None,
    up_to_id: int | None = None,
) -> dict[str, StoredObservation]:
    """Each host's last observation, by name. Of two at one time, the one stored later counts."""
    limits = {"hosts": hosts if host is None else [host], "at": at, "up_to_id": up_to_id}
    given = {name: value for name, value in limits.items() if value is not None}
    rows = connection.execute(_latest_query(successful, imports, *given), given)
    return {row[0]: StoredObservation._make(row[1:]) for row in rows}


@cache
def _latest_query(successful: bool, imports: bool, *limits: str) -> Executable:
    """Built once: building it costs more than running it."""
    candidate = OBSERVATIONS.alias()
    conditions: list[ColumnElement[bool]] = [candidate.c.host_id == HOST_NAMES.c.id]
    if successful:
        conditions.append(candidate.c.capture_id.is_not(None))
    if not imports:
        conditions.append(candidate.c.imported.is_(None))
    if "at" in limits:
        conditions.append(candidate.c.observed_at <= bindparam("at"))
    if "up_to_id" in limits:
        conditions.append(candidate.c.id <= bindparam("up_to_id"))
    last = (
        select(candidate.c.id)
        .where(*conditions)
        .order_by(candidate.c.observed_at.desc(), candidate.c.id.desc())
        .limit(1)
    )
    query = select(
        HOST_NAMES.c.name,
        OBSERVATIONS.c.host_id,
        OBSERVATIONS.c.id,
        OBSERVATIONS.c.observed_at,
        OBSERVATIONS.c.capture_id,
        OBSERVATIONS.c.failure,
        OBSERVATIONS.c.detail,
    ).join_from(HOST_NAMES, OBSERVATIONS, OBSERVATIONS.c.id == last.correlate(HOST_NAMES).scalar_subquery())
    if "hosts" in limits:
        return query.where(HOST_NAMES.c.name.in_(bindparam("hosts", expanding=True)))
    return query.order_by(HOST_NAMES.c.id)


def last_attempts(
    connection: Connection, *, host: str | None = None, at: datetime | None = None
) -> dict[str, StoredObservation]:
    """How the last try at each host went. An import counts only for a host that was never tried."""
    tried = latest(connection, host=host, at=at, imports=False)
    untried = ({host} if host else host_names(connection)) - tried.keys()
    return latest(connection, host=host, at=at) | tried if untried else tried


def last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(OBSERVATIONS.c.id))) or 0


def fleet(connection: Connection, at: datetime | None = None) -> Fleet:
    """The inventory as the last scan stored it, or the last by a time."""
    query = (
        select(INVENTORIES.c.document)
        .join(SCANS)
        .order_by(SCANS.c.started_at.desc(), SCANS.c.id.desc())
        .limit(1)
    )
    document = connection.scalar(query if at is None else query.where(SCANS.c.started_at <= at))
    return Fleet.from_json(document) if document else Fleet()


def failed_in_last_scan(connection: Connection) -> list[str]:
    last = select(SCANS.c.id).filter_by(command="scan").order_by(SCANS.c.started_at.desc()).limit(1)
    failed = OBSERVATIONS.c.scan_id == last.scalar_subquery(), OBSERVATIONS.c.failure.is_not(None)
    return list(connection.scalars(select(HOST_NAMES.c.name).join(OBSERVATIONS).where(*failed)))


def failed_at_last_try(connection: Connection) -> list[str]:
    return [name for name, seen in last_attempts(connection).items() if seen.failure]
