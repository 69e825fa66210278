"""Take another archive's record into this one. Its history is derived anew, so it may be an older one."""

import zlib
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from collector.capture import Capture
from collector.errors import HostError, InputError
from collector.probe.wire import digest
from db import captures, derivation, names, observations, writer
from db.archive import Archive, Schema
from db.models.record import HostName, Observation, Scan, StoredInventory


class Merged(NamedTuple):
    hosts: int
    observations: int


def merge(archive: Archive, other: Archive) -> Merged:
    """Each host is one transaction, and what is there already is skipped. So it can be run again."""
    with other.transaction() as theirs:
        schema = other.schema(theirs)
        if schema is Schema.NONE:
            raise InputError(f"{other.path}: this file is empty, not an inv archive")
        hosts = theirs.execute(select(HostName.id, HostName.name)).all()
        retired = names.retired(theirs) if schema is Schema.CURRENT else {}
    with archive.transaction() as ours:
        known = observations.host_names(ours)
    scans: dict[int, int] = {}
    added = []
    for their_id, name in hosts:
        try:
            with other.transaction() as theirs, archive.transaction(write=True) as ours:
                added.append(_merge_host(ours, theirs, their_id, name, scans))
                if name in retired and name not in known:
                    names.retire(ours, [name], retired[name])
        except (zlib.error, ValueError, HostError) as error:
            raise InputError(
                f"{other.path}: {name} is damaged, as `inv db check` will show: {error}"
            ) from error
    return Merged(sum(map(bool, added)), sum(added))


def _merge_host(ours: Connection, theirs: Connection, their_id: int, name: str, scans: dict[int, int]) -> int:
    host_id, _ = writer.host_row(ours, name)
    before = observations.latest(ours, host=name, successful=True, imports=False).get(name)

    @cache
    def capture_id(their_capture: int | None) -> int | None:
        return None if their_capture is None else captures.store(ours, _verified(theirs, their_capture))

    same = select(Observation.observed_at, Observation.capture_id, Observation.failure).filter_by(
        host_id=host_id
    )
    held = set(map(tuple, ours.execute(same)))
    rows = []
    query = select(Observation.__table__).filter_by(host_id=their_id).order_by(Observation.id)
    for row in theirs.execute(query).all():
        if (row.observed_at, capture_id(row.capture_id), row.failure) not in held:
            if row.scan_id not in scans:
                scans[row.scan_id] = _scan_id(ours, theirs, row.scan_id)
            own = {
                "host_id": host_id,
                "scan_id": scans[row.scan_id],
                "capture_id": capture_id(row.capture_id),
            }
            rows.append({key: value for key, value in row._asdict().items() if key != "id"} | own)
    if rows:
        ours.execute(insert(Observation), rows)
        derivation.replay(ours, host_id)
        if observations.latest(ours, host=name, successful=True, imports=False).get(name) != before:
            captures.keep_readings(ours, host_id, captures.readings(theirs, their_id))
    return len(rows)


def _verified(theirs: Connection, capture_id: int) -> Capture:
    """Sections are shared by their digests, so a damaged one must not come in under a good one's."""
    digests, bodies = captures.digests(theirs, capture_id), captures.bodies_of(theirs, capture_id)
    if not digests or any(digest(body) != digests[name] for name, body in bodies.items()):
        raise ValueError("a section does not match its digest")
    return Capture(
        datetime.min.replace(tzinfo=UTC), digests, {digests[name]: body for name, body in bodies.items()}, {}
    )


def _scan_id(ours: Connection, theirs: Connection, their_id: int) -> int:
    query = select(Scan.command, Scan.started_at, Scan.finished_at, StoredInventory.document)
    command, started_at, finished_at, document = theirs.execute(
        query.outerjoin(StoredInventory).where(Scan.id == their_id)
    ).one()
    new = insert(Scan).values(command=command, started_at=started_at, finished_at=finished_at)
    return (
        ours.scalar(select(Scan.id).filter_by(command=command, started_at=started_at))
        or ours.execute(
            new.values(inventory_id=document and writer.inventory_id(ours, document)).returning(Scan.id)
        ).scalar_one()
    )
