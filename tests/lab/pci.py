"""The PCI tree of a simulated machine."""

import posixpath
import struct


class Link(str):
    """The target of a symlink."""


def link(files, path, target):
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


def trained(files, folder, width, most=16, speed=32.0, responding=True):
    """The link of a device or bridge."""
    files[f"{folder}/current_link_width"] = width if responding else 63
    files[f"{folder}/max_link_width"] = most
    files[f"{folder}/current_link_speed"] = f"{speed} GT/s PCIe" if responding else "Unknown"
    files[f"{folder}/config"] = bytes(64) if responding else b"\xff" * 64


def bridge_config(acs, as_root):
    """Error reporting comes first among its extended capabilities, then ACS."""
    reporting = struct.pack("<I", 0x148 << 20 | 0x0001).ljust(0x48, b"\0")
    control = struct.pack("<IHH", 0x000D, 0x5F, 0x1D if acs else 0x01)
    return bytes(256) + reporting + control if as_root else bytes(64)
