"""The fields that only NVIDIA's GPUs have."""

from typing import Any

from collector.schema.facts import MORE, Absent, Kind, Rank, fact, identity, reading, software
from collector.schema.records import Record, mixin
from collector.schema.subjects import GPUS_CAME_OR_WENT, MOVED

_FABRIC, _REASONS = "GpuFabricInfo", "CurrentClocksEventReasons"


def _nvml(help: str, call: str, **traits: Any) -> Any:
    """Declare a field that is read from nvmlDeviceGet`call`."""
    return fact(help, f"{{nvml}}/nvmlDeviceGet{call}", **traits)


def _setting(help: str, call: str, **traits: Any) -> Any:
    return _nvml(help, call, rank=Rank.SETTING, **traits)


def _reading(help: str, call: str, **traits: Any) -> Any:
    return _nvml(help, call, kind=Kind.READING, **traits)


def _place(help: str, call: str, *follows: str) -> Any:
    """Declare a field that says where a GPU sits, and so differs between healthy hosts."""
    return _nvml(help, call, kind=Kind.IDENTITY, follows=(*MOVED, *follows))


@mixin
class NvidiaFacts(Record):
    nvml_state: str | None = fact(
        "ok, or lost, needs reset, lacks power, no interrupts, not found or unknown error",
        "{nvml}/*",
        formula="NVML's errors 15, 16, 8 and 11; 6 and 999 when it is asked for the GPU",
        rank=Rank.DEVICE,
        follows=("gpu.responding",),
        choices=("ok", "lost", "needs reset", "lacks power", "no interrupts", "not found", "unknown error"),
    )
    driver_flavor: str | None = software(
        "open or proprietary", "/proc/driver/nvidia/version#NVRM version", choices=("open", "proprietary")
    )
    compute_capability: str | None = _nvml(
        "CUDA compute capability", "CudaComputeCapability", follows=("gpu.device_id",)
    )
    cuda_cores: int | None = _nvml("CUDA cores", "NumGpuCores", follows=("gpu.device_id", "gpu.mig_mode"))
    application_sclk_mhz: int | Absent | None = _setting(
        "Shader clock that jobs get",
        "ApplicationsClock/0",
        unit="MHz",
        follows=("gpu.device_id",),
        switched=True,
    )
    application_mclk_mhz: int | Absent | None = _setting(
        "Memory clock that jobs get",
        "ApplicationsClock/2",
        unit="MHz",
        follows=("gpu.device_id",),
        switched=True,
    )
    persistence_mode: bool | Absent | None = _setting(
        "Whether the driver keeps the GPU initialised while no job uses it", "PersistenceMode"
    )
    compute_mode: str | Absent | None = _setting(
        "default, exclusive or prohibited", "ComputeMode", choices=("default", "exclusive", "prohibited")
    )
    ecc_mode: bool | Absent | None = _setting(
        "Whether ECC is on", "EccMode", staged_in=("gpu.ecc_mode_pending",)
    )
    ecc_mode_pending: bool | Absent | None = _setting(
        "Whether ECC will be on after the next reset", "EccMode", follows=("gpu.ecc_mode",)
    )
    mig_mode: bool | Absent | None = _setting(
        "Whether MIG is on", "MigMode", staged_in=("gpu.mig_mode_pending",), switched=True
    )
    mig_mode_pending: bool | Absent | None = _setting(
        "Whether MIG will be on after the next reset", "MigMode", follows=("gpu.mig_mode",), switched=True
    )
    mig_layout: str | Absent | None = _setting(
        "Its MIG devices, as 2 x 1g.10gb + 1 x 3g.40gb", "Mig*", follows=("gpu.mig_mode",), switched=True
    )
    nvlinks: int | Absent | None = _nvml(
        "NVLinks that are up",
        "NvLinkState",
        follows=(*GPUS_CAME_OR_WENT, "gpu.mig_mode", "nvswitch"),
        better=MORE,
    )
    nvswitch_links: int | Absent | None = _nvml(
        "NVLinks that are up and lead to an NVSwitch",
        "NvLinkState",
        follows=("gpu.mig_mode", "nvswitch", "gpu.nvlinks"),
        better=MORE,
    )
    nvlink_peers: int | None = _reading("GPUs that it reaches over NVLink", "NvLinkState")
    nvlink_recoveries: int | Absent | None = _reading(
        "Times that its NVLinks had to train again",
        "FieldValues/links/*",
        formula="the sum of fields 162 and 215, or of 213 and 214",
        counter=True,
    )
    nvlink_errors: int | Absent | None = _reading(
        "Replays, CRC errors and symbol errors on its NVLinks",
        "FieldValues/links/*",
        formula="the sum of fields 161, 163 and 221",
        counter=True,
    )
    fabric_state: str | Absent | None = _reading(
        "Its registration with the NVLink fabric: not started, in progress, completed or failed",
        _FABRIC,
        choices=("not started", "in progress", "completed", "failed"),
    )
    fabric_health: str | Absent | None = _reading("healthy, or what is wrong with its fabric", _FABRIC)
    fabric_cluster: str | None = _place("UUID of its NVLink cluster", _FABRIC, "gpu.chassis_serial")
    fabric_clique: int | None = _place(
        "The group in its NVLink cluster whose GPUs can reach each other", _FABRIC, "gpu.fabric_cluster"
    )
    module_id: int | None = identity(
        "Its position on the baseboard or in the tray: NVIDIA's module id, or AMD's OAM id",
        "{nvml}/nvmlDeviceGetModuleId; {pci}/xgmi_physical_id",
        follows=MOVED,
    )
    chassis_serial: str | None = _place("Serial number of its rack-scale chassis", "PlatformInfo")
    tray: int | None = _place(
        "Its compute tray in its rack-scale chassis", "PlatformInfo", "gpu.chassis_serial"
    )
    minor_number: int | None = _reading("The N of /dev/nvidiaN", "MinorNumber", detail=True)
    recovery_action: str | Absent | None = _reading(
        "The driver's advice: none, reset, drain P2P, drain and reset, bus reset, reboot or recover IMEX",
        "FieldValues/2[23]?",
    )
    hw_slowdown: bool | Absent | None = _reading("Whether the hardware has cut its clocks", _REASONS)
    hw_thermal_slowdown: bool | Absent | None = _reading(
        "Whether the hardware has cut its clocks because it is too hot", _REASONS
    )
    power_brake: bool | Absent | None = _reading(
        "Whether the hardware has cut its clocks at the power supply's request", _REASONS
    )
    remapped_rows_correctable: int | Absent | None = _reading(
        "Rows of memory retired for corrected errors", "RemappedRows", counter=True
    )
    remapped_rows_uncorrectable: int | Absent | None = _reading(
        "Rows of memory retired for uncorrected errors", "RemappedRows", counter=True
    )
    remap_pending: bool | Absent | None = _reading(
        "Whether a row awaits a reset to be retired", "RemappedRows"
    )
    remap_failed: bool | Absent | None = _reading("Whether it has failed to retire a row", "RemappedRows")
    retired_pages_corrected: int | Absent | None = _reading(
        "Pages that a GPU before Ampere retired for corrected errors", "FieldValues/29", counter=True
    )
    retired_pages_uncorrected: int | Absent | None = _reading(
        "Pages that a GPU before Ampere retired for uncorrected errors", "FieldValues/30", counter=True
    )
    retirement_pending: bool | Absent | None = _reading(
        "Whether a page awaits a reset to be retired", "FieldValues/31"
    )
    repair_pending: bool | Absent | None = _reading(
        "Whether a spare memory channel or TPC awaits a reset to take over", "RepairStatus"
    )
    memory_unrepairable: bool | Absent | None = _reading(
        "Whether it has bad memory and no spare for it, or more bad pages than AMD allows",
        "UnrepairableMemoryFlag_v1",
    )
    sram_threshold_exceeded: bool | Absent | None = _reading(
        "Whether its SRAM has had more errors than NVIDIA allows", "SramEccErrorStatus"
    )
    inforom_corrupt: bool | None = reading(
        "Whether NVML has found its InfoROM corrupt", "{nvml}/nvmlDevice*Inforom*", formula="NVML's error 14"
    )
