"""What NVIDIA's kernel driver shows in procfs."""

from .pci import ADDRESS, is_asleep
from .section import Section

GPUS = "/proc/driver/nvidia/gpus"
SWITCHES = "/proc/driver/nvidia-nvswitch/devices"

# Of the `nvml` section, whose own module is imported only where there is a GPU for it.
NVML = "nvml"
NOT_SUPPORTED = "N/A"


def devices(section: Section) -> None:
    for address in section.listdir(GPUS, "(?i)" + ADDRESS):
        path = f"{GPUS}/{address}/information"
        if is_asleep(section, address):
            section.skip(path, "asleep")
        else:
            section.read(path, "^(?!IRQ:)")  # The interrupt changes when the GPU is first opened.
    for address in section.listdir(SWITCHES, "(?i)" + ADDRESS):
        section.read(f"{SWITCHES}/{address}/information", "^BIOS Version:")


def through_nvml(section: Section) -> None:
    if not section.job.options.nvml:
        section.absent_because = "the inventory turns it off"
    elif not section.names(GPUS):  # NVML would load the kernel module.
        section.absent_because = "NVIDIA's driver is not loaded, or has no GPU"
    else:
        from . import nvml  # ctypes is slow to import.

        nvml.devices(section)
