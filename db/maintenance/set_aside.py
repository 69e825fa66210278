"""Bring back a run that release 0.2.0 set aside, because it took the run's date to be wrong."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, select, update

from collector import sources
from collector.errors import InputError
from db.archive import Archive
from db.models.observations import OBSERVATIONS, READINGS
from db.queries import clock, observations
from db.queries.observations import SET_ASIDE
from db.write import derivation, pruned_nights, retirements


def bring_back(archive: Archive, scan_ids: Iterable[int]) -> None:
    """Make reports use these runs again, which release 0.2.0 set aside because their dates seemed wrong.

    If one of the runs was not set aside, or is dated in the future, raise an error and change nothing.
    """
    with archive.transaction(write=True) as connection:
        runs = {run.id: run for run in clock.set_aside(connection)}
        for scan_id in scan_ids:
            if scan_id not in runs:
                raise InputError(
                    f"scan:{scan_id} is not set aside, so there is nothing to bring back;"
                    " `inv status` lists the runs that are set aside"
                )
            _bring_back(connection, scan_id)
        for run in clock.in_future(connection):
            if run.id in runs:
                raise InputError(
                    f"{run}, in the future, so reports would show it in place of newer scans;"
                    " nothing was brought back."
                    f" If this clock is right, run {clock.forget_command([run])}"
                )
    derivation.replay_postponed(archive)


def _bring_back(connection: Connection, scan_id: int) -> None:
    """Remove the mark "set aside" from one run's observations, and mark their hosts to get a new history."""
    rows = connection.execute(select(OBSERVATIONS).filter_by(scan_id=scan_id, track=SET_ASIDE)).all()
    for row in rows:
        pruned_nights.restore_around(connection, row.host_id, [row.observed_at])
        track = sources.of([row.source]).track
        connection.execute(update(OBSERVATIONS).filter_by(id=row.id).values(track=track))
        own_captures = observations.rows_of_host(
            connection, row.host_id, OBSERVATIONS.c.track.is_(None), OBSERVATIONS.c.capture_id.is_not(None)
        )
        if own_captures and own_captures[-1].id == row.id:
            # The readings are those of another capture, which is no longer the latest.
            connection.execute(delete(READINGS).filter_by(host_id=row.host_id))
        derivation.postpone_replay(connection, row.host_id)
    retirements.settle(connection, {row.host_id for row in rows})
