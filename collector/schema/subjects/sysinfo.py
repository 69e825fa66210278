"""What a profiler's sysinfo.csv said. Its GPU columns are those of the first GPU agent alone."""

from typing import Any, ClassVar

from collector.schema.facts import Kind, Rank, fact
from collector.schema.records import Record, record
from collector.schema.subjects import MEMORY_JITTER_KIB

FILE = "sysinfo.csv"


def _column(help: str, *names: str, **traits: Any) -> Any:
    """Declare a column. `names` are its current name, and then its former ones."""
    return fact(help, "; ".join(f"{FILE}/{name}" for name in names), **traits)


def _partition_column(help: str, *names: str, **traits: Any) -> Any:
    """Declare a column whose value depends on the GPU's partition modes."""
    return _column(help, *names, follows=("sysinfo.compute_partition", "sysinfo.memory_partition"), **traits)


def _host_column(help: str, *names: str, same_as: str, **traits: Any) -> Any:
    """Declare a column that repeats the host's field `same_as`."""
    return _column(help, *names, follows=(f"host.{same_as}",), **traits)


@record
class Sysinfo(Record):
    """Its fields are the file's machine columns, in the file's order."""

    subject: ClassVar = "sysinfo"
    table: ClassVar = "profiles"
    among_peers: ClassVar = False

    timestamp: str | None = _column("When it was taken, as written", "timestamp", "date", kind=Kind.READING)
    hostname: str | None = _host_column(
        "Hostname", "hostname", "host_name", same_as="hostname", kind=Kind.IDENTITY
    )
    cpu_model: str | None = _host_column("CPU model", "cpu_model", "host_cpu", same_as="cpu_model")
    sbios: str | None = _column("BIOS vendor and version, run together", "sbios", rank=Rank.FIRMWARE)
    linux_distro: str | None = _host_column("Distribution", "linux_distro", "host_distro", same_as="distro")
    linux_kernel_version: str | None = _host_column(
        "Kernel", "linux_kernel_version", "host_kernel", same_as="kernel"
    )
    amd_gpu_kernel_version: str | None = _column(
        "Driver version", "amd_gpu_kernel_version", rank=Rank.FIRMWARE
    )
    cpu_memory: int | None = _host_column(
        "Host memory", "cpu_memory", same_as="memory_bytes", unit="kB", tolerance=MEMORY_JITTER_KIB
    )
    gpu_memory: int | None = _partition_column(
        "Video memory", "gpu_memory", unit="kB", tolerance=MEMORY_JITTER_KIB
    )
    rocm_version: str | None = _host_column(
        "ROCm version", "rocm_version", "host_rocmver", same_as="rocm_version"
    )
    vbios: str | None = _column("Video BIOS", "vbios", rank=Rank.FIRMWARE)
    compute_partition: str | None = _column("Compute partition mode", "compute_partition", rank=Rank.SETTING)
    memory_partition: str | None = _column("Memory partition mode", "memory_partition", rank=Rank.SETTING)
    gpu_model: str | None = _column("The profiler's name for the GPU", "gpu_model", "name")
    gpu_arch: str | None = _column("Instruction set", "gpu_arch", "gpu_soc")
    gpu_l1: int | None = _column("Vector L1 cache", "gpu_l1", "L1", unit="KiB")
    gpu_l2: int | None = _partition_column("L2 cache", "gpu_l2", "L2", unit="KiB")
    cu_per_gpu: int | None = _partition_column("Compute units", "cu_per_gpu", "numCU")
    simd_per_cu: int | None = _column("SIMDs in a compute unit", "simd_per_cu", "numSIMD")
    se_per_gpu: int | None = _partition_column("Shader engines", "se_per_gpu", "numSE")
    wave_size: int | None = _column("Threads in a wavefront", "wave_size", "waveSize")
    workgroup_max_size: int | None = _column(
        "Threads in a workgroup", "workgroup_max_size", "maxWorkgroupSize"
    )
    max_waves_per_cu: int | None = _column(
        "Wavefronts of a compute unit", "max_waves_per_cu", "maxWavesPerCU"
    )
    max_sclk: int | None = _column("Highest engine clock", "max_sclk", "sclk", unit="MHz", rank=Rank.SETTING)
    max_mclk: int | None = _column("Highest memory clock", "max_mclk", "mclk", unit="MHz", rank=Rank.SETTING)
    cur_sclk: int | None = _column("Current engine clock", "cur_sclk", unit="MHz", kind=Kind.READING)
    cur_mclk: int | None = _column("Current memory clock", "cur_mclk", unit="MHz", kind=Kind.READING)
    total_l2_chan: int | None = _partition_column(
        "L2 channels",
        "total_l2_chan",
        "totalL2Banks",
        "L2Banks",
        formula="where a file has only L2Banks, that x XCDs",
    )
    lds_banks_per_cu: int | None = _column("LDS banks in a compute unit", "lds_banks_per_cu", "LDSBanks")
    sqc_per_gpu: int | None = _partition_column("Sequencer caches", "sqc_per_gpu", "numSQC")
    pipes_per_gpu: int | None = _column("Compute pipes", "pipes_per_gpu", "numPipes")
    hbm_bw: float | None = _partition_column("Peak memory bandwidth", "hbm_bw", "hbmBW", unit="GB/s")
    num_xcd: int | None = _partition_column("Compute dies", "num_xcd")

    @classmethod
    def column_names(cls, attribute: str) -> list[str]:
        """Return the names that an attribute's column can have in the file, the current one first."""
        return [path.removeprefix(f"{FILE}/") for path in cls.declared()[attribute].read_from.split("; ")]
