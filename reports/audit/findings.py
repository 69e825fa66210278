"""Rules, and what an audit reports."""

import dataclasses
import shlex
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from collector import hostsets
from collector.fabric.layout import Cable
from collector.schema import Scheduler, Value, plain
from reports.audit.faults import Fault
from reports.audit.host import HostView

#: In a rule's advice, these stand for the hosts that have the finding, and for the rule's name.
HOSTS, RULE = "HOSTS", "RULE"
#: The advice that ends a finding about a state that someone wanted.
ACK_INTENDED = f"run `inv ack {HOSTS} --rule {RULE} --intended --reason TEXT`"


class Severity(StrEnum):
    CRITICAL = "critical"  # Jobs fail, or soon will.
    WARNING = "warning"


CRITICAL, WARNING = Severity
NO_SCHEDULER = Scheduler()


class Need(NamedTuple):
    """A field that a rule needs.

    The rule is unchecked on a host where the field is unknown, or is a counter that has reached its maximum.
    """

    field: str
    #: What is not checked without the field, and the cause or the fix: "DIMMs: needs root".
    reason: str
    #: Whether the rule applies to a record, given its host.
    applies: Callable[[Any, HostView], object] = lambda *_: True
    #: The values that stand for "unknown" here.
    lacks: tuple[Value, ...] = (None,)


@dataclass(frozen=True, eq=False)
class Rule:
    """One check of the audit, with its severity, its meaning and its advice."""

    name: str
    severity: Severity
    meaning: str
    advice: str
    #: Judges one host by its own records and its past. The engine compares it with peers and expectations.
    check: Callable[[HostView], Iterable[Fault]] = lambda _: ()
    needs: Sequence[Need] = ()
    #: A host that is worse than its peers in one of these fields or subjects breaks this rule, and not
    #: `outlier`.
    among_peers: Sequence[str] = ()
    #: Globs of the fields whose differences are consequences of its findings.
    explains: Sequence[str] = ()
    #: A field such as host.ports_up. If the inventory expects one exact number and the host has it, the
    #: rule's findings are allowed.
    allowed_by: str | None = None
    #: True if it only finds that a value differs, which any of that field's causes can explain.
    finds_differences: bool = False
    #: True if a finding's value is enough, so that its text leaves out the expected value.
    tells_only_value: bool = False

    #: By attribute, a sentence for a finding whose value would not explain itself. It may use `{value}` and
    #: `{expected}`.
    sentences: Mapping[str, str] = dataclasses.field(default_factory=dict)
    #: Set if a finding means that its device has failed, so that other findings on that device are hidden. Of
    #: several such rules, the one with the lowest number is reported.
    fatal: int | None = None
    #: True if its findings are reported even on a device that has failed.
    report_on_failed_device: bool = False
    #: Distinguishes it from other rules of the same name and severity.
    variant: str = ""
    #: True if it judges a host by other hosts, the inventory or a feed. Its findings can end with no repair.
    is_relative: bool = False
    #: True if someone may want the state that it finds. Errors and incidents are never intended.
    may_be_intended: bool = False

    def advice_for(self, hosts: str) -> str:
        """Return the advice, with the hosts' names in its commands."""
        return self.advice.replace(RULE, self.name).replace(HOSTS, shlex.quote(hosts))


class Excuse(StrEnum):
    """Why something that a rule has found is not reported."""

    #: It is a step of a declared rollout. It explains no other finding.
    PLANNED = "planned"
    #: An expectation allows it. It still hides its consequences, and so does a routine one.
    ALLOWED = "allowed"
    #: It is an outlier only through a routine change.
    ROUTINE = "routine"


class FabricPlace(NamedTuple):
    """Where in a fabric a finding is."""

    fabric: str
    #: The GUID of its switch.
    guid: str
    #: The hosts that it affects.
    hosts: tuple[str, ...]
    #: The cables that are at fault, as they were then.
    cables: tuple[Cable, ...]


@dataclass(frozen=True, kw_only=True)
class Finding(Fault):
    """A fault, together with its host and the rule that found it."""

    #: For a finding that has a `place`, this is the name of its switch.
    host: str
    rule: Rule
    #: Of the `peers` hosts that know this value, `agreeing` have the expected one.
    agreeing: int | None = None
    peers: int | None = None
    #: True if the host has not answered since this was seen.
    last_known: bool = False
    #: True if `components` has devices of other kinds than that of `field`.
    spans_subjects: bool = False
    #: What the scheduler last said of the host. `scheduler_as_of` is set only if that report is more than a
    #: day older than the host's last scan.
    scheduler: Scheduler = NO_SCHEDULER
    scheduler_as_of: datetime | None = None
    excuse: Excuse | None = None
    #: Set if it is about a fabric, and not about a host.
    place: FabricPlace | None = None
    #: For a finding about a host's port, where that is cabled to.
    switch: str | None = None
    switch_port: str | None = None

    @property
    def owner(self) -> str:
        """The name under which the ledger files the finding: the host's name, or else the switch's GUID."""
        return self.place.guid if self.place else self.host

    @property
    def affected_hosts(self) -> tuple[str, ...]:
        return self.place.hosts if self.place else (self.host,)

    @property
    def needs_draining(self) -> bool:
        return self.rule.severity is CRITICAL and bool(self.scheduler.takes_jobs)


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
    #: These are set if the history shows hosts that move to one of the values. `start` is the day of the
    #: first move, and `stragglers` are the hosts that have not moved.
    start: str | None = None
    stragglers: frozenset[str] = frozenset()

    def all_hosts(self) -> set[str]:
        return set[str]().union(*self.hosts.values())

    def sides(self) -> list[tuple[Value, set[str]]]:
        """Return each value with its hosts, the commonest first."""
        return sorted(self.hosts.items(), key=lambda side: (-len(side[1]), str(side[0])))

    def document(self) -> dict[str, object]:
        """Return, for JSON output, this field on which peers disagree, with the hosts of each value."""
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
