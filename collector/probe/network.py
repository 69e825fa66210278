"""Read the physical network ports. Interfaces that come and go with containers and guests are left out."""

import array
import fcntl
import re
import struct
from typing import List

from .pci import addresses_in, is_asleep
from .section import Section

INTERFACES = "/sys/class/net"
RDMA = "/sys/class/infiniband"
DRIVER_INFO = "ETHTOOL_GDRVINFO"

SIOCETHTOOL, ETHTOOL_GDRVINFO = 0x8946, 3
DRVINFO_SIZE, FW_VERSION = 196, slice(68, 100)  # of struct ethtool_drvinfo

NOT_AN_ADAPTER = re.compile(r"/virtual/|/usb\d+/|\.sf\.\d+/")
REPRESENTOR = re.compile(r"(c\d+)?pf\d+(vf\d+|sf\d+)?\s*")  # This is a virtual function's switch port.


def interfaces(section: Section) -> None:
    """Read the type, address, state, speed and firmware of each physical interface."""
    for name in physical_entries(section, INTERFACES):
        folder = f"{INTERFACES}/{name}"
        section.read_all(folder, "type mtu address addr_assign_type dev_port bonding_slave/perm_hwaddr")
        if (section.read(folder + "/operstate") or "").startswith(("up", "unknown")):
            section.read_if_known(folder + "/speed")
        devices = addresses_in(section.links[folder])
        if not section.root.swapped and not (devices and is_asleep(section, devices[-1])):
            _firmware(section, name)


def rdma(section: Section) -> None:
    """Read the firmware, ids and ports of each physical RDMA device."""
    for name in physical_entries(section, RDMA):
        folder = f"{RDMA}/{name}"
        section.read_all(folder, "fw_ver board_id hca_type node_guid")
        for port in section.listdir(folder + "/ports", r"\d+"):
            section.read_all(f"{folder}/ports/{port}", "state link_layer")
            section.read_if_known(f"{folder}/ports/{port}/rate")
            if section.files.get(f"{folder}/ports/{port}/link_layer", "").startswith("InfiniBand"):
                section.read_if_known(f"{folder}/ports/{port}/gids/0")


def physical_entries(section: Section, folder: str) -> List[str]:
    """Keep and return the names in INTERFACES or RDMA that belong to physical adapters."""
    names = section.names(folder)
    if names is None:
        return []
    kept = section.dirs[folder] = []
    for name in names:
        entry = f"{folder}/{name}"
        sysfs_path = section.place(entry)
        is_physical = (
            _is_physical_port(section, entry, sysfs_path)
            if folder == INTERFACES
            else _is_hardware(name, sysfs_path)
        )
        if not is_physical or NOT_AN_ADAPTER.search(sysfs_path):
            continue
        if section.job.virtual.intersection(addresses_in(sysfs_path)):
            continue
        kept.append(name)
        if sysfs_path:
            section.links[entry] = sysfs_path
    return kept


def _is_hardware(name: str, sysfs_path: str) -> bool:
    """Return whether an RDMA device is an adapter, and not software or a ConnectX-8's management device.

    `sysfs_path` is empty in a copy of sysfs that lacks the symlink.
    """
    return not name.startswith(("rxe", "siw", "smi")) and (not sysfs_path or bool(addresses_in(sysfs_path)))


def _is_physical_port(section: Section, entry: str, sysfs_path: str) -> bool:
    """Return whether an interface is a port itself, and not virtual, a representor or a partition of one."""
    if not sysfs_path or "/virtual/" in sysfs_path:
        return False
    port_name = section.peek_if_known(entry + "/phys_port_name") or ""
    # An InfiniBand partition's interface shares its parent's device, and has the parent as its iflink.
    link, index = (section.peek_if_known(f"{entry}/{name}") for name in ("iflink", "ifindex"))
    return not REPRESENTOR.fullmatch(port_name) and (link == index or link in (None, "0\n"))


def _firmware(section: Section, name: str) -> None:
    """Keep an interface's firmware version, from the ioctl that `ethtool -i` uses."""
    import socket  # socket is slow to import.

    info = array.array("B", struct.pack("I", ETHTOOL_GDRVINFO).ljust(DRVINFO_SIZE, b"\0"))
    request = struct.pack("16sP", name.encode("utf-8", "surrogateescape"), info.buffer_info()[0])

    def query(_: str) -> str:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
            fcntl.ioctl(handle, SIOCETHTOOL, request.ljust(40, b"\0"))
        return info.tobytes()[FW_VERSION].partition(b"\0")[0].decode("utf-8", "replace")

    key = f"{DRIVER_INFO}/{name}/fw_version"
    section.keep(key, section.attempt(query, key))
    section.unread.pop(key, None)  # Not every driver has this call.
