"""Open an archive, and refuse whatever is not one that this release can use."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import Connection, Engine, create_engine, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.pool import StaticPool

from collector.errors import InputError

#: Every migration, oldest first. Listed here so that readers need not load Alembic.
REVISIONS = ("0001", "0002", "0003")

#: Long enough for a scan to outwait the largest report, and a report a prune.
BUSY_SECONDS = 900


class Schema(Enum):
    NONE = "none"
    OLDER = "older"
    CURRENT = "current"


class Archive:
    """One SQLite file. A reader cannot write to it, and so never creates or migrates it."""

    def __init__(self, location: str, *, write: bool) -> None:
        self.path = _path(location)
        if not write and not self.path.exists():
            raise InputError(f"{self.path}: no such archive; `inv scan` makes one, and --db names another")
        if self.path.is_dir():
            raise InputError(f"{self.path}: this is a folder, not an archive")
        if not self.path.parent.is_dir():
            raise InputError(f"{self.path}: its folder does not exist")
        if write:
            create_private(self.path)
        self._engine = _engine(self.path, write)

    def close(self) -> None:
        self._engine.dispose()

    def vacuum(self) -> None:
        """Give the room of deleted rows back."""
        with self._errors(), self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")

    @contextlib.contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        """Keep it short: with SQLite's rollback journal, readers and the writer wait for each other."""
        with self._errors(), self._engine.connect() as connection, connection.begin():
            # A writer takes its lock at once. Asking later could fail without waiting.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            if type(error.orig) not in (sqlite3.OperationalError, sqlite3.DatabaseError):
                raise
            raise InputError(f"{self.path}: {in_words(error.orig)}") from error

    def schema(self, connection: Connection) -> Schema:
        tables = set(inspect(connection).get_table_names())
        # SQLite takes a file of one byte for an empty database.
        if not tables and self.path.stat().st_size != 1:
            return Schema.NONE
        if not {"alembic_version", "observations", "host_names"} <= tables:
            raise InputError(f"{self.path}: this is not an inv archive")
        revision = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if revision not in REVISIONS:
            raise self.too_new()
        return Schema.CURRENT if revision == REVISIONS[-1] else Schema.OLDER

    def require_content(self) -> Schema:
        """Refuse all but an archive of this release or an older one."""
        with self.transaction() as connection:
            schema = self.schema(connection)
        if schema is Schema.NONE:
            raise InputError(f"{self.path}: this file is empty, not an inv archive")
        return schema

    def too_new(self) -> InputError:
        return InputError(f"{self.path}: this archive is from a newer release of inv; upgrade inv to use it")


def reading(location: str) -> contextlib.AbstractContextManager[Connection]:
    """One consistent view of an archive."""
    return _existing(location, write=False)


def editing(location: str) -> contextlib.AbstractContextManager[Connection]:
    """One transaction on an archive that is there, and of this release."""
    Archive(location, write=False).close()
    return _existing(location, write=True)


@contextlib.contextmanager
def _existing(location: str, write: bool) -> Iterator[Connection]:
    with (
        contextlib.closing(Archive(location, write=write)) as archive,
        archive.transaction(write=write) as connection,
    ):
        schema = archive.schema(connection)
        if schema is Schema.NONE:
            raise InputError(f"{archive.path}: this file is empty, not an inv archive")
        if schema is Schema.OLDER:
            raise InputError(f"{archive.path}: this archive is from an older release; run `inv db upgrade`")
        yield connection


def in_words(error: BaseException | None) -> str:
    """SQLite knows a full disk, but calls a full quota an I/O error."""
    if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_FSYNC):
        return f"{error} on writing; is the disk or the quota full?"
    return str(error).replace("file is not a database", "this is not an inv archive")


def create_private(path: Path) -> None:
    """An archive has serials and a map of the site: its owner's group may read it, and others may not."""
    with contextlib.suppress(OSError):  # It is there already, or SQLite will say why it cannot be.
        descriptor = os.open(path.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o660)
        os.fchmod(descriptor, os.fstat(descriptor).st_mode | 0o040)
        os.close(descriptor)


def _path(location: str) -> Path:
    if "://" not in location:
        return Path(location).expanduser()
    try:
        url = make_url(location)
    except (ArgumentError, ValueError) as error:
        raise InputError("--db is neither a path nor a database URL") from error
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(f"{url}: the archive must be a SQLite file, as in sqlite:///inventory.db")
    return Path(str(url.database))


def _engine(path: Path, write: bool) -> Engine:
    # Not mode=ro, with which a reader could not roll back what a killed writer left. SQLite falls
    # back to that by itself on a file that the user cannot write.
    uri = f"file:{quote(bytes(path.absolute()))}?mode={'rwc' if write else 'rw'}"

    def connect() -> sqlite3.Connection:
        # With no isolation level, sqlite3 leaves transactions to us, those around DDL included.
        connection = sqlite3.connect(uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None)
        connection.execute("PRAGMA foreign_keys = ON" if write else "PRAGMA query_only = ON")
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=StaticPool)
