"""Retire and rename hosts. Neither loses any history."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection, delete, func, literal, select, update

from collector import hostsets
from collector.errors import InputError, unknown
from db.models.observations import HOST_NAMES, OBSERVATIONS, READINGS, TOLD_FINDINGS
from db.queries import changes, observations, versions
from db.write import derivation


def retired(connection: Connection, at: datetime | None = None) -> dict[str, datetime]:
    """The hosts that had been retired by a time, and when."""
    is_retired = HOST_NAMES.c.retired_at.is_not(None) if at is None else HOST_NAMES.c.retired_at <= at
    rows = connection.execute(select(HOST_NAMES.c.name, HOST_NAMES.c.retired_at).where(is_retired))
    return {name: since for name, since in rows if since}


def retire(connection: Connection, hosts: Iterable[str], at: datetime | None) -> None:
    """With no time, bring them back."""
    for host in hosts:
        since = at and func.coalesce(HOST_NAMES.c.retired_at, literal(at, HOST_NAMES.c.retired_at.type))
        connection.execute(update(HOST_NAMES).where(HOST_NAMES.c.name == host).values(retired_at=since))


def rename(connection: Connection, old: str, new: str) -> bool:
    """True if the new name had a history already, which the old one's now leads up to."""
    ids = dict(connection.execute(select(HOST_NAMES.c.name, HOST_NAMES.c.id)).all())
    if old not in ids:
        raise InputError(unknown("host", old, ids, "`inv hosts` lists them"))
    if hostsets.check_name(new) == old:
        raise InputError(f"{old} has that name already")
    connection.execute(delete(TOLD_FINDINGS).filter_by(host=old if new in ids else new))
    connection.execute(update(TOLD_FINDINGS).filter_by(host=old).values(host=new))
    if new in ids:
        _join(connection, old, new, ids)
    else:
        connection.execute(update(HOST_NAMES).where(HOST_NAMES.c.id == ids[old]).values(name=new))
    return new in ids


def _join(connection: Connection, old: str, new: str, ids: dict[str, int]) -> None:
    scanned = OBSERVATIONS.c.capture_id.is_not(None), OBSERVATIONS.c.imported.is_(None)
    last_old, first_new = (
        connection.scalar(
            select(end(OBSERVATIONS.c.observed_at)).where(OBSERVATIONS.c.host_id == ids[name], *scanned)
        )
        for end, name in ((func.max, old), (func.min, new))
    )
    if last_old and first_new and first_new <= last_old:
        raise InputError(
            f"{new} exists, and was read before {old} last was, so it may be another machine;"
            f" rename {new} first, or retire {old}"
        )
    if observations.latest(connection, host=new, successful=True, imports=False):
        connection.execute(delete(READINGS).filter_by(host_id=ids[old]))
    else:
        connection.execute(update(READINGS).filter_by(host_id=ids[old]).values(host_id=ids[new]))
    versions.forget(connection, ids[old])
    changes.forget(connection, ids[old])
    connection.execute(update(OBSERVATIONS).filter_by(host_id=ids[old]).values(host_id=ids[new]))
    connection.execute(delete(HOST_NAMES).filter_by(id=ids[old]))
    derivation.replay(connection, ids[new])
