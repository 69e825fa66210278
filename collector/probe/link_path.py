"""Choose the devices on a card's PCIe path whose link values count. The probe and the parsers share this.

A path lists PCI addresses from the root port down to the card. Both ends of a link report its speed.
"""

import re
from typing import Callable, List, NamedTuple, Optional

AMD, INTEL = "1002", "8086"

#: These are the device ids of the MI100 and its successors, which have no link power management.
INSTINCT_IDS = re.compile(r"73(8.|90)|74(0.|10|[ab].)|75[ab].")
#: The bridges on a Vega 10 board have the vendor id of AMD's processors.
VEGA_BRIDGES = (("1022", "1470"), ("1022", "1471"))


class Ids(NamedTuple):
    vendor: Optional[str] = None
    device: Optional[str] = None
    pci_class: Optional[str] = None


IdsOf = Callable[[str], Ids]


def is_instinct(ids: Ids) -> bool:
    """Return whether a device is an AMD Instinct GPU from the MI100 on."""
    by_class = (ids.pci_class or "").startswith("12")
    return ids.vendor == AMD and (by_class or bool(INSTINCT_IDS.fullmatch(ids.device or "")))


def real_hops(path: List[str], ids_of: IdsOf) -> List[str]:
    """Return the addresses on a card's PCIe path whose link speed and width are real.

    `path` goes from the root port to the card. An Intel GPU and its inner bridge always report x1 at 2.5
    GT/s, so they are left out. The real link is that of the card's upstream port. If the path lacks that
    port, the result is empty.
    """
    card = ids_of(path[-1]) if path else Ids()
    if card.vendor not in (INTEL, None) or not (card.pci_class or "").startswith("03"):
        return path
    has_bridges_on_board = len(path) >= 3 and all(ids_of(hop).vendor == INTEL for hop in path[-3:])
    return path[:-2] if has_bridges_on_board else []


def steady_hops(path: List[str], ids_of: IdsOf) -> List[str]:
    """Return the addresses on a card's PCIe path whose links keep their speed when the card is idle.

    `path` goes from the root port to the card. Most GPUs slow their own link to save power, so a low speed
    there is no fault.
    """
    card = ids_of(path[-1])
    if is_instinct(card) or not (card.pci_class or "03").startswith(("03", "12")):
        return path
    bridges = [ids_of(hop) for hop in path[-3:-1]]
    if not all(ids.vendor and ids.device for ids in [card, *bridges]):
        return []
    # An idle GPU slows the link to its slot, which ends at the board's own bridges if it has any.
    is_on_board = [ids.vendor == card.vendor or (ids.vendor, ids.device) in VEGA_BRIDGES for ids in bridges]
    above = path[:-4] if all(is_on_board) else path[:-2]
    return above if len(above) >= 2 else []
