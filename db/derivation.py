"""Derive a host's history from its observations: the next one, or all of them again."""

import logging
import zlib
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, func, select, update

from collector import normalize
from collector.errors import HostError, Reason
from collector.facts import Snapshot
from collector.records import Firmware, Gpu
from db import captures, changes, versions
from db.archive import Archive
from db.history import Known, Past, advance
from db.models.history import ChangeRow
from db.models.record import HostName, Observation

#: A host marked with anything lower awaits a replay, whatever the release.
FIRST_VERSION = 1

#: How many of a host's removed GPUs are recognised if they come back.
REMOVALS_REMEMBERED = 16


def snapshot(connection: Connection, capture_id: int) -> Snapshot:
    try:
        evidence = captures.evidence(connection, capture_id)
    except (zlib.error, ValueError, TypeError) as error:
        raise HostError(
            Reason.BAD_ANSWER, "its capture is damaged in the archive; run `inv db check`"
        ) from error
    try:
        return normalize.derive(evidence)
    except Exception as error:  # One host's odd evidence must not end the scan.
        raise HostError(Reason.BAD_ANSWER, f"inv cannot make sense of its capture: {error!r}") from error


def apply(
    connection: Connection, host_id: int, known: Known, observation_id: int, at: datetime, capture_id: int
) -> Known:
    after, events = advance(known, snapshot(connection, capture_id), at, _past(connection, host_id, known))
    versions.save(connection, host_id, known, after)
    changes.save(connection, host_id, observation_id, at, events)
    return after


def _past(connection: Connection, host_id: int, known: Known) -> Past:
    of_host = ChangeRow.host_id == host_id
    recent = (
        changes.load(connection, of_host, ChangeRow.first_seen > min(known.stale.values()))
        if known.stale
        else []
    )
    removals = (
        select(ChangeRow.component, ChangeRow.last_seen_old)
        .where(of_host, ChangeRow.field == "gpu", ChangeRow.kind == "removed")
        .order_by(ChangeRow.first_seen.desc(), ChangeRow.component)
        .limit(REMOVALS_REMEMBERED)
    )
    return Past(
        [(item.change, item.first_seen) for item in recent if item.first_seen],
        [
            (str(address), versions.load(connection, {host_id: at}, at, [Gpu, Firmware])[host_id])
            for address, at in connection.execute(removals).all()
        ],
    )


def replay(connection: Connection, host_id: int) -> None:
    versions.forget(connection, host_id)
    changes.forget(connection, host_id)
    seen = (
        select(Observation.id, Observation.observed_at, Observation.capture_id)
        .where(Observation.host_id == host_id)
        .order_by(Observation.observed_at, Observation.id)
    )
    known, last_capture = Known(), None
    for observation_id, at, capture_id in connection.execute(seen).all():
        if capture_id is None:
            continue
        if capture_id != last_capture:
            known = apply(connection, host_id, known, observation_id, at, capture_id)
        known, last_capture = replace(known, seen_at=at), capture_id
    _mark(connection, host_id, normalize.VERSION)


def postpone_replay(connection: Connection, host_id: int) -> None:
    """So that a year of late captures costs one replay, at the end of their run."""
    _mark(connection, host_id, FIRST_VERSION - 1)


def replay_all(archive: Archive, older_than: int) -> int:
    """Replay the hosts last derived before a version. One transaction each, so it can be resumed."""
    with archive.transaction() as connection:
        hosts = connection.execute(
            select(HostName.id, HostName.name).where(HostName.derived_with < older_than)
        ).all()
    for host_id, name in hosts:
        try:
            with archive.transaction(write=True) as connection:
                replay(connection, host_id)
        except HostError as error:
            logging.getLogger(__name__).warning("%s keeps its former history: %s", name, error.detail)
    return len(hosts)


def is_from_newer_release(connection: Connection) -> bool:
    return (connection.scalar(select(func.max(HostName.derived_with))) or 0) > normalize.VERSION


def _mark(connection: Connection, host_id: int, version: int) -> None:
    connection.execute(update(HostName).where(HostName.id == host_id).values(derived_with=version))
