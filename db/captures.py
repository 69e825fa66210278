"""Captures in the archive: each section once, compressed, whichever hosts and nights share it."""

import json
import zlib
from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from collector.capture import PROFILE_SECTION, Capture, Evidence
from collector.probe.wire import canonical
from db import observations
from db.models.record import CaptureSection, Readings, Section, StoredCapture


def store(connection: Connection, capture: Capture) -> int:
    capture_id = connection.scalar(select(StoredCapture.id).where(StoredCapture.digest == capture.digest))
    if capture_id is not None:
        return capture_id
    held = select(Section.digest, Section.id).where(Section.digest.in_(capture.digests.values()))
    section_ids = dict(connection.execute(held).all())
    for digest in sorted(capture.bodies.keys() - section_ids.keys()):
        row = insert(Section).values(digest=digest, body=zlib.compress(capture.bodies[digest]))
        section_ids[digest] = connection.execute(row.returning(Section.id)).scalar_one()
    capture_id = connection.execute(
        insert(StoredCapture).values(digest=capture.digest).returning(StoredCapture.id)
    ).scalar_one()
    connection.execute(
        insert(CaptureSection),
        [
            {"capture_id": capture_id, "name": name, "section_id": section_ids[digest]}
            for name, digest in capture.digests.items()
        ],
    )
    return capture_id


def digests(connection: Connection, capture_id: int) -> dict[str, str]:
    query = (
        select(CaptureSection.name, Section.digest)
        .join(Section)
        .where(CaptureSection.capture_id == capture_id)
    )
    return dict(connection.execute(query).all())


def evidence(connection: Connection, capture_id: int) -> dict[str, Evidence]:
    return {name: Evidence.from_body(body) for name, body in bodies_of(connection, capture_id).items()}


def as_observed(connection: Connection, host: str, at: datetime) -> Capture:
    """A host's last capture by a time, with its readings if it is the latest of all."""
    seen = observations.latest(connection, host=host, successful=True, at=at)[host]
    assert seen.capture_id is not None
    is_latest = observations.latest(connection, host=host, successful=True)[host] == seen
    by_name = digests(connection, seen.capture_id)
    bodies = {by_name[name]: body for name, body in bodies_of(connection, seen.capture_id).items()}
    return Capture(
        seen.at,
        by_name,
        bodies,
        readings(connection, seen.host_id) if is_latest and PROFILE_SECTION not in by_name else {},
    )


def bodies_of(connection: Connection, capture_id: int) -> dict[str, bytes]:
    query = (
        select(CaptureSection.name, Section.body).join(Section).where(CaptureSection.capture_id == capture_id)
    )
    return {name: zlib.decompress(body) for name, body in connection.execute(query)}


def keep_readings(connection: Connection, host_id: int, readings: Mapping[str, str]) -> None:
    connection.execute(delete(Readings).where(Readings.host_id == host_id))
    connection.execute(insert(Readings).values(host_id=host_id, body=zlib.compress(canonical(readings))))


def readings(connection: Connection, host_id: int) -> dict[str, str]:
    body = connection.scalar(select(Readings.body).where(Readings.host_id == host_id))
    return json.loads(zlib.decompress(body)) if body else {}
