"""Encode the hosts' values for the HTML report, by field. Each distinct value is stored only once."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import TypedDict

from collector.schema import ABSENT, SUBJECTS_BY_NAME, Entry, Kind, Label, Record, Value, fields
from db.changes.history import KnownFacts
from reports import phrases
from reports.audit.fleet_state import FleetState
from reports.audit.host.records import COMPARED, HostRecords
from reports.selection import labels, when

#: For each host in turn, one field's value in each of the host's records.
Values = Sequence[tuple[Value, ...]]


class Column(TypedDict):
    name: str
    help: str
    table: str
    #: True for serials, addresses and other ids. The page does not offer to colour hosts by these.
    identifies: bool
    #: The distinct values that hosts have. Each is one text if all of a host's records agree, a list with a
    #: text for each record if not, and None if the host has no record.
    values: list[str | list[str] | None]
    #: The hosts' values, run-length encoded: an index into `values`, a number of hosts, and so on.
    runs: list[int]


def encode(hosts: Sequence[str], state: FleetState) -> list[Column]:
    """Return a column for each label, for the hosts' status, and for each field that any host has."""
    columns = [_column(name, "inventory", values) for name, values in _inventory(hosts, state)]
    columns += [_column(name, "status", values) for name, values in _status(hosts, state).items()]
    members_by_name = {member.name: member for member in members_read(hosts, state)}
    members = list(map(members_by_name.get, hosts))
    for subject in COMPARED:
        columns += _columns_of_subject(members, subject)
    return columns


def _columns_of_subject(members: Sequence[HostRecords | None], subject: type[Record]) -> Iterator[Column]:
    """Yield a column for each field of one kind of record, such as GPUs, that has a value on any host.

    `members` has each host's records, or None for a host that was never read.
    """
    if subject.open_prefix:
        values_by_field = _open_set(members, subject)
        table = SUBJECTS_BY_NAME[subject.belongs_to].table if subject.belongs_to else subject.table
    else:
        values_by_field = _declared(members, subject)
        table = subject.table
    for name, values in values_by_field:
        if any(value is not None for value in chain.from_iterable(values)):
            is_key = not subject.open_prefix and name.partition(".")[2] in subject.keys
            yield _column(name, table, values, is_key)


def members_read(hosts: Sequence[str], state: FleetState) -> Iterator[HostRecords]:
    """Yield each host's records with all their last known values, even those too old for the audit."""
    for name in hosts:
        if name not in state.known:
            continue
        audited, facts = state.hosts[name], state.known[name].facts
        yield audited if audited.facts is facts else HostRecords(name, KnownFacts(facts))


def _inventory(hosts: Sequence[str], state: FleetState) -> Iterator[tuple[str, Values]]:
    """Yield the name and the hosts' values of each label, and then the hosts' groups."""
    for name in sorted(labels.names(state.fleet.labels)):
        label_values = (state.fleet.labels.get(host, {}).get(name, ABSENT) for host in hosts)
        yield f"{Label.open_prefix}.{name}", [(value,) for value in label_values]
    groups = defaultdict(list)
    for group, members in state.fleet.groups.items():
        for host in members:
            groups[host].append(group)
    if groups:
        yield "groups", [(", ".join(groups[host]) or ABSENT,) for host in hosts]


def _status(hosts: Sequence[str], state: FleetState) -> dict[str, list[tuple[Value, ...]]]:
    """Return the columns that say how each host's last attempt went, and which fields it did not read."""
    status: dict[str, list[tuple[Value, ...]]] = defaultdict(list)
    for host in hosts:
        attempt = state.tried.get(host)
        known = state.known.get(host, KnownFacts())
        stale = {known.facts[ref].field_name(name) for ref, name in known.stale if ref in known.facts}
        status["last try"].append(((attempt.detail or "ok") if attempt else "never tried",))
        status["last seen"].append((when.local(known.seen_at) if known.seen_at else "never",))
        status["fields not read when last seen"].append((" ".join(sorted(stale)),) if stale else ())
    return status


def _declared(members: Sequence[HostRecords | None], subject: type[Record]) -> Iterator[tuple[str, Values]]:
    """Return (field name, values on all hosts) for each field of one kind of record, such as GPUs.

    Fields that are only minor details are left out. `members` has each host's records, or None for a host
    that was never read.
    """
    attributes = [name for name in subject.stored() if not subject.declared()[name].detail]
    read_all = attrgetter(*attributes)
    no_records = [()] * len(attributes)
    values_by_host = []
    for member in members:
        rows = map(read_all, member.all(subject) if member else ())
        values_by_host.append(list(zip(*rows, strict=True)) or no_records)
    values_by_field = zip(*values_by_host, strict=True)
    return zip((f"{subject.subject}.{name}" for name in attributes), values_by_field, strict=False)


def _open_set(members: Sequence[HostRecords | None], subject: type[Record]) -> Iterator[tuple[str, Values]]:
    """Yield (field name, values on all hosts) for fields whose names come from the hosts, such as packages.

    For example, `package.rocm` is yielded if any host has that package. Hosts that are set up alike share
    their records, so only one example of each setup is looked at.
    """
    holder = fields.find(f"{subject.open_prefix}.*").holder
    setups = [member and _setup(member, subject, holder) for member in members]
    examples = dict(zip(setups, members, strict=True))
    number_of_setup = dict(zip(examples, range(len(examples)), strict=True))
    example_numbers = list(map(number_of_setup.__getitem__, setups))

    names = {record.ref.part for member in filter(None, examples.values()) for record in member.all(subject)}
    for name in sorted(names):
        field = fields.find(f"{subject.open_prefix}.{name}")
        values = [_values_on_host(field, member) for member in examples.values()]
        yield field.name, list(map(values.__getitem__, example_numbers))


def _setup(member: HostRecords, subject: type[Record], holder: type[Record]) -> tuple[object, ...]:
    """Return a key that is equal for hosts that share all their records of an open set."""
    totals = [(record.ref, getattr(record, subject.total, None)) for record in member.all(holder)]
    return *map(id, member.all(subject)), *totals


def _values_on_host(field: fields.Field, member: HostRecords | None) -> tuple[Value, ...]:
    if member is None:
        return ()
    return tuple(field.value(member.facts, record) for record in member.all(field.holder))


def _column(name: str, table: str, values: Values, is_key: bool = False) -> Column:
    """Encode one field's values on all hosts, as its distinct values and runs of hosts that share one."""
    field = fields.lookup(name)
    if field and field.fact.tolerance:
        representatives = field.fact.representatives(Counter(chain.from_iterable(values)))
        values = [tuple(map(representatives.get, host_values)) for host_values in values]
    indexes: dict[tuple[Value, ...], int] = {}
    runs = []
    for host_values, run in groupby(values):
        runs.append(indexes.setdefault(host_values, len(indexes)))
        runs.append(len(list(run)))
    absent_text = "not set" if field and issubclass(field.subject, Entry) else "none"
    return Column(
        name=name,
        help=field.fact.help if field and not field.subject.open_prefix else "",
        table=table,
        identifies=bool(field and field.fact.kind is Kind.IDENTITY),
        values=[_as_texts(name, host_values, absent_text, is_key) for host_values in indexes],
        runs=runs,
    )


def _as_texts(name: str, values: tuple[Value, ...], absent_text: str, is_key: bool) -> str | list[str] | None:
    """Return a host's values of a field as `Column.values` has them."""
    texts = [absent_text if value is ABSENT else phrases.value(name, value) for value in values]
    if not texts:
        return None
    return texts if is_key or len(set(texts)) > 1 else texts[0]
