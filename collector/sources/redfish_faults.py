"""Find the parts and the log entries that a BMC reports as critical."""

import re
from collections.abc import Collection, Iterable, Mapping

from collector.capture import Capture, LogEntry
from collector.redfish import evidence
from collector.redfish.evidence import CHASSIS, FAULTS, FIRMWARE, LOG, SYSTEMS, id_in
from collector.schema import ABSENT, Absent, Psu
from collector.sources.source import Sections

Resource = Mapping[str, str]

#: How Redfish, IPMI and Dell speak of an open lid, in a log or in a sensor's name.
_LID = re.compile(r"(?i)intru(sion|\b)|physical ?(chassis )?security|chassis is open")
_OPEN_LID = ("HardwareIntrusion", "TamperingDetected")
_SUPPLY_NAME = re.compile(r"(?i)(\b|_)PSU?[ _]?\d|power[ _]?supply")


def critical_parts(
    sections: Sections, supplies: Iterable[Psu], server_paths: Collection[str | None]
) -> str | Absent | None:
    """Return the names of the parts that are critical, except power supplies, which have their own state.

    `server_paths` are the paths of the system and its chassis. These two are named only if no part explains
    why they are critical.
    """
    read = [sections[name] for name in (SYSTEMS, CHASSIS, FIRMWARE, FAULTS) if name in sections]
    resources: dict[str, Resource] = {}
    for section in read:
        resources |= evidence.select(section, ".*")
    lacks_supply = any(supply.state in ("failed", "absent") for supply in supplies)
    if names := _names_of_critical(resources, server_paths, lacks_supply):
        return ", ".join(dict.fromkeys(names))
    return None if any(section.unread for section in read) else ABSENT


def _names_of_critical(
    resources: Mapping[str, Resource], server_paths: Collection[str | None], lacks_supply: bool
) -> list[str]:
    """Return the names of the critical parts, or else of the server itself if nothing explains its state.

    An open lid or a failed power supply counts as an explanation.
    """
    parts, server_names = [], []
    is_explained = lacks_supply
    for path, resource in resources.items():
        if resource.get("IntrusionSensor") in _OPEN_LID:
            is_explained = True
        if not _is_critical(path, resource):
            continue
        name = _name(path, resource)
        if path in server_paths:
            server_names.append(name)
        elif _LID.search(name):
            is_explained = True
        elif not (lacks_supply and _SUPPLY_NAME.search(name)):  # A failed supply's sensors say nothing new.
            parts.append(name)
    return parts if parts or is_explained else server_names


def _is_critical(path: str, resource: Resource) -> bool:
    """Return whether a part other than a power supply is present and critical."""
    if resource.get("Health") != "Critical" or "/powersupplies/" in path.lower():
        return False
    # OpenBMC calls an empty slot critical. But an image is absent when the part that runs it does not answer.
    return resource.get("State") != "Absent" or "/firmwareinventory/" in path.lower()


def _name(path: str, resource: Resource) -> str:
    """Return a part's name.

    If its id is only a number, put the name of its collection before it: "Fans/3".
    """
    if label := resource.get("Label"):
        return label.replace(",", "")  # Commas separate the names.
    return "/".join(path.split("/")[-2:]) if id_in(path).isdecimal() else id_in(path)


def log_entries(capture: Capture) -> dict[str, list[LogEntry]]:
    """Return the critical entries of each log, by its path."""
    logs = capture.section(LOG).files
    return {path: [_entry(text) for text in log.split("\n\n") if text] for path, log in logs.items()}


def _entry(text: str) -> LogEntry:
    """Parse one log entry. It is not a fault if it is resolved, or only about an open lid."""
    entry = evidence.parse(text)
    code = entry.get("MessageId", "").rpartition(".")[2].replace(" ", "")
    words = f"{code}: {entry.get('Message', '')}"
    is_about_lid = _LID.search(f"{words} {entry.get('SensorType', '')}")
    is_resolved = entry.get("Resolved", "").lower() == "true"
    return LogEntry(entry.get("Created", ""), words, is_fault=not (is_resolved or is_about_lid))
