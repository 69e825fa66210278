"""Which rules could not be checked on a host, and why."""

from collections.abc import Iterator, Sequence

from collector.schema import fields
from reports.audit import rules
from reports.audit.findings import Finding, Unchecked
from reports.audit.fleet_state import Member

NEVER_READ = "the host: never read"
_NEEDS = [(rule, need, fields.find(need.field)) for rule in rules.ALL for need in rule.needs]


def of_host(member: Member, findings: Sequence[Finding]) -> Iterator[Unchecked]:
    """`findings` are the host's own. Nothing is missed on a device that they say is dead."""
    dead = {place for finding in findings if finding.rule.fatal for place in finding.components}
    for rule, need, (_, subject, fact) in _NEEDS:
        for record in member.all(subject):
            is_unknown = getattr(record, fact.attribute) in (None, fact.ceiling)
            if is_unknown and record.ref.component not in dead and need.applies(record, member):
                yield Unchecked(member.name, rule.name, need.reason)
                break
