"""What `inv audit --new` has told already."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select

from collector.probe.wire import canonical, digest
from db.models.observations import TOLD_FINDINGS
from reports.audit import Audit, rules
from reports.audit.findings import Finding


def _keys(finding: Finding) -> set[tuple[str, str]]:
    """One for each device. Not the expected value, the peers or a count: they move while a fault stays."""
    value = None if finding.rule is rules.CORRECTED_ERRORS else str(finding.value)
    return {
        (finding.host, digest(canonical([finding.rule.name, finding.field, place, value])))
        for place in finding.components or [""]
    }


def untold(connection: Connection, audit: Audit, by: Sequence[str]) -> list[Finding]:
    rows = connection.execute(
        select(TOLD_FINDINGS.c.host, TOLD_FINDINGS.c.digest).filter_by(peers=",".join(by))
    )
    told = {(host, key) for host, key in rows}
    return [finding for finding in audit.findings if _keys(finding) - told]


def mark_told(connection: Connection, audit: Audit, by: Sequence[str]) -> None:
    """A finding that has gone is forgotten, so that it is new if it comes back."""
    peers = ",".join(by)
    hosts = audit.hosts.intersection(connection.scalars(select(TOLD_FINDINGS.c.host).filter_by(peers=peers)))
    for host in hosts:
        connection.execute(delete(TOLD_FINDINGS).filter_by(peers=peers, host=host))
    rows = {key for finding in audit.findings for key in _keys(finding)}
    if rows:
        connection.execute(
            insert(TOLD_FINDINGS).values(peers=peers),
            [{"digest": key, "host": host} for host, key in rows],
        )
