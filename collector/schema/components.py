"""Match devices by the names and addresses that people type."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

#: lspci leaves out the domain 0000, and nvidia-smi writes it with eight digits.
_PCI_ADDRESS = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")


def is_among(component: str | None, patterns: Iterable[str]) -> bool:
    """Return whether one of these globs names a device, in any letter case or spelling of a PCI address."""
    if component is None:
        return False
    name = component.lower()
    return any(pattern == name or fnmatchcase(name, pattern) for pattern in map(_as_kernel_writes, patterns))


def _as_kernel_writes(pattern: str) -> str:
    """Return a pattern in lower case. If it is a PCI address, give it a domain of four digits."""
    text = pattern.strip().lower()
    if address := _PCI_ADDRESS.fullmatch(text):
        return f"{int(address[1] or '0', 16):04x}:{address[2]}"
    return text
