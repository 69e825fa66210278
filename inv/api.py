"""The tables of `inv export`, as DataFrames."""

import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import pandas as pd

from inv import options
from reports.export import catalog, exports, formats


def tables() -> list[str]:
    """Return the table names that `table` accepts."""
    return list(catalog.TABLES)


def table(
    name: str,
    hosts: str | Sequence[str] | None = None,
    *,
    at: str | date | None = None,
    since: str | date | None = None,
    where: str | Sequence[str] = (),
    columns: str | Sequence[str] = (),
    readings: bool = False,
    departed: bool = False,
    db: str | os.PathLike[str] | None = None,
    inventory: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Return one table of an archive. The arguments are those of `inv export`.

    A bad argument raises `inv.InputError`.

    >>> inv.table("gpus", "@mi300x", where="gpu.driver_version<6.10", db="inventory.db")
    """
    location = os.fspath(db) if db else os.environ.get("INV_DB") or None
    request = exports.Request(
        hosts=[hosts] if isinstance(hosts, str) else hosts,
        at=_time_as_text(at),
        since=_time_as_text(since),
        where=[where] if isinstance(where, str) else where,
        columns=columns.split(",") if isinstance(columns, str) else columns,
        readings=readings,
        departed=departed,
    )
    with options.reading(location, _inventory_path(inventory, is_db_named=bool(db))) as connection:
        result = exports.table(connection, name, request)
    return formats.to_frame(result)


def _time_as_text(time: str | date | None) -> str | None:
    return time.isoformat() if isinstance(time, date) else time


def _inventory_path(inventory: str | os.PathLike[str] | None, is_db_named: bool) -> Path | None:
    """Return the inventory to use. INV_INVENTORY is ignored with `db`, since it may be another fleet's."""
    if not inventory and not is_db_named:
        inventory = os.environ.get("INV_INVENTORY")
    return Path(inventory) if inventory else None
