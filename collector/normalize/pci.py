"""The PCI bus: its devices, which of them are GPUs, and their links."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from collector.capture import Evidence
from collector.facts import ABSENT, Absent
from collector.normalize.values import clean, integer, listing, search, text
from collector.probe.pci import ADDRESS, DEVICES, ID_FILES, bridges_above, read_ids
from collector.records import Gpu, PciDevice

GPU_VENDORS = {"1002": "amd", "10de": "nvidia", "8086": "intel"}
BMC_VGA_CHIPS = {("1002", "515e"), ("1002", "4752")}  # ATI ES1000 and Rage XL
LINK_WIDTHS = {1, 2, 4, 8, 12, 16, 32}
DEAD_LINK_WIDTH = 63  # All ones, from a device that no longer answers.


@dataclass(frozen=True)
class Bus:
    devices: dict[str, PciDevice]
    bridges: dict[str, list[str]]  # above each device, root port first
    virtual: set[str]  # SR-IOV functions, which come and go with guests
    doubtful: set[str]  # could not be told from those
    listed: bool
    failed: bool

    def physical(self) -> list[PciDevice]:
        return [device for address, device in self.devices.items() if address not in self.virtual]


def read_bus(evidence: Evidence) -> Bus:
    devices, bridges, virtual = {}, {}, set()
    listed = listing(evidence, DEVICES, ADDRESS)
    through_drm = [
        found[1] for path in evidence.links if (found := re.fullmatch(f"{DEVICES}/({ADDRESS})", path))
    ]
    for address in listed or through_drm:
        folder = f"{DEVICES}/{address}"
        paths = [f"{folder}/{name}" for name in ID_FILES.split()]
        if not any(path in evidence.files or evidence.failed(path) for path in paths):
            continue  # A link whose device has gone.
        devices[address] = _device(evidence, address)
        bridges[address] = bridges_above(evidence.links.get(folder))
        if f"{folder}/physfn" in evidence.links:
            virtual.add(address)
    doubtful = {address for address in devices if evidence.failed(f"{DEVICES}/{address}/physfn")}
    # No machine with a PCI bus has an empty one: that is a sandbox, or a partial copy.
    return Bus(
        devices, bridges, virtual, doubtful, listed=bool(listed and devices), failed=evidence.failed(DEVICES)
    )


def _device(evidence: Evidence, address: str) -> PciDevice:
    folder = f"{DEVICES}/{address}"
    ids = read_ids(evidence.files, folder)
    board = ids.get("subsystem_vendor"), ids.get("subsystem_device")
    numa_node = integer(text(evidence, f"{folder}/numa_node"))
    return PciDevice(
        pci_address=address,
        vendor_id=ids.get("vendor"),
        device_id=ids.get("device"),
        pci_class=ids.get("class"),
        revision=ids.get("revision"),
        subsystem_id="{}:{}".format(*board) if all(board) else None,
        driver=_driver(evidence, folder),
        numa_node=ABSENT if numa_node == -1 else numa_node,
    )


def _driver(evidence: Evidence, folder: str) -> str | Absent | None:
    link = evidence.links.get(f"{folder}/driver", "")
    uevent = evidence.files.get(f"{folder}/uevent")
    name = clean(link.rstrip("/").rpartition("/")[2]) or search(r"^DRIVER=(.*)", uevent)
    if name or uevent:
        return name or ABSENT
    looked = f"{folder}/vendor" in evidence.files and not evidence.failed(f"{folder}/driver")
    return ABSENT if looked and not evidence.failed(f"{folder}/uevent") else None


def is_gpu(device: PciDevice) -> bool | None:
    """None if too little could be read to tell."""
    vendor, base_class = device.vendor_id, (device.pci_class or "")[:2]
    if (vendor and vendor not in GPU_VENDORS) or base_class not in ("", "03", "12"):
        return False
    if not vendor or not base_class:
        return None
    # Only AMD's accelerators (class 12) are GPUs; Intel's are NPUs.
    return (base_class == "03" or vendor == "1002") and (vendor, device.device_id) not in BMC_VGA_CHIPS


def gpu(bus: Bus, links: Evidence, address: str) -> Gpu:
    """What the bus says of a GPU."""
    device = bus.devices.get(address)
    if device is None:
        return Gpu(pci_address=address)
    paths = [f"{DEVICES}/{hop}/current_link_width" for hop in [*bus.bridges[address], address]]
    widths = [integer(text(links, path)) for path in paths]
    config = text(links, f"{DEVICES}/{address}/config")
    responding = None
    if config == "ffffffff" or widths[-1] == DEAD_LINK_WIDTH:
        responding = False
    elif config or widths[-1] in LINK_WIDTHS:
        responding = True
    measured = responding and widths[-1] in LINK_WIDTHS and not any(map(links.failed, paths))
    return Gpu(
        pci_address=address,
        vendor=GPU_VENDORS.get(device.vendor_id or ""),
        device_id=device.device_id,
        pci_class=device.pci_class,
        revision=device.revision,
        subsystem_id=device.subsystem_id,
        driver=device.driver,
        numa_node=device.numa_node,
        responding=responding,
        pcie_width=min(LINK_WIDTHS.intersection(widths)) if measured else None,
    )


def devices(bus: Bus, gpus: Sequence[str]) -> list[PciDevice]:
    """The physical devices, each with the GPU that it is part of, if any."""
    owners = {_slot(address): address for address in reversed(gpus)}
    beneath: dict[str, set[str]] = {}
    for device in bus.physical():
        if not (device.pci_class or "").startswith("0604"):
            for bridge in bus.bridges[device.pci_address]:
                beneath.setdefault(bridge, set()).add(_slot(device.pci_address))

    def owner(address: str) -> str | Absent:
        slots = beneath.get(address, {_slot(address)})
        if address in gpus:
            return address
        return owners.get(min(slots), ABSENT) if len(slots) == 1 else ABSENT

    certain = (device for device in bus.physical() if device.pci_address not in bus.doubtful)
    return [replace(device, gpu=owner(device.pci_address)) for device in certain]


def _slot(address: str) -> str:
    return address.rpartition(".")[0]
