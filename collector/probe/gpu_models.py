"""Keep the lines of the host's amdgpu.ids and pci.ids that name its GPUs."""

import re

from .section import Section

AMDGPU_IDS = ("/opt/amdgpu/share/libdrm/amdgpu.ids", "/usr/share/libdrm/amdgpu.ids")
PCI_IDS = ("/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids", "/usr/share/pci.ids")


def models(section: Section) -> None:
    wanted = sorted({(ids.get("vendor", ""), ids.get("device", "")) for ids in section.job.gpus.values()})
    wanted = [(vendor, device) for vendor, device in wanted if vendor in ("1002", "10de", "8086") and device]
    amd_devices = [device for vendor, device in wanted if vendor == "1002"]
    for path in AMDGPU_IDS if amd_devices else ():
        if section.read(path, "(?i)^({}),".format("|".join(amd_devices))) is not None:
            break
    for path in PCI_IDS if wanted else ():
        text = section.peek(path)
        if text is not None:
            section.files[path] = "".join(_pci_ids_entry("\n" + text, *ids) for ids in wanted)
            break


def _pci_ids_entry(text: str, vendor: str, device: str) -> str:
    """A vendor's line and, from the block below it, one device's."""
    block = re.search(rf"\n({vendor} .*\n)((?:[\t#].*\n)*)", text)
    line = re.search(rf"^\t{device} .*\n", block.group(2), re.MULTILINE) if block else None
    return block.group(1) + line.group() if block and line else ""
