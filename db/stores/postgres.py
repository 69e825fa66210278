"""An archive in a PostgreSQL database, which collectors on several machines can share."""

import contextlib
import os
import zlib
from collections.abc import Iterator
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.pool import StaticPool

from collector.errors import InputError
from collector.text import one_line
from db.stores.errors import already_running

#: Each of our advisory locks is a pair: one of these, and a number. Their first three bytes spell "inv".
WRITING, JOB, SHARD = range(0x696E7600, 0x696E7603)

# These are PostgreSQL's error codes (SQLSTATE).
NOT_ALLOWED = ("42501", "25006", "3F000")  # No privilege; a standby; no schema to create in.
DAMAGED = ("42P01", "42703", "XX001", "XX002")  # A table or column is gone; a bad page or index.
WAITED_TOO_LONG = "55P03"
CONNECT_SECONDS = "30"
#: The timeout for a lock is longer than an upgrade or a prune takes.
BUSY_SECONDS = 900

#: Each end drops a silent connection after two minutes. The kernel's default is over two hours, for which
#: a collector whose machine has died would keep its locks.
KEEPALIVES = {"keepalives_idle": "60", "keepalives_interval": "10", "keepalives_count": "6"}

#: SQL_ASCII keeps whatever bytes it is given.
ENCODINGS = ("UTF8", "SQL_ASCII")

_HOLDERS = """
SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND (classid, objid) = (%s, %s) AND pid != pg_backend_pid()
    AND datname = current_database() ORDER BY pid
"""


class Postgres:
    noun = "database"

    def __init__(self, url: URL) -> None:
        """Prepare the engine for a PostgreSQL URL, with timeouts and keepalives.

        This does not connect yet.
        """
        self.name = str(URL.create("postgresql", url.username, None, url.host, url.port, url.database))
        defaults = KEEPALIVES | {
            "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS),
            "fallback_application_name": f"inv (process {os.getpid()} on {os.uname().nodename})",
        }
        url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
        try:
            # There is one connection, which holds the locks. `begin` starts its transactions.
            self.engine = create_engine(
                url, poolclass=StaticPool, isolation_level="AUTOCOMMIT", client_encoding="utf8"
            )
        except ImportError as error:
            raise InputError("PostgreSQL needs psycopg: install inv with its `postgres` extra") from error
        except (ArgumentError, ValueError) as error:
            raise InputError(f"{self.name}: the hosts or ports in the URL's options are not valid") from error
        self._session: Any = None
        self._identity: tuple[object, ...] = ()
        event.listen(self.engine, "connect", self._set_up)

    def _set_up(self, session: Any, _: object) -> None:
        """Check a new connection's encoding, set its timeouts, and note which database it leads to."""
        if (encoding := session.info.parameter_status("server_encoding")) not in ENCODINGS:
            session.close()
            raise InputError(
                f"{self.name}: this database has the encoding {encoding}, but inv needs UTF8;"
                " create a new database with `createdb -E UTF8 -T template0`"
            )
        settings = {f"tcp_{name}": value for name, value in KEEPALIVES.items()}
        # A setting that the site has changed from its default is left as it is.
        settings |= {"tcp_user_timeout": "120s", "lock_timeout": f"{BUSY_SECONDS}s"}
        session.execute(
            "SELECT set_config(name, wanted, false) FROM unnest(%s::text[], %s::text[]) AS ours(name, wanted)"
            " JOIN pg_settings USING (name) WHERE source = 'default'",
            [list(settings), list(settings.values())],
        )
        # These identify the archive. Its URL does not, since a server can have many names.
        asked = "SELECT pg_postmaster_start_time(), current_database(), current_schema()"
        self._session, self._identity = session, session.execute(asked).fetchone()

    def begin(self, connection: Connection, write: bool) -> None:
        """Begin a transaction. A writer waits for other writers, and a reader gets one consistent view."""
        if write:
            # Each later statement must see what the writers before this one have committed.
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITING}, 0)")
        else:
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    @contextlib.contextmanager
    def alone(self, job: str, shard: str | None = None) -> Iterator[None]:
        """Keep other scans and maintenance jobs out of the archive, or raise InputError if one is running.

        The shards of a scan may run together, but each shard only once. This uses PostgreSQL's advisory
        locks.
        """
        locks = [("pg_try_advisory_lock_shared" if shard else "pg_try_advisory_lock", JOB, 0)]
        if shard:
            shard_number = zlib.crc32(shard.encode()) >> 1  # It must fit a signed 32-bit integer.
            locks.append(("pg_try_advisory_lock", SHARD, shard_number))
        try:
            with self.engine.connect() as connection:
                for function, kind, number in locks:
                    if not connection.exec_driver_sql(f"SELECT {function}({kind}, {number})").scalar():
                        holder = connection.exec_driver_sql(_HOLDERS, (kind, number)).scalar()
                        raise already_running(self.name, one_line(holder or ""), job)
            yield
        finally:
            # A session that is gone has no locks, and the server may be gone with it.
            if self._session and not self._session.closed:
                with contextlib.suppress(DBAPIError), self.engine.connect() as connection:
                    connection.exec_driver_sql("SELECT pg_advisory_unlock_all()")

    def error_message(self, error: DBAPIError) -> str | None:
        """Return the message for a database error that the user can act on, or None for a bug in inv."""
        state = getattr(error.orig, "sqlstate", None)
        message = one_line(str(error.orig).partition("\n")[0], 400)
        if state == WAITED_TOO_LONG:
            return "gave up waiting for another session's lock; find that session in pg_stat_activity"
        if error.connection_invalidated:
            return f"the connection was lost, and what was stored before is kept: {message}"
        # An error from the driver itself, such as for an unknown option in the URL, has no statement.
        is_actionable = isinstance(error, OperationalError) or error.statement is None
        return message if is_actionable or state in NOT_ALLOWED + DAMAGED else None

    def is_blank(self) -> bool:
        return True

    def has_free_space(self, connection: Connection) -> bool:
        return False  # PostgreSQL's autovacuum reuses the space.

    def erase_deleted(self, connection: Connection) -> None:
        """Rewrite the tables that may have had secrets, so that the bytes of deleted rows leave the disk."""
        # These tables hold the texts of users and BMCs. ANALYZE replaces the planner's samples of them.
        connection.exec_driver_sql(
            "VACUUM (FULL, ANALYZE)"
            " inventories, sections, bios_settings, changes, told_findings, log_lines, incidents"
        )

    def damage(self, connection: Connection) -> list[str]:
        return []  # pg_amcheck checks its pages, and it allows no dangling foreign key.

    def is_same(self, other: object) -> bool:
        """Return whether two stores are the same database. Both must have connected."""
        return isinstance(other, Postgres) and self._identity == other._identity
