"""Read the files of NVIDIA's kernel driver in procfs."""

from .pci import ADDRESS, is_asleep
from .section import Section

GPUS = "/proc/driver/nvidia/gpus"
SWITCHES = "/proc/driver/nvidia-nvswitch/devices"

# These belong to the `nvml` section. They are here so that their users need not import ctypes.
NVML = "nvml"
NOT_SUPPORTED = "N/A"
NOT_IN_RELEASE = "skipped: not in this release of NVML"
#: The bits of the reasons for slow clocks that the hardware itself sets.
HW_SLOWDOWN, HW_THERMAL, HW_POWER_BRAKE = 0x08, 0x40, 0x80


def devices(section: Section) -> None:
    """Read the `information` file of each NVIDIA GPU that is awake, and of each NVSwitch."""
    for address in section.listdir(GPUS, "(?i)" + ADDRESS):
        path = f"{GPUS}/{address}/information"
        if is_asleep(section, address):
            section.skip(path, "asleep")
        else:
            section.read(path, "^(?!IRQ:)")  # The interrupt changes when the GPU is first opened.
    for address in section.listdir(SWITCHES, "(?i)" + ADDRESS):
        section.read(f"{SWITCHES}/{address}/information", "^BIOS Version:")
