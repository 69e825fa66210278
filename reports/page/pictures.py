"""One topology picture for all the hosts that are wired alike."""

from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter

from collector.schema import Gpu, Link, Nic, NumaNode
from db.changes.history import KnownFacts
from reports import topology
from reports.audit.host.records import HostRecords
from reports.topology import Topology, svg_picture

_OF_GPU = attrgetter("pci_address", "model", "partitions", "hive", "numa_node", "pcie_path")
_OF_LINK = attrgetter("source", "target", "type", "weight", "count")


def distinct(members: Iterable[HostRecords]) -> tuple[list[str], dict[str, int]]:
    """Draw each host's GPU topology as SVG, with one picture for all hosts that are wired alike.

    Return the pictures, and the index of each host's picture. Hosts without GPUs are left out.
    """
    pictures: dict[str, int] = {}
    indexes: dict[object, int] = {}
    of_host = {}
    for member in members:
        if not member.all(Gpu):
            continue
        key = _wiring(member)
        if key not in indexes:
            picture = svg_picture.draw("", _anonymous(topology.of_host(KnownFacts(member.facts))))
            indexes[key] = pictures.setdefault(picture, len(pictures))
        of_host[member.name] = indexes[key]
    return list(pictures), of_host


def _wiring(member: HostRecords) -> object:
    """Return a key that is equal for hosts with the same picture. It costs much less than the topology."""
    hives = [gpu.hive_id for gpu in member.all(Gpu)]
    return (
        tuple(map(_OF_GPU, member.all(Gpu))),
        tuple(hives.index(hive) if isinstance(hive, str) else None for hive in hives),
        tuple((nic.pci_address, nic.pcie_path, nic.numa_node, not nic.rdma_name) for nic in member.all(Nic)),
        tuple(map(_OF_LINK, member.all(Link))),
        tuple((node.node, node.cpus) for node in member.all(NumaNode)),
    )


def _anonymous(layout: Topology) -> Topology:
    """Return a host's topology with generic names, so that hosts wired alike get the same picture.

    The ids of XGMI hives (groups of linked GPUs) become 1, 2 and so on. NIC names, which a reboot may change,
    become PCI addresses.
    """
    hives = {hive: str(number) for number, hive in enumerate(layout.hives(), 1)}
    nic_labels = {nic.name: f"NIC {(nic.pci_address or '').partition(':')[2]}" for nic in layout.nics}
    gpus = [
        replace(gpu, hive_id=hives.get(gpu.hive_id or ""), nics=[nic_labels[name] for name in gpu.nics])
        for gpu in layout.gpus
    ]
    return replace(layout, gpus=gpus)
