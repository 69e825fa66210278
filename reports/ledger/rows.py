"""A finding as commands list it: one row for a host's devices that have the same fault, with its lifetime."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from collector import hostsets
from collector.schema import Rank, fields, plain
from db.queries.changes import HostChange
from db.queries.ledger import Acknowledgement, Ending, Entry, Key
from reports.audit import folding, rules
from reports.audit.findings import Finding, Severity
from reports.events import Event
from reports.ledger import lifetimes, parts
from reports.rows import Row, Table

COLUMNS: dict[str, type] = {
    "host": str,
    "component": str,
    "field": str,
    "rule": str,
    "severity": str,
    "value": str,
    "expected": str,
    "components": str,
    "detail": str,
    "agreeing": int,
    "peers": int,
    "advice": str,
    "last_known": bool,
    "takes_jobs": bool,
    "scheduler_state": str,
    "scheduler_node": str,
    "id": str,
    "opened_at": datetime,
    "cleared_at": datetime,
    "ended_by": str,
    "switch": str,
    "switch_port": str,
}
#: An acknowledged finding has these too.
ACKNOWLEDGEMENT_COLUMNS: dict[str, type] = {
    "reason": str,
    "acknowledged_at": datetime,
    "until": datetime,
    "intended": bool,
}
_RULE_ORDER = {rule: number for number, rule in enumerate(rules.ALL)}


class Part(NamedTuple):
    """One of the findings that a row stands for, and its entry in the ledger."""

    finding: Finding
    entry: Entry


@dataclass(frozen=True, kw_only=True)
class ListedFinding(Finding):
    #: The oldest first.
    parts: tuple[Part, ...]
    acknowledgement: Acknowledgement | None = None
    #: The changes and incidents of a mail or status that it covers. See `reports.news.covered`.
    changes: tuple[HostChange, ...] = ()
    incidents: tuple[Event, ...] = ()

    @property
    def entry(self) -> Entry:
        """The entry of its oldest part, which gives the row its id and its dates."""
        return self.parts[0].entry

    def row(self) -> Row:
        """Return the finding as a table row, with the columns of its acknowledgement if it has one."""
        row: Row = {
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
            "advice": self.rule.advice_for(self.host),
            "last_known": self.last_known,
            "takes_jobs": self.scheduler.takes_jobs,
            "scheduler_state": self.scheduler.state,
            "scheduler_node": self.scheduler.node,
            "id": self.entry.id,
            "opened_at": self.entry.opened_at,
            "cleared_at": self.entry.cleared_at,
            "ended_by": self.entry.ended_by and self.entry.ended_by.value,
            "switch": self.switch,
            "switch_port": self.switch_port,
        }
        if acknowledgement := self.acknowledgement:
            row["reason"] = acknowledgement.reason
            row["acknowledged_at"] = acknowledgement.at
            row["until"] = acknowledgement.until
            row["intended"] = acknowledgement.is_intended
        return row


def of_findings(
    findings: Iterable[Finding], entries: Mapping[Key, Entry], acknowledgement: Acknowledgement | None = None
) -> list[ListedFinding]:
    """Turn findings into sorted rows for a report. The same fault on several devices of a host is one row.

    `entries` has the stored history of each finding, by its key. `acknowledgement` is set on every row.
    """
    rows = []
    for representative, members in folding.merge(sorted(findings, key=order)):
        row_parts = [Part(member, entries[key]) for member in members for key in parts.keys_of(member)]
        row_parts.sort(key=lambda part: (part.entry.opened_at, part.entry.key))
        rows.append(
            ListedFinding(**vars(representative), parts=tuple(row_parts), acknowledgement=acknowledgement)
        )
    return sorted(rows, key=order)


def of_entries(
    entries: Iterable[Entry], acknowledgement: Acknowledgement | None = None
) -> list[ListedFinding]:
    """Turn stored findings (ledger entries) into rows for a report, as they were last seen.

    Findings share a row only if they ended at the same time and in the same way, or are all still open.
    """
    by_end: dict[tuple[datetime | None, Ending | None], dict[Key, Entry]] = {}
    for entry in entries:
        by_end.setdefault((entry.cleared_at, entry.ended_by), {}).setdefault(entry.key, entry)
    rows = []
    for by_key in by_end.values():
        rows += of_findings(map(lifetimes.finding_of, by_key.values()), by_key, acknowledgement)
    return sorted(rows, key=lambda row: (order(row), row.entry.opened_at))


def order(finding: Finding) -> tuple[object, ...]:
    """Return the key that sorts findings for a report: by rule, then by field, then by host and device."""
    field = fields.lookup(finding.field)
    rank = field.fact.rank if field else Rank.DEVICE
    rule_number = _RULE_ORDER.get(finding.rule, len(_RULE_ORDER))
    return rule_number, rank, finding.field, hostsets.natural_order(finding.host), finding.components


def table(findings: Sequence[ListedFinding], with_acknowledgements: bool = False) -> Table:
    """Return findings as a table. `with_acknowledgements` adds the columns of their acknowledgements."""
    types = COLUMNS | ACKNOWLEDGEMENT_COLUMNS if with_acknowledgements else COLUMNS
    rows = [finding.row() for finding in findings]
    cells = [{column: row.get(column) for column in types} for row in rows]
    return Table(list(types), cells, types, choices={"severity": tuple(Severity), "ended_by": tuple(Ending)})
