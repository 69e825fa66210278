"""The catalogue of kernel lines and their meanings.

Raise `normalize.VERSION` with any change here, so that the change also applies to stored lines.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from collector.events.catalogue import amdgpu, bmc, node, nvidia, xids
from collector.events.meaning import Meaning
from collector.probe.log_lines import ADDRESS

#: The first pattern that matches a line decides its meaning. Patterns may have these named groups: `device`
#: is the device, which is otherwise the line's first PCI address. `card` is a PCI address without its
#: function, and stands for function 0. `code` is the error code. `total` is the number of errors since the
#: boot.
_PATTERNS = [
    (re.compile(pattern), meaning)
    for pattern, meaning in (nvidia.PATTERNS | amdgpu.PATTERNS | node.PATTERNS).items()
]
_XID = re.compile(r"NVRM: Xid \([^)]*\): (\d{1,9}),")
_ADDRESS = re.compile(rf"\b({ADDRESS})(\.\d)?")


class Understood(NamedTuple):
    """What a line means, the device that it is about, and any total of errors that it reports."""

    meaning: Meaning
    device: str | None
    total: int = 0


@lru_cache(4096)
def understand(text: str) -> Understood | None:
    """Look a line up in the catalogue. Return None if it is unknown, or only adds detail to another line."""
    if bmc_meaning := bmc.meaning(text):
        return Understood(bmc_meaning, None)
    device = _first_pci_address(text)
    if xid := _XID.match(text):
        return Understood(xids.meaning(int(xid[1]), text), device)
    for pattern, meaning in _PATTERNS:
        if match := pattern.search(text):
            groups = match.groupdict()
            meaning = meaning._replace(code=groups.get("code", meaning.code))
            if "card" in groups:
                device = groups["card"] + ".0"
            return Understood(meaning, groups.get("device") or device, int(groups.get("total") or 0))
    return None


def _first_pci_address(text: str) -> str | None:
    """Return the first PCI address in a line, in the form that sysfs uses."""
    address = _ADDRESS.search(text)
    if not address:
        return None
    card = re.sub(r"^0000(?=\w{4}:)", "", address[1])  # Fabric Manager writes a domain of eight digits.
    function = address[2] or ".0"  # The address in an Xid has no function.
    return card + function
