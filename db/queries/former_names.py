"""The names that renamed hosts had."""

from collections.abc import Container
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from db.models.observations import FORMER_NAMES, HOST_NAMES
from db.queries import observations


class Renaming(NamedTuple):
    old: str
    #: The host's present name.
    host: str
    at: datetime


def load(connection: Connection) -> list[Renaming]:
    """Return all renamings, in order of time."""
    query = select(FORMER_NAMES.c.name, HOST_NAMES.c.name, FORMER_NAMES.c.renamed_at).join(HOST_NAMES)
    return list(map(Renaming._make, connection.execute(query.order_by(FORMER_NAMES.c.renamed_at))))


def add(connection: Connection, renaming: Renaming) -> None:
    """Store a renaming. If several hosts have had a name, it leads to the last one that gave it up."""
    host_id = select(HOST_NAMES.c.id).filter_by(name=renaming.host).scalar_subquery()
    connection.execute(delete(FORMER_NAMES).filter_by(name=renaming.old))
    connection.execute(
        insert(FORMER_NAMES).values(name=renaming.old, host_id=host_id, renamed_at=renaming.at)
    )


def present(connection: Connection) -> dict[str, str]:
    """Return each renamed host's present name, by its old one.

    Old names that are in use again are left out.
    """
    query = select(FORMER_NAMES.c.name, HOST_NAMES.c.name).join(HOST_NAMES)
    in_use = select(HOST_NAMES.alias().c.name)
    return dict(connection.execute(query.where(FORMER_NAMES.c.name.not_in(in_use))).all())


class Forwarding:
    """Finds the host that a file is about, if the file uses a name that a host has since given up."""

    def __init__(self, connection: Connection, in_use: Container[str]) -> None:
        """Load the former names of hosts. `in_use` has the names that hosts have now."""
        self._hosts = {renaming.old: renaming.host for renaming in load(connection)}
        #: For a name that is in use again, the times at which the renamed host was seen under it.
        self._times: dict[str, set[datetime]] = {}
        for name in filter(in_use.__contains__, self._hosts):
            host_id, renamed_at = connection.execute(
                select(FORMER_NAMES.c.host_id, FORMER_NAMES.c.renamed_at).filter_by(name=name)
            ).one()
            seen = observations.of_host(connection, host_id, with_set_aside=True)
            self._times[name] = {observation.at for observation in seen if observation.at <= renamed_at}

    def host(self, name: str, taken_at: datetime | None) -> str:
        """Return the present name of the host that was called `name` in a capture from `taken_at`.

        If another host has since been given that name, the capture belongs to that other host. The exception
        is when the renamed host already has an observation from exactly `taken_at`.
        """
        if name in self._times and taken_at not in self._times[name]:
            return name
        return self._hosts.get(name, name)
