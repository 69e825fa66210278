"""Read the PCI devices."""

import re
from typing import Dict, List, Mapping, Optional

from .section import Section

DEVICES = "/sys/bus/pci/devices"
CARDS = "/sys/class/drm"
ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
ID_FILES = "uevent class vendor device revision subsystem_vendor subsystem_device numa_node"

#: These are the class code prefixes of NICs (including InfiniBand), NVMe drives and NVSwitches.
NIC_CLASSES, NVME_CLASS, NVSWITCH_CLASS = ("02", "0c06"), "0108", "0680"


def devices(section: Section) -> None:
    """Read each device's ids and driver, and record in the job which devices later sections must read."""
    job = section.job
    for address in section.listdir(DEVICES, ADDRESS) or _find_through_drm(section):
        folder = f"{DEVICES}/{address}"
        path = section.links.get(folder) or section.link(folder)
        driver = section.link(folder + "/driver")
        virtual = section.link(folder + "/physfn")
        section.read_all(folder, ID_FILES)
        ids = job.ids[address] = read_ids(section.files, folder)
        # A display controller, an accelerator, or a device of unknown class may be a GPU.
        pci_class = job.classes[address] = ids.get("class", "03")
        if pci_class.startswith(("03", "12")):
            job.gpus[address] = ids
        if virtual:
            job.virtual.add(address)
        is_card = pci_class.startswith((*NIC_CLASSES, NVME_CLASS, NVSWITCH_CLASS))
        if address in job.gpus or (is_card and not virtual):
            job.cards[address] = path or ""
            if driver:
                job.drivers.add(driver.rpartition("/")[2])


def _find_through_drm(section: Section) -> List[str]:
    """Find cards in a copy of sysfs that has /sys/class/drm but no bus. Keep them under the bus's paths."""
    if not section.root.swapped or section.unread:
        return []
    addresses = []
    for card in section.listdir(CARDS, r"card\d+"):
        device = f"{CARDS}/{card}/device"
        match = re.search(f"PCI_SLOT_NAME=({ADDRESS})", section.peek(device + "/uevent") or "")
        if match:
            folder = f"{DEVICES}/{match.group(1)}"
            section.links[folder] = section.root.alias(folder, device)
            addresses.append(match.group(1))
    return addresses


def read_ids(files: Mapping[str, str], folder: str) -> Dict[str, str]:
    """Return a device's ids as bare hex, each from its own file or else from `uevent`."""
    uevent = files.get(folder + "/uevent", "")
    ids = {}
    for name, digits, in_uevent in (
        ("class", 6, r"PCI_CLASS=(\w+)"),
        ("vendor", 4, r"PCI_ID=(\w+)"),
        ("device", 4, r"PCI_ID=\w+:(\w+)"),
        ("subsystem_vendor", 4, r"PCI_SUBSYS_ID=(\w+)"),
        ("subsystem_device", 4, r"PCI_SUBSYS_ID=\w+:(\w+)"),
        ("revision", 2, None),
    ):
        match = re.match(r"0x(\w+)", files.get(f"{folder}/{name}", ""))
        if not match and in_uevent:
            match = re.search(in_uevent, uevent)
        value = match.group(1).lower().zfill(digits) if match else ""
        if re.fullmatch("[0-9a-f]" * digits, value):
            ids[name] = value
    return ids


def addresses_in(path: Optional[str]) -> List[str]:
    """Return the PCI addresses in a sysfs path, from the root port downwards."""
    return [part for part in (path or "").split("/") if re.fullmatch(ADDRESS, part)]


def bridges_above(path: Optional[str]) -> List[str]:
    """Return the bridges in a device's sysfs path, root port first."""
    return addresses_in(path)[:-1]


def is_asleep(section: Section, address: str) -> bool:
    """Return whether runtime power management has suspended the device. Some reads would wake it."""
    status = section.peek(f"{DEVICES}/{address}/power/runtime_status")
    return (status or "").startswith("suspend")
