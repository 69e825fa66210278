"""Distinguish a host from the other hosts on its BMC, as in an enclosure of blades."""

from collections.abc import Callable, Collection, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from collector.redfish.evidence import id_in
from collector.redfish.tree import Resource, UnreadError, links


class Wanted(NamedTuple):
    """What is known about the host whose BMC is being read."""

    name: str
    #: Returns the serial number that the host itself has reported, if any.
    serial: Callable[[], str | None]
    #: The id of its system, if the inventory gives it.
    system_id: str | None = None


class Share(Enum):
    """Whom a chassis or a manager belongs to: only this host, several hosts, or only other hosts."""

    OWN = auto()
    SHARED = auto()
    FOREIGN = auto()


def is_accessory(path: str, system: Mapping[str, Any]) -> bool:
    """Return whether a system is a part of a host, as a GPU baseboard or a DPU is."""
    has_accessory_type = system.get("SystemType") in ("DPU", "Virtual", "OS")
    return has_accessory_type or id_in(path).startswith(("HGX", "Bluefield"))


def other_hosts(systems: Mapping[str, Resource], wanted: Wanted) -> set[str]:
    """Return the paths of the Redfish systems that are other hosts, on a BMC that serves several.

    The wanted host is found by the system id in the inventory, or else by its serial or its name. Raise
    UnreadError if that fails. In `systems`, one that could not be read is empty.
    """
    hosts = _hosts(systems)
    ids = ", ".join(map(id_in, systems))
    if wanted.system_id:
        matching_paths = [path for path in systems if id_in(path).lower() == wanted.system_id.lower()]
        if systems and not matching_paths:
            raise UnreadError(
                f'the BMC has no system "{wanted.system_id}", but only {ids};'
                " correct `system:` under `bmc:` in the inventory"
            )
        return hosts.keys() - matching_paths
    if len(hosts) < 2:
        return set()
    serial = wanted.serial()
    matching_paths = [path for path, system in hosts.items() if _has_serial(system, serial)]
    matching_paths = matching_paths or [
        path for path, system in hosts.items() if _has_name(system, wanted.name)
    ]
    if len(matching_paths) != 1:
        raise UnreadError(
            f"the BMC has several systems ({ids}); in the inventory,"
            " name the host's system with `system:` under `bmc:`"
        )
    return hosts.keys() - matching_paths


def _hosts(systems: Mapping[str, Resource]) -> dict[str, Resource]:
    """Return the systems that may be hosts. If some have a BIOS, those without one are baseboards."""
    hosts = {path: system for path, system in systems.items() if not is_accessory(path, system)}
    with_bios = {path for path, system in hosts.items() if system.get("Bios") or system.get("BiosVersion")}
    if with_bios:
        return {path: system for path, system in hosts.items() if path in with_bios or not system}
    return hosts


def _has_serial(system: Resource, serial: str | None) -> bool:
    """Return whether a system has a host's serial. Dell's service tag is the SKU."""
    serials = {str(system.get(name) or "").strip().lower() for name in ("SerialNumber", "SKU")}
    return serial is not None and serial.lower() in serials


def _has_name(system: Resource, name: str) -> bool:
    """Return whether a system has a host's name, ignoring case and the domain."""
    system_name = str(system.get("HostName") or "")
    return system_name.lower().partition(".")[0] == name.lower().partition(".")[0]


class Neighbours:
    """Decides whom each chassis and manager belongs to. On a BMC with one host, all belong to that host."""

    def __init__(self, systems: Mapping[str, Resource], others: Collection[str]) -> None:
        self._systems, self._others = systems, others

    def share_of(self, path: str, resource: Resource, all_chassis: Mapping[str, Resource]) -> Share:
        """Return whether a chassis or a manager is this host's own, shared, or another host's."""
        if not self._others:
            return Share.OWN
        owners = self._owners(path, resource)
        # A board or a module belongs to whoever owns the chassis that it is in.
        for outer in links(resource, "ContainedBy"):
            owners = owners or self._owners(outer, all_chassis.get(outer, {}))
        if not owners:
            return Share.SHARED
        if owners.isdisjoint(self._others):
            return Share.OWN
        return Share.FOREIGN if owners.issubset(self._others) else Share.SHARED

    def _owners(self, path: str, resource: Resource) -> set[str]:
        """Return the systems that a resource links to, or that link to it."""
        linked = {
            link.lower()
            for name in ("ComputerSystems", "ManagerForServers")
            for link in links(resource, name)
        }
        owners = set()
        for system_path, system in self._systems.items():
            linking = [*links(system, "Chassis"), *links(system, "ManagedBy")]
            if system_path.lower() in linked or path.lower() in map(str.lower, linking):
                owners.add(system_path)
        return owners
