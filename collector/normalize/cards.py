"""What the bus says of a card: its ids, its slot, and the links on the way to its root port."""

import re
from collections.abc import Mapping
from dataclasses import replace

from collector.capture import Evidence
from collector.normalize import drivers, smbios
from collector.normalize.pci import Bus, is_gpu
from collector.normalize.values import decimal, hex_bytes, identifier, integer, listing, merge, search, text
from collector.probe.nvidia import SWITCHES
from collector.probe.pci import DEVICES, NVSWITCH_CLASS
from collector.probe.pcie import SLOTS
from collector.schema import Accelerator, Card, NvSwitch

LINK_WIDTHS = {1, 2, 4, 8, 12, 16, 32}
DEAD_LINK_WIDTH = 63  # A device that no longer responds reads as all ones.
FIELDS_FROM_PATH = ("pcie_path", "pcie_width", "pcie_max_width", "pcie_speed", "acs", "slot", "slot_label")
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
        card = replace(
            _links(self._evidence["pci.links"], path),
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


def _links(links: Evidence, path: list[str]) -> Card:
    def widths(name: str) -> list[int | None]:
        return [integer(text(links, f"{DEVICES}/{hop}/{name}")) for hop in path]

    def narrowest(name: str) -> int | None:
        failed = any(links.failed(f"{DEVICES}/{hop}/{name}") for hop in path)
        whole = widths(name)[-1] in LINK_WIDTHS and not failed
        return min(LINK_WIDTHS.intersection(widths(name))) if whole else None

    config, own_width = text(links, f"{DEVICES}/{path[-1]}/config"), widths("current_link_width")[-1]
    if config == "ffffffff" or own_width == DEAD_LINK_WIDTH:
        return Card(responding=False)
    return Card(
        responding=True if config or own_width in LINK_WIDTHS else None,
        pcie_width=narrowest("current_link_width"),
        pcie_max_width=narrowest("max_link_width"),
        pcie_speed=slowest(links, path),
    )


def slowest(links: Evidence, path: list[str]) -> float | None:
    files = [f"{DEVICES}/{hop}/current_link_speed" for hop in path]
    speeds = [decimal(search(r"^([\d.]+) GT/s", links.files.get(file))) for file in files]
    return min(filter(None, speeds)) if speeds and speeds[-1] and not any(map(links.failed, files)) else None


def _acs(evidence: Evidence, bridges: list[str]) -> bool | None:
    paths = [f"{DEVICES}/{bridge}/config/acs" for bridge in bridges]
    if any(int.from_bytes(hex_bytes(evidence, path), "little") & ACS_REDIRECTS for path in paths):
        return True
    read = (re.fullmatch("([0-9a-f]{4})?", evidence.files.get(path, "unread")) for path in paths)
    return False if paths and all(read) else None
