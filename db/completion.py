"""Names for the shell's completion, from a SQLite archive. It answers nothing rather than wait or fail.

It uses sqlite3, since importing SQLAlchemy would add 0.3 s to each press of the Tab key.
"""

import contextlib
import json
import os
import sqlite3
import time
from pathlib import Path

TIMEOUT_SECONDS = 1
_NEWEST_INVENTORY = (
    "SELECT document FROM inventories JOIN scans ON inventory_id = inventories.id"
    " ORDER BY started_at DESC, scans.id DESC LIMIT 1"
)


def hosts_and_groups(location: str) -> list[str]:
    """Return the names of the hosts, and of the stored inventory's groups with their `@`."""
    names = _column(location, "SELECT name FROM host_names")
    for document in _column(location, _NEWEST_INVENTORY):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            names += [f"@{group}" for group in json.loads(document)["groups"]]
    return names


def labels(location: str) -> list[str]:
    """Return the names of the stored inventory's labels."""
    for document in _column(location, _NEWEST_INVENTORY):
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            return [name for host_labels in json.loads(document)["labels"].values() for name in host_labels]
    return []


def distinct(location: str, table: str, column: str) -> list[str]:
    return _column(location, f'SELECT DISTINCT "{column}" FROM "{table}"')


def _column(location: str, query: str) -> list[str]:
    """Return the values that a query gives within a second. After any error, return those so far."""
    path = Path(os.path.expanduser(location.removeprefix("sqlite:///")))
    deadline = time.monotonic() + TIMEOUT_SECONDS
    values: list[str] = []
    with contextlib.suppress(sqlite3.Error, OSError):
        if path.is_file():
            uri = f"{path.absolute().as_uri()}?mode=ro"
            with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=TIMEOUT_SECONDS)) as archive:
                archive.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
                values.extend(str(cell) for (cell,) in archive.execute(query))
    return values
