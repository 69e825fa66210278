"""Choose which of a BMC's resources are read, and into which section."""

import re
from collections.abc import Callable
from typing import Any

from collector.capture import Capture
from collector.errors import HostError, Reason
from collector.redfish import evidence, small_parts
from collector.redfish.evidence import BIOS, CHASSIS, FIRMWARE, LOG, ROOT, SYSTEMS, get
from collector.redfish.systems import Neighbours, Share, Wanted, other_hosts
from collector.redfish.tree import Resource, Tree, UnreadError, links, path_of
from collector.redfish.walk import Walk

Resources = dict[str, Resource]
#: These logs are about the BMC's own software and its users, and can be very long.
_OTHER_LOGS = re.compile(
    r"(?i)journal|audit|maintenance|lclog|post_?codes?|dump|logger|debug|security|/(iel|sl|bios)$"
)
#: A chassis of these types is a part of the server, and has no power supplies of its own.
_INNER_CHASSIS_TYPES = ("Component", "Module", "Zone", "Card")


#: At most this many power supplies of one chassis are kept.
_MAX_SUPPLIES = 64


def capture(fetch: Callable[[str], object], wanted: Wanted, may_expand: bool = True) -> Capture:
    """Read what a BMC says of a host. The slow resources come last, in case the time runs out."""
    try:
        tree = Tree(fetch, may_expand)
    except UnreadError as error:
        raise HostError(error.reason, f"{ROOT}: {error}") from error
    walk = Walk(tree)
    walk.keep(SYSTEMS, ROOT, evidence.part_text(tree.root))
    systems = _all_systems(walk, tree.root)
    managers = dict(walk.members(SYSTEMS, tree.root.get("Managers")))
    if not (any(systems.values()) or managers):
        raise walk.problems.get(SYSTEMS) or HostError(
            Reason.BAD_ANSWER, "the Redfish service lists no system and no manager"
        )
    chassis = dict(walk.members(CHASSIS, tree.root.get("Chassis")))
    systems = systems or _linked_systems(chassis)
    try:
        others = other_hosts(systems, wanted)
    except UnreadError as error:
        # Keep nothing that might be another host's. If a system could not be read, that error is already
        # recorded, and explains more.
        if all(systems.values()):
            walk.miss(SYSTEMS, f"{ROOT}/Systems", error)
        walk.forget(CHASSIS)
        return walk.capture()
    if others:
        walk.keep(SYSTEMS, ROOT, evidence.part_text(tree.root, OtherHosts=len(others)))
    host_systems = {path: system for path, system in systems.items() if system and path not in others}
    _keep_host(walk, tree.root, host_systems, managers, chassis, Neighbours(systems, others))
    return walk.capture()


def _all_systems(walk: Walk, root: Resource) -> Resources:
    """Return each system that is listed. One that cannot be read is empty."""
    systems = dict(walk.members(SYSTEMS, root.get("Systems")))
    collection = path_of(root.get("Systems")) or f"{ROOT}/Systems"
    return systems | {path: {} for path in walk.missed_below(SYSTEMS, collection) if path != collection}


def _linked_systems(all_chassis: Resources) -> Resources:
    """Return the systems that chassis link to, each as empty. Use this if the list of systems is unread."""
    return {path: {} for chassis in all_chassis.values() for path in links(chassis, "ComputerSystems")}


def _keep_host(
    walk: Walk,
    root: Resource,
    systems: Resources,
    managers: Resources,
    all_chassis: Resources,
    neighbours: Neighbours,
) -> None:
    """Read and store the BMC's resources that are about this host.

    These are its managers, systems, chassis, firmware, logs and failed parts. One BMC may serve several
    hosts, and `neighbours` says which resources belong only to the others. Those are left out.
    """
    host_managers = {}
    for path, manager in managers.items():
        share = neighbours.share_of(path, manager, {})
        if share is not Share.FOREIGN:
            walk.keep(SYSTEMS, path, _part_evidence(manager, share))
        if share is Share.OWN:
            host_managers[path] = manager
    has_gpus = [_keep_system(walk, path, system) for path, system in systems.items()]

    host_chassis = {}
    for path, chassis in all_chassis.items():
        share = neighbours.share_of(path, chassis, all_chassis)
        if share is not Share.FOREIGN:
            _keep_chassis(walk, path, chassis, share, with_gpus=share is Share.OWN and not any(has_gpus))
        if share is Share.OWN:
            host_chassis[path] = chassis

    service = walk.resource(FIRMWARE, root.get("UpdateService"))
    for path, image in walk.members(FIRMWARE, get(service, "FirmwareInventory")):
        walk.keep(FIRMWARE, path, evidence.part_text(image))
    for owner in (systems | host_managers | host_chassis).values():
        _keep_logs(walk, owner)
    for path, resource in (systems | host_chassis).items():
        if resource.get("ChassisType") not in _INNER_CHASSIS_TYPES:
            small_parts.keep_critical(walk, path, resource)


def _part_evidence(resource: Resource, share: Share, **more: Any) -> str:
    """Return the text to store for a chassis or a manager.

    If several hosts share it, omit its serial and health.

    A shared part is not the asset of any one host, and its health may reflect another host's fault.
    """
    if share is Share.SHARED:
        more |= {"SerialNumber": None, "Health": None}
    return evidence.part_text(resource, **more)


def _supply_evidence(supply: Resource, share: Share) -> str:
    """Return the text to store for a power supply. If several hosts share it, omit its serial."""
    return (
        evidence.part_text(supply, SerialNumber=None) if share is Share.SHARED else evidence.part_text(supply)
    )


def _keep_system(walk: Walk, path: str, system: Resource) -> bool:
    """Keep a system with its processors, memory and settings, and return whether it has GPUs."""
    properties = {
        "PowerState": system.get("PowerState"),
        "ManagedBy": " ".join(links(system, "ManagedBy")),
        "Bios": path_of(system.get("Bios")),
        "SystemType": system.get("SystemType"),
    }
    walk.keep(SYSTEMS, path, evidence.part_text(system, **properties))
    processors = dict(walk.members(SYSTEMS, system.get("Processors")))
    for part_path, part in (*processors.items(), *walk.members(SYSTEMS, system.get("Memory"))):
        walk.keep(SYSTEMS, part_path, evidence.part_text(part))
    if bios := walk.resource(BIOS, system.get("Bios")):
        walk.keep(BIOS, str(properties["Bios"]), evidence.settings_text(bios))
        link = get(bios, "@Redfish.Settings", "SettingsObject")
        if (pending := walk.resource(BIOS, link)) is not None:
            walk.keep(BIOS, str(path_of(link)), evidence.settings_text(pending))
        if pending_path := path_of(link):
            walk.keep_link(BIOS, str(properties["Bios"]), pending_path)
    return any(processor.get("ProcessorType") == "GPU" for processor in processors.values())


def _keep_chassis(walk: Walk, path: str, chassis: Resource, share: Share, with_gpus: bool) -> None:
    """Keep a chassis with its power supplies, and with its GPUs if `with_gpus` is set."""
    more = {
        "Systems": " ".join(links(chassis, "ComputerSystems")),
        "IntrusionSensor": get(chassis, "PhysicalSecurity", "IntrusionSensor"),
    }
    walk.keep(CHASSIS, path, _part_evidence(chassis, share, **more))
    if chassis.get("ChassisType") in _INNER_CHASSIS_TYPES:
        return
    _keep_power_supplies(walk, chassis, share)
    if with_gpus:  # Supermicro lists its GPUs only here.
        for gpu_path, gpu in walk.members(CHASSIS, chassis.get("PCIeDevices"), r"/GPU\d+$"):
            walk.keep(CHASSIS, gpu_path, evidence.part_text(gpu, ProcessorType="GPU"))


def _keep_power_supplies(walk: Walk, chassis: Resource, share: Share) -> None:
    """Keep the power supplies of a chassis, from the older resource Power and the newer PowerSubsystem."""
    supplies = get(walk.resource(CHASSIS, chassis.get("Power")), "PowerSupplies")
    if isinstance(supplies, list):
        for number, supply in enumerate(supplies[:_MAX_SUPPLIES]):
            path = f"{path_of(chassis['Power'])}/PowerSupplies/{number}"
            walk.keep(CHASSIS, path, _supply_evidence(supply, share))
    subsystem = walk.resource(CHASSIS, chassis.get("PowerSubsystem"))
    for path, supply in walk.members(CHASSIS, get(subsystem, "PowerSupplies")):
        walk.keep(CHASSIS, path, _supply_evidence(supply, share))


def _keep_logs(walk: Walk, owner: Resource) -> None:
    """Keep the critical entries of the logs of a system, a manager or a chassis."""
    for path, service in walk.members(LOG, owner.get("LogServices")):
        is_other = _OTHER_LOGS.search(path) or str(service.get("Name")).startswith("Maintenance")
        if is_other or not (collection := path_of(service.get("Entries"))):
            continue
        entries = [entry for _, entry in walk.members(LOG, collection) if entry.get("Severity") == "Critical"]
        # Do not keep a log that was read only in part. On the next night, the rest would look like new
        # entries.
        missed = walk.missed_below(LOG, collection)
        if collection not in missed and walk.put_off.isdisjoint(missed):
            walk.keep(LOG, collection, "\n".join(sorted(map(evidence.entry_text, entries))))
