"""Captures in the archive: each section once, compressed, whichever hosts and nights share it."""

import sys
import zlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from collector.capture import PROFILE_SECTION, Capture, Evidence
from db.bulk import rows_among
from db.models.observations import CAPTURE_SECTIONS, CAPTURES, SECTIONS
from db.queries import observations, readings


class Packed(NamedTuple):
    """A section as it is stored. It has no id until then."""

    id: int | None
    body: bytes


def ids(connection: Connection, keys: Iterable[str]) -> dict[str, int]:
    """The captures that the archive has, of those with these digests."""
    query = select(CAPTURES.c.digest, CAPTURES.c.id)
    return dict(rows_among(connection, query, CAPTURES.c.digest, keys))


def pack(connection: Connection, captures: Sequence[Capture]) -> dict[str, Packed]:
    """Their sections by digest: from the archive if it has them, else as they were sent."""
    keys = {key for capture in captures for key in capture.digests.values()}
    held = rows_among(
        connection, select(SECTIONS.c.digest, SECTIONS.c.id, SECTIONS.c.body), SECTIONS.c.digest, keys
    )
    packed = {key: Packed(section_id, body) for key, section_id, body in held}
    for capture in captures:
        for key in capture.bodies.keys() - packed.keys():
            packed[key] = Packed(None, zlib.compress(capture.bodies[key]))
    return packed


def add(connection: Connection, captures: Sequence[Capture], packed: Mapping[str, Packed]) -> dict[str, int]:
    """Store captures that the archive lacks, and give their ids by digest."""
    new = {capture.digest: capture.digests for capture in captures}
    if not new:
        return {}
    section_ids = {key: packed[key].id for digests in new.values() for key in digests.values()}
    rows = [{"digest": key, "body": packed[key].body} for key, held in section_ids.items() if held is None]
    if rows:
        section_ids |= connection.execute(
            insert(SECTIONS).returning(SECTIONS.c.digest, SECTIONS.c.id), rows
        ).all()
    added = insert(CAPTURES).returning(CAPTURES.c.digest, CAPTURES.c.id)
    capture_ids = dict(connection.execute(added, [{"digest": key} for key in new]).all())
    connection.execute(
        insert(CAPTURE_SECTIONS),
        [
            {"capture_id": capture_ids[capture_key], "name": name, "section_id": section_ids[key]}
            for capture_key, digests in new.items()
            for name, key in digests.items()
        ],
    )
    return capture_ids


def store(connection: Connection, capture: Capture) -> int:
    held = ids(connection, [capture.digest]) or add(connection, [capture], pack(connection, [capture]))
    return held[capture.digest]


def digests(connection: Connection, capture_id: int) -> dict[str, str]:
    return digests_of(connection, [capture_id])[capture_id]


def digests_of(connection: Connection, capture_ids: Iterable[int]) -> dict[int, dict[str, str]]:
    found: dict[int, dict[str, str]] = {capture_id: {} for capture_id in capture_ids}
    query = select(CAPTURE_SECTIONS.c.capture_id, CAPTURE_SECTIONS.c.name, SECTIONS.c.digest).join(SECTIONS)
    for capture_id, name, key in rows_among(connection, query, CAPTURE_SECTIONS.c.capture_id, found):
        found[capture_id][sys.intern(name)] = sys.intern(str(key))  # Most are the same for every host.
    return found


def evidence(connection: Connection, capture_id: int) -> dict[str, Evidence]:
    return {name: Evidence.from_body(body) for name, body in bodies_of(connection, capture_id).items()}


def as_observed(connection: Connection, host: str, at: datetime) -> Capture:
    """A host's last capture by a time, with its readings if it is the latest of all."""
    seen = observations.latest(connection, host=host, successful=True, at=at)[host]
    assert seen.capture_id is not None
    by_name = digests(connection, seen.capture_id)
    bodies = {by_name[name]: body for name, body in bodies_of(connection, seen.capture_id).items()}
    volatile = None if PROFILE_SECTION in by_name else readings.of_observation(connection, host, seen)
    return Capture(seen.at, by_name, bodies, volatile or {})


def bodies_of(connection: Connection, capture_id: int) -> dict[str, bytes]:
    return {name: zlib.decompress(body) for name, body in packed_bodies(connection, capture_id).items()}


def packed_bodies(connection: Connection, capture_id: int) -> dict[str, bytes]:
    query = select(CAPTURE_SECTIONS.c.name, SECTIONS.c.body).join(SECTIONS)
    return dict(connection.execute(query.where(CAPTURE_SECTIONS.c.capture_id == capture_id)).all())
