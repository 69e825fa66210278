"""What is kept of a Redfish resource: a few properties, as lines of `name: value`.

All else is dropped before it is stored: sensors, which would make each night new, and secrets.
"""

import re
from collections.abc import Mapping
from typing import Any

from collector.text import shortened

ROOT = "/redfish/v1"
#: The sections. The first has the source's name.
SYSTEMS, CHASSIS, FIRMWARE, BIOS, LOG = (
    "redfish",
    *(f"redfish.{n}" for n in ("chassis", "firmware", "bios", "log")),
)
MAX_TEXT = 256
_PROPERTIES = (
    *("Id", "Name", "Description", "MemberId", "Manufacturer", "Model", "PartNumber", "SerialNumber", "SKU"),
    *("UUID", "Version", "FirmwareVersion", "BiosVersion", "ChassisType", "ManagerType", "ProcessorType"),
)
_SECRET_NAME = re.compile(
    r"(?i)pass_?(word|wd|phrase|code)|pwd|pswd|secret|salt|token|hash|digest|credential|community|chap(?!.*type)"
    r"|(?<!hot)key_?\d*(#\w+)?$|(private|auth|encryption|api)_?key|psk|sgxepoch"
)
_SECRET_VALUE = re.compile(r"(?i)://[^/\s]*@|[0-9a-f]{32}|-----BEGIN|^\$\w+\$.{20}|[?&](token|key|sig\w*)=")


def get(resource: Any, *keys: str) -> Any:
    """A nested property, or None. A BMC's JSON may have any shape."""
    for key in keys:
        resource = resource.get(key) if isinstance(resource, dict) else None
    return resource


def lines(values: Mapping[str, object]) -> str:
    texts = {
        shortened(name, MAX_TEXT).replace(": ", ":"): shortened(str(value), MAX_TEXT)
        for name, value in values.items()
        if isinstance(value, str | int | float)
    }
    return "".join(f"{name}: {text}\n" for name, text in sorted(texts.items()) if name)


def parse(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition(": ") for line in text.split("\n")) if name}


def of_part(resource: Any, **more: object) -> str:
    status = {name: get(resource, "Status", name) for name in ("Health", "State")}
    return lines({name: get(resource, name) for name in _PROPERTIES} | status | more)


def of_settings(resource: Any) -> str:
    attributes = get(resource, "Attributes")
    return lines(
        {
            name: value
            for name, value in (attributes.items() if isinstance(attributes, dict) else ())
            if not (_SECRET_NAME.search(name) or _SECRET_VALUE.search(str(value)))
        }
    )
