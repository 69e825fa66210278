"""Compare each spec among peers."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from operator import attrgetter

from collector.schema import ABSENT, DEVICE_SUBJECTS, Device, Entry, Kind, Record, Value, fields
from reports.audit import layouts, lookalikes, plans, rules
from reports.audit.findings import Fault, Finding, Split
from reports.audit.fleet_state import COMPARED, FleetState, Member, is_uniform
from reports.audit.folding import AHEAD, is_redundant
from reports.audit.majority import judge, judge_by_merit
from reports.audit.past import merit

#: Records that are compared with each other, and their hosts, grouped by the values of their specs.
Pool = dict[tuple[Value, ...], list[tuple[Member, Record]]]


def compare(peers: Sequence[Member], faults: Mapping[str, Sequence[Finding]]) -> Iterator[Finding | Split]:
    """`faults` has what each host's own checks found. A value that those explain is not counted."""
    return _compare(_leaders(peers, faults), faults) if peers[1:] else iter(())


def _leaders(peers: Sequence[Member], faults: Container[str]) -> list[Member]:
    """One of each group of lookalikes, which has a vote for each."""
    state, leaders = peers[0].state, dict[object, Member]()
    first = state.once(_first_lookalike)
    for member in peers:
        key = (
            member.name if member.name in faults else (first[member.name], plans.cohort_in_all_fields(member))
        )
        if key not in leaders:
            leaders[key] = copy(member)
            leaders[key].stands_for = []
        leaders[key].stands_for.append(member)
    return list(leaders.values())


def _first_lookalike(state: FleetState) -> dict[str, str]:
    return {member.name: same[0].name for same in state.once(lookalikes.of_fleet) for member in same}


def _compare(peers: Sequence[Member], faults: Mapping[str, Sequence[Finding]]) -> Iterator[Finding | Split]:
    devices = {subject.subject: subject for subject in DEVICE_SUBJECTS if subject.among_peers}
    positions = {subject: layouts.positions(peers, subject) for subject in devices.values()}
    for device in devices.values():
        yield from layouts.compare(peers, device)
    for subject in COMPARED:
        owner = devices.get(subject.belongs_to or subject.subject)
        names = _specs(subject, devices)
        # The extra name makes attrgetter return a tuple even for a single spec.
        specs_of = attrgetter(*names, "subject")
        if owner and subject.open_prefix and is_uniform(peers, subject):
            continue
        boards: dict[tuple[str, str], Hashable] = {}
        pools: dict[Hashable, Pool] = defaultdict(lambda: defaultdict(list))
        for member in peers:
            for record in member.all(subject):
                _, component, part = record.ref
                place = positions[owner].get((member.name, component)) if owner else component
                pools[place, part][specs_of(record)].append((member, record))
        for pool in pools.values():
            if issubclass(subject, Entry):
                _add_hosts_without_entry(pool, peers)
            for index, name in enumerate(names):
                if len({specs[index] for specs in pool} - {None}) > 1:
                    boards = boards or (_boards(peers, owner) if owner and subject.varies_by_board else {})
                    yield from _compare_field(pool, index, name, boards, faults)


def _specs(subject: type[Record], devices: Container[object]) -> list[str]:
    """Return the attributes to compare. `layouts` has already compared the counts of `devices`."""
    return [
        name
        for name, fact in subject.declared().items()
        if fact.kind is Kind.SPEC and fact.among_peers and not fact.name_for and fact.counts not in devices
    ]


def _boards(peers: Sequence[Member], subject: type[Device]) -> dict[tuple[str, str], Hashable]:
    """Map each (host, component) to its board. A partly unknown board counts as the commonest that fits."""
    boards = {
        (member.name, each.ref.component): each.board() for member in peers for each in member.all(subject)
    }
    votes, counts = {member.name: len(member.stands_for) for member in peers}, Counter[tuple[object, ...]]()
    for (host, _), board in boards.items():
        counts[board] += votes[host]
    whole = [board for board, _ in counts.most_common() if None not in board]
    likeliest = {
        board: next(
            (each for each in whole if all(a in (None, b) for a, b in zip(board, each, strict=True))), board
        )
        for board in set(boards.values())
    }
    return {place: likeliest[board] for place, board in boards.items()}


def _add_hosts_without_entry(pool: Pool, peers: Sequence[Member]) -> None:
    """Add the hosts that lack this entry of an open set, with ABSENT as their value."""
    _, entry = next(iter(pool.values()))[0]
    if not entry.quiet and sum(map(len, pool.values())) < len(peers):
        lacking = [each for each in peers if entry.ref not in each.facts and entry.is_counted_in(each.facts)]
        pool.update({(ABSENT,): [(member, entry) for member in lacking]} if lacking else {})


def _compare_field(
    pool: Pool,
    index: int,
    name: str,
    boards: dict[tuple[str, str], Hashable],
    faults: Mapping[str, Sequence[Finding]],
) -> Iterator[Finding | Split]:
    _, sample = next(iter(pool.values()))[0]
    fact, field = sample.fact_of(name), sample.field_name(name)
    if fact.kind is not Kind.SPEC:
        return
    is_software, causes = fields.is_software(field), _causes(sample, name)
    # Lookalikes may differ within a tolerance.
    everyone = (_represented(own) for own in pool.values() if fact.tolerance)
    alike = fact.representatives(Counter(getattr(record, name) for own in everyone for _, record in own))
    groups: dict[Hashable, dict[Value, list[tuple[Member, Record]]]] = defaultdict(lambda: defaultdict(list))
    for specs, holders in pool.items():
        for member, record in holders if specs[index] is not None else ():
            if is_software and member.name in member.state.silent:
                continue
            if member.name in faults:
                difference = Finding(**vars(_fault(record, name, None)), host=member.name, rule=rules.OUTLIER)
                if is_redundant(difference, faults[member.name]):
                    continue
            # What a host has gained blames no other.
            value = member.past.before_gains(record, name) if fact.better else specs[index]
            among = member.host.release() if is_software else boards.get((member.name, record.ref.component))
            groups[among, plans.cohort(member, field, causes)][alike.get(value, value)].append(
                (member, record)
            )
    for group in (group for group in groups.values() if len(group) > 1):
        hosts = {
            value: {name for member, _ in holders for name in member.names}
            for value, holders in group.items()
        }
        majority = judge_by_merit(hosts, partial(merit, fact)) if fact.better else judge(hosts)
        for value in (*majority.odd, *majority.better):
            rule = rules.rule_for(field) if value in majority.odd else AHEAD
            for member, record in _represented(group[value]):
                fault = _fault(record, name, majority.usual)
                fault = replace(fault, value=ABSENT) if value is ABSENT else fault
                has_caught_up = fact.better and (
                    merit(fact, fault.value) >= merit(fact, majority.usual)
                    or fact.alike(fault.value, majority.usual)
                )
                if rule is AHEAD or not has_caught_up:
                    yield majority.finding(member.name, rule, fault)
        if majority.split:
            yield Split(field, {value: hosts[value] for value in majority.split}, causes)


def _represented(holders: Iterable[tuple[Member, Record]]) -> Iterator[tuple[Member, Record]]:
    """Each host that these leaders stand for, with its own record in that place."""
    for leader, record in holders:
        yield from ((member, member.facts.get(record.ref, record)) for member in leader.stands_for)


def _fault(record: Record, name: str, expected: Value) -> Fault:
    return Fault.on(record, name, expected, causes=_causes(record, name))


def _causes(record: Record, name: str) -> tuple[str, ...]:
    fact = record.fact_of(name)
    return *record.causes(fact), *filter(None, [fact.counts])
