"""What the bus says of a card: its ids, its slot, and the links on the way to its root port."""

import re
from collections.abc import Mapping
from dataclasses import replace

from collector.capture import Evidence
from collector.normalize import drivers, smbios
from collector.normalize.error_counts import Count, count, total
from collector.normalize.pci import Bus, is_gpu
from collector.normalize.values import decimal, hex_bytes, identifier, integer, listing, merge, search, text
from collector.probe.link_path import Ids, IdsOf, real_hops, steady_hops
from collector.probe.nvidia import SWITCHES
from collector.probe.pci import DEVICES, NVSWITCH_CLASS
from collector.probe.pcie import SLOTS
from collector.schema import ABSENT, Absent, Accelerator, Card, NvSwitch, PciDevice, Record

LINK_WIDTHS = {1, 2, 4, 8, 12, 16, 32}
DEAD_LINK_WIDTH = 63  # A device that no longer responds reads as all ones.
FIELDS_FROM_PATH = (
    *("pcie_path", "pcie_width", "pcie_max_width", "pcie_speed", "pcie_steady_speed", "pcie_max_speed"),
    *("pcie_corrected", "pcie_uncorrected", "acs", "slot", "slot_label"),
    *("pcie_narrowest_link", "pcie_slowest_link", "pcie_noisiest_link"),
)
MAX_PAYLOAD_BIT, MAX_READ_REQUEST_BIT = 5, 12  # in the Device Control register
ACS_REDIRECTS = 0x2C  # request redirect, completion redirect, egress control


class Cards:
    def __init__(self, evidence: Mapping[str, Evidence], bus: Bus) -> None:
        self.bus = bus
        self._evidence = evidence
        self._labels = smbios.slot_labels(evidence["smbios"])
        slots = evidence["pci.slots"]
        names = [] if slots.unread else reversed(listing(slots, SLOTS, r"[\w.#:-]{1,64}"))
        self._slots = {text(slots, f"{SLOTS}/{name}/address"): name for name in names}

    def of_class(self, *prefixes: str) -> list[str]:
        certain = (device for device in self.bus.physical() if device.pci_address not in self.bus.doubtful)
        return [device.pci_address for device in certain if (device.pci_class or "").startswith(prefixes)]

    def at(self, address: str) -> Card:
        device = self.bus.devices.get(address)
        if device is None:
            return Card()
        path = [*self.bus.bridges[address], address]
        # A card's other functions are in its slot too.
        upward = [address, address[:-1] + "0", *reversed(path)]
        errors, control = self._evidence["pci.errors"], self._evidence["pci.control"]
        card = replace(
            _links(self._evidence["pci.links"], path, lambda hop: ids_of(self.bus.devices.get(hop))),
            pcie_corrected=_aer(errors, path, "correctable"),
            pcie_uncorrected=_aer(errors, path, "nonfatal", "fatal"),
            pcie_noisiest_link=_noisiest_link(errors, path),
            pcie_max_payload=_size(control, address, MAX_PAYLOAD_BIT),
            pcie_max_read_request=_size(control, address, MAX_READ_REQUEST_BIT),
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
            acs=_acs(self._evidence["pci.acs"], path[:-1]),
            slot=next(filter(None, (self._slots.get(hop[:-2]) for hop in upward)), None),
            slot_label=next(filter(None, map(self._labels.get, upward)), None),
        )
        # The bridges come from the device's sysfs symlink, which may be unreadable or broken.
        failed, folder = self._evidence["pci"].failed, f"{DEVICES}/{address}"
        if failed(folder) or (len(path) == 1 and failed(folder + "/vendor")):
            return replace(card, **dict.fromkeys(FIELDS_FROM_PATH))
        return card

    def own_width(self, address: str) -> int | None:
        hop = real_hops([*self.bus.bridges[address], address], lambda hop: ids_of(self.bus.devices.get(hop)))[
            -1
        ]
        return integer(text(self._evidence["pci.links"], f"{DEVICES}/{hop}/current_link_width"))

    def accelerators(self) -> list[Accelerator]:
        others = (address for address in self.of_class("12") if is_gpu(self.bus.devices[address]) is False)
        return [merge(Accelerator(pci_address=address), self.at(address)) for address in others]

    def nvswitches(self) -> list[NvSwitch]:
        switches = []
        for address in self.of_class(NVSWITCH_CLASS):
            if self.bus.devices[address].vendor_id == "10de":
                information = self._evidence["nvidia"].files.get(f"{SWITCHES}/{address}/information")
                bios = identifier(search(r"^BIOS Version:(.*)\n", information))
                switch = NvSwitch(pci_address=address, firmware=bios and bios.upper())
                switches.append(merge(switch, self.at(address)))
        return switches


def ids_of(device: Record | None) -> Ids:
    return (
        Ids(device.vendor_id, device.device_id, device.pci_class) if isinstance(device, PciDevice) else Ids()
    )


def _links(links: Evidence, path: list[str], ids: IdsOf) -> Card:
    real = real_hops(path, ids)

    def narrowest(name: str) -> int | None:
        files = [f"{DEVICES}/{hop}/{name}" for hop in real]
        widths = [integer(text(links, file)) for file in files]
        whole = widths and widths[-1] in LINK_WIDTHS and not any(map(links.failed, files))
        return min(LINK_WIDTHS.intersection(widths)) if whole else None

    config = text(links, f"{DEVICES}/{path[-1]}/config")
    own_width = integer(text(links, f"{DEVICES}/{path[-1]}/current_link_width"))
    if config == "ffffffff" or own_width == DEAD_LINK_WIDTH:
        return Card(responding=False)
    steady = steady_hops(path, ids)
    width, (steady_speed, max_speed) = narrowest("current_link_width"), _steady_speeds(links, steady)
    widths = {hop: integer(text(links, f"{DEVICES}/{hop}/current_link_width")) for hop in real}
    speeds = {hop: _speed(links, hop, "current_link_speed") for hop in steady}
    return Card(
        responding=True if config or own_width in LINK_WIDTHS else None,
        pcie_width=width,
        pcie_narrowest_link=_link_with(width, widths, path),
        pcie_slowest_link=_link_with(steady_speed, speeds, path),
        pcie_max_width=narrowest("max_link_width"),
        pcie_speed=slowest(links, real),
        pcie_steady_speed=steady_speed,
        pcie_max_speed=max_speed,
    )


def _link_with(value: float | None, by_hop: Mapping[str, float | None], path: list[str]) -> str | None:
    """The upper end of the first link at which a hop has this value. From the card up, hops pair off."""
    if value is None:
        return None
    index = next(path.index(hop) for hop, own in by_hop.items() if own == value)
    if len(path) == 1:
        return path[0][:-1] + "0"  # No bridge is shown, and all functions of a card share its link.
    return path[max(0, index - (len(path) - index) % 2)]


def _noisiest_link(errors: Evidence, path: list[str]) -> str | Absent | None:
    counts = {hop: _aer(errors, [hop], "correctable", "nonfatal", "fatal") for hop in path}
    if None in counts.values():
        return None
    numbers = {hop: number for hop, number in counts.items() if isinstance(number, int) and number}
    return _link_with(max(numbers.values()), numbers, path) if numbers else ABSENT


def _speed(links: Evidence, hop: str, name: str) -> float | None:
    return decimal(search(r"^([\d.]+) GT/s", links.files.get(f"{DEVICES}/{hop}/{name}")))


def slowest(links: Evidence, path: list[str], name: str = "current_link_speed") -> float | None:
    speeds = [_speed(links, hop, name) for hop in path]
    failed = any(links.failed(f"{DEVICES}/{hop}/{name}") for hop in path)
    return min(filter(None, speeds)) if speeds and speeds[-1] and not failed else None


def _steady_speeds(links: Evidence, hops: list[str]) -> tuple[float | None, float | None]:
    """The speed of the slowest of these hops' links, and the most that all their ends can do."""
    # An older probe read no limits, and kept the speed above a GPU only if a NIC shared that link.
    if not hops or f"{DEVICES}/{hops[-1]}/max_link_speed" not in links.files:
        return None, None
    speed, limit = slowest(links, hops), slowest(links, hops, "max_link_speed")
    # A guest, or a device inside the processor, shows only one end of the link. The other may be slower.
    ends = {*hops[-2:], *(hop for hop in hops if _speed(links, hop, "current_link_speed"))}
    if len(hops) < 2 or not all(_speed(links, hop, "max_link_speed") for hop in ends):
        return speed, None
    return speed, None if speed and limit and speed > limit else limit


def _aer(errors: Evidence, path: list[str], *severities: str) -> Count:
    files = (f"{DEVICES}/{hop}/aer_dev_{severity}" for hop in path for severity in severities)
    return total(count(errors, file, "TOTAL_ERR_[A-Z]+") for file in files)


def _size(control: Evidence, address: str, first_bit: int) -> int | None:
    """A size in the Device Control register, where three bits stand for 128 to 4096 bytes."""
    register = hex_bytes(control, f"{DEVICES}/{address}/config/devctl")
    code = int.from_bytes(register, "little") >> first_bit & 7
    return 128 << code if len(register) == 2 and code <= 5 else None


def _acs(evidence: Evidence, bridges: list[str]) -> bool | None:
    paths = [f"{DEVICES}/{bridge}/config/acs" for bridge in bridges]
    if any(int.from_bytes(hex_bytes(evidence, path), "little") & ACS_REDIRECTS for path in paths):
        return True
    read = (re.fullmatch("([0-9a-f]{4})?", evidence.files.get(path, "unread")) for path in paths)
    return False if paths and all(read) else None
