"""What only NVIDIA's GPUs have."""

from typing import Any

from collector.schema.facts import MORE, Absent, Kind, Rank, fact, software
from collector.schema.records import Record, mixin
from collector.schema.subjects import GPUS_CAME_OR_WENT


def _nvml(help: str, call: str, **traits: Any) -> Any:
    return fact(help, f"{{nvml}}/nvmlDeviceGet{call}", **traits)


def _setting(help: str, call: str, **traits: Any) -> Any:
    return _nvml(help, call, rank=Rank.SETTING, **traits)


@mixin
class NvidiaFacts(Record):
    nvml_state: str | None = fact(
        "ok, or lost, needs reset, lacks power or no interrupts",
        "{nvml}/*",
        formula="NVML's errors 15, 16, 8 and 11",
        rank=Rank.DEVICE,
        follows=("gpu.responding",),
    )
    driver_flavor: str | None = software("open or proprietary", "/proc/driver/nvidia/version#NVRM version")
    compute_capability: str | None = _nvml(
        "CUDA compute capability", "CudaComputeCapability", follows=("gpu.device_id",)
    )
    cuda_cores: int | None = _nvml("CUDA cores", "NumGpuCores", follows=("gpu.device_id", "gpu.mig_mode"))
    application_sclk_mhz: int | Absent | None = _setting(
        "Shader clock that jobs get", "ApplicationsClock/0", unit="MHz", follows=("gpu.device_id",)
    )
    application_mclk_mhz: int | Absent | None = _setting(
        "Memory clock that jobs get", "ApplicationsClock/2", unit="MHz", follows=("gpu.device_id",)
    )
    persistence_mode: bool | Absent | None = _setting("Whether the driver keeps it ready", "PersistenceMode")
    compute_mode: str | Absent | None = _setting("default, exclusive or prohibited", "ComputeMode")
    ecc_mode: bool | Absent | None = _setting("Whether ECC is on", "EccMode")
    ecc_mode_pending: bool | Absent | None = _setting(
        "The same after the next reset", "EccMode", follows=("gpu.ecc_mode",)
    )
    mig_mode: bool | Absent | None = _setting("Whether MIG is on", "MigMode")
    mig_mode_pending: bool | Absent | None = _setting(
        "The same after the next reset", "MigMode", follows=("gpu.mig_mode",)
    )
    mig_layout: str | Absent | None = _setting(
        "Its MIG devices, as 2 x 1g.10gb + 1 x 3g.40gb", "Mig*", follows=("gpu.mig_mode",)
    )
    nvlinks: int | Absent | None = _nvml(
        "NVLinks that are up",
        "NvLinkState",
        follows=(*GPUS_CAME_OR_WENT, "gpu.mig_mode", "nvswitch"),
        better=MORE,
    )
    nvswitch_links: int | Absent | None = _nvml(
        "Those of them that lead to an NVSwitch",
        "NvLinkState",
        follows=("gpu.mig_mode", "nvswitch", "gpu.nvlinks"),
        better=MORE,
    )
    nvlink_peers: int | None = _nvml("GPUs that it reaches over NVLink", "NvLinkState", kind=Kind.READING)
    remapped_rows_correctable: int | Absent | None = _nvml(
        "Rows of memory retired for corrected errors", "RemappedRows", kind=Kind.READING, counter=True
    )
    remapped_rows_uncorrectable: int | Absent | None = _nvml(
        "Rows retired for uncorrected ones", "RemappedRows", kind=Kind.READING, counter=True
    )
    remap_pending: bool | Absent | None = _nvml(
        "Whether a row awaits a reset to be retired", "RemappedRows", kind=Kind.READING
    )
    remap_failed: bool | Absent | None = _nvml(
        "Whether it has failed to retire a row", "RemappedRows", kind=Kind.READING
    )
