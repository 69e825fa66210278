"""Find the switch at the far end of an Ethernet port, from LLDP."""

from dataclasses import replace

from collector.capture import Evidence
from collector.normalize.values import text
from collector.probe.lldp import PREFIX
from collector.schema import Port

MAX_NEIGHBOURS = 32


def add_to(port: Port, evidence: Evidence) -> Port:
    """Return a port with its switch. That stays unknown unless one neighbour is clearly the switch."""
    folders = [f"{PREFIX}/{port.interface}/{number}" for number in range(1, MAX_NEIGHBOURS + 1)]
    neighbours = [folder for folder in folders if f"{folder}/chassis_id" in evidence.files]
    named = [folder for folder in neighbours if text(evidence, f"{folder}/name")]
    # An adapter's own firmware also sends LLDP: without a name, and with a MAC address for its port.
    unnamed = [folder for folder in neighbours if text(evidence, f"{folder}/port_id_type") != "mac"]
    candidates = named or unnamed
    if len(candidates) != 1:
        return port
    (folder,) = candidates
    switch = text(evidence, f"{folder}/name") or text(evidence, f"{folder}/chassis_id")
    return replace(port, switch=switch, switch_port=_port_name(evidence, folder))


def _port_name(evidence: Evidence, folder: str) -> str | None:
    """Return a switch's name for its port. Where the id is a number or an address, the description has it."""
    port_id = text(evidence, f"{folder}/port_id")
    is_address = text(evidence, f"{folder}/port_id_type") == "mac"
    if port_id and not port_id.isdecimal() and not is_address:
        return port_id
    description = text(evidence, f"{folder}/port_description")
    # With a space in it, a description is more likely a person's remark, which may be edited any day.
    return description if description and " " not in description else port_id
