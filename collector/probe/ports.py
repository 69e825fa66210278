"""Read the health of ports: InfiniBand's state and counters, RoCE's GIDs, and Ethernet's carrier."""

import errno
import os
import re
from typing import Dict, Iterator, Optional, Tuple

from .network import INTERFACES, RDMA, physical_entries
from .pci import DEVICES, addresses_in
from .pcie import ids_of
from .section import Section

#: The files in a port's `counters`, by the field that each gives.
COUNTERS = {
    "link_downed": "link_downed",
    "link_recoveries": "link_error_recovery",
    "symbol_errors": "symbol_error",
    "receive_errors": "port_rcv_errors",
    "integrity_errors": "local_link_integrity_errors",
    "buffer_overruns": "excessive_buffer_overrun_errors",
}
FABRIC_MANAGERS = "it belongs to Fabric Manager"
CONNECTX_7, INFINIBAND_CLASS = ("15b3", "1021"), "020700"
MAX_VPD_BYTES = 4096
INVALID = "error: " + os.strerror(errno.EINVAL)
#: Kernels differ in how they fail the read of an empty entry of a GID table.
EMPTY_ENTRY = ["error: " + os.strerror(code) for code in (errno.EINVAL, errno.EAGAIN, errno.ENODATA)]


def states(section: Section) -> None:
    """Read the physical state of each InfiniBand port, and the GID table of each RoCE port that is up."""
    for device, port, layer, is_up in _ports(section):
        if layer == "InfiniBand":
            section.read_if_known(port + "/phys_state")
        elif layer == "Ethernet" and is_up:
            _gid_table(section, device, port)


def errors(section: Section) -> None:
    """Read the error counters of each InfiniBand port that is up."""
    for device, port, layer, is_up in _ports(section):
        folder = port + "/counters"
        if layer != "InfiniBand" or not is_up:
            section.skip(folder, "not an InfiniBand port that is up")
        elif _belongs_to_fabric_manager(section, device):
            section.skip(folder, FABRIC_MANAGERS)
        else:
            for path in (f"{folder}/{name}" for name in COUNTERS.values()):
                # Firmware that refuses one counter refuses all, and the kernel logs each refusal.
                # Older kernels answer "N/A (no PMA)" where newer ones fail.
                if "N/A" in (section.read(path) or "") or section.unread.get(path) == INVALID:
                    section.unread.pop(path, None)
                    section.skip(folder, "its firmware refuses")
                    break


def carrier(section: Section) -> None:
    """Keep how often each interface lost its link. Before Linux 4.16, only the changes are counted."""
    for name in physical_entries(section, INTERFACES):
        section.read_first(f"{INTERFACES}/{name}/carrier_down_count", f"{INTERFACES}/{name}/carrier_changes")


def _ports(section: Section) -> Iterator[Tuple[str, str, str, bool]]:
    """Yield each RDMA port's device folder, its own folder, its link layer, and whether it is up."""
    for name in physical_entries(section, RDMA):
        device = f"{RDMA}/{name}"
        for number in section.listdir(device + "/ports", r"\d+"):
            port = f"{device}/ports/{number}"
            layer, state = (section.peek_if_known(f"{port}/{file}") or "" for file in ("link_layer", "state"))
            yield device, port, layer.strip(), state.startswith("4:")


def _belongs_to_fabric_manager(section: Section, device: str) -> bool:
    """Return whether a device is part of the ConnectX-7 through which Fabric Manager reaches NVSwitches."""
    address = "".join(addresses_in(section.links.get(device))[-1:])
    ids = ids_of(section, address)
    if ids.device and (ids.vendor, ids.device) != CONNECTX_7:
        return False
    # An adapter has at most two InfiniBand ports. That of an HGX baseboard shows four functions.
    functions = [ids_of(section, address[:-1] + number) for number in "0123"]
    if all(function == (*CONNECTX_7, INFINIBAND_CLASS) for function in functions):
        return True
    # The product data comes last, since only root may read it, and the card's firmware has to answer.
    path = f"{DEVICES}/{address}/vpd" if address else device + "/device/vpd"
    data = section.peek_part(path, 0, MAX_VPD_BYTES)
    section.unread.pop(path, None)
    return b"SMDL" in (data or b"")


def _gid_table(section: Section, device: str, port: str) -> None:
    """Keep the first GID entry of each interface, RoCE version and kind of address.

    The version is kept as `gid_attrs/types/N`, and the kind as `gids/N/kind`. A container's interface adds
    entries too, so only the port's own interface and its VLANs count.
    """
    port_interface = _read_gid_entry(section, port + "/gid_attrs/ndevs/0")
    if not port_interface or not _is_on_host(section, device, port_interface):
        return
    first_indexes: Dict[Tuple[str, str, str], int] = {}
    for index in sorted(int(name) for name in section.names(port + "/gids") or [] if name.isdecimal()):
        kind = _address_kind(_read_gid_entry(section, f"{port}/gids/{index}"))
        interface = kind and _read_gid_entry(section, f"{port}/gid_attrs/ndevs/{index}")
        if not kind or not interface:
            continue
        if interface == port_interface or (kind != "link-local" and _is_vlan(section, interface)):
            version = _read_gid_entry(section, f"{port}/gid_attrs/types/{index}")
            if version:
                first_indexes.setdefault((interface, version, kind), index)
    # A table that was read only in part would look like another table.
    if not any((path + "/").startswith((port + "/", INTERFACES + "/")) for path in section.unread):
        for (_, version, kind), index in first_indexes.items():
            section.files[f"{port}/gid_attrs/types/{index}"] = version + "\n"
            section.files[f"{port}/gids/{index}/kind"] = kind + "\n"


def _read_gid_entry(section: Section, path: str) -> str:
    """Return one file of a GID table, or "" if the entry is empty. An empty entry is not an error."""
    text = section.peek(path)
    if section.unread.get(path) in EMPTY_ENTRY:
        del section.unread[path]
    return (text or "").strip()


def _address_kind(gid: str) -> Optional[str]:
    """Return the kind of address in a GID, or None if the entry is empty."""
    if not re.fullmatch(r"([0-9a-f]{4}:){7}[0-9a-f]{4}", gid) or gid.endswith(":0000" * 7):
        return None
    if gid.startswith("0000:" * 5 + "ffff:"):
        return "IPv4"
    return "link-local" if gid.startswith("fe80:") else "IPv6"


def _is_on_host(section: Section, device: str, interface: str) -> bool:
    """Return whether a device's interface is still on the host, and was not moved into a container.

    The name alone is no proof, because a container may give it the name of one of the host's interfaces.
    """
    sysfs_path = section.place(f"{INTERFACES}/{interface}")
    is_bond = "/virtual/" in sysfs_path
    return is_bond or (
        bool(sysfs_path) and addresses_in(sysfs_path) == addresses_in(section.links.get(device, sysfs_path))
    )


def _is_vlan(section: Section, interface: str) -> bool:
    return "DEVTYPE=vlan" in (section.peek(f"{INTERFACES}/{interface}/uevent") or "")
