"""The PCIe path from each GPU, NIC, NVMe drive and accelerator to its root port."""

from typing import Iterator, List, Tuple

from .pci import DEVICES, bridges_above, is_asleep
from .section import Section

SLOTS = "/sys/bus/pci/slots"

EXTENDED_CAPABILITIES, ACS, ACS_CONTROL = 0x100, 0x000D, 6
READABLE_BY_ALL = 64  # bytes of `config`


def links(section: Section) -> None:
    for address, bridges in _awake(section):
        # Read the revision and class from the device itself. They are all ones if it fell off the bus.
        # The ids cannot show that, since a healthy virtual function gives all ones for them.
        section.read_hex(f"{DEVICES}/{address}/config", 8, 4)
        # An idle GPU slows its link down.
        read_speed = section.read_volatile if address in section.job.gpus else section.read
        for hop in [*bridges, address]:
            section.read_all(f"{DEVICES}/{hop}", "current_link_width max_link_width")
            read_speed(f"{DEVICES}/{hop}/current_link_speed")


def slots(section: Section) -> None:
    for name in section.listdir(SLOTS):
        section.read(f"{SLOTS}/{name}/address")


def access_control(section: Section) -> None:
    """Keep each bridge's ACS control register as `config/acs`: empty if it has none."""
    for bridge in sorted({bridge for _, bridges in _awake(section) for bridge in bridges}):
        path = f"{DEVICES}/{bridge}/config"
        first = section.peek_part(path, READABLE_BY_ALL, 4)
        if first == b"":
            section.unread[path] = "denied: only root may read its capabilities"
        elif first:
            control = _acs_control(section, path)
            if path not in section.unread:
                section.files[path + "/acs"] = control.hex()


def _acs_control(section: Section, path: str) -> bytes:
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


def _awake(section: Section) -> Iterator[Tuple[str, List[str]]]:
    for address, path in section.job.cards.items():
        if is_asleep(section, address):
            section.skip(f"{DEVICES}/{address}", "asleep")
        else:
            yield address, bridges_above(path)
