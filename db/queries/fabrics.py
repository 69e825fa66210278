"""Read InfiniBand fabrics: their walks (outputs of `ibnetdiscover`), switches, cables and changes."""

import zlib
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select, update

from collector.fabric.layout import Cable, FabricChange, Layout, Switch
from db.bulk import rows_among
from db.models.fabrics import CABLES, FABRIC_CHANGES, SWITCHES, WALKS
from db.models.observations import HOST_NAMES, SECTIONS
from db.queries.versions import TABLES, valid_at


class StoredWalk(NamedTuple):
    id: int
    fabric: str
    scan_id: int
    observed_at: datetime
    section_id: int | None
    failure: str | None
    is_partial: bool
    is_mailed: bool


class DatedChange(NamedTuple):
    change: FabricChange
    last_seen_old: datetime
    first_seen: datetime


class HostPort(NamedTuple):
    """The port of a host that has a certain GUID."""

    host: str
    component: str
    number: int


def walks(connection: Connection, *conditions: ColumnElement[bool]) -> list[StoredWalk]:
    """Return walks in order of time."""
    query = select(*WALKS.c[StoredWalk._fields]).where(*conditions).order_by(WALKS.c.observed_at, WALKS.c.id)
    return list(map(StoredWalk._make, connection.execute(query)))


def walks_of_run(connection: Connection, scan_id: int) -> list[StoredWalk]:
    return walks(connection, WALKS.c.scan_id == scan_id)


def latest(connection: Connection, at: datetime | None, successful: bool = False) -> dict[str, StoredWalk]:
    """Return, by fabric name, the last output of `ibnetdiscover` up to a time.

    With `successful`, failed attempts are left out.
    """
    conditions: list[ColumnElement[bool]] = [WALKS.c.observed_at <= at] if at else []
    if successful:
        conditions.append(WALKS.c.failure.is_(None))
    return {walk.fabric: walk for walk in walks(connection, *conditions)}


def last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(WALKS.c.id))) or 0


def text_of(connection: Connection, section_id: int) -> str:
    body = connection.execute(select(SECTIONS.c.body).filter_by(id=section_id)).scalar_one()
    return zlib.decompress(body).decode()


def layouts(connection: Connection, at: datetime | None = None) -> dict[str, Layout]:
    """Return the switches and cables of each fabric at a time, or now, by the fabric's name."""
    by_fabric: dict[str, Layout] = defaultdict(Layout)
    switches = select(*SWITCHES.c[("fabric", *Switch._fields)]).where(valid_at(SWITCHES, at))
    for fabric, *cells in connection.execute(switches.order_by(SWITCHES.c.guid)):
        switch = Switch._make(cells)
        by_fabric[fabric].switches[switch.guid] = switch
    cables = select(*CABLES.c[("fabric", *Cable._fields)]).where(valid_at(CABLES, at))
    for fabric, *cells in connection.execute(cables.order_by(CABLES.c.a_guid, CABLES.c.a_port)):
        by_fabric[fabric].cables.append(Cable._make(cells))
    return dict(by_fabric)


def switch_ports(
    connection: Connection, port_guids: Collection[str], at: datetime | None
) -> dict[str, tuple[str, int]]:
    """Return where each of these NIC ports is plugged in, as {port's GUID: (switch's GUID, port number)}.

    Ports that `ibnetdiscover` has never listed are left out.
    """
    # An adapter that has moved to another fabric still has a missing cable in its old one. Missing cables are
    # sorted first, so that present ones replace them.
    query = select(*CABLES.c["b_guid", "a_guid", "a_port"]).where(valid_at(CABLES, at))
    query = query.order_by(CABLES.c.is_missing.desc(), CABLES.c.valid_from)
    rows = rows_among(connection, query, CABLES.c.b_guid, port_guids)
    return {port_guid: (guid, port) for port_guid, guid, port in rows}


def switch_titles(connection: Connection, at: datetime | None) -> dict[str, str]:
    """Return the name to show for each switch, by GUID: its last name up to a time, or else the GUID."""
    query = select(SWITCHES.c.guid, SWITCHES.c.name).order_by(SWITCHES.c.valid_from, SWITCHES.c.id)
    if at:
        query = query.where(SWITCHES.c.valid_from <= at)
    return {guid: name or guid for guid, name in connection.execute(query)}


def adapter_descriptions(connection: Connection, port_guids: Collection[str]) -> dict[str, str]:
    query = select(CABLES.c.b_guid, CABLES.c.adapter).order_by(CABLES.c.valid_from)
    return dict(rows_among(connection, query, CABLES.c.b_guid, port_guids))


def host_ports(connection: Connection, at: datetime | None) -> dict[str, HostPort]:
    """Return the ports of the hosts that were not retired at a time, by GUID."""
    ports = TABLES["ports"]
    is_in_service: ColumnElement[bool] = HOST_NAMES.c.retired_at.is_(None)
    if at:
        is_in_service |= HOST_NAMES.c.retired_at > at
    query = select(ports.c.guid, HOST_NAMES.c.name, ports.c.component, ports.c.port).join(HOST_NAMES)
    query = query.where(valid_at(ports, at), ports.c.guid.is_not(None), is_in_service)
    rows = connection.execute(query.order_by(ports.c.valid_from))
    return {guid: HostPort._make(port_cells) for guid, *port_cells in rows}


def changes(connection: Connection, since: datetime | None, until: datetime | None) -> list[DatedChange]:
    """Return the changes that were first seen in a span of time."""
    conditions: list[ColumnElement[bool]] = [WALKS.c.observed_at >= since] if since else []
    if until:
        conditions.append(WALKS.c.observed_at <= until)
    return _changes(connection, *conditions)


def changes_of_run(connection: Connection, scan_id: int) -> list[DatedChange]:
    return _changes(connection, WALKS.c.scan_id == scan_id)


def changes_awaiting_mail(connection: Connection, up_to_id: int) -> list[DatedChange]:
    return _changes(connection, ~WALKS.c.is_mailed, WALKS.c.id <= up_to_id)


def mark_mailed(connection: Connection, up_to_id: int) -> None:
    connection.execute(update(WALKS).where(~WALKS.c.is_mailed, WALKS.c.id <= up_to_id).values(is_mailed=True))


def _changes(connection: Connection, *conditions: ColumnElement[bool]) -> list[DatedChange]:
    """Return the changes of switches and cables that meet these SQL conditions, in order of time."""
    columns = FABRIC_CHANGES.c[(*FabricChange._fields, "last_seen_old")]
    query = select(*columns, WALKS.c.observed_at).join(WALKS).where(*conditions)
    rows = connection.execute(query.order_by(WALKS.c.observed_at, FABRIC_CHANGES.c.id))
    return [DatedChange(FabricChange._make(cells), before, at) for *cells, before, at in rows]
