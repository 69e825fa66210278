"""Track which findings `inv audit --new` and `inv scan --quiet` have already reported."""

from collections.abc import Iterable, Sequence
from itertools import product

from collector.probe.wire import canonical, digest
from db.queries import Connection, bookmarks
from db.queries.bookmarks import Told
from reports.audit import Audit, rules
from reports.audit.findings import Finding, Severity


def as_told(findings: Iterable[Finding]) -> set[Told]:
    """One for each device, without what varies while a fault lasts: peers, expected value, count."""
    told = set()
    for each in findings:
        own = None if each.rule.severity is Severity.WARNING and each.was else str(each.value)
        # A warning that later turns critical under the same name must be news again.
        certainty = ["unproven"] if each.rule in rules.UNPROVEN else []
        for place, value in product(each.components or [""], each.aspects or [own]):
            # A sick host that is put back into service is news again. One that is drained is not.
            for more in ([], ["takes jobs"]) if each.needs_draining else ([],):
                key = digest(canonical([each.rule.name, each.field, place, value, *certainty, *more]))
                told.add(Told(each.host, key, each.rule.name, each.field, place or None, value))
    return told


def not_among(findings: Iterable[Finding], told: Iterable[Told]) -> list[Finding]:
    digests = {each[:2] for each in told}
    return [finding for finding in findings if any(each[:2] not in digests for each in as_told([finding]))]


def unreported(connection: Connection, audit: Audit, view: Sequence[str]) -> list[Finding]:
    """`view` has the options that choose the findings. Each view remembers its own."""
    return not_among(audit.findings, bookmarks.reported_findings(connection, ",".join(view)))


def mark_reported(connection: Connection, audit: Audit, view: Sequence[str]) -> None:
    """Store the current findings. One that has gone is forgotten, so that it is new if it comes back."""
    name = ",".join(view)
    others = (each for each in bookmarks.reported_findings(connection, name) if each.host not in audit.hosts)
    bookmarks.replace_findings(connection, name, {*others, *as_told(audit.findings)})
