"""Leave the archive as if a run had never happened."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby

from sqlalchemy import Connection, delete, exists, select, update

from collector.events.lines import EPOCH
from db.archive import Archive
from db.bulk import batches
from db.maintenance import fabric_upkeep, ledger_upkeep, log_handover, prune
from db.models.events import BOOTS, INCIDENTS, LOG_LINES, NOTES, OLDER_BOOTS
from db.models.history import CHANGES
from db.models.observations import HOST_NAMES, OBSERVATIONS, PRUNED_NIGHTS, READINGS, SCANS
from db.queries import events, observations, scans
from db.queries.observations import StoredObservation
from db.queries.scans import FORGOTTEN
from db.write import derivation, logs, pruned_nights, repeats, retirements


def forget(archive: Archive, scan_ids: Iterable[int]) -> set[int]:
    """Delete some runs from the archive, and derive the history of their hosts again.

    An observation stays if another run stored the same one, as when a file is ingested twice. It then belongs
    to that run, and the ids of such runs are returned. If this is interrupted after the runs are deleted, the
    next run finishes deriving the history.
    """
    scan_ids, inheriting_runs = list(scan_ids), set()
    with archive.transaction(write=True) as connection:
        for scan_id in scan_ids:
            inheriting_runs |= repeats.hand_over(connection, scan_id)
            _drop_observations(connection, scan_id)
            fabric_upkeep.forget(connection, scan_id)
            # Keep the row, so that its number is not used again. A merge also recognises the run by its start
            # time, and leaves it out.
            connection.execute(
                update(SCANS).filter_by(id=scan_id).values(command=FORGOTTEN, inventory_id=None)
            )
        drop_unseen_hosts(connection)
        prune.drop_unused(connection)
        prune.rewind_news(connection)
    derivation.replay_postponed(archive)
    return inheriting_runs.difference(scan_ids)


def drop_unseen_hosts(connection: Connection) -> None:
    """Drop the hosts that have neither an observation nor a note."""
    unseen = [~exists().where(table.c.host_id == HOST_NAMES.c.id) for table in (OBSERVATIONS, NOTES)]
    for host_id in connection.scalars(select(HOST_NAMES.c.id).where(*unseen)).all():
        prune.drop_host(connection, host_id)


def _drop_observations(connection: Connection, scan_id: int) -> None:
    """Delete a run's observations, and the changes, log lines, boots and incidents that came from them.

    Hosts whose history depended on them are marked, so that it is derived again later.
    """
    times_by_host = _times_by_host(connection, scan_id)
    if not times_by_host:
        return
    derivation.warn_if_pruned(connection, f"scan:{scan_id}", min(map(min, times_by_host.values())))
    for host_id, times in times_by_host.items():
        pruned_nights.restore_around(connection, host_id, times)
    handed_on = log_handover.pass_on(connection, scan_id)

    of_run = select(OBSERVATIONS.c.id).filter_by(scan_id=scan_id)
    hosts_by_table = {}
    for table in (CHANGES, INCIDENTS, LOG_LINES, BOOTS, OLDER_BOOTS):
        dropped = delete(table).where(table.c.observation_id.in_(of_run)).returning(table.c.host_id)
        hosts_by_table[table] = set(connection.scalars(dropped))
    to_replay = set[int]().union(*hosts_by_table.values())
    stale_readings = set(to_replay)
    # Even a night without new lines may have ruled out a boot for a saved log that has only uptimes.
    to_replay |= events.hosts_with_undated_lines(connection, times_by_host, EPOCH)
    ids = scans.observation_ids(connection, scan_id)
    for host_id in times_by_host:
        seen = observations.rows_of_host(connection, host_id, OBSERVATIONS.c.capture_id.is_not(None))
        if _turning_points(seen) != _turning_points([row for row in seen if row.id not in ids]):
            to_replay.add(host_id)
        probe_ids = [row.id for row in seen if not row.track]
        if probe_ids and probe_ids[-1] in ids:
            stale_readings.add(host_id)

    connection.execute(delete(OBSERVATIONS).filter_by(scan_id=scan_id))
    # The readings include the host's position in the kernel's log. Without them, the next scan reads that log
    # again.
    for batch in batches(stale_readings):
        connection.execute(delete(READINGS).where(READINGS.c.host_id.in_(batch)))
    for host_id in handed_on | hosts_by_table[LOG_LINES] | hosts_by_table[BOOTS]:
        logs.read_again(connection, host_id)
    for host_id in to_replay:
        derivation.postpone_replay(connection, host_id)
    retirements.settle(connection, times_by_host)
    ledger_upkeep.forget(connection, times_by_host)


def _times_by_host(connection: Connection, scan_id: int) -> dict[int, list[datetime]]:
    """Return the times of a run's observations, pruned or not, by host id."""
    times = defaultdict(list)
    for table in (OBSERVATIONS, PRUNED_NIGHTS):
        query = select(table.c.host_id, table.c.observed_at).filter_by(scan_id=scan_id)
        for host_id, at in connection.execute(query):
            times[host_id].append(at)
    return times


def _turning_points(seen: Sequence[StoredObservation]) -> set[tuple[int, int | None]]:
    """Return the ids of the observations at which a host's data changed. Its history depends only on those.

    Each item is a pair: the id of an observation whose capture differs from the one before, and the id of
    that earlier observation, or None. Each track, such as the host's or its BMC's, is looked at separately.
    """
    points: set[tuple[int, int | None]] = set()
    for track in {row.track for row in seen}:
        last_id = None
        of_track = [row for row in seen if row.track == track]
        for _, series in groupby(of_track, lambda row: row.evidence):
            ids = [row.id for row in series]
            points.add((ids[0], last_id))
            last_id = ids[-1]
    return points
