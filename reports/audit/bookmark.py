"""What `inv audit --new` has told already."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select

from collector.probe.wire import canonical, digest
from db.models.record import ToldFinding
from reports.audit import Audit
from reports.audit.findings import Finding


def _key(finding: Finding) -> str:
    """Not the expected value or the number of peers, which move while the fault stays."""
    return digest(
        canonical([finding.host, finding.rule.name, finding.field, finding.components, str(finding.value)])
    )


def untold(connection: Connection, audit: Audit, by: Sequence[str]) -> list[Finding]:
    told = set(connection.scalars(select(ToldFinding.digest).filter_by(peers=",".join(by))))
    return [finding for finding in audit.findings if _key(finding) not in told]


def mark_told(connection: Connection, audit: Audit, by: Sequence[str]) -> None:
    """A finding that has gone is forgotten, so that it is new if it comes back."""
    peers = ",".join(by)
    hosts = audit.hosts.intersection(connection.scalars(select(ToldFinding.host).filter_by(peers=peers)))
    for host in hosts:
        connection.execute(delete(ToldFinding).filter_by(peers=peers, host=host))
    rows = {_key(finding): finding.host for finding in audit.findings}
    if rows:
        connection.execute(
            insert(ToldFinding).values(peers=peers),
            [{"digest": key, "host": host} for key, host in rows.items()],
        )
