"""Find the XGMI links between whole GPUs, and the hives that they form."""

from collections.abc import Iterable
from dataclasses import replace

from ClusterShell.RangeSet import RangeSet

from collector.normalize.amd.kfd import Node, Properties, Topology, quantity
from collector.schema import ABSENT, Gpu, Host, Link
from collector.schema.records import address_order

XGMI = 11


def _xgmi_links(nodes: Iterable[Node]) -> list[Properties]:
    return [link for node in nodes for link in node.io_links or () if link["type"] == XGMI]


def peers(topology: Topology, address: str) -> set[str] | None:
    """Return the GPUs that this one has XGMI links to, or None if a link could not be followed."""
    nodes = topology.gpus[address].values()
    targets = {link["node_to"] for link in _xgmi_links(nodes)}
    if targets & topology.unreadable or any(node.io_links is None for node in nodes):
        return None
    return {topology.addresses.get(target, address) for target in targets} - {address}


def links(topology: Topology) -> list[Link]:
    """Return one link for each pair of linked GPUs, however many partitions and directions KFD lists."""
    weights: dict[tuple[str, str], set[int]] = {}
    for address, nodes in topology.gpus.items():
        for link in _xgmi_links(nodes.values()):
            peer = topology.addresses.get(link["node_to"], address)
            if peer != address:
                pair = min(address, peer), max(address, peer)
                weights.setdefault(pair, set()).add(quantity(link, "weight") or 0)
    return [
        Link(source=source, target=target, type="xgmi", weight=min(pair_weights) or None)
        for (source, target), pair_weights in sorted(weights.items())
    ]


def _hives(topology: Topology, xgmi_links: list[Link]) -> list[list[str]] | None:
    """Return the PCI addresses in each hive (a set of GPUs that XGMI links join), or None if unknown.

    GPUs that share a hive id, but that no links join, are separate hives.
    """
    has_unread_links = any(peers(topology, gpu) is None for gpu in topology.gpus)
    if not topology.complete or not topology.gpus or has_unread_links:
        return None
    ids = {address: nodes[min(nodes)].properties.get("hive_id") for address, nodes in topology.gpus.items()}
    hive_of = {address: [address] for address in topology.gpus}
    for link in xgmi_links:
        if hive_of[link.source] != hive_of[link.target] and ids[link.source] == ids[link.target]:
            joined = sorted(hive_of[link.source] + hive_of[link.target])
            hive_of |= dict.fromkeys(joined, joined)
    return [members for address, members in sorted(hive_of.items()) if address == members[0]]


def add_hives(topology: Topology, fabric: list[Link], gpus: list[Gpu]) -> tuple[list[Gpu], Host]:
    """Return the GPUs with the numbers of their hives, and a Host that describes all hives."""
    hives = _hives(topology, fabric)
    if hives is None:
        return gpus, Host()
    hive_numbers = {address: number for number, members in enumerate(hives) for address in members}
    has_shared_hive = len(hives) < len(hive_numbers)
    host = Host(xgmi_hives=_describe_hives(hives, gpus) if has_shared_hive else ABSENT)
    return [replace(gpu, hive=hive_numbers.get(gpu.pci_address)) for gpu in gpus], host


def _describe_hives(hives: list[list[str]], gpus: list[Gpu]) -> str:
    """Describe which GPUs are joined by XGMI, as in "0-3 + 4-7" for two hives of four GPUs.

    The numbers are the GPUs' positions in the host. Unlike PCI addresses, these can be compared between
    hosts.
    """
    positions = {
        gpu.pci_address: str(position) for position, gpu in enumerate(sorted(gpus, key=address_order))
    }
    ranges = [RangeSet.fromlist([positions[address] for address in members]) for members in hives]
    return " + ".join(map(str, ranges))
