"""The board, and how the kernel is set up on it."""

from .host import CPUS, DMI_FOLDERS, NUMA
from .masking import mask_command_line
from .section import Section

CMDLINE = "/proc/cmdline"
IOMMUS = "/sys/class/iommu"
IOMMU_GROUPS = "/sys/kernel/iommu_groups"
HUGE_PAGES = "/sys/kernel/mm/hugepages"
TRANSPARENT_HUGE_PAGES = "/sys/kernel/mm/transparent_hugepage/enabled"
NUMA_BALANCING = "/proc/sys/kernel/numa_balancing"
PLATFORM = "/sys/devices/platform"
SMBIOS = "/sys/firmware/dmi/entries"


def settings(section: Section) -> None:
    section.read_all(CPUS, "smt/control smt/active cpufreq/boost intel_pstate/no_turbo")
    for name in section.listdir(CPUS, r"cpu\d+"):
        # This fails with EBUSY for an offline CPU.
        section.read_if_known(f"{CPUS}/{name}/cpufreq/scaling_governor")
    for name in section.listdir(NUMA, r"node\d+"):
        section.read(f"{NUMA}/{name}/distance")
    section.read(NUMA_BALANCING)
    section.read(TRANSPARENT_HUGE_PAGES)
    for size in section.listdir(HUGE_PAGES, r"hugepages-\d+kB"):
        section.read_all(f"{HUGE_PAGES}/{size}", "nr_hugepages surplus_hugepages")


def iommu(section: Section) -> None:
    if section.listdir(IOMMUS):
        for group in section.listdir(IOMMU_GROUPS, r"\d+"):
            section.read(f"{IOMMU_GROUPS}/{group}/type")


def command_line(section: Section) -> None:
    line = section.peek(CMDLINE)
    if line is not None:
        section.files[CMDLINE] = mask_command_line(line)


def smbios(section: Section) -> None:
    """What only root may read: serials, slots (type 9) and DIMMs (type 17)."""
    for name in ("product_serial", "product_uuid", "board_serial"):
        section.read_first(*(f"{folder}/{name}" for folder in DMI_FOLDERS))
    for entry in section.listdir(SMBIOS, r"(9|17)-\d+"):
        section.read_hex(f"{SMBIOS}/{entry}/raw", 0, 4096)


def bmc(section: Section) -> None:
    """Read the BMC's firmware version. The kernel queries the BMC for it, which can be slow."""
    for name in section.listdir(PLATFORM, r"ipmi_bmc\..*"):
        section.read(f"{PLATFORM}/{name}/firmware_revision")
