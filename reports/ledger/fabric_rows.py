"""Findings about fabrics as a table, and the hosts' findings that they are the cause of."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypeVar

from collector import hostsets
from reports.audit import rules
from reports.audit.findings import Finding
from reports.audit.rules.fabric import SWITCH_MISSING
from reports.ledger.rows import ACKNOWLEDGEMENT_COLUMNS, ListedFinding
from reports.rows import Row, Table

COLUMNS: dict[str, type] = {
    "fabric": str,
    "switch": str,
    "guid": str,
    "rule": str,
    "severity": str,
    "hosts": str,
    "value": str,
    "expected": str,
    "detail": str,
    "advice": str,
    "id": str,
    "opened_at": datetime,
    "cleared_at": datetime,
    "ended_by": str,
}
F = TypeVar("F", bound=Finding)


def table(findings: Sequence[ListedFinding]) -> Table:
    """Return the findings with their hosts as a node set."""
    return Table(list(COLUMNS), [_row(finding, list(COLUMNS)) for finding in findings], COLUMNS)


def documents(findings: Sequence[ListedFinding]) -> list[dict[str, object]]:
    """Return the findings for JSON, where the hosts are a list."""
    listed: list[dict[str, object]] = []
    for finding in findings:
        columns = [*COLUMNS, *ACKNOWLEDGEMENT_COLUMNS] if finding.acknowledgement else list(COLUMNS)
        listed.append({**_row(finding, columns), "hosts": list(finding.affected_hosts)})
    return listed


def _row(finding: ListedFinding, columns: Sequence[str]) -> Row:
    """Return the table row of a finding about a switch or cable, with only these columns."""
    assert finding.place is not None
    row = finding.row()
    row |= {"fabric": finding.place.fabric, "switch": finding.host, "guid": finding.place.guid}
    row["hosts"] = hostsets.fold(finding.affected_hosts) or None
    return {column: row[column] for column in columns}


def without_symptoms(findings: Sequence[F], fabric_findings: Sequence[Finding]) -> list[F]:
    """Return the hosts' findings, without the ports that are down because their switch is missing."""
    gone = {finding.host for finding in fabric_findings if finding.rule is SWITCH_MISSING}
    return [
        finding
        for finding in findings
        if not (finding.switch in gone and finding.rule.name == rules.PORT_DOWN.name)
    ]
