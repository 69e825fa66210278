"""Compare each spec among peers."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from operator import attrgetter

from collector.schema import Firmware, Gpu, Link, Nic, Port, fields
from collector.schema.declarations import ABSENT, Device, Entry, Kind, Record, Value
from collector.schema.subjects import SOFTWARE
from reports.audit import layouts, rules
from reports.audit.findings import Finding, Rollout
from reports.audit.fleet_state import AUDITED, Member
from reports.audit.majority import Majority, judge
from reports.audit.peers import LEAST_PEERS
from reports.audit.rules.health import has_uniform_firmware

#: Records that are compared with each other, and for each distinct set of specs, who has it.
Pool = dict[tuple[Value, ...], list[tuple[Member, Record]]]

#: These belong to a device, and take their place from it.
OWNERS: dict[type[Record], type[Device]] = {Firmware: Gpu, Port: Nic}


def compare(peers: Sequence[Member], faulty: Container[tuple[str, str, str]]) -> Iterator[Finding | Rollout]:
    """`faulty` has the host, field and component of values that are wrong in any case, and get no vote."""
    if len(peers) < 2:
        return
    devices = [subject for subject in AUDITED if issubclass(subject, Device)]
    positions = {subject: layouts.positions(peers, subject) for subject in devices}
    for device in devices:
        yield from layouts.compare(peers, device)
    for subject in (subject for subject in AUDITED if subject is not Link):
        owner = subject if issubclass(subject, Device) else OWNERS.get(subject)
        names = _specs(subject)
        specs_of = attrgetter(*names, "subject")  # The last makes it a tuple even of one name.
        if subject is Firmware and has_uniform_firmware(peers):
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
                _add_those_without(pool, peers)
            for index, name in enumerate(names):
                if len({specs[index] for specs in pool} - {None}) > 1:
                    boards = boards or (_boards(peers, owner) if owner and subject is not Port else {})
                    yield from _compare_field(pool, index, name, boards, faulty)


def _specs(subject: type[Record]) -> list[str]:
    """Not what the comparison of layouts has covered, nor a mere name."""
    covered = {each.subject for each in AUDITED if issubclass(each, Device)} | {"bank", "cache", "kfd_link"}
    return [
        name
        for name, fact in subject.declared().items()
        if fact.kind is Kind.SPEC and not fact.name_for and fact.counts not in covered
    ]


def _boards(peers: Sequence[Member], subject: type[Device]) -> dict[tuple[str, str], Hashable]:
    """By host and component. A device that does not tell all of its board has the likeliest."""
    told = {
        (member.name, each.ref.component): each.board() for member in peers for each in member.all(subject)
    }
    whole = [board for board, _ in Counter(told.values()).most_common() if None not in board]
    likeliest = {
        board: next(
            (each for each in whole if all(a in (None, b) for a, b in zip(board, each, strict=True))), board
        )
        for board in set(told.values())
    }
    return {place: likeliest[board] for place, board in told.items()}


def _add_those_without(pool: Pool, peers: Sequence[Member]) -> None:
    """That a host lacks a package or a kernel parameter is a value too."""
    _, entry = next(iter(pool.values()))[0]
    if not entry.quiet and sum(map(len, pool.values())) < len(peers):
        lacking = [each for each in peers if entry.ref not in each.facts and entry.is_counted_in(each.facts)]
        pool.update({(ABSENT,): [(member, entry) for member in lacking]} if lacking else {})


def _compare_field(
    pool: Pool,
    index: int,
    name: str,
    boards: dict[tuple[str, str], Hashable],
    faulty: Container[tuple[str, str, str]],
) -> Iterator[Finding | Rollout]:
    _, sample = next(iter(pool.values()))[0]
    fact, field = sample.fact_of(name), sample.field_name(name)
    if fact.kind is not Kind.SPEC:
        return
    is_software = fields.matches(field, SOFTWARE) and "inforom" not in field
    values: Counter[Value] = Counter()
    for specs, holders in pool.items():
        values[specs[index]] += len(holders)
    alike = fact.representatives(values)
    ballots: dict[Hashable, dict[Value, list[tuple[Member, Record]]]] = defaultdict(lambda: defaultdict(list))
    for specs, holders in pool.items():
        for member, record in holders if specs[index] is not None else ():
            if (member.name, field, record.ref.component) in faulty:
                continue
            among = (
                _release(member.host.distro)
                if is_software
                else boards.get((member.name, record.ref.component))
            )
            ballots[among][alike.get(specs[index], specs[index])].append((member, record))

    for ballot in (ballot for ballot in ballots.values() if len(ballot) > 1):
        hosts = {value: {member.name for member, _ in holders} for value, holders in ballot.items()}
        verdict, rule = judge(hosts), rules.OUTLIER
        # A dead leaf switch is no rollout, however many hosts it has.
        if (
            field == "port.state"
            and verdict.peers >= LEAST_PEERS
            and 2 * len(hosts.get("up", ())) >= verdict.peers
        ):
            verdict = Majority(
                "up", len(hosts["up"]), verdict.peers, [value for value in hosts if value != "up"], []
            )
            rule = rules.PORT_DOWN
        for value in verdict.odd:
            for member, record in ballot[value]:
                place = (record.ref.component,) if record.ref.component else ()
                causes = _causes(record, name)
                own = ABSENT if value is ABSENT else getattr(record, name)
                yield Finding(
                    member.name,
                    rule,
                    field,
                    own,
                    verdict.usual,
                    place,
                    _which_port(record),
                    verdict.agreeing,
                    verdict.peers,
                    causes,
                )
        if verdict.split:
            yield Rollout(field, {value: hosts[value] for value in verdict.split}, _causes(sample, name))


def _causes(record: Record, name: str) -> tuple[str, ...]:
    fact = record.fact_of(name)
    return *fact.follows, *record.explained_by(), *filter(None, [fact.counts])


def _release(distro: str | None) -> str | None:
    """Ubuntu 22.04.4 and 22.04.5 are one: any update moves a host from one to the other."""
    return distro and re.sub(r"(\d+\.\d+)\.\d+", r"\1", distro)


def _which_port(record: Record) -> str | None:
    return f"port {record.port}" if isinstance(record, Port) and record.port > 1 else None
