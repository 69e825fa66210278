"""Parse what dmidecode prints about the BIOS, the system, the board and the DIMMs.

The evidence has a file for each SMBIOS structure, named as sysfs does: 17-0 is the first of type 17.
"""

import re
from collections import Counter
from collections.abc import Iterator

from collector.capture import Evidence
from collector.normalize import smbios
from collector.normalize.values import identifier, integer, meaningful, search
from collector.probe.host import DMI_FOLDERS
from collector.schema import Dimm, Host, Record

SECTION = "dmidecode"
#: For each of the host's fields: its file in sysfs, its structure and its line.
HOST_LINES = {
    "bios_vendor": ("bios_vendor", "0-0", "Vendor"),
    "bios_version": ("bios_version", "0-0", "Version"),
    "bios_date": ("bios_date", "0-0", "Release Date"),
    "system_vendor": ("sys_vendor", "1-0", "Manufacturer"),
    "system_product": ("product_name", "1-0", "Product Name"),
    "system_serial": ("product_serial", "1-0", "Serial Number"),
    "system_uuid": ("product_uuid", "1-0", "UUID"),
    "board_vendor": ("board_vendor", "2-0", "Manufacturer"),
    "board_name": ("board_name", "2-0", "Product Name"),
    "board_serial": ("board_serial", "2-0", "Serial Number"),
}
#: The type of the SMBIOS structure that describes one memory slot.
_DIMM_TYPE = "17"
#: For each of a DIMM's fields: the name of its line, as a regular expression.
DIMM_LINES = {
    "slot": "(?:Bank )?Locator",
    "size_bytes": "Size",
    "part_number": "Part Number",
    "serial": "Serial Number",
    "manufacturer": "Manufacturer",
    "type": "Type",
    "ranks": "Rank",
    "rated_speed": "Speed",
    "speed": "Configured (?:Memory|Clock) Speed",
}
#: The power of two that each prefix of a size stands for.
_UNITS = {"k": 10, "K": 10, "M": 20, "G": 30, "T": 40}


def _lines_of(text: str, *names: str) -> list[str]:
    """Return the lines of a structure that have one of these names."""
    return re.findall(rf"(?m)^(?:{'|'.join(names)}):.*", text) if names else []


def _value(text: str, name: str) -> str | None:
    return meaningful(search(rf"^{name}:(.*)", text))


def keep(output: str) -> Evidence:
    """Return the lines of dmidecode's output that give a field, in a file for each structure."""
    _, *parts = re.split(r"(?m)^Handle 0x[0-9A-Fa-f]{4}, DMI type (\d+),.*", output)
    files, seen = {}, Counter[str]()
    for kind, block in zip(parts[::2], parts[1::2], strict=True):
        entry = f"{kind}-{seen[kind]}"
        seen[kind] += 1
        names = (
            DIMM_LINES.values()
            if kind == _DIMM_TYPE
            else [name for _, structure, name in HOST_LINES.values() if structure == entry]
        )
        if lines := _lines_of(re.sub(r"(?m)^[ \t]+|[ \t]+$", "", block), *names):
            files[f"{SECTION}/{entry}"] = "\n".join(lines)
    return Evidence("ok", files=files)


def as_sysfs(evidence: Evidence) -> dict[str, str]:
    """Return the files in which the kernel would show the host's values."""
    values = {
        file: search(rf"^{name}:(.*)", evidence.files.get(f"{SECTION}/{entry}"))
        for file, entry, name in HOST_LINES.values()
    }
    return {f"{DMI_FOLDERS[0]}/{file}": value for file, value in values.items() if value}


def dimms(evidence: Evidence) -> list[Dimm | Host]:
    """Return a record for each installed DIMM and a Host with their count, or nothing if none is listed."""
    slot_count = sum(f"/{_DIMM_TYPE}-" in path for path in evidence.files)
    if not slot_count:
        return []
    entries = [f"{_DIMM_TYPE}-{number}" for number in range(slot_count)]
    texts = [evidence.files.get(f"{SECTION}/{entry}", "") for entry in entries]
    slots = smbios.slot_names([(_value(text, "Locator"), _value(text, "Bank Locator")) for text in texts])
    installed = [
        _dimm(slot, entry, text)
        for slot, entry, text in zip(slots, entries, texts, strict=True)
        if not re.search(r"(?m)^(Size: No Module Installed|Type: (\w*ROM|Flash))$", text)
    ]
    return [*installed, Host(dimm_count=len(installed))]


def _dimm(slot: str, entry: str, text: str) -> Dimm:
    """Return the record of the DIMM that a structure's text describes."""

    def read(name: str) -> str | None:
        return _value(text, DIMM_LINES[name])

    def number(name: str) -> int | None:
        return integer(search(r"^(\d+)", read(name))) or None

    size = re.fullmatch(r"(\d{1,7}) ([kKMGT])i?B", read("size_bytes") or "")
    return Dimm(
        slot=slot,
        size_bytes=int(size[1]) << _UNITS[size[2]] if size else None,
        part_number=read("part_number"),
        serial=identifier(read("serial")),
        manufacturer=read("manufacturer"),
        type=next(
            (name for name in smbios.MEMORY_TYPES.values() if name in (read("type") or "").split()), None
        ),
        ranks=number("ranks"),
        rated_speed=number("rated_speed"),
        speed=number("speed"),
        entry=entry,
    )


def lines(evidence: Evidence, record: Record, attribute: str) -> Iterator[tuple[str, str]]:
    """Yield the paths and lines that one value was read from, for `inv explain`."""
    if isinstance(record, Dimm) and attribute in DIMM_LINES:
        wanted = [(f"{SECTION}/{record.entry}", DIMM_LINES[attribute])]
    elif isinstance(record, Host) and attribute in HOST_LINES:
        _, entry, line_name = HOST_LINES[attribute]
        wanted = [(f"{SECTION}/{entry}", line_name)]
    elif attribute == "dimm_count":
        wanted = [(path, "Size") for path in evidence.files]
    else:
        return
    for path, name in wanted:
        if matching_lines := _lines_of(evidence.files.get(path, ""), name):
            yield path, "\n".join(matching_lines)
