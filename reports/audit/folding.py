"""Reduce each fault to one finding, by dropping consequences and what two rules both report."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from collector.schema import SUBJECTS, SUBJECTS_BY_NAME, fields
from collector.schema.causes import HOST_WIDE, field_of
from reports.audit import rules
from reports.audit.findings import Finding, Severity

#: A host that is better than its peers. That explains how else it differs from them, and is never reported.
AHEAD = replace(rules.OUTLIER, name="ahead")
EXPECTED = (rules.EXPECTATION, rules.EXPECTED_DEVICE)


@cache
def causes_of(name: str, declared: tuple[str, ...]) -> frozenset[str]:
    """Return the fields, subjects and rules whose findings can explain a finding on the field `name`."""
    comes_with = field.fact.comes_with if (field := fields.lookup(name)) else ()
    by_rules = (rule.name for rule in rules.ALL if fields.matches(name, rule.explains))
    return frozenset(map(field_of, (*declared, *comes_with, *by_rules))) - {name}


def _counted_subject(finding: Finding) -> str | None:
    """Return the subject that the finding's field counts, such as "gpu" for host.gpu_count."""
    field = fields.lookup(finding.field)
    return field.fact.counts if field and not field.subject.keys else None


def fold(findings: Iterable[Finding]) -> list[Finding]:
    by_host = defaultdict(list)
    for finding in findings:
        by_host[finding.host].append(finding)
    for own in by_host.values():
        # An expectation knows how many are missing. The host's past, else its peers, know which.
        missing = [each for each in own if each.rule.name == rules.MISSING_DEVICE.name and each.components]
        places = {each.field: each.components for each in sorted(missing, key=lambda each: each.was)}
        own[:] = [
            replace(each, components=places.get(_counted_subject(each) or each.field, each.components))
            for each in own
        ]
    kept = ([f for f in own if f.rule is not AHEAD and not is_redundant(f, own)] for own in by_host.values())
    return [each for own in kept for each in own]


def is_redundant(finding: Finding, all_of_host: Sequence[Finding]) -> bool:
    return any(
        _outranks(other, finding) or _explains(other, finding)
        for other in all_of_host
        if other is not finding
    )


def _same_device(a: Finding, b: Finding) -> bool:
    return not set(a.components).isdisjoint(b.components)


def _may_be_same_device(a: Finding, b: Finding) -> bool:
    return _same_device(a, b) or not (a.components and b.components)


def is_about_same(a: Finding, b: Finding) -> bool:
    """Whether two findings of one host are about the same value."""
    return (_counted_subject(a) or a.field) == (_counted_subject(b) or b.field) and _may_be_same_device(a, b)


def _outranks(other: Finding, finding: Finding) -> bool:
    """Whether `other` is the better finding about the same value, or says that the same device is dead."""
    if other.rule.fatal and _same_device(other, finding):
        return other.rule.fatal < (finding.rule.fatal or math.inf) and not finding.rule.outlasts_death
    return is_about_same(other, finding) and _priority(other) > _priority(finding)


def _priority(finding: Finding) -> tuple[bool, ...]:
    """Rank findings on one value. Each line decides only if those before it are equal."""
    rule = finding.rule
    return (
        rule.severity is Severity.CRITICAL,
        rule in EXPECTED,
        not rule.finds_differences,
        rule is not AHEAD,
        bool(finding.components),
        finding.peers is not None,
    )


def _explains(other: Finding, finding: Finding) -> bool:
    # A warning never hides what is critical, nor a mere outlier a broken expectation.
    is_lighter = other.rule.severity is Severity.WARNING and finding.rule.severity is Severity.CRITICAL
    if is_lighter or (finding.rule in EXPECTED and other.rule in (rules.OUTLIER, AHEAD)):
        return False
    causes = (
        causes_of(finding.field, finding.causes)
        if finding.rule.finds_differences
        else frozenset(finding.causes)
    )
    reaches = _may_be_same_device(other, finding) or other.field in HOST_WIDE
    return not causes.isdisjoint(as_cause(other, reaches))


def as_cause(finding: Finding, reaches: bool) -> set[str]:
    """Return the names under which a finding can explain others. A dead or missing device is host-wide."""
    names, field = {finding.rule.name}, _counted_subject(finding) or finding.field
    if finding.rule.fatal:
        subject = SUBJECTS_BY_NAME[field.partition(".")[0]]
        names.add(subject.belongs_to or subject.subject)
    return names | {field} if reaches or "." not in field else names


def merge(findings: Iterable[Finding]) -> list[Finding]:
    """Make one finding of those with one origin, then of a host's devices that have the same wrong value."""
    by_origin = defaultdict(list)
    for index, each in enumerate(findings):
        by_origin[each.host, each.origin or index].append(each)
    alike = defaultdict(list)
    for each in map(_of_one_origin, by_origin.values()):
        alike[each.host, each.rule.name, each.field, each.value, each.expected, each.detail].append(each)
    return [replace(same[0], components=_components(same)) for same in alike.values()]


def _of_one_origin(findings: Sequence[Finding]) -> Finding:
    """The finding of the first rule, on the first kind of device, stands for them all."""
    if len(findings) == 1:
        return findings[0]
    subjects = [SUBJECTS.index(fields.find(each.field).subject) for each in findings]
    _, first = min(
        zip(subjects, findings, strict=True), key=lambda pair: (rules.ALL.index(pair[1].rule), pair[0])
    )
    others = dict.fromkeys(each.rule.name for each in findings if each.rule is not first.rule)
    return replace(
        first,
        components=_components(findings),
        detail="; ".join(filter(None, (first.detail, "also " + ", ".join(others) if others else ""))) or None,
        spans_subjects=len(set(subjects)) > 1,
    )


def _components(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(sorted({place for each in findings for place in each.components}))
