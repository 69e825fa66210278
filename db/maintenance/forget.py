"""Undo one run."""

from sqlalchemy import delete, exists, select, update

from db.archive import Archive
from db.maintenance import prune
from db.models.events import NOTES
from db.models.observations import HOST_NAMES, OBSERVATIONS, SCANS
from db.queries.scans import FORGOTTEN
from db.write import derivation, runs


def forget(archive: Archive, scan_id: int) -> None:
    """If this is interrupted once the run is gone, the next run derives the rest of its hosts."""
    with archive.transaction(write=True) as connection:
        runs.withdraw(connection, scan_id)
        times = select(OBSERVATIONS.c.observed_at).filter_by(scan_id=scan_id).order_by("observed_at").limit(1)
        if oldest := connection.scalar(times):
            derivation.warn_if_pruned(connection, f"scan:{scan_id}", oldest)
        connection.execute(delete(OBSERVATIONS).filter_by(scan_id=scan_id))
        # Its number is not given out again, or the same command would later drop another run.
        connection.execute(update(SCANS).filter_by(id=scan_id).values(command=FORGOTTEN, inventory_id=None))
        unseen = (~exists().where(table.c.host_id == HOST_NAMES.c.id) for table in (OBSERVATIONS, NOTES))
        for host_id in connection.scalars(select(HOST_NAMES.c.id).where(*unseen)).all():
            prune.drop_host(connection, host_id)
        prune.drop_unused(connection)
        prune.rewind_news(connection)
    derivation.replay_postponed(archive)
