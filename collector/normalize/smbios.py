"""Parse SMBIOS structures: DIMMs (type 17) and slots (type 9). Offsets are those of DMTF's DSP0134."""

from dataclasses import dataclass

from collector.capture import Evidence
from collector.normalize.values import clean, hex_bytes, identifier, listing, meaningful
from collector.probe.platform import SMBIOS
from collector.schema import Dimm, Host

MEMORY_TYPES = {
    0x12: "DDR", 0x13: "DDR2", 0x18: "DDR3", 0x1A: "DDR4", 0x1D: "LPDDR3", 0x1E: "LPDDR4",
    0x1F: "non-volatile", 0x20: "HBM", 0x21: "HBM2", 0x22: "DDR5", 0x23: "LPDDR5", 0x24: "HBM3",
}  # fmt: skip
ROM_TYPES = range(0x08, 0x0D)  # Some boards list their BIOS flash as memory.
#: Offsets of fields in a DIMM's structure.
SIZE, LOCATOR, BANK_LOCATOR, MEMORY_TYPE, SERIAL, ASSET_TAG = 0x0C, 0x10, 0x11, 0x12, 0x18, 0x19
RATED_SPEED, MANUFACTURER, PART_NUMBER, ATTRIBUTES, SPEED = 0x15, 0x17, 0x1A, 0x1B, 0x20
EXTENDED_SIZE, EXTENDED_RATED_SPEED, EXTENDED_SPEED = 0x1C, 0x54, 0x58
#: Offsets of fields in a slot's structure.
SLOT_LABEL, SLOT_DOMAIN, SLOT_BUS, SLOT_DEVICE_AND_FUNCTION = 0x04, 0x0D, 0x0F, 0x10
#: The types of the structures.
SLOT_TYPE, DIMM_TYPE = 9, 17


@dataclass(frozen=True)
class Structure:
    """One SMBIOS structure: the name of its entry in sysfs, its fixed fields, and the strings after them."""

    entry: str
    fixed: bytes
    strings: list[bytes]

    def number(self, offset: int, size: int = 1) -> int | None:
        """Return a field's value, or None if the structure is from an SMBIOS version that lacks the field."""
        data = self.fixed[offset : offset + size]
        return int.from_bytes(data, "little") if len(data) == size else None

    def string(self, offset: int) -> str | None:
        """Return the string that the field at `offset` refers to, unless it is empty or a placeholder."""
        index = self.number(offset) or 0
        data = self.strings[index - 1] if 0 < index <= len(self.strings) else b""
        return meaningful(clean(data.decode("utf-8", "replace")))


def parse(entry: str, raw: bytes) -> Structure | None:
    """Parse a structure, or return None if it is truncated."""
    # A structure has a header of four bytes, and ends with two NULs.
    if len(raw) < 4 or not raw.endswith(b"\0\0"):
        return None
    fixed_length = raw[1]
    if not 4 <= fixed_length < len(raw):
        return None
    return Structure(entry, raw[:fixed_length], raw[fixed_length:-2].split(b"\0"))


def _structures(evidence: Evidence, kind: int) -> list[Structure | None]:
    """Return all structures of one SMBIOS type, with None for each that could not be read."""
    names = listing(evidence, SMBIOS, rf"{kind}-\d{{1,4}}")
    return [parse(name, hex_bytes(evidence, f"{SMBIOS}/{name}/raw")) for name in names]


def dimms(evidence: Evidence) -> list[Dimm | Host]:
    """Return a record for each installed DIMM and a Host with their count, or nothing if a slot is unread."""
    structures = _structures(evidence, DIMM_TYPE)
    entries = [entry for entry in structures if entry]
    # The name of one slot depends on those of all the others.
    if not entries or len(entries) < len(structures):
        return []
    slots = slot_names([(entry.string(LOCATOR), entry.string(BANK_LOCATOR)) for entry in entries])
    installed = [
        _dimm(slot, entry)
        for slot, entry in zip(slots, entries, strict=True)
        if entry.number(SIZE, 2) and entry.number(MEMORY_TYPE) not in ROM_TYPES
    ]
    return [*installed, Host(dimm_count=len(installed))]


def slot_names(locators: list[tuple[str | None, str | None]]) -> list[str]:
    """Return a unique name for each slot: its locator, with its bank and position added if needed."""
    names = [slot or "slot" for slot, _ in locators]
    if len(set(names)) < len(names):  # AMD's boards have a "DIMM 0" on each channel.
        names = [f"{bank or ''} {name}".strip() for (_, bank), name in zip(locators, names, strict=True)]
    if len(set(names)) < len(names):
        names = [f"{name} #{position}" for position, name in enumerate(names)]
    return names


def _dimm(slot: str, entry: Structure) -> Dimm:
    """Return the record of the DIMM that a structure describes."""

    def speed(offset: int, extended: int) -> int | None:
        """Return the speed at `offset`. The value 0xFFFF there says that it is at `extended` instead."""
        value = entry.number(offset, 2)
        return (entry.number(extended, 4) if value == 0xFFFF else value) or None

    return Dimm(
        slot=slot,
        size_bytes=_size(entry),
        part_number=entry.string(PART_NUMBER),
        serial=identifier(entry.string(SERIAL)),
        manufacturer=entry.string(MANUFACTURER),
        type=MEMORY_TYPES.get(entry.number(MEMORY_TYPE) or 0),
        ranks=(entry.number(ATTRIBUTES) or 0) & 0xF or None,
        rated_speed=speed(RATED_SPEED, EXTENDED_RATED_SPEED),
        speed=speed(SPEED, EXTENDED_SPEED),
        entry=entry.entry,
    )


def _size(entry: Structure) -> int | None:
    """Return a DIMM's size in bytes, or None if it is unknown."""
    size = entry.number(SIZE, 2) or 0
    if size == 0xFFFF:
        return None
    if size == 0x7FFF:  # A size of 32 GiB or more is in the extended field.
        mebibytes = (entry.number(EXTENDED_SIZE, 4) or 0) & 0x7FFFFFFF
        return mebibytes << 20 or None
    is_in_kibibytes = size & 0x8000
    return (size & 0x7FFF) << 10 if is_in_kibibytes else size << 20


def slot_labels(evidence: Evidence) -> dict[str, str]:
    """Return each slot's label, by the PCI address that the board gives: the card's or its bridge's."""
    labels: dict[str, str] = {}
    for entry in filter(None, _structures(evidence, SLOT_TYPE)):
        domain, bus = entry.number(SLOT_DOMAIN, 2), entry.number(SLOT_BUS)
        device_and_function = entry.number(SLOT_DEVICE_AND_FUNCTION)
        if device_and_function is not None and (label := entry.string(SLOT_LABEL)):
            device, function = divmod(device_and_function, 8)
            labels.setdefault(f"{domain:04x}:{bus:02x}:{device:02x}.{function}", label)
    return labels
