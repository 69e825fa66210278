"""Find damage in an archive, of this release or an older one, without changing it."""

import json
import zlib
from collections import Counter
from collections.abc import Iterator

from sqlalchemy import Connection, func, select

from collector import normalize
from collector.errors import HostError, InputError
from collector.facts import Fallback
from collector.probe.wire import canonical, digest
from collector.records import Host
from db import captures, derivation, observations, versions
from db.archive import Archive, Schema
from db.models.record import HostName, Readings, Section, StoredCapture, StoredInventory

#: Rows to a transaction, so that a scan never waits long.
BATCH = 500


def problems(archive: Archive) -> Iterator[str]:
    try:
        with archive.transaction() as connection:
            schema = archive.schema(connection)
            found = list(_structure(connection))
    except InputError as error:
        if "malformed" not in str(error):
            raise
        found = ["the file is malformed"]
    yield from found
    if found or schema is Schema.NONE:
        return
    checks = [
        (Section.id, _sections),
        (StoredCapture.id, _captures),
        (StoredInventory.id, _inventories),
        (Readings.host_id, _readings),
    ]
    for column, check in [*checks, *([(HostName.id, _hosts)] if schema is Schema.CURRENT else [])]:
        with archive.transaction() as connection:
            last = connection.scalar(select(func.max(column))) or 0
        step = BATCH // 25 if check is _hosts else BATCH
        for start in range(0, last + 1, step):
            with archive.transaction() as connection:
                found = list(check(connection, start, start + step - 1))
            yield from found


def _structure(connection: Connection) -> Iterator[str]:
    yield from (line for (line,) in connection.exec_driver_sql("PRAGMA integrity_check") if line != "ok")
    dangling = Counter((row[0], row[2]) for row in connection.exec_driver_sql("PRAGMA foreign_key_check"))
    for (table, other), count in dangling.items():
        yield f"{count} rows of {table} point to rows of {other} that are not there"


def _unpacked(body: object) -> bytes:
    try:
        return zlib.decompress(body) if isinstance(body, bytes) else b""
    except zlib.error:
        return b""


def _sections(connection: Connection, first: int, last: int) -> Iterator[str]:
    for key, body in connection.execute(
        select(Section.digest, Section.body).where(Section.id.between(first, last))
    ):
        if digest(_unpacked(body)) != key:
            yield f"section {key} does not match its digest"


def _captures(connection: Connection, first: int, last: int) -> Iterator[str]:
    query = select(StoredCapture.id, StoredCapture.digest).where(StoredCapture.id.between(first, last))
    for capture_id, key in connection.execute(query).all():
        if digest(canonical(captures.digests(connection, capture_id))) != key:
            yield f"capture {key} does not have the sections that it should"


def _inventories(connection: Connection, first: int, last: int) -> Iterator[str]:
    query = select(StoredInventory.digest, StoredInventory.document).where(
        StoredInventory.id.between(first, last)
    )
    yield from (
        f"inventory {key} does not match its digest"
        for key, text in connection.execute(query)
        if digest(text.encode()) != key
    )


def _readings(connection: Connection, first: int, last: int) -> Iterator[str]:
    query = select(HostName.name, Readings.body).join(Readings).where(HostName.id.between(first, last))
    for name, body in connection.execute(query):
        try:
            json.loads(_unpacked(body))
        except ValueError:
            yield f"{name}: its readings are damaged; the next scan replaces them"


def _hosts(connection: Connection, first: int, last: int) -> Iterator[str]:
    """What a host's last capture says must be in its current rows, unless it awaits a replay."""
    query = select(HostName.name).where(
        HostName.id.between(first, last), HostName.derived_with == normalize.VERSION
    )
    for name in connection.scalars(query).all():
        seen = observations.latest(connection, host=name, successful=True).get(name)
        if seen is None or seen.capture_id is None:
            continue
        stored = versions.load(connection, {seen.host_id: seen.at})[seen.host_id].facts
        try:
            snapshot = derivation.snapshot(connection, seen.capture_id)
        except (HostError, ValueError, TypeError, zlib.error):
            yield f"{name}: its last capture cannot be read"
            continue
        # An import leaves what scans have said of the host, and a GPU keeps the first name that it had.
        is_import = not any(isinstance(record, Host) and record.probed for record in snapshot.values())
        if any(
            ref not in stored or value not in (None, getattr(stored[ref], attribute))
            for ref, record in snapshot.items()
            for attribute in record.stored()
            if not isinstance(value := getattr(record, attribute), Fallback)
            and not (is_import and isinstance(record, Host))
        ):
            yield f"{name}: its history does not match its last capture; `inv db upgrade --replay` mends that"
