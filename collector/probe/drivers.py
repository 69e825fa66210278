"""Which GPU kernel modules are loaded, and their versions."""

from .section import Section

MODULES = "/sys/module"
GPU_MODULES = "amdgpu|nvidia|nouveau|i915|xe"
NVIDIA_VERSION = "/proc/driver/nvidia/version"


def modules(section: Section) -> None:
    for name in section.listdir(MODULES, GPU_MODULES):
        section.read(f"{MODULES}/{name}/version")
    section.read(NVIDIA_VERSION)
