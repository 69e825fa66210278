"""Put a host's observations of one instant in an order that does not depend on that of the merges."""

from itertools import groupby
from operator import attrgetter

from sqlalchemy import Connection, case, select, update

from db.models.events import BOOTS, LOG_LINES, OLDER_BOOTS
from db.models.observations import CAPTURES, OBSERVATIONS, SCANS


def order(connection: Connection, host_id: int) -> None:
    """The one with the higher id counts as the later, so they trade ids. The host must then be replayed."""
    query = (
        select(OBSERVATIONS, SCANS.c.started_at, CAPTURES.c.digest)
        .join(SCANS)
        .outerjoin(CAPTURES)
        .where(OBSERVATIONS.c.host_id == host_id)
        .order_by(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.id)
    )
    for _, together in groupby(connection.execute(query).all(), attrgetter("observed_at")):
        tied = list(together)
        # As within one archive, that of the later run counts.
        wanted = sorted(tied, key=lambda row: (row.started_at, row.digest or "", row.failure or ""))
        if ids := {new.id: old.id for old, new in zip(tied, wanted, strict=True) if old is not new}:
            for row in (row for row in tied if row.id in ids):
                values = {name: getattr(row, name) for name in OBSERVATIONS.c.keys() if name != "id"}  # noqa: SIM118
                connection.execute(update(OBSERVATIONS).filter_by(id=ids[row.id]).values(values))
            for column in (LOG_LINES.c.observation_id, BOOTS.c.observation_id, OLDER_BOOTS.c.observation_id):
                moved = update(column.table).filter_by(host_id=host_id).where(column.in_(ids))
                connection.execute(moved.values(observation_id=case(ids, value=column)))
