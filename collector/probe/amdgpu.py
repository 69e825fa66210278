"""Read the files that the amdgpu driver adds to a PCI device."""

import re
from typing import List

from .pci import DEVICES, is_asleep
from .section import Section

CACHED_FILES = (
    "vbios_version product_name product_number serial_number unique_id mem_info_vram_total"
    " mem_info_vram_vendor current_compute_partition current_memory_partition xgmi_physical_id vbios_build"
)
#: A block's counts are in BLOCK_err_count, or with newer drivers in aca_BLOCK.
RAS_COUNTS = r"aca_\w{1,32}|\w{1,32}_err_count"
BAD_PAGES = "gpu_vram_bad_pages"


def devices(section: Section) -> None:
    """Read each AMD GPU's ids and firmware versions. The driver has these cached, so no GPU is woken."""
    for address in _addresses(section):
        folder = f"{DEVICES}/{address}"
        section.read_all(folder, CACHED_FILES)
        for name in section.listdir(folder + "/fw_version", r"\w+"):
            section.read(f"{folder}/fw_version/{name}")


def power(section: Section) -> None:
    """Read each AMD GPU's clock levels, PCIe widths, performance level and power cap.

    These files go through power management, so a read can block, fail, or wake a GPU. Sleeping GPUs are
    skipped.
    """
    for address in _addresses(section):
        folder = f"{DEVICES}/{address}"
        if is_asleep(section, address):
            section.skip(folder, "asleep")
            continue
        for path in (folder + "/pp_dpm_sclk", folder + "/pp_dpm_mclk"):
            levels = section.read_volatile(path)
            if levels is not None:
                section.files[path] = highest_level(levels)
        levels = section.peek(folder + "/pp_dpm_pcie")
        if levels is not None:
            section.files[folder + "/pp_dpm_pcie"] = " ".join(re.findall(r"\bx\d+", levels))
        section.read(folder + "/power_dpm_force_performance_level")
        for hwmon in section.listdir(folder + "/hwmon", r"hwmon\d+"):
            section.read(f"{folder}/hwmon/{hwmon}/power1_cap")


def errors(section: Section) -> None:
    """Read the counts of errors. That queries the hardware, so sleeping GPUs are skipped.

    The section also lists the GPUs that are bound to amdgpu, because only for those does a missing file mean
    that there is no such counter. Never read `xgmi_error` here: reading it clears it.
    """
    for address in _addresses(section):
        folder = f"{DEVICES}/{address}"
        if is_asleep(section, address):
            section.skip(folder, "asleep")
            continue
        if (section.attempt(section.root.readlink, folder + "/driver") or "").endswith("/amdgpu"):
            section.dirs.setdefault(DEVICES, []).append(address)
        for name in section.listdir(folder + "/ras", f"{RAS_COUNTS}|{BAD_PAGES}"):
            section.read(f"{folder}/ras/{name}")
        section.read(folder + "/pcie_replay_count")


def highest_level(text: str) -> str:
    """Return the highest clock level in a `pp_dpm_*` file. Unlike the current level, load does not change it.

    Recent GPUs print the live clock, starred, as a line between their two limits, and a boost
    can take it past the upper one. Where that line is a real level, it is not the highest.
    """
    levels = re.findall(r"^ ?\d+: *(\d{1,6}) ?mhz *(\*?)", text, re.MULTILINE | re.IGNORECASE)
    if len(levels) == 3 and levels[1][1]:
        del levels[1]
    return f"{max(int(mhz) for mhz, _ in levels)}Mhz" if levels else ""


def _addresses(section: Section) -> List[str]:
    """Return the addresses of the GPUs whose vendor is AMD or unknown."""
    return [address for address, ids in section.job.gpus.items() if ids.get("vendor", "1002") == "1002"]
