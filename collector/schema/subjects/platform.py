"""A host's board, and how its kernel and software are set up."""

from typing import Any

from collector.schema.facts import MORE, Absent, Rank, fact, identity, reading, setting, software
from collector.schema.records import Record, mixin
from collector.schema.subjects import NVIDIA_RELEASE

_DMI = "/sys/*/dmi/id/"


def _setting(help: str, read_from: str, *arguments: str, **traits: Any) -> Any:
    """Declare a setting. `arguments` are the kernel command line parameters that control it."""
    follows = (*(f"host.cmdline.{name}" for name in arguments), *traits.pop("follows", ()))
    return setting(help, read_from, follows=follows, **traits)


def _serial(help: str, name: str, *follows: str) -> Any:
    """Declare an id from DMI, which only root may read."""
    return identity(f"{help}; needs root", _DMI + name, follows=follows)


def _entries(noun: str, read_from: str) -> Any:
    """Declare a field that counts the entries of an open set."""
    return reading(f"Number of {noun}; unknown if one may have been missed", read_from, detail=True)


@mixin
class Platform(Record):
    system_serial: str | None = _serial("Serial number of the system", "product_serial")
    system_uuid: str | None = _serial(
        "UUID of the system", "product_uuid", "host.system_serial", "host.board_serial"
    )
    virtual: bool | None = reading(
        "Whether it is a virtual machine", f"/proc/cpuinfo#flags; {_DMI}sys_vendor; {_DMI}product_name"
    )
    board_vendor: str | Absent | None = fact(
        "Maker of the mainboard", _DMI + "board_vendor", follows=("host.system_vendor", "host.board_name")
    )
    board_name: str | Absent | None = fact(
        "Model of the mainboard", _DMI + "board_name", follows=("host.system_product",)
    )
    board_serial: str | None = _serial("Serial number of the mainboard", "board_serial")
    bios_date: str | None = software(
        "Date of the BIOS, as year-month-day", _DMI + "bios_date", follows=("host.bios_version",)
    )
    bmc_firmware: str | None = software(
        "Firmware version of the BMC", "/sys/devices/platform/ipmi_bmc.*/firmware_revision"
    )
    cpu_microcode: str | None = software(
        "CPU microcode revision", "/proc/cpuinfo#microcode", follows=("host.cpu_model",)
    )
    smt: bool | None = _setting("Whether cores run more than one thread", "{cpus}/smt/active", "nosmt")
    cpu_governor: str | None = _setting(
        "Frequency governors in use", "{cpus}/cpu*/cpufreq/scaling_governor", "cpufreq.default_governor"
    )
    cpu_boost: bool | None = _setting(
        "Whether CPUs may pass their base clock", "{cpus}/cpufreq/boost; {cpus}/intel_pstate/no_turbo"
    )
    iommu: str | None = _setting(
        "off, passthrough or translated",
        "/sys/class/iommu; /sys/kernel/iommu_groups/*/type",
        "iommu",
        "iommu.passthrough",
        "intel_iommu",
        "amd_iommu",
        formula="the commonest type among the IOMMU groups that no guest has",
        choices=("off", "passthrough", "translated"),
    )
    numa_balancing: int | None = _setting(
        "Automatic NUMA balancing; 0 is off", "/proc/sys/kernel/numa_balancing", "numa_balancing"
    )
    transparent_huge_pages: str | None = _setting(
        "always, madvise or never",
        "/sys/kernel/mm/transparent_hugepage/enabled",
        "transparent_hugepage",
        choices=("always", "madvise", "never"),
    )
    huge_pages: str | Absent | None = _setting(
        "Huge pages that are reserved",
        "/sys/kernel/mm/hugepages/*",
        "hugepages",
        "hugepagesz",
        formula="nr_hugepages - surplus_hugepages, for each size",
    )
    rdma_modules: str | Absent | None = software(
        "RDMA and GPUDirect kernel modules that are loaded", "/sys/module", comes_with=("gpu",)
    )
    ofed_version: str | Absent | None = software(
        "Release of OFED, as ofed_info -n prints it", "/usr/bin/ofed_info"
    )
    cuda_toolkit: str | Absent | None = software(
        "Version of the default CUDA toolkit", "/usr/local/cuda/version.*"
    )
    cuda_version: str | None = software(
        "The newest CUDA that NVIDIA's driver supports",
        "nvml/nvmlSystemGetCudaDriverVersion_v2",
        formula="v // 1000, and v % 1000 // 10",
        follows=NVIDIA_RELEASE,
    )
    nvml_version: str | None = software(
        "Version of the NVML library",
        "nvml/nvmlSystemGetNVMLVersion",
        formula="without its first number, which is CUDA's",
        follows=(*NVIDIA_RELEASE, "host.nvml_mismatch"),
    )
    nvml_mismatch: bool | None = fact(
        "Whether NVML and the loaded driver are of different releases, so that no job can start",
        "nvml/nvmlInit_v2",
        formula="error 18",
        rank=Rank.DEVICE,
    )
    reboot_pending: bool | None = reading(
        "Whether the installed GPU driver differs from the loaded one",
        "modinfo/*; /sys/module/*/version; nvml/nvmlInit_v2",
        formula="gpu.driver_on_disk is not gpu.driver_version, or host.nvml_mismatch",
    )
    nic_count: int | None = fact(
        "Network adapter functions",
        "/sys/bus/pci/devices; /sys/class/net; /sys/class/infiniband",
        counts="nic",
        better=MORE,
    )
    ports_up: int | None = reading(
        "Network ports that are up",
        "/sys/class/net; /sys/class/infiniband",
        formula="unknown if a port's state is, or an adapter has a driver and shows no port",
        follows=("port.state", "nic"),
        better=MORE,
    )
    disk_count: int | None = fact(
        "Physical disks", "/sys/bus/pci/devices; /sys/block", counts="disk", better=MORE
    )
    dimm_count: int | None = fact(
        "Filled memory slots; needs root", "/sys/firmware/dmi/entries", counts="dimm", better=MORE
    )
    cmdline_count: int | None = _entries("kernel parameters", "/proc/cmdline")
    package_count: int | None = _entries("packages of the GPU stack", "/var/lib/dpkg/status; rpm -qa")
    extra_count: int | None = _entries("the site's extra fields", "extra")
