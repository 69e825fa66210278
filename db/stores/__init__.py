"""Where an archive is kept. All that differs between SQLite and PostgreSQL is behind `Store`."""

import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, Engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from collector.errors import InputError
from db.stores.postgres import Postgres
from db.stores.sqlite import SqliteFile

#: These locations are refused, since an error message that named them could show a part of a password.
_NO_PATH = re.compile(r"^postgres(ql)?(\+\w+)?:|(^|\s)(dbname|password)=")
_STRAY_AT = re.compile(r"^postgres[^/]*//[^:/]*:[^@]*(@.*@|password=.*@)")


class Store(Protocol):
    #: The location for messages, which has no password in it.
    name: str
    #: What users call such a store: "file" or "database".
    noun: str
    engine: Engine

    def begin(self, connection: Connection, write: bool) -> None:
        """Begin a transaction. A reader gets one consistent view, and writers take turns.

        So ids rise in the order of the commits.
        """

    def alone(self, job: str, shard: str | None = None) -> AbstractContextManager[None]:
        """Lock out all other jobs except other shards, or raise InputError.

        The lock ends with the process.
        """

    def error_message(self, error: DBAPIError) -> str | None:
        """Return the message for an error that the user can act on, or None for a bug in inv."""

    def is_blank(self) -> bool:
        """Return whether a store that has no tables may become an archive."""

    def has_free_space(self, connection: Connection) -> bool:
        """Return whether deleted rows have left space that a vacuum would give back."""

    def erase_deleted(self, connection: Connection) -> None:
        """Rewrite the archive's files without the bytes of deleted rows. Call it outside a transaction."""

    def damage(self, connection: Connection) -> list[str]:
        """Return a line for each problem that the database's own checks find."""

    def is_same(self, other: "Store") -> bool:
        """Return whether two stores are the same file or database."""


def locate(location: str, write: bool) -> Store:
    """Return the store for a path or a database URL."""
    if _STRAY_AT.search(location):
        raise InputError(
            "the database URL has an @ in its password or options; write it as %40, or use ~/.pgpass"
        )
    if "://" not in location:
        if _NO_PATH.search(location):
            raise InputError("name a PostgreSQL archive by its URL, as in postgresql://HOST/inv")
        return SqliteFile(Path(location).expanduser(), write)
    try:
        url = make_url(location)
    except (ArgumentError, ValueError) as error:
        raise InputError("--db is neither a path nor a database URL") from error
    if url.get_backend_name() in ("postgresql", "postgres"):
        return Postgres(url)
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(
            f"{url.set(query={})}: the archive must be a SQLite file or PostgreSQL,"
            " as in sqlite:///inventory.db or postgresql://HOST/inv"
        )
    return SqliteFile(Path(str(url.database)), write)
