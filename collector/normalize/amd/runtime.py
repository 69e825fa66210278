"""Add HSA's and an SMI library's values to KFD's agents. Where they disagree with KFD, both are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from collector.capture import NOT_COLLECTED, Evidence
from collector.normalize.amd import smi
from collector.normalize.amd.kfd import Place, slot_name
from collector.normalize.values import clean, integer, text
from collector.probe.hsa import AGENTS, DEVICE_TYPE_GPU, GET_INFO, POOL_INFO, POOLS, SEGMENT_GLOBAL
from collector.probe.nvidia import GPUS
from collector.schema import Agent, Host, Pool, Record

MAX_DEVICES = 1024
MAX_POOLS = 64

SEGMENTS = dict(enumerate(["global", "readonly", "private", "group"]))
#: These are the bits of a global pool's flags.
KERNARG = 1
GRAINS = {2: "fine-grained", 4: "coarse-grained", 8: "extended fine-grained"}


def host(sections: Mapping[str, Evidence]) -> Host:
    """Return the status of each vendor library and of sudo, and the number of GPUs that HSA lists."""

    def status(name: str) -> str | None:
        if not (section := sections.get(name)):
            return None
        return clean(f"{section.status}: {section.reason}" if section.reason else section.status)

    types = _device_types(sections["hsa"]) if "hsa" in sections else []
    return Host(
        hsa_gpus=types.count(DEVICE_TYPE_GPU) if types and None not in types else None,
        hsa_status=status("hsa"),
        nvml_status=status("nvml") if sections.get("nvidia", NOT_COLLECTED).dirs.get(GPUS) else None,
        sudo_status=status("sudo"),
        amd_smi_status=status("amd_smi"),
        rocm_smi_status=status("rocm_smi"),
        rdc_status=status("rdc"),
    )


def add_to(agents: Sequence[Agent], hsa: Evidence, pci_ids: Sequence[str | None]) -> list[Agent]:
    """Return the agents with their values from HSA, and their index and PCI id in the SMI library."""
    matches = _matches(agents, hsa)
    hsa_indexes = {agent.ref: index for index, agent in enumerate(matches) if agent}
    # An agent counts as missing from HSA only if all of HSA's agents were matched.
    all_placed = bool(matches) and None not in matches
    smi_indexes = {place: index for index, place in enumerate(smi.places(pci_ids, agents)) if place}
    completed = []
    for agent in agents:
        if agent.ref in hsa_indexes:
            agent = _with_hsa(agent, hsa, hsa_indexes[agent.ref])
        elif all_placed:
            agent = replace(agent, in_hsa=False)
        index = smi_indexes.get(Place(agent.component, agent.partition))
        if index is not None:
            agent = replace(agent, smi_index=index, smi_pci_id=pci_ids[index])
        completed.append(agent)
    return completed


def pools(agents: Sequence[Agent], hsa: Evidence) -> list[Record]:
    """Return each agent's memory pools, and a Host with their count (None if any could be missing)."""
    matches = _matches(agents, hsa)
    records, complete = [], bool(matches)
    for index, agent in enumerate(matches):
        count = integer(text(hsa, f"{POOLS}/{index}"))
        if agent and count is not None and count <= MAX_POOLS:
            records += [_pool(agent, hsa, index, number) for number in range(count)]
        else:
            complete = False
    return [*records, Host(hsa_pools=len(records) if complete else None)]


def _pool(agent: Agent, hsa: Evidence, index: int, number: int) -> Pool:
    """Return pool `number` of the agent that has this `index` in HSA."""
    segment, flags, size = (
        integer(text(hsa, f"{POOL_INFO}/{index}/{number}/HSA_AMD_MEMORY_POOL_INFO_{name}"))
        for name in ("SEGMENT", "GLOBAL_FLAGS", "SIZE")
    )
    pool = Pool(component=agent.component, pool=f"{agent.partition}/{number}", size_bytes=size)
    if segment is None or segment not in SEGMENTS or (segment == SEGMENT_GLOBAL and flags is None):
        return pool
    flags = flags or 0
    words = [SEGMENTS[segment], *(grain for bit, grain in GRAINS.items() if flags & bit)]
    return replace(pool, kind=" ".join(words), kernarg=bool(flags & KERNARG))


def hsa_gpus(hsa: Evidence, agents: Sequence[Agent]) -> list[Agent | None]:
    """Return HSA's GPU agents in its order, up to the first agent whose type is unknown."""
    gpu_agents = []
    for device_type, agent in zip(_device_types(hsa), _matches(agents, hsa), strict=True):
        if device_type is None:
            break
        if device_type == DEVICE_TYPE_GPU:
            gpu_agents.append(agent)
    return gpu_agents


def _device_types(hsa: Evidence) -> list[int | None]:
    """Return the device type of each HSA agent, in HSA's order."""
    count = min(integer(text(hsa, AGENTS)) or 0, MAX_DEVICES)
    return [_number(hsa, index, "HSA_AGENT_INFO_DEVICE") for index in range(count)]


def _number(hsa: Evidence, index: int, attribute: str) -> int | None:
    return integer(text(hsa, f"{GET_INFO}/{index}/{attribute}"))


def _matches(agents: Sequence[Agent], hsa: Evidence) -> list[Agent | None]:
    """Return the KFD agent for each HSA agent, in HSA's order, or None where there is no match."""
    return [
        None if kind is None else _match(agents, hsa, index) for index, kind in enumerate(_device_types(hsa))
    ]


def _match(agents: Sequence[Agent], hsa: Evidence, index: int) -> Agent | None:
    """Find the KFD agent for an HSA agent, by PCI address and driver node id, and never by order."""
    node_id = _number(hsa, index, "HSA_AMD_AGENT_INFO_DRIVER_NODE_ID")
    if _number(hsa, index, "HSA_AGENT_INFO_DEVICE") != DEVICE_TYPE_GPU:
        return next((agent for agent in agents if agent.type == "cpu" and agent.logical_id == node_id), None)
    location = _number(hsa, index, "HSA_AMD_AGENT_INFO_BDFID")
    domain = _number(hsa, index, "HSA_AMD_AGENT_INFO_DOMAIN")
    if location is None or domain is None:
        return None
    in_slot = [agent for agent in agents if agent.component.startswith(slot_name(domain, location))]
    at_location = [agent for agent in in_slot if agent.location_id == location]
    by_node = [agent for agent in in_slot if agent.logical_id == node_id]
    return next((candidates[0] for candidates in (by_node, at_location) if len(candidates) == 1), None)


def _with_hsa(agent: Agent, hsa: Evidence, index: int) -> Agent:
    """Return the agent with the attributes of the HSA agent at `index`."""

    def string(attribute: str) -> str | None:
        return text(hsa, f"{GET_INFO}/{index}/{attribute}")

    major, minor = string("HSA_AGENT_INFO_VERSION_MAJOR"), string("HSA_AGENT_INFO_VERSION_MINOR")
    return replace(
        agent,
        in_hsa=True,
        hsa_index=index,
        hsa_name=string("HSA_AGENT_INFO_NAME"),
        hsa_version=major and minor and f"{major}.{minor}",
        hsa_wave_size=_number(hsa, index, "HSA_AGENT_INFO_WAVEFRONT_SIZE"),
        hsa_workgroup_max_size=_number(hsa, index, "HSA_AGENT_INFO_WORKGROUP_MAX_SIZE"),
        hsa_workgroup_max_dim=string("HSA_AGENT_INFO_WORKGROUP_MAX_DIM"),
        hsa_grid_max_size=_number(hsa, index, "HSA_AGENT_INFO_GRID_MAX_SIZE"),
        hsa_grid_max_dim=string("HSA_AGENT_INFO_GRID_MAX_DIM"),
        hsa_compute_units=_number(hsa, index, "HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT"),
        hsa_simds_per_cu=_number(hsa, index, "HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU"),
        hsa_waves_per_cu=_number(hsa, index, "HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU"),
        hsa_queue_max_size=_number(hsa, index, "HSA_AGENT_INFO_QUEUE_MAX_SIZE"),
        hsa_shared_memory_bytes=integer(text(hsa, f"{POOL_INFO}/{index}/HSA_AMD_SEGMENT_GROUP")),
        hsa_numa_node=_number(hsa, index, "HSA_AGENT_INFO_NODE"),
    )
