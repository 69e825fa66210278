"""Reduce a Redfish resource to the few properties that are kept, as lines of `name: value`.

All else is dropped before it is stored: sensors, which would make each night new, and secrets.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from collector import urls
from collector.capture import Capture, Evidence
from collector.redfish.secrets import public_value
from collector.text import shortened

ROOT = "/redfish/v1"
#: The sections. The first has the source's name.
SYSTEMS = "redfish"
CHASSIS = "redfish.chassis"
FIRMWARE = "redfish.firmware"
BIOS = "redfish.bios"
LOG = "redfish.log"
#: The fans, drives and other small parts that are critical. They are read only if their server is.
FAULTS = "redfish.faults"
MAX_TEXT = 256
_PROPERTIES = (
    "Id", "Name", "Description", "MemberId", "Manufacturer", "Model", "PartNumber", "SerialNumber", "SKU",
    "UUID", "Version", "FirmwareVersion", "BiosVersion", "ChassisType", "ManagerType", "ProcessorType",
    "LineInputStatus",
)  # fmt: skip
_LOG_ENTRY_PROPERTIES = ("Created", "MessageId", "Message", "SensorType", "Resolved")


def get(resource: Any, *keys: str) -> Any:
    """Return a nested property, or None if it is not there. A BMC's JSON may have any shape."""
    for key in keys:
        resource = resource.get(key) if isinstance(resource, dict) else None
    return resource


def lines(values: Mapping[str, object]) -> str:
    """Return the texts and numbers among the values as sorted lines of `name: value`."""
    texts = {
        shortened(name, MAX_TEXT).replace(": ", ":"): shortened(urls.without_secrets(str(value)), MAX_TEXT)
        for name, value in values.items()
        if isinstance(value, str | int | float)
    }
    return "".join(f"{name}: {text}\n" for name, text in sorted(texts.items()) if name)


def parse(text: str) -> dict[str, str]:
    """Parse the text that `lines` writes."""
    return {name: value for name, _, value in (line.partition(": ") for line in text.split("\n")) if name}


def select(section: Evidence, pattern: str) -> dict[str, Mapping[str, str]]:
    """Return the resources of a section whose paths below the service's root match a pattern."""
    matches = re.compile(f"(?i){ROOT}/{pattern}").fullmatch
    return {path: parse(text) for path, text in sorted(section.files.items()) if matches(path)}


def id_in(path: str) -> str:
    """Return the last part of a resource's path."""
    return path.rpartition("/")[2]


def part_text(resource: Any, **more: object) -> str:
    """Return the evidence for a part: its kept properties, its status, and any `more` values."""
    status = {name: get(resource, "Status", name) for name in ("Health", "State")}
    return lines({name: get(resource, name) for name in _PROPERTIES} | status | more)


def entry_text(entry: Any) -> str:
    """Return the evidence for a log entry."""
    return lines({name: get(entry, name) for name in _LOG_ENTRY_PROPERTIES})


def settings_text(resource: Any) -> str:
    """Return the evidence for a BIOS resource: its attributes, without secrets."""
    attributes = get(resource, "Attributes")
    return _public_settings(attributes) if isinstance(attributes, dict) else ""


def _public_settings(attributes: Mapping[str, object]) -> str:
    """Return BIOS attributes as lines, without those that are secrets."""
    settings = {}
    for name, value in attributes.items():
        if isinstance(value, str | int | float):
            settings[name] = public_value(name, str(value))
    return lines(settings)


def without_secrets(name: str, section: Evidence) -> Evidence:
    """Return a section that an older release stored, as this release would have stored it."""
    files = {}
    for path, text in section.files.items():
        if name == BIOS:
            files[path] = _public_settings(parse(text))
        else:
            files[path] = "\n".join(map(urls.without_secrets, text.split("\n")))
    return replace(section, files=files)


def capture_without_secrets(capture: Capture) -> Capture:
    """Remove the secrets from each section of a BMC's capture that an older release stored.

    Any other capture is returned unchanged.
    """
    if SYSTEMS not in capture.digests:
        return capture
    sections = {name: without_secrets(name, section) for name, section in capture.evidence().items()}
    return Capture.of_sections(sections, capture.taken_at)
