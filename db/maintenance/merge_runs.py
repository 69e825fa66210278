"""Read the runs of another archive, and match them with the runs of this one."""

from collections import defaultdict
from datetime import datetime
from functools import cache, partial
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Row, insert, select, update

from collector.probe.wire import digest
from db.archive import Archive
from db.maintenance.damage import unless_damaged
from db.models.observations import INVENTORIES, OBSERVATIONS, SCANS
from db.queries.scans import FORGOTTEN
from db.write import registry


class Run(NamedTuple):
    command: str
    started_at: datetime
    finished_at: datetime | None
    #: The JSON of the inventory that it stored, if it had one.
    inventory: str | None


def read(other: Archive) -> dict[int, Run]:
    """Return an archive's undamaged runs by id, in order.

    Runs that have no host left are included, since they still have that day's inventory.
    """
    scan_ids = unless_damaged(other, _distinct, SCANS.c.id)
    scan_ids = scan_ids or unless_damaged(other, _distinct, OBSERVATIONS.c.scan_id) or []
    documents: dict[int | None, str | None] = {None: None}
    runs = {}
    for scan_id in scan_ids:
        run = unless_damaged(other, _read_run, scan_id, documents)
        if run:
            runs[scan_id] = run
    return runs


def _distinct(connection: Connection, column: Column[int]) -> list[int]:
    return sorted(connection.scalars(select(column).distinct()))


def _read_run(connection: Connection, scan_id: int, documents: dict[int | None, str | None]) -> Run:
    """Return one run, or raise ValueError if it is damaged. `documents` caches the inventories by id."""
    row = connection.execute(select(SCANS).filter_by(id=scan_id)).first()
    if row is None:
        raise ValueError("a scan is missing")
    if row.inventory_id not in documents:
        query = select(INVENTORIES.c.digest, INVENTORIES.c.document).filter_by(id=row.inventory_id)
        key, document = connection.execute(query).first() or ("", "")
        if digest(str(document).encode()) != key:
            raise ValueError("an inventory does not match its digest")
        documents[row.inventory_id] = document
    return Run(row.command, row.started_at, row.finished_at, documents[row.inventory_id])


def store(connection: Connection, runs: dict[int, Run]) -> dict[int, int]:
    """Copy the other archive's runs that this archive lacks. Return {id in the other archive: id here}.

    In an empty archive the ids stay the same, so `scan:12` still names the same run.
    """
    twins = _twins(connection, runs)
    inventory_id = cache(partial(registry.inventory_id, connection))
    our_ids = {}
    for their_id, run in runs.items():
        twin = twins.get(their_id)
        if twin is None:
            statement = insert(SCANS).values(
                command=run.command,
                started_at=run.started_at,
                finished_at=run.finished_at,
                inventory_id=inventory_id(run.inventory) if run.inventory else None,
            )
            our_ids[their_id] = connection.execute(statement.returning(SCANS.c.id)).scalar_one()
            continue
        our_ids[their_id] = twin.id
        if run.finished_at and not twin.finished_at:  # The run had not ended at the last merge.
            connection.execute(update(SCANS).filter_by(id=twin.id).values(finished_at=run.finished_at))
    return our_ids


def _twins(connection: Connection, runs: dict[int, Run]) -> dict[int, Row[Any]]:
    """Find the other archive's `runs` that are already in this archive. Return {id there: row here}.

    A run is recognised by its start time and its command.
    """
    rows_by_start = defaultdict(list)
    for row in connection.execute(select(SCANS).order_by(SCANS.c.id)):
        rows_by_start[row.started_at].append(row)
    twins = {}
    # A forgotten run has lost its command, so it is matched only after all exact matches are made.
    for is_match in (str.__eq__, _is_either_forgotten):
        for their_id, run in runs.items():
            candidates = rows_by_start[run.started_at]
            matches = [row for row in candidates if is_match(row.command, run.command)]
            if matches and their_id not in twins:
                twins[their_id] = matches[0]
                candidates.remove(matches[0])
    return twins


def _is_either_forgotten(command: str, other_command: str) -> bool:
    return FORGOTTEN in (command, other_command)


def forgotten_ids(connection: Connection) -> set[int]:
    return set(connection.scalars(select(SCANS.c.id).filter_by(command=FORGOTTEN)))
