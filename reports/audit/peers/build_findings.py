"""Make the findings for hosts whose hardware (their "build") differs from other hosts of their model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from collector.schema import Device, Port, Record
from reports import phrases
from reports.audit import rules
from reports.audit.faults import Fault
from reports.audit.findings import CRITICAL, WARNING, Finding, Rule
from reports.audit.host import HostView
from reports.audit.host.hardware import DIMMS, PORTS, Kind, Part, Relation, compare
from reports.audit.peers import build_verdicts
from reports.audit.peers.build_verdicts import Verdict
from reports.audit.peers.builds import Build
from reports.audit.peers.differences import Difference


def of_builds(builds: Sequence[Build]) -> Iterator[Finding]:
    """Yield findings for the hosts that have fewer, smaller or other parts than hosts of the same model.

    Each of `builds` is a set of hosts with identical hardware. A finding also says how many hosts were
    compared, and how many of them have the expected parts.
    """

    @cache
    def count_hosts_read(build: Build, kind: Kind) -> int:
        return sum(kind.was_read(host) for host in build.hosts)

    @cache
    def count_agreeing(difference: Difference) -> int:
        agreeing = [build for build in builds if _has_what_is_expected(build, difference)]
        return sum(count_hosts_read(build, difference.kind) for build in agreeing)

    @cache
    def count_peers(kind: Kind) -> int:
        return sum(count_hosts_read(build, kind) for build in builds)

    for host, verdicts in build_verdicts.of_builds(builds):
        for verdict in verdicts:
            for difference, rule, fault in _describe(host, verdict):
                agreeing, peers = count_agreeing(difference), count_peers(difference.kind)
                yield Finding(**vars(fault), host=host.name, rule=rule, agreeing=agreeing, peers=peers)


def _has_fewer(difference: Difference) -> bool:
    """Return whether the build has fewer parts of the differing kind than the other build."""
    return len(difference.comparison.only_here) < len(difference.comparison.only_there)


def _has_what_is_expected(build: Build, difference: Difference) -> bool:
    """Return whether the hosts of `build` have the hardware that a finding names as expected.

    If the finding is about missing parts, only the number of parts must match.
    """
    if difference.kind not in build.hardware:
        return False
    parts, expected_parts = build.hardware[difference.kind], difference.other.hardware[difference.kind]
    if _has_fewer(difference):
        return len(parts) == len(expected_parts)
    return compare(parts, expected_parts).relation is Relation.SAME


def _describe(host: HostView, verdict: Verdict) -> Iterator[tuple[Difference, Rule, Fault]]:
    """Yield the faults to report for one hardware difference between a host and its peers.

    A fault names missing devices, ports that are down, or parts of another model, size or speed. Each is
    yielded as (difference, rule, fault).
    """
    difference, is_critical = verdict.difference, verdict.severity is CRITICAL
    if not difference.kind.was_read(host):
        return
    if difference.kind is PORTS or not _has_fewer(difference):
        for fault in _other_parts(host, difference):
            yield difference, rules.OUTLIER, fault
    if difference.kind is PORTS:
        for fault in _ports_down(host, difference):
            yield difference, rules.PORT_DOWN if is_critical else rules.FEWER_PORTS, fault
    elif _has_fewer(difference):
        rule = rules.MISSING_DEVICE if is_critical else rules.FEWER_DEVICES
        fault = _missing_devices(host, difference)
        if difference.kind is DIMMS and not is_critical:
            # If the host itself proves that memory is missing, this warning adds nothing.
            fault = replace(fault, causes=(rules.memory.missing_memory.name,))
        yield difference, rule, fault
    if difference.of_ports:
        # A port may be down as well, on an adapter that the host still has.
        yield from _describe(host, Verdict(WARNING, difference.of_ports))


def _missing_devices(host: HostView, difference: Difference) -> Fault:
    """Return the fault of a host that has fewer devices of one kind, such as GPUs, than its peers.

    The fault gives the addresses of the missing devices only if that is certain: most of the peers use the
    same addresses, and the host has a device at all the others.
    """
    kind = difference.kind
    count, expected_count = len(difference.build.hardware[kind]), len(difference.other.hardware[kind])
    places = {record.ref for record in kind.records(host) if _is_placed(record)}
    example = difference.other.example(kind)
    placed_in_example = {record.ref for record in kind.records(example) if _is_placed(record)}
    usual_places = placed_in_example & difference.other.usual_parts(kind).keys()
    empty_places = usual_places - places
    components: tuple[str, ...] = ()
    if places <= usual_places and len(empty_places) == expected_count - count:
        components = tuple(sorted(ref.component for ref in empty_places))
    return Fault(kind.subject.subject, count, expected_count, components)


def _is_placed(record: Record) -> bool:
    return isinstance(record, Device) and record.is_placed()


def _ports_down(host: HostView, difference: Difference) -> list[Fault]:
    """Return the faults of a host that has fewer network ports up than the hosts it is compared with.

    If it is clear which ports should be up, each gets a fault. Otherwise one fault gives their number.
    """
    comparison = difference.comparison
    count = len(comparison.only_there) - len(comparison.only_here)
    # An adapter that is missing, has no driver, or is lent to a guest shows no ports. Those are not down.
    hidden_ports = len(difference.other.example(PORTS).all(Port)) - len(host.all(Port))
    count -= max(0, hidden_ports)
    if count <= 0:
        return []
    link_layers = {None, *(part.model for part in comparison.only_there)}
    down_ports = [port for port in host.all(Port) if port.state != "up" and port.link_layer in link_layers]
    if len(down_ports) > count:
        usually_up = difference.other.usual_parts(PORTS)
        down_ports = [port for port in down_ports if port.ref in usually_up]
    causes = Port.declared()["state"].follows
    if len(down_ports) == count:
        return [Fault.on(port, "state", "up", causes=causes) for port in down_ports]
    detail = f"{phrases.counted(count, 'more port')} should be up, compared with its peers"
    return [Fault("port.state", "down", "up", detail=detail, causes=causes, unnamed_parts=count)]


def _other_parts(host: HostView, difference: Difference) -> Iterator[Fault]:
    """Yield a fault for each part of a host that differs from its peers' in model, size or speed.

    If it is unclear which of several equal parts are the odd ones, one fault gives their number.
    """
    kind, comparison = difference.kind, difference.comparison
    expected_parts = dict(zip(comparison.only_here, comparison.only_there, strict=False))
    for part, count in Counter(comparison.only_here).items():
        expected = expected_parts.get(part, comparison.only_there[-1])
        trait = _first_differing_trait(kind, part, expected)
        records = [record for record in kind.records(host) if kind.part(record) == part]
        if trait is None or not records:
            continue
        name = kind.attributes[trait]
        causes = records[0].causes(records[0].fact_of(name))
        faults = {
            record.ref: Fault.on(record, name, getattr(expected, trait), causes=causes) for record in records
        }
        usual_parts = difference.other.usual_parts(kind)
        odd_places = list(faults)
        if len(odd_places) > count:
            # The other build has such parts too, so only their places can tell which are the odd ones.
            odd_places = [
                record.ref
                for record in records
                if usual_parts.get(record.ref) != part and (kind is PORTS or _is_placed(record))
            ]
        if len(odd_places) == count:
            yield from (faults[place] for place in odd_places)
        else:
            detail = f"on {count} of the host's {len(records)} such parts"
            yield replace(
                faults[records[0].ref], components=(), aspects=(), detail=detail, unnamed_parts=count
            )


def _first_differing_trait(kind: Kind, part: Part, expected: Part) -> str | None:
    """Return the first of model, size and speed in which two parts are known to differ."""
    for trait in kind.attributes:
        values = getattr(part, trait), getattr(expected, trait)
        if None not in values and values[0] != values[1]:
            return trait
    return None
