"""Disks and DIMMs."""

from typing import Any, ClassVar, Self

from collector.schema.facts import MORE, Fact, Kind, Rank, counter, fact, identity, key, reading, software
from collector.schema.records import Device, PairedBy, Record, record
from collector.schema.subjects.card import Card

_NVME = "/sys/class/nvme/{name}"
_BLOCK = "/sys/block/{name}"
_SMART = "NVME_IOCTL_ADMIN_CMD/{name}/"
_EDAC = "/sys/devices/system/edac/mc/{component}"
_SMBIOS = "/sys/firmware/dmi/entries/{entry}/raw"


@record
class Disk(Card):
    """A disk. The fields inherited from Card are known only for an NVMe drive."""

    subject: ClassVar = "disk"
    table: ClassVar = "disks"
    total: ClassVar = "disk_count"
    role_field: ClassVar = "model"
    remembered: ClassVar = ("disk",)
    ids: ClassVar = ("serial",)
    logged_by: ClassVar = ("pcie_path", "name")

    component: str = key("An NVMe drive's PCI address; any other disk's name", f"{{pci}}; {_BLOCK}/size")
    name: str | None = reading("The kernel's name for it", f"{_NVME}; {_BLOCK}/size")
    type: str | None = fact(
        "nvme, ssd or hdd",
        f"{{pci}}/class; {_NVME}; {_BLOCK}/queue/rotational",
        choices=("nvme", "ssd", "hdd"),
    )
    model: str | None = fact("Model", f"{_NVME}/model; {_BLOCK}/device/vendor; {_BLOCK}/device/model")
    firmware: str | None = software(
        "Firmware version",
        f"{_NVME}/firmware_rev; {_BLOCK}/device/vpd_pg89; {_BLOCK}/device/rev",
        formula="for an ATA disk, all eight characters if the kernel has them",
    )
    serial: str | None = identity("Serial number", f"{_NVME}/serial; {_BLOCK}/device/vpd_pg80")
    size_bytes: int | None = fact(
        "Size, over all namespaces",
        f"{_NVME}/*/size; {_BLOCK}/size",
        formula="sectors x 512",
        unit="bytes",
        follows=("disk.model",),
    )
    state: str | None = fact(
        "ok, or failed once the kernel has stopped using it",
        f"{_NVME}/state; {_BLOCK}/device/state",
        rank=Rank.DEVICE,
        follows=("disk.responding",),
        choices=("ok", "failed"),
    )
    paths: int | None = fact(
        "Paths on which the host reaches it",
        f"{_NVME}/serial; {_BLOCK}/device/wwid; {_BLOCK}/device/vpd_pg80",
        formula="the controllers or names that have its id, and have not failed",
        better=MORE,
        host_wide=True,
    )
    smart_warning: str | None = reading(
        "An NVMe drive's critical warnings, or none; needs root", _SMART + "critical_warning"
    )
    media_errors: int | None = counter(
        "Times that it could not recover data; needs root", _SMART + "media_errors"
    )
    life_used: int | None = reading(
        "How much of its rated endurance is used; needs root", _SMART + "percentage_used", unit="%"
    )

    def describe(self) -> str:
        return " ".join(filter(None, (self.model or self.type, self.serial))) or self.component

    def model_key(self) -> object:
        return self.device_id if self.is_placed() else self.model

    def log_distance(self, logged_name: str) -> int | None:
        return 0 if logged_name == self.name else Card.log_distance(self, logged_name)

    def is_placed(self) -> bool:
        return self.type == "nvme"

    def has_several_paths(self) -> bool:
        return (self.paths or 0) > 1

    def may_be_path_to(self, known: Self) -> bool:
        """Return whether this record may be only a second connection to the disk `known`.

        That is so if it has no id, its model fits, and `known` has several connections (multipath).
        """
        alike = self.model_key() in (None, known.model_key()) and self.is_placed() == known.is_placed()
        # A disk without a serial has its paths counted only if its WWID was read.
        lacks_id = self.serial is None and (known.serial is not None or self.paths is None)
        return alike and lacks_id and known.has_several_paths()

    def is_only_renamed(self, other: Self) -> bool:
        """Return whether this disk only got a new name or address in `other`, and has not physically moved.

        A disk with two connections is listed under the first that works, so its address changes if that one
        fails.
        """
        return self.has_several_paths() or other.has_several_paths() or Card.is_only_renamed(self, other)

    def causes(self, fact: Fact | None) -> tuple[str, ...]:
        """Return the names of the changes that can explain a difference in this disk's field `fact`.

        For a PCI field, these include a lost or new connection to the disk.
        """
        causes = Card.causes(self, fact)
        # The PCI fields belong to the path under which the disk is listed, and change with that.
        is_pci_field = fact is not None and fact.attribute in Card.declared()
        return (*causes, "disk.paths") if is_pci_field else causes


def _smbios(help: str, **traits: Any) -> Any:
    return fact(help, _SMBIOS, **traits)


@record
class Dimm(Device):
    """A filled memory slot. Only root may read the SMBIOS structures that describe it."""

    subject: ClassVar = "dimm"
    table: ClassVar = "dimms"
    noun: ClassVar = "DIMM"
    total: ClassVar = "dimm_count"
    role_field: ClassVar = "slot"
    paired_by: ClassVar = PairedBy.PLACE
    host_wide: ClassVar = True
    ids: ClassVar = ("serial",)

    slot: str = key(
        "Its slot, with its bank in front if several slots have one name", _SMBIOS, host_wide=True
    )
    size_bytes: int | None = _smbios("Size", unit="bytes", host_wide=True, better=MORE)
    part_number: str | None = _smbios("Part number")
    serial: str | None = _smbios("Serial number", kind=Kind.IDENTITY)
    manufacturer: str | None = _smbios("Maker", name_for="part_number", follows=("dimm.part_number",))
    type: str | None = _smbios("DDR4, DDR5 ...", comes_with=("dimm",))
    ranks: int | None = _smbios("Ranks", follows=("dimm.size_bytes",), comes_with=("dimm",))
    rated_speed: int | None = _smbios("The speed that it is made for", unit="MT/s", follows=("dimm.speed",))
    speed: int | None = _smbios(
        "The speed that it runs at", unit="MT/s", rank=Rank.SETTING, better=MORE, comes_with=("dimm",)
    )
    entry: str | None = _smbios("Its SMBIOS entry", kind=Kind.READING, detail=True)

    def describe(self) -> str:
        size = f"{self.size_bytes / 2**30:g} GiB" if self.size_bytes else None
        return " ".join(filter(None, (size, self.part_number, self.serial))) or self.slot

    def model_key(self) -> object:
        return self.part_number

    def log_distance(self, logged_name: str) -> int | None:
        """Return how well this DIMM matches the memory label that a line of the kernel's log (EDAC) names.

        The result is 0 if the label is the name of the DIMM's slot, 1 if it ends in that name, and otherwise
        None.
        """
        if logged_name == self.slot:
            return 0
        return 1 if logged_name.endswith(f" {self.slot}") else None

    def is_only_renamed(self, other: Self) -> bool:
        """Return whether both have the same SMBIOS entry. A new BIOS may give the slots other names."""
        return self.entry == other.entry


@record
class MemoryErrors(Record):
    """EDAC's counts. They come and go with its driver, which is no change of the hardware."""

    subject: ClassVar = "edac"
    table: ClassVar = "edac"
    noun: ClassVar = "DIMM"
    quiet: ClassVar = True
    among_peers: ClassVar = False
    detail: ClassVar = True

    place: str = key(
        "A DIMM, such as mc0/dimm3, or a controller, such as mc0, for errors with no known DIMM",
        _EDAC + "/*_count",
    )
    name: str | None = reading("The DIMM's label", _EDAC + "/dimm_label")
    corrected: int | None = counter("Corrected errors since boot", _EDAC + "/*ce_*count")
    uncorrected: int | None = counter("Uncorrected errors since boot", _EDAC + "/*ue_*count")

    def label(self) -> str | None:
        return self.name
