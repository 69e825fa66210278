"""Rules, and what an audit reports."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from collector import hostsets
from collector.schema import Scheduler, Value, plain
from reports.audit.faults import Fault
from reports.audit.host import HostView
from reports.rows import Row, Table

COLUMNS = [
    *("host", "component", "field", "rule", "severity", "value", "expected"),
    *("components", "detail", "agreeing", "peers", "advice", "last_known"),
    *("takes_jobs", "scheduler_state", "scheduler_node"),
]


class Severity(StrEnum):
    CRITICAL = "critical"  # Jobs fail, or soon will.
    WARNING = "warning"


CRITICAL, WARNING = Severity
NO_SCHEDULER = Scheduler()


class Need(NamedTuple):
    """A field that a rule needs. Where it is unknown, or a counter that is full, the rule is unchecked."""

    field: str
    #: What is then not checked, and why or how to cure that: "DIMMs: needs root".
    reason: str
    #: Whether the rule applies to a record, given its host.
    applies: Callable[[Any, HostView], object] = lambda *_: True
    #: The values that stand for "unknown" here.
    lacks: tuple[Value, ...] = (None,)


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    severity: Severity
    meaning: str
    advice: str
    #: Judges one host by its parts, by itself and by its past. Peers and expectations are the engine's job.
    check: Callable[[HostView], Iterable[Fault]] = lambda _: ()
    needs: Sequence[Need] = ()
    #: The fields or subjects in which to be worse than one's peers breaks this rule, and not `outlier`.
    among_peers: Sequence[str] = ()
    #: Globs of the fields whose differences are consequences of its findings.
    explains: Sequence[str] = ()
    #: A count of the host's. Where one exact number is expected of it, that decides whether findings stand.
    allowed_by: str | None = None
    #: True if it only finds that a value differs, which any of that field's causes can explain.
    finds_differences: bool = False
    #: True if a finding's value says it all, so that text leaves out what was expected.
    tells_only_value: bool = False
    #: Set if its device is dead, so that nothing else about that is worth saying. The lowest is reported.
    fatal: int | None = None
    #: True if its findings are worth saying even of a dead device.
    outlasts_death: bool = False


@dataclass(frozen=True, kw_only=True)
class Finding(Fault):
    host: str
    rule: Rule
    #: Of the `peers` hosts that know this value, `agreeing` have the expected one.
    agreeing: int | None = None
    peers: int | None = None
    #: True if the host has not answered since this was seen.
    last_known: bool = False
    #: True if `components` has devices of other kinds than that of `field`.
    spans_subjects: bool = False
    #: What the host's scheduler last said of it, and when, if that is a day older than the host's own word.
    scheduler: Scheduler = NO_SCHEDULER
    scheduler_as_of: datetime | None = None

    @property
    def needs_draining(self) -> bool:
        return self.rule.severity is CRITICAL and bool(self.scheduler.takes_jobs)

    def row(self) -> Row:
        return {
            "host": self.host,
            "component": self.components[0] if len(self.components) == 1 else None,
            "field": self.field,
            "rule": self.rule.name,
            "severity": self.rule.severity.value,
            "value": plain(self.value),
            "expected": plain(self.expected),
            "components": ", ".join(self.components) or None,
            "detail": self.detail,
            "agreeing": self.agreeing,
            "peers": self.peers,
            "advice": self.rule.advice,
            "last_known": self.last_known,
            "takes_jobs": self.scheduler.takes_jobs,
            "scheduler_state": self.scheduler.state,
            "scheduler_node": self.scheduler.node,
        }


class Unchecked(NamedTuple):
    """A rule that applies to a host, and could not be checked there."""

    host: str
    rule: str
    reason: str
    #: The field that the rule needs, or None if the whole host is unknown.
    field: str | None = None


@dataclass(frozen=True)
class Split:
    """A field on which peers are too evenly split for any of them to be an outlier."""

    field: str
    hosts: dict[Value, set[str]]
    #: What these peers have in common: their model, and perhaps a label, a kind of device or a release.
    peers: str
    causes: tuple[str, ...] = ()
    #: Equal for the splits of one field and group that differ only in the position of a device.
    key: Hashable = dataclasses.field(default=None, compare=False)
    #: Set if the history shows hosts going over to one of the values: the first day, and those that have not.
    start: str | None = None
    stragglers: frozenset[str] = frozenset()

    def all_hosts(self) -> set[str]:
        return set[str]().union(*self.hosts.values())

    def sides(self) -> list[tuple[Value, set[str]]]:
        return sorted(self.hosts.items(), key=lambda side: (-len(side[1]), str(side[0])))

    def document(self) -> dict[str, object]:
        values = [
            {"value": plain(value), "host_count": len(hosts), "hosts": hostsets.fold(hosts)}
            for value, hosts in self.sides()
        ]
        return {
            "field": self.field,
            "peers": self.peers,
            "values": values,
            "start": self.start,
            "stragglers": hostsets.fold(self.stragglers) or None,
        }


def table(findings: Iterable[Finding]) -> Table:
    types: dict[str, type] = dict.fromkeys(COLUMNS, str) | {"agreeing": int, "peers": int}
    types |= dict.fromkeys(["last_known", "takes_jobs"], bool)
    return Table(
        COLUMNS, [finding.row() for finding in findings], types, choices={"severity": tuple(Severity)}
    )
