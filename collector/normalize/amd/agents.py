"""Make a record for each KFD agent: a CPU socket, a GPU, or a partition of a GPU."""

import re
from collections.abc import Sequence
from dataclasses import replace

from collector.capture import Evidence
from collector.normalize import cpu
from collector.normalize.amd import specs
from collector.normalize.amd.kfd import Node, Place, Topology
from collector.normalize.amd.kfd_detail import copied_fields
from collector.normalize.values import integer, merge, search, text
from collector.probe.kfd import NODES
from collector.schema import Agent, Gpu

GRID_MAX_SIZE = 2**32 - 1

#: The instruction sets of each family in amdgpu_drm.h. gfx1036 is left out, since it can be 149 or 151.
FAMILIES = {
    141: r"gfx9(0[0468a]|[45].)",
    142: r"gfx90[29c]",
    143: r"gfx10(1[0-3]|3[0124])",
    144: r"gfx1033",
    145: r"gfx110[0-2]",
    146: r"gfx1035",
    148: r"gfx1103",
    150: r"gfx115.",
    152: r"gfx120.",
}


def derive(topology: Topology, gpus: Sequence[Gpu], cpuinfo: Evidence) -> list[Agent]:
    """Return a record for each agent (a CPU socket, a GPU or a partition) that AMD's KFD driver lists."""
    modes = {gpu.pci_address: gpu.memory_partition for gpu in gpus}
    cpu_numbers = [node.number for node in topology.cpus]
    gpu_numbers = sorted(topology.addresses)
    threads = cpu.by_apic_id(cpuinfo) if cpu_numbers else {}
    records = []
    for place, node in topology.agents.items():
        agent = _common_fields(topology, place, node)
        if place.component in topology.gpus:
            agent = _gpu_agent(topology, agent, node, modes.get(place.component))
            records.append(replace(agent, logical_type_id=gpu_numbers.index(node.number)))
        else:
            name, family = threads.get(agent.cpu_core_id_base or 0, (None, None))
            agent = replace(agent, type="cpu", name=name, family=family, compute_units=agent.cpu_cores)
            records.append(replace(agent, logical_type_id=cpu_numbers.index(node.number)))
    return records


def _common_fields(topology: Topology, place: Place, node: Node) -> Agent:
    """Build the record of a KFD node, with only the fields that CPUs and GPUs have in common.

    `place` has the GPU's PCI address or the CPU's name, and the partition's number.
    """
    hive, unique = node.properties.get("hive_id"), node.properties.get("unique_id")
    return Agent(
        component=place.component,
        partition=place.partition,
        memory_bytes=node.memory_bytes,
        hive_id=None if hive is None else f"{hive:016x}",
        uuid=f"GPU-{unique:016x}" if unique else None,
        kfd_name=node.name,
        gpu_id=node.gpu_id,
        node=node.number,
        logical_id=topology.logical_ids[node.number],
        **copied_fields(Agent, node.properties),
    )


def _gpu_agent(topology: Topology, agent: Agent, node: Node, memory_partition: str | None) -> Agent:
    """Return `agent` with the fields added that only GPU agents have."""
    agent_specs = specs.compute_specs([node], memory_partition)
    arch, units = specs.arch(node), node.compute_units
    return replace(
        merge(agent, agent_specs),
        type="gpu",
        name=arch,
        family=next(
            (family for family, pattern in FAMILIES.items() if re.fullmatch(pattern, arch or "")), None
        ),
        compute_units=units,
        cus_per_engine=units // agent_specs.shader_engines if units and agent_specs.shader_engines else None,
        grid_max_size=GRID_MAX_SIZE,
        nearest_cpu=_nearest_cpu(topology, node),
    )


def _nearest_cpu(topology: Topology, node: Node) -> str | None:
    """Return the CPU agent, such as "cpu0", to which a GPU node has the link with the lowest weight."""
    cpus = {cpu.number: topology.components.get(cpu.number) for cpu in topology.cpus}
    if node.io_links is None or any(link["node_to"] in topology.unreadable for link in node.io_links):
        return None
    # An indirect link leads through a direct one, so it is never the shortest.
    distances = [
        (link.get("weight", 0), name) for link in node.io_links if (name := cpus.get(link["node_to"]))
    ]
    return min(distances)[1] if distances else None


def readings(evidence: Evidence, agent: Agent) -> Agent:
    """Return an agent's values that change by themselves: the CPU's clock limit and the HSA handle."""
    properties = evidence.files.get(f"{NODES}/{agent.node}/properties")
    return Agent(
        component=agent.component,
        partition=agent.partition,
        cpu_clock_limit_mhz=integer(search(r"^max_engine_clk_ccompute (\d+)", properties)),
        hsa_handle=text(evidence, f"hsa_iterate_agents/{agent.hsa_index}"),
    )
