"""Describe findings for the terminal and the HTML page, with equal findings of many hosts on one line."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from collector import hostsets
from reports import phrases
from reports.audit import rules
from reports.audit.findings import HOSTS, Finding, Rule, Split, Unchecked
from reports.audit.unchecked import NEVER_READ
from reports.selection import when

MAX_SIDES_NAMED = 4


F = TypeVar("F", bound=Finding)


@dataclass(frozen=True)
class Line(Generic[F]):
    """The findings of one rule that read the same on several hosts."""

    findings: list[F]
    text: str

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(finding.host for finding in self.findings))

    @property
    def field(self) -> str:
        return self.findings[0].field

    @property
    def is_sentence(self) -> bool:
        """Whether the text can be understood without the field's name."""
        return _sentence(self.findings[0]) is not None


def by_rule(
    findings: Iterable[F], remark: Callable[[F], str | None] = lambda _: None
) -> dict[Rule, list[Line[F]]]:
    """Group findings by rule, and fold those that read the same into one line.

    `remark` gives extra words for a finding. Findings share a line only if their remarks are equal.
    """
    alike: dict[tuple[Rule, str, str, str], list[F]] = defaultdict(list)
    for finding in findings:
        last_known = "last known" if finding.last_known else None
        details = _joined(finding.detail, last_known, _scheduled_with_date(finding), remark(finding))
        alike[finding.rule, finding.field, values(finding), details].append(finding)
    lines = defaultdict(list)
    for (rule, _, text, details), same in alike.items():
        remarks = _joined(devices(same), details)
        lines[rule].append(Line(same, f"{text}  ({remarks})" if remarks else text))
    return lines


def advice(rule: Rule, lines: Iterable[Line[F]]) -> str:
    """Return a rule's advice, with the hosts of these lines in its commands if their names are short."""
    nodeset = hostsets.fold({host for line in lines for host in line.hosts})
    return rule.advice_for(nodeset if len(nodeset) <= phrases.MAX_NODESET else HOSTS)


def devices(findings: Sequence[Finding]) -> str:
    """Name the devices of findings of one rule and field if they are few, and else count them."""
    first = findings[0]
    components = [component for finding in findings for component in finding.components]
    if len(set(components)) <= phrases.MAX_DEVICES_NAMED or any(
        finding.spans_subjects for finding in findings
    ):
        return ", ".join(sorted(set(components)))
    if first.rule.name == rules.MISSING_DEVICE.name:
        return f"{len(components)} missing"
    noun = "device" if first.field == rules.INCIDENT else phrases.noun(first.field.partition(".")[0])
    return phrases.counted(len(components), noun)


def _joined(*texts: str | None) -> str:
    return "; ".join(filter(None, texts))


def scheduled(finding: Finding) -> str | None:
    """Say what the scheduler does with a finding's host: "takes jobs", or a state such as "drained"."""
    return "takes jobs" if finding.scheduler.takes_jobs else finding.scheduler.state


def _scheduled_with_date(finding: Finding) -> str | None:
    """Return what `scheduled` says, with a date if the scheduler has not been asked lately."""
    words, as_of = scheduled(finding), finding.scheduler_as_of
    return f"{words} as of {when.local_day(as_of)}" if words and as_of else words


def values(finding: Finding) -> str:
    """Say what a finding's value is, and what it should be."""
    value, expected = phrases.pair(finding.field, finding.value, finding.expected)
    if sentence := _sentence(finding):
        return sentence.format(value=value, expected=expected)
    if isinstance(finding.value, int) and "." not in finding.field:
        value = phrases.counted(finding.value, phrases.noun(finding.field))
    if finding.peers:
        return f"{value}, but {expected} on {finding.agreeing} of {finding.peers} peers"
    if finding.rule.tells_only_value:
        return value
    return f"{value}, {'was' if finding.was else 'expected'} {expected}"


def _sentence(finding: Finding) -> str | None:
    """Return the sentence that a finding's rule has for its field, if it has one."""
    _, _, attribute = finding.field.partition(".")
    return finding.rule.sentences.get(attribute)


def not_checked(unchecked_rules: Iterable[Unchecked]) -> list[str]:
    """Return one line for each reason why rules were not checked: "DIMMs: needs root on gpu[001-064]"."""
    hosts = defaultdict(set)
    for unchecked in unchecked_rules:
        if unchecked.reason != NEVER_READ:  # Hosts that were never read have a note of their own.
            hosts[unchecked.reason].add(unchecked.host)
    return [f"{reason} on {phrases.hosts(names)}" for reason, names in hosts.items()]


def rollout(split: Split) -> str:
    """Describe in one line a field on which similar hosts are divided (a split).

    The line has the values with their numbers of hosts, and what the hosts have in common. If a rollout is
    the cause, it also names the hosts that are behind.
    """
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
