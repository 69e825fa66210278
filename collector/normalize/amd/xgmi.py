"""The XGMI fabric between whole GPUs: links and hives."""

from dataclasses import replace

from ClusterShell.RangeSet import RangeSet

from collector.normalize.amd.kfd import Topology, quantity
from collector.schema import ABSENT, Gpu, Host, Link
from collector.schema.records import address_order

XGMI = 11


def peers(topology: Topology, address: str) -> set[str] | None:
    """The GPUs that this one has XGMI links to, if all of its links could be followed."""
    nodes = topology.gpus[address].values()
    targets = {link["node_to"] for node in nodes for link in node.io_links or () if link["type"] == XGMI}
    if targets & topology.unreadable or any(node.io_links is None for node in nodes):
        return None
    return {topology.addresses.get(target, address) for target in targets} - {address}


def links(topology: Topology) -> list[Link]:
    """One link for each pair of GPUs, however many partitions and directions KFD lists."""
    weights: dict[tuple[str, str], set[int]] = {}
    for address, nodes in topology.gpus.items():
        for link in (link for node in nodes.values() for link in node.io_links or () if link["type"] == XGMI):
            peer = topology.addresses.get(link["node_to"], address)
            if peer != address:
                pair = min(address, peer), max(address, peer)
                weights.setdefault(pair, set()).add(quantity(link, "weight") or 0)
    return [
        Link(source=source, target=target, type="xgmi", weight=min(found) or None)
        for (source, target), found in sorted(weights.items())
    ]


def _hives(topology: Topology, fabric: list[Link]) -> list[list[str]] | None:
    """Group the GPUs by hive. GPUs that share a hive id, but that no links join, are separate hives."""
    has_unread_links = any(peers(topology, gpu) is None for gpu in topology.gpus)
    if not topology.complete or not topology.gpus or has_unread_links:
        return None
    ids = {address: nodes[min(nodes)].properties.get("hive_id") for address, nodes in topology.gpus.items()}
    hive_of = {address: [address] for address in topology.gpus}
    for link in fabric:
        if hive_of[link.source] != hive_of[link.target] and ids[link.source] == ids[link.target]:
            joined = sorted(hive_of[link.source] + hive_of[link.target])
            hive_of |= dict.fromkeys(joined, joined)
    return [members for address, members in sorted(hive_of.items()) if address == members[0]]


def add_hives(topology: Topology, fabric: list[Link], gpus: list[Gpu]) -> tuple[list[Gpu], Host]:
    """Describe the hives by GPU positions, which unlike PCI addresses are comparable between hosts."""
    found = _hives(topology, fabric)
    if found is None:
        return gpus, Host()
    numbers = {address: number for number, members in enumerate(found) for address in members}
    positions = {
        gpu.pci_address: str(position) for position, gpu in enumerate(sorted(gpus, key=address_order))
    }
    layout = " + ".join(
        str(RangeSet.fromlist([positions[address] for address in members])) for members in found
    )
    host = Host(xgmi_hives=layout if len(found) < len(numbers) else ABSENT)
    return [replace(gpu, hive=numbers.get(gpu.pci_address)) for gpu in gpus], host
