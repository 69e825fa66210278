"""The subjects that a host's BMC reports: itself, firmware, BIOS settings, power supplies and boards."""

import re
from dataclasses import replace
from itertools import takewhile
from typing import Any, ClassVar

from collector.schema.facts import Absent, Fact, Kind, Rank, fact, identity, key, reading, setting, software
from collector.schema.records import Device, Entry, PairedBy, Record, Ref, Snapshot, record

_CHASSIS, _SYSTEMS = "/redfish/v1/Chassis", "/redfish/v1/Systems"
_INVENTORY = "/redfish/v1/UpdateService/FirmwareInventory"
#: A firmware bundle has the version of the BMC's image, or of the baseboard BMC's. These are the names of
#: those images. Each can explain a change in those after it.
_BUNDLE_LEADS = ("HostBMC_0", "FW_BMC_0", "BMC", "BMC-Primary", "iDRAC.Embedded.1-1", "HGX_FW_BMC_0")
#: The names that the BIOS's image can have, the most reliable first. On a Grace CPU, it is the CPU's
#: firmware.
BIOS_IMAGES = ("UEFI", "BIOS", "SBIOS", "HostBIOS_0", "BIOS.Setup.1-1", "HGX_FW_CPU_0", "FW_CPU_0")
#: Settings that name the host, its addresses or its boot devices, and so differ between equal hosts.
_PER_HOST = re.compile(
    r"(?i)serial_?n(um|o)|asset_?tag$|service_?tag|[ud]uid|mac_?addr|ip(v\d)?_?addr|(station|static)ip|router"
    r"|subnet|gateway|(host|server|initiator|iscsi)_?name|isid$|otherinfo|boot_?(option|order|seq)|priorities"
    r"|\dip$|mapids|inforeport|(system|rtc)_?(date|time)$"
)
#: Patterns for the images that are the firmware of a part, each with the causes that explain a change in
#: them.
_PART_CAUSES = {
    re.compile(r"(?i)^PSU|Power ?Supply"): ("psu", "psu.firmware"),
    re.compile(r"(?i)GPU|^Video\.Slot"): ("board", "gpu", "gpu.vbios"),
    re.compile(r"(?i)^(NIC|InfiniBand)|ConnectX"): ("nic", "nic.firmware"),
    re.compile(r"(?i)^(Disk|Drive\b|NVMeSSD)"): ("disk", "disk.firmware"),
}
_MAC = re.compile(r"(?i)(?:[0-9a-f]{2}[:_-]){5}[0-9a-f]{2}|(?<![0-9a-f])(?=[a-f]*\d)[0-9a-f]{12}(?![0-9a-f])")


def _count(noun: str, read_from: str, **traits: Any) -> Any:
    """Declare a field that counts the records of a subject."""
    return fact(f"{noun}; known only if all could be read", read_from, **traits)


def _resource() -> Any:
    return reading("The Redfish resource that it was read from", "{resource}#Id|Name", detail=True)


@record
class Bmc(Record):
    subject: ClassVar = "bmc"
    table: ClassVar = "bmcs"
    noun: ClassVar = "BMC"

    firmware: str | None = software("Version of the BMC's firmware", "{manager}#FirmwareVersion")
    bios_version: str | None = software(
        "Version of the BIOS, as the BMC spells it",
        f"{{system}}#BiosVersion; {_INVENTORY}/UEFI#Version; {_INVENTORY}/*BIOS*#Version;"
        f" {_INVENTORY}/*FW_CPU_0#Version",
        follows=("bmc.firmware",),
    )
    system_model: str | None = fact("The server's model", "{system}#Model; {chassis}#Model")
    system_serial: str | None = identity(
        "The server's serial; Dell's is its service tag", "{system}#SerialNumber|SKU; {chassis}#SerialNumber"
    )
    system_uuid: str | None = identity("The server's UUID", "{system}#UUID")
    power_state: str | None = reading("On, Off, PoweringOn or PoweringOff", "{system}#PowerState")
    gpu_count: int | None = reading(
        "GPUs that the BMC sees", f"{_SYSTEMS}/*#ProcessorType; {_CHASSIS}/*/GPU*#Id"
    )
    critical_parts: str | Absent | None = reading(
        "The parts whose health the BMC reports as critical", "/redfish/*#Health"
    )
    unread: str | Absent | None = reading(
        "What could not be read from the BMC, and why", "/redfish/v1#Id|Name"
    )
    psu_count: int | None = _count("Power supplies", _CHASSIS, counts="psu")
    board_count: int | None = _count("Boards with a serial", _CHASSIS, counts="board", among_peers=False)
    firmware_count: int | None = _count("Firmware images in use", _INVENTORY, kind=Kind.READING, detail=True)
    setting_count: int | None = _count("BIOS settings", "{system}/Bios#Id", kind=Kind.READING, detail=True)
    system: str | None = reading("The Redfish resource of the host", "{system}#Id", detail=True)
    manager: str | None = reading("The Redfish resource of the BMC", "{manager}#Id", detail=True)
    chassis: str | None = reading("The Redfish resource of the server's chassis", "{chassis}#Id", detail=True)

    def describe(self) -> str:
        return " ".join(filter(None, (self.system_model, self.system_serial))) or "BMC"


def bmc_of(facts: Snapshot) -> Bmc:
    """Return a snapshot's Bmc record, or an empty one."""
    return bmc if isinstance(bmc := facts.get(Ref(Bmc.subject)), Bmc) else Bmc()


@record
class PlatformFirmware(Entry):
    subject: ClassVar = "platform_firmware"
    table: ClassVar = "platform_firmware"
    open_prefix: ClassVar = "platform_firmware"
    total: ClassVar = "firmware_count"
    total_of: ClassVar = "bmc"

    name: str = key("The BMC's name for the image", "{resource}#Id|Name")
    version: str | None = software(
        "Version of a firmware image in use, such as platform_firmware.HGX_FW_FPGA_0", "{resource}#Version"
    )
    resource: str | None = _resource()

    def explained_by(self) -> tuple[str, ...]:
        """Return the fields whose change can explain a new version of this firmware image.

        Images are updated together with the BMC or the BIOS, with the part that runs them, and with related
        images: GPU_1 with GPU_0.
        """
        causes = ["bmc.firmware"]
        if not self._is_on_baseboard():
            causes.append("bmc.bios_version")
        for pattern, part_causes in _PART_CAUSES.items():
            if pattern.search(self.name):
                causes += part_causes
                break
        causes += [f"{self.open_prefix}.{name}" for name in self._leading_images() + self._first_siblings()]
        return tuple(causes)

    def _is_on_baseboard(self) -> bool:
        return self.name.startswith("HGX_")

    def _leading_images(self) -> list[str]:
        """Return the names of the images that give the version of this image's bundle."""
        names = takewhile(lambda name: name != self.name, _BUNDLE_LEADS)
        return [name for name in names if self._is_on_baseboard() or not name.startswith("HGX_")]

    def _first_siblings(self) -> list[str]:
        """Return the first two images of a numbered series that come before this one: GPU_0 for GPU_1."""
        numbered = re.fullmatch(r"(.*\D)(\d{1,4})", self.name)
        if not numbered:
            return []
        return [f"{numbered[1]}{number}" for number in range(min(int(numbered[2]), 2))]


@record
class BiosSetting(Entry):
    """Releases add and drop settings, which does not count as a change."""

    subject: ClassVar = "bios"
    table: ClassVar = "bios_settings"
    open_prefix: ClassVar = "bios"
    total: ClassVar = "setting_count"
    total_of: ClassVar = "bmc"
    quiet: ClassVar = True

    name: str = key("The vendor's name for it", "{resource}#{name}")
    value: str | None = setting(
        "A setting of the BIOS, such as bios.LogicalProc; those that differ on every host are readings",
        "{resource}#{name}",
    )
    pending: str | Absent | None = reading(
        "The value that it will have after a reboot", "{resource}/*#{name}"
    )
    resource: str | None = _resource()

    def fact_of(self, attribute: str) -> Fact:
        """Return the declaration of one of this BIOS setting's attributes.

        A setting that differs from host to host, such as one with a MAC address, is declared as a reading, so
        that it is not reported as a difference.
        """
        declared = self.declared()[attribute]
        is_per_host = _PER_HOST.search(self.name) or _MAC.search(f"{self.name} {self.value}")
        return replace(declared, kind=Kind.READING) if is_per_host else declared

    def explained_by(self) -> tuple[str, ...]:
        is_version = re.search("(?i)version|microcode|firmware", self.name)
        return ("bmc.bios_version", "bmc.firmware") if is_version else ()


@record
class _Part(Device):
    total_of: ClassVar = "bmc"
    ids: ClassVar = ("serial",)
    model_id: ClassVar = "part_number"
    role_field: ClassVar = "part_number"
    paired_by: ClassVar = PairedBy.PLACE

    name: str = key("The BMC's name for its bay or slot", "{resource}#Id|Name")
    model: str | None = fact("Model", "{resource}#Model", name_for="part_number")
    part_number: str | None = fact("Part number", "{resource}#PartNumber")
    serial: str | None = identity("Serial number", "{resource}#SerialNumber")
    resource: str | None = _resource()

    def describe(self) -> str:
        return " ".join(filter(None, (self.part_number or self.model, self.serial))) or self.name


@record
class Psu(_Part):
    subject: ClassVar = "psu"
    table: ClassVar = "psus"
    noun: ClassVar = "PSU"
    total: ClassVar = "psu_count"

    firmware: str | None = software(
        "Firmware version", "{resource}#FirmwareVersion", follows=("bmc.firmware", "psu.part_number")
    )
    state: str | None = fact(
        "ok, warning, failed (also for lack of input), or absent if it is gone but still has a serial",
        "{resource}#Health|State|LineInputStatus",
        rank=Rank.DEVICE,
        choices=("ok", "warning", "failed", "absent"),
    )

    def board(self) -> tuple[object, ...]:
        return (self.part_number,)


@record
class Board(_Part):
    """A chassis, a board or a module that has a serial."""

    subject: ClassVar = "board"
    table: ClassVar = "boards"
    total: ClassVar = "board_count"
    shares_first_id: ClassVar = True
    # Part numbers have revisions, which differ between equal servers.
    among_peers: ClassVar = False

    type: str | None = reading("GPU, or the BMC's type of chassis", "{resource}#ChassisType|ProcessorType")
