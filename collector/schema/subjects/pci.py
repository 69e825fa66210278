"""PCI functions."""

from typing import ClassVar

from collector.probe.pci import NVME_CLASS
from collector.schema.facts import Absent, fact, key, reading, setting, software
from collector.schema.records import BusEntry, record
from collector.schema.subjects import DRIVER_BINDING, card_fields


@record
class PciDevice(BusEntry):
    subject: ClassVar = "pci"
    table: ClassVar = "pci"
    total: ClassVar = "pci_devices"
    noun: ClassVar = "PCI device"
    detail: ClassVar = True
    among_peers: ClassVar = False  # A PCI device only repeats its card's values.

    pci_address: str = key("PCI address", "{pci}")
    vendor_id: str | None = fact("Vendor id", "{pci}/vendor; {pci}/uevent#PCI_ID")
    device_id: str | None = fact("Device id", "{pci}/device; {pci}/uevent#PCI_ID")
    pci_class: str | None = fact(
        "Class code", "{pci}/class; {pci}/uevent#PCI_CLASS", follows=("gpu.pci_class", "port.link_layer")
    )
    revision: str | None = fact("Revision", "{pci}/revision", follows=card_fields("revision"))
    subsystem_id: str | None = fact(
        "Board vendor and id",
        "{pci}/subsystem_*; {pci}/uevent#PCI_SUBSYS_ID",
        follows=card_fields("subsystem_id"),
    )
    driver: str | Absent | None = software("Kernel driver that is bound", "{pci}/driver; {pci}/uevent#DRIVER")
    numa_node: int | Absent | None = setting(
        "Nearest NUMA node", "{pci}/numa_node", follows=(*card_fields("numa_node"), "host.numa_nodes")
    )
    gpu: str | Absent | None = reading(
        "The GPU that it belongs to, as the GPU itself, another function or a bridge on its board", "{pci}"
    )
    part_of: str | Absent | None = reading(
        "The card that it belongs to: a GPU, NIC, NVMe drive, NVSwitch or accelerator", "{pci}"
    )

    def describe(self) -> str:
        return f"{self.vendor_id}:{self.device_id} (class {self.pci_class})"

    def type_key(self) -> tuple[object, ...]:
        return self.vendor_id, self.device_id

    def owners(self) -> tuple[str, ...]:
        return (self.part_of,) if isinstance(self.part_of, str) else ()

    def explained_by(self) -> tuple[str, ...]:
        """Return the fields that can explain a change in this PCI device, such as its card's driver."""
        gpu_causes = DRIVER_BINDING if isinstance(self.gpu, str) else ()
        # Each port of a dual-ported drive is a PCI function.
        drive_causes = ("disk.paths",) if (self.pci_class or "").startswith(NVME_CLASS) else ()
        return (*card_fields("device_id", "driver"), *gpu_causes, *drive_causes)
