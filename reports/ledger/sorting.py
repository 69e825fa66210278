"""Sort what an audit has found into what stands, and what is acknowledged, intended or waived."""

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
    """Drop consequences, and say how each finding that is left stands. One whose devices differ is split."""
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

    # Devices stay together if they stand alike, and one `inv ack` or none has covered them.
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
    """Expect only the devices that were not removed on purpose, however many the peers have."""
    is_about_count = finding.rule.name == rules.MISSING_DEVICE.name and "." not in finding.field
    if not removed_on_purpose or not is_about_count or not isinstance(finding.value, int):
        return finding
    lost_count = len(finding.components) - removed_on_purpose + finding.unnamed_parts
    return replace(finding, expected=finding.value + lost_count, agreeing=None, peers=None)
