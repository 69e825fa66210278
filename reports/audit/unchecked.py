"""Which rules could not be checked on a host, and why."""

from collections.abc import Iterator, Mapping, Sequence

from collector import hostsets
from collector.schema import fields
from reports.audit import rules
from reports.audit.findings import Finding, Unchecked
from reports.audit.fleet_state import FleetState, Member

NEVER_READ = "the host: never read"
_NEEDS = [(rule, need, fields.find(need.field)) for rule in rules.ALL for need in rule.needs]


def of_fleet(state: FleetState, hosts: set[str], faults: Mapping[str, Sequence[Finding]]) -> list[Unchecked]:
    gaps = [Unchecked(host, rules.NOT_SEEN.name, NEVER_READ) for host in hosts - state.read_hosts]
    gaps += [
        Unchecked(host, rules.bmc.critical_part.name, f"the BMC: {last.failure}")
        for host, last in state.bmcs.items()
        if last.failure
    ]
    gaps += [gap for member in state.members for gap in _of_host(member, faults.get(member.name, ()))]
    advisories = state.once(rules.advisories.of_fleet)
    gaps += [
        Unchecked(each.host, rules.ADVISORY.name, f"advisories: {each.reason}")
        for each in advisories.uncovered
    ]
    for host in state.known if advisories.feed.problems else ():
        gaps.append(Unchecked(host, rules.ADVISORY.name, "advisories: not all could be read"))
    place = {
        host: index
        for index, host in enumerate(sorted({gap.host for gap in gaps}, key=hostsets.natural_order))
    }
    return sorted(dict.fromkeys(gaps), key=lambda gap: place[gap.host])


def _of_host(member: Member, findings: Sequence[Finding]) -> Iterator[Unchecked]:
    """Nothing is missed on a device that the host's findings say is dead."""
    dead = {place for finding in findings if finding.rule.fatal for place in finding.components}
    for rule, need, (_, subject, fact) in _NEEDS:
        for record in member.all(subject):
            value = getattr(record, fact.attribute)
            is_unknown = value in need.lacks or (value is not None and value == fact.ceiling)
            if is_unknown and record.ref.component not in dead and need.applies(record, member):
                yield Unchecked(member.name, rule.name, need.reason, need.field)
                break
