"""Parse the host's memory and NUMA nodes. Nodes that are really a GPU's memory are left out."""

import re
from collections.abc import Mapping
from dataclasses import replace

from collector.capture import Evidence
from collector.normalize.amd.kfd import total
from collector.normalize.pci import NVIDIA, Bus, is_gpu
from collector.normalize.values import integer, listing, number_list, search, text
from collector.probe.host import NUMA
from collector.schema import ABSENT, Host, NumaNode
from collector.text import one_line

MAX_NUMA_NODES = 1024  # The kernel's own limit.
#: NVIDIA keeps these ranges of device ids for GH200, GB200 and GB300.
COHERENT_GPUS = re.compile(r"(23[4-7]|29[4-7]|31[c-f]).|31a1")
#: Such GPUs come with Grace, whose cores are Neoverse V2, with NVIDIA's own cores, and with POWER9.
COHERENT_CPUS = re.compile(r"(?m)^(CPU part\s*: 0xd4f|CPU implementer\s*: 0x4e|cpu\s*: (?P<power>POWER9))")
#: Grace's firmware declares eight nodes for each GPU, of which the driver fills one unless MIG is on.
SPARE_NODES = 7


def derive(evidence: Mapping[str, Evidence], bus: Bus) -> list[Host | NumaNode]:
    """Return a Host with the size of its memory, and a record for each of its NUMA nodes."""
    memory = evidence["memory"]
    nodes = [_node(memory, evidence["settings"], name) for name in _online_nodes(memory)]
    memory_bytes = _total_bytes(memory, "/proc/meminfo")
    has_gpu_nodes = _has_gpu_nodes(nodes, evidence["cpu"], bus)
    cpu_nodes = [node for node in nodes if isinstance(node.cpus, str)]
    if has_gpu_nodes is False or (nodes and cpu_nodes == nodes):
        return [Host(memory_bytes=memory_bytes or None, numa_nodes=len(nodes) or None), *nodes]
    if has_gpu_nodes is None or not cpu_nodes or any(node.cpus is None for node in nodes):
        # A failed read hides which nodes are GPUs, so the totals and the distances are unknown.
        return [Host(), *(replace(node, distances=None) for node in cpu_nodes)]
    return _without_gpu_nodes(nodes, cpu_nodes, memory_bytes or 0)


def _without_gpu_nodes(
    nodes: list[NumaNode], cpu_nodes: list[NumaNode], memory_bytes: int
) -> list[Host | NumaNode]:
    """Return the Host and the nodes with CPUs, as if the nodes of the GPUs did not exist."""

    def distances_to_cpu_nodes(distances: str) -> str:
        pairs = zip(nodes, distances.split(), strict=False)
        return " ".join(distance for node, distance in pairs if node in cpu_nodes)

    gpu_bytes = total([node.memory_bytes for node in nodes if node.cpus is ABSENT])
    host_bytes = None if gpu_bytes is None else max(memory_bytes - gpu_bytes, 0)
    return [
        Host(memory_bytes=host_bytes or None, numa_nodes=len(cpu_nodes)),
        *(
            replace(node, distances=node.distances and distances_to_cpu_nodes(node.distances))
            for node in cpu_nodes
        ),
    ]


def _has_gpu_nodes(nodes: list[NumaNode], cpu: Evidence, bus: Bus) -> bool | None:
    """Return whether the nodes without CPUs are GPU memory, and not CXL or HBM. None means unknown."""
    gpu_ids = [
        device.device_id or "" for device in bus.physical() if device.vendor_id == NVIDIA and is_gpu(device)
    ]
    if any(map(COHERENT_GPUS.fullmatch, gpu_ids)):
        return True
    coherent_cpu = COHERENT_CPUS.search(cpu.files.get("/proc/cpuinfo", ""))
    if not coherent_cpu:
        return None if gpu_ids and cpu.failed("/proc/cpuinfo") else False
    spare = sum(node.cpus is ABSENT and node.memory_bytes == 0 for node in nodes)
    if spare >= SPARE_NODES or (coherent_cpu["power"] and gpu_ids):
        return True
    return False if bus.listed and not bus.unread_ids else None


def _node(evidence: Evidence, settings: Evidence, name: str) -> NumaNode:
    """Return the CPUs, memory and distances of one NUMA node."""
    cpus = evidence.files.get(f"{NUMA}/{name}/cpulist")
    return NumaNode(
        node=name,
        # A node without CPUs prints an empty line; a read that gave nothing at all is unknown.
        cpus=(one_line(cpus, 8192) or ABSENT) if cpus else None,
        memory_bytes=_total_bytes(evidence, f"{NUMA}/{name}/meminfo"),
        distances=text(settings, f"{NUMA}/{name}/distance"),
    )


def _online_nodes(evidence: Evidence) -> list[str]:
    """Return the names of the NUMA nodes that are online, such as "node0"."""
    online = number_list(text(evidence, f"{NUMA}/online"), below=MAX_NUMA_NODES)
    names = [f"node{number}" for number in sorted(online or ())]
    return names or listing(evidence, NUMA, r"node\d{1,4}")


def _total_bytes(evidence: Evidence, path: str) -> int | None:
    """Return the MemTotal of a meminfo file, in bytes."""
    kibibytes = integer(search(r"MemTotal:\s*(\d+) kB", evidence.files.get(path)))
    return kibibytes and kibibytes * 1024
