"""Find the fan, drive, adapter or sensor that makes a system or a chassis critical.

These parts take many requests, so they are read only where something is critical.
"""

import re
from collections.abc import Iterator
from typing import Any

from collector.redfish import evidence
from collector.redfish.evidence import FAULTS, get, id_in
from collector.redfish.tree import Resource, path_of
from collector.redfish.walk import Walk

Parts = Iterator[tuple[str, Resource]]
MAX_LISTED = 256


def keep_critical(walk: Walk, path: str, parent: Resource) -> None:
    """If the BMC calls a system or a chassis critical, find and store the parts that are the cause.

    These are its fans, drives, adapters or sensors whose health is critical.
    """
    if "Critical" not in (get(parent, "Status", "Health"), get(parent, "Status", "HealthRollup")):
        return
    # Try the sensors last: they repeat what the parts report, and there are hundreds.
    critical_parts = _critical(_parts(walk, parent))
    critical_parts = critical_parts or dict(_condition_origins(path, parent))
    critical_parts = critical_parts or _critical(walk.members(FAULTS, parent.get("Sensors")))
    for part_path, part in critical_parts.items():
        walk.keep(FAULTS, part_path, evidence.part_text(part, Label=_label(part_path, part)))


def _critical(parts: Parts) -> dict[str, Resource]:
    """Return the parts that are present and whose health is critical, by path."""
    critical = {path: part for path, part in parts if get(part, "Status", "Health") == "Critical"}
    return {path: part for path, part in critical.items() if get(part, "Status", "State") != "Absent"}


def _label(path: str, part: Resource) -> object:
    """Return the name of a part whose id is only a number."""
    return (part.get("Name") or part.get("FanName")) if id_in(path).isdecimal() else None


def _parts(walk: Walk, parent: Resource) -> Parts:
    """Yield the fans, pumps, sensors, drives and adapters of a system or a chassis."""
    if parent.get("Thermal"):
        yield from _listed_in(walk, parent["Thermal"], "Fans", "Temperatures")
    else:
        cooling = walk.resource(FAULTS, parent.get("ThermalSubsystem"))
        for name in ("Fans", "Pumps"):
            yield from walk.members(FAULTS, get(cooling, name))
    yield from _listed_in(walk, parent.get("Power"), "Voltages")
    for path, storage in walk.members(FAULTS, parent.get("Storage")):
        drives = _critical(_linked(walk, storage.get("Drives")))
        yield from drives.items() if drives else [(path, storage)]
    for name in ("Drives", "NetworkAdapters", "PCIeDevices"):
        yield from _linked(walk, parent.get(name))


def _linked(walk: Walk, links: object) -> Parts:
    """Yield the resources of a list of links, or the members of a link to a collection."""
    if not isinstance(links, list):
        yield from walk.members(FAULTS, links)
    for link in _items(links):
        if part := walk.resource(FAULTS, link):
            yield str(path_of(link)), part


def _listed_in(walk: Walk, link: object, *names: str) -> Parts:
    """Yield the path and content of the parts in some lists of one resource, such as "Fans" in Thermal.

    Older Redfish schemas list parts in this way, and not as resources with links.
    """
    resource = walk.resource(FAULTS, link)
    for name in names:
        for number, part in enumerate(_items(get(resource, name))):
            yield f"{path_of(link)}/{name}/{number}", part


def _condition_origins(path: str, parent: Resource) -> Parts:
    """Yield the parts that a status names as origins of its critical conditions, except power supplies."""
    for condition in _items(get(parent, "Status", "Conditions")):
        origin = path_of(condition.get("OriginOfCondition")) or path
        if condition.get("Severity") == "Critical" and origin != path and not re.search("/Power", origin):
            yield origin, {"Status": {"Health": "Critical"}}


def _items(value: Any) -> list[Resource]:
    """Return the objects in a JSON list, up to a limit, or nothing if the value is not a list."""
    items = value[:MAX_LISTED] if isinstance(value, list) else []
    return [item for item in items if isinstance(item, dict)]
