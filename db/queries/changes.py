"""The `changes` table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from collector.schema import Value, fields, plain
from db.changes.compare import Change
from db.changes.history import DatedChange
from db.models.history import CHANGES
from db.models.observations import HOST_NAMES


@dataclass(frozen=True)
class HostChange:
    """A change on a host. It happened after `last_seen_old` and by `first_seen`, where those are known."""

    host: str
    change: Change
    last_seen_old: datetime | None = None
    first_seen: datetime | None = None
    #: The reason of the waiver that covers it.
    waived: str | None = None


def save(connection: Connection, found: Iterable[tuple[int, int, datetime, Sequence[DatedChange]]]) -> None:
    """Each of `found` is a host's id, an observation's id and time, and what that showed."""
    rows = [
        vars(change)
        | {"old": _to_text(change.old), "new": _to_text(change.new), "last_seen_old": after}
        | {"host_id": host_id, "observation_id": observation_id, "first_seen": at}
        for host_id, observation_id, at, events in found
        for change, after in events
    ]
    if rows:
        connection.execute(insert(CHANGES), rows)


def load(connection: Connection, *conditions: ColumnElement[bool]) -> list[HostChange]:
    query = select(
        *(HOST_NAMES.c.name, CHANGES.c.last_seen_old, CHANGES.c.first_seen, CHANGES.c.field, CHANGES.c.kind),
        *(CHANGES.c.component, CHANGES.c.part, CHANGES.c.old, CHANGES.c.new, CHANGES.c.cause),
    ).join_from(CHANGES, HOST_NAMES)

    @cache  # A rollout makes the same change on every host.
    def change(
        name: str,
        kind: str,
        component: str | None,
        part: str | None,
        old: str | None,
        new: str | None,
        cause: str | None,
    ) -> Change:
        return Change(name, kind, component, part, _from_text(name, old), _from_text(name, new), cause)

    rows = connection.execute(query.where(*conditions).order_by(CHANGES.c.id))
    return [HostChange(host, change(*what), after, by) for host, after, by, *what in rows]


def forget(connection: Connection, host_id: int) -> None:
    connection.execute(delete(CHANGES).where(CHANGES.c.host_id == host_id))


def _to_text(value: Value) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return None if plain(value) is None else str(value)


def _from_text(name: str, text: str | None) -> Value:
    field = fields.lookup(name)
    if text is None or field is None:
        return text
    return text == "true" if field.fact.value_type is bool else field.fact.value_type(text)
