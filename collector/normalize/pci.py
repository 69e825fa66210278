"""Parse the PCI bus: its devices, and which of them are GPUs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from collector.capture import Evidence
from collector.normalize.values import clean, integer, listing, search, text
from collector.probe.pci import ADDRESS, DEVICES, ID_FILES, bridges_above, read_ids
from collector.schema import ABSENT, Absent, PciDevice

#: PCI vendor ids.
AMD, NVIDIA, INTEL = "1002", "10de", "8086"
GPU_VENDORS = {AMD: "amd", NVIDIA: "nvidia", INTEL: "intel"}
#: The first digits of PCI classes.
DISPLAY_CLASS, ACCELERATOR_CLASS = "03", "12"
HOST_BRIDGE_CLASS, PCI_BRIDGE_CLASS = "0600", "0604"
BMC_VGA_CHIPS = {(AMD, "515e"), (AMD, "4752")}  # ATI ES1000 and Rage XL


@dataclass(frozen=True)
class Bus:
    """A host's PCI devices, by address."""

    devices: dict[str, PciDevice]
    bridges: dict[str, list[str]]  # above each device, root port first
    virtual: set[str]  # SR-IOV functions, which come and go with guests
    doubtful: set[str]  # devices that may be virtual, since their physfn link was unreadable
    listed: bool  # whether the folder of devices was read, and has any
    failed: bool  # whether that folder could not be read
    unread_ids: bool = False  # whether a failed read hides what some device is
    attached: set[str] = field(default_factory=set)  # a cloud's volumes and interfaces
    in_guest: bool = False

    def physical(self) -> list[PciDevice]:
        """Return the devices, without virtual functions and a cloud's attachments."""
        left_out = self.virtual | self.attached
        return [device for address, device in self.devices.items() if address not in left_out]


def read_bus(evidence: Evidence) -> Bus:
    """Parse the evidence of the section `pci`."""
    devices, bridges, virtual = {}, {}, set()
    listed = listing(evidence, DEVICES, ADDRESS)
    for address in listed or _addresses_of_links(evidence):
        folder = f"{DEVICES}/{address}"
        paths = [f"{folder}/{name}" for name in ID_FILES.split()]
        if not any(path in evidence.files or evidence.failed(path) for path in paths):
            continue  # This is a broken symlink: the device has gone.
        devices[address] = _device(evidence, address)
        bridges[address] = bridges_above(evidence.links.get(folder))
        if f"{folder}/physfn" in evidence.links:
            virtual.add(address)
    doubtful = {address for address in devices if evidence.failed(f"{DEVICES}/{address}/physfn")}
    if len(devices) > 1 and not _names_drivers(evidence):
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


def _addresses_of_links(evidence: Evidence) -> list[str]:
    """Return the addresses of the devices that the probe found through DRM, without listing the bus."""
    matches = (re.fullmatch(f"{DEVICES}/({ADDRESS})", path) for path in evidence.links)
    return [match[1] for match in matches if match]


def _names_drivers(evidence: Evidence) -> bool:
    """Return whether any device has a `driver` link or a `uevent` file. Some tools copy neither."""
    return any(path.endswith(("/driver", "/uevent")) for path in (*evidence.links, *evidence.files))


def _device(evidence: Evidence, address: str) -> PciDevice:
    """Return the ids, the driver and the NUMA node of one device."""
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
    """Return the name of a device's driver: ABSENT if it has none, and None if that could not be read."""
    link = evidence.links.get(f"{folder}/driver", "")
    uevent = evidence.files.get(f"{folder}/uevent")
    name = clean(link.rstrip("/").rpartition("/")[2]) or search(r"^DRIVER=(.*)", uevent)
    if name or uevent:
        return name or ABSENT
    link_was_checked = f"{folder}/vendor" in evidence.files and not evidence.failed(f"{folder}/driver")
    return ABSENT if link_was_checked and not evidence.failed(f"{folder}/uevent") else None


def is_gpu(device: PciDevice) -> bool | None:
    """Return whether a device is a GPU, or None if too little could be read to tell."""
    vendor, base_class = device.vendor_id, (device.pci_class or "")[:2]
    if (vendor and vendor not in GPU_VENDORS) or base_class not in ("", DISPLAY_CLASS, ACCELERATOR_CLASS):
        return False
    if not vendor or not base_class:
        return None
    # Only AMD's accelerators are GPUs; Intel's are NPUs.
    return (base_class == DISPLAY_CLASS or vendor == AMD) and (vendor, device.device_id) not in BMC_VGA_CHIPS


def devices(bus: Bus, gpus: Sequence[str], other_cards: Sequence[str]) -> list[PciDevice]:
    """Return the physical devices, each with the card that it is part of, if any.

    A bridge is part of a card if only that card is below it.
    """
    cards = [*gpus, *other_cards]
    owners = {_slot(address): address for address in reversed(cards)}
    slots_below: dict[str, set[str]] = {}
    for device in bus.physical():
        if not (device.pci_class or "").startswith(PCI_BRIDGE_CLASS):
            for bridge in bus.bridges[device.pci_address]:
                slots_below.setdefault(bridge, set()).add(_slot(device.pci_address))

    def with_owner(device: PciDevice) -> PciDevice:
        """Return the device with the card, and the GPU, that it is part of."""
        address = device.pci_address
        slots = slots_below.get(address, {_slot(address)})
        owner = None
        if address in cards:
            owner = address
        elif len(slots) == 1:
            owner = owners.get(min(slots))
        return replace(device, part_of=owner or ABSENT, gpu=owner if owner in gpus else ABSENT)

    return [with_owner(device) for device in bus.physical() if device.pci_address not in bus.doubtful]


def _slot(address: str) -> str:
    return address.rpartition(".")[0]
