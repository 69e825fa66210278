"""Find InfiniBand adapters that are cabled to the wrong leaf switch (on the wrong "rail").

Where there are rails, each leaf serves the same adapter of several hosts. An adapter's *position* is its PCI
address, or else the device in its description. Hosts that have the same positions are of one *kind*, and only
those are compared. A *stray* is a cable on a leaf that serves other positions.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from collector.fabric import adapters
from collector.fabric.layout import Cable
from reports.audit.fabric.places import finding_on
from reports.audit.findings import Finding
from reports.audit.rules.fabric import CROSSED_RAILS
from reports.selection.fabrics import Fabric

#: A leaf shows a rail only if it has at least this many hosts of one kind.
MIN_HOSTS = 3
#: Rails are judged only if at least this share of the hosts of a kind follows them.
MIN_FOLLOWING = 3 / 4

#: A host's cables, by the position of their adapters.
Cabling = dict[str, Cable]


@dataclass(frozen=True)
class Rails:
    """The cabling of the hosts of one kind, and for each leaf the positions that most of them have on it."""

    hosts: dict[str, Cabling]
    positions: dict[str, set[str]]

    def strays(self, host: str) -> Cabling:
        """Return a host's cables that go to a leaf switch where most hosts connect a different adapter.

        The cables are keyed by the position of their adapter in the host, such as its PCI address.
        """
        return {
            position: cable
            for position, cable in self.hosts[host].items()
            if position not in self.positions.get(cable.a_guid, {position})
        }

    def has_only_swaps(self, host: str) -> bool:
        """Return whether a host's stray cables have taken each other's leaves."""
        strays = self.strays(host)
        return all(self.positions[cable.a_guid] & strays.keys() for cable in strays.values())

    def is_judged(self, host: str) -> bool:
        """Return whether a host has a cable on a leaf whose rail is known."""
        return any(cable.a_guid in self.positions for cable in self.hosts[host].values())

    def are_followed(self) -> bool:
        """Return whether enough hosts follow the rails to call the others wrong."""
        judged = list(filter(self.is_judged, self.hosts))
        following = [host for host in judged if not self.strays(host)]
        return bool(following) and len(following) >= MIN_FOLLOWING * len(judged)


def check(fabric: Fabric) -> Iterator[Finding]:
    """Yield a finding for each host that has an adapter cabled to the wrong leaf switch.

    A leaf is wrong for mlx5_0 if, for example, most hosts on that leaf connect their mlx5_1 to it.
    """
    for host, rails in sorted(by_host(fabric).items()):
        strays = {position: cable for position, cable in rails.strays(host).items() if not cable.is_missing}
        strays = {position: cable for position, cable in strays.items() if rails.positions[cable.a_guid]}
        if strays:
            yield _finding(fabric, host, strays, rails)


def of_leaves(fabric: Fabric) -> dict[str, str]:
    """Return, by the GUID of a leaf switch, which adapter of each host it serves, such as "mlx5_0".

    A leaf that serves all the adapters of its hosts is left out.
    """
    positions = {}
    for host, rails in by_host(fabric).items():
        for cable in rails.hosts[host].values():
            usual = rails.positions.get(cable.a_guid)
            if usual and len(usual) < len(rails.hosts[host]):
                positions[cable.a_guid] = " and ".join(sorted(usual))
    return positions


def by_host(fabric: Fabric) -> dict[str, Rails]:
    """Return, for each host, the usual cabling of similar hosts: which adapter goes to which leaf switch.

    Adapters are matched between hosts by PCI address where that is known, and else by the device name that
    the fabric shows, such as mlx5_0.
    """

    def by_description(cable: Cable) -> str | None:
        described = adapters.described(cable.adapter or "")
        return described and _with_port(described.device, cable)

    def by_address(cable: Cable) -> str | None:
        port = fabric.host_ports.get(cable.b_guid)
        return port and _with_port(port.component, cable)

    judged: dict[str, Rails] = {}
    for position_of in (by_description, by_address):
        cablings = _cablings(fabric, position_of)
        kinds = list(_rails_of_each_kind(cablings))
        for rails in kinds:
            judged |= dict.fromkeys(filter(rails.is_judged, rails.hosts), rails)
        for host in cablings.keys() - judged.keys():
            if borrowed := _borrowed_rails(host, cablings[host], kinds):
                judged[host] = borrowed
    return judged


def _borrowed_rails(host: str, cabling: Cabling, kinds: Sequence[Rails]) -> Rails | None:
    """Return the usual cabling to check a host against when one of its adapters is missing, or None.

    `kinds` has the usual cabling of each kind of complete host. One is returned only if it shows that cables
    of this host have been swapped with each other. Other misplaced cables prove nothing, since the kernel
    renumbers the devices after one that has gone.
    """
    for kind in kinds:
        positions = next(iter(kind.hosts.values())).keys()
        lacks_one = cabling.keys() < positions and len(cabling) == len(positions) - 1
        rails = Rails({host: cabling}, kind.positions)
        if lacks_one and rails.strays(host) and rails.has_only_swaps(host):
            return rails
    return None


def _with_port(device: str, cable: Cable) -> str:
    """Return the position of a cable's adapter: the device, and its port unless that is port 1."""
    return device if cable.b_port == 1 else f"{device} port {cable.b_port}"


def _cablings(fabric: Fabric, position_of: Callable[[Cable], str | None]) -> dict[str, Cabling]:
    """Return each host's cables, keyed by the position of their adapter, such as its PCI address.

    A host is left out if it has only one cable, or if two of its cables have the same position.
    """
    cablings: dict[str, Cabling] = defaultdict(dict)
    ambiguous = set()  # Several machines may call themselves "localhost".
    for cables in fabric.adapter_cables.values():
        for cable in cables:
            host, position = fabric.host_of(cable), position_of(cable)
            if host and position and cablings[host].setdefault(position, cable) is not cable:
                ambiguous.add(host)
    return {host: cabling for host, cabling in cablings.items() if len(cabling) > 1 and host not in ambiguous}


def _rails_of_each_kind(cablings: Mapping[str, Cabling]) -> Iterator[Rails]:
    """Group the hosts that have the same adapters, and yield each group's usual cabling.

    The usual cabling says which adapter goes to which leaf switch. A group is skipped if too few of its hosts
    follow one pattern.
    """
    kinds: dict[frozenset[str], dict[str, Cabling]] = defaultdict(dict)
    for host, cabling in cablings.items():
        kinds[frozenset(cabling)][host] = cabling
    for hosts in kinds.values():
        rails = Rails(hosts, _usual_positions(hosts))
        if rails.are_followed():
            yield rails


def _usual_positions(hosts: Mapping[str, Cabling]) -> dict[str, set[str]]:
    """Return, for each leaf switch, the adapters that more than half of its hosts connect to it.

    An adapter is named by its position in the host, such as its PCI address. Leaves with few hosts are left
    out.
    """
    hosts_by_leaf: dict[str, set[str]] = defaultdict(set)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for host, cabling in hosts.items():
        for position, cable in cabling.items():
            hosts_by_leaf[cable.a_guid].add(host)
            counts[cable.a_guid][position] += 1
    return {
        leaf: {position for position, count in counts[leaf].items() if 2 * count > len(leaf_hosts)}
        for leaf, leaf_hosts in hosts_by_leaf.items()
        if len(leaf_hosts) >= MIN_HOSTS
    }


def _finding(fabric: Fabric, host: str, strays: Cabling, rails: Rails) -> Finding:
    """Return the finding for a host whose cables in `strays` go to the wrong leaf switches."""
    details = []
    for position, cable in sorted(strays.items()):
        usual = " and ".join(sorted(rails.positions[cable.a_guid]))
        details.append(
            f"{position} is on {fabric.title(cable.a_guid)} port {cable.a_port}, a leaf for {usual}"
        )
    cables = [cable for _, cable in sorted(strays.items())]
    finding = finding_on(
        fabric, cables[0].a_guid, CROSSED_RAILS, "rail", (host, None), "; ".join(details), [host], cables
    )
    # The port, unlike the host's name, is the same whether or not that host has been scanned.
    return replace(finding, aspects=(str(cables[0].a_port),))
