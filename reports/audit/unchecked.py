"""Which rules could not be checked on a host, and why."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from collector import hostsets
from collector.schema import fields
from collector.schema.fields import Field
from reports.audit import lookalikes, rules
from reports.audit.findings import Finding, Need, Unchecked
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
    for same in state.once(lookalikes.of_fleet):
        for rule, need, field in _NEEDS:
            lacking = partial(_lacking, need, field)
            shared = lookalikes.shared(same, lacking)
            gaps += [
                Unchecked(member.name, rule.name, need.reason, need.field)
                for member in (same if shared != [] else ())
                if not _are_dead(shared or lacking(member), faults.get(member.name, ()))
            ]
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


def _lacking(need: Need, field: Field, member: Member) -> Iterator[str]:
    """The places of the records that a rule applies to, and in which it lacks what it needs."""
    for record in member.all(field.subject):
        value = getattr(record, field.fact.attribute)
        is_unknown = value in need.lacks or (value is not None and value == field.fact.ceiling)
        if is_unknown and need.applies(record, member):
            yield record.ref.component


def _are_dead(places: Iterable[str], findings: Sequence[Finding]) -> bool:
    """Nothing is missed on a device that the host's findings say is dead."""
    return all(any(each.rule.fatal and place in each.components for each in findings) for place in places)
