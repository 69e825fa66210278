"""Memory and NUMA nodes, without those that a GPU's memory is onlined as."""

import re
from collections.abc import Mapping
from dataclasses import replace

from collector.capture import Evidence
from collector.normalize.amd.kfd import total
from collector.normalize.pci import Bus, is_gpu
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
    memory = evidence["memory"]
    nodes = [_node(memory, evidence["settings"], name) for name in _online(memory)]
    host = Host(memory_bytes=_total(memory, "/proc/meminfo") or None, numa_nodes=len(nodes) or None)
    has_gpu_nodes = _has_gpu_nodes(nodes, evidence["cpu"], bus)
    own = [node for node in nodes if isinstance(node.cpus, str)]
    if has_gpu_nodes is False or (nodes and own == nodes):
        return [host, *nodes]
    if has_gpu_nodes is None or not own or any(node.cpus is None for node in nodes):
        return [Host(), *(replace(node, distances=None) for node in own)]

    def among_own(distances: str) -> str:
        return " ".join(far for node, far in zip(nodes, distances.split(), strict=False) if node in own)

    of_gpus = total([node.memory_bytes for node in nodes if node.cpus is ABSENT])
    left = None if of_gpus is None else max((host.memory_bytes or 0) - of_gpus, 0)
    return [
        Host(memory_bytes=left or None, numa_nodes=len(own)),
        *(replace(node, distances=node.distances and among_own(node.distances)) for node in own),
    ]


def _has_gpu_nodes(nodes: list[NumaNode], cpu: Evidence, bus: Bus) -> bool | None:
    """Whether the nodes without CPUs are GPUs' memory, and not CXL or HBM. None if a failed read hides it."""
    gpus = [each.device_id or "" for each in bus.physical() if each.vendor_id == "10de" and is_gpu(each)]
    if any(map(COHERENT_GPUS.fullmatch, gpus)):
        return True
    found = COHERENT_CPUS.search(cpu.files.get("/proc/cpuinfo", ""))
    if not found:
        return None if gpus and cpu.failed("/proc/cpuinfo") else False
    spare = sum(node.cpus is ABSENT and node.memory_bytes == 0 for node in nodes)
    if spare >= SPARE_NODES or (found["power"] and gpus):
        return True
    return False if bus.listed and not bus.unread_ids else None


def _node(evidence: Evidence, settings: Evidence, name: str) -> NumaNode:
    cpus = evidence.files.get(f"{NUMA}/{name}/cpulist")
    return NumaNode(
        node=name,
        # A node without CPUs prints an empty line; a read that gave nothing at all is unknown.
        cpus=(one_line(cpus, 8192) or ABSENT) if cpus else None,
        memory_bytes=_total(evidence, f"{NUMA}/{name}/meminfo"),
        distances=text(settings, f"{NUMA}/{name}/distance"),
    )


def _online(evidence: Evidence) -> list[str]:
    online = number_list(text(evidence, f"{NUMA}/online"), below=MAX_NUMA_NODES)
    names = [f"node{number}" for number in sorted(online or ())]
    return names or listing(evidence, NUMA, r"node\d{1,4}")


def _total(evidence: Evidence, path: str) -> int | None:
    kibibytes = integer(search(r"MemTotal:\s*(\d+) kB", evidence.files.get(path)))
    return kibibytes and kibibytes * 1024
