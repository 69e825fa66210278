"""The fields that an AMD GPU shares with its agents: the columns of sysinfo.csv, and counters."""

from typing import Any

from collector.probe.rdc import COUNTERS
from collector.schema.facts import Rank, fact, reading
from collector.schema.records import Record, record
from collector.schema.subjects import KFD_RELEASE, PARTITIONING

_SHAPE = ("gpu.device_id", "gpu.compute_units", *PARTITIONING)
_ARCH = "{node}/properties#gfx_target_version"
_ENGINES = "{node}/properties#array_count|simd_arrays_per_engine"


def _spec(help: str, read_from: str, follows: tuple[str, ...] = (), **traits: Any) -> Any:
    """Declare a field that follows from the GPU's model and partitioning, and from `follows`."""
    return fact(help, read_from, follows=(*_SHAPE, *follows), **traits)


def _counter(name: str, help: str) -> Any:
    """Declare a field for one of RDC's profiling counters."""
    read_from = "; ".join(f"{{rdc}}/RDC_FI_PROF_{rdc_name}" for rdc_name in COUNTERS[name])
    formula = "a 0 is unknown if RDC needs HSA_TOOLS_LIB and lacks it"
    return reading(f"{help}, as RDC samples it", read_from, volatile=True, formula=formula)


@record
class ComputeSpecs(Record):
    """For a GPU, each additive field is the sum over its partitions."""

    simds_per_cu: int | None = _spec("SIMDs in a compute unit", "{node}/properties#simd_per_cu")
    shader_engines: int | None = _spec(
        "Shader engines", _ENGINES, formula="array_count / simd_arrays_per_engine"
    )
    wave_size: int | None = _spec("Threads in a wavefront", "{node}/properties#wave_front_size")
    waves_per_cu: int | None = _spec(
        "Wavefronts that a compute unit holds",
        "{node}/properties#simd_per_cu|max_waves_per_simd",
        formula="simd_per_cu x max_waves_per_simd",
    )
    workgroup_max_size: int | None = _spec(
        "Threads in a workgroup, overall and in each dimension",
        "{node}/properties#simd_count",
        formula="1024 for any GPU agent, as rocprofiler has it; sysfs does not say",
    )
    xcds: int | None = _spec(
        "Compute dies", "{node}/properties#num_xcc", formula="num_xcc; 1 on kernels without it"
    )
    l1_kib: int | None = _spec(
        "Vector L1 cache of a compute unit",
        "{node}/caches/*/properties#level|size|type",
        KFD_RELEASE,
        unit="KiB",
        formula="the size of the commonest level 1 data cache",
    )
    l2_kib: int | None = _spec(
        "L2 cache that an agent reports",
        "{node}/caches/*/properties#level|size|type",
        KFD_RELEASE,
        unit="KiB",
        formula="the size of the level 2 cache",
    )
    l2_channels: int | None = _spec(
        "L2 channels",
        f"{_ARCH}|num_xcc",
        formula="XCDs x L2 banks: 16 on gfx906, gfx942 and gfx950, 32 on gfx908 and gfx90a",
    )
    lds_banks_per_cu: int | None = _spec(
        "LDS banks in a compute unit", _ARCH, formula="32 from gfx906 to gfx950"
    )
    sqcs: int | None = _spec(
        "Sequencer caches",
        f"{_ENGINES}|simd_count|simd_per_cu",
        formula="ceil(compute units / engines / 2) x engines, from gfx906 to gfx950",
    )
    pipes: int | None = _spec("Compute pipes", _ARCH, formula="4 from gfx906 to gfx950")
    engine_clock_mhz: int | None = _spec(
        "Highest engine clock, by KFD",
        "{node}/properties#max_engine_clk_fcompute",
        ("gpu.max_sclk_mhz",),
        unit="MHz",
        rank=Rank.SETTING,
    )
    memory_clock_mhz: int | None = _spec(
        "Highest memory clock, by KFD",
        "{node}/mem_banks/*/properties#mem_clk_max",
        ("gpu.max_mclk_mhz",),
        unit="MHz",
        rank=Rank.SETTING,
    )
    hbm_bandwidth: float | None = _spec(
        "Peak memory bandwidth",
        f"{{node}}/mem_banks/*/properties#mem_clk_max; {_ARCH}|num_xcc|device_id;"
        f" {{pci}}/current_memory_partition",
        ("gpu.max_mclk_mhz", "gpu.memory_clock_mhz"),
        unit="GB/s",
        formula="mem_clk_max / 1000 x 32 x channels, which are the L2 channels, plus 32 on an MI300A in NPS1;"
        " on gfx950 they are 128, or 32 for a partition in NPS4",
    )

    cu_utilization: float | None = _counter("cu_utilization", "Use of the compute units")
    cu_occupancy: float | None = _counter("cu_occupancy", "Occupancy of the compute units")
    flops_16: float | None = _counter("flops_16", "16-bit floating-point work")
    flops_32: float | None = _counter("flops_32", "32-bit floating-point work")
    flops_64: float | None = _counter("flops_64", "64-bit floating-point work")
    active_cycles: float | None = _counter("active_cycles", "Busy cycles")
    active_waves: float | None = _counter("active_waves", "Active wavefronts")
    elapsed_cycles: float | None = _counter("elapsed_cycles", "Elapsed cycles")
    rdc_index: int | None = reading("Its number in RDC", "rdc_device_get_all", volatile=True, detail=True)
