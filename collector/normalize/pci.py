"""The PCI bus: its devices, and which of them are GPUs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from collector.capture import Evidence
from collector.normalize.values import clean, integer, listing, search, text
from collector.probe.pci import ADDRESS, DEVICES, ID_FILES, bridges_above, read_ids
from collector.schema import ABSENT, Absent, PciDevice

GPU_VENDORS = {"1002": "amd", "10de": "nvidia", "8086": "intel"}
BMC_VGA_CHIPS = {("1002", "515e"), ("1002", "4752")}  # ATI ES1000 and Rage XL


@dataclass(frozen=True)
class Bus:
    devices: dict[str, PciDevice]
    bridges: dict[str, list[str]]  # above each device, root port first
    virtual: set[str]  # SR-IOV functions, which come and go with guests
    doubtful: set[str]  # devices that may be virtual, since their physfn link was unreadable
    listed: bool
    failed: bool
    unread_ids: bool = False  # whether a failed read hides what some device is
    attached: set[str] = field(default_factory=set)  # a cloud's volumes and interfaces
    in_guest: bool = False

    def physical(self) -> list[PciDevice]:
        left_out = self.virtual | self.attached
        return [device for address, device in self.devices.items() if address not in left_out]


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
            continue  # This is a broken symlink: the device has gone.
        devices[address] = _device(evidence, address)
        bridges[address] = bridges_above(evidence.links.get(folder))
        if f"{folder}/physfn" in evidence.links:
            virtual.add(address)
    doubtful = {address for address in devices if evidence.failed(f"{DEVICES}/{address}/physfn")}
    # Some tools copy each device's ids, but neither of the two places that name its driver.
    names_drivers = any(path.endswith(("/driver", "/uevent")) for path in (*evidence.links, *evidence.files))
    if len(devices) > 1 and not names_drivers:
        devices = {address: replace(device, driver=None) for address, device in devices.items()}
    lacks_ids = any(None in (device.device_id, is_gpu(device)) for device in devices.values())
    # An empty bus counts as not listed, since it comes from a sandbox or a partial copy.
    return Bus(
        devices,
        bridges,
        virtual,
        doubtful,
        listed=bool(listed and devices),
        failed=evidence.failed(DEVICES),
        unread_ids=lacks_ids and bool(evidence.unread),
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
    """Whether a device is a GPU, or None if too little could be read to tell."""
    vendor, base_class = device.vendor_id, (device.pci_class or "")[:2]
    if (vendor and vendor not in GPU_VENDORS) or base_class not in ("", "03", "12"):
        return False
    if not vendor or not base_class:
        return None
    # Only AMD's accelerators (class 12) are GPUs; Intel's are NPUs.
    return (base_class == "03" or vendor == "1002") and (vendor, device.device_id) not in BMC_VGA_CHIPS


def devices(bus: Bus, gpus: Sequence[str], other_cards: Sequence[str]) -> list[PciDevice]:
    """The physical devices, each with the card that it is part of, if any."""
    cards = [*gpus, *other_cards]
    owners = {_slot(address): address for address in reversed(cards)}
    beneath: dict[str, set[str]] = {}
    for device in bus.physical():
        if not (device.pci_class or "").startswith("0604"):
            for bridge in bus.bridges[device.pci_address]:
                beneath.setdefault(bridge, set()).add(_slot(device.pci_address))

    def placed(device: PciDevice) -> PciDevice:
        address = device.pci_address
        slots = beneath.get(address, {_slot(address)})
        owner = address if address in cards else owners.get(min(slots)) if len(slots) == 1 else None
        return replace(device, part_of=owner or ABSENT, gpu=owner if owner in gpus else ABSENT)

    return [placed(device) for device in bus.physical() if device.pci_address not in bus.doubtful]


def _slot(address: str) -> str:
    return address.rpartition(".")[0]
