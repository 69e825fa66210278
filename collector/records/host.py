"""The host itself, and its NUMA nodes."""

from dataclasses import dataclass
from typing import ClassVar

from collector.facts import HOST, Absent, Cell, Kind, Rank, Record, fact, key
from collector.records.traits import DRIVER_BINDING, MEMORY_JITTER, PARTITIONING


@dataclass(frozen=True, slots=True, kw_only=True)
class Host(Record):
    subject: ClassVar = "host"
    table: ClassVar = "hosts"

    hostname: str | None = fact(
        "The name that the host gives itself",
        "/proc/sys/kernel/hostname",
        kind=Kind.IDENTITY,
        rank=Rank.SETTING,
    )
    distro: str | None = fact("Distribution and release", "/etc/os-release", rank=Rank.FIRMWARE)
    kernel: str | None = fact("Kernel release", "/proc/sys/kernel/osrelease", rank=Rank.FIRMWARE)
    cpu_model: str | None = fact("CPU model", "/proc/cpuinfo")
    cpu_sockets: int | None = fact("Sockets with a CPU online", "cpu*/topology/physical_package_id")
    cpu_cores: int | None = fact("Cores online", "cpu*/topology/thread_siblings_list")
    cpu_threads: int | None = fact("Hardware threads online", "/sys/devices/system/cpu/online")
    numa_nodes: int | None = fact(
        "NUMA nodes online, those of GPU memory included",
        "/sys/devices/system/node",
        follows=("host.gpu_modules",),
    )
    memory_bytes: int | None = fact(
        "Memory that the kernel can use", "/proc/meminfo", unit="bytes", tolerance=MEMORY_JITTER
    )
    bios_vendor: str | Absent | None = fact("BIOS vendor", "dmi/id/bios_vendor", rank=Rank.FIRMWARE)
    bios_version: str | Absent | None = fact("BIOS version", "dmi/id/bios_version", rank=Rank.FIRMWARE)
    system_vendor: str | Absent | None = fact("Maker of the system", "dmi/id/sys_vendor")
    system_product: str | Absent | None = fact("Model of the system", "dmi/id/product_name")
    rocm_version: str | Absent | None = fact(
        "Version of the default ROCm", "/opt/rocm/.info/version", rank=Rank.FIRMWARE
    )
    rocm_installed: str | Absent | None = fact(
        "Every ROCm installed side by side", "/opt/rocm-*", rank=Rank.FIRMWARE, follows=("host.rocm_version",)
    )
    gpu_modules: str | Absent | None = fact(
        "GPU kernel modules that are loaded", "/sys/module", rank=Rank.FIRMWARE
    )
    gpu_count: int | None = fact("Physical GPUs", "PCI, else the drivers", counts="gpu")
    pci_devices: int | None = fact(
        "PCI functions, without virtual ones", "/sys/bus/pci/devices", counts="pci"
    )
    kfd_agents: int | Absent | None = fact(
        "KFD nodes: CPU sockets, GPUs and partitions",
        "KFD topology",
        follows=("gpu", *DRIVER_BINDING, *PARTITIONING, "host.numa_nodes"),
    )
    uptime_seconds: int | None = fact(
        "Time since boot", "/proc/uptime", kind=Kind.READING, unit="s", passing=True
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class NumaNode(Record):
    subject: ClassVar = "numa"
    table: ClassVar = "numa"
    keys: ClassVar = ("node",)

    node: str = key("Name of the node, such as node0", "/sys/devices/system/node")
    cpus: str | Absent | None = fact(
        "Its CPUs, as a list of ranges", "node*/cpulist", rank=Rank.SETTING, follows=("host.cpu_threads",)
    )
    memory_bytes: int | None = fact(
        "Its memory", "node*/meminfo", unit="bytes", tolerance=MEMORY_JITTER, follows=("host.memory_bytes",)
    )

    def describe(self) -> str:
        return "NUMA node"

    def counted_by(self) -> tuple[Cell, ...]:
        return ((HOST, "numa_nodes"),)

    def explained_by(self) -> tuple[str, ...]:
        return ("host.numa_nodes",)
