"""The fields that GPUs, NICs, NVMe drives and other cards have as PCI devices."""

from typing import ClassVar

from collector.schema.facts import (
    ABSENT,
    MORE,
    Absent,
    Rank,
    counter,
    fact,
    identity,
    key,
    reading,
    setting,
    software,
)
from collector.schema.records import HOST, Device, FieldRef, mixin, record
from collector.schema.subjects import MOVED, card_fields

#: The firmware, the kernel and then the driver each set the sizes of a card's PCIe packets.
_SET_UP_BY = (*MOVED, *card_fields("driver", "driver_version"), "host.bios_version", "host.cmdline.pci")
#: These drivers hold a card for a virtual machine.
LENDING_DRIVERS = ("vfio-pci", "pci-stub", "nvgrace_gpu_vfio_pci")


@mixin
class Card(Device):
    logged_by: ClassVar[tuple[str, ...]] = ("pcie_path",)

    vendor_id: str | None = fact(
        "PCI vendor id", "{pci}/vendor; {pci}/uevent#PCI_ID", follows=card_fields("device_id"), detail=True
    )
    device_id: str | None = fact("PCI device id", "{pci}/device; {pci}/uevent#PCI_ID")
    revision: str | None = fact("PCI revision", "{pci}/revision", detail=True)
    subsystem_id: str | None = fact(
        "Board vendor and id", "{pci}/subsystem_*; {pci}/uevent#PCI_SUBSYS_ID", detail=True
    )
    driver: str | Absent | None = software("Kernel driver that is bound", "{pci}/driver; {pci}/uevent#DRIVER")
    driver_version: str | None = software(
        "Version of the bound driver, or in-kernel if it is part of the kernel",
        "/sys/module; /sys/module/{driver}/version",
        follows=(*card_fields("driver"), "host.ofed_version"),
    )
    numa_node: int | Absent | None = setting(
        "Nearest NUMA node", "{pci}/numa_node", follows=("host.numa_nodes",)
    )
    responding: bool | None = fact(
        "False once it has fallen off the bus",
        "{pci}/config; {pci}/current_link_width",
        formula="false if config is all ones, the width 63, or only a GPU's driver still lists it",
        rank=Rank.DEVICE,
    )
    pcie_width: int | None = fact(
        "Width of the narrowest PCIe link between it and its root port",
        "{hop}/current_link_width",
        formula="the least",
        unit="lanes",
        better=MORE,
    )
    pcie_max_width: int | None = fact(
        "The greatest width that all PCIe links up to its root port support",
        "{hop}/max_link_width",
        formula="the least",
        unit="lanes",
        follows=card_fields("pcie_width", "device_id"),
    )
    pcie_speed: float | None = fact(
        "Speed of the slowest PCIe link between it and its root port",
        "{hop}/current_link_speed",
        formula="the least",
        unit="GT/s",
        better=MORE,
    )
    pcie_steady_speed: float | None = fact(
        "Speed of the slowest PCIe link above it, without links that slow down when idle",
        "{hop}/current_link_speed",
        formula="the least",
        unit="GT/s",
        better=MORE,
        follows=card_fields("pcie_speed"),
    )
    pcie_max_speed: float | None = fact(
        "The greatest speed that both ends of each link in pcie_steady_speed support",
        "{hop}/max_link_speed",
        formula="the least",
        unit="GT/s",
        better=MORE,
        follows=card_fields("pcie_steady_speed", "pcie_speed", "device_id"),
    )
    pcie_corrected: int | Absent | None = counter(
        "Corrected PCIe errors between it and its root port, since boot",
        "{hop}/aer_dev_correctable",
        formula="the sum",
    )
    pcie_uncorrected: int | Absent | None = counter(
        "Uncorrected PCIe errors between it and its root port, since boot",
        "{hop}/aer_dev_nonfatal; {hop}/aer_dev_fatal",
        formula="the sum",
    )
    pcie_max_payload: int | None = setting(
        "Largest PCIe payload; needs root", "{pci}/config/devctl", unit="B", follows=_SET_UP_BY
    )
    pcie_max_read_request: int | None = setting(
        "Largest PCIe read request; needs root",
        "{pci}/config/devctl",
        unit="B",
        follows=(*_SET_UP_BY, *card_fields("pcie_max_payload")),
    )
    pcie_path: str | None = reading(
        "The bridges above it, root port first, and its own address", "{pci}", detail=True
    )
    pcie_narrowest_link: str | None = reading(
        "The bridge at the upper end of the link that gives pcie_width",
        "{hop}/current_link_width",
        detail=True,
    )
    pcie_slowest_link: str | None = reading(
        "The bridge at the upper end of the link that gives pcie_steady_speed",
        "{hop}/current_link_speed",
        detail=True,
    )
    pcie_noisiest_link: str | Absent | None = reading(
        "The bridge at the upper end of the link with the most errors", "{hop}/aer_dev_*", detail=True
    )
    acs: bool | None = setting(
        "Whether a bridge above it sends peer-to-peer traffic through the CPU; needs root",
        "{hop}/config/acs",
        formula="ACS request redirect, completion redirect or egress control is on in any bridge",
    )
    slot: str | None = identity(
        "The kernel's name for its physical slot",
        "/sys/bus/pci/slots/{slot}/address",
        formula="the slot of the device, else of the nearest bridge above it",
        follows=MOVED,
    )
    slot_label: str | None = identity(
        "The mainboard's label for its slot; needs root",
        "/sys/firmware/dmi/entries/9-*/raw",
        formula="the SMBIOS slot at its address, else at that of the nearest bridge above it",
        follows=(*MOVED, *card_fields("slot"), "host.bios_version"),
    )

    def log_distance(self, logged_name: str) -> int | None:
        """Return how well this card matches the PCI address that a line of the kernel's log names.

        The result is 0 for the card's own address, 1 for another function of the card, 2 for a bridge above
        it, and None for any other address.
        """
        if logged_name == self.ref.component:
            return 0
        if logged_name.partition(".")[0] == self.ref.component.partition(".")[0]:
            return 1
        return 2 if logged_name in (self.pcie_path or "").split() else None

    def has_driver(self) -> bool:
        """Return False if the card is known to have no driver, or to be held for a virtual machine."""
        return self.driver is not ABSENT and self.driver not in LENDING_DRIVERS

    def locality(self) -> object:
        return self.numa_node

    def counted_by(self) -> tuple[FieldRef, ...]:
        return ((HOST, "pci_devices" if self.is_placed() else self.total),)


@mixin
class PlainCard(Card):
    """A card that is always known by its PCI address."""

    pci_address: str = key("PCI address", "{pci}")

    def describe(self) -> str:
        return f"{self.vendor_id}:{self.device_id}"


@record
class Accelerator(PlainCard):
    """A processing accelerator that is no GPU, such as a Gaudi or an NPU."""

    subject: ClassVar = "accelerator"
    table: ClassVar = "accelerators"


@record
class NvSwitch(PlainCard):
    subject: ClassVar = "nvswitch"
    table: ClassVar = "nvswitches"
    noun: ClassVar = "NVSwitch"
    host_wide: ClassVar = True

    firmware: str | None = software(
        "BIOS version", "/proc/driver/nvidia-nvswitch/devices/{component}/information"
    )
