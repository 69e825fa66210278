"""Which findings the acknowledgements cover."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from db.queries.ledger import Acknowledgement, Entry, Key
from reports.audit.findings import Finding
from reports.ledger import encoding, parts
from reports.ledger.parts import Extent


class Scope(NamedTuple):
    """What someone knew when they acknowledged a finding on one part."""

    extent: Extent
    #: The other faults that the host's own checks had found then. The keys have no host.
    other_faults: dict[Key, Extent]

    @classmethod
    def of(cls, finding: Finding, host_findings: Iterable[Finding]) -> "Scope":
        """Record how bad a finding is when it is acknowledged, and the faults on the host's other parts."""
        other_faults: dict[Key, Extent] = {}
        for other in host_findings:
            if _is_proven_elsewhere(other, finding):
                other_faults |= dict.fromkeys(map(_without_host, parts.keys_of(other)), Extent.of(other))
        return cls(Extent.of(finding), other_faults)

    @classmethod
    def from_json(cls, text: str) -> "Scope":
        extent, other_faults = json.loads(text)
        extents = {Key(*key): encoding.read_extent(other) for key, other in other_faults}
        return cls(encoding.read_extent(extent), extents)

    def to_json(self) -> str:
        return encoding.dumps([self.extent, list(self.other_faults.items())])

    def includes(self, fault: Finding) -> bool:
        """Return whether another fault was already known at the acknowledgement, and has not got worse."""
        for key in map(_without_host, parts.keys_of(fault)):
            if key not in self.other_faults or parts.is_worse(fault, self.other_faults[key]):
                return False
        return True


class Coverage:
    """The acknowledgements that hold at one time."""

    def __init__(
        self,
        entries: Iterable[Entry],
        acknowledgements: Iterable[Acknowledgement],
        until: datetime | None,
        now: datetime,
    ) -> None:
        """Index the acknowledgements that are valid at `now` by the finding that each is for.

        `entries` are the findings that are open, or were closed as intended. `until` is set for a report on
        the past.
        """
        keys = {entry.id: entry.key for entry in entries}
        self._by_key: dict[Key, tuple[Acknowledgement, Scope]] = {}
        for acknowledgement in acknowledgements:
            has_begun = until is None or acknowledgement.at <= until
            has_expired = acknowledgement.until is not None and acknowledgement.until < now
            holds = has_begun and not has_expired and not acknowledgement.has_ended
            if holds and acknowledgement.finding_id in keys:
                scope = Scope.from_json(acknowledgement.details)
                self._by_key[keys[acknowledgement.finding_id]] = acknowledgement, scope

    def of(self, finding: Finding, keys: Sequence[Key]) -> Acknowledgement | None:
        """Return a finding's acknowledgement, or None if it is not fully acknowledged or has got worse since.

        `keys` has one key for each device of the finding, and each of them must be acknowledged.
        """
        for key in keys:
            if key not in self._by_key or parts.is_worse(finding, self._by_key[key][1].extent):
                return None
        return self._by_key[keys[0]][0]

    def may_hide(self, cause: Finding, consequence: Finding) -> bool:
        """Return whether a finding may hide one of its consequences.

        An acknowledged finding may not hide a fault on another part that is new, or worse than it was then.
        """
        if not self._by_key or not _is_proven_elsewhere(consequence, cause):
            return True
        keys = parts.keys_of(cause)
        if not self.of(cause, keys):
            return True
        return any(self._by_key[key][1].includes(consequence) for key in keys)


def _is_proven_elsewhere(fault: Finding, finding: Finding) -> bool:
    """Return whether `fault` is a certain fault on another device than the one that `finding` is about.

    It is certain if the host alone shows it, with no comparison to other hosts or the inventory. A fault that
    names no device counts if the host has lost something that it had.
    """
    if fault.peers is not None or fault.rule.is_relative or fault.field == finding.field:
        return False
    if fault.components:
        return bool(finding.components) and set(fault.components).isdisjoint(finding.components)
    return fault.was


def _without_host(key: Key) -> Key:
    return key._replace(host="")
