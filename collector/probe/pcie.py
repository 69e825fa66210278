"""Read the PCIe path from each GPU, NIC, NVMe drive and accelerator to its root port."""

from typing import Iterator, List, Tuple

from .link_path import Ids, steady_hops
from .pci import DEVICES, bridges_above, is_asleep
from .section import Section

SLOTS = "/sys/bus/pci/slots"

EXTENDED_CAPABILITIES, ACS, ACS_CONTROL = 0x100, 0x000D, 6
FIRST_CAPABILITY, EXPRESS, DEVICE_CONTROL = 0x34, 0x10, 8
READABLE_BY_ALL = 64  # bytes of `config`
NEEDS_ROOT = "denied: only root may read its capabilities"


def links(section: Section) -> None:
    """Read the width and speed of each link above each card, and whether the card still responds."""
    for address, bridges in _awake_cards(section):
        # Read the revision and class from the device itself. They are all ones if it fell off the bus.
        # The ids cannot show that, since a healthy virtual function gives all ones for them.
        section.read_hex(f"{DEVICES}/{address}/config", 8, 4)
        path = [*bridges, address]
        is_gpu = address in section.job.gpus
        steady = steady_hops(path, lambda hop: ids_of(section, hop)) if is_gpu else path
        for hop in path:
            folder = f"{DEVICES}/{hop}"
            section.read_all(folder, "current_link_width max_link_width")
            # An idle GPU slows its link down, so only the speeds of steady links go in the section.
            read = section.read_volatile if is_gpu else section.peek
            speed = read(folder + "/current_link_speed")
            if hop in steady:
                section.keep(folder + "/current_link_speed", speed)
                section.read(folder + "/max_link_speed")


def ids_of(section: Section, address: str) -> Ids:
    """Return the ids that the section `pci` has read for a device."""
    ids = section.job.ids.get(address, {})
    return Ids(ids.get("vendor"), ids.get("device"), ids.get("class"))


def errors(section: Section) -> None:
    """Read the totals of PCIe errors (AER) of each card and of the bridges above it.

    The kernel has them in memory, so reading them wakes no device.
    """
    hops = {hop for address, path in section.job.cards.items() for hop in [*bridges_above(path), address]}
    for hop in sorted(hops):
        for severity in ("correctable", "nonfatal", "fatal"):
            section.read(f"{DEVICES}/{hop}/aer_dev_{severity}", "^TOTAL_")


def device_control(section: Section) -> None:
    """Keep each card's Device Control register as `config/devctl`, if it is a PCI Express device."""
    for address, _ in _awake_cards(section):
        path = f"{DEVICES}/{address}/config"
        first = section.peek_part(path, READABLE_BY_ALL, 4)
        if first == b"":
            section.unread[path] = NEEDS_ROOT
        elif first:
            section.keep(path + "/devctl", _device_control(section, path).hex() or None)


def _device_control(section: Section, path: str) -> bytes:
    """Follow a device's list of capabilities, and return its Device Control register or b""."""
    pointer, seen = section.peek_part(path, FIRST_CAPABILITY, 1), set()
    while pointer and pointer[0] >= READABLE_BY_ALL and pointer not in seen:
        seen.add(pointer)
        offset = pointer[0] & 0xFC
        header = section.peek_part(path, offset, 2) or b""
        if header[:1] == bytes([EXPRESS]):
            return section.peek_part(path, offset + DEVICE_CONTROL, 2) or b""
        pointer = header[1:]
    return b""


def slots(section: Section) -> None:
    """Read the PCI address of each physical slot."""
    for name in section.listdir(SLOTS):
        section.read(f"{SLOTS}/{name}/address")


def access_control(section: Section) -> None:
    """Keep each bridge's ACS control register as `config/acs`: empty if it has none."""
    for bridge in sorted({bridge for _, bridges in _awake_cards(section) for bridge in bridges}):
        path = f"{DEVICES}/{bridge}/config"
        first = section.peek_part(path, READABLE_BY_ALL, 4)
        if first == b"":
            section.unread[path] = NEEDS_ROOT
        elif first:
            control = _acs_control(section, path)
            if path not in section.unread:
                section.files[path + "/acs"] = control.hex()


def _acs_control(section: Section, path: str) -> bytes:
    """Follow a bridge's list of extended capabilities, and return its ACS control register or b""."""
    offset, seen = EXTENDED_CAPABILITIES, set()
    while offset >= EXTENDED_CAPABILITIES and offset not in seen:
        seen.add(offset)
        header = int.from_bytes(section.peek_part(path, offset, 4) or b"", "little")
        if header == 0xFFFFFFFF:
            section.skip(path, "it does not answer")
        elif header & 0xFFFF == ACS:
            return section.peek_part(path, offset + ACS_CONTROL, 2) or b""
        offset = header >> 20 & 0xFFC
    return b""


def _awake_cards(section: Section) -> Iterator[Tuple[str, List[str]]]:
    """Yield the address of each card that is awake, and the bridges above it. Mark the others as skipped."""
    for address, path in section.job.cards.items():
        if is_asleep(section, address):
            section.skip(f"{DEVICES}/{address}", "asleep")
        else:
            yield address, bridges_above(path)
