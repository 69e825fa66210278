"""GPUs, their firmware, and the links between them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from collector.facts import HOST, Absent, Cell, Kind, Rank, Record, Ref, fact, key
from collector.records.traits import MEMORY_JITTER, PARTITIONING


@dataclass(frozen=True, slots=True, kw_only=True)
class Gpu(Record):
    subject: ClassVar = "gpu"
    table: ClassVar = "gpus"
    keys: ClassVar = ("pci_address",)

    pci_address: str = key("PCI address", "PCI, else the driver")
    vendor: str | None = fact("amd, nvidia or intel", "PCI vendor")
    device_id: str | None = fact("PCI device id", "PCI device, else KFD")
    model: str | None = fact(
        "Model name; the device id is what is compared", "the driver, else name files", name_for="device_id"
    )
    arch: str | None = fact("Instruction set", "KFD gfx_target_version, else the device id")
    compute_units: int | None = fact("Compute units, over all partitions", "KFD simd_count / simd_per_cu")
    memory_bytes: int | None = fact(
        "Video memory", "mem_info_vram_total, else KFD mem_banks", unit="bytes", tolerance=MEMORY_JITTER
    )
    vbios: str | None = fact("Video BIOS version", "vbios_version; NVIDIA information", rank=Rank.FIRMWARE)
    driver: str | Absent | None = fact(
        "Kernel driver that is bound",
        "PCI driver",
        rank=Rank.FIRMWARE,
        follows=("gpu.driver_state", "host.gpu_modules"),
    )
    driver_state: str | None = fact(
        "bound, unbound or missing from KFD; unknown while its driver is not loaded",
        "PCI driver, KFD topology",
        rank=Rank.DEVICE,
    )
    driver_version: str | None = fact(
        "Version of that driver, or in-kernel for the kernel's own",
        "/sys/module/*/version",
        rank=Rank.FIRMWARE,
    )
    serial: str | None = fact("Board serial number", "serial_number", kind=Kind.IDENTITY)
    uuid: str | None = fact("Unique id of the device", "unique_id; NVIDIA information", kind=Kind.IDENTITY)
    numa_node: int | Absent | None = fact(
        "Nearest NUMA node", "PCI numa_node", rank=Rank.SETTING, follows=("host.numa_nodes",)
    )
    partitions: int | None = fact(
        "KFD agents of this GPU", "KFD location_id", follows=("gpu.compute_partition",)
    )
    compute_partition: str | None = fact(
        "Compute partition mode", "current_compute_partition", rank=Rank.SETTING
    )
    memory_partition: str | None = fact(
        "Memory partition mode", "current_memory_partition", rank=Rank.SETTING
    )
    hive_id: str | Absent | None = fact(
        "XGMI hive, in hex", "KFD hive_id", kind=Kind.IDENTITY, follows=("gpu",)
    )
    pcie_width: int | None = fact(
        "Narrowest link on the way to the root port", "PCI current_link_width", unit="lanes"
    )
    responding: bool | None = fact("False once it has fallen off the bus", "PCI config", rank=Rank.DEVICE)
    xgmi_links: int | None = fact(
        "GPUs that it has an XGMI link to",
        "KFD io_links",
        counts="link",
        follows=("gpu.driver_state", "gpu.driver", "host.kfd_agents"),
    )
    pci_class: str | None = fact("PCI class code", "PCI class")
    revision: str | None = fact("PCI revision", "PCI revision")
    subsystem_id: str | None = fact("Board vendor and id", "PCI subsystem_vendor, subsystem_device")
    part_number: str | None = fact("Board part number", "product_number")
    memory_vendor: str | None = fact(
        "Maker of the memory, which varies within one build", "mem_info_vram_vendor", kind=Kind.IDENTITY
    )
    max_sclk_mhz: int | None = fact(
        "Highest shader clock level", "pp_dpm_sclk", unit="MHz", rank=Rank.SETTING
    )
    max_mclk_mhz: int | None = fact(
        "Highest memory clock level", "pp_dpm_mclk", unit="MHz", rank=Rank.SETTING
    )
    performance_level: str | None = fact(
        "Clock policy", "power_dpm_force_performance_level", rank=Rank.SETTING
    )
    power_cap_watts: int | None = fact("Power limit", "hwmon power1_cap", unit="W", rank=Rank.SETTING)
    sclk_mhz: int | None = fact(
        "Current shader clock", "pp_dpm_sclk", kind=Kind.READING, unit="MHz", passing=True
    )
    mclk_mhz: int | None = fact(
        "Current memory clock", "pp_dpm_mclk", kind=Kind.READING, unit="MHz", passing=True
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

    component: str = key("PCI address of the GPU", "PCI")
    name: str = key("Block that runs it", "fw_version/")
    version: str | None = fact(
        "Firmware version of one block, such as mec", "fw_version/*", rank=Rank.FIRMWARE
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

    source: str = key("The lower PCI address of the two GPUs", "KFD io_links")
    target: str = key("The higher one", "KFD io_links")
    type: str | None = fact("Kind of fabric", "KFD io_links type")
    weight: int | None = fact("Distance; lower is nearer", "KFD io_links weight", follows=PARTITIONING)

    def describe(self) -> str:
        return f"{self.type} to {self.target}"

    def owners(self) -> tuple[str, ...]:
        return (self.source, self.target)

    def relocated(self, addresses: Mapping[str, str]) -> Self:
        source, target = sorted(addresses.get(end, end) for end in self.owners())
        return replace(self, source=source, target=target)

    def counted_by(self) -> tuple[Cell, ...]:
        return tuple((Ref("gpu", end), "xgmi_links") for end in self.owners())
