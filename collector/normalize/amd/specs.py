"""Calculate the compute specifications that sysinfo.csv has, from KFD's properties."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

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
    """Return a node's instruction set, such as "gfx942"."""
    target = node.get("gfx_target_version")
    return gfx_name(target) if target else None


def can_be_partitioned(arch: str | None) -> bool:
    return (arch or "").startswith(("gfx94", "gfx95"))


def compute_specs(nodes: Sequence[Node], memory_partition: str | None) -> ComputeSpecs:
    """Return the specifications of one agent, or of all the agents that make up a GPU."""
    first = nodes[0]
    engines = total([_shader_engines(node) for node in nodes])
    xcds = total([node.get("num_xcc") or 1 for node in nodes])
    simds, waves = first.get("simd_per_cu"), first.get("max_waves_per_simd")
    memory_clock = quantity(first.banks[0], "mem_clk_max") if first.banks else None
    specs = ComputeSpecs(
        simds_per_cu=simds,
        shader_engines=engines,
        wave_size=first.get("wave_front_size"),
        waves_per_cu=total([simds * waves]) if simds and waves else None,
        workgroup_max_size=WORKGROUP_MAX_SIZE,
        xcds=xcds,
        l1_kib=_cache_size(first, level=1),
        l2_kib=_cache_size(first, level=2),
        engine_clock_mhz=first.get("max_engine_clk_fcompute") or None,
        memory_clock_mhz=memory_clock or None,
    )
    return _with_derived_specs(specs, nodes, memory_partition)


def _with_derived_specs(
    specs: ComputeSpecs, nodes: Sequence[Node], memory_partition: str | None
) -> ComputeSpecs:
    """Add the specifications that KFD does not report. They are known only for the GPUs in `L2_BANKS`."""
    banks = L2_BANKS.get(arch(nodes[0]) or "")
    if not banks:
        return specs
    units, engines = total([node.compute_units for node in nodes]), specs.shader_engines
    sqcs = l2_channels = bandwidth = None
    if units and engines:
        sqcs = math.ceil(units / (2 * engines)) * engines  # Two CUs of one engine share an SQC.
    if specs.xcds:
        l2_channels = banks * specs.xcds
        memory_channels = _memory_channels(nodes, l2_channels, memory_partition)
        if specs.memory_clock_mhz and memory_channels:
            bandwidth = specs.memory_clock_mhz * BYTES_PER_CHANNEL * memory_channels / 1000
    return replace(
        specs,
        l2_channels=l2_channels,
        lds_banks_per_cu=LDS_BANKS_PER_CU,
        sqcs=sqcs,
        pipes=PIPES,
        hbm_bandwidth=bandwidth,
    )


def _shader_engines(node: Node) -> int | None:
    arrays, per_engine = node.get("array_count"), node.get("simd_arrays_per_engine")
    return arrays // per_engine if arrays and per_engine else None


def _cache_size(node: Node, level: int) -> int | None:
    """Return the size of the most common data cache at a level.

    At level 1 that is the vector cache, because each CU has its own.
    """
    sizes = Counter(
        quantity(cache, "size")
        for cache in node.caches or ()
        if cache["level"] == level and cache["type"] & DATA
    )
    return sizes.most_common(1)[0][0] if sizes else None


def _memory_channels(nodes: Sequence[Node], l2_channels: int, memory_partition: str | None) -> int | None:
    """Return how many HBM channels the nodes can use, or None if that depends on an unknown mode."""
    if arch(nodes[0]) == "gfx950":
        if memory_partition is None:  # All eight XCDs together reach every channel in any mode.
            return l2_channels if l2_channels == GFX950_CHANNELS else None
        # Partitions share the channels of their memory, so a GPU's are not the sum of theirs.
        channels_per_agent = GFX950_CHANNELS // 4 if memory_partition == "NPS4" else GFX950_CHANNELS
        return min(channels_per_agent * len(nodes), GFX950_CHANNELS)
    if nodes[0].get("device_id") in MI300A:
        if memory_partition is None:
            return None
        return l2_channels + (MI300A_CPU_CHANNELS if memory_partition == "NPS1" else 0)
    return l2_channels
