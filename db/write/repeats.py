"""Record the further runs that stored the same observation, so that it stays until all are forgotten.

A spool is read again every night. Its observations then share a few rows of `REPEATS`, and do not grow.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from ClusterShell.RangeSet import RangeSet
from sqlalchemy import CompoundSelect, Connection, delete, except_, insert, select, update

from db.bulk import rows_among
from db.models.observations import OBSERVATIONS, PRUNED_NIGHTS, REPEATS

Runs = frozenset[int]


def load(connection: Connection, repeats_ids: Iterable[int | None]) -> dict[int | None, Runs]:
    """Return the set of run ids in each of these rows of the table `repeats`. None gives an empty set."""
    runs_by_id: dict[int | None, Runs] = {None: frozenset()}
    wanted_ids = set(repeats_ids) - {None}
    for repeats_id, text in rows_among(connection, select(REPEATS), REPEATS.c.id, wanted_ids):
        runs_by_id[repeats_id] = frozenset(RangeSet(text or None).intiter())
    return defaultdict(frozenset, runs_by_id)


def id_of(connection: Connection, runs: Collection[int]) -> int | None:
    """Return the id of the row of `repeats` with exactly these run ids, and add that row if needed.

    Return None if there are no runs.
    """
    if not runs:
        return None
    text = _folded(runs)
    if known_id := connection.scalar(select(REPEATS.c.id).filter_by(runs=text).limit(1)):
        return known_id
    return connection.scalar(insert(REPEATS).values(runs=text).returning(REPEATS.c.id))


def _folded(runs: Collection[int]) -> str:
    """Return the ids of runs as ranges. If ingests take turns with scans, a range has a step: "3-9/2"."""
    return str(RangeSet(sorted(runs) or None, autostep=3))


def add(connection: Connection, observation_ids: Collection[int], scan_id: int) -> None:
    """Note that a run has brought these observations, which the archive had already."""
    query = select(*OBSERVATIONS.c["id", "repeats_id"]).where(OBSERVATIONS.c.scan_id != scan_id)
    groups = defaultdict(list)
    for observation_id, repeats_id in rows_among(connection, query, OBSERVATIONS.c.id, observation_ids):
        groups[repeats_id].append(observation_id)
    runs_by_id = load(connection, groups)
    for repeats_id, group in groups.items():
        new_id = id_of(connection, runs_by_id[repeats_id] | {scan_id})
        connection.execute(update(OBSERVATIONS).where(OBSERVATIONS.c.id.in_(group)).values(repeats_id=new_id))


def hand_over(connection: Connection, scan_id: int) -> set[int]:
    """Before a run is deleted, give each of its observations to the first other run that also stored it.

    Return the ids of the runs that received observations. The run is also taken out of every list of the runs
    that repeated an observation.
    """
    heirs = set()
    for table in (OBSERVATIONS, PRUNED_NIGHTS):
        used_ids = connection.scalars(select(table.c.repeats_id).filter_by(scan_id=scan_id).distinct())
        for repeats_id, runs in load(connection, used_ids).items():
            if other_runs := runs - {scan_id}:
                heir = min(other_runs)
                rows = update(table).filter_by(scan_id=scan_id, repeats_id=repeats_id)
                new_id = id_of(connection, other_runs - {heir})
                connection.execute(rows.values(scan_id=heir, repeats_id=new_id))
                heirs.add(heir)
    for repeats_id, runs in load(connection, connection.scalars(select(REPEATS.c.id))).items():
        if scan_id in runs:
            text = _folded(runs - {scan_id})
            connection.execute(update(REPEATS).filter_by(id=repeats_id).values(runs=text))
    return heirs


def drop_unused(connection: Connection) -> None:
    """Drop the sets of runs to which no observation and no pruned night points."""
    used_ids = [select(table.c.repeats_id) for table in (OBSERVATIONS, PRUNED_NIGHTS)]
    unused_ids: CompoundSelect[int] = except_(select(REPEATS.c.id).correlate(None), *used_ids)
    connection.execute(delete(REPEATS).where(REPEATS.c.id.in_(unused_ids)))
