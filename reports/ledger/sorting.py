"""Sort the findings of an audit into open, acknowledged, intended and waived ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from collector.inventory.model import Fleet, Waiver
from db.queries.ledger import Acknowledgement
from reports.audit import folding, rules, waivers
from reports.audit.findings import Finding
from reports.ledger import parts
from reports.ledger.coverage import Coverage


class Standing(Enum):
    OPEN = auto()
    ACKNOWLEDGED = auto()
    INTENDED = auto()
    WAIVED = auto()


class SortedFinding(NamedTuple):
    finding: Finding
    standing: Standing
    acknowledgement: Acknowledgement | None = None


def sort_out(
    findings: Sequence[Finding], coverage: Coverage, fleet: Fleet, now: datetime
) -> list[SortedFinding]:
    """Drop the consequences, and return each remaining finding with its standing.

    A finding is split if its devices have different standings.
    """
    in_force = [waiver for waiver in fleet.waivers if waiver.is_in_force(now)]
    sorted_findings: list[SortedFinding] = []
    for finding in folding.fold([finding for finding in findings if not finding.place], coverage.may_hide):
        sorted_findings += _by_device(finding, coverage, in_force, now)
    for finding in findings:
        if finding.place:  # The fabric's rules give no consequences.
            sorted_findings += _by_device(finding, coverage, in_force, now)
    return sorted_findings


def _by_device(
    finding: Finding, coverage: Coverage, in_force: list[Waiver], now: datetime
) -> Iterator[SortedFinding]:
    """Yield a finding with its standing.

    It is split if its devices are acknowledged or waived differently.
    """
    keys_by_component = defaultdict(list)
    for key in parts.keys_of(finding):
        keys_by_component[key.component].append(key)

    # Devices stay in one finding if they have the same standing, and the same `inv ack` or none covers them.
    components_by_group = defaultdict(list)
    acknowledgements = {}
    intended_count = 0
    for component, keys in keys_by_component.items():
        acknowledgement = coverage.of(finding, keys)
        if acknowledgement and acknowledgement.is_intended:
            standing = Standing.INTENDED
            intended_count += 1
        elif any(waivers.covers(waiver, finding, component or None, now) for waiver in in_force):
            standing = Standing.WAIVED
        else:
            standing = Standing.ACKNOWLEDGED if acknowledgement else Standing.OPEN
        if standing is Standing.WAIVED:
            acknowledgement = None
        stamp = acknowledgement.stamped_at if acknowledgement else None
        components_by_group[standing, stamp].append(component)
        acknowledgements[standing, stamp] = acknowledgement

    for (standing, stamp), components in components_by_group.items():
        piece = finding
        if len(components_by_group) > 1:
            piece = replace(_without_intended_loss(finding, intended_count), components=tuple(components))
        yield SortedFinding(piece, standing, acknowledgements[standing, stamp])


def _without_intended_loss(finding: Finding, removed_on_purpose: int) -> Finding:
    """Return a finding on missing devices, with its expected count lowered by those removed on purpose.

    The peers' count then no longer matters. Any other finding is returned unchanged.
    """
    is_about_count = finding.rule.name == rules.MISSING_DEVICE.name and "." not in finding.field
    if not removed_on_purpose or not is_about_count or not isinstance(finding.value, int):
        return finding
    lost_count = len(finding.components) - removed_on_purpose + finding.unnamed_parts
    return replace(finding, expected=finding.value + lost_count, agreeing=None, peers=None)
