"""Take another archive's record into this one. Its history is derived anew, so it may be an older one."""

import zlib
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, select, update

from collector.capture import Capture
from collector.errors import HostError, InputError
from collector.probe.wire import digest
from db import captures, derivation, names, observations, writer
from db.archive import Archive, Schema
from db.models.record import HostName, Observation, Scan, StoredCapture, StoredInventory


class Merged(NamedTuple):
    #: Those that brought something new.
    hosts: int
    observations: int
    whole: int
    damaged: list[str]


class _Host(NamedTuple):
    """What the other archive has of one host, by its ids."""

    name: str
    observations: list[dict[str, Any]]
    captures: dict[int, Capture]
    readings: dict[str, str]
    retired_at: datetime | None


def merge(archive: Archive, other: Archive) -> Merged:
    """Each host is one transaction, and what is there already is skipped. So it can be run again."""
    schema = other.require_content()
    with other.transaction() as theirs:
        hosts = theirs.execute(select(HostName.id, HostName.name)).all()
        retired = names.retired(theirs) if schema is Schema.CURRENT else {}
    scans: dict[int, int] = {}
    added, damaged = [], []
    for their_id, name in hosts:
        try:
            # Never both at once: an error must name the right file, and neither may wait on the other.
            with other.transaction() as theirs:
                host = _read(theirs, their_id, name, retired.get(name))
                unmet = {row["scan_id"] for row in host.observations} - scans.keys()
                runs = _runs(theirs, unmet)
        except (zlib.error, ValueError, TypeError, InputError) as error:
            if isinstance(error, InputError) and "malformed" not in str(error.__cause__):
                raise
            damaged.append(name)
            continue
        try:
            with archive.transaction(write=True) as ours:
                met = scans | {scan_id: _scan_id(ours, *run) for scan_id, run in runs.items()}
                added.append(_store(ours, host, met))
            scans = met
        except HostError:
            damaged.append(name)
    return Merged(sum(map(bool, added)), sum(added), len(added), damaged)


def _read(theirs: Connection, host_id: int, name: str, retired_at: datetime | None) -> _Host:
    query = select(Observation.__table__).filter_by(host_id=host_id).order_by(Observation.id)
    rows = [row._asdict() for row in theirs.execute(query)]
    bodies: dict[str, bytes] = {}
    used = {each: _verified(theirs, each, bodies) for each in {row["capture_id"] for row in rows} - {None}}
    return _Host(name, rows, used, captures.readings(theirs, host_id), retired_at)


def _verified(theirs: Connection, capture_id: int, shared: dict[str, bytes]) -> Capture:
    """Sections are shared by their digests, so a damaged one must not come in under a good one's."""
    digests = captures.digests(theirs, capture_id)
    for name, body in captures.bodies_of(theirs, capture_id).items():
        if digest(body) != digests[name]:
            raise ValueError("a section does not match its digest")
        shared.setdefault(digests[name], body)
    capture = Capture(
        datetime.min.replace(tzinfo=UTC), digests, {key: shared[key] for key in digests.values()}, {}
    )
    if capture.digest != theirs.scalar(select(StoredCapture.digest).filter_by(id=capture_id)):
        raise ValueError("a capture does not have the sections that it should")
    return capture


def _runs(theirs: Connection, ids: set[int]) -> dict[int, tuple[dict[str, Any], str | None]]:
    """Each run's own columns, and its inventory."""
    runs = {}
    documents: dict[int | None, str | None] = {None: None}
    for scan_id in sorted(ids):
        row = theirs.execute(select(Scan.__table__).filter_by(id=scan_id)).first()
        if row is None:
            raise ValueError("a scan is missing")
        if row.inventory_id not in documents:
            query = select(StoredInventory.digest, StoredInventory.document).filter_by(id=row.inventory_id)
            key, document = theirs.execute(query).first() or ("", "")
            if digest(str(document).encode()) != key:
                raise ValueError("an inventory does not match its digest")
            documents[row.inventory_id] = document
        columns = {"command": row.command, "started_at": row.started_at, "finished_at": row.finished_at}
        runs[scan_id] = columns, documents[row.inventory_id]
    return runs


def _scan_id(ours: Connection, columns: dict[str, Any], inventory: str | None) -> int:
    inventory_id = writer.inventory_id(ours, inventory) if inventory else None
    same = select(Scan.id).filter_by(command=columns["command"], started_at=columns["started_at"])
    new = insert(Scan).values(inventory_id=inventory_id, **columns)
    return ours.scalar(same) or ours.execute(new.returning(Scan.id)).scalar_one()


def _store(ours: Connection, host: _Host, scans: dict[int, int]) -> int:
    def last_scanned() -> observations.Sighting | None:
        return observations.latest(ours, host=host.name, successful=True, imports=False).get(host.name)

    host_id, _ = writer.host_row(ours, host.name)
    before = last_scanned()
    capture_ids = {their_id: captures.store(ours, capture) for their_id, capture in host.captures.items()}
    same = select(Observation.observed_at, Observation.capture_id, Observation.failure)
    held = set(map(tuple, ours.execute(same.filter_by(host_id=host_id))))
    rows = [
        {key: value for key, value in row.items() if key != "id"}
        | {
            "host_id": host_id,
            "scan_id": scans[row["scan_id"]],
            "capture_id": capture_ids.get(row["capture_id"]),
        }
        for row in host.observations
        if (row["observed_at"], capture_ids.get(row["capture_id"]), row["failure"]) not in held
    ]
    if not rows:
        return 0
    ours.execute(insert(Observation), rows)
    derivation.replay(ours, host_id)
    last = last_scanned()
    if last != before:
        captures.keep_readings(ours, host_id, host.readings)
    # As with a scan, a host is back if it has been read since it was retired.
    retirements = ours.scalar(select(HostName.retired_at).filter_by(id=host_id)), host.retired_at
    standing = [at for at in retirements if at and not (last and at < last.at)]
    ours.execute(update(HostName).filter_by(id=host_id).values(retired_at=min(standing, default=None)))
    return len(rows)
