"""One host or many, each compared with one that is known to be good."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from collector.errors import InputError
from collector.schema import fields
from db.changes.compare import Change
from db.queries.changes import HostChange
from reports import changes
from reports.changes.diff import Diff, diff
from reports.comparison import findings, sides
from reports.comparison.configuration import Configurations
from reports.comparison.findings import OneSided
from reports.comparison.sides import Member, Side
from reports.selection.state import HostState


@dataclass(frozen=True)
class Candidate:
    """The result for one host that was compared with the good one."""

    host: str
    #: `observed_at` and `diff` are None if the host had not been read by the time asked for.
    observed_at: datetime | None = None
    diff: Diff | None = None
    #: Whether any of the host's facts are last known values, and not from its last attempt.
    is_stale: bool = False
    findings: list[OneSided] = field(default_factory=list)

    @property
    def verdict(self) -> Literal["same", "different", "unread"]:
        if self.diff is None:
            return "unread"
        return "different" if self.diff.changes or self.findings else "same"


@dataclass(frozen=True)
class ManyDiffs:
    candidates: list[Candidate]

    @property
    def changes(self) -> list[HostChange]:
        """The differences of all compared hosts from the good one, the most important first."""
        all_changes = (
            item for candidate in self.candidates if candidate.diff for item in candidate.diff.changes
        )
        return changes.choose(all_changes, consequences=True)

    @property
    def findings(self) -> list[OneSided]:
        return [item for candidate in self.candidates for item in candidate.findings]

    @property
    def not_compared(self) -> list[str]:
        return sorted(
            {name for candidate in self.candidates if candidate.diff for name in candidate.diff.not_compared}
        )

    def hosts(self, verdict: str) -> list[str]:
        return [candidate.host for candidate in self.candidates if candidate.verdict == verdict]


def compare(good: Member, others: Side, everything: bool) -> ManyDiffs:
    """Compare each host with the good one. `everything` adds identities, readings and consequences."""
    differ = _Differ(good.state, everything)
    candidates = []
    for name, member in others.items():
        if member is None:
            candidates.append(Candidate(name))
        elif not sides.is_same_observation(good, member):  # The good host may itself be in the group.
            one_sided = findings.one_sided(good.findings, member.findings, name, name == good.state.name)
            host = member.state
            candidates.append(Candidate(name, host.seen.at, differ.of(host), member.is_stale, one_sided))
    if not candidates:
        raise InputError(f"there is no host to compare with {good.state.name}, other than itself")
    return ManyDiffs(candidates)


def compare_one(a: Member, b: Member, everything: bool) -> Candidate:
    """Compare host `b` with host `a`. `everything` adds identities, readings and consequences."""
    name = b.state.name
    one_sided = findings.one_sided(a.findings, b.findings, name, name == a.state.name)
    return Candidate(name, b.state.seen.at, diff(a.state, b.state, everything), b.is_stale, one_sided)


class _Differ:
    """Compares hosts with the good one, once for all hosts of a configuration where that is possible."""

    def __init__(self, good: HostState, everything: bool) -> None:
        self._good, self._everything = good, everything
        self._configurations = Configurations()
        self._by_configuration: dict[Hashable, Diff] = {}

    def of(self, host: HostState) -> Diff:
        """Return how a host differs from the good host. Hosts with equal configurations share one result."""
        if self._everything or host.name == self._good.name:
            return diff(self._good, host, self._everything)
        configuration = self._configurations.of(host.known.facts)
        if shared := self._by_configuration.get(configuration):
            return replace(shared, changes=[replace(item, host=host.name) for item in shared.changes])
        host_diff = diff(self._good, host)
        if not any(_is_host_specific(item.change) for item in host_diff.changes):
            self._by_configuration[configuration] = host_diff
        return host_diff


def _is_host_specific(change: Change) -> bool:
    """Return whether a change names a host's own part, or a size that varies among equal hosts."""
    declared = fields.lookup(change.field)
    return bool(declared.fact.tolerance) if declared else change.kind != "removed"
