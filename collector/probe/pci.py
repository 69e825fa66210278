"""PCI devices, and the links between each GPU and its root port."""

import re
from typing import Dict, List, Mapping, Optional

from .section import Section

DEVICES = "/sys/bus/pci/devices"
CARDS = "/sys/class/drm"
ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
ID_FILES = "uevent class vendor device revision subsystem_vendor subsystem_device numa_node"


def devices(section: Section) -> None:
    for address in section.listdir(DEVICES, ADDRESS) or _find_through_drm(section):
        folder = f"{DEVICES}/{address}"
        path = section.links.get(folder) or section.link(folder)
        section.link(folder + "/driver")
        section.link(folder + "/physfn")
        section.read_all(folder, ID_FILES)
        ids = read_ids(section.files, folder)
        # Display controllers, accelerators, and whatever will not say what it is.
        if ids.get("class", "03")[:2] in ("03", "12"):
            section.job.gpus[address] = dict(ids, path=path or "")


def _find_through_drm(section: Section) -> List[str]:
    """A copy of sysfs may have the cards and not the bus. Their files are kept under the bus's paths."""
    addresses = []
    for card in section.listdir(CARDS, r"card\d+") if section.root.swapped and not section.unread else []:
        device = f"{CARDS}/{card}/device"
        found = re.search(f"PCI_SLOT_NAME=({ADDRESS})", section.peek(device + "/uevent") or "")
        if found:
            folder = f"{DEVICES}/{found.group(1)}"
            section.links[folder] = section.root.alias(folder, device)
            addresses.append(found.group(1))
    return addresses


def read_ids(files: Mapping[str, str], folder: str) -> Dict[str, str]:
    """A device's ids as bare hex, each from its own file or else from `uevent`."""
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
        found = re.match(r"0x(\w+)", files.get(f"{folder}/{name}", ""))
        if not found and in_uevent:
            found = re.search(in_uevent, uevent)
        value = found.group(1).lower().zfill(digits) if found else ""
        if re.fullmatch("[0-9a-f]" * digits, value):
            ids[name] = value
    return ids


def bridges_above(path: Optional[str]) -> List[str]:
    """The bridges in a device's sysfs path, root port first."""
    return [part for part in (path or "").split("/") if re.fullmatch(ADDRESS, part)][:-1]


def is_asleep(section: Section, address: str) -> bool:
    """Whether runtime power management has the device, which some reads would wake."""
    status = section.peek(f"{DEVICES}/{address}/power/runtime_status")
    return (status or "").startswith("suspend")


def links(section: Section) -> None:
    for address, ids in section.job.gpus.items():
        folder = f"{DEVICES}/{address}"
        if is_asleep(section, address):
            section.skip(folder, "asleep")
            continue
        # Revision and class, from the device itself: all ones if it has fallen off the bus.
        # Its ids would not do, since a healthy virtual function gives all ones for those.
        section.read_hex(folder + "/config", 8, 4)
        for hop in [*bridges_above(ids["path"]), address]:
            section.read(f"{DEVICES}/{hop}/current_link_width")
