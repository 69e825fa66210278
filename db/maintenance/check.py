"""Find damage in an archive, of this release or an older one, without changing it."""

import contextlib
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator

from sqlalchemy import Connection, FromClause, create_engine, exists, insert, select, type_coerce
from sqlalchemy.exc import DBAPIError
from sqlalchemy.types import NullType

from collector import normalize
from collector.errors import HostError, InputError
from collector.probe.wire import canonical, digest
from collector.text import one_line
from db.archive import Archive, Schema, is_readable
from db.bulk import batches
from db.models import METADATA
from db.models.events import BOOTS, INCIDENTS, LOG_LINES
from db.models.history import CHANGES, COUNT_SERIES, COUNTS
from db.models.observations import (
    CAPTURE_SECTIONS,
    CAPTURES,
    COUNTERS,
    HOST_NAMES,
    INVENTORIES,
    OBSERVATIONS,
    READINGS,
    SECTIONS,
)
from db.queries import captures, clock, observations, versions
from db.write import derivation

#: How many rows are checked in one transaction, so that a scan never waits long.
BATCH = 500

#: SQLite's error messages for a damaged page, value or table definition.
DAMAGE = re.compile("malformed|Could not decode|no such (column|table)|foreign key mismatch")


def problems(archive: Archive) -> Iterator[str]:
    """Yield a line for each problem of an archive."""
    try:
        yield from _problems(archive)
    except InputError as error:
        if not isinstance(cause := error.__cause__, DBAPIError) or not DAMAGE.search(str(cause.orig)):
            raise
        yield f"the file is damaged: {one_line(str(cause.orig))}"
    except UnicodeDecodeError:  # SQLite's message quotes the damaged bytes.
        yield "the file is damaged: malformed database schema"


def _problems(archive: Archive) -> Iterator[str]:
    """Check the file, the stored data, the dates of runs and the history. Yield a line for each problem."""
    with archive.transaction() as connection:
        schema = archive.schema(connection)
        file_damage = archive.store.damage(connection)
    yield from file_damage
    if file_damage or schema is Schema.NONE:
        return
    yield from _damaged_evidence(archive)
    yield from _doubtful_runs(archive)
    with archive.transaction() as connection:
        has_history = is_readable(connection)
    if has_history:
        yield from _histories(archive)


def _damaged_evidence(archive: Archive) -> Iterator[str]:
    """Yield a line for each damaged section, capture, inventory or set of readings.

    Each transaction checks only a batch of rows, so that a scan never waits long.
    """
    for id_column, check in [
        (SECTIONS.c.id, _sections),
        (CAPTURES.c.id, _captures),
        (INVENTORIES.c.id, _inventories),
        (READINGS.c.host_id, _readings),
    ]:
        with archive.transaction() as connection:
            ids = connection.scalars(select(id_column).order_by(id_column)).all()
        for batch in batches(ids, BATCH):
            with archive.transaction() as connection:
                lines = list(check(connection, batch[0], batch[-1]))
            yield from lines


def _doubtful_runs(archive: Archive) -> Iterator[str]:
    """Yield a line for each run with an impossible date, or that release 0.2.0 set aside for its date."""
    misdated, set_aside = [], []
    # A time that cannot be read is reported later, with its host.
    with archive.transaction() as connection, contextlib.suppress(ValueError, TypeError):
        misdated, set_aside = clock.misdated(connection), clock.set_aside(connection)
    yield from map(clock.advice_on_set_aside, set_aside)
    for run in misdated:
        if run not in set_aside:
            yield f"{run}, so a clock was wrong. The command {clock.forget_command([run])} undoes that run"


def _unpacked(body: object) -> bytes:
    """Return a stored body decompressed, or no bytes if it is damaged."""
    try:
        return zlib.decompress(body) if isinstance(body, bytes) else b""
    except zlib.error:
        return b""


def _sections(connection: Connection, first: int, last: int) -> Iterator[str]:
    """Yield a line for each section, with an id from `first` to `last`, that does not match its digest."""
    for key, body in connection.execute(
        select(SECTIONS.c.digest, SECTIONS.c.body).where(SECTIONS.c.id.between(first, last))
    ):
        if digest(_unpacked(body)) != key:
            yield f"the stored section {key} is damaged: it does not match its digest"


def _captures(connection: Connection, first: int, last: int) -> Iterator[str]:
    """Yield a line for each capture, with an id from `first` to `last`, that has the wrong sections."""
    query = select(CAPTURES.c.id, CAPTURES.c.digest).where(CAPTURES.c.id.between(first, last))
    for capture_id, key in connection.execute(query).all():
        if digest(canonical(captures.digests(connection, capture_id))) != key:
            yield f"the stored capture {key} is damaged: it does not have the sections that it should"


def _inventories(connection: Connection, first: int, last: int) -> Iterator[str]:
    """Yield a line for each inventory, with an id from `first` to `last`, that does not match its digest."""
    query = select(INVENTORIES.c.digest, INVENTORIES.c.document).where(INVENTORIES.c.id.between(first, last))
    for key, text in connection.execute(query):
        if digest(str(text).encode()) != key:
            yield f"the stored inventory {key} is damaged: it does not match its digest"


def _readings(connection: Connection, first: int, last: int) -> Iterator[str]:
    """Yield a line for each host, with an id from `first` to `last`, whose stored readings are damaged."""
    query = (
        select(HOST_NAMES.c.name, READINGS.c.body).join(READINGS).where(HOST_NAMES.c.id.between(first, last))
    )
    for name, body in connection.execute(query):
        try:
            json.loads(_unpacked(body))
        except ValueError:
            yield f"{name}: its stored readings are damaged; the next scan replaces them"


def _histories(archive: Archive) -> Iterator[str]:
    """Yield a line for each host whose stored history differs from the one that its captures give.

    Each history is derived again in memory, while no lock on the archive is held.
    """
    with archive.transaction() as connection:
        hosts = connection.execute(select(HOST_NAMES.c.id, HOST_NAMES.c.name)).all()
    engine = create_engine("sqlite://")
    METADATA.create_all(engine)
    try:
        for host_id, name in hosts:
            with engine.connect() as scratch:  # Nothing is committed, so it is empty for each host.
                try:
                    if not _history_matches_captures(archive, scratch, host_id):
                        yield (
                            f"{name}: its history does not match its captures;"
                            " `inv db upgrade --replay` fixes that"
                        )
                except (HostError, ValueError, TypeError, LookupError):
                    yield f"{name}: some of its captures or observations cannot be read"
    finally:
        engine.dispose()


def _history_matches_captures(archive: Archive, scratch: Connection, host_id: int) -> bool:
    """Return whether a host's stored history equals the one that its captures give.

    The captures are copied to the empty database `scratch`, and the history is derived again there.
    """
    used = select(OBSERVATIONS.c.capture_id).filter_by(host_id=host_id)
    sections = select(CAPTURE_SECTIONS.c.section_id).where(CAPTURE_SECTIONS.c.capture_id.in_(used))
    with archive.transaction() as connection:
        if connection.scalar(select(HOST_NAMES.c.derived_with).filter_by(id=host_id)) != normalize.VERSION:
            return True  # The host awaits a replay, so its history is known to be out of date.
        _require_complete(connection, host_id)
        # On SQLite, compare raw values, since a damaged one may not be of its column's type.
        raw = connection.dialect.name == scratch.dialect.name
        stored = _history(connection, host_id, raw)
        for table, condition in [
            (HOST_NAMES, HOST_NAMES.c.id == host_id),
            *((table, table.c.host_id == host_id) for table in (OBSERVATIONS, BOOTS, LOG_LINES)),
            (CAPTURE_SECTIONS, CAPTURE_SECTIONS.c.capture_id.in_(used)),
            (SECTIONS, SECTIONS.c.id.in_(sections)),
            (COUNTERS, COUNTERS.c.id.in_(select(OBSERVATIONS.c.counters_id).filter_by(host_id=host_id))),
        ]:
            if rows := connection.execute(select(table).where(condition)).all():
                scratch.execute(insert(table), [row._asdict() for row in rows])
    derivation.replay(scratch, host_id)
    return stored == _history(scratch, host_id, raw)


def _require_complete(connection: Connection, host_id: int) -> None:
    """Raise LookupError if rows that a host's observations refer to are missing.

    That can be a kernel log, or the full observation that a pruned night is a repeat of.
    """
    has_log = exists().where(SECTIONS.c.id == OBSERVATIONS.c.log_id)
    if observations.rows_of_host(connection, host_id, OBSERVATIONS.c.log_id.is_not(None), ~has_log):
        raise LookupError("a log is missing")
    observations.of_host(connection, host_id)  # This looks up the observation of each pruned night.


def _history(connection: Connection, host_id: int, raw: bool) -> list[Counter[tuple[object, ...]]]:
    """Return the rows of each table of a host's history, without the ids that depend on other hosts.

    With `raw`, the values are not converted to their columns' types.
    """
    tables: list[FromClause] = [*versions.TABLES.values(), CHANGES, INCIDENTS, COUNT_SERIES.join(COUNTS)]
    history = []
    for table in tables:
        columns = {column.name: column for column in table.c if column.name not in ("id", "series_id")}
        cells = [type_coerce(column, NullType()) if raw else column for column in columns.values()]
        query = select(*cells).select_from(table).where(columns["host_id"] == host_id)
        history.append(Counter(map(tuple, connection.execute(query))))
    return history
