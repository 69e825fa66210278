"""Store captures: each section once, compressed, whichever hosts and nights share it."""

import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from sqlalchemy import Connection, delete, insert, select

from collector.capture import Capture
from collector.probe.wire import canonical, digest
from db.bulk import rows_among
from db.models.observations import CAPTURE_SECTIONS, CAPTURES, COUNTERS, READINGS, SECTIONS


def ids(connection: Connection, keys: Iterable[str]) -> dict[str, int]:
    """Return, by digest, the id of each of these captures that the archive already has."""
    query = select(CAPTURES.c.digest, CAPTURES.c.id)
    return dict(rows_among(connection, query, CAPTURES.c.digest, keys))


def pack(connection: Connection, captures: Sequence[Capture]) -> dict[str, bytes]:
    """Return the compressed sections of these captures, by digest.

    A section that is already in the archive is read from there, and the others are compressed now.
    """
    keys = {key for capture in captures for key in capture.digests.values()}
    packed = dict(rows_among(connection, select(SECTIONS.c.digest, SECTIONS.c.body), SECTIONS.c.digest, keys))
    for capture in captures:
        packed |= {
            key: zlib.compress(capture.bodies[key])
            for key in capture.bodies
            if key in keys and key not in packed
        }
    return packed


def add(connection: Connection, captures: Sequence[Capture], packed: Mapping[str, bytes]) -> dict[str, int]:
    """Store the captures that the archive lacks, and return the ids of all of them by digest."""
    stored_ids = ids(connection, (capture.digest for capture in captures))
    new_captures = {capture.digest: capture for capture in captures if capture.digest not in stored_ids}
    if not new_captures:
        return stored_ids
    return stored_ids | _insert(connection, new_captures.values(), packed)


def _insert(
    connection: Connection, captures: Collection[Capture], packed: Mapping[str, bytes]
) -> dict[str, int]:
    """Store new captures with their sections, and return their ids by digest."""
    section_digests = dict.fromkeys(key for capture in captures for key in capture.digests.values())
    section_ids = _add_sections(connection, section_digests, packed.__getitem__)
    statement = insert(CAPTURES).returning(CAPTURES.c.digest, CAPTURES.c.id)
    capture_ids = dict(
        connection.execute(statement, [{"digest": capture.digest} for capture in captures]).all()
    )
    rows = []
    for capture in captures:
        capture_id = capture_ids[capture.digest]
        for name, key in capture.digests.items():
            rows.append({"capture_id": capture_id, "name": name, "section_id": section_ids[key]})
    connection.execute(insert(CAPTURE_SECTIONS), rows)
    return capture_ids


def _add_sections(
    connection: Connection, digests: Collection[str], packed_body: Callable[[str], bytes]
) -> dict[str, int]:
    """Store the sections with these digests that the archive lacks, and return all their ids by digest.

    `packed_body` returns the compressed body for a digest.
    """
    columns = SECTIONS.c["digest", "id"]
    section_ids = dict(rows_among(connection, select(*columns), SECTIONS.c.digest, digests))
    if rows := [{"digest": key, "body": packed_body(key)} for key in digests if key not in section_ids]:
        section_ids |= connection.execute(insert(SECTIONS).returning(*columns), rows).all()
    return section_ids


def add_texts(connection: Connection, bodies: Iterable[bytes | None]) -> dict[bytes | None, int]:
    """Store kernel logs or outputs of `ibnetdiscover`, each text only once.

    Return their section ids by text.
    """
    by_digest = {digest(body): body for body in bodies if body}
    section_ids = _add_sections(connection, by_digest, lambda key: zlib.compress(by_digest[key]))
    return {body: section_ids[key] for key, body in by_digest.items()}


def add_counts(connection: Connection, texts: Iterable[str | None]) -> dict[str | None, int]:
    """Store the texts of captures' error counts, and return their ids."""
    rows = [{"counts": text} for text in dict.fromkeys(texts) if text]
    if not rows:
        return {}
    return dict(connection.execute(insert(COUNTERS).returning(*COUNTERS.c["counts", "id"]), rows).all())


def store(connection: Connection, capture: Capture) -> int:
    """Store one capture unless the archive has it, and return its id."""
    capture_ids = ids(connection, [capture.digest]) or add(connection, [capture], pack(connection, [capture]))
    return capture_ids[capture.digest]


def replace_readings(connection: Connection, by_host: Mapping[int, Mapping[str, str]]) -> None:
    """Store the volatile readings of these hosts, and replace their earlier readings."""
    if by_host:
        connection.execute(delete(READINGS).where(READINGS.c.host_id.in_(by_host)))
        rows = [
            {"host_id": host_id, "body": zlib.compress(canonical(readings))}
            for host_id, readings in by_host.items()
        ]
        connection.execute(insert(READINGS), rows)
