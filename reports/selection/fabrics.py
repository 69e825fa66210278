"""The InfiniBand fabrics as `ibnetdiscover` listed ("walked") them, with the host of each adapter."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from collector import hostsets
from collector.fabric import adapters
from collector.fabric.layout import LEAF, Cable, Switch
from collector.schema import Port
from db.changes.history import KnownFacts
from db.queries import Connection
from db.queries import fabrics as stored
from db.queries.fabrics import HostPort, StoredWalk


@dataclass(frozen=True)
class Fabric:
    name: str
    switches: dict[str, Switch]
    #: This includes the cables that the last complete walk did not list. Their `is_missing` is set.
    cables: list[Cable]
    #: The last walk that gave an answer.
    walk: StoredWalk
    #: The ports of known hosts, by GUID.
    host_ports: Mapping[str, HostPort]

    @cached_property
    def leaves(self) -> list[Switch]:
        leaves = [switch for switch in self.switches.values() if switch.role == LEAF]
        return sorted(leaves, key=lambda leaf: hostsets.natural_order(leaf.title))

    @cached_property
    def adapter_cables(self) -> dict[str, list[Cable]]:
        """The cables to adapters, by their leaf's GUID."""
        by_leaf = defaultdict(list)
        for cable in self.cables:
            if cable.adapter is not None:
                by_leaf[cable.a_guid].append(cable)
        return by_leaf

    @cached_property
    def uplinks(self) -> dict[str, list[Cable]]:
        """The cables between two switches, by the GUID of each of them."""
        by_switch = defaultdict(list)
        for cable in self.cables:
            if cable.is_uplink:
                by_switch[cable.a_guid].append(cable)
                by_switch[cable.b_guid].append(cable)
        return by_switch

    def title(self, guid: str) -> str:
        return self.switches[guid].title if guid in self.switches else guid

    def host_of(self, cable: Cable) -> str | None:
        """Return the host that has a cable's adapter, or else the one that its description names."""
        if cable.b_guid in self.host_ports:
            return self.host_ports[cable.b_guid].host
        described = adapters.described(cable.adapter or "")
        return described.host if described else None

    def hosts_of(self, cables: Iterable[Cable]) -> list[str]:
        hosts = {host for cable in cables if (host := self.host_of(cable))}
        return sorted(hosts, key=hostsets.natural_order)

    def far_end(self, cable: Cable) -> str:
        """Name a cable's second end: a switch, a known host, or else an adapter's description."""
        if cable.adapter is None:
            return self.title(cable.b_guid)
        if cable.b_guid in self.host_ports:
            return self.host_ports[cable.b_guid].host
        return cable.adapter or cable.b_guid


def load(connection: Connection, until: datetime | None) -> list[Fabric]:
    """Return the fabrics that had been walked by a time, in order of name."""
    walks = stored.latest(connection, until, successful=True)
    if not walks:
        return []
    layouts, host_ports = stored.layouts(connection, until), stored.host_ports(connection, until)
    return [
        Fabric(name, layouts[name].switches, layouts[name].cables, walks[name], host_ports)
        for name in sorted(walks)
    ]


def add_switches(
    connection: Connection, hosts: Iterable[KnownFacts], until: datetime | None, named_at: datetime | None
) -> None:
    """Set `switch` and `switch_port` on these hosts' InfiniBand ports, from the cabling known at `until`.

    Switches get the names that they had at `named_at`, or their latest names if that is None.
    """
    if not stored.last_id(connection):
        return
    ports = [(known, port) for known in hosts for port in known.records(Port) if port.guid]
    switch_ports = stored.switch_ports(connection, {str(port.guid) for _, port in ports}, until)
    titles = stored.switch_titles(connection, named_at)
    for known, port in ports:
        if port.guid in switch_ports:
            guid, number = switch_ports[port.guid]
            known.facts[port.ref] = replace(port, switch=titles.get(guid, guid), switch_port=str(number))
