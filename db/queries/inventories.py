"""The inventories that runs have stored, over time."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from collector.inventory.model import Fleet
from db.models.observations import INVENTORIES, SCANS


class Term(NamedTuple):
    """Consecutive runs that stored the same inventory, and when the first and the last of them started."""

    inventory_id: int
    first: datetime
    last: datetime


def terms(connection: Connection) -> list[Term]:
    query = select(SCANS.c.inventory_id, SCANS.c.started_at).order_by(SCANS.c.started_at, SCANS.c.id)
    found: list[Term] = []
    for inventory_id, at in connection.execute(query):
        if found and found[-1].inventory_id == inventory_id:
            found[-1] = found[-1]._replace(last=at)
        elif inventory_id is not None:
            found.append(Term(inventory_id, at, at))
    return found


def load(connection: Connection, term: Term) -> Fleet:
    query = select(INVENTORIES.c.document).filter_by(id=term.inventory_id)
    return Fleet.from_json(connection.execute(query).scalar_one())
