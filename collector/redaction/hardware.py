"""Replace the serials and addresses of boards, NICs, disks and DIMMs, each in its own format."""

import re
from collections.abc import Callable

from collector.normalize import smbios
from collector.normalize.storage import ATA_FIRMWARE
from collector.normalize.values import identifier

SERIAL_FILES = ("product_serial", "board_serial", "serial", "nvmlDeviceGetSerial")
ADDRESS_FILES = ("address", "perm_hwaddr", "node_guid", "product_uuid")
TOOLS = ("nvidia-smi/", "amd-smi/", "dmidecode/")
#: This skips a GPU's own UUID, which `_Redactor` replaces everywhere.
_SECRET_LINE = re.compile(r"(?im)^([^:\n]*(?:serial|uuid)[^:\n]*: )(?!GPU-)(.+)")


def redact(path: str, text: str, stand_in: Callable[[str], int]) -> str:
    """Return a file's text without its ids. `stand_in` gives equal numbers for equal ids."""
    name = path.rpartition("/")[2]

    def serial(value: str) -> str:
        return f"SERIAL{stand_in(value.strip()):06d}" if identifier(value.strip()) else value

    def hide(value: str) -> str:
        is_uuid = re.fullmatch("(?i)[0-9a-f-]{32,36}|0x[0-9a-f]{8,16}", value) and identifier(value)
        return _same_shape(value, stand_in) if is_uuid else serial(value)

    if path.startswith(TOOLS):
        return _SECRET_LINE.sub(lambda match: match[1] + hide(match[2]), text)
    if name in ("nvmlDeviceGetPlatformInfo", "nvmlDeviceGetGpuFabricInfo"):  # Each ends in an id.
        return re.sub(r"(?<= )\S{4,}$", lambda match: hide(match[0]), text)
    if name in SERIAL_FILES:
        return serial(text) + "\n"
    if (name in ADDRESS_FILES and "/slots/" not in path) or path.endswith("/gids/0"):
        return _same_shape(text, stand_in) if identifier(text.strip()) else text
    if name not in ("vpd_pg80", "vpd_pg89", "raw"):
        return text
    return _redact_bytes(path, text, serial)


def _redact_bytes(path: str, text: str, serial: Callable[[str], str]) -> str:
    """Return a disk's VPD page or an SMBIOS structure, in hexadecimal, with its serials replaced."""
    name = path.rpartition("/")[2]
    data = bytes.fromhex(text) if re.fullmatch("([0-9a-f]{2})*", text) else b""
    if name == "vpd_pg80":  # This page has a header of four bytes, and then the serial.
        new = serial(data[4:].decode("ascii", "replace")).encode("ascii", "replace")[:200]
        return (bytes([0, 0x80, 0, len(new)]) + new).hex()
    if name == "vpd_pg89":  # Only its firmware version is used.
        return (bytes(ATA_FIRMWARE.start) + data[ATA_FIRMWARE]).hex()
    structure = smbios.parse(path, data)
    if structure is None or structure.number(0) != smbios.DIMM_TYPE:
        return text if structure else ""
    secret = {structure.number(smbios.SERIAL), structure.number(smbios.ASSET_TAG)}
    strings = [
        serial(string.decode("ascii", "replace")).encode("ascii", "replace") if index in secret else string
        for index, string in enumerate(structure.strings, 1)
    ]
    return (structure.fixed + b"\0".join(strings) + b"\0\0").hex()


def _same_shape(text: str, stand_in: Callable[[str], int]) -> str:
    """Return a replacement for a MAC, GUID, GID or UUID, with its separators in the same places."""
    digits = "".join(re.findall("[0-9a-fA-F]", text)).lower()
    new = iter(f"{stand_in(digits[-16:]):0{len(digits)}x}")
    return re.sub("[0-9a-fA-F]", lambda _: next(new), text)
