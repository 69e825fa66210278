"""Update the ledger (the history of findings) from an audit. An entry is one finding on one device.

Nothing here is stored.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from db.queries.ledger import Acknowledgement, Ending, Entry, Key, State
from reports.audit import Judgement
from reports.audit.findings import NO_SCHEDULER, Finding
from reports.audit.fleet_state import FleetState
from reports.audit.folding import AHEAD
from reports.ledger import encoding, parts, sorting
from reports.ledger.coverage import Coverage
from reports.ledger.endings import Circumstances, Endings
from reports.ledger.evidence import Evidence
from reports.ledger.sorting import SortedFinding, Standing
from reports.selection import when

ID_LENGTH = 10


@dataclass(frozen=True)
class Ledger:
    """The part of the ledger that is in use."""

    #: By id: the open entries, the entries whose intended state still holds, and any that have just ended.
    entries: dict[str, Entry]
    acknowledgements: list[Acknowledgement]

    def open_entries(self, at: datetime | None = None) -> dict[Key, Entry]:
        """Return the findings that are open now, or had not yet ended at the time `at`.

        If two have the same key (host, rule, field and device), the older one is returned.
        """
        by_key: dict[Key, Entry] = {}
        for entry in sorted(self.entries.values(), key=lambda entry: (entry.opened_at, entry.id)):
            if entry.cleared_at is None or (at and entry.cleared_at > at):
                by_key.setdefault(entry.key, entry)
        return by_key

    def coverage(self, until: datetime | None, now: datetime) -> Coverage:
        intended = [entry for entry in self.entries.values() if entry.ended_by is Ending.INTENDED]
        entries = [*self.open_entries(until).values(), *intended]
        return Coverage(entries, self.acknowledgements, until, now)


def finding_of(entry: Entry) -> Finding:
    """Return an entry's finding as it was last seen."""
    return encoding.read_finding({"host": entry.key.host} | json.loads(entry.details))


def reconcile(
    ledger: Ledger, state: FleetState, judgement: Judgement, after_id: int, changed: Circumstances
) -> Ledger:
    """Return the ledger updated with the result of a new audit.

    New findings are opened. A finding that the audit no longer lists is ended, or is marked as hidden if its
    fault may still be there. `after_id` is the last observation that the ledger already includes. `changed`
    says whether inv's code or the inventory has changed since.
    """
    hosts = {finding.host for finding in judgement.findings if finding.rule is not AHEAD}
    hosts.update(entry.key.host for entry in ledger.entries.values())
    evidence = Evidence(state, hosts, after_id)
    endings = Endings(state, judgement, evidence, changed)

    # This comes first, since the acknowledgement of a repaired fault must not cover the next one.
    ledger = _with_entries(ledger, _ended_by_replacement_or_reboot(ledger, judgement, evidence))
    ledger = _end_outdated_intended_acks(ledger, endings)
    sorted_findings = sorting.sort_out(
        judgement.all_findings, ledger.coverage(None, state.now), state.fleet, state.now
    )
    open_entries = ledger.open_entries()
    seen = _entries_for(sorted_findings, open_entries, evidence)

    unseen = []
    for entry in ledger.entries.values():
        if entry.cleared_at is not None or entry.id in seen:
            continue
        finding = finding_of(entry)
        is_duplicate = open_entries[entry.key] is not entry  # Two hosts' histories were joined.
        ending = Ending.UPKEEP if is_duplicate else endings.of(entry.key, finding)
        if ending is None:
            unseen.append(entry if entry.state is State.WAIVED else entry._replace(state=State.HIDDEN))
        elif ending is Ending.REPAIR:
            unseen.append(_ended(entry, ending, evidence.cleared_at(finding)))
        else:
            unseen.append(_ended(entry, ending, state.newest or state.now))
    return _with_entries(ledger, [*unseen, *seen.values()])


def with_missing_entries(ledger: Ledger, state: FleetState, judgement: Judgement) -> Ledger:
    """Return the ledger with an entry for each finding of this audit that has none.

    An audit of the past, or with other peers, can have findings that the ledger never had.
    """
    coverage = ledger.coverage(state.until, state.now)
    open_entries = ledger.open_entries(state.until)
    sorted_findings = [
        item
        for item in sorting.sort_out(judgement.all_findings, coverage, state.fleet, state.now)
        if not open_entries.keys() >= set(parts.keys_of(item.finding))
    ]
    evidence = Evidence(state, {item.finding.host for item in sorted_findings}, after_id=0)
    return _with_entries(ledger, _entries_for(sorted_findings, open_entries, evidence).values())


def _entries_for(
    sorted_findings: Iterable[SortedFinding], open_entries: dict[Key, Entry], evidence: Evidence
) -> dict[str, Entry]:
    """Return, by id, an up-to-date ledger entry for each device of each of these findings.

    An open entry is updated, and otherwise a new one is made. If the user has marked the state as intended,
    the open entry is ended, and no new one is made.
    """
    entries = {}
    for finding, standing, acknowledgement in sorted_findings:
        for key in parts.keys_of(finding):
            entry, part = open_entries.get(key), parts.narrowed(finding, key)
            if standing is Standing.INTENDED:
                if entry and acknowledgement and acknowledgement.finding_id == entry.id:
                    entries[entry.id] = _ended(entry, Ending.INTENDED, acknowledgement.at)
                elif entry:  # It had become worse than the intended state, and is now back in that state.
                    entries[entry.id] = _ended(entry, Ending.REPAIR, evidence.cleared_at(part))
                continue
            state = State.WAIVED if standing is Standing.WAIVED else State.LISTED
            severity, details = finding.rule.severity.value, _details(part)
            if entry:
                entry = entry._replace(severity=severity, state=state, details=details)
            else:
                opened_at = evidence.opened_at(part)
                entry = Entry(_new_id(key, opened_at), key, severity, state, details, opened_at)
            entries[entry.id] = entry
    return entries


def _ended_by_replacement_or_reboot(ledger: Ledger, judgement: Judgement, evidence: Evidence) -> list[Entry]:
    """Return, marked as repaired, the open findings that seem to go on but are really a new fault.

    That is so if the device has been replaced since the finding opened, or if the error is from a later boot.
    The caller then opens a new entry for the present fault.
    """
    open_entries = ledger.open_entries()
    ended = []
    for finding in judgement.findings:
        for key in parts.keys_of(finding):
            entry = open_entries.pop(key, None)
            if entry is None:
                continue
            part = parts.narrowed(finding, key)
            replaced_at = evidence.replaced_at(part)
            if replaced_at and replaced_at > entry.opened_at:
                ended.append(_ended(entry, Ending.REPAIR, replaced_at))
            elif part.boot_id and finding_of(entry).boot_id not in (None, part.boot_id):
                ended.append(_ended(entry, Ending.REPAIR, evidence.opened_at(part)))
    return ended


def _end_outdated_intended_acks(ledger: Ledger, endings: Endings) -> Ledger:
    """Return the ledger, with each `inv ack --intended` ended if the accepted fault has been repaired.

    For example, a GPU was removed on purpose and has now been put back. If it goes missing again, that is
    reported as a new finding.
    """
    acknowledgements = []
    for acknowledgement in ledger.acknowledgements:
        entry = ledger.entries.get(acknowledgement.finding_id) if acknowledgement.is_intended else None
        is_repaired = entry is not None and endings.of(entry.key, finding_of(entry)) is Ending.REPAIR
        acknowledgements.append(acknowledgement._replace(has_ended=True) if is_repaired else acknowledgement)
    return replace(ledger, acknowledgements=acknowledgements)


def _with_entries(ledger: Ledger, entries: Iterable[Entry]) -> Ledger:
    return replace(ledger, entries=ledger.entries | {entry.id: entry for entry in entries})


def _ended(entry: Entry, ending: Ending, at: datetime) -> Entry:
    return entry._replace(cleared_at=max(at, entry.opened_at), ended_by=ending, awaits_mail=True)


def _details(finding: Finding) -> str:
    """Return a finding as JSON, without the host's present status and scheduler state."""
    lasting = replace(finding, last_known=False, scheduler=NO_SCHEDULER, scheduler_as_of=None)
    document = encoding.of_finding(lasting)
    if not finding.place:
        del document["host"]  # The entry's key has it, and follows a new name.
    return encoding.dumps(document)


def _new_id(key: Sequence[str], opened_at: datetime) -> str:
    """Return the id of a new entry. Any archive gives the same id to the same key and time.

    It begins with a letter, so that no spreadsheet takes it for a number.
    """
    digest = hashlib.sha256(json.dumps([*key, when.iso(opened_at)]).encode()).digest()
    return "f" + base64.b32encode(digest).decode().lower()[: ID_LENGTH - 1]
