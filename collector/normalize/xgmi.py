"""The XGMI fabric between whole GPUs: links and hives."""

from collections import Counter

from collector.facts import ABSENT
from collector.normalize.kfd import Topology, quantity
from collector.records import Host, Link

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


def host(topology: Topology) -> Host:
    """The sizes of the hives. One has split if its links have, even while its id has not."""
    if not (topology.complete and topology.gpus) or any(
        peers(topology, gpu) is None for gpu in topology.gpus
    ):
        return Host()
    ids = {
        address: min(nodes.items())[1].properties.get("hive_id") for address, nodes in topology.gpus.items()
    }
    hive_of = {address: address for address in topology.gpus}
    for link in links(topology):
        joined, joining = hive_of[link.source], hive_of[link.target]
        if joined != joining and ids[link.source] == ids[link.target]:
            hive_of = {address: joined if hive == joining else hive for address, hive in hive_of.items()}
    sizes = sorted(Counter(hive_of.values()).values(), reverse=True)
    return Host(xgmi_hive_sizes="+".join(map(str, sizes)) if sizes[0] > 1 else ABSENT)
