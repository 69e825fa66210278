"""Read the board's SMBIOS data, and the kernel's settings."""

from typing import List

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
SMBIOS_TABLE = "/sys/firmware/dmi/tables/DMI"
MAX_TABLE_BYTES = 1 << 20
END_OF_TABLE = 127


def settings(section: Section) -> None:
    """Read the settings for SMT, CPU frequency, NUMA and huge pages."""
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
    """Read the type of each IOMMU group, if the host has an IOMMU."""
    if section.listdir(IOMMUS):
        for group in section.listdir(IOMMU_GROUPS, r"\d+"):
            section.read(f"{IOMMU_GROUPS}/{group}/type")


def command_line(section: Section) -> None:
    """Keep the kernel's command line, with its secrets masked."""
    line = section.peek(CMDLINE)
    if line is not None:
        section.files[CMDLINE] = mask_command_line(line)


def smbios(section: Section) -> None:
    """Read the serials, slots (type 9) and DIMMs (type 17), which only root may read."""
    for name in ("product_serial", "product_uuid", "board_serial"):
        section.read_first(*(f"{folder}/{name}" for folder in DMI_FOLDERS))
    for entry in section.listdir(SMBIOS, r"(9|17)-\d+"):
        section.read_hex(f"{SMBIOS}/{entry}/raw", 0, 4096)
    if not section.dirs.get(SMBIOS):
        _from_table(section)


def _from_table(section: Section) -> None:
    """Take the slots and DIMMs from the whole SMBIOS table, for hosts without the dmi_sysfs module.

    They are kept under the paths that the module would give them.
    """
    structures = _structures(section.peek_part(SMBIOS_TABLE, 0, MAX_TABLE_BYTES) or b"")
    entries = {
        f"{kind}-{number}": raw
        for kind in (9, 17)
        for number, raw in enumerate(raw for raw in structures if raw[0] == kind)
    }
    if entries:
        section.dirs[SMBIOS] = sorted(entries)
        section.files.update({f"{SMBIOS}/{name}/raw": raw[:4096].hex() for name, raw in entries.items()})


def _structures(table: bytes) -> List[bytes]:
    """Split the table into its structures. Return none if it is damaged, since DIMMs could be missing."""
    structures: List[bytes] = []
    start = 0
    while start < len(table) and table[start] != END_OF_TABLE:
        length = table[start + 1] if start + 1 < len(table) else 0
        end = table.find(b"\0\0", start + length)
        if length < 4 or end < 0:
            return [] if any(table[start:]) else structures
        structures.append(table[start : end + 2])
        start = end + 2
    return structures


def bmc(section: Section) -> None:
    """Read the BMC's firmware version. The kernel queries the BMC for it, which can be slow."""
    for name in section.listdir(PLATFORM, r"ipmi_bmc\..*"):
        section.read(f"{PLATFORM}/{name}/firmware_revision")
