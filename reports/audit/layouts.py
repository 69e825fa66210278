"""Compare the number and models of peers' devices, and match each device with its counterparts."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from collector.schema import Device, Value
from reports.audit import rules
from reports.audit.findings import Finding, Rollout
from reports.audit.fleet_state import Member
from reports.audit.majority import commonest, judge


def compare(peers: Sequence[Member], subject: type[Device]) -> Iterator[Finding | Rollout]:
    by_count: dict[int, dict[str, list[Device]]] = defaultdict(dict)
    for member in peers:
        if getattr(member.host, subject.total) is not None:
            by_count[len(member.all(subject))][member.name] = member.all(subject)
    if not by_count:
        return
    majority = judge({count: set(hosts) for count, hosts in by_count.items()})
    usual = set(commonest([_places(devices) for devices in by_count[majority.usual].values()]))
    for count in majority.odd:
        rule = rules.MISSING_DEVICE if count < majority.usual else rules.OUTLIER
        for host, devices in by_count[count].items():
            # The missing or extra device can be named only if the host's others are at their usual addresses.
            differing = usual.symmetric_difference(_places(devices))
            named = tuple(sorted(differing)) if len(differing) == abs(count - majority.usual) else ()
            yield majority.finding(host, rule, subject.subject, count, majority.usual, named)
    if majority.split:
        yield Rollout(subject.subject, {count: set(by_count[count]) for count in majority.split})
    for hosts in by_count.values():
        yield from _models(subject, hosts)


def _places(devices: Sequence[Device]) -> tuple[str, ...]:
    return tuple(device.ref.component for device in devices if device.is_placed())


def _models(subject: type[Device], devices: dict[str, list[Device]]) -> Iterator[Finding | Rollout]:
    """Compare the models of devices, among hosts that have the same number of them."""
    name, hosts = subject.role_field, defaultdict(set)
    for host, own in devices.items():
        models = [getattr(device, name) for device in own]
        if None not in models:
            hosts[tuple(sorted(models))].add(host)
    if len(hosts) < 2:
        return
    majority, field = judge(hosts), f"{subject.subject}.{name}"
    for odd in majority.odd:
        gained, lost = Counter(odd) - Counter(majority.usual), Counter(majority.usual) - Counter(odd)
        for host in hosts[odd]:
            named = tuple(each.ref.component for each in devices[host] if getattr(each, name) in gained)
            named = named if len(named) == gained.total() else ()
            yield majority.finding(host, rules.OUTLIER, field, ", ".join(gained), ", ".join(lost), named)
    if majority.split:
        sides: dict[Value, set[str]] = {
            ", ".join(f"{count} x {model}" for model, count in Counter(models).items()): hosts[models]
            for models in majority.split
        }
        yield Rollout(field, sides)


def positions(peers: Sequence[Member], subject: type[Device]) -> dict[tuple[str, str], Hashable]:
    """Map each (host, component) to a key that is equal for corresponding devices on different hosts.

    The key is the model, and the device's rank among the host's devices of that model. If a host lacks
    a device or has an extra one, the ranks are those of the usual addresses.
    """
    layouts: dict[Hashable, dict[str, tuple[str, ...]]] = defaultdict(dict)
    found: dict[tuple[str, str], Hashable] = {}
    for member in peers:
        for device in member.all(subject):
            model, place = getattr(device, subject.role_field), device.ref.component
            if device.is_placed():
                layouts[model][member.name] = (*layouts[model].get(member.name, ()), place)
            else:
                found[member.name, place] = model
    for model, hosts in layouts.items():
        count = commonest([len(places) for places in hosts.values()])
        usual = commonest([places for places in hosts.values() if len(places) == count])
        for host, places in hosts.items():
            order = usual if set(places) <= set(usual) or set(places) >= set(usual) else places
            for place in places:
                found[host, place] = (model, len(order), order.index(place) if place in order else place)
    return found
