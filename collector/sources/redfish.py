"""Parse the evidence that `collector.redfish` keeps of a BMC's tree into records."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from collector.capture import NOT_COLLECTED, Evidence
from collector.normalize.values import identifier, meaningful
from collector.redfish import evidence
from collector.redfish.evidence import BIOS, CHASSIS, FAULTS, FIRMWARE, LOG, SYSTEMS, id_in, select
from collector.redfish.systems import is_accessory
from collector.schema import (
    ABSENT,
    BMC_SUBJECTS,
    Absent,
    BiosSetting,
    Bmc,
    Board,
    PlatformFirmware,
    Psu,
    Record,
)
from collector.schema.subjects.bmc import BIOS_IMAGES
from collector.sources import redfish_faults
from collector.sources.source import Sections, Source

Resource = Mapping[str, str]
Resources = dict[str, Resource]
#: Matches images that are not running. Dell shows this at the start of the id, and other makers in the name.
_SPARE = re.compile(
    r"^(Current|Previous|Available)-|(?i:backup|golden|staging|staged|pending|redundant|recovery|inactive)"
)
#: Ids that cannot serve as an image's name. HPE renumbers its images when a card comes or goes, and older
#: Dell ids have the version.
_UNNAMED = re.compile(r"\d+|Installed-(?!.*__).*")
_PSU_STATES = ("ok", "warning", "absent", "failed")
#: A healthy supply still gives no power if it has no input.
_STATE_BY_INPUT = {"LossOfInput": "failed", "OutOfRange": "warning"}


def _text(resource: Resource, name: str) -> str | None:
    return meaningful(resource.get(name) or None)


def _serial(resource: Resource) -> str | None:
    return identifier(resource.get("SerialNumber") or None)


def _is_complete(section: Evidence, pattern: str = "") -> bool:
    """Return whether a section of a BMC's capture has all the resources whose paths match a pattern.

    It does if it lists any collection, and no such resource failed to be read.
    """
    return bool(section.dirs) and not any(
        path == "/" or re.search(f"(?i){pattern}", path) for path in section.unread
    )


def _is_present(resource: Resource) -> bool:
    return resource.get("State") != "Absent"


def _owner_id(path: str) -> str:
    """Return the id of the chassis or system in a path: "1" for /redfish/v1/Chassis/1/Power."""
    return path.split("/")[4]


def records(sections: Sections) -> Iterator[Record]:
    """Yield the Bmc record, and then the power supplies, boards, firmware images and BIOS settings."""
    systems_section = sections.get(SYSTEMS, NOT_COLLECTED)
    chassis_section = sections.get(CHASSIS, NOT_COLLECTED)
    images_section = sections.get(FIRMWARE, NOT_COLLECTED)
    systems = select(systems_section, "Systems/[^/]+")
    system_path = _host_system(systems, systems_section)
    system = systems.get(system_path or "", {})
    chassis = select(chassis_section, "Chassis/[^/]+")
    server = _server_fields(system_path, system, chassis, systems_section, chassis_section)

    # A BMC may not see the parts that have no power.
    is_on = system.get("PowerState", "On") == "On"
    has_all_images = is_on and _is_complete(images_section)
    has_all_gpus = is_on and _lists_all_gpus(systems_section, chassis_section)
    has_all_boards = has_all_gpus and _is_complete(chassis_section, "/Chassis(/[^/]+)?$")

    gpus = _gpus(systems_section, chassis_section)
    supplies = list(_supplies(chassis_section))
    boards = list(_boards(chassis, gpus))
    images = list(_images(images_section, has_all_images))
    settings = list(_settings(sections.get(BIOS, NOT_COLLECTED), system.get("Bios")))
    yield replace(
        server,
        bios_version=_bios_version(system, images, has_all_images),
        gpu_count=len(gpus) if has_all_gpus else None,
        critical_parts=redfish_faults.critical_parts(sections, supplies, (server.system, server.chassis)),
        unread=_unread(sections),
        psu_count=_supply_count(supplies, systems_section, chassis_section),
        board_count=len(boards) if has_all_boards else None,
        firmware_count=len(images) if has_all_images and images else None,
        setting_count=len(settings) or None,
    )
    yield from [*supplies, *boards, *images, *settings]


def _server_fields(
    system_path: str | None,
    system: Resource,
    chassis: Resources,
    systems_section: Evidence,
    chassis_section: Evidence,
) -> Bmc:
    """Return a Bmc record with the server's model, ids and power state, and the BMC's firmware.

    It also has the paths of the resources that these were read from.
    """
    chassis_path = _main_chassis(chassis, system_path) if system_path else None
    # If the system has no serial or model, use those of its chassis, but only if every chassis was read.
    has_all_chassis = _is_complete(chassis_section, "/Chassis/[^/]+$")
    main_chassis = chassis.get(chassis_path or "", {}) if has_all_chassis else {}
    managers = select(systems_section, "Managers/[^/]+")
    manager_path = _manager(managers, system, systems_section)
    return Bmc(
        firmware=_text(managers.get(manager_path or "", {}), "FirmwareVersion"),
        system_model=_text(system, "Model") or _text(main_chassis, "Model"),
        system_serial=_service_tag(system) or _serial(system) or _serial(main_chassis),
        system_uuid=identifier(system.get("UUID", "").lower()),
        power_state=_text(system, "PowerState"),
        system=system_path,
        manager=manager_path,
        chassis=chassis_path,
    )


def _lists_all_gpus(systems_section: Evidence, chassis_section: Evidence) -> bool:
    """Return whether every resource that could list a GPU was read."""
    has_all_processors = _is_complete(systems_section, "/Systems(/[^/]+)?$|/Processors")
    return has_all_processors and _is_complete(chassis_section, "/PCIeDevices")


def _host_system(systems: Resources, section: Evidence) -> str | None:
    """Return the path of the system that is the host, and not a GPU baseboard or a DPU."""
    ranked = sorted(systems, key=lambda path: (is_accessory(path, systems[path]), _lacks_bios(systems[path])))
    if not _is_complete(section, "/Systems/[^/]+$"):
        # The unread system may be the host, so accept only one that has a BIOS.
        ranked = [path for path in ranked if "Bios" in systems[path] and not id_in(path).startswith("HGX")]
    return ranked[0] if ranked else None


def _service_tag(system: Resource) -> str | None:
    """Return Dell's service tag, which is what the host gives as its serial."""
    return identifier(system.get("SKU")) if system.get("Manufacturer", "").startswith("Dell") else None


def _lacks_bios(system: Resource) -> bool:
    return "Bios" not in system and "BiosVersion" not in system


def _bios_version(system: Resource, images: Iterable[PlatformFirmware], has_all_images: bool) -> str | None:
    """Return the BIOS version that the system resource gives, or else the version of the BIOS's image."""
    version = _text(system, "BiosVersion")
    if version or not system:
        return version
    # Each image spells the version differently, so do not fall back from a blank or unread image to the next.
    versions = {image.name: image.version for image in images}
    if "UEFI" in versions or not has_all_images:
        return versions.get("UEFI")
    return next((versions[name] for name in BIOS_IMAGES if name in versions), None)


def _main_chassis(chassis: Resources, system: str) -> str | None:
    """Return the path of the chassis that holds a system. Prefer one that is not a mere component."""
    linked = [
        path
        for path, resource in chassis.items()
        if system.lower() in resource.get("Systems", "").lower().split()
    ]
    return min(
        linked, key=lambda path: chassis[path].get("ChassisType") in ("Component", "Module"), default=None
    )


def _manager(managers: Resources, system: Resource, section: Evidence) -> str | None:
    """Return the path of the host's BMC: the manager that its system names, or else the likeliest one."""
    named = system.get("ManagedBy", "").lower().split()
    if named or not _is_complete(section, "/(Managers|Systems)(/[^/]+)?$"):
        return next((path for path in managers if path.lower() in named), None)
    return min(
        managers,
        key=lambda path: (id_in(path).startswith("HGX"), managers[path].get("ManagerType") != "BMC"),
        default=None,
    )


def _gpus(systems_section: Evidence, chassis_section: Evidence) -> Resources:
    """Return the processors and PCIe devices that are GPUs, each once.

    A serial that is in two collections is the same GPU. Within one collection, it is two GPUs on one board.
    """
    parts = select(systems_section, "Systems/.+/Processors/[^/]+")
    parts |= select(chassis_section, "Chassis/.+/PCIeDevices/[^/]+")
    gpus: Resources = {}
    first_collection: dict[str, str] = {}
    for path, part in parts.items():
        if part.get("ProcessorType") == "GPU" and _is_present(part):
            collection = path.rpartition("/")[0]
            if first_collection.setdefault(_serial(part) or path, collection) == collection:
                gpus[path] = part
    return gpus


def _unique_names(names: Mapping[str, str], suffixes: Mapping[str, str]) -> dict[str, str]:
    """Return names by path, made unique: a name that several paths share gets that path's suffix."""
    counts = Counter(names.values())
    return {path: name if counts[name] == 1 else f"{name} {suffixes[path]}" for path, name in names.items()}


def _supplies(section: Evidence) -> Iterator[Psu]:
    """Yield the power supplies.

    Redfish has an older and a newer schema for them. If both list a supply, use its name in the older schema,
    and the worse of its two states.
    """
    if not _is_complete(section, "/Power$"):
        return
    newer = select(section, "Chassis/[^/]+/PowerSubsystem/PowerSupplies/[^/]+")
    older = select(section, "Chassis/[^/]+/Power/PowerSupplies/[^/]+")
    has_older_serials = any(map(_serial, older.values()))
    listed = _without_duplicates(older if has_older_serials or not newer else newer)
    names = _supply_names(listed)
    for path, supply in listed.items():
        serial = _serial(supply)
        twins = [other for other in newer.values() if serial and _serial(other) == serial]
        states = filter(None, map(_psu_state, [supply, *twins]))
        state = max(states, key=_PSU_STATES.index, default=None)
        if serial or state != "absent":  # An empty bay has no serial.
            firmware = _text(supply, "FirmwareVersion")
            yield Psu(name=names[path], firmware=firmware, state=state, **_part_fields(path, supply))


def _without_duplicates(supplies: Resources) -> Resources:
    """Return each supply once, under its first path. Several chassis may list the same one."""
    paths = {_serial(supply) or path: path for path, supply in reversed(supplies.items())}
    return {path: supplies[path] for path in paths.values()}


def _supply_names(supplies: Resources) -> dict[str, str]:
    """Return the supplies' names, by path."""
    bays, names = {}, {}
    for path, supply in supplies.items():
        bays[path] = f"{_owner_id(path)}/{id_in(path)}"
        name = _text(supply, "Name") or id_in(path)
        # HPE gives them all one name, which must not change when only one is left.
        names[path] = name if re.search(r"\d", name) else f"{name} {bays[path]}"
    return _unique_names(names, bays)


def _supply_count(
    supplies: Sequence[Psu], systems_section: Evidence, chassis_section: Evidence
) -> int | None:
    """Return the number of power supplies, if all are known."""
    has_neighbours = "OtherHosts" in evidence.parse(systems_section.files.get(evidence.ROOT, ""))
    if has_neighbours and not supplies:
        return None  # An enclosure's supplies may be listed under another of its hosts.
    return len(supplies) if _is_complete(chassis_section, "/Chassis(/[^/]+)?$|/Power") else None


def _psu_state(supply: Resource) -> str | None:
    """Return one of `_PSU_STATES` for a power supply, or None if its health is not given."""
    if not _is_present(supply):
        return "absent"
    if supply.get("Health") == "Critical" or supply.get("State") == "UnavailableOffline":
        return "failed"
    if by_input := _STATE_BY_INPUT.get(supply.get("LineInputStatus", "")):
        return by_input
    return {"OK": "ok", "Warning": "warning"}.get(supply.get("Health", ""))


def _part_fields(path: str, resource: Resource) -> dict[str, str | None]:
    """Return the fields that power supplies and boards have in common."""
    model, number = _text(resource, "Model"), identifier(resource.get("PartNumber"))
    return {"model": model, "part_number": number, "serial": _serial(resource), "resource": path}


def _boards(chassis: Resources, gpus: Resources) -> Iterator[Board]:
    """Yield each chassis and GPU module that is present and has a serial."""
    gpu_serials = set(map(_serial, gpus.values()))
    # A GPU's module may be listed as a chassis too.
    other_chassis = {path: part for path, part in chassis.items() if _serial(part) not in gpu_serials}
    boards = {path: part for path, part in (other_chassis | gpus).items() if _is_board(part)}
    names = _unique_names({path: id_in(path) for path in boards}, {path: _owner_id(path) for path in boards})
    for path, board in boards.items():
        kind = _text(board, "ProcessorType") or _text(board, "ChassisType")
        yield Board(name=names[path], type=kind, **_part_fields(path, board))


def _is_board(part: Resource) -> bool:
    """Return whether a part is present and has a board's serial.

    A serial in hexadecimal belongs to a chip.
    """
    serial = _serial(part)
    return _is_present(part) and serial is not None and not serial.startswith("0x")


def _images(section: Evidence, is_complete: bool) -> Iterator[PlatformFirmware]:
    """Yield the version of each firmware that the BMC lists as in use.

    Equal names get a number, as in "BIOS #2".

    `is_complete` says whether all of the BMC's firmware list was read.
    """
    listed = select(section, "UpdateService/FirmwareInventory/[^/]+")
    # An unread image would shift the numbers of the images after it.
    if not is_complete and any(_UNNAMED.fullmatch(id_in(path)) for path in listed):
        return
    name_counts = Counter[str]()
    for path in sorted(listed, key=lambda path: (len(path), path)):
        name = _image_name(path, listed[path])
        if _SPARE.search(name):
            continue
        name = re.sub("^Installed-.*?__", "", name)  # Dell's id holds the version.
        name_counts[name] += 1
        if name_counts[name] > 1:
            name += f" #{name_counts[name]}"
        yield PlatformFirmware(name=name, version=_text(listed[path], "Version"), resource=path)


def _image_name(path: str, image: Resource) -> str:
    """Return an image's id, or its name or description if the id would not stay the same."""
    image_id = image.get("Id") or id_in(path)
    if _UNNAMED.fullmatch(image_id):
        return re.sub(r"\W*(\w\w:){5,}\w\w", "", image.get("Name") or image_id)  # Drop a MAC address.
    if re.fullmatch("[0-9a-f]{8}", image_id):  # OpenBMC's id is a hash of the version.
        return image.get("Description") or image_id
    return image_id


def _settings(section: Evidence, path: str | None) -> Iterator[BiosSetting]:
    """Yield the settings of the BIOS resource at `path`, each with any value that awaits a reboot."""
    if path is None or path not in section.files:
        return
    next_path = section.links.get(path)
    pending = evidence.parse(section.files.get(next_path or "", ""))
    is_pending_known = next_path is None or next_path in section.files
    for name, value in evidence.parse(section.files[path]).items():
        pending_value: str | Absent | None = ABSENT if is_pending_known else None
        if pending.get(name, value) != value:
            pending_value = pending[name]
        yield BiosSetting(name=name, value=value, pending=pending_value, resource=path)


def _unread(sections: Sections) -> str | Absent:
    """Describe the first resource that could not be read, and count the others. ABSENT if there is none."""
    problems = [
        f"{path}: {why.removeprefix('error: ')}"
        for name in (SYSTEMS, CHASSIS, FIRMWARE, BIOS, LOG, FAULTS)
        for path, why in sorted(sections[name].unread.items() if name in sections else ())
    ]
    if not problems:
        return ABSENT
    first, *others = problems
    return f"{first}, and {len(others)} more" if others else first


REDFISH = Source(
    name=SYSTEMS,
    parse=records,
    covers={subject.subject for subject in BMC_SUBJECTS},
    track="BMC",
    find_entries=redfish_faults.log_entries,
    find_hostname=lambda _: None,
)
