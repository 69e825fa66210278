"""AMD's KFD topology: agents, the GPUs that they make up, and the XGMI links between those."""

import re
from dataclasses import dataclass

from collector.capture import Evidence
from collector.facts import ABSENT
from collector.normalize.pci import Bus, is_gpu
from collector.normalize.values import integer, listing, text
from collector.probe.kfd import NODES
from collector.records import Agent, Gpu, Link

XGMI = 11
NUMBER = r"\d{1,6}"
MAX_PARTITIONS = 8
PARTITIONABLE_FAMILIES = (904, 905)  # gfx94x and gfx95x
PARTITIONS_OF_MODE = {"SPX": 1, "DPX": 2, "TPX": 3, "QPX": 4}

Properties = dict[str, int]


@dataclass(frozen=True)
class Node:
    number: int
    properties: Properties
    gpu_id: int | None
    memory_bytes: int | None
    #: The weight of each XGMI link by the node that it leads to; None if some could not be read.
    xgmi: dict[int, int] | None

    def get(self, name: str) -> int | None:
        """A property that is a quantity. Ids, which may need all 64 bits, are read directly."""
        value = self.properties.get(name)
        return value if value is not None and value < 1 << 48 else None

    @property
    def compute_units(self) -> int | None:
        simds, per_unit = self.get("simd_count"), self.get("simd_per_cu")
        return simds // per_unit if simds and per_unit else None


@dataclass(frozen=True)
class Topology:
    cpus: list[Node]
    gpus: dict[str, dict[int, Node]]  # by address, then by partition
    unreadable: set[int]
    listed: bool
    failed: bool

    @property
    def complete(self) -> bool:
        return self.listed and not self.unreadable

    def addresses(self) -> dict[int, str]:
        """The GPU of each GPU node."""
        return {node.number: address for address, nodes in self.gpus.items() for node in nodes.values()}


def read_topology(evidence: Evidence, links: Evidence, bus: Bus) -> Topology:
    cpus, unreadable = [], set()
    gpus: dict[str, dict[int, Node]] = {}
    names = listing(evidence, NODES, NUMBER)
    for name in names:
        node = _node(evidence, links, name)
        cores, simds = node.get("cpu_cores_count"), node.get("simd_count")
        if cores:
            cpus.append(node)
        if simds and "location_id" in node.properties:  # An old APU has cores and SIMDs in one node.
            address, partition = _locate(node, bus)
            partitions = gpus.setdefault(address, {})
            # The first drivers for the MI300 gave all partitions one location.
            partitions[max(partitions) + 1 if partition in partitions else partition] = node
        elif simds or (not cores and simds is None):
            unreadable.add(node.number)
    return Topology(cpus, gpus, unreadable, listed=bool(names), failed=evidence.failed(NODES))


def _node(evidence: Evidence, links: Evidence, name: str) -> Node:
    folder = f"{NODES}/{name}"
    sizes = [bank.get("size_in_bytes") for bank in _entries(evidence, f"{folder}/mem_banks") or []]
    memory = sum(filter(None, sizes))
    io_links = _entries(links, f"{folder}/io_links")
    xgmi = None
    if io_links is not None and all("type" in link and "node_to" in link for link in io_links):
        xgmi = {
            link["node_to"]: link.get("weight", 0) & 0xFFFFFFFF for link in io_links if link["type"] == XGMI
        }
    return Node(
        number=int(name),
        properties=_properties(evidence, folder),
        gpu_id=integer(text(evidence, f"{folder}/gpu_id")) or None,
        memory_bytes=memory if None not in sizes and 0 < memory < 1 << 56 else None,
        xgmi=xgmi,
    )


def _properties(evidence: Evidence, folder: str) -> Properties:
    lines = re.findall(
        r"^(\w+) +([0-9]{1,20})\s*$", evidence.files.get(f"{folder}/properties", ""), re.MULTILINE
    )
    return {name: int(value) for name, value in lines}


def _entries(evidence: Evidence, folder: str) -> list[Properties] | None:
    if folder not in evidence.dirs:
        return None
    return [_properties(evidence, f"{folder}/{name}") for name in listing(evidence, folder, NUMBER)]


def _locate(node: Node, bus: Bus) -> tuple[str, int]:
    """A node's GPU and partition. The function bits number the partition, unless PCI has a GPU there."""
    location = node.properties["location_id"]
    bus_and_device = f"{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}"
    slot = f"{node.properties.get('domain', 0) & 0xFFFFFFFF:04x}:{bus_and_device}"
    if "domain" not in node.properties:  # Old kernels leave it out.
        candidates = {
            a[:-2] for a, device in bus.devices.items() if f":{bus_and_device}." in a and is_gpu(device)
        }
        slot = candidates.pop() if len(candidates) == 1 else slot
    exact = f"{slot}.{location & 7}"
    if exact in bus.devices and is_gpu(bus.devices[exact]):
        return exact, 0
    return f"{slot}.0", location & 7


def gfx_name(target_version: int) -> str:
    """Name an ISA from KFD's packed version: 90010 is "gfx90a"."""
    major, rest = divmod(target_version, 10_000)
    minor, stepping = divmod(rest, 100)
    return f"gfx{major}{minor}{stepping:x}"


def gpu(topology: Topology, address: str, mode: str | None) -> Gpu:
    """What KFD says of a GPU. Totals are unknown if an unreadable node could be one of its partitions."""
    nodes = list(topology.gpus.get(address, {}).values())
    if not nodes:
        return Gpu(pci_address=address)
    first = nodes[0]
    whole = _is_whole(nodes, topology.unreadable, mode)
    device_id, target, hive = (
        first.get("device_id"),
        first.get("gfx_target_version"),
        first.properties.get("hive_id"),
    )
    peers = _peers(topology, nodes) if whole else None
    return Gpu(
        pci_address=address,
        vendor="amd",
        driver="amdgpu",
        device_id=f"{device_id:04x}" if device_id else None,
        arch=gfx_name(target) if target else None,
        hive_id=None if hive is None else f"{hive:016x}" if hive else ABSENT,
        partitions=len(nodes) if whole else None,
        compute_units=_total([node.compute_units for node in nodes]) if whole else None,
        memory_bytes=_total([node.memory_bytes for node in nodes]) if whole else None,
        xgmi_links=None if peers is None else len(peers - {address}),
    )


def _is_whole(nodes: list[Node], unreadable: set[int], mode: str | None) -> bool:
    target = nodes[0].get("gfx_target_version") or 0
    partitionable = target // 100 in PARTITIONABLE_FAMILIES or len(nodes) > 1
    if (
        not unreadable
        or not partitionable
        or len(nodes) == PARTITIONS_OF_MODE.get(mode or "", MAX_PARTITIONS)
    ):
        return True
    # The kernel numbers a GPU's partitions one after another.
    numbers = sorted(node.number for node in nodes)
    in_a_row = numbers[-1] - numbers[0] == len(numbers) - 1
    return in_a_row and not unreadable & {numbers[0] - 1, numbers[-1] + 1}


def _total(values: list[int | None]) -> int | None:
    return None if None in values else sum(filter(None, values))


def _peers(topology: Topology, nodes: list[Node]) -> set[str] | None:
    """The GPUs that these nodes have XGMI links to, if all of their links could be followed."""
    if any(node.xgmi is None for node in nodes):
        return None
    targets = {target for node in nodes for target in node.xgmi or ()}
    addresses = topology.addresses()
    return (
        None
        if targets & topology.unreadable
        else {addresses[target] for target in targets & addresses.keys()}
    )


def links(topology: Topology) -> list[Link]:
    """One link for each pair of GPUs, however many partitions and directions KFD lists."""
    addresses = topology.addresses()
    weights: dict[tuple[str, str], set[int]] = {}
    for address, nodes in topology.gpus.items():
        for node in nodes.values():
            for target, weight in (node.xgmi or {}).items():
                peer = addresses.get(target, address)
                if peer != address:
                    weights.setdefault((min(address, peer), max(address, peer)), set()).add(weight)
    return [
        Link(
            source=source,
            target=target,
            type="xgmi",
            weight=min(found) or None,
        )
        for (source, target), found in sorted(weights.items())
    ]


def agents(topology: Topology) -> list[Agent]:
    records = [
        Agent(
            component=address,
            partition=partition,
            type="gpu",
            compute_units=node.compute_units,
            memory_bytes=node.memory_bytes,
            max_clock_mhz=node.get("max_engine_clk_fcompute") or None,
            fw_version=node.get("fw_version"),
            sdma_fw_version=node.get("sdma_fw_version"),
            uuid=f"GPU-{unique:016x}" if (unique := node.properties.get("unique_id")) else None,
            node=node.number,
            gpu_id=node.gpu_id,
            render_minor=node.get("drm_render_minor"),
        )
        for address, nodes in topology.gpus.items()
        for partition, node in nodes.items()
    ]
    # CPU agents are named by position, which an unreadable one before them would shift.
    last_cpu = max((node.number for node in topology.cpus), default=0)
    if all(number > last_cpu for number in topology.unreadable):
        cpus = sorted(topology.cpus, key=lambda node: node.get("cpu_core_id_base") or 0)
        records += [
            Agent(
                component=f"cpu{position}",
                partition=0,
                type="cpu",
                compute_units=node.get("cpu_cores_count"),
                memory_bytes=node.memory_bytes,
                node=node.number,
            )
            for position, node in enumerate(cpus)
        ]
    return records
