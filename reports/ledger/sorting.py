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
    """Return the findings to show, each with its status: open, acknowledged, intended or waived.

    Findings that another one explains are dropped. A finding is split if its devices have different statuses.
    `coverage` has the acknowledgements.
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
    finding: Finding, coverage: Coverage, active_waivers: list[Waiver], now: datetime
) -> Iterator[SortedFinding]:
    """Yield a finding with its status (`Standing`): open, acknowledged, intended or waived.

    If its devices have different statuses, yield a copy for each group of devices. `coverage` has the
    acknowledgements, and `active_waivers` has the waivers.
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
        elif any(waivers.covers(waiver, finding, component or None, now) for waiver in active_waivers):
            standing = Standing.WAIVED
        else:
            standing = Standing.ACKNOWLEDGED if acknowledgement else Standing.OPEN
        if standing is Standing.WAIVED:
            acknowledgement = None
        stamp = acknowledgement.stamped_at if acknowledgement else None
        components_by_group[standing, stamp].append(component)
        acknowledgements[standing, stamp] = acknowledgement

    for (standing, stamp), components in components_by_group.items():
        group_finding = finding
        if len(components_by_group) > 1:
            group_finding = replace(
                _without_intended_loss(finding, intended_count), components=tuple(components)
            )
        yield SortedFinding(group_finding, standing, acknowledgements[standing, stamp])


def _without_intended_loss(finding: Finding, removed_on_purpose: int) -> Finding:
    """Return a finding about missing devices, with those removed on purpose no longer expected.

    For example, a host has 6 of 8 GPUs and one was removed on purpose, so 7 are expected. The comparison with
    peers is dropped from the finding. Any other finding is returned unchanged.
    """
    is_about_count = finding.rule.name == rules.MISSING_DEVICE.name and "." not in finding.field
    if not removed_on_purpose or not is_about_count or not isinstance(finding.value, int):
        return finding
    lost_count = len(finding.components) - removed_on_purpose + finding.unnamed_parts
    return replace(finding, expected=finding.value + lost_count, agreeing=None, peers=None)
