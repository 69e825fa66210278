"""The hosts and inventories that observations and scans point to. Each is added when first met."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from collector import normalize
from collector.probe.wire import digest
from db.bulk import rows_among
from db.models.observations import HOST_NAMES, INVENTORIES


class Registered(NamedTuple):
    name: str
    id: int
    derived_with: int
    retired_at: datetime | None
    replays: int


def known(connection: Connection, names: Sequence[str]) -> dict[str, Registered]:
    """Return the row of each of these hosts, by name. Hosts that the archive lacks are left out."""
    rows = rows_among(connection, select(*HOST_NAMES.c[Registered._fields]), HOST_NAMES.c.name, names)
    return {row.name: Registered._make(row) for row in rows}


def hosts(connection: Connection, names: Sequence[str]) -> dict[str, Registered]:
    """Return the rows of these hosts by name, after adding those that are new."""
    registered = known(connection, names)
    if new := [{"name": name, "derived_with": normalize.VERSION} for name in names if name not in registered]:
        rows = connection.execute(insert(HOST_NAMES).returning(*HOST_NAMES.c[Registered._fields]), new)
        registered |= {row.name: Registered._make(row) for row in rows}
    return registered


def inventory_id(connection: Connection, document: str) -> int:
    """Return the id of an inventory's JSON document, after storing it if it is new."""
    key = digest(document.encode())
    stored_id = connection.scalar(select(INVENTORIES.c.id).where(INVENTORIES.c.digest == key))
    new = insert(INVENTORIES).values(digest=key, document=document).returning(INVENTORIES.c.id)
    return stored_id or connection.execute(new).scalar_one()
