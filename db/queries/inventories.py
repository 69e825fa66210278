"""The inventories that runs have stored, over time, and the one that a command was given.

A given inventory is kept with the command's connection, so that no report can overlook it. It holds from
the start of the command, as if a run had just stored it.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from collector.inventory.model import Fleet
from db.bulk import rows_among
from db.models.observations import INVENTORIES, OBSERVATIONS, SCANS
from db.queries import observations

#: The id of the given inventory, which no stored one has.
GIVEN = 0


class _Given(NamedTuple):
    load: Callable[[], Fleet | None]
    since: datetime


def give(connection: Connection, load_fleet: Callable[[], Fleet | None]) -> None:
    """Make an inventory count for all that is read through a connection. `load_fleet` should cache it."""
    connection.execution_options(given_inventory=_Given(load_fleet, datetime.now(UTC)))


def _given(connection: Connection) -> _Given:
    nothing = _Given(lambda: None, datetime.now(UTC))
    given_inventory: _Given = connection.get_execution_options().get("given_inventory", nothing)
    return given_inventory


def given(connection: Connection) -> Fleet | None:
    """Return the inventory that the command was given, or None."""
    return _given(connection).load()


def current(connection: Connection) -> Fleet:
    """Return the given inventory, or else the one that the last run stored."""
    return given(connection) or observations.fleet(connection)


def at_time(connection: Connection, at: datetime | None) -> Fleet:
    """Return the inventory that was in use at a time, or with None the one in use now."""
    if at is None or at >= _given(connection).since:
        return current(connection)
    return observations.fleet(connection, at)


class Term(NamedTuple):
    """Consecutive runs that stored the same inventory, and when the first and the last of them started."""

    inventory_id: int
    first: datetime
    last: datetime


def terms(connection: Connection) -> list[Term]:
    """Return, in order, the periods in which consecutive runs stored the same inventory.

    If this command was given an inventory, a last period is added for that one.
    """
    query = select(SCANS.c.inventory_id, SCANS.c.started_at).order_by(SCANS.c.started_at, SCANS.c.id)
    all_terms: list[Term] = []
    for inventory_id, at in connection.execute(query):
        if all_terms and all_terms[-1].inventory_id == inventory_id:
            all_terms[-1] = all_terms[-1]._replace(last=at)
        elif inventory_id is not None:
            all_terms.append(Term(inventory_id, at, at))
    if given(connection):
        since = _given(connection).since
        all_terms.append(Term(GIVEN, since, since))
    return all_terms


def of_observations(connection: Connection, observation_ids: Iterable[int]) -> dict[int, int]:
    """Return, by observation, the id of the inventory that was in force when its run stored it.

    A run without an inventory has that of the run before it. If there was none, the observation is left out.
    """
    inventories_by_run = {}
    in_force = None
    runs = select(SCANS.c.id, SCANS.c.inventory_id).order_by(SCANS.c.started_at, SCANS.c.id)
    for scan_id, inventory_id in connection.execute(runs):
        in_force = inventory_id or in_force
        if in_force:
            inventories_by_run[scan_id] = in_force
    if not inventories_by_run:
        return {}
    query = select(OBSERVATIONS.c.id, OBSERVATIONS.c.scan_id)
    return {
        observation_id: inventories_by_run[scan_id]
        for observation_id, scan_id in rows_among(connection, query, OBSERVATIONS.c.id, observation_ids)
        if scan_id in inventories_by_run
    }


def load(connection: Connection, inventory_id: int) -> Fleet:
    """Return the inventory with an id."""
    if inventory_id == GIVEN:
        return current(connection)
    query = select(INVENTORIES.c.document).filter_by(id=inventory_id)
    return Fleet.from_json(connection.execute(query).scalar_one())
