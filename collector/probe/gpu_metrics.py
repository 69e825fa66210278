"""Read the states of an Instinct GPU's XGMI links from amdgpu's binary file `gpu_metrics`."""

import struct
from typing import Sequence

from .link_path import is_instinct
from .pci import DEVICES, is_asleep
from .pcie import ids_of
from .section import Section

LINK_STATES = "gpu_metrics/xgmi_link_status"

HEADER_BYTES = 4  # a 16-bit size, then the format's revision and the content's
FIXED_REVISIONS, FIXED_OFFSET, FIXED_LINKS = (b"\1\7", b"\1\x08"), 264, 8
PACKED_REVISION, PACKED_ID, PACKED_TYPES = b"\1\x09", 31, "BbHhIiQq"


def xgmi_links(section: Section) -> None:
    """Read the states of each Instinct GPU's XGMI links from its binary file `gpu_metrics`.

    Only the states and the file's header (in hex) are kept, since the rest changes all the time.
    """
    for address in section.job.gpus:
        folder = f"{DEVICES}/{address}"
        if not is_instinct(ids_of(section, address)):
            continue
        if is_asleep(section, address):
            section.skip(folder, "asleep")
            continue
        table = section.peek_part(folder + "/gpu_metrics", 0, 65536)
        if table:
            section.files[folder + "/gpu_metrics"] = table[:HEADER_BYTES].hex()
            states = link_states(table)
            if states:
                section.files[f"{folder}/{LINK_STATES}"] = " ".join(map(str, states)) + "\n"


def link_states(table: bytes) -> Sequence[int]:
    """Return the state of each XGMI port, or nothing if the table is cut off or its revision has none."""
    revision = table[2:HEADER_BYTES]
    try:
        if revision in FIXED_REVISIONS:
            return struct.unpack_from(f"<{FIXED_LINKS}H", table, FIXED_OFFSET)
        return _packed_states(table) if revision == PACKED_REVISION else ()
    except (struct.error, IndexError):
        return ()


def _packed_states(table: bytes) -> Sequence[int]:
    """Return the link states from a table of revision 1.9.

    Such a table has a count, and then that many keys. Each key gives the id, type and number of the values
    that follow it.
    """
    (count,) = struct.unpack_from("<i", table, HEADER_BYTES)
    offset = HEADER_BYTES + 4
    for _ in range(count):
        (key,) = struct.unpack_from("<Q", table, offset)
        values = f"<{key & 0x3FF}{PACKED_TYPES[key >> 20 & 0xF]}"
        if key >> 10 & 0x3FF == PACKED_ID:
            return struct.unpack_from(values, table, offset + 8)
        offset += 8 + struct.calcsize(values)
    return ()
