"""Keep the lines of the host's amdgpu.ids and pci.ids that name its GPUs."""

import re
from typing import List, Tuple

from .section import Section

AMDGPU_IDS = ("/opt/amdgpu/share/libdrm/amdgpu.ids", "/usr/share/libdrm/amdgpu.ids")
PCI_IDS = ("/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids", "/usr/share/pci.ids")


def models(section: Section) -> None:
    """Keep the lines of amdgpu.ids and pci.ids that give the model names of this host's GPUs."""
    all_ids = {(ids.get("vendor", ""), ids.get("device", "")) for ids in section.job.gpus.values()}
    wanted = sorted(
        (vendor, device) for vendor, device in all_ids if vendor in ("1002", "10de", "8086") and device
    )
    amd_devices = [device for vendor, device in wanted if vendor == "1002"]
    if amd_devices:
        _keep_amdgpu_ids(section, amd_devices)
    if wanted:
        _keep_pci_ids(section, wanted)


def _keep_amdgpu_ids(section: Section, devices: List[str]) -> None:
    """Keep the lines of amdgpu.ids for these device ids."""
    pattern = "(?i)^({}),".format("|".join(devices))
    for path in AMDGPU_IDS:
        if section.read(path, pattern) is not None:
            return


def _keep_pci_ids(section: Section, wanted: List[Tuple[str, str]]) -> None:
    """Keep the lines of pci.ids for these pairs of a vendor id and a device id."""
    for path in PCI_IDS:
        text = section.peek(path)
        if text is not None:
            section.files[path] = "".join(_pci_ids_entry("\n" + text, *ids) for ids in wanted)
            return


def _pci_ids_entry(text: str, vendor: str, device: str) -> str:
    """Return a vendor's line of pci.ids followed by one device's line, or "" if it is not listed."""
    block = re.search(rf"\n({vendor} .*\n)((?:[\t#].*\n)*)", text)
    line = re.search(rf"^\t{device} .*\n", block.group(2), re.MULTILINE) if block else None
    return block.group(1) + line.group() if block and line else ""
