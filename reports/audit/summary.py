"""Findings in words, folded across hosts, for the terminal and the page."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from reports import phrases
from reports.audit import rules
from reports.audit.findings import Finding, Rule, Split, Unchecked
from reports.audit.unchecked import NEVER_READ
from reports.selection import when

MAX_SIDES_NAMED = 4


class Line(NamedTuple):
    hosts: list[str]
    field: str
    text: str


def by_rule(findings: Iterable[Finding]) -> dict[Rule, list[Line]]:
    alike: dict[tuple[Rule, str, str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        remarks = finding.detail, "last known" if finding.last_known else None, _scheduled(finding)
        detail = "; ".join(filter(None, remarks))
        alike[finding.rule, finding.field, _values(finding), detail].append(finding)
    lines = defaultdict(list)
    for (rule, field, values, detail), same in alike.items():
        places = [place for finding in same for place in finding.components]
        noun = "device" if field == rules.INCIDENT else phrases.noun(field.partition(".")[0])
        devices = ", ".join(sorted(set(places)))
        if len(set(places)) > phrases.MAX_DEVICES_NAMED and not any(each.spans_subjects for each in same):
            is_missing = rule.name == rules.MISSING_DEVICE.name
            devices = f"{len(places)} missing" if is_missing else phrases.counted(len(places), noun)
        remark = "; ".join(filter(None, (devices, detail)))
        hosts = list(dict.fromkeys(finding.host for finding in same))
        lines[rule].append(Line(hosts, field, values + (f"  ({remark})" if remark else "")))
    return lines


def scheduled(finding: Finding) -> str | None:
    return "takes jobs" if finding.scheduler.takes_jobs else finding.scheduler.state


def _scheduled(finding: Finding) -> str | None:
    """With the date, if the scheduler has not been asked lately."""
    words, as_of = scheduled(finding), finding.scheduler_as_of
    return f"{words} as of {when.local(as_of)[:10]}" if words and as_of else words


def _values(finding: Finding) -> str:
    value, expected = phrases.pair(finding.field, finding.value, finding.expected)
    if isinstance(finding.value, int) and "." not in finding.field:
        value = phrases.counted(finding.value, phrases.noun(finding.field))
    if finding.peers:
        return f"{value}, but {expected} on {finding.agreeing} of {finding.peers} peers"
    if finding.rule.tells_only_value:
        return value
    return f"{value}, {'was' if finding.was else 'not'} {expected}"


def not_checked(gaps: Iterable[Unchecked]) -> list[str]:
    """One line for each reason: "DIMMs: needs root on gpu[001-064]"."""
    hosts = defaultdict(set)
    for gap in (gap for gap in gaps if gap.reason != NEVER_READ):  # Those hosts have a note of their own.
        hosts[gap.reason].add(gap.host)
    return [f"{reason} on {phrases.hosts(names)}" for reason, names in hosts.items()]


def rollout(split: Split) -> str:
    """Describe a split: its values, whose split it is, and who is behind if it is a rollout."""
    sides = split.sides()
    side_texts = [
        f"{phrases.value(split.field, value)} on {phrases.counted(len(hosts), 'host')}"
        for value, hosts in sides[:MAX_SIDES_NAMED]
    ]
    if len(sides) > MAX_SIDES_NAMED:
        side_texts.append(f"and {phrases.counted(len(sides) - MAX_SIDES_NAMED, 'more value')}")
    text = f"{split.field} is split: {', '.join(side_texts)} (peers: {split.peers})"
    if split.start:
        text += f"; a rollout since {split.start}, with {phrases.hosts(split.stragglers)} behind"
    return text
