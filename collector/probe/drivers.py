"""Read which GPU kernel modules are loaded, and the versions of those and of the other cards' drivers."""

import re

from .section import Section

MODULES = "/sys/module"
GPU_MODULES = "amdgpu|nvidia|nouveau|i915|xe"
NVIDIA_VERSION = "/proc/driver/nvidia/version"


def modules(section: Section) -> None:
    """Read the versions of the loaded GPU kernel modules, and of the drivers of the other PCI cards."""
    wanted = "|".join([GPU_MODULES, *(re.escape(name.replace("-", "_")) for name in section.job.drivers)])
    for name in section.listdir(MODULES, wanted):
        section.read(f"{MODULES}/{name}/version")
    section.read(NVIDIA_VERSION)
