"""The PCI tree of a simulated machine."""

import posixpath
import struct


class Link(str):
    """The target of a symlink."""


def link(files, path, target):
    """Add a relative symlink."""
    files[path] = Link(posixpath.relpath(target, posixpath.dirname(path)))


def device(files, path, vendor, device_id, pci_class, driver, numa_node=0):
    """Add the device at the end of `path`, below the bridges before it, and return its folder."""
    folder = f"/sys/devices/pci{path[0][:7]}/{'/'.join(path)}"
    link(files, f"/sys/bus/pci/devices/{path[-1]}", folder)
    attributes = {
        "vendor": f"0x{vendor}",
        "device": f"0x{device_id}",
        "class": f"0x{pci_class}",
        "revision": "0x00",
        "subsystem_vendor": f"0x{vendor}",
        "subsystem_device": f"0x{device_id}",
        "numa_node": numa_node,
        "uevent": (f"DRIVER={driver}\n" if driver else "")
        + f"PCI_CLASS={int(pci_class, 16):X}\nPCI_ID={vendor.upper()}:{device_id.upper()}",
    }
    if driver:
        link(files, f"{folder}/driver", f"/sys/bus/pci/drivers/{driver}")
    files |= {f"{folder}/{name}": value for name, value in attributes.items()}
    return folder


def trained(files, folder, width, most=16, speed=32.0, responding=True, fastest=32.0, aer=(0, 0, 0)):
    """Add the state and the error counts of a device's or a bridge's link."""
    files[f"{folder}/current_link_width"] = width if responding else 63
    files[f"{folder}/max_link_width"] = most
    files[f"{folder}/current_link_speed"] = f"{speed} GT/s PCIe" if responding else "Unknown"
    files[f"{folder}/max_link_speed"] = f"{fastest} GT/s PCIe"
    files[f"{folder}/config"] = bytes(64) if responding else b"\xff" * 64
    files[f"{folder}/aer_dev_correctable"] = f"RxErr 0\nBadTLP {aer[0]}\nTOTAL_ERR_COR {aer[0]}"
    files[f"{folder}/aer_dev_nonfatal"] = f"DLP 0\nCmpltTO {aer[1]}\nTOTAL_ERR_NONFATAL {aer[1]}"
    files[f"{folder}/aer_dev_fatal"] = f"DLP {aer[2]}\nCmpltTO 0\nTOTAL_ERR_FATAL {aer[2]}"


def card_config(as_root, responding=True, payload=256, read_request=4096):
    """Return a card's configuration space. Its capabilities are power management, then PCI Express."""
    config = bytearray(256)
    config[0x34], config[0x40:0x42], config[0x60] = 0x40, b"\x01\x60", 0x10
    control = (read_request.bit_length() - 8) << 12 | (payload.bit_length() - 8) << 5 | 0x1F
    struct.pack_into("<H", config, 0x68, control)
    return (bytes(config) if responding else b"\xff" * 256)[: 256 if as_root else 64]


def bridge_config(acs, as_root):
    """Return a bridge's configuration space. Its extended capabilities are error reporting, then ACS."""
    reporting = struct.pack("<I", 0x148 << 20 | 0x0001).ljust(0x48, b"\0")
    control = struct.pack("<IHH", 0x000D, 0x5F, 0x1D if acs else 0x01)
    return bytes(256) + reporting + control if as_root else bytes(64)
