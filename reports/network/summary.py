"""Each fabric in brief, with its leaves by rail."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from collector import hostsets
from collector.fabric.layout import Switch
from reports.audit.fabric import rails
from reports.audit.findings import Finding
from reports.phrases import counted
from reports.selection.fabrics import Fabric


class Leaf(NamedTuple):
    switch: Switch
    hosts: list[str]
    findings: list[Finding]


class Rail(NamedTuple):
    #: The position of the adapters that its leaves serve, or None for the leaves that follow no rail.
    position: str | None
    leaves: list[Leaf]


class Summary(NamedTuple):
    name: str
    walked_at: datetime
    leaf_count: int
    spine_count: int
    adapter_count: int
    cable_count: int
    rails: list[Rail]
    #: The switches that the last complete walk did not list.
    missing: list[str]

    def counts(self) -> str:
        switches = f"{counted(self.leaf_count, 'leaf')}, {counted(self.spine_count, 'spine')}"
        return f"{switches}, {counted(self.adapter_count, 'adapter')}, {counted(self.cable_count, 'cable')}"


def of_fabric(fabric: Fabric, findings: Sequence[Finding]) -> Summary:
    """Summarise an InfiniBand fabric: its numbers of switches, adapters and cables, and its leaf switches.

    The leaves come with their findings, and are grouped by rail: which adapter of each host they serve.
    """
    present = [switch for switch in fabric.switches.values() if not switch.is_missing]
    leaf_count = sum(not leaf.is_missing for leaf in fabric.leaves)
    cables = [cable for cable in fabric.cables if not cable.is_missing]
    return Summary(
        fabric.name,
        fabric.walk.observed_at,
        leaf_count,
        len(present) - leaf_count,
        sum(cable.adapter is not None for cable in cables),
        len(cables),
        _rails(fabric, findings),
        sorted(switch.title for switch in fabric.switches.values() if switch.is_missing),
    )


def _rails(fabric: Fabric, findings: Sequence[Finding]) -> list[Rail]:
    """Group a fabric's leaf switches by rail, which is the adapter of each host that they serve.

    Each leaf comes with its hosts and its findings. Leaves that serve no particular adapter come last.
    """
    findings_by_switch = defaultdict(list)
    for finding in findings:
        cables = finding.place.cables if finding.place else ()
        for guid in {finding.owner, *(end.guid for cable in cables for end in cable.ends)}:
            findings_by_switch[guid].append(finding)

    positions = rails.of_leaves(fabric)
    leaves_by_position = defaultdict(list)
    for switch in fabric.leaves:
        hosts = fabric.hosts_of(fabric.adapter_cables[switch.guid])
        leaf = Leaf(switch, hosts, findings_by_switch[switch.guid])
        leaves_by_position[positions.get(switch.guid)].append(leaf)
    in_order = sorted(leaves_by_position, key=lambda name: (name is None, hostsets.natural_order(name or "")))
    return [Rail(position, leaves_by_position[position]) for position in in_order]
