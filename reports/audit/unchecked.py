"""Which rules could not be checked on a host, and why."""

from collections.abc import Iterator, Mapping, Sequence

from collector import hostsets
from collector.schema import fields
from collector.schema.fields import Field
from reports.audit import rules
from reports.audit.findings import Finding, Need, Unchecked
from reports.audit.fleet_state import FleetState
from reports.audit.host import HostView
from reports.selection.source_status import SourceStatus

NEVER_READ = "the host: never read"
_NEEDS = [(rule, need, fields.find(need.field)) for rule in rules.ALL for need in rule.needs]


def of_fleet(
    state: FleetState,
    hosts: set[str],
    faults: Mapping[str, Sequence[Finding]],
    failures: Sequence[SourceStatus],
) -> list[Unchecked]:
    """Return the rules that could not be checked on each host, with the reasons, in order of host.

    `faults` has each host's findings, which show its dead devices. `failures` has the hosts and BMCs that did
    not answer.
    """
    unchecked_rules = [Unchecked(name, rules.NOT_SEEN.name, NEVER_READ) for name in hosts - state.read_hosts]
    for failure in failures:
        if rule := failure.channel.unchecked_rule:
            unchecked_rules.append(
                Unchecked(failure.host, rule, f"the {failure.channel.noun}: {failure.reason}")
            )
    for name, host in state.hosts.items():
        unchecked_rules += of_host(host, faults.get(name, ()))
    for uncovered in state.advisories.uncovered:
        unchecked_rules.append(
            Unchecked(uncovered.host, rules.ADVISORY.name, f"advisories: {uncovered.reason}")
        )
    if state.advisories.feed.problems:
        for name in state.known:
            unchecked_rules.append(
                Unchecked(name, rules.ADVISORY.name, "advisories: some of their files could not be read")
            )
    return sorted(
        dict.fromkeys(unchecked_rules), key=lambda unchecked: hostsets.natural_order(unchecked.host)
    )


def of_host(host: HostView, faults: Sequence[Finding]) -> Iterator[Unchecked]:
    """Yield an `Unchecked` for each field that a rule needs and the host lacks. Dead devices are ignored."""
    dead_devices = {component for fault in faults if fault.rule.fatal for component in fault.components}
    for rule, need, field in _NEEDS:
        if any(component not in dead_devices for component in _components_lacking(need, field, host)):
            yield Unchecked(host.name, rule.name, need.reason, need.field)


def _components_lacking(need: Need, field: Field, host: HostView) -> Iterator[str]:
    """Yield the address of each device of a host on which a rule cannot read a field that it needs.

    An error counter that is stuck at its maximum counts as unreadable.
    """
    for record in host.all(field.subject):
        value = getattr(record, field.fact.attribute)
        is_unknown = value in need.lacks or (value is not None and value == field.fact.ceiling)
        if is_unknown and need.applies(record, host):
            yield record.ref.component
