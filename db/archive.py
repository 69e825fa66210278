"""Open an archive, and refuse whatever is not one that this release can use."""

import contextlib
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import DBAPIError

from collector.errors import InputError, UnknownHostError
from db import stores
from db.stores.sqlite import SqliteFile

#: The number of every migration, oldest first. They come from the files' names, so that reports need not load
#: Alembic.
REVISIONS = sorted(
    file.name[:4] for file in (Path(__file__).parents[1] / "migrations/versions").glob("0*.py")
)
#: An archive that lacks only these migrations can be read as it is.
ONLY_INDEXES = {"0004", "0013"}


class Schema(Enum):
    NONE = "none"
    OLDER = "older"
    CURRENT = "current"


class Archive:
    """An open archive. Without `write`, it is never created, migrated or changed."""

    def __init__(self, location: str, *, write: bool) -> None:
        self.store = stores.locate(location, write)
        self.name, self._engine = self.store.name, self.store.engine

    @property
    def path(self) -> Path:
        """The archive's file. Raise an error if it is a PostgreSQL database."""
        if not isinstance(self.store, SqliteFile):
            raise InputError(
                f"{self.name}: a PostgreSQL archive is not a file; use pg_dump,"
                " or copy it with `inv db merge URL --db FILE`"
            )
        return self.store.path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    @contextlib.contextmanager
    def alone(self, job: str, shard: str | None = None) -> Iterator[None]:
        """Hold the lock that keeps other scans and maintenance jobs out. Other shards may still run."""
        with self._errors(), self.store.alone(job, shard):
            yield

    def vacuum(self) -> None:
        """Give the space of deleted rows back to the filesystem."""
        with self._errors(), self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")

    def erase_deleted(self) -> None:
        """Remove the bytes of deleted rows from the archive's files."""
        with self._errors(), self._engine.connect() as connection:
            self.store.erase_deleted(connection)

    @contextlib.contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        """Open a transaction. Keep it short, since other processes may have to wait for it."""
        with self._errors(), self._engine.connect() as connection, connection.begin():
            self.store.begin(connection, write)
            yield connection

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        """Turn the database errors that a user can act on into `InputError`."""
        try:
            yield
        except DBAPIError as error:
            if (message := self.store.error_message(error)) is None:
                raise
            raise InputError(f"{self.name}: {message}") from error

    def schema(self, connection: Connection) -> Schema:
        """Return whether the archive is empty, from an older release, or up to date.

        Raise an error if the database is not an inv archive, or is from a newer release.
        """
        tables = set(inspect(connection).get_table_names())
        if not tables and self.store.is_blank():
            return Schema.NONE
        if not {"alembic_version", "observations", "host_names"} <= tables:
            raise InputError(f"{self.name}: this is not an inv archive")
        if (revision := revision_of(connection)) not in REVISIONS:
            raise self.too_new()
        return Schema.CURRENT if revision == REVISIONS[-1] else Schema.OLDER

    def current_schema(self) -> Schema:
        with self.transaction() as connection:
            return self.schema(connection)

    def require_content(self) -> None:
        """Raise an error unless this is an archive of this release or an older one."""
        if self.current_schema() is Schema.NONE:
            raise self.empty()

    def empty(self) -> InputError:
        return InputError(f"{self.name}: this {self.store.noun} is empty, not an inv archive")

    def too_new(self) -> InputError:
        return InputError(f"{self.name}: this archive is from a newer release of inv; upgrade inv to use it")


def revision_of(connection: Connection) -> str:
    """Return the number of the last migration that an archive has been through."""
    return str(connection.scalar(text("SELECT version_num FROM alembic_version")))


def has_had(connection: Connection, revision: str) -> bool:
    """Return whether an archive has been through a migration."""
    return REVISIONS.index(revision_of(connection)) >= REVISIONS.index(revision)


def is_readable(connection: Connection) -> bool:
    """Return whether an archive has all the tables and columns that this release's queries need."""
    missing_revisions = REVISIONS[REVISIONS.index(revision_of(connection)) + 1 :]
    return ONLY_INDEXES.issuperset(missing_revisions)


def reading(location: str) -> contextlib.AbstractContextManager[Connection]:
    """Open one consistent, read-only view of an archive."""
    return _existing(location, write=False)


def editing(location: str) -> contextlib.AbstractContextManager[Connection]:
    """Open one writing transaction. The archive must exist, and must not need an upgrade."""
    Archive(location, write=False).close()  # This fails if there is none. A writer would create one.
    return _existing(location, write=True)


def open_existing(location: str) -> Archive:
    """Open an archive for several writing transactions. It must exist, and must not need an upgrade."""
    with reading(location):
        return Archive(location, write=True)


@contextlib.contextmanager
def _existing(location: str, write: bool) -> Iterator[Connection]:
    """Open one transaction on an archive. Raise an error if the archive is empty or needs an upgrade."""
    with (
        Archive(location, write=write) as archive,
        archive.transaction(write=write) as connection,
    ):
        if archive.schema(connection) is Schema.NONE:
            raise archive.empty()
        if not is_readable(connection):
            raise InputError(f"{archive.name}: this archive is from an older release; run `inv db upgrade`")
        try:
            yield connection
        except UnknownHostError as error:
            raise InputError(f"{error}; inv looked in the archive {archive.name}") from error
