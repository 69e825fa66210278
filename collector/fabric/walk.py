"""Parse the output of `ibnetdiscover`, in its default form and with `-p`."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from collector.errors import InputError
from collector.text import one_line

#: Gb/s on each lane, as the kernel's `rate` counts them.
LANE_RATES = {
    "SDR": 2.5,
    "DDR": 5,
    "QDR": 10,
    "FDR10": 10,
    "FDR": 14,
    "EDR": 25,
    "HDR": 50,
    "NDR": 100,
    "XDR": 200,
}
#: The nodes inside a switch: its engine for collectives, and its router. No cable leads to them.
_BUILT_IN = re.compile(r".*Aggregation Node.*|MF\d+;.+/RT")

#: A description has at most 64 characters, so a line longer than this cannot be part of a walk.
MAX_LINE = 400

_GUID = r"[0-9a-fA-F]{1,16}"
_NODE = re.compile(rf'\s*(Switch|Ca|Rt)\s*\d{{1,3}}\s*"[SHR]-({_GUID})"\s*#\s*"(.*)"')
_PORT = re.compile(
    rf"\s*\[(?P<port>\d{{1,3}})\](?:\[ext \d+\])?(?:\((?P<guid>{_GUID})\))?\s*"
    rf'"(?P<kind>[SHR])-(?P<node>{_GUID})"\[(?P<far_port>\d{{1,3}})\](?:\[ext \d+\])?'
    rf'(?:\((?P<far_guid>{_GUID})\))?\s*#[^"]*"(?P<description>.*)"\s*lid\s*\d+\s*(?P<rate>\S{{5,}})'
)
_END = rf"(SW|CA|RT)\s+\d+\s+(\d{{1,3}})\s+0x({_GUID})"
_PORT_ROW = re.compile(rf"\s*{_END}\s+(\S+)\s+(\S+)\s+(?:-\s+{_END}\s+\(\s*'(.*)'\s+-\s+'(.*)'\s*\)|'(.*)')")
_DEVICE_ID = re.compile(r"\s*devid=0x([0-9a-fA-F]{1,4})")
# The next three patterns allow no quote before their words. A host can put any text in its description, which
# is quoted.
_DATE = re.compile(r"""^[^"'\n]*# Topology file: generated on ([^\r\n]*)""", re.MULTILINE)
_ORIGIN = re.compile(r"""[^"']*# Initiated from node""")
#: What the program writes to stderr when a node does not answer. It still exits 0.
_NO_ANSWER = re.compile(r"""[^"']*(bad status \d+|Query remote node \(DR path|mad_rpc\w*: .*failed)""")


class End(NamedTuple):
    """One end of a link: a switch's GUID or an adapter's port GUID, and the number of the port."""

    guid: str
    port: int


class Node(NamedTuple):
    """A switch, or one port of an adapter."""

    is_switch: bool
    description: str
    #: Its PCI device id. The form of `-p` has none.
    device_id: str | None = None


@dataclass
class Walk:
    """The nodes and links in one output of `ibnetdiscover`."""

    #: By the GUID of each switch, and of each adapter's port.
    nodes: dict[str, Node] = field(default_factory=dict)
    #: Maps each end of a link to its other end, and to its width and speed, such as "4xNDR".
    links: dict[End, tuple[End, str]] = field(default_factory=dict)
    #: True if some node did not answer, so that what is not listed may still be there.
    is_partial: bool = False

    @property
    def switch_guids(self) -> set[str]:
        return {guid for guid, node in self.nodes.items() if node.is_switch}


class WalkResult(NamedTuple):
    """One try at walking a fabric. It has a text, or else a failure."""

    #: The fabric's name. If it is None, the fabric is identified by the GUIDs of its switches.
    fabric: str | None
    at: datetime
    text: str | None = None
    failure: str | None = None

    @classmethod
    def of_text(cls, fabric: str | None, at: datetime, text: str) -> "WalkResult":
        """Check a walk's text and return its result.

        The date is removed from the text, so that two walks of an unchanged fabric are equal.
        """
        parse(text)
        return cls(fabric, at, _DATE.sub("", text))


def check_name(name: str) -> str:
    """Return `name` if it is a valid name for a fabric. Otherwise raise InputError."""
    if not re.fullmatch(r"\w[\w.-]{0,39}", name, re.ASCII):
        raise InputError(
            f'"{name}" is not a valid fabric name: use up to 40 letters, digits, ".", "-" and "_"'
        )
    return name


def is_walk(text: str) -> bool:
    """Return whether a text looks like the start of a walk, even if it has only error messages so far."""
    has_node = any(_NODE.match(line) or _PORT_ROW.match(line) for line in _lines(text))
    return has_node or "DR path slid" in text


def _lines(text: str) -> list[str]:
    return [line for line in re.split(r"[\r\n]+", text) if len(line) <= MAX_LINE]


def taken_at(text: str) -> datetime | None:
    """Return the local time in a walk's heading, if it has one."""
    heading = _DATE.search(text)
    try:
        return datetime.strptime(heading[1].strip(), "%a %b %d %H:%M:%S %Y").astimezone() if heading else None
    except ValueError:
        return None


def rate_of(link: str) -> float | None:
    """Return the Gb/s of a link such as "4xNDR"."""
    lanes, _, speed = link.partition("x")
    return int(lanes) * LANE_RATES[speed] if lanes.isdecimal() and speed in LANE_RATES else None


def parse(text: str) -> Walk:
    """Return a walk's nodes and links, without the nodes inside switches. Refuse one that is cut off."""
    lines = _lines(text)
    origins = list(filter(_ORIGIN.match, lines))
    if len(origins) > 1:
        raise InputError(
            f"this file has {len(origins)} outputs of ibnetdiscover; save each in a file of its own"
        )
    walk = Walk(is_partial=any(map(_NO_ANSWER.match, lines)))
    _read_paragraphs(lines, walk)
    if not walk.nodes:
        _read_port_rows(lines, walk)
    if not walk.switch_guids:
        raise InputError(
            "this ibnetdiscover output has no switch; the port that it started from may have no link"
        )
    _check_both_ends(walk)
    _drop_built_in_nodes(walk)
    for end, (far_end, link) in list(walk.links.items()):
        walk.links.setdefault(far_end, (end, link))  # A partial walk may list a link from only one end.
    return walk


def _drop_built_in_nodes(walk: Walk) -> None:
    """Remove the nodes that are inside switches, and their links, from the walk."""
    built_in = {guid for guid, node in walk.nodes.items() if _BUILT_IN.fullmatch(node.description)}
    built_in -= walk.switch_guids
    for end, (far_end, _) in list(walk.links.items()):
        if end.guid in built_in or far_end.guid in built_in:
            del walk.links[end]
    for guid in built_in:
        del walk.nodes[guid]


def _read_paragraphs(lines: list[str], walk: Walk) -> None:
    """Add to `walk` the nodes and links of the default form, which has a paragraph for each node."""
    for guid, node, ports in _paragraphs(lines):
        if node.is_switch:
            walk.nodes[guid] = node
        for port in ports:
            end = End(_guid(port["guid"]) if port["guid"] else guid, int(port["port"]))
            far_end = End(_guid(port["far_guid"] or port["node"]), int(port["far_port"]))
            walk.nodes[end.guid] = node
            walk.nodes.setdefault(far_end.guid, Node(port["kind"] == "S", _text(port["description"])))
            walk.links[end] = far_end, port["rate"]


def _paragraphs(lines: list[str]) -> list[tuple[str, Node, list[re.Match[str]]]]:
    """Return each node's GUID, the node, and the lines of its linked ports."""
    paragraphs: list[tuple[str, Node, list[re.Match[str]]]] = []
    device_id = None
    for line in lines:
        if paragraphs and (port := _PORT.match(line)):
            _, _, ports = paragraphs[-1]
            ports.append(port)
        elif device := _DEVICE_ID.match(line):
            device_id = device[1].lower()
        elif heading := _NODE.match(line):
            node = Node(heading[1] == "Switch", _text(heading[3]), device_id)
            paragraphs.append((_guid(heading[2]), node, []))
    return paragraphs


def _read_port_rows(lines: list[str], walk: Walk) -> None:
    """Add to `walk` the nodes and links of the `-p` form, which has a row for each port."""
    for row in filter(None, map(_PORT_ROW.match, lines)):
        kind, port, guid, width, speed, far_kind, far_port, far_guid, name, far_name, unlinked = row.groups()
        walk.nodes[_guid(guid)] = Node(kind == "SW", _text(unlinked if far_kind is None else name))
        if far_kind is not None:
            walk.nodes.setdefault(_guid(far_guid), Node(far_kind == "SW", _text(far_name)))
            walk.links[End(_guid(guid), int(port))] = End(_guid(far_guid), int(far_port)), f"{width}{speed}"


def _check_both_ends(walk: Walk) -> None:
    """Refuse a walk in which a link is listed from only one end, unless it says that nodes did not answer."""
    lone_count = sum(far_end not in walk.links for far_end, _ in walk.links.values())
    if lone_count and not walk.is_partial:
        raise InputError(
            f"this ibnetdiscover output is cut off: {lone_count:,} of its links are listed"
            " from only one end."
            " Save all that ibnetdiscover prints"
        )
    if not walk.links:
        raise InputError(
            "this ibnetdiscover output is cut off: it has no link. Save all that ibnetdiscover prints"
        )


def _guid(digits: str) -> str:
    """Return a GUID in the spelling of `port.guid`."""
    return "0x" + digits.lower().zfill(16)


def _text(description: str) -> str:
    return one_line(description).strip()[:64]
