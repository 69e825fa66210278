"""Which of a BMC's resources are read, and into which section."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from collector.capture import Capture, Evidence
from collector.errors import HostError, Reason
from collector.redfish import evidence
from collector.redfish.evidence import BIOS, CHASSIS, FIRMWARE, LOG, ROOT, SYSTEMS, get
from collector.redfish.tree import Resource, Tree, UnreadError, path_of

#: These logs are about the BMC's own software and its users, and can be very long.
_OTHER_LOGS = re.compile(
    r"(?i)journal|audit|maintenance|lclog|post_?codes?|dump|logger|debug|security|/(iel|sl|bios)$"
)
#: A collection that needs more requests than this, as a log of bare links can, must not cost the rest.
MAX_LINKS = 500
#: A chassis of these types is a part of the server, and has no power supplies of its own.
_INNER = ("Component", "Module", "Zone", "Card")


def capture(fetch: Callable[[str], object], may_expand: bool = True) -> Capture:
    try:
        tree = Tree(fetch, may_expand)
    except UnreadError as error:
        raise HostError(error.reason, f"{ROOT}: {error}") from error
    return _Crawl(tree).capture()


class _Crawl:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._sections: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
        #: The first of each section.
        self._problems: dict[str, HostError] = {}

    def capture(self) -> Capture:
        root = self._tree.root
        self._keep(SYSTEMS, ROOT, evidence.of_part(root))
        systems = dict(self._members(SYSTEMS, root.get("Systems")))
        managers = dict(self._members(SYSTEMS, root.get("Managers")))
        if not (systems or managers):
            raise next(
                iter(self._problems.values()),
                HostError(Reason.BAD_ANSWER, "it lists no system and no manager"),
            )
        for path, manager in managers.items():
            self._keep(SYSTEMS, path, evidence.of_part(manager))
        has_gpus = [self._system(path, system) for path, system in systems.items()]
        for path, chassis in self._members(CHASSIS, root.get("Chassis")):
            self._chassis(path, chassis, with_gpus=not any(has_gpus))
        service = self._resource(FIRMWARE, root.get("UpdateService"))
        for path, image in self._members(FIRMWARE, get(service, "FirmwareInventory")):
            self._keep(FIRMWARE, path, evidence.of_part(image))
        for owner in (*systems.values(), *managers.values()):
            self._logs(owner)
        return Capture.of_sections({name: self._evidence(name) for name in self._sections})

    def _evidence(self, section: str) -> Evidence:
        problem = self._problems.get(section)
        return Evidence(
            "error" if problem else "ok", problem.detail if problem else None, **self._sections[section]
        )

    def _keep(self, section: str, path: str, text: str) -> None:
        self._sections[section]["files"][path] = text

    def _miss(self, section: str, path: str, error: UnreadError) -> None:
        self._sections[section]["unread"][path] = f"error: {error}"
        self._problems.setdefault(section, HostError(error.reason, f"{path}: {error}"))

    def _path(self, section: str, link: object) -> str | None:
        if link and path_of(link) is None:
            self._miss(section, "/", UnreadError("a link leads outside this service"))
        return path_of(link)

    def _resource(self, section: str, link: object) -> Resource | None:
        if path := self._path(section, link):
            try:
                return self._tree.resource(path)
            except UnreadError as error:
                self._miss(section, path, error)
        return None

    def _members(self, section: str, link: object, only: str = "") -> Iterator[tuple[str, Resource]]:
        """Those that can be read. `only` is a pattern for the paths of those that are wanted."""
        if not (collection := self._path(section, link)):
            return
        try:
            members = self._tree.members(collection, expand=not only)
            wanted = sorted(path for path in members if re.search(only, path))
            if sum(members[path] is None for path in wanted) > MAX_LINKS:
                raise UnreadError(f"it takes over {MAX_LINKS} requests", Reason.ENDLESS)
        except UnreadError as error:
            self._miss(section, collection, error)
            return
        if section != LOG:  # A log's entries come and go each day.
            self._sections[section]["dirs"][collection] = [path.rpartition("/")[2] for path in wanted]
        for path in wanted:
            if resource := members[path] or self._resource(section, path):
                yield path, resource

    def _system(self, path: str, system: Resource) -> bool:
        """Return whether it has GPUs."""
        managers = _links(system, "ManagedBy")
        more = {
            "PowerState": system.get("PowerState"),
            "ManagedBy": managers,
            "Bios": path_of(system.get("Bios")),
        }
        self._keep(SYSTEMS, path, evidence.of_part(system, **more))
        processors = dict(self._members(SYSTEMS, system.get("Processors")))
        for own, part in (*processors.items(), *self._members(SYSTEMS, system.get("Memory"))):
            self._keep(SYSTEMS, own, evidence.of_part(part))
        if bios := self._resource(BIOS, system.get("Bios")):
            self._keep(BIOS, str(more["Bios"]), evidence.of_settings(bios))
            link = get(bios, "@Redfish.Settings", "SettingsObject")
            if (pending := self._resource(BIOS, link)) is not None:
                self._keep(BIOS, str(path_of(link)), evidence.of_settings(pending))
            if path_of(link):
                self._sections[BIOS]["links"][str(more["Bios"])] = path_of(link)
        return any(each.get("ProcessorType") == "GPU" for each in processors.values())

    def _chassis(self, path: str, chassis: Resource, with_gpus: bool) -> None:
        self._keep(CHASSIS, path, evidence.of_part(chassis, Systems=_links(chassis, "ComputerSystems")))
        if chassis.get("ChassisType") in _INNER:
            return
        listed = get(self._resource(CHASSIS, chassis.get("Power")), "PowerSupplies")
        for number, supply in enumerate(listed[:64] if isinstance(listed, list) else ()):
            self._keep(
                CHASSIS, f"{path_of(chassis['Power'])}/PowerSupplies/{number}", evidence.of_part(supply)
            )
        subsystem = self._resource(CHASSIS, chassis.get("PowerSubsystem"))
        for own, supply in self._members(CHASSIS, get(subsystem, "PowerSupplies")):
            self._keep(CHASSIS, own, evidence.of_part(supply))
        # Supermicro lists its GPUs only here.
        for own, gpu in self._members(CHASSIS, with_gpus and chassis.get("PCIeDevices"), r"/GPU\d+$"):
            self._keep(CHASSIS, own, evidence.of_part(gpu, ProcessorType="GPU"))

    def _logs(self, owner: Resource) -> None:
        for path, service in self._members(LOG, owner.get("LogServices")):
            is_other = _OTHER_LOGS.search(path) or str(service.get("Name")).startswith("Maintenance")
            if is_other or not (collection := path_of(service.get("Entries"))):
                continue
            critical = [
                evidence.lines({name: entry.get(name) for name in ("Created", "MessageId", "Message")})
                for _, entry in self._members(LOG, collection)
                if entry.get("Severity") == "Critical"
            ]
            if collection not in self._sections[LOG].get("unread", ()):
                self._keep(LOG, collection, "\n".join(sorted(critical)))


def _links(resource: Resource, name: str) -> str:
    found = get(resource, "Links", name)
    return " ".join(filter(None, map(path_of, found))) if isinstance(found, list) else ""
