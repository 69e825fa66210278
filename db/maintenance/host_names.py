"""Retire and rename hosts. Neither loses any history."""

from collections.abc import Iterable
from datetime import UTC, datetime

from sqlalchemy import Connection, delete, select, update

from collector import hostsets
from collector.errors import InputError, unknown
from collector.sources import NOT_PROVISIONAL
from db.maintenance import ledger_upkeep
from db.models.events import NOTES
from db.models.observations import (
    FORMER_NAMES,
    HOST_NAMES,
    OBSERVATIONS,
    READINGS,
    RETIREMENTS,
)
from db.queries import clock, former_names, observations
from db.queries.former_names import Renaming
from db.write import derivation, events, history, logs, pruned_nights, registry, retirements


def retire(connection: Connection, hosts: Iterable[str], at: datetime | None) -> None:
    """Retire hosts as of a time, or with None restore them."""
    host_ids = [host.id for host in registry.known(connection, list(hosts)).values()]
    if at:
        retirements.retire(connection, host_ids, at)
    else:
        for host_id in host_ids:
            retirements.undo(connection, host_id)


def rename(connection: Connection, old: str, new: str) -> bool:
    """Give a host a new name.

    Return True if that name already had a history, which is joined to the host's.
    """
    ids = dict(connection.execute(select(HOST_NAMES.c.name, HOST_NAMES.c.id)).all())
    if old not in ids:
        raise InputError(unknown("host", old, ids, "`inv hosts` lists them"))
    if hostsets.check_name(new) == old:
        raise InputError(f"{old} has that name already")
    ledger_upkeep.rename(connection, old, new)
    if new in ids:
        _join(connection, old, new, ids)
    else:
        connection.execute(update(HOST_NAMES).where(HOST_NAMES.c.id == ids[old]).values(name=new))
    renamed_at = clock.after_all_runs(connection, datetime.now(UTC))
    former_names.add(connection, Renaming(old, new, renamed_at))
    return new in ids


def _join(connection: Connection, old: str, new: str, ids: dict[str, int]) -> None:
    """Move all data of the host `old` to the existing host `new`.

    It is an error if `new` was first read before `old` was last read. `ids` has the ids of all hosts by name.
    """
    old_times = _times_read(connection, ids[old])
    new_times = _times_read(connection, ids[new])
    if old_times and new_times and new_times[0] <= old_times[-1]:
        raise InputError(
            f"{new} exists already, and its scans overlap in time with those of {old},"
            f" so it may be another machine; rename {new} first, or retire {old}"
        )
    if new_times:
        connection.execute(delete(READINGS).filter_by(host_id=ids[old]))
    else:
        connection.execute(update(READINGS).filter_by(host_id=ids[old]).values(host_id=ids[new]))
    history.forget(connection, ids[old])
    # The failures and logs of one name may lie between the pruned nights of the other.
    for name in (old, new):
        pruned_nights.restore_all(connection, ids[name])
    older_log = logs.of_older_releases(connection, ids[old])
    events.forget(connection, ids[old])
    for table in (OBSERVATIONS, NOTES, FORMER_NAMES):
        connection.execute(update(table).filter_by(host_id=ids[old]).values(host_id=ids[new]))
    connection.execute(delete(RETIREMENTS).filter_by(host_id=ids[old]))
    connection.execute(delete(HOST_NAMES).filter_by(id=ids[old]))
    derivation.replay(connection, ids[new])
    logs.add_older(connection, ids[new], older_log)
    logs.read_again(connection, ids[new])


def _times_read(connection: Connection, host_id: int) -> list[datetime]:
    stored = observations.of_host(connection, host_id)
    return [seen.at for seen in stored if seen.capture_id and seen.source in NOT_PROVISIONAL]
