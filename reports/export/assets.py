"""Every part that has a price and a warranty, in one table."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from collector.schema import (
    HOST,
    Accelerator,
    Bmc,
    Board,
    Device,
    Dimm,
    Disk,
    Gpu,
    Host,
    Nic,
    Psu,
    Record,
    bmc_of,
    host_of,
)
from collector.schema.records import pci_addresses
from db.changes.history import KnownFacts
from db.queries import Connection, observations, subjects
from reports.rows import Row, Table
from reports.selection import attempts, labels, state, when
from reports.selection.where import Where

CHASSIS, BOARD = "chassis", "board"
#: For each kind of device, the columns that come from attributes with other names. The first attribute that
#: is known is used.
_DEVICES: dict[type[Device], dict[str, tuple[str, ...]]] = {
    Gpu: {"firmware": ("vbios",), "manufacturer": ("vendor",)},
    Accelerator: {},
    Nic: {"model": ("model", "chip"), "part_number": ("part_number", "board_id")},
    Disk: {},
    Dimm: {"model": ("part_number",)},
    Psu: {},
    Board: {},
}
SUBJECTS: tuple[type[Record], ...] = (Host, Bmc, *_DEVICES)
_MAKERS = {"amd": "AMD", "nvidia": "NVIDIA", "intel": "Intel"}
_MAKERS |= {"1002": "AMD", "10de": "NVIDIA", "8086": "Intel", "15b3": "Mellanox", "14e4": "Broadcom"}


class Asset(NamedTuple):
    host: str
    type: str
    #: The record that the asset comes from, and the names of that record's attributes that are its ids.
    record: Record
    ids: tuple[str, ...]
    component: str | None = None
    slot: str | None = None
    manufacturer: str | None = None
    model: str | None = None
    part_number: str | None = None
    serial: str | None = None
    #: Its serial, or else its UUID, GUID or MAC.
    id: str | None = None
    firmware: str | None = None


_OWN_COLUMNS = ["type", "component", "model", "part_number", "serial", "firmware"]
_MORE_COLUMNS = ["slot", "manufacturer", "id"]


def table(connection: Connection, hosts: Sequence[str] | None, at: str | None, where: Where) -> Table:
    """Return a row for each chassis, board and device that the chosen hosts have."""
    loaded = state.of_hosts(connection, hosts, at, {*SUBJECTS, *where.subjects}, where.needs_readings)
    sheet = Sheet(connection, when.until(at, connection))
    rows = []
    for host, known in loaded.items():
        assets = of_host(host, known) if where.matches_host(known.facts) else []
        parent = chassis_serial(assets)
        rows += [sheet.row(asset, parent) for asset in assets if where.matches(known.facts, asset.record)]
    return sheet.table(rows)


class Sheet:
    """Makes rows of assets, with their dates and their hosts' labels."""

    def __init__(self, connection: Connection, until: datetime | None) -> None:
        """Load what the rows of assets need: the hosts' labels, and when parts were first and last read."""
        self._labels = labels.at(connection, until)
        self._label_columns = {f"label.{name}": name for name in sorted(labels.names(self._labels))}
        self._first_seen = _FirstSeen(connection, until)
        self._stale_since = {
            subject: attempts.stale_since(connection, subject, until) for subject in SUBJECTS
        }

    def row(self, asset: Asset, chassis: str | None) -> Row:
        """Return an asset's row. `chassis` is the serial of the chassis that it is in, if that is known."""
        row: Row = {name: getattr(asset, name) for name in ("host", *_OWN_COLUMNS, *_MORE_COLUMNS)}
        row["first_seen"] = self._first_seen.of(asset)
        row["stale_since"] = self._stale_since[type(asset.record)].get(asset.host)
        row["parent"] = None if asset.type == CHASSIS else chassis or asset.host
        host_labels = self._labels.get(asset.host, {})
        return row | {column: host_labels.get(name) for column, name in self._label_columns.items()}

    def table(self, rows: list[Row], more_dates: Sequence[str] = ()) -> Table:
        """Return the rows as a table. `more_dates` names any further columns, which hold times."""
        columns = ["host", *_OWN_COLUMNS, "first_seen", "parent", *_MORE_COLUMNS, *self._label_columns]
        columns += ["stale_since", *more_dates]
        dates = ["first_seen", "stale_since", *more_dates]
        return Table(columns, rows, dict.fromkeys(columns, str) | dict.fromkeys(dates, datetime))


def of_host(host: str, known: KnownFacts) -> list[Asset]:
    """Return a host's assets. A part that both the host and its BMC report is listed once."""
    assets = [*_chassis_and_mainboard(host, known), *_devices(host, known)]
    listed_serials = {asset.serial for asset in assets}
    for asset in _boards_from_bmc(host, known):
        if asset.serial not in listed_serials:
            assets.append(asset)
    return assets


def _devices(host: str, known: KnownFacts) -> list[Asset]:
    """Return an asset for each device except boards. A NIC with several PCI functions is one asset."""
    assets: dict[object, Asset] = {}
    for subject in _DEVICES:
        if subject is Board:
            continue
        for device in known.records(subject):
            if isinstance(device, Psu) and device.state == "absent":
                continue
            card = pci_addresses(device.ref.component.rpartition(".")[0]) if subject is Nic else ()
            assets.setdefault(card or device.ref, _device(host, device))
    return list(assets.values())


def _boards_from_bmc(host: str, known: KnownFacts) -> Iterator[Asset]:
    """Yield the boards that a host's BMC lists, and its GPUs if the host itself does not see them all."""
    gpus = known.records(Gpu)
    gpu_boards = [board for board in known.records(Board) if board.type == "GPU"]
    # Without the serials of the host's own GPUs, the missing ones cannot be told from the others.
    if len(gpu_boards) > len(gpus) and all(gpu.serial for gpu in gpus):
        for board in gpu_boards:
            yield _device(host, board)._replace(type=Gpu.subject)
    other_boards = {board.serial: board for board in known.records(Board) if board.type != "GPU"}
    for board in other_boards.values():
        yield _device(host, board)


def chassis_serial(assets: Sequence[Asset]) -> str | None:
    return next((asset.serial for asset in assets if asset.type == CHASSIS), None)


def _text(record: Record, *names: str) -> str | None:
    """Return the value of the first of these attributes that is text, or None."""
    return next((value for name in names if isinstance(value := getattr(record, name, None), str)), None)


def _chassis_and_mainboard(name: str, known: KnownFacts) -> Iterator[Asset]:
    """Yield a host's chassis, and its main board unless the host is a virtual machine."""
    host, bmc = host_of(known.facts), bmc_of(known.facts)
    if HOST not in known.facts and bmc.ref not in known.facts:
        return
    only_bmc_has_serial = bmc.system_serial and not host.system_serial
    serial_from = bmc if HOST not in known.facts or only_bmc_has_serial else host
    yield Asset(
        name,
        CHASSIS,
        serial_from,
        ("system_serial",),
        manufacturer=_text(host, "system_vendor"),
        model=_text(host, "system_product") or bmc.system_model,
        serial=serial_from.system_serial,
        id=serial_from.system_serial or host.system_uuid,
        firmware=bmc.firmware or host.bmc_firmware,
    )
    if _text(host, "board_name", "board_serial") and not host.virtual:
        yield Asset(
            name,
            BOARD,
            host,
            ("board_serial",),
            component="mainboard",
            manufacturer=_text(host, "board_vendor"),
            model=_text(host, "board_name"),
            serial=host.board_serial,
            id=host.board_serial,
            firmware=_text(host, "bios_version"),
        )


def _device(host: str, device: Device) -> Asset:
    """Return the asset for one device."""

    def column(name: str) -> str | None:
        return _text(device, *_DEVICES[type(device)].get(name, (name,)))

    maker = column("manufacturer")
    vendor_id, device_id = _text(device, "vendor_id"), _text(device, "device_id")
    slot_name = device.name if isinstance(device, Psu | Board) else None
    return Asset(
        host,
        device.subject,
        device,
        device.ids,
        component=device.ref.component,
        slot=_text(device, "slot_label", "slot") or slot_name,
        manufacturer=_MAKERS.get(maker or vendor_id or "", maker),
        model=column("model") or ":".join(filter(None, [vendor_id, device_id])) or None,
        part_number=column("part_number"),
        serial=column("serial"),
        id=_text(device, *device.ids),
        firmware=column("firmware"),
    )


class _SlotVersion(NamedTuple):
    #: The host's name, and then the record's keys.
    slot: tuple[object, ...]
    ids: list[str | None]
    start: datetime
    end: datetime | None


class _FirstSeen:
    """Finds when each part was first seen on any host. A part without an id is dated by its slot."""

    def __init__(self, connection: Connection, until: datetime | None) -> None:
        self._connection, self._until = connection, until
        self._host_names = {last.host_id: host for host, last in observations.latest(connection).items()}
        self._starts: dict[object, dict[object, datetime]] = {}

    def of(self, asset: Asset) -> datetime | None:
        """Return when a part was first seen, going by its ids and its slot, or None if that is unknown."""
        record, kind = asset.record, (type(asset.record), asset.ids)
        if kind not in self._starts:
            self._starts[kind] = self._load(*kind)
        slot = asset.host, *(getattr(record, name) for name in record.keys)
        ids = [getattr(record, name) for name in asset.ids]
        return min(filter(None, map(self._starts[kind].get, [slot, *ids])), default=None)

    def _load(self, subject: type[Record], id_names: Sequence[str]) -> dict[object, datetime]:
        """Return when the parts of one kind, such as GPUs, were first seen.

        The result has two kinds of key. An id, such as a serial number, gives the time when that part was
        first seen on any host. A slot gives the time when its latest part was put in.
        """
        starts: dict[object, datetime] = {}
        previous: dict[object, tuple[list[str | None], datetime | None]] = {}
        for slot, ids, start, end in self._versions(subject, id_names):
            previous_ids, previous_end = previous.get(slot, (ids, None))
            # Compare the best id that both versions have. An id that becomes readable, as with root, does not
            # mean a new part.
            is_same = next((a == b for a, b in zip(previous_ids, ids, strict=True) if a and b), None)
            if is_same is False or (previous_end != start and not is_same):
                starts[slot] = start
            starts.setdefault(slot, start)
            previous[slot] = ids, end
            for part_id in filter(None, ids):
                starts[part_id] = min(starts.setdefault(part_id, start), starts[slot])
        return starts

    def _versions(self, subject: type[Record], id_names: Sequence[str]) -> list[_SlotVersion]:
        """Return the slot, ids and period of each stored record of one kind, in order of time.

        It reads plain rows, since building record objects is slow.
        """
        key_count = len(subject.keys)
        versions = []
        for host_id, *cells, start, end, _ in subjects.all_versions(
            self._connection, subject, *subject.keys, *id_names
        ):
            if host_id in self._host_names and not (self._until and start > self._until):
                slot = self._host_names[host_id], *cells[:key_count]
                versions.append(_SlotVersion(slot, cells[key_count:], start, end))
        return sorted(versions, key=attrgetter("start"))
