"""Work out a card's ids, its slot, and the state of the PCIe links between it and its root port."""

import re
from collections.abc import Mapping
from dataclasses import replace

from collector.capture import Evidence
from collector.normalize import drivers, smbios
from collector.normalize.error_counts import Count, count, total
from collector.normalize.pci import ACCELERATOR_CLASS, NVIDIA, Bus, is_gpu
from collector.normalize.values import decimal, hex_bytes, identifier, integer, listing, merge, search, text
from collector.probe.link_path import Ids, IdsOf, real_hops, steady_hops
from collector.probe.nvidia import SWITCHES
from collector.probe.pci import DEVICES, NVSWITCH_CLASS
from collector.probe.pcie import SLOTS
from collector.schema import ABSENT, Absent, Accelerator, Card, NvSwitch, PciDevice, Record

LINK_WIDTHS = {1, 2, 4, 8, 12, 16, 32}
DEAD_LINK_WIDTH = 63  # A device that no longer responds reads as all ones.
#: The fields that depend on knowing which bridges are above a card.
FIELDS_FROM_PATH = (
    "pcie_path",
    "pcie_width",
    "pcie_max_width",
    "pcie_speed",
    "pcie_steady_speed",
    "pcie_max_speed",
    "pcie_corrected",
    "pcie_uncorrected",
    "acs",
    "slot",
    "slot_label",
    "pcie_narrowest_link",
    "pcie_slowest_link",
    "pcie_noisiest_link",
)
MAX_PAYLOAD_BIT, MAX_READ_REQUEST_BIT = 5, 12  # in the Device Control register
ACS_REDIRECTS = 0x2C  # request redirect, completion redirect, egress control


class Cards:
    """The cards on a host's PCI bus."""

    def __init__(self, evidence: Mapping[str, Evidence], bus: Bus) -> None:
        """Keep the evidence and the PCI bus, and index the names and labels of slots by PCI address."""
        self.bus = bus
        self._evidence = evidence
        self._labels = smbios.slot_labels(evidence["smbios"])
        slots = evidence["pci.slots"]
        names = [] if slots.unread else reversed(listing(slots, SLOTS, r"[\w.#:-]{1,64}"))
        self._slots = {text(slots, f"{SLOTS}/{name}/address"): name for name in names}

    def with_class(self, *prefixes: str) -> list[str]:
        """Return the addresses of the physical devices whose PCI class starts with one of the prefixes."""
        certain = (device for device in self.bus.physical() if device.pci_address not in self.bus.doubtful)
        return [device.pci_address for device in certain if (device.pci_class or "").startswith(prefixes)]

    def at(self, address: str) -> Card:
        """Return the PCI fields of the card at an address. All are unknown if the bus has no such device."""
        device = self.bus.devices.get(address)
        if device is None:
            return Card()
        path = [*self.bus.bridges[address], address]
        # A card's other functions are in its slot too.
        upward = [address, _function_zero(address), *reversed(path)]
        slot_names = (self._slots.get(hop.rpartition(".")[0]) for hop in upward)
        errors, control = self._evidence["pci.errors"], self._evidence["pci.control"]
        card = replace(
            _link_fields(self._evidence["pci.links"], path, self._ids_at),
            pcie_corrected=_aer_count(errors, path, "correctable"),
            pcie_uncorrected=_aer_count(errors, path, "nonfatal", "fatal"),
            pcie_noisiest_link=_noisiest_link(errors, path),
            pcie_max_payload=_control_register_size(control, address, MAX_PAYLOAD_BIT),
            pcie_max_read_request=_control_register_size(control, address, MAX_READ_REQUEST_BIT),
            vendor_id=device.vendor_id,
            device_id=device.device_id,
            revision=device.revision,
            subsystem_id=device.subsystem_id,
            driver=device.driver,
            driver_version=drivers.version(
                self._evidence["drivers"], device.driver, self._evidence["system"]
            ),
            numa_node=device.numa_node,
            pcie_path=" ".join(path),
            acs=_has_acs_redirect(self._evidence["pci.acs"], path[:-1]),
            slot=next(filter(None, slot_names), None),
            slot_label=next(filter(None, map(self._labels.get, upward)), None),
        )
        # The bridges come from the device's sysfs symlink, which may be unreadable or broken.
        failed, folder = self._evidence["pci"].failed, f"{DEVICES}/{address}"
        if failed(folder) or (len(path) == 1 and failed(folder + "/vendor")):
            return replace(card, **dict.fromkeys(FIELDS_FROM_PATH))
        return card

    def own_width(self, address: str) -> int | None:
        """Return the current width of the card's own link, whatever the links above it have."""
        hops = real_hops([*self.bus.bridges[address], address], self._ids_at)
        return integer(text(self._evidence["pci.links"], f"{DEVICES}/{hops[-1]}/current_link_width"))

    def _ids_at(self, address: str) -> Ids:
        return ids_of(self.bus.devices.get(address))

    def accelerators(self) -> list[Accelerator]:
        """Return a record for each processing accelerator (PCI class 12) that is not a GPU."""
        addresses = self.with_class(ACCELERATOR_CLASS)
        others = (address for address in addresses if is_gpu(self.bus.devices[address]) is False)
        return [merge(Accelerator(pci_address=address), self.at(address)) for address in others]

    def nvswitches(self) -> list[NvSwitch]:
        """Return a record for each NVSwitch."""
        switches = []
        for address in self.with_class(NVSWITCH_CLASS):
            if self.bus.devices[address].vendor_id == NVIDIA:
                information = self._evidence["nvidia"].files.get(f"{SWITCHES}/{address}/information")
                bios = identifier(search(r"^BIOS Version:(.*)\n", information))
                switch = NvSwitch(pci_address=address, firmware=bios and bios.upper())
                switches.append(merge(switch, self.at(address)))
        return switches


def ids_of(device: Record | None) -> Ids:
    """Return the vendor, device and class ids of a PCI device, or empty ids for any other record."""
    return (
        Ids(device.vendor_id, device.device_id, device.pci_class) if isinstance(device, PciDevice) else Ids()
    )


def _function_zero(address: str) -> str:
    """Return the PCI address of the first function of the same device."""
    return address.rpartition(".")[0] + ".0"


def _link_fields(links: Evidence, path: list[str], ids: IdsOf) -> Card:
    """Return a card's link widths and speeds. `path` has the addresses from its root port to the card."""
    config = text(links, f"{DEVICES}/{path[-1]}/config")
    own_width = integer(text(links, f"{DEVICES}/{path[-1]}/current_link_width"))
    if config == "ffffffff" or own_width == DEAD_LINK_WIDTH:
        return Card(responding=False)
    real, steady = real_hops(path, ids), steady_hops(path, ids)
    width = _narrowest(links, real, "current_link_width")
    steady_speed, max_speed = _steady_speeds(links, steady)
    widths = {hop: integer(text(links, f"{DEVICES}/{hop}/current_link_width")) for hop in real}
    speeds = {hop: _speed(links, hop, "current_link_speed") for hop in steady}
    return Card(
        responding=True if config or own_width in LINK_WIDTHS else None,
        pcie_width=width,
        pcie_narrowest_link=_link_with(width, widths, path),
        pcie_slowest_link=_link_with(steady_speed, speeds, path),
        pcie_max_width=_narrowest(links, real, "max_link_width"),
        pcie_speed=slowest(links, real),
        pcie_steady_speed=steady_speed,
        pcie_max_speed=max_speed,
    )


def _narrowest(links: Evidence, hops: list[str], file_name: str) -> int | None:
    """Return the lowest PCIe link width of the devices at the addresses `hops`, or None if not certain.

    `file_name` is the sysfs file to use, such as "current_link_width".
    """
    files = [f"{DEVICES}/{hop}/{file_name}" for hop in hops]
    widths = [integer(text(links, file)) for file in files]
    is_complete = widths and widths[-1] in LINK_WIDTHS and not any(map(links.failed, files))
    return min(LINK_WIDTHS.intersection(widths)) if is_complete else None


def _link_with(value: float | None, by_hop: Mapping[str, float | None], path: list[str]) -> str | None:
    """Find which PCIe link above a card has a given value, such as the lowest width or speed.

    `path` has the PCI addresses from the root port down to the card, and `by_hop` the value at each. The
    first link with the value is returned, as the address of its upper end.
    """
    if value is None:
        return None
    index = next(path.index(hop) for hop, hop_value in by_hop.items() if hop_value == value)
    if len(path) == 1:
        return _function_zero(path[0])  # No bridge is shown, and all functions of a card share its link.
    # From the card upwards, the hops form pairs: the lower and the upper end of one link.
    is_lower_end = (len(path) - index) % 2 == 1
    return path[index - 1] if is_lower_end and index > 0 else path[index]


def _noisiest_link(errors: Evidence, path: list[str]) -> str | Absent | None:
    """Return the link on the path that has the most AER errors, or ABSENT if none has any."""
    counts = {hop: _aer_count(errors, [hop], "correctable", "nonfatal", "fatal") for hop in path}
    if None in counts.values():
        return None
    numbers = {hop: number for hop, number in counts.items() if isinstance(number, int) and number}
    return _link_with(max(numbers.values()), numbers, path) if numbers else ABSENT


def _speed(links: Evidence, hop: str, name: str) -> float | None:
    return decimal(search(r"^([\d.]+) GT/s", links.files.get(f"{DEVICES}/{hop}/{name}")))


def slowest(links: Evidence, path: list[str], name: str = "current_link_speed") -> float | None:
    """Return the lowest PCIe speed, in GT/s, among the devices at the addresses in `path`.

    `name` is the sysfs file to use. Return None if a read failed, or if the last device has no speed.
    """
    speeds = [_speed(links, hop, name) for hop in path]
    failed = any(links.failed(f"{DEVICES}/{hop}/{name}") for hop in path)
    return min(filter(None, speeds)) if speeds and speeds[-1] and not failed else None


def _steady_speeds(links: Evidence, hops: list[str]) -> tuple[float | None, float | None]:
    """Return the current speed of the slowest PCIe link, and the highest speed that all the links support.

    `hops` has the PCI addresses of the devices whose links do not slow down when idle. An unknown speed is
    None.
    """
    # An older probe read no limits, and kept the speed above a GPU only if a NIC shared that link.
    if not hops or f"{DEVICES}/{hops[-1]}/max_link_speed" not in links.files:
        return None, None
    speed, limit = slowest(links, hops), slowest(links, hops, "max_link_speed")
    # A guest, or a device inside the processor, shows only one end of the link. The other may be slower.
    ends = {*hops[-2:], *(hop for hop in hops if _speed(links, hop, "current_link_speed"))}
    if len(hops) < 2 or not all(_speed(links, hop, "max_link_speed") for hop in ends):
        return speed, None
    return speed, None if speed and limit and speed > limit else limit


def _aer_count(errors: Evidence, path: list[str], *severities: str) -> Count:
    """Return the sum of the AER errors with these severities on all hops of a path."""
    files = (f"{DEVICES}/{hop}/aer_dev_{severity}" for hop in path for severity in severities)
    return total(count(errors, file, "TOTAL_ERR_[A-Z]+") for file in files)


def _control_register_size(control: Evidence, address: str, first_bit: int) -> int | None:
    """Decode a size in the Device Control register, where three bits stand for 128 to 4096 bytes."""
    register = hex_bytes(control, f"{DEVICES}/{address}/config/devctl")
    code = int.from_bytes(register, "little") >> first_bit & 7
    return 128 << code if len(register) == 2 and code <= 5 else None


def _has_acs_redirect(evidence: Evidence, bridges: list[str]) -> bool | None:
    """Return whether ACS redirects peer-to-peer traffic on any of the bridges, or None if that is unknown."""
    paths = [f"{DEVICES}/{bridge}/config/acs" for bridge in bridges]
    if any(int.from_bytes(hex_bytes(evidence, path), "little") & ACS_REDIRECTS for path in paths):
        return True
    read = (re.fullmatch("([0-9a-f]{4})?", evidence.files.get(path, "unread")) for path in paths)
    return False if paths and all(read) else None
