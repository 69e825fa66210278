"""Read the disks inside the machine, without loop devices, USB sticks and network storage."""

import re

from .pci import addresses_in
from .section import Section

NVME = "/sys/class/nvme"
BLOCK = "/sys/block"
NOT_INSIDE = re.compile(r"/virtual/|/usb\d+/|/session\d+/|/rport-|/virtio\d+/")


def nvme(section: Section) -> None:
    """Read the model, ids, state and size of each physical NVMe drive."""
    for name in section.names(NVME) or []:
        folder = f"{NVME}/{name}"
        sysfs_path = section.place(folder)
        if addresses_in(sysfs_path) and not section.job.virtual.intersection(addresses_in(sysfs_path)):
            section.dirs.setdefault(NVME, []).append(name)
            section.links[folder] = sysfs_path
            section.read_all(folder, "model serial firmware_rev state")
            for namespace in section.listdir(folder, r"nvme\d+(c\d+)?n\d+"):
                section.read(f"{folder}/{namespace}/size")


def scsi(section: Section) -> None:
    """Read the model, ids, state and size of each SATA, SAS or RAID disk."""
    names = section.names(BLOCK)
    if names is None:
        return
    kept = section.dirs[BLOCK] = []
    for name in filter(re.compile("sd[a-z]+").fullmatch, names):
        folder = f"{BLOCK}/{name}"
        sysfs_path = section.place(folder)
        over_network = any(
            section.job.classes.get(address, "").startswith("02") for address in addresses_in(sysfs_path)
        )
        if NOT_INSIDE.search(sysfs_path) or over_network:
            continue
        kept.append(name)
        if sysfs_path:
            section.links[folder] = sysfs_path
        section.read_all(folder, "size queue/rotational device/vendor device/model device/rev device/state")
        section.read_if_known(folder + "/device/wwid")  # This fails for a disk that has none.
        # The kernel cached these pages when it found the disk: the serial, and ATA's IDENTIFY data.
        for page in ("vpd_pg80", "vpd_pg89"):
            section.read_hex(f"{folder}/device/{page}", 0, 160)
            section.unread.pop(f"{folder}/device/{page}", None)  # Not every disk has them.
