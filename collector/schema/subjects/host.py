"""The host itself, and its NUMA nodes."""

import re
from typing import Any, ClassVar

from collector.schema.facts import MORE, Absent, Rank, fact, identity, key, reading, setting, software
from collector.schema.records import HOST, Record, Snapshot, record
from collector.schema.subjects import (
    CARDS,
    CPU_COUNT,
    DRIVER_BINDING,
    HOST_MEMORY,
    MEMORY_JITTER,
    PARTITIONING,
    card_fields,
)
from collector.schema.subjects.platform import Platform


def _kfd_count(noun: str, folder: str, subject: str) -> Any:
    """Declare a field that counts one kind of detail over all KFD agents."""
    traits = {"counts": subject, "follows": ("gpu",), "detail": True, "among_peers": False}
    return fact(f"{noun}, over all KFD agents", f"{{nodes}}/*/{folder}", **traits)


def _library_status(library: str, call: str) -> Any:
    return reading(f"ok, or why {library} could not be used", call)


def _variable(name: str) -> Any:
    """Declare a variable as a reading, since a login can land inside a job and inherit its variables."""
    return reading(f"{name} as the probe found it", f"$; ${name}")


@record
class Host(Platform):
    subject: ClassVar = "host"
    table: ClassVar = "hosts"

    hostname: str | None = identity(
        "The name that the host gives itself",
        "/proc/sys/kernel/hostname; /etc/hostname; sysinfo.csv/host*name",
        rank=Rank.SETTING,
    )
    distro: str | None = software(
        "Distribution and release", "/*/os-release#PRETTY_NAME|NAME|VERSION_ID; sysinfo.csv/*_distro"
    )
    kernel: str | None = software(
        "Kernel release",
        "/proc/sys/kernel/osrelease; /proc/version; sysinfo.csv/linux_kernel_*; sysinfo.csv/host_kernel",
        sweeping=True,
    )
    cpu_model: str | None = fact(
        "CPU model",
        "/proc/cpuinfo#model name|Model Name|cpu|cpu model|uarch|CPU implementer|CPU part;"
        " sysinfo.csv/cpu_model; sysinfo.csv/host_cpu",
    )
    cpu_sockets: int | None = fact(
        "Sockets with a CPU online",
        "{cpus}/cpu*/topology/physical_package_id",
        formula="the distinct values among the CPUs online",
        better=MORE,
    )
    cpu_cores: int | None = fact(
        "Cores online",
        "{cpus}/cpu*/topology/thread_siblings*",
        formula="the distinct values among the CPUs online",
        comes_with=("host.cpu_threads",),
        better=MORE,
    )
    cpu_threads: int | None = fact("Hardware threads online", "{cpus}/online; {cpus}", follows=CPU_COUNT[1:])
    numa_nodes: int | None = fact(
        "NUMA nodes online, without those of GPU memory",
        "{numa}/online; {numa}",
        follows=("host.gpu_modules",),
    )
    memory_bytes: int | None = fact(
        "Memory that the kernel can use, without that of GPUs",
        "/proc/meminfo; {numa}/*/meminfo; sysinfo.csv/cpu_memory",
        formula="kB x 1024, less the NUMA nodes that are a GPU's memory",
        follows=HOST_MEMORY[1:],
        unit="bytes",
        tolerance=MEMORY_JITTER,
        better=MORE,
    )
    bios_vendor: str | Absent | None = software("BIOS vendor", "/sys/*/dmi/id/bios_vendor")
    bios_version: str | Absent | None = software("BIOS version", "/sys/*/dmi/id/bios_version")
    system_vendor: str | Absent | None = fact("Maker of the system", "/sys/*/dmi/id/sys_vendor")
    system_product: str | Absent | None = fact("Model of the system", "/sys/*/dmi/id/product_name")
    rocm_version: str | Absent | None = software(
        "Version of the default ROCm",
        "$ROCM_*; {rocm}/.info/version*; sysinfo.csv/rocm_version; sysinfo.csv/host_rocmver",
        sweeping=True,
    )
    rocm_installed: str | Absent | None = software(
        "Every ROCm installed side by side", "/opt; */.info/version*", follows=("host.rocm_version",)
    )
    gpu_modules: str | Absent | None = software(
        "GPU kernel modules that are loaded", "/sys/module", comes_with=("gpu",)
    )
    gpu_count: int | None = fact(
        "Physical GPUs",
        "/sys/bus/pci/devices; {nodes}; /proc/driver/nvidia/gpus",
        formula="the GPUs that the bus or a driver shows",
        counts="gpu",
        better=MORE,
    )
    pci_devices: int | None = fact(
        "PCI functions, without virtual ones",
        "/sys/bus/pci/devices",
        counts="pci",
        comes_with=(*CARDS, *card_fields("device_id"), "disk.model"),
        better=MORE,
    )
    kfd_agents: int | Absent | None = fact(
        "KFD nodes: CPU sockets, GPUs and partitions",
        "{nodes}",
        follows=("gpu", *DRIVER_BINDING, *PARTITIONING, "host.numa_nodes"),
    )
    kfd_banks: int | None = _kfd_count("Memory banks", "mem_banks", "bank")
    kfd_caches: int | None = _kfd_count("Kinds of cache", "caches", "cache")
    kfd_links: int | None = _kfd_count("Pairs of GPUs or CPUs with a link", "*_links", "kfd_link")
    xgmi_hives: str | Absent | None = fact(
        "The GPUs of each XGMI hive, as `inv topo` numbers them: 0-3 + 4-7",
        "{nodes}/*/properties#hive_id",
        formula="GPUs count as one hive if they share its id and links join them",
        follows=("gpu", *DRIVER_BINDING),
        separates="gpu.hive",
    )
    hsa_gpus: int | None = fact(
        "GPU agents that the HSA runtime has",
        "hsa_agent_get_info/*/HSA_AGENT_INFO_DEVICE",
        follows=("agent.in_hsa", "gpu", *DRIVER_BINDING, *PARTITIONING),
    )
    hsa_pools: int | None = fact(
        "Memory pools, over all of HSA's agents",
        "hsa_amd_agent_iterate_memory_pools/*",
        counts="pool",
        follows=("gpu",),
        detail=True,
        among_peers=False,
    )
    hsa_status: str | None = _library_status("HSA", "hsa_iterate_agents")
    nvml_status: str | None = _library_status("NVML", "nvml/nvmlInit_v2; /proc/driver/nvidia/gpus")
    sudo_status: str | None = _library_status("sudo", "sudo")
    amd_smi_status: str | None = _library_status("AMD SMI", "amdsmi_get_processor_handles")
    rocm_smi_status: str | None = _library_status("ROCm SMI", "rsmi_num_monitor_devices")
    rdc_status: str | None = _library_status("RDC", "rdc_device_get_all")
    rocr_visible_devices: str | Absent | None = _variable("ROCR_VISIBLE_DEVICES")
    hip_visible_devices: str | Absent | None = _variable("HIP_VISIBLE_DEVICES")
    cuda_visible_devices: str | Absent | None = _variable("CUDA_VISIBLE_DEVICES")
    gpu_device_ordinal: str | Absent | None = _variable("GPU_DEVICE_ORDINAL")
    omp_default_device: str | Absent | None = _variable("OMP_DEFAULT_DEVICE")
    probed: bool | None = reading(
        "False if the host is known only from a provisional source, such as a sysinfo.csv",
        "sysinfo.csv/*",
        detail=True,
    )
    kernel_log: str | None = reading(
        "How much of the kernel's log was read: read, unreadable, records lost, or earlier boot not read",
        "log.state",
        choices=("read", "unreadable", "records lost", "earlier boot not read"),
    )
    uptime_seconds: int | None = reading("Time since boot", "/proc/uptime", unit="s", volatile=True)

    def has_fixed_places(self) -> bool:
        """Return False for a guest, whose hypervisor may give any device any address at any time."""
        return not self.virtual

    def release(self) -> str | None:
        """Return the distribution without its patch number, so that Ubuntu 22.04.4 and 22.04.5 are equal."""
        return self.distro and re.sub(r"(\d+\.\d+)\.\d+", r"\1", self.distro)


def host_of(facts: Snapshot) -> Host:
    """Return a snapshot's Host record, or an empty one."""
    return host if isinstance(host := facts.get(HOST), Host) else Host()


@record
class NumaNode(Record):
    subject: ClassVar = "numa"
    table: ClassVar = "numa"
    total: ClassVar = "numa_nodes"
    noun: ClassVar = "NUMA node"
    detail: ClassVar = True

    node: str = key("Name of the node, such as node0", "{numa}")
    cpus: str | Absent | None = setting(
        "Its CPUs, as a list of ranges", "{numa}/{component}/cpulist", follows=CPU_COUNT
    )
    memory_bytes: int | None = fact(
        "Its memory",
        "{numa}/{component}/meminfo",
        unit="bytes",
        tolerance=MEMORY_JITTER,
        follows=HOST_MEMORY,
        comes_with=("dimm.slot",),
        better=MORE,
    )
    distances: str | None = setting("Its distance to each node", "{numa}/{component}/distance")

    def describe(self) -> str:
        return "NUMA node"

    def explained_by(self) -> tuple[str, ...]:
        return ("host.numa_nodes", "host.gpu_modules")
