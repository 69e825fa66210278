"""Compare the number and models of peers' devices, and match each device with its counterparts."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from collector.schema import Device, Ref, Value
from reports.audit import rules
from reports.audit.findings import Fault, Finding, Split
from reports.audit.fleet_state import Member
from reports.audit.folding import AHEAD
from reports.audit.majority import commonest, judge, judge_by_merit
from reports.audit.rules import rule_for

#: The places of a host's devices, in order.
Layout = tuple[str, ...]


def compare(peers: Sequence[Member], subject: type[Device]) -> Iterator[Finding | Split]:
    by_count: dict[int, dict[Member, list[Device]]] = defaultdict(dict)
    votes = defaultdict(set)
    counter = Ref(subject.total_of)
    for member in (
        each for each in peers if getattr(each.facts.get(counter), subject.total, None) is not None
    ):
        by_count[len(member.all(subject))][member] = member.all(subject)
        # What a host has gained blames no other.
        votes[len(member.all(subject)) - member.past.devices_gained(subject)].update(member.names)
    if not by_count:
        return
    majority = judge_by_merit(votes, float)
    of_usual = by_count.get(majority.usual, {}).items()
    layouts = [each for member, devices in of_usual for each in [_places(devices)] * len(member.names)] or [
        ()
    ]
    usual = commonest(layouts)
    is_shared = 2 * layouts.count(usual) > len(layouts)
    for count, hosts in by_count.items():
        if count > majority.usual or (count < majority.usual and majority.odd):
            rule = AHEAD if count > majority.usual else rule_for(subject.subject)
            for member, devices in hosts.items():
                # The device can be named only if peers agree on their addresses, and the host has all others.
                differing = set(usual).symmetric_difference(_places(devices))
                is_sure = is_shared and len(differing) == abs(count - majority.usual)
                fault = Fault(
                    subject.subject, count, majority.usual, tuple(sorted(differing)) if is_sure else ()
                )
                yield from (majority.finding(host, rule, fault) for host in member.names)
    sides: dict[Value, set[str]] = {
        n: {name for member in hosts for name in member.names}
        for n, hosts in by_count.items()
        if n not in majority.odd
    }
    if len(sides) > 1:
        yield Split(subject.subject, sides)
    for hosts in by_count.values():
        yield from _models(subject, hosts)


def _places(devices: Sequence[Device]) -> Layout:
    return tuple(device.ref.component for device in devices if device.is_placed())


def _models(subject: type[Device], devices: dict[Member, list[Device]]) -> Iterator[Finding | Split]:
    """Compare the models of devices, among hosts that have the same number of them."""
    name, hosts = subject.role_field, defaultdict(set)
    for member, own in devices.items():
        models = [getattr(device, name) for device in own]
        if None not in models:
            hosts[tuple(sorted(models))].update(member.names)
    if len(hosts) < 2:
        return
    majority, field = judge(hosts), f"{subject.subject}.{name}"
    for odd in majority.odd:
        gained, lost = Counter(odd) - Counter(majority.usual), Counter(majority.usual) - Counter(odd)
        for member in (member for member in devices if member.name in hosts[odd]):
            named = tuple(each.ref.component for each in devices[member] if getattr(each, name) in gained)
            named = named if len(named) == gained.total() else ()
            fault = Fault(field, ", ".join(gained), ", ".join(lost), named)
            yield from (majority.finding(host, rules.OUTLIER, fault) for host in member.names)
    if majority.split:
        sides: dict[Value, set[str]] = {
            ", ".join(f"{count} x {model}" for model, count in Counter(models).items()): hosts[models]
            for models in majority.split
        }
        yield Split(field, sides)


def _fits(a: Layout, b: Layout) -> bool:
    return set(a) <= set(b) or set(a) >= set(b)


def _usual_layout(layouts: Sequence[Layout]) -> Layout:
    """The one that fits most hosts, which need not be the commonest: each may lack another device."""
    counts = Counter(sorted(layouts))
    candidates = [*(layout for layout, _ in counts.most_common(8)), max(counts, key=len)]
    return max(candidates, key=lambda layout: sum(n for other, n in counts.items() if _fits(other, layout)))


def positions(peers: Sequence[Member], subject: type[Device]) -> dict[tuple[str, str], Hashable]:
    """Map each (host, component) to a key that is equal for corresponding devices on different hosts.

    The key is the model, and the device's rank among the host's devices of that model. If a host lacks
    a device or has an extra one, the ranks are those of the usual addresses.
    """
    layouts: dict[Hashable, dict[str, Layout]] = defaultdict(dict)
    found: dict[tuple[str, str], Hashable] = {}
    lacking = {member.name for member in peers if member.past.lost_devices(subject, member.all(subject))}
    for member in peers:
        for device in member.all(subject):
            model, place = getattr(device, subject.role_field), device.ref.component
            if device.is_placed():
                layouts[model][member.name] = (*layouts[model].get(member.name, ()), place)
            else:
                found[member.name, place] = model
    votes = {member.name: len(member.names) for member in peers}
    for model, hosts in layouts.items():
        usual = _usual_layout([each for host, places in hosts.items() for each in [places] * votes[host]])
        for host, places in hosts.items():
            order = usual if _fits(places, usual) or host in lacking else places
            for place in places:
                found[host, place] = (model, len(order), order.index(place) if place in order else place)
    return found
