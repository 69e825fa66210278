"""Compare the number and the addresses of devices among similar hosts, and match up their devices."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from collector.schema import DEVICE_SUBJECTS, Device, Ref, Value
from reports.audit import rules
from reports.audit.faults import Fault
from reports.audit.findings import Finding, Split
from reports.audit.folding import AHEAD
from reports.audit.host import HostView
from reports.audit.host.hardware import BUILD_FIELDS
from reports.audit.peers.groups import PeerGroup
from reports.audit.peers.majority import HardwareVote, commonest, judge, judge_by_merit

COMPARED_DEVICES = [subject for subject in DEVICE_SUBJECTS if subject.among_peers]
#: Only this many of the commonest layouts are tried as the usual one.
MAX_CANDIDATES = 8

#: The places of a host's devices, in order.
Layout = tuple[str, ...]
#: By number of devices, the hosts that have that many.
HostsByCount = Mapping[int, Sequence[HostView]]


def compare(group: PeerGroup) -> Iterator[Finding | Split]:
    """Compare the numbers and models of NVSwitches and the like, and the slots that DIMMs are in."""
    for subject in COMPARED_DEVICES:
        hosts_by_count = defaultdict(list)
        for host in group.hosts:
            was_read = getattr(host.facts.get(Ref(subject.total_of)), subject.total, None) is not None
            if was_read:
                hosts_by_count[len(host.all(subject))].append(host)
        if subject.subject not in BUILD_FIELDS and len(hosts_by_count) > 1:
            yield from _compare_counts(group, subject, hosts_by_count)
        if f"{subject.subject}.{subject.role_field}" not in BUILD_FIELDS:
            for hosts in hosts_by_count.values():
                yield from _compare_roles(group, subject, hosts)


def _compare_counts(
    group: PeerGroup, subject: type[Device], hosts_by_count: HostsByCount
) -> Iterator[Finding | Split]:
    """Compare how many devices of one kind, such as NVSwitches, the hosts of a group have.

    Yield a finding for each host with too few or with more than usual. Yield a split (a note that the hosts
    are divided) if the hosts that do not have too few still differ in their numbers.
    """
    votes = defaultdict(set)
    for count, hosts in hosts_by_count.items():
        for host in hosts:
            # Count a host as it was before it gained devices, so that the gain does not make its peers look
            # short.
            votes[count - host.past.devices_gained(subject)].add(host.name)
    vote = HardwareVote(group, votes, lambda hosts: judge_by_merit(hosts, float))
    shared_layouts = {count: _shared_layout(hosts, subject) for count, hosts in hosts_by_count.items()}

    sides: dict[Value, set[str]] = defaultdict(set)
    for count, hosts in hosts_by_count.items():
        for host in hosts:
            majority = vote.majority_for(host) if count < vote.majority.usual else vote.majority
            is_short = count < majority.usual and bool(majority.odd)
            if not is_short:
                sides[count].add(host.name)
            if is_short or count > majority.usual:
                rule = rules.rule_for(subject.subject) if is_short else AHEAD
                fault = _count_fault(host, subject, majority.usual, shared_layouts.get(majority.usual))
                yield majority.finding(host.name, rule, fault)
    if len(sides) > 1:
        yield Split(subject.subject, dict(sides), group.name)


def _count_fault(host: HostView, subject: type[Device], usual_count: int, usual: Layout | None) -> Fault:
    """Return the fault of a host that has more or fewer devices of one kind than its peers.

    `usual` has the device addresses that most peers have, or is None if they do not agree. The fault names
    the missing or extra devices only if those addresses show exactly which they are.
    """
    devices = host.all(subject)
    differing_places = set(usual or ()).symmetric_difference(_places(devices))
    is_certain = usual is not None and len(differing_places) == abs(len(devices) - usual_count)
    components = tuple(sorted(differing_places)) if is_certain else ()
    return Fault(subject.subject, len(devices), usual_count, components)


def _shared_layout(hosts: Sequence[HostView], subject: type[Device]) -> Layout | None:
    """Return the layout that most of these hosts have, if there is one."""
    layouts = [_places(host.all(subject)) for host in hosts]
    usual = commonest(layouts)
    return usual if 2 * layouts.count(usual) > len(layouts) else None


def _places(devices: Sequence[Device]) -> Layout:
    return tuple(device.ref.component for device in devices if device.is_placed())


def _compare_roles(
    group: PeerGroup, subject: type[Device], hosts: Sequence[HostView]
) -> Iterator[Finding | Split]:
    """Compare the models of devices, or the slots of DIMMs, among hosts that have equally many.

    `subject` is the kind of device, and its `role_field` names the attribute to compare. Yield a finding for
    each host in a small minority, and a split if the hosts are divided too evenly for that.
    """
    name = subject.role_field
    field = f"{subject.subject}.{name}"
    roles_of_host = {}
    votes = defaultdict(set)
    for host in hosts:
        roles = [getattr(device, name) for device in host.all(subject)]
        if None not in roles:
            roles_of_host[host] = tuple(sorted(roles))
            votes[roles_of_host[host]].add(host.name)
    if len(votes) < 2:
        return
    vote = HardwareVote(group, votes, judge)
    for host, host_roles in roles_of_host.items():
        if host_roles not in vote.majority.odd:
            continue
        majority = vote.majority_for(host)
        if host_roles in majority.odd:
            yield majority.finding(host.name, rules.OUTLIER, _role_fault(host, subject, majority.usual))
    if vote.majority.split:
        sides: dict[Value, set[str]] = {_tally(roles): names for roles, names in vote.majority.split.items()}
        yield Split(field, sides, group.name)


def _role_fault(host: HostView, subject: type[Device], usual_roles: Sequence[str]) -> Fault:
    """Return the fault of a host whose devices are not of the usual models, or not in the usual slots."""
    name, devices = subject.role_field, host.all(subject)
    roles = Counter(sorted(getattr(device, name) for device in devices))
    extra_roles, missing_roles = roles - Counter(usual_roles), Counter(usual_roles) - roles
    components = tuple(device.ref.component for device in devices if getattr(device, name) in extra_roles)
    if len(components) != extra_roles.total():
        components = ()
    return Fault(f"{subject.subject}.{name}", ", ".join(extra_roles), ", ".join(missing_roles), components)


def _tally(roles: Sequence[str]) -> str:
    """Return text such as "4 x A, 2 x B"."""
    return ", ".join(f"{count} x {role}" for role, count in Counter(roles).items())


class Position(NamedTuple):
    """A device's position in its host. Devices that correspond on different hosts have equal positions."""

    #: The devices' model. It is None for DIMMs, which correspond by their slots alone.
    model: Value
    #: How many devices of that model such a host has.
    per_host: int
    #: The device's rank among those. It is None for one, such as sda, that has no fixed place.
    rank: int | str | None


def positions(hosts: Sequence[HostView], subject: type[Device]) -> dict[tuple[str, str], Position]:
    """Match up the devices of one kind across hosts, so that each is compared with its counterparts.

    Return each device's position, such as "third of eight GPUs of this model", by host name and device
    address. If a host lacks a device or has an extra one, its devices are ranked by the addresses that most
    hosts use.
    """
    by_place: dict[tuple[str, str], Position] = {}
    layouts: dict[Value, dict[HostView, Layout]] = defaultdict(dict)
    for host in hosts:
        for device in host.all(subject):
            role, place = getattr(device, subject.role_field), device.ref.component
            if subject.role_field in subject.keys:
                by_place[host.name, place] = Position(None, 0, place)
            elif device.is_placed():
                layouts[role][host] = (*layouts[role].get(host, ()), place)
            else:
                by_place[host.name, place] = Position(role, 0, None)
    for model, layouts_by_host in layouts.items():
        usual = _usual_layout(list(layouts_by_host.values()))
        for host, layout in layouts_by_host.items():
            follows_usual = _fits(layout, usual) or host.past.lost_devices(subject, host.all(subject))
            order = usual if follows_usual else layout
            for place in layout:
                rank = order.index(place) if place in order else place
                by_place[host.name, place] = Position(model, len(order), rank)
    return by_place


def _fits(a: Layout, b: Layout) -> bool:
    """Return whether one layout has all the places of the other."""
    return a == b or set(a) <= set(b) or set(a) >= set(b)


def _usual_layout(layouts: Sequence[Layout]) -> Layout:
    """Return the list of device addresses (the layout) that a complete host most likely has.

    It is the layout that contains, or is contained in, the layouts of the most hosts. It need not be the
    commonest layout, since each host may lack a different device.
    """
    counts = Counter(sorted(layouts))
    candidates = [layout for layout, _ in counts.most_common(MAX_CANDIDATES)]
    candidates.append(max(counts, key=len))

    def count_fitting(candidate: Layout) -> int:
        return sum(count for layout, count in counts.items() if _fits(layout, candidate))

    return max(candidates, key=count_fitting)
