"""What NVIDIA's kernel driver shows in procfs."""

from .pci import ADDRESS, is_asleep
from .section import Section

GPUS = "/proc/driver/nvidia/gpus"


def devices(section: Section) -> None:
    for address in section.listdir(GPUS, "(?i)" + ADDRESS):
        path = f"{GPUS}/{address}/information"
        if is_asleep(section, address):
            section.skip(path, "asleep")
        else:
            section.read(path, "^(?!IRQ:)")  # The interrupt changes when the GPU is first opened.
