"""Store walks (outputs of `ibnetdiscover`), and derive each fabric's switches, cables and changes."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table, delete, insert, select, update

from collector import normalize
from collector.errors import InputError
from collector.fabric import layout, walk
from collector.fabric.layout import Cable, Layout, Switch
from collector.fabric.walk import Walk, WalkResult
from db.archive import Archive
from db.bulk import batches
from db.models.fabrics import CABLES, FABRIC_CHANGES, SWITCHES, WALKS
from db.queries import fabrics, ledger
from db.queries.fabrics import StoredWalk
from db.write import captures

#: The `derived_with` of a walk that the history does not have yet. The end of any run replays its fabric.
NOT_DERIVED = 0


def store(
    connection: Connection, scan_id: int, result: WalkResult, listed_names: Collection[str] = ()
) -> None:
    """Store one output of `ibnetdiscover`, or its failure, and update the history of its fabric.

    `listed_names` has the names of the inventory's fabrics.
    """
    if result.text is None:
        assert result.fabric is not None
        add(connection, scan_id, result.fabric, result)
        return
    new_walk = walk.parse(result.text)
    name = _choose_name(connection, result.fabric, new_walk, listed_names)
    previous = fabrics.latest(connection, None, successful=True).get(name)
    is_late = previous is not None and previous.observed_at > result.at
    stored = add(connection, scan_id, name, result, is_mailed=is_late)
    if stored and is_late:
        replay(connection, name)
    elif stored:
        _derive(connection, stored, new_walk, previous)


def add(
    connection: Connection, scan_id: int, name: str, result: WalkResult, is_mailed: bool = False
) -> StoredWalk | None:
    """Store one output of `ibnetdiscover` under a fabric's name, without updating the fabric's history.

    Return the new row, or None if this run has stored the same output already.
    """
    section_id = None
    if result.text is not None:
        (section_id,) = captures.add_texts(connection, [result.text.encode()]).values()
    row = {"fabric": name, "scan_id": scan_id, "observed_at": result.at, "section_id": section_id}
    if connection.scalar(select(WALKS.c.id).filter_by(**row)):
        return None
    state = {"failure": result.failure, "is_partial": False, "is_mailed": is_mailed}
    version = normalize.VERSION if result.failure else NOT_DERIVED
    connection.execute(insert(WALKS).values(**row, **state, derived_with=version))
    return fabrics.walks(connection, WALKS.c.id == fabrics.last_id(connection))[0]


def known_name(connection: Connection, new_walk: Walk) -> str | None:
    """Return the name of the stored fabric that shares the most GUIDs with a new walk, if any does."""
    shares = {
        name: layout.shared_guids(known, new_walk) for name, known in fabrics.layouts(connection).items()
    }
    return max((name for name in sorted(shares) if shares[name]), key=shares.__getitem__, default=None)


def _choose_name(
    connection: Connection, wanted: str | None, new_walk: Walk, listed_names: Collection[str]
) -> str:
    """Return the name to store a walk under. `wanted` is the name that the user gave, if any.

    A known fabric is renamed to `wanted`, unless the inventory lists its present name.
    """
    known = known_name(connection, new_walk)
    if wanted is None:
        return known or min(new_walk.switch_guids)
    is_taken = wanted in fabrics.latest(connection, None, successful=True)
    if known is None and is_taken:
        raise InputError(
            f'this ibnetdiscover output has none of the switches of the fabric "{wanted}",'
            " so it must be from another fabric. Give it another name"
        )
    if known is None or known == wanted:
        return wanted
    if known in listed_names or is_taken:
        raise InputError(
            f'this ibnetdiscover output has the switches of the fabric "{known}",'
            f' so it cannot be stored as "{wanted}". Give it the name "{known}"'
        )
    for table in (WALKS, SWITCHES, CABLES):
        connection.execute(update(table).filter_by(fabric=known).values(fabric=wanted))
    return wanted


def replay(connection: Connection, name: str) -> None:
    """Derive a fabric's history anew from its walks."""
    walk_ids = select(WALKS.c.id).filter_by(fabric=name)
    connection.execute(delete(FABRIC_CHANGES).where(FABRIC_CHANGES.c.walk_id.in_(walk_ids)))
    for table in (SWITCHES, CABLES):
        connection.execute(delete(table).filter_by(fabric=name))
    previous = None
    for stored in fabrics.walks(connection, WALKS.c.fabric == name, WALKS.c.failure.is_(None)):
        previous = _derive(connection, stored, None, previous)
    connection.execute(update(WALKS).filter_by(fabric=name).values(derived_with=normalize.VERSION))
    ledger.mark_outdated(connection)


def replay_all(archive: Archive, older_than: int) -> None:
    """Replay the fabrics that were last derived before a version."""
    outdated = select(WALKS.c.fabric).where(WALKS.c.derived_with < older_than).distinct()
    with archive.transaction() as connection:
        names = connection.scalars(outdated).all()
    for name in names:
        with archive.transaction(write=True) as connection:
            replay(connection, name)


def _derive(
    connection: Connection, stored: StoredWalk, parsed: Walk | None, previous: StoredWalk | None
) -> StoredWalk:
    """Update a fabric's switches, cables and changes from its next output of `ibnetdiscover`.

    `stored` is the row of that output, and `parsed` its content if the caller has parsed it. Return the row,
    with `is_partial` set if the output covered only a part of the fabric.
    """
    assert stored.section_id is not None
    if previous and previous.section_id == stored.section_id:
        is_partial = previous.is_partial
    else:
        known = fabrics.layouts(connection).get(stored.fabric, Layout())
        step = layout.advance(known, parsed or walk.parse(fabrics.text_of(connection, stored.section_id)))
        is_partial = step.is_partial
        _save_versions(connection, SWITCHES, Switch._fields, stored, step.layout.switches.values())
        _save_versions(connection, CABLES, Cable._fields, stored, step.layout.cables)
        if previous and step.changes:
            dates = {"walk_id": stored.id, "last_seen_old": previous.observed_at}
            connection.execute(insert(FABRIC_CHANGES), [change._asdict() | dates for change in step.changes])
    derived = {"is_partial": is_partial, "derived_with": normalize.VERSION}
    connection.execute(update(WALKS).filter_by(id=stored.id).values(derived))
    return stored._replace(is_partial=is_partial)


def _save_versions(
    connection: Connection,
    table: Table,
    columns: tuple[str, ...],
    stored: StoredWalk,
    records: Iterable[tuple[Any, ...]],
) -> None:
    """Make `records` the current switches or cables of a fabric, as of the time of the walk `stored`.

    Current rows that are not among the records get an end time, and new records get new rows.
    """
    query = select(table.c.id, *table.c[columns]).filter_by(fabric=stored.fabric, valid_to=None)
    unmatched_ids = {tuple(cells): row_id for row_id, *cells in connection.execute(query)}
    start: Mapping[str, str | datetime] = {"fabric": stored.fabric, "valid_from": stored.observed_at}
    new_rows = []
    for record in records:
        if unmatched_ids.pop(record, None) is None:
            new_rows.append({**dict(zip(columns, record, strict=True)), **start})
    for batch in batches(unmatched_ids.values()):
        connection.execute(update(table).where(table.c.id.in_(batch)).values(valid_to=stored.observed_at))
    if new_rows:
        connection.execute(insert(table), new_rows)
