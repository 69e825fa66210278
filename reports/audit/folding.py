"""One fault is one finding: leave out consequences, and what two rules both say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from collector.schema import SUBJECTS_BY_NAME, fields
from collector.schema.causes import HOST_WIDE, field_of
from reports.audit import rules
from reports.audit.findings import Finding, Rollout, Severity

COMPARED = (rules.OUTLIER, rules.PORT_DOWN, rules.MISSING_DEVICE)
EXPECTED = (rules.EXPECTATION, rules.EXPECTED_DEVICE)


@cache
def _causes(name: str, declared: tuple[str, ...]) -> frozenset[str]:
    """All the fields, subjects and rules whose findings can explain one about a field."""
    comes_with = field.fact.comes_with if (field := fields.lookup(name)) else ()
    by_rules = (rule.name for rule in rules.ALL if fields.matches(name, rule.explains))
    return frozenset(map(field_of, (*declared, *comes_with, *by_rules))) - {name}


def counted(finding: Finding) -> str | None:
    """The subject that the finding's field counts, if that is a count of the whole host."""
    field = fields.lookup(finding.field)
    return field.fact.counts if field and field.name.startswith("host.") else None


def fold(findings: Iterable[Finding]) -> list[Finding]:
    by_host = defaultdict(list)
    for finding in findings:
        by_host[finding.host].append(finding)
    for own in by_host.values():
        # An expectation knows how many there should be, and the peers know which one is missing.
        places = {each.field: each.components for each in own if each.rule is rules.MISSING_DEVICE}
        own[:] = [replace(each, components=places.get(counted(each) or "", each.components)) for each in own]
    return [each for own in by_host.values() for each in _merge(f for f in own if not _is_redundant(f, own))]


def _is_redundant(finding: Finding, all_of_host: Sequence[Finding]) -> bool:
    return any(
        _outranks(other, finding) or _explains(other, finding)
        for other in all_of_host
        if other is not finding
    )


def _same_device(a: Finding, b: Finding) -> bool:
    return not set(a.components).isdisjoint(b.components)


def _may_be_same_device(a: Finding, b: Finding) -> bool:
    return _same_device(a, b) or not (a.components and b.components)


def _outranks(other: Finding, finding: Finding) -> bool:
    """Whether `other` is the better finding about the same value, or says that the device is dead."""
    if other.rule in rules.FATAL and _same_device(other, finding):
        return _gravity(other) < _gravity(finding)
    is_same = (counted(other) or other.field) == (counted(finding) or finding.field)
    return is_same and _may_be_same_device(other, finding) and _weight(other) > _weight(finding)


def _weight(finding: Finding) -> tuple[bool, bool, bool, bool]:
    """Of two findings on one value, keep the graver, then an expectation, a health rule, one with peers."""
    rule = finding.rule
    return (
        rule.severity is Severity.CRITICAL,
        rule in EXPECTED,
        rule not in COMPARED,
        finding.peers is not None,
    )


def _explains(other: Finding, finding: Finding) -> bool:
    # A mere outlier never hides a broken expectation.
    if finding.rule in EXPECTED and other.rule is rules.OUTLIER:
        return False
    may_follow = finding.rule in (*COMPARED, *EXPECTED, rules.MIXED_FIRMWARE)
    causes = _causes(finding.field, finding.causes) if may_follow else frozenset(finding.causes)
    reaches = _may_be_same_device(other, finding) or other.field in HOST_WIDE
    return not causes.isdisjoint(_as_cause(other, reaches))


def _as_cause(finding: Finding, reaches: bool) -> set[str]:
    """The causes that it stands for. A dead or missing device bears on the whole host."""
    names, field = {finding.rule.name}, counted(finding) or finding.field
    if finding.rule in rules.FATAL:
        subject = SUBJECTS_BY_NAME[field.partition(".")[0]]
        names.add(subject.belongs_to or subject.subject)
    return names | {field} if reaches or "." not in field else names


def _gravity(finding: Finding) -> int:
    return rules.FATAL.index(finding.rule) if finding.rule in rules.FATAL else len(rules.FATAL)


def _merge(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Several devices of a host with the same wrong value are one finding."""
    alike = defaultdict(list)
    for finding in findings:
        alike[finding.rule.name, finding.field, finding.value, finding.expected, finding.detail].append(
            finding
        )
    for same in alike.values():
        yield replace(
            same[0], components=tuple(sorted({place for each in same for place in each.components}))
        )


def fold_rollouts(rollouts: Iterable[Rollout], findings: Iterable[Finding]) -> list[Rollout]:
    """One for each field, over all devices and groups of peers, and none for what only goes with another."""
    hosts_with = defaultdict(set)
    for finding in findings:
        for name in _as_cause(finding, reaches=True):
            hosts_with[name].add(finding.host)
    merged: dict[str, Rollout] = {}
    for rollout in rollouts:
        explained = set[str]().union(
            *(hosts_with[name] for name in (rollout.field, *_causes(rollout.field, rollout.causes)))
        )
        sides = {value: names - explained for value, names in rollout.hosts.items() if names - explained}
        if len(sides) < 2:
            continue
        hosts = merged.setdefault(rollout.field, replace(rollout, hosts={})).hosts
        for value, names in sides.items():
            hosts.setdefault(value, set()).update(names)
    everyone = {field: set[str]().union(*each.hosts.values()) for field, each in merged.items()}
    return [
        rollout
        for field, rollout in sorted(merged.items())
        if not any(everyone[field] <= everyone.get(cause, set()) for cause in _causes(field, rollout.causes))
    ]
