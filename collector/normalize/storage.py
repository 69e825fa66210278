"""Make records of NVMe drives, and of the disks behind SATA, SAS and RAID controllers."""

import re
from dataclasses import replace
from typing import NamedTuple

from collector.capture import Evidence
from collector.normalize import attachments
from collector.normalize.amd.kfd import total
from collector.normalize.cards import Cards
from collector.normalize.values import clean, hex_bytes, identifier, integer, listing, meaningful, merge, text
from collector.probe.pci import NVME_CLASS, addresses_in
from collector.probe.storage import BLOCK, NVME
from collector.schema import Card, Disk, Host

SECTOR = 512
SCSI_ADDRESS = re.compile(r"/\d+:\d+:\d+:(?P<lun>\d+)(?:/|$)")
SAS_DEVICE = "/end_device-"
# States such as resetting and blocked are left out, since they soon turn into one of these.
STATES = {"live": "ok", "running": "ok", "dead": "failed", "offline": "failed", "transport-offline": "failed"}
ATA_FIRMWARE = slice(106, 114)  # Words 23 to 26 of IDENTIFY DEVICE, which begins at byte 60 of page 0x89.


class Path(NamedTuple):
    """One path to a disk: an NVMe controller, or a SCSI device such as sda. A disk can have several."""

    disk: Disk
    #: A SCSI disk's worldwide id, and its place in sysfs.
    wwid: str | None = None
    sysfs_path: str = ""
    #: Whether a failed read hides which disk it leads to, or whether it works.
    unread: bool = False


def derive(nvme: Evidence, block: Evidence, cards: Cards) -> list[Disk | Host]:
    """Return one record for each disk, however many paths lead to it, and a Host with their count."""
    paths = _nvme_paths(nvme, cards) + [
        _scsi_path(block, name) for name in listing(block, BLOCK, "sd[a-z]{1,4}")
    ]
    paths = [path for path in paths if not attachments.is_volume(path.disk.model)]
    # In a guest, a SCSI disk whose model could not be read is most likely a volume.
    certain = [path for path in paths if path.disk.model or path.disk.is_placed() or not cards.bus.in_guest]
    disks = _disks(certain)
    is_complete = len(certain) == len(paths) and _lists_all_disks(block, cards)
    return [*disks, Host(disk_count=len(disks) if is_complete else None)]


def _lists_all_disks(block: Evidence, cards: Cards) -> bool:
    """Return whether the block devices and the PCI bus were read well enough that no disk can be hidden."""
    if BLOCK not in block.dirs or "/" in block.unread or cards.bus.failed or cards.bus.doubtful:
        return False
    return all(device.pci_class for device in cards.bus.physical())


def _nvme_paths(nvme: Evidence, cards: Cards) -> list[Path]:
    """Return each NVMe controller as a `Path` (one connection to a disk), in order of PCI address."""
    names = {}
    for name in listing(nvme, NVME, r"nvme\d{1,5}"):
        if addresses := addresses_in(nvme.links.get(f"{NVME}/{name}")):
            names[addresses[-1]] = name
    # Drives are found on the bus too, so that one without a driver is still listed.
    drives = {*cards.with_class(NVME_CLASS), *(names.keys() - cards.bus.doubtful - cards.bus.attached)}
    return [_nvme_path(nvme, address, names.get(address), cards) for address in sorted(drives)]


def _disks(paths: list[Path]) -> list[Disk]:
    """Return one record for each physical disk.

    `paths` has each connection to a disk, and a disk can have several.
    """
    # An unread path may lead to any disk of its own type, so those disks' numbers of paths are unknown.
    has_unread_nvme = any(path.unread and path.disk.is_placed() for path in paths)
    has_unread_scsi = any(path.unread and not path.disk.is_placed() for path in paths)
    return [
        _merge_paths(group, has_unread_nvme if group[0].disk.is_placed() else has_unread_scsi)
        for group in _by_disk(paths)
    ]


def _by_disk(paths: list[Path]) -> list[list[Path]]:
    """Group the connections to disks by the physical disk that they lead to, as with multipath SAS."""
    groups: list[list[Path]] = []
    for path in paths:
        if group := next((group for group in groups if _is_same_disk(group[0], path)), None):
            group.append(path)
        else:
            groups.append([path])
    return groups


def _is_same_disk(a: Path, b: Path) -> bool:
    """Return whether two connections, such as sda and sdb, lead to the same physical disk.

    This is judged by their worldwide ids or their serials.
    """
    models, serials = {a.disk.model, b.disk.model} - {None}, {a.disk.serial, b.disk.serial} - {None}
    if a.disk.is_placed() != b.disk.is_placed() or len(models) > 1 or len(serials) > 1:
        return False
    if a.wwid and b.wwid:
        return a.wwid == b.wwid
    if not (a.disk.serial and b.disk.serial):
        return False
    if a.disk.is_placed():
        return True
    # Older captures have no wwid. A RAID controller may give its own serial to each of its volumes.
    first, second = (SCSI_ADDRESS.search(path.sysfs_path) for path in (a, b))
    if not (first and second) or first["lun"] != second["lun"]:
        return False
    adapters = {tuple(addresses_in(path.sysfs_path)) for path in (a, b)}
    return len(adapters) > 1 or (SAS_DEVICE in a.sysfs_path and SAS_DEVICE in b.sysfs_path)


def _merge_paths(paths: list[Path], may_lack_path: bool) -> Disk:
    """Merge all connections to one disk, such as sda and sdb, into one record that counts those that work.

    The disk works if any connection does, and is listed under the first that works. With `may_lack_path`, a
    connection may be unread, so the count is unknown.
    """
    working = [path.disk for path in paths if path.disk.state != "failed"]
    # A disk without an id may be one path of several.
    has_id = any(path.wwid or path.disk.serial or path.disk.is_placed() for path in paths)
    count = None if may_lack_path or not has_id else len(working) or None
    first, *others = working or [path.disk for path in paths]
    card_fields = {name: getattr(first, name) for name in Card.declared()}
    return replace(merge(first, *others), paths=count, **card_fields)


def _nvme_path(evidence: Evidence, address: str, name: str | None, cards: Cards) -> Path:
    """Return the drive behind the NVMe controller at a PCI address, as a `Path` (one connection to a disk).

    `name`, such as "nvme0", is None if the controller has no driver.
    """
    unread = any(evidence.failed(f"{NVME}/{name}/{file}") for file in ("serial", "state"))
    unread = unread or (name is None and bool(evidence.unread))
    return Path(merge(_nvme_disk(evidence, address, name), cards.at(address)), unread=unread)


def _scsi_path(evidence: Evidence, name: str) -> Path:
    """Return the disk behind a SCSI device such as sda, as a `Path` (one connection to a disk)."""
    folder, disk = f"{BLOCK}/{name}", _scsi_disk(evidence, name)
    sysfs_path = evidence.links.get(folder, "")
    # Other kinds of id are made of the model and the serial, which may be a placeholder.
    id_match = re.fullmatch(r"(?:naa|eui)\.(\w)(\w+)", text(evidence, f"{folder}/device/wwid") or "")
    wwid = id_match[0] if id_match and identifier(id_match[2]) else None
    lacks_id = SAS_DEVICE in sysfs_path and not (wwid or disk.serial)
    unread = lacks_id or evidence.failed(f"{folder}/device/state")
    return Path(disk, wwid, sysfs_path, unread)


def _nvme_disk(evidence: Evidence, address: str, name: str | None) -> Disk:
    """Parse the sysfs files of an NVMe controller."""

    def read(file: str) -> str | None:
        return meaningful(text(evidence, f"{NVME}/{name}/{file}"))

    namespaces = listing(evidence, f"{NVME}/{name}", r"nvme\d+(c\d+)?n\d+")
    sectors = total([integer(read(f"{namespace}/size")) for namespace in namespaces])
    return Disk(
        component=address,
        name=name,
        type="nvme",
        model=read("model"),
        firmware=read("firmware_rev"),
        serial=identifier(read("serial")),
        size_bytes=_bytes(sectors),
        state=STATES.get(read("state") or ""),
    )


def _scsi_disk(evidence: Evidence, name: str) -> Disk:
    """Parse the sysfs files of a SCSI disk."""

    def read(file: str) -> str | None:
        return meaningful(text(evidence, f"{BLOCK}/{name}/{file}"))

    vendor, model, firmware = read("device/vendor"), read("device/model"), read("device/rev")
    # `rev` has room for only four of an ATA disk's eight characters, whose bytes are swapped in pairs.
    words = hex_bytes(evidence, f"{BLOCK}/{name}/device/vpd_pg89")[ATA_FIRMWARE]
    full_firmware = _ascii(bytes(words[index ^ 1] for index in range(8))) if len(words) == 8 else None
    serial = _serial_in_page(hex_bytes(evidence, f"{BLOCK}/{name}/device/vpd_pg80"))
    return Disk(
        component=name,
        name=name,
        type={"0": "ssd", "1": "hdd"}.get(read("queue/rotational") or ""),
        model=vendor and model and (model if vendor == "ATA" else f"{vendor} {model}"),
        firmware=full_firmware if full_firmware and firmware and firmware in full_firmware else firmware,
        serial=serial,
        size_bytes=_bytes(integer(read("size"))),
        state=STATES.get(read("device/state") or ""),
    )


def _serial_in_page(page: bytes) -> str | None:
    """Return the serial in a disk's VPD page 0x80, or None if the page is cut off.

    The page has a header of four bytes. The last of those is the serial's length.
    """
    header, rest = page[:4], page[4:]
    if not rest or len(rest) < header[-1]:
        return None
    return identifier(_ascii(rest[: header[-1]]))


def _bytes(sectors: int | None) -> int | None:
    """Convert sectors to bytes. A size of 0, which the kernel gives a failed disk, is unknown."""
    return sectors * SECTOR if sectors and 0 < sectors < 1 << 50 else None


def _ascii(data: bytes) -> str | None:
    return clean(data.decode("ascii", "replace"))
