"""Look into an archive, a file or a PostgreSQL URL, with none of inv's code."""

import contextlib
import json
import sqlite3
import zlib
from pathlib import Path
from typing import NamedTuple

#: These differ between two runs that store the same.
IDS = {"id", "host_id", "observation_id", "repeats_id"}
TIMES = {"started_at", "probed_at", "valid_from", "valid_to", "first_seen", "last_seen_old", "last_read"}


def is_url(location):
    """Return whether an archive is in PostgreSQL, and not in a file."""
    return "://" in str(location)


def _connect(location):
    if is_url(location):
        import psycopg  # noqa: PLC0415 - slow to import

        return contextlib.closing(psycopg.connect(location, autocommit=True))
    return contextlib.closing(sqlite3.connect(location, isolation_level=None))


def sql(location, statement):
    """Run a statement, and return its rows."""
    with _connect(location) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def columns(location, table):
    """Return the names of a table's columns."""
    with _connect(location) as connection:
        return [column[0] for column in connection.execute(f"SELECT * FROM {table} LIMIT 0").description]


def _tables(location):
    """Return each table's rows, as dictionaries."""
    listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
    if is_url(location):
        listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    tables = {}
    with _connect(location) as connection:
        for (table,) in connection.execute(listing).fetchall():
            cursor = connection.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in cursor.description]
            tables[table] = [dict(zip(names, row, strict=True)) for row in cursor]
    return tables


def image(location):
    """Return a value that stays the same as long as nothing is written to an archive."""
    return _tables(location) if is_url(location) else Path(location).read_bytes()


class Held(NamedTuple):
    """All that an archive has of one host."""

    record: list
    history: dict
    awaits_replay: bool
    log: list


def contents(location, times=True):
    """Return a `Held` for each host's name. Without `times`, a time is reduced to whether it is set."""
    tables = _tables(location)
    _make_comparable(tables)
    held = {host["id"]: Held([], {}, host["derived_with"] == 0, []) for host in tables["host_names"]}

    digests = {row["id"]: row["digest"] for row in tables["captures"]}
    observations = sorted(tables.pop("observations"), key=lambda row: (row["observed_at"], row["id"]))
    for row in observations:
        at = row["observed_at"] if times else None
        held[row["host_id"]].record.append((at, digests.get(row["capture_id"]), row["failure"]))

    for table, rows in tables.items():
        for row in rows:
            if "host_id" in row:
                held[row["host_id"]].history.setdefault(table, []).append(_row_text(row, times))

    for host in held.values():
        for rows in host.history.values():
            rows.sort()
        for table in ("boots", "older_boots", "log_lines"):
            host.log.extend(host.history.pop(table, ()))
    return {host["name"]: held[host["id"]] for host in tables["host_names"]}


def _make_comparable(tables):
    """Unpack the readings, and give each count the columns of its series in place of the series' id."""
    for row in tables["readings"]:  # The place in the kernel's log goes by the time of day.
        row["body"] = json.loads(zlib.decompress(row["body"])) | {"log.cursor": None}
    series = {row["id"]: row for row in tables.pop("count_series", ())}
    for row in tables.get("counts", ()):
        row.update(series[row.pop("series_id")])


def _row_text(row, times):
    """Return a row's values as one text, without its ids."""
    values = []
    for name, value in row.items():
        if name in TIMES and not times:
            values.append(value is None)
        elif name not in IDS:
            values.append(value)
    return repr(values)
