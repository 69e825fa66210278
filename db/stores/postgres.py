"""An archive in a PostgreSQL database, which collectors on several machines can share."""

import contextlib
import os
import zlib
from collections.abc import Iterator

from sqlalchemy import URL, Connection, create_engine
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.pool import StaticPool

from collector.errors import InputError
from collector.text import one_line

#: Our advisory locks are pairs of one of these and a number.
WRITING, JOB, SHARD = range(0x696E7600, 0x696E7603)

NOT_ALLOWED = ("42501", "25006", "3F000")  # No privilege; a standby; no schema to create in.
CONNECT_SECONDS = "30"


class Postgres:
    noun = "database"

    def __init__(self, url: URL) -> None:
        self.name = str(URL.create("postgresql", url.username, None, url.host, url.port, url.database))
        defaults = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS)}
        url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
        try:
            # One connection, which holds the locks. As with SQLite, transactions are ours to begin.
            self.engine = create_engine(
                url, poolclass=StaticPool, isolation_level="AUTOCOMMIT", client_encoding="utf8"
            )
        except ImportError as error:
            raise InputError("PostgreSQL needs psycopg: install inv with its `postgres` extra") from error

    def begin(self, connection: Connection, write: bool) -> None:
        if write:
            # Each later statement must see what the writers before this one have committed.
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITING}, 0)")
        else:
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    @contextlib.contextmanager
    def alone(self, job: str, shard: str | None = None) -> Iterator[None]:
        locks = [f"pg_try_advisory_lock{'_shared' if shard else ''}({JOB}, 0)"]
        locks += [f"pg_try_advisory_lock({SHARD}, {zlib.crc32(shard.encode()) >> 1})"] if shard else []
        with self.engine.connect() as connection:
            taken = connection.exec_driver_sql(f"SELECT {', '.join(locks)}").one()
        try:
            if not all(taken):
                holder = "another scan, merge or prune"
                raise InputError(f"{self.name}: {holder} is already running; this {job} has done nothing")
            yield
        finally:
            with contextlib.suppress(DBAPIError), self.engine.connect() as connection:
                connection.exec_driver_sql("SELECT pg_advisory_unlock_all()")

    def complaint(self, error: DBAPIError) -> str | None:
        state = getattr(error.orig, "sqlstate", None)
        # What the driver itself refuses, such as an unknown option in the URL, has no statement.
        is_users = isinstance(error, OperationalError) or state in NOT_ALLOWED or error.statement is None
        return one_line(str(error.orig).partition("\n")[0], 400) if is_users else None

    def is_blank(self) -> bool:
        return True

    def has_free_room(self, connection: Connection) -> bool:
        return False  # Its autovacuum sees to that.

    def damage(self, connection: Connection) -> list[str]:
        return []  # Its pages are for pg_amcheck, and it allows no dangling key.

    def is_same(self, other: object) -> bool:
        return isinstance(other, Postgres) and self.name == other.name
