"""Decide what has become of a finding that the audit no longer lists."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from collector.schema import SUBJECTS_BY_NAME, Record, fields
from collector.sources import track_of
from db.queries.ledger import Ending, Key
from reports.audit import Judgement, folding, rules
from reports.audit.findings import Excuse, FabricPlace, Finding
from reports.audit.fleet_state import FleetState
from reports.audit.host import HostView
from reports.ledger import fabric_endings, parts
from reports.ledger.evidence import Evidence


class Circumstances(NamedTuple):
    """What has changed since the last judgement, besides the hosts."""

    release: bool = False
    #: The inventory was edited, or one of its dates has passed.
    inventory: bool = False


class Endings:
    def __init__(
        self, state: FleetState, judgement: Judgement, evidence: Evidence, changed: Circumstances
    ) -> None:
        """Keep the new audit's result, the new observations, and what else has `changed`."""
        self._state, self._judgement, self._evidence, self._changed = state, judgement, evidence, changed
        self._findings = folding.by_host(judgement.findings)

    def of(self, key: Key, finding: Finding) -> Ending | None:
        """Return why a finding that the audit no longer lists has ended, such as by a repair.

        Return None if it has not ended but is only hidden: another finding explains it, or its value could
        not be read. `finding` is the finding as it was last seen.
        """
        if finding.place:
            return self._of_fabric(key, finding, finding.place)
        if key.host not in self._judgement.hosts:
            return Ending.RETIREMENT if key.host in self._state.retired else Ending.INVENTORY
        host_findings = self._findings.get(key.host, [])
        still_found = [other for other in host_findings if key in parts.keys_of(other)]
        if still_found:
            is_excused = all(other.excuse in (Excuse.ALLOWED, Excuse.PLANNED) for other in still_found)
            return Ending.INVENTORY if is_excused else None
        host = self._state.hosts.get(key.host)
        if host is None or self._is_no_longer_asked(finding):
            return Ending.INVENTORY
        if self._is_unread(finding, host) or _is_explained(finding, host_findings):
            return None
        return Ending.REPAIR if self._is_shown_gone(finding, host) else self._other_ending(finding)

    def _of_fabric(self, key: Key, finding: Finding, place: FabricPlace) -> Ending | None:
        """Return why a finding about a fabric has ended, or None if it is only hidden."""
        if any(key in parts.keys_of(other) for other in self._judgement.fabric):
            return None
        return fabric_endings.of(finding, place, self._state.fabrics)

    def _is_no_longer_asked(self, finding: Finding) -> bool:
        """Return whether a finding rests on a source, such as a BMC, that scans have stopped asking."""
        track = track_of(finding.field.partition(".")[0])
        return track is not None and finding.host not in self._state.track_attempts[track]

    def _is_unread(self, finding: Finding, host: HostView) -> bool:
        """Return whether a finding is gone only because its value was not read, which proves no repair."""
        if finding.rule is rules.ADVISORY and self._judgement.feed_problems:
            return True
        if host.is_last_known and not self._evidence.has_answered(host.name):
            return not self._changed.inventory or finding.rule not in folding.EXPECTED
        field = fields.lookup(finding.field)
        if field is None or field.holder not in host.subjects or finding.value is None:
            return False
        records = _records_of_components(host, field.holder, finding.components)
        return any(
            field.value(host.facts, record) is None or field.cell(record) in host.known.stale
            for record in records
        )

    def _is_shown_gone(self, finding: Finding, host: HostView) -> bool:
        """Return whether a new observation of the host shows that a finding's fault is gone."""
        if not self._evidence.has_answered(host.name):
            return False
        if finding.peers is None and not finding.rule.is_relative:
            return True
        return bool(self._evidence.related_changes(finding)) or _has_other_value(finding, host)

    def _other_ending(self, finding: Finding) -> Ending:
        """Return why a finding has ended, when no observation shows a repair."""
        if self._changed.release:
            return Ending.RELEASE
        if self._changed.inventory and finding.peers is None:
            return Ending.INVENTORY
        if finding.rule is rules.ADVISORY:
            return Ending.FEED
        is_relative = finding.peers is not None or finding.rule.is_relative
        return Ending.PEERS if is_relative or finding.rule is rules.NOT_SEEN else Ending.UPKEEP


def _is_explained(finding: Finding, host_findings: Sequence[Finding]) -> bool:
    """Return whether another finding of the host explains `finding`, or says that its device is missing."""
    reported = [other for other in host_findings if not other.excuse and other.rule is not folding.AHEAD]
    if folding.is_redundant(finding, reported):
        return True
    missing = [other for other in reported if other.rule.name == rules.MISSING_DEVICE.name]
    return any(set(finding.components).intersection(other.components) for other in missing)


def _has_other_value(finding: Finding, host: HostView) -> bool:
    """Return whether the host no longer has the value that a finding is about."""
    field = fields.lookup(finding.field)
    if field is None:
        subject = SUBJECTS_BY_NAME.get(finding.field)
        return subject is not None and subject in host.subjects and len(host.all(subject)) != finding.value
    if field.holder not in host.subjects:
        return False
    records = _records_of_components(host, field.holder, finding.components)
    return all(field.value(host.facts, record) != finding.value for record in records)


def _records_of_components(
    host: HostView, subject: type[Record], components: Collection[str]
) -> list[Record]:
    """Return a host's records of a subject with these components, or all of them if none is given."""
    return [record for record in host.all(subject) if not components or record.ref.component in components]
