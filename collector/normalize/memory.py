"""Memory and NUMA nodes, without those that a GPU's memory is onlined as."""

import re
from collections.abc import Mapping
from dataclasses import replace

from collector.capture import Evidence
from collector.normalize.pci import Bus, is_gpu
from collector.normalize.values import integer, listing, number_list, search, text
from collector.probe.host import NUMA
from collector.schema import ABSENT, Host, NumaNode
from collector.text import one_line

MAX_NUMA_NODES = 1024  # The kernel's own limit.
#: These are NVIDIA's device ids for GH200, GB200 and GB300.
COHERENT_GPUS = {"2342", "2345", "2348", "2941", "31c2"}
#: Grace's firmware declares eight nodes for each GPU, of which the driver fills one unless MIG is on.
SPARE_NODES = 7


def derive(evidence: Mapping[str, Evidence], bus: Bus) -> list[Host | NumaNode]:
    memory = evidence["memory"]
    online = _online(memory)
    nodes = [_node(memory, name) for name in online]
    total = _total(memory, "/proc/meminfo")
    has_gpu_nodes = _has_gpu_nodes(nodes, evidence["cpu"], bus)
    kept = nodes if has_gpu_nodes is False else [node for node in nodes if isinstance(node.cpus, str)]
    others = [node for node in nodes if node not in kept] if len(kept) < len(nodes) else []
    unsure = any(node.cpus is None or has_gpu_nodes is None for node in others)
    if unsure or any(node.memory_bytes is None for node in others) or (has_gpu_nodes and not nodes):
        total = None
    elif total:
        total = max(total - sum(node.memory_bytes or 0 for node in others), 0)

    def with_distances(node: NumaNode) -> NumaNode:
        distances = text(evidence["settings"], f"{NUMA}/{node.node}/distance")
        if distances and others:
            left_out = {each.node for each in others}
            columns = zip(online, distances.split(), strict=False)
            distances = None if unsure else " ".join(far for name, far in columns if name not in left_out)
        return replace(node, distances=distances)

    host = Host(memory_bytes=total or None, numa_nodes=None if unsure else len(kept) or None)
    return [host, *map(with_distances, kept)]


def _has_gpu_nodes(nodes: list[NumaNode], cpu: Evidence, bus: Bus) -> bool | None:
    """Whether the nodes without CPUs are GPUs' memory, and not CXL or HBM. None if a failed read hides it."""
    gpus = {device.device_id for device in bus.physical() if device.vendor_id == "10de" and is_gpu(device)}
    cpuinfo = cpu.files.get("/proc/cpuinfo", "")
    is_power, is_arm = bool(re.search(r"(?m)^cpu\s*: POWER9", cpuinfo)), "CPU part" in cpuinfo
    spare = sum(node.cpus is ABSENT and node.memory_bytes == 0 for node in nodes)
    if gpus & COHERENT_GPUS or (is_power and gpus) or (is_arm and spare >= SPARE_NODES):
        return True
    may_be_hidden = not bus.listed or bus.unread_ids
    if (is_power or is_arm) and may_be_hidden:
        return None
    return None if gpus and cpu.failed("/proc/cpuinfo") else False


def _node(evidence: Evidence, name: str) -> NumaNode:
    cpus = evidence.files.get(f"{NUMA}/{name}/cpulist")
    return NumaNode(
        node=name,
        # A node without CPUs prints an empty line; a read that gave nothing at all is unknown.
        cpus=(one_line(cpus, 8192) or ABSENT) if cpus else None,
        memory_bytes=_total(evidence, f"{NUMA}/{name}/meminfo"),
    )


def _online(evidence: Evidence) -> list[str]:
    online = number_list(text(evidence, f"{NUMA}/online"), below=MAX_NUMA_NODES)
    names = [f"node{number}" for number in sorted(online or ())]
    return names or listing(evidence, NUMA, r"node\d{1,4}")


def _total(evidence: Evidence, path: str) -> int | None:
    kibibytes = integer(search(r"MemTotal:\s*(\d+) kB", evidence.files.get(path)))
    return kibibytes and kibibytes * 1024
