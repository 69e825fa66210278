"""Reduce each fault to one finding, by dropping consequences and what two rules both report."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from collector.schema import SUBJECTS, fields
from collector.schema.causes import explains
from reports.audit import rules, symptoms
from reports.audit.findings import CRITICAL, WARNING, Excuse, Finding

#: The rule for a host that is better than its peers. Its findings are never reported. They only explain the
#: host's other differences from its peers.
AHEAD = replace(rules.OUTLIER, name="ahead")
EXPECTED = (rules.EXPECTATION, rules.EXPECTED_DEVICE)

#: Given a cause and its consequence: whether the cause may hide it.
MayHide = Callable[[Finding, Finding], bool]


def by_host(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    """Group findings by the name of their host."""
    grouped = defaultdict(list)
    for finding in findings:
        grouped[finding.host].append(finding)
    return grouped


def with_missing_places(findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings, with the addresses of the missing devices on each one about a device count.

    An expectation knows only how many devices are missing. The host's past, or else its peers, show which
    ones.
    """
    places = {}
    # Findings from the host's past come last, so they replace those from its peers.
    for finding in sorted(findings, key=lambda finding: finding.was):
        if finding.rule.name == rules.MISSING_DEVICE.name and finding.components:
            places[finding.host, finding.field] = finding.components
    located = []
    for finding in findings:
        components = places.get((finding.host, symptoms.topic(finding)))
        located.append(replace(finding, components=components) if components else finding)
    return located


def fold(findings: Iterable[Finding], may_hide: MayHide = lambda *_: True) -> list[Finding]:
    """Return the findings that are worth reporting.

    Drop each finding that is excused (planned, allowed or routine), or that another finding of the same host
    explains or repeats. `may_hide(cause, consequence)` can forbid one finding to hide another.
    """
    kept = []
    for host_findings in by_host(findings).values():
        unplanned = [finding for finding in host_findings if finding.excuse is not Excuse.PLANNED]
        for finding in unplanned:
            if finding.rule is AHEAD or finding.excuse:
                continue
            if not is_redundant(finding, unplanned, may_hide):
                kept.append(finding)
    return kept


def is_redundant(finding: Finding, others: Sequence[Finding], may_hide: MayHide = lambda *_: True) -> bool:
    """Return whether another finding of the same host explains this one, or reports it better."""
    for other in others:
        if other is finding:
            continue
        if (_outranks(other, finding) or _explains(other, finding)) and may_hide(other, finding):
            return True
    return False


def is_about_same(a: Finding, b: Finding) -> bool:
    """Return whether two findings of one host are about the same value."""
    if symptoms.topic(a) != symptoms.topic(b):
        return False
    if a.aspects and b.aspects and set(a.aspects).isdisjoint(b.aspects):
        return False  # They are about two ports of one card, or two kinds of incident.
    return _is_same_device(a, b) or not a.components or not b.components


def _is_same_device(a: Finding, b: Finding) -> bool:
    return not set(a.components).isdisjoint(b.components)


def _outranks(other: Finding, finding: Finding) -> bool:
    """Return whether `other` should be reported in place of `finding`.

    That is so if both are about the same value and `other` has the higher priority, or if `other` says that
    their device has failed.
    """
    if other.rule.fatal and _is_same_device(other, finding):
        return (
            other.rule.fatal < (finding.rule.fatal or math.inf) and not finding.rule.report_on_failed_device
        )
    return is_about_same(other, finding) and _priority(other) > _priority(finding)


def _priority(finding: Finding) -> tuple[bool, ...]:
    """Return the key that ranks findings about one value. The finding with the higher key is reported.

    Each item of the key decides only if the items before it are equal.
    """
    rule = finding.rule
    return (
        rule.severity is CRITICAL,
        rule in EXPECTED,
        not rule.finds_differences,
        rule is not AHEAD,
        bool(finding.components),
        finding.peers is not None,
    )


def _explains(other: Finding, finding: Finding) -> bool:
    """Return whether `other` is a cause of `finding`. A warning never explains a critical finding."""
    if other.rule.severity is WARNING and finding.rule.severity is CRITICAL:
        return False
    if finding.rule in EXPECTED and other.rule in (rules.OUTLIER, AHEAD):
        return False  # A mere outlier never hides a broken expectation.
    return bool(explains(symptoms.of_finding(other), symptoms.of_finding(finding)))


def merge(findings: Iterable[Finding]) -> list[tuple[Finding, list[Finding]]]:
    """Combine related findings of a host. Return each combined finding with the findings that it replaces.

    First, findings with the same `origin` (the thing at fault, such as one PCIe bridge) are combined. Then,
    so are findings on several devices that have the same wrong value.
    """
    by_origin = defaultdict(list)
    for index, finding in enumerate(findings):
        by_origin[finding.host, finding.origin or index].append(finding)
    representatives: dict[object, Finding] = {}
    members: dict[object, list[Finding]] = defaultdict(list)
    for same_origin in by_origin.values():
        representative = _of_one_origin(same_origin)
        key = (
            representative.host,
            representative.rule,
            representative.field,
            representative.value,
            representative.expected,
            representative.detail,
        )
        representatives.setdefault(key, representative)
        members[key] += same_origin
    return [
        (replace(representative, components=_components(members[key])), members[key])
        for key, representative in representatives.items()
    ]


def _of_one_origin(findings: Sequence[Finding]) -> Finding:
    """Combine findings that blame the same faulty thing, such as one PCIe bridge, into one finding.

    The finding whose rule is listed first is kept; a tie is decided by the kind of device. Its detail names
    the other rules.
    """
    if len(findings) == 1:
        return findings[0]
    first = min(findings, key=lambda finding: (rules.ALL.index(finding.rule), _subject_number(finding)))
    other_rules = dict.fromkeys(finding.rule.name for finding in findings if finding.rule is not first.rule)
    details = [first.detail] if first.detail else []
    if other_rules:
        details.append("also " + ", ".join(other_rules))
    spans_subjects = len(set(map(_subject_number, findings))) > 1
    return replace(first, detail="; ".join(details) or None, spans_subjects=spans_subjects)


def _subject_number(finding: Finding) -> int:
    return SUBJECTS.index(fields.find(finding.field).subject)


def _components(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(sorted({component for finding in findings for component in finding.components}))
