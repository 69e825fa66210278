"""Ask lldpd for each interface's neighbours."""

import json
import os
from typing import Any, Dict

from .section import Section

PROGRAM = "lldpctl"
#: Keys are `lldp/INTERFACE/NUMBER/FIELD`, with a number for each of an interface's neighbours.
PREFIX = "lldp"
MAX_SECONDS = 3.0
#: Where `lldpctl` is installed. Looking here first spares other hosts the import of subprocess.
FOLDERS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


def neighbours(section: Section) -> None:
    """Ask lldpd which switch and port each network interface is connected to, and store the answer.

    The section is marked as absent if lldpd is not installed or does not answer.
    """
    is_installed = any(os.access(f"{folder}/{PROGRAM}", os.X_OK) for folder in FOLDERS)
    if section.root.swapped or not is_installed:
        section.absent_because = "there is no lldpctl that may be run"
        return
    from . import command

    try:
        answer = command.output_of(section, [PROGRAM, "-f", "json0"], MAX_SECONDS)
    except command.CommandError:
        section.absent_because = "lldpd is not running, or does not answer this user"
        return
    _keep_neighbours(section, json.loads(answer.decode("utf-8", "replace")))


def _keep_neighbours(section: Section, document: Dict[str, Any]) -> None:
    """Keep what names each neighbour and its port. Its age and its addresses are left out."""
    counts: Dict[str, int] = {}
    for neighbour in _first(document, "lldp").get("interface", []):
        interface = neighbour["name"]
        number = counts[interface] = counts.get(interface, 0) + 1
        chassis, port = _first(neighbour, "chassis"), _first(neighbour, "port")
        values = {
            "name": _first(chassis, "name").get("value"),
            "chassis_id": _first(chassis, "id").get("value"),
            "port_id": _first(port, "id").get("value"),
            "port_id_type": _first(port, "id").get("type"),
            "port_description": _first(port, "descr").get("value"),
        }
        for field, value in values.items():
            section.keep(f"{PREFIX}/{interface}/{number}/{field}", value)


def _first(parent: Dict[str, Any], key: str) -> Dict[str, Any]:
    """Return the first item under a key. In the format json0, every item is in a list."""
    first: Dict[str, Any] = (parent.get(key) or [{}])[0]
    return first
