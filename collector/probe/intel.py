"""Read the files that Intel's i915 and xe drivers add to a GPU."""

from .pci import DEVICES, is_asleep
from .section import Section


def devices(section: Section) -> None:
    """Read the highest clock, the memory size and the power cap of each Intel GPU that is awake."""
    for address, ids in section.job.gpus.items():
        folder = f"{DEVICES}/{address}"
        if ids.get("vendor") != "8086":
            continue
        if is_asleep(section, address):
            section.skip(folder, "asleep")
            continue
        section.read(folder + "/tile0/gt0/freq0/rp0_freq")
        for card in section.listdir(folder + "/drm", r"card\d+"):
            section.read_all(f"{folder}/drm/{card}", "gt_RP0_freq_mhz lmem_total_bytes")
        for tile in section.listdir(folder, r"tile\d+"):
            name = "physical_vram_size_bytes"
            section.read_first(f"{folder}/{tile}/memory/{name}", f"{folder}/{tile}/{name}")
        for hwmon in section.listdir(folder + "/hwmon", r"hwmon\d+"):
            section.read_first(*(f"{folder}/hwmon/{hwmon}/power{number}_max" for number in (1, 2)))
