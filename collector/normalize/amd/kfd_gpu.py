"""Combine the KFD nodes of a GPU's partitions into fields of the whole GPU."""

from dataclasses import replace

from collector.normalize.amd import specs, xgmi
from collector.normalize.amd.kfd import Node, Topology, total
from collector.normalize.values import merge
from collector.schema import ABSENT, Absent, Gpu

MAX_PARTITIONS = 8
PARTITIONS_OF_MODE = {"SPX": 1, "DPX": 2, "TPX": 3, "QPX": 4}


def gpu(topology: Topology, from_amdgpu: Gpu) -> Gpu:
    """Return the KFD fields of one GPU. `from_amdgpu` gives its address and its partition modes.

    Totals stay unknown if an unreadable node could be one of its partitions.
    """
    address = from_amdgpu.pci_address
    nodes = list(topology.gpus.get(address, {}).values())
    if not nodes:
        return Gpu(pci_address=address)
    device_id, hive = nodes[0].get("device_id"), nodes[0].properties.get("hive_id")
    known = Gpu(
        pci_address=address,
        vendor="amd",
        driver="amdgpu",
        device_id=f"{device_id:04x}" if device_id else None,
        arch=specs.arch(nodes[0]),
        hive_id=_hive_id(hive),
    )
    if not _has_all_partitions(nodes, topology.unreadable, from_amdgpu.compute_partition):
        return known
    peers = xgmi.peers(topology, address)
    return replace(
        merge(known, specs.compute_specs(nodes, from_amdgpu.memory_partition)),
        partitions=len(nodes),
        compute_units=total([node.compute_units for node in nodes]),
        memory_bytes=total([node.memory_bytes for node in nodes]),
        xgmi_links=None if peers is None else len(peers),
    )


def _hive_id(number: int | None) -> str | Absent | None:
    """Format a hive's id in hex. KFD gives 0 for a GPU that is in no hive."""
    if number is None:
        return None
    return f"{number:016x}" if number else ABSENT


def _has_all_partitions(nodes: list[Node], unreadable: set[int], mode: str | None) -> bool:
    """Return whether `nodes` are all the partitions of their GPU, although other nodes may be unreadable."""
    partitionable = specs.can_be_partitioned(specs.arch(nodes[0])) or len(nodes) > 1
    expected = PARTITIONS_OF_MODE.get(mode or "", MAX_PARTITIONS)
    if not unreadable or not partitionable or len(nodes) == expected:
        return True
    # The kernel numbers a GPU's partitions one after another.
    numbers = sorted(node.number for node in nodes)
    in_a_row = numbers[-1] - numbers[0] == len(numbers) - 1
    return in_a_row and not unreadable & {numbers[0] - 1, numbers[-1] + 1}
