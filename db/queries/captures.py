"""Read stored captures and their volatile readings."""

import contextlib
import json
import sys
import zlib
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, select

from collector import counters, sources
from collector.capture import Capture, Evidence
from db.bulk import rows_among
from db.models.observations import CAPTURE_SECTIONS, HOST_NAMES, READINGS, SECTIONS
from db.queries import observations
from db.queries.observations import StoredObservation, Track


def digests(connection: Connection, capture_id: int) -> dict[str, str]:
    """Return the digest of each section of a capture, by the section's name."""
    return digests_of(connection, [capture_id])[capture_id]


def digests_of(connection: Connection, capture_ids: Iterable[int]) -> dict[int, dict[str, str]]:
    """Return the digests of several captures' sections, by capture id and then by the section's name."""
    digests_by_capture: dict[int, dict[str, str]] = {capture_id: {} for capture_id in capture_ids}
    query = select(CAPTURE_SECTIONS.c.capture_id, CAPTURE_SECTIONS.c.name, SECTIONS.c.digest).join(SECTIONS)
    rows = rows_among(connection, query, CAPTURE_SECTIONS.c.capture_id, digests_by_capture)
    for capture_id, name, key in rows:
        # Most names and digests are the same for every host, so interning them saves memory.
        digests_by_capture[capture_id][sys.intern(name)] = sys.intern(str(key))
    return digests_by_capture


def as_observed(connection: Connection, host: str, at: datetime, track: str | None = None) -> Capture:
    """Load the last capture that a host gave up to a time.

    Volatile readings, such as the uptime, are stored only for a host's latest capture, so older ones have
    none.
    """
    seen = observations.latest(
        connection, host=host, successful=True, at=at, track=track or Track.OWN_OR_ELSE
    )[host]
    assert seen.capture_id is not None
    stored = {name: Evidence.from_body(body) for name, body in bodies_of(connection, seen.capture_id).items()}
    sections = counters.joined(stored, seen.counts)
    volatile = None if sources.of(sections).provisional else readings_of(connection, host, seen)
    return replace(Capture.of_sections(sections, seen.at), readings=volatile or {})


def readings_of(connection: Connection, host: str, seen: StoredObservation) -> dict[str, str] | None:
    """Return an observation's volatile readings, or None if a later capture has replaced them."""
    is_latest = observations.latest(connection, host=host, successful=True)[host].id == seen.id
    return last_readings(connection, seen.host_id) if is_latest else None


def last_readings(connection: Connection, host_id: int) -> dict[str, str]:
    """Return the volatile readings of a host's latest capture, by path."""
    body = connection.scalar(select(READINGS.c.body).filter_by(host_id=host_id))
    return json.loads(zlib.decompress(body)) if body else {}


def reading_of_all(connection: Connection, path: str) -> dict[str, str]:
    """Return each host's latest volatile reading at one path, such as its uptime, by host name."""
    rows = connection.execute(select(HOST_NAMES.c.name, READINGS.c.body).join(READINGS))
    readings = {}
    for name, body in rows:
        # The scan replaces damaged readings.
        with contextlib.suppress(zlib.error, ValueError, TypeError, KeyError):
            readings[name] = json.loads(zlib.decompress(body))[path]
    return readings


def bodies_of(connection: Connection, capture_id: int) -> dict[str, bytes]:
    """Return the JSON of each section of a capture, by name."""
    return {name: zlib.decompress(body) for name, body in packed_sections(connection, capture_id).items()}


def packed_sections(connection: Connection, capture_id: int) -> dict[str, bytes]:
    """Return each section of a capture as it is stored, compressed, by name."""
    query = select(CAPTURE_SECTIONS.c.name, SECTIONS.c.body).join(SECTIONS)
    return dict(connection.execute(query.where(CAPTURE_SECTIONS.c.capture_id == capture_id)).all())
