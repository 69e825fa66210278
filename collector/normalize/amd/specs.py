"""The figures of sysinfo.csv, from KFD's properties."""

from collections import Counter
from collections.abc import Sequence

from collector.normalize.amd.kfd import Node, quantity, total
from collector.schema import ComputeSpecs

#: The number of L2 banks in one XCD. For any other instruction set, the derived figures are unknown.
L2_BANKS = {"gfx908": 32, "gfx90a": 32} | dict.fromkeys(
    ["gfx906", "gfx940", "gfx941", "gfx942", "gfx950"], 16
)
LDS_BANKS_PER_CU = 32
PIPES = 4
WORKGROUP_MAX_SIZE = 1024
BYTES_PER_CHANNEL = 32

MI300A = (0x74A0, 0x74B4)
MI300A_CPU_CHANNELS = 32  # Its CPU dies have no L2, but their HBM is the GPU's too in NPS1.
GFX950_CHANNELS = 128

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
    memory_channels = _memory_channels(nodes, channels, memory_partition) if channels else None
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
        hbm_bandwidth=memory_clock
        and memory_channels
        and memory_clock * BYTES_PER_CHANNEL * memory_channels / 1000,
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


def _memory_channels(nodes: Sequence[Node], l2_channels: int, memory_partition: str | None) -> int | None:
    if arch(nodes[0]) == "gfx950":
        if memory_partition is None:  # All eight XCDs together reach every channel in any mode.
            return l2_channels if l2_channels == GFX950_CHANNELS else None
        # Partitions share the channels of their memory, so a GPU's are not the sum of theirs.
        of_agent = GFX950_CHANNELS // 4 if memory_partition == "NPS4" else GFX950_CHANNELS
        return min(of_agent * len(nodes), GFX950_CHANNELS)
    if nodes[0].get("device_id") in MI300A:
        if memory_partition is None:
            return None
        return l2_channels + (MI300A_CPU_CHANNELS if memory_partition == "NPS1" else 0)
    return l2_channels
