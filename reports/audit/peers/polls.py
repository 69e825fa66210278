"""Find the outliers in one field. A "poll" groups the matching device of each host by its value."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from collector.schema import ABSENT, Fact, Host, Rank, Record, Value, fields
from reports.audit import rules
from reports.audit.faults import Fault
from reports.audit.findings import Finding
from reports.audit.folding import AHEAD
from reports.audit.host import HostView
from reports.audit.host.past import merit
from reports.audit.peers.groups import PeerGroup
from reports.audit.peers.majority import HardwareVote, Majority, judge, judge_by_merit

Holder = tuple[HostView, Record]
#: The records in one position on all hosts, by their value of one field.
Poll = dict[Value, list[Holder]]
#: The hosts on each side of a split.
Sides = dict[Value, set[str]]


class Spec(NamedTuple):
    """The field that is being compared."""

    attribute: str
    field: str
    fact: Fact
    causes: tuple[str, ...]

    @classmethod
    def of(cls, record: Record, attribute: str) -> "Spec":
        fact = record.fact_of(attribute)
        return cls(attribute, record.field_name(attribute), fact, _causes(record, fact))

    @property
    def is_hardware(self) -> bool:
        """Whether the field describes hardware, or follows from the host's hardware.

        For example, the CPUs of a NUMA node follow from the host's number of CPUs.
        """
        if self.fact.rank <= Rank.HARDWARE or self.fact.better:
            return True
        causes = filter(None, map(fields.lookup, self.causes))
        return any(cause.subject is Host and cause.fact.rank is Rank.HARDWARE for cause in causes)

    def fault(self, record: Record, expected: Value) -> Fault:
        causes = _causes(record, record.fact_of(self.attribute))
        return Fault.on(record, self.attribute, expected, causes=causes)


def _causes(record: Record, fact: Fact) -> tuple[str, ...]:
    """Return all that can explain a difference in a field. For a count, that includes the counted subject."""
    causes = record.causes(fact)
    return (*causes, fact.counts) if fact.counts else causes


def decide(group: PeerGroup, spec: Spec, polls: Sequence[Poll]) -> tuple[list[Finding], list[Sides]]:
    """Find the hosts whose value of one field is an outlier, and the splits, where no value is rare enough.

    There is a poll for each device position, such as each of eight GPUs. A host has no vote in a position
    whose GPU is gone or at fault. It still counts as a peer there.
    """
    contested = [poll for poll in polls if len(poll) > 1]
    if not contested:
        return [], []
    population = _count_hosts(polls)
    votes = [_vote(group, spec, poll, population) for poll in contested]

    # A host that is odd in one position is odd wherever it has the same value against the same usual one.
    odd_hosts: dict[tuple[Value, Value], dict[HostView, Majority[Value]]] = defaultdict(dict)
    for poll, vote in zip(contested, votes, strict=True):
        for host, value, majority in _outliers(spec, poll, vote):
            odd_hosts[value, vote.majority.usual].setdefault(host, majority)

    findings: list[Finding] = []
    for poll, vote in zip(contested, votes, strict=True):
        findings += _findings(spec, poll, vote.majority, odd_hosts)
    return findings, [vote.majority.split for vote in votes if vote.majority.split]


def _count_hosts(polls: Sequence[Poll]) -> int:
    """Return the number of hosts that have a vote in any of the polls."""
    return len({host for poll in polls for holders in poll.values() for host, _ in holders})


def _vote(group: PeerGroup, spec: Spec, poll: Poll, population: int) -> HardwareVote[Value]:
    """Find the usual value and the outliers in one poll. `population` is the number of hosts compared.

    If the field declares which values are better, only worse ones can be outliers.
    """
    names = {value: {host.name for host, _ in holders} for value, holders in poll.items()}
    if spec.fact.better:
        return HardwareVote(group, names, partial(judge_by_merit, merit=partial(merit, spec.fact)))
    return HardwareVote(group, names, partial(judge, population=population))


def _outliers(
    spec: Spec, poll: Poll, vote: HardwareVote[Value]
) -> Iterator[tuple[HostView, Value, Majority[Value]]]:
    """Yield (host, value, result of the vote) for each host whose value is an outlier.

    A hardware value must also be an outlier without the hosts that joined the fleet long after this host.
    """
    for value in vote.majority.odd:
        for host, _ in poll[value]:
            majority = vote.majority_for(host) if spec.is_hardware else vote.majority
            if value in majority.odd:
                yield host, value, majority


def _findings(
    spec: Spec,
    poll: Poll,
    majority: Majority[Value],
    odd_hosts: Mapping[tuple[Value, Value], Mapping[HostView, Majority[Value]]],
) -> Iterator[Finding]:
    """Yield a finding for each device in a poll whose value is an outlier, or is better than usual.

    `odd_hosts` has the outlier hosts, by (their value, the usual value). Findings of the rule AHEAD, for
    better values, are never shown; they only explain other differences.
    """
    rule = rules.rule_for(spec.field)
    for value in majority.better:
        for host, record in poll[value]:
            yield majority.finding(host.name, AHEAD, spec.fault(record, majority.usual))
    for value, holders in poll.items():
        majorities = odd_hosts.get((value, majority.usual))
        if not majorities:
            continue
        for host, record in holders:
            if host not in majorities:
                continue
            fault = spec.fault(record, majorities[host].usual)
            if value is ABSENT:
                fault = replace(fault, value=ABSENT)  # The record is another host's, since this one has none.
            if not _has_caught_up(spec.fact, fault):
                yield majorities[host].finding(host.name, rule, fault)


def _has_caught_up(fact: Fact, fault: Fault) -> bool:
    """Return whether a value that was worse than the peers' has since improved, and is no fault now."""
    if not fact.better:
        return False
    return merit(fact, fault.value) >= merit(fact, fault.expected) or fact.alike(fault.value, fault.expected)
