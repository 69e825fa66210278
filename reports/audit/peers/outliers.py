"""Find the values, such as a firmware version, in which a host differs from similar hosts (its peers)."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from collector.schema import ABSENT, Device, Entry, Gpu, Kind, Rank, Record, Value, fields
from collector.schema.causes import field_of
from collector.schema.subjects import MOVED
from reports import phrases
from reports.audit import rules
from reports.audit.findings import Finding, Split
from reports.audit.folding import is_redundant
from reports.audit.host import HostView
from reports.audit.host.hardware import BUILD_FIELDS
from reports.audit.host.records import COMPARED
from reports.audit.peers import layouts, polls
from reports.audit.peers.builds import Build
from reports.audit.peers.groups import PeerGroup
from reports.audit.peers.layouts import Position
from reports.audit.peers.polls import Holder, Poll, Spec

#: Given a host, a field and its causes: a key that is equal for hosts whose rollouts leave them comparable.
Cohort = Callable[[HostView, str, tuple[str, ...]], Hashable]
#: The records in one position on all hosts, grouped by the values of their specs.
Pool = dict[tuple[Value, ...], list[Holder]]

DEVICES = {subject.subject: subject for subject in layouts.COMPARED_DEVICES}


class Family(NamedTuple):
    """The records of one subject that differ only in position, such as all GPUs of one model."""

    model: Value
    per_host: int
    #: A port's number, or a name in an open set.
    part: str


class Circle(NamedTuple):
    """The records of a family that should have the same value of one field."""

    #: Software is compared within one release of a distribution, and the rest within one board.
    release: str | None
    board: Hashable
    cohort: Hashable
    #: The hardware that the field follows from.
    hardware: Hashable


class SpecComparison:
    """Compares every spec among the hosts of one group of peers."""

    def __init__(
        self,
        group: PeerGroup,
        builds: Sequence[Build],
        faults: Mapping[str, Sequence[Finding]],
        cohort: Cohort,
    ) -> None:
        """Prepare to compare a group of hosts, by matching each device with its counterparts on the others.

        `builds` has the group's hosts, sorted by their hardware. `faults` has, by host, the findings of the
        rules that look at one host alone; a value that these explain is not compared. `cohort` keeps hosts at
        different stages of a rollout from being compared.
        """
        self._group, self._builds, self._faults, self._cohort = group, builds, faults, cohort
        self._positions = {subject: layouts.positions(group.hosts, subject) for subject in DEVICES.values()}
        self._boards: dict[type[Device], dict[tuple[str, str], Hashable]] = {}

    def results(self) -> Iterator[Finding | Split]:
        """Yield the outliers and the splits of every field in which the peers differ."""
        for subject in COMPARED:
            names = _compared_attributes(subject)
            for family, pools in self._families(subject, names).items():
                for index, name in enumerate(names):
                    if any(_has_several_values(pool, index) for pool in pools.values()):
                        yield from self._compare_field(family, pools, index, name)

    def _families(self, subject: type[Record], names: Sequence[str]) -> dict[Family, dict[Hashable, Pool]]:
        """Group all hosts' records of one kind, such as GPUs, so that like is compared with like.

        A family is, for example, all GPUs of one model, and a rank is a GPU's position in its host. For each
        family and rank, the result has a pool: the records, grouped by their values of the attributes in
        `names`.
        """
        hosts, owner = self._group.hosts, _owner(subject)
        if owner and subject.open_prefix and _is_uniform(hosts, subject):
            return {}
        positions = self._positions[owner] if owner else {}
        # The extra name makes attrgetter return a tuple even for a single spec.
        specs_of = attrgetter(*names, "subject")
        pools: dict[tuple[Position | None, str, str], Pool] = defaultdict(lambda: defaultdict(list))
        for host in hosts:
            for record in host.all(subject):
                _, component, part = record.ref
                position = positions.get((host.name, component))
                pools[position, "" if position else component, part][specs_of(record)].append((host, record))

        families: dict[Family, dict[Hashable, Pool]] = defaultdict(dict)
        for (position, component, part), pool in pools.items():
            if issubclass(subject, Entry):
                _add_hosts_without_entry(pool, hosts)
            model, per_host, rank = position or Position(None, 0, component)
            families[Family(model, per_host, part)][rank] = pool
        return families

    def _compare_field(
        self, family: Family, pools: Mapping[Hashable, Pool], index: int, name: str
    ) -> Iterator[Finding | Split]:
        """Compare one attribute of similar devices across hosts, such as the VBIOS of one GPU model.

        Yield a finding for each outlier, and a split where the hosts are divided too evenly to have outliers.
        `pools` has, for each device position, the records grouped by a tuple of their values. The attribute
        `name` is at `index` in that tuple.
        """
        sample = _sample(next(iter(pools.values())))
        spec = Spec.of(sample, name)
        if spec.fact.kind is not Kind.SPEC:
            return
        circle_of = self._circles(type(sample), spec)
        polls_by_circle: dict[Circle, dict[Hashable, Poll]] = defaultdict(lambda: defaultdict(dict))
        for rank, pool in pools.items():
            for value, (host, record) in self._votes(pool, index, spec):
                poll = polls_by_circle[circle_of(host, record)][rank]
                poll.setdefault(value, []).append((host, record))
        for circle, polls_by_rank in polls_by_circle.items():
            findings, splits = polls.decide(self._group, spec, list(polls_by_rank.values()))
            yield from findings
            peers = self._describe_peers(type(sample), family, circle)
            for sides in splits:
                yield Split(spec.field, sides, peers, spec.causes, key=(family.model, circle))

    def _votes(self, pool: Pool, index: int, spec: Spec) -> Iterator[tuple[Value, Holder]]:
        """Yield (value, (host, record)) for each record that takes part in the vote on a field's usual value.

        `pool` groups the records by a tuple of their values, and the field is at `index` in it. Left out are
        unknown values, values that another finding explains, and the software of hosts that have not been
        read for days.
        """
        is_software = fields.is_software(spec.field)
        value_counts: Counter[Value] = Counter()
        for specs, holders in pool.items():
            value_counts[specs[index]] += len(holders)
        representatives = spec.fact.representatives(value_counts)
        for specs, holders in pool.items():
            if specs[index] is None:
                continue
            for host, record in holders:
                if (is_software and host.silence) or self._is_explained(host, record, spec):
                    continue
                # Count a value as it was before it improved, so that the gain does not make peers look worse.
                value = host.past.before_gains(record, spec.attribute) if spec.fact.better else specs[index]
                yield representatives.get(value, value), (host, record)

    def _is_explained(self, host: HostView, record: Record, spec: Spec) -> bool:
        """Return whether a finding from the host's own checks explains a record's value."""
        if host.name not in self._faults:
            return False
        difference = Finding(**vars(spec.fault(record, None)), host=host.name, rule=rules.OUTLIER)
        return is_redundant(difference, self._faults[host.name])

    def _circles(self, subject: type[Record], spec: Spec) -> Callable[[HostView, Record], Circle]:
        """Return a function that says which records are comparable in one field.

        The function gives a key (a `Circle`), and records with equal keys should have the same value. The key
        has the stage of any rollout. For software it also has the OS release; for other fields, the board and
        the hardware that the field depends on.
        """
        # Moving a card can change a setting, but that does not make the setting depend on the build.
        all_causes = (*spec.causes, *spec.fact.comes_with)
        causes = {field_of(cause) for cause in all_causes if cause not in MOVED}
        is_software = fields.is_software(spec.field)
        boards = {} if is_software else self._boards_of(subject)
        # A port's MTU, for example, is compared only with those of ports in the same state.
        state_attributes = _attributes_among(subject, causes & BUILD_FIELDS)
        traits_of_host = {}
        for build in self._builds:
            hardware = None if is_software else build.key_for(causes)
            for host in build.hosts:
                release = host.system.release() if is_software else None
                traits_of_host[host] = release, self._cohort(host, spec.field, spec.causes), hardware

        def circle_of(host: HostView, record: Record) -> Circle:
            """Return a key that is equal for the records that should have the same value of the field."""
            release, cohort, hardware = traits_of_host[host]
            board = boards.get((host.name, record.ref.component))
            state = [getattr(record, name) for name in state_attributes]
            return Circle(release, board, cohort, (hardware, *state))

        return circle_of

    def _boards_of(self, subject: type[Record]) -> dict[tuple[str, str], Hashable]:
        """Return the board model of each device, by host name and device address.

        The devices are those that the records of `subject` describe: for example, the GPUs for GPU firmware
        records. The result is empty if the values of such records do not depend on the board.
        """
        owner = _owner(subject)
        if owner is None or not subject.varies_by_board:
            return {}
        if owner not in self._boards:
            self._boards[owner] = _boards(self._group.hosts, owner)
        return self._boards[owner]

    def _describe_peers(self, subject: type[Record], family: Family, circle: Circle) -> str:
        """Say which hosts were compared: their model, and any device model or OS release."""
        traits = [self._group.name]
        owner = _owner(subject)
        if owner and owner is not Gpu and family.model:  # The group's name has its GPU already.
            traits.append(f"{phrases.noun(owner.subject)} {family.model}")
        if circle.release:
            traits.append(circle.release)
        return ", ".join(traits)


def _owner(subject: type[Record]) -> type[Device] | None:
    """Return the subject of the device that these records describe, or are a part of."""
    return DEVICES.get(subject.belongs_to or subject.subject)


def _attributes_among(subject: type[Record], field_names: set[str]) -> list[str]:
    """Return the attributes of a subject whose fields are among these."""
    return [name for name in subject.declared() if f"{subject.subject}.{name}" in field_names]


def _compared_attributes(subject: type[Record]) -> list[str]:
    """Return the attributes of one kind of record, such as GPUs, to compare between peers one by one.

    The numbers, models and sizes of parts are left out, since `builds` and `layouts` compare those.
    """
    names = []
    for name, fact in subject.declared().items():
        if fact.kind is not Kind.SPEC or not fact.among_peers or fact.name_for or fact.counts in DEVICES:
            continue
        # A port's link layer is part of its build, but as a setting it is compared across the model too.
        if f"{subject.subject}.{name}" not in BUILD_FIELDS or fact.rank is Rank.SETTING:
            names.append(name)
    return names


def _has_several_values(pool: Pool, index: int) -> bool:
    """Return whether a pool has more than one known value of the spec at `index` in its keys."""
    return len(pool) > 1 and len({specs[index] for specs in pool} - {None}) > 1


def _sample(pool: Pool) -> Record:
    _, record = next(iter(pool.values()))[0]
    return record


def _is_uniform(hosts: Sequence[HostView], subject: type[Record]) -> bool:
    """Return whether the hosts agree on the value of each name in a list such as that of GPU firmware.

    `subject` is a kind of record that has a name and a value. This quick test saves most comparisons.
    """
    *_, name_attribute, value_attribute = subject.stored()
    name_and_value = attrgetter(name_attribute, value_attribute)
    pairs = {name_and_value(record) for host in hosts for record in host.all(subject)}
    return len(pairs) == len(dict(pairs))


def _boards(hosts: Sequence[HostView], subject: type[Device]) -> dict[tuple[str, str], Hashable]:
    """Return the ids of each device's board model, by host name and device address.

    If some ids of a device are unknown, it is given the commonest board that matches its other ids.
    """
    boards = {
        (host.name, device.ref.component): device.board() for host in hosts for device in host.all(subject)
    }
    counts = Counter(boards.values())
    known_boards = [board for board, _ in counts.most_common() if None not in board]
    likeliest = {}
    for board in counts:
        fitting = (candidate for candidate in known_boards if _fits(board, candidate))
        likeliest[board] = next(fitting, board)
    return {place: likeliest[board] for place, board in boards.items()}


def _fits(board: tuple[object, ...], known_board: tuple[object, ...]) -> bool:
    """Return whether a partly unknown board agrees with a fully known one in all that is known."""
    return all(value in (None, known) for value, known in zip(board, known_board, strict=True))


def _add_hosts_without_entry(pool: Pool, hosts: Sequence[HostView]) -> None:
    """Add to `pool`, with the value ABSENT, the hosts that lack an entry such as a kernel parameter.

    `pool` has the hosts that do have the entry, grouped by its value. Hosts whose list of entries was not
    read are not added.
    """
    entry = _sample(pool)
    if entry.quiet or sum(map(len, pool.values())) == len(hosts):
        return
    for host in hosts:
        if entry.ref not in host.facts and entry.is_counted_in(host.facts):
            pool[(ABSENT,)].append((host, entry))
