"""How a host's GPUs reach each other, their CPUs and the network."""

from dataclasses import dataclass
from itertools import combinations

from collector.errors import InputError
from collector.schema import Agent, Gpu, KfdLink, Link, Nic, NumaNode, Port, Ref, plain
from db.changes.history import KnownFacts
from reports.selection.state import HostState
from reports.topology.nearest_nics import nearest

KFD_TYPES = {1: "hypertransport", 2: "pcie", 5: "qpi", 11: "xgmi"}


@dataclass(frozen=True)
class TopologyGpu:
    """A physical GPU, however it is partitioned."""

    name: str
    pci_address: str
    model: str | None
    partitions: int | None
    #: The id of the GPU's hive. If the hive's links have split, /1, /2 ... names the piece.
    hive_id: str | None
    numa_node: int | None
    cpus: str | None
    #: The names of the nearest NICs, and what connects them to the GPU, such as a PCIe switch.
    nics: list[str]
    nics_through: str | None


@dataclass(frozen=True)
class Adapter:
    name: str
    pci_address: str | None
    numa_node: int | None
    #: Each port is described as in "InfiniBand up 400 Gb/s on leaf01 port 17".
    ports: list[str]


@dataclass(frozen=True)
class Path:
    source: str
    target: str
    type: str
    weight: int | None
    #: Whether the path is one hop, and does not lead through a CPU or another GPU.
    direct: bool
    #: For NVLink, how many links the two GPUs can use.
    count: int | None = None


@dataclass(frozen=True)
class Topology:
    gpus: list[TopologyGpu]
    paths: list[Path]
    nics: list[Adapter]

    def hives(self) -> dict[str, list[TopologyGpu]]:
        """Return the GPUs of each hive, by its id. A hive is a group of AMD GPUs that XGMI links connect."""
        hives: dict[str, list[TopologyGpu]] = {}
        for gpu in self.gpus:
            if gpu.hive_id:
                hives.setdefault(gpu.hive_id, []).append(gpu)
        return hives


def agents_in_kfd_order(known: KnownFacts) -> list[Agent]:
    """Return a host's ROCm agents (CPUs, AMD GPUs and GPU partitions) in the order that ROCm gives them.

    A GPU that is not bound to the amdgpu driver is left out. An agent that could not be read keeps its last
    known position.
    """
    unbound = {
        gpu.pci_address
        for gpu in known.records(Gpu)
        if gpu.driver_state not in (None, "bound") or (isinstance(gpu.driver, str) and gpu.driver != "amdgpu")
    }
    agents = [agent for agent in known.records(Agent) if agent.component not in unbound]
    return sorted(agents, key=lambda agent: agent.node or 0)


def require_agents(host: HostState) -> list[Agent]:
    """Return a host's ROCm agents (CPUs and AMD GPUs) in ROCm's order. Raise an error if it has none."""
    agents = agents_in_kfd_order(host.known)
    if not agents:
        raise InputError(
            f"{host.name} has no KFD topology (ROCm's list of devices);"
            " that needs an AMD GPU with amdgpu loaded"
        )
    return agents


def of_host(known: KnownFacts) -> Topology:
    """Return a host's GPUs, the paths between them, and its adapters."""
    gpus = known.records(Gpu)
    paths = (_path(known, a.pci_address, b.pci_address) for a, b in combinations(gpus, 2))
    return Topology(
        [_gpu(known, number, gpu) for number, gpu in enumerate(gpus)],
        list(filter(None, paths)),
        [_adapter(known, nic) for nic in known.records(Nic)],
    )


def _port(port: Port) -> str:
    rate = f"{port.rate:g} Gb/s" if port.rate and port.state != "down" else None
    return " ".join(filter(None, (port.link_layer, port.state, rate, port.place())))


def _adapter(known: KnownFacts, nic: Nic) -> Adapter:
    ports = [_port(port) for port in known.records(Port) if port.component == nic.component]
    numa_node = nic.numa_node if isinstance(nic.numa_node, int) else None
    return Adapter(nic.name or nic.component, nic.pci_address, numa_node, ports)


def _gpu(known: KnownFacts, number: int, gpu: Gpu) -> TopologyGpu:
    """Describe one GPU with its NUMA node, its CPUs and its nearest NICs."""
    numa_node = gpu.numa_node if isinstance(gpu.numa_node, int) else _numa_node_by_kfd(known, gpu)
    nodes = known.records(NumaNode)
    # On a host with one NUMA node, the kernel gives devices no node.
    node = nodes[0] if len(nodes) == 1 else known.facts.get(Ref("numa", f"node{numa_node}"))
    cpus = plain(node.cpus) if isinstance(node, NumaNode) else None
    nics, through = nearest(gpu, known.records(Nic))
    return TopologyGpu(
        name=f"GPU{number}",
        pci_address=gpu.pci_address,
        model=gpu.model,
        partitions=gpu.partitions,
        hive_id=_hive(known, gpu),
        numa_node=numa_node,
        cpus=str(cpus) if cpus else None,
        nics=[nic.name or nic.component for nic in nics],
        nics_through=through,
    )


def _hive(known: KnownFacts, gpu: Gpu) -> str | None:
    """Return the id of a GPU's hive (its group of AMD GPUs that XGMI links connect), or None.

    If lost links have split the hive into several groups, add the number of this GPU's group, as in "/2".
    """
    if not isinstance(gpu.hive_id, str):
        return None
    pieces = list(dict.fromkeys(other.hive for other in known.records(Gpu) if other.hive_id == gpu.hive_id))
    return gpu.hive_id + (f"/{pieces.index(gpu.hive) + 1}" if len(pieces) > 1 else "")


def _numa_node_by_kfd(known: KnownFacts, gpu: Gpu) -> int | None:
    """Return a GPU's NUMA node, from the CPU agent that KFD says is nearest to it.

    KFD has one CPU agent for each NUMA node with CPUs, in the order of the nodes.
    """
    nearest = [agent.nearest_cpu for agent in known.records(Agent) if agent.component == gpu.pci_address]
    if not nearest or nearest[0] is None:
        return None
    position = int(nearest[0].removeprefix("cpu"))
    numbers = [
        int(node.node.removeprefix("node")) for node in known.records(NumaNode) if isinstance(node.cpus, str)
    ]
    return numbers[position] if position < len(numbers) else position


def _path(known: KnownFacts, a: str, b: str) -> Path | None:
    """Return the path between the GPUs at two addresses, or None if none is known."""
    link = known.facts.get(Ref("link", min(a, b), max(a, b)))
    if isinstance(link, Link):
        return Path(a, b, link.type or "xgmi", link.weight, direct=True, count=link.count)
    other = known.facts.get(Ref("kfd_link", a, b)) or known.facts.get(Ref("kfd_link", b, a))
    if isinstance(other, KfdLink):
        return Path(a, b, KFD_TYPES.get(other.type or 0, "other"), other.weight, bool(other.direct))
    return None
