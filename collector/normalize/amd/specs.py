"""The figures of sysinfo.csv, from KFD's properties."""

from collections import Counter
from collections.abc import Sequence

from collector.normalize.amd.kfd import Node, quantity, total
from collector.schema import ComputeSpecs

#: The number of L2 banks in one XCD. For any other instruction set, the derived figures are unknown.
L2_BANKS = {"gfx906": 16, "gfx908": 32, "gfx90a": 32, "gfx940": 16, "gfx941": 16, "gfx942": 16}
LDS_BANKS_PER_CU = 32
PIPES = 4
WORKGROUP_MAX_SIZE = 1024
BYTES_PER_CHANNEL = 32

MI300A = 0x74A0
MI300A_CPU_CHANNELS = 32  # Its CPU dies have no L2, but their HBM is the GPU's too in NPS1.

DATA = 1  # This bit of a cache's type marks a data cache.


def gfx_name(target_version: int) -> str:
    """Name an ISA from KFD's packed version: 90010 is "gfx90a"."""
    major, rest = divmod(target_version, 10_000)
    minor, stepping = divmod(rest, 100)
    return f"gfx{major}{minor}{stepping:x}"


def arch(node: Node) -> str | None:
    target = node.get("gfx_target_version")
    return gfx_name(target) if target else None


def can_be_partitioned(arch: str | None) -> bool:
    return (arch or "").startswith(("gfx94", "gfx95"))


def of_nodes(nodes: Sequence[Node], memory_partition: str | None) -> ComputeSpecs:
    """The figures of one agent, or of the agents that make up a GPU."""
    first = nodes[0]
    units = total([node.compute_units for node in nodes])
    engines = total([_engines(node) for node in nodes])
    xcds = total([node.get("num_xcc") or 1 for node in nodes])
    simds, waves = first.get("simd_per_cu"), first.get("max_waves_per_simd")
    banks = L2_BANKS.get(arch(first) or "")
    channels = banks * xcds if banks and xcds else None
    memory_clock = next((quantity(bank, "mem_clk_max") for bank in first.banks or ()), None) or None
    return ComputeSpecs(
        simds_per_cu=simds,
        shader_engines=engines,
        wave_size=first.get("wave_front_size"),
        waves_per_cu=total([simds * waves]) if simds and waves else None,
        workgroup_max_size=WORKGROUP_MAX_SIZE,
        xcds=xcds,
        l1_kib=_cache_size(first, level=1),
        l2_kib=_cache_size(first, level=2),
        l2_channels=channels,
        lds_banks_per_cu=LDS_BANKS_PER_CU if banks else None,
        sqcs=-(-units // (2 * engines)) * engines if banks and units and engines else None,
        pipes=PIPES if banks else None,
        engine_clock_mhz=first.get("max_engine_clk_fcompute") or None,
        memory_clock_mhz=memory_clock,
        hbm_bandwidth=_bandwidth(first, channels, memory_clock, memory_partition),
    )


def _engines(node: Node) -> int | None:
    arrays, per_engine = node.get("array_count"), node.get("simd_arrays_per_engine")
    return arrays // per_engine if arrays and per_engine else None


def _cache_size(node: Node, level: int) -> int | None:
    """The commonest data cache of a level. At level 1 that is the vector cache, which no two CUs share."""
    sizes = Counter(
        quantity(cache, "size")
        for cache in node.caches or ()
        if cache["level"] == level and cache["type"] & DATA
    )
    return sizes.most_common(1)[0][0] if sizes else None


def _bandwidth(
    node: Node, channels: int | None, clock: int | None, memory_partition: str | None
) -> float | None:
    if not channels or not clock:
        return None
    if node.get("device_id") == MI300A:
        if memory_partition is None:
            return None
        channels += MI300A_CPU_CHANNELS if memory_partition == "NPS1" else 0
    return clock * BYTES_PER_CHANNEL * channels / 1000
