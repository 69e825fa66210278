"""Rules for the PCIe links between a card and its root port."""

import re
from collections.abc import Iterator
from dataclasses import replace

from collector.schema import Card, Gpu, Nic, Value
from reports.audit.faults import Fault
from reports.audit.findings import WARNING, Need
from reports.audit.host import HostView
from reports.audit.rules.declare import rule
from reports.audit.rules.devices import CARDS
from reports.audit.rules.gpu import is_instinct, is_on_board_of_eight

#: A healthy link corrects an error now and then.
LEAST_CORRECTED = 10
#: The GPUs of a healthy H100 node were seen to have up to 174 replays each since their last reset.
LEAST_NVIDIA_REPLAYS = 500
#: The PCIe lanes of each GPU on a board for eight.
MODULE_LANES = 16
NVIDIA_VENDOR_ID = "10de"
#: The drivers of Wi-Fi adapters. The PCI class is no help, since a ConnectX-3 has the same one.
_WIRELESS_DRIVER = re.compile(r"iwlwifi|ath\d+k|mt7\d+|rtw\d*_|rtl8\d+\w*e$|brcm|bcma|mwifiex|wl$")


def _is_wireless(card: Card) -> bool:
    """Return whether a card is for Wi-Fi. Such a card's link is narrow and slow by design."""
    if not isinstance(card, Nic):
        return False
    return (card.interface or "").startswith("wl") or bool(_WIRELESS_DRIVER.match(str(card.driver)))


def _has_link(card: Card, host: HostView) -> bool:
    """Return whether a card has a real PCIe link.

    A guest's links are invented, and a built-in device has none.
    """
    is_below_a_bridge = " " in (card.pcie_path or "")  # Spaces separate the addresses on the path.
    return not host.system.virtual and card.responding is not False and is_below_a_bridge


def _on_link(fault: Fault, link: Value, host: HostView) -> Fault:
    """Mark a fault as caused by one PCIe link, so that all faults on that link become one finding.

    `link` is the address of the bridge above the link. The fault's detail names it if several cards share the
    link.
    """
    if not isinstance(link, str):
        return fault
    paths = ((card.pcie_path or "").split() for subject in CARDS for card in host.all(subject))
    slots = {path[-1].rpartition(".")[0] for path in paths if link in path}
    shared = f"on the shared link below {link}" if len(slots) > 1 else None
    return replace(fault, origin=link, detail="; ".join(filter(None, (fault.detail, shared))) or None)


def _links_below_limit(
    host: HostView, value_attribute: str, limit_attribute: str, link_attribute: str
) -> Iterator[Fault]:
    """Yield a fault for each card whose PCIe width or speed is below the most that it can have.

    The arguments name three attributes of a card: the value, its limit, and the link that is to blame.
    """
    for subject in CARDS:
        cards = [card for card in host.all(subject) if not _is_wireless(card)]
        for card in cards:
            value = getattr(card, value_attribute)
            if not value:
                continue
            limit = getattr(card, limit_attribute)
            if not limit or host.system.virtual:
                # The kernel gives no limit, or a guest gives a false one. The best equal card shows it.
                limit = max(
                    getattr(other, value_attribute) or 0
                    for other in cards
                    if other.model_key() == card.model_key()
                )
            if value < limit:
                yield _on_link(
                    Fault.on(card, value_attribute, expected=limit), getattr(card, link_attribute), host
                )


@rule(
    "narrow-link",
    WARNING,
    "Power-cycle the node. If the link stays narrow, reseat the card and its riser. If several cards share"
    " the link, reseat their PCIe switch's board. `inv explain` shows which link it is.",
    needs=[Need("gpu.pcie_width", "PCIe links: the link of a GPU was not read, or may be idle", _has_link)],
    may_be_intended=True,
)
def narrow_link(host: HostView) -> Iterator[Fault]:
    """A PCIe link between a card and the CPU uses fewer lanes than the devices on that path support."""
    yield from _links_below_limit(host, "pcie_width", "pcie_max_width", "pcie_narrowest_link")
    # nvidia-smi shows only a GPU's own link. Slots differ by design, but a baseboard's sockets do not.
    modules = [gpu for gpu in host.all(Gpu) if gpu.pcie_own_width and is_on_board_of_eight(gpu, host)]
    full_width = MODULE_LANES
    if host.system.virtual:
        full_width = max((gpu.pcie_own_width or 0 for gpu in modules), default=0)
    for gpu in modules:
        if (gpu.pcie_own_width or 0) < min(full_width, gpu.pcie_width or full_width):
            yield Fault.on(gpu, "pcie_own_width", expected=full_width)


_SPEED = "PCIe speeds: the links' limits were not read"


@rule(
    "slow-link",
    WARNING,
    "Power-cycle the node; if the link stays slow, reseat the card, and check the slot's generation"
    " in the BIOS.",
    needs=[
        Need("gpu.pcie_max_speed", _SPEED, lambda gpu, host: is_instinct(gpu) and _has_link(gpu, host)),
        *(
            Need(
                f"{name}.pcie_max_speed",
                _SPEED,
                lambda card, host: card.pcie_speed and _has_link(card, host),
            )
            for name in ("nic", "disk")
        ),
    ],
    explains=["*.pcie_speed"],
    may_be_intended=True,
)
def slow_link(host: HostView) -> Iterator[Fault]:
    """A PCIe link to a card runs slower than both of its ends support, and power saving is not the cause."""
    return _links_below_limit(host, "pcie_steady_speed", "pcie_max_speed", "pcie_slowest_link")


@rule(
    "pcie-errors",
    WARNING,
    "Reseat the card and its riser. `inv events --all` shows which PCIe link has the errors.",
    needs=[Need("gpu.pcie_uncorrected", "PCIe errors: the counters were not read", _has_link)],
)
def pcie_errors(host: HostView) -> Iterator[Fault]:
    """A card's links had an uncorrected error, or ten corrected ones or replays, in the last 7 days.
    An NVIDIA GPU may have 500 replays.
    """
    for subject in CARDS:
        for card in host.all(subject):
            least_replays = LEAST_NVIDIA_REPLAYS if card.vendor_id == NVIDIA_VENDOR_ID else LEAST_CORRECTED
            rises = host.past.first_rise(card, ["pcie_uncorrected"])
            rises = rises or host.past.first_rise(card, ["pcie_corrected"], LEAST_CORRECTED)
            link: Value = card.pcie_noisiest_link
            if not rises:
                rises = host.past.first_rise(card, ["pcie_replays"], least_replays)
                # Replays are counted on the card's own link, which is below the last bridge of its path.
                link = next(iter((card.pcie_path or "").split()[-2:]), None) if rises else None
            yield from (_on_link(rise, link, host) for rise in rises)
