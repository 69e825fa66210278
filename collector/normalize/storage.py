"""NVMe drives, and the disks behind SATA, SAS and RAID controllers."""

from collector.capture import Evidence
from collector.normalize.amd.kfd import total
from collector.normalize.cards import Cards
from collector.normalize.values import clean, hex_bytes, identifier, integer, listing, meaningful, merge, text
from collector.probe.pci import NVME_CLASS, addresses_in
from collector.probe.storage import BLOCK, NVME
from collector.schema import Disk, Host

SECTOR = 512
# States such as resetting and blocked are left out, since they soon turn into one of these.
STATES = {"live": "ok", "running": "ok", "dead": "failed", "offline": "failed", "transport-offline": "failed"}
ATA_FIRMWARE = slice(106, 114)  # Words 23 to 26 of IDENTIFY DEVICE, which begins at byte 60 of page 0x89.


def derive(nvme: Evidence, block: Evidence, cards: Cards) -> list[Disk | Host]:
    names = {
        addresses[-1]: name
        for name in listing(nvme, NVME, r"nvme\d{1,5}")
        if (addresses := addresses_in(nvme.links.get(f"{NVME}/{name}")))
    }
    # Drives are found on the bus too, so that one without a driver is still listed.
    addresses = sorted({*cards.of_class(NVME_CLASS), *(names.keys() - cards.bus.doubtful)})
    disks = [merge(_nvme(nvme, address, names.get(address)), cards.at(address)) for address in addresses]
    disks += [_scsi(block, name) for name in listing(block, BLOCK, "sd[a-z]{1,4}")]
    whole = BLOCK in block.dirs and not (cards.bus.failed or cards.bus.doubtful or "/" in block.unread)
    whole = whole and all(device.pci_class for device in cards.bus.physical())
    return [*disks, Host(disk_count=len(disks) if whole else None)]


def _nvme(evidence: Evidence, address: str, name: str | None) -> Disk:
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


def _scsi(evidence: Evidence, name: str) -> Disk:
    def read(file: str) -> str | None:
        return meaningful(text(evidence, f"{BLOCK}/{name}/{file}"))

    vendor, model, firmware = read("device/vendor"), read("device/model"), read("device/rev")
    # `rev` has room for only four of an ATA disk's eight characters, whose bytes are swapped in pairs.
    words = hex_bytes(evidence, f"{BLOCK}/{name}/device/vpd_pg89")[ATA_FIRMWARE]
    whole = _ascii(bytes(words[index ^ 1] for index in range(8))) if len(words) == 8 else None
    page = hex_bytes(evidence, f"{BLOCK}/{name}/device/vpd_pg80")
    has_serial = len(page) > 4 and len(page) >= 4 + page[3]
    return Disk(
        component=name,
        name=name,
        type={"0": "ssd", "1": "hdd"}.get(read("queue/rotational") or ""),
        model=vendor and model and (model if vendor == "ATA" else f"{vendor} {model}"),
        firmware=whole if whole and firmware and firmware in whole else firmware,
        serial=identifier(_ascii(page[4 : 4 + page[3]])) if has_serial else None,
        size_bytes=_bytes(integer(read("size"))),
        state=STATES.get(read("device/state") or ""),
    )


def _bytes(sectors: int | None) -> int | None:
    """Convert sectors to bytes. A size of 0, which the kernel gives a failed disk, is unknown."""
    return sectors * SECTOR if sectors and 0 < sectors < 1 << 50 else None


def _ascii(data: bytes) -> str | None:
    return clean(data.decode("ascii", "replace"))
