"""Read the host itself: its name, system, CPUs, memory, BIOS and ROCm."""

import contextlib
import re
from typing import List, Match

from .section import Section

CPUS = "/sys/devices/system/cpu"
NUMA = "/sys/devices/system/node"
DMI_FOLDERS = ("/sys/class/dmi/id", "/sys/devices/virtual/dmi/id")
DMI_FILES = "bios_vendor bios_version bios_date sys_vendor product_name board_vendor board_name"
VISIBILITY_VARIABLES = (
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "OMP_DEFAULT_DEVICE",
)
ROCM_FOLDER = r"rocm-\d[\d.]*(-\d+)?"
ROCM = "/opt/rocm"
#: From 7.14 on, each release has such a folder in /opt/rocm, and the link `core` leads to the default one.
ROCM_CORE_FOLDER = r"core-\d{1,4}\.\d{1,4}(\.\d{1,4})?"
ROCM_VERSION_FILES = (
    "version",
    "version-dev",
    "version-hip-libraries",
    "version-hiprt",
    "version-hiprt-devel",
    "version-hip-sdk",
    "version-libs",
    "version-utils",
)

# `cpu MHz`, `clock` and `bogomips` vary between reads or boots, and are left out. Blank lines end entries.
CPUINFO_LINES = (
    r"^(processor|vendor_id|cpu family|model|model name|stepping|microcode|physical id|core id|apicid"
    r"|cpu|cpu model|Model Name|uarch|revision|CPU \w+|flags)\s*:|^$"
)


def system(section: Section) -> None:
    """Read the host's name, kernel release, distribution and uptime."""
    names = ["/proc/sys/kernel/hostname", "/etc/hostname"]
    with contextlib.suppress(OSError):
        if section.root.swapped and section.root.is_mount("/proc"):
            del names[0]  # A live procfs gives its reader's name: the container's, not the host's.
    section.read_first(*names)
    section.read_first("/proc/sys/kernel/osrelease", "/proc/version")
    section.read_first("/etc/os-release", "/usr/lib/os-release")
    section.read_volatile("/proc/uptime")


def cpu(section: Section) -> None:
    """Read which CPUs are online, their topology, and the lines of /proc/cpuinfo that do not vary."""
    online = section.read(CPUS + "/online")
    for name in section.listdir(CPUS, r"cpu\d+"):
        if online is None:
            section.read(f"{CPUS}/{name}/online")
        topology = f"{CPUS}/{name}/topology/"
        section.read_first(topology + "thread_siblings_list", topology + "thread_siblings")
        if (section.read(topology + "physical_package_id") or "").startswith("-"):
            section.read_first(topology + "core_siblings_list", topology + "core_siblings")
        section.read(topology + "core_id")
    lines = section.read("/proc/cpuinfo", CPUINFO_LINES)
    if lines:
        section.keep("/proc/cpuinfo", re.sub(r"(?m)^(flags\s*:)(.*)", _only_hypervisor, lines))


def _only_hypervisor(line: Match[str]) -> str:
    """Return a `flags` line with no flag but `hypervisor`. The others change with kernels and microcode."""
    return line.group(1) + (" hypervisor" if "hypervisor" in line.group(2).split() else "")


def memory(section: Section) -> None:
    """Read the total memory, and the CPUs and memory of each NUMA node."""
    section.read("/proc/meminfo", "^MemTotal:")
    section.read(NUMA + "/online")
    for name in section.listdir(NUMA, r"node\d+"):
        section.read(f"{NUMA}/{name}/cpulist")
        section.read(f"{NUMA}/{name}/meminfo", " MemTotal:")


def dmi(section: Section) -> None:
    """Read the names and versions of the BIOS, the system and the board."""
    for name in DMI_FILES.split():
        section.read_first(*(f"{folder}/{name}" for folder in DMI_FOLDERS))


def rocm(section: Section) -> None:
    """Read the version of each installed ROCm release, and the variables that choose the default."""
    section.listdir("/", "etc|opt")
    section.environment("ROCM_VER")
    section.link(ROCM)
    default = section.environment("ROCM_PATH") or ROCM
    installed = ["/opt/" + name for name in section.listdir("/opt", ROCM_FOLDER)]
    installed += [f"{ROCM}/{name}" for name in section.listdir(ROCM, ROCM_CORE_FOLDER)]
    for folder in [default, default + "/core", *installed]:
        section.read_first(*(f"{folder}/.info/{name}" for name in ROCM_VERSION_FILES))


def core_release(name: str) -> List[int]:
    """Return the numbers in a folder's name: "core-10.1" is [10, 1]."""
    return [int(number) for number in re.findall(r"\d+", name)]


def visibility(section: Section) -> None:
    """Keep the environment variables that hide GPUs from programs, such as ROCR_VISIBLE_DEVICES.

    They are not read when the probe reads a folder in place of the real `/`.
    """
    if section.root.swapped:
        section.absent_because = "the environment says nothing of a swapped root"
    else:
        section.dirs["$"] = [name for name in VISIBILITY_VARIABLES if section.environment(name) is not None]
