"""Store captures: each section once, compressed, whichever hosts and nights share it."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from collector.capture import Capture
from collector.probe.wire import canonical, digest
from db.bulk import rows_among
from db.models.observations import CAPTURE_SECTIONS, CAPTURES, READINGS, SECTIONS


class Packed(NamedTuple):
    """A compressed section. Its id is None until it is stored."""

    id: int | None
    body: bytes


def ids(connection: Connection, keys: Iterable[str]) -> dict[str, int]:
    """The id of each capture with one of these digests that the archive has."""
    query = select(CAPTURES.c.digest, CAPTURES.c.id)
    return dict(rows_among(connection, query, CAPTURES.c.digest, keys))


def pack(connection: Connection, captures: Sequence[Capture]) -> dict[str, Packed]:
    """The captures' sections by digest: from the archive if it has them, else as they were sent."""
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


def store_sections(connection: Connection, bodies: Iterable[bytes]) -> dict[bytes, int]:
    """The id of each of these sections, which is stored if it is new."""
    by_digest = {digest(body): body for body in bodies}
    columns = SECTIONS.c.digest, SECTIONS.c.id
    held = dict(rows_among(connection, select(*columns), SECTIONS.c.digest, by_digest))
    if new := [
        {"digest": key, "body": zlib.compress(body)} for key, body in by_digest.items() if key not in held
    ]:
        held |= connection.execute(insert(SECTIONS).returning(*columns), new).all()
    return {body: held[key] for key, body in by_digest.items()}


def store(connection: Connection, capture: Capture) -> int:
    held = ids(connection, [capture.digest]) or add(connection, [capture], pack(connection, [capture]))
    return held[capture.digest]


def replace_readings(connection: Connection, by_host: Mapping[int, Mapping[str, str]]) -> None:
    """Volatile readings are kept for a host's latest capture only."""
    if by_host:
        connection.execute(delete(READINGS).where(READINGS.c.host_id.in_(by_host)))
        rows = [{"host_id": key, "body": zlib.compress(canonical(each))} for key, each in by_host.items()]
        connection.execute(insert(READINGS), rows)
