"""Order a host's observations of one instant, in the same way whichever archive was merged first."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, case, select, update

from db.models.events import BOOTS, LOG_LINES, OLDER_BOOTS
from db.models.observations import CAPTURES, OBSERVATIONS, SCANS


def order(connection: Connection, host_id: int) -> None:
    """Put a host's observations that have the same time in a fixed order, by swapping their ids.

    Of such observations, the one with the highest id counts as the latest. That must not depend on which
    archive was merged first. Derive the host's history again afterwards.
    """
    query = (
        select(OBSERVATIONS, SCANS.c.started_at, CAPTURES.c.digest)
        .join(SCANS)
        .outerjoin(CAPTURES)
        .where(OBSERVATIONS.c.host_id == host_id)
        .order_by(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.id)
    )
    for _, group in groupby(connection.execute(query).all(), attrgetter("observed_at")):
        rows = list(group)
        # As within one archive, the observation of the later run counts.
        sorted_rows = sorted(rows, key=lambda row: (row.started_at, row.digest or "", row.failure or ""))
        row_ids = [row.id for row in rows]
        new_ids = {
            row.id: new_id for row, new_id in zip(sorted_rows, row_ids, strict=True) if row.id != new_id
        }
        if new_ids:
            _renumber(connection, host_id, rows, new_ids)


def _renumber(connection: Connection, host_id: int, rows: Sequence[Any], new_ids: dict[int, int]) -> None:
    """Give observations other ids, and update the kernel log lines and boots that refer to them.

    `new_ids` maps each old id to the new one.
    """
    content_columns = [column.name for column in OBSERVATIONS.c if column.name != "id"]
    for row in rows:
        if row.id in new_ids:
            content = {name: getattr(row, name) for name in content_columns}
            connection.execute(update(OBSERVATIONS).filter_by(id=new_ids[row.id]).values(content))
    for column in (LOG_LINES.c.observation_id, BOOTS.c.observation_id, OLDER_BOOTS.c.observation_id):
        affected = update(column.table).filter_by(host_id=host_id).where(column.in_(new_ids))
        connection.execute(affected.values(observation_id=case(new_ids, value=column)))
