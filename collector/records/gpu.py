"""GPUs, their firmware, and the links between them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from collector.facts import HOST, Absent, Cell, Kind, Rank, Record, Ref, fact, key
from collector.records.specs import ComputeSpecs
from collector.records.traits import HIVES, MEMORY_JITTER, PARTITIONING


@dataclass(frozen=True, slots=True, kw_only=True)
class Gpu(ComputeSpecs):
    subject: ClassVar = "gpu"
    table: ClassVar = "gpus"
    keys: ClassVar = ("pci_address",)

    pci_address: str = key(
        "PCI address", "{pci}; {node}/properties#location_id|domain; {nvidia}#Bus Location"
    )
    vendor: str | None = fact(
        "amd, nvidia or intel", "{pci}/vendor; {pci}/uevent#PCI_ID; {node}/properties#vendor_id"
    )
    device_id: str | None = fact(
        "PCI device id", "{pci}/device; {pci}/uevent#PCI_ID; {node}/properties#device_id"
    )
    model: str | None = fact(
        "Model name; the device id is what is compared",
        "{pci}/product_name; {nvidia}#Model; {pci}/device; {node}/properties#device_id; *.ids",
        formula="the driver's name for it, else that of its device id",
        name_for="device_id",
    )
    profiler_model: str | None = fact(
        "The name that rocprofiler-compute gives it",
        "{node}/properties#gfx_target_version|device_id; {pci}/device",
        name_for="device_id",
        follows=("gpu.device_id",),
        formula="by instruction set; on gfx942, by device id",
    )
    arch: str | None = fact(
        "Instruction set",
        "{node}/properties#gfx_target_version; {pci}/device",
        formula="v // 10000, v // 100 % 100, and v % 100 in hex; without KFD, from the device id",
    )
    compute_units: int | None = fact(
        "Compute units, over all partitions",
        "{node}/properties#simd_count|simd_per_cu",
        formula="the sum of simd_count / simd_per_cu",
    )
    memory_bytes: int | None = fact(
        "Video memory",
        "{pci}/mem_info_vram_total; {node}/mem_banks/*/properties#size_in_bytes",
        formula="mem_info_vram_total, else the sum of the banks",
        unit="bytes",
        tolerance=MEMORY_JITTER,
    )
    vbios: str | None = fact(
        "Video BIOS version", "{pci}/vbios_version; {nvidia}#Video BIOS", rank=Rank.FIRMWARE
    )
    driver: str | Absent | None = fact(
        "Kernel driver that is bound",
        "{pci}/driver; {pci}/uevent#DRIVER",
        rank=Rank.FIRMWARE,
        follows=("gpu.driver_state", "host.gpu_modules"),
    )
    driver_state: str | None = fact(
        "bound, unbound or missing from KFD; unknown while its driver is not loaded",
        "{pci}/driver; {pci}/uevent#DRIVER; /sys/module; {nodes}",
        rank=Rank.DEVICE,
    )
    driver_version: str | None = fact(
        "Version of that driver, or in-kernel for the kernel's own",
        "/sys/module; /sys/module/*/version; /proc/driver/nvidia/version#NVRM version",
        rank=Rank.FIRMWARE,
    )
    serial: str | None = fact("Board serial number", "{pci}/serial_number", kind=Kind.IDENTITY)
    uuid: str | None = fact(
        "Unique id of the device", "{pci}/unique_id; {nvidia}#GPU UUID", kind=Kind.IDENTITY
    )
    numa_node: int | Absent | None = fact(
        "Nearest NUMA node", "{pci}/numa_node", rank=Rank.SETTING, follows=("host.numa_nodes",)
    )
    partitions: int | None = fact(
        "KFD agents of this GPU",
        "{node}/properties#location_id",
        formula="the nodes at its address",
        follows=("gpu.compute_partition",),
    )
    compute_partition: str | None = fact(
        "Compute partition mode", "{pci}/current_compute_partition", rank=Rank.SETTING
    )
    memory_partition: str | None = fact(
        "Memory partition mode", "{pci}/current_memory_partition", rank=Rank.SETTING
    )
    hive_id: str | Absent | None = fact(
        "XGMI hive, in hex",
        "{node}/properties#hive_id",
        kind=Kind.IDENTITY,
        follows=("gpu", HIVES),
    )
    hive: int | None = fact(
        "Number of its hive in host.xgmi_hives, from 0", "{node}/properties#hive_id", kind=Kind.READING
    )
    pcie_width: int | None = fact(
        "Narrowest link on the way to the root port",
        "{hop}/current_link_width",
        formula="the least",
        unit="lanes",
    )
    responding: bool | None = fact(
        "False once it has fallen off the bus",
        "{pci}/config; {pci}/current_link_width",
        formula="false if config is all ones, or the width 63",
        rank=Rank.DEVICE,
    )
    xgmi_links: int | None = fact(
        "GPUs that it has an XGMI link to",
        "{node}/io_links/*/properties#type|node_to",
        counts="link",
        follows=("gpu", "gpu.driver_state", "gpu.driver", "host.kfd_agents"),
    )
    pci_class: str | None = fact("PCI class code", "{pci}/class; {pci}/uevent#PCI_CLASS")
    revision: str | None = fact("PCI revision", "{pci}/revision")
    subsystem_id: str | None = fact("Board vendor and id", "{pci}/subsystem_*; {pci}/uevent#PCI_SUBSYS_ID")
    part_number: str | None = fact("Board part number", "{pci}/product_number")
    memory_vendor: str | None = fact(
        "Maker of the memory, which varies within one build", "{pci}/mem_info_vram_vendor", kind=Kind.IDENTITY
    )
    max_sclk_mhz: int | None = fact(
        "Highest shader clock level", "{pci}/pp_dpm_sclk", unit="MHz", rank=Rank.SETTING
    )
    max_mclk_mhz: int | None = fact(
        "Highest memory clock level", "{pci}/pp_dpm_mclk", unit="MHz", rank=Rank.SETTING
    )
    performance_level: str | None = fact(
        "Clock policy", "{pci}/power_dpm_force_performance_level", rank=Rank.SETTING
    )
    power_cap_watts: int | None = fact(
        "Power limit", "{pci}/hwmon/*/power1_cap", formula="microwatts / 10^6", unit="W", rank=Rank.SETTING
    )
    sclk_mhz: int | None = fact(
        "Current shader clock",
        "{pci}/pp_dpm_sclk",
        formula="the starred line",
        kind=Kind.READING,
        unit="MHz",
        passing=True,
    )
    mclk_mhz: int | None = fact(
        "Current memory clock",
        "{pci}/pp_dpm_mclk",
        formula="the starred line",
        kind=Kind.READING,
        unit="MHz",
        passing=True,
    )

    def describe(self) -> str:
        model = self.model or " ".join(filter(None, (self.vendor, self.device_id)))
        part = self.serial or self.uuid
        return f"{model} {part}" if part else model

    def owners(self) -> tuple[str, ...]:
        return (self.pci_address,)

    def relocated(self, addresses: Mapping[str, str]) -> Self:
        return replace(self, pci_address=addresses.get(self.pci_address, self.pci_address))

    def counted_by(self) -> tuple[Cell, ...]:
        only_in_kfd = self.vendor == "amd" and self.pci_class is None
        return ((HOST, "gpu_count"), *([(HOST, "kfd_agents")] if only_in_kfd else []))


@dataclass(frozen=True, slots=True, kw_only=True)
class Firmware(Record):
    """Drivers differ in which files they show, so a version can change but never come or go."""

    subject: ClassVar = "firmware"
    table: ClassVar = "firmware"
    keys: ClassVar = ("component", "name")
    open_prefix: ClassVar = "gpu.firmware"

    component: str = key("PCI address of the GPU", "{pci}")
    name: str = key("Block that runs it", "{pci}/fw_version")
    version: str | None = fact(
        "Firmware version of one block, such as mec", "{pci}/fw_version/{part}_fw_version", rank=Rank.FIRMWARE
    )

    def describe(self) -> str:
        return f"{self.name} {self.version}"

    def owners(self) -> tuple[str, ...]:
        return (self.component,)

    def relocated(self, addresses: Mapping[str, str]) -> Self:
        return replace(self, component=addresses.get(self.component, self.component))


@dataclass(frozen=True, slots=True, kw_only=True)
class Link(Record):
    subject: ClassVar = "link"
    table: ClassVar = "links"
    keys: ClassVar = ("source", "target")

    source: str = key("The lower PCI address of the two GPUs", "{node}/io_links/*/properties#node_from")
    target: str = key("The higher one", "{node}/io_links/*/properties#node_to")
    type: str | None = fact("Kind of fabric", "{node}/io_links/*/properties#type|node_to")
    weight: int | None = fact(
        "Distance; lower is nearer", "{node}/io_links/*/properties#node_to|weight", follows=PARTITIONING
    )

    def describe(self) -> str:
        return f"{self.type} to {self.target}"

    def owners(self) -> tuple[str, ...]:
        return (self.source, self.target)

    def relocated(self, addresses: Mapping[str, str]) -> Self:
        source, target = sorted(addresses.get(end, end) for end in self.owners())
        return replace(self, source=source, target=target)

    def counted_by(self) -> tuple[Cell, ...]:
        return tuple((Ref("gpu", end), "xgmi_links") for end in self.owners())

    def explained_by(self) -> tuple[str, ...]:
        return (HIVES,)
