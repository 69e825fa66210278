"""Turn the output of lspci into the files that the probe would have read in sysfs.

The evidence has a file for each PCI function. How much it holds depends on lspci's flags, and on root.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from collector.capture import Evidence
from collector.normalize import cards
from collector.normalize.values import search
from collector.probe.pci import DEVICES
from collector.probe.pcie import SLOTS
from collector.schema import Card, Host, PciDevice, Record

SECTION = "lspci"
_HEADER = re.compile(r"(?m)^(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7]) (?=.*: )")
#: The lines that give each field. Only lspci -v prints Flags, and only -vv Control.
LINES = {
    "subsystem_id": "Subsystem:",
    "driver": "Kernel driver in use:",
    "driver_state": "Kernel driver in use:",
    "numa_node": "NUMA node:",
    "slot": "Physical Slot:",
    "pcie_path": "Bus:",
    **dict.fromkeys(["pcie_width", "pcie_own_width", "pcie_speed", "pcie_steady_speed"], "LnkSta:"),
    **dict.fromkeys(["pcie_narrowest_link", "pcie_slowest_link"], "LnkSta:"),
    **dict.fromkeys(["pcie_max_width", "pcie_max_speed"], "LnkCap2?:"),
    **dict.fromkeys(["pcie_max_payload", "pcie_max_read_request"], r"MaxPayload \d+ bytes, MaxReadReq"),
    "acs": "ACSCtl:",
}
_KEPT = re.compile(
    rf"(?m)^[ \t]+((?:{'|'.join(LINES.values())}|Initial VFs:|VF offset:).*"
    "|Flags:|Control:|!!! Unknown header)"
)
_FROM_HEADER = ("vendor", "vendor_id", "device_id", "pci_class", "revision", "responding")
#: Without -nn, lspci prints names instead of numbers. These are the classes that identify a card or a bridge.
CLASSES = {
    "VGA compatible controller": "0300", "3D controller": "0302", "Display controller": "0380",
    "Processing accelerators": "1200", "Ethernet controller": "0200", "Infiniband controller": "0207",
    "Network controller": "0280", "Non-Volatile memory controller": "0108", "PCI bridge": "0604",
    "Bridge": "0680",
}  # fmt: skip
VENDORS = {
    "NVIDIA": "10de",
    "Mellanox": "15b3",
    "Intel": "8086",
    "Advanced Micro Devices, Inc. [AMD/ATI]": "1002",
}
#: For these makers, only a device's ids show whether it is hardware, or something that a cloud has attached.
_HYPERVISORS = re.compile(r": (Red Hat|Amazon|Google|Microsoft|VMware)\b")
#: The bit in the ACS Control register for each flag that lspci prints.
_ACS_BITS = {"ReqRedir+": 0x04, "CmpltRedir+": 0x08, "EgressCtrl+": 0x20}


def keep(output: str, is_whole: bool) -> Evidence:
    """Return the lines of lspci's output that give a field, in a file for each PCI function.

    `output` may hold several runs of lspci. `is_whole` says whether any of them listed every device.
    """
    _, *parts = _HEADER.split(output)
    blocks: dict[str, list[str]] = {}
    for domain, short_address, block in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        address, header = f"{int(domain or '0', 16):04x}:{short_address}", block.partition("\n")[0]
        blocks.setdefault(address, []).extend([f"{address} {header}", *_KEPT.findall(block)])
    files = {f"{SECTION}/{address}": "\n".join(dict.fromkeys(lines)) for address, lines in blocks.items()}
    return Evidence("ok", files=files, dirs={SECTION: sorted(blocks)} if is_whole else {})


def _is_verbose(block: str) -> bool:
    """Return whether a device's lines come from `lspci -v` or `-vv`."""
    return bool(re.search(r"(?m)^(Flags:|Control:|!!!)", block))


def _is_dead(block: str) -> bool:
    """Return whether a device has stopped responding, so that its registers read as all ones."""
    return "(rev ff)" in block or "!!! Unknown header" in block


def _ids(names: str) -> tuple[str | None, str | None]:
    """Return the vendor id and the device id in a text, from their numbers or else from their names."""
    if numbers := re.search(
        r"\[([0-9a-f]{4}):([0-9a-f]{4})\]|(?:^|Device )([0-9a-f]{4}):([0-9a-f]{4})\b", names
    ):
        return numbers[1] or numbers[3], numbers[2] or numbers[4]
    vendor = next((number for name, number in VENDORS.items() if names.startswith(name)), None)
    return vendor, search(r" Device ([0-9a-f]{4})\b", names)


def _id_files(block: str) -> dict[str, str | None]:
    """Return a device's ids in bare hex, by the name of their file in sysfs."""
    # Of several runs, the one with -nn has the longest header.
    header = max(
        re.findall(r"(?m)^[0-9a-f]+:\S+ (.*)", block),
        key=lambda line: (line.count("["), len(line)),
        default="",
    )
    kind, _, names = header.partition(": ")
    pci_class = search(r"(?:^|\[|Class )([0-9a-f]{4})\]?$", kind) or CLASSES.get(kind)
    vendor, device = _ids(names)
    board_vendor, board = _ids(search(r"^Subsystem:(.*)", block) or "")
    return {
        "class": pci_class and pci_class + (search(r"\(prog-if ([0-9a-f]{2})", block) or "00"),
        "vendor": vendor,
        "device": device,
        "revision": None if _is_dead(block) else search(r"\(rev ([0-9a-f]{2})\)", header) or "00",
        "subsystem_vendor": board_vendor,
        "subsystem_device": board,
    }


def _is_bridge(block: str) -> bool:
    return (_id_files(block)["class"] or "").startswith(CLASSES["PCI bridge"])


def _link_files(block: str) -> dict[str, str | None]:
    """Return the sysfs files for a device's link width and speed."""
    speed, limit = (search(rf"^Lnk{name}:.*Speed ([\d.]+) ?GT/s", block) for name in ("Sta", "Cap"))
    # If firmware has capped a link, LnkCap and LnkCap2 differ. Some kernels show the one and some the other,
    # so the limit is then unknown.
    if search(r"^LnkCap2:.*?([\d.]+)GT/s", block) not in (None, limit):
        limit = None
    return {
        "config": "ffffffff" if _is_dead(block) else "00000000",
        "current_link_width": search(r"^LnkSta:.*Width x(\d+)", block),
        "max_link_width": search(r"^LnkCap:.*Width x(\d+)", block),
        "current_link_speed": speed and f"{speed} GT/s",
        "max_link_speed": limit and f"{limit} GT/s",
    }


def _register_files(block: str) -> dict[str, str | None]:
    """Return a device's Device Control and ACS registers, as the probe stores them."""
    files: dict[str, str | None] = {}
    if sizes := re.search(r"MaxPayload (\d{3,4}) bytes, MaxReadReq (\d{3,4})", block):
        # The register holds 0 for 128 bytes, 1 for 256, 2 for 512, and so on.
        payload, request = (max(int(size).bit_length() - 8, 0) for size in sizes.groups())
        control = payload << cards.MAX_PAYLOAD_BIT | request << cards.MAX_READ_REQUEST_BIT
        acs = sum(bit for name, bit in _ACS_BITS.items() if name in (search(r"^ACSCtl:(.*)", block) or ""))
        files = {"config/devctl": control.to_bytes(2, "little").hex(), "config/acs": f"{acs:02x}00"}
    return files


def _blocks(evidence: Evidence) -> dict[str, str]:
    """Return the kept lines of each device, by its address."""
    return {path.removeprefix(SECTION + "/"): block for path, block in evidence.files.items()}


def _paths(blocks: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the PCIe path of each device in lspci's output, by its address.

    A path has the addresses of the bridges above the device, root port first, and then of the device itself.
    """
    bridge_of_bus = {}
    for address, block in blocks.items():
        domain, _, rest = address.partition(":")
        bus = rest.partition(":")[0]
        bus_below = search(r"^Bus:.*secondary=([0-9a-f]{2})", block)
        if bus_below and bus_below > bus:
            bridge_of_bus[f"{domain}:{bus_below}"] = address
    paths: dict[str, list[str]] = {}
    for address in sorted(blocks):  # A bridge's bus has a lower number than those below it.
        bridge = bridge_of_bus.get(address.rpartition(":")[0], "")
        paths[address] = [*paths.get(bridge, []), address]
    return paths


def _virtual_functions(blocks: Mapping[str, str]) -> Iterator[str]:
    """Yield the address of each SR-IOV virtual function, calculated from its physical function's lines."""
    for address, block in blocks.items():
        if sriov := re.search(r"Number of VFs: (\d{1,4}),.*\nVF offset: (\d{1,5}), stride: (\d{1,5})", block):
            count, offset, stride = map(int, sriov.groups())
            domain, bus, device, function = re.split("[:.]", address)
            # As one number, an address has 8 bits for the bus, 5 for the device and 3 for the function.
            first = int(bus, 16) * 256 + int(device, 16) * 8 + int(function) + offset
            for number in (first + index * stride for index in range(min(count, len(blocks)))):
                yield f"{domain}:{number >> 8:02x}:{number >> 3 & 31:02x}.{number & 7}"


def _device_files(block: str, ids: Mapping[str, str | None]) -> dict[str, str | None]:
    """Return the text of each file in a device's sysfs folder, or None where lspci did not print it."""
    id_files = {name: value and f"0x{value}" for name, value in ids.items()}
    numa_node = search(r"^NUMA node: (\d+)", block)
    return id_files | _link_files(block) | _register_files(block) | {"numa_node": numa_node}


def as_sysfs(evidence: Evidence) -> dict[str, Evidence]:
    """Return the sections that the probe would have read about the PCI bus."""
    blocks = _blocks(evidence)
    paths, virtual = _paths(blocks), set(_virtual_functions(blocks))
    files: dict[str, str] = {}
    links, unread, slots = {}, {}, {}
    for address, block in blocks.items():
        folder, ids = f"{DEVICES}/{address}", _id_files(block)
        if not ids["class"] or (not ids["vendor"] and _HYPERVISORS.search(block)):
            continue  # It stays in the listing of the bus, which then shows that a device was not read.
        files |= {f"{folder}/{name}": text for name, text in _device_files(block, ids).items() if text}
        links[folder] = "/".join(paths[address])
        if driver := search(r"^Kernel driver in use:(.*)", block):
            links[f"{folder}/driver"] = driver
        elif not _is_verbose(block):
            unread[f"{folder}/driver"] = "skipped: lspci ran without -v"
        if address in virtual:
            links[f"{folder}/physfn"] = ".."
        elif "Virtual Function" in block:
            unread[f"{folder}/physfn"] = "skipped: lspci does not show whose it is"
        if slot := search(r"^Physical Slot:(.*)", block):
            slots[slot] = address.rpartition(".")[0]  # A slot's address has no function.
    listed = {DEVICES: evidence.dirs[SECTION]} if SECTION in evidence.dirs else {}
    bus = Evidence("ok", files=files, links=links, dirs=listed, unread=unread)
    in_slots = {f"{SLOTS}/{name}/address": address for name, address in slots.items()}
    return dict.fromkeys(["pci", "pci.links", "pci.acs", "pci.control"], bus) | {
        "pci.slots": Evidence("ok", files=in_slots, dirs={SLOTS: list(slots)})
    }


def without_guesses(evidence: Evidence, records: Iterable[Record]) -> Iterator[Record]:
    """Yield the records without the values that `as_sysfs` guessed, or that need lines lspci left out."""
    blocks = _blocks(evidence)
    bridges = filter(_is_bridge, blocks.values())
    has_paths = SECTION in evidence.dirs and all("\nBus:" in block or _is_dead(block) for block in bridges)
    has_paths = has_paths and all(map(_is_verbose, blocks.values()))
    for record in records:
        block = blocks.get(record.ref.component)
        unknown: dict[str, Any] = {}
        if block and isinstance(record, Card) and not has_paths:
            unknown = dict.fromkeys(cards.FIELDS_FROM_PATH)
        # The last byte of the class is printed only with -v.
        if block and "pci_class" in record.declared() and (_is_dead(block) or not _is_verbose(block)):
            unknown["pci_class"] = None
        yield replace(record, **unknown)


def lines(evidence: Evidence, record: Record, attribute: str) -> Iterator[tuple[str, str]]:
    """Yield the paths and lines that one value was read from, for `inv explain`."""
    if isinstance(record, Host):
        if attribute in ("gpu_count", "pci_devices") and SECTION in evidence.dirs:
            yield SECTION, " ".join(evidence.dirs[SECTION])
    elif isinstance(record, Card | PciDevice) and (attribute in LINES or attribute in _FROM_HEADER):
        address = record.ref.component
        hops = [address]
        if attribute in cards.FIELDS_FROM_PATH:
            hops = _paths(_blocks(evidence)).get(address, [])
        for hop in hops:
            text = evidence.files.get(f"{SECTION}/{hop}", "")
            if matching_lines := re.findall(rf"(?m)^(?:{LINES.get(attribute, re.escape(hop))}).*", text):
                yield f"{SECTION}/{hop}", "\n".join(matching_lines)
