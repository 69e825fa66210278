"""Physical network ports. Interfaces that come and go with containers and guests are left out."""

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
    for name in _physical(section, INTERFACES):
        folder = f"{INTERFACES}/{name}"
        section.read_all(folder, "type mtu address addr_assign_type dev_port bonding_slave/perm_hwaddr")
        if (section.read(folder + "/operstate") or "").startswith(("up", "unknown")):
            section.read_if_known(folder + "/speed")
        devices = addresses_in(section.links[folder])
        if not section.root.swapped and not (devices and is_asleep(section, devices[-1])):
            _firmware(section, name)


def rdma(section: Section) -> None:
    for name in _physical(section, RDMA):
        folder = f"{RDMA}/{name}"
        section.read_all(folder, "fw_ver board_id hca_type node_guid")
        for port in section.listdir(folder + "/ports", r"\d+"):
            section.read_all(f"{folder}/ports/{port}", "state link_layer")
            section.read_if_known(f"{folder}/ports/{port}/rate")
            if section.files.get(f"{folder}/ports/{port}/link_layer", "").startswith("InfiniBand"):
                section.read_if_known(f"{folder}/ports/{port}/gids/0")


def _physical(section: Section, folder: str) -> List[str]:
    names = section.names(folder)
    if names is None:
        return []
    kept = section.dirs[folder] = []
    for name in names:
        entry = f"{folder}/{name}"
        place = section.place(entry)
        if _is_own_port(section, entry, place) if folder == INTERFACES else _is_hardware(name, place):
            devices = addresses_in(place)
            if not NOT_AN_ADAPTER.search(place) and not section.job.virtual.intersection(devices):
                kept.append(name)
                section.links.update({entry: place} if place else {})
    return kept


def _is_hardware(name: str, place: str) -> bool:
    """False for software RDMA and a ConnectX-8's management device. A copy of sysfs may lack `place`."""
    return not name.startswith(("rxe", "siw", "smi")) and (not place or bool(addresses_in(place)))


def _is_own_port(section: Section, entry: str, place: str) -> bool:
    if not place or "/virtual/" in place:
        return False
    port_name = section.peek_if_known(entry + "/phys_port_name") or ""
    # An InfiniBand partition's interface shares its parent's device, and has the parent as its iflink.
    link, index = (section.peek_if_known(f"{entry}/{name}") for name in ("iflink", "ifindex"))
    return not REPRESENTOR.fullmatch(port_name) and (link == index or link in (None, "0\n"))


def _firmware(section: Section, name: str) -> None:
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
