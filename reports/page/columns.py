"""Every host's facts, encoded by field. Each distinct value is stored once, which keeps the page small."""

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
    #: True for serials, addresses and the like, by which it is no use to colour the hosts.
    identifies: bool
    #: The distinct values. Each is one text for all of a host's records, a text for each, or None if none.
    values: list[str | list[str] | None]
    #: The hosts' values, run-length encoded: an index into `values`, a number of hosts, and so on.
    runs: list[int]


def encode(hosts: Sequence[str], state: FleetState) -> list[Column]:
    read = {member.name: member for member in members_read(hosts, state)}
    columns = [_column(name, "inventory", values) for name, values in _inventory(hosts, state)]
    columns += (_column(name, "status", values) for name, values in _status(hosts, state).items())
    for subject in COMPARED:
        by_field = _open_set if subject.open_prefix else _declared
        owner = subject.open_prefix and subject.belongs_to
        table = SUBJECTS_BY_NAME[owner].table if owner else subject.table
        for name, values in by_field([read.get(host) for host in hosts], subject):
            if any(value is not None for value in chain.from_iterable(values)):
                is_key = not subject.open_prefix and name.partition(".")[2] in subject.keys
                columns.append(_column(name, table, values, is_key))
    return columns


def members_read(hosts: Sequence[str], state: FleetState) -> Iterator[HostRecords]:
    """Yield each host's records with all their last known values, even those too old for the audit."""
    for name in hosts:
        if name not in state.known:
            continue
        audited, facts = state.hosts[name], state.known[name].facts
        yield audited if audited.facts is facts else HostRecords(name, KnownFacts(facts))


def _inventory(hosts: Sequence[str], state: FleetState) -> Iterator[tuple[str, Values]]:
    for name in sorted(labels.names(state.fleet.labels)):
        own = (state.fleet.labels.get(host, {}).get(name, ABSENT) for host in hosts)
        yield f"{Label.open_prefix}.{name}", [(value,) for value in own]
    groups = defaultdict(list)
    for group, members in state.fleet.groups.items():
        for host in members:
            groups[host].append(group)
    if groups:
        yield "groups", [(", ".join(groups[host]) or ABSENT,) for host in hosts]


def _status(hosts: Sequence[str], state: FleetState) -> dict[str, list[tuple[Value, ...]]]:
    status: dict[str, list[tuple[Value, ...]]] = defaultdict(list)
    for host in hosts:
        last, each = state.tried.get(host), state.known.get(host)
        status["last try"].append(((last.detail or "ok") if last else "never tried",))
        status["last seen"].append((when.local(each.seen_at) if each and each.seen_at else "never",))
        facts, not_read = (each.facts, each.stale) if each else ({}, {})
        stale = {facts[ref].field_name(name) for ref, name in not_read if ref in facts}
        status["not read that time"].append((" ".join(sorted(stale)),) if stale else ())
    return status


def _declared(members: Sequence[HostRecords | None], subject: type[Record]) -> Iterator[tuple[str, Values]]:
    names = [name for name in subject.stored() if not subject.declared()[name].detail]
    read, nothing = attrgetter(*names), [()] * len(names)
    by_host = (
        list(zip(*map(read, member.all(subject) if member else ()), strict=True)) or nothing
        for member in members
    )
    return zip((f"{subject.subject}.{name}" for name in names), zip(*by_host, strict=True), strict=False)


def _open_set(members: Sequence[HostRecords | None], subject: type[Record]) -> Iterator[tuple[str, Values]]:
    """Hosts that are set up alike share their records, so each such set is looked at once."""
    holder = fields.find(f"{subject.open_prefix}.*").holder

    def setup(member: HostRecords) -> tuple[object, ...]:
        holders = ((each.ref, getattr(each, subject.total, None)) for each in member.all(holder))
        return *map(id, member.all(subject)), *holders

    numbers: dict[object, int] = {}
    order = [numbers.setdefault(member and setup(member), len(numbers)) for member in members]
    examples = list(dict(zip(order, members, strict=True)).values())
    parts = {record.ref.part for member in examples if member for record in member.all(subject)}
    for field in (fields.find(f"{subject.open_prefix}.{part}") for part in sorted(parts)):
        values = [
            tuple(field.value(member.facts, record) for record in member.all(holder)) if member else ()
            for member in examples
        ]
        yield field.name, list(map(values.__getitem__, order))


def _column(name: str, table: str, values: Values, is_key: bool = False) -> Column:
    field = fields.lookup(name)
    if field and field.fact.tolerance:
        alike = field.fact.representatives(Counter(chain.from_iterable(values)))
        values = [tuple(map(alike.get, own)) for own in values]
    indexes: dict[tuple[Value, ...], int] = {}
    runs = [
        n for own, run in groupby(values) for n in (indexes.setdefault(own, len(indexes)), len(list(run)))
    ]
    absent = "not set" if field and issubclass(field.subject, Entry) else "none"

    def written(own: tuple[Value, ...]) -> str | list[str] | None:
        texts = [absent if value is ABSENT else phrases.value(name, value) for value in own]
        return texts if texts and (is_key or len(set(texts)) > 1) else texts[0] if texts else None

    return Column(
        name=name,
        help=field.fact.help if field and not field.subject.open_prefix else "",
        table=table,
        identifies=bool(field and field.fact.kind is Kind.IDENTITY),
        values=list(map(written, indexes)),
        runs=runs,
    )
