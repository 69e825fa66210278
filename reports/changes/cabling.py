"""Changes of InfiniBand cables and switches, found by comparing `ibnetdiscover` outputs ("walks")."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial

from collector.fabric import adapters
from collector.fabric.layout import FabricChange
from db.changes.compare import Change
from db.queries import Connection
from db.queries import fabrics as stored
from db.queries.changes import HostChange
from db.queries.fabrics import DatedChange, HostPort

SWITCH, SWITCH_PORT = "port.switch", "port.switch_port"


@dataclass(frozen=True)
class OtherChange(HostChange):
    """A change of a switch, or of an adapter that no known host has. `host` is its name."""


def within(connection: Connection, since: datetime | None, until: datetime | None) -> list[HostChange]:
    """Return the changes of cabling that were first seen in a span of time."""
    return of_walks(connection, stored.changes(connection, since, until))


def of_walks(connection: Connection, dated_changes: Sequence[DatedChange]) -> list[HostChange]:
    """Convert the stored changes of a fabric to changes of hosts and switches, with names for GUIDs."""
    if not dated_changes:
        return []
    titles_at = cache(partial(stored.switch_titles, connection))
    ports_at = cache(partial(stored.host_ports, connection))
    moved_guids = {dated.change.guid for dated in dated_changes if dated.change.subject == "adapter"}
    descriptions = stored.adapter_descriptions(connection, moved_guids)

    changes: list[HostChange] = []
    for change, last_seen_old, first_seen in dated_changes:
        titles = titles_at(first_seen)
        if change.subject != "adapter":
            owner = titles.get(change.guid, change.guid)
            changes.append(OtherChange(owner, _of_switch(change, titles), last_seen_old, first_seen))
            continue
        port = ports_at(first_seen).get(change.guid) or ports_at(None).get(change.guid)
        change_type = HostChange if port else OtherChange
        port = port or _described_port(change, descriptions[change.guid])
        changes += [
            change_type(port.host, move, last_seen_old, first_seen) for move in _moves(change, port, titles)
        ]
    return changes


def _described_port(change: FabricChange, description: str) -> HostPort:
    """Guess an adapter's host and device from its description, since no known host has its GUID."""
    described = adapters.described(description)
    host, device = described or (change.guid, description)
    return HostPort(host, device, change.port or 1)


def _moves(change: FabricChange, port: HostPort, titles: Mapping[str, str]) -> Iterator[Change]:
    """Yield the changes of a host's port whose cable has moved: its new switch, and its new switch port."""
    place = port.component, str(port.number)
    has_other_switch = change.old != change.new
    if has_other_switch:
        yield Change(SWITCH, "changed", *place, titles.get(change.old or ""), titles.get(change.new or ""))
    if change.old_port != change.new_port:
        cause = SWITCH if has_other_switch else None
        yield Change(SWITCH_PORT, "changed", *place, str(change.old_port), str(change.new_port), cause)


def _of_switch(change: FabricChange, titles: Mapping[str, str]) -> Change:
    """Convert a stored fabric change to a `Change` of a switch, or of a cable between two switches.

    `titles` has the switches' names by GUID. In the change of a switch, the old and new values are GUIDs.
    """
    if change.subject == "switch":
        return Change("switch", change.kind, None, None, change.old, change.new)
    old, new = _far_end(change.old, change.old_port, titles), _far_end(change.new, change.new_port, titles)
    return Change("cable", change.kind, f"port {change.port}", None, old, new)


def _far_end(value: str | None, port: int | None, titles: Mapping[str, str]) -> str | None:
    """Name the switch and port at the other end of a cable. Without a port, `value` is the cable's rate."""
    return f"{titles.get(value, value)} port {port}" if value and port else value
