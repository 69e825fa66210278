"""An archive in one SQLite file. With its rollback journal, readers and the writer wait for each other."""

import os
import sqlite3
from collections import Counter
from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import Connection, create_engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import StaticPool

from collector.errors import InputError
from db.stores import file_lock

#: The timeout for a lock is longer than the largest report or a prune takes.
BUSY_SECONDS = 900


class SqliteFile:
    noun = "file"

    def __init__(self, path: Path, write: bool) -> None:
        self.path, self.name = path, str(path)
        if not write and not path.exists():
            raise InputError(
                f"{path}: no such archive. Run `inv scan` to make it, or name another with -i or --db"
            )
        if path.is_dir():
            raise InputError(f"{path}: this is a folder, not an archive")
        if not path.parent.is_dir():
            raise InputError(f"{path}: its folder does not exist")
        if path.exists() and not os.access(path, os.R_OK):
            raise InputError(f"{path}: you may not read this archive; ask its owner to add you to its group")
        if write:
            file_lock.create_private(path)
        # With mode=ro a reader could not roll back what a killed writer left. SQLite falls
        # back to read-only by itself on a file that the user cannot write.
        uri = f"file:{quote(bytes(path.absolute()))}?mode={'rwc' if write else 'rw'}"

        def connect() -> sqlite3.Connection:
            # With no isolation level, sqlite3 leaves transactions to us, those around DDL included.
            connection = sqlite3.connect(
                uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            connection.execute("PRAGMA foreign_keys = ON" if write else "PRAGMA query_only = ON")
            return connection

        self.engine = create_engine("sqlite://", creator=connect, poolclass=StaticPool)

    def begin(self, connection: Connection, write: bool) -> None:
        # A writer takes its lock at once. Asking later could fail without waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def alone(self, job: str, shard: str | None = None) -> AbstractContextManager[None]:
        return file_lock.alone(self.path, job, shard)

    def error_message(self, error: DBAPIError) -> str | None:
        is_bug = type(error.orig) not in (sqlite3.OperationalError, sqlite3.DatabaseError)
        return None if is_bug else describe_error(error.orig)

    def is_blank(self) -> bool:
        return self.path.stat().st_size != 1  # SQLite takes a file of one byte for an empty database.

    def has_free_space(self, connection: Connection) -> bool:
        return bool(connection.exec_driver_sql("PRAGMA freelist_count").scalar())

    def erase_deleted(self, connection: Connection) -> None:
        connection.exec_driver_sql("VACUUM")

    def damage(self, connection: Connection) -> list[str]:
        """Return a line for each problem that SQLite finds in the file's pages and references."""
        texts = connection.exec_driver_sql("PRAGMA integrity_check").scalars().all()
        lines = [line for text in texts for line in text.splitlines()]
        problems = [line for line in lines if line != "ok" and not line.startswith("***")]
        violations = connection.exec_driver_sql("PRAGMA foreign_key_check")
        dangling = Counter((table, other) for table, _, other, _ in violations)
        for (table, other), count in dangling.items():
            problems.append(f"{count} rows of {table} point to rows of {other} that are not there")
        return problems

    def is_same(self, other: object) -> bool:
        return isinstance(other, SqliteFile) and self.path.samefile(other.path)


def describe_error(error: BaseException | None) -> str:
    """Return the message for an error of SQLite's.

    It adds a hint, since a full quota shows as an I/O error.
    """
    if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_FSYNC):
        return f"{error} on writing; is the disk or the quota full?"
    return str(error).replace("file is not a database", "this is not an inv archive")
