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
    return "://" in str(location)


def _connect(location):
    if is_url(location):
        import psycopg  # noqa: PLC0415 - slow to import

        return contextlib.closing(psycopg.connect(location, autocommit=True))
    return contextlib.closing(sqlite3.connect(location, isolation_level=None))


def sql(location, statement):
    with _connect(location) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def columns(location, table):
    with _connect(location) as connection:
        return [column[0] for column in connection.execute(f"SELECT * FROM {table} LIMIT 0").description]


def _tables(location):
    """Each table's rows, as dictionaries."""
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
    """What stays the same as long as nothing is written."""
    return _tables(location) if is_url(location) else Path(location).read_bytes()


class Held(NamedTuple):
    """All that an archive has of one host."""

    record: list
    history: dict
    awaits_replay: bool
    log: list


def contents(location, times=True):
    """By host. Without `times`, it says only whether each is set."""
    tables = _tables(location)
    for row in tables["readings"]:  # The place in the kernel's log goes by the time of day.
        row["body"] = json.loads(zlib.decompress(row["body"])) | {"log.cursor": None}
    series = {row["id"]: row for row in tables.pop("count_series", ())}
    for row in tables.get("counts", ()):
        row.update(series[row.pop("series_id")])
    digests = {row["id"]: row["digest"] for row in tables["captures"]}
    seen = sorted(tables.pop("observations"), key=lambda row: (row["observed_at"], row["id"]))
    held = {host["id"]: Held([], {}, host["derived_with"] == 0, []) for host in tables["host_names"]}
    for row in seen:
        at = row["observed_at"] if times else None
        held[row["host_id"]].record.append((at, digests.get(row["capture_id"]), row["failure"]))
    for table, rows in tables.items():
        for row in filter(lambda row: "host_id" in row, rows):
            values = [
                value is None if name in TIMES and not times else value
                for name, value in row.items()
                if name not in IDS
            ]
            held[row["host_id"]].history.setdefault(table, []).append(repr(values))
    for each in held.values():
        for rows in each.history.values():
            rows.sort()
        each.log.extend(
            row for table in ("boots", "older_boots", "log_lines") for row in each.history.pop(table, ())
        )
    return {host["name"]: held[host["id"]] for host in tables["host_names"]}
