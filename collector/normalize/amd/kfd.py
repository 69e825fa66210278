"""Read AMD's KFD topology: its nodes, and which GPU each belongs to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from collector.capture import Evidence
from collector.normalize.pci import Bus, is_gpu
from collector.normalize.values import integer, listing, text
from collector.probe.kfd import NODES

NUMBER = r"\d{1,6}"

#: A sysfs file has at most this size. Larger texts are not cached.
PAGE_BYTES = 4096

Properties = Mapping[str, int]


def quantity(properties: Properties, name: str) -> int | None:
    """Return a property's value if it is small enough to store and sum. Do not use this for 64-bit ids."""
    value = properties.get(name)
    return value if value is not None and value < 1 << 48 else None


@dataclass(frozen=True)
class Node:
    """One node of the KFD topology: a CPU socket, a GPU, or a partition of a GPU."""

    number: int
    properties: Properties
    name: str | None
    gpu_id: int | None
    # Each of these lists is None unless all of its entries could be read.
    banks: list[Properties] | None
    caches: list[Properties] | None
    io_links: list[Properties] | None
    p2p_links: list[Properties] | None

    def get(self, name: str) -> int | None:
        return quantity(self.properties, name)

    @property
    def compute_units(self) -> int | None:
        simds, per_unit = self.get("simd_count"), self.get("simd_per_cu")
        return simds // per_unit if simds and per_unit else None

    @property
    def memory_bytes(self) -> int | None:
        return total([quantity(bank, "size_in_bytes") for bank in self.banks or ()]) or None


class Place(NamedTuple):
    """An agent's key, which a reboot does not change: a PCI address or cpu0, and a partition."""

    component: str
    partition: int


def total(values: list[int | None]) -> int | None:
    """Return the sum of the values, or None if one is unknown or the sum is too large for the database."""
    result = sum(filter(None, values))
    return None if None in values or result >= 1 << 62 else result


@dataclass(frozen=True)
class Topology:
    """All the KFD nodes of a host."""

    cpus: list[Node]
    gpus: dict[str, dict[int, Node]]  # by address, then by partition
    unreadable: set[int]  # the numbers of the nodes whose properties could not be read
    listed: bool  # whether the folder of nodes has any
    failed: bool  # whether that folder could not be read

    @property
    def complete(self) -> bool:
        return self.listed and not self.unreadable

    @cached_property
    def addresses(self) -> dict[int, str]:
        """The PCI address of each GPU node, by node number."""
        return {node.number: address for address, nodes in self.gpus.items() for node in nodes.values()}

    @cached_property
    def agents(self) -> dict[Place, Node]:
        """The KFD nodes by their GPU's PCI address and partition number.

        A CPU socket has a name such as "cpu0".
        """
        agents = {
            Place(address, partition): node
            for address, nodes in self.gpus.items()
            for partition, node in nodes.items()
        }
        # CPU agents are named by position. Leave them out if an unreadable node before them could shift that.
        last_cpu = max((node.number for node in self.cpus), default=0)
        if all(number > last_cpu for number in self.unreadable):
            cpus = sorted(self.cpus, key=lambda node: node.get("cpu_core_id_base") or 0)
            agents |= {Place(f"cpu{position}", 0): node for position, node in enumerate(cpus)}
        return agents

    @cached_property
    def components(self) -> dict[int, str]:
        """The component of each node's agent, by node number."""
        return {node.number: place.component for place, node in self.agents.items()}

    @cached_property
    def logical_ids(self) -> dict[int, int]:
        """Each node's position among the readable ones, which is how ROCm's tools number them."""
        numbers = sorted({node.number for node in self.cpus} | self.addresses.keys())
        return {number: position for position, number in enumerate(numbers)}


def read_topology(evidence: Evidence, links: Evidence, caches: Evidence, bus: Bus) -> Topology:
    """Parse the KFD nodes, and sort them into CPUs, partitions of GPUs, and unreadable nodes."""
    cpus, unreadable = [], set()
    gpus: dict[str, dict[int, Node]] = {}
    names = listing(evidence, NODES, NUMBER)
    for name in names:
        node = _node(evidence, links, caches, name)
        cores, simds = node.get("cpu_cores_count"), node.get("simd_count")
        if cores:
            cpus.append(node)
        if simds and "location_id" in node.properties:  # An old APU has cores and SIMDs in one node.
            address, partition = _locate(node, bus)
            partitions = gpus.setdefault(address, {})
            # The first drivers for the MI300 gave all partitions one location.
            if partition in partitions:
                partition = max(partitions) + 1
            partitions[partition] = node
        elif simds or (not cores and simds is None):
            unreadable.add(node.number)
    return Topology(cpus, gpus, unreadable, listed=bool(names), failed=evidence.failed(NODES))


def _node(evidence: Evidence, links: Evidence, caches: Evidence, name: str) -> Node:
    """Parse one node with its memory banks, caches and links."""
    folder = f"{NODES}/{name}"
    properties = _properties(evidence, folder)

    def entries(
        section: Evidence, kind: str, needs: set[str], default_count: int | None = None
    ) -> list[Properties] | None:
        """Return the properties of each entry in a subfolder, or None if one lacks a key in `needs`."""
        path = f"{folder}/{kind}"
        if path not in section.dirs:  # A missing folder means no entries only if the node's count is 0.
            is_empty = properties.get(f"{kind}_count", default_count) == 0 and not section.failed(path)
            return [] if is_empty else None
        parsed = [_properties(section, f"{path}/{entry}") for entry in listing(section, path, NUMBER)]
        return parsed if all(needs <= entry.keys() for entry in parsed) else None

    return Node(
        number=int(name),
        properties=properties,
        name=text(evidence, f"{folder}/name"),
        gpu_id=integer(text(evidence, f"{folder}/gpu_id")) or None,
        banks=entries(evidence, "mem_banks", {"size_in_bytes"}),
        caches=entries(
            caches, "caches", {"level", "size", "type"}, 0 if properties.get("cpu_cores_count") else None
        ),
        io_links=entries(links, "io_links", {"type", "node_to"}),
        p2p_links=entries(links, "p2p_links", {"type", "node_to"}, 0),  # Old kernels have no p2p_links.
    )


def _properties(evidence: Evidence, folder: str) -> Properties:
    """Return the values in a folder's `properties` file."""
    raw = evidence.files.get(f"{folder}/properties", "")
    return _parse(raw) if len(raw) <= PAGE_BYTES else _parse.__wrapped__(raw)


@lru_cache(maxsize=4096)
def _parse(raw: str) -> Properties:
    """Parse a `properties` file. Results are cached, since most of a fleet's files are identical."""
    return {name: int(value) for name, value in re.findall(r"^(\w+) +([0-9]{1,20})\s*$", raw, re.MULTILINE)}


def slot_name(domain: int, location: int) -> str:
    """Return a PCI address without its function, from a packed location: 0x0501 is "0000:05:00"."""
    return f"{domain:04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}"


def _locate(node: Node, bus: Bus) -> tuple[str, int]:
    """Return the PCI address of a node's GPU, and the node's partition number.

    The function bits of the location are the partition number, unless the bus has a GPU at that very
    function.
    """
    location = node.properties["location_id"]
    slot = slot_name(node.properties.get("domain", 0) & 0xFFFFFFFF, location)
    if "domain" not in node.properties:  # Old kernels leave the domain out.
        bus_and_device = slot.partition(":")[2]
        candidates = {
            address.rpartition(".")[0]
            for address, device in bus.devices.items()
            if f":{bus_and_device}." in address and is_gpu(device)
        }
        slot = candidates.pop() if len(candidates) == 1 else slot
    function = location & 7
    exact = f"{slot}.{function}"
    if exact in bus.devices and is_gpu(bus.devices[exact]):
        return exact, 0
    return f"{slot}.0", function
