"""Track which findings `inv audit --new` has already reported."""

from collections.abc import Sequence

from collector.probe.wire import canonical, digest
from db.queries import Connection, bookmarks
from reports.audit import Audit
from reports.audit.findings import Finding, Severity


def _keys(finding: Finding) -> set[tuple[str, str]]:
    """Return a key for each device, without what varies while a fault lasts: peers, expected value, count."""
    value = None if finding.rule.severity is Severity.WARNING and finding.was else str(finding.value)
    return {
        (finding.host, digest(canonical([finding.rule.name, finding.field, place, value])))
        for place in finding.components or [""]
    }


def unreported(connection: Connection, audit: Audit, view: Sequence[str]) -> list[Finding]:
    """`view` has the options that choose the findings. Each view remembers its own."""
    reported = bookmarks.reported_findings(connection, ",".join(view))
    return [finding for finding in audit.findings if _keys(finding) - reported]


def mark_reported(connection: Connection, audit: Audit, view: Sequence[str]) -> None:
    """Store the current findings. One that has gone is forgotten, so that it is new if it comes back."""
    keys = {key for finding in audit.findings for key in _keys(finding)}
    bookmarks.replace_findings(connection, ",".join(view), audit.hosts, keys)
